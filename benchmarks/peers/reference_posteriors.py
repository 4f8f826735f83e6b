"""Sample the small workloads at length with NumPyro, for the exactness tests to compare with.

In `make bench`'s environment, ``python -m peers.reference_posteriors`` says how far a new run is from the stored
one, in Monte Carlo standard errors. With ``--write`` it replaces the stored one.
"""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS
from problems.workloads import WORKLOADS

STORED = Path(__file__).parents[2] / "tests" / "logistic" / "reference-posteriors.json"
N_CHAINS, N_DRAWS, N_WARMUP = 4, 25_000, 2000
AXES = {"chain_axis": 0, "draw_axis": 1}


def summarise(X, y, scale):
    signed = jax.numpy.asarray(X * (2 * y - 1)[:, None])
    kernel = NUTS(
        potential_fn=lambda w: jax.nn.softplus(-signed @ w).sum() + w @ w / (2 * scale**2),
        dense_mass=True,
        target_accept_prob=0.9,
    )
    sizes = {"num_warmup": N_WARMUP, "num_samples": N_DRAWS, "num_chains": N_CHAINS}
    sampler = MCMC(kernel, **sizes, chain_method="sequential", progress_bar=False)
    sampler.run(jax.random.PRNGKey(0), init_params=np.zeros((N_CHAINS, X.shape[1])), extra_fields=["diverging"])
    if sampler.get_extra_fields()["diverging"].any():
        raise RuntimeError("A trajectory diverged, so these draws are no reference.")
    draws = np.asarray(sampler.get_samples(group_by_chain=True))
    figures = {"mean": draws.mean(axis=(0, 1)), "sd": draws.std(axis=(0, 1))}
    figures |= {f"q{percent:02d}": np.percentile(draws, percent, axis=(0, 1)) for percent in (5, 50, 95)}
    figures["mcse_mean"] = array_stats.mcse(draws, **AXES, method="mean")
    rounded = {name: [float(f"{x:.6g}") for x in values] for name, values in figures.items()}
    return {"min_ess_bulk": int(array_stats.ess(draws, **AXES).min())} | rounded


if __name__ == "__main__":
    numpyro.enable_x64()
    stored, found = json.loads(STORED.read_text())["workloads"], {}
    for name, old in stored.items():
        found[name] = new = summarise(*WORKLOADS[name]())
        z = np.subtract(new["mean"], old["mean"]) / np.hypot(new["mcse_mean"], old["mcse_mean"])
        print(f"{name}: the largest |z| of {z.size} means is {np.abs(z).max():.2f}", flush=True)
    if "--write" in sys.argv:
        method = f"NumPyro {numpyro.__version__} NUTS, dense mass matrix, float64, no divergences"
        STORED.write_text(json.dumps({"method": method, "workloads": found}) + "\n")
