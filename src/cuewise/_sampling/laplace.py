"""Independent draws from the Gaussian at the mode, checked by importance sampling."""

import numpy as np
from scipy import special

from cuewise._ext.density import CHAINS
from cuewise._sampling import loo
from cuewise._sampling.diagnostics import MAX_PARETO_K
from cuewise._sampling.mode import find_mode
from cuewise._sampling.run import Draws, Run
from cuewise._sampling.target import Target

CHECK_DRAWS = 400  # a hundred passes over the data, and a tail of sixty for the Pareto fit


def sample(target: Target, run: Run) -> Draws:
    rng = np.random.default_rng(run.seed)
    (centre, factor, _), _, other_share = find_mode(target, tolerance=1e-4)

    run.progress.total = CHECK_DRAWS
    log_ratios = np.empty((CHECK_DRAWS // CHAINS, CHAINS))
    with target.assisted(run.workers):
        for out in log_ratios:
            u = rng.standard_normal((target.size, CHAINS))
            out[:] = 0.5 * (u**2).sum(axis=0) - target.energy(centre[:, None] + factor @ u)
            run.progress.update(CHAINS)
    pareto_k = loo.pareto_k(log_ratios.ravel())
    efficiency = 1 / (special.softmax(log_ratios) ** 2).sum() / CHECK_DRAWS

    theta = centre + rng.standard_normal((run.n_chains, run.n_draws, target.size)) @ factor.T
    return Draws(
        theta,
        {"pareto_k": float(pareto_k), "importance_efficiency": float(efficiency), "other_mode_share": other_share},
    )


def convergence_warning(stats: dict[str, float]) -> str | None:
    """Say how the approximation fails, if it does."""
    efficiency, pareto_k = stats["importance_efficiency"], stats["pareto_k"]
    # Pareto k ignores scale, so by itself it also condemns ratios that hardly vary.
    if efficiency >= 0.9 or (efficiency >= 0.5 and pareto_k <= MAX_PARETO_K):
        return None
    return (
        f"The Laplace approximation is poor here: importance sampling keeps {efficiency:.0%} of its draws, "
        f"with Pareto k = {pareto_k:.2f}. Do not rely on this fit."
    )
