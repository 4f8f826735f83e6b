"""The group's tables, from its observers' rows.

Means are the population's, as `effects` gives them. SDs and efficiencies are averaged as logarithms.
Throughout, `members` maps each combined condition to its cues.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from cuewise._analysis.effects.comparisons import Conditions
from cuewise._analysis.means import Mean, Tail
from cuewise._analysis.measures import Measure, Names
from cuewise._analysis.tables import Row, with_interval
from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import counterpart
from cuewise.cues._result.measures import cells_of, weight_of
from cuewise.cues._result.observer_rows import unless_mixed
from cuewise.cues._verdicts.combinations import LOG_NAMES, with_holm
from cuewise.cues._verdicts.group import GroupOutcome, equal_means, tests_of_means
from cuewise.cues._verdicts.inference import calibrated_verdict

# The names of the checks, as they stand in the table.
AGREEMENT = "efficiency differs between combinations"
WEIGHTS_DIFFER = "weights differ between combinations"
SIGMA_GROWS = "sigma grows with the conflict"
WEIGHT_CHANGES = "weight changes with the conflict"
NOISE_GROWS = "noise grows with the target"


class _Means:
    """The population's means of the columns of some rows, whose errors are `like` those of one of their estimates."""

    def __init__(self, rows: list[Row], like: str, names: Names, alpha: float) -> None:
        self._rows, self._like, self._names, self._confidence = rows, like, names, 1 - alpha
        self._fitted: dict[str, Conditions] = {}

    def of(self, column: str) -> Conditions:
        if column not in self._fitted:
            cells = cells_of(self._rows, column, self._like, self._confidence)
            self._fitted[column] = Conditions(cells, self._names, Measure(column), self._confidence)
        return self._fitted[column]


def group_rows(
    tables: Mapping[str, list[Row]], members: Mapping[Any, Any], names: Names, alpha: float
) -> dict[str, list[Row]]:
    """Give the rows of each of the group's tables, from the rows of the observers' `tables`."""
    tables = _sorted_by_condition(tables, members)
    by_condition = _measured_groups(tables["conditions"], "sigma", by=["condition"])
    by_combination = _groups(tables["combinations"], by=["condition"])
    by_cue = _measured_groups(tables["weights"], "observed", by=["condition", "cue"])

    sigmas = _Means(tables["conditions"], "sigma", names, alpha)
    efficiencies = _Means(tables["combinations"], "efficiency", names, alpha)
    by_weight = defaultdict(list)
    for row in tables["weights"]:
        difference = row.get("observed", np.nan) - row.get("predicted_unbiased", np.nan)
        by_weight[weight_of(row, members)].append(row | {"difference": difference})
    weight_means = {name: _Means(rows, "weight", names, alpha) for name, rows in by_weight.items()}

    conditions = [_condition_row(rows, sigmas, alpha) for rows in by_condition]
    combinations = with_holm([_combination_row(rows, efficiencies, alpha) for rows in by_combination if len(rows) > 1])
    weights = [_weight_row(rows, weight_means[weight_of(rows[0], members)], alpha) for rows in by_cue]
    checks = _checks_between_combinations(tables, members) + _checks_of_slopes(tables)
    group_tables = {
        "group_conditions": conditions,
        "group_combinations": combinations,
        "group_weights": weights,
        "group_checks": checks,
    }

    if combinations:
        n_observers = len(_groups(tables["combinations"], by=["observer"]))
        group_tables["group"] = _pooled_test_rows(
            efficiencies, n_observers, combinations, _agreement_p_value(checks), alpha
        )
    return group_tables


def _sorted_by_condition(tables: Mapping[str, list[Row]], members: Mapping[Any, Any]) -> dict[str, list[Row]]:
    """Sort the rows: every combination's first cue, then every second cue and so on, the combinations, and the rest."""
    cues = chain.from_iterable(zip_longest(*members.values()))
    order = dict.fromkeys([*cues, *members])
    rank = {label: place for place, label in enumerate(order)}
    sorted_tables = {"observers": tables["observers"]}
    for name in ("conditions", "combinations", "weights", "conflicts"):
        sorted_tables[name] = sorted(tables[name], key=lambda row: rank.get(row["condition"], len(rank)))
    return sorted_tables


def _groups(rows: list[Row], by: list[str]) -> list[list[Row]]:
    """Group the rows that are alike in some columns, in their order of appearance."""
    groups = defaultdict(list)
    for row in rows:
        key = tuple(row[column] for column in by)
        groups[key].append(row)
    return list(groups.values())


