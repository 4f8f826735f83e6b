"""Read columns of labels, such as observers or conditions: which cells are the same label, and in what order."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import warn
from cuewise._core.typing import Ints
from cuewise._table.columns import Columns, column
from cuewise._table.rounding import merge_near_equal, span_of
from cuewise._table.spellings import lookalikes, without_case
from cuewise._table.wording import listing

ONLY = "all"  # the label of the one observer or block, when no column names them
_MIDNIGHT = " 00:00:00"  # a date is the same label with this time or with none
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")  # as pandas writes whole numbers in a column that has a blank


def labels(
    table: pd.DataFrame, columns: Any, *, quiet: bool = False, as_written: bool = False
) -> tuple[Ints, list[Any]]:
    """Give each row's code, and the list of labels in which the codes are places. A blank label has the code −1.

    Labels come in an ordered categorical's order, or else as they appear. Several columns give tuples. Labels that
    differ only by spaces around them, by rounding, or as 1, "1" and "1.0" do, are one label. So are words and codes
    that differ in letter case. Other labels that look alike are refused, unless `quiet`.

    An estimator takes letter case `as_written`, as scikit-learn does, and only warns. An ordered categorical's labels
    were declared one by one, so they too keep their case.
    """
    if _are_several(table, columns):
        return _joint_labels(table, columns, quiet=quiet, as_written=as_written)

    raw_codes, raw_labels = _factorise(table, columns)
    are_declared = is_ordered(table, columns)
    keys = _keys(raw_labels)
    if not (as_written or are_declared):
        keys = [without_case(key) if isinstance(key, str) else key for key in keys]
    row_counts = np.bincount(raw_codes + 1, minlength=len(keys) + 1)[1:].tolist()
    spellings_by_key: dict[Hashable, dict[Any, int]] = defaultdict(dict)
    for label, key, n_rows in zip(raw_labels, keys, row_counts, strict=True):
        spellings_by_key[key][label] = n_rows
    spellings_by_key.pop("", None)  # text that holds only spaces is a blank
    merged = [_plainest(spellings) for spellings in spellings_by_key.values()]

    if not (quiet or are_declared) and (doubt := lookalikes(f"Column {columns!r}", merged)):
        if not as_written:
            raise ValueError(f"{doubt} If not, rename one, or make the column an ordered Categorical.")
        warn(f"{doubt} They count as different labels.")

    code_of_key = {key: code for code, key in enumerate(spellings_by_key)}
    new_codes = [code_of_key.get(key, -1) for key in keys]
    new_codes.append(-1)  # for missing values, whose raw code is −1
    return np.array(new_codes)[raw_codes], merged


def _are_several(table: pd.DataFrame, columns: Any) -> bool:
    """Say whether `columns` lists names. A tuple may instead be the name of one column."""
    if isinstance(columns, list | tuple) and not columns:
        raise ValueError(f"Name at least one column. The columns are {listing(table.columns)}.")
    if isinstance(columns, tuple):
        return columns not in table.columns
    return isinstance(columns, list)


def _joint_labels(table: pd.DataFrame, columns: Sequence[Any], **how: bool) -> tuple[Ints, list[Any]]:
    """Give `labels` for the combinations of several columns. A blank is None in its tuple."""
    codes_by_column, labels_by_column = [], []
    for name in columns:
        own_codes, own_labels = labels(table, name, **how)
        codes_by_column.append(own_codes)
        labels_by_column.append([*own_labels, None])  # so that −1 gives None
    codes, combinations = pd.MultiIndex.from_arrays(codes_by_column).factorize(sort=is_ordered(table, columns))

    joint = []
    for combination in combinations:
        parts = [own_labels[code] for own_labels, code in zip(labels_by_column, combination, strict=True)]
        joint.append(tuple(parts))
    return codes, joint


def _factorise(table: pd.DataFrame, name: Hashable) -> tuple[Ints, list[Any]]:
    """Give each row's code and the column's different values, as built-in types, before any are merged."""
    values = column(table, name)
    try:
        codes, distinct = pd.factorize(values, sort=is_ordered(table, name))
    except TypeError:
        raise ValueError(f"Column {name!r} holds lists or arrays, and must hold one label on each row.") from None

    stored = getattr(values.dtype, "categories", values)
    is_single_precision = str(stored.dtype).lower().startswith(("float32", "float["))  # the second is Arrow's name
    if is_single_precision:
        # Through text, a float32 0.1 is the label 0.1, and not 0.10000000149.
        return codes, [float(str(np.float32(value))) for value in distinct]
    return codes, [built_in(value) for value in distinct]


def _keys(found: list[Any]) -> list[Hashable]:
    """Give each label a key, which is equal for labels that count as the same."""
    floats = [label for label in found if isinstance(label, float)]
    float_array = np.array(floats)
    merged_floats = merge_near_equal(float_array, span_of(float_array)).tolist()
    merged_value = dict(zip(floats, merged_floats, strict=True))

    # Text is the same label as a number that is written so.
    number_written_as = {}
    for label in found:
        if isinstance(label, int | float):
            number = merged_value.get(label, label)
            number_written_as[str(label)] = number
            number_written_as[f"{label:.15g}"] = number

    keys = []
    for label in found:
        if isinstance(label, str):
            text = " ".join(label.split()).removesuffix(_MIDNIGHT)
            if whole := _WHOLE_WITH_POINT.fullmatch(text):
                text = whole[1]
            keys.append(number_written_as.get(text, text))
        else:
            keys.append(merged_value.get(label, label))
    return keys


def _plainest(row_counts: dict[Any, int]) -> Any:
    """Choose among the spellings of one label: a number before text, then the shortest, then the commonest."""
    return min(row_counts, key=lambda label: (isinstance(label, str), len(str(label)), -row_counts[label], str(label)))


def is_ordered(table: pd.DataFrame, columns: Any) -> bool:
    """Say whether the user has given the labels an order, by making any of the columns an ordered categorical."""
    if columns is None:
        return False
    names = columns if _are_several(table, columns) else [columns]
    return any(getattr(column(table, name).dtype, "ordered", False) for name in names)


def built_in(label: Any) -> Any:
    """Give a label as a built-in type, to keep pandas' own types, such as dates, out of results and their pickles."""
    if isinstance(label, np.generic):
        label = label.item()
    return label if isinstance(label, str | int | float | tuple) else str(label)


