"""How near the drifting weights are to the ideal ones.

The measures need draws of all the weights together, so they are found only at some of the trials, which are called
knots.
"""

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.learning._features.templates import dot_products

MEASURES = ("dot_product", "efficiency", "reliable", "unreliable")
_N_KNOTS = 400
_N_DRAWS = 1000


def knots_for(n_trials: int, edges: Ints) -> Ints:
    """Choose evenly spaced trials, and those on both sides of each of the `edges`, where the measures may jump."""
    evenly_spaced = np.linspace(0, n_trials - 1, _N_KNOTS).round().astype(np.intp)
    edges = edges[:_N_KNOTS]
    return np.unique(np.concatenate([evenly_spaced, edges, edges - 1]))


def measure(
    means: Floats, covariances: Floats, ideals: Floats, levels: tuple[float, float], rng: np.random.Generator
) -> dict[str, Floats]:
    """Give columns, by knot, for each measure's median and for the ends of its interval.

    The weights at a knot are Gaussian. `means` and `ideals` are [knot, feature], and `covariances` is
    [knot, feature, feature].
    """
    # All knots share their random numbers, so the curves are smooth. The numbers come in mirrored pairs.
    noise = rng.standard_normal((_N_DRAWS // 2, means.shape[1]))
    noise = np.vstack([noise, -noise])
    roots = _symmetric_roots(covariances)

    draws_of_measures = np.full((len(MEASURES), len(means), _N_DRAWS), np.nan)
    dot_product, efficiency, reliable, unreliable = draws_of_measures  # views, each [knot, draw]
    for knot, (mean, root, ideal) in enumerate(zip(means, roots, ideals, strict=True)):
        if not ideal.any():
            continue
        weights = mean + noise @ root  # [draw, feature]
        is_reliable = _is_reliable(ideal)
        dot_product[knot] = dot_products(weights, ideal)
        efficiency[knot] = _efficiencies(weights, ideal)
        reliable[knot] = _mean_signed_weight(weights, ideal, is_reliable)
        unreliable[knot] = _mean_signed_weight(weights, ideal, ~is_reliable)

    medians, lows, highs = np.quantile(draws_of_measures, (0.5, *levels), axis=2)
    columns: dict[str, Floats] = {}
    for name, median, low, high in zip(MEASURES, medians, lows, highs, strict=True):
        columns |= {name: median, f"{name}_low": low, f"{name}_high": high}
    return columns


def _efficiencies(weights: Floats, ideal: Floats) -> Floats:
    """Give each draw's squared cosine with the `ideal`, without the pull of estimation noise.

    Noise adds to the weights' squared length, both along the ideal and across it. For weights that stay put it adds
    their posterior variance twice: once in the mean, and again in the draws about it. For those that wander, smoothing
    makes up for all of that. So the draws take off every amount between those two.
    """
    axis = ideal / np.linalg.norm(ideal)
    along = weights @ axis
    across = weights - np.outer(along, axis)
    times_counted = np.linspace(0, 2, len(weights))
    across_squared = np.sum(across**2, axis=1) - times_counted * across.var(axis=0).sum()
    along_squared = np.maximum(along**2 - times_counted * along.var(), 0)
    return along_squared / np.maximum(along_squared + np.maximum(across_squared, 0), 1e-300)


def _symmetric_roots(covariances: Floats) -> Floats:
    """Give the symmetric square root of each matrix. An eigenvalue below zero counts as zero."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    sds = np.sqrt(np.maximum(eigenvalues, 0))
    return (eigenvectors * sds[:, None]) @ eigenvectors.swapaxes(1, 2)


def _is_reliable(ideal: Floats) -> Bools:
    """Mark the features whose ideal weight is at least as near in size to the largest as to the smallest."""
    size = np.abs(ideal)
    half_way = (size.min() + size.max()) / 2
    return size >= half_way * (1 - 1e-9)  # so that rounding does not decide a tie


def _mean_signed_weight(weights: Floats, ideal: Floats, is_chosen: Bools) -> Floats | float:
    """Average the chosen features' weights in each draw, signed so that the ideal direction is positive."""
    if not is_chosen.any():
        return np.nan
    ideal_sign = np.where(ideal < 0, -1, 1)
    return weights @ np.where(is_chosen, ideal_sign, 0) / is_chosen.sum()
