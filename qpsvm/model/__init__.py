"""The trained model, which holds support vectors or w and never the training set."""

from qpsvm.released import restore_names

restore_names(__name__)
