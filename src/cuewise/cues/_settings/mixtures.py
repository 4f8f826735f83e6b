"""Tools for a habit that affects only some trials, such as rounding to fives or confusing front and back."""

import numpy as np
from scipy.special import ndtri

from cuewise._core.typing import Bools, Floats, Ints

_CLEAR = 1e-4  # a p-value
_LIKE_THE_STUDY = 0.2  # the p-value that will do for an observer, where the study clearly has the habit
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def have_habit(p_values: Floats, p_value_of_study: float) -> Bools:
    """Say which observers have it. One observer's trials may be too few to show what a study's show clearly."""
    return p_values < (_LIKE_THE_STUDY if p_value_of_study < _CLEAR else _CLEAR)


def evenly_spread(ranks: Ints) -> Floats:
    """Give a fraction for each rank. Any run of ranks covers 0 to 1 more evenly than random fractions would."""
    return (0.5 + _GOLDEN_RATIO * ranks) % 1


def robust_sd(residuals: Floats) -> float:
    return max(float(np.median(np.abs(residuals))) / ndtri(0.75), np.finfo(float).tiny ** 0.25)  # never quite zero
