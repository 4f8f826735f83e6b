"""A set of curves in words: what was found, and how."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.tables import Row
from cuewise._core.text import joined, label_text, p_text, plural
from cuewise._table import ONLY
from cuewise.psychometric._engine.check import N_SIMULATIONS
from cuewise.psychometric._engine.model import RATE_PRIORS, SHAPES, SHARED

_MOST_NAMED, _MOST_LISTED = 8, 60


def curve_name(observer: Any, condition: Any) -> str:
    parts = [] if observer == ONLY else ["the population" if observer is None else f"observer {label_text(observer)}"]
    return ", ".join(parts + [f"condition {label_text(condition)}"] * (condition != ONLY)) or "the curve"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def by_cause(rows: Iterable[Row]) -> str:
    """Name the curves that have each note."""
    names = defaultdict(list)
    for row in rows:
        names[row["note"]].append(curve_name(row["observer"], row["condition"]))
    return " ".join(
        _sentence(
            "; ".join(own[:_MOST_NAMED] + [f"and {len(own) - _MOST_NAMED:,} more"] * (len(own) > _MOST_NAMED))
            + f": {note}"
        )
        for note, own in names.items()
    )


def _interval(estimate: float, low: float, high: float) -> str:
    return f"{estimate:.3g} [{low:.3g}, {high:.3g}]"


def curves(
    parameters: pd.DataFrame, thresholds: pd.DataFrame, options: dict[str, Any]
) -> tuple[list[str], dict[Any, list[str]]]:
    """Give the key, and each observer's sentences. The population's observer is None."""
    title, axis = SHAPES[options["shape"]].title, " on a log axis" * options["log"]
    lines = [
        f"{plural(len(parameters), f'{title} curve')}{axis}. A threshold is the stimulus at "
        f"which the probability of the response is {thresholds['level'].iloc[0]:.3g}. Brackets hold "
        f"{100 * options['confidence']:g}% posterior intervals."
    ]
    if len(parameters) > _MOST_LISTED:
        lines.append("The tables list each observer's curves.")
        parameters, thresholds = (table[table["observer"].isna()] for table in (parameters, thresholds))
    by_observer = defaultdict(list)
    for row, own in zip(parameters.itertuples(), thresholds.itertuples(), strict=True):
        if not np.isnan(row.midpoint):
            threshold = "not reached" if np.isnan(own.threshold) else _interval(own.threshold, own.low, own.high)
            found = [f"threshold {threshold}"] + [
                f"{title} {_interval(*(getattr(row, name + end) for end in ('', '_low', '_high')))}"
                for name, title in {"midpoint": "midpoint", "jnd": "JND", "overdispersion": "overdispersion"}.items()
                if name != "overdispersion" or options[name]
            ]
            by_observer[row.observer].append(
                _sentence(f"{curve_name(row.observer, row.condition)}: {', '.join(found)}")
            )
    return lines, dict(by_observer)


def medians(thresholds: pd.DataFrame) -> list[str]:
    found = thresholds.dropna(subset="threshold").groupby("condition", sort=False)["threshold"].median()
    listed = [
        f"{value:.3g}" + f" in {label_text(name)}" * (name != ONLY) for name, value in found[:_MOST_NAMED].items()
    ]
    return [f"The observers' median threshold was {joined(listed)}." if listed else "No threshold was measured."]


def contrast(a: Any, b: Any, rows: pd.DataFrame) -> str:
    """Give the group's row, or the only observer's."""
    row = next(rows.tail(1).itertuples())
    whose = f" across {plural(int(row.n_observers), 'observer')}" if len(rows) > 1 else ""
    found = f"{_interval(row.difference, row.low, row.high)}, {p_text(row.p_value)}" if row.p_value >= 0 else "unknown"
    note = f" ({row.note})" if row.note else ""
    return f"The threshold in {label_text(a)} less that in {label_text(b)}{whose} was {found}{note}."


def cautions(parameters: pd.DataFrame, thresholds: pd.DataFrame) -> list[str]:
    lines = [by_cause(rows.to_dict("records")) for note, rows in thresholds.groupby("note", sort=False) if note]
    if n_poor := (parameters["fit_p_value"] < 0.05).sum():
        lines.append(
            f"The curve fitted poorly (p < 0.05) in {n_poor} of {plural(parameters['fit_p_value'].count(), 'fit')}; "
            "chance alone gives one in twenty. A poor fit calls for another shape, or for overdispersion."
        )
    return lines


def _rate(name: str, rate: str | float) -> str:
    if not isinstance(rate, str):
        return f"The {name} rate was fixed at {rate:.3g}."
    how = "shared by each observer's conditions" if rate == SHARED else "fitted for each curve"
    return "The {} rate was {}, under a Beta({:g}, {:g}) prior.".format(name, how, *RATE_PRIORS[name])


def methods(options: dict[str, Any]) -> str:
    title, is_signed = SHAPES[options["shape"]].title, options["guess"] == 0
    axis = "the logarithm of the stimulus" if options["log"] else "the stimulus"
    title += " (Weibull)" * (options["log"] and options["shape"] == "gumbel")
    sentences = [
        f"A {title} function of {axis} was fitted for each observer and condition.",
        "On a lapse, either response was equally likely." if is_signed else _rate("guess", options["guess"]),
        _rate("lapse", options["lapse"]),
    ]
    if options["overdispersion"]:
        prior = "Beta({:g}, {:g})".format(*RATE_PRIORS["overdispersion"])
        sentences.append(f"Counts in blocks were beta-binomial, with a {prior} prior on the overdispersion.")
    if options["pool"]:
        sentences.append(
            "Midpoints and log scales were Gaussian about the population's, with an effect of each observer and of "
            "each of their conditions, whose SDs had half-normal priors."
        )
    how = "sampled by Hamiltonian Monte Carlo" if options["pool"] else "integrated numerically"
    sentences += [
        "The priors on the midpoint and the width were broad, and set by the range and spacing of the stimuli, much "
        "as in Schütt et al. (2016).",
        f"The posterior was {how}, and is reported as medians with central {100 * options['confidence']:g}% intervals.",
        "Thresholds are stated on the probability of the response, with guesses and lapses included.",
        f"Fit was checked against {N_SIMULATIONS} simulations from each curve.",
        f"Analyses used cuewise {options['version']}.",
    ]
    return " ".join(sentences)