def _measured_groups(rows: list[Row], column: str, by: list[str]) -> list[list[Row]]:
    """Group the rows that have a value in `column`, and keep the groups in which two or more observers do."""
    groups = []
    for group in _groups(rows, by):
        measured = [row for row in group if np.isfinite(row.get(column, np.nan))]
        if len(measured) > 1:
            groups.append(measured)
    return groups


def _values(rows: list[Row], column: str) -> Floats:
    return np.array([row.get(column, np.nan) for row in rows])


def _verdict(tests: dict[str, GroupOutcome]) -> str:
    return calibrated_verdict({name: test.outcome for name, test in tests.items()})


def _tests(excesses: Mapping[str, Mean], over_picked: Mean, alpha: float) -> dict[str, GroupOutcome]:
    """Run the group's tests. Where the cues match, the benefit reads low, so its interval has to reach higher."""
    tests = tests_of_means(excesses, alpha)
    with np.errstate(over="ignore"):
        _, _, high = 100 * over_picked.as_ratio(alpha)
    return tests | {"benefit": tests["benefit"]._replace(high=max(tests["benefit"].high, high))}


def _pooled_test_rows(
    means: _Means, n_observers: int, combinations: list[Row], agreement_p_value: float, alpha: float
) -> list[Row]:
    """Give a row for each test of the group, on the mean over the combinations."""
    overall = {test: means.of(f"log_{index}").overall() for test, index in LOG_NAMES.items()}
    tests = _tests(overall, means.of("log_over_picked").overall(), alpha)
    shared = {
        "n_observers": n_observers,
        "verdict": unless_mixed(_verdict(tests), agreement_p_value, combinations, alpha),
    }
    return [
        shared
        | test.outcome._asdict()
        | {"test": name, "low": test.low, "high": test.high, "t": test.t, "df": round(overall[name].df, 6)}
        for name, test in tests.items()
    ]


def _agreement_p_value(checks: list[Row]) -> float:
    for row in checks:
        if row["check"] == AGREEMENT:
            return row.get("p_value", np.nan)
    return np.nan


def _condition_row(rows: list[Row], means: _Means, alpha: float) -> Row:
    """Summarise the observers' SDs in one condition. The estimate is their geometric mean."""
    sigmas = _values(rows, "sigma")
    log_sigma = means.of("log_sigma").estimate(rows[0]["condition"])
    row = {"condition": rows[0]["condition"], "n_observers": len(rows)}
    row |= with_interval("sigma", log_sigma.as_ratio(alpha))
    row |= {"sigma_mean": sigmas.mean(), "sigma_median": np.median(sigmas)}
    return row


def _combination_row(rows: list[Row], means: _Means, alpha: float) -> Row:
    """Test the observers in one combination, against the optimal prediction and against the best cue."""
    condition = rows[0]["condition"]
    excesses = {test: means.of(f"log_{index}").estimate(condition) for test, index in LOG_NAMES.items()}
    over_picked = means.of("log_over_picked").estimate(condition)
    tests = _tests(excesses, over_picked, alpha)
    optimal, benefit = tests["optimal"], tests["benefit"]

    row = {
        "condition": condition,
        "n_observers": len(rows),
        "df": round(excesses["optimal"].df, 6),
        "verdict": _verdict(tests),
    }
    row |= with_interval("efficiency", (optimal.outcome.statistic, optimal.low, optimal.high))
    row |= {"optimal_t": optimal.t, "optimal_p_value": optimal.outcome.p_value}
    row |= with_interval("benefit", (benefit.outcome.statistic, benefit.low, benefit.high))
    row |= {"benefit_t": benefit.t, "benefit_p_value": benefit.outcome.p_value}

    worse_p_value = over_picked.p_value("lower")
    row |= {"worse_p_value": worse_p_value, "worse_than_best": worse_p_value < alpha and optimal.outcome.rejected}

    # This is the prediction that the corrected efficiency implies, so that a figure shows the gap that the test weighs.
    log_predicted_sigma = Mean.of(_values(rows, "log_sigma") + _values(rows, "log_efficiency") / 2)
    row |= with_interval("predicted_sigma", log_predicted_sigma.as_ratio(alpha))

    if "log_over_summation" in rows[0]:
        log_over_summation = means.of("log_over_summation").estimate(condition)
        row |= with_interval("summation_ratio", 100 * log_over_summation.as_ratio(alpha))
        row["summation_p_value"] = log_over_summation.p_value()
    return row


