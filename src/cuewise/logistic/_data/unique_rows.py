"""The distinct (row, label) pairs of the training data, with their total weights.

Repeated stimuli then cost one row each, and a fit depends neither on the order of the rows nor on whether
repeats came as copies or as weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cuewise._core.chunks import chunks
from cuewise._core.typing import Floats, Ints

_ODD = np.uint64(0x9E3779B97F4A7C15)


class UniqueRows(NamedTuple):
    rows: Ints  # positions in X
    labels: Ints
    weights: Floats
    digest: int  # recognises the same data later


def dense_rows(X: Any, rows: slice | Ints) -> Floats:
    block = X[rows]
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float64)


def unique_rows_of(X: Any, labels: Ints, weights: Floats) -> UniqueRows:
    keys = _hash_rows(X, labels)
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(keys[rows])]

    # Equal keys only suggest equal rows, so neighbours with equal keys are compared in full.
    is_new = np.r_[True, keys[rows[1:]] != keys[rows[:-1]]]
    suspects = np.flatnonzero(~is_new)
    for part in chunks(len(suspects), _entries_per_row(X), at_least=1):
        this, previous = rows[suspects[part]], rows[suspects[part] - 1]
        differs = np.asarray((X[this] != X[previous]).sum(axis=1)).ravel() > 0
        is_new[suspects[part]] = differs | (labels[this] != labels[previous])

    starts = np.flatnonzero(is_new)
    totals, rows = np.add.reduceat(weights[rows], starts), rows[starts]
    digest = _mix(keys[rows] + totals.astype(np.float32).view(np.uint32)).sum()
    return UniqueRows(rows, labels[rows], totals, int(digest))


def row_kinds(X: Any, labels: Ints) -> Ints:
    """Number the distinct pairs of a row and a label, in an order that is as good as random."""
    return np.unique(_hash_rows(X, labels), return_inverse=True)[1]


def _hash_rows(X: Any, labels: Ints) -> NDArray[np.uint64]:
    multipliers = _mix(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    keys = labels.astype(np.uint64)
    for part in chunks(X.shape[0], _entries_per_row(X), at_least=1):
        if sparse.issparse(X):  # a zero adds nothing to a key, so it need not be visited
            block = sparse.coo_array(X[part], dtype=np.float64, copy=True)
            block.sum_duplicates()
            np.add.at(keys[part], block.row, _bits(block.data) * multipliers[block.col])
        else:
            keys[part] += _bits(dense_rows(X, part)) @ multipliers
    return _mix(keys)


def _bits(values: Floats) -> NDArray[np.uint64]:
    bits = (values + 0.0).view(np.uint64)  # adding zero turns −0 into 0
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    return bits


def _entries_per_row(X: Any) -> int:
    return X.size // X.shape[0]  # the size of a sparse matrix counts what it stores


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        x = x * _ODD
        x ^= x >> np.uint64(31)
    return x
