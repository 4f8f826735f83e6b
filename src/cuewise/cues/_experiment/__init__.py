"""A cue-combination experiment: its conditions, its trials and their conflicts."""
