"""Fits to ordered responses, beside NumPyro on the same posterior."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from peers import samplers
from problems.multilevel import PRIOR_SD
from problems.workloads import subject

from cuewise import BayesianLogisticClassifier, priors
from speed.timing import effective_rate, median, timed

N_CLASSES, N_GROUPS, CUTPOINT_SD = 5, 20, 5.0


def ratings(n_groups):
    """Give `subject`'s stimuli, each row's group, and five simulated ratings."""
    rng, X = np.random.default_rng(0), subject().X
    group = np.arange(len(X)) % max(n_groups, 1)
    effects = rng.normal(0, 0.7, n_groups)[group] if n_groups else 0
    evidence = X @ (0.3 * rng.normal(size=X.shape[1]) / X.std(axis=0)) + effects + rng.logistic(size=len(X))
    return X, group, np.searchsorted([-2, -0.7, 0.7, 2], evidence)


def cuewise(X, group, y, n_groups):
    """Like the peer, this gives a function from a seed to the draws of the weights, cutpoints, effects and their SD."""
    table = pd.DataFrame(X).add_prefix("x")
    options = {"intercept_prior": priors.Normal(CUTPOINT_SD), "ordered": True}
    if n_groups:
        table["group"], options["varying"] = group, [priors.Varying("group", scale=1)]

    def run(seed):
        model = BayesianLogisticClassifier(priors.Normal(PRIOR_SD), **options, random_state=seed).fit(table, y)
        of_groups = [model.varying_draws_["group"][..., 0], model.varying_sd_draws_["group"]] if n_groups else []
        return np.dstack([model.coef_draws_[:, :, 0], model.cutpoint_draws_, *of_groups])

    return run


def numpyro(X, group, y, n_groups, *, centred=False, **settings):
    """NUTS on a density that is written by hand, as the other peers' are."""
    import jax
    import jax.numpy as jnp

    n_features, mean = X.shape[1], X.mean(axis=0)
    n_fixed = n_features + N_CLASSES - 1

    def parts(theta):
        weights, lowest, log_gaps = theta[:n_features], theta[n_features], theta[n_features + 1 : n_fixed]
        cutpoints = lowest + jnp.append(0, jnp.exp(log_gaps).cumsum())
        sd = jnp.exp(theta[-1])
        return weights, cutpoints, log_gaps, theta[n_fixed:-1] * (1 if centred else sd), sd

    def energy(rows, theta):
        weights, cutpoints, log_gaps, effects, sd = parts(theta)
        eta = rows @ weights + (effects[group] if n_groups else 0)
        edges = jnp.concatenate([jnp.array([-50.0]), cutpoints, jnp.array([50.0])])
        of_rows = jax.nn.softplus(eta - edges[y + 1]) + jax.nn.softplus(edges[y] - eta)
        of_gaps = -np.bincount(y)[1:-1] @ jnp.log(-jnp.expm1(-jnp.exp(log_gaps))) - log_gaps.sum()
        of_priors = (weights @ weights / PRIOR_SD**2 + cutpoints @ cutpoints / CUTPOINT_SD**2) / 2
        of_groups = effects @ effects / (2 * sd**2) + (n_groups * centred - 1) * theta[-1] + sd**2 / 2
        return of_rows.sum() + of_gaps + of_priors + (of_groups if n_groups else 0)

    @jax.jit
    @partial(jnp.vectorize, signature="(n)->(m)")
    def natural(theta):
        weights, cutpoints, _, effects, sd = parts(theta)
        return jnp.concatenate([weights, cutpoints + mean @ weights, *([effects, sd[None]] if n_groups else [])])

    run = samplers.nuts(energy, X - mean, n_fixed + (n_groups + 1) * bool(n_groups), **settings)
    natural(run(0))  # which compiles it
    return lambda seed: np.asarray(natural(run(seed)), float)


def ordered():
    for n_groups in (0, N_GROUPS):
        data = (*ratings(n_groups), n_groups)
        ours = cuewise(*data)
        settings = [
            {"dense": dense, "n_chains": 1, "centred": centred}
            for dense in (False, True)
            for centred in {False, bool(n_groups)}
        ]
        peers = [numpyro(*data, **own) for own in settings]
        theirs = max(median(effective_rate(peer, seed) for seed in range(3)) for peer in peers)

        reference, draws = peers[0](0), ours(0)
        gaps = np.abs(draws.mean(axis=(0, 1)) - reference.mean(axis=(0, 1))) / reference.std(axis=(0, 1))
        rate = median(effective_rate(ours, seed) for seed in range(31))
        yield {
            "Groups": n_groups,
            "NumPyro": theirs,
            "cuewise": rate,
            "Ratio": rate / theirs,
            "Largest gap in means, SDs": float(gaps.max()),
        }


def ordered_memory():
    rng = np.random.default_rng(0)
    for n_rows, n_classes in ((10_000, 3), (10_000, 12), (100_000, 12)):
        X = rng.normal(size=(n_rows, 5))
        y = np.linspace(-3, 3, n_classes - 1).searchsorted(X.sum(axis=1) / 2 + rng.logistic(size=n_rows))
        model = BayesianLogisticClassifier(ordered=True, random_state=0)
        row = {"Rows": f"{n_rows:,}", "Classes": n_classes}
        calls = {
            "fit": partial(model.fit, X, y),
            "predict_proba": partial(model.predict_proba, X),
            "loo": partial(model.loo, X, y),
        }
        for name, call in calls.items():
            tracemalloc.start()
            seconds, _ = timed(call)
            row |= {f"`{name}`, s": seconds, f"`{name}`, MB": tracemalloc.get_traced_memory()[1] / 1e6}
            tracemalloc.stop()
        yield row
