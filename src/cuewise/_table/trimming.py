"""The corrected trimmed variance, and how far its estimates stray."""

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
    """A way to estimate a variance. An infinite cutoff trims nothing."""

    cutoff: float
    correction: Correction = "exact"

    @classmethod
    def checked(cls, cutoff: float | None, correction: Correction = "exact") -> Self:
        # Above 1, at least two values always survive.
        limit = math.inf if cutoff is None else checks.number("cutoff", cutoff, low=1, ends="(]")
        if not (isinstance(correction, str) and correction == "exact"):
            correction = checks.number(checks.unless("correction", '"exact"'), correction, low=0)
        return cls(limit, correction)

    @property
    def sets_wild_aside(self) -> bool:
        """Whoever asks for no trimming, or for a published constant, gets exactly that."""
        return math.isfinite(self.cutoff) and self.correction == "exact"

    def constant(self, n: int) -> float:
        return gaussian_moments(n, self.cutoff)[0] if self.correction == "exact" else self.correction

    def variance(self, x: Floats, n_free: int | None = None) -> tuple[float, int]:
        """Give the variance and the count trimmed. Residuals of a fit hold only `n_free` values' worth."""
        raw, n_kept = kernel.trimmed_variance(x, self.cutoff)
        return raw / self.constant(n_free or x.size), x.size - n_kept

    def resampled(self, pool: Floats, n: int, size: int, stream: Stream) -> Floats:
        """Give the variances of `size` samples of `n` values drawn from `pool`."""
        return self._repeat(pool, n, size, stream)

    def simulated(self, n: int, size: int, stream: Stream) -> Floats:
        """Give the variances of `size` standard normal samples of `n` values."""
        return self._repeat(None, n, size, stream)

    def _repeat(self, pool: Floats | None, n: int, size: int, stream: Stream) -> Floats:
        variances = np.empty(size)
        step = max(1, _DRAWS_AT_ONCE // n)
        for start in range(0, size, step):
            kernel.distribution(stream, pool, n, self.cutoff, variances[start : start + step])
        return variances / self.constant(n)


@lru_cache(maxsize=4096)
def gaussian_moments(n: int, cutoff: float) -> tuple[float, float]:
    """Give the raw trimmed variance's mean for standard normal samples, and its effective degrees of freedom.

    Neither has a closed form, so small samples are simulated from a fixed seed. Larger ones are interpolated in
    1 / n toward the mean's exact limit.
    """
    if (n - 1) / math.sqrt(n) < cutoff:  # the largest z-score that n values can hold
        return 1.0, n - 1.0
    if n > _LARGEST_SIMULATED:
        mean, df = gaussian_moments(_LARGEST_SIMULATED, cutoff)
        limit = chdtr(3, cutoff**2) / chdtr(1, cutoff**2)
        return limit + (mean - limit) * _LARGEST_SIMULATED / n, df * (n - 1) / (_LARGEST_SIMULATED - 1)
    # The same samples untrimmed have known moments, and dividing by theirs cancels most of the simulation's noise.
    trimmed, plain = (
        Trimming(limit, 1.0).simulated(n, _CALIBRATION_DRAWS // n, seeding.stream(n)) for limit in (cutoff, math.inf)
    )
    mean = float(trimmed.mean() / plain.mean())
    return mean, float((n - 1) * mean**2 * plain.var() / trimmed.var())
