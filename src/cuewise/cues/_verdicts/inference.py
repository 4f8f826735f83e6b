"""The five tests of one observer, and the verdicts that follow from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from cuewise._core import checks
from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Floats
from cuewise._table.trimming import PUBLISHED_CORRECTION, Trimming
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._verdicts.correlation import CorrelationFit

Tail = Literal["both", "upper", "lower"]

TESTS = ("optimal", "correlation", "correlated_optimal", "benefit", "linear")
TAILS: dict[str, Tail] = {"optimal": "both", "benefit": "upper", "linear": "lower"}
MAX_SIMULATIONS = 200_000
MAX_SIMULATED_VALUES = 5_000_000  # conditions × simulations: each null then takes 40 MB
FLAGGED = "flagged"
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


def monte_carlo_test(statistic: float, null: Floats, tail: Tail, alpha: float) -> Outcome:
    """Rank a statistic among simulated ones. The region and the p-value agree."""
    null = np.sort(null)
    n_tails = 2 if tail == "both" else 1
    rank = int(alpha / n_tails * (null.size + 1) + 1e-9)
    lower = -np.inf if tail == "upper" else null[rank - 1]
    upper = np.inf if tail == "lower" else null[-rank]
    below = int(null.searchsorted(statistic, side="right"))
    above = null.size - int(null.searchsorted(statistic, side="left"))
    as_extreme = {"both": min(below, above), "upper": above, "lower": below}[tail]
    p_value = min(1.0, n_tails * (as_extreme + 1) / (null.size + 1))
    return Outcome(statistic, lower, upper, p_value, as_extreme < rank)


def index(design: Design, reliability: Floats, reference: Floats) -> Floats:
    """Return the geometric mean of combined over reference reliability, in percent."""
    return 100 * np.multiply.reduce((reliability[design.combined] / reference) ** (1 / design.combined.size))


def efficiency(design: Design, reliability: Floats) -> Floats:
    """Return the index against the sum of the cues' reliabilities: Omega."""
    return index(design, reliability, design.over_cues(np.add, reliability))


class ObserverTests:
    """The tests of one observer. The three that decide a verdict run at once."""

    def __init__(self, design: Design, measurement: Measurement, protocol: Protocol) -> None:
        self.design, self.measurement, self.protocol = design, measurement, protocol
        self.outcomes: dict[str, Outcome] = {}
        # Log of each index over its expectation under the null, for the group's tests.
        self.excess: dict[str, float] = {}
        observed = measurement.reliability
        self._optimal = self._simulate(design.over_cues(np.add, observed))
        self._record("optimal", efficiency(design, observed), efficiency(design, self._optimal))
        self._test_against_one_cue("benefit", np.maximum)
        self._test_against_one_cue("linear", np.minimum)
        if not protocol.published:  # whose nulls pick afresh, and so hold the bias already
            best, worst = _selection_biases(design, observed, self._optimal)
            self.excess["benefit"] += best
            self.excess["linear"] += worst

    def test_correlation(self) -> tuple[float, float, float, float]:
        """Run the other two tests.

        Returns the correlation, its interval's ends, and the efficiency given it.
        """
        design, alpha = self.design, self.protocol.alpha
        fit = CorrelationFit(design, self.measurement, self.protocol.nonnegative)
        # The data go in column 0, and so are treated exactly as the simulations are.
        both = np.column_stack([self.measurement.reliability, self._optimal])
        correlation = fit.estimate(both)
        optimum = fit.optimum(both, correlation)
        corrected = index(design, both, optimum)
        gain = np.where(correlation > 0, corrected - efficiency(design, both), 0)
        self.outcomes["correlation"] = monte_carlo_test(gain[0], gain[1:], "upper", alpha)
        self.outcomes["correlated_optimal"] = monte_carlo_test(
            self.outcomes["optimal"].statistic,
            efficiency(design, self._simulate(optimum[:, 0])),
            "both",
            alpha,
        )
        return correlation[0], *fit.interval(self.protocol.confidence), corrected[0]

    def efficiency_interval(self) -> Floats:
        """Return the ends of the interval on Omega."""
        observed = self.outcomes["optimal"].statistic
        repeated = self.measurement.reliability[:, None] * self.measurement.errors
        errors = efficiency(self.design, repeated) / observed
        return self.protocol.pivot_interval(observed, errors)

    def _simulate(self, combined: Floats) -> Floats:
        truth = self.design.with_combined(self.measurement.reliability, combined)
        return self.measurement.simulate(truth)

    def _record(self, test: str, statistic: Floats, null: Floats) -> None:
        self.outcomes[test] = monte_carlo_test(float(statistic), null, TAILS[test], self.protocol.alpha)
        self.excess[test] = float(np.log(statistic / null).sum() / null.size)

    def _test_against_one_cue(self, test: str, pick: np.ufunc) -> None:
        design, observed = self.design, self.measurement.reliability
        reference = design.over_cues(pick, observed)
        simulated = self._simulate(reference)
        statistic = index(design, observed, reference)
        if self.protocol.published:
            afresh = design.over_cues(pick, simulated)
            self._record(test, statistic, index(design, simulated, afresh))
            return
        picked = [cues[np.argmax(observed[cues] == value)] for cues, value in zip(design.cues, reference, strict=True)]
        self._record(test, statistic, index(design, simulated, simulated[picked]))


def _selection_biases(design: Design, observed: Floats, simulated: Floats) -> Floats:
    """Estimate how far picking the best, and the worst, of noisy log reliabilities moves the one picked.

    Simulating from the estimates overstates this bias when the cues differ, by enough to add up over a group.
    A second round of noise measures that excess.
    """
    n, biases = simulated.shape[1], np.zeros(2)
    for cues in design.cues:
        centre, noise = np.log(observed[cues]), np.log(simulated[cues])
        noise -= noise.sum(axis=1, keepdims=True) / n
        once = centre[:, None] + noise
        twice = once + noise[:, ::-1]
        for which, pick in enumerate((np.maximum.reduce, np.minimum.reduce)):
            after_one, after_two = pick(once).sum() / n, pick(twice).sum() / n
            biases[which] += 2 * (after_one - pick(centre)) - (after_two - after_one)
    return biases / len(design.cues)


def calibrated_verdict(outcomes: Mapping[str, Outcome]) -> str:
    """Weigh the tests together, so that not combining cannot pass as optimal."""
    optimal = outcomes["optimal"]
    if optimal.too_high:
        return "super-optimal"
    if outcomes["linear"].rejected:
        return "interference"
    if outcomes["benefit"].rejected:
        return "sub-optimal" if optimal.rejected else "optimal"
    return "no-benefit" if optimal.rejected else "inconclusive"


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
