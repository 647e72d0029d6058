"""Sequential minimal optimisation, and Newton's method on the variables that it leaves free."""
