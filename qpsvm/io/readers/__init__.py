"""A reader for each kind of data file, and the rules that they share."""
