"""The unique rows of the training data: each distinct pair of a row of X and a label, with its total weight.

Repeated stimuli then cost one row each, and a fit depends neither on the order of the rows nor on whether repeats came
as copies or as weights. Repeats are found by sorting the rows on a 64-bit hash of their values.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cuewise._core.chunks import chunks
from cuewise._core.typing import Bools, Floats, Ints

Hashes = NDArray[np.uint64]

# Multiplying by an odd number, modulo 2⁶⁴, never makes two different values equal.
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class UniqueRows(NamedTuple):
    """Each array has one entry for each unique row."""

    rows: Ints  # positions in X
    labels: Ints
    weights: Floats  # summed over the repeats
    digest: int  # a hash of all the data, which a fit stores so that it can recognise them later


def dense_rows(X: Any, rows: slice | Ints) -> Floats:
    """Give these rows of a dense or sparse matrix as a dense array of doubles."""
    block = X[rows]
    if sparse.issparse(block):
        block = block.toarray()
    return np.asarray(block, dtype=np.float64)


def unique_rows_of(X: Any, labels: Ints, weights: Floats) -> UniqueRows:
    """Merge the rows of X that are equal and have the same label. Rows of weight zero are dropped."""
    hashes = _hash_rows(X, labels)
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(hashes[rows])]

    starts = np.flatnonzero(_differs_from_previous(X, labels, hashes, rows))
    totals = np.add.reduceat(weights[rows], starts)
    rows = rows[starts]

    bits_of_totals = totals.astype(np.float32).view(np.uint32)
    digest = _scrambled(hashes[rows] + bits_of_totals).sum()
    return UniqueRows(rows, labels[rows], totals, int(digest))


def row_kinds(X: Any, labels: Ints) -> Ints:
    """Give each row a number that it shares with its repeats. The numbers' order is as good as random."""
    _, kinds = np.unique(_hash_rows(X, labels), return_inverse=True)
    return kinds


def _differs_from_previous(X: Any, labels: Ints, hashes: Hashes, rows: Ints) -> Bools:
    """Mark each of `rows`, which are sorted by their hashes, that is not a repeat of the one before it."""
    differs = np.r_[True, hashes[rows[1:]] != hashes[rows[:-1]]]

    # Equal hashes only suggest equal rows, so neighbours with equal hashes are compared in full.
    tied = np.flatnonzero(~differs)
    for part in chunks(len(tied), _entries_per_row(X), at_least=1):
        this = rows[tied[part]]
        previous = rows[tied[part] - 1]
        n_unequal = np.asarray((X[this] != X[previous]).sum(axis=1)).ravel()
        differs[tied[part]] = (n_unequal > 0) | (labels[this] != labels[previous])
    return differs


def _hash_rows(X: Any, labels: Ints) -> Hashes:
    """Hash each row: its label, plus the bits of each value times an odd multiplier for its column, modulo 2⁶⁴."""
    column_numbers = np.arange(1, X.shape[1] + 1, dtype=np.uint64)
    multipliers = _scrambled(column_numbers) | np.uint64(1)
    sums = labels.astype(np.uint64)
    for part in chunks(X.shape[0], _entries_per_row(X), at_least=1):
        if sparse.issparse(X):  # a zero adds nothing to the sum, so it need not be visited
            block = sparse.coo_array(X[part], dtype=np.float64, copy=True)
            block.sum_duplicates()
            np.add.at(sums[part], block.row, _bits(block.data) * multipliers[block.col])
        else:
            sums[part] += _bits(dense_rows(X, part)) @ multipliers
    return _scrambled(sums)


def _bits(values: Floats) -> Hashes:
    """Read doubles as integers, which are equal if the doubles are."""
    bits = (values + 0.0).view(np.uint64)  # adding zero turns −0 into 0
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits, so those are folded into the low ones
    return bits


def _entries_per_row(X: Any) -> int:
    return X.size // X.shape[0]  # the size of a sparse matrix counts what it stores


def _scrambled(integers: Hashes) -> Hashes:
    """Map integers, one to one, to others that look random."""
    for _ in range(2):
        integers = integers * _ODD_MULTIPLIER
        integers ^= integers >> np.uint64(31)
    return integers
