"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., 2021), for many parameters at once.

Arrays are [parameter, chain, draw]. The results are ArviZ's, which takes one parameter at a time.
"""

import numpy as np
from scipy import fft, special

from cuewise._core.typing import Floats


def diagnose(draws: Floats) -> Floats:
    """Give R-hat, bulk ESS and tail ESS, for parameters that move in every chain."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk, ordered = _normal_scores(split)
    median = ordered[:, ordered.shape[1] // 2 - 1 :][:, :2].mean(axis=1)[:, None, None]
    r_hat = np.fmax(classic_r_hat(bulk), classic_r_hat(_normal_scores(np.abs(split - median))[0]))
    ends = quantiles(ordered if draws.shape[2] % 2 == 0 else np.sort(draws.reshape(len(draws), -1)), (0.05, 0.95))
    tail = np.minimum(*(_ess((split <= end[:, None, None]).astype(np.float32)) for end in ends))
    return np.array([r_hat, _ess(bulk), tail])


def quantiles(ordered: Floats, levels: tuple[float, ...]) -> Floats:
    """Interpolate in sorted rows, as NumPy's default does. Give [level, row]."""
    place = np.multiply(levels, ordered.shape[1] - 1)
    below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    return (below + place % 1 * (above - below)).T


def _normal_scores(draws: Floats) -> tuple[np.ndarray, Floats]:
    """Give them, and the sorted draws. Tied draws, which every rejection makes, share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    n, order = flat.shape[1], flat.argsort()
    order += n * np.arange(len(flat))[:, None]
    ordered = flat.ravel().take(order)
    is_first = np.ones(flat.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=flat.size)
    table = special.ndtri((np.arange(1, n + 0.25, 0.5) - 3 / 8) / (n + 1 / 4)).astype(np.float32)
    places = np.broadcast_to(np.arange(-1, 2 * n - 1, 2, dtype=np.int32), flat.shape)[is_first]
    scores = np.empty(flat.size, np.float32)
    scores[order.ravel()] = table.take(places + lengths).repeat(lengths)
    return scores.reshape(draws.shape), ordered


def classic_r_hat(draws: np.ndarray) -> Floats:
    n, means = draws.shape[2], draws.mean(axis=2).astype(float)
    within = np.mean(np.vecdot(draws, draws) - n * means**2, axis=1) / (n - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(means.var(axis=1, ddof=1) / within + (n - 1) / n)


def _ess(draws: np.ndarray) -> Floats:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    (size, n_chains, n), means = draws.shape, draws.mean(axis=2, keepdims=True)
    spectrum = fft.rfft(draws - means, length := fft.next_fast_len(2 * n, real=True))
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, :n].astype(float) / n
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    rho[:, 0], n_pairs = 1, max((n - 1) // 2, 1)
    pairs = rho[:, : 2 * n_pairs : 2] + rho[:, 1 : 2 * n_pairs : 2]
    goes_on = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    last = np.arange(size), goes_on.sum(axis=1)
    even = rho[:, ::2][last]
    time = 2 * np.sum(np.minimum.accumulate(pairs[:, :-1], axis=1), axis=1, where=goes_on) - 1
    time += np.where(pairs[last] >= 0, even, np.maximum(even, 0))
    return n * n_chains / np.where(total[:, 0] > 0, np.maximum(time, 1 / np.log10(n * n_chains)), 1)
