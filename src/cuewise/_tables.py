"""Columns of a user's trial table, with errors that say what is there."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._typing import Floats


def as_table(trials: Any) -> pd.DataFrame:
    """Accept a data frame, or a mapping of columns, that has rows."""
    if not isinstance(trials, pd.DataFrame | dict):
        raise ValueError(
            f"trials must be a pandas DataFrame, not {type(trials).__name__}. Read files with cuewise.read_trials."
        )
    table = pd.DataFrame(trials)
    if table.empty:
        raise ValueError("The table has no trials. Check the file, and any filter applied to it.")
    return table


def listing(values: Iterable[Any], limit: int = 40) -> str:
    """List values for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Give the one column of this name."""
    if not isinstance(name, Hashable) or name not in table.columns:
        raise ValueError(f"There is no column {name!r}. The columns are {listing(table.columns)}.")
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"{values.shape[1]} columns are called {name!r}. Rename all but one.")
    return values


def numeric(table: pd.DataFrame, name: Hashable) -> Floats:
    """Give a column as floats, with NaN for blanks. Text or an infinity is an error."""
    values = column(table, name)
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    wrong = np.flatnonzero(values.notna().to_numpy() & ~np.isfinite(numbers))
    if wrong.size:
        raise ValueError(
            f"Column {name!r} must hold finite numbers, but row {listing([values.index[wrong[0]]])} has "
            f"{listing([values.iloc[wrong[0]]])}. Correct it, or leave it blank to exclude the trial."
        )
    return numbers
