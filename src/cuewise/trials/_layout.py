"""From rows of cells to a table: where the header is, and which rows are trials."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.typing import Ints
from cuewise._table import listing
from cuewise._table.numerals import to_number
from cuewise.trials._sheet import Options, distinct, is_blank, is_numbers, name_key, refuse_too_many, tidy

Line: TypeAlias = tuple[int, Sequence[Any]]  # its number in the file, and its tidy cells

HEADER_SEARCH_ROWS = 200
_EPRIME_NOTES = {"", "STRING", "INTEGER", "FLOAT", "DOUBLE", "EXPNAME", "SUBJECT", "SESSION", "VARIABLE", "LEVEL"}
_SUMMARY = re.compile(
    r"(?i)(grand |overall )?(totals?|sum|means?|averages?|avg|medians?|sd|s\.d\.|std?\.? ?dev\.?|std"
    r"|standard (deviation|error)|sem?|var(iance)?|min(imum)?|max(imum)?|count|n)( rt)? ?[:=]?"
)
_MOST_SUMMARY_ROWS = 12
_FEWEST_TRIALS_TO_SUM_UP = 5


class Header(NamedTuple):
    merit: tuple[int, int]  # how many of the names asked for it has, and then how many names in all
    names: Sequence[Any]
    last_row: int  # the trials start on the next


def first_lines(rows: Iterable[Sequence[Any]], path: Path) -> list[Line]:
    """Give the first rows that are not blank."""

    def numbered() -> Iterable[Line]:
        for number, cells in enumerate(rows, 1):
            refuse_too_many(path, 1, len(cells))
            if any(cell != "" for cell in cells) and span(tidied := [tidy(cell) for cell in cells]):
                yield number, tidied

    return list(islice(numbered(), HEADER_SEARCH_ROWS))


def span(cells: Sequence[Any]) -> int:
    """Count the cells up to the last that is not blank."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1] != ""), 0)


