"""The five tests of one observer, and the verdicts that follow from them.

The tests are those of Oruç, Maloney & Landy (2003), which is "the paper" below. An index is the combined reliability
over a reference, as a geometric mean over the combinations and in percent. Each test ranks a statistic among those of
a null observer, who is simulated with the measured single-cue reliabilities and follows one strategy.

    Test                 The null observer                       The statistic
    optimal              is optimal, with independent cues       the index against the optimum (the efficiency)
    correlation          is the same                             the gain in efficiency from fitting a correlation
    correlated_optimal   is optimal at the fitted correlation    the efficiency
    benefit              uses only the best cue                  the index against the best cue
    linear               uses only the worst cue                 the index against the worst cue
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cuewise._analysis.means import Tail
from cuewise._core import checks
from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Floats
from cuewise._table.trimming import PUBLISHED_CORRECTION, Trimming
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._verdicts.correlation import CorrelationFit

TESTS = ("optimal", "correlation", "correlated_optimal", "benefit", "linear")
TAILS: dict[str, Tail] = {"optimal": "both", "benefit": "upper", "linear": "lower"}  # in which each test rejects

FLAGGED = "flagged"
MIXED = "mixed"
BENEFIT_VERDICTS = ("super-optimal", "optimal", "sub-optimal")
VERDICTS = (*BENEFIT_VERDICTS, "no-benefit", "interference", "inconclusive", FLAGGED)

MAX_SIMULATIONS = 200_000
MAX_SIMULATED_VALUES = 5_000_000  # conditions × simulations: each null then takes 40 MB


@dataclass(frozen=True)
class Protocol:
    """How the tests are run."""

    name: str  # "calibrated" or "published"
    n_simulations: int
    confidence: float
    nonnegative: bool = True  # whether the optimal observer of correlated cues is limited to non-negative weights

    @classmethod
    def checked(cls, name: str, n_simulations: int | None, confidence: float, nonnegative: bool = True) -> Self:
        """Check the user's options, and fill in the default number of simulations."""
        checks.one_of("protocol", name, ("calibrated", "published"))
        checks.one_of("nonnegative", nonnegative, (True, False))
        confidence = checks.number("confidence", confidence, low=0.5, high=0.9999, ends="[]")
        if n_simulations is None:
            n_simulations = 1000 if name == "published" else 2000

        # With fewer simulations, no statistic could be extreme enough to reject.
        alpha = round(1 - confidence, 12)
        fewest = max(100, math.ceil(2 / alpha))
        subject = Message("At this confidence, ", named("n_simulations"))
        n_simulations = checks.whole(subject, n_simulations, low=fewest, high=MAX_SIMULATIONS)
        return cls(name, n_simulations, confidence, bool(nonnegative))

    @property
    def published(self) -> bool:
        """Whether to follow the paper to the letter."""
        return self.name == "published"

    @property
    def alpha(self) -> float:
        """The level of the tests."""
        return round(1 - self.confidence, 12)

    def require_affordable(self, design: Design) -> None:
        """Refuse a design whose simulations would take too much memory."""
        n_conditions = len(design.conditions)
        if n_conditions * self.n_simulations > MAX_SIMULATED_VALUES:
            raise OptionError(
                f"{n_conditions} conditions × {self.n_simulations:,} simulations pass the limit of "
                f"{MAX_SIMULATED_VALUES:,}. ",
                "Lower ",
                named("n_simulations"),
                f" to {MAX_SIMULATED_VALUES // n_conditions:,}, or analyse fewer conditions at a time.",
            )

    def trimming(self, cutoff: float | None) -> Trimming:
        """Say how the data are trimmed."""
        if not self.published or cutoff is None:
            return Trimming.checked(cutoff)
        if cutoff != 2:
            raise OptionError(
                "The published protocol's 0.77 holds for ", Option("cutoff", 2), f" only; got {cutoff!r}."
            )
        return Trimming(2.0, PUBLISHED_CORRECTION)

    def null_trimming(self, of_data: Trimming) -> Trimming:
        """Say how the null observers' settings are trimmed. The published protocol leaves them untrimmed."""
        return Trimming(math.inf) if self.published else of_data

    def interval(self, draws: Floats) -> Floats:
        """Give the two ends of the central interval of `draws`, [..., simulation], as [end, ...]."""
        return np.quantile(draws, [self.alpha / 2, 1 - self.alpha / 2], axis=-1)

    def pivot_interval(self, estimate: Floats | float, errors: Floats) -> Floats:
        """Give the interval of true values that could have led to `estimate`.

        `errors` are simulated ratios of estimate to truth. The highest ratio implies the lowest truth.
        """
        return np.asarray(estimate / self.interval(errors)[::-1])


class Outcome(NamedTuple):
    """A statistic, and the region from `lower` to `upper` in which its null hypothesis is accepted."""

    statistic: float
    lower: float
    upper: float
    p_value: float
    rejected: bool

    @property
    def too_high(self) -> bool:
        """Whether the null hypothesis was rejected because the statistic lies above the region."""
        return self.rejected and self.statistic > self.upper


