"""Small problems solved in fractions."""

from qpsvm.released import restore_names

restore_names(__name__)
