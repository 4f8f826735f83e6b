"""Columns of a user's trial table, with errors that say what is there."""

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
    """Accept a data frame of any library, or a mapping of columns, that has rows."""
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

    def convert(values: Any) -> pd.Series:
        # Through NumPy, because Polars' own conversion needs pyarrow.
        if narwhals.is_ordered_categorical(values):
            order = getattr(values.dtype, "categories", None) or values.cat.get_categories().to_list()
            return pd.Series(pd.Categorical(values.to_list(), list(order), ordered=True))
        return pd.Series(values.to_list() if values.dtype == narwhals.Categorical else values.to_numpy())

    found = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(found, narwhals.LazyFrame):
        found = found.collect()
    if isinstance(found, narwhals.DataFrame):
        return pd.DataFrame({values.name: convert(values) for values in found.iter_columns()})
    return convert(found) if isinstance(found, narwhals.Series) else data


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Give the one column of this name."""
    if not isinstance(name, Hashable) or name not in table.columns:
        raise unknown("column", name, table.columns)
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"{values.shape[1]} columns are called {name!r}. Rename all but one.")
    return values


def numeric(table: pd.DataFrame, name: Hashable, skip: Bools | None = None) -> Floats:
    """Give a column as floats, with NaN for blanks and for the rows to `skip`. Text or an infinity is an error."""
    values = column(table, name)
    numbers, is_text = to_floats(values, f"Column {name!r}")
    if skip is not None:
        numbers, is_text = np.where(skip, np.nan, numbers), is_text & ~skip
    if (wrong := np.flatnonzero(is_text | np.isinf(numbers))).size:
        is_word = is_text[wrong[0]] and skip is not None
        raise OptionError(
            f"Column {name!r} must hold finite numbers, but row {listing([values.index[wrong[0]]])} has "
            f"{listing([values.iloc[wrong[0]]])}{'' if is_text[wrong[0]] else ', which is infinite'}. "
            "Correct it, or leave it blank to exclude the trial.",
            Message(" If it marks a missed trial, list it in ", Option("missed"), ".") if is_word else "",
        )
    return numbers


def to_floats(values: pd.Series, where: str) -> tuple[Floats, Bools]:
    """Give numbers, with NaN for blanks and for text, and which are text. Durations are in seconds."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    values = values.infer_objects() if values.dtype == object else values
    if values.dtype.kind in "Mc":
        raise ValueError(f"{where} holds {values.dtype}, and must hold real numbers. For times, subtract their start.")
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    is_text = np.isnan(numbers) & values.notna().to_numpy()
    is_text[is_text] = [not isinstance(cell, str) or cell.strip().casefold() not in BLANK for cell in values[is_text]]
    return numbers, is_text


def has_code(values: pd.Series, codes: Any) -> Bools:
    """Say which cells hold one of the codes, whether either is stored as text or as a number of any precision."""
    if not (codes := [code for code in as_list(codes) if isinstance(code, Hashable)]):
        return np.zeros(len(values), bool)
    which, distinct = pd.factorize(values)
    cells, wanted = (pd.Series(list(side), dtype=object) for side in (distinct, codes))
    words = {str(code).strip() for code in codes}
    found = np.array([str(cell).strip() in words for cell in cells], bool)
    numbers = to_floats(cells, "The response")[0]
    for code in to_floats(wanted, "missed")[0]:
        found |= equal(numbers, code)
    return np.append(found, False)[which]


def as_list(values: Any) -> list[Any]:
    """Accept one value where a list is expected."""
    return list(values) if pd.api.types.is_list_like(values) else [values]
