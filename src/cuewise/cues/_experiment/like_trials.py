"""Trials that should get the same response, so that whatever sets their blocks apart can be tested."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.circles import wrap
from cuewise._core.typing import Floats, Ints
from cuewise.cues._experiment.trials import CueTrials

_MOST_CONFOUNDED = 0.5  # the share of the variance of targets, or of conflicts, that may lie between blocks


class LikeTrials(NamedTuple):
    """Each array has an entry for each kept row."""

    cell: Ints  # one observer's trials in one condition
    group: Ints  # those of a cell with the same target and conflict, or nearly
    signals: Floats  # [signal, kept row]

    @classmethod
    def of(cls, rows: CueTrials) -> Self:
        cell = numbered(rows.observer[rows.kept], rows.condition[rows.kept])
        signals = _signals(rows)
        group = numbered(cell, *signals)
        if rows.counts[rows.kept].sum() < 2 * (group.max() + 1):  # targets seldom repeat, so nearby ones must serve
            group = numbered(cell, *(_in_bins(signal, cell) for signal in signals))
        return cls(cell, group, signals)

    def is_confounded_with(self, block: Ints) -> bool:
        part = numbered(self.cell, block)
        return any(_is_confounded(signal, self.cell, part) for signal in self.signals)


def errors(rows: CueTrials, settings: Floats) -> Floats:
    """Give the kept `settings`' errors, [row, axis], about each observer's median."""
    found = wrap(settings - rows.place, rows.period)[rows.kept]
    found = found - pd.DataFrame(found).groupby(rows.observer[rows.kept]).transform("median").to_numpy()
    return wrap(found, rows.period)


def _signals(rows: CueTrials) -> Floats:
    """Give what a response depends on by design, as [signal, kept row]: the cues' mean, and their offsets."""
    offsets = np.zeros((len(rows.table), max(map(len, rows.design.cues), default=1) - 1, rows.place.shape[1]))
    for condition in rows.design.combined:
        own = np.flatnonzero(rows.kept & (rows.condition == condition))
        if own.size:
            found = rows.offsets(condition, own)
            offsets[own, : found.shape[1]] = found
    return np.column_stack([rows.place, offsets.reshape(len(offsets), -1)])[rows.kept].T


def numbered(*keys: Any) -> Ints:
    """Number the rows from 0, so that those with the same keys share a number."""
    numbers = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        codes, distinct = pd.factorize(key)
        numbers, _ = pd.factorize(numbers * len(distinct) + codes)
    return numbers


def _in_bins(signal: Floats, cell: Ints) -> Floats:
    """Give each row's sixth, by rank within its cell."""
    return np.ceil(6 * pd.Series(signal).groupby(cell).rank(pct=True).to_numpy())


def _is_confounded(signal: Floats, cell: Ints, part: Ints) -> bool:
    """Say whether a signal was so blocked that the blocks' constants would take up its effect."""
    if _table.is_constant(signal):
        return False

    def sum_of_squares(group: Ints) -> float:
        means = np.bincount(group, signal) / np.bincount(group)
        return float(np.sum((signal - means[group]) ** 2))

    within_cells = sum_of_squares(cell)
    varies_within_cells = within_cells > 1e-12 * signal.size * np.ptp(signal) ** 2
    return bool(varies_within_cells and sum_of_squares(part) < (1 - _MOST_CONFOUNDED) * within_cells)
