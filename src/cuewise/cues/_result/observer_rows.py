"""Test one measured observer, and give their rows of every table."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from cuewise._analysis.fitting import ObserverFit
from cuewise._analysis.notes import Note, as_text
from cuewise._analysis.tables import Row
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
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
    """What was measured in one observer. Lists and keys follow the design's conditions."""

    measurement: Measurement
    details: list[Row]  # columns of the table of conditions, which may include its own "low" and "high"
    problems: dict[int, str] = field(default_factory=dict)
    weights: dict[int, ObservedWeights | None] = field(default_factory=dict)
    rows: dict[str, list[Row]] = field(default_factory=dict)  # for any other table
    by_size: dict[int, Growth] = field(default_factory=dict)
    columns: Row = field(default_factory=dict)  # of the table of observers
    # Where weights are not shares of reliability: each cue's, as measured and then in each simulation.
    matrix_weights: dict[int, Floats] = field(default_factory=dict)
    cautions: dict[int, list[Note]] = field(default_factory=dict)  # on each condition's SD
    asides: list[Note] = field(default_factory=list)
    rivals: dict[int, Row] = field(default_factory=dict)  # further columns of the table of combinations


def tested(design: Design, observer: Observer, protocol: Protocol) -> ObserverFit:
    """A condition that could not be measured takes only its own combinations out of the tests."""
    conditions, usable = _condition_rows(design, observer, protocol), design.without(observer.problems)
    found = {
        "conditions": [row for index, row in enumerate(conditions) if row["n"] or index in design.tested],
        "combinations": _combination_rows(usable, observer, protocol, conditions),
        "conflict_sigmas": [
            {"condition": design.conditions[index]} | row for index, one in observer.by_size.items() for row in one.rows
        ],
        **_weight_rows(design, observer, protocol),
        **observer.rows,
    }
    own = {"verdict": FLAGGED, "flag": _flag(design, observer), "correlation_could_explain": False} | observer.columns
    if usable.combined.size:
        tests = ObserverTests(usable, observer.measurement, protocol)
        own |= _test_columns(tests, found["combinations"])
        found["tests"] = [{"test": test, **tests.outcomes[test]._asdict()} for test in TESTS if test in tests.outcomes]
    return ObserverFit(found | {"observers": [own]}, _notes(design, observer, own))


def _notes(design: Design, observer: Observer, own_row: Row) -> list[Note]:
    found = list(observer.asides)
    if design.combined.size and own_row["verdict"] == FLAGGED:
        found.append(notes.NOT_TESTED.note(reasons=own_row["flag"]))
    for index, condition in enumerate(design.conditions):
        if index not in observer.problems:
            found += [note.at(condition=condition) for note in observer.cautions.get(index, [])]
        if index in observer.weights and observer.weights[index] is None:
            found.append(notes.NO_WEIGHTS.note().at(condition=condition))
    return found


def _flag(design: Design, observer: Observer) -> str:
    if not design.combined.size:
        return "no condition combines cues"
    places = defaultdict(list)
    for index, problem in sorted(observer.problems.items()):
        if index in design.tested:
            places[problem].append(label_text(design.conditions[index]))
    return "; ".join(f"{', '.join(conditions)}: {problem}" for problem, conditions in places.items())


def _condition_rows(design: Design, observer: Observer, protocol: Protocol) -> list[Row]:
    rows = []
    for index, (condition, details) in enumerate(zip(design.conditions, observer.details, strict=True)):
        reliability = observer.measurement.reliability[index]
        row = {"condition": condition, "reliability": reliability, "low": np.nan, "high": np.nan, **details}
        row["note"] = as_text(observer.cautions.get(index, []))
        if index in observer.problems:
            row["note"] = observer.problems[index]
        elif "low" not in details:
            row["low"], row["high"] = protocol.pivot_interval(reliability, observer.measurement.simulated_ratios[index])
        with np.errstate(divide="ignore"):
            row["sigma"], row["sigma_low"], row["sigma_high"] = np.power([reliability, row["high"], row["low"]], -0.5)
        row.setdefault(
            "log_sigma", (np.log(observer.measurement.simulated_ratios[index]).mean() - np.log(reliability)) / 2
        )
        if index in observer.by_size:
            row |= observer.by_size[index].columns
        rows.append(row)
    return rows


