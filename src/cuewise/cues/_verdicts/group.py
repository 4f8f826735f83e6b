"""Tests of the group, with observers as the sampling unit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import TAILS, Outcome, Tail


class GroupOutcome(NamedTuple):
    """One test of the group, with an interval on its index."""

    outcome: Outcome
    low: float
    high: float
    t: float


class Mean(NamedTuple):
    """A mean over observers, or a difference of two. With one observer it has no error."""

    value: float
    error: float
    df: float

    @classmethod
    def of(cls, values: Any) -> Self:
        values = np.asarray(values, float)
        values = values[np.isfinite(values)]
        if values.size < 2:
            return cls(values[0] if values.size else np.nan, np.nan, 0)
        mean, n = values.sum() / values.size, values.size
        return cls(mean, max(np.sqrt((values - mean) @ (values - mean) / (n * (n - 1))), np.finfo(float).eps), n - 1)

    def less(self, other: Self) -> Self:
        """Subtract another group's mean, with Welch's degrees of freedom."""
        variances = np.square([self.error, other.error])
        df = variances.sum() ** 2 / np.sum(variances**2 / np.maximum([self.df, other.df], 1))
        return type(self)(self.value - other.value, np.sqrt(variances.sum()), df)

    @property
    def t(self) -> float:
        return self.value / self.error

    def p_value(self, tail: Tail = "both") -> float:
        below, above = stdtr(self.df, self.t), stdtr(self.df, -self.t)
        return float({"both": 2 * min(below, above), "upper": above, "lower": below}[tail])

    def with_interval(self, alpha: float) -> Floats:
        margin = self.error * stdtrit(self.df, 1 - alpha / 2)
        return np.array([self.value, self.value - margin, self.value + margin])

    def as_ratio(self, alpha: float) -> Floats:
        """Give a mean of logarithms and its interval as ratios."""
        with np.errstate(over="ignore"):
            return np.exp(self.with_interval(alpha))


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
