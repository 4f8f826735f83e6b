"""Checks that an observer's rows are in the order of time.

Each check gives a message for the user, or an empty string if it finds nothing wrong.
"""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise._table.blocks import NAME_OF_TRIAL_NUMBERS

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class TrialNumbers:
    """The columns that number the trials. Unless the user names them, a numeric one called "trial" serves."""

    def __init__(self, table: pd.DataFrame, trial: Columns | None) -> None:
        self.is_named = trial is not None
        if self.is_named:
            names = _table.as_list(trial) or [trial]  # an empty list is then refused as an unknown column
        else:
            names = _guess_columns(table)

        if names:
            times = [_as_times(table, name, is_last=name == names[-1]) for name in names]
        else:
            times = [np.arange(len(table), dtype=float)]
        self._ranks = table.groupby(times).ngroup().to_numpy(float)  # of each row, by all the columns in turn
        self._last_column = times[-1]
        self._last_is_numeric = bool(names) and pd.api.types.is_numeric_dtype(table[names[-1]])
        self._row_labels = table.index
        self._names_text = ", ".join(map(repr, names))

    def disorder(self, rows: Ints, session: Ints) -> str:
        """Check that the numbers of one observer's `rows` rise. They may start again with each session."""
        numbers = self._ranks[rows]
        in_same_session = np.diff(session) == 0
        falls = np.flatnonzero((np.diff(numbers) <= 0) & in_same_session)
        if not falls.size:
            return ""

        # A guessed column may also start again with each block. It then repeats often, and falls seldom.
        share_repeated = pd.DataFrame({"session": session, "number": numbers}).duplicated().mean()
        counts_within_blocks = share_repeated > 0.25 and falls.size < numbers.size / 8
        if counts_within_blocks and not self.is_named:
            return ""
        row = self._row_labels[rows[falls[0] + 1]]
        return (
            f"The trials are out of order: {self._names_text} does not rise at row {row}. Rows "
            "are taken as the order in time, so sort them, and name the sessions if the numbers start again in each."
        )

    def gaps(self, rows: Ints) -> str:
        """Check that no number is skipped, since a change at the nth row is otherwise not at trial number n."""
        if not self._last_is_numeric:
            return ""
        skips_numbers = (np.diff(self._last_column[rows]) > 1).any()
        if not skips_numbers:
            return ""
        return (
            f"The changes count rows from 1, but {self._names_text} skips some numbers. If they were meant as its "
            "values, give a column that changes there instead."
        )


def session_disorder(session: Ints, labels: list[Any], index: pd.Index, *, is_ordered: bool) -> str:
    """Check that each session is one unbroken run of rows, and that sessions with an order come in that order.

    `session` gives each of one observer's rows its place among the `labels`, and `index` has those rows' own labels.
    """
    run_starts = np.flatnonzero(np.diff(session, prepend=-1) != 0)
    session_of_run = session[run_starts]
    repeats = np.flatnonzero(pd.Index(session_of_run).duplicated())
    if repeats.size:
        run = repeats[0]
        return (
            f"Session {label_text(labels[session_of_run[run]])} comes back at row {index[run_starts[run]]}, after "
            "another. Sort the rows by time, or give each session a label of its own."
        )

    if session_of_run.size < 2:
        return ""
    ranks = _ranks_in_time(labels, is_ordered=is_ordered)
    if ranks is None:
        return ""
    for before, after in pairwise(session_of_run):
        if ranks[after] < ranks[before]:
            return (
                f"The trials are out of order: session {label_text(labels[after])} follows session "
                f"{label_text(labels[before])}. Sort the rows by time."
            )
    return ""


def _guess_columns(table: pd.DataFrame) -> list[Any]:
    """List the first numeric column whose name suggests trial numbers, if there is one."""
    for name in table.select_dtypes("number"):
        if NAME_OF_TRIAL_NUMBERS.fullmatch(str(name).strip()):
            return [name]
    return []


def _as_times(table: pd.DataFrame, name: Any, *, is_last: bool) -> Floats:
    """Turn a column into numbers that rise with time, with NaN for a blank.

    Numbers keep their values, and dates become ranks. Other labels, such as the names of blocks, are ranked as they
    first appear, which will not do for the last of the columns.
    """
    if pd.api.types.is_numeric_dtype(_table.column(table, name)):
        return _table.numeric(table, name)
    codes, labels = _table.labels(table, name)
    ranks = _ranks_in_time(labels, is_ordered=_table.is_ordered(table, name))
    if ranks is None:
        if is_last:
            raise OptionError(f"Column {name!r} in ", named("trial"), " must hold numbers, or dates like 2024-01-31.")
        ranks = np.arange(len(labels))
    return np.append(ranks, np.nan)[codes]  # a blank's code is −1


def _ranks_in_time(labels: list[Any], *, is_ordered: bool) -> Ints | None:
    """Rank labels that are already in order, or that read as numbers or as ISO dates. Give None for any others."""
    if is_ordered:
        return np.arange(len(labels))
    texts = pd.Series([str(label) for label in labels])
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all():
        return numbers.argsort().argsort()
    if all(isinstance(label, str) and _ISO_DATE.match(label) for label in labels):
        return np.argsort(labels).argsort()
    return None
