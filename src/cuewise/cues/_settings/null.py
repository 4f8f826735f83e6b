"""The null observer for settings: how far estimates of given reliabilities would stray.

The ratio of an estimated variance to the true one does not depend on the truth. So these ratios are simulated once for
each observer, and every null observer shares them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import zeta

from cuewise._core.typing import Floats, Ints, Stream
from cuewise._table.trimming import Trimming, gaussian_moments
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._settings.scatter import Scatter

_TIED = 1e-6  # the relative variance given to a resample in which every value is tied
_CLEARLY_THIN = 3.5  # standard errors


def measure_settings(
    scatters: Sequence[Scatter | None],
    trimming: Trimming,
    *,
    resample: bool,
    n_simulations: int,
    stream: Stream,
    order: Ints | None = None,
) -> Measurement:
    """Pair the conditions' reliabilities with a null observer. A condition that could not be measured is None.

    With `resample`, the null observer's errors are drawn from the real one's standardised residuals, pooled over the
    conditions. Otherwise they are Gaussian.
    """
    n_conditions = len(scatters)
    reliability = np.full(n_conditions, np.nan)
    n_trials = [0] * n_conditions
    slope_error = np.zeros(n_conditions)
    for condition, scatter in enumerate(scatters):
        if scatter is None:
            continue
        reliability[condition] = scatter.reliability
        n_trials[condition] = int(scatter.n_free)
        slope_error[condition] = scatter.slope_error

    return measure_variances(
        reliability,
        n_trials,
        trimming,
        n_simulations,
        stream,
        pool=_pooled_residuals(scatters) if resample else None,
        slope_error=slope_error,
        order=order,
    )


def _pooled_residuals(scatters: Sequence[Scatter | None]) -> Floats | None:
    """Give every condition's residuals in units of its SD, in ascending order, or None if there are none."""
    standardised = [scatter.residuals / np.sqrt(scatter.variance) for scatter in scatters if scatter is not None]
    if not standardised:
        return None
    return np.sort(np.concatenate(standardised))


def measure_variances(
    reliability: Floats,
    n_trials: Sequence[int],
    trimming: Trimming,
    n_simulations: int,
    stream: Stream,
    *,
    pool: Floats | None = None,
    slope_error: Floats | None = None,
    order: Ints | None = None,
) -> Measurement:
    """Pair reliabilities, each from its `n_trials`, with a null observer whose errors come from `pool` or are Gaussian.

    `slope_error` is each condition's standard error of the slope, relative to the slope that was measured. Conditions
    take their random numbers in `order`.
    """
    rng = np.random.Generator(np.random.SFC64(int(stream[0])))
    if order is None:
        order = np.arange(len(n_trials))

    # Conditions of equal size share one set of simulated variances, which each of them shuffles.
    ratios_by_size = _variance_ratios(n_trials, trimming, n_simulations, stream, pool)
    variance_ratios = np.empty((len(order), n_simulations))
    for condition in order:
        variance_ratios[condition] = rng.permutation(ratios_by_size[n_trials[condition]])

    # A reliability is slope² / variance, and a slope's relative error is in proportion to the true SD. So the noise
    # that the slope adds to the root of a reliability is the same whatever the truth.
    slope_noise = None
    if slope_error is not None and slope_error.any():
        slope_noise = rng.standard_normal(variance_ratios.shape)[np.argsort(order)]
        slope_noise *= (slope_error * np.sqrt(reliability))[:, None]

    def simulate(truth: Floats) -> Floats:
        if slope_noise is None:
            return truth[:, None] / variance_ratios
        return (np.sqrt(truth)[:, None] + slope_noise) ** 2 / variance_ratios

    return Measurement(reliability, simulate)


def _variance_ratios(
    n_trials: Sequence[int], trimming: Trimming, n_simulations: int, stream: Stream, pool: Floats | None
) -> dict[int, Floats]:
    """Simulate ratios of estimated to true variance, for each number of trials. With no trials they are NaN."""
    sizes = sorted(set(n_trials) - {0})
    if pool is None:
        ratios = np.array([trimming.simulated(n, n_simulations, stream) for n in sizes])
    else:
        ratios = np.array([_resampled_variances(pool, n, trimming, n_simulations, stream) for n in sizes])
        ratios /= ratios.mean()
    by_size = dict(zip(sizes, ratios, strict=True))
    by_size[0] = np.full(n_simulations, np.nan)
    return by_size


def _resampled_variances(pool: Floats, n: int, trimming: Trimming, n_simulations: int, stream: Stream) -> Floats:
    """Give the variances of samples of `n` values from `pool`, spread at least as widely as Gaussian settings' are.

    A small pool of standardised residuals often has tails that are too thin, and then the tests reject too often. But
    errors that are clearly flat-topped keep their own spread, or the group's tests would take off too much for chance.
    """
    variances = np.maximum(trimming.resampled(pool, n, n_simulations, stream), _TIED)
    mean = variances.mean()
    log_sd = np.log(variances).std()
    _, df = gaussian_moments(n, trimming.cutoff)
    gaussian_log_sd = np.sqrt(zeta(2, df / 2))  # the variance of log χ² is the trigamma function of df / 2
    relative_error = np.sqrt(24 / pool.size) / 4  # of that spread, from the error of a Gaussian pool's kurtosis
    if gaussian_log_sd * np.exp(-_CLEARLY_THIN * relative_error) < log_sd < gaussian_log_sd:
        variances = (variances / mean) ** (gaussian_log_sd / log_sd)
        variances *= mean / variances.mean()
    return variances
