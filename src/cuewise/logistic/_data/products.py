"""Interactions and powers that the user made by hand: columns of X that are the product of two others.

Any of the three may since have been rescaled or shifted, as a scaler does. So a product of a and b is a column in the
span of 1, a, b and ab that is not in the span of the first three.
"""

from collections.abc import Iterator

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import dense_rows

_MOST_FEATURES, _MOST_PAIRS, _SPARE_ROWS = 300, 5000, 100  # that are searched
_SKETCH = 12  # random combinations of the rows, among which every exact relation between the columns still holds
_TOLERANCE, _ROUNDING = 1e-4, 1e-10


def factors_of(features: Features) -> list[list[int]]:
    """Give for each column those that it is a product of."""
    n_features = features.X.shape[1]
    if not 1 < n_features <= _MOST_FEATURES or features.is_thin or len(features.unique_rows.rows) < n_features + 5:
        return []
    rows = dense_rows(features.X, features.unique_rows.rows[: n_features + _SPARE_ROWS])
    rows = (rows - features.mean) / features.spread
    left: dict[tuple[int, int], float] = {}  # of a product once its factors are taken out, by product and factor
    for product, factors, share in _products(rows, *_suspects(rows)):
        left |= {(product, factor): share for factor in factors}
    # With c = ±1, x is also a product of xc and c. The true product is the one that an offset makes most like a factor.
    found: list[list[int]] = [[] for _ in range(n_features)]
    for (product, factor), share in sorted(left.items()):
        if share < (1 - _TOLERANCE) * left.get((factor, product), np.inf):
            found[product].append(factor)
    return found


def _suspects(rows: Floats) -> tuple[Ints, Ints]:
    """Give the pairs whose product is in the span of the columns, and so is orthogonal to whatever they all are."""
    columns = np.column_stack([np.ones(len(rows)), rows])
    basis = np.linalg.qr(columns)[0]
    probe = np.sin(np.arange(len(rows)) ** 2)  # as good as random
    probe -= basis @ (probe @ basis)
    overlaps, sizes = (rows.T * probe) @ rows, np.sqrt(np.mean(probe**2) * (rows.T**2 @ rows**2))
    first, second = np.nonzero(np.triu(np.abs(overlaps) < _TOLERANCE * sizes))
    if len(first) > _MOST_PAIRS:  # as with the many dummies of one factor, whose products are all zero
        n_values = 1 + np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0), axis=0)
        kept = np.flatnonzero((n_values[first] > 2) | (n_values[second] > 2))[:_MOST_PAIRS]
        first, second = first[kept], second[kept]
    return first, second


def _products(rows: Floats, first: Ints, second: Ints) -> Iterator[tuple[int, set[int], float]]:
    """Yield each product, its factors, and the share of its size that they do not explain by themselves."""
    if not len(first):
        return
    sketch = np.random.default_rng(0).standard_normal((_SKETCH, len(rows)))
    columns, ones, of_pairs = sketch @ rows, sketch.sum(axis=1), sketch @ (rows[:, first] * rows[:, second])
    for i, j, product in zip(first.tolist(), second.tolist(), of_pairs.T, strict=True):
        basis = np.linalg.qr(np.column_stack([ones, columns[:, sorted({i, j})], product]))
        if abs(basis.R[-1, -1]) < _TOLERANCE * np.linalg.norm(product):
            continue  # the product is no new column, as a dummy's square is not
        inside = basis.Q.T @ columns
        outside = np.linalg.norm(columns - basis.Q @ inside, axis=0)
        own = np.abs(inside[-1])
        for k in np.flatnonzero((outside < _TOLERANCE * own) & (own > _ROUNDING)).tolist():
            parts = np.column_stack([np.ones(len(rows)), rows[:, [i, j]]])
            residual = rows[:, k] - parts @ np.linalg.lstsq(parts, rows[:, k])[0]
            yield k, {i, j}, float(residual.std())
