"""Stack the tables of several files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core import checks
from cuewise._core.errors import OptionError, named, warn
from cuewise._table import as_list, listing, lookalikes, unknown
from cuewise.trials import _formats, _values
from cuewise.trials._files import Source, find_files, shown_names
from cuewise.trials._sheet import Options, Sheet, distinct, name_key, tidy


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

    Returns
    -------
    DataFrame
        One row per trial. A last column, `file`, has each file's name without its extension; it is called
        `source_file` if the data have a `file` of their own.
    """
    checks.one_of("decimal", decimal, (None, ".", ","))
    where, paths = where or {}, find_files(source)
    forced = None if numeric is None else as_list(numeric)
    required = [] if columns is None else as_list(columns)
    asked = [str(name) for name in dict.fromkeys([*required, *where, *(forced or []), *as_list(text)])]
    given = None if names is None else [str(name) for name in as_list(names)]
    if given is not None and not 0 < len(given) == len(set(map(name_key, given)) - {""}):
        raise OptionError(named("names"), f" must give each column a name of its own; got {listing(given)}.")
    in_files = [name for name in asked if name_key(name) != "file"]
    options = Options(in_files, list(map(str, as_list(text))), given, decimal, encoding, sheet, variable)

    spellings: dict[str, str] = {}
    sheets = [
        _formats.read(path, options._replace(shown_as=name)).respelt(asked, spellings)
        for path, name in zip(paths, shown_names(paths), strict=True)
    ]
    file_column = "source_file" if "file" in spellings else "file"
    for one, name in zip(sheets, _short_names(paths), strict=True):
        one.cells[file_column] = pd.Categorical.from_codes(np.zeros(len(one.cells), np.int8), [name])
    present = list(dict.fromkeys(name for one in sheets for name in one.cells))
    if absent := [name for name in asked if name not in present]:
        files = str(paths[0]) if len(paths) == 1 else "any of the files"
        raise unknown("column", absent[0], present, f" in {files}")
    for name, values in where.items():
        sheets = _keep(sheets, name, as_list(values))

    as_text, checked = {*as_list(text), file_column}, set(asked if required else present)
    order = [*(name for name in present if name != file_column), file_column]
    table, words = {}, {str(tidy(word)) for word in as_list(missed)}
    for name in order:
        rule = "text" if name in as_text else "numeric" if name in (forced or []) else "any"
        table[name] = _values.convert(
            sheets, name, "guess" if rule == "any" and forced is None and name in checked else rule, words
        )
    for name in asked:
        if complaint := lookalikes(f"Column {name!r}", table[name].unique()):
            warn(complaint)
    return pd.DataFrame(table, copy=False)


def _short_names(paths: list[Path]) -> list[str]:
    """Tell files apart by as little as will do: the name alone, or with its folders and extension."""
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    return shown_names(paths)


def _keep(sheets: list[Sheet], name: str, wanted: list[Any]) -> list[Sheet]:
    hits = [[_values.matches(one, name, value) for one in sheets] for value in wanted]
    kept = (
        [one._replace(cells=one.cells[np.any(rows, axis=0)]) for one, *rows in zip(sheets, *hits, strict=True)]
        if wanted
        else []
    )
    found = dict.fromkeys(cell for one in sheets for cell in distinct(_values.column(one, name))[1])
    unmatched = [value for value, rows in zip(wanted, hits, strict=True) if not any(map(np.any, rows))]
    problem = f"No row has {listing(unmatched)} in column {name!r}, which holds {listing(found, 12)}."
    if len(unmatched) == len(wanted):
        raise ValueError(problem)
    if unmatched:
        warn(problem)
    spelt, keys = {str(tidy(value)) for value in wanted}, set(map(name_key, wanted))
    if near := [
        cell
        for cell in found
        if isinstance(cell, str) and cell not in spelt and name_key(cell) in keys - {"true", "false"}
    ]:
        warn(f"Rows with {listing(near, 6)} in column {name!r} were left out, though only letter case sets them apart.")
    return kept
