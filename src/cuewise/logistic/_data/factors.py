"""Recognise factors, or categorical variables, among the columns of X, and find their reference levels.

A factor is known by its dummies. A dummy is a column of two values, which is "on" at the rarer of them, and no two
dummies of one factor are on in the same row. The reference level is the one without a dummy, at which all are off.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import dense_rows

_MOST_FEATURES = 2000  # that are searched, since the prior then holds a square matrix of them
_SCREENING_ROWS = 32


class References(NamedTuple):
    """`X @ slopes + offsets` has a column for each factor, which is 1 at its reference level and 0 elsewhere."""

    slopes: Floats  # [feature, factor]
    offsets: Floats  # [factor]


def two_valued_columns(features: Features) -> Ints:
    """Give the positions of the columns that have at most two values, or none if X is too wide or sparse to search."""
    if features.is_thin or not 0 < features.X.shape[1] <= _MOST_FEATURES:
        return np.zeros(0, int)

    # A few rows rule out nearly all columns of measurements, which spares a copy of those.
    first_rows = dense_rows(features.X, features.unique_rows.rows[:_SCREENING_ROWS])
    steps = np.diff(np.sort(first_rows, axis=0), axis=0)
    candidates = np.flatnonzero(np.count_nonzero(steps, axis=0) < 2)

    rows = dense_rows(features.X[:, candidates], features.unique_rows.rows)
    is_at_an_end = (rows == rows.min(axis=0)) | (rows == rows.max(axis=0))
    return candidates[is_at_an_end.all(axis=0)]


def find_references(features: Features, excluded: Sequence[int]) -> tuple[References, Bools] | None:
    """Find the factors' reference levels, and mark the rows of X that are at each, as [row, factor].

    The `excluded` columns are never taken for dummies. A reference level with half the trials or more is passed over,
    since the data pin it down. Give None if no level is left.
    """
    columns = np.setdiff1d(two_valued_columns(features), np.array(excluded, int))
    if len(columns) < 2:
        return None
    rows, weights = features.unique_rows.rows, features.unique_rows.weights
    values = dense_rows(features.X[:, columns], slice(None))
    on, off = _on_and_off_values(values[rows], weights)
    is_on = (values == on) & (on != off)

    slopes, offsets, indicators = [], [], []
    for dummies in _exclusive_sets(is_on[rows], weights):
        is_reference = ~is_on[:, dummies].any(axis=1)
        n_reference_trials = weights @ is_reference[rows]
        if len(dummies) > 1 and 0 < 2 * n_reference_trials < weights.sum():
            # The reference level's indicator is 1 − Σ (dummy − off) / (on − off).
            steps = (on - off)[dummies]
            slopes.append(np.bincount(columns[dummies], weights=-1 / steps, minlength=features.X.shape[1]))
            offsets.append(1 + np.sum(off[dummies] / steps))
            indicators.append(is_reference)
    if not slopes:
        return None
    references = References(np.array(slopes, float).T, np.array(offsets))
    return references, np.array(indicators).T


def _on_and_off_values(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Give each column's rarer value and its commoner one, since a dummy may have been rescaled or turned over."""
    low, high = values.min(axis=0), values.max(axis=0)
    n_high_trials = weights @ (values == high)
    is_high_rarer = 2 * n_high_trials <= weights.sum()
    on = np.where(is_high_rarer, high, low)
    off = np.where(is_high_rarer, low, high)
    return on, off


def _exclusive_sets(is_on: Bools, weights: Floats) -> list[list[int]]:
    """Sort the dummies of `is_on`, [row, dummy], into sets within which no two are ever on together."""
    n_trials_on = weights @ is_on
    is_ever_on = n_trials_on > 0
    as_numbers = is_on.astype(np.float32)
    never_meet = (as_numbers.T @ as_numbers == 0) & is_ever_on  # [dummy, dummy]

    # Rare levels of two factors may never meet by chance, so the commonest levels are placed first. Of two that are
    # equally common, the one with fewer possible partners is.
    order = np.lexsort([never_meet.sum(axis=1), -n_trials_on])

    sets = []
    is_unplaced = never_meet.any(axis=1) & is_ever_on
    while is_unplaced.any():
        members = []
        may_join = is_unplaced.copy()
        while may_join.any():
            first_in_order = int(order[may_join[order].argmax()])
            members.append(first_in_order)
            may_join &= never_meet[first_in_order]
        is_unplaced[members] = False
        sets.append(members)
    return sets
