"""Small problems solved in fractions."""

from qpsvm.upgrades import released_class

__getattr__ = released_class  # earlier pickles look for classes here
