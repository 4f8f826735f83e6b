"""Trials with features, and the templates that weigh them."""
