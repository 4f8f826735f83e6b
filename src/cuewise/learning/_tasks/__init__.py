"""Simulated tasks, their stimuli and their observers."""
