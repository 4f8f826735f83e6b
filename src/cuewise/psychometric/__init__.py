"""Psychometric curves: thresholds, slopes and their differences, with posterior intervals."""

from cuewise.psychometric._curves.analysis import fit_curves
from cuewise.psychometric._curves.result import CurveResult
from cuewise.psychometric._simulate import simulate_curves

__all__ = ["CurveResult", "fit_curves", "simulate_curves"]
