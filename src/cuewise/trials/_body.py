"""Find which of the rows below a header are trials, in a text file or a spreadsheet.

Blank rows, notes, further headers and closing rows of means or totals are dropped. A row with too many or too few cells
is an error. Throughout, `body` holds the cells below the header, indexed by their row numbers in the file, and
`is_filled` says which of them are not blank, as [row, column].
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._core.errors import warn
from cuewise._core.text import plural
from cuewise._core.typing import Bools, Ints
from cuewise._table import listing
from cuewise.trials import _joined_exports, _notes
from cuewise.trials._header import Header, filled_width
from cuewise.trials._sheet import Options, holds_numbers, is_blank, name_keys, repeated, tidy, with_columns

_SUMMARY_WORD = re.compile(
    r"(?i)(grand |overall )?(totals?|sum|means?|averages?|avg|medians?|sd|s\.d\.|std?\.? ?dev\.?|std"
    r"|standard (deviation|error)|sem?|var(iance)?|min(imum)?|max(imum)?|count|n)( rt)? ?[:=]?"
)
_TOTAL_OR_MEAN = re.compile(r"(?i)(grand )?(total|sum|mean|average)")
_SECTION = "section"
_MOST_SUMMARY_ROWS = 12
_FEWEST_TRIALS_TO_SUM_UP = 5
_TRIALS_SEARCHED_FOR_GAPS = 100


class Body(NamedTuple):
    cells: pd.DataFrame  # the trials, with the header's names
    layout: list[str]  # what was skipped that could not have been a trial
    doubtful: list[str]  # and what could

    @property
    def skipped(self) -> tuple[str, ...]:
        return (*self.layout, *self.doubtful)

    def warn(self, file: str) -> None:
        for text in self.doubtful:
            warn(f"{file}: {text}")


def tabulate(path: Path, header: Header, body: pd.DataFrame, options: Options, row_lengths: Ints | None = None) -> Body:
    """Give the trials among the rows of `body`.

    For a text file, `row_lengths` says how many cells each row was written with.
    """
    # In files that were joined end to end, each part is read by its own header.
    later_headers = _joined_exports.later_headers(header, body)
    starts = [0, *(position + 1 for position in later_headers)]
    ends = [*later_headers, len(body)]
    parts = []
    for own_header, start, end in zip([header, *later_headers.values()], starts, ends, strict=True):
        lengths = None if row_lengths is None else row_lengths[start:end]
        parts.append(_tabulate_part(path, own_header, body.iloc[start:end], options, lengths))

    cells = _joined_exports.stacked([part.cells for part in parts])
    if not len(cells):
        raise ValueError(f"{path} has column names, {listing(header.names, 6)}, but no trials.")
    layout = [text for part in parts for text in part.layout]
    if header.last_row > 1:
        layout.insert(0, f"what stands above the header, which is on row {header.last_row}.")
    if later_headers:
        layout.append(f"the further headers on row(s) {listing(body.index[list(later_headers)], 6)}.")
    return Body(cells, layout, [text for part in parts for text in part.doubtful])


def _tabulate_part(path: Path, header: Header, body: pd.DataFrame, options: Options, row_lengths: Ints | None) -> Body:
    layout, doubtful = [], []
    is_filled = np.column_stack([~is_blank(values) for _, values in body.items()])
    width = _notes.width_without_notes(header, is_filled, options, row_lengths)
    names = header.names[:width]
    if is_filled[:, width:].any():
        layout.append(f"the notes beside the table, from column {width + 1} on.")
        body, is_filled = body.iloc[:, :width], is_filled[:, :width]

    is_trial = np.asarray(is_filled.any(axis=1))
    if not is_trial.all():
        layout.append(f"{plural(int(np.sum(~is_trial)), 'empty row')}.")
    if _notes.is_row_of_units(body, is_filled):
        layout.append(f"the units on row {body.index[0]}.")
        is_trial[0] = False
    is_repeated_header = is_trial & _starts_with(body, names)
    if is_repeated_header.any():
        layout.append(f"the header again, on row(s) {listing(body.index[is_repeated_header], 6)}.")
    is_trial &= ~is_repeated_header
    is_closing = is_trial & _notes.is_programs_closing(body, is_filled, is_repeated_header)
    if is_closing.any():
        layout.append(f"the program's closing notes, on row(s) {listing(body.index[is_closing], 6)}.")
    is_trial &= ~is_closing
    titles = _notes.titles_of_sections(body, is_filled & ~is_closing[:, None], is_repeated_header)
    is_trial[list(titles)] = False

    if len(names) > 2 and (notes := _notes.rows_of_notes_below(body, is_filled, np.flatnonzero(is_trial))).size:
        doubtful.append(f"the note(s) below the table, from row {body.index[notes[0]]} on, were left out.")
        is_trial[notes] = False
    summary_rows, words = _summary_rows(options.shown_as, body, is_filled, np.flatnonzero(is_trial))
    if words:
        doubtful.append(f"the last {len(words)} row(s), with {listing(words)}, sum up the trials and were left out.")
        is_trial[summary_rows] = False
    elif (apart := _notes.rows_set_apart(body, is_filled, np.flatnonzero(is_trial))).size:
        doubtful.append(f"the row(s) set apart below the table, from row {body.index[apart[0]]} on, were left out.")
        is_trial[apart] = False
    _refuse_ragged_rows(path, len(names), body, is_filled, is_trial, row_lengths)
    if row_lengths is not None and np.any(row_lengths[is_trial] < len(names)):
        layout.append("the last cells of short rows, which are taken to be blank.")

    positions = [place for place, name in enumerate(names) if name != "" or is_filled[is_trial, place].any()]
    table = body.iloc[:, positions].set_axis(
        [str(names[place]) or f"column {place + 1}" for place in positions], axis=1
    )
    if set(titles.values()) - {header.title} and _SECTION not in name_keys(names):
        # The titles differ, and so may be all that tells observers or conditions apart.
        section = np.searchsorted(list(titles), np.arange(len(body)))
        table = with_columns(table, {_SECTION: repeated([header.title, *titles.values()], section)})
    return Body(table if is_trial.all() else table[is_trial], layout, doubtful)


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


def may_sum_up(line: str) -> bool:
    """Say whether a file's last line, whatever its separator, could be a row of means or the like."""
    cells = [*re.split(r"[,;|\t]", line), *line.split()]
    return any(_SUMMARY_WORD.fullmatch(cell.strip(' "')) for cell in cells)


def _summary_rows(file: str, body: pd.DataFrame, is_filled: Bools, trials: Ints) -> tuple[Ints, list[str]]:
    """Find the closing rows that sum up the others, and their words. One that might be a trial is an error.

    `trials` and those rows are positions in `body`. The search goes up from the last row, for as long as each has a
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
        stands_out = has_gaps or holds_numbers(body.iloc[above[:_FEWEST_TRIALS_TO_SUM_UP], column])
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
    return np.array(rows, np.intp), words[::-1]


def _column_of_summary_word(body: pd.DataFrame, row: int, above: Ints) -> int | None:
    for column, cell in enumerate(body.iloc[row]):
        is_summary_word = isinstance(cell, str) and _SUMMARY_WORD.fullmatch(cell)
        if is_summary_word and not (body.iloc[above, column] == cell).any():
            return column
    return None
