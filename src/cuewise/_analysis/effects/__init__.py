"""Effects of conditions, groups and covariates across observers. See `docs/methods/effects.md`."""
