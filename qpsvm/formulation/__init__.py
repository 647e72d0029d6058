"""The textbook QP, built once from a machine's declaration: for CVXPY, as matrices, in LaTeX."""
