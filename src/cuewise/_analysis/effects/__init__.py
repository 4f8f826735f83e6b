"""Effects of conditions, groups and covariates across observers. `docs/effects.md` has the method."""
