"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., 2021), for many parameters at once.

Draws are [parameter, chain, draw]. The results are ArviZ's, which takes one parameter at a time.
"""

import numpy as np
from scipy import fft, special

from cuewise._core.typing import Floats

_TAIL_LEVELS = (0.05, 0.95)


def diagnose(draws: Floats) -> Floats:
    """Give R-hat, bulk ESS and tail ESS as [3, parameter], for parameters that move in every chain."""
    n_parameters, _, n_draws = draws.shape
    # Each half of a chain counts as a chain, so that a drift shows as a disagreement. An odd middle draw is left out.
    half = n_draws // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    scores, ordered = _normal_scores(split)

    # Distances from the median show chains that agree in location but not in scale.
    middle = ordered.shape[1] // 2
    median = ordered[:, middle - 1 : middle + 1].mean(axis=1)[:, None, None]
    r_hat_of_scale = classic_r_hat(_normal_scores(np.abs(split - median))[0])
    r_hat = np.fmax(classic_r_hat(scores), r_hat_of_scale)

    if n_draws % 2 == 0:
        low, high = quantiles(ordered, _TAIL_LEVELS)
    else:  # the quantiles are those of all the draws
        low, high = quantiles(np.sort(draws.reshape(n_parameters, -1)), _TAIL_LEVELS)
    tail_ess = np.minimum(_ess_of_quantile(split, low), _ess_of_quantile(split, high))
    return np.array([r_hat, _ess(scores), tail_ess])


def quantiles(ordered: Floats, levels: tuple[float, ...]) -> Floats:
    """Interpolate in sorted rows, as NumPy's default does. Give [level, row]."""
    place = np.multiply(levels, ordered.shape[1] - 1)
    below = ordered[:, np.floor(place).astype(int)]
    above = ordered[:, np.ceil(place).astype(int)]
    fraction = place % 1
    return (below + fraction * (above - below)).T


def classic_r_hat(draws: np.ndarray) -> Floats:
    """Give each parameter's R-hat from the variances between and within its chains, without splitting or ranking."""
    n = draws.shape[2]
    means = draws.mean(axis=2).astype(float)
    sums_of_squares = np.vecdot(draws, draws) - n * means**2
    within = np.mean(sums_of_squares, axis=1) / (n - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = means.var(axis=1, ddof=1)
        return np.sqrt(between / within + (n - 1) / n)


def _normal_scores(draws: Floats) -> tuple[np.ndarray, Floats]:
    """Replace each draw by the normal quantile of its rank. Give those, and the sorted draws as [parameter, draw].

    Tied draws, which every rejection makes, share their mean rank.
    """
    pooled = draws.reshape(len(draws), -1)
    n_parameters, n = pooled.shape
    order = pooled.argsort()
    order += n * np.arange(n_parameters)[:, None]  # to index the flattened array
    ordered = pooled.ravel().take(order)

    starts_run = np.ones(pooled.shape, bool)  # of equal draws
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts_run[:, 1:])
    run_lengths = np.diff(np.flatnonzero(starts_run), append=pooled.size)

    # A mean rank is one of 1, 1.5, 2, …, n. For a run that starts at index i, it is entry 2i − 1 + length of that list.
    possible_ranks = np.arange(1, n + 0.25, 0.5)
    possible_scores = special.ndtri((possible_ranks - 3 / 8) / (n + 1 / 4)).astype(np.float32)
    offsets = np.arange(-1, 2 * n - 1, 2, dtype=np.int32)  # 2i − 1
    run_offsets = np.broadcast_to(offsets, pooled.shape)[starts_run]

    scores = np.empty(pooled.size, np.float32)
    scores[order.ravel()] = possible_scores.take(run_offsets + run_lengths).repeat(run_lengths)
    return scores.reshape(draws.shape), ordered


def _ess_of_quantile(draws: Floats, quantile: Floats) -> Floats:
    """Give the ESS for the share of each parameter's draws that are at or below its `quantile`."""
    return _ess((draws <= quantile[:, None, None]).astype(np.float32))


def _ess(draws: np.ndarray) -> Floats:
    """Give each parameter's effective sample size: its number of draws over their autocorrelation time."""
    _, n_chains, n = draws.shape
    means = draws.mean(axis=2, keepdims=True)
    padded_length = fft.next_fast_len(2 * n, real=True)  # so that no lag wraps round
    spectrum = fft.rfft(draws - means, padded_length)
    mean_power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = fft.irfft(mean_power, padded_length)[:, :n].astype(float) / n  # [parameter, lag]

    within = autocovariance[:, :1]
    total_variance = within + means.var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        autocorrelation = 1 - (within * n / (n - 1) - autocovariance) / total_variance
    autocorrelation[:, 0] = 1

    n_in_all = n * n_chains
    time = np.maximum(_autocorrelation_time(autocorrelation), 1 / np.log10(n_in_all))
    varies = total_variance[:, 0] > 0
    return n_in_all / np.where(varies, time, 1)


def _autocorrelation_time(autocorrelation: Floats) -> Floats:
    """Sum the autocorrelations, [parameter, lag], by Geyer's initial monotone sequence.

    Lags are taken in pairs. The pairs' sums are kept while they stay positive, and are not allowed to rise.
    """
    n_parameters, n_lags = autocorrelation.shape
    n_pairs = max((n_lags - 1) // 2, 1)
    even_lags = autocorrelation[:, : 2 * n_pairs : 2]
    odd_lags = autocorrelation[:, 1 : 2 * n_pairs : 2]
    pair_sums = even_lags + odd_lags

    is_kept = np.logical_and.accumulate(pair_sums[:, :-1] > 0, axis=1)
    never_rising = np.minimum.accumulate(pair_sums[:, :-1], axis=1)
    time = 2 * np.sum(never_rising, axis=1, where=is_kept) - 1

    # The even lag of the next pair counts once. If that pair's sum is negative, it counts only if it is positive.
    next_pair = np.arange(n_parameters), is_kept.sum(axis=1)
    next_even = even_lags[next_pair]
    time += np.where(pair_sums[next_pair] >= 0, next_even, np.maximum(next_even, 0))
    return time
