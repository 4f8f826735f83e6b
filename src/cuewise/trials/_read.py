"""`read_trials`, which gives a lab's files as one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cuewise.trials._files import Source
from cuewise.trials._prepare import Recipe, prepare


def read_trials(
    source: Source,
    *,
    columns: Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    numeric: Sequence[str] | None = None,
    text: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | Sequence[str] | None = None,
    variable: str | None = None,
    names: Sequence[str] | None = None,
    missed: Any = (),
    fields: str | None = None,
    join: Any = None,
    derive: Mapping[str, str] | None = None,
    recode: Mapping[str, Mapping[Any, Any]] | None = None,
    stack: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Read text, JSON, spreadsheet, MATLAB, R or Parquet files of trials into one table.

    Parameters
    ----------
    source : path, glob pattern, or a list of them
        Each file may hold up to 100 MB, and all together 500 MB, once expanded. Files may differ in their columns.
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
    sheet : str or list of str, optional
        The workbook's sheet. Those in a list, or all with "*", are stacked, and a column `sheet` names them.
    variable : str, optional
        The MATLAB, R or JSON variable, where several could hold the trials. With a "*" in it, all that fit are
        stacked, and a column `variable` names them.
    names : list of str, optional
        The columns' names, for a file that has no header or for a MATLAB matrix.
    missed : str or list of str, optional
        Words that stand for a missed trial among numbers, such as "late". They are kept, for the analysis to count.
    fields : str, optional
        A pattern for the end of each path, as in ``"{observer}_day{day}.csv"``, whose fields become columns. Keys as
        in ``sub-01_run-02``, and folders that differ between the files, become columns without it.
    join : path or table, or a list of them, optional
        Participants or conditions, which are added on the columns that they share with the trials. Each trial must
        have exactly one row there.
    derive : mapping, optional
        New columns, in order, as in ``{"delta": "test - standard"}``. `where` may name them. An expression has
        arithmetic, comparisons, ``log``, ``log10``, ``exp``, ``sqrt``, ``abs``, ``sign``, ``wrap(angle, period=360)``
        and ``where(test, yes, no)``, up to 1,000 characters and 30 levels. Put backticks about a name with spaces.
    recode : mapping, optional
        New values for old, as in ``{"key": {"f": 0, "j": 1}}``. Others stay as they are. `where` sees the new ones.
    stack : mapping, optional
        Gives each cell of a wide table a row. ``{"rt": "rt_{cue}"}`` turns rt_A and rt_V into `cue` and `rt`, and
        ``{"rt": {"cue": ["A", "V"]}}`` does so with A and V.

    Returns
    -------
    DataFrame
        One row per trial. A last column, `file`, has each file's name without its extension; it is called
        `source_file` if the data have a `file` of their own.
    """
    recipe = Recipe(
        columns=columns,
        where=where,
        numeric=numeric,
        text=text,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        variable=variable,
        names=names,
        missed=missed,
        fields=fields,
        join=join,
        derive=derive,
        recode=recode,
        stack=stack,
    )
    return prepare(source, recipe).trials()
