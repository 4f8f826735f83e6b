"""A user's table, counted curve by curve."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise._table.trial_table import Rows
from cuewise.psychometric._engine.counts import Counts

_FAR = 10  # spans of the inner levels
_FALLING = -2.58  # in standard errors: a flat curve, which is only flagged, passes this one time in 200


@dataclass(frozen=True)
class CurveData:
    """One curve's trials, on its axis. `cells` holds stimuli, in spans from the middle, then trials and successes.

    With overdispersion a level has a cell for each of its blocks.
    """

    counts: Counts
    cells: Floats
    ends: Floats  # of the span, which leaves out far catch trials
    step: float  # between levels, in spans

    @classmethod
    def of(cls, levels: Floats, trials: Floats, successes: Floats) -> Self:
        if np.isinf(levels).any():
            raise UnusableError("a stimulus of zero or less has no place on a log axis; remove those trials")
        counts = Counts.of(levels, trials, successes)
        if counts.levels.size < 2:
            raise UnusableError("only one stimulus level" if levels.size else "no trials")
        if counts.trend(on_ranks=True) < _FALLING:
            raise UnusableError("performance falls as the stimulus grows; check `positive` and the stimulus's sign")
        low, high = ends = _ends(counts.levels)
        gaps = np.sort(np.diff(counts.levels))
        cells = np.array([(levels - low) / (high - low) - 0.5, trials, successes])
        return cls(counts, cells, ends, max(gaps[(gaps.size - 1) // 2] / (high - low), 1e-9))

    def likeliest_step(self) -> float:
        """Give the place that best splits the responses into fewer and more than their mean."""
        x, trials, successes = self.cells
        last = np.argmax(np.cumsum(trials * (successes.sum() / trials.sum()) - successes)[:-1])
        return float(x[last] + x[last + 1]) / 2


def _ends(levels: Floats) -> Floats:
    """A level far beyond the others is a catch trial or a typing slip, and does not set the priors."""
    first, last = 0, levels.size - 1
    while last - first >= 4:
        inner = levels[last - 1] - levels[first + 1]
        is_far = np.array([levels[first + 1] - levels[first], levels[last] - levels[last - 1]]) > _FAR * inner
        if not is_far.any():
            break
        first, last = first + is_far[0], last - is_far[1]
    return levels[[first, last]]


class CurveTrials(Rows):
    """The rows of a table of trials or counts. `x` is the stimulus, or its logarithm."""

    def __init__(self, table: pd.DataFrame, observer: Columns | None, condition: Columns | None) -> None:
        super().__init__(table, observer)
        self.condition, self.conditions = _table.groups(table, condition)
        self.exclude(self.condition < 0, "blank condition")
        self.curve = self.observer * len(self.conditions) + self.condition
        self._shown = np.unique(self.curve[self.kept])

    @property
    def n_curves(self) -> int:
        return self._shown.size

    def read_stimuli(self, name: Hashable, log: bool) -> None:
        stimuli = _table.numeric(self.table, name)
        self.exclude(np.isnan(stimuli), "blank stimulus")
        self.require_safe_scale("The stimulus", stimuli)
        if log:
            stimuli = np.log(stimuli, where=stimuli > 0, out=np.full(stimuli.size, -np.inf))
        self.x = stimuli.copy()
        usable = np.isfinite(stimuli)
        self.x[usable] = _table.snapped(stimuli[usable], _table.span_of(stimuli))

    def read_blocks(self, block: Columns | None, *, are_rows: bool) -> Ints:
        if block is None:
            return np.arange(len(self.table)) * are_rows
        codes, _ = _table.labels(self.table, block)
        self.exclude(codes < 0, "blank block")
        return codes

    def by_observer(self, successes: Floats, block: Ints) -> Iterator[tuple[Any, dict[Any, Floats]]]:
        """Yield each observer, with each condition's levels, trials and successes, added up within blocks."""
        rows = np.flatnonzero(self.kept)
        rows = rows[np.lexsort([block[rows], self.x[rows], self.curve[rows]])]
        keys = np.array([self.curve[rows], self.x[rows], block[rows]])
        first = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))[: rows.size])
        curve = self.curve[rows[first]]
        cells = np.array([keys[1, first], *(np.add.reduceat(x[rows], first) for x in (self.counts, successes))])
        cells = cells[:, np.lexsort([*cells[::-1], curve])]  # so that neither row order nor blocks' names matter
        starts, ends = curve.searchsorted(self._shown), curve.searchsorted(self._shown, side="right")
        observers, conditions = np.divmod(self._shown, len(self.conditions))
        for own in np.split(np.arange(self.n_curves), np.flatnonzero(np.diff(observers)) + 1):
            found = {self.conditions[conditions[i]]: cells[:, starts[i] : ends[i]] for i in own}
            yield self.observers[observers[own[0]]], found

    def exclusions(self) -> list[dict[str, Any]]:
        return self.count_excluded("condition", self.condition, self.conditions)
