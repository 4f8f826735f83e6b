"""From one observer's settings to reliabilities: remove the bias, trim, and correct for the slope."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import zeta

from cuewise._core.typing import Bools, Floats, Ints, Stream
from cuewise._table.trimming import Trimming, gaussian_moments
from cuewise.cues._experiment.design import Measurement, UnusableError
from cuewise.cues._experiment.trials import wrap

MIN_TRIALS = 5
BIAS_MODELS = ("auto", "constant", "per-target", "smooth")
_MAX_DEGREE, _MAX_HARMONIC, _TRIALS_PER_TERM = 5, 4, 10
_MIN_SLOPE_IN_ERRORS = 3  # below this, dividing by the slope is unstable
_WILD_IN_MEDIANS = 6.7  # of the residuals' sizes, which for Gaussian settings is 4.5 SDs
_TIED = 1e-6  # the relative variance given to a resample in which every value is tied


@dataclass(frozen=True)
class Scatter:
    """The settings of one condition, less their bias."""

    residuals: Floats
    n_free: int  # the number of independent settings that they are worth
    variance: float
    n_trimmed: int
    slope: float = math.nan
    slope_error: float = 0.0  # relative to the slope

    @property
    def reliability(self) -> float:
        return (1 if math.isnan(self.slope) else self.slope**2) / self.variance


def fixed_target_scatter(settings: Floats, trimming: Trimming) -> Scatter:
    _require_trials(settings.size)
    return _scatter(settings - settings.mean(), settings.size, trimming, np.abs(settings).max())


def scatter_about_bias(
    response: Floats, target: Floats, trimming: Trimming, *, period: float | None, bias: str, correct_slope: bool
) -> Scatter:
    """Measure the settings about each target's mean where targets repeat, and about a smooth curve elsewhere."""
    _require_trials(response.size)
    error = response - target
    if period is not None:
        error = wrap(error, period)
        if abs(centre := circular_mean(error, period)) > period / 4:  # the errors straddle the cut
            error = wrap(error - centre, period)
    position = along_arc(target, period)
    levels, level, repeats = np.unique(
        target if period is None else target % period, return_inverse=True, return_counts=True
    )
    if bias == "constant":
        level, repeats = np.zeros_like(level), np.array([level.size])
    if bias == "smooth" or (bias == "auto" and levels.size > response.size / 2):
        basis = _smooth_basis(target, position, period, levels.size)
        fit_bias, n_terms = partial(_about_curve, error, basis), basis.shape[1]
    else:
        fit_bias, n_terms = partial(_about_means, error, level), repeats.size
    used = np.ones(error.size, bool)
    residuals, leverage = fit_bias(used)
    # A wild setting would drag the bias and the slope with it, and trimming could not undo that.
    for _ in range(error.size // 10 if levels.size > 1 and math.isfinite(trimming.cutoff) else 0):
        informative = leverage < 1 - 1e-9
        sizes = np.abs(residuals) * informative / np.sqrt(np.maximum(1 - leverage, 1e-9))
        if not informative.any() or not 0 < _WILD_IN_MEDIANS * np.median(sizes[informative]) < sizes[used].max():
            break
        used[np.argmax(sizes * used)] = False
        residuals, leverage = fit_bias(used)
    n_free = response.size - n_terms + 1
    _require_trials(n_free)

    # Even out the residuals' variances for trimming, keeping their pooled variance. A lone trial at a target has none.
    pooled = residuals[used] @ residuals[used] / max(used.sum() - n_terms, 1)
    informative = leverage < 1 - 1e-9
    residuals = residuals[informative] / np.sqrt(1 - leverage[informative])
    residuals -= residuals.mean()
    if np.ptp(tame := residuals[used[informative]]):
        residuals *= np.sqrt(pooled / tame.var(ddof=1))
    magnitude = max(np.abs(response).max(), np.abs(target).max())
    if not correct_slope or position is None or levels.size == 1:
        return _scatter(residuals, n_free, trimming, magnitude)
    position = (position - position[used].mean()) * used
    slope, slope_error = 1 + position @ error / (position @ position), np.sqrt(pooled / (position @ position))
    if not slope > _MIN_SLOPE_IN_ERRORS * slope_error:
        raise UnusableError(
            f"settings do not clearly follow the target (slope {slope:.2g} ± {slope_error:.2g}; "
            "correct_slope=False analyses them uncorrected)"
        )
    return _scatter(residuals, n_free, trimming, magnitude, slope, slope_error / slope)


def _about_means(error: Floats, level: Ints, used: Bools) -> tuple[Floats, Floats]:
    """Give every residual and leverage, of a fit to the `used` settings."""
    repeats = np.bincount(level, used)
    return error - (np.bincount(level, error * used) / repeats)[level], used / repeats[level]


def _about_curve(error: Floats, basis: Floats, used: Bools) -> tuple[Floats, Floats]:
    solver = np.linalg.pinv(basis * used[:, None])
    return error - basis @ (solver @ error), np.sum(basis * solver.T, axis=1)


def circular_mean(values: Floats, period: float) -> float:
    return float(np.angle(np.exp(2j * np.pi / period * values).sum()) * period / (2 * np.pi))


def _require_trials(n: int) -> None:
    if n < MIN_TRIALS:
        raise UnusableError(f"too few trials ({n} independent, and {MIN_TRIALS} are needed)")


def _scatter(residuals: Floats, n_free: int, trimming: Trimming, magnitude: float, *slope: float) -> Scatter:
    variance, n_trimmed = trimming.variance(residuals, n_free)
    if not variance > (1e-14 * magnitude) ** 2:
        raise UnusableError("zero variance" + (" after trimming" if n_trimmed else ""))
    return Scatter(residuals, n_free, variance, n_trimmed, *slope)


def along_arc(target: Floats, period: float | None) -> Floats | None:
    """Lay targets out on a line, unless they surround the circle, where there is no middle to shrink toward."""
    if period is None:
        return target
    angles = np.unique(target % period)
    gaps = np.diff(angles, prepend=angles[-1] - period)
    return (target % period - angles[gaps.argmax()]) % period if gaps.max() >= period / 2 else None


def _smooth_basis(target: Floats, position: Floats | None, period: float | None, n_levels: int) -> Floats:
    """Give orthonormal columns that span low-order polynomials, or harmonics on a full circle."""
    affordable = min(max(target.size // _TRIALS_PER_TERM, 1), n_levels - 1)
    if period is not None and position is None:
        angles = np.outer(2 * np.pi / period * target, np.arange(1, min(_MAX_HARMONIC, affordable // 2) + 1))
        columns = np.column_stack([np.ones(target.size), np.cos(angles), np.sin(angles)])
    else:
        line = target if position is None else position
        columns = np.vander((line - line.mean()) / (np.ptp(line) or 1), min(_MAX_DEGREE, affordable) + 1)
    return np.linalg.qr(columns)[0]


def measure_settings(
    scatters: Sequence[Scatter | None], trimming: Trimming, *, resample: bool, n_simulations: int, stream: Stream
) -> Measurement:
    """Pair the reliabilities with a null observer whose errors are the observer's own, or else Gaussian."""
    found = [scatter for scatter in scatters if scatter is not None]
    pool = np.concatenate([s.residuals / np.sqrt(s.variance) for s in found]) if resample and found else None
    reliability, n_free, slope_error = np.array(
        [(math.nan, 0, 0) if s is None else (s.reliability, s.n_free, s.slope_error) for s in scatters]
    ).T
    return measure_variances(
        reliability, n_free.astype(int).tolist(), trimming, n_simulations, stream, pool, slope_error
    )


def measure_variances(
    reliability: Floats,
    n_trials: Sequence[int],
    trimming: Trimming,
    n_simulations: int,
    stream: Stream,
    pool: Floats | None = None,
    slope_error: Floats | None = None,
) -> Measurement:
    """Simulate the estimates' relative errors once: they do not depend on the truth, so every null can share them.

    Conditions of equal size also share one distribution of errors, which each takes in an order of its own.
    """
    rng = np.random.Generator(np.random.SFC64(int(stream[0])))
    sizes = sorted(set(n_trials) - {0})
    if pool is None:
        variances = np.array([trimming.simulated(n, n_simulations, stream) for n in sizes])
    else:
        variances = np.array([_resampled(pool, n, trimming, n_simulations, stream) for n in sizes])
        variances /= variances.mean()
    by_size = dict(zip(sizes, variances, strict=True)) | {0: np.full(n_simulations, np.nan)}
    ratios = 1 / np.array([rng.permutation(by_size[n]) for n in n_trials])
    if slope_error is None or not slope_error.any():
        return Measurement(reliability, lambda truth: truth[:, None] * ratios)

    # A slope's relative error is in proportion to the true SD.
    slope_noise = (slope_error * np.sqrt(reliability))[:, None] * rng.standard_normal(ratios.shape)
    return Measurement(reliability, lambda truth: ratios * (np.sqrt(truth)[:, None] + slope_noise) ** 2)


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
