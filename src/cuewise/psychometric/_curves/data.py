"""From a table of trials to each curve's counts."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns, TrialTable


class Partition(NamedTuple):
    """One way to divide the trials into blocks."""

    columns: Columns | None
    counts: list[dict[Any, Floats]]  # as `counts_by_observer` gives them


def read_stimuli(trials: TrialTable, name: Hashable, *, log: bool) -> Floats:
    """Give each row's place on the curve's axis. On a log axis, that of zero is −∞, and a negative one has NaN."""
    x = _table.numeric(trials.table, name)
    trials.exclude(np.isnan(x), "blank stimulus")
    trials.require_safe_scale("The stimulus", x)
    if log:
        x = np.log(x, where=x > 0, out=np.where(x == 0, -np.inf, np.nan))
    levels, is_finite = x.copy(), np.isfinite(x)
    levels[is_finite] = _table.merge_near_equal(x[is_finite], _table.span_of(x))
    return levels


def read_blocks(trials: TrialTable, block: Columns | None) -> list[tuple[Columns | None, Ints]]:
    """Give each way to number the rows' blocks, with its columns. If the user named none, they are sought by name."""
    if block is None:
        return trials.partitions()
    codes, _ = _table.labels(trials.table, block)
    trials.exclude(codes < 0, "blank block")
    return [(block, codes)]


def counts_by_observer(
    trials: TrialTable, x: Floats, successes: Floats, block: Ints, *, keep_rows_apart: bool = False
) -> list[dict[Any, Floats]]:
    """Give each observer's conditions, each as [stimulus, trials, successes or block; cell].

    A cell is the trials at one level within a block, or else one row.
    """

    def counted(rows: Ints) -> Floats:
        if not rows.size:
            return np.empty((4, 0))
        is_first = np.ones(rows.size, bool)
        if not keep_rows_apart:
            is_first[1:] = (x[rows[1:]] != x[rows[:-1]]) | (block[rows[1:]] != block[rows[:-1]])
        firsts = np.flatnonzero(is_first)
        n_trials = np.add.reduceat(trials.counts[rows], firsts)
        n_successes = np.add.reduceat(successes[rows], firsts)
        counts = np.array([x[rows[firsts]], n_trials, n_successes, block[rows[firsts]]])
        return counts[:, np.lexsort(counts[::-1])]  # so that the blocks' names change nothing

    return [
        {trials.conditions[condition]: counted(rows) for condition, rows in cells.items()}
        for cells in trials.cells(sort_by=[x, block])
    ]
