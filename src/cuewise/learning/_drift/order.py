"""Checks that an observer's rows are in the order of time. Each gives a message, or nothing."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns

_COUNTS_TRIALS = re.compile(r"(?i)trial[ _.]?(n|no|num|number|index)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class TrialNumbers:
    """The columns that number the trials. Unless the user names them, a numeric one called "trial" serves."""

    def __init__(self, table: pd.DataFrame, trial: Columns | None) -> None:
        self.is_named, self._index = trial is not None, table.index
        guessed = [name for name in table.select_dtypes("number") if _COUNTS_TRIALS.fullmatch(str(name))][:1]
        names = (_table.as_list(trial) or [trial]) if self.is_named else guessed
        keys = [_in_time(table, name, is_last=name == names[-1]) for name in names] or [
            np.arange(len(table), dtype=float)
        ]
        self._ranks, self._last = table.groupby(keys).ngroup().to_numpy(float), keys[-1]
        self._counts = all(pd.api.types.is_numeric_dtype(table[name]) for name in names[-1:])
        self._names = ", ".join(map(repr, names))

    def disorder(self, rows: Ints, session: Ints) -> str:
        """Numbers may start again with each session, and those of a column that was only guessed at with each block."""
        numbers = self._ranks[rows]
        falls = np.flatnonzero((np.diff(numbers) <= 0) & (np.diff(session) == 0))
        if not falls.size:
            return ""
        repeats = pd.DataFrame({"session": session, "number": numbers}).duplicated().mean() > 0.25
        if not self.is_named and repeats and falls.size < numbers.size / 8:
            return ""
        return (
            f"The trials are out of order: {self._names} does not rise at row {self._index[rows[falls[0] + 1]]}. Rows "
            "are taken as the order in time, so sort them, and name the sessions if the numbers start again in each."
        )

    def gaps(self, rows: Ints) -> str:
        if not (self._names and self._counts and (np.diff(self._last[rows]) > 1).any()):
            return ""
        return (
            f"The changes count rows from 1, but {self._names} skips some numbers. If they were meant as its values, "
            "give a column that changes there instead."
        )


def _in_time(table: pd.DataFrame, name: Any, *, is_last: bool) -> Floats:
    """Give numbers their values, and dates their ranks. Other labels, such as blocks' names, count as they appear."""
    values = _table.column(table, name)
    if pd.api.types.is_numeric_dtype(values):
        return _table.numeric(table, name)
    codes, labels = _table.labels(table, name)
    if (ranks := _ranks(labels, is_ordered=_table.is_ordered(table, name))) is None:
        if is_last:
            raise OptionError(f"Column {name!r} in ", named("trial"), " must hold numbers, or dates like 2024-01-31.")
        ranks = np.arange(len(labels))
    return np.append(ranks, np.nan)[codes]


def _ranks(labels: list[Any], *, is_ordered: bool) -> Ints | None:
    if is_ordered:
        return np.arange(len(labels))
    if np.isfinite(numbers := pd.to_numeric(pd.Series(list(map(str, labels))), errors="coerce").to_numpy(float)).all():
        return numbers.argsort().argsort()
    return np.argsort(labels).argsort() if all(_ISO_DATE.match(str(x)) and isinstance(x, str) for x in labels) else None


def session_fault(session: Ints, labels: list[Any], index: pd.Index, *, is_ordered: bool) -> str:
    firsts = np.flatnonzero(np.diff(session, prepend=-1) != 0)
    runs = session[firsts]
    if (is_back := pd.Index(runs).duplicated()).any():
        return (
            f"Session {label_text(labels[runs[is_back][0]])} comes back at row {index[firsts[is_back][0]]}, after "
            "another. Sort the rows by time, or give each session a label of its own."
        )
    if runs.size > 1 and (ranks := _ranks(labels, is_ordered=is_ordered)) is not None:
        for later in 1 + np.flatnonzero(np.diff(ranks[runs]) < 0):
            pair = (label_text(labels[run]) for run in runs[[later, later - 1]])
            return "The trials are out of order: session {} follows session {}. Sort the rows by time.".format(*pair)
    return ""
