"""A result's findings, in plain sentences.

This module words each observer's verdict and the cautions, and `group_summary` words what holds for the study as a
whole. A `row` is one from a table's `itertuples`.
"""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.text import Findings, left_out, poor_fits
from cuewise._core.text import label_text, p_text, plural
from cuewise._table import ONLY
from cuewise.cues._result import group_summary
from cuewise.cues._result.group_summary import efficiency_text, meaning_of
from cuewise.cues._result.tables import CueTables
from cuewise.cues._verdicts.inference import FLAGGED, TAILS

_SHORTFALLS = {"sub-optimal", "no-benefit", "optimal-correlated"}
_PUBLISHED_OPTIMAL = "could not be told from optimal, which does not show that the cues were combined"


def findings(result: CueTables) -> Findings:
    n_conditions = result.conditions["condition"].nunique()
    sizes = f"{plural(len(result.observers), 'observer')} in {plural(n_conditions, 'condition')}."
    if result.combined:
        answer, by_observer = _verdicts(result)
        details = _details(result, sizes)
    else:
        answer = [f"The SDs of {sizes}"]
        by_observer = _sigmas(result)
        details = []
    details = _graded(result) + details
    verdicts = dict(zip(result.observers["observer"], result.observers["verdict"], strict=True))
    return Findings(answer, details, by_observer, _cautions(result), _exclusions(result), verdicts)


def _verdicts(result: CueTables) -> tuple[list[str], dict[Any, list[str]]]:
    """Give the main answer, and each tested observer's own. A lone observer's verdict is the main answer."""
    tested = result.observers[result.observers["verdict"] != FLAGGED]
    sentences = {row.observer: _observer_verdict(row, result) for row in tested.itertuples()}
    if len(result.observers) == 1:
        return list(sentences.values()) or ["The observer could not be tested."], {}
    answer = group_summary.verdicts(result) + _unanswered(result)
    return answer, {observer: [sentence] for observer, sentence in sentences.items()}


def _details(result: CueTables, sizes: str) -> list[str]:
    key = (
        f"{sizes} Efficiency is the combined reliability as a percentage of the optimal one. "
        f"Brackets hold {100 * result.options['confidence']:g}% intervals."
    )
    return [
        *_summation(result),
        *group_summary.weights(result),
        *group_summary.conflicts(result),
        *group_summary.targets(result),
        key,
    ]


