"""The only code that imports CVXPY. `backends` does not, so names can be checked without it."""
