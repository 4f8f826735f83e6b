"""A user's trial table, sorted into observers and conditions."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise._table.rows import Rows
from cuewise.cues._experiment.design import Combined, Design, UnusableError, cue_name

CueColumns: TypeAlias = Hashable | Mapping[Any, Hashable]

CONFLICT = "in conflict (used for weights only)"
MAX_OBSERVERS = 10_000


def wrap(difference: Floats, period: float | None) -> Floats:
    """Take a difference the short way round the circle, if there is one."""
    return difference if period is None else (difference + period / 2) % period - period / 2


def require_congruent(congruent: Ints, rows: Ints) -> None:
    if not congruent.size:
        raise UnusableError("only conflict trials" if rows.size else "no trials")


class Trials(Rows):
    """The rows of a trial table. `level` is the value that a row's cues share, and `conflict` how far they differ."""

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        condition: Columns,
        combined: Combined | None,
        observer: Columns | None,
        counts: Floats | None = None,
    ) -> None:
        super().__init__(table, observer, counts)
        self._combined = combined
        self.condition, self._present = _table.labels(table, condition)
        if not (self.observers and self._present):
            blank = condition if self.observers else observer
            raise ValueError(f"Column {blank!r} is blank on every row, so there is nothing to analyse.")
        checks.whole("The number of observers", len(self.observers), high=MAX_OBSERVERS)
        self.exclude(self.condition < 0, "blank condition")

    def read_values(
        self, option: str, columns: CueColumns | None, period: float | None = None, span: float = 0
    ) -> None:
        """Lay out the design, and find what each cue signalled on each row.

        Values that differ by a tiny part of their own span, or of the `span` of the responses, are equal.
        """
        per_cue = columns if isinstance(columns, Mapping) else {}
        self.design = design = Design.from_labels(self._present, self._combined, per_cue)
        self.level, self.conflict = np.zeros((2, len(self.table)))
        self._cue_values: dict[int, list[Floats]] = {}
        if isinstance(columns, Mapping):
            stacked = np.array([_table.numeric(self.table, column) for column in columns.values()])
            span = max(span, _table.span_of(stacked))
            values, members = dict(zip(columns, _table.snapped(stacked, span), strict=True)), design.members()
            for index, condition in enumerate(design.conditions):
                names = [_column_key(option, cue, columns) for cue in members.get(condition, [condition])]
                self._cue_values[index] = [values[name] for name in names]
                rows = np.flatnonzero(self.condition == index)
                cues = self.cue_values(index, rows)
                self.level[rows] = cues[:, -1]
                self.conflict[rows] = np.ptp(wrap(cues - cues[:, -1:], period), axis=1)
            self.conflict = _table.snapped(np.append(self.conflict, 0), max(span, period or 0))[:-1]
        elif isinstance(columns, Real) and columns not in self.table.columns:
            self.level[:] = checks.number(option, columns)
        elif columns is not None:
            level = _table.numeric(self.table, columns)
            self.level = _table.snapped(level, max(span, _table.span_of(level)))
        self.exclude(np.isnan(self.level + self.conflict), f"blank {option}")
        self.require_safe_scale(f"The {option}", np.abs(self.level) + self.conflict)

    def require_safe_scale(self, what: str, values: Floats) -> None:
        """Refuse values whose squares and reciprocals would overflow."""
        size = np.abs(values[self.kept]).max(initial=0)
        if size and not 1e-50 < size < 1e50:
            raise ValueError(f"{what} has values of size {size:.1g}, outside 1e-50 to 1e50. Change its units.")

    def cue_values(self, condition: int, rows: Ints) -> Floats:
        """Give one column for each of a condition's cues."""
        return np.column_stack([values[rows] for values in self._cue_values[condition]])

    def by_observer(self, responses: Floats) -> Iterator[tuple[Hashable, list[Ints]]]:
        """Yield each observer, with the rows kept in each condition, sorted so that their own order changes nothing."""
        rows = np.flatnonzero(self.kept)
        rows = rows[np.lexsort([responses[rows], self.conflict[rows], self.level[rows]])]
        size = len(self.design.conditions)
        cell = self.observer[rows] * size + self.condition[rows]
        ends = np.cumsum(np.bincount(cell, minlength=len(self.observers) * size))
        cells = np.split(rows[np.argsort(cell, kind="stable")], ends[:-1])
        for index, label in enumerate(self.observers):
            yield label, cells[index * size : (index + 1) * size]

    def exclusions(self) -> list[dict[str, Any]]:
        """Count the trials that no reliability rests on."""
        return self.count_excluded("condition", self.condition, self.design.conditions, {CONFLICT: self.conflict > 0})


def _column_key(option: str, cue: Hashable, columns: Mapping[Any, Hashable]) -> Hashable:
    name = cue_name(cue, columns)
    if name is None:
        raise OptionError(
            named(option),
            f" gives no column for condition {cue!r}; its keys are {_table.listing(columns)}. Add it if it "
            "is a single cue, list it in ",
            named("combined"),
            " if it is not, or remove its rows.",
        )
    return name