def tail_rank(chance: float, n_simulations: int) -> int:
    """Give the rank, counted from 1 at the extreme, of the simulated value that cuts off a tail with this chance."""
    return int(chance * (n_simulations + 1) + 1e-9)


def monte_carlo_test(statistic: float, null: Floats, tail: Tail, alpha: float) -> Outcome:
    """Rank a statistic among the simulated ones in `null`. The acceptance region and the p-value always agree."""
    null = np.sort(null)
    n_tails = 2 if tail == "both" else 1
    rank = tail_rank(alpha / n_tails, null.size)
    lower = -np.inf if tail == "upper" else null[rank - 1]
    upper = np.inf if tail == "lower" else null[-rank]

    n_as_low = int(null.searchsorted(statistic, side="right"))
    n_as_high = null.size - int(null.searchsorted(statistic, side="left"))
    if tail == "lower":
        n_as_extreme = n_as_low
    elif tail == "upper":
        n_as_extreme = n_as_high
    else:
        n_as_extreme = min(n_as_low, n_as_high)
    # Adding one to each count takes the data themselves as a draw from the null.
    p_value = min(1.0, n_tails * (n_as_extreme + 1) / (null.size + 1))
    return Outcome(statistic, lower, upper, p_value, rejected=n_as_extreme < rank)


def pooled(ratios: Floats) -> Floats:
    """Give the geometric mean of `ratios`, [combination, ...], over the combinations, in percent."""
    n_combinations = len(ratios)
    if n_combinations == 1:
        return 100 * ratios[0]
    return 100 * np.multiply.reduce(ratios ** (1 / n_combinations))


def index(design: Design, reliability: Floats, reference: Floats) -> Floats:
    """Give the index of `reliability`, [condition, ...], against `reference`, [combination, ...]."""
    return pooled(reliability[design.combined] / reference)


def efficiency(design: Design, reliability: Floats) -> Floats:
    """Give the index against the sum of the cues' reliabilities, which is Ω."""
    return index(design, reliability, design.over_cues(np.add, reliability))


class Null(NamedTuple):
    """One null observer, and a test's ratio of combined to reference reliability in each combination."""

    truth: Floats  # the null observer's true combined reliabilities, [combination]
    simulated: Floats  # the estimates of all of their reliabilities, [condition, simulation]
    observed_ratios: Floats  # [combination]
    simulated_ratios: Floats  # [combination, simulation]


class ObserverTests:
    """The tests of one observer, pooled over combinations.

    The constructor runs the three tests that decide a verdict, and `test_correlation` adds the other two to `outcomes`.
    """

    def __init__(self, design: Design, measurement: Measurement, protocol: Protocol) -> None:
        self.design = design
        self.measurement = measurement
        self.protocol = protocol
        self.nulls = {
            "optimal": self._optimal_null(),
            "benefit": self._one_cue_null(np.maximum),
            "linear": self._one_cue_null(np.minimum),
        }
        self.outcomes: dict[str, Outcome] = {}
        for test, null in self.nulls.items():
            observed = float(pooled(null.observed_ratios))
            self.outcomes[test] = monte_carlo_test(observed, pooled(null.simulated_ratios), TAILS[test], protocol.alpha)

    @cached_property
    def excesses(self) -> dict[str, Floats]:
        """For each test, each combination's log ratio less its mean under the null. The group's tests use these."""
        excesses = {}
        for test, null in self.nulls.items():
            excesses[test] = np.log(null.observed_ratios) - np.log(null.simulated_ratios).mean(axis=1)

        # The published nulls pick the best and the worst cue afresh, so their means hold the bias of picking already.
        if not self.protocol.published:
            simulated = self.nulls["optimal"].simulated
            of_best, of_worst = _selection_biases(self.design, self.measurement.reliability, simulated)
            excesses["benefit"] += of_best
            excesses["linear"] += of_worst
        return excesses

    @property
    def excess(self) -> dict[str, float]:
        """For each test, the mean of `excesses` over the combinations."""
        return {test: float(values.mean()) for test, values in self.excesses.items()}

    def test_correlation(self) -> tuple[float, float, float, float]:
        """Run the other two tests. Give the correlation, the two ends of its interval, and the efficiency given it."""
        design = self.design
        alpha = self.protocol.alpha
        fit = CorrelationFit(design, self.measurement, self.protocol.nonnegative)

        # The data go in column 0, and so are treated exactly as the simulations are.
        reliabilities = np.column_stack([self.measurement.reliability, self.nulls["optimal"].simulated])
        correlations = fit.estimate(reliabilities)
        optima = fit.optimum(reliabilities, correlations)
        correlated_efficiencies = index(design, reliabilities, optima)
        gains = np.where(correlations > 0, correlated_efficiencies - efficiency(design, reliabilities), 0)
        self.outcomes["correlation"] = monte_carlo_test(gains[0], gains[1:], "upper", alpha)

        observed_efficiency = self.outcomes["optimal"].statistic
        null_efficiencies = efficiency(design, self.simulate(optima[:, 0]))
        self.outcomes["correlated_optimal"] = monte_carlo_test(observed_efficiency, null_efficiencies, "both", alpha)

        low, high = fit.interval(self.protocol.confidence)
        return correlations[0], low, high, correlated_efficiencies[0]

    def efficiencies(self, reliability: Floats) -> Floats:
        """Give each combination's reliability over its optimum. This takes [condition] or [condition, simulation]."""
        return reliability[self.design.combined] / self.measurement.optimum(self.design, reliability)

    def simulate(self, combined: Floats) -> Floats:
        """Simulate the estimates, [condition, simulation], for an observer with these `combined` reliabilities.

        The true single-cue reliabilities are the measured ones.
        """
        truth = self.design.with_combined(self.measurement.reliability, combined)
        return self.measurement.simulate(truth)

    def _optimal_null(self) -> Null:
        observed = self.measurement.reliability
        optimum = self.measurement.optimum(self.design, observed)
        simulated = self.simulate(optimum)
        return Null(optimum, simulated, self.efficiencies(observed), self.efficiencies(simulated))

    def _one_cue_null(self, pick: np.ufunc) -> Null:
        """Simulate an observer who uses only the best cue, if `pick` is `np.maximum`, or else only the worst."""
        design = self.design
        observed = self.measurement.reliability
        reference = design.over_cues(pick, observed)
        simulated = self.simulate(reference)

        if self.protocol.published:  # the cue is picked afresh in each simulation
            simulated_reference = design.over_cues(pick, simulated)
        else:  # every simulation keeps the cue that was picked in the data
            picked = []
            for cues, picked_reliability in zip(design.cues, reference, strict=True):
                picked.append(cues[np.argmax(observed[cues] == picked_reliability)])
            simulated_reference = simulated[picked]
        return Null(
            truth=reference,
            simulated=simulated,
            observed_ratios=observed[design.combined] / reference,
            simulated_ratios=simulated[design.combined] / simulated_reference,
        )


