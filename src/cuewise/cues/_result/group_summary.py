"""What a study found, in sentences for its results section.

A finding rests on the group's test where there is one, and otherwise on the observers' own. A `row` is one from a
table's `itertuples`.
"""

from collections import defaultdict
from collections.abc import Hashable
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.text import label_text, p_text, plural
from cuewise.cues._experiment.trials import UNSHARED
from cuewise.cues._result import group_rows
from cuewise.cues._result.tables import CueTables, in_condition

_MEANINGS = {
    "super-optimal": "did better than a weighted average of independent cues can",
    "optimal": "did better than with the best cue alone, and could not be told from optimal",
    "sub-optimal": "did better than with the best cue alone, but worse than optimal",
    "no-benefit": "did worse than optimal, and was not shown to beat the best cue alone",
    "interference": "did worse with the cues together than with the worst cue alone",
    "inconclusive": "could be told neither from optimal nor from using the best cue alone",
    "optimal-correlated": "could not be told from optimal once the cues were allowed to correlate",
    "mixed": "did differently in different combinations, so no one verdict holds",
}
_WORSE = "did worse than the best cue alone"


def meaning_of(verdict: str, *, is_worse: bool) -> str:
    """Put a verdict into words. `is_worse` says that the cues together were shown to be worse than the best alone."""
    if is_worse and verdict == "no-benefit":
        return _WORSE
    return _MEANINGS[verdict]


def efficiency_text(row: Any) -> str:
    return _percent_text(row.efficiency, row.efficiency_low, row.efficiency_high)


def _percent_text(estimate: float, low: float, high: float) -> str:
    return f"{estimate:.0f}% [{low:.0f}, {high:.0f}]"


def _t_text(t: float, df: float, p_value: float, *, one_sided: bool = False) -> str:
    text = p_text(p_value)
    if one_sided:
        text = f"one-sided {text}"
    if np.isnan(t):
        return text
    return f"t({df:.0f}) = {t:.2f}, {text}"


def _check_text(check: Any, *, one_sided: bool = False) -> str:
    """Report one of the group's checks, which is an F test if it has degrees of freedom for its effect."""
    if np.isnan(check.df_effect):
        return _t_text(check.statistic, check.df, check.p_value, one_sided=one_sided)
    return f"F({check.df_effect:.0f}, {check.df:.0f}) = {check.statistic:.2f}, {p_text(check.p_value)}"


def _find_check(result: CueTables, name: str, condition: Hashable = None) -> Any:
    """Give the row of one of the group's checks, or None if it was not run."""
    for row in result.group_checks.itertuples():
        if row.check == name and condition in (None, row.condition):
            return row
    return None


def _alpha(result: CueTables) -> float:
    return float(round(1 - result.options["confidence"], 12))


def verdicts(result: CueTables) -> list[str]:
    """Give the group's verdicts. The pooled one comes first, unless the combinations may disagree."""
    if result.group.empty:
        return []
    pooled = _pooled_verdict(result)
    if len(result.group_combinations) < 2:
        return [pooled]

    alpha = _alpha(result)
    separate = [_combination_verdict(row) for row in result.group_combinations.itertuples()]
    familywise_error = 1 - (1 - alpha) ** len(separate)
    multiplicity = (
        f"Among {len(separate)} independent tests, the chance of a false rejection is {familywise_error:.0%}. Holm's "
        f"adjustment holds it to {100 * alpha:g}%."
    )

    agreement = _find_check(result, group_rows.AGREEMENT)
    if np.isnan(agreement.p_value):
        untested = f"To test whether the combinations agree takes {len(separate)} observers who have them all."
        return [*separate, untested, multiplicity, pooled]
    if agreement.p_value < alpha:
        differed = f"Efficiency differed between the combinations, {_check_text(agreement)}."
        return [differed, *separate, multiplicity, pooled]
    agreed = f"Efficiency was not shown to differ between the combinations, {_check_text(agreement)}."
    return [pooled, agreed, *separate, multiplicity]


def _pooled_verdict(result: CueTables) -> str:
    tests = {row.test: row for row in result.group.itertuples()}
    optimal, benefit = tests["optimal"], tests["benefit"]
    meaning = meaning_of(optimal.verdict, is_worse=result.group_combinations["worse_than_best"].all())
    return (
        f"The group of {optimal.n_observers} {meaning} ({optimal.verdict}): "
        f"efficiency {_percent_text(optimal.statistic, optimal.low, optimal.high)}, "
        f"{_t_text(optimal.t, optimal.df, optimal.p_value)} against optimal. Its combined reliability was "
        f"{_percent_text(benefit.statistic, benefit.low, benefit.high)} of each observer's own best cue's, "
        f"{_t_text(benefit.t, benefit.df, benefit.p_value, one_sided=True)}."
    )


