"""The judge: how far from optimal an answer is, from the user's data alone.

`gap` is the duality argument, `rounding` its error analysis, and `assessment` puts them together.
"""

from qpsvm.released import restore_names

restore_names(__name__)
