"""Ordered responses: the model that every analysis of them shares, and the curves and ratings that are made of it."""
