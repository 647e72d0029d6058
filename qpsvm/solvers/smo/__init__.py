"""Sequential minimal optimisation: its steps, and two drivers for small problems."""
