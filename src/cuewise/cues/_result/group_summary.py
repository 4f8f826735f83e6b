"""What a study found, in sentences for its results section."""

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

MEANINGS = {
    "super-optimal": "did better than a weighted average of independent cues can",
    "optimal": "did better than with the best cue alone, and could not be told from optimal",
    "sub-optimal": "did better than with the best cue alone, but worse than optimal",
    "no-benefit": "did worse than optimal, and was not shown to beat the best cue alone",
    "interference": "did worse with the cues together than with the worst cue alone",
    "inconclusive": "could be told neither from optimal nor from using the best cue alone",
    "optimal-correlated": "could not be told from optimal once the cues were allowed to correlate",
    "mixed": "did differently in different combinations, so no one verdict holds",
}
WORSE = "did worse than the best cue alone"


def _t_text(t: float, df: float, p_value: float, *, one_sided: bool = False) -> str:
    statistic = "" if np.isnan(t) else f"t({df:.0f}) = {t:.2f}, "
    return f"{statistic}{'one-sided ' * one_sided}{p_text(p_value)}"


def _check_text(row: Any, *, one_sided: bool = False) -> str:
    if np.isnan(row.df_effect):
        return _t_text(row.statistic, row.df, row.p_value, one_sided=one_sided)
    return f"F({row.df_effect:.0f}, {row.df:.0f}) = {row.statistic:.2f}, {p_text(row.p_value)}"


def _check(result: CueTables, name: str, condition: Hashable = None) -> Any:
    found = (
        row for row in result.group_checks.itertuples() if row.check == name and condition in (None, row.condition)
    )
    return next(found, None)


def _alpha(result: CueTables) -> float:
    return float(round(1 - result.options["confidence"], 12))


def verdicts(result: CueTables) -> list[str]:
    """Lead with the pooled verdict, unless the combinations disagree."""
    if result.group.empty:
        return []
    tests = {row.test: row for row in result.group.itertuples()}
    optimal, benefit = tests["optimal"], tests["benefit"]
    is_worse = optimal.verdict == "no-benefit" and 1 - benefit.p_value < _alpha(result)
    pooled = (
        f"The group of {optimal.n_observers} {WORSE if is_worse else MEANINGS[optimal.verdict]} ({optimal.verdict}): "
        f"efficiency {optimal.statistic:.0f}% [{optimal.low:.0f}, {optimal.high:.0f}], "
        f"{_t_text(optimal.t, optimal.df, optimal.p_value)} against optimal. Its combined reliability was "
        f"{benefit.statistic:.0f}% [{benefit.low:.0f}, {benefit.high:.0f}] of each observer's own best cue's, "
        f"{_t_text(benefit.t, benefit.df, benefit.p_value, one_sided=True)}."
    )
    if len(result.group_combinations) < 2:
        return [pooled]
    separate = [_combination(row) for row in result.group_combinations.itertuples()]
    chance = 1 - (1 - _alpha(result)) ** len(separate)
    family = (
        f"Among {len(separate)} independent tests, the chance of a false rejection is {chance:.0%}. Holm's adjustment "
        f"holds it to {100 * _alpha(result):g}%."
    )
    agreement = _check(result, group_rows.AGREEMENT)
    if np.isnan(agreement.p_value):
        lack = f"To test whether the combinations agree takes {len(separate)} observers who have them all."
        return [*separate, lack, family, pooled]
    if agreement.p_value < _alpha(result):
        return [f"Efficiency differed between the combinations, {_check_text(agreement)}.", *separate, family, pooled]
    return [
        pooled,
        f"Efficiency was not shown to differ between the combinations, {_check_text(agreement)}.",
        *separate,
        family,
    ]


def _combination(row: Any) -> str:
    meaning = WORSE if row.worse_than_best and row.verdict == "no-benefit" else MEANINGS[row.verdict]
    return (
        f"In {label_text(row.condition)}, the group of {row.n_observers} {meaning} ({row.verdict}): efficiency "
        f"{row.efficiency:.0f}% [{row.efficiency_low:.0f}, {row.efficiency_high:.0f}], "
        f"{_t_text(row.optimal_t, row.df, row.optimal_p_value)} (Holm {p_text(row.optimal_p_holm)}); against "
        f"the best cue, {_t_text(row.benefit_t, row.df, row.benefit_p_value, one_sided=True)} "
        f"(Holm {p_text(row.benefit_p_holm)})."
    )


def weights(result: CueTables) -> list[str]:
    lines = []
    measured = result.weights.dropna(subset="observed")
    for (condition, cue), rows in measured.groupby(["condition", "cue"], sort=False):
        if len(result.combined[condition]) > 2 or cue == result.combined[condition][0]:  # the other is 1 minus it
            lines.append(_weight(result, condition, cue, rows))
    if (change := _check(result, group_rows.WEIGHTS_DIFFER)) and not np.isnan(change.p_value):
        verb = "differed" if change.p_value < _alpha(result) else "was not shown to differ"
        names = ", ".join(dict.fromkeys(map(label_text, group_rows.compared_cues(result.combined).values())))
        lines.append(f"The weight of {names} {verb} between the combinations, {_check_text(change)}.")
    return lines


