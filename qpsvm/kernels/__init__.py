"""Kernels: their definitions, their compiled blocks and products, and Mercer's condition."""
