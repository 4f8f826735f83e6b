"""Recognise interactions and powers that the user made by hand: columns of X that are the product of two others.

Any of the three columns may have been rescaled or shifted afterwards, as a scaler does. So a column counts as a product
of a and b if it is a linear combination of 1, a, b and ab, but not of the first three alone.

The search has two steps. One matrix product picks the pairs (a, b) whose product lies in the span of all the columns.
Only for those pairs is the column itself looked for.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import dense_rows

_MOST_FEATURES = 300  # that are searched
_MOST_PAIRS = 5000  # that go on to the second step
# The search needs more rows than there are features. These are the fewest that it needs, and the most that it uses.
_FEWEST_SPARE_ROWS = 5
_MOST_SPARE_ROWS = 100
_SKETCH_ROWS = 12
_TOLERANCE = 1e-4  # relative
_ROUNDING = 1e-10


class _Product(NamedTuple):
    column: int
    factors: set[int]  # the two columns that were multiplied, or the one that was squared
    residual_sd: float  # the share of the column's SD that is left after a regression on its factors


def factors_of(features: Features) -> list[list[int]]:
    """List for each column of X the columns that it is a product of. Give an empty list if X cannot be searched."""
    n_features = features.X.shape[1]
    positions = features.unique_rows.rows
    if not 1 < n_features <= _MOST_FEATURES or features.is_thin or len(positions) < n_features + _FEWEST_SPARE_ROWS:
        return []
    rows = dense_rows(features.X, positions[: n_features + _MOST_SPARE_ROWS])
    rows = (rows - features.mean) / features.spread

    residual_sds: dict[tuple[int, int], float] = {}  # by the product's column and the factor's
    first, second = _candidate_pairs(rows)
    for product in _products(rows, first, second):
        for factor in product.factors:
            residual_sds[product.column, factor] = product.residual_sd

    # Two columns can each seem to be a factor of the other: with c = ±1, x is also the product of xc and c. The true
    # product is the one that an offset makes most like its factors, and so the one with the smaller residual.
    factors: list[list[int]] = [[] for _ in range(n_features)]
    for (column, factor), residual_sd in sorted(residual_sds.items()):
        reverse_residual_sd = residual_sds.get((factor, column), np.inf)
        if residual_sd < (1 - _TOLERANCE) * reverse_residual_sd:
            factors[column].append(factor)
    return factors


def _candidate_pairs(rows: Floats) -> tuple[Ints, Ints]:
    """Give the first and second column of each pair whose product is in the span of a constant and the columns.

    Such a product is orthogonal to any vector that all the columns are orthogonal to, and one such vector is tried.
    """
    with_constant = np.column_stack([np.ones(len(rows)), rows])
    span = np.linalg.qr(with_constant).Q
    probe = np.sin(np.arange(len(rows)) ** 2)  # as good as random
    probe -= span @ (probe @ span)

    # Both are [column, column]: each product's dot product with the probe, and the size that this has by chance.
    overlaps = (rows.T * probe) @ rows
    chance_overlaps = np.sqrt(np.mean(probe**2) * (rows.T**2 @ rows**2))
    is_orthogonal = np.abs(overlaps) < _TOLERANCE * chance_overlaps
    first, second = np.nonzero(np.triu(is_orthogonal))
    if len(first) <= _MOST_PAIRS:
        return first, second

    # The many dummies of one categorical variable have products that are all zero, so pairs of dummies are dropped.
    steps = np.diff(np.sort(rows, axis=0), axis=0)
    n_values = 1 + np.count_nonzero(steps, axis=0)
    is_dummy = n_values <= 2
    kept = np.flatnonzero(~(is_dummy[first] & is_dummy[second]))[:_MOST_PAIRS]
    return first[kept], second[kept]


def _products(rows: Floats, first: Ints, second: Ints) -> Iterator[_Product]:
    """Yield the columns that are products of the pairs of columns `first` and `second`."""
    if not len(first):
        return
    # A sketch is a few random combinations of the rows. Every exact relation between the columns still holds in it.
    sketch = np.random.default_rng(0).standard_normal((_SKETCH_ROWS, len(rows)))
    columns = sketch @ rows
    constant = sketch.sum(axis=1)
    products = sketch @ (rows[:, first] * rows[:, second])

    for a, b, product in zip(first.tolist(), second.tolist(), products.T, strict=True):
        # The last axis of Q is the direction that the product adds to the constant and the factors.
        axes, triangle = np.linalg.qr(np.column_stack([constant, columns[:, sorted({a, b})], product]))
        if abs(triangle[-1, -1]) < _TOLERANCE * np.linalg.norm(product):
            continue  # it adds none, as with the square of a dummy
        coordinates = axes.T @ columns
        outside_span = np.linalg.norm(columns - axes @ coordinates, axis=0)
        along_product = np.abs(coordinates[-1])
        is_product = (outside_span < _TOLERANCE * along_product) & (along_product > _ROUNDING)
        for column in np.flatnonzero(is_product).tolist():
            yield _Product(column, {a, b}, _residual_sd(rows[:, column], rows[:, [a, b]]))


def _residual_sd(column: Floats, factors: Floats) -> float:
    """Regress a column on a constant and the `factors`, [row, 2], and give the SD of the residuals."""
    predictors = np.column_stack([np.ones(len(column)), factors])
    slopes = np.linalg.lstsq(predictors, column)[0]
    residuals = column - predictors @ slopes
    return float(residuals.std())
