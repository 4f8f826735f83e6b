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

_ONE_SD = np.array([0.16, 0.84])  # the quantile levels that lie one SD each side of a Gaussian's mean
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
    variance, _ = trimming.variance(_checked_sample(x, trimming))
    return variance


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
    values = _checked_sample(x, trimming)
    levels = np.array(checks.confidence(confidence))
    checks.whole("n_resamples", n_resamples, low=2, high=10**8)
    checks.one_of("method", method, ("calibrated", "percentile"))

    variance, _ = trimming.variance(values)
    if variance == 0:
        raise ValueError(
            "The values that survive trimming are all tied, so their reliability is infinite. "
            "Record settings in finer steps, or, if some do differ, pass cutoff=None."
        )
    resampled_variances = trimming.resampled(values, values.size, n_resamples, seeding.stream(random_state))
    with np.errstate(divide="ignore"):
        if method == "percentile":
            high, low = 1 / np.quantile(resampled_variances, levels)
        else:
            low, high = _calibrated_ratios(resampled_variances, values.size, trimming.cutoff, levels) / variance
        return BootstrapResult(1 / variance, float(low), float(high), 1 / resampled_variances)


def _calibrated_ratios(resampled_variances: Floats, n: int, cutoff: float, levels: Floats) -> Floats:
    """Give quantiles of the estimated variance over the true one, for samples of n values.

    For Gaussian data the ratio is taken as χ² / df, with the trimmed variance's effective degrees of freedom. If the
    resamples spread more than that, its logarithm is stretched by part of the excess.
    """
    _, df = gaussian_moments(n, cutoff)
    ranks = np.rint(_ONE_SD * (len(resampled_variances) - 1)).astype(int)
    resampled_low, resampled_high = [np.partition(resampled_variances, rank)[rank] for rank in ranks]
    gaussian_low, gaussian_high = chdtri(df, 1 - _ONE_SD)
    excess = _relative_spread(resampled_low, resampled_high) / _relative_spread(gaussian_low, gaussian_high) - 1

    stretch = 1 + max(excess, 0) * n / (n + _HALF_TRUST)
    gaussian_ratios = chdtri(df, 1 - levels) / df
    return gaussian_ratios**stretch


def _relative_spread(low: float, high: float) -> float:
    """Measure how far apart two variances are, from 0 to 1. This stays finite when ties give variances of zero."""
    if high > 0:
        return (high - low) / (high + low)
    return 1.0


def _checked_sample(x: ArrayLike, trimming: Trimming) -> Floats:
    """Give the values to use, and warn of any wild ones. They are sorted, so that their order changes no resample."""
    values = _table.finite("x", x)
    if values.ndim != 1 or values.size < 2:
        raise ValueError(f"x must be one-dimensional, with at least two values; got shape {values.shape}.")
    if np.abs(values).max() > 1e140 or 0 < np.ptp(values) < 1e-140:
        raise ValueError("The values in x are too large or too small to square. Rescale them.")
    values = np.sort(values)

    is_wild = _table.wild(values)
    if not is_wild.any():
        return values
    finding = f"x has wild values, far from all the others: {_table.listing(values[is_wild], 5)}."
    if trimming.sets_wild_aside:
        warn(f"{finding} They were left out.")
        return values[~is_wild]
    warn(f"{finding} They were kept, and inflate the variance.")
    return values