def _selection_biases(design: Design, observed: Floats, simulated: Floats) -> Floats:
    """Estimate the bias of the best, and of the worst, of noisy log reliabilities, as [best or worst, combination].

    Adding simulated noise to the estimates overstates this bias when the cues differ, by enough to add up over a group.
    A second round of noise measures that excess, which is then taken off.
    """
    n_simulations = simulated.shape[1]
    biases = np.zeros((2, len(design.cues)))
    for combination, cues in enumerate(design.cues):
        estimates = np.log(observed[cues])
        noise = np.log(simulated[cues])  # [cue, simulation]
        noise -= noise.sum(axis=1, keepdims=True) / n_simulations
        noisy_once = estimates[:, None] + noise
        noisy_twice = noisy_once + noise[:, ::-1]  # reversed, so that each simulation gets another's noise

        for which, pick in enumerate((np.maximum.reduce, np.minimum.reduce)):
            mean_once = pick(noisy_once).sum() / n_simulations
            mean_twice = pick(noisy_twice).sum() / n_simulations
            first_bias = mean_once - pick(estimates)
            second_bias = mean_twice - mean_once
            biases[which, combination] = 2 * first_bias - second_bias
    return biases


def calibrated_verdict(outcomes: Mapping[str, Outcome]) -> str:
    """Weigh the tests together, so that not combining cannot pass as optimal."""
    optimal = outcomes["optimal"]
    return verdict_from(
        too_low=optimal.rejected and not optimal.too_high,
        too_high=optimal.too_high,
        has_benefit=outcomes["benefit"].rejected,
        has_interference=outcomes["linear"].rejected,
    )


def verdict_from(too_low: bool, too_high: bool, has_benefit: bool, has_interference: bool) -> str:
    """Give the verdict that follows from what the tests have shown.

    They may show that the efficiency is below 100% or above it, that the combination is better than the best cue, and
    that it is worse than the worst.
    """
    if too_high:
        return "super-optimal"
    if has_interference:
        return "interference"
    if has_benefit:
        return "sub-optimal" if too_low else "optimal"
    return "no-benefit" if too_low else "inconclusive"


def published_verdict(outcomes: Mapping[str, Outcome]) -> str:
    """Stop at the first test that the observer passes, as the paper did."""
    optimal = outcomes["optimal"]
    if not optimal.rejected:
        return "optimal"
    if optimal.too_high:
        return "super-optimal"
    if not outcomes["correlated_optimal"].rejected:
        return "optimal-correlated"
    if outcomes["benefit"].rejected:
        return "sub-optimal"
    return "interference" if outcomes["linear"].rejected else "no-benefit"
