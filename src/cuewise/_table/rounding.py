"""Numbers that differ only by rounding are equal."""

from typing import Any

import numpy as np

from cuewise._core.typing import Bools, Floats

OF_SIZE = 1e-13  # some hundreds of roundings in double precision
OF_SPAN = 1e-6  # some tens in single precision, and finer than any apparatus sets a stimulus


def equal(a: Any, b: Any, span: float = 0.0) -> Bools:
    """Compare values of a quantity that ranges over `span`. Different whole numbers, such as codes, are never equal."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_close = np.abs(a - b) <= np.maximum(OF_SIZE * np.minimum(np.abs(a), np.abs(b)), OF_SPAN * span)
        is_close |= (_in_single(a) == b) | (_in_single(b) == a)
        return (a == b) | (is_close & ((a % 1 != 0) | (b % 1 != 0)))


def _in_single(x: Any) -> Floats:
    with np.errstate(over="ignore"):
        single = np.asarray(x).astype(np.float32).astype(float)
    return np.where(np.abs(single) > 1e-37, single, x)  # smaller values would all become zero


def span_of(values: Floats) -> float:
    """Measure the range of the middle four fifths, which neither a typo nor a far catch trial stretches."""
    ordered = np.sort(values[np.isfinite(values)], axis=None)
    return float(ordered[-1 - ordered.size // 10] - ordered[ordered.size // 10]) if ordered.size else 0.0


def merge_near_equal(values: Floats, span: float) -> Floats:
    """Give values that are equal but for rounding the smallest among them."""
    distinct, which = np.unique(values, return_inverse=True)
    is_first = np.append(True, ~equal(distinct[1:], distinct[:-1], span))[: distinct.size]
    lowest = distinct[is_first][np.cumsum(is_first) - 1]
    # Neighbours can be close all along a dense scale, and then they are no cluster.
    return np.where(equal(distinct, lowest, 2 * span), lowest, distinct)[which].reshape(values.shape)


def is_constant(values: Floats) -> bool:
    """Say whether a column varies only in the last digits of its precision, single or double."""
    low, high = values.min(), values.max()
    is_single = (_in_single(values) == values).all() and (low % 1 or high % 1)
    return bool(high - low <= (4 * np.finfo(np.float32).eps if is_single else OF_SIZE) * abs(high))
