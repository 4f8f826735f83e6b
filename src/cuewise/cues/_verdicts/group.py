"""Tests of the group, with observers as the sampling unit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtrit

from cuewise._analysis.means import Mean
from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import TAILS, Outcome


class GroupOutcome(NamedTuple):
    """One test of the group, with an interval on its index."""

    outcome: Outcome
    low: float
    high: float
    t: float


def equal_means(values: Floats) -> dict[str, float]:
    """Test that the columns of [observer, level] have one mean, by Hotelling's T², which needs no sphericity."""
    values = values[np.isfinite(values).all(axis=1)]
    n, size = len(values), values.shape[1] - 1
    if n <= size:
        return {"n_observers": n}
    gaps = values[:, 1:] - values[:, :1]
    mean, covariance = gaps.mean(axis=0), np.atleast_2d(np.cov(gaps.T))
    statistic = n * mean @ np.linalg.pinv(covariance, hermitian=True) @ mean * (n - size) / (size * (n - 1))
    return {
        "n_observers": n,
        "statistic": statistic,
        "df_effect": size,
        "df": n - size,
        "p_value": fdtrc(size, n - size, statistic),
    }


def group_tests(excesses: Sequence[Mapping[str, float]], alpha: float) -> dict[str, GroupOutcome]:
    """Run t tests on two or more observers' log indices, each less its own null mean."""
    results = {}
    for test, tail in TAILS.items():
        mean = Mean.of([excess[test] for excess in excesses])
        bound = mean.error * stdtrit(mean.df, 1 - alpha / (2 if tail == "both" else 1))
        with np.errstate(over="ignore"):
            (statistic, low, high), (lower, upper) = 100 * mean.as_ratio(alpha), 100 * np.exp([-bound, bound])
        p_value = mean.p_value(tail)
        outcome = Outcome(
            statistic,
            -np.inf if tail == "upper" else lower,
            np.inf if tail == "lower" else upper,
            p_value,
            p_value < alpha,
        )
        results[test] = GroupOutcome(outcome, low, high, mean.t)
    return results
