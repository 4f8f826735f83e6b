"""The columns of a trial table that describe its observers, such as a diagnosis or an age."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.typing import Ints
from cuewise._table.labelling import labels


def constant_columns(
    table: pd.DataFrame, observer: Ints, observers: list[Any], *, skip: list[Hashable]
) -> dict[str, dict[Any, Any]]:
    """Give each column that is constant within observers and differs between them, as each observer's value.

    `observer` holds each row's place in `observers`, or −1. Text that differs for everyone, such as a name or an
    address, could not serve as a factor, and is not kept.
    """
    if len(observers) < 2 or not table.columns.is_unique:
        return {}
    is_named = observer >= 0
    found = {}
    for name in _constant_in_first_observer(table, observer):
        if name in skip:
            continue
        try:
            codes, values = labels(table, name, quiet=True)
        except ValueError:  # a column of lists
            continue
        own_code = np.empty(len(observers), np.intp)
        own_code[observer[is_named]] = codes[is_named]
        if (own_code[observer[is_named]] != codes[is_named]).any():
            continue

        own_values = [None if code < 0 else values[code] for code in own_code]
        given = [value for value in own_values if value is not None]
        is_identifying_text = len(set(given)) == len(given) and any(isinstance(value, str) for value in given)
        if len(set(given)) > 1 and not is_identifying_text:
            found[str(name)] = dict(zip(observers, own_values, strict=True))
    return found


def _constant_in_first_observer(table: pd.DataFrame, observer: Ints) -> list[Hashable]:
    """Screen the columns on a few rows, since a table of images has thousands."""
    own_rows = np.flatnonzero(observer == observer[observer >= 0][0])
    some_rows = own_rows[np.linspace(0, own_rows.size - 1, 6).astype(int)]
    cells = table.iloc[some_rows].to_numpy(object)
    return [name for name, own in zip(table.columns, cells.T, strict=True) if len(set(map(str, own))) == 1]
