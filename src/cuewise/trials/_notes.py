"""Find the notes that people and programs put beside a table, or among its rows. The arguments are as in `_body`."""

import re

import numpy as np
import pandas as pd

from cuewise._core.typing import Bools, Ints
from cuewise.trials._header import Header, is_word
from cuewise.trials._sheet import Options, holds_numbers, is_among, is_numbers, name_keys

_PSYCHOPY_NOTES = "extraInfo"
_GORILLA_END = "END OF FILE"
_UNIT = re.compile(r"(?i)[\[(]([^\W\d]|[-%°])[^\])]*[\])]|[-%°]|m?s(ecs?)?|deg(rees)?|[cm]m|hz|db|px|cd/m[2²]")
_SPARSE = 0.5  # the share of the rows, below which a column may hold notes
_MOST_NOTES_BELOW = 20
_MOST_SET_APART = 4
_TRIALS_SEARCHED = 5


def width_without_notes(header: Header, is_filled: Bools, options: Options, row_lengths: Ints | None) -> int:
    """Count the columns that stand to the left of any notes. If there are none, that is all of them."""
    names = list(header.names)
    n_columns = is_filled.shape[1]
    if _PSYCHOPY_NOTES in names[1:]:
        return names.index(_PSYCHOPY_NOTES, 1)

    n_filled = is_filled.sum(axis=0)
    names += [""] * (n_columns - len(names))
    for width in range(2, n_columns):
        if names[width] != "" or names[width - 1] == "":
            continue
        # A row with a cell too many spills over too. But it leaves no gap, and in text it is longer than the others.
        is_gap = n_filled[width] == 0
        is_grid = row_lengths is None or row_lengths.max(initial=0) <= header.n_cells
        is_last = width >= len(header.names)
        is_sparse = n_filled[width:].max() < _SPARSE * n_filled[:width].max()
        left, right = name_keys(names[:width]) - {""}, name_keys(names[width:])
        is_needed = bool((right - left) & name_keys(options.asked)) or left <= right
        # Named columns beyond a gap may be a second table. They are notes only if they stop in the upper rows.
        stops_early = not is_filled[len(is_filled) // 2 :, width:].any()
        if is_sparse and not is_needed and ((is_gap and (is_last or stops_early)) or (is_last and is_grid)):
            return width
    return n_columns


def is_row_of_units(body: pd.DataFrame, is_filled: Bools) -> bool:
    """Say whether the first row has only words such as "ms" or "[deg]", and any of them above numbers."""
    if len(body) < 2 or not is_filled[0].any():
        return False
    columns = np.flatnonzero(is_filled[0])
    if not all(_UNIT.fullmatch(str(body.iat[0, column])) for column in columns):
        return False
    return any(holds_numbers(body.iloc[1:_TRIALS_SEARCHED, column]) for column in columns)


def is_programs_closing(body: pd.DataFrame, is_filled: Bools, is_header: Bools) -> Bools:
    """Mark Gorilla's last row, and the notes on the session with which PsychoPy may end a file."""
    first = body.iloc[:, 0]
    if is_numbers(first):
        return np.zeros(len(body), bool)
    stands_alone = ~is_filled[:, 1:].any(axis=1)
    rows = np.arange(1, len(body) + 1)
    last_notes = np.maximum.accumulate(rows * (stands_alone & is_among(first, {_PSYCHOPY_NOTES})))
    is_after_notes = last_notes > np.maximum.accumulate(rows * is_header)  # until another export starts
    is_name_and_value = ~is_filled[:, 2:].any(axis=1)
    return (stands_alone & is_among(first, {_GORILLA_END})) | (is_after_notes & is_name_and_value)


def titles_of_sections(body: pd.DataFrame, is_filled: Bools, is_header: Bools) -> dict[int, str]:
    """Give the rows that hold only a word or phrase, just above a repeated header, by their positions."""
    titles = {}
    filled_rows = np.flatnonzero(is_filled.any(axis=1))
    for place in np.flatnonzero(is_header[filled_rows]):
        for row in filled_rows[:place][::-1][:_MOST_NOTES_BELOW]:
            if is_filled[row, 1:].any() or is_filled.shape[1] < 2 or not is_word(body.iat[row, 0]):
                break
            titles[int(row)] = body.iat[row, 0]
    return dict(sorted(titles.items()))


def rows_set_apart(body: pd.DataFrame, is_filled: Bools, trials: Ints) -> Ints:
    """Find a few last rows, below the table's only gap, that each start with a blank or a word that no trial has."""
    (gaps,) = np.nonzero(np.diff(trials) > 1)
    if gaps.size != 1:
        return trials[:0]
    above, below = np.split(trials, [gaps[0] + 1])
    is_after_empty_row = not is_filled[below[0] - 1].any()
    if not is_after_empty_row or len(below) > _MOST_SET_APART or len(above) < 2 * _TRIALS_SEARCHED:
        return trials[:0]
    labels = [body.iat[row, 0] if is_filled[row, 0] else None for row in below]
    words = [label for label in labels if label is not None]
    are_new = all(map(is_word, words)) and len(set(words)) == len(words) and not body.iloc[above, 0].isin(words).any()
    return below if are_new and is_filled[above, 0].all() else trials[:0]


def rows_of_notes_below(body: pd.DataFrame, is_filled: Bools, trials: Ints) -> Ints:
    """Find the last rows that have only a phrase in their first cell, and are set apart or stand below numbers."""
    n_notes = 0
    for row in trials[: _TRIALS_SEARCHED - 1 : -1][:_MOST_NOTES_BELOW]:
        text = body.iat[row, 0]
        is_phrase = is_word(text) and (" " in text or text.startswith("#"))
        if not is_phrase or is_filled[row, 1:].any():
            break
        n_notes += 1
    if not n_notes:
        return trials[:0]

    above, notes = trials[:-n_notes], trials[-n_notes:]
    is_set_apart = notes[0] - above[-1] > 1 or body.iat[notes[0], 0].startswith("#")
    return notes if is_set_apart or holds_numbers(body.iloc[above[:_TRIALS_SEARCHED], 0]) else trials[:0]
