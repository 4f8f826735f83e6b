"""`read_trials`: read each file's cells, keep the rows that are wanted, and stack the files into one table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core import checks
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.typing import Bools
from cuewise._table import as_list, listing, unknown
from cuewise._table.spellings import without_case
from cuewise.trials import _formats
from cuewise.trials._derive import columns_used, with_derived
from cuewise.trials._files import Source, find_files, shown_names
from cuewise.trials._sheet import Options, Sheet, distinct, name_key, name_keys, tidy
from cuewise.trials._values import Rule, convert, matches


def read_trials(
    source: Source,
    *,
    columns: Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    numeric: Sequence[str] | None = None,
    text: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    variable: str | None = None,
    names: Sequence[str] | None = None,
    missed: Any = (),
    derive: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read text, JSON, spreadsheet, MATLAB, R or Parquet files of trials into one table.

    Parameters
    ----------
    source : path, glob pattern, or a list of them
        Each file may hold up to 100 MB, and all together 500 MB. Files may differ in their columns.
    columns : list of str, optional
        Names that must be there, in any letter case. They mark the header, and come back spelt as asked.
        The other columns are kept too.
    where : mapping, optional
        Keeps the rows that have a value, or one of a list of values, as in ``{"isTrial": "trial"}``.
    numeric : list of str, optional
        Columns in which text is an error. By default, those that are at least four-fifths numbers.
    text : list of str, optional
        Columns to keep as typed.
    decimal : {".", ","}, optional
        The decimal mark, for files whose numbers do not reveal it.
    encoding : str, optional
        The text encoding, if it is not Unicode or Windows-1252.
    sheet, variable : str, optional
        The workbook's sheet, or the MATLAB, R or JSON variable, where several could hold the trials.
    names : list of str, optional
        The columns' names, for a file that has no header or for a MATLAB matrix.
    missed : str or list of str, optional
        Words that stand for a missed trial among numbers, such as "late". They are kept, for the analysis to count.
    derive : mapping, optional
        New columns, in order, as in ``{"delta": "test - standard"}``. `where` may name them. An expression has
        arithmetic, comparisons, ``log``, ``log10``, ``exp``, ``sqrt``, ``abs``, ``sign``, ``wrap(angle, period=360)``
        and ``where(test, yes, no)``, up to 1,000 characters and 30 levels. Put backticks about a name with spaces.

    Returns
    -------
    DataFrame
        One row per trial. A last column, `file`, has each file's name without its extension; it is called
        `source_file` if the data have a `file` of their own.
    """
    how: dict[str, Any] = {
        "decimal": decimal,
        "encoding": encoding,
        "sheet": sheet,
        "variable": variable,
        "names": names,
    }
    table, is_selected = read_and_select(
        source, columns=columns, where=where, numeric=numeric, text=text, missed=missed, derive=derive, **how
    )
    return table if is_selected.all() else table[is_selected].reset_index(drop=True)


