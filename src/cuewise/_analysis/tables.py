"""A result's tables. Each is declared once, and its order, types, display and reference follow from that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

Row: TypeAlias = dict[str, Any]
# A label is the user's own value, such as an observer's name. Text is ours.
DType: TypeAlias = Literal["label", "text", "count", "number", "p_value", "truth"]


@dataclass(frozen=True)
class Column:
    name: str
    dtype: DType
    doc: str = ""  # for the reference. The ends of an interval need none
    optional: bool = False  # whether it is left out when no row has it
    ends: tuple[str, ...] = ()  # the two columns that hold its interval
    error: str = ""  # the column that holds its standard error
    heading: str = ""  # in a report, if its name will not do
    decimals: int | None = None  # in a report, if three figures will not do

    def if_given(self) -> Self:
        return replace(self, optional=True)


PLAIN_ENDS = ("low", "high")  # for a row's one estimate. Any other estimate x has x_low and x_high


def ends_of(name: str) -> tuple[str, str]:
    return f"{name}_low", f"{name}_high"


def numbers(*names: str, optional: bool = False) -> list[Column]:
    """Declare columns that another column's `ends` or `error` explains."""
    return [Column(name, "number", optional=optional) for name in names]


def estimate(name: str, doc: str, *, ends: tuple[str, str] | None = None, **options: Any) -> list[Column]:
    """Declare an estimate, followed by the two ends of its interval."""
    ends = ends or ends_of(name)
    column = Column(name, "number", doc, ends=ends, **options)
    return [column, *numbers(*ends, optional=column.optional)]


def with_interval(name: str, values: Iterable[Any]) -> Row:
    """Name an estimate and its two ends, for a row."""
    return dict(zip((name, *ends_of(name)), values, strict=True))


class Table:
    def __init__(self, name: str, doc: str, columns: Iterable[Column]) -> None:
        self.name, self.doc = name, doc
        self.columns = {column.name: column for column in columns}

    def build(self, rows: Sequence[Row] | pd.DataFrame = ()) -> pd.DataFrame:
        """Lay out rows, or a frame of whole columns. A value that is not given is blank."""
        if isinstance(rows, pd.DataFrame):
            return rows.reindex(columns=[column.name for column in self._columns_for(rows.columns)])
        if not rows:  # most results leave some tables empty, and making those would take longer than a small fit
            return self._empty.copy()
        given = {name for row in rows for name in row}
        return _frame(self._columns_for(given), rows)

    def renamed(self, name: str) -> "Table":
        return Table(name, self.doc, self.columns.values())

    def view(self, caption: str, columns: str) -> "View":
        """Choose columns for a report, by their names with spaces between."""
        return View(self, caption, [self.columns[name] for name in columns.split()])

    def whole_view(self, caption: str) -> "View":
        """Show every column, with each interval beside its estimate."""
        ends = {name for column in self.columns.values() for name in column.ends}
        return View(self, caption, [column for column in self.columns.values() if column.name not in ends], True)

    def _columns_for(self, given: Iterable[str]) -> list[Column]:
        given = set(given)
        if undeclared := sorted(given - self.columns.keys()):
            raise KeyError(f"The table {self.name!r} does not declare {undeclared}.")
        return [column for column in self.columns.values() if column.name in given or not column.optional]

    @cached_property
    def _empty(self) -> pd.DataFrame:
        return _frame(self._columns_for([]), [])


class View(NamedTuple):
    """What a report shows of a table. Its download has every column."""

    table: Table
    caption: str
    columns: list[Column]
    with_observers: bool = False  # whether observers' rows stay, where there are rows for the group too
    is_overview: bool = False  # as for a `Figure`


def _frame(columns: list[Column], rows: Sequence[Row]) -> pd.DataFrame:
    return pd.DataFrame({column.name: _values(column, rows) for column in columns}, copy=False)


def _values(column: Column, rows: Sequence[Row]) -> Any:
    if column.dtype in ("label", "text"):
        words = [row.get(column.name, "") for row in rows]
        # Beside a None, pandas would turn whole numbers into floats.
        return words if words and None not in words else pd.Series(words, dtype=object)
    values = [row.get(column.name, np.nan) for row in rows]
    if column.dtype in ("number", "p_value"):
        return np.array(values, float)
    if not values:
        return np.array(values, bool if column.dtype == "truth" else np.int64)
    return np.array(values)  # counts stay whole unless one is blank


# The columns that mean the same in every analysis.
OBSERVER = Column("observer", "label", "The observer. It is blank in a row for the group.")
CONDITION = Column("condition", "label", "The condition.")
N = Column("n", "count", "The trials behind the row.", heading="Trials")
N_OBSERVERS = Column("n_observers", "count", "The observers behind the row.")
P_VALUE = Column("p_value", "p_value", "The test's p-value.", heading="p")
P_HOLM = Column("p_holm", "p_value", "That p-value, adjusted for the other tests by Holm's method.", heading="p, Holm")
DF = Column("df", "count", "The test's degrees of freedom.")
FLAG = Column("flag", "text", "Empty, unless there is no fit or an unreliable one.")
NOTE = Column("note", "text", "Any caution about the row.")


def exclusions(place: Column = CONDITION) -> Table:
    """Declare the table that `TrialTable.exclusions` fills."""
    reason = Column("reason", "text", "Why they were left out.")
    return Table("exclusions", "Every trial that no estimate rests on.", [OBSERVER, place, reason, N])
