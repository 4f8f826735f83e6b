"""CueCombiner: the best weighted average of noisy estimates."""
