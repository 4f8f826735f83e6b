"""The analysis behind `fit_curves`."""
