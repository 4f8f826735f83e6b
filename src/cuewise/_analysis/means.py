"""Means over observers, and their t tests."""

from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import stdtr, stdtrit

from cuewise._core.typing import Floats

Tail: TypeAlias = Literal["both", "upper", "lower"]


class Mean(NamedTuple):
    """A mean over observers, or a weighted sum of such means."""

    value: float
    error: float  # the standard error, which is NaN with fewer than two observers
    df: float

    @classmethod
    def of(cls, values: Any) -> Self:
        """Average one value for each observer, leaving out any that is not finite."""
        values = np.asarray(values, float)
        values = values[np.isfinite(values)]
        n = values.size
        if n == 0:
            return cls(np.nan, np.nan, 0)
        if n == 1:
            return cls(values[0], np.nan, 0)
        mean = values.sum() / n
        sum_of_squares = (values - mean) @ (values - mean)
        error = np.sqrt(sum_of_squares / (n * (n - 1)))
        return cls(mean, max(error, np.finfo(float).eps), n - 1)  # so that t is defined when all values are equal

    @property
    def t(self) -> float:
        return self.value / self.error

    def p_value(self, tail: Tail = "both") -> float:
        """Test the mean against zero. With the "upper" tail, the alternative is that it is positive."""
        lower = stdtr(self.df, self.t)
        upper = stdtr(self.df, -self.t)
        p_values = {"both": 2 * min(lower, upper), "upper": upper, "lower": lower}
        return float(p_values[tail])

    def with_interval(self, alpha: float) -> Floats:
        """Give the mean, and the low and high ends of its 1 − alpha interval."""
        margin = self.error * stdtrit(self.df, 1 - alpha / 2)
        return np.array([self.value, self.value - margin, self.value + margin])

    def as_ratio(self, alpha: float) -> Floats:
        """Give a mean of logarithms and its interval as ratios."""
        with np.errstate(over="ignore"):
            return np.exp(self.with_interval(alpha))


def holm(p_values: Any) -> Floats:
    """Adjust p-values by Holm's method, so that the chance of any false rejection among them is that of one test.

    A test that could not be made is NaN, and does not count.
    """
    order = np.argsort(p_values, kind="stable")
    ascending = np.asarray(p_values, float)[order]
    n_tests_left = np.isfinite(ascending).sum() - np.arange(order.size)
    adjusted = np.minimum(np.maximum.accumulate(ascending * n_tests_left), 1)
    return np.asarray(adjusted[np.argsort(order)])
