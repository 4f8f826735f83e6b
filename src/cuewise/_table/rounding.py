"""Compare numbers so that those which differ only by rounding, such as 0.3 and 0.1 + 0.2, are equal.

Two values are equal if their gap is tiny beside their size or beside the span of the quantity, or if one is the other
stored in single precision.
"""

from typing import Any

import numpy as np

from cuewise._core.typing import Bools, Floats

_TOLERANCE_OF_SIZE = 1e-13  # some hundreds of roundings in double precision
_TOLERANCE_OF_SPAN = 1e-6  # some tens in single precision, and finer than any apparatus sets a stimulus


def equal(a: Any, b: Any, span: float = 0.0) -> Bools:
    """Compare values of a quantity that ranges over `span`. Different whole numbers, such as codes, are never equal."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_close = np.abs(a - b) <= _tolerance(a, b, span)
        is_close |= (_in_single_precision(a) == b) | (_in_single_precision(b) == a)
        has_fraction = (a % 1 != 0) | (b % 1 != 0)
        return (a == b) | (is_close & has_fraction)


def _tolerance(a: Any, b: Any, span: float) -> Floats:
    by_size = _TOLERANCE_OF_SIZE * np.minimum(np.abs(a), np.abs(b))
    return np.maximum(by_size, _TOLERANCE_OF_SPAN * span)


def _in_single_precision(x: Any) -> Floats:
    with np.errstate(over="ignore"):
        single = np.asarray(x).astype(np.float32).astype(float)
    return np.where(np.abs(single) > 1e-37, single, x)  # smaller values would all become zero


def span_of(values: Floats) -> float:
    """Measure the range of the middle four fifths, which neither a typo nor a far catch trial stretches."""
    ordered = np.sort(values[np.isfinite(values)], axis=None)
    if not ordered.size:
        return 0.0
    tenth = ordered.size // 10
    return float(ordered[-1 - tenth] - ordered[tenth])


def merge_near_equal(values: Floats, span: float) -> Floats:
    """Replace each cluster of values that are equal but for rounding with the smallest among them."""
    distinct, place_in_distinct = np.unique(values, return_inverse=True)
    starts_cluster = np.ones(distinct.size, bool)
    starts_cluster[1:] = ~equal(distinct[1:], distinct[:-1], span)
    own_minimum = _first_of_cluster(distinct, starts_cluster)

    # Neighbours can be close all along a dense scale, so a value must also be close to its cluster's minimum.
    is_near_minimum = equal(distinct, own_minimum, 2 * span)
    merged = np.where(is_near_minimum, own_minimum, distinct)
    return merged[place_in_distinct].reshape(values.shape)


def _first_of_cluster(values: Floats, starts_cluster: Bools) -> Floats:
    cluster = np.cumsum(starts_cluster) - 1
    return values[starts_cluster][cluster]


def is_constant(values: Floats) -> bool:
    """Say whether a column varies only in the last digits of its precision, single or double."""
    low, high = values.min(), values.max()
    fits_single_precision = (_in_single_precision(values) == values).all()
    # Whole numbers fit single precision too, but are exact.
    was_single_precision = fits_single_precision and (low % 1 != 0 or high % 1 != 0)
    tolerance = 4 * np.finfo(np.float32).eps if was_single_precision else _TOLERANCE_OF_SIZE
    return bool(high - low <= tolerance * abs(high))
