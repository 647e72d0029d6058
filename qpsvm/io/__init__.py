"""Data files, named data sets and model files."""
