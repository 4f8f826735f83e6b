"""Psychometric curves and ratings: thresholds, slopes, sensitivity and their differences, with posterior intervals."""

from cuewise.psychometric._boundaries.result import OrderedCurveResult
from cuewise.psychometric._curves.result import CurveResult
from cuewise.psychometric._fit_curves import fit_curves
from cuewise.psychometric._ratings.analysis import fit_ratings
from cuewise.psychometric._ratings.result import RatingResult
from cuewise.psychometric._ratings.simulation import simulate_ratings
from cuewise.psychometric._simulate import simulate_curves

__all__ = [
    "CurveResult",
    "OrderedCurveResult",
    "RatingResult",
    "fit_curves",
    "fit_ratings",
    "simulate_curves",
    "simulate_ratings",
]
