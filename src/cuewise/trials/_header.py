"""Find the row of column names in a text file or a spreadsheet, below any titles and notes.

The header is the first row that is as wide as the data and is made of words. If the user has asked for some columns,
it must also be among the rows that hold the most of their names.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.errors import Option, OptionError, named
from cuewise.trials._sheet import Options, count_matches, name_key, name_keys, refuse_too_many, tidy

HEADER_SEARCH_ROWS = 200
_EPRIME_NOTES = {"", "STRING", "INTEGER", "FLOAT", "DOUBLE", "EXPNAME", "SUBJECT", "SESSION", "VARIABLE", "LEVEL"}
_FEWEST_TRIALS = 2
_FEWEST_NAMES_BEFORE_NOTES = 3
_COLOUR = re.compile(r"(?i)#([0-9a-f]{6}|[0-9a-f]{8})")
_SCIENTIFIC_NOTATION = re.compile(r"[-+\d.,]+[eE][-+]?\d+")


class Line(NamedTuple):
    number: int  # in the file, from 1
    cells: Sequence[Any]  # as `tidy` gives them


class Merit(NamedTuple):
    """How well a header fits, for choosing among separators or sheets. `n_matches` counts first."""

    n_matches: int  # the names asked for that it has or, if the user gave the names, the rows that fit them
    n_names: int


class Header(NamedTuple):
    merit: Merit
    names: Sequence[Any]
    last_row: int  # the trials start on the next
    n_cells: int = 0  # that it was written with, blank ones included
    title: str = ""  # the first cell of the row above


def first_lines(rows: Iterable[Sequence[Any]], path: Path) -> list[Line]:
    """Give the first rows that are not blank, among which the header is sought.

    Of the comments that open a file, only the last could be its header.
    """
    lines: list[Line] = []
    for number, cells in enumerate(rows, 1):
        refuse_too_many(path, 1, len(cells))
        if all(cell == "" for cell in cells):
            continue
        tidied = [tidy(cell) for cell in cells]
        if len(lines) == 1 and _is_comment(lines[0].cells) and _is_comment(tidied) and not _starts_with_colour(tidied):
            lines.clear()
        if filled_width(tidied):
            lines.append(Line(number, tidied))
        if len(lines) == HEADER_SEARCH_ROWS:
            break
    return lines


def filled_width(cells: Sequence[Any]) -> int:
    """Count the cells up to the last that is not blank."""
    for width in range(len(cells), 0, -1):
        if cells[width - 1] != "":
            return width
    return 0


def require_header(path: Path, lines: list[Line], options: Options) -> Header:
    """Give the header, or raise an error that says why there is none."""
    if not lines:
        raise ValueError(f"{path} is empty.")
    header = find_header(lines, options)
    if header is None:
        raise OptionError(
            f"{path} has no row of column names as wide as its data. If it has no header, list its columns in ",
            Option("names"),
            ". Otherwise check its separators and decimal marks.",
        )
    if options.names is not None:
        return _check_given_header(path, lines, header)
    return header


def find_header(lines: list[Line], options: Options) -> Header | None:
    """Give the header among a file's `first_lines`, or None if no row could be one."""
    if not lines:
        return None
    if options.names is not None:
        return _given_header(lines, options.names)

    lines = _after_eprime_notes(lines)
    if len(lines) == 1 or not _is_comment(lines[0].cells):
        return _first_fitting(lines, options)

    # A comment is the header only if the next row is none, as in a file from NumPy's savetxt.
    comment, *rest = lines
    below = _first_fitting(rest, options)
    with_comment = _first_fitting([_without_marker(comment, rest[0], options), *rest], options)
    if below is None or with_comment is None:
        return below or with_comment
    is_next = below.last_row == rest[0].number
    return below if is_next and below.merit.n_matches >= with_comment.merit.n_matches else with_comment


def _is_comment(cells: Sequence[Any]) -> bool:
    return str(cells[0]).startswith(("#", "%"))


def _starts_with_colour(cells: Sequence[Any]) -> bool:
    """A trial may start with #ff0000, and is then no comment."""
    return bool(_COLOUR.fullmatch(str(cells[0])))


def _without_marker(comment: Line, next_line: Line, options: Options) -> Line:
    """Take the # from a comment's first name, unless it may belong there, as in "#" or "% correct"."""
    first, *rest = comment.cells
    name = first[1:].strip()
    if not name:
        return comment._replace(cells=rest) if len(rest) == len(next_line.cells) else comment
    return comment._replace(cells=[name, *rest]) if name_key(name) in name_keys(options.asked) else comment


