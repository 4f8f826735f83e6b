"""One block of all observers, fitted together so that they share strength.

The model is a multilevel logistic regression, in which the intercept and each weight vary independently between
observers. Each observer's part of that fit is then analysed as a fit of their own would be.
"""

from copy import copy

import numpy as np
import pandas as pd
from sklearn.base import clone

from cuewise._analysis.fitting import ObserverFit, labelled
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.typing import Floats
from cuewise._sampling.diagnostics import summarise
from cuewise._table import fixed_order
from cuewise.learning._blocks import measures
from cuewise.learning._blocks.data import Block
from cuewise.learning._blocks.fit import (
    BlockAnalysis,
    FitOptions,
    Fitted,
    feature_chains,
    has_both_responses,
    not_fitted,
)
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.logistic._model.groupings import SD_DF, USUAL_SD
from cuewise.priors import Varying

FEWEST_OBSERVERS = 3  # two say next to nothing of how observers vary
OBSERVER_SD_PRIOR = f"half-t({SD_DF:g}, {USUAL_SD:g})"


def fit_together(
    data: tuple[list[Block], Floats | None], fit_options: FitOptions, seed: np.random.SeedSequence
) -> ObserverFit:
    """Analyse `data`, which is each observer's part of one block, and that block's ideal weights.

    The fit has the population's rows, and keeps a fit for each observer.
    """
    blocks, ideal = data
    order = fixed_order([block.observer for block in blocks])
    with_trials = [blocks[place] for place in order if len(blocks[place].response)]
    if len(with_trials) < FEWEST_OBSERVERS:
        return ObserverFit(kept=_not_fitted(blocks, "too few observers to pool"))
    response = np.concatenate([block.response for block in with_trials])
    if not has_both_responses(response):
        return ObserverFit(kept=_not_fitted(blocks, "only one kind of response"))

    names = [*fit_options.features, *fit_options.covariates]
    predictors = np.vstack([block.predictors for block in with_trials])
    centre = predictors.mean(axis=0)  # observers' intercepts vary about the mean stimulus, wherever zero is
    table = pd.DataFrame(predictors - centre, columns=names)
    group = _unused_name("observer", names)
    n_trials = [len(block.response) for block in with_trials]
    table[group] = np.repeat(np.arange(len(with_trials)), n_trials)

    rng = np.random.default_rng(seed)
    varying = Varying(group, slopes=names, correlated=False)
    joint = clone(fit_options.model).set_params(varying=[varying], random_state=rng, verbose=False)
    biases_of_guessers = [block.lapse_bias for block in with_trials if block.lapse_prior]
    if len(biases_of_guessers) >= len(with_trials) / 2:
        joint.set_params(lapse="fit", lapse_bias=float(np.mean(biases_of_guessers)))
    convergence_warning, caution = joint._fit(table, response, None)

    without_trials = [block for block in blocks if not len(block.response)]
    fits = _not_fitted(without_trials, "no trials left")
    for level, block in enumerate(with_trials):
        own_part = Fitted(_one_observer(joint, group, level, centre), convergence_warning, caution)
        fit = BlockAnalysis(block, fit_options, rng, own_part).run(ideal)
        fits.append(labelled(fit, block.labels))
    return ObserverFit({"population": _population(joint, group, len(with_trials), fit_options)}, kept=fits)


def _not_fitted(blocks: list[Block], reason: str) -> list[ObserverFit]:
    return [labelled(not_fitted(block, reason), block.labels) for block in blocks]


def _unused_name(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _one_observer(
    joint: BayesianLogisticClassifier, group: str, level: int, centre: Floats
) -> BayesianLogisticClassifier:
    """Give a fit without groups, whose draws are the population's plus this observer's effects.

    The joint fit's predictors had `centre` subtracted, and this fit's do not.
    """
    effects = joint.varying_draws_[group][:, :, level]  # [chain, draw, term], with the intercept first
    own = copy(joint)
    own.coef_draws_ = joint.coef_draws_ + effects[:, :, None, 1:]
    own.intercept_draws_ = joint.intercept_draws_ + effects[..., :1] - own.coef_draws_ @ centre
    own.coef_ = own.coef_draws_.mean(axis=(0, 1))
    own.intercept_ = own.intercept_draws_.mean(axis=(0, 1))
    own._fitted = joint._fitted | {"coding": None}
    return own


def _population(joint: BayesianLogisticClassifier, group: str, n_observers: int, fit_options: FitOptions) -> list[Row]:
    """Give a row for each feature, with the population's weight and that weight's SD between observers."""
    n_features = len(fit_options.features)
    chains = feature_chains(joint, n_features)
    band_low, band_high = measures.simultaneous_band(chains.reshape(-1, n_features), fit_options.confidence)

    sd_chains = joint.varying_sd_draws_[group][..., 1 : 1 + n_features]  # after the intercept's
    levels = (0.5, *checks.confidence(fit_options.confidence))
    sd, sd_low, sd_high = np.quantile(sd_chains, levels, axis=(0, 1))

    table = summarise(chains, fit_options.confidence).assign(
        band_low=band_low, band_high=band_high, observer_sd=sd, observer_sd_low=sd_low, observer_sd_high=sd_high
    )
    return [
        {"feature": name, "n_observers": n_observers} | row
        for name, row in zip(fit_options.features, table.to_dict("records"), strict=True)
    ]
