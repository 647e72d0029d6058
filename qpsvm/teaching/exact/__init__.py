"""Small problems solved in fractions."""
