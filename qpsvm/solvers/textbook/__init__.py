"""Algorithms that courses teach, each a page of plain NumPy to be read beside its paper.

Each yields α for ever, or until it is exactly optimal. `attempt.py` decides when to stop.
"""