def read_and_select(
    source: Source,
    *,
    columns: Sequence[str] | None,
    where: Mapping[str, Any] | None,
    numeric: Sequence[str] | None,
    text: Sequence[str],
    missed: Any,
    derive: Mapping[str, str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    variable: str | None = None,
    names: Sequence[str] | None = None,
    response: str | None = None,
) -> tuple[pd.DataFrame, Bools]:
    """Read as `read_trials` does, and mark the rows that `where` selects.

    Most others are dropped before their cells are read, since they may be no trials at all. Those that have a
    `response` like the selected ones' are trials, and stay.
    """
    checks.one_of("decimal", decimal, (None, ".", ","))
    derive = derive or {}
    inputs, derived = columns_used(derive), name_keys(list(derive))
    where_derived = {name: values for name, values in (where or {}).items() if name_key(name) in derived}
    where = {name: values for name, values in (where or {}).items() if name not in where_derived}
    paths = find_files(source)
    required = (
        [] if columns is None else [name for name in [*as_list(columns), *inputs] if name_key(name) not in derived]
    )
    numeric_columns = [] if numeric is None else [name for name in as_list(numeric) if name_key(name) not in derived]
    text_columns = [name for name in as_list(text) if name_key(name) not in derived]
    asked = [str(name) for name in dict.fromkeys([*required, *where, *numeric_columns, *text_columns])]
    options = Options(
        asked=[name for name in asked if name_key(name) != "file"],  # which is added to the file's own columns
        text=[str(name) for name in text_columns],
        names=_checked_names(names),
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        variable=variable,
    )

    sheets, file_column = _read_sheets(paths, asked, options)
    present = _require_columns(sheets, asked)
    selected = sheets
    for name, values in where.items():
        selected = _keep_rows(selected, name, as_list(values))
    sheets = selected if response is None else _with_other_trials(sheets, selected, response, as_list(missed))
    is_selected = np.concatenate(
        [own.cells.index.isin(kept.cells.index) for own, kept in zip(sheets, selected, strict=True)]
    )

    # Each rule overrides those before it.
    rules: dict[str, Rule] = dict.fromkeys(present, "any")
    if numeric is None:
        needed = asked if required else present
        rules |= dict.fromkeys(needed, "guess")
    rules |= dict.fromkeys(numeric_columns, "numeric")
    rules |= dict.fromkeys([*text_columns, file_column], "text")

    missed_words = {str(tidy(word)) for word in as_list(missed)}
    data_columns = [name for name in present if name != file_column]
    converted = {name: convert(sheets, name, rules[name], missed_words) for name in [*data_columns, file_column]}
    table = pd.DataFrame(converted, copy=False)
    if derive:
        table = with_derived(table, derive)[[*data_columns, *derive, file_column]]
    for name, values in where_derived.items():
        column = next(table[own] for own in derive if name_key(own) == name_key(name))
        is_selected &= np.isclose(column.to_numpy()[:, None], pd.to_numeric(as_list(values), errors="coerce")).any(
            axis=1
        )
        if not is_selected.any():
            raise ValueError(f"No row has {listing(as_list(values))} in column {name!r}.")
    return table, is_selected


def _with_other_trials(sheets: list[Sheet], selected: list[Sheet], response: str, missed: list[Any]) -> list[Sheet]:
    given = [cell for sheet in selected for cell in distinct(sheet.column(response)).cells if cell not in (None, "")]
    kept = []
    for sheet, own in zip(sheets, selected, strict=True):
        has_response = [matches(sheet, response, value) for value in dict.fromkeys([*given[:100], *missed])]
        kept.append(
            sheet._replace(cells=sheet.cells[np.any([sheet.cells.index.isin(own.cells.index), *has_response], axis=0)])
        )
    return kept


def _checked_names(names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    given = [str(name) for name in as_list(names)]
    n_distinct = len(name_keys(given) - {""})
    if not given or n_distinct < len(given):
        raise OptionError(named("names"), f" must give each column a name of its own; got {listing(given)}.")
    return given


def _read_sheets(paths: list[Path], asked: list[str], options: Options) -> tuple[list[Sheet], str]:
    """Read each file, and add a column that names it. Give the sheets, and what that column is called."""
    spellings: dict[str, str] = {}
    sheets = []
    for path, shown_as in zip(paths, shown_names(paths), strict=True):
        sheet = _formats.read(path, options._replace(shown_as=shown_as)).respelt(asked, spellings)
        sheets.append(sheet)

    file_column = "source_file" if "file" in spellings else "file"
    for sheet, file_name in zip(sheets, _short_names(paths), strict=True):
        codes = np.zeros(len(sheet.cells), np.int8)
        sheet.cells[file_column] = pd.Categorical.from_codes(codes, [file_name])
    return sheets, file_column


def _short_names(paths: list[Path]) -> list[str]:
    """Tell files apart by as little as will do: the name alone, or with its folders and extension."""
    stems = [path.stem for path in paths]
    if len(set(stems)) == len(paths):
        return stems
    return shown_names(paths)


def _require_columns(sheets: list[Sheet], asked: list[str]) -> list[str]:
    """Give every column that some file has. One that was asked for and is in no file is an error."""
    present = list(dict.fromkeys(name for sheet in sheets for name in sheet.cells))
    for name in asked:
        if name not in present:
            files = str(sheets[0].path) if len(sheets) == 1 else "any of the files"
            raise unknown("column", name, present, f" in {files}")
    return present


def _keep_rows(sheets: list[Sheet], name: str, wanted: list[Any]) -> list[Sheet]:
    """Keep the rows that have one of the `wanted` values in a column, and report any value that no row has."""
    is_found = np.zeros(len(wanted), bool)
    cells = list(dict.fromkeys(cell for sheet in sheets for cell in distinct(sheet.column(name)).cells))
    kept = []
    for sheet in sheets:
        is_kept = np.zeros(len(sheet.cells), bool)
        for index, value in enumerate(wanted):
            has_value = np.any([matches(sheet, name, spelt) for spelt in _spellings_of(value, cells)], axis=0)
            is_found[index] |= has_value.any()
            is_kept |= has_value
        kept.append(sheet._replace(cells=sheet.cells[is_kept]))

    unmatched = [value for value, found in zip(wanted, is_found, strict=True) if not found]
    problem = f"No row has {listing(unmatched)} in column {name!r}, which holds {listing(cells, 12)}."
    if not is_found.any():
        raise ValueError(problem)
    if unmatched:
        warn(problem)
    _warn_of_other_letter_case(name, cells, wanted)
    return kept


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
