"""The five tests of one observer, and the verdicts that follow from them."""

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
TAILS: dict[str, Tail] = {"optimal": "both", "benefit": "upper", "linear": "lower"}
MAX_SIMULATIONS = 200_000
MAX_SIMULATED_VALUES = 5_000_000  # conditions × simulations: each null then takes 40 MB
FLAGGED, MIXED = "flagged", "mixed"
BENEFIT_VERDICTS = ("super-optimal", "optimal", "sub-optimal")
VERDICTS = (*BENEFIT_VERDICTS, "no-benefit", "interference", "inconclusive", FLAGGED)


@dataclass(frozen=True)
class Protocol:
    """How the tests are run."""

    name: str
    n_simulations: int
    confidence: float
    nonnegative: bool = True

    @classmethod
    def checked(cls, name: str, n_simulations: int | None, confidence: float, nonnegative: bool = True) -> Self:
        checks.one_of("protocol", name, ("calibrated", "published"))
        checks.one_of("nonnegative", nonnegative, (True, False))
        level = checks.number("confidence", confidence, low=0.5, high=0.9999, ends="[]")
        if n_simulations is None:
            n_simulations = 1000 if name == "published" else 2000
        # With fewer, no statistic could be extreme enough to reject.
        fewest = max(100, math.ceil(2 / round(1 - level, 12)))
        count = checks.whole(
            Message("At this confidence, ", named("n_simulations")), n_simulations, low=fewest, high=MAX_SIMULATIONS
        )
        return cls(name, count, level, bool(nonnegative))

    @property
    def published(self) -> bool:
        """Whether to follow the paper to the letter."""
        return self.name == "published"

    @property
    def alpha(self) -> float:
        """The level of the tests."""
        return round(1 - self.confidence, 12)

    def require_affordable(self, design: Design) -> None:
        if (size := len(design.conditions)) * self.n_simulations > MAX_SIMULATED_VALUES:
            raise OptionError(
                f"{size} conditions × {self.n_simulations:,} simulations pass the limit of {MAX_SIMULATED_VALUES:,}. ",
                "Lower ",
                named("n_simulations"),
                f" to {MAX_SIMULATED_VALUES // size:,}, or analyse fewer conditions at a time.",
            )

    def trimming(self, cutoff: float | None) -> Trimming:
        """Say how the data are trimmed."""
        if self.published and cutoff is not None:
            if cutoff != 2:
                raise OptionError(
                    "The published protocol's 0.77 holds for ", Option("cutoff", 2), f" only; got {cutoff!r}."
                )
            return Trimming(2.0, PUBLISHED_CORRECTION)
        return Trimming.checked(cutoff)

    def null_trimming(self, of_data: Trimming) -> Trimming:
        """Say how the null observers are."""
        return Trimming(math.inf) if self.published else of_data

    def interval(self, draws: Floats) -> Floats:
        """Return the ends of the central interval along the last axis."""
        return np.quantile(draws, [self.alpha / 2, 1 - self.alpha / 2], axis=-1)

    def pivot_interval(self, estimate: Floats | float, errors: Floats) -> Floats:
        """Return the truths from which the simulated ratios could lead to here."""
        return np.asarray(estimate / self.interval(errors)[::-1])


class Outcome(NamedTuple):
    """A statistic, and the region in which its null hypothesis is accepted."""

    statistic: float
    lower: float
    upper: float
    p_value: float
    rejected: bool

    @property
    def too_high(self) -> bool:
        """Whether the statistic was rejected from above."""
        return self.rejected and self.statistic > self.upper


def tail_rank(chance: float, n_simulations: int) -> int:
    return int(chance * (n_simulations + 1) + 1e-9)


def monte_carlo_test(statistic: float, null: Floats, tail: Tail, alpha: float) -> Outcome:
    """Rank a statistic among simulated ones. The region and the p-value agree."""
    null = np.sort(null)
    n_tails = 2 if tail == "both" else 1
    rank = tail_rank(alpha / n_tails, null.size)
    lower = -np.inf if tail == "upper" else null[rank - 1]
    upper = np.inf if tail == "lower" else null[-rank]
    below = int(null.searchsorted(statistic, side="right"))
    above = null.size - int(null.searchsorted(statistic, side="left"))
    as_extreme = {"both": min(below, above), "upper": above, "lower": below}[tail]
    p_value = min(1.0, n_tails * (as_extreme + 1) / (null.size + 1))
    return Outcome(statistic, lower, upper, p_value, as_extreme < rank)


def pooled(ratios: Floats) -> Floats:
    """Return the geometric mean over combinations, in percent."""
    return 100 * (np.multiply.reduce(ratios ** (1 / len(ratios))) if len(ratios) > 1 else ratios[0])


def index(design: Design, reliability: Floats, reference: Floats) -> Floats:
    """Pool the combined reliabilities over their references."""
    return pooled(reliability[design.combined] / reference)


def efficiency(design: Design, reliability: Floats) -> Floats:
    """Return the index against the sum of the cues' reliabilities: Omega."""
    return index(design, reliability, design.over_cues(np.add, reliability))


