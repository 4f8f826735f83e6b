"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman & Gabry, 2017).

To leave a trial out, each draw is weighted by one over that trial's likelihood. The largest of these importance ratios
are replaced by quantiles of a generalised Pareto distribution that is fitted to them, and its shape k says whether the
result can be trusted. A trial's elpd is its expected log predictive density when it is left out.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cuewise._core.storage import Stored
from cuewise._core.typing import Floats, Ints
from cuewise._ext.tails import gather_below, smooth

_SAMPLE_EVERY = 16  # draws, in the search for the least likely ones
_MOST_LOG_RATIO = 600  # a draw that is e⁶⁰⁰ times as likely as the least has no weight, so capping it changes nothing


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
    """Give the scores, [row, 3]: each row's elpd, the log of its mean likelihood, and its Pareto k.

    `efficiency` is the effective share of the draws, which only sets the length of the smoothed tail.
    """
    scores = []
    for values, is_log in blocks:
        if is_log:
            scores.append(_scores_from_logs(values, efficiency))
        else:
            scores.append(_scores(values, efficiency))
    return np.vstack(scores)


def pareto_k(log_ratios: Floats) -> float:
    """Give the shape of the tail of some independent importance ratios. Past 0.7, their mean cannot be trusted."""
    as_log_likelihoods = -log_ratios[None]  # since the ratios of leave-one-out are the likelihoods' reciprocals
    _, _, k = _scores_from_logs(as_log_likelihoods, efficiency=1.0)[0]
    return float(k)


def unreliable_rows(scores: Floats, weights: Floats, max_pareto_k: float) -> Ints:
    """Give the rows on which importance sampling has failed."""
    elpd, log_mean, k = scores.T
    has_heavy_tail = ~(k <= max_pareto_k)  # which counts a NaN too
    # A trial predicted almost surely by every draw has ratios too close to 1 for their tail to matter.
    has_influence = log_mean - elpd > 1e-3
    return np.flatnonzero(has_heavy_tail & has_influence & (weights > 0))


def total(scores: Floats, weights: Floats, refitted: Ints) -> LooResult:
    """Add up the rows' scores. A row of weight w is w trials, of which one is left out at a time."""
    row_elpd, log_mean, k = scores.T
    pointwise = pd.DataFrame({"elpd": row_elpd, "p_loo": log_mean - row_elpd, "pareto_k": k, "weight": weights})
    pointwise["refitted"] = np.isin(np.arange(len(weights)), refitted)
    elpd = weights @ row_elpd
    mean_elpd = elpd / weights.sum()
    se = np.sqrt(weights @ (row_elpd - mean_elpd) ** 2)
    p_loo = weights @ pointwise.p_loo
    return LooResult(float(elpd), float(se), float(p_loo), pointwise)


def _scores_from_logs(log_likelihood: Floats, efficiency: float) -> Floats:
    """Give the scores from log likelihoods, [row, draw]. Taking them relative to a row's least avoids underflow."""
    n_draws = log_likelihood.shape[1]
    least = log_likelihood.min(axis=1)
    relative = np.exp(np.minimum(log_likelihood - least[:, None], _MOST_LOG_RATIO), order="C")
    relative_elpd, _, k = _scores(relative, efficiency).T
    del relative
    log_mean = special.logsumexp(log_likelihood, axis=1, b=1 / n_draws)
    return np.column_stack([relative_elpd + least, log_mean, k])


def _scores(likelihood: Floats, efficiency: float) -> Floats:
    """Give the scores from likelihoods, [row, draw]."""
    n_draws = likelihood.shape[1]
    n_tail = _tail_length(n_draws, efficiency)
    lowest, row_totals, other_reciprocals = _least_likely(likelihood, n_tail + 1)
    elpd, k = smooth(lowest, other_reciprocals, n_draws, n_tail)
    mean = row_totals / n_draws
    is_flat = mean < lowest[:, 0] * (1 + 1e-9)  # and so needs no smoothing
    return np.column_stack([elpd, np.log(mean), np.where(is_flat, 0, k)])


def _tail_length(n_draws: int, efficiency: float) -> int:
    """Give the lesser of 3 √(n / efficiency) and n / 5. They cross at 225 effective draws."""
    if n_draws * efficiency > 225:
        return int(3 * np.sqrt(n_draws / efficiency))
    return n_draws // 5


def _least_likely(likelihood: Floats, n_wanted: int) -> tuple[Floats, Floats, Floats]:
    """Find at least the `n_wanted` lowest values in each row of `likelihood`, [row, draw].

    Give three arrays: those values, with the first `n_wanted` in order and infinities as padding; each row's total; and
    the sum of the reciprocals of its other values.
    """
    n_rows, n_draws = likelihood.shape
    limits = _likely_limits(likelihood, n_wanted)
    lowest = np.empty((n_rows, n_draws + 1))
    sums = np.empty((n_rows, 2))
    while True:
        most_found = gather_below(likelihood, limits, lowest, sums)
        is_short = np.isinf(lowest[:, n_wanted - 1]) | (most_found < n_wanted)
        if not (is_short & np.isfinite(limits)).any():
            break
        limits[is_short] = np.inf

    lowest = np.partition(lowest[:, :most_found], n_wanted - 1)
    lowest[:, :n_wanted].sort()
    row_totals, other_reciprocals = sums.T
    return lowest, row_totals, other_reciprocals.copy()


def _likely_limits(likelihood: Floats, n_wanted: int) -> Floats:
    """Give each row a limit that nearly always has `n_wanted` values below it.

    The limit comes from a sample of the row, which is quicker than partitioning all of it.
    """
    sample = likelihood[:, ::_SAMPLE_EVERY]
    n_expected = n_wanted / _SAMPLE_EVERY  # of the wanted values, in the sample
    generous_rank = int(n_expected + 4 * np.sqrt(n_expected)) + 2
    rank = min(generous_rank, sample.shape[1] - 1)
    return np.partition(sample, rank)[:, rank].copy()
