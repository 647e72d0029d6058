"""The machines, each declared in a short file."""
