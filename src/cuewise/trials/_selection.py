"""Find the rows that have a value which the user typed, as text or as a number."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cuewise._core.errors import warn
from cuewise._core.typing import Bools
from cuewise._table import as_list, listing
from cuewise._table.numerals import BLANK_NUMBER, to_number
from cuewise._table.rounding import equal
from cuewise._table.spellings import without_case
from cuewise.trials._sheet import Sheet, distinct, name_key, name_keys, tidy
from cuewise.trials._values import label_of

_MOST_RESPONSES = 100


def matching_cells(cells: list[Any], wanted: Any, decimal: str | None) -> Bools:
    """Say which of a column's different cells are the `wanted` value."""
    wanted_text = str(tidy(wanted))
    is_match = np.array([(label_of(cell) or "") == wanted_text for cell in cells], bool)

    wanted_number = to_number(wanted_text, ".")
    if wanted_number is not None and wanted_text.casefold() not in BLANK_NUMBER:
        numbers = np.array([to_number(cell, decimal) for cell in cells], float)
        is_match |= equal(numbers, wanted_number)
    return is_match


def matches(sheet: Sheet, name: str, wanted: list[Any]) -> Bools:
    """Say which rows have any of these values in a column. A file without the column has blanks there."""
    codes, cells = distinct(sheet.column(name))
    is_match = np.zeros(len(cells), bool)
    for value in wanted:
        is_match |= matching_cells(cells, value, sheet.decimal)
    return is_match[codes]


def different_cells(sheets: list[Sheet], name: str) -> list[Any]:
    return list(dict.fromkeys(cell for sheet in sheets for cell in distinct(sheet.column(name)).cells))


def selected(sheets: list[Sheet], where: Mapping[str, Any], among: list[Bools]) -> list[Bools]:
    """Mark, `among` each sheet's rows, those that pass `where`. Report any value that none has."""
    for name, values in where.items():
        wanted = as_list(values)
        cells = different_cells([sheet.only(rows) for sheet, rows in zip(sheets, among, strict=True)], name)
        unmatched = []
        is_kept = [np.zeros(rows.size, bool) for rows in among]
        for value in wanted:
            spellings = _spellings_of(value, cells)
            has_value = [rows & matches(sheet, name, spellings) for sheet, rows in zip(sheets, among, strict=True)]
            is_kept = [kept | found for kept, found in zip(is_kept, has_value, strict=True)]
            if not any(map(np.any, has_value)):
                unmatched.append(value)

        problem = f"No row has {listing(unmatched)} in column {name!r}, which holds {listing(cells, 12)}."
        if len(unmatched) == len(wanted):
            raise ValueError(problem)
        if unmatched:
            warn(problem)
        _warn_of_other_letter_case(name, cells, wanted)
        lacking = [
            sheet for sheet, kept in zip(sheets, is_kept, strict=True) if name not in sheet.cells and not kept.any()
        ]
        if lacking:
            files = listing(dict.fromkeys(sheet.tab or path.name for sheet in lacking for path in sheet.paths), 6)
            warn(f"Every row of {files} was left out, for want of the column {name!r}.")
        among = is_kept
    return among


def with_other_trials(sheets: list[Sheet], is_selected: list[Bools], response: str, missed: list[Any]) -> list[Bools]:
    """Mark the selected rows, and those others whose `response` is like theirs."""
    given = different_cells([sheet.only(rows) for sheet, rows in zip(sheets, is_selected, strict=True)], response)
    responses = [cell for cell in given if cell != ""][:_MOST_RESPONSES] + missed
    return [rows | matches(sheet, response, responses) for sheet, rows in zip(sheets, is_selected, strict=True)]


def _spellings_of(value: Any, cells: list[Any]) -> list[Any]:
    """Give a value, and the cells that are the same label in another letter case."""
    if not isinstance(value, str) or tidy(value) not in cells:  # one that no row has is reported
        return [value]
    key = without_case(str(tidy(value)))
    return [value, *(cell for cell in cells if isinstance(cell, str) and without_case(cell) == key)]


def _warn_of_other_letter_case(name: str, cells: list[Any], wanted: list[Any]) -> None:
    """Name cells such as "a" beside "A", which may be meant to differ."""
    spellings = {str(tidy(spelt)) for value in wanted for spelt in _spellings_of(value, cells)}
    keys = name_keys(wanted) - {"true", "false"}  # which match as 1 and 0, in any letter case
    left_out = [cell for cell in cells if isinstance(cell, str) and cell not in spellings and name_key(cell) in keys]
    if left_out:
        shown = listing(left_out, 6)
        warn(f"Rows with {shown} in column {name!r} were left out, though only letter case sets them apart.")
