"""Psychometric functions: fitting them, their uncertainty, and measuring them again in simulation."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, xlogy

from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats
from cuewise.cues._choices.scores import Scores
from cuewise.cues._experiment.design import Measurement
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.peak import Probits

_MAX_LARGE_SAMPLE_ERROR = 0.35  # of log sigma


class Curves:
    """The fitted curves of conditions that share a lapse rate. Each is fitted on its own standardised stimuli."""

    def __init__(self, counts: Sequence[Counts], lapse: float | None, intervals: int) -> None:
        self.counts = counts
        self._has_pse = not isinstance(counts[0], Scores)
        self.centre = self._has_pse * np.array([c.levels @ c.trials / c.trials.sum() for c in counts])
        offsets = [c.levels - centre for c, centre in zip(counts, self.centre, strict=True)]
        self.scale = np.sqrt([x**2 @ c.trials / c.trials.sum() for c, x in zip(counts, offsets, strict=True)])
        scores = np.concatenate([x / scale for x, scale in zip(offsets, self.scale, strict=True)])
        starts = np.cumsum([0, *(c.levels.size for c in counts)], dtype=np.intp)
        self._width = 2 + max(0 if c.shifts is None else c.shifts.shape[1] for c in counts)
        design = np.zeros((scores.size, self._width))
        design[:, 0], design[:, 1] = self._has_pse, scores
        for first, c in zip(starts, counts, strict=False):
            if c.shifts is not None:
                design[first : first + c.levels.size, 2 : 2 + c.shifts.shape[1]] = c.shifts
        self.model = Probits(design, starts, np.concatenate([c.trials for c in counts]), lapse)
        self._successes = np.concatenate([c.successes for c in counts])
        pse, width = np.array([c.pooled().first_guess(self.model.first_lapse) for c in counts]).T
        start = np.zeros((len(counts), self._width))
        start[:, :2] = np.column_stack([self.centre - pse, self.scale]) / width[:, None]
        (self.parameters,), converged = self.model.fit(self._successes[None], start.ravel())
        self.intercept, self.slope, self.lapse = *self._coefficients.T[:2], self.parameters[-1]
        if not (converged and self.slope.min() > 0):
            raise UnusableError("no rising curve fits the choices")
        self.reliability = intervals * (self.slope / self.scale) ** 2

    @property
    def _coefficients(self) -> Floats:
        return self.parameters[:-1].reshape(-1, self._width)

    def aligned(self, index: int) -> Counts:
        """Give one curve's data with each trial moved by its own shift of the PSE, so that all lie along the curve."""
        counts = self.counts[index]
        if counts.shifts is None:
            return counts
        moves = counts.shifts @ self._coefficients[index, 2 : 2 + counts.shifts.shape[1]]
        return Counts.of(counts.levels + moves * self.scale[index] / self.slope[index], counts.trials, counts.successes)

    def log_sigma_moments(self, index: int) -> tuple[float, float]:
        """Give the bias and the variance. The penalty leaves the slope unbiased, so its logarithm reads low."""
        variance = float(self.covariance.diagonal()[self.model.slopes][index] / self.slope[index] ** 2)
        return min(variance, _MAX_LARGE_SAMPLE_ERROR**2) / 2, variance

    @cached_property
    def covariance(self) -> Floats:
        return self.model.covariance(self.parameters)

    def estimates(self, index: int, z: float) -> dict[str, float]:
        """Give one curve's columns for the table of conditions, with Wald intervals of `z` standard errors."""
        intercept, slope, scale = self.intercept[index], self.slope[index], self.scale[index]
        covariance = self.covariance[self._width * index :, self._width * index :][:2, :2]
        sides, gradient = np.array([-z, z]), np.array([1, -intercept / slope]) * scale / slope
        pse = self.centre[index] - scale * intercept / slope
        low, high = self.reliability[index] * np.exp(np.clip(2 * sides * np.sqrt(covariance[1, 1]) / slope, -80, 80))
        pse_low, pse_high = pse + self._has_pse * sides * np.sqrt(gradient @ covariance @ gradient)
        lapse_low, lapse_high = expit(logit(self.lapse) + sides * np.sqrt(self.covariance[-1, -1]))
        return (
            {"low": low, "high": high}
            | {"pse": pse, "pse_low": pse_low, "pse_high": pse_high}
            | {"lapse": self.lapse, "lapse_low": lapse_low, "lapse_high": lapse_high}
        )

    def band(self, index: int, stimuli: Floats, z: float) -> Floats:
        """Give one curve at `stimuli`, and the lower and upper edges of its pointwise band."""
        scores = (stimuli - self.centre[index]) / self.scale[index]
        design = np.column_stack([np.full(stimuli.size, float(self._has_pse)), scores])
        alone, own = (
            Probits.single(design, np.ones(stimuli.size), None),
            [self._width * index, self._width * index + 1, -1],
        )
        p, jacobian = alone.probability(self.parameters[own]), alone.jacobian(self.parameters[own])
        error = np.sqrt(np.sum(jacobian @ self.covariance[np.ix_(own, own)] * jacobian, axis=1)) / (p * (1 - p))
        return expit(logit(p) + np.outer([0, -z, z], error))

    def refitted(self, truth: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Simulate choices at the stimuli that were shown, and fit them as the data were fitted."""
        return truth[:, None] * self.model.refitted_slopes(self._parameters_for(truth), n, rng) ** 2

    def large_sample(self, truth: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        """Turn standard normal draws into estimates whose log sigmas have their joint large-sample distribution.

        That distribution is far too wide for a curve that the stimuli barely resolve, so such a curve is refitted.
        """
        model, parameters = self.model, self._parameters_for(truth)
        slope = parameters[model.slopes]
        covariance = model.covariance(parameters)[model.slopes, model.slopes] / np.outer(slope, slope)
        log_ratios = np.linalg.cholesky(covariance) @ normal
        for index in np.flatnonzero(covariance.diagonal() > _MAX_LARGE_SAMPLE_ERROR**2).tolist():
            cells = slice(*model.starts[index : index + 2])
            alone = Probits.single(model.design[cells], model.trials[cells], self.lapse)
            own = np.append(parameters[self._width * index :][: self._width], self.lapse)
            log_ratios[index] = np.log(alone.refitted_slopes(own, normal.shape[1], rng)[0])
        return truth[:, None] * np.exp(2 * log_ratios)

    def goodness_of_fit(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Give each curve's deviance, and the share of refitted simulations with one as large."""
        observed = self._deviance(self._successes[None], self.parameters[None])[0]
        simulated = np.vstack([self._deviance(*batch) for batch in self.model.refits(self.parameters, n, rng)])
        return observed, (1 + np.sum(simulated >= observed - 1e-9, axis=0)) / (1 + len(simulated))

    def _parameters_for(self, reliability: Floats) -> Floats:
        """Change the slopes, keeping the PSEs and the lapse rate."""
        return self.parameters * np.append(np.repeat(np.sqrt(reliability / self.reliability), self._width), 1)

    def _deviance(self, successes: Floats, parameters: Floats) -> Floats:
        bins = [start + counts.bins() for start, counts in zip(self.model.starts, self.counts, strict=False)]
        trials = self.model.trials
        n, k, expected = (
            np.add.reduceat(values, np.concatenate(bins), axis=-1)
            for values in (trials, successes, trials * self.model.probability(parameters))
        )
        terms = 2 * (xlogy(k, k / expected) + xlogy(n - k, (n - k) / (n - expected)))
        return np.add.reduceat(terms, np.cumsum([0, *map(len, bins[:-1])]), axis=-1)


def measure_choices(
    fits: Sequence[tuple[list[int], Curves]], n_conditions: int, null: str, n_simulations: int, rng: np.random.Generator
) -> Measurement:
    """Gather fits, each with the conditions that it covers, into one observer's measurement."""
    reliability = np.full(n_conditions, np.nan)
    for conditions, curves in fits:
        reliability[conditions] = curves.reliability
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
