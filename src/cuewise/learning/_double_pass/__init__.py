"""Internal noise, from two passes through the same stimuli."""
