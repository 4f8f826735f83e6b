"""A set of curves in words: what was found, and how."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis import references
from cuewise._analysis.notes import describe, place_name
from cuewise._analysis.text import Findings, Methods, left_out, poor_fits
from cuewise._core.text import capitalised, joined, label_text, p_text, plural
from cuewise._table import ONLY, as_list
from cuewise.psychometric._curves.contrasts import contrast, pairs_of_conditions
from cuewise.psychometric._curves.tables import CurveTables
from cuewise.psychometric._curves.thresholds import find_thresholds
from cuewise.psychometric._engine.check import N_SIMULATIONS
from cuewise.psychometric._engine.model import LAPSE_BIAS_PRIOR, RATE_PRIORS, SHAPES, SHARED

_MOST_MEDIANS, _MOST_LISTED = 8, 60  # conditions in one sentence, and curves in a summary
_UNBOUNDED = "not bounded by the data"


def findings(result: CurveTables) -> Findings:
    thresholds = find_thresholds(result, result.options["level"])
    by_observer = _curves_by_observer(result.parameters, thresholds.table, result.options)
    # The answer is the population's curves, or the only observer's, or the observers' medians.
    if None in by_observer:
        answer = by_observer.pop(None)
    elif len(by_observer) == 1:
        _, answer = by_observer.popitem()
    else:
        answer = [_medians(thresholds.table, _lowest_stimulus(result.options))]

    pairs = pairs_of_conditions(result)
    answer += [_contrast(a, b, contrast(result, a, b)) for a, b in pairs]
    if len(pairs) > 1:
        answer.append("These p-values are not corrected for the number of pairs.")

    cautions = result._cautions() + describe(thresholds.notes)
    advice = "A poor fit calls for another shape, or for overdispersion."
    if result.options["overdispersion"] == "auto":
        advice = "The intervals allow for the scatter. If the points depart from the curves alike, try another shape."
    cautions += poor_fits(result.parameters["fit_p_value"], advice)
    return Findings(answer, _key(result), by_observer, cautions, left_out(result.exclusions))


def _key(result: CurveTables) -> list[str]:
    options, n_curves = result.options, len(result.parameters)
    curves = plural(n_curves, f"{SHAPES[options['shape']].title} curve")
    axis = " on a log axis" if options["log"] else ""
    lines = [
        f"{curves}{axis}. A threshold is the stimulus at which the probability of the response is "
        f"{options['level']:.3g}. Brackets hold {100 * options['confidence']:g}% posterior intervals."
    ]
    if n_curves > _MOST_LISTED:
        lines.append("The tables list each observer's curves.")
    return lines


def _interval(estimate: float, low: float, high: float, lowest: float = -np.inf) -> str:
    """Word an estimate. If its interval is open at one end, it is the prior's, so only the other end is given."""
    has_low, has_high = low > lowest, high < np.inf
    if has_low and has_high:
        return f"{estimate:.3g} [{low:.3g}, {high:.3g}]"
    if has_low:
        return f"over {low:.3g}"
    return f"under {high:.3g}" if has_high else _UNBOUNDED


def _lowest_stimulus(options: dict[str, Any]) -> float:
    return 0 if options["log"] else -np.inf


def _curves_by_observer(
    parameters: pd.DataFrame, thresholds: pd.DataFrame, options: dict[str, Any]
) -> dict[Any, list[str]]:
    """Give a sentence for each fitted curve. The population's observer is None."""
    if len(parameters) > _MOST_LISTED:
        parameters = parameters[parameters["observer"].isna()]
        thresholds = thresholds[thresholds["observer"].isna()]
    by_observer, lowest = defaultdict(list), _lowest_stimulus(options)
    for curve, at_level in zip(parameters.itertuples(), thresholds.itertuples(), strict=True):
        if np.isnan(curve.midpoint):
            continue
        threshold = _interval(at_level.threshold, at_level.low, at_level.high, lowest)
        parts = [
            f"threshold {'not reached' if np.isnan(at_level.threshold) else threshold}",
            f"midpoint {_interval(curve.midpoint, curve.midpoint_low, curve.midpoint_high, lowest)}",
            f"JND {_interval(curve.jnd, curve.jnd_low, curve.jnd_high)}",
        ]
        if options["overdispersion"] is True or curve.overdispersion_low > 0:
            spread = _interval(curve.overdispersion, curve.overdispersion_low, curve.overdispersion_high)
            parts.append(f"overdispersion {spread}")
        if getattr(curve, "shift_sd_low", 0) > 0:
            parts.append(f"SD between blocks {_interval(curve.shift_sd, curve.shift_sd_low, curve.shift_sd_high)}")
        observer = None if pd.isna(curve.observer) is True else curve.observer
        name = place_name({"observer": observer, "condition": curve.condition}) or "the curve"
        by_observer[observer].append(f"{capitalised(name)}: {', '.join(parts)}.")
    return dict(by_observer)


