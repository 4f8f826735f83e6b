"""What every format's reader is given (`Options`), what it gives back (`Sheet`), and the steps that they share."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError, warn
from cuewise._core.typing import Bools, Ints
from cuewise._table import listing, unknown
from cuewise._table.numerals import SPACE_BAR, decimal_mark, to_number

MAX_CELLS = 20 * 10**6
WILDCARD = "*"  # in the name of a sheet or a variable
_MOST_WILDCARDS = 3
MAX_COLUMNS = 70_000  # an image of 256 × 256, and some more
_KEY = re.compile(r"(?i)[a-z]|arrow[a-z]+|enter|shift|control|tab")  # as a browser names one
EXACT_INTEGER_LIMIT = 2**53  # below which a float holds every whole number exactly


class Options(NamedTuple):
    """The options of `read_trials` that a file's reader needs."""

    asked: list[str]  # the columns that the user named in any option, which help to find the header or the table
    text: list[str]
    names: list[str] | None
    decimal: str | None
    encoding: str | None
    sheet: str | list[str] | None
    variable: str | None
    is_wide: bool = False  # whether columns will be stacked, so that their names may be numbers
    shown_as: str = ""  # the file's name in a warning, which a report may pass on to others

    @property
    def stacks_variables(self) -> bool:
        return WILDCARD in (self.variable or "")


class Sheet(NamedTuple):
    """One file's cells, indexed by their row numbers in that file.

    A column is numbers, with NaN for a blank, or a categorical of `tidy` cells, with "" for a blank. Plain files that
    have one header may share a sheet. The rows of each are then numbered on from those of the last.
    """

    path: Path
    cells: pd.DataFrame
    decimal: str | None = "."  # None if the file does not reveal it
    skipped: tuple[str, ...] = ()  # what was in the file but is not read, and why
    factors: Mapping[str, list[Any]] = MappingProxyType({})  # the levels of unordered ones, by the column's key
    later_files: tuple[tuple[int, Path], ...] = ()  # each after the number that is added to its own rows' numbers
    header_row: int = 1  # in each of those
    tab: str = ""  # its name in a workbook, if that gave several

    @property
    def paths(self) -> list[Path]:
        return [self.path, *(path for _, path in self.later_files)]

    def file_of_rows(self) -> Ints:
        """Give each row's place in `paths`."""
        header_rows = np.array([offset + self.header_row for offset, _ in self.later_files], np.intp)
        return header_rows.searchsorted(self.cells.index.to_numpy())

    def place(self, position: int) -> str:
        """Say in which file, and on which of its rows, one of the sheet's rows stands."""
        offset, path = [(0, self.path), *self.later_files][self.file_of_rows()[position]]
        tab = f", sheet {self.tab!r}" if self.tab else ""
        return f"{path}{tab}, row {self.cells.index[position] - offset}"

    def find(self, name: Any) -> str | None:
        """Give the column of this name, as it is spelt here."""
        if name in self.cells:
            return str(name)
        return next((own for own in self.cells if name_key(own) == name_key(name)), None)

    def with_columns(self, columns: Mapping[str, Any]) -> "Sheet":
        return self._replace(cells=with_columns(self.cells, columns))

    def only(self, is_kept: Bools) -> "Sheet":
        return self if is_kept.all() else self._replace(cells=self.cells[is_kept])

    def column(self, name: str) -> pd.Series:
        """Give a column, which is all blanks if this file lacks it."""
        if name in self.cells:
            return self.cells[name]
        return pd.Series(np.nan, index=self.cells.index)

    def respelt(self, asked: list[str], spellings: dict[str, str]) -> "Sheet":
        """Spell each column as it was asked for, or else as the first file did.

        `spellings` remembers the spelling of each `name_key` from file to file, and is added to. Columns of the very
        same name are numbered, as in "rt" and "rt (2)".
        """
        names = list(self.cells.columns)
        key_counts = Counter(name_key(name) for name in names)
        for name in asked:
            n_alike = key_counts[name_key(name)]
            if n_alike > 1 and names.count(name) != 1:
                raise ValueError(f"{self.path} has {n_alike} columns called {name!r}. Rename all but one.")

        asked_spellings = {name_key(name): name for name in asked}
        times_seen = Counter[str]()
        new_names = []
        for name in names:
            key = name_key(name)
            spelling = name
            if key_counts[key] == 1:
                spelling = spellings.setdefault(key, asked_spellings.get(key, name))
            times_seen[spelling] += 1
            if times_seen[spelling] > 1:
                spelling = f"{spelling} ({times_seen[spelling]})"
            new_names.append(spelling)
        return self._replace(cells=self.cells.set_axis(new_names, axis=1))


