"""What each group's own trials say of one of its weights, to set beside the pooled estimate."""

from typing import Any

import numpy as np

from cuewise._core.typing import Floats
from cuewise.logistic._inference.fitted import InferenceMixin

_PRIOR_SD = 2.5  # per SD of the term: a weak prior, which keeps a separable group finite


def pooled_and_alone(
    model: InferenceMixin, X: Any, y: Any, sample_weight: Any, n_trials: Any, group: Any, term: str
) -> tuple[Floats, Floats, Floats]:
    """Give the population's draws, each level's as [draw, level], and each level's peak with no pooling.

    For that peak, everything but the level's own effects is held at its posterior mean.
    """
    design, everything = model._read(X), model._effects()
    responses = model._responses(X, y, sample_weight, n_trials)
    used, labels, weights, digest = responses.unique_rows(design.keys())
    if digest != model._fitted["digest"]:
        raise ValueError("This figure needs the X, y, sample_weight and n_trials that were given to fit.")
    predictive = model._predictive()
    rest = design.features[used] @ predictive.coef.mean(axis=(0, 1))[0] + predictive.intercept.mean()
    for one, rows in zip(everything, design.groups, strict=True):
        if one.name == group:
            effects, level, z = one, rows.level[used], rows.values[used]
        else:
            rest += np.vecdot(one.draws.mean(axis=(0, 1))[rows.level[used]], rows.values[used])

    def by_level(values: Floats) -> Floats:
        total = np.zeros((len(effects.levels), *values.shape[1:]))
        np.add.at(total, level, values)
        return total

    likelihood, lapse, chosen = predictive.likelihood, predictive.lapse.mean(), (np.arange(labels.size), labels)
    alone, spread = effects.draws.mean(axis=(0, 1)), z.std(axis=0)
    prior = np.diag((np.where(spread > 0, spread, 1) / _PRIOR_SD) ** 2)
    for _ in range(30):  # half steps of Fisher's scoring
        eta = (rest + np.vecdot(alone[level], z))[:, None]
        p = np.maximum(np.exp(likelihood.log_probabilities(eta, lapse)[chosen]), 1e-300)
        pull = by_level(z * (weights * likelihood.jacobian(eta, lapse)[chosen][:, 0] / p)[:, None]) - alone @ prior
        bend = weights * likelihood.curvature(eta, labels, lapse)[:, 0, 0]
        information = np.stack([by_level(z * (bend * column)[:, None]) for column in z.T], axis=1) + prior
        alone = alone + np.linalg.solve(information, pull[..., None])[..., 0] / 2

    position, fixed = effects.terms.index(term), np.column_stack([np.ones(labels.size), design.features[used]])
    weights_drawn = np.column_stack([predictive.intercept.ravel(), predictive.coef.reshape(predictive.lapse.size, -1)])
    shared = weights_drawn @ _in_terms_of(z, fixed)[position]
    pooled = shared[:, None] + effects.draws[..., position].reshape(shared.size, -1)
    return shared, pooled, shared.mean() + alone[:, position]


def _in_terms_of(z: Floats, fixed: Floats) -> Floats:
    """Give each population column's weights on the varying terms, which a formula may have coded in another way."""
    both = np.hstack([z, fixed])
    sizes = np.maximum(np.linalg.norm(both, axis=0), 1e-300)
    is_new = np.zeros(sizes.size, bool)
    is_new[: min(both.shape)] = np.abs(np.diagonal(np.linalg.qr(both / sizes, mode="r"))) > 1e-9
    is_new[: z.shape[1]] = True
    return np.linalg.lstsq((both / sizes)[:, is_new], fixed)[0][: z.shape[1]] / sizes[: z.shape[1], None]
