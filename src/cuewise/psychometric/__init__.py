"""Psychometric curves: thresholds, slopes and their differences, with posterior intervals."""

from cuewise.psychometric._fit import fit_curves
from cuewise.psychometric._result import CurveResult
from cuewise.psychometric._simulate import simulate_curves

__all__ = ["CurveResult", "fit_curves", "simulate_curves"]