def _first_fitting(lines: list[Line], options: Options) -> Header | None:
    table_width = _typical_width(lines)
    wanted = name_keys(options.asked)
    matches_by_line = [count_matches(wanted, line.cells) if wanted else 0 for line in lines]
    most_matches = max(matches_by_line)
    for line, n_matches in zip(lines, matches_by_line, strict=True):
        if n_matches < most_matches:
            continue
        width = filled_width(line.cells)
        names = _filled(line.cells)
        is_wide = width >= table_width and 2 * len(names) > _width_before_gap(line.cells)
        if not is_wide and n_matches < 2:
            continue
        has_levels_as_names = options.is_wide and (is_word(names[0]) or line is lines[0])
        if n_matches or has_levels_as_names or _could_be_names(_filled(line.cells[: _width_before_gap(line.cells)])):
            first = _first_of_joined(line, lines)
            title = next((str(above.cells[0]) for above in lines[::-1] if above.number < first.number), "")
            own_names = first.cells[: filled_width(first.cells)]
            return Header(Merit(n_matches, len(names)), own_names, first.number, len(first.cells), title)
    return None


def _first_of_joined(header: Line, lines: list[Line]) -> Line:
    """Give any earlier header with most of the same names, or the trials of a narrower export would pass for titles."""
    keys = name_keys(_filled(header.cells))
    for line, below in pairwise(lines):
        if below.number >= header.number:
            break
        names = _filled(line.cells)
        n_shared = count_matches(keys, names)
        shares_most = n_shared >= max(2, 2 * len(names) / 3, len(keys) / 3)
        if shares_most and _is_all_words(line) and not _is_all_words(below):
            return line
    return header


def _filled(cells: Sequence[Any]) -> list[Any]:
    return [cell for cell in cells if cell != ""]


def _typical_width(lines: list[Line]) -> float:
    """Measure the table's width in the later rows, since the titles above it are narrower."""
    widths = [filled_width(line.cells) for line in lines]
    # Above a few trials, the titles may be most of the rows.
    return float(max(np.median(widths[len(lines) // 2 :]), min(widths[-_FEWEST_TRIALS:])))


def _width_before_gap(cells: Sequence[Any]) -> int:
    """Count the cells up to the first blank that follows three names. Beyond it there may be notes."""
    n_filled = 0
    for position, cell in enumerate(cells):
        if cell == "" and n_filled >= _FEWEST_NAMES_BEFORE_NOTES:
            return position
        n_filled += cell != ""
    return filled_width(cells)


def is_word(cell: Any) -> bool:
    """Say whether a cell is text with a letter in it, other than the e of a number like 1e-3."""
    if not isinstance(cell, str):
        return False
    return any(map(str.isalpha, cell)) and not _SCIENTIFIC_NOTATION.fullmatch(cell)


def _could_be_names(cells: list[Any]) -> bool:
    """Say whether all cells are words, apart from any that number the columns, as in "response, 1, 2, 3"."""
    numbers = [str(cell) for cell in cells if not is_word(cell) and cell not in ("#", "%")]
    if not numbers:
        return True
    from_zero = [str(index) for index in range(len(numbers))]
    from_one = [str(index + 1) for index in range(len(numbers))]
    return len(numbers) > 2 and numbers in (from_zero, from_one)


def _after_eprime_notes(lines: list[Line]) -> list[Line]:
    """Skip the rows in which E-Prime's export gives each column's type, role and level, before its name."""
    for index, line in enumerate(lines[:2]):
        is_row_of_types = "STRING" in line.cells and _EPRIME_NOTES.issuperset(line.cells)
        if is_row_of_types:
            rest = lines[index + 1 :]
            while len(rest) > 1 and _is_eprime_note(rest[0]):
                rest = rest[1:]
            return rest or lines
    return lines


def _is_eprime_note(line: Line) -> bool:
    return _EPRIME_NOTES.issuperset(line.cells) or "EXPNAME" in line.cells


# Names that the user gives, for a file with no header


def _given_header(lines: list[Line], names: list[str]) -> Header:
    """Place the user's names just above the first row that is no title or comment."""
    data_rows = (line.number for line in lines if not _is_title(line.cells, len(names)))
    first_row = next(data_rows, lines[0].number)
    n_fitting_rows = sum(filled_width(line.cells) <= len(names) <= len(line.cells) for line in lines)
    merit = Merit(n_fitting_rows, filled_width(lines[-1].cells))
    return Header(merit, names, last_row=first_row - 1)


def _is_title(cells: Sequence[Any], n_columns: int) -> bool:
    if _is_comment(cells) and not _starts_with_colour(cells):
        return True
    return n_columns > 1 and filled_width(cells) == 1 and is_word(cells[0])


def _check_given_header(path: Path, lines: list[Line], header: Header) -> Header:
    """Refuse names that do not fit the rows. If the file has the same names as a header of its own, skip that row."""
    if not header.merit.n_matches:
        raise OptionError(
            f"{path} has rows of {_typical_width(lines):.0f} cells, but ",
            named("names"),
            f" lists {len(header.names)}.",
        )
    first, *later = [line for line in lines if line.number > header.last_row]
    first_cells = first.cells[: filled_width(first.cells)]
    if [name_key(cell) for cell in first_cells] == [name_key(name) for name in header.names]:
        return header._replace(last_row=first.number)
    if later and _is_all_words(first) and not _is_all_words(later[0]):
        raise OptionError(
            f"{path}, row {first.number} looks like a header of its own. Leave out ",
            named("names"),
            ", or remove the row.",
        )
    return header


def _is_all_words(line: Line) -> bool:
    return all(is_word(cell) for cell in _filled(line.cells))
