"""Weights that drift from trial to trial."""
