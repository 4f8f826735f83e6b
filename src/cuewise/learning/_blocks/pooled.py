"""One block of all observers, fitted together so that they share strength."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cuewise._core import checks
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats
from cuewise._sampling.diagnostics import summarise
from cuewise._table import fixed_order
from cuewise.learning._blocks import measures
from cuewise.learning._blocks.fit import BlockAnalysis, BlockFit, Plan, first_columns
from cuewise.learning._features.trials import Block
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.logistic._model.groupings import SD_DF, USUAL_SD
from cuewise.priors import Varying

FEWEST_OBSERVERS = 3  # two say next to nothing of how observers vary
OBSERVER_SD_PRIOR = f"half-t({SD_DF:g}, {USUAL_SD:g})"


def fit_together(
    blocks: list[Block], ideal: Floats | None, plan: Plan, seed: np.random.SeedSequence
) -> tuple[list[BlockFit], list[dict[str, Any]]]:
    """Give each observer's fit, and the population's rows."""
    rng, names = np.random.default_rng(seed), [*plan.features, *plan.covariates]
    present = [i for i in fixed_order([one.observer for one in blocks]).tolist() if len(blocks[i].response)]
    fits = [BlockFit(first_columns(one) | {"flag": "no trials left"}) for one in blocks]
    response = np.concatenate([np.empty(0, bool), *(blocks[i].response for i in present)])
    if len(present) < FEWEST_OBSERVERS or response.all() or not response.any():
        flag = "too few observers to pool" if len(present) < FEWEST_OBSERVERS else "only one kind of response"
        return [BlockFit(fit.row | {"flag": flag}) for fit in fits], []
    rows = np.vstack([np.column_stack([np.nan_to_num(blocks[i].features), blocks[i].covariates]) for i in present])
    centre = rows.mean(axis=0)  # observers' intercepts vary about the mean stimulus, wherever the features' zero is
    table, group = pd.DataFrame(rows - centre, columns=names), "observer"
    while group in names:
        group += "_"
    table[group] = np.repeat(np.arange(len(present)), [len(blocks[i].response) for i in present])
    varying = Varying(group, slopes=names, correlated=False)
    joint = clone(plan.model).set_params(varying=[varying], random_state=rng, verbose=False)
    with single_threaded_blas():
        warnings = joint._fit(table, response, None)
        for level, i in enumerate(present):
            analysis = BlockAnalysis(blocks[i], plan, rng, (_one_observer(joint, group, level, centre), warnings))
            fits[i] = analysis.run(first_columns(blocks[i]), ideal)
    return fits, _population(joint, group, blocks[0].block, len(present), plan)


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


def _population(joint: BayesianLogisticClassifier, group: str, block: Any, n: int, plan: Plan) -> list[dict[str, Any]]:
    size, levels = len(plan.features), (0.5, *checks.confidence(plan.confidence))
    draws = joint.coef_draws_[:, :, 0, :size]
    band = measures.simultaneous_band(draws.reshape(-1, size), plan.confidence)
    between = np.quantile(joint.varying_sd_draws_[group][..., 1 : 1 + size], levels, axis=(0, 1))
    names = "band_low", "band_high", "observer_sd", "observer_sd_low", "observer_sd_high"
    table = summarise(draws, plan.confidence).assign(**dict(zip(names, [*band, *between], strict=True)))
    labels = ({"block": block, "feature": name, "n_observers": n} for name in plan.features)
    return [own | row for own, row in zip(labels, table.to_dict("records"), strict=True)]
