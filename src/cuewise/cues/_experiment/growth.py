"""Whether an SD grows with the size of the conflict.

The log SD at each size of conflict is regressed on the size, and the slope gets a one-sided z test.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from cuewise._analysis.tables import Row
from cuewise.cues._experiment.sizes import Sizes

_LARGEST_ERROR = 20  # of a log SD, which keeps its interval finite


class AtSize(NamedTuple):
    """An SD at one size of conflict, with the bias and the variance of its logarithm."""

    conflict: float
    n: int
    sigma: float
    bias: float
    variance: float


class Growth(NamedTuple):
    """What one combined condition adds to two tables."""

    rows: list[Row]  # of the table by size of conflict
    columns: dict[str, float]  # of the table of conditions: the slope of log SD on size, and its one-sided p-value


def growth(estimates: list[AtSize], sizes: Sizes, alpha: float) -> Growth:
    """Give each SD with its interval and, if there are two or more, test that they grow with the conflict."""
    rows = [_row(estimate, sizes, alpha) for estimate in estimates]
    if len(estimates) < 2:
        return Growth(rows, {})

    size, n, sigma, bias, variance = np.array(estimates).T
    # The regression is weighted by the counts, since an estimated variance is correlated with its own estimate's error.
    mean_size = n @ size / n.sum()
    contrast = n * (size - mean_size)
    contrast /= contrast @ size
    slope = contrast @ (np.log(sigma) - bias)
    standard_error = np.sqrt(contrast**2 @ variance)
    return Growth(rows, {"growth": slope, "growth_p_value": ndtr(-slope / standard_error)})


def _row(estimate: AtSize, sizes: Sizes, alpha: float) -> Row:
    standard_error = min(estimate.variance**0.5, _LARGEST_ERROR)
    margins = np.array([-1, 1]) * ndtri(1 - alpha / 2) * standard_error
    sigma_low, sigma_high = estimate.sigma * np.exp(-estimate.bias + margins)
    conflict_low, conflict_high = sizes.ends(estimate.conflict)
    return {
        "conflict": estimate.conflict,
        "n": estimate.n,
        "sigma": estimate.sigma,
        "sigma_low": sigma_low,
        "sigma_high": sigma_high,
        "conflict_low": conflict_low,
        "conflict_high": conflict_high,
    }
