"""Settling the prior, choosing a sampler, and judging its draws."""