def _weight(result: CueTables, condition: Hashable, cue: Hashable, rows: pd.DataFrame) -> str:
    group, by_size = (
        in_condition(table, condition).loc[lambda t: t["cue"].isin([cue])]
        for table in (result.group_weights, result.conflicts)
    )
    if len(rows) == 1:
        overall = "{observed:.2f} [{low:.2f}, {high:.2f}]".format(**rows.iloc[0])
        overall += f", against {rows['predicted'].iloc[0]:.2f} predicted" if rows["predicted"].notna().any() else ""
    elif group.empty:  # a result of the first release
        overall = f"{rows['observed'].median():.2f}, as the median of {len(rows)} observers"
    else:
        (row,) = group.itertuples()
        overall = (
            f"{row.observed:.2f} [{row.observed_low:.2f}, {row.observed_high:.2f}] over {row.n_observers} observers "
            f"(median {row.observed_median:.2f})"
        )
        if 0 < row.df < row.n_observers - 1:
            overall += (
                f"; in the {row.df + 1:.0f} who have a prediction, it differed from that by {row.difference:.2f}, "
                f"{_t_text(row.t, row.df, row.p_value)}"
            )
        elif row.df:
            overall += f", against {row.predicted:.2f} predicted, {_t_text(row.t, row.df, row.p_value)}"
    subject = f"In {label_text(condition)}, {label_text(cue)} had a weight of"
    if by_size.empty:
        return f"{subject} {overall}."
    first, last = by_size.groupby("observer", sort=False)["observed"].agg(["first", "last"]).mean()
    ends = f"{first:.2f} at the smallest conflicts and {last:.2f} at the largest{_among(by_size, result)}"
    change = _check(result, group_rows.WEIGHT_CHANGES, condition)
    p_value = change.p_value if change else rows["conflict_p_value"].min() * rows["conflict_p_value"].count()
    evidence = _check_text(change) if change else p_text(min(p_value, 1))
    if p_value < _alpha(result):
        return f"{subject} {ends}: it changed with the conflict, {evidence}. Overall it was {overall}."
    return f"{subject} {overall}. It was {ends}, and was not shown to change, {evidence}."


def _among(rows: pd.DataFrame, result: CueTables) -> str:
    """Say whose finding it is, unless it is everyone's."""
    if (count := rows["observer"].nunique()) == len(result.observers):
        return ""
    return f" in observer {label_text(rows['observer'].iloc[0])} alone" if count == 1 else f" in {count} observers"


def _rounded_up(limit: float) -> str:
    """Write a limit that still lets its own size through when it is typed."""
    return f"{Context(4, ROUND_CEILING).create_decimal(f'{limit:.12g}'):f}"


def conflicts(result: CueTables) -> list[str]:
    """Say which conflicts the SDs rest on, and whether they grow with the conflict."""
    limits, following, lines = result.options["conflict_limits"], result.options["next_conflict"], []
    if following or any(limits.values()):
        places = defaultdict(list)
        for name, limit in limits.items():
            places[f"conflicts up to {limit:.3g}" if limit else "congruent trials"].append(label_text(name))
        used = [text + f" ({', '.join(names)})" * (len(places) > 1) for text, names in places.items()]
        lines.append(f"The combined SDs rest on {' and '.join(used) or 'no trials'}.")
    if following:
        lines[0] += f" Raising max_conflict to {_rounded_up(following[0])} would add {plural(following[1], 'trial')}."
    if "growth" not in result.conditions:
        return lines
    for condition in result.combined:
        if (rows := in_condition(result.conditions, condition).dropna(subset="growth")).empty:
            continue
        check, sigmas = (
            _check(result, group_rows.SIGMA_GROWS, condition),
            in_condition(result.conflict_sigmas, condition),
        )
        p_value = check.p_value if check else rows["growth_p_value"].iloc[0]
        evidence = _check_text(check, one_sided=True) if check else f"one-sided {p_text(p_value)}"
        sigmas = sigmas[sigmas["observer"].isin(rows["observer"])]
        first, last = np.exp(np.log(sigmas.groupby("observer", sort=False)["sigma"].agg(["first", "last"])).mean())
        ends = f"{first:.3g} at the smallest and {last:.3g} at the largest{_among(sigmas, result)}, {evidence}"
        lines.append(
            f"In {label_text(condition)}, the SD grew with the conflict ({ends}). Switching between cues does that, so "
            "the mean weight is no evidence of combining."
            if p_value < _alpha(result)
            else f"In {label_text(condition)}, the SD was not shown to grow with the conflict ({ends})."
        )
    return lines


def targets(result: CueTables) -> list[str]:
    lines, check = [], _check(result, group_rows.NOISE_GROWS)
    p_value = check.p_value if check else result.observers.get("noise_growth_p_value", pd.Series([1.0])).min()
    if p_value < _alpha(result):
        evidence = _check_text(check, one_sided=True) if check else f"one-sided {p_text(p_value)}"
        lines.append(f"Noise grew with the target ({evidence}), so each SD is an average over its targets.")
    if result.options["targets_differ"]:
        is_matched = (result.exclusions["reason"] == UNSHARED).any()
        lines.append(
            "The conditions had different targets, and were compared on those that they share."
            if is_matched
            else "The conditions had different targets, so they compare only if noise does not depend on the target."
        )
    return lines
