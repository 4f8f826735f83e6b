"""What a fit to ordered responses leaves unexplained: its deviance, and how each block differs from it.

Both use one scoring step in place of a further fit.
"""

import numpy as np
from scipy.special import xlogy

from cuewise._analysis.block_effects import BlockEffects
from cuewise._core.typing import Floats, Ints
from cuewise.psychometric._ordered.counts import summed_by
from cuewise.psychometric._ordered.model import TINY, Expansion

N_SIMULATIONS = 399
_LEAST_INFORMATION = 1e-3  # which a block is given on a parameter that its trials do not bear on


def goodness_of_fit(expansion: Expansion, counts: Floats, bins: Ints, rng: np.random.Generator) -> tuple[float, float]:
    """Give the deviance over bins of cells, and its p-value among those of counts that are simulated from the fit."""
    trials = counts.sum(axis=1, keepdims=True)
    observed = summed_by(bins, counts)
    n = observed.sum(axis=1)
    p = summed_by(bins, trials * expansion.p) / n[:, None] + TINY
    binned = Expansion(p, summed_by(bins, trials * expansion.slopes) / n[:, None])

    simulated = rng.multinomial(np.round(n).astype(int), p / p.sum(axis=1, keepdims=True), (N_SIMULATIONS, n.size))
    data_sets = np.concatenate([observed[None], simulated], dtype=float)
    deviances = 2 * xlogy(data_sets, data_sets / (n[:, None] * p)).sum(axis=(1, 2))
    # The score statistic is what a refit would take off each deviance.
    scores = binned.score(data_sets)
    refitted = deviances - np.vecdot(scores @ np.linalg.pinv(binned.information(n), hermitian=True), scores)
    return float(deviances[0]), float(np.mean(refitted >= refitted[0] - 1e-9))


def block_steps(expansion: Expansion, counts: Floats) -> Floats:
    """Give how each block would move each parameter, as [estimate or precision, parameter, block].

    `counts` is [block, cell, response]. A block with no trials has no precision.
    """
    trials = counts.sum(axis=2)
    by_cell = np.einsum("icr,jcr->cij", expansion.slopes / expansion.p, expansion.slopes)
    ridge = _LEAST_INFORMATION * np.eye(len(expansion.slopes))
    covariance = np.linalg.inv(np.tensordot(trials, by_cell, 1) + ridge)
    estimates = (covariance @ expansion.score(counts)[..., None])[..., 0]
    precisions = trials.any(axis=1, keepdims=True) / covariance.diagonal(axis1=1, axis2=2)
    return np.array([estimates.T, precisions.T])


def effects_on(parameter: int, steps: list[Floats | None], n_blocks: int) -> BlockEffects:
    """Gather one parameter of each condition's `block_steps`. A condition that has no fit is None."""
    found = np.zeros((2, n_blocks, len(steps)))
    for condition, own in enumerate(steps):
        if own is not None:
            found[:, :, condition] = own[:, parameter]
    return BlockEffects(*found)
