"""Laplace's approximation: independent draws from the Gaussian at the mode, checked by importance sampling."""

import numpy as np
from scipy import special

from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._sampling import loo
from cuewise._sampling.diagnostics import MAX_PARETO_K
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.mode import find_mode
from cuewise._sampling.run import Draws, Run
from cuewise._sampling.target import Target

CHECK_DRAWS = 400  # a hundred passes over the data, and a tail of sixty for the Pareto fit
# These are effective shares of those draws. Pareto k ignores scale, so by itself it would also condemn importance
# ratios that hardly vary. It is consulted only between the two.
_GOOD_EFFICIENCY = 0.9
_LEAST_EFFICIENCY = 0.5


def sample(target: Target, run: Run) -> Draws:
    """Draw from the Gaussian at the target's mode. The statistics say how well it fits."""
    rng = np.random.default_rng(run.seed)
    mode = find_mode(target, tolerance=1e-4)
    gaussian = mode.gaussian

    log_ratios = _log_importance_ratios(target, gaussian, run, rng)
    efficiency = 1 / (special.softmax(log_ratios) ** 2).sum() / CHECK_DRAWS
    stats = {
        "pareto_k": loo.pareto_k(log_ratios.ravel()),
        "importance_efficiency": float(efficiency),
        "other_mode_share": mode.other_share,
    }

    shape = (run.n_chains, run.n_draws, target.size)
    theta = gaussian.centre + rng.standard_normal(shape) @ gaussian.factor.T
    return Draws(theta, stats)


def _log_importance_ratios(target: Target, gaussian: Gaussian, run: Run, rng: np.random.Generator) -> Floats:
    """Give the log of the target's density over the Gaussian's, up to a constant, at draws from the Gaussian."""
    run.progress.total = CHECK_DRAWS
    log_ratios = np.empty((CHECK_DRAWS // CHAINS, CHAINS))
    with target.assisted(run.workers):
        for row in log_ratios:
            u = rng.standard_normal((target.size, CHAINS))
            theta = gaussian.centre[:, None] + gaussian.factor @ u
            gaussian_energy = 0.5 * (u**2).sum(axis=0)
            row[:] = gaussian_energy - target.energy(theta)
            run.progress.update(CHAINS)
    return log_ratios


def convergence_warning(stats: dict[str, float]) -> str | None:
    """Say how the approximation fails, if it does."""
    efficiency = stats["importance_efficiency"]
    pareto_k = stats["pareto_k"]
    if efficiency >= _GOOD_EFFICIENCY:
        return None
    if efficiency >= _LEAST_EFFICIENCY and pareto_k <= MAX_PARETO_K:
        return None
    return (
        f"The Laplace approximation is poor here: importance sampling keeps {efficiency:.0%} of its draws, "
        f"with Pareto k = {pareto_k:.2f}. Do not rely on this fit."
    )
