"""Kernels, feature maps and the RKHS, as things that can be computed."""
