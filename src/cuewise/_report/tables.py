"""Tables for reading, rounded to what their intervals support, and for downloading."""

import math
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

from cuewise._core.text import label_text
from cuewise._table import ONLY

MOST_SHOWN, _SHORT, MOST_EMBEDDED = 60, 1000, 50_000  # rows
_ENDS = ("low", "high")
_HEADINGS = {
    "behind": "Nats behind",
    "benefit_p_holm": "p, benefit (Holm)",
    "benefit_p_value": "p, benefit",
    "bic": "BIC",
    "cv_log_likelihood": "Cross-validated",
    "ess": "Effective draws",
    "fit_p_value": "p, fit",
    "jnd": "JND",
    "log_bayes_factor": "Log Bayes factor",
    "mean_per_sd": "Mean per SD",
    "n": "Trials",
    "n_agreeing": "Starts agreeing",
    "n_best": "Best for",
    "observer_sd": "SD between observers",
    "optimal_p_holm": "p, optimal (Holm)",
    "optimal_p_value": "p, optimal",
    "p_value": "p",
    "r_hat": "R-hat",
    "sd": "SD",
    "sigma": "SD",
    "sigma_median": "Median SD",
}
_IN_NATS = ("behind", "bic", "cv_log_likelihood", "log_bayes_factor", "log_evidence", "log_likelihood")
_DECIMALS = dict.fromkeys(_IN_NATS, 1) | {"r_hat": 3, "ess": 0, "change_trial": 0, "protected_exceedance": 2}


class Shown(NamedTuple):
    caption: str
    headings: list[str]
    is_number: list[bool]
    rows: list[tuple[str, ...]]
    n_hidden: int


class Download(NamedTuple):
    name: str
    n_rows: int
    source: str  # empty if the table is too long to embed


def shown(table: pd.DataFrame, caption: str, columns: str | None = None, most: int = MOST_SHOWN) -> Shown:
    """Put each interval beside its estimate, and leave out the columns that say nothing."""
    names = [name for name in table if not name.endswith(_ENDS)] if columns is None else columns.split()
    head = table.head(most)
    cells = {name: _cells(head, name) for name in names if name in head}
    cells = {name: own for name, own in cells.items() if set(own) - {"", ONLY}}
    headings = [_HEADINGS.get(name, name.removeprefix("n_").replace("_", " ").capitalize()) for name in cells]
    is_number = [head[name].dtype.kind in "iuf" for name in cells]
    return Shown(caption, headings, is_number, list(zip(*cells.values(), strict=True)), len(table) - len(head))


def _cells(table: pd.DataFrame, name: str) -> list[str]:
    values, names = table[name], list(table)
    is_label = name in ("observer", "condition", "versus", "block", "session", "cue")
    if is_label or values.dtype.kind not in "iuf":
        return [_word(value) for value in values]
    # Plain `low` and `high` belong to the column before them, or to the mean before that.
    following = [other for other in names[names.index(name) + 1 :][:2] if other != "sd" or name != "mean"]
    ends = [f"{name}_{end}" for end in _ENDS] if f"{name}_low" in table else _ENDS * (following[:1] == ["low"])
    if ends:
        return [with_interval(*row) for row in zip(values, table[ends[0]], table[ends[1]], strict=True)]
    if f"{name}_error" in table:
        return [_with_error(*row) for row in zip(values, table[f"{name}_error"], strict=True)]
    if "p_value" in name or "p_holm" in name:
        return ["< 0.001" if p < 0.001 else _number(p, 2 + (p < 0.1)) for p in values]
    return [_number(x, 0 if values.dtype.kind != "f" else _DECIMALS.get(name)) for x in values]


def _word(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return "" if not isinstance(value, tuple) and pd.isna(value) else label_text(value)


def _decimals(size: float, figures: int) -> int:
    return figures - 1 - math.floor(math.log10(size)) if 0 < size < math.inf else 0


def _number(x: float, decimals: int | None = None) -> str:
    if not math.isfinite(x):
        return "" if math.isnan(x) else "∞" if x > 0 else "−∞"
    if decimals is None:
        decimals = _decimals(abs(x), 3) if abs(x) >= 1e9 else max(_decimals(abs(x), 3), 0)
    if decimals > 6 or abs(x) >= 1e9:
        return f"{x:z.{max(decimals - _decimals(abs(x), 1), 0) if x else 0}e}".replace("-", "−")
    return f"{round(x, decimals):z,.{max(decimals, 0)}f}".replace("-", "−")


def with_interval(estimate: float, low: float, high: float) -> str:
    """Keep two figures of the distance to the interval's farther end, and one of that to the nearer."""
    reaches = [reach for end in (low, high) if 0 < (reach := abs(end - estimate)) < math.inf]
    decimals = max(_decimals(max(reaches), 2), _decimals(max(min(reaches), max(reaches) / 1e3), 1)) if reaches else None
    text = _number(estimate, decimals)
    return text if not text or math.isnan(low) else f"{text} [{_number(low, decimals)}, {_number(high, decimals)}]"


def _with_error(estimate: float, error: float) -> str:
    decimals = _decimals(error, 1)
    return "" if math.isnan(estimate) else f"{_number(estimate, decimals)} ± {_number(error, decimals)}"


def as_csv(table: pd.DataFrame, **options: Any) -> str:
    """The byte-order mark tells Excel that the file is UTF-8."""
    labels = {name: values.map(_inert) for name, values in table.items() if not pd.api.types.is_numeric_dtype(values)}
    return "\ufeff" + table.assign(**labels).rename(columns=_inert).to_csv(index=False, lineterminator="\n", **options)


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running a label as a formula."""
    if not isinstance(value, str | tuple):
        return value
    text = label_text(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def downloads(tables: dict[str, pd.DataFrame]) -> dict[str, Download]:
    """Embed the short tables whole. Long ones keep six figures, and are embedded while there is room."""
    found, room = {}, MOST_EMBEDDED
    for name, table in sorted(tables.items(), key=lambda item: len(item[1]) >= _SHORT):
        has_room = len(table) <= max(room, _SHORT)
        room -= len(table) * has_room
        text = as_csv(table, float_format=None if len(table) < _SHORT else "%.6g") if has_room else ""
        found[name] = Download(
            name, len(table), text and "data:text/csv;charset=utf-8," + quote(text, ",+", errors="replace")
        )
    return {name: found[name] for name in tables}
