"""What every format's reader is given, and what it gives back."""

import math
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Bools, Ints
from cuewise._table import listing
from cuewise._table.numerals import decimal_mark

MAX_CELLS = 20 * 10**6
MAX_COLUMNS = 70_000  # an image of 256 × 256, and some more


class Options(NamedTuple):
    asked: list[str]
    text: list[str]
    names: list[str] | None
    decimal: str | None
    encoding: str | None
    sheet: str | None
    variable: str | None
    shown_as: str = ""  # the file's name in a warning, which a report may pass on to others


class Sheet(NamedTuple):
    """One file's cells, indexed by their row numbers in that file.

    A column is numbers, with NaN for a blank, or a categorical of `tidy` cells, with "" for a blank.
    """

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


def tidy(cell: Any) -> Any:
    """Give stripped text, or a number that its file stored as one."""
    if isinstance(cell, str):
        return cell.strip().lstrip("\ufeff").replace("\xa0", " ")
    if cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else str(cell)


def as_cells(values: Any) -> Any:
    """Give one column as a sheet holds it."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        # A float32 0.1 is read as 0.1, as its column of text would be.
        return np.asarray(values).astype(str).astype(float) if values.dtype == np.float32 else np.asarray(values)
    is_ordered = getattr(values.dtype, "ordered", False)
    codes, found = pd.factorize(values, sort=is_ordered)
    merged, cells = pd.factorize(np.array([*map(tidy, found.tolist()), ""], dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(cells, dtype=object), ordered=is_ordered)


def distinct(values: pd.Series) -> tuple[Ints, list[Any]]:
    """Give each row's place among the different cells of its column, and those cells."""
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return codes, list(map(tidy, found.tolist())) if is_numbers(values) else found.tolist()


def is_numbers(values: pd.Series) -> bool:
    return not isinstance(values.dtype, pd.CategoricalDtype)


def is_blank(values: pd.Series) -> Bools:
    return (values.isna() if is_numbers(values) else values == "").to_numpy()


def sheet_of(path: Path, columns: list[tuple[Any, Any]], options: Options) -> Sheet:
    """Make a sheet of named columns of one length, whose rows count from 1."""
    if not columns or not len(columns[0][1]):
        raise ValueError(f"{path} has no trials.")
    refuse_too_many(path, len(columns[0][1]), len(columns))
    index = pd.RangeIndex(1, len(columns[0][1]) + 1)
    cells = pd.DataFrame(dict(enumerate(as_cells(values) for _, values in columns)), index)
    return with_mark(path, cells.set_axis([str(tidy(name)) for name, _ in columns], axis=1), options)


def refuse_too_many(path: Path, n_rows: int, n_columns: int, most: int = MAX_CELLS) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{path} has a row of {n_columns:,} cells, and the limit is {MAX_COLUMNS:,}. Mend or remove it."
        )
    if n_rows * n_columns > most:
        raise ValueError(
            f"{path} spans {n_rows:,} rows × {n_columns:,} columns, and the limit is {most:,} cells. Remove any stray "
            "cells far from the table, or split it."
        )


def with_mark(path: Path, cells: pd.DataFrame, options: Options) -> Sheet:
    """Numbers may have been stored as text in any format."""
    texts = (distinct(values)[1] for _, values in cells.items() if not is_numbers(values))
    return Sheet(path, cells, options.decimal or decimal_mark(texts, None))


def pick(path: Path, tables: dict[str, Any], options: Options) -> str:
    """Choose among tables, each of which iterates over its columns' names."""
    wanted = set(map(name_key, options.asked))
    hits = {name: len(wanted.intersection(map(name_key, columns))) for name, columns in tables.items()}
    best = [
        name for name in tables if (name == options.variable if options.variable else hits[name] == max(hits.values()))
    ]
    if len(best) != 1:
        raise OptionError(
            f"{path} could hold trials in {listing(tables)}. Say which with ",
            Option("variable"),
            ", or name the columns.",
        )
    return best[0]
