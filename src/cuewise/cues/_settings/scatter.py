"""From one condition's settings to a reliability.

Wild values are set aside, the bias is removed, and the residuals are trimmed. Their variance is then corrected for the
slope of setting on target.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cuewise import _table
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.trimming import Trimming
from cuewise.cues._settings.bias import FULL_LEVERAGE, Bias, Layout

MIN_TRIALS = 5
_MIN_SLOPE_IN_ERRORS = 3  # standard errors, below which dividing by the slope is unstable
_CLEAR_SLOPE_IN_ERRORS = 4.5
_LEAST_TARGET_SD = 0.1  # in SDs of the settings: targets that vary less are one target with a jitter


@dataclass(frozen=True)
class Scatter:
    """The settings of one condition, less their bias."""

    residuals: Floats
    n_free: int  # the number of independent settings that they are worth
    variance: float  # corrected for the trimming
    n_trimmed: int
    slope: float = math.nan  # of setting on target, where the reliability is corrected for it
    slope_error: float = 0.0  # its standard error, relative to the slope
    wild: Ints = field(default_factory=lambda: np.empty(0, np.intp))  # their places among the settings
    wild_squares: float = 0.0  # the sum of their squared errors, about the median one
    targets: Floats | None = None  # one for each residual

    @property
    def reliability(self) -> float:
        """One over the variance, in the units of the target."""
        if math.isnan(self.slope):
            return 1 / self.variance
        return self.slope**2 / self.variance


class Method(NamedTuple):
    """The options of `analyze_settings` that say how an SD is measured."""

    trimming: Trimming
    period: float | None = None
    bias: str = "auto"
    correct_slope: bool = True
    anisotropic: bool = False


def require_enough(n: int) -> None:
    if n < MIN_TRIALS:
        raise UnusableError(f"too few trials ({n} independent, and {MIN_TRIALS} are needed)")


def fixed_target_scatter(settings: Floats, trimming: Trimming) -> Scatter:
    """Give what `scatter_about_bias` would for one target on a line, but faster."""
    if trimming.sets_wild_aside:
        settings = settings[~_table.wild(settings)]
    require_enough(settings.size)
    return _trimmed_scatter(settings - settings.mean(), settings.size, trimming, magnitude=np.abs(settings).max())


def scatter_about_bias(
    response: Floats, target: Floats, layout: Layout, method: Method, is_guess: Bools | bool = False
) -> Scatter:
    """Measure settings about their bias. Guesses are treated as wild."""
    require_enough(response.size)
    bias = Bias(response, target, layout, method.period, method.bias)
    is_wild, used = bias.screen()
    is_wild = is_wild | is_guess
    wild_squares = np.square(bias.error[is_wild] - np.median(bias.error)).sum() if is_wild.any() else 0.0
    if is_wild.any() and method.trimming.sets_wild_aside:
        response, target, used = response[~is_wild], target[~is_wild], used[~is_wild]
        layout = layout.rows(~is_wild)
        bias = Bias(response, target, layout, method.period, method.bias)
        used = used | bias.in_cells_without(used)

    # A doubtful setting would drag the bias and the slope with it, and trimming could not undo that. So it stays out of
    # the fit, unless nothing is to be trimmed or there is only one target.
    if not math.isfinite(method.trimming.cutoff) or bias.n_targets == 1:
        used = np.ones(response.size, bool)
    n_free = response.size - bias.n_terms + 1
    require_enough(n_free)

    residuals, leverage = bias.fit(used)
    df = max(used.sum() - bias.n_terms, 1)
    pooled_variance = float(residuals[used] @ residuals[used] / df)
    is_informative = leverage < FULL_LEVERAGE  # a trial that is alone at its target has no residual
    residuals = _with_equal_variances(
        residuals[is_informative], leverage[is_informative], used[is_informative], pooled_variance
    )

    magnitude = max(np.abs(response).max(), np.abs(target).max())
    scatter = _trimmed_scatter(residuals, n_free, method.trimming, magnitude)
    scatter = replace(scatter, wild=np.flatnonzero(is_wild), wild_squares=wild_squares, targets=target[is_informative])
    if method.correct_slope:
        return _with_slope(scatter, bias, used, pooled_variance)
    return scatter


def _with_equal_variances(residuals: Floats, leverage: Floats, used: Bools, pooled_variance: float) -> Floats:
    """Even out the residuals' variances for trimming, so that those `used` in the fit keep their pooled variance."""
    equalised = residuals / np.sqrt(1 - leverage)
    equalised -= equalised.mean()
    of_used = equalised[used]
    if np.ptp(of_used) != 0:
        equalised *= np.sqrt(pooled_variance / of_used.var(ddof=1))
    return equalised


def _with_slope(scatter: Scatter, bias: Bias, used: Bools, pooled_variance: float) -> Scatter:
    """Add the least-squares slope of setting on target, if the targets vary enough to show one."""
    regressor = bias.slope_regressor(used)
    if regressor is None:
        return scatter
    sum_of_squares = regressor @ regressor
    slope = 1 + regressor @ bias.error / sum_of_squares  # a setting is its target plus its error
    standard_error = np.sqrt(pooled_variance / sum_of_squares)
    # Targets that are in other units than the settings may seem to vary little, but their slope is then clear.
    varies_little = sum_of_squares < _LEAST_TARGET_SD**2 * pooled_variance * used.sum()
    if varies_little and abs(slope) < _CLEAR_SLOPE_IN_ERRORS * standard_error:
        return scatter
    if not slope > _MIN_SLOPE_IN_ERRORS * standard_error:
        raise UnusableError(
            f"settings do not clearly follow the target (slope {slope:.2g} ± {standard_error:.2g}; "
            "correct_slope=False analyses them uncorrected)"
        )
    return replace(scatter, slope=float(slope), slope_error=float(standard_error / slope))


def _trimmed_scatter(residuals: Floats, n_free: int, trimming: Trimming, magnitude: float) -> Scatter:
    """Take the trimmed variance. It counts as zero if it is only a rounding error in numbers of this `magnitude`."""
    variance, n_trimmed = trimming.variance(residuals, n_free)
    if not variance > (1e-14 * magnitude) ** 2:
        raise UnusableError("zero variance after trimming" if n_trimmed else "zero variance")
    return Scatter(residuals, n_free, variance, n_trimmed)
