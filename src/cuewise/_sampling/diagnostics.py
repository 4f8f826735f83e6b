"""Summaries of draws, and the verdict on whether they can be trusted.

Draws are [chain, draw, parameter]. ESS is the effective sample size. The rank diagnostics take longer than a small fit,
so a quick ESS from batch means first picks out the parameters that need them.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.progress import tracked
from cuewise._core.typing import Floats
from cuewise._sampling import ranks

MIN_ESS = 400  # as Vehtari et al. (2021) advise for four chains
MAX_R_HAT = 1.02  # they advise 1.01 for each parameter, and this is for the worst of many
MAX_PARETO_K = 0.7  # from Vehtari, Gelman & Gabry (2017)

_FEWEST_DRAWS = 4  # in a chain, for the rank diagnostics
_MOST_SUSPECTS = 4  # parameters whose rank diagnostics are computed for a verdict
_N_BATCHES = 16  # in a chain


class RankDiagnostics(NamedTuple):
    """Each is [parameter]."""

    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats


def rank_diagnostics(draws: Floats) -> RankDiagnostics:
    """Give rank R-hat and bulk and tail ESS (Vehtari et al., 2021). They are NaN for fewer than four draws."""
    _, n_draws, n_parameters = draws.shape
    found = np.full((3, n_parameters), np.nan)
    if n_draws < _FEWEST_DRAWS:
        return RankDiagnostics(*found)

    # A chain that never moved would get full marks, so its parameter gets the worst values here and is left out.
    by_parameter = np.ascontiguousarray(draws.transpose(2, 0, 1))
    has_moved = np.ptp(by_parameter, axis=2).all(axis=1)
    found[:, ~has_moved] = [[np.inf], [0], [0]]
    if has_moved.any():
        moving = by_parameter if has_moved.all() else by_parameter[has_moved]
        found[:, has_moved] = ranks.diagnose(moving)
    return RankDiagnostics(*found)


def summarise(draws: Floats, confidence: float) -> pd.DataFrame:
    """Give a row for each parameter, with its mean, SD, central interval and rank diagnostics."""
    levels = checks.confidence(confidence)
    # Half the usual chunk: with larger temporaries, a quarter of the time went to mapping fresh pages.
    parts = chunks(draws.shape[2], 2 * draws[..., 0].size, at_least=1)
    summaries = []
    for part in tracked(parts, "Summarising"):
        # One copy with a long stride is slow, and two with short ones are not.
        by_parameter = draws[..., part].copy().transpose(2, 0, 1).copy()
        pooled = by_parameter.reshape(len(by_parameter), -1)
        diagnostics = rank_diagnostics(by_parameter.transpose(1, 2, 0))
        low, high = ranks.quantiles(np.sort(pooled), levels)
        summaries.append([pooled.mean(axis=1), pooled.std(axis=1), low, high, *diagnostics])
    return pd.DataFrame(np.hstack(summaries).T, columns=["mean", "sd", "low", "high", *RankDiagnostics._fields])


def typical_efficiency(draws: Floats) -> float:
    """Give the effective share of the draws, as a mean over some evenly spaced parameters."""
    spacing = max(1, draws.shape[2] // 32)
    mean_ess = float(batch_ess(draws[..., ::spacing]).mean())
    return max(mean_ess / draws[..., 0].size, 0.05)


def convergence_warning(groups: Iterable[Floats], stats: dict[str, float]) -> str | None:
    """Say how the chains have failed to converge, if they have. `groups` holds the draws of each set of parameters."""
    problems = []
    suspects = _suspects(groups)
    if suspects is not None and (problem := _mixing_problem(suspects)):
        problems.append(problem)
    if stats.get("n_divergent"):
        problems.append(f"{stats['n_divergent']} trajectories diverged")
    if not problems:
        return None
    return f"The chains have not converged: {', and '.join(problems)}. Do not rely on this fit."


def worst_mixing(draws: Floats) -> tuple[int, str] | None:
    """Give the index of the parameter that mixes worst, and words for how it does, if any mixes poorly."""
    pooled = draws.reshape(-1, draws.shape[2])
    rank = pooled.argsort(axis=0).argsort(axis=0).reshape(draws.shape)
    # The ranks' normal scores show what a heavy tail would hide.
    ess_of_scores = batch_ess(ndtri((rank + 0.5) / len(pooled)))
    quick_ess = np.minimum(batch_ess(draws), ess_of_scores)
    for index in np.argsort(quick_ess)[:_MOST_SUSPECTS].tolist():
        if _is_doubtful(quick_ess[index]) and (problem := _mixing_problem(draws[..., [index]])):
            return index, problem
    return None


def _mixing_problem(draws: Floats) -> str | None:
    """Word what the rank diagnostics find wrong with the worst of these parameters, if anything."""
    diagnostics = rank_diagnostics(draws)
    r_hat = diagnostics.r_hat.max()
    ess = np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail).min()
    if np.isnan(r_hat):
        return "there are too few draws to judge"
    if np.isinf(r_hat):
        return "a chain never moved"
    if r_hat > MAX_R_HAT or ess < MIN_ESS:
        return (
            f"R-hat reaches {r_hat:.3f} and the effective sample size falls to {ess:.0f} "
            f"(wanted: at most {MAX_R_HAT} and at least {MIN_ESS})"
        )
    return None


def _is_doubtful(quick_ess: Floats) -> np.ndarray:
    return quick_ess < 2 * MIN_ESS


class _Suspect(NamedTuple):
    quick_ess: float
    draws: Floats  # [chain, draw]


def _suspects(groups: Iterable[Floats]) -> Floats | None:
    """Give the draws of the few parameters that mix worst, or None if none is doubtful."""
    suspects = []
    for draws in groups:
        n_chains, n_draws, n_parameters = draws.shape
        for part in chunks(n_parameters, n_chains * n_draws, at_least=1):
            quick_ess = batch_ess(draws[..., part])
            for index in np.flatnonzero(_is_doubtful(quick_ess)):
                suspects.append(_Suspect(quick_ess[index], draws[..., part.start + index]))
    if not suspects:
        return None
    suspects.sort(key=lambda suspect: suspect.quick_ess)
    return np.dstack([suspect.draws for suspect in suspects[:_MOST_SUSPECTS]])


def batch_ess(draws: Floats) -> Floats:
    """Estimate each parameter's ESS from batch means of the draws and of their squares, whichever is less.

    The ESS is the number of batches, times the variance of one draw over that of a batch's mean. All the chains'
    batches are pooled, so chains that disagree lower it too.
    """
    n_chains, n_draws, n_parameters = draws.shape
    batch_length = n_draws // _N_BATCHES
    if batch_length < 2:
        return np.zeros(n_parameters)
    z = draws[:, : batch_length * _N_BATCHES].transpose(2, 0, 1).copy().reshape(n_parameters, -1)
    n_used = z.shape[1]
    by_batch = (n_parameters, -1, batch_length)
    averager = np.full(batch_length, 1 / batch_length)

    with np.errstate(all="ignore"):
        z -= z.mean(axis=1, keepdims=True)
        z *= (np.vecdot(z, z)[:, None] / n_used) ** -0.5
        batch_means = z.reshape(by_batch) @ averager
        squares = np.square(z, out=z)
        batch_mean_squares = squares.reshape(by_batch) @ averager
        kurtosis = np.vecdot(squares, squares) / n_used
        # The standardised draws have a variance of 1, and their squares have one of kurtosis − 1.
        ratio_for_means = 1 / batch_means.var(axis=1)
        ratio_for_squares = (kurtosis - 1) / batch_mean_squares.var(axis=1)
        ess = n_used / batch_length * np.minimum(ratio_for_means, ratio_for_squares)

    range_in_chain = np.ptp(batch_means.reshape(n_parameters, n_chains, _N_BATCHES), axis=2)
    is_stuck = (range_in_chain == 0).any(axis=1)
    return np.where(is_stuck | np.isnan(ess), 0, np.minimum(ess, n_used))