def _combination_verdict(row: Any) -> str:
    meaning = meaning_of(row.verdict, is_worse=row.worse_than_best)
    against_optimal = _t_text(row.optimal_t, row.df, row.optimal_p_value)
    against_best = _t_text(row.benefit_t, row.df, row.benefit_p_value, one_sided=True)
    return (
        f"In {label_text(row.condition)}, the group of {row.n_observers} {meaning} ({row.verdict}): "
        f"efficiency {efficiency_text(row)}, {against_optimal} (Holm {p_text(row.optimal_p_holm)}); "
        f"against the best cue, {against_best} (Holm {p_text(row.benefit_p_holm)})."
    )


def weights(result: CueTables) -> list[str]:
    """Give the cues' weights in each combination, and say whether they differ between combinations."""
    lines = []
    measured = result.weights.dropna(subset="observed")
    for (condition, cue), rows in measured.groupby(["condition", "cue"], sort=False):
        cues = result.combined[condition]
        if len(cues) > 2 or cue == cues[0]:  # of two cues, the second's weight is 1 minus the first's
            lines.append(_weight(result, condition, cue, rows))

    check = _find_check(result, group_rows.WEIGHTS_DIFFER)
    if check is not None and not np.isnan(check.p_value):
        verb = "differed" if check.p_value < _alpha(result) else "was not shown to differ"
        compared = group_rows.compared_cues(result.combined).values()
        names = dict.fromkeys(label_text(cue) for cue in compared)
        lines.append(f"The weight of {', '.join(names)} {verb} between the combinations, {_check_text(check)}.")
    return lines


def _weight(result: CueTables, condition: Hashable, cue: Hashable, rows: pd.DataFrame) -> str:
    """Word one cue's weight, and whether it changes with the conflict. `rows` has each observer's weight."""
    subject = f"In {label_text(condition)}, {label_text(cue)} had a weight of"
    overall = _overall_weight(rows, _of_cue(result.group_weights, condition, cue))
    by_size = _of_cue(result.conflicts, condition, cue)
    if by_size.empty:
        return f"{subject} {overall}."

    at_smallest, at_largest = _at_extreme_conflicts(by_size, "observed").mean()
    ends = f"{at_smallest:.2f} at the smallest conflicts and {at_largest:.2f} at the largest{_among(by_size, result)}"
    check = _find_check(result, group_rows.WEIGHT_CHANGES, condition)
    if check is not None:
        p_value = check.p_value
        evidence = _check_text(check)
    else:
        own_p_values = rows["conflict_p_value"]
        p_value = own_p_values.min() * own_p_values.count()  # Bonferroni's correction
        evidence = p_text(min(p_value, 1))

    if p_value < _alpha(result):
        return f"{subject} {ends}: it changed with the conflict, {evidence}. Overall it was {overall}."
    return f"{subject} {overall}. It was {ends}, and was not shown to change, {evidence}."


def _overall_weight(rows: pd.DataFrame, group: pd.DataFrame) -> str:
    """Word a weight over all conflicts, beside its prediction. `rows` are the observers', and `group` the group's."""
    if len(rows) == 1:
        only = rows.iloc[0]
        text = f"{only['observed']:.2f} [{only['low']:.2f}, {only['high']:.2f}]"
        if pd.notna(only["predicted"]):
            text += f", against {only['predicted']:.2f} predicted"
        return text
    if group.empty:  # a stored result of the first release has no table of the group's weights
        return f"{rows['observed'].median():.2f}, as the median of {len(rows)} observers"

    (row,) = group.itertuples()
    text = (
        f"{row.observed:.2f} [{row.observed_low:.2f}, {row.observed_high:.2f}] over {row.n_observers} observers "
        f"(median {row.observed_median:.2f})"
    )
    if not row.df:  # fewer than two observers have a prediction
        return text
    test = _t_text(row.t, row.df, row.p_value)
    n_with_prediction = row.df + 1
    if n_with_prediction < row.n_observers:
        return (
            f"{text}; in the {n_with_prediction:.0f} who have a prediction, it differed from that by "
            f"{row.difference:.2f}, {test}"
        )
    return f"{text}, against {row.predicted:.2f} predicted, {test}"


def _of_cue(table: pd.DataFrame, condition: Hashable, cue: Hashable) -> pd.DataFrame:
    rows = in_condition(table, condition)
    return rows[rows["cue"].isin([cue])]


