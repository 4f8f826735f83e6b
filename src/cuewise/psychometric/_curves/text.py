"""A set of curves in words: what was found, and how."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis import references
from cuewise._analysis.effects import wording
from cuewise._analysis.effects.comparisons import Conditions
from cuewise._analysis.means import holm
from cuewise._analysis.notes import describe, place_name
from cuewise._analysis.text import Findings, Methods, left_out, poor_fits
from cuewise._core.text import capitalised, joined, label_text, plural
from cuewise._table import ONLY, as_list
from cuewise.psychometric._curves.contrasts import contrast_of, pairs_of_conditions
from cuewise.psychometric._curves.measures import across_observers, has_own_draws, measure_named, usual_measures
from cuewise.psychometric._curves.tables import CurveTables
from cuewise.psychometric._curves.thresholds import find_thresholds
from cuewise.psychometric._engine.check import N_SIMULATIONS
from cuewise.psychometric._engine.model import SHAPES, SHARED
from cuewise.psychometric._engine.rate_priors import LAPSE_BIAS_PRIOR, RATE_PRIORS

_STUDY_RATES = "That prior was mixed with one about the study's typical rate, which was learned from all observers."
_MOST_LISTED = 60  # curves in a summary
_UNBOUNDED = "not bounded by the data"


def findings(result: CurveTables) -> Findings:
    thresholds = find_thresholds(result, result.options["level"])
    by_observer = _curves_by_observer(result.parameters, thresholds.table, result.options)
    # The answer is the population's means, or else the only observer's curves, or those of a pooled population.
    groups = {name: across_observers(result, name) for name in usual_measures(result)}
    details = _key(result)
    if None in groups.values():
        answer = by_observer.pop(None) if None in by_observer else by_observer.popitem()[1]
    else:
        answer = [_means(result, name, group) for name, group in groups.items() if group is not None]
        details = by_observer.pop(None, []) + details
    # With more than one pair, nobody has said which matter, so they come after the answer.
    compared = [line for name, group in groups.items() for line in _contrasts(result, name, group)]
    if len(pairs_of_conditions(result)) > 1:
        details = compared + details
    else:
        answer = answer + compared

    cautions = result._cautions() + ([] if result.options["is_signed"] else describe(thresholds.notes))
    advice = "A poor fit calls for another shape, or for overdispersion."
    if result.options["overdispersion"] == "auto":
        advice = "The intervals allow for the scatter. If the points depart from the curves alike, try another shape."
    cautions += poor_fits(result.parameters["fit_p_value"], advice)
    return Findings(answer, details, by_observer, cautions, left_out(result.exclusions), overview=answer + compared)


def _key(result: CurveTables) -> list[str]:
    options, n_curves = result.options, len(result.parameters)
    curves = plural(n_curves, f"{SHAPES[options['shape']].title} curve")
    axis = " on a log axis" if options["log"] else ""
    meaning = f"A threshold is the stimulus at which the probability of the response is {options['level']:.3g}."
    if options["is_signed"]:
        meaning = "The PSE is a curve's midpoint, and the JND is half the distance from a quarter to three quarters up."
    units = f" Stimuli are in {options['units']}." if options.get("units") else ""
    brackets = f"A curve's brackets hold its {100 * options['confidence']:g}% posterior interval."
    lines = [f"{curves}{axis}. {meaning}{units} {brackets}"]
    if n_curves > _MOST_LISTED:
        lines.append("The tables list each observer's curves.")
    return lines


def interval_text(estimate: float, low: float, high: float, lowest: float = -np.inf) -> str:
    """Word an estimate. If its interval is open at one end, it is the prior's, so only the other end is given."""
    has_low, has_high = low > lowest, high < np.inf
    if has_low and has_high:
        # An estimate far from zero needs more figures to show its interval, and one in the thousands needs no exponent.
        size = max(abs(low), abs(high), 1e-300)
        digits = int(np.clip(max(np.log10(size / max(high - low, 1e-300)) + 2, min(np.log10(size) + 1, 7)), 3, 12))
        return f"{estimate:.{digits}g} [{low:.{digits}g}, {high:.{digits}g}]"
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
        threshold = interval_text(at_level.threshold, at_level.low, at_level.high, lowest)
        parts = [
            f"threshold {'not reached' if np.isnan(at_level.threshold) else threshold}",
            f"midpoint {interval_text(curve.midpoint, curve.midpoint_low, curve.midpoint_high, lowest)}",
            f"JND {interval_text(curve.jnd, curve.jnd_low, curve.jnd_high)}",
        ]
        if options["is_signed"]:
            parts = [parts[1].replace("midpoint", "PSE"), parts[2]]
        if options["overdispersion"] is True or curve.overdispersion_low > 0:
            spread = interval_text(curve.overdispersion, curve.overdispersion_low, curve.overdispersion_high)
            parts.append(f"overdispersion {spread}")
        if getattr(curve, "shift_sd_low", 0) > 0:
            parts.append(f"SD between blocks {interval_text(curve.shift_sd, curve.shift_sd_low, curve.shift_sd_high)}")
        observer = None if pd.isna(curve.observer) is True else curve.observer
        name = place_name({"observer": observer, "condition": curve.condition}) or "the curve"
        by_observer[observer].append(f"{capitalised(name)}: {', '.join(parts)}.")
    return dict(by_observer)


