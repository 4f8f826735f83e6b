"""Chains of the Holmes–Held Gibbs sampler, started as in Orhan, Michel & Jacobs (2010)."""

import numpy as np

from cuewise import random
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError
from cuewise._ext.gibbs import Chain
from cuewise._ext.memory import aligned_zeros
from cuewise._sampling.run import Draws, Run, blocks, keep_thinned
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._data.unique_rows import dense_rows
from cuewise.logistic._model.likelihood import Likelihood

DEFAULT_WARMUP = 500  # enough unless the classes are nearly separable, and then the fit warns


def sample(coordinates: Coordinates, likelihood: Likelihood, run: Run) -> Draws:
    _refuse_other_models(coordinates, likelihood)
    weights, n_columns = coordinates.unique_rows.weights, coordinates.prior_rows.shape[1]
    checks.fits_in_memory(
        f"One Gibbs latent variable for each of {weights.sum():,.0f} trials",
        weights.sum() * (3 * n_columns + 2 + 4 * run.n_chains),
        "Use ",
        Option("sampler", "hmc"),
        ", whose cost does not grow with the weights.",
    )
    trials = (
        slice(coordinates.n_rows)
        if (weights == 1).all()
        else np.repeat(np.arange(coordinates.n_rows), weights.astype(int))
    )
    X = aligned_zeros(int(weights.sum()) * n_columns, float).reshape(n_columns, -1).T
    X[:] = coordinates.rows(slice(None))[trials]
    offset, positive = coordinates.offset[trials], coordinates.unique_rows.labels[trials] == 1
    precision = np.ascontiguousarray(dense_rows(coordinates.prior_rows.T @ coordinates.prior_rows, slice(None)))

    chains = []
    for index, seed in enumerate(run.seed.spawn(run.n_chains)):
        for_start, for_sweeps = seed.spawn(2)
        rng, scale = np.random.default_rng(for_start), 5 if index else 1
        variance = rng.uniform(0.5, 1.5, len(X)) if index else np.ones(len(X))
        loc = rng.uniform(0, 1, len(X)) if index else np.zeros(len(X))
        latent = scale * random.truncated_logistic(loc / scale, positive, random_state=rng)
        chains.append(Chain(X, offset, positive, precision, seeding.stream(for_sweeps), latent, variance))

    theta = np.empty((run.n_chains, run.n_draws, n_columns))
    n_warmup = DEFAULT_WARMUP if run.n_warmup is None else run.n_warmup
    run.progress.total = n_warmup + run.n_draws * run.thin
    work = run.n_chains * (len(X) * (n_columns**2 / 8 + 100) + n_columns**3 / 8)
    for total, is_kept in ((n_warmup, False), (run.n_draws * run.thin, True)):
        for span in blocks(total, work, work=5e8):
            block = np.empty((run.n_chains, span.stop - span.start, n_columns))
            run.workers.run(lambda pair: pair[0].advance(pair[1]), zip(chains, block, strict=True))
            if is_kept:
                keep_thinned(block, span, run.thin, theta)
            run.progress.update(block.shape[1])
    return Draws(theta, {"n_warmup": n_warmup})


def _refuse_other_models(coordinates: Coordinates, likelihood: Likelihood) -> None:
    unsupported = {
        "more than two classes": likelihood.n_classes > 2,
        f"the {likelihood.link} link": likelihood.link != "logit",
        "lapses or guesses": likelihood.is_mixed,
        "a StudentT prior": coordinates.inverse_df.any(),
        "sample weights that are not whole numbers": (coordinates.unique_rows.weights % 1).any(),
    }
    if found := [what for what, applies in unsupported.items() if applies]:
        raise OptionError(
            f"The Gibbs sampler cannot fit {' or '.join(found)}. Use ", Option("sampler", "hmc"), ", which can."
        )
