"""Factors among the columns of X, known by their dummies: columns of two values, of which no two are on at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import dense_rows

_MOST_FEATURES = 2000  # that are searched. The prior then has a square matrix of them


class References(NamedTuple):
    """`X @ slopes + offsets` has a column for each factor, which is 1 at the level that has no dummy."""

    slopes: Floats
    offsets: Floats


def two_valued(features: Features) -> Ints:
    """Give the columns that have at most two values."""
    if features.is_thin or not 0 < features.X.shape[1] <= _MOST_FEATURES:
        return np.zeros(0, int)
    # A few rows rule out nearly all columns of measurements, which spares a copy of them.
    some = np.sort(dense_rows(features.X, features.unique_rows.rows[:32]), axis=0)
    candidates = np.flatnonzero(np.count_nonzero(np.diff(some, axis=0), axis=0) < 2)
    rows = dense_rows(features.X[:, candidates], features.unique_rows.rows)
    return candidates[((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))).all(axis=0)]


def references(features: Features, excluded: Sequence[int]) -> tuple[References, Bools] | None:
    """Find the levels that have no dummy, and give their indicators in every row of X.

    A level with most of the trials is passed over, since the data pin it down.
    """
    unique_rows, columns = features.unique_rows, np.setdiff1d(two_valued(features), np.array(excluded, int))
    if len(columns) < 2:
        return None
    values = dense_rows(features.X[:, columns], slice(None))
    low, high = values[unique_rows.rows].min(axis=0), values[unique_rows.rows].max(axis=0)
    # A dummy may have been rescaled, or turned over. It is on at its rarer value.
    is_high_rarer = 2 * unique_rows.weights @ (values[unique_rows.rows] == high) <= unique_rows.weights.sum()
    on, off = np.where(is_high_rarer, high, low), np.where(is_high_rarer, low, high)
    is_on = (values == on) & (on != off)

    slopes, offsets, indicators = [], [], []
    for dummies in _exclusive_sets(is_on[unique_rows.rows], unique_rows.weights):
        is_reference = ~is_on[:, dummies].any(axis=1)
        if (
            len(dummies) > 1
            and 0 < 2 * unique_rows.weights @ is_reference[unique_rows.rows] < unique_rows.weights.sum()
        ):
            steps = (on - off)[dummies]
            slopes.append(np.bincount(columns[dummies], -1 / steps, features.X.shape[1]))
            offsets.append(1 + np.sum(off[dummies] / steps))
            indicators.append(is_reference)
    return (References(np.array(slopes, float).T, np.array(offsets)), np.array(indicators).T) if slopes else None


def _exclusive_sets(is_on: Bools, weights: Floats) -> list[list[int]]:
    """Rare levels of two factors may never meet by chance, so the commonest levels are placed first."""
    counts, as_numbers = weights @ is_on, is_on.astype(np.float32)
    never_meet = (as_numbers.T @ as_numbers == 0) & (counts > 0)
    is_left, sets = never_meet.any(axis=1) & (counts > 0), []
    order = np.lexsort([never_meet.sum(axis=1), -counts])
    while is_left.any():
        may_join, members = is_left.copy(), []
        while may_join.any():
            members.append(int(order[may_join[order].argmax()]))
            may_join &= never_meet[members[-1]]
        is_left[members] = False
        sets.append(members)
    return sets
