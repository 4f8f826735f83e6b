"""Summaries of draws, and the verdict on whether they can be trusted. Draws are [chain, draw, parameter]."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.typing import Floats

MIN_ESS = 400  # as Vehtari et al. (2021) advise for four chains
MAX_R_HAT = 1.02  # they advise 1.01 for each parameter, and this is for the worst of many
MAX_PARETO_K = 0.7  # from Vehtari, Gelman & Gabry (2017)


def rank_diagnostics(draws: Floats) -> dict[str, Floats]:
    """Give rank R-hat and bulk and tail ESS (Vehtari et al., 2021). They are NaN for fewer than four draws."""
    from arviz_stats.base import array_stats

    r_hat, bulk, tail = np.full((3, draws.shape[2]), np.nan)
    if draws.shape[1] >= 4:
        # A chain that never moved would get full marks, so it is marked here and left out.
        moved = np.ptp(draws, axis=1).all(axis=0)
        r_hat[~moved], bulk[~moved], tail[~moved] = np.inf, 0, 0
        if moved.any():
            # Standardised, because arviz-stats takes a small range for a constant.
            moving = (draws[..., moved] - draws[0, 0, moved]) / np.ptp(draws[..., moved], axis=(0, 1))
            axes = {"chain_axis": 0, "draw_axis": 1}
            r_hat[moved] = array_stats.rhat(moving if len(moving) > 1 else _halves(moving), **axes)
            bulk[moved] = array_stats.ess(moving, method="bulk", **axes)
            tail[moved] = array_stats.ess(moving, method="tail", prob=(0.05, 0.95), **axes)
    return {"r_hat": r_hat, "ess_bulk": bulk, "ess_tail": tail}


def summarise(draws: Floats, confidence: float) -> pd.DataFrame:
    levels = checks.confidence(confidence)
    tables = []
    for part in chunks(draws.shape[2], draws[..., 0].size, at_least=1):
        block = draws[..., part]
        low, high = np.quantile(block, levels, axis=(0, 1))
        moments = {"mean": block.mean(axis=(0, 1)), "sd": block.std(axis=(0, 1)), "low": low, "high": high}
        tables.append(pd.DataFrame(moments | rank_diagnostics(block)))
    return pd.concat(tables)


def fault(groups: Iterable[Floats], stats: dict[str, float]) -> str | None:
    """Say how chains have failed to converge, if they have."""
    suspects = _suspects(groups)
    faults = [] if suspects is None else list(filter(None, [_mixing_fault(rank_diagnostics(suspects))]))
    if stats.get("n_divergent"):
        faults.append(f"{stats['n_divergent']} trajectories diverged")
    return f"The chains have not converged: {', and '.join(faults)}. Do not rely on this fit." if faults else None


def worst_mixing(draws: Floats) -> tuple[int, str] | None:
    """Give the parameter that mixes worst, and how, if any mixes poorly. Ranks show what a heavy tail would hide."""
    ranks = draws.reshape(-1, draws.shape[2]).argsort(axis=0).argsort(axis=0).reshape(draws.shape)
    screened = np.minimum(batch_ess(draws), batch_ess(ndtri((ranks + 0.5) / ranks[..., 0].size)))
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


def _halves(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]]) if half >= 4 else np.concatenate([draws, draws])
