"""From one condition's settings to a reliability: set wild values aside, remove the bias, trim, and correct for the
slope and for coarse steps.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cuewise import _table
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats
from cuewise._table.trimming import Trimming
from cuewise.cues._settings.bias import Bias, Layout

MIN_TRIALS = 5
_MIN_SLOPE_IN_ERRORS = 3  # below this, dividing by the slope is unstable
_LEAST_SPREAD = 0.1  # in SDs of the settings: targets that vary less are one target with a jitter


@dataclass(frozen=True)
class Scatter:
    """The settings of one condition, less their bias."""

    residuals: Floats
    n_free: int  # the number of independent settings that they are worth
    variance: float
    n_trimmed: int
    slope: float = math.nan
    slope_error: float = 0.0  # relative to the slope
    rounding: float = 0.0  # the part of the variance that is only the settings' step
    wild: tuple[float, ...] = ()
    targets: Floats | None = None  # of the residuals

    @property
    def reliability(self) -> float:
        return (1 if math.isnan(self.slope) else self.slope**2) / (self.variance - self.rounding)


class Method(NamedTuple):
    trimming: Trimming
    period: float | None = None
    bias: str = "auto"
    correct_slope: bool = True
    anisotropic: bool = False


def fixed_target_scatter(settings: Floats, trimming: Trimming) -> Scatter:
    """Give what `scatter_about_bias` would for one target on a line, sooner."""
    settings = settings[~_table.wild(settings)] if trimming.sets_wild_aside else settings
    require_enough(settings.size)
    return _scatter(settings - settings.mean(), settings.size, trimming, np.abs(settings).max())


def scatter_about_bias(response: Floats, target: Floats, layout: Layout, method: Method, step: float = 0.0) -> Scatter:
    """Measure settings about their bias, allowing for a `step` in which they came."""
    require_enough(response.size)
    bias = Bias(response, target, layout, method.period, method.bias)
    is_wild, used = bias.strays()
    wild = tuple(response[is_wild].tolist())
    if wild and method.trimming.sets_wild_aside:
        response, target, used = response[~is_wild], target[~is_wild], used[~is_wild]
        layout = layout.rows(~is_wild)
        bias = Bias(response, target, layout, method.period, method.bias)
    # A stray setting would drag the bias and the slope with it, and trimming could not undo that.
    if not (math.isfinite(method.trimming.cutoff) and bias.n_targets > 1):
        used = np.ones(response.size, bool)
    n_free = response.size - bias.n_terms + 1
    require_enough(n_free)

    # Even out the residuals' variances for trimming, keeping their pooled variance. A lone trial at a target has none.
    residuals, leverage = bias.fit(used)
    pooled = residuals[used] @ residuals[used] / max(used.sum() - bias.n_terms, 1)
    informative = leverage < 1 - 1e-9
    residuals = residuals[informative] / np.sqrt(1 - leverage[informative])
    residuals -= residuals.mean()
    if np.ptp(tame := residuals[used[informative]]):
        residuals *= np.sqrt(pooled / tame.var(ddof=1))
    magnitude = max(np.abs(response).max(), np.abs(target).max())
    measure = partial(_stepped_scatter, step=step) if step else _scatter
    scatter = replace(measure(residuals, n_free, method.trimming, magnitude), wild=wild, targets=target[informative])
    position = bias.lever(used) if method.correct_slope else None
    if position is None or position @ position < _LEAST_SPREAD**2 * pooled * used.sum():
        return scatter
    slope, slope_error = 1 + position @ bias.error / (position @ position), np.sqrt(pooled / (position @ position))
    if not slope > _MIN_SLOPE_IN_ERRORS * slope_error:
        raise UnusableError(
            f"settings do not clearly follow the target (slope {slope:.2g} ± {slope_error:.2g}; "
            "correct_slope=False analyses them uncorrected)"
        )
    return replace(scatter, slope=float(slope), slope_error=float(slope_error / slope))


def require_enough(n: int) -> None:
    if n < MIN_TRIALS:
        raise UnusableError(f"too few trials ({n} independent, and {MIN_TRIALS} are needed)")


def _scatter(residuals: Floats, n_free: int, trimming: Trimming, magnitude: float) -> Scatter:
    variance, n_trimmed = trimming.variance(residuals, n_free)
    if not variance > (1e-14 * magnitude) ** 2:
        raise UnusableError("zero variance" + (" after trimming" if n_trimmed else ""))
    return Scatter(residuals, n_free, variance, n_trimmed)


def _stepped_scatter(residuals: Floats, n_free: int, trimming: Trimming, magnitude: float, step: float) -> Scatter:
    """Allow for the step² / 12 that rounding adds (Sheppard's correction).

    Trimming would take or leave all the ties at a step together, so they are first spread evenly over it.
    """
    order = np.argsort(residuals, kind="stable")
    ordered = residuals[order]
    _, first, which, ties = np.unique(
        _table.merge_near_equal(ordered, step), return_index=True, return_inverse=True, return_counts=True
    )
    offsets = step * ((np.arange(ordered.size) - first[which] + 0.5) / ties[which] - 0.5)
    scatter = _scatter(residuals + offsets[np.argsort(order)], n_free, trimming, magnitude)
    rounding = step**2 / 12 + offsets.var(ddof=1)
    if scatter.variance - rounding < step**2 / 48:
        raise UnusableError(f"nearly all settings fall on one step of {step:.3g}, which is too coarse to show their SD")
    return replace(scatter, rounding=rounding)
