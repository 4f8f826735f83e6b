"""How near the drifting weights are to the ideal ones, at knots along the trials."""

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.learning._features.templates import dot_products

MEASURES = ("dot_product", "reliable", "unreliable")
_KNOTS, _DRAWS = 400, 1000


def knots_for(n_trials: int, edges: Ints) -> Ints:
    """Space trials evenly, and add both sides of each edge at which the measures may jump."""
    even = np.linspace(0, n_trials - 1, _KNOTS).round().astype(np.intp)
    return np.unique(np.concatenate([even, edges[:_KNOTS], edges[:_KNOTS] - 1]))


def measure(
    means: Floats, covariances: Floats, ideals: Floats, levels: tuple[float, float], rng: np.random.Generator
) -> dict[str, Floats]:
    """Give each measure's median and ends, by knot. All knots share their random numbers, so the curves are smooth."""
    noise = rng.standard_normal((_DRAWS // 2, means.shape[1]))
    noise = np.vstack([noise, -noise])
    values, vectors = np.linalg.eigh(covariances)
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.swapaxes(1, 2)
    found = np.full((len(MEASURES), len(means), _DRAWS), np.nan)
    for knot, (mean, root, ideal) in enumerate(zip(means, roots, ideals, strict=True)):
        if not ideal.any():
            continue
        draws, size = mean + noise @ root, np.abs(ideal)
        found[0, knot] = dot_products(draws, ideal)
        is_reliable = size >= (size.min() + size.max()) / 2 * (1 - 1e-9)
        for row, members in ((1, is_reliable), (2, ~is_reliable)):
            if members.any():
                found[row, knot] = draws @ (np.where(ideal < 0, -1, 1) * members) / members.sum()
    quantiles = np.quantile(found, (0.5, *levels), axis=2)
    return {
        name + end: quantiles[place, row]
        for row, name in enumerate(MEASURES)
        for place, end in enumerate(("", "_low", "_high"))
    }
