"""Limits, leaks, fuzzing, and the check that results are unchanged."""
