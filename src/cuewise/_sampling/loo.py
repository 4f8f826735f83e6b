"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman & Gabry, 2017)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cuewise._core.storage import Stored
from cuewise._core.typing import Floats, Ints
from cuewise._ext.tails import gather_below, smooth

_SAMPLE_EVERY = 16


def _mark_none_refitted(values: dict[str, Any]) -> None:
    """Format 1 never refitted a row."""
    values["pointwise"]["refitted"] = False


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
        `elpd`, `p_loo` and `pareto_k` for one trial of each row, the row's `weight`, and whether it was `refitted`
        because importance sampling failed.
    note : str
        For a model with varying effects, a reminder of what was left out.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame = field(repr=False)
    note: str = ""

    _migrations = (_mark_none_refitted,)


class Pointwise(NamedTuple):
    """Some rows' likelihoods, as [row, draw]. Where none underflows, it is quicker to take no logarithms."""

    values: Floats
    is_log: bool = True


def smoothed_scores(blocks: Iterable[Pointwise], efficiency: float) -> Floats:
    """Give each row's elpd, log mean likelihood and Pareto k.

    `efficiency` is the effective share of the draws, which only sets the length of the smoothed tail.
    """
    return np.vstack([(_from_logs if is_log else _smoothed)(values, efficiency) for values, is_log in blocks])


def pareto_k(log_ratios: Floats) -> float:
    """Give the shape of the tail of some independent importance ratios. Past 0.7, their mean cannot be trusted."""
    as_likelihoods = -log_ratios[None]  # whose reciprocals are the ratios of leave-one-out
    return float(_from_logs(as_likelihoods, efficiency=1.0)[0, 2])


def unreliable_rows(scores: Floats, weights: Floats, max_pareto_k: float) -> Ints:
    elpd, log_mean, k = scores.T
    # A trial predicted almost surely by every draw has ratios too close to 1 for their tail to matter.
    return np.flatnonzero(~(k <= max_pareto_k) & (log_mean - elpd > 1e-3) & (weights > 0))


def total(scores: Floats, weights: Floats, refitted: Ints) -> LooResult:
    """A row of weight w is w trials, of which one is left out at a time."""
    by_row, log_mean, pareto_k = scores.T
    pointwise = pd.DataFrame({"elpd": by_row, "p_loo": log_mean - by_row, "pareto_k": pareto_k, "weight": weights})
    pointwise["refitted"] = np.isin(np.arange(len(weights)), refitted)
    elpd = weights @ by_row
    se = np.sqrt(weights @ (by_row - elpd / weights.sum()) ** 2)
    return LooResult(float(elpd), float(se), float(weights @ pointwise.p_loo), pointwise)


def _from_logs(log_likelihood: Floats, efficiency: float) -> Floats:
    """A draw that is e⁶⁰⁰ times as likely as the least has no weight, so capping it changes nothing."""
    least = log_likelihood.min(axis=1)
    elpd, _, k = _smoothed(np.exp(np.minimum(log_likelihood - least[:, None], 600), order="C"), efficiency).T
    return np.column_stack([elpd + least, special.logsumexp(log_likelihood, axis=1, b=1 / log_likelihood.shape[1]), k])


def _smoothed(likelihood: Floats, efficiency: float) -> Floats:
    """Give each row's elpd, log mean likelihood and k."""
    n = likelihood.shape[1]
    n_tail = int(3 * np.sqrt(n / efficiency)) if n * efficiency > 225 else n // 5
    low, total, rest = _least_likely(likelihood, n_tail + 1)
    (elpd, pareto_k), mean = smooth(low, rest, n, n_tail), total / n
    is_flat = mean < low[:, 0] * (1 + 1e-9)  # and so needs no smoothing
    return np.column_stack([elpd, np.log(mean), np.where(is_flat, 0, pareto_k)])


def _least_likely(likelihood: Floats, n_wanted: int) -> tuple[Floats, Floats, Floats]:
    """Give each row's lowest values, the first `n_wanted` in order, its total, and the others' summed reciprocals.

    A sample of the row sets a limit that nearly always leaves enough below it, which is quicker than partitioning.
    """
    sample = likelihood[:, ::_SAMPLE_EVERY]
    expected = n_wanted / _SAMPLE_EVERY
    rank = min(int(expected + 4 * np.sqrt(expected)) + 2, sample.shape[1] - 1)
    limits = np.partition(sample, rank)[:, rank].copy()
    low, sums = np.empty((len(likelihood), likelihood.shape[1] + 1)), np.empty((len(likelihood), 2))
    while True:
        n_low = gather_below(likelihood, limits, low, sums)
        is_short = np.isinf(low[:, n_wanted - 1]) | (n_low < n_wanted)
        if not (is_short & np.isfinite(limits)).any():
            break
        limits[is_short] = np.inf
    low = np.partition(low[:, :n_low], n_wanted - 1)
    low[:, :n_wanted].sort()
    return low, sums[:, 0], sums[:, 1].copy()
