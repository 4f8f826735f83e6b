"""Every contender on the same posterior. Each is set up off the clock, and gives a function from seed to draws.

Draws are [chain, draw, coefficient], 4,000 in all. Imports are local, so that a new process loads only what it uses.
Run as a script, this makes one fit from a cold start: ``python samplers.py NAME DATA.npz``.
"""

import sys
from functools import partial

import numpy as np

N_DRAWS, N_WARMUP, N_CHEES_WARMUP = 4000, 300, 100


def cuewise(X, y, scale, **options):
    from cuewise import BayesianLogisticClassifier, priors

    def run(seed):
        prior = None if scale is None else priors.Normal(scale)
        model = BayesianLogisticClassifier(prior, fit_intercept=False, random_state=seed, **options)
        return model.fit(X, y).coef_draws_[:, :, 0]

    return run


def nuts(energy, rows, size, *, dense, n_chains, n_draws=N_DRAWS):
    """One compiled scan of NumPyro's kernel, in float32. One chain pays for one warm-up; four share passes over X."""
    import jax
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc

    def chain(rows, key):
        init, step = hmc(partial(energy, rows), algo="NUTS")
        state = init(jnp.zeros(size), N_WARMUP, dense_mass=dense, rng_key=key)
        path = jax.lax.scan(lambda s, _: ((s := step(s)), s.z), state, length=N_WARMUP + n_draws // n_chains)[1]
        return path[N_WARMUP:]

    def chains(rows, key):
        if n_chains == 1:
            return chain(rows, key)[None]
        return jax.vmap(partial(chain, rows))(jax.random.split(key, n_chains))

    rows = jnp.asarray(rows)
    compiled = jax.jit(chains).lower(rows, jax.random.PRNGKey(0)).compile()
    return lambda seed: np.asarray(compiled(rows, jax.random.PRNGKey(seed)), dtype=float)


def numpyro(X, y, scale, **settings):
    import jax

    def energy(signed, w):
        return jax.nn.softplus(-signed @ w).sum() + w @ w / (2 * scale**2)

    return nuts(energy, X * (2 * y - 1)[:, None], X.shape[1], **settings)


def chees(X, y, scale, *, n_chains):
    """BlackJAX's ChEES-HMC (Hoffman, Radul & Sountsov 2021), with all chains in one compiled program, in float32."""
    import blackjax
    import jax
    import optax

    def program(signed, key):
        def log_posterior(w):
            return jax.nn.log_sigmoid(signed @ w).sum() - w @ w / (2 * scale**2)

        keys = jax.random.split(key, 3)
        adaptation = blackjax.chees_adaptation(
            log_posterior, n_chains, target_acceptance_rate=0.75, mass_matrix_estimation="diagonal"
        )
        near_zero = jax.random.normal(keys[0], (n_chains, X.shape[1])) / 100
        optimiser = optax.adam(learning_rate=0.1, b1=0, b2=0.95)
        (warm, tuned), _ = adaptation.run(keys[1], near_zero, 0.01, optimiser, N_CHEES_WARMUP)
        transition = jax.vmap(blackjax.dynamic_hmc(log_posterior, **tuned).step)

        def iteration(chains, own_keys):
            moved = transition(own_keys, chains)[0]
            return moved, moved.position

        return jax.lax.scan(iteration, warm, jax.random.split(keys[2], (N_DRAWS // n_chains, n_chains)))[1]

    signed = jax.numpy.asarray(X * (2 * y - 1)[:, None])
    compiled = jax.jit(program).lower(signed, jax.random.key(0)).compile()
    return lambda seed: np.asarray(compiled(signed, jax.random.key(seed)), dtype=float).swapaxes(0, 1)


def nutpie(X, y, scale):
    import nutpie
    import pymc

    with pymc.Model() as model:
        w = pymc.Normal("w", 0, scale, shape=X.shape[1])
        pymc.Potential("fit", -pymc.math.log1pexp(-pymc.math.dot(X * (2 * y - 1)[:, None], w)).sum())
    compiled = nutpie.compile_pymc_model(model)
    options = {"draws": N_DRAWS, "tune": N_WARMUP, "chains": 1, "cores": 1, "progress_bar": False, "save_warmup": False}
    return lambda seed: (
        nutpie.sample(compiled, seed=seed + 1, low_rank_modified_mass_matrix=True, **options).posterior["w"].to_numpy()
    )


def polyagamma(X, y, scale):
    """The Gibbs sampler of Polson, Scott & Windle (2013)."""
    from polyagamma import random_polyagamma
    from scipy.linalg import lapack

    pull, prior = X.T @ (y - 0.5), np.eye(X.shape[1]) / scale**2

    def run(seed):
        rng, draws = np.random.default_rng(seed), np.zeros((N_WARMUP + N_DRAWS, X.shape[1]))
        for sweep in range(len(draws)):
            scaled = X * np.sqrt(random_polyagamma(1, X @ draws[sweep - 1], random_state=rng))[:, None]
            root = lapack.dpotrf(scaled.T @ scaled + prior)[0]
            draws[sweep] = lapack.dtrtrs(root, lapack.dtrtrs(root, pull, trans=1)[0] + rng.standard_normal(len(pull)))[
                0
            ]
        return draws[None, N_WARMUP:]

    return run


COLD_STARTS = {
    "cuewise": cuewise,
    "BlackJAX ChEES": partial(chees, n_chains=16),
    "NumPyro": partial(numpyro, dense=True, n_chains=1),
    "nutpie": nutpie,
}

if __name__ == "__main__":
    name, path = sys.argv[1:]
    COLD_STARTS[name](*np.load(path).values())(0)
