"""The corrected trimmed variance, and its sampling distribution.

Values whose z-score reaches the cutoff are dropped. The variance of the rest is too small, so it is divided by a
constant: its expectation for standard normal samples of the same size, or a number that the user gives.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import chdtr

from cuewise._core import checks, seeding
from cuewise._core.typing import Floats, Stream
from cuewise._ext import bootstrap as kernel

Correction: TypeAlias = float | Literal["exact"]

PUBLISHED_CORRECTION = 0.77
_CALIBRATION_DRAWS = 2_000_000  # gives the constant to about 0.05%
_LARGEST_SIMULATED = 64  # beyond which the constant is all but linear in 1 / n
_DRAWS_AT_ONCE = 20_000_000  # a kernel call this short lets Ctrl-C through


@dataclass(frozen=True)
class Trimming:
    """A way to estimate a variance. The cutoff is in SDs, and an infinite one trims nothing."""

    cutoff: float
    correction: Correction = "exact"

    @classmethod
    def checked(cls, cutoff: float | None, correction: Correction = "exact") -> Self:
        """Make one from the user's options, in which a cutoff of None asks for no trimming."""
        if cutoff is None:
            cutoff = math.inf
        else:
            # Above 1, at least two values always survive.
            cutoff = checks.number("cutoff", cutoff, low=1, ends="(]")
        is_exact = isinstance(correction, str) and correction == "exact"
        if not is_exact:
            correction = checks.number(checks.unless("correction", '"exact"'), correction, low=0)
        return cls(cutoff, correction)

    @property
    def sets_wild_aside(self) -> bool:
        """Whether wild values are left out first. Whoever asks for no trimming, or a constant, gets exactly that."""
        return math.isfinite(self.cutoff) and self.correction == "exact"

    def constant(self, n: int) -> float:
        """Give the number by which the raw trimmed variance of `n` values is divided."""
        if self.correction != "exact":
            return self.correction
        mean, _ = gaussian_moments(n, self.cutoff)
        return mean

    def variance(self, x: Floats, n_free: int | None = None) -> tuple[float, int]:
        """Give the corrected variance, and the number of values trimmed.

        If `x` holds the residuals of a fit, they are worth only `n_free` independent values.
        """
        raw_variance, n_kept = kernel.trimmed_variance(x, self.cutoff)
        n_trimmed = x.size - n_kept
        return raw_variance / self.constant(n_free or x.size), n_trimmed

    def resampled(self, pool: Floats, n: int, size: int, stream: Stream) -> Floats:
        """Give the variances of `size` samples of `n` values drawn from `pool`."""
        return self._sample_variances(pool, n, size, stream)

    def simulated(self, n: int, size: int, stream: Stream) -> Floats:
        """Give the variances of `size` standard normal samples of `n` values."""
        return self._sample_variances(None, n, size, stream)

    def _sample_variances(self, pool: Floats | None, n: int, size: int, stream: Stream) -> Floats:
        variances = np.empty(size)
        batch_size = max(1, _DRAWS_AT_ONCE // n)
        for start in range(0, size, batch_size):
            batch = variances[start : start + batch_size]
            kernel.distribution(stream, pool, n, self.cutoff, batch)
        return variances / self.constant(n)


@lru_cache(maxsize=4096)
def gaussian_moments(n: int, cutoff: float) -> tuple[float, float]:
    """Give the raw trimmed variance's mean for standard normal samples, and its effective degrees of freedom.

    Neither has a closed form, so small samples are simulated from a fixed seed. Larger ones are interpolated in
    1 / n toward the mean's exact limit.
    """
    largest_possible_z = (n - 1) / math.sqrt(n)
    if largest_possible_z < cutoff:  # so nothing is ever trimmed
        return 1.0, n - 1.0
    if n > _LARGEST_SIMULATED:
        return _interpolated_moments(n, cutoff)
    return _simulated_moments(n, cutoff)


def _interpolated_moments(n: int, cutoff: float) -> tuple[float, float]:
    simulated_mean, simulated_df = gaussian_moments(_LARGEST_SIMULATED, cutoff)
    # The variance of a standard normal truncated at ±c is P(χ²(3) < c²) / P(χ²(1) < c²).
    limit = chdtr(3, cutoff**2) / chdtr(1, cutoff**2)
    mean = limit + (simulated_mean - limit) * _LARGEST_SIMULATED / n
    df = simulated_df * (n - 1) / (_LARGEST_SIMULATED - 1)
    return mean, df


def _simulated_moments(n: int, cutoff: float) -> tuple[float, float]:
    # The same samples untrimmed have known moments, and dividing by theirs cancels most of the simulation's noise.
    n_samples = _CALIBRATION_DRAWS // n
    trimmed = Trimming(cutoff, correction=1.0).simulated(n, n_samples, seeding.stream(n))
    untrimmed = Trimming(math.inf, correction=1.0).simulated(n, n_samples, seeding.stream(n))
    mean = float(trimmed.mean() / untrimmed.mean())
    # A scaled χ² has df = 2 mean² / variance, and the untrimmed estimate has a variance of 2 / (n − 1).
    df = float((n - 1) * mean**2 * untrimmed.var() / trimmed.var())
    return mean, df
