"""Drifting weights, in sentences."""

from typing import Any

import pandas as pd

from cuewise._analysis import references
from cuewise._analysis.text import Findings, Methods, left_out
from cuewise._core.text import joined, label_text, plural
from cuewise._table import ONLY
from cuewise.learning._drift.steps import PRIOR_SCALES
from cuewise.learning._drift.tables import DriftTables
from cuewise.learning._drift.walk import FIRST_SD, STEPS
from cuewise.learning._features.text import MOST_NAMED, guesses_in_words, what_weights_favour

_STEP_NAMES = {"trial": "between trials", "session": "added at each new session", "change": "added at named changes"}


def by_observer(table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    return dict(list(table.groupby("observer", sort=False)))


def findings(result: DriftTables) -> Findings:
    weights, drift, measures = by_observer(result.weights), by_observer(result.drift), by_observer(result.measures)
    observers = {}
    for row in result.observers.itertuples():
        if row.observer in weights:
            sentences = _observer(row, weights[row.observer], drift[row.observer], measures.get(row.observer))
            observers[row.observer] = [" ".join(sentences)]
    if len(observers) > 1:
        answer = [_overview(result.drift)]
    else:
        _, answer = observers.popitem()
    key = [what_weights_favour(result.options)]
    return Findings(answer, key, observers, result._cautions(), left_out(result.exclusions))


def _overview(drift: pd.DataFrame) -> str:
    n_drifting = (drift["verdict"] == "drifts").groupby(drift["feature"], sort=False).sum()
    n_drifting = n_drifting[n_drifting > 0]
    if n_drifting.empty:
        return "No weight clearly drifts in anyone."
    listed = joined(f"{name} in {n}" for name, n in n_drifting.nlargest(MOST_NAMED).items())
    opening = "The weights that drift most often are" if len(n_drifting) > MOST_NAMED else "Weights that drift:"
    return f"{opening} {listed} of {drift['observer'].nunique()} observers."


def _observer(row: Any, weights: pd.DataFrame, drift: pd.DataFrame, measures: pd.DataFrame | None) -> list[str]:
    sentences = [_what_drifts(row, weights, drift)]
    if constant := _features_with("constant", drift):
        sentences.append(f"The data favour a constant weight for {constant}.")
    if unclear := _features_with("inconclusive", drift):
        sentences.append(f"It is unclear for {unclear}.")
    if row.lapse > 0:
        sentences.append(guesses_in_words(row.lapse, getattr(row, "lapse_bias", 0.5)))
    if measures is not None:
        sentences.append(f"The dot product with the ideal goes {_course(measures, 'dot_product')}.")
        if measures["efficiency"].notna().any():
            sentences.append(f"The efficiency, which allows for noise, goes {_course(measures, 'efficiency')}.")
    sentences.append(
        f"One trial ahead, the log loss is {row.log_loss:.3f}, against {row.constant_log_loss:.3f} without drift."
    )
    return sentences


def _course(measures: pd.DataFrame, name: str) -> str:
    ends = measures[[name, f"{name}_low", f"{name}_high"]].iloc[[0, -1]].to_numpy()
    first, last = (f"{value:.2f} ({low:.2f} to {high:.2f})" for value, low, high in ends)
    return f"from {first} to {last}"


def _what_drifts(row: Any, weights: pd.DataFrame, drift: pd.DataFrame) -> str:
    paths = weights["mean"].to_numpy().reshape(len(drift), -1)  # [feature, trial]
    drift = drift.assign(first=paths[:, 0], last=paths[:, -1])
    moving = drift[drift["verdict"] == "drifts"].sort_values("log_bayes_factor", ascending=False)
    opening = "Over" if row.observer == ONLY else f"Observer {label_text(row.observer)}: over"
    verb = "drifts" if len(moving) == 1 else "drift"
    count = f"{opening} {plural(row.n, 'trial')}, {len(moving)} of {plural(len(drift), 'weight')} {verb}"
    if moving.empty:
        return f"{count}."
    courses = joined(
        f"{one.feature} from {one.first:.2g} to {one.last:.2g}" for one in moving[:MOST_NAMED].itertuples()
    )
    return f"{count}, most clearly {courses}." if len(moving) > MOST_NAMED else f"{count}: {courses}."


def _features_with(verdict: str, drift: pd.DataFrame) -> str:
    """Name them, or count them if they are many."""
    features = drift.loc[drift["verdict"] == verdict, "feature"]
    return joined(features) if len(features) <= MOST_NAMED else str(len(features))


def methods(result: DriftTables) -> Methods:
    text, options = Methods(), result.options
    _, *terms = options["terms"]
    predictors = joined(["an intercept", *(terms if len(terms) <= MOST_NAMED + 1 else [plural(len(terms), "term")])])
    text.add(
        f"We fitted each observer's responses by a logistic regression on {predictors}, whose weights followed "
        f"Gaussian random walks from trial to trial (Roy et al., 2021), with cuewise {options['version']}.",
        citing=[references.ROY_2021],
    )
    if options["two_intervals"]:
        text.add("Each feature was the second interval less the first.")
    if options["history"]:
        text.add("Terms for earlier trials did not reach across sessions or missed trials.")
    if options["lapse"] == "auto":
        text.add("A lapse rate was fitted, under a Beta(1, 10) prior, for any observer who seemed to guess.")
        text.add("Their guesses could favour one response.")
    elif options["lapse"]:
        text.add(f"The lapse rate was fixed at {options['lapse']:g}.")
    text.add(f"The first weights had Gaussian priors with an SD of {FIRST_SD:g} per SD of the feature.")
    if fixed := joined(f"{sd:.3g} for {name}" for name, sd in options["step_sd"].items()):
        text.add(f"Step SDs were fixed at {fixed}.")

    learned = set(result.steps.dropna()["step"])
    scales = dict(zip(STEPS, PRIOR_SCALES, strict=True))
    priors = joined(f"{scales[step]:g} for the step {name}" for step, name in _STEP_NAMES.items() if step in learned)
    if priors:
        text.add(
            f"In those units, each weight's step SDs had half-normal priors with scales of {priors}, and were "
            "integrated out by importance sampling."
        )
    text.add(
        "Given the step SDs, the posterior of the weights was a Laplace approximation, found by Kalman smoothing "
        "(Durbin & Koopman, 2012).",
        citing=[references.DURBIN_2012],
    )
    if options.get("finds_jumps"):  # which results stored by the first releases did not
        text.add(
            "Abrupt changes were added where the evidence favoured them, and averaged over their place. The evidence "
            "also decided whether weights turned about their features' means or about zero."
        )
    text.add(f"Intervals are {100 * options['confidence']:g}% credible at each trial.")
    text.add("A weight was said to drift if the Bayes factor against a constant weight was over 3.")
    if len(result.measures):
        text.add(
            "The weights were compared with the ideal ones by their normalised dot product (Orhan et al., 2010).",
            citing=[references.ORHAN_2010],
        )
    return text
