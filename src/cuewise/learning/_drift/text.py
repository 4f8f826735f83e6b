"""Drifting weights, in sentences."""

from typing import Any

import pandas as pd

from cuewise._core.text import joined, label_text, plural
from cuewise._table import ONLY
from cuewise.learning._blocks.text import MOST_NAMED
from cuewise.learning._drift.steps import PRIOR_SCALES
from cuewise.learning._drift.walk import FIRST_SD, STEPS

_STEP_NAMES = {"trial": "between trials", "session": "added at each new session", "change": "added at named changes"}


def overall(drift: pd.DataFrame) -> list[str]:
    lines = []
    if (size := drift["observer"].nunique()) > 1:
        counts = (drift["verdict"] == "drifts").groupby(drift["feature"], sort=False).sum()
        most = counts[counts > 0].nlargest(MOST_NAMED)
        listed = joined(f"{name} in {n}" for name, n in most.items())
        opening = "The weights that drift most often are" if (counts > 0).sum() > MOST_NAMED else "Weights that drift:"
        lines.append(f"{opening} {listed} of {size} observers." if listed else "No weight clearly drifts in anyone.")
    return lines


def observer(row: Any, weights: pd.DataFrame, drift: pd.DataFrame, measures: pd.DataFrame | None) -> str:
    paths = weights["mean"].to_numpy().reshape(len(drift), -1)
    drift = drift.assign(first=paths[:, 0], last=paths[:, -1])
    moving = drift[drift["verdict"] == "drifts"].sort_values("log_bayes_factor", ascending=False)
    courses = joined(
        f"{one.feature} from {one.first:.2g} to {one.last:.2g}" for one in moving[:MOST_NAMED].itertuples()
    )
    whose = "Over" if row.observer == ONLY else f"Observer {label_text(row.observer)}: over"
    sentences = [
        f"{whose} {plural(row.n, 'trial')}, {len(moving)} of {plural(len(drift), 'weight')} "
        f"{'drifts' if len(moving) == 1 else 'drift'}"
        + (f"{', most clearly' if len(moving) > MOST_NAMED else ':'} {courses}." if courses else ".")
    ]
    if len(still := drift.loc[drift["verdict"] == "constant", "feature"]):
        sentences.append(
            f"The data favour a constant weight for {joined(still) if len(still) <= MOST_NAMED else len(still)}."
        )
    if len(unsure := drift.loc[drift["verdict"] == "inconclusive", "feature"]):
        sentences.append(f"It is unclear for {joined(unsure) if len(unsure) <= MOST_NAMED else len(unsure)}.")
    if measures is not None:
        first, last = (
            f"{one.dot_product:.2f} ({one.dot_product_low:.2f} to {one.dot_product_high:.2f})"
            for one in measures.iloc[[0, -1]].itertuples()
        )
        sentences.append(f"The dot product with the ideal goes from {first} to {last}.")
    sentences.append(
        f"One trial ahead, the log loss is {row.log_loss:.3f}, against {row.constant_log_loss:.3f} without drift."
    )
    return " ".join(sentences)


def cautions(observers: pd.DataFrame) -> list[str]:
    return [
        f"Observer {label_text(row.observer)}{' is not fitted' * (not row.n)}: " * (row.observer != ONLY) + text
        for row in observers.itertuples()
        for text in dict.fromkeys((row.flag, row.note))
        if text
    ]


def methods(options: dict[str, Any], learned: set[str], has_measures: bool) -> str:
    terms = options["terms"][1:]
    listed = joined(["an intercept", *(terms if len(terms) <= MOST_NAMED + 1 else [plural(len(terms), "term")])])
    scales = dict(zip(STEPS, PRIOR_SCALES, strict=True))
    priors = joined(f"{scales[step]:g} for the step {name}" for step, name in _STEP_NAMES.items() if step in learned)
    fixed = joined(f"{sd:.3g} for {name}" for name, sd in options["step_sd"].items())
    sentences = [
        "We fitted each observer's responses by a logistic regression on "
        f"{listed}, whose weights followed "
        f"Gaussian random walks from trial to trial (Roy et al., 2021), with cuewise {options['version']}",
        "Each feature was the second interval less the first" * options["two_intervals"],
        "Terms for the previous trial did not reach across sessions" * bool(options["history"]),
        f"The first weights had Gaussian priors with an SD of {FIRST_SD:g} per SD of the feature",
        f"Step SDs were fixed at {fixed}" * bool(fixed),
        f"In those units, each weight's step SDs had half-normal priors with scales of {priors}, and were integrated "
        "out by importance sampling" * bool(priors),
        "Given the step SDs, the posterior of the weights was a Laplace approximation, found by Kalman smoothing "
        f"(Durbin & Koopman, 2012). Intervals are {100 * options['confidence']:g}% credible at each trial",
        "A weight was said to drift if the Bayes factor against a constant weight was over 3",
        "The weights were compared with the ideal ones by their normalised dot product (Orhan et al., 2010)"
        * has_measures,
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)