# Names of columns


def name_key(name: Any) -> str:
    """Give a name in the form in which names are compared: without letter case or stray spaces."""
    return " ".join(str(name).split()).casefold()


def name_keys(names: Iterable[Any]) -> set[str]:
    return set(map(name_key, names))


def count_matches(wanted: set[str], names: Iterable[Any]) -> int:
    """Count how many of the `wanted` keys are among the names."""
    return len(wanted.intersection(map(name_key, names)))


def choose_tables(path: Path, tables: dict[str, Any], options: Options) -> list[str]:
    """Name the tables that hold the trials: the user's `variable`, or the one with most of the columns asked for.

    Iterating over a table must give its columns' names.
    """
    if options.variable:
        pattern = re.escape(options.variable).replace(re.escape(WILDCARD), ".*", _MOST_WILDCARDS)
        if found := [name for name in tables if re.fullmatch(pattern, name)]:
            return found
        raise unknown("variable", options.variable, tables, f" of trials in {path}")

    wanted = name_keys(options.asked)
    candidates = best_matching({name: count_matches(wanted, columns) for name, columns in tables.items()})
    if len(candidates) != 1:
        raise OptionError(
            f"{path} could hold trials in {listing(candidates)}. Say which with ",
            Option("variable"),
            f", in which a {WILDCARD} stacks all that fit" + ("." if wanted else ", or name the columns."),
        )
    warn_of_like_tables(candidates[0], tables, options, "variable")
    return candidates


def warn_of_like_tables(chosen: str, tables: dict[str, Any], options: Options, option: str) -> None:
    """Name the tables that are not read, though they have at least half of the chosen one's columns."""
    keys = name_keys(tables[chosen])
    alike = [name for name, own in tables.items() if name != chosen and 2 * count_matches(keys, own) >= len(keys) > 1]
    if alike:
        problem = (
            f"{options.shown_as}: only {chosen!r} was read, but {listing(alike, 6)} may hold trials too. Choose with "
        )
        warn(problem, Option(option), ".")


def named_in_column(sheet: Sheet, column: str, name: str) -> Sheet:
    """Add a column that says which of a file's tables this is."""
    column = f"source_{column}" if sheet.find(column) else column
    return sheet.with_columns({column: repeated([name], np.zeros(len(sheet.cells), np.intp))})


def best_matching(n_matches: dict[str, int]) -> list[str]:
    """Give the names that tie for the most matches."""
    most = max(n_matches.values(), default=0)
    return [name for name, count in n_matches.items() if count == most]


# Cells and columns


class Distinct(NamedTuple):
    """A column in which each different cell is held once, so that it need be examined only once."""

    codes: Ints  # each row's place in `cells`
    cells: list[Any]


def tidy(cell: Any) -> Any:
    """Give a cell as stripped text, or as a number if its file stored it as one. A blank gives ""."""
    if isinstance(cell, str):
        return cell.strip().lstrip("\ufeff").replace("\xa0", " ")  # a byte-order mark, and no-break spaces
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float):
        if math.isnan(cell):
            return ""
        is_whole = cell.is_integer() and abs(cell) < EXACT_INTEGER_LIMIT
        return int(cell) if is_whole else cell
    if isinstance(cell, int) and not isinstance(cell, bool):
        return cell
    return str(cell)


def as_cells(values: Any) -> Any:
    """Give an array or a series as a sheet holds it: as an array of numbers, or a categorical of tidy cells."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        numbers = np.asarray(values)
        if values.dtype == np.float32:
            # Through text, a float32 0.1 is read as 0.1, as it would be from a text file.
            return numbers.astype(str).astype(float)
        return numbers

    is_ordered = getattr(values.dtype, "ordered", False)
    raw_codes, raw_cells = pd.factorize(values, sort=is_ordered)
    written = raw_cells.tolist()
    tidied = [tidy(cell) for cell in written]
    if SPACE_BAR in written and any(_KEY.fullmatch(str(cell)) for cell in written):
        tidied[written.index(SPACE_BAR)] = SPACE_BAR  # among the names of keys, it is one too
    tidied.append("")  # for missing values, whose code is −1
    # Cells that differed may be the same once they are tidy.
    new_code, cells = pd.factorize(np.array(tidied, dtype=object))
    return pd.Categorical.from_codes(new_code[raw_codes], pd.Index(cells, dtype=object), ordered=is_ordered)


def distinct(values: pd.Series) -> Distinct:
    codes, cells = pd.factorize(values, use_na_sentinel=False)
    if is_numbers(values):
        return Distinct(codes, [tidy(number) for number in cells.tolist()])
    return Distinct(codes, cells.tolist())


def distinct_texts(cells: pd.DataFrame) -> Iterable[list[Any]]:
    """Give the different cells of each column that is not stored as numbers."""
    return (distinct(values).cells for _, values in cells.items() if not is_numbers(values))


def is_numbers(values: pd.Series) -> bool:
    """Say whether a sheet's column is stored as numbers."""
    return not isinstance(values.dtype, pd.CategoricalDtype)


