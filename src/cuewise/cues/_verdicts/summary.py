"""A result's findings, in plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.text import label_text, plural
from cuewise._table import ONLY
from cuewise.cues._verdicts.inference import FLAGGED, TAILS
from cuewise.cues._verdicts.tables import CueTables

_MEANINGS = {
    "super-optimal": "did better than a weighted average of independent cues can",
    "optimal": "did better than with the best cue alone, and could not be told from optimal",
    "sub-optimal": "did better than with the best cue alone, but worse than optimal",
    "no-benefit": "did worse than optimal, and was not shown to beat the best cue alone",
    "interference": "did worse with the cues together than with the worst cue alone",
    "inconclusive": "could be told neither from optimal nor from using the best cue alone",
    "optimal-correlated": "could not be told from optimal once the cues were allowed to correlate",
}
_SHORTFALLS = {"sub-optimal", "no-benefit", "optimal-correlated"}
_PUBLISHED_OPTIMAL = "could not be told from optimal, which does not show that the cues were combined"


def findings(result: CueTables) -> list[list[str]]:
    level = f"{100 * result.options['confidence']:g}%"
    n_conditions = result.conditions["condition"].nunique()
    opening = (
        f"{plural(len(result.observers), 'observer')} in {plural(n_conditions, 'condition')}. "
        f"Efficiency is the combined reliability as a percentage of the optimal one. Brackets hold {level} intervals."
    )
    if not result.combined:
        return [[_sigma(row) for row in result.conditions.itertuples()], _cautions(result), _exclusions(result)]
    flagged = result.observers["verdict"] == FLAGGED
    observers = [_observer(row, result.options["protocol"]) for row in result.observers[~flagged].itertuples()]
    for flag, names in result.observers[flagged].groupby("flag", sort=False)["observer"]:
        observers.append(f"{_who(names)} {'was' if len(names) == 1 else 'were'} flagged and not tested ({flag}).")
    return [[opening], observers, _group(result), _weights(result), _cautions(result), _exclusions(result)]


def _name(observer: Any) -> str:
    return "The observer" if observer == ONLY else f"Observer {label_text(observer)}"


def _names(observers: Any) -> str:
    return ", ".join(map(label_text, observers.unique()))


def _who(observers: pd.Series) -> str:
    return _name(observers.iloc[0]) if len(observers) == 1 else f"Observers {_names(observers)}"


def _sigma(row: Any) -> str:
    found = row.note if np.isnan(row.sigma) else f"sigma {row.sigma:.3g} [{row.sigma_low:.3g}, {row.sigma_high:.3g}]"
    return f"{_name(row.observer)}, {label_text(row.condition)}: {found}."


def _observer(row: Any, protocol: str) -> str:
    meaning = _PUBLISHED_OPTIMAL if (protocol, row.verdict) == ("published", "optimal") else _MEANINGS[row.verdict]
    text = (
        f"{_name(row.observer)} {meaning} ({row.verdict}): efficiency {row.efficiency:.0f}% "
        f"[{row.efficiency_low:.0f}, {row.efficiency_high:.0f}]."
    )
    if row.verdict == "sub-optimal" and not row.correlation_could_explain:
        return f"{text} Correlation between the cues does not explain the shortfall."
    if row.verdict in ("sub-optimal", "optimal-correlated"):
        return (
            f"{text} A correlation of {row.correlation:.2f} [{row.correlation_low:.2f}, {row.correlation_high:.2f}] "
            "between the cues could explain the shortfall, and so could poor weights."
        )
    return text


def _group(result: CueTables) -> list[str]:
    if result.group.empty:
        return []
    tests = {row.test: row for row in result.group.itertuples()}
    optimal, benefit = tests["optimal"], tests["benefit"]
    return [
        f"The group of {optimal.n_observers} {_MEANINGS[optimal.verdict]} ({optimal.verdict}): efficiency "
        f"{optimal.statistic:.0f}% [{optimal.low:.0f}, {optimal.high:.0f}], p = {optimal.p_value:.2g} against "
        f"optimal. Its combined reliability was {benefit.statistic:.0f}% [{benefit.low:.0f}, {benefit.high:.0f}] of "
        f"each observer's own best cue's, one-sided p = {benefit.p_value:.2g}."
    ]


def _weights(result: CueTables) -> list[str]:
    lines, alpha = [], 1 - result.options["confidence"]
    measured = result.weights.dropna(subset="observed")
    for (condition, cue), rows in measured.groupby(["condition", "cue"], sort=False):
        if len(result.combined[condition]) == 2 and cue == result.combined[condition][1]:
            continue  # it is one minus the other
        if len(rows) == 1:
            found = "had a weight of {observed:.2f} [{low:.2f}, {high:.2f}]".format(**rows.iloc[0])
        else:
            found = f"had a median weight of {rows['observed'].median():.2f} over {len(rows)} observers"
        text = f"In {label_text(condition)}, {label_text(cue)} {found}"
        text += f", against {rows['predicted'].median():.2f} predicted." if rows["predicted"].notna().any() else "."
        by_size = result.conflicts
        by_size = by_size[by_size["condition"].isin([condition]) & by_size["cue"].isin([cue])]
        if len(by_size):
            ends = by_size.groupby("observer", sort=False)["observed"].agg(["first", "last"]).median()
            text += (
                f" It was {ends['first']:.2f} at the smallest conflicts and {ends['last']:.2f} at the largest, and "
                f"changed significantly in {(rows['conflict_p_value'] < alpha).sum()} of "
                f"{plural(rows['conflict_p_value'].count(), 'observer')}."
            )
        lines.append(text)
    return lines


def _cautions(result: CueTables) -> list[str]:
    lines, conditions = [], result.conditions
    if len(result.combined) == 1 and _SHORTFALLS & {*result.observers["verdict"], *result.group["verdict"]}:
        lines.append("With one combined condition, correlated cues cannot be told from poorly chosen weights.")
    if len(borderline := _borderline(result)):
        lines.append(
            f"{_who(borderline)} had a test within simulation error of its threshold, so another seed could change the "
            "verdict. More simulations would narrow that error."
        )
    noted = conditions[conditions["sigma"].notna() & (conditions["note"] != "")]
    for note, rows in noted.groupby("note", sort=False):
        places = "; ".join(f"{label_text(row.observer)}, {label_text(row.condition)}" for row in rows.itertuples())
        lines.append(f"Take care with {plural(len(rows), 'fit')} ({places}): {note}.")
    unweighed = result.weights[result.weights["note"] != ""]
    for note, rows in unweighed.groupby("note", sort=False):
        lines.append(f"Some weights of observers {_names(rows['observer'])} are missing: {note}.")
    if "fit_p_value" in conditions and (n_poor := (conditions["fit_p_value"] < 0.05).sum()):
        lines.append(
            f"The curve fitted poorly (p < 0.05) in {n_poor} of {plural(conditions['fit_p_value'].count(), 'fit')}; "
            "chance alone gives one in twenty."
        )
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
    if result.options["analysis"] == "reliabilities":
        return []
    counts = result.exclusions.groupby("reason", sort=False)["n"].sum()
    if counts.empty:
        return ["No trial was left out."]
    reasons = "; ".join(f"{n:,} {reason}" for reason, n in counts.items())
    return [f"The reliabilities leave out {plural(int(counts.sum()), 'trial')}: {reasons}."]
