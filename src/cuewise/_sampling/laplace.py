"""Independent draws from the Gaussian at the mode, checked by importance sampling."""

import numpy as np
from scipy import special

from cuewise.logistic._mode import find_mode
from cuewise.logistic._run import Run, Sample
from cuewise.logistic._target import Target
from cuewise.logistic._tiles import LANES

CHECK_DRAWS = 400  # each four of them cost a pass over the data


def sample(target: Target, run: Run) -> Sample:
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(run.seed)
    (centre, factor), _, other_share = find_mode(target, tolerance=1e-4)

    run.progress.total = CHECK_DRAWS
    log_ratios = np.empty((CHECK_DRAWS // LANES, LANES))
    with target.assisted():
        for out in log_ratios:
            u = rng.standard_normal((target.size, LANES))
            out[:] = 0.5 * (u**2).sum(axis=0) - target.energy(centre[:, None] + factor @ u)
            run.progress.update(LANES)
    with np.errstate(all="ignore"):  # ratios that are all equal, or all but one zero, have no tail to fit
        _, pareto_k = array_stats.psislw(-log_ratios.ravel())  # psislw negates its input
    efficiency = 1 / (special.softmax(log_ratios) ** 2).sum() / CHECK_DRAWS

    theta = centre + rng.standard_normal((run.n_chains, run.n_draws, target.size)) @ factor.T
    return Sample(
        theta,
        {"pareto_k": float(pareto_k), "importance_efficiency": float(efficiency), "other_mode_share": other_share},
    )
