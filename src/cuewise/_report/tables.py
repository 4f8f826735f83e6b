"""Tables for reading, rounded to what their intervals support, and for downloading."""

import math
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

from cuewise._core.text import label_text
from cuewise._table import ONLY

# In rows.
MOST_SHOWN = 60
_SHORT = 1000
MOST_EMBEDDED = 50_000


class Look(NamedTuple):
    """How one column is shown."""

    name: str
    heading: str
    dtype: str
    ends: tuple[str, ...]  # the columns of its interval, if it has one
    error: str  # the column of its standard error, if it has one
    decimals: int | None


class Shown(NamedTuple):
    name: str  # of the download that has the whole table
    caption: str
    headings: list[str]
    is_number: list[bool]
    rows: list[tuple[str, ...]]
    n_hidden: int


class Download(NamedTuple):
    name: str
    n_rows: int
    source: str  # a data URL, or empty if the table is too long to embed


def shown(table: pd.DataFrame, name: str, caption: str, looks: list[Look], most: int) -> Shown:
    """Write the first rows as text, and leave out the columns that say nothing."""
    head = table.head(most)
    headings, is_number, columns = [], [], []
    for look in looks:
        cells = _cells(head, look)
        if set(cells) - {"", ONLY}:
            headings.append(look.heading)
            is_number.append(head[look.name].dtype.kind in "iuf")
            columns.append(cells)
    rows = list(zip(*columns, strict=True))
    return Shown(name, caption, headings, is_number, rows, len(table) - len(head))


def _cells(table: pd.DataFrame, look: Look) -> list[str]:
    values = table[look.name]
    if look.dtype in ("label", "text", "truth"):
        return [_word(value) for value in values]
    if look.ends:
        low, high = (table[end] for end in look.ends)
        return [with_interval(*row) for row in zip(values, low, high, strict=True)]
    if look.error:
        return [_with_error(*row) for row in zip(values, table[look.error], strict=True)]
    if look.dtype == "p_value":
        return [_p_value(p) for p in values]
    return [_number(value, 0 if look.dtype == "count" else look.decimals) for value in values]


def _word(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    is_blank = not isinstance(value, tuple) and pd.isna(value)
    return "" if is_blank else label_text(value)


def _p_value(p: float) -> str:
    if p < 0.001:
        return "< 0.001"
    return _number(p, 3 if p < 0.1 else 2)


def _decimals(size: float, figures: int) -> int:
    """Give the decimals that show this many figures of a number. They are negative for a large one."""
    if not 0 < size < math.inf:
        return 0
    return figures - 1 - math.floor(math.log10(size))


def _number(x: float, decimals: int | None = None) -> str:
    """Write a number, by default to three figures or to a whole one."""
    if math.isnan(x):
        return ""
    if math.isinf(x):
        return "∞" if x > 0 else "−∞"
    is_huge = abs(x) >= 1e9
    if decimals is None:
        decimals = _decimals(abs(x), 3) if is_huge else max(_decimals(abs(x), 3), 0)
    if decimals > 6 or is_huge:
        after_first_figure = max(decimals - _decimals(abs(x), 1), 0) if x else 0
        text = f"{x:z.{after_first_figure}e}"
    else:
        text = f"{round(x, decimals):z,.{max(decimals, 0)}f}"
    return text.replace("-", "−")


def with_interval(estimate: float, low: float, high: float) -> str:
    """Keep two figures of the distance to the interval's farther end, and one of that to the nearer."""
    distances = [abs(end - estimate) for end in (low, high)]
    distances = [distance for distance in distances if 0 < distance < math.inf]
    decimals = None
    if distances:
        farther = max(distances)
        nearer = max(min(distances), farther / 1e3)
        decimals = max(_decimals(farther, 2), _decimals(nearer, 1))
    text = _number(estimate, decimals)
    if not text or math.isnan(low):
        return text
    return f"{text} [{_number(low, decimals)}, {_number(high, decimals)}]"


def _with_error(estimate: float, error: float) -> str:
    if math.isnan(estimate):
        return ""
    decimals = _decimals(error, 1)
    return f"{_number(estimate, decimals)} ± {_number(error, decimals)}"


def as_csv(table: pd.DataFrame, **options: Any) -> str:
    """The byte-order mark tells Excel that the file is UTF-8."""
    labels = {name: values.map(_inert) for name, values in table.items() if not pd.api.types.is_numeric_dtype(values)}
    safe = table.assign(**labels).rename(columns=_inert)
    return "\ufeff" + safe.to_csv(index=False, lineterminator="\n", **options)


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running a label as a formula."""
    if not isinstance(value, str | tuple):
        return value
    text = label_text(value)
    looks_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if looks_like_formula else text


def downloads(tables: dict[str, pd.DataFrame]) -> dict[str, Download]:
    """Embed the short tables whole. Long ones keep six figures, and are embedded while there is room."""
    found, room = {}, MOST_EMBEDDED
    short_first = sorted(tables, key=lambda name: len(tables[name]) >= _SHORT)
    for name in short_first:
        table, source = tables[name], ""
        if len(table) <= max(room, _SHORT):
            room -= len(table)
            text = as_csv(table, float_format=None if len(table) < _SHORT else "%.6g")
            source = "data:text/csv;charset=utf-8," + quote(text, ",+", errors="replace")
        found[name] = Download(name, len(table), source)
    return {name: found[name] for name in tables}
