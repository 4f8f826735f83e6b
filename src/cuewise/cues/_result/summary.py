"""A result's findings, in plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.text import Findings, left_out, poor_fits
from cuewise._core.text import label_text, p_text, plural
from cuewise._table import ONLY
from cuewise.cues._result import group_summary
from cuewise.cues._result.group_summary import MEANINGS, WORSE
from cuewise.cues._result.tables import CueTables
from cuewise.cues._verdicts.inference import FLAGGED, TAILS

_SHORTFALLS = {"sub-optimal", "no-benefit", "optimal-correlated"}
_PUBLISHED_OPTIMAL = "could not be told from optimal, which does not show that the cues were combined"


def findings(result: CueTables) -> Findings:
    level = f"{100 * result.options['confidence']:g}%"
    n_conditions = result.conditions["condition"].nunique()
    sizes = f"{plural(len(result.observers), 'observer')} in {plural(n_conditions, 'condition')}."
    verdicts = dict(zip(result.observers["observer"], result.observers["verdict"], strict=True))
    if not result.combined:
        sigmas = {
            label: list(map(_sigma, own.itertuples()))
            for label, own in result.conditions.groupby("observer", sort=False)
        }
        return Findings([f"The SDs of {sizes}"], [], sigmas, _cautions(result), _exclusions(result), verdicts)
    key = (
        f"{sizes} Efficiency is the combined reliability as a percentage of the optimal one. "
        f"Brackets hold {level} intervals."
    )
    tested = result.observers[result.observers["verdict"] != FLAGGED]
    observers = {row.observer: [_observer(row, result)] for row in tested.itertuples()}
    answer = [*group_summary.verdicts(result), *_lacking(result)]
    details = [
        *_summation(result),
        *group_summary.weights(result),
        *group_summary.conflicts(result),
        *group_summary.targets(result),
    ]
    if len(result.observers) == 1:
        answer, observers = [line for lines in observers.values() for line in lines], {}
        answer = answer or ["The observer could not be tested."]
    return Findings(answer, [*details, key], observers, _cautions(result), _exclusions(result), verdicts)


def _summation(result: CueTables) -> list[str]:
    rows = result.combinations if result.group_combinations.empty else result.group_combinations
    return [
        f"In {label_text(row.condition)}, the combined reliability was {row.summation_ratio:.0f}% of what probability "
        f"summation would give, {p_text(row.summation_p_value)}."
        for row in (rows.itertuples() if "summation_ratio" in rows else ())
    ]


def _lacking(result: CueTables) -> list[str]:
    """Say what the design, or the data, leave unanswered."""
    lines, measured = [], result.conditions.dropna(subset="sigma")["condition"].tolist()
    cues = dict.fromkeys(cue for members in result.combined.values() for cue in members)
    if unseen := [cue for cue in cues if cue not in measured]:
        lines.append(
            f"No observer has an SD for {', '.join(map(label_text, unseen))} alone. The optimal prediction needs one "
            "for each cue, so those combinations were not tested."
        )
    if n_flagged := (result.observers["verdict"] == FLAGGED).sum():
        lines.append(f"{n_flagged} of {len(result.observers)} observers could not be tested.")
    if result.group.empty:
        lines.append("A verdict for the group needs two or more observers who could be tested.")
    return lines


def _name(observer: Any) -> str:
    return "The observer" if observer == ONLY else f"Observer {label_text(observer)}"


def _within(observer: Any) -> str:
    """Name an observer in the middle of a sentence."""
    return _name(observer)[0].lower() + _name(observer)[1:]


def _names(observers: Any) -> str:
    return ", ".join(map(label_text, observers.unique()))


def _who(observers: pd.Series) -> str:
    return _name(observers.iloc[0]) if len(observers) == 1 else f"Observers {_names(observers)}"


def _sigma(row: Any) -> str:
    found = row.note if np.isnan(row.sigma) else f"sigma {row.sigma:.3g} [{row.sigma_low:.3g}, {row.sigma_high:.3g}]"
    return f"{_name(row.observer)}, {label_text(row.condition)}: {found}."


def _observer(row: Any, result: CueTables) -> str:
    """Lead with the separate verdicts where the combinations disagree."""
    own = list(result.combinations[result.combinations["observer"].isin([row.observer])].itertuples())
    text = _pooled(row, result.options["protocol"], is_worse=all(one.worse_than_best for one in own))
    if row.flag:
        text += f" Some combinations could not be tested ({row.flag})."
    if row.agreement_p_value <= 1 - result.options["confidence"]:
        separate = "; ".join(
            f"{label_text(one.condition)} {one.efficiency:.0f}% [{one.efficiency_low:.0f}, {one.efficiency_high:.0f}], "
            + ("worse than the best cue" if one.worse_than_best else one.verdict)
            for one in own
        )
        whose = f"The combinations of {_within(row.observer)}"
        return f"{whose} differed in efficiency ({p_text(row.agreement_p_value)}): {separate}. {text}"
    worse = [label_text(one.condition) for one in own if one.worse_than_best]
    return f"{text} In {', '.join(worse)} it was worse than the best cue." if 0 < len(worse) < len(own) else text


def _pooled(row: Any, protocol: str, *, is_worse: bool) -> str:
    meaning = _PUBLISHED_OPTIMAL if (protocol, row.verdict) == ("published", "optimal") else MEANINGS[row.verdict]
    meaning = WORSE if is_worse and row.verdict == "no-benefit" else meaning
    text = (
        f"{_name(row.observer)} {meaning} ({row.verdict}): efficiency {row.efficiency:.0f}% "
        f"[{row.efficiency_low:.0f}, {row.efficiency_high:.0f}]."
    )
    if np.isnan(row.correlation):
        return text
    if row.verdict == "sub-optimal" and not row.correlation_could_explain:
        return f"{text} Correlation between the cues does not explain the shortfall."
    if row.verdict in ("sub-optimal", "optimal-correlated"):
        return (
            f"{text} A correlation of {row.correlation:.2f} [{row.correlation_low:.2f}, {row.correlation_high:.2f}] "
            "between the cues could explain the shortfall, and so could poor weights."
        )
    return text


def _cautions(result: CueTables) -> list[str]:
    lines = result._cautions()
    if len(result.combined) == 1 and _SHORTFALLS & {*result.observers["verdict"], *result.group["verdict"]}:
        lines.append(
            "With one combined condition, correlated cues cannot be told from poorly chosen weights. Claim neither "
            "without a second level of reliability."
        )
    if len(borderline := _borderline(result)):
        lines.append(
            f"{_who(borderline)} had a test within simulation error of its threshold, so another seed could change the "
            "verdict. More simulations would narrow that error."
        )
    if result.options["analysis"] == "choices":
        advice = "If there are many more, look for drift between sessions or for lapses."
        lines += poor_fits(result.conditions["fit_p_value"], advice)
    return lines


def _borderline(result: CueTables) -> pd.Series:
    """Give the observers for whom a deciding p-value is within two of its standard errors of the tests' level."""
    tests, alpha = result.tests, 1 - result.options["confidence"]
    deciding = TAILS | ({"correlated_optimal": "both"} if result.options["protocol"] == "published" else {})
    tests = tests[tests["test"].isin(deciding)]
    n_tails = 1 + (tests["test"].map(deciding) == "both")
    error = np.sqrt(alpha * (n_tails - alpha) / result.options["n_simulations"])
    return tests.loc[(tests["p_value"] - alpha).abs() < 2 * error, "observer"].drop_duplicates()


def _exclusions(result: CueTables) -> list[str]:
    return [] if result.options["analysis"] == "reliabilities" else left_out(result.exclusions)
