"""Test one measured observer, and give their rows of every table.

A reliability is one over a variance. Its uncertainty comes from the measurement's simulated ratios: each is an estimate
from a simulated repeat of the experiment, divided by the true value in that simulation.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cuewise._analysis.fitting import ObserverFit
from cuewise._analysis.notes import Note, as_text
from cuewise._analysis.tables import Row, with_interval
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise.cues import theory
from cuewise.cues._experiment.conflicts import ObservedWeights
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._experiment.growth import Growth
from cuewise.cues._result import notes
from cuewise.cues._verdicts.combinations import agreement_p_value, separate_tests
from cuewise.cues._verdicts.inference import (
    FLAGGED,
    MIXED,
    TESTS,
    ObserverTests,
    Protocol,
    calibrated_verdict,
    published_verdict,
)
from cuewise.cues._verdicts.inversion import efficiency_estimates


@dataclass
class Observer:
    """What was measured in one observer. Lists follow the design's conditions, and a key is a condition's index."""

    measurement: Measurement
    details: list[Row]  # columns of the table of conditions, which may include its own "low" and "high"
    problems: dict[int, str] = field(default_factory=dict)  # why a condition could not be measured
    weights: dict[int, ObservedWeights | None] = field(default_factory=dict)  # None where they could not be measured
    rows: dict[str, list[Row]] = field(default_factory=dict)  # for any other table
    by_size: dict[int, Growth] = field(default_factory=dict)  # the SD at each size of conflict
    columns: Row = field(default_factory=dict)  # of the table of observers
    # Where the optimal weights are not shares of reliability, they are here as [cue, 1 + simulation]: first as
    # measured, and then in each simulation.
    matrix_weights: dict[int, Floats] = field(default_factory=dict)
    cautions: dict[int, list[Note]] = field(default_factory=dict)  # on each condition's SD
    asides: list[Note] = field(default_factory=list)  # further notes, which are in no table
    rivals: dict[int, Row] = field(default_factory=dict)  # further columns of the table of combinations


class _OptimalWeights(NamedTuple):
    """The weights that the single cues predict for one combination. Each field has an entry for each cue."""

    predicted: Floats
    unbiased: Floats
    low: Floats
    high: Floats


def tested(design: Design, observer: Observer, protocol: Protocol) -> ObserverFit:
    """Run the observer's tests, and give their rows and notes.

    A condition that could not be measured takes only its own combinations out of the tests.
    """
    usable = design.without(observer.problems)
    conditions = _condition_rows(design, observer, protocol)
    tables = {
        "conditions": [row for index, row in enumerate(conditions) if row["n"] or index in design.tested],
        "combinations": _combination_rows(usable, observer, protocol, conditions),
        "conflict_sigmas": _conflict_sigma_rows(design, observer),
    }
    tables |= _weight_tables(design, observer, protocol)
    tables |= observer.rows

    # The verdict stays FLAGGED unless some combination can be tested.
    observer_row = {"verdict": FLAGGED, "flag": _flag(design, observer), "correlation_could_explain": False}
    observer_row |= observer.columns
    if usable.combined.size:
        tests = ObserverTests(usable, observer.measurement, protocol)
        observer_row |= _test_columns(tests, tables["combinations"])
        tables["tests"] = [{"test": name} | tests.outcomes[name]._asdict() for name in TESTS if name in tests.outcomes]
    tables["observers"] = [observer_row]
    return ObserverFit(tables, _notes(design, observer, observer_row))


def _notes(design: Design, observer: Observer, observer_row: Row) -> list[Note]:
    found = list(observer.asides)
    if design.combined.size and observer_row["verdict"] == FLAGGED:
        found.append(notes.NOT_TESTED.note(reasons=observer_row["flag"]))
    for index, condition in enumerate(design.conditions):
        if index not in observer.problems:
            found += [note.at(condition=condition) for note in observer.cautions.get(index, [])]
        if _lacks_weights(observer, index):
            found.append(notes.NO_WEIGHTS.note().at(condition=condition))
    return found


def _lacks_weights(observer: Observer, combined: int) -> bool:
    """Say whether a combination's weights were sought, but could not be measured."""
    return combined in observer.weights and observer.weights[combined] is None


