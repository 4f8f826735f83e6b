"""Whether an SD grows with the size of the conflict."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from cuewise.cues._experiment.sizes import Sizes


class AtSize(NamedTuple):
    """An SD at one size of conflict, with the bias and the variance of its logarithm."""

    conflict: float
    n: int
    sigma: float
    bias: float
    variance: float


class Growth(NamedTuple):
    rows: list[dict[str, Any]]  # of the table by size
    columns: dict[str, float]  # the slope of log SD on size, and its one-sided p-value


def growth(found: list[AtSize], sizes: Sizes, alpha: float) -> Growth:
    rows = []
    for one in found:
        low, high = one.sigma * np.exp(
            -one.bias + np.array([-1, 1]) * ndtri(1 - alpha / 2) * min(one.variance**0.5, 20)
        )
        ends = dict(zip(("conflict_low", "conflict_high"), sizes.ends(one.conflict), strict=True))
        rows.append(
            {"conflict": one.conflict, "n": one.n, "sigma": one.sigma, "sigma_low": low, "sigma_high": high} | ends
        )
    if len(found) < 2:
        return Growth(rows, {})
    size, n, sigma, bias, variance = np.array(found).T
    # Weights from the counts, since an estimated variance goes with its own estimate's error.
    lever = n * (size - n @ size / n.sum())
    lever /= lever @ size
    slope = lever @ (np.log(sigma) - bias)
    return Growth(rows, {"growth": slope, "growth_p_value": ndtr(-slope / np.sqrt(lever**2 @ variance))})
