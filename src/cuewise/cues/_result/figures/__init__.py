"""The figures of a cue-combination analysis."""