def _combination_rows(design: Design, observer: Observer, protocol: Protocol, conditions: list[Row]) -> list[Row]:
    if not design.combined.size:
        return []
    rows, measurement = [], observer.measurement
    optima = measurement.optimum(design, measurement.reliability)
    repeated = measurement.optimum(design, measurement.reliability[:, None] * measurement.simulated_ratios)
    for combined, cues, optimum, again in zip(design.combined, design.cues, optima, repeated, strict=True):
        singles, measured = measurement.reliability[cues], conditions[combined]
        low, high = protocol.pivot_interval(optimum, again / optimum)
        region = theory.region(singles, measured["reliability"]) if measurement.gains is None else ""
        rows.append(
            {name: measured[name] for name in ("condition", "reliability", "low", "high", "log_sigma")}
            | {"predicted": optimum, "predicted_low": low, "predicted_high": high}
            | {"best": singles.max(), "worst": singles.min(), "region": region}
            | observer.rivals.get(combined, {})
        )
    return rows


def _weight_rows(design: Design, observer: Observer, protocol: Protocol) -> dict[str, list[Row]]:
    weights, conflicts, biases = [], [], []
    for combined, cues in zip(design.combined, design.cues, strict=True):
        singles, observed = observer.measurement.reliability[cues], observer.weights.get(combined)
        plausible = singles[:, None] / observer.measurement.simulated_ratios[cues]
        predicted, plausible = singles / singles.sum(), plausible / plausible.sum(axis=0)
        repeated = singles[:, None] * observer.measurement.simulated_ratios[cues]
        repeated /= repeated.sum(axis=0)
        if combined in observer.matrix_weights:
            predicted, repeated = observer.matrix_weights[combined][:, 0], observer.matrix_weights[combined][:, 1:]
            plausible = repeated
        low, high = protocol.interval(plausible)
        unbiased = 2 * predicted - repeated.mean(axis=1)  # noisy reliabilities draw the weights toward equality
        biases += [{"condition": design.conditions[combined]} | row for row in observed.biases] if observed else []
        for position, cue in enumerate(cues):
            names = {"condition": design.conditions[combined], "cue": design.conditions[cue]}
            row = names | {"predicted": predicted[position], "predicted_unbiased": unbiased[position], "n": 0}
            row |= {"predicted_low": low[position], "predicted_high": high[position]}
            if observed is not None:
                row |= observed.overall[position]
                conflicts += [names | size for size in observed.by_size[position]]
            elif combined in observer.weights:
                row["note"] = notes.NO_WEIGHTS.note().text
            weights.append(row)
    return {"weights": weights, "conflicts": conflicts, "biases": biases}


def _test_columns(tests: ObserverTests, combinations: list[Row]) -> Row:
    """Give the observer's own columns, and add those of each combination to its row."""
    outcomes, row = tests.outcomes, Row()
    if tests.measurement.gains is None:  # one correlation is no model of how two covariances are related
        names = "correlation", "correlation_low", "correlation_high", "efficiency_correlated"
        row |= dict(zip(names, tests.test_correlation(), strict=True))
        too_low = outcomes["optimal"].rejected and not outcomes["optimal"].too_high
        row["correlation_could_explain"] = too_low and not outcomes["correlated_optimal"].rejected
    overall, *each = efficiency_estimates(tests)
    for combination, tested, estimates in zip(combinations, separate_tests(tests), each, strict=True):
        combination |= tested | estimates
    row |= overall | {"efficiency": outcomes["optimal"].statistic, "agreement_p_value": agreement_p_value(tests)}
    if tests.protocol.published:
        return row | {"verdict": published_verdict(outcomes)}
    return row | {
        "verdict": unless_mixed(
            calibrated_verdict(outcomes), row["agreement_p_value"], combinations, tests.protocol.alpha
        )
    }


def unless_mixed(verdict: str, agreement: float, combinations: list[Row], alpha: float) -> str:
    """Efficiencies of 200% and 50% pool to 100%, and are not optimal."""
    is_mixed = agreement <= alpha and any(row["optimal_p_holm"] <= alpha for row in combinations)
    return MIXED if is_mixed and verdict == "optimal" else verdict
