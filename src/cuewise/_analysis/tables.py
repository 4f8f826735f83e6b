"""A result's tables, from its rows."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Row: TypeAlias = dict[str, Any]

_LABELS = {"observer", "condition", "versus", "cue", "block", "column", "group"}
_LABELS |= {"model", "family", "sits_on", "chosen", "task", "reported"}
TEXT_COLUMNS = _LABELS | {"test", "verdict", "region", "reason", "flag", "note", "check", "parameter"}


def _table(rows: list[Row], columns: str) -> pd.DataFrame:
    """Make a table of the standard columns, followed by any that only some analyses have."""
    data: dict[str, Any] = {}
    for name in dict.fromkeys([*columns.split(), *(key for row in rows for key in row)]):
        if name in TEXT_COLUMNS:
            # Labels stay as they came: tuples whole, and whole numbers whole beside a None.
            values = [row.get(name, "") for row in rows]
            data[name] = values if values and None not in values else pd.Series(values, dtype=object)
        else:
            data[name] = np.array([row.get(name, np.nan) for row in rows])
    return pd.DataFrame(data, copy=False)


@cache
def _empty(columns: str) -> pd.DataFrame:
    return _table([], columns)


def table_of(rows: list[Row], columns: str) -> pd.DataFrame:
    """Most analyses leave some tables empty, and building those would take longer than a small fit."""
    return _table(rows, columns) if rows else _empty(columns).copy()


def with_interval(name: str, values: Any) -> Row:
    """Name an estimate and its two ends."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
