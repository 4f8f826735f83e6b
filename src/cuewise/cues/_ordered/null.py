"""Measuring an observer's ordered responses again, in simulation."""

import numpy as np

from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._ordered.curves import Curve
from cuewise.cues._ordered.fits import Fits

_MOST_LARGE_SAMPLE_ERROR = 0.2  # of a log SD. Beyond it, the errors' shape is found by refitting
_MOST_NULL_ERROR = 2.0  # times the error at the estimate. A null too steep for the stimuli has no large-sample error


class _Errors:
    """The errors of the log slopes of curves that were fitted together. Every null observer shares the draws."""

    def __init__(self, fits: Fits, n_simulations: int, rng: np.random.Generator) -> None:
        self._fits = fits
        covariance = fits.log_slope_covariance(np.ones(len(fits.models)))
        self._sds = np.sqrt(covariance.diagonal())
        self._errors = np.linalg.cholesky(covariance) @ rng.standard_normal((self._sds.size, n_simulations))
        for place in np.flatnonzero(self._sds > _MOST_LARGE_SAMPLE_ERROR).tolist():
            self._errors[place] = fits.refitted_log_slopes(place, 1.0, n_simulations, rng)

    def for_steeper(self, steepening: Floats) -> Floats:
        """Give the errors, [curve, simulation], of an observer whose slopes are these multiples of the fitted ones."""
        sds = np.sqrt(np.abs(self._fits.log_slope_covariance(steepening).diagonal()))
        return self._errors * np.minimum(sds / self._sds, _MOST_NULL_ERROR)[:, None]


def measure(
    curves: dict[int, Curve], n_conditions: int, intervals: int, null: str, n_simulations: int, rng: np.random.Generator
) -> Measurement:
    """Gather the curves, which are keyed by condition. `null` is "refit" to simulate and refit every null observer."""
    reliability = np.full(n_conditions, np.nan)
    for condition, curve in curves.items():
        reliability[condition] = intervals / curve.sd**2
    all_fits = dict.fromkeys(curve.fits for curve in curves.values())
    errors = {fits: _Errors(fits, n_simulations, rng) for fits in all_fits}

    def simulate(truth: Floats) -> Floats:
        steepening = {fits: np.ones(len(fits.models)) for fits in all_fits}
        for condition, curve in curves.items():
            steepening[curve.fits][curve.place] = np.sqrt(truth[condition] / reliability[condition])
        log_slopes = {fits: errors[fits].for_steeper(steepening[fits]) for fits in all_fits}

        estimates = np.full((n_conditions, n_simulations), np.nan)
        for condition, (_, fits, place) in curves.items():
            if null == "refit":
                log_slopes[fits][place] = fits.refitted_log_slopes(place, steepening[fits][place], n_simulations, rng)
            estimates[condition] = truth[condition] * np.exp(2 * log_slopes[fits][place])
        return estimates

    return Measurement(reliability, simulate)
