"""Choosing what a figure shows. Nothing here needs Matplotlib."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from cuewise._analysis.contents import Contents
from cuewise._core.errors import NothingToDrawError
from cuewise._core.text import label_text
from cuewise._table import ONLY

C = TypeVar("C", bound=Contents)


class Figure(NamedTuple):
    """One figure of a report. `draw` gives its axes, or raises `NothingToDrawError` to be left out."""

    name: str  # of its files
    caption: str  # which is its alternative text too
    draw: Callable[[], Any]
    observer: Any = None  # in whose section it stands
    is_overview: bool = False  # whether it stands in for a question, and so gives way to one that is asked


def checked(result: Any, kind: type[C]) -> C:
    if not isinstance(result, kind):
        raise ValueError(f"Pass the result of {kind._made_by}, not a {type(result).__name__}.")
    return result


def rows_to_draw(
    result: Contents, table: str, needs: str, *, observer: Hashable | None = None, column: str = "observer"
) -> pd.DataFrame:
    """Give a table's rows that have a value in `column`, for one observer or all, or say what the figure `needs`."""
    result._require_observer(observer)
    rows = getattr(result, table)
    if isinstance(observer, str):  # for which this is much the quicker
        rows = rows[rows["observer"] == observer]
    elif observer is not None:
        rows = rows[rows["observer"].isin([observer])]
    rows = rows.dropna(subset=column)
    if rows.empty:
        raise NothingToDrawError(f"There is nothing to draw: this figure needs {needs}.")
    return rows


def file_suffixes(labels: Iterable[Any]) -> dict[Any, str]:
    """A label gives a file's name only letters and digits. A number keeps apart labels that then look alike."""
    suffixes = {}
    for number, label in enumerate(dict.fromkeys(labels), 1):
        safe = re.sub(r"[^A-Za-z0-9]+", "_", label_text(label))[:40]
        suffixes[label] = "" if label == ONLY else f"-{number:02d}-{safe}"
    return suffixes
