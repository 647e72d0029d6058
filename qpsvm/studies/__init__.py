"""Comparisons of solvers: one problem at a time, or whole studies from a spec."""
