"""What `solve` returns, and what may be said about it."""

from qpsvm.upgrades import released_class

__getattr__ = released_class  # earlier pickles look for classes here
