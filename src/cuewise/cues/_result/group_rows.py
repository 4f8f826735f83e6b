"""The group's tables, from its observers' rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from cuewise._analysis.means import Mean, Tail
from cuewise._analysis.tables import Row, with_interval
from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import counterpart
from cuewise.cues._result.observer_rows import unless_mixed
from cuewise.cues._verdicts.combinations import LOG_NAMES, with_holm
from cuewise.cues._verdicts.group import equal_means, group_tests
from cuewise.cues._verdicts.inference import calibrated_verdict

AGREEMENT, WEIGHTS_DIFFER = "efficiency differs between combinations", "weights differ between combinations"
SIGMA_GROWS, WEIGHT_CHANGES = "sigma grows with the conflict", "weight changes with the conflict"
NOISE_GROWS = "noise grows with the target"


def group_rows(tables: Mapping[str, list[Row]], members: Mapping[Any, Any], alpha: float) -> dict[str, list[Row]]:
    """List the single cues and then their combinations, in the order of `members`."""
    order = dict.fromkeys([*(cue for cues in zip_longest(*members.values()) for cue in cues), *members])
    rank = {label: place for place, label in enumerate(order)}
    tables = {"observers": tables["observers"]} | {
        name: sorted(tables[name], key=lambda row: rank.get(row["condition"], len(rank)))
        for name in ("conditions", "combinations", "weights", "conflicts")
    }
    combinations = _by(tables["combinations"], "condition")
    found = {
        "group_conditions": [_condition(rows, alpha) for rows in _measured(tables["conditions"], "sigma", "condition")],
        "group_combinations": with_holm([_combination(rows, alpha) for rows in combinations if len(rows) > 1]),
        "group_weights": [
            _weight(rows, alpha) for rows in _measured(tables["weights"], "observed", "condition", "cue")
        ],
        "group_checks": list(_checks(tables, members)),
    }
    observers = _by(tables["combinations"], "observer")
    if len(observers) < 2:
        return found
    group = group_tests(
        [{test: _values(rows, f"log_{name}").mean() for test, name in LOG_NAMES.items()} for rows in observers], alpha
    )
    agreement = next((row.get("p_value", np.nan) for row in found["group_checks"] if row["check"] == AGREEMENT), np.nan)
    verdict = calibrated_verdict({test: one.outcome for test, one in group.items()})
    shared = {
        "n_observers": len(observers),
        "df": len(observers) - 1,
        "verdict": unless_mixed(verdict, agreement, found["group_combinations"], alpha),
    }
    found["group"] = [
        shared | outcome._asdict() | {"test": test, "low": low, "high": high, "t": t}
        for test, (outcome, low, high, t) in group.items()
    ]
    return found


def _by(rows: list[Row], *keys: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return list(groups.values())


def _measured(rows: list[Row], column: str, *keys: str) -> list[list[Row]]:
    """Group the rows that have a value, where two or more observers do."""
    groups = ([row for row in group if np.isfinite(row.get(column, np.nan))] for group in _by(rows, *keys))
    return [group for group in groups if len(group) > 1]


def _values(rows: list[Row], column: str) -> Floats:
    return np.array([row.get(column, np.nan) for row in rows])


def _condition(rows: list[Row], alpha: float) -> Row:
    sigmas = _values(rows, "sigma")
    return (
        {"condition": rows[0]["condition"], "n_observers": len(rows)}
        | with_interval("sigma", Mean.of(_values(rows, "log_sigma")).as_ratio(alpha))
        | {"sigma_mean": sigmas.mean(), "sigma_median": np.median(sigmas)}
    )


def _combination(rows: list[Row], alpha: float) -> Row:
    group = group_tests([{test: row[f"log_{name}"] for test, name in LOG_NAMES.items()} for row in rows], alpha)
    optimal, benefit = group["optimal"], group["benefit"]
    worse = 1 - benefit.outcome.p_value
    # The prediction that the corrected efficiency implies, so that a figure shows the gap that the test weighs.
    predicted = Mean.of(_values(rows, "log_sigma") + _values(rows, "log_efficiency") / 2)
    return (
        {"condition": rows[0]["condition"], "n_observers": len(rows), "df": len(rows) - 1}
        | {"verdict": calibrated_verdict({test: one.outcome for test, one in group.items()})}
        | with_interval("efficiency", np.array([optimal.outcome.statistic, optimal.low, optimal.high]))
        | {"optimal_t": optimal.t, "optimal_p_value": optimal.outcome.p_value}
        | with_interval("benefit", np.array([benefit.outcome.statistic, benefit.low, benefit.high]))
        | {"benefit_t": benefit.t, "benefit_p_value": benefit.outcome.p_value}
        | {"worse_p_value": worse, "worse_than_best": worse < alpha and optimal.outcome.rejected}
        | with_interval("predicted_sigma", predicted.as_ratio(alpha))
        | (_summation(rows, alpha) if "log_over_summation" in rows[0] else {})
    )


def _summation(rows: list[Row], alpha: float) -> Row:
    mean = Mean.of(_values(rows, "log_over_summation"))
    return with_interval("summation_ratio", 100 * mean.as_ratio(alpha)) | {"summation_p_value": mean.p_value()}


def _weight(rows: list[Row], alpha: float) -> Row:
    observed, predicted = _values(rows, "observed"), _values(rows, "predicted_unbiased")
    difference = Mean.of(observed - predicted)
    return (
        {"condition": rows[0]["condition"], "cue": rows[0]["cue"], "n_observers": len(rows)}
        | with_interval("observed", Mean.of(observed).with_interval(alpha))
        | with_interval("predicted", Mean.of(predicted).with_interval(alpha))
        | with_interval("difference", difference.with_interval(alpha))
        | {
            "t": difference.t,
            "df": difference.df,
            "p_value": difference.p_value(),
            "observed_median": np.median(observed),
        }
    )


def compared_cues(members: Mapping[Any, Any]) -> dict[Hashable, Hashable]:
    """Give the cue whose weight is compared in each combination of two, in whichever order they were listed."""
    pairs = {label: cues for label, cues in members.items() if len(cues) == 2}
    return {label: counterpart(next(iter(pairs.values())), cues) for label, cues in pairs.items()}


def _checks(tables: Mapping[str, list[Row]], members: Mapping[Any, Any]) -> Iterator[Row]:
    compared = compared_cues(members)
    first_cues = [row for row in tables["weights"] if compared.get(row["condition"], ...) == row["cue"]]
    for check, rows, column in (
        (AGREEMENT, tables["combinations"], "log_efficiency"),
        (WEIGHTS_DIFFER, first_cues, "observed"),
    ):
        levels = [{row["observer"]: row[column] for row in level} for level in _measured(rows, column, "condition")]
        if len(levels) > 1:
            values = np.array([[level.get(observer, np.nan) for level in levels] for observer in levels[0]])
            yield {"check": check, "condition": None} | equal_means(values)
    for rows in _measured(tables["conditions"], "growth", "condition"):
        yield _slope(SIGMA_GROWS, rows[0]["condition"], _values(rows, "growth"), "upper")
    for rows in _by(tables["conflicts"], "condition"):
        own = [sizes for sizes in _by(rows, "observer", "cue") if sizes[0]["cue"] == rows[0]["cue"]]
        if len(own) > 1:
            yield _slope(WEIGHT_CHANGES, rows[0]["condition"], [_weight_slope(sizes) for sizes in own], "both")
    for rows in _measured(tables["observers"], "noise_growth"):
        yield _slope(NOISE_GROWS, None, _values(rows, "noise_growth"), "upper")


def _weight_slope(rows: list[Row]) -> float:
    """A weight's error is in inverse proportion to the size of the conflict."""
    size, precision = _values(rows, "conflict"), _values(rows, "conflict") ** 2 * _values(rows, "n")
    lever = precision * (size - precision @ size / precision.sum())
    return float(lever @ _values(rows, "observed") / (lever @ size))


def _slope(check: str, condition: Hashable, slopes: Any, tail: Tail) -> Row:
    mean = Mean.of(slopes)
    found = {"slope": mean.value, "statistic": mean.t, "df": mean.df, "p_value": mean.p_value(tail)}
    return {"check": check, "condition": condition, "n_observers": mean.df + 1} | found
