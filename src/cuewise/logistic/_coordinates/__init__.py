"""Coordinates in which a posterior is easy to sample, and the rows as the kernels read them."""
