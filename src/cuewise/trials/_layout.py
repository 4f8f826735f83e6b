"""From rows of cells to a table: where the header is, and which rows are trials."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cuewise._table import listing

Line: TypeAlias = tuple[int, Sequence[Any]]  # its number in the file, and its cells: stripped text, or numbers

HEADER_SEARCH_ROWS = 200
SUMMARY_WORDS = {"total", "totals", "grand total", "sum", "mean", "average"}


class Sheet(NamedTuple):
    """One file's cells, indexed by their row numbers in that file. A blank cell is ""."""

    path: Path
    cells: pd.DataFrame
    decimal: str | None = "."  # None if the file does not reveal it

    def respelt(self, asked: list[str], spellings: dict[str, str]) -> "Sheet":
        """Spell each column as it was asked for, or else as the first file did, which `spellings` remembers."""
        names, counts = list(self.cells.columns), Counter(map(name_key, self.cells.columns))
        for name in asked:
            if counts[name_key(name)] > 1 and names.count(name) != 1:
                raise ValueError(
                    f"{self.path} has {counts[name_key(name)]} columns called {name!r}. Rename all but one."
                )
        wanted, seen, renamed = {name_key(name): name for name in asked}, Counter[str](), []
        for name in names:
            key = name_key(name)
            spelling = spellings.setdefault(key, wanted.get(key, name)) if counts[key] == 1 else name
            seen[spelling] += 1
            renamed.append(spelling if seen[spelling] == 1 else f"{spelling} ({seen[spelling]})")
        return self._replace(cells=self.cells.set_axis(renamed, axis=1))


def name_key(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def span(cells: Sequence[Any]) -> int:
    """Count the cells up to the last that is not blank."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1] != ""), 0)


def find_header(rows: list[Line], asked: list[str]) -> tuple[tuple[int, int], int] | None:
    """Give the header's merit (names asked for that it has, then its width) and its position, if there is one."""
    top, wanted = [cells for _, cells in rows[:HEADER_SEARCH_ROWS]], set(map(name_key, asked))
    if not top:
        return None
    # Titles are narrower than the table, whose width shows in the later rows.
    width = np.median([span(cells) for cells in top[len(top) // 2 :]])
    hits = [len(wanted.intersection(map(name_key, cells))) for cells in top]
    for index, cells in enumerate(top):
        filled = [cell for cell in cells if cell != ""]
        is_wide = span(cells) >= width and 2 * len(filled) > span(cells)
        if hits[index] == max(hits) and (is_wide or hits[index] > 1):
            n_numbers = sum(not isinstance(cell, str) or not any(map(str.isalpha, cell)) for cell in filled)
            if hits[index] or not n_numbers or _counts_up(filled):
                return (hits[index], len(filled)), index
    return None


def _counts_up(cells: list[Any]) -> bool:
    """Say whether the numbers among some names are themselves names, as in "response, 1, 2, 3"."""
    numbers = [str(cell) for cell in cells if not any(map(str.isalpha, str(cell)))]
    return len(numbers) > 2 and numbers in ([str(i + start) for i in range(len(numbers))] for start in (0, 1))


def tabulate(path: Path, rows: list[Line], asked: list[str], *, check_lengths: bool) -> pd.DataFrame:
    """Take rows that are not blank."""
    if (found := find_header(rows, asked)) is None:
        raise ValueError(
            f"{path} has no row of column names as wide as its data. Add one, or check separators and decimal marks."
            if rows
            else f"{path} is empty."
        )
    header = rows[found[1]][1]
    width = span(header)
    # Files joined end to end repeat their header.
    body = [(number, cells) for number, cells in rows[found[1] + 1 :] if cells[:width] != header[:width]]
    if not body:
        raise ValueError(f"{path} has column names, {listing(header[:width], 6)}, but no trials.")
    number, last = body[-1]
    if name_key(last[0]).rstrip(":") in SUMMARY_WORDS and sum(last[0] == cells[0] for _, cells in body) == 1:
        raise ValueError(f"{path}, row {number} sums up the others, and would count as a trial. Remove it.")
    # Some programs leave off blank cells at the end of a row. Elsewhere, a short row has lost a cell.
    may_be_short = not check_lengths or 20 * sum(len(cells) < width for _, cells in body) > max(len(body), 20)
    for number, cells in body:
        if span(cells) > width or (len(cells) < width and not may_be_short):
            raise ValueError(
                f"{path}, row {number} has {max(span(cells), min(len(cells), width))} cells, starting "
                f"{listing(cells[:3])}, but the header has {width}. Mend or remove the row."
            )
    grid = [[*cells[:width], *[""] * (width - len(cells))] for _, cells in body]
    names = [str(name) if name != "" else f"column {index + 1}" for index, name in enumerate(header[:width])]
    table = pd.DataFrame(grid, index=[number for number, _ in body], columns=names, dtype=object)
    return table.loc[:, [name != "" or any(row[i] != "" for row in grid) for i, name in enumerate(header[:width])]]
