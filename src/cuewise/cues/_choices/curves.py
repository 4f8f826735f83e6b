"""Psychometric functions: fitting them, their uncertainty, and measuring them again in simulation.

Each curve is a probit regression with lapses. Its coefficients are an intercept, a slope on the standardised stimulus,
and one for each way in which its PSE may shift between trials. The parameters of a fit are every curve's coefficients
in turn, and then the lapse rate that the curves share.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, xlogy

from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats, Ints
from cuewise.cues._choices.scores import Scores
from cuewise.cues._experiment.design import Measurement
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.model import SHAPES
from cuewise.psychometric._engine.peak import Probits
from cuewise.psychometric._engine.residuals import Residuals, Scatter

_MAX_LARGE_SAMPLE_ERROR = 0.35  # the standard error of log sigma up to which its large-sample distribution is trusted
_WIDE_GAP, _NEAR_PLATEAU = 2.0, 1.5  # in SDs: between the two levels that are nearest the PSE, and to the further one
_WELL_MEASURED = 0.2  # a standard error of log sigma
_WIDEST_LOG_MARGIN = 80  # of a reliability, which keeps its interval finite
_MOST_SHORTFALL = 0.75  # of an interval's lower end, as a share of the SD, that lapses can explain

# Places among a curve's coefficients.
_INTERCEPT = 0
_SLOPE = 1
_FIRST_SHIFT = 2


class Curves:
    """The fitted curves of conditions that share a lapse rate, which is fitted too if `lapse` is None.

    Each curve is fitted on its own standardised stimuli, (stimulus − centre) / scale. `centre`, `scale`, `intercept`,
    `slope` and `reliability` have a value for each curve, and a method's `index` says which curve is meant.
    """

    def __init__(
        self,
        counts: Sequence[Counts],
        lapse: float | None,
        intervals: int,
        *,
        lapse_bias: float | None = 0.5,
        dispersion: float = 1.0,
        usual_bias: float | None = None,
    ) -> None:
        """A `lapse_bias` of None is fitted, if the data call for one. `dispersion` is as in `Probits`.

        A `usual_bias` says that the study's observers lapse often, and with that bias. The fit then starts there.
        """
        self.counts = counts
        self._has_pse = not isinstance(counts[0], Scores)  # a curve of scores has its PSE fixed at 0
        self._n_terms = _FIRST_SHIFT + max(_n_shifts(one) for one in counts)
        self.centre, self.scale = self._centres_and_scales()
        self.model = replace(self._probit_model(lapse), lapse_bias=lapse_bias or 0.5, dispersion=dispersion)
        if usual_bias is not None:
            self.model = replace(self.model.freed(), lapse_bias=usual_bias)
        self._successes = np.concatenate([one.successes for one in counts])

        fitted, converged = self.model.fit(self._successes[None], self._first_guess())
        self.parameters = fitted[0]
        if converged and lapse_bias is None:
            self.model, self.parameters = self.model.with_likeliest_bias(self._successes, self.parameters)
            self.model, self.parameters = self.model.freed_for_guessing(self._successes, self.parameters)
        self.intercept = self._coefficients[:, _INTERCEPT]
        self.slope = self._coefficients[:, _SLOPE]
        self.lapse = self.parameters[-1]
        if not (converged and self.slope.min() > 0):
            raise UnusableError("no rising curve fits the choices")
        # The curve's SD is scale / slope, and its variance is the sum of the intervals' variances.
        self.reliability = intervals * (self.slope / self.scale) ** 2

    def _centres_and_scales(self) -> tuple[Floats, Floats]:
        """Give the mean of each curve's stimuli, or 0 for scores, and their root mean square distance from that."""
        centres = np.zeros(len(self.counts))
        mean_squares = np.empty(len(self.counts))
        for index, counts in enumerate(self.counts):
            n_trials = counts.trials.sum()
            if self._has_pse:
                centres[index] = counts.levels @ counts.trials / n_trials
            mean_squares[index] = (counts.levels - centres[index]) ** 2 @ counts.trials / n_trials
        return centres, np.sqrt(mean_squares)

    def _probit_model(self, lapse: float | None) -> Probits:
        """Stack the curves' design matrices, [level, term]. A term that a curve lacks is a column of zeros."""
        n_levels = [counts.levels.size for counts in self.counts]
        starts = np.cumsum([0, *n_levels], dtype=np.intp)
        design = np.zeros((starts[-1], self._n_terms))
        if self._has_pse:
            design[:, _INTERCEPT] = 1
        for index, counts in enumerate(self.counts):
            rows = slice(starts[index], starts[index + 1])
            design[rows, _SLOPE] = self._standardised(index, counts.levels)
            if counts.shifts is not None:
                design[rows, _shift_terms(counts)] = counts.shifts
        trials = np.concatenate([counts.trials for counts in self.counts])
        return Probits(design, starts, trials, lapse)

    def _first_guess(self) -> Floats:
        """Give the coefficients from which the fit starts, which have no shifts of the PSE."""
        coefficients = np.zeros((len(self.counts), self._n_terms))
        for index, counts in enumerate(self.counts):
            pse, sd = counts.pooled().first_guess(self.model.first_lapse)
            coefficients[index, _INTERCEPT] = (self.centre[index] - pse) / sd
            coefficients[index, _SLOPE] = self.scale[index] / sd
        return coefficients.ravel()

    def _standardised(self, index: int, stimuli: Floats) -> Floats:
        return (stimuli - self.centre[index]) / self.scale[index]

    @property
    def _coefficients(self) -> Floats:
        """The parameters but for the lapse rate, as [curve, term]."""
        return self.parameters[:-1].reshape(-1, self._n_terms)

    @cached_property
    def covariance(self) -> Floats:
        """The large-sample covariance of the parameters, with the lapse rate as its logit."""
        return self.model.covariance(self.parameters)

    def aligned(self, index: int) -> Counts:
        """Give one curve's data with each trial moved by its own shift of the PSE, so that all lie along the curve."""
        counts = self.counts[index]
        if counts.shifts is None:
            return counts
        probit_shifts = counts.shifts @ self._coefficients[index, _shift_terms(counts)]
        stimulus_shifts = probit_shifts * self.scale[index] / self.slope[index]
        return Counts.of(counts.levels + stimulus_shifts, counts.trials, counts.successes)

    def residuals(self, index: int, cell: Ints, trials: Floats, successes: Floats, block: Ints) -> Residuals:
        """Give one curve's residuals in parts of its counts. `cell` says which of the counts each part belongs to."""
        rows = self.model.starts[index] + cell
        z = self.model.probit(self.parameters)[rows]
        p = np.clip(self.model.probability(self.parameters)[rows], 1e-9, 1 - 1e-9)
        p_by_z = (1 - self.lapse) * SHAPES["normal"].density(z)
        return Residuals.of(z, p, p_by_z, trials, successes, block, can_shift=self._has_pse)

    def scatter(self) -> Scatter:
        """Give the scatter of all the counts about their curves."""
        curve = np.repeat(np.arange(len(self.counts)), np.diff(self.model.starts))
        # Each curve has a shift and a stretch of its own, as a block would.
        return self.residuals(0, np.arange(curve.size), self.model.trials, self._successes, curve).scatter

    def log_sigma_moments(self, index: int) -> tuple[float, float]:
        """Give the bias and the variance of one curve's log sigma.

        The fit's penalty leaves the slope unbiased. Its logarithm then reads low by about half its variance, and log
        sigma reads high by as much.
        """
        slope_variance = self.covariance.diagonal()[self.model.slopes][index]
        variance = float(slope_variance / self.slope[index] ** 2)
        bias = min(variance, _MAX_LARGE_SAMPLE_ERROR**2) / 2
        return bias, variance

    def falls_between_levels(self, index: int) -> bool:
        """Say whether a curve rises so quickly that, but for responses which may be lapses, it could be a step."""
        counts = self.aligned(index)
        z = np.sort(np.abs(self.intercept[index] + self.slope[index] * self._standardised(index, counts.levels)))
        # A PSE can always be moved to suit the nearest level, so it takes a second to show the slope.
        nearest, second = z[:2] if self._has_pse else (0.0, z[0])
        _, variance = self.log_sigma_moments(index)
        return bool(nearest + second > _WIDE_GAP and second > _NEAR_PLATEAU and variance > _WELL_MEASURED**2)

    def estimates(self, index: int, z: float) -> dict[str, float]:
        """Give one curve's columns for the table of conditions, with Wald intervals of `z` standard errors.

        The intervals are symmetric in the log of the reliability, in the PSE, and in the logit of the lapse rate.
        Frequent lapses let the reliability's reach higher.
        """
        intercept = self.intercept[index]
        slope = self.slope[index]
        scale = self.scale[index]
        first = self._n_terms * index
        intercept_and_slope = slice(first, first + _FIRST_SHIFT)
        covariance = self.covariance[intercept_and_slope, intercept_and_slope]
        sides = np.array([-z, z])

        # The reliability goes as the square of the slope.
        log_margins = 2 * sides * np.sqrt(covariance[_SLOPE, _SLOPE]) / slope
        if self.model.is_freed:
            # The data fix SD / (1 − lapse), so with frequent lapses the SD's error is normal, and not its logarithm's.
            shortfall = min(log_margins[1] / 2, _MOST_SHORTFALL)
            log_margins[1] = max(log_margins[1], -2 * np.log1p(-shortfall))
        low, high = self.reliability[index] * np.exp(np.clip(log_margins, -_WIDEST_LOG_MARGIN, _WIDEST_LOG_MARGIN))

        pse = self.centre[index] - scale * intercept / slope
        if self._has_pse:
            gradient = np.array([1, -intercept / slope]) * scale / slope  # of the PSE, but for its sign
            pse_low, pse_high = pse + sides * np.sqrt(gradient @ covariance @ gradient)
        else:
            pse_low = pse_high = pse

        lapse_low, lapse_high = expit(logit(self.lapse) + sides * np.sqrt(self.covariance[-1, -1]))
        return {
            "low": low,
            "high": high,
            "pse": pse,
            "pse_low": pse_low,
            "pse_high": pse_high,
            "lapse": self.lapse,
            "lapse_low": lapse_low,
            "lapse_high": lapse_high,
            "lapse_bias": self.model.lapse_bias,
        }

    def band(self, index: int, stimuli: Floats, z: float) -> Floats:
        """Give one curve at `stimuli`, and the lower and upper edges of its pointwise band, as [3, stimulus].

        The edges lie `z` standard errors from the curve, in log odds.
        """
        intercepts = np.full(stimuli.size, 1.0 if self._has_pse else 0.0)
        design = np.column_stack([intercepts, self._standardised(index, stimuli)])
        one_curve = self.model.like(design, np.ones(stimuli.size), None)

        first = self._n_terms * index
        places = [first + _INTERCEPT, first + _SLOPE, -1]  # the last parameter is the lapse rate
        parameters = self.parameters[places]
        covariance = self.covariance[np.ix_(places, places)]

        p = one_curve.probability(parameters)
        jacobian = one_curve.jacobian(parameters)
        variance_of_p = np.sum(jacobian @ covariance * jacobian, axis=1)
        log_odds_error = np.sqrt(variance_of_p) / (p * (1 - p))
        return expit(logit(p) + np.outer([0, -z, z], log_odds_error))

    def refitted(self, truth: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Simulate `n` estimates of the reliabilities `truth`, as [curve, simulation].

        Choices are simulated at the stimuli that were shown, and are fitted as the data were.
        """
        slope_ratios = self.model.refitted_slopes(self._parameters_for(truth), n, rng)
        return truth[:, None] * slope_ratios**2

    def large_sample(self, truth: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        """Turn standard `normal` draws, [curve, simulation], into estimates of the reliabilities `truth`.

        The log sigmas get their joint large-sample distribution. That is far too wide for a curve that the stimuli
        barely resolve, so such a curve is simulated and refitted instead.
        """
        parameters = self._parameters_for(truth)
        slopes = parameters[self.model.slopes]
        slope_covariance = self.model.covariance(parameters)[self.model.slopes, self.model.slopes]
        log_slope_covariance = slope_covariance / np.outer(slopes, slopes)
        log_slope_ratios = np.linalg.cholesky(log_slope_covariance) @ normal
        if self.model.is_freed:  # as in `estimates`, it is then the SD whose errors are normal
            steeper = -np.log1p(-np.clip(log_slope_ratios, 0, _MOST_SHORTFALL))
            log_slope_ratios = np.where(log_slope_ratios > 0, steeper, log_slope_ratios)

        # This is the bias of `log_sigma_moments`. It differs between conditions, and adds up over a group.
        log_slope_ratios -= log_slope_covariance.diagonal()[:, None] / 2

        is_barely_resolved = log_slope_covariance.diagonal() > _MAX_LARGE_SAMPLE_ERROR**2
        for index in np.flatnonzero(is_barely_resolved).tolist():
            log_slope_ratios[index] = np.log(self._refitted_alone(index, parameters, normal.shape[1], rng))
        return truth[:, None] * np.exp(2 * log_slope_ratios)

    def _refitted_alone(self, index: int, parameters: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Simulate and refit one curve `n` times, with its lapse rate held. Give the slopes over the true one."""
        rows = slice(self.model.starts[index], self.model.starts[index + 1])
        one_curve = self.model.like(self.model.design[rows], self.model.trials[rows], self.lapse)
        first = self._n_terms * index
        own_parameters = np.append(parameters[first : first + self._n_terms], self.lapse)
        return one_curve.refitted_slopes(own_parameters, n, rng)[0]

    def _parameters_for(self, reliability: Floats) -> Floats:
        """Give the parameters of curves that have these reliabilities, but the fitted PSEs and lapse rate."""
        steepening = np.sqrt(reliability / self.reliability)
        factors = np.append(np.repeat(steepening, self._n_terms), 1)
        return self.parameters * factors

    def goodness_of_fit(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Give each curve's deviance, and its p-value among the deviances of `n` refitted simulations."""
        observed = self._deviance(self._successes[None], self.parameters[None])[0]
        batches = self.model.refits(self.parameters, n, rng)
        simulated = np.vstack([self._deviance(successes, parameters) for successes, parameters in batches])
        n_as_large = np.sum(simulated >= observed - 1e-9, axis=0)
        return observed, (1 + n_as_large) / (1 + len(simulated))

    def _deviance(self, successes: Floats, parameters: Floats) -> Floats:
        """Give the binomial deviance over each curve's bins of levels, as [data set, curve].

        `successes` is [data set, level], and `parameters` is [data set, parameter].
        """
        bins_by_curve = [start + counts.bins() for start, counts in zip(self.model.starts, self.counts, strict=False)]
        bin_starts = np.concatenate(bins_by_curve)
        n = np.add.reduceat(self.model.trials, bin_starts, axis=-1)
        observed = np.add.reduceat(successes, bin_starts, axis=-1)
        expected = np.add.reduceat(self.model.trials * self.model.probability(parameters), bin_starts, axis=-1)

        failures = n - observed
        by_bin = 2 * (xlogy(observed, observed / expected) + xlogy(failures, failures / (n - expected)))
        n_bins = [len(bins) for bins in bins_by_curve]
        curve_starts = np.cumsum([0, *n_bins[:-1]])
        return np.add.reduceat(by_bin, curve_starts, axis=-1)


def _n_shifts(counts: Counts) -> int:
    return 0 if counts.shifts is None else counts.shifts.shape[1]


def _shift_terms(counts: Counts) -> slice:
    """Give the places of a curve's shifts among its coefficients."""
    return slice(_FIRST_SHIFT, _FIRST_SHIFT + _n_shifts(counts))


def measure_choices(
    fits: Sequence[tuple[list[int], Curves]], n_conditions: int, null: str, n_simulations: int, rng: np.random.Generator
) -> Measurement:
    """Gather `fits`, each a list of conditions and their curves, into one observer's measurement.

    `null` is "refit" to simulate and refit the choices for every curve, or "auto" to do so only where it is needed.
    """
    reliability = np.full(n_conditions, np.nan)
    for conditions, curves in fits:
        reliability[conditions] = curves.reliability
    # These are drawn once, and every null observer shares them.
    normals = [rng.standard_normal((len(conditions), n_simulations)) for conditions, _ in fits]

    def simulate(truth: Floats) -> Floats:
        estimates = np.full((n_conditions, n_simulations), np.nan)
        for (conditions, curves), normal in zip(fits, normals, strict=True):
            if null == "refit":
                estimates[conditions] = curves.refitted(truth[conditions], n_simulations, rng)
            else:
                estimates[conditions] = curves.large_sample(truth[conditions], normal, rng)
        return estimates

    return Measurement(reliability, simulate)
