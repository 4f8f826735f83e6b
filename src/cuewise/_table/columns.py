"""Columns of a user's trial table, with errors that say what is there."""

from collections import Counter
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints

Columns: TypeAlias = Hashable | list[Hashable]

ONLY = "all"  # the label of the one observer or block, when no column names them


def as_table(trials: Any) -> pd.DataFrame:
    """Accept a data frame, or a mapping of columns, that has rows."""
    if not isinstance(trials, pd.DataFrame | dict):
        raise OptionError(
            named("trials"),
            f" must be a pandas DataFrame, not {type(trials).__name__}. Read files with cuewise.read_trials.",
        )
    table = pd.DataFrame(trials)
    if table.empty:
        raise ValueError("The table has no trials. Check the file, and any filter applied to it.")
    return table


def listing(values: Iterable[Any], limit: int = 40) -> str:
    """List values for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")


def mixed_case(where: str, distinct: Iterable[Any]) -> str | None:
    """Say which labels differ only in letter case, if any do."""
    texts = [label for label in distinct if isinstance(label, str)]
    counts = Counter(text.casefold() for text in texts)
    if alike := [text for text in texts if counts[text.casefold()] > 1]:
        return (
            f"{where} has {listing(alike, 6)}, which differ only in letter case and count as different labels. "
            "If they are the same, spell them alike."
        )
    return None


def unknown(kind: str, name: Any, known: Iterable[Any], place: str = "") -> ValueError:
    """Make the error for a name that is not among the `known`, with the nearest if it looks like a slip."""
    known = list(known)
    spellings = {other.casefold(): other for other in known if isinstance(other, str)}
    nearest = get_close_matches(name.casefold(), spellings, n=1, cutoff=0.7) if isinstance(name, str) else []
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    if isinstance(name, str) and "," in name and all(part.strip().casefold() in spellings for part in name.split(",")):
        hint = " Give each name by itself, with no comma."
    return ValueError(f"There is no {kind} {name!r}{place}.{hint} The {kind}s are {listing(known)}.")


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Give the one column of this name."""
    if not isinstance(name, Hashable) or name not in table.columns:
        raise unknown("column", name, table.columns)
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


def labels(table: pd.DataFrame, columns: Columns) -> tuple[Ints, list[Any]]:
    """Number each row's label in order of appearance. Several columns give tuples, and a blank label gives -1."""
    if isinstance(columns, list) or (isinstance(columns, tuple) and columns not in table.columns):
        if not columns:
            raise ValueError(f"Name at least one column. The columns are {listing(table.columns)}.")
        parts = [labels(table, name) for name in columns]
        codes, kinds = pd.MultiIndex.from_arrays([part for part, _ in parts]).factorize()
        names = [[*part_names, None] for _, part_names in parts]
        return codes, [tuple(part[code] for part, code in zip(names, kind, strict=True)) for kind in kinds]
    codes, distinct = pd.factorize(column(table, columns))
    found = [built_in(value) for value in distinct]
    filled = np.array([*(not isinstance(label, str) or bool(label.strip()) for label in found), False])
    return np.where(filled, np.cumsum(filled) - 1, -1)[codes], list(compress(found, filled))


def built_in(label: Any) -> Any:
    """Keep pandas' own types, such as dates, out of results and their pickles."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float | tuple) else str(label)


def groups(table: pd.DataFrame, columns: Columns | None) -> tuple[Ints, list[Any]]:
    """Give `labels`, or one group of all rows if no column is named."""
    return (np.zeros(len(table), np.intp), [ONLY]) if columns is None else labels(table, columns)


def as_list(values: Any) -> list[Any]:
    """Accept one value where a list is expected."""
    return list(values) if pd.api.types.is_list_like(values) else [values]
