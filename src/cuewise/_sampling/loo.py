"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman & Gabry, 2017)."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from cuewise._core.storage import Stored
from cuewise._core.typing import Floats
from cuewise._sampling.diagnostics import MAX_PARETO_K, batch_ess


@dataclass(eq=False)
class LooResult(Stored, home="cuewise.logistic"):
    """How well a fit predicts each trial when that trial is left out.

    Attributes
    ----------
    elpd, se : float
        The expected log predictive density, summed over trials, and its standard error. Higher is better.
    p_loo : float
        The effective number of parameters.
    pointwise : DataFrame
        `elpd`, `p_loo` and `pareto_k` for one trial of each row, and the row's `weight`.
    note : str
        For a model with varying effects, a reminder of what was left out.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame = field(repr=False)
    note: str = ""


def leave_one_out(log_likelihoods: Iterable[Floats], weights: Floats, n_chains: int) -> LooResult:
    """Take blocks of [row, draw]. A row of weight w is w trials, of which one is left out at a time."""
    from arviz_stats.base import array_stats

    rows = []
    for block in log_likelihoods:
        fits = special.logsumexp(block, axis=1, b=1 / block.shape[1])
        # The relative efficiency only sets the length of the smoothed tail, so a rough one will do.
        ess = batch_ess(np.exp(block.T - fits).reshape(n_chains, -1, len(block)))
        for log_likelihood, fitted, r_eff in zip(block, fits, np.maximum(ess / block.shape[1], 0.05), strict=True):
            if np.ptp(log_likelihood) < 1e-9:  # the row has no influence, and its ratios no tail to fit
                rows.append((fitted, 0.0, 0.0))
                continue
            with np.errstate(all="ignore"):
                log_weights, pareto_k = array_stats.psislw(log_likelihood, r_eff=r_eff)
            if np.isnan(log_weights).any():  # the tail's ratios are tied in rounding, and need no smoothing
                log_weights = special.log_softmax(-log_likelihood)
            elpd = np.logaddexp.reduce(log_weights + log_likelihood)
            rows.append((elpd, fitted - elpd, float(pareto_k)))
    pointwise = pd.DataFrame(rows, columns=["elpd", "p_loo", "pareto_k"]).assign(weight=weights)

    # A trial predicted almost surely by every draw has ratios too close to 1 for their tail to matter.
    is_doubtful = ~(pointwise.pareto_k <= MAX_PARETO_K) & (pointwise.p_loo > 1e-3) & (weights > 0)
    if is_doubtful.any():
        warnings.warn(
            f"Pareto k exceeds {MAX_PARETO_K} for {is_doubtful.sum()} of {len(pointwise)} rows, so the estimate is "
            "unreliable and probably too high. See .pointwise, and use K-fold cross-validation instead.",
            stacklevel=3,
        )
    elpd, n = weights @ pointwise.elpd, weights.sum()
    se = np.sqrt(weights @ (pointwise.elpd - elpd / n) ** 2)
    return LooResult(float(elpd), float(se), float(weights @ pointwise.p_loo), pointwise)