def _flag(design: Design, observer: Observer) -> str:
    """Say what stands in the way of any test. Conditions that have the same problem are listed together."""
    if not design.combined.size:
        return "no condition combines cues"
    conditions_with = defaultdict(list)
    for index, problem in sorted(observer.problems.items()):
        if index in design.tested:
            conditions_with[problem].append(label_text(design.conditions[index]))
    return "; ".join(f"{', '.join(conditions)}: {problem}" for problem, conditions in conditions_with.items())


def _condition_rows(design: Design, observer: Observer, protocol: Protocol) -> list[Row]:
    """Give a row for each of the design's conditions, with its reliability and its SD."""
    rows = []
    for index, (condition, details) in enumerate(zip(design.conditions, observer.details, strict=True)):
        reliability = observer.measurement.reliability[index]
        estimate_over_truth = observer.measurement.simulated_ratios[index]
        row = {"condition": condition, "reliability": reliability, "low": np.nan, "high": np.nan, **details}
        if index in observer.problems:
            row["note"] = observer.problems[index]
        else:
            row["note"] = as_text(observer.cautions.get(index, []))
            if "low" not in details:
                row["low"], row["high"] = protocol.pivot_interval(reliability, estimate_over_truth)

        # The highest reliability is the lowest SD.
        with np.errstate(divide="ignore"):
            sigmas = np.power([reliability, row["high"], row["low"]], -0.5)
        row |= with_interval("sigma", sigmas)

        # The log of an estimate is biased, and averaging over observers would keep that bias.
        bias = np.log(estimate_over_truth).mean()
        row.setdefault("log_sigma", (bias - np.log(reliability)) / 2)

        if index in observer.by_size:
            row |= observer.by_size[index].columns
        rows.append(row)
    return rows


def _conflict_sigma_rows(design: Design, observer: Observer) -> list[Row]:
    rows = []
    for index, growth in observer.by_size.items():
        rows += [{"condition": design.conditions[index]} | row for row in growth.rows]
    return rows


def _combination_rows(design: Design, observer: Observer, protocol: Protocol, conditions: list[Row]) -> list[Row]:
    """Give a row for each combination, with its measured reliability beside the optimal one and the single cues'."""
    if not design.combined.size:
        return []
    measurement = observer.measurement
    optima = measurement.optimum(design, measurement.reliability)
    simulated_reliability = measurement.reliability[:, None] * measurement.simulated_ratios
    simulated_optima = measurement.optimum(design, simulated_reliability)  # [combination, simulation]

    rows = []
    for place, (combined, cues) in enumerate(zip(design.combined, design.cues, strict=True)):
        measured = conditions[combined]
        row = {name: measured[name] for name in ("condition", "reliability", "low", "high", "log_sigma")}

        optimum = optima[place]
        low, high = protocol.pivot_interval(optimum, simulated_optima[place] / optimum)
        row |= with_interval("predicted", (optimum, low, high))

        singles = measurement.reliability[cues]
        row["best"] = singles.max()
        row["worst"] = singles.min()
        row["region"] = theory.region(singles, measured["reliability"]) if measurement.gains is None else ""
        rows.append(row | observer.rivals.get(combined, {}))
    return rows


