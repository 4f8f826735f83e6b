"""Psychometric functions: fitting them, their uncertainty, and measuring them again in simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtr, xlogy

from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Floats, Ints
from cuewise._ext import psychometric as kernel
from cuewise.cues._experiment.conflicts import Coefficients
from cuewise.cues._experiment.design import Measurement, UnusableError

MIN_TRIALS = 10
# The lapse rate's prior is Beta(1.5, 10): half a lapse and nine attentive trials, added to the data.
_PRIOR_LAPSES, _PRIOR_ATTENTIVE = 0.5, 9.0
_FIRST_LAPSE = 0.02
_MIN_TREND = 1.96  # in standard errors
_MAX_LEVELS_SHOWN, _N_BINS = 25, 10
_FLATTEST = 1e-6  # the relative slope given to a simulated fit that comes out flat or reversed
_CELLS_AT_ONCE = 200_000
_LARGE_SAMPLE_DF = 1e8
_MAX_LARGE_SAMPLE_ERROR = 0.35  # of log sigma


@dataclass(frozen=True)
class Counts:
    """One condition's trials and "yes" responses at each stimulus level, in ascending order."""

    levels: Floats
    trials: Floats
    successes: Floats

    def require_rising(self) -> None:
        """Refuse data that hold no curve. The test is for trend, which stays valid when the data are separated."""
        n = self.trials.sum()
        if n < MIN_TRIALS:
            raise UnusableError(f"too few trials ({n:.0f}, and {MIN_TRIALS} are needed)")
        if self.levels.size < 2:
            raise UnusableError("only one stimulus level")
        rate, centred = self.successes.sum() / n, self.levels - self.levels @ self.trials / n
        if rate in (0, 1):
            raise UnusableError("flat: the same response on every trial")
        trend = centred @ self.successes / np.sqrt(rate * (1 - rate) * (centred**2 @ self.trials))
        if trend < -_MIN_TREND:
            raise UnusableError(
                "reversed: choices fall as the stimulus rises; check `positive` and the stimulus's sign"
            )
        if trend < _MIN_TREND:
            raise UnusableError("flat: choices do not clearly follow the stimulus")

    @property
    def separated(self) -> bool:
        """Whether a step would fit every trial."""
        return bool(self.levels[self.successes < self.trials].max() <= self.levels[self.successes > 0].min())

    def first_guess(self, lapse: float) -> tuple[float, float]:
        """Guess the PSE from the best step, and the SD from a ladder of widths.

        A fit that started flat could stall on catch trials that lie far outside the curve.
        """
        failures = self.trials - self.successes
        step = np.argmax(np.cumsum(failures - self.successes)[:-1])
        below, above = self.levels[step : step + 2]
        pse, gap = (below + above) / 2, above - below
        widths = gap * 2.0 ** np.arange(np.log2((self.levels[-1] - self.levels[0]) / gap) + 1)
        z = (self.levels - pse) / widths[:, None]
        log_p, log_q = np.log(EVEN_ODDS.probability(ndtr([z, -z]), lapse) + 1e-300)
        return pse, widths[np.argmax(log_p @ self.successes + log_q @ failures)]

    def bins(self) -> Ints:
        """Give the first level of each bin. A staircase's many levels are pooled into bins of about equal size."""
        if self.levels.size <= _MAX_LEVELS_SHOWN:
            return np.arange(self.levels.size)
        before = np.cumsum(self.trials) - self.trials
        return np.unique(before * _N_BINS // self.trials.sum(), return_index=True)[1]


@dataclass(frozen=True)
class Probits:
    """Probit regressions that share a lapse rate, which is fitted if `lapse` is None.

    Regression `i` owns the cells `starts[i]:starts[i + 1]`. Parameters are each one's coefficients, then the lapse.
    """

    design: Floats
    starts: Ints
    trials: Floats
    lapse: float | None

    @classmethod
    def single(cls, design: Floats, trials: Floats, lapse: float | None) -> Self:
        return cls(np.ascontiguousarray(design), np.array([0, len(design)], np.intp), trials, lapse)

    @property
    def first_lapse(self) -> float:
        return _FIRST_LAPSE if self.lapse is None else self.lapse

    @cached_property
    def _wide_design(self) -> Floats:
        owner = np.repeat(np.eye(self.starts.size - 1), np.diff(self.starts), axis=0)
        return (owner[:, :, None] * self.design[:, None]).reshape(len(self.design), -1)

    def fit(self, successes: Floats, start: Floats) -> tuple[Floats, bool]:
        """Fit each row of `successes` from the coefficients `start`, and say whether every fit converged."""
        parameters = np.empty((len(successes), start.size + 1))
        parameters[:, :-1], parameters[:, -1] = start, self.first_lapse
        converged = np.empty(len(successes), np.uint8)
        prior = _PRIOR_LAPSES, _PRIOR_ATTENTIVE
        kernel.fit(self.design, self.starts, self.trials, successes, self.lapse is None, *prior, parameters, converged)
        return parameters, bool(converged.all())

    def probability(self, parameters: Floats) -> Floats:
        p = EVEN_ODDS.probability(ndtr(parameters[..., :-1] @ self._wide_design.T), parameters[..., -1:])
        return np.clip(p, 1e-15, 1 - 1e-15)

    def jacobian(self, parameters: Floats) -> Floats:
        """Differentiate each cell's probability by the coefficients and the lapse's logit."""
        lapse, probit = parameters[-1], self._wide_design @ parameters[:-1]
        by_probit = EVEN_ODDS.scale(lapse) * np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)
        by_lapse = EVEN_ODDS.by_lapse(ndtr(probit)) * lapse * (1 - lapse)
        return np.column_stack([self._wide_design * by_probit[:, None], by_lapse])

    def covariance(self, parameters: Floats) -> Floats:
        """Invert Fisher's information for the coefficients and the lapse's logit."""
        lapse, jacobian, p = parameters[-1], self.jacobian(parameters), self.probability(parameters)
        information = jacobian.T @ (jacobian * (self.trials / (p * (1 - p)))[:, None])
        information[-1, -1] += (_PRIOR_LAPSES + _PRIOR_ATTENTIVE) * lapse * (1 - lapse)
        free = parameters.size - (self.lapse is not None)
        covariance = np.zeros_like(information)
        # The ridge matters only for a curve so steep that no stimulus falls on its slope.
        information += np.diag(1e-12 * information.diagonal() + 1e-100)
        covariance[:free, :free] = np.linalg.inv(information[:free, :free])
        return covariance

    def refits(self, parameters: Floats, n: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Yield batches of simulated counts and their fits. A fit that stops short counts at its best point."""
        p, trials = self.probability(parameters), self.trials.astype(np.int64)
        step = max(1, _CELLS_AT_ONCE // p.size)
        for start in range(0, n, step):
            successes = rng.binomial(trials, p, (min(step, n - start), p.size)).astype(float)
            yield successes, self.fit(successes, parameters[:-1])[0]

    def refitted_slopes(self, parameters: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Give each curve's refitted slopes, relative to the true one."""
        slopes = np.vstack([fitted[:, 1::2] for _, fitted in self.refits(parameters, n, rng)])
        return np.maximum(slopes / parameters[1::2], _FLATTEST).T


def probit_regression(
    trials: Floats, successes: Floats, stimulus: Floats, lapse: float | None, design: Floats
) -> Coefficients | None:
    """Start from the curve that the cues' mean, `stimulus`, suggests."""
    model, (levels, level) = Probits.single(design, trials, lapse), np.unique(stimulus, return_inverse=True)
    start: np.ndarray = np.zeros(design.shape[1])
    if levels.size > 1:
        totals = (np.bincount(level, counts).astype(float) for counts in (trials, successes))
        pse, width = Counts(levels, *totals).first_guess(model.first_lapse)
        start = np.linalg.lstsq(design, (stimulus - pse) / width)[0]
    (parameters,), converged = model.fit(successes[None], start)
    if trials.sum() < MIN_TRIALS or not converged:
        return None
    return Coefficients(parameters[:-1], model.covariance(parameters)[:-1, :-1], _LARGE_SAMPLE_DF)


class Curves:
    """The fitted curves of conditions that share a lapse rate. Each is fitted on its own standardised stimuli."""

    def __init__(self, counts: Sequence[Counts], lapse: float | None, intervals: int) -> None:
        self.counts = counts
        self.centre = np.array([c.levels @ c.trials / c.trials.sum() for c in counts])
        offsets = [c.levels - centre for c, centre in zip(counts, self.centre, strict=True)]
        self.scale = np.sqrt([x**2 @ c.trials / c.trials.sum() for c, x in zip(counts, offsets, strict=True)])
        scores = np.concatenate([x / scale for x, scale in zip(offsets, self.scale, strict=True)])
        self.model = Probits(
            np.column_stack([np.ones(scores.size), scores]),
            np.cumsum([0, *(c.levels.size for c in counts)], dtype=np.intp),
            np.concatenate([c.trials for c in counts]),
            lapse,
        )
        self._successes = np.concatenate([c.successes for c in counts])
        pse, width = np.array([c.first_guess(self.model.first_lapse) for c in counts]).T
        start = np.column_stack([self.centre - pse, self.scale]) / width[:, None]
        (self.parameters,), converged = self.model.fit(self._successes[None], start.ravel())
        self.intercept, self.slope, self.lapse = self.parameters[:-1:2], self.parameters[1::2], self.parameters[-1]
        if not (converged and self.slope.min() > 0):
            raise UnusableError("no rising curve fits the choices")
        self.reliability = intervals * (self.slope / self.scale) ** 2

    @cached_property
    def covariance(self) -> Floats:
        return self.model.covariance(self.parameters)

    def estimates(self, index: int, z: float) -> dict[str, float]:
        """Give one curve's columns for the table of conditions, with Wald intervals of `z` standard errors."""
        intercept, slope, scale = self.intercept[index], self.slope[index], self.scale[index]
        covariance = self.covariance[2 * index : 2 * index + 2, 2 * index : 2 * index + 2]
        sides, gradient = np.array([-z, z]), np.array([1, -intercept / slope]) * scale / slope
        pse = self.centre[index] - scale * intercept / slope
        low, high = self.reliability[index] * np.exp(np.clip(2 * sides * np.sqrt(covariance[1, 1]) / slope, -80, 80))
        pse_low, pse_high = pse + sides * np.sqrt(gradient @ covariance @ gradient)
        lapse_low, lapse_high = expit(logit(self.lapse) + sides * np.sqrt(self.covariance[-1, -1]))
        return (
            {"low": low, "high": high}
            | {"pse": pse, "pse_low": pse_low, "pse_high": pse_high}
            | {"lapse": self.lapse, "lapse_low": lapse_low, "lapse_high": lapse_high}
        )

    def band(self, index: int, stimuli: Floats, z: float) -> Floats:
        """Give one curve at `stimuli`, and the lower and upper edges of its pointwise band."""
        design = np.column_stack([np.ones(stimuli.size), (stimuli - self.centre[index]) / self.scale[index]])
        alone, own = Probits.single(design, np.ones(stimuli.size), None), [2 * index, 2 * index + 1, -1]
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
        slope = parameters[1::2]
        covariance = model.covariance(parameters)[1::2, 1::2] / np.outer(slope, slope)
        log_ratios = np.linalg.cholesky(covariance) @ normal
        for index in np.flatnonzero(covariance.diagonal() > _MAX_LARGE_SAMPLE_ERROR**2).tolist():
            cells = slice(*model.starts[index : index + 2])
            alone = Probits.single(model.design[cells], model.trials[cells], self.lapse)
            own = parameters[[2 * index, 2 * index + 1, -1]]
            log_ratios[index] = np.log(alone.refitted_slopes(own, normal.shape[1], rng)[0])
        return truth[:, None] * np.exp(2 * log_ratios)

    def goodness_of_fit(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Give each curve's deviance, and the share of refitted simulations with one as large."""
        observed = self._deviance(self._successes[None], self.parameters[None])[0]
        simulated = np.vstack([self._deviance(*batch) for batch in self.model.refits(self.parameters, n, rng)])
        return observed, (1 + np.sum(simulated >= observed - 1e-9, axis=0)) / (1 + len(simulated))

    def _parameters_for(self, reliability: Floats) -> Floats:
        """Change the slopes, keeping the PSEs and the lapse rate."""
        return self.parameters * np.append(np.repeat(np.sqrt(reliability / self.reliability), 2), 1)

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