def groups(table: pd.DataFrame, columns: Columns | None) -> tuple[Ints, list[Any]]:
    """Give `labels`, or one group of all rows if `columns` is None or False."""
    if columns is None or columns is False:
        return np.zeros(len(table), np.intp), [ONLY]
    return labels(table, columns)


def numbers_in_order(codes: Ints, found: list[Any]) -> tuple[Ints, list[Any]]:
    """Renumber labels so that numbers run from low to high, also within tuples. Other labels keep their order."""
    columns = list(zip(*found, strict=True)) if all(isinstance(label, tuple) for label in found) else [tuple(found)]
    keys = []
    for parts in columns:
        is_numeric = all(isinstance(part, int | float | None) for part in parts)
        first_place = {part: place for place, part in reversed(list(enumerate(parts)))}
        keys.append(
            [-np.inf if part is None else part for part in parts] if is_numeric else [first_place[p] for p in parts]
        )
    if not any(isinstance(part, int | float) for parts in columns for part in parts):
        return codes, found
    order = np.lexsort(np.array(keys, float)[::-1])
    return np.append(np.argsort(order), -1)[codes], [found[place] for place in order]


def fixed_order(found: Sequence[Any]) -> Ints:
    """Give the positions that sort labels by their values alone.

    Random numbers are dealt to labels in this order, so that the order of a table's rows changes no result.
    """
    positions = sorted(range(len(found)), key=lambda position: _sort_key(found[position]))
    return np.array(positions, np.intp)


def _sort_key(label: Any) -> tuple[int, Any]:
    """Put numbers before text, and text before tuples."""
    if isinstance(label, int | float):
        return 0, label
    if isinstance(label, tuple):
        return 2, tuple(map(_sort_key, label))
    return 1, str(label)


def seeds_for(found: Sequence[Any], root: np.random.SeedSequence) -> list[np.random.SeedSequence]:
    """Give each label a seed, which depends on its rank in the `fixed_order`."""
    seeds = root.spawn(len(found))
    ranks = np.argsort(fixed_order(found))
    return [seeds[rank] for rank in ranks]


def positions_among(found: Sequence[Any], known: Sequence[Any]) -> Ints:
    """Find each label among the `known` ones, by the rules that make labels the same, or give −1."""
    # A key depends on the other labels in its column, so both sets are keyed together.
    both = [*known, *found]
    if all(isinstance(label, tuple) for label in both):
        columns = [list(parts) for parts in zip(*both, strict=True)]
    else:
        columns = [both]
    keys_by_column = [_keys(parts) for parts in columns]
    keys = list(zip(*keys_by_column, strict=True))

    known_keys, found_keys = keys[: len(known)], keys[len(known) :]
    position_of = {key: position for position, key in enumerate(known_keys)}
    return np.array([position_of.get(key, -1) for key in found_keys], np.intp)