def _graded(result: CueTables) -> list[str]:
    """Say how ordered responses were used."""
    options = result.options
    if "ordered" not in options:
        return []
    responses = [label_text(response) for response in options["ordered"]]
    scale = f"The responses, from {responses[0]} to {responses[-1]}, were taken as ordered."
    if "rests_on_choice" not in options:
        return [scale]
    below, above = responses[len(responses) // 2 - 1], responses[(len(responses) + 1) // 2]
    middle = f", {responses[len(responses) // 2]}," if len(responses) % 2 else ""
    ratio = np.exp(np.log(result.conditions["sigma_ratings"] / result.conditions["sigma_choice"]).mean())
    compared = (
        f"SDs from all the grades were {ratio:.2f} times those from the choice between {below} or lower{middle} and "
        f"{above} or higher, {p_text(options['confidence_p_value'])}."
    )
    if options["rests_on_choice"]:
        return [f"{compared} Confidence adds noise, so the results rest on that choice alone."]
    return [f"{scale} {compared} The results rest on all the grades."]


def _summation(result: CueTables) -> list[str]:
    """Compare each combination with probability summation, if the responses were scores."""
    rows = result.combinations if result.group_combinations.empty else result.group_combinations
    if "summation_ratio" not in rows:
        return []
    return [
        f"In {label_text(row.condition)}, the combined reliability was {row.summation_ratio:.0f}% of what probability "
        f"summation would give, {p_text(row.summation_p_value)}."
        for row in rows.itertuples()
    ]


def _unanswered(result: CueTables) -> list[str]:
    """Say what the design, or the data, leave unanswered."""
    lines = []
    measured = result.conditions.dropna(subset="sigma")["condition"].tolist()
    cues = dict.fromkeys(chain.from_iterable(result.combined.values()))
    unmeasured = [label_text(cue) for cue in cues if cue not in measured]
    if unmeasured:
        lines.append(
            f"No observer has an SD for {', '.join(unmeasured)} alone. The optimal prediction needs one "
            "for each cue, so those combinations were not tested."
        )
    n_flagged = (result.observers["verdict"] == FLAGGED).sum()
    if n_flagged:
        lines.append(f"{n_flagged} of {len(result.observers)} observers could not be tested.")
    if result.group.empty:
        lines.append("A verdict for the group needs two or more observers who could be tested.")
    return lines


def _name(observer: Any) -> str:
    return "The observer" if observer == ONLY else f"Observer {label_text(observer)}"


def _name_mid_sentence(observer: Any) -> str:
    name = _name(observer)
    return name[0].lower() + name[1:]


def _names(observers: pd.Series) -> str:
    """Name one or more different observers, at the start of a sentence."""
    if len(observers) == 1:
        return _name(observers.iloc[0])
    return f"Observers {', '.join(map(label_text, observers.unique()))}"


def _sigmas(result: CueTables) -> dict[Any, list[str]]:
    """Give each observer a sentence for each condition's SD."""
    sentences = {}
    for observer, rows in result.conditions.groupby("observer", sort=False):
        sentences[observer] = [_sigma(row) for row in rows.itertuples()]
    return sentences


def _sigma(row: Any) -> str:
    subject = f"{_name(row.observer)}, {label_text(row.condition)}"
    if np.isnan(row.sigma):
        return f"{subject}: {row.note}."
    return f"{subject}: sigma {row.sigma:.3g} [{row.sigma_low:.3g}, {row.sigma_high:.3g}]."


def _observer_verdict(row: Any, result: CueTables) -> str:
    """Word one row of the table of observers. Where their combinations disagree, the separate verdicts come first."""
    is_own = result.combinations["observer"].isin([row.observer])
    combinations = list(result.combinations[is_own].itertuples())
    worse_in = [label_text(combination.condition) for combination in combinations if combination.worse_than_best]
    is_always_worse = len(worse_in) == len(combinations)

    text = _pooled_verdict(row, result.options["protocol"], is_worse=is_always_worse)
    if row.flag:
        text += f" Some combinations could not be tested ({row.flag})."

    alpha = 1 - result.options["confidence"]
    if row.agreement_p_value <= alpha:
        separate = "; ".join(_separate_verdict(combination) for combination in combinations)
        subject = f"The combinations of {_name_mid_sentence(row.observer)}"
        return f"{subject} differed in efficiency ({p_text(row.agreement_p_value)}): {separate}. {text}"
    if worse_in and not is_always_worse:
        return f"{text} In {', '.join(worse_in)} it was worse than the best cue."
    return text


def _separate_verdict(combination: Any) -> str:
    verdict = "worse than the best cue" if combination.worse_than_best else combination.verdict
    return f"{label_text(combination.condition)} {efficiency_text(combination)}, {verdict}"


def _pooled_verdict(row: Any, protocol: str, *, is_worse: bool) -> str:
    """Word an observer's verdict over all their combinations, and what a correlation between the cues could explain."""
    if protocol == "published" and row.verdict == "optimal":
        meaning = _PUBLISHED_OPTIMAL
    else:
        meaning = meaning_of(row.verdict, is_worse=is_worse)
    text = f"{_name(row.observer)} {meaning} ({row.verdict}): efficiency {efficiency_text(row)}."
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
    verdicts = {*result.observers["verdict"], *result.group["verdict"]}
    if len(result.combined) == 1 and verdicts & _SHORTFALLS:
        lines.append(
            "With one combined condition, correlated cues cannot be told from poorly chosen weights. Claim neither "
            "without a second level of reliability."
        )
    has_middle_grade = result.options["analysis"] == "choices" and len(result.options.get("ordered", ())) % 2
    if has_middle_grade and verdicts & _SHORTFALLS:
        lines.append(
            "The scale has a middle response, so no boundary is free of confidence. Criteria that wander from trial to "
            "trial would lower the efficiency too, and only a forced choice can rule that out."
        )
    borderline = _borderline(result)
    if len(borderline):
        lines.append(
            f"{_names(borderline)} had a test within simulation error of its threshold, so another seed could change "
            "the verdict. More simulations would narrow that error."
        )
    if "fit_p_value" in result.conditions:
        advice = "If there are many more, look for drift between sessions or for lapses."
        lines += poor_fits(result.conditions["fit_p_value"], advice)
    return lines


def _borderline(result: CueTables) -> pd.Series:
    """Give the observers for whom a deciding p-value is within two of its standard errors of the tests' level."""
    tails_of_deciding = dict(TAILS)
    if result.options["protocol"] == "published":
        tails_of_deciding["correlated_optimal"] = "both"
    tests = result.tests[result.tests["test"].isin(tails_of_deciding)]

    # A p-value of alpha is n_tails times a binomial proportion of alpha / n_tails.
    alpha = 1 - result.options["confidence"]
    is_two_tailed = tests["test"].map(tails_of_deciding) == "both"
    n_tails = np.where(is_two_tailed, 2, 1)
    standard_error = np.sqrt(alpha * (n_tails - alpha) / result.options["n_simulations"])
    is_borderline = (tests["p_value"] - alpha).abs() < 2 * standard_error
    return tests.loc[is_borderline, "observer"].drop_duplicates()


def _exclusions(result: CueTables) -> list[str]:
    if result.options["analysis"] == "reliabilities":  # which has no trials to leave out
        return []
    return left_out(result.exclusions)
