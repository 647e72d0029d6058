"""The trained model, which holds support vectors or w and never the training set."""

from qpsvm.upgrades import released_class

__getattr__ = released_class  # earlier pickles look for classes here
