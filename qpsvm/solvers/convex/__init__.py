"""Hand a QP, whole or a block, to a CVXPY backend."""
