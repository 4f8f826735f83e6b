"""The null observer for settings: how far estimates of given reliabilities would stray."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import zeta

from cuewise._core.typing import Floats, Ints, Stream
from cuewise._table.trimming import Trimming, gaussian_moments
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._settings.scatter import Scatter

_TIED = 1e-6  # the relative variance given to a resample in which every value is tied
_LEAST_LEFT = 0.2  # of a variance once its rounding is taken off, as in the data


def measure_settings(
    scatters: Sequence[Scatter | None],
    trimming: Trimming,
    *,
    resample: bool,
    n_simulations: int,
    stream: Stream,
    order: Ints | None = None,
) -> Measurement:
    """Pair the reliabilities with a null observer whose errors are the observer's own, or else Gaussian."""
    found = [scatter for scatter in scatters if scatter is not None]
    pool = np.sort(np.concatenate([s.residuals / np.sqrt(s.variance) for s in found])) if resample and found else None
    reliability, n_free, slope_error, rounding = np.array(
        [
            (s.reliability, s.n_free, s.slope_error, s.rounding / (s.variance - s.rounding))
            if s
            else (math.nan, 0, 0, 0)
            for s in scatters
        ]
    ).T
    sizes = n_free.astype(int).tolist()
    return measure_variances(
        reliability,
        sizes,
        trimming,
        n_simulations,
        stream,
        pool=pool,
        slope_error=slope_error,
        rounding=rounding,
        order=order,
    )


def measure_variances(
    reliability: Floats,
    n_trials: Sequence[int],
    trimming: Trimming,
    n_simulations: int,
    stream: Stream,
    *,
    pool: Floats | None = None,
    slope_error: Floats | None = None,
    rounding: Floats | None = None,
    order: Ints | None = None,
) -> Measurement:
    """Simulate the estimates' relative errors once: they do not depend on the truth, so every null can share them.

    Conditions of equal size also share one distribution of errors, which each shuffles, taking turns in `order`.
    `slope_error` and `rounding` are relative to the slope and the variance that were measured.
    """
    rng = np.random.Generator(np.random.SFC64(int(stream[0])))
    sizes = sorted(set(n_trials) - {0})
    if pool is None:
        variances = np.array([trimming.simulated(n, n_simulations, stream) for n in sizes])
    else:
        variances = np.array([_resampled(pool, n, trimming, n_simulations, stream) for n in sizes])
        variances /= variances.mean()
    by_size = dict(zip(sizes, variances, strict=True)) | {0: np.full(n_simulations, np.nan)}
    order = np.arange(len(n_trials)) if order is None else order
    ratios, slope_noise = np.empty((len(order), n_simulations)), None
    ratios[order] = [rng.permutation(by_size[n_trials[index]]) for index in order]
    if slope_error is not None and slope_error.any():  # a slope's relative error is in proportion to the true SD
        slope_noise = (slope_error * np.sqrt(reliability))[:, None] * rng.standard_normal(ratios.shape)[
            np.argsort(order)
        ]

    def simulate(truth: Floats) -> Floats:
        spread = ratios
        if rounding is not None and rounding.any():  # what rounding adds is estimated with the rest, and taken off
            added = (rounding * truth / reliability)[:, None]
            spread = np.maximum((1 + added) * ratios - added, _LEAST_LEFT * ratios)
        return (truth[:, None] if slope_noise is None else (np.sqrt(truth)[:, None] + slope_noise) ** 2) / spread

    return Measurement(reliability, simulate)


def _resampled(pool: Floats, n: int, trimming: Trimming, size: int, stream: Stream) -> Floats:
    """Resample variances, spreading them at least as widely as Gaussian settings would.

    A small pool of standardised residuals often has tails that are too thin, and then the tests reject too often.
    """
    variances = np.maximum(trimming.resampled(pool, n, size, stream), _TIED)
    mean, spread = variances.mean(), np.log(variances).std()
    gaussian_spread = np.sqrt(zeta(2, gaussian_moments(n, trimming.cutoff)[1] / 2))  # the SD of log chi-square
    if 0 < spread < gaussian_spread:
        variances = (variances / mean) ** (gaussian_spread / spread)
        variances *= mean / variances.mean()
    return variances
