"""Solvers propose. Each sees only a `Dual` and the limits of its `Run`; `auto` picks them."""
