"""Simulated observers, and the power of an experiment."""
