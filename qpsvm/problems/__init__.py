"""A machine is a `declaration`. On data it gives a `primal`, and that gives the one `dual`."""
