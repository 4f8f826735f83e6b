"""Read the columns of a user's trial table, with errors that say what the table does hold."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Bools, Floats
from cuewise._table.numerals import BLANK
from cuewise._table.rounding import equal
from cuewise._table.wording import listing, unknown

Columns: TypeAlias = Hashable | list[Hashable]


def as_table(trials: Any) -> pd.DataFrame:
    """Convert a data frame of any library, or a dict of columns, to pandas. A table with no rows is an error."""
    table = pd.DataFrame(trials) if isinstance(trials, dict) else as_pandas(trials)
    if not isinstance(table, pd.DataFrame):
        raise OptionError(
            named("trials"),
            f" must be a pandas, Polars or Arrow table, not {type(trials).__name__}. "
            "Read files with cuewise.read_trials.",
        )
    if table.empty:
        raise ValueError("The table has no trials. Check the file, and any filter applied to it.")
    return table


def as_pandas(data: Any) -> Any:
    """Convert another library's table or column, and pass anything else through."""
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | tuple | dict | float | int | None):
        return data
    import narwhals.stable.v2 as narwhals

    wrapped = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, narwhals.DataFrame):
        return pd.DataFrame({values.name: _as_series(values) for values in wrapped.iter_columns()})
    if isinstance(wrapped, narwhals.Series):
        return _as_series(wrapped)
    return data


def _as_series(values: Any) -> pd.Series:
    """Convert a Narwhals series. It goes through NumPy or a list, because Polars' own conversion needs pyarrow."""
    import narwhals.stable.v2 as narwhals

    if narwhals.is_ordered_categorical(values):
        levels = getattr(values.dtype, "categories", None) or values.cat.get_categories().to_list()
        return pd.Series(pd.Categorical(values.to_list(), list(levels), ordered=True))
    if values.dtype == narwhals.Categorical:
        return pd.Series(values.to_list())
    return pd.Series(values.to_numpy())


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Give the one column of this name."""
    if not isinstance(name, Hashable) or name not in table.columns:
        raise unknown("column", name, table.columns)
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"{values.shape[1]} columns are called {name!r}. Rename all but one.")
    return values


def numeric(
    table: pd.DataFrame,
    name: Hashable,
    skip: Bools | None = None,
    *,
    advice: str = "Correct it, or leave it blank to exclude the trial.",
) -> Floats:
    """Give a column as floats, with NaN for blanks and for the rows to `skip`. Text or an infinity is an error."""
    values = column(table, name)
    numbers, is_text = to_floats(values, f"Column {name!r}")
    if skip is not None:
        numbers = np.where(skip, np.nan, numbers)
        is_text = is_text & ~skip
    wrong_rows = np.flatnonzero(is_text | np.isinf(numbers))
    if not wrong_rows.size:
        return numbers

    row = wrong_rows[0]
    found = listing([values.iloc[row]])
    hint = ""
    if not is_text[row]:
        found += ", which is infinite"
    elif skip is not None:
        hint = Message(" If it marks a missed trial, list it in ", Option("missed"), ".")
    raise OptionError(
        f"Column {name!r} must hold finite numbers, but row {listing([values.index[row]])} has {found}. {advice}",
        hint,
    )


def to_floats(values: pd.Series, where: str) -> tuple[Floats, Bools]:
    """Give the values as numbers, with NaN for blanks and for text, and say which are text.

    Durations are given in seconds. `where` names the values in an error.
    """
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return values.to_numpy(np.float64, copy=True), np.zeros(len(values), bool)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if values.dtype == object:
        values = values.infer_objects()
    if values.dtype.kind in "Mc":  # dates or complex numbers
        raise ValueError(f"{where} holds {values.dtype}, and must hold real numbers. For times, subtract their start.")
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()

    numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    is_text = np.isnan(numbers) & values.notna().to_numpy()
    unconverted = values[is_text]
    is_text[is_text] = [not _spells_a_blank(cell) for cell in unconverted]
    return numbers, is_text


def _spells_a_blank(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().casefold() in BLANK


def has_code(values: pd.Series, codes: Any) -> Bools:
    """Say which cells hold one of the codes, whether either is text in any letter case or a number of any precision."""
    codes = [code for code in as_list(codes) if isinstance(code, Hashable)]
    if not codes:
        return np.zeros(len(values), bool)
    cell_of_row, distinct = pd.factorize(values)
    cells = pd.Series(list(distinct), dtype=object)

    code_texts = {str(code).strip().casefold() for code in codes}
    is_code = np.array([str(cell).strip().casefold() in code_texts for cell in cells], bool)

    cell_numbers, _ = to_floats(cells, "The response")
    code_numbers, _ = to_floats(pd.Series(codes, dtype=object), "missed")
    for number in code_numbers:
        is_code |= equal(cell_numbers, number)
    return np.append(is_code, False)[cell_of_row]  # the last entry serves the blanks, whose place is −1


def as_list(values: Any) -> list[Any]:
    """Accept one value where a list is expected."""
    return list(values) if pd.api.types.is_list_like(values) else [values]