def _means(result: CurveTables, name: str, group: Conditions) -> str:
    measure = measure_named(result, name)
    means = [("" if one == ONLY else f"in {label_text(one)}", group.mean(one)) for one in result._conditions()]
    listed = wording.listed_means(
        means, wording.units_of(measure, result.options.get("units")), "the table of the group"
    )
    return f"Across {plural(len(result._observer_labels()), 'observer')}, the {wording.mean_of(measure)} was {listed}."


def _contrasts(result: CurveTables, name: str, group: Conditions | None) -> list[str]:
    """Word each pair of conditions, for the group or the only observer. A measure of scale is compared as a ratio."""
    measure, pairs = measure_named(result, name), pairs_of_conditions(result)
    if group is None:
        tables = [
            contrast_of(result, pair, name, result._level(None), None, ratio=measure.scale == "log") for pair in pairs
        ]
        rows = [table.iloc[-1].to_dict() for table in tables]
    else:
        rows = [group.contrast(*pair) for pair in pairs]
    adjusted = holm([row.get("p_value", np.nan) for row in rows])
    units = wording.units_of(measure, result.options.get("units"))
    lines = []
    for (a, b), row, p_holm in zip(pairs, rows, adjusted, strict=True):
        found = wording.comparison(a, b, row, units, "that in ")
        lines.append(f"The {measure.words} in {found}{wording.t_test(row | {'p_holm': p_holm})}.")
    return lines


def methods(result: CurveTables) -> Methods:
    text, options = Methods(), result.options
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
        text.add(rate_text("guess", options["guess"]))
    text.add(rate_text("lapse", options["lapse"]))
    if options["typical_rates"]:
        text.add(_STUDY_RATES)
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
    if not options["is_signed"]:
        text.add("Thresholds are stated on the probability of the response, with guesses and lapses included.")
    text.add(f"Fit was checked against {N_SIMULATIONS} simulations from each curve.")
    if len(result._observer_labels()) > 1 and has_own_draws(result):
        wording.add_methods(text)
    text.add(f"Analyses used cuewise {options['version']}.")
    return text


def rate_text(name: str, rate: str | float, prior: tuple[float, float] | None = None) -> str:
    if not isinstance(rate, str):
        return f"The {name} rate was fixed at {rate:.3g}."
    how = "shared by each observer's conditions" if rate == SHARED else "fitted for each curve"
    return f"The {name} rate was {how}, under a {_beta(prior or RATE_PRIORS[name])} prior."


def _beta(prior: tuple[float, float]) -> str:
    a, b = prior
    return f"Beta({a:g}, {b:g})"
