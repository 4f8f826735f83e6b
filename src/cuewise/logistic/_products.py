"""Interactions and powers that the user made by hand: columns of X that are the product of two others."""

from collections import defaultdict

import numpy as np

from cuewise._core.typing import Floats
from cuewise.logistic._cases import dense_rows
from cuewise.logistic._coordinates import Features

_MOST_FEATURES, _MOST_ROWS = 500, 512  # that are searched
_TOLERANCE = 1e-6  # which allows for products in single precision


def factors_of(features: Features) -> list[list[int]]:
    """Give for each column those that it is a product of."""
    n_features = features.X.shape[1]
    if not 1 < n_features <= _MOST_FEATURES or features.is_thin:
        return []
    rows = dense_rows(features.X, features.cases.rows[:_MOST_ROWS])
    found: dict[int, set[int]] = defaultdict(set)
    for product, first, second in _suspects(rows):
        column = rows[:, product]
        is_product = np.allclose(rows[:, first] * rows[:, second], column, rtol=_TOLERANCE, atol=0)
        is_copy = any(np.allclose(rows[:, factor], column, rtol=_TOLERANCE, atol=0) for factor in (first, second))
        if is_product and not is_copy:
            found[product] |= {first, second}

    def is_lesser(factor: int, product: int) -> bool:
        """With c = ±1, x is also a product of xc and c. The offset has then made xc the wider."""
        is_mutual = product in found.get(factor, ())
        return not is_mutual or features.spread[factor] * (1 + _TOLERANCE) < features.spread[product]

    return [sorted(j for j in found.get(product, ()) if is_lesser(j, product)) for product in range(n_features)]


def _suspects(rows: Floats) -> list[tuple[int, int, int]]:
    """A product's sum over the rows, with any weights, is that of its factors' product. Few other sums agree."""
    weights = np.linspace(1, 2, len(rows))
    of_columns, of_pairs = weights @ rows, (rows.T * weights) @ rows
    varying = np.flatnonzero(np.ptp(rows, axis=0))
    first, second = (varying[index] for index in np.triu_indices(len(varying)))
    order = np.argsort(sums := of_pairs[first, second])
    reach = _TOLERANCE * (weights @ np.abs(rows))
    starts, stops = (sums[order].searchsorted(of_columns + side * reach) for side in (-1, 1))
    return [
        (product, int(first[pair]), int(second[pair]))
        for product in varying.tolist()
        for pair in order[starts[product] : stops[product]]
        if product not in (first[pair], second[pair])
    ]
