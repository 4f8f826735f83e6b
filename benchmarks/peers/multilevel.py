"""NumPyro on the multilevel problems. It compiles off the clock, and gives a function from seed to draws.

Run as a script, this writes the long runs that tests/logistic/test_multilevel.py holds cuewise to.
"""

import sys
from pathlib import Path

import numpy as np
from problems.multilevel import GLOBAL_SCALE, PRIOR_SD, PROBLEMS, SLAB, flattened, moments

REFERENCES = Path(__file__).parents[2] / "tests" / "logistic" / "multilevel-references"


def varying_terms(problem):
    return np.column_stack([np.ones(len(problem.y)), problem.features])[:, : problem.n_varying]


def numpyro_model(problem, centred):
    import jax.numpy as jnp
    from numpyro import deterministic, factor, sample
    from numpyro import distributions as law

    X, q, p = jnp.asarray(problem.features), problem.n_varying, problem.features.shape[1]
    if problem.prior == "normal":
        weights = sample("weights", law.Normal(0, PRIOR_SD).expand([p]))
        eta = deterministic("intercept", sample("_middle", law.Normal(0, PRIOR_SD)) - X.mean(axis=0) @ weights)
    else:
        eta, sd = 0, sample("tau", law.HalfNormal() if problem.prior == "ridge" else law.HalfCauchy(GLOBAL_SCALE))
        if problem.prior == "horseshoe":
            sd = ((sd * sample("_lambda", law.HalfCauchy(1.0).expand([p]))) ** -2 + SLAB**-2) ** -0.5
        weights = deterministic("weights", sd * sample("_v", law.Normal().expand([p])))
    for name, level in problem.levels.items():
        n, sd = int(level.max()) + 1, sample(f"sd_{name}", law.HalfNormal().expand([q]))
        if problem.correlated:
            root = sample(f"_root_{name}", law.LKJCholesky(q, 2))
            deterministic(f"correlation_{name}", (root @ root.T)[np.tril_indices(q, -1)])
            root = sd[:, None] * root
        if centred:
            one = (
                law.MultivariateNormal(jnp.zeros(q), scale_tril=root)
                if problem.correlated
                else law.Normal(0, sd).to_event()
            )
            effects = sample(f"effects_{name}", one.expand([n]))
        else:
            v = sample(f"_v_{name}", law.Normal().expand([n, q]))
            effects = deterministic(f"effects_{name}", v @ root.T if problem.correlated else v * sd)
        eta += (effects[level] * varying_terms(problem)).sum(axis=1)
    factor("_fit", law.Bernoulli(logits=eta + X @ weights).log_prob(problem.y).sum())


def numpyro(problem, centred, n_draws=4000, n_warmup=500, **options):
    """One compiled scan of NUTS: one chain, so one warm-up."""
    import jax
    from numpyro.infer import NUTS
    from numpyro.infer.util import constrain_fn

    def model():
        numpyro_model(problem, centred)

    def chain(key):
        nuts = NUTS(model, **options)
        first = nuts.init(key, n_warmup, model_args=())
        path = jax.lax.scan(lambda s, _: ((s := nuts.sample(s, (), {})), s.z), first, length=n_warmup + n_draws)[1]
        return jax.vmap(lambda z: constrain_fn(model, (), {}, z, return_deterministic=True))(path)

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
    return lambda seed: {
        name: np.asarray(draws)[None, n_warmup:]
        for name, draws in compiled(jax.random.key(seed)).items()
        if name[0] != "_"
    }


def write_reference(name):
    from arviz_stats.base import array_stats

    n_draws = 6000 if name == "ridge" else 12_000
    run = numpyro(PROBLEMS[name](), False, n_draws, 1000, target_accept_prob=0.95 if name == "horseshoe" else 0.85)
    draws = np.vstack([flattened(run(seed)) for seed in range(2)])
    REFERENCES.mkdir(exist_ok=True)
    np.save(REFERENCES / name, moments(draws).astype(np.float32))
    print(name, "largest R-hat", array_stats.rhat(draws, chain_axis=0, draw_axis=1).max(), flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or PROBLEMS:
        write_reference(name)
