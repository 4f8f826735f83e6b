"""Fitting one observer model to one observer."""