def typical_width(lines: list[Line]) -> float:
    """Titles are narrower than the table, whose width shows in the later rows."""
    return float(np.median([span(cells) for _, cells in lines[len(lines) // 2 :]]))


def is_wordless(cell: Any) -> bool:
    return (
        not isinstance(cell, str)
        or not any(map(str.isalpha, cell))
        or bool(re.fullmatch(r"[-+\d.,]+[eE][-+]?\d+", cell))
    )


def find_header(lines: list[Line], options: Options) -> Header | None:
    if not lines:
        return None
    if options.names is not None:
        return _given_header(lines, options.names)
    lines = _after_eprime_notes(lines)
    wanted, width = set(map(name_key, options.asked)), typical_width(lines)
    hits = [len(wanted.intersection(map(name_key, cells))) if wanted else 0 for _, cells in lines]
    for (number, cells), n_hits in zip(lines, hits, strict=True):
        filled = [cell for cell in cells if cell != ""]
        is_wide = span(cells) >= width and 2 * len(filled) > span(cells)
        if n_hits == max(hits) and (is_wide or n_hits > 1):
            numbers = [str(cell) for cell in filled if is_wordless(cell)]
            if n_hits or not numbers or _counts_up(numbers):
                return Header((n_hits, len(filled)), cells[: span(cells)], number)
    return None


def _given_header(lines: list[Line], names: list[str]) -> Header:
    """Pass over titles and comments. The merit is how many rows have as many cells as there are names."""

    def is_title(cells: Sequence[Any]) -> bool:
        return str(cells[0]).startswith(("#", "%")) or (span(cells) == 1 < len(names) and not is_wordless(cells[0]))

    first = next((number for number, cells in lines if not is_title(cells)), lines[0][0])
    return Header(
        (sum(span(cells) <= len(names) <= len(cells) for _, cells in lines), span(lines[-1][1])), names, first - 1
    )


def _after_eprime_notes(lines: list[Line]) -> list[Line]:
    """E-Prime's export gives each column's type, role and level before its name."""
    for index, (_, cells) in enumerate(lines[:2]):
        if "STRING" in cells and _EPRIME_NOTES.issuperset(cells):
            rest = lines[index + 1 :]
            while len(rest) > 1 and (_EPRIME_NOTES.issuperset(rest[0][1]) or "EXPNAME" in rest[0][1]):
                rest = rest[1:]
            return rest or lines
    return lines


def _counts_up(numbers: list[str]) -> bool:
    """Say whether the numbers among some names are themselves names, as in "response, 1, 2, 3"."""
    return len(numbers) > 2 and numbers in ([str(i + start) for i in range(len(numbers))] for start in (0, 1))


def require_header(path: Path, lines: list[Line], options: Options) -> Header:
    if not lines:
        raise ValueError(f"{path} is empty.")
    if (header := find_header(lines, options)) is None:
        raise OptionError(
            f"{path} has no row of column names as wide as its data. If it has no header, list its columns in ",
            Option("names"),
            ". Otherwise check its separators and decimal marks.",
        )
    if options.names is not None:
        (number, first), *rest = [line for line in lines if line[0] > header.last_row][:2]
        if not header.merit[0]:
            raise OptionError(
                f"{path} has rows of {typical_width(lines):.0f} cells, but ",
                named("names"),
                f" lists {len(options.names)}.",
            )
        is_given = [name_key(cell) for cell in first[: span(first)]] == list(map(name_key, options.names))
        if is_given:
            return header._replace(last_row=number)
        if (
            rest
            and not any(is_wordless(c) for c in first if c != "")
            and any(is_wordless(c) for c in rest[0][1] if c != "")
        ):
            raise OptionError(
                f"{path}, row {number} looks like a header of its own. Leave out ",
                named("names"),
                ", or remove the row.",
            )
    return header


def tabulate(
    path: Path, header: Header, body: pd.DataFrame, options: Options, lengths: Ints | None = None
) -> pd.DataFrame:
    """Take the cells below the header, indexed by row number, and for text how many cells each row was written with."""
    width, filled = len(header.names), np.column_stack([~is_blank(values) for _, values in body.items()])
    is_trial = filled.any(axis=1) & ~_matching(body, header.names)  # files joined end to end repeat their header
    is_trial &= ~(_matching(body, ["END OF FILE"]) & ~filled[:, 1:].any(axis=1))  # as Gorilla's exports end
    is_trial[_summary_rows(options.shown_as, body, filled, np.flatnonzero(is_trial))] = False
    if not is_trial.any():
        raise ValueError(f"{path} has column names, {listing(header.names, 6)}, but no trials.")

    is_wrong = is_trial & filled[:, width:].any(axis=1)
    if lengths is not None:
        # Some programs leave off blank cells at the end of a row. Elsewhere, a short row has lost a cell.
        is_short = is_trial & (lengths < width)
        is_wrong |= is_short & (20 * is_short.sum() <= max(is_trial.sum(), 20))
    if is_wrong.any():
        cells = list(map(tidy, body.iloc[row := is_wrong.argmax()]))
        count = span(cells) if span(cells) > width or lengths is None else lengths[row]
        raise ValueError(
            f"{path}, row {body.index[row]} has {count} cells, starting {listing(cells[:3])}, but the header has "
            f"{width}. Mend or remove the row."
        )
    kept = [i for i, name in enumerate(header.names) if name != "" or filled[is_trial, i].any()]
    table = body.iloc[:, kept].set_axis([str(header.names[i]) or f"column {i + 1}" for i in kept], axis=1)
    return table if is_trial.all() else table[is_trial]


def _matching(body: pd.DataFrame, cells: Sequence[Any]) -> np.ndarray:
    """Find the rows that start with these cells."""
    found = np.ones(len(body), bool)
    for position, cell in enumerate(cells):
        values = body.iloc[:, position]
        found &= is_blank(values) if cell == "" else (values == cell).to_numpy()
        if not found.any():
            break
    return found


def _summary_rows(file: str, body: pd.DataFrame, filled: np.ndarray, trials: Ints) -> Ints:
    """Find the last rows if each has a word such as "Mean" in a column where no trial has it."""
    found, words, is_certain = [], [], True
    for count, row in enumerate(trials[::-1][: min(_MOST_SUMMARY_ROWS, len(trials) - 1)], 1):
        above = trials[:-count]
        places = [j for j, cell in enumerate(body.iloc[row]) if isinstance(cell, str) and _SUMMARY.fullmatch(cell)]
        places = [j for j in places if not (body.iloc[above, j] == body.iat[row, j]).any()]
        if not places:
            break
        # A rare label could be a trial's. A row of statistics leaves gaps, or puts its word among numbers.
        has_gaps = (filled[above[: _FEWEST_TRIALS_TO_SUM_UP * 20]].mean(axis=0) > 0.9)[~filled[row]].any()
        stands_out = has_gaps or _is_numeric(body.iloc[above[:_FEWEST_TRIALS_TO_SUM_UP], places[0]])
        word = body.iat[row, places[0]]
        if not (stands_out or (places[0] == 0 and re.match(r"(?i)(grand )?(total|sum|mean|average)", word))):
            break
        found.append(row)
        words.append(word)
        is_certain &= stands_out
    if found and not (is_certain and len(trials) - len(found) >= _FEWEST_TRIALS_TO_SUM_UP):
        raise ValueError(
            f"{file}, row {body.index[found[-1]]} sums up the others ({words[-1]!r}), and would count as a "
            "trial. Remove it."
        )
    if found:
        warn(f"{file}: the last {len(found)} row(s), with {listing(words[::-1])}, sum up the trials and were left out.")
    return np.array(found, np.intp)


def _is_numeric(values: pd.Series) -> bool:
    return is_numbers(values) or all(cell != "" and to_number(cell, ".") is not None for cell in distinct(values)[1])