class Null(NamedTuple):
    """One null observer, and a test's ratio of combined to reference reliability in each combination."""

    truth: Floats  # of the combined conditions
    simulated: Floats  # every condition's reliability, [condition, simulation]
    observed_ratios: Floats
    ratios: Floats


class ObserverTests:
    """The tests of one observer, pooled over combinations. The three that decide a verdict run at once."""

    def __init__(self, design: Design, measurement: Measurement, protocol: Protocol) -> None:
        self.design, self.measurement, self.protocol = design, measurement, protocol
        observed = measurement.reliability
        optimum = measurement.optimum(design, observed)
        simulated = self.simulate(optimum)
        self.nulls = {
            "optimal": Null(optimum, simulated, self.efficiencies(observed), self.efficiencies(simulated)),
            "benefit": self._one_cue(np.maximum),
            "linear": self._one_cue(np.minimum),
        }
        self.outcomes = {
            test: monte_carlo_test(
                float(pooled(null.observed_ratios)), pooled(null.ratios), TAILS[test], protocol.alpha
            )
            for test, null in self.nulls.items()
        }

    @cached_property
    def excesses(self) -> dict[str, Floats]:
        """The log of each combination's ratio over its expectation under the null, for the group's tests."""
        found = {
            test: np.log(null.observed_ratios) - np.log(null.ratios).mean(axis=1) for test, null in self.nulls.items()
        }
        if not self.protocol.published:  # whose nulls pick afresh, and so hold the bias already
            best, worst = _selection_biases(self.design, self.measurement.reliability, self.nulls["optimal"].simulated)
            found["benefit"] += best
            found["linear"] += worst
        return found

    @property
    def excess(self) -> dict[str, float]:
        return {test: float(values.mean()) for test, values in self.excesses.items()}

    def test_correlation(self) -> tuple[float, float, float, float]:
        """Run the other two tests.

        Returns the correlation, its interval's ends, and the efficiency given it.
        """
        design, alpha = self.design, self.protocol.alpha
        fit = CorrelationFit(design, self.measurement, self.protocol.nonnegative)
        # The data go in column 0, and so are treated exactly as the simulations are.
        both = np.column_stack([self.measurement.reliability, self.nulls["optimal"].simulated])
        correlation = fit.estimate(both)
        optimum = fit.optimum(both, correlation)
        corrected = index(design, both, optimum)
        gain = np.where(correlation > 0, corrected - efficiency(design, both), 0)
        self.outcomes["correlation"] = monte_carlo_test(gain[0], gain[1:], "upper", alpha)
        self.outcomes["correlated_optimal"] = monte_carlo_test(
            self.outcomes["optimal"].statistic,
            efficiency(design, self.simulate(optimum[:, 0])),
            "both",
            alpha,
        )
        return correlation[0], *fit.interval(self.protocol.confidence), corrected[0]

    def efficiencies(self, reliability: Floats) -> Floats:
        return reliability[self.design.combined] / self.measurement.optimum(self.design, reliability)

    def simulate(self, combined: Floats) -> Floats:
        """Measure an observer who has the single cues as they were measured, and these combined reliabilities."""
        return self.measurement.simulate(self.design.with_combined(self.measurement.reliability, combined))

    def _one_cue(self, pick: np.ufunc) -> Null:
        design, observed = self.design, self.measurement.reliability
        reference = design.over_cues(pick, observed)
        simulated = self.simulate(reference)
        picked = [cues[np.argmax(observed[cues] == value)] for cues, value in zip(design.cues, reference, strict=True)]
        against = design.over_cues(pick, simulated) if self.protocol.published else simulated[picked]
        return Null(reference, simulated, observed[design.combined] / reference, simulated[design.combined] / against)


def _selection_biases(design: Design, observed: Floats, simulated: Floats) -> Floats:
    """Estimate how far picking the best, and the worst, of noisy log reliabilities moves the one picked.

    Simulating from the estimates overstates this bias when the cues differ, by enough to add up over a group.
    A second round of noise measures that excess.
    """
    n, biases = simulated.shape[1], np.zeros((2, len(design.cues)))
    for combination, cues in enumerate(design.cues):
        centre, noise = np.log(observed[cues]), np.log(simulated[cues])
        noise -= noise.sum(axis=1, keepdims=True) / n
        once = centre[:, None] + noise
        twice = once + noise[:, ::-1]
        for which, pick in enumerate((np.maximum.reduce, np.minimum.reduce)):
            after_one, after_two = pick(once).sum() / n, pick(twice).sum() / n
            biases[which, combination] = 2 * (after_one - pick(centre)) - (after_two - after_one)
    return biases


def calibrated_verdict(outcomes: Mapping[str, Outcome]) -> str:
    """Weigh the tests together, so that not combining cannot pass as optimal."""
    optimal = outcomes["optimal"]
    too_low = optimal.rejected and not optimal.too_high
    return verdict_from(too_low, optimal.too_high, outcomes["benefit"].rejected, outcomes["linear"].rejected)


def verdict_from(too_low: bool, too_high: bool, has_benefit: bool, has_interference: bool) -> str:
    """The first two are the ways in which the efficiency can be shown to differ from 100%."""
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
