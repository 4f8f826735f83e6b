"""Run the tests on measured observers, and lay the findings out as tables."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.progress import Progress, Verbose
from cuewise._core.storage import version
from cuewise._core.text import label_text
from cuewise._core.threads import single_threaded_blas
from cuewise.cues import theory
from cuewise.cues._experiment.conflicts import ObservedWeights
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._verdicts.group import group_tests
from cuewise.cues._verdicts.inference import (
    FLAGGED,
    TESTS,
    ObserverTests,
    Protocol,
    calibrated_verdict,
    published_verdict,
)
from cuewise.cues._verdicts.result import CueResult
from cuewise.cues._verdicts.tables import COLUMNS

Row: TypeAlias = dict[str, Any]

_TEXT_COLUMNS = {"observer", "condition", "cue", "block", "test", "verdict", "region", "reason", "flag", "note"}


@dataclass
class Observer:
    """What was measured in one observer. Lists and keys follow the design's conditions."""

    label: Hashable
    measurement: Measurement
    details: list[Row]  # columns of the table of conditions, which may include its own "low" and "high"
    problems: dict[int, str] = field(default_factory=dict)
    weights: dict[int, ObservedWeights | None] = field(default_factory=dict)
    rows: dict[str, list[Row]] = field(default_factory=dict)  # for any other table


def report(
    design: Design,
    observers: Iterable[Observer],
    protocol: Protocol,
    *,
    n_observers: int,
    options: Row,
    verbose: Verbose,
    **rows: list[Row],
) -> CueResult:
    """Test observers one at a time, as `observers` measures them, and then the group."""
    protocol.require_affordable(design)
    tables: dict[str, list[Row]] = defaultdict(list, rows)
    excesses = []
    with single_threaded_blas(), Progress(n_observers, "Observers", verbose) as progress:
        for observer in observers:
            conditions = _condition_rows(design, observer, protocol)
            found = {
                "conditions": [row for index, row in enumerate(conditions) if row["n"] or index in design.tested],
                "combinations": _combination_rows(design, observer, protocol, conditions),
                **_weight_rows(design, observer, protocol),
                **observer.rows,
            }
            if flag := _flag(design, observer):
                found["observers"] = [{"verdict": FLAGGED, "flag": flag, "correlation_could_explain": False}]
            else:
                tests = ObserverTests(design, observer.measurement, protocol)
                found |= _test_rows(tests)
                excesses.append(tests.excess)
            for name, new_rows in found.items():
                tables[name] += [{"observer": observer.label, **row} for row in new_rows]
            progress.update()
    if len(excesses) > 1:
        group = group_tests(excesses, protocol.alpha)
        verdict = calibrated_verdict({test: found.outcome for test, found in group.items()})
        tables["group"] = [
            {
                "test": test,
                "n_observers": len(excesses),
                "low": low,
                "high": high,
                "verdict": verdict,
                **outcome._asdict(),
            }
            for test, (outcome, low, high) in group.items()
        ]
    settings = {
        "protocol": protocol.name,
        "n_simulations": protocol.n_simulations,
        "confidence": protocol.confidence,
        "nonnegative": protocol.nonnegative,
        "version": version(),
    }
    frames = {
        name: _table(tables[name], columns) if tables[name] else _empty(columns).copy()
        for name, columns in COLUMNS.items()
    }
    return CueResult(combined=design.members(), options=options | settings, **frames)


@cache
def _empty(columns: str) -> pd.DataFrame:
    """Most analyses leave most tables empty, and building those would take longer than a small fit."""
    return _table([], columns)


def _table(rows: list[Row], columns: str) -> pd.DataFrame:
    """Make a table of the standard columns, followed by any that only some analyses have."""
    data: dict[str, Any] = {}
    for name in dict.fromkeys([*columns.split(), *(key for row in rows for key in row)]):
        if name in _TEXT_COLUMNS:
            # Labels stay as they came: tuples whole, and whole numbers whole beside a None.
            values = [row.get(name, "") for row in rows]
            data[name] = values if values and None not in values else pd.Series(values, dtype=object)
        else:
            data[name] = np.array([row.get(name, np.nan) for row in rows])
    return pd.DataFrame(data, copy=False)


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
        if index in observer.problems:
            row["note"] = observer.problems[index]
        elif "low" not in details:
            row["low"], row["high"] = protocol.pivot_interval(reliability, observer.measurement.errors[index])
        with np.errstate(divide="ignore"):
            row["sigma"], row["sigma_low"], row["sigma_high"] = np.power([reliability, row["high"], row["low"]], -0.5)
        rows.append(row)
    return rows


def _combination_rows(design: Design, observer: Observer, protocol: Protocol, conditions: list[Row]) -> list[Row]:
    rows, measurement = [], observer.measurement
    for combined, cues in zip(design.combined, design.cues, strict=True):
        if observer.problems.keys().isdisjoint([combined, *cues]):
            singles, measured = measurement.reliability[cues], conditions[combined]
            low, high = protocol.pivot_interval(singles.sum(), singles @ measurement.errors[cues] / singles.sum())
            rows.append(
                {name: measured[name] for name in ("condition", "reliability", "low", "high")}
                | {"predicted": singles.sum(), "predicted_low": low, "predicted_high": high}
                | {
                    "best": singles.max(),
                    "worst": singles.min(),
                    "region": theory.region(singles, measured["reliability"]),
                }
            )
    return rows


def _weight_rows(design: Design, observer: Observer, protocol: Protocol) -> dict[str, list[Row]]:
    weights, conflicts = [], []
    for combined, cues in zip(design.combined, design.cues, strict=True):
        singles, observed = observer.measurement.reliability[cues], observer.weights.get(combined)
        plausible = singles[:, None] / observer.measurement.errors[cues]
        low, high = protocol.interval(plausible / plausible.sum(axis=0))
        for position, cue in enumerate(cues):
            names = {"condition": design.conditions[combined], "cue": design.conditions[cue]}
            row = names | {"predicted": singles[position] / singles.sum(), "n": 0}
            row |= {"predicted_low": low[position], "predicted_high": high[position]}
            if observed is not None:
                row |= observed.overall[position]
                conflicts += [names | size for size in observed.by_size[position]]
            elif combined in observer.weights:
                row["note"] = "too few trials, or conflicts that do not vary each cue apart from the others"
            weights.append(row)
    return {"weights": weights, "conflicts": conflicts}


def _test_rows(tests: ObserverTests) -> dict[str, list[Row]]:
    correlation, outcomes = tests.test_correlation(), tests.outcomes
    too_low = outcomes["optimal"].rejected and not outcomes["optimal"].too_high
    row = {
        "verdict": (published_verdict if tests.protocol.published else calibrated_verdict)(outcomes),
        "efficiency": outcomes["optimal"].statistic,
        **dict(zip(("efficiency_low", "efficiency_high"), tests.efficiency_interval(), strict=True)),
        **dict(
            zip(
                ("correlation", "correlation_low", "correlation_high", "efficiency_correlated"),
                correlation,
                strict=True,
            )
        ),
        "correlation_could_explain": too_low and not outcomes["correlated_optimal"].rejected,
    }
    return {"observers": [row], "tests": [{"test": test, **outcomes[test]._asdict()} for test in TESTS]}
