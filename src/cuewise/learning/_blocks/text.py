"""A block-by-block result in sentences."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.result import Findings, left_out
from cuewise._core.text import label_text, plural
from cuewise._table import ONLY
from cuewise.learning._blocks.tables import BlockTables
from cuewise.logistic._model.links import LINKS

SAMPLERS = {
    "auto": "Hamiltonian Monte Carlo",
    "hmc": "Hamiltonian Monte Carlo",
    "gibbs": "the Gibbs sampler of Holmes and Held (2006)",
    "laplace": "a Laplace approximation",
}
MOST_NAMED = 5


def favoured(options: dict[str, Any]) -> str:
    return "the second interval" if options["paired_rows"] else f"the response {options['positive']!r}"


def findings(result: BlockTables) -> Findings:
    level = 100 * result.options["confidence"]
    key = [
        f"Positive weights favour {favoured(result.options)}. Intervals are {level:g}% credible. The band holds all of "
        "a block's weights at once with that probability."
    ]
    key += ["Each weight multiplies the feature in the second interval less that in the first."] * result.options[
        "two_intervals"
    ]
    weights, observers = dict(list(result.weights.groupby(["observer", "block"], sort=False))), defaultdict(list)
    doubts = defaultdict(list)
    for row in result.blocks.itertuples():
        names = [
            f"{kind} {label_text(label)}"
            for kind, label in (("observer", row.observer), ("block", row.block))
            if label != ONLY
        ]
        heading, table = ", ".join([*names, f"{row.n:,} trials"]), weights.get((row.observer, row.block))
        found = [f"not fitted ({row.flag})."] if table is None else _block(row, table)
        observers[row.observer].append(" ".join([f"{heading[0].upper()}{heading[1:]}:", *found]))
        for text in filter(
            None, (f"It has no fit ({row.flag}). Check its responses." if table is None else row.flag, row.note)
        ):
            doubts[text].append(", ".join(names) or "the only block")
    cautions = [f"In {'; '.join(places)}: {text}" for text, places in doubts.items()]
    answer = [*_population(result), *_overview(result)] if len(observers) > 1 else observers.popitem()[1]
    return Findings(answer, key, dict(observers), cautions, left_out(result.exclusions))


def _population(result: BlockTables) -> Iterator[str]:
    for block, rows in result.population.groupby("block", sort=False):
        clear = rows[(rows["band_low"] > 0) | (rows["band_high"] < 0)]
        listed = ", ".join(f"{one.feature} {one.mean:+.3g}" for one in clear[:MOST_NAMED].itertuples())
        yield (
            f"In the population{'' if block == ONLY else f', in block {label_text(block)}'}, the band excludes zero "
            f"for {len(clear)} of {len(rows)} weights{f' ({listed})' * (0 < len(clear) <= MOST_NAMED)}."
        )


def _overview(result: BlockTables) -> Iterator[str]:
    rows = result.weights
    counts = ((rows["band_low"] > 0) | (rows["band_high"] < 0)).groupby(rows["feature"], sort=False).sum()
    fits = f"{plural(len(rows) // len(result.features), 'fit')} of {result.blocks['observer'].nunique()} observers"
    listed = ", ".join(f"{name} ({n})" for name, n in counts[counts > 0].nlargest(MOST_NAMED).items())
    yield f"In {fits}, " + (f"the band excludes zero most often for {listed}." if listed else "no band excludes zero.")


def _block(row: Any, weights: pd.DataFrame) -> Iterator[str]:
    clear = weights[(weights["band_low"] > 0) | (weights["band_high"] < 0)]
    largest = clear.loc[clear["mean_per_sd"].abs().nlargest(MOST_NAMED).index]
    named = ", ".join(
        f"{feature} {mean:+.3g}" for feature, mean in zip(largest["feature"], largest["mean"], strict=True)
    )
    yield f"the band excludes zero for {len(clear)} of {len(weights)} weights" + (
        f" ({'largest per SD: ' if len(clear) > MOST_NAMED else ''}{named})." if named else "."
    )
    if np.isfinite(row.dot_product):
        yield (
            f"The dot product with the ideal is {row.dot_product:.2f} "
            f"({row.dot_product_low:.2f} to {row.dot_product_high:.2f})"
        ) + (
            f", where a perfect template would score {row.perfect_dot_product:.2f}."
            if np.isfinite(row.perfect_dot_product)
            else "."
        )
    if np.isfinite(row.percent_correct):
        yield f"{row.percent_correct:.0f}% correct, against {row.predicted_correct:.0f}% predicted."
    if np.isfinite(row.lost_to_direction):
        yield (
            f"Weights too small cost {row.lost_to_size:.0f} percentage points, "
            f"and their direction {row.lost_to_direction:z.0f}."
        )


def methods(result: BlockTables) -> str:
    model, fitted = result.model, result.blocks.dropna(subset="ess")
    predictors = plural(len(result.features), "feature")
    if result.options["two_intervals"]:
        predictors = f"the second interval less the first in {predictors}"
    terms = ", ".join(result.covariates["term"].unique())
    is_pooled = result.options.get("pool", False)
    apart = "to all observers together in each block" if is_pooled else "separately for each observer and block"
    sentences = [
        f"We fitted a Bayesian {LINKS[model.link].adjective} regression of the responses on "
        f"{predictors}{f' (further terms: {terms})' * bool(terms)}, {apart}, "
        f"after Orhan et al. (2010), with cuewise {result.options['version']}.",
        f"The weights had {result.options['prior']}.",
    ]
    if is_pooled:
        law = result.options["observer_sd_prior"]
        sentences.append(
            f"Each weight was Gaussian between observers, with a {law} prior on its SD per SD of the feature."
        )
    for name, value in (("lapse", model.lapse), ("guess", model.guess)):
        if value == "fit":
            sentences.append(f"The lapse rate had a Beta({model.lapse_prior[0]:g}, {model.lapse_prior[1]:g}) prior.")
        elif value:
            sentences.append(f"The {name} rate was fixed at {value:g}.")
    sentences.append(f"We kept {model.n_chains} × {model.n_draws:,} draws from {SAMPLERS[model.sampler]}.")
    if len(fitted):
        sentences.append(
            f"The largest rank R-hat (Vehtari et al., 2021) was {fitted['r_hat'].max():.3f}, and the smallest "
            f"effective sample size {fitted['ess'].min():,.0f}."
        )
    return " ".join(sentences)