def _weight_tables(design: Design, observer: Observer, protocol: Protocol) -> dict[str, list[Row]]:
    """Give the rows of three tables: each cue's weight, its weight at each size of conflict, and the biases."""
    weights, conflicts, biases = [], [], []
    for combined, cues in zip(design.combined, design.cues, strict=True):
        condition = design.conditions[combined]
        optimal = _optimal_weights(observer, combined, cues, protocol)
        observed = observer.weights.get(combined)
        if observed is not None:
            biases += [{"condition": condition} | row for row in observed.biases]

        for position, cue in enumerate(cues):
            labels = {"condition": condition, "cue": design.conditions[cue]}
            row = labels | {
                "predicted": optimal.predicted[position],
                "predicted_unbiased": optimal.unbiased[position],
                "n": 0,
                "predicted_low": optimal.low[position],
                "predicted_high": optimal.high[position],
            }
            if observed is not None:
                row |= observed.overall[position]
                conflicts += [labels | at_size for at_size in observed.by_size[position]]
            elif _lacks_weights(observer, combined):
                row["note"] = notes.NO_WEIGHTS.note().text
            weights.append(row)
    return {"weights": weights, "conflicts": conflicts, "biases": biases}


def _optimal_weights(observer: Observer, combined: int, cues: Ints, protocol: Protocol) -> _OptimalWeights:
    # Both of these are [cue, simulation]. `simulated` has the predictions that repeats of the experiment would give,
    # and `plausible` has true weights that could have led to this one.
    if combined in observer.matrix_weights:
        predicted = observer.matrix_weights[combined][:, 0]
        simulated = observer.matrix_weights[combined][:, 1:]
        plausible = simulated
    else:
        singles = observer.measurement.reliability[cues]
        estimate_over_truth = observer.measurement.simulated_ratios[cues]
        predicted = _shares(singles)
        simulated = _shares(singles[:, None] * estimate_over_truth)
        plausible = _shares(singles[:, None] / estimate_over_truth)

    # Noisy reliabilities draw the weights toward equality. The simulations show by how much, and that is taken off.
    unbiased = 2 * predicted - simulated.mean(axis=1)
    low, high = protocol.interval(plausible)
    return _OptimalWeights(predicted, unbiased, low, high)


def _shares(reliabilities: Floats) -> Floats:
    """Give each cue's share of the total reliability. The cues lie along the first axis."""
    return reliabilities / reliabilities.sum(axis=0)


def _test_columns(tests: ObserverTests, combinations: list[Row]) -> Row:
    """Give the observer's own columns, and add those of each combination to its row."""
    row: Row = {}
    if tests.measurement.gains is None:  # one correlation is no model of how two covariances are related
        row |= _correlation_columns(tests)

    overall, *by_combination = efficiency_estimates(tests)
    for combination, test_columns, estimates in zip(combinations, separate_tests(tests), by_combination, strict=True):
        combination |= test_columns | estimates
    row |= overall
    row["efficiency"] = tests.outcomes["optimal"].statistic
    row["agreement_p_value"] = agreement_p_value(tests)

    if tests.protocol.published:
        row["verdict"] = published_verdict(tests.outcomes)
    else:
        verdict = calibrated_verdict(tests.outcomes)
        row["verdict"] = unless_mixed(verdict, row["agreement_p_value"], combinations, tests.protocol.alpha)
    return row


def _correlation_columns(tests: ObserverTests) -> Row:
    """Fit a correlation between the cues, and say whether it could explain a shortfall from optimal."""
    correlation, low, high, efficiency = tests.test_correlation()  # which adds its own tests to the outcomes
    optimal = tests.outcomes["optimal"]
    falls_short = optimal.rejected and not optimal.too_high
    return {
        "correlation": correlation,
        "correlation_low": low,
        "correlation_high": high,
        "efficiency_correlated": efficiency,
        "correlation_could_explain": falls_short and not tests.outcomes["correlated_optimal"].rejected,
    }


def unless_mixed(verdict: str, agreement_p_value: float, combinations: list[Row], alpha: float) -> str:
    """Replace a pooled verdict of "optimal" by MIXED, if the combinations disagree and one of them is not optimal.

    Efficiencies of 200% and 50% pool to 100%, though neither is optimal.
    """
    is_mixed = agreement_p_value <= alpha and any(row["optimal_p_holm"] <= alpha for row in combinations)
    return MIXED if is_mixed and verdict == "optimal" else verdict
