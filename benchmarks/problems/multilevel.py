"""Simulated problems with varying effects or a learned scale, and cuewise's fit of each.

With groupings, the weights and the predictor at the features' mean are N(0, 2.5²), SDs are half-normal(1), and
correlations are LKJ(2). `ridge` and `horseshoe` have no intercept.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

PRIOR_SD, GLOBAL_SCALE, SLAB = 2.5, 0.002, 2.0


class Problem(NamedTuple):
    features: np.ndarray
    y: np.ndarray
    levels: dict  # by grouping
    n_varying: int = 1  # terms, from the intercept
    correlated: bool = False
    prior: str = "normal"


def responses(eta, rng):
    return (eta + rng.logistic(size=eta.size) > 0).astype(int)


def grouped(seed, n_groups, n_each, means, sds, correlation=0.0):
    rng, level = np.random.default_rng(seed), np.arange(n_groups).repeat(n_each)
    features = rng.standard_normal((level.size, len(means) - 1))
    mixing = np.linalg.cholesky(np.where(np.eye(len(sds)), 1, correlation))
    effects = rng.standard_normal((n_groups, len(sds))) @ mixing.T * sds
    weights = means + np.pad(effects, [(0, 0), (0, len(means) - len(sds))])[level]
    eta = weights[:, 0] + np.vecdot(features, weights[:, 1:])
    return Problem(features, responses(eta, rng), {"group": level}, len(sds), bool(correlation))


def crossed():
    rng, levels = np.random.default_rng(5), {"observer": np.arange(2400) // 60, "item": np.arange(2400) % 60}
    features = rng.standard_normal((2400, 2))
    eta = 0.3 + features @ [0.7, -0.3]
    for level, sd in zip(levels.values(), (0.8, 0.5), strict=True):
        eta += rng.normal(0, sd, level.max() + 1)[level]
    return Problem(features, responses(eta, rng), levels)


def shrunk(seed, shape, prior, weights):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal(shape)
    return Problem(features, responses(features @ weights(rng), rng), {}, prior=prior)


PROBLEMS = {
    "observers": lambda: grouped(1, 20, 300, [0.2, 1, -0.5], [0.5, 0.4, 0.3], 0.4),
    "templates": lambda: grouped(2, 12, 600, np.r_[0, np.linspace(-0.5, 0.5, 20)], np.r_[0.3, np.full(20, 0.15)]),
    "sparse_groups": lambda: grouped(3, 500, 4, [-0.3, 0.8, -0.4], [1]),
    "no_variation": lambda: grouped(4, 30, 100, [0.3, 0.8, -0.4], [0]),
    "crossed": crossed,
    "ridge": lambda: shrunk(6, (300, 1000), "ridge", lambda rng: rng.normal(0, 0.08, 1000)),
    "horseshoe": lambda: shrunk(7, (100, 500), "horseshoe", lambda _: np.pad([3, -3, 2, -2, 1.5], (0, 495))),
}


def cuewise(problem, **options):
    """Give a function from a seed to the fitted model."""
    from cuewise import BayesianLogisticClassifier, priors

    X = pd.DataFrame(problem.features).add_prefix("x").assign(**problem.levels)
    slopes, normal = list(X.columns[: problem.n_varying - 1]), priors.Normal(PRIOR_SD)
    shrinkage = {"ridge": priors.Ridge(1), "horseshoe": priors.Horseshoe(global_scale=GLOBAL_SCALE, slab_scale=SLAB)}
    options |= {"prior": shrinkage.get(problem.prior, normal), "intercept_prior": normal}
    options["varying"] = [
        priors.Varying(name, slopes=slopes, correlated=problem.correlated, scale=1) for name in problem.levels
    ]
    options["fit_intercept"] = bool(problem.levels)
    return lambda seed: BayesianLogisticClassifier(**options, random_state=seed).fit(X, problem.y)


def named_draws(model):
    """Give the draws, each [chain, draw, ...], under the names that the peers use."""
    found = {"weights": model.coef_draws_[:, :, 0]}
    if model.prior_scale_draws_ is not None:
        return found | {"tau": model.prior_scale_draws_}
    found["intercept"] = model.intercept_draws_[..., 0]
    for name, effects in model.varying_draws_.items():
        found |= {f"effects_{name}": effects, f"sd_{name}": model.varying_sd_draws_[name]}
        if model.varying[0].correlated:
            found[f"correlation_{name}"] = model.varying_correlation_draws_[name][
                ..., *np.tril_indices(effects.shape[3], -1)
            ]
    return found


def flattened(draws):
    """Join them as [chain, draw, parameter], in the order of their names."""
    return np.dstack([np.reshape(draws[name], (*draws[name].shape[:2], -1)) for name in sorted(draws)]).astype(float)


def moments(draws):
    """Give each parameter's mean and SD, and their Monte Carlo errors. The SD's comes from the squares' own mixing."""
    from arviz_stats.base import array_stats

    mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    errors = [array_stats.mcse(x, chain_axis=0, draw_axis=1) for x in (draws, (draws - mean) ** 2 / (2 * sd))]
    return np.array([mean, sd, *errors])