def holds_numbers(values: pd.Series) -> bool:
    """Say whether a column holds numbers, even if they are stored as text."""
    if is_numbers(values):
        return True
    return all(
        cell != "" and to_number(str(cell).replace(",", "."), ".") is not None for cell in distinct(values).cells
    )


def is_blank(values: pd.Series) -> Bools:
    if is_numbers(values):
        return values.isna().to_numpy()
    return is_among(values, {"", SPACE_BAR})


def is_among(values: pd.Series, cells: set[Any]) -> Bools:
    """Say which rows of a categorical column have one of these cells."""
    is_one = np.array([cell in cells for cell in values.array.categories.tolist()], bool)
    return is_one[values.array.codes]


def repeated(cells: list[Any], place_of_rows: Ints) -> Any:
    """Give a column in which each row has one of a few cells."""
    return as_cells(pd.Series(cells, dtype=object)).take(place_of_rows)


def with_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Add or replace columns. The table is built anew, since pandas warns of adding to one that has very many."""
    added = {name: pd.Series(values, index=table.index, copy=False) for name, values in columns.items()}
    pairs = [(name, added.pop(name, values)) for name, values in table.items()]
    pairs += added.items()
    # Names may repeat, so the table is built by position and named afterwards.
    by_position = pd.DataFrame({position: values for position, (_, values) in enumerate(pairs)}, copy=False)
    return by_position.set_axis([name for name, _ in pairs], axis=1)


def end_to_end(columns: list[pd.Series]) -> Any:
    """Join columns of cells into one."""
    if all(map(is_numbers, columns)):
        return np.concatenate(columns)
    return as_cells(pd.Series(np.concatenate([values.to_numpy(object) for values in columns]), dtype=object))


# Making a sheet


def sheet_from_columns(path: Path, columns: list[tuple[Any, Any]], options: Options) -> Sheet:
    """Make a sheet from (name, values) pairs, whose values are of one length. Its rows count from 1."""
    n_rows = 0
    if columns:
        _, first_values = columns[0]
        n_rows = len(first_values)
    if not n_rows:
        raise ValueError(f"{path} has no trials.")
    refuse_too_many(path, n_rows, len(columns))

    # Names may repeat, so the table is built by position and named afterwards.
    cells = pd.DataFrame(
        {position: as_cells(values) for position, (_, values) in enumerate(columns)}, index=pd.RangeIndex(1, n_rows + 1)
    )
    names = [str(tidy(name)) for name, _ in columns]
    factors = {
        name_key(name): [tidy(level) for level in values.dtype.categories.tolist()]
        for name, values in columns
        if isinstance(values.dtype, pd.CategoricalDtype) and not values.dtype.ordered
    }
    return sheet_from_cells(path, cells.set_axis(names, axis=1), options)._replace(factors=factors)


def sheet_from_cells(path: Path, cells: pd.DataFrame, options: Options, skipped: tuple[str, ...] = ()) -> Sheet:
    """Make a sheet, and find its decimal mark, since any format may have stored numbers as text."""
    mark = options.decimal or decimal_mark(distinct_texts(cells), separator=None)
    return Sheet(path, cells, mark, skipped)


def refuse_too_many(path: Path, n_rows: int, n_columns: int, max_cells: int = MAX_CELLS) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{path} has a row of {n_columns:,} cells, and the limit is {MAX_COLUMNS:,}. Mend or remove it."
        )
    if n_rows * n_columns > max_cells:
        raise ValueError(
            f"{path} spans {n_rows:,} rows × {n_columns:,} columns, and the limit is {max_cells:,} cells. Remove any "
            "stray cells far from the table, or split it."
        )
