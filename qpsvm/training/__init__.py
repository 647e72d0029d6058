"""A machine by name on any number of classes, as a model with its certificates."""