def _medians(thresholds: pd.DataFrame, lowest: float) -> str:
    """Give each condition's median, unless the data leave half of its thresholds without a bound on one side."""
    fitted = thresholds.dropna(subset="threshold")
    listed = []
    for condition, rows in list(fitted.groupby("condition", sort=False))[:_MOST_MEDIANS]:
        is_bounded = np.mean(rows["low"] > lowest) > 0.5 and np.mean(rows["high"] < np.inf) > 0.5
        median = f"{rows['threshold'].median():.3g}" if is_bounded else _UNBOUNDED
        listed.append(median if condition == ONLY else f"{median} in {label_text(condition)}")
    return f"The observers' median threshold was {joined(listed)}." if listed else "No threshold was measured."


def _contrast(a: Any, b: Any, rows: pd.DataFrame) -> str:
    """Word the last row, which is the group's or the only observer's."""
    row = next(rows.tail(1).itertuples())
    whose = f" across {plural(int(row.n_observers), 'observer')}" if len(rows) > 1 else ""
    if np.isnan(row.p_value):
        found = "unknown"
    else:
        found = f"{_interval(row.difference, row.low, row.high)}, {p_text(row.p_value)}"
    note = f" ({row.note})" if row.note else ""
    return f"The threshold in {label_text(a)} less that in {label_text(b)}{whose} was {found}{note}."


def methods(options: dict[str, Any]) -> Methods:
    text = Methods()
    title = SHAPES[options["shape"]].title
    if options["log"] and options["shape"] == "gumbel":
        title += " (Weibull)"
    axis = "the logarithm of the stimulus" if options["log"] else "the stimulus"
    text.add(f"A {title} function of {axis} was fitted for each observer and condition.")
    if options["lapse_bias"]:
        text.add(f"Lapses could favour either response, under a {_beta(LAPSE_BIAS_PRIOR)} prior.")
    elif options["guess"] == 0:
        text.add("On a lapse, either response was equally likely.")
    else:
        text.add(_rate("guess", options["guess"]))
    text.add(_rate("lapse", options["lapse"]))
    if options["overdispersion"] == "auto":
        text.add(
            "Trials were down-weighted as far as the counts scattered more than binomial ones, by quasi-likelihood."
        )
        if options["block"] is not None:
            blocks = joined([str(name) for name in as_list(options["block"])])
            text.add(
                f"The curve's place and slope could vary by {blocks}. "
                "Clear shifts were taken out, and the intervals include the variation."
            )
    elif options["overdispersion"]:
        prior = _beta(RATE_PRIORS["overdispersion"])
        text.add(f"Counts in blocks were beta-binomial, with a {prior} prior on the overdispersion.")
    if options["pool"]:
        text.add(
            "Midpoints and log scales were Gaussian about the population's, with an effect of each observer and of "
            "each of their conditions, whose SDs had half-normal priors."
        )
    text.add(
        "The priors on the midpoint and the width were broad, and set by the range and spacing of the stimuli, much "
        "as in Schütt et al. (2016).",
        citing=[references.SCHUETT_2016],
    )
    how = "sampled by Hamiltonian Monte Carlo" if options["pool"] else "integrated numerically"
    level = 100 * options["confidence"]
    text.add(f"The posterior was {how}, and is reported as medians with central {level:g}% intervals.")
    text.add("Thresholds are stated on the probability of the response, with guesses and lapses included.")
    text.add(f"Fit was checked against {N_SIMULATIONS} simulations from each curve.")
    text.add(f"Analyses used cuewise {options['version']}.")
    return text


def _rate(name: str, rate: str | float) -> str:
    if not isinstance(rate, str):
        return f"The {name} rate was fixed at {rate:.3g}."
    how = "shared by each observer's conditions" if rate == SHARED else "fitted for each curve"
    return f"The {name} rate was {how}, under a {_beta(RATE_PRIORS[name])} prior."


def _beta(prior: tuple[float, float]) -> str:
    a, b = prior
    return f"Beta({a:g}, {b:g})"
