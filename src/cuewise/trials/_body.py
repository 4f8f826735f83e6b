"""Find which of the rows below a header are trials, in a text file or a spreadsheet.

Blank rows, repeated headers and closing rows of means or totals are dropped. A row with too many or too few cells is
an error. Throughout, `body` holds the cells below the header, indexed by their row numbers in the file, and
`is_filled` says which of them are not blank, as [row, column].
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import warn
from cuewise._core.typing import Bools, Ints
from cuewise._table import listing
from cuewise._table.numerals import to_number
from cuewise.trials._header import Header, filled_width
from cuewise.trials._sheet import Options, distinct, is_blank, is_numbers, tidy

_SUMMARY_WORD = re.compile(
    r"(?i)(grand |overall )?(totals?|sum|means?|averages?|avg|medians?|sd|s\.d\.|std?\.? ?dev\.?|std"
    r"|standard (deviation|error)|sem?|var(iance)?|min(imum)?|max(imum)?|count|n)( rt)? ?[:=]?"
)
_TOTAL_OR_MEAN = re.compile(r"(?i)(grand )?(total|sum|mean|average)")
_MOST_SUMMARY_ROWS = 12
_FEWEST_TRIALS_TO_SUM_UP = 5
_TRIALS_SEARCHED_FOR_GAPS = 100


def tabulate(
    path: Path, header: Header, body: pd.DataFrame, options: Options, row_lengths: Ints | None = None
) -> pd.DataFrame:
    """Give the trials among the rows of `body`, with the header's names.

    For a text file, `row_lengths` says how many cells each row was written with.
    """
    is_filled = np.column_stack([~is_blank(values) for _, values in body.items()])
    is_trial = is_filled.any(axis=1)
    is_trial &= ~_starts_with(body, header.names)  # files joined end to end repeat their header
    is_trial &= ~_is_end_marker(body, is_filled)
    summary_rows = _summary_rows(options.shown_as, body, is_filled, np.flatnonzero(is_trial))
    is_trial[summary_rows] = False
    if not is_trial.any():
        raise ValueError(f"{path} has column names, {listing(header.names, 6)}, but no trials.")
    _refuse_ragged_rows(path, len(header.names), body, is_filled, is_trial, row_lengths)

    positions, names = [], []
    for position, name in enumerate(header.names):
        if name != "" or is_filled[is_trial, position].any():
            positions.append(position)
            names.append(str(name) or f"column {position + 1}")
    table = body.iloc[:, positions].set_axis(names, axis=1)
    return table if is_trial.all() else table[is_trial]


def _starts_with(body: pd.DataFrame, cells: Sequence[Any]) -> Bools:
    """Say which rows start with these cells."""
    is_match = np.ones(len(body), bool)
    for position, cell in enumerate(cells):
        values = body.iloc[:, position]
        if cell == "":
            is_match &= is_blank(values)
        else:
            is_match &= (values == cell).to_numpy()
        if not is_match.any():
            break
    return is_match


def _is_end_marker(body: pd.DataFrame, is_filled: Bools) -> Bools:
    """Say which rows hold only "END OF FILE", with which Gorilla's exports end."""
    return _starts_with(body, ["END OF FILE"]) & ~is_filled[:, 1:].any(axis=1)


def _refuse_ragged_rows(
    path: Path, n_names: int, body: pd.DataFrame, is_filled: Bools, is_trial: Bools, row_lengths: Ints | None
) -> None:
    is_ragged = is_trial & is_filled[:, n_names:].any(axis=1)
    if row_lengths is not None:
        # Some programs leave off blank cells at the end of a row, and then short rows are common. If there is only
        # one, or at most one in twenty, a short row has lost a cell.
        is_short = is_trial & (row_lengths < n_names)
        n_short = is_short.sum()
        if n_short == 1 or 20 * n_short <= is_trial.sum():
            is_ragged |= is_short
    if not is_ragged.any():
        return

    row = is_ragged.argmax()
    cells = [tidy(cell) for cell in body.iloc[row]]
    n_cells = filled_width(cells)
    if n_cells <= n_names and row_lengths is not None:
        n_cells = row_lengths[row]
    raise ValueError(
        f"{path}, row {body.index[row]} has {n_cells} cells, starting {listing(cells[:3])}, but the header has "
        f"{n_names}. Mend or remove the row."
    )


def _summary_rows(file: str, body: pd.DataFrame, is_filled: Bools, trials: Ints) -> Ints:
    """Find the closing rows that sum up the others, and warn of them. One that might be a trial is an error.

    `trials` and the result are positions in `body`. The search goes up from the last row, for as long as each has a
    word such as "Mean" in a column where no row above has that word.
    """
    rows, words = [], []
    is_certain = True
    n_searched = min(_MOST_SUMMARY_ROWS, len(trials) - 1)
    for from_end in range(1, n_searched + 1):
        row = trials[-from_end]
        above = trials[:-from_end]
        column = _column_of_summary_word(body, row, above)
        if column is None:
            break
        word = body.iat[row, column]

        # The word could be a rare label of a trial. A row of statistics leaves gaps, or puts its word among numbers.
        is_usually_filled = is_filled[above[:_TRIALS_SEARCHED_FOR_GAPS]].mean(axis=0) > 0.9
        has_gaps = is_usually_filled[~is_filled[row]].any()
        stands_out = has_gaps or _holds_numbers(body.iloc[above[:_FEWEST_TRIALS_TO_SUM_UP], column])
        if not stands_out:
            opens_with_total = column == 0 and _TOTAL_OR_MEAN.match(word)
            if not opens_with_total:
                break
            is_certain = False
        rows.append(row)
        words.append(word)

    if rows:
        n_trials = len(trials) - len(rows)
        if not is_certain or n_trials < _FEWEST_TRIALS_TO_SUM_UP:
            raise ValueError(
                f"{file}, row {body.index[rows[-1]]} sums up the others ({words[-1]!r}), and would count as a "
                "trial. Remove it."
            )
        warn(f"{file}: the last {len(rows)} row(s), with {listing(words[::-1])}, sum up the trials and were left out.")
    return np.array(rows, np.intp)


def _column_of_summary_word(body: pd.DataFrame, row: int, above: Ints) -> int | None:
    for column, cell in enumerate(body.iloc[row]):
        is_summary_word = isinstance(cell, str) and _SUMMARY_WORD.fullmatch(cell)
        if is_summary_word and not (body.iloc[above, column] == cell).any():
            return column
    return None


def _holds_numbers(values: pd.Series) -> bool:
    """Say whether a column holds numbers, even if they are stored as text."""
    if is_numbers(values):
        return True
    return all(cell != "" and to_number(cell, ".") is not None for cell in distinct(values).cells)
