"""Whether a stored study holds when it is run again."""
