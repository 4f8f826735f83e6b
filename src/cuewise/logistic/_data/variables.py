"""The columns that a formula reads: as numbers, as labels, or as true and false, whatever their dtype is later."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import warn

_MANY_LABELS = 20  # past which dates, or text that is nearly all numbers, are measurements


def describe(table: pd.DataFrame, name: Any, use: str) -> dict[str, Any]:
    """Say how to read a column.

    It is used as a "term", a "category", a "contrasted" category, a "value" in arithmetic, or an "unconverted" one.
    """
    values = _filled(table, name)
    found: dict[str, Any] = {"column": _table.built_in(name), "kind": "number"}
    is_category, dtype = use in ("category", "contrasted"), values.infer_objects().dtype
    if pd.api.types.infer_dtype(values) == "boolean" and not is_category:
        return found | {"kind": {"term": "logical", "unconverted": "truth"}.get(use, "number")}
    if dtype.kind in "iufm" and not is_category:
        return found | {"kind": "whole"} if use == "unconverted" and dtype.kind in "iu" else found
    _, labels = _labels(table, name)
    if dtype.kind == "M" and use == "term" and len(labels) > _MANY_LABELS:
        raise ValueError(
            f"Column {name!r} holds {len(labels):,} dates. For a slope, make a column of days since the first. For a "
            f"term each, write C({name})."
        )
    is_declared = isinstance(values.dtype, pd.CategoricalDtype)
    if not (is_declared or is_category) and len(labels) > _MANY_LABELS:
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
        if numbers.notna().mean() > 0.9:
            return found  # and reading it names the stray text
    if not is_declared:
        return found | {"kind": "label", "labels": [labels[index] for index in _table.fixed_order(labels)]}

    declared = [_table.built_in(label) for label in values.cat.categories]
    places = _table.positions_among(declared, labels)
    ranked = [labels[place] for place in dict.fromkeys(places.tolist()) if place >= 0]
    # A level that no row has comes last, so that it is never the reference. Other contrasts would all change with it.
    unused = [label for label, place in zip(declared, places, strict=True) if place < 0 and str(label).strip()]
    if unused and use in ("term", "category"):
        warn(
            f"Column {name!r} declares {_table.listing(unused, 5)}, which no row has, so its weight is only the "
            "prior's. To leave it out, use .cat.remove_unused_categories()."
        )
        ranked += unused
    return found | {"kind": "label", "labels": ranked}


def read(table: pd.DataFrame, inputs: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Give each alias its values."""
    return {
        alias: _READERS[found["kind"]](table, found)
        for alias, found in inputs.items()
        if found["kind"] != "as typed" or found["column"] in table.columns
    }


def _as_numbers(table: pd.DataFrame, found: dict[str, Any]) -> Any:
    """Small integers would wrap around in arithmetic, so all numbers are doubles."""
    _filled(table, found["column"])
    return _table.numeric(table, found["column"])


def _as_whole(table: pd.DataFrame, found: dict[str, Any]) -> Any:
    numbers = _as_numbers(table, found)
    return numbers if (numbers % 1).any() else numbers.astype(np.int64)


def _as_truth(table: pd.DataFrame, found: dict[str, Any]) -> Any:
    numbers = _as_numbers(table, found)
    if not np.isin(numbers, (0, 1)).all():
        raise ValueError(f"Column {found['column']!r} was True or False in the fit, and must be so here too.")
    return numbers == 1


def _as_logical(table: pd.DataFrame, found: dict[str, Any]) -> Any:
    return pd.Categorical.from_codes(_as_truth(table, found).astype(int), pd.Index([False, True], dtype=object))


def _as_labels(table: pd.DataFrame, found: dict[str, Any]) -> Any:
    """Spell the labels as the fit did. New ones come last, and are refused wherever they would need a weight."""
    known = found["labels"]
    codes, labels = _labels(table, found["column"], quiet=True)
    places = _table.positions_among(labels, known)
    new = [label for label, place in zip(labels, places, strict=True) if place < 0]
    places[places < 0] = len(known) + np.arange(len(new))
    return pd.Categorical.from_codes(places[codes], pd.Index([*known, *new], dtype=object))


def _as_typed(table: pd.DataFrame, found: dict[str, Any]) -> Any:
    """A fit stored in format 3 kept no kinds, and its arithmetic was in the columns' own integers."""
    values = _filled(table, found["column"])
    if values.dtype.kind in "iu":
        return values.to_numpy()
    return _as_numbers(table, found) if values.dtype.kind in "bfm" else _as_labels(table, found | {"labels": []})


_READERS = {
    "number": _as_numbers,
    "whole": _as_whole,
    "truth": _as_truth,
    "logical": _as_logical,
    "label": _as_labels,
    "as typed": _as_typed,
}


def _filled(table: pd.DataFrame, name: Any) -> pd.Series:
    values = _table.column(table, name)
    _refuse_blanks(name, int(values.isna().sum()))
    return values


def _labels(table: pd.DataFrame, name: Any, *, quiet: bool = False) -> tuple[Any, list[Any]]:
    codes, labels = _table.labels(table, name, quiet=quiet)
    _refuse_blanks(name, int(np.sum(codes < 0)))
    return codes, labels


def _refuse_blanks(name: Any, count: int) -> None:
    if count:
        raise ValueError(f"Column {name!r} is blank in {count:,} row(s). Fill them, or drop those rows.")
