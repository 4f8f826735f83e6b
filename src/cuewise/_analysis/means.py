"""Means over observers, and their t tests."""

from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import stdtr, stdtrit

from cuewise._core.typing import Floats

Tail: TypeAlias = Literal["both", "upper", "lower"]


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
