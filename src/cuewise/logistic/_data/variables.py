"""The columns that a formula reads.

`fit` decides how each column is read, and it is read in that way afterwards, whatever its dtype is then. That decision
is stored as a description: a dict of the "column", its "kind" and, for the kind "label", its "labels" in order.

    number      doubles
    whole       integers, as long as all the values are whole
    truth       True and False
    logical     True and False as the two levels of a category
    label       a category
    as typed    whatever the dtype suggests, for fits that were stored without kinds
"""

from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import warn
from cuewise._core.typing import Floats, Ints

Description = dict[str, Any]

_MANY_LABELS = 20  # past which dates, or text that is nearly all numbers, are measurements


def describe(table: pd.DataFrame, name: Any, use: str) -> Description:
    """Decide how to read a column, from its values and from the `use` that the formula makes of it.

    The uses are "term" for the bare column, "category" for C(x), "contrasted" for C(x) with contrasts, "value" in
    arithmetic or a function, and "unconverted" where integers and booleans must stay so, as in logic.
    """
    values = _filled_column(table, name)
    column = _table.built_in(name)
    is_category = use in ("category", "contrasted")
    dtype = values.infer_objects().dtype
    if not is_category and (kind := _numeric_kind(values, dtype.kind, use)):
        return {"column": column, "kind": kind}

    _, labels = _filled_labels(table, name)
    has_many_labels = len(labels) > _MANY_LABELS
    if dtype.kind == "M" and use == "term" and has_many_labels:
        raise ValueError(
            f"Column {name!r} holds {len(labels):,} dates. For a slope, make a column of days since the first. For a "
            f"term each, write C({name})."
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {"column": column, "kind": "label", "labels": _in_declared_order(values, labels, name, use)}
    if not is_category and has_many_labels and _are_nearly_all_numbers(labels):
        return {"column": column, "kind": "number"}  # so that reading it fails, and names the stray text
    sorted_labels = [labels[index] for index in _table.fixed_order(labels)]
    return {"column": column, "kind": "label", "labels": sorted_labels}


def require_value(table: pd.DataFrame, name: Any, value: Any) -> None:
    """Refuse to test a column for a value that it never has. That is a slip, and would give a constant term."""
    description = describe(table, name, "value")
    if description["kind"] == "label":
        known = description["labels"]
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            known = [*known, *(label for label in table[name].cat.categories if label not in known)]
    else:
        known = np.unique(numbers(table, name)).tolist()
    if value not in known:
        raise ValueError(
            f"The formula tests column {name!r} for {value!r}, which no row has. It has {_table.listing(known)}."
        )


def _numeric_kind(values: pd.Series, dtype_kind: str, use: str) -> str | None:
    """Give the kind of a column of booleans, numbers or durations, or None for any other column."""
    if pd.api.types.infer_dtype(values) == "boolean":
        if use == "term":
            return "logical"
        return "truth" if use == "unconverted" else "number"
    if dtype_kind in "iu" and use == "unconverted":
        return "whole"
    if dtype_kind in "iufm":
        return "number"
    return None


def _are_nearly_all_numbers(labels: list[Any]) -> bool:
    return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").notna().mean() > 0.9


def _in_declared_order(values: pd.Series, labels: list[Any], name: Any, use: str) -> list[Any]:
    """Put the `labels` that occur in a categorical column in the order of its categories."""
    declared = [_table.built_in(label) for label in values.cat.categories]
    positions = _table.positions_among(declared, labels)
    distinct_positions = dict.fromkeys(positions.tolist())
    ordered = [labels[position] for position in distinct_positions if position >= 0]

    # A level that no row has comes last, so that it is never the reference. It is left out of any other contrasts,
    # which would all change with it.
    absent = [label for label, position in zip(declared, positions, strict=True) if position < 0]
    unused = [label for label in absent if str(label).strip()]
    if unused and use in ("term", "category"):
        warn(
            f"Column {name!r} declares {_table.listing(unused, 5)}, which no row has, so its weight is only the "
            "prior's. To leave it out, use .cat.remove_unused_categories()."
        )
        ordered += unused
    return ordered


def read(table: pd.DataFrame, inputs: dict[str, Description]) -> dict[str, Any]:
    """Read the column of each alias in `inputs` as its description says, and give the values by alias."""
    values = {}
    for alias, description in inputs.items():
        kind = description["kind"]
        # The columns of a fit without kinds were guessed from its formula's text, so it may not need them all.
        if kind == "as typed" and description["column"] not in table.columns:
            continue
        values[alias] = _READERS[kind](table, description)
    return values


def positions_with_new_last(labels: list[Any], known: list[Any]) -> tuple[Ints, list[Any]]:
    """Give each label's position in a list of the `known` labels followed by the new ones, and those new ones."""
    positions = _table.positions_among(labels, known)
    new = [label for label, position in zip(labels, positions, strict=True) if position < 0]
    positions[positions < 0] = len(known) + np.arange(len(new))
    return positions, new


def numbers(table: pd.DataFrame, name: Any) -> Floats:
    """Give a column as doubles. An estimator leaves out no row, so a blank is no remedy for text."""
    advice = "Correct it or drop the row. If these are labels, make them a term of a formula, with C() if need be."
    return _table.numeric(table, name, advice=advice)


def _as_numbers(table: pd.DataFrame, description: Description) -> Any:
    """Read doubles, since small integers would wrap around in arithmetic."""
    _filled_column(table, description["column"])
    return numbers(table, description["column"])


def _as_whole(table: pd.DataFrame, description: Description) -> Any:
    values = _as_numbers(table, description)
    has_fractions = (values % 1).any()
    return values if has_fractions else values.astype(np.int64)


def _as_truth(table: pd.DataFrame, description: Description) -> Any:
    values = _as_numbers(table, description)
    if not np.isin(values, (0, 1)).all():
        raise ValueError(f"Column {description['column']!r} was True or False in the fit, and must be so here too.")
    return values == 1


def _as_logical(table: pd.DataFrame, description: Description) -> Any:
    codes = _as_truth(table, description).astype(int)
    return pd.Categorical.from_codes(codes, pd.Index([False, True], dtype=object))


def _as_labels(table: pd.DataFrame, description: Description) -> Any:
    """Spell the labels as the fit did. New ones come last, and are refused wherever they would need a weight."""
    known = description["labels"]
    codes, labels = _filled_labels(table, description["column"], quiet=True)
    positions, new = positions_with_new_last(labels, known)
    return pd.Categorical.from_codes(positions[codes], pd.Index([*known, *new], dtype=object))


def _as_typed(table: pd.DataFrame, description: Description) -> Any:
    """Read a column for a fit stored in format 3, which kept no kinds and did arithmetic in the columns' integers."""
    values = _filled_column(table, description["column"])
    if values.dtype.kind in "iu":
        return values.to_numpy()
    if values.dtype.kind in "bfm":
        return _as_numbers(table, description)
    return _as_labels(table, description | {"labels": []})


_READERS = {
    "number": _as_numbers,
    "whole": _as_whole,
    "truth": _as_truth,
    "logical": _as_logical,
    "label": _as_labels,
    "as typed": _as_typed,
}


def _filled_column(table: pd.DataFrame, name: Any) -> pd.Series:
    """Give a column, and refuse it if it has blanks."""
    values = _table.column(table, name)
    _refuse_blanks(name, int(values.isna().sum()))
    return values


def _filled_labels(table: pd.DataFrame, name: Any, *, quiet: bool = False) -> tuple[Ints, list[Any]]:
    """Give each row's position among a column's distinct labels, and those labels. Refuse blanks."""
    codes, labels = _table.labels(table, name, quiet=quiet, as_written=True)
    _refuse_blanks(name, int(np.sum(codes < 0)))
    return codes, labels


def _refuse_blanks(name: Any, n_blanks: int) -> None:
    if n_blanks:
        raise ValueError(f"Column {name!r} is blank in {n_blanks:,} row(s). Fill them, or drop those rows.")