def _weight_row(rows: list[Row], means: _Means, alpha: float) -> Row:
    """Compare the observers' weights for one cue with their optimal ones."""
    observed, predicted, difference = (
        means.of(column).estimate(rows[0]["condition"]) for column in ("observed", "predicted_unbiased", "difference")
    )
    row = {"condition": rows[0]["condition"], "cue": rows[0]["cue"], "n_observers": len(rows)}
    row |= with_interval("observed", observed.with_interval(alpha))
    row |= with_interval("predicted", predicted.with_interval(alpha))
    row |= with_interval("difference", difference.with_interval(alpha))
    row |= {"t": difference.t, "df": round(difference.df, 6), "p_value": difference.p_value()}
    row["observed_median"] = np.median(_values(rows, "observed"))
    return row


def compared_cues(members: Mapping[Any, Any]) -> dict[Hashable, Hashable]:
    """Give the cue whose weight is compared in each combination of two.

    It is the counterpart of the first such combination's first cue, in whichever order the cues were listed.
    """
    pairs = {label: cues for label, cues in members.items() if len(cues) == 2}
    if not pairs:
        return {}
    first_pair = next(iter(pairs.values()))
    return {label: counterpart(first_pair, cues) for label, cues in pairs.items()}


def _checks_between_combinations(tables: Mapping[str, list[Row]], members: Mapping[Any, Any]) -> list[Row]:
    """Test whether the efficiency, and the weight of one cue, are the same in all the combinations."""
    compared = compared_cues(members)
    weights = [row for row in tables["weights"] if row["condition"] in compared]
    weights = [row for row in weights if row["cue"] == compared[row["condition"]]]
    agreement = _equal_means_rows(AGREEMENT, tables["combinations"], "log_efficiency")
    return agreement + _equal_means_rows(WEIGHTS_DIFFER, weights, "observed")


def _equal_means_rows(check: str, rows: list[Row], column: str) -> list[Row]:
    """Give one row that tests whether `column` has the same mean in every condition, or none without two conditions."""
    by_condition = []  # each maps observers to their values
    for group in _measured_groups(rows, column, by=["condition"]):
        by_condition.append({row["observer"]: row[column] for row in group})
    if len(by_condition) < 2:
        return []
    # The test takes only observers who have every condition, and they are all among the first condition's.
    values = []
    for observer in by_condition[0]:
        values.append([value_of.get(observer, np.nan) for value_of in by_condition])
    return [{"check": check, "condition": None} | equal_means(np.array(values))]


def _checks_of_slopes(tables: Mapping[str, list[Row]]) -> list[Row]:
    """Test whether SDs and weights change with the size of the conflict, and whether noise grows with the target."""
    checks = []
    for rows in _measured_groups(tables["conditions"], "growth", by=["condition"]):
        checks.append(_slope_row(SIGMA_GROWS, rows[0]["condition"], _values(rows, "growth"), "upper"))

    for rows in _groups(tables["conflicts"], by=["condition"]):
        first_cue = rows[0]["cue"]
        by_observer = _groups([row for row in rows if row["cue"] == first_cue], by=["observer"])
        if len(by_observer) > 1:
            slopes = [_weight_slope(observer_rows) for observer_rows in by_observer]
            checks.append(_slope_row(WEIGHT_CHANGES, rows[0]["condition"], slopes, "both"))

    for rows in _measured_groups(tables["observers"], "noise_growth", by=[]):
        checks.append(_slope_row(NOISE_GROWS, None, _values(rows, "noise_growth"), "upper"))
    return checks


def _weight_slope(rows: list[Row]) -> float:
    """Regress one observer's weights on the size of the conflict, by weighted least squares."""
    size = _values(rows, "conflict")
    # A weight's error is in inverse proportion to the size of the conflict, and to the root of its trials.
    precision = size**2 * _values(rows, "n")
    mean_size = precision @ size / precision.sum()
    weighted_deviation = precision * (size - mean_size)
    return float(weighted_deviation @ _values(rows, "observed") / (weighted_deviation @ size))


def _slope_row(check: str, condition: Hashable, slopes: Any, tail: Tail) -> Row:
    """Test the observers' mean slope against zero."""
    mean = Mean.of(slopes)
    return {
        "check": check,
        "condition": condition,
        "n_observers": mean.df + 1,
        "slope": mean.value,
        "statistic": mean.t,
        "df": mean.df,
        "p_value": mean.p_value(tail),
    }
