"""One block of all observers, fitted together so that they share strength."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cuewise._analysis.fitting import ObserverFit, labelled
from cuewise._core import checks
from cuewise._core.typing import Floats
from cuewise._sampling.diagnostics import summarise
from cuewise._table import fixed_order
from cuewise.learning._blocks import measures
from cuewise.learning._blocks.data import Block
from cuewise.learning._blocks.fit import BlockAnalysis, FitOptions, not_fitted
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.logistic._model.groupings import SD_DF, USUAL_SD
from cuewise.priors import Varying

FEWEST_OBSERVERS = 3  # two say next to nothing of how observers vary
OBSERVER_SD_PRIOR = f"half-t({SD_DF:g}, {USUAL_SD:g})"


def fit_together(
    data: tuple[list[Block], Floats | None], fit_options: FitOptions, seed: np.random.SeedSequence
) -> ObserverFit:
    """`data` is each observer's part of one block, and its ideal weights.

    The fit has the population's rows, and keeps a fit for each observer.
    """
    blocks, ideal = data
    in_fixed_order = [blocks[place] for place in fixed_order([one.observer for one in blocks])]
    present = [one for one in in_fixed_order if len(one.response)]
    response = np.concatenate([np.empty(0, bool), *(one.response for one in present)])
    if len(present) < FEWEST_OBSERVERS or response.all() or not response.any():
        reason = "too few observers to pool" if len(present) < FEWEST_OBSERVERS else "only one kind of response"
        return ObserverFit(kept=[labelled(not_fitted(one, reason), one.labels) for one in blocks])

    names = [*fit_options.features, *fit_options.covariates]
    predictors = np.vstack([one.predictors for one in present])
    centre = predictors.mean(axis=0)  # observers' intercepts vary about the mean stimulus, wherever zero is
    table = pd.DataFrame(predictors - centre, columns=names)
    group = "observer"
    while group in names:
        group += "_"
    table[group] = np.repeat(np.arange(len(present)), [len(one.response) for one in present])

    rng = np.random.default_rng(seed)
    varying = Varying(group, slopes=names, correlated=False)
    joint = clone(fit_options.model).set_params(varying=[varying], random_state=rng, verbose=False)
    warnings = joint._fit(table, response, None)
    fits = [labelled(not_fitted(one, "no trials left"), one.labels) for one in blocks if not len(one.response)]
    for level, one in enumerate(present):
        analysis = BlockAnalysis(one, fit_options, rng, (_one_observer(joint, group, level, centre), warnings))
        fits.append(labelled(analysis.run(ideal), one.labels))
    return ObserverFit({"population": _population(joint, group, len(present), fit_options)}, kept=fits)


def _one_observer(
    joint: BayesianLogisticClassifier, group: str, level: int, centre: Floats
) -> BayesianLogisticClassifier:
    """Give a plain fit whose draws are the population's plus this observer's effects."""
    own, effects = copy(joint), joint.varying_draws_[group][:, :, level]
    own.coef_draws_ = joint.coef_draws_ + effects[:, :, None, 1:]
    own.intercept_draws_ = joint.intercept_draws_ + effects[..., :1] - own.coef_draws_ @ centre
    own.coef_, own.intercept_ = own.coef_draws_.mean(axis=(0, 1)), own.intercept_draws_.mean(axis=(0, 1))
    own._fitted = joint._fitted | {"coding": None}
    return own


def _population(joint: BayesianLogisticClassifier, group: str, n: int, fit_options: FitOptions) -> list[dict[str, Any]]:
    size, levels = len(fit_options.features), (0.5, *checks.confidence(fit_options.confidence))
    draws = joint.coef_draws_[:, :, 0, :size]
    band = measures.simultaneous_band(draws.reshape(-1, size), fit_options.confidence)
    between = np.quantile(joint.varying_sd_draws_[group][..., 1 : 1 + size], levels, axis=(0, 1))
    names = "band_low", "band_high", "observer_sd", "observer_sd_low", "observer_sd_high"
    table = summarise(draws, fit_options.confidence).assign(**dict(zip(names, [*band, *between], strict=True)))
    labels = ({"feature": name, "n_observers": n} for name in fit_options.features)
    return [own | row for own, row in zip(labels, table.to_dict("records"), strict=True)]
