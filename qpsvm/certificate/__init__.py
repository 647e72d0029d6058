"""The judge: how far from optimal an answer is, from the user's data alone.

`gap` is the duality argument, and `assessment.judge` is where P and D meet. `rounding` bounds each
number's error. `dilution` and `nonconvexity` close two ways in which a small gap could mislead.
"""

from qpsvm.upgrades import released_class

__getattr__ = released_class  # earlier pickles look for classes here
