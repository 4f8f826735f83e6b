"""From a table of trials to each curve's counts."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns, TrialTable


def read_stimuli(trials: TrialTable, name: Hashable, *, log: bool) -> Floats:
    """Give each row's place on the curve's axis. On a log axis, that of a stimulus of zero or less is −∞."""
    x = _table.numeric(trials.table, name)
    trials.exclude(np.isnan(x), "blank stimulus")
    trials.require_safe_scale("The stimulus", x)
    if log:
        x = np.log(x, where=x > 0, out=np.full(x.size, -np.inf))
    levels, is_finite = x.copy(), np.isfinite(x)
    levels[is_finite] = _table.merge_near_equal(x[is_finite], _table.span_of(x))
    return levels


def read_blocks(trials: TrialTable, block: Columns | None, *, each_row_is_one: bool) -> Ints:
    """Number the blocks, within which the probability is taken to be constant."""
    if block is not None:
        codes, _ = _table.labels(trials.table, block)
        trials.exclude(codes < 0, "blank block")
        return codes
    n_rows = len(trials.table)
    return np.arange(n_rows) if each_row_is_one else np.zeros(n_rows, np.intp)


def counts_by_observer(trials: TrialTable, x: Floats, successes: Floats, block: Ints) -> list[dict[Any, Floats]]:
    """Give each observer's conditions, each as [stimulus or trials or successes, level within a block]."""

    def counted(rows: Ints) -> Floats:
        if not rows.size:
            return np.empty((3, 0))
        is_first = np.ones(rows.size, bool)
        is_first[1:] = (x[rows[1:]] != x[rows[:-1]]) | (block[rows[1:]] != block[rows[:-1]])
        firsts = np.flatnonzero(is_first)
        n_trials = np.add.reduceat(trials.counts[rows], firsts)
        n_successes = np.add.reduceat(successes[rows], firsts)
        counts = np.array([x[rows[firsts]], n_trials, n_successes])
        return counts[:, np.lexsort(counts[::-1])]  # so that the blocks' names change nothing

    return [
        {trials.conditions[condition]: counted(rows) for condition, rows in cells.items()}
        for cells in trials.cells(sort_by=[x, block])
    ]
