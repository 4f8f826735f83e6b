"""Reliability, one over the variance, of repeated settings that may hold outliers."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import warn
from cuewise._core.storage import Stored
from cuewise._core.typing import Floats, RandomState
from cuewise._table.trimming import Correction, Trimming, gaussian_moments

__all__ = ["BootstrapResult", "bootstrap", "trimmed_variance"]

_ONE_SD = np.array([0.16, 0.84])
_HALF_TRUST = 20  # the sample size at which half of the resamples' extra spread is believed


@dataclass(frozen=True, eq=False)
class BootstrapResult(Stored):
    """A reliability and its uncertainty.

    Attributes
    ----------
    reliability : float
        One over the trimmed variance.
    low, high : float
        The interval's ends.
    distribution : ndarray of shape (n_resamples,)
        Each resample's reliability, which is infinite if only tied values survive its trimming.
    """

    reliability: float
    low: float
    high: float
    distribution: Floats = field(repr=False)


def trimmed_variance(x: ArrayLike, *, cutoff: float | None = 2.0, correction: Correction = "exact") -> float:
    """Estimate a variance from the values that lie near the mean.

    Under heavy tails this measures the core of the distribution, which is less than its variance. Wild values,
    such as a typo, bring a warning, and are left out first unless `cutoff` is None or `correction` a number.

    Parameters
    ----------
    x : array_like of shape (n,)
        At least two finite values.
    cutoff : float or None, default 2.0
        Values this many SDs from the mean, or more, are dropped. It must exceed 1. None drops nothing.
    correction : "exact" or float, default "exact"
        What the remaining values' sample variance is divided by. "exact" removes the bias for Gaussian data at this
        sample size and cutoff. Oruç, Maloney & Landy (2003) used 0.77.

    Returns
    -------
    float
        The variance; zero if the values that remain are all tied.

    Examples
    --------
    >>> trimmed_variance([1, 2, 3, 2, 1, 3, 2, 8], correction=1.0)
    0.666...
    """
    trimming = Trimming.checked(cutoff, correction)
    return trimming.variance(_sample(x, trimming))[0]


def bootstrap(
    x: ArrayLike,
    *,
    n_resamples: int = 2000,
    confidence: float = 0.95,
    cutoff: float | None = 2.0,
    correction: Correction = "exact",
    method: str = "calibrated",
    random_state: RandomState = None,
) -> BootstrapResult:
    """Estimate a reliability, with an interval, by resampling.

    Parameters
    ----------
    x : array_like of shape (n,)
        Independent settings of one target.
    n_resamples : int, default 2000
        The number of resamples. Only a few are held at a time.
    confidence : float, default 0.95
        The interval's level.
    cutoff, correction
        As in `trimmed_variance`.
    method : {"calibrated", "percentile"}, default "calibrated"
        "calibrated" starts from the interval that is right for Gaussian data, and widens it as far as the resamples
        spread more than Gaussian ones would. "percentile" takes the resamples' quantiles, which cover too seldom
        in small untrimmed samples, and can be infinite with ties.
    random_state : None, int, RandomState or Generator
        The seed.

    Returns
    -------
    BootstrapResult
    """
    trimming = Trimming.checked(cutoff, correction)
    values = _sample(x, trimming)
    levels = np.array(checks.confidence(confidence))
    checks.whole("n_resamples", n_resamples, low=2, high=10**8)
    checks.one_of("method", method, ("calibrated", "percentile"))
    variance = trimming.variance(values)[0]
    if variance == 0:
        raise ValueError(
            "The values that survive trimming are all tied, so their reliability is infinite. "
            "Record settings in finer steps, or, if some do differ, pass cutoff=None."
        )
    resampled = trimming.resampled(values, values.size, n_resamples, seeding.stream(random_state))
    with np.errstate(divide="ignore"):
        if method == "percentile":
            high, low = 1 / np.quantile(resampled, levels)
        else:
            low, high = _calibrated_ratios(resampled, values.size, trimming.cutoff, levels) / variance
        return BootstrapResult(1 / variance, float(low), float(high), 1 / resampled)


def _calibrated_ratios(resampled: Floats, n: int, cutoff: float, levels: Floats) -> Floats:
    """Give quantiles of estimated over true variance."""
    df = gaussian_moments(n, cutoff)[1]
    ranks = np.rint(_ONE_SD * (len(resampled) - 1)).astype(int)
    excess = _spread(*(np.partition(resampled, rank)[rank] for rank in ranks)) / _spread(*chdtri(df, 1 - _ONE_SD)) - 1
    stretch = 1 + max(excess, 0) * n / (n + _HALF_TRUST)
    return (chdtri(df, 1 - levels) / df) ** stretch


def _spread(low: float, high: float) -> float:
    """Measure a relative spread that stays finite when ties give variances of zero."""
    return (high - low) / (high + low) if high > 0 else 1.0


def _sample(x: ArrayLike, trimming: Trimming) -> Floats:
    """Give the values sorted, so that their order changes no resample."""
    values = _table.finite("x", x)
    if values.ndim != 1 or values.size < 2:
        raise ValueError(f"x must be one-dimensional, with at least two values; got shape {values.shape}.")
    if np.abs(values).max() > 1e140 or 0 < np.ptp(values) < 1e-140:
        raise ValueError("The values in x are too large or too small to square. Rescale them.")
    values = np.sort(values)
    if not (is_wild := _table.wild(values)).any():
        return values
    fate = "were left out" if trimming.sets_wild_aside else "were kept, and inflate the variance"
    warn(f"x has wild values, far from all the others: {_table.listing(values[is_wild], 5)}. They {fate}.")
    return values[~is_wild] if trimming.sets_wild_aside else values
