"""Chains of the Holmes–Held Gibbs sampler, started as in Orhan, Michel & Jacobs (2010).

Each trial has a latent variable z = x·w + ε, and the response is whether z > 0. The logistic noise ε is a Gaussian
whose variance λ is itself random. A sweep draws w, z and λ in turn.
"""

import numpy as np

from cuewise import random
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext.gibbs import Chain
from cuewise._ext.memory import aligned_zeros
from cuewise._sampling.run import Draws, Run, blocks, keep_thinned
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._data.unique_rows import dense_rows
from cuewise.logistic._model.likelihood import Likelihood

DEFAULT_WARMUP = 500  # enough unless the classes are nearly separable, and then the fit warns
_DISPERSED_SCALE = 5  # of the logistic from which all chains but the first start their latent variables


def sample(coordinates: Coordinates, likelihood: Likelihood, run: Run) -> Draws:
    """Give draws of φ, as [chain, draw, direction]."""
    _refuse_other_models(coordinates, likelihood)
    n_trials = coordinates.unique_rows.weights.sum()
    n_columns = coordinates.prior_rows.shape[1]
    checks.fits_in_memory(
        f"One Gibbs latent variable for each of {n_trials:,.0f} trials",
        n_trials * (3 * n_columns + 2 + 4 * run.n_chains),
        "Use ",
        Option("sampler", "hmc"),
        ", whose cost does not grow with the weights.",
    )
    chains = _start_chains(coordinates, run)

    n_warmup = DEFAULT_WARMUP if run.n_warmup is None else run.n_warmup
    n_after_warmup = run.n_draws * run.thin
    run.progress.total = n_warmup + n_after_warmup
    work_per_sweep = run.n_chains * (int(n_trials) * (n_columns**2 / 8 + 100) + n_columns**3 / 8)

    def advance(sweeps: slice) -> Floats:
        """Make these sweeps in every chain, and give φ after each, as [chain, sweep, direction]."""
        block = np.empty((run.n_chains, sweeps.stop - sweeps.start, n_columns))
        run.workers.run(lambda index: chains[index].advance(block[index]), range(run.n_chains))
        run.progress.update(block.shape[1])
        return block

    theta = np.empty((run.n_chains, run.n_draws, n_columns))
    for sweeps in blocks(n_warmup, work_per_sweep, work=5e8):
        advance(sweeps)
    for sweeps in blocks(n_after_warmup, work_per_sweep, work=5e8):
        keep_thinned(advance(sweeps), sweeps, run.thin, theta)
    return Draws(theta, {"n_warmup": n_warmup})


def _start_chains(coordinates: Coordinates, run: Run) -> list[Chain]:
    counts = coordinates.unique_rows.weights
    n_columns = coordinates.prior_rows.shape[1]

    # Every trial has its own latent variable, so rows that were merged are repeated again.
    row_of_trial: slice | Ints
    if (counts == 1).all():
        row_of_trial = slice(coordinates.n_rows)
    else:
        row_of_trial = np.repeat(np.arange(coordinates.n_rows), counts.astype(int))
    X = aligned_zeros(int(counts.sum()) * n_columns, float).reshape(n_columns, -1).T  # stored column by column
    X[:] = coordinates.rows(slice(None))[row_of_trial]
    offset = coordinates.offset[row_of_trial]
    is_positive = coordinates.unique_rows.labels[row_of_trial] == 1

    prior_precision = coordinates.prior_rows.T @ coordinates.prior_rows
    prior_precision = np.ascontiguousarray(dense_rows(prior_precision, slice(None)))

    chains = []
    for index, seed in enumerate(run.seed.spawn(run.n_chains)):
        start_seed, sweeps_seed = seed.spawn(2)
        latent, variance = _starting_values(is_positive, np.random.default_rng(start_seed), is_dispersed=index > 0)
        chains.append(Chain(X, offset, is_positive, prior_precision, seeding.stream(sweeps_seed), latent, variance))
    return chains


def _starting_values(is_positive: Bools, rng: np.random.Generator, *, is_dispersed: bool) -> tuple[Floats, Floats]:
    """Give each trial's first latent variable z, on the side of zero that its response demands, and variance λ."""
    n_trials = len(is_positive)
    if is_dispersed:
        variance = rng.uniform(0.5, 1.5, n_trials)
        location = rng.uniform(0, 1, n_trials)
        scale = _DISPERSED_SCALE
    else:
        variance = np.ones(n_trials)
        location = np.zeros(n_trials)
        scale = 1
    latent = scale * random.truncated_logistic(location / scale, is_positive, random_state=rng)
    return latent, variance


def _refuse_other_models(coordinates: Coordinates, likelihood: Likelihood) -> None:
    limitations = {
        "more than two classes": likelihood.n_classes > 2,
        f"the {likelihood.link} link": likelihood.link != "logit",
        "lapses or guesses": likelihood.is_mixed,
        "a StudentT prior": coordinates.inverse_df.any(),
        "sample weights that are not whole numbers": (coordinates.unique_rows.weights % 1).any(),
    }
    unsupported = [what for what, applies in limitations.items() if applies]
    if unsupported:
        raise OptionError(
            f"The Gibbs sampler cannot fit {' or '.join(unsupported)}. Use ", Option("sampler", "hmc"), ", which can."
        )
