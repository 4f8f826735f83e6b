"""Summaries of draws, and the verdict on whether they can be trusted. Draws are [chain, draw, parameter]."""

from collections.abc import Iterable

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


def rank_diagnostics(draws: Floats) -> dict[str, Floats]:
    """Give rank R-hat and bulk and tail ESS (Vehtari et al., 2021). They are NaN for fewer than four draws."""
    found = np.full((3, draws.shape[2]), np.nan)
    if draws.shape[1] >= 4:
        # A chain that never moved would get full marks, so it is marked here and left out.
        by_parameter = np.ascontiguousarray(draws.transpose(2, 0, 1))
        moved = np.ptp(by_parameter, axis=2).all(axis=1)
        found[:, ~moved] = [[np.inf], [0], [0]]
        if moved.any():
            found[:, moved] = ranks.diagnose(by_parameter if moved.all() else by_parameter[moved])
    return dict(zip(("r_hat", "ess_bulk", "ess_tail"), found, strict=True))


def summarise(draws: Floats, confidence: float) -> pd.DataFrame:
    levels, parts = checks.confidence(confidence), []
    # Half the usual chunk: with larger temporaries, a quarter of the time went to mapping fresh pages.
    for part in tracked(chunks(draws.shape[2], 2 * draws[..., 0].size, at_least=1), "Summarising"):
        block = draws[..., part].copy().transpose(2, 0, 1).copy()  # one long stride is slow, and two short ones are not
        flat, judged = block.reshape(len(block), -1), rank_diagnostics(block.transpose(1, 2, 0))
        parts.append([flat.mean(axis=1), flat.std(axis=1), *ranks.quantiles(np.sort(flat), levels), *judged.values()])
    return pd.DataFrame(np.hstack(parts).T, columns=["mean", "sd", "low", "high", *judged])


def typical_efficiency(draws: Floats) -> float:
    """Give the effective share of the draws, as a mean over some of the parameters."""
    some = draws[..., :: max(1, draws.shape[2] // 32)]
    return max(float(batch_ess(some).mean()) / draws[..., 0].size, 0.05)


def convergence_warning(groups: Iterable[Floats], stats: dict[str, float]) -> str | None:
    """Say how chains have failed to converge, if they have."""
    suspects = _suspects(groups)
    faults = [] if suspects is None else list(filter(None, [_mixing_fault(rank_diagnostics(suspects))]))
    if stats.get("n_divergent"):
        faults.append(f"{stats['n_divergent']} trajectories diverged")
    return f"The chains have not converged: {', and '.join(faults)}. Do not rely on this fit." if faults else None


def worst_mixing(draws: Floats) -> tuple[int, str] | None:
    """Give the parameter that mixes worst, and how, if any mixes poorly. Ranks show what a heavy tail would hide."""
    places = draws.reshape(-1, draws.shape[2]).argsort(axis=0).argsort(axis=0).reshape(draws.shape)
    screened = np.minimum(batch_ess(draws), batch_ess(ndtri((places + 0.5) / places[..., 0].size)))
    for index in np.argsort(screened)[:4].tolist():
        if screened[index] < 2 * MIN_ESS and (found := _mixing_fault(rank_diagnostics(draws[..., [index]]))):
            return index, found
    return None


def _mixing_fault(figures: dict[str, Floats]) -> str | None:
    r_hat, ess = figures["r_hat"].max(), np.minimum(figures["ess_bulk"], figures["ess_tail"]).min()
    if not np.isfinite(r_hat):
        return "there are too few draws to judge" if np.isnan(r_hat) else "a chain never moved"
    if r_hat > MAX_R_HAT or ess < MIN_ESS:
        return (
            f"R-hat reaches {r_hat:.3f} and the effective sample size falls to {ess:.0f} "
            f"(wanted: at most {MAX_R_HAT} and at least {MIN_ESS})"
        )
    return None


def _suspects(groups: Iterable[Floats], most: int = 4) -> Floats | None:
    """Pick the parameters that mix worst, if any is doubtful: ranking them all takes longer than a small fit."""
    found = []
    for draws in groups:
        for part in chunks(draws.shape[2], len(draws) * draws.shape[1], at_least=1):
            ess = batch_ess(draws[..., part])
            found += [(ess[i], draws[..., part.start + i]) for i in np.flatnonzero(ess < 2 * MIN_ESS)]
    found.sort(key=lambda pair: pair[0])
    return np.dstack([draws for _, draws in found[:most]]) if found else None


def batch_ess(draws: Floats, batches: int = 16) -> Floats:
    """Estimate ESS from batch means of the draws and of their squares. Disagreeing chains lower it too."""
    n_chains, n_draws, size = draws.shape
    length = n_draws // batches
    if length < 2:
        return np.zeros(size)
    z = draws[:, : length * batches].transpose(2, 0, 1).copy().reshape(size, -1)
    average, n = np.full(length, 1 / length), z.shape[1]
    with np.errstate(all="ignore"):
        z -= z.mean(axis=1, keepdims=True)
        z *= (np.vecdot(z, z)[:, None] / n) ** -0.5
        first = z.reshape(size, -1, length) @ average
        squares = np.square(z, out=z)
        second, kurtosis = squares.reshape(size, -1, length) @ average, np.vecdot(squares, squares) / n
        ess = n / length * np.minimum(1 / first.var(axis=1), (kurtosis - 1) / second.var(axis=1))
    is_stuck = (np.ptp(first.reshape(size, n_chains, batches), axis=2) == 0).any(axis=1)
    return np.where(is_stuck | np.isnan(ess), 0, np.minimum(ess, n))
