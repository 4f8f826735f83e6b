"""A block-by-block result in sentences."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis import references
from cuewise._analysis.notes import place_name
from cuewise._analysis.text import Findings, Methods, left_out
from cuewise._core.text import capitalised, label_text, plural
from cuewise._table import ONLY
from cuewise.learning._blocks.tables import BlockTables
from cuewise.learning._features.text import MOST_NAMED, guesses_in_words, what_weights_favour
from cuewise.logistic._model.links import LINKS

_SAMPLERS = {
    "auto": "Hamiltonian Monte Carlo",
    "hmc": "Hamiltonian Monte Carlo",
    "gibbs": "the Gibbs sampler of Holmes and Held (2006)",
    "laplace": "a Laplace approximation",
}


def findings(result: BlockTables) -> Findings:
    options = result.options
    key = [
        f"{what_weights_favour(options)} Intervals are {100 * options['confidence']:g}% credible. The band holds all "
        "of a block's weights at once with that probability."
    ]
    if options["two_intervals"]:
        key.append("Each weight multiplies the feature in the second interval less that in the first.")

    weights_of = dict(list(result.weights.groupby(["observer", "block"], sort=False)))
    is_rate = (result.covariates["term"] == "lapse") & ("lapse" not in options["covariates"])  # a user's own term
    lapses = result.covariates[is_rate]
    lapse_of = {(lapse.observer, lapse.block): lapse.mean for lapse in lapses.itertuples()}
    by_observer = defaultdict(list)
    for row in result.blocks.itertuples():
        place = row.observer, row.block
        text = _block(row, weights_of.get(place))
        if place in lapse_of:
            text += " " + guesses_in_words(lapse_of[place], getattr(row, "lapse_bias", np.nan))
        by_observer[row.observer].append(text)
    if len(by_observer) > 1:
        answer = [*_population(result), _overview(result)]
    else:
        _, answer = by_observer.popitem()
    return Findings(answer, key, dict(by_observer), result._cautions(), left_out(result.exclusions))


def _excludes_zero(weights: pd.DataFrame) -> pd.Series:
    return (weights["band_low"] > 0) | (weights["band_high"] < 0)


def _listed(weights: pd.DataFrame) -> str:
    return ", ".join(f"{row.feature} {row.mean:+.3g}" for row in weights.itertuples())


def _population(result: BlockTables) -> list[str]:
    lines = []
    for block, weights in result.population.groupby("block", sort=False):
        clear = weights[_excludes_zero(weights)]
        where = "" if block == ONLY else f", in block {label_text(block)}"
        which = f" ({_listed(clear)})" if 0 < len(clear) <= MOST_NAMED else ""
        lines.append(
            f"In the population{where}, the band excludes zero for {len(clear)} of {len(weights)} weights{which}."
        )
    return lines


def _overview(result: BlockTables) -> str:
    weights = result.weights
    counts = _excludes_zero(weights).groupby(weights["feature"], sort=False).sum()
    commonest = ", ".join(f"{name} ({n})" for name, n in counts[counts > 0].nlargest(MOST_NAMED).items())
    found = f"the band excludes zero most often for {commonest}" if commonest else "no band excludes zero"
    n_fits, n_observers = len(weights) // len(result.features), result.blocks["observer"].nunique()
    return f"In {plural(n_fits, 'fit')} of {n_observers} observers, {found}."


def _block(row: Any, weights: pd.DataFrame | None) -> str:
    """Word one row of `blocks`, with its weights if it has a fit."""
    place = place_name({"observer": row.observer, "block": row.block})
    heading = capitalised(f"{place}, {row.n:,} trials" if place else f"{row.n:,} trials")
    if weights is None:
        return f"{heading}: not fitted ({row.flag})."

    clear = weights[_excludes_zero(weights)]
    largest = _listed(clear.loc[clear["mean_per_sd"].abs().nlargest(MOST_NAMED).index])
    if len(clear) > MOST_NAMED:
        largest = f"largest per SD: {largest}"
    which = f" ({largest})" if largest else ""
    sentences = [f"{heading}: the band excludes zero for {len(clear)} of {len(weights)} weights{which}."]
    if np.isfinite(row.dot_product):
        found = f"{row.dot_product:.2f} ({row.dot_product_low:.2f} to {row.dot_product_high:.2f})"
        if np.isfinite(row.perfect_dot_product):
            found += f", where a perfect template would score {row.perfect_dot_product:.2f}"
        sentences.append(f"The dot product with the ideal is {found}.")
    if np.isfinite(row.percent_correct):
        sentences.append(f"{row.percent_correct:.0f}% correct, against {row.predicted_correct:.0f}% predicted.")
    if np.isfinite(row.lost_to_direction):
        sentences.append(
            f"Weights too small cost {row.lost_to_size:.0f} percentage points, "
            f"and their direction {row.lost_to_direction:z.0f}."
        )
    return " ".join(sentences)


def methods(result: BlockTables) -> Methods:
    text, model, options = Methods(), result.model, result.options
    predictors = plural(len(result.features), "feature")
    if options["two_intervals"]:
        predictors = f"the second interval less the first in {predictors}"
    if terms := ", ".join(result.covariates["term"].unique()):
        predictors += f" (further terms: {terms})"
    how = "to all observers together in each block" if options["pool"] else "separately for each observer and block"
    kind = "cumulative " * bool(model.ordered) + LINKS[model.link].adjective
    text.add(
        f"We fitted a Bayesian {kind} regression of the responses on {predictors}, {how}, "
        f"after Orhan et al. (2010), with cuewise {options['version']}.",
        citing=[references.ORHAN_2010],
    )
    if options["history"]:
        text.add("Features for earlier trials did not reach across sessions or missed trials.")
    text.add(f"The weights had {options['prior']}.")
    if options["pool"]:
        prior = options["observer_sd_prior"]
        text.add(f"Each weight was Gaussian between observers, with a {prior} prior on its SD per SD of the feature.")
    if model.lapse == "fit":
        text.add(f"The lapse rate had a Beta({model.lapse_prior[0]:g}, {model.lapse_prior[1]:g}) prior.")
    elif model.lapse:
        text.add(f"The lapse rate was fixed at {model.lapse:g}.")
    if options["n_guessing"]:
        text.add(f"A lapse rate was fitted for the {plural(options['n_guessing'], 'observer')} who seemed to guess.")
    if "lapse_bias" in result.blocks:
        text.add("Their guesses could favour one response, at a rate that was held at its posterior mean.")
    if model.guess:
        text.add(f"The guess rate was fixed at {model.guess:g}.")
    text.add(
        f"We kept {model.n_chains} × {model.n_draws:,} draws from {_SAMPLERS[model.sampler]}.",
        citing=[references.HOLMES_2006] if model.sampler == "gibbs" else [],
    )
    fitted = result.blocks.dropna(subset="ess")
    if len(fitted):
        text.add(
            f"The largest rank R-hat (Vehtari et al., 2021) was {fitted['r_hat'].max():.3f}, and the smallest "
            f"effective sample size {fitted['ess'].min():,.0f}.",
            citing=[references.VEHTARI_2021],
        )
    return text
