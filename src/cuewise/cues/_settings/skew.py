"""Errors with one long tail, as durations, distances and other magnitudes have.

Trimming takes more of a long tail's variance than its Gaussian constant gives back. The noisier conditions are usually
the more skewed, so an optimal observer would look sub-optimal. What is missing is therefore found for a shifted
lognormal with the condition's skew. One observer's settings show little of that, so the study's are taken together.

A *skew* here is the SD of that lognormal's logarithm, which is about a third of the usual skewness.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import exprel, ndtri

from cuewise import _table
from cuewise._core import seeding
from cuewise._core.typing import Floats
from cuewise._table.trimming import Trimming
from cuewise.cues._settings.guesses import Attention
from cuewise.cues._settings.scatter import MIN_TRIALS, Scatter

HINTED, CLEAR = 1.5, 3.0  # standard errors

_FEWEST = 10  # residuals
_REACH = ndtri(0.96)  # the normal score beyond which residuals have no say, so that slips do not pass for skew
_VARIANCE_OF_ONE = 1.45  # over the number of residuals, this is the variance of a Gaussian sample's skew
_MOST = 0.8
_DOUBT_OF_ONE = 3  # what the error of a skew from one observer costs, over what the tail itself does
_N_QUANTILES = 10_000
_N_SAMPLES = 4000
_LARGEST_SIMULATED = 200  # settings, beyond which the share that trimming takes hardly changes

Study: TypeAlias = Sequence[Sequence[Scatter | None]]  # [observer][condition]


def skews_of(study: Study, least_z: float) -> Floats:
    """Give each condition's skew, which is negative for a long lower tail. All are 0 unless some reaches `least_z`."""
    conditions = _by_condition(study)
    counts = np.array([sum(scatter.residuals.size for scatter in own) or 1 for own in conditions])
    sums = np.array([sum(scatter.residuals.size * _skew(scatter.residuals) for scatter in own) for own in conditions])
    z_of_each = sums / np.sqrt(_VARIANCE_OF_ONE * counts)
    z_of_all = sums.sum() / np.sqrt(_VARIANCE_OF_ONE * counts.sum())
    if max(np.abs(z_of_each).max(), abs(z_of_all)) < least_z:
        return np.zeros(counts.size)
    squares = (sums / counts) ** 2 - _VARIANCE_OF_ONE / counts  # less what chance adds
    return np.sign(sums) * np.sqrt(np.clip(squares, 0, _MOST**2))


def shares_found(study: Study, skews: Floats, trimming: Trimming) -> Floats:
    """Give the share of each condition's variance that its scatters hold."""
    conditions = zip(_by_condition(study), skews, strict=True)
    return np.array([_share(own, skew, trimming) if skew else 1.0 for own, skew in conditions])


def with_tail(scatter: Scatter, share_found: float, n_observers: int) -> Scatter:
    """Give back what trimming took. That part is less certain, and most so if few observers showed the skew."""
    information = share_found ** (1 + _DOUBT_OF_ONE / n_observers)
    n_free = max(round(information * scatter.n_free), MIN_TRIALS)
    return replace(scatter, variance=scatter.variance / share_found, n_free=n_free)


def sparing_tail(attention: Attention, skew: float) -> Attention:
    """Measure distances into the long tail on the log scale, so that it is not cut off with the guesses."""
    if not skew:
        return attention
    cloud = attention.cloud
    is_in_tail = skew * cloud.residuals[:, 0] > 0
    distances = np.where(is_in_tail, np.log1p(abs(skew) * cloud.distances) / abs(skew), cloud.distances)
    crowding = 1 + abs(skew) * attention.limit / 2  # on that scale guesses are denser, in one tail of the two
    return attention._replace(cloud=cloud._replace(distances=distances), information=attention.information / crowding)


def _by_condition(study: Study) -> list[list[Scatter]]:
    return [
        [scatter for scatter in own if scatter is not None and scatter.residuals.size >= _FEWEST]
        for own in zip(*study, strict=True)
    ]


def _skew(residuals: Floats) -> float:
    """Fit a parabola to the middle of the normal quantile plot. A lognormal's is z + skew z² / 2 + …."""
    scores = ndtri((np.arange(residuals.size) + 5 / 8) / (residuals.size + 1 / 4))  # Blom's
    is_middle = np.abs(scores) < _REACH
    z, quantiles = scores[is_middle], np.sort(residuals)[is_middle]
    squares = z**2 - np.mean(z**2)  # orthogonal to the constant and, since the scores are symmetric, to z
    slope, bend = z @ quantiles / (z @ z), squares @ quantiles / (squares @ squares)
    return float(2 * bend / slope) if slope > 0 else 0.0


def _share(scatters: list[Scatter], skew: float, trimming: Trimming) -> float:
    """Give the share of a lognormal's variance that is neither wild nor lost in trimming."""
    scores = ndtri((np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES)
    lognormal = scores * exprel(skew * scores)  # which is (exp(skew z) − 1) / skew
    not_wild = lognormal[~_table.wild(lognormal)]

    sizes = [scatter.residuals.size for scatter in scatters]
    n = min(round(np.median(sizes)), _LARGEST_SIMULATED)
    in_lognormal, in_gaussian = (
        trimming.resampled(errors, n, _N_SAMPLES, seeding.stream(n)).mean() for errors in (not_wild, scores)
    )
    if_lognormal = in_lognormal / lognormal.var() / in_gaussian

    # Some skewed errors have a shorter tail than a lognormal's. No more is given back than was seen to be taken.
    found = np.dot(sizes, [scatter.variance for scatter in scatters])
    whole = sum(scatter.residuals.size * scatter.residuals.var(ddof=1) + scatter.wild_squares for scatter in scatters)
    return float(min(max(if_lognormal, found / whole), 1))
