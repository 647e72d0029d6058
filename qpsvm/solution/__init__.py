"""What `solve` returns, and what may be said about it."""

from qpsvm.released import restore_names

restore_names(__name__)