def _at_extreme_conflicts(by_size: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give two columns: each observer's value at their smallest size of conflict, and at their largest."""
    return by_size.groupby("observer", sort=False)[column].agg(["first", "last"])


def _among(rows: pd.DataFrame, result: CueTables) -> str:
    """Say whose finding it is, unless it is everyone's."""
    n_observers = rows["observer"].nunique()
    if n_observers == len(result.observers):
        return ""
    if n_observers == 1:
        return f" in observer {label_text(rows['observer'].iloc[0])} alone"
    return f" in {n_observers} observers"


def conflicts(result: CueTables) -> list[str]:
    """Say which conflicts the SDs rest on, and whether they grow with the conflict."""
    lines = _conflicts_used(result)
    if "growth" not in result.conditions:
        return lines
    for condition in result.combined:
        rows = in_condition(result.conditions, condition).dropna(subset="growth")
        if not rows.empty:
            lines.append(_sigma_growth(result, condition, rows))
    return lines


def _conflicts_used(result: CueTables) -> list[str]:
    """Say which trials the combined SDs rest on, and what a higher limit would add. Without conflicts, say nothing."""
    limits = result.options["conflict_limits"]
    next_conflict = result.options["next_conflict"]
    if not next_conflict and not any(limits.values()):
        return []

    conditions_using = defaultdict(list)
    for condition, limit in limits.items():
        trials = f"conflicts up to {limit:.3g}" if limit else "congruent trials"
        conditions_using[trials].append(label_text(condition))
    if len(conditions_using) > 1:
        used = [f"{trials} ({', '.join(names)})" for trials, names in conditions_using.items()]
    else:
        used = list(conditions_using)
    text = f"The combined SDs rest on {' and '.join(used) or 'no trials'}."

    if next_conflict:
        size, n_trials = next_conflict
        text += f" Raising max_conflict to {_rounded_up(size)} would add {plural(n_trials, 'trial')}."
    return [text]


def _rounded_up(limit: float) -> str:
    """Write a limit to four digits, rounded up so that it still lets a conflict of its own size through when typed."""
    without_float_error = f"{limit:.12g}"
    rounded = Context(prec=4, rounding=ROUND_CEILING).create_decimal(without_float_error)
    return f"{rounded:f}"


def _sigma_growth(result: CueTables, condition: Hashable, rows: pd.DataFrame) -> str:
    """Say whether one combination's SD grows with the conflict. `rows` has the observers for whom that was measured."""
    check = _find_check(result, group_rows.SIGMA_GROWS, condition)
    p_value, evidence = _one_sided_evidence(check, rows["growth_p_value"].iloc[0])

    sigmas = in_condition(result.conflict_sigmas, condition)
    sigmas = sigmas[sigmas["observer"].isin(rows["observer"])]
    log_sigmas = np.log(_at_extreme_conflicts(sigmas, "sigma"))
    at_smallest, at_largest = np.exp(log_sigmas.mean())
    ends = f"{at_smallest:.3g} at the smallest and {at_largest:.3g} at the largest{_among(sigmas, result)}, {evidence}"

    if p_value < _alpha(result):
        return (
            f"In {label_text(condition)}, the SD grew with the conflict ({ends}). Switching between cues does that, so "
            "the mean weight is no evidence of combining."
        )
    return f"In {label_text(condition)}, the SD was not shown to grow with the conflict ({ends})."


def _one_sided_evidence(check: Any, own_p_value: float) -> tuple[float, str]:
    """Give the p-value of the group's check and its report, or an observer's own if the group has no such check."""
    if check is None:
        return own_p_value, f"one-sided {p_text(own_p_value)}"
    return check.p_value, _check_text(check, one_sided=True)


def targets(result: CueTables) -> list[str]:
    """Say whether noise grows with the target, and whether the conditions had different targets."""
    lines = []
    check = _find_check(result, group_rows.NOISE_GROWS)
    own_p_value = 1.0
    if "noise_growth_p_value" in result.observers:
        own_p_value = result.observers["noise_growth_p_value"].min()
    p_value, evidence = _one_sided_evidence(check, own_p_value)
    if p_value < _alpha(result):
        lines.append(f"Noise grew with the target ({evidence}), so each SD is an average over its targets.")

    if not result.options["targets_differ"]:
        return lines
    were_matched = (result.exclusions["reason"] == UNSHARED).any()
    if were_matched:
        lines.append("The conditions had different targets, and were compared on those that they share.")
    else:
        lines.append(
            "The conditions had different targets, so they compare only if noise does not depend on the target."
        )
    return lines
