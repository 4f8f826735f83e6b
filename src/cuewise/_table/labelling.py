"""Columns of labels: which are the same label, and in what order they come."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import warn
from cuewise._core.typing import Ints
from cuewise._table.columns import Columns, column
from cuewise._table.rounding import merge_near_equal, span_of
from cuewise._table.wording import listing

ONLY = "all"  # the label of the one observer or block, when no column names them
_MIDNIGHT = " 00:00:00"  # a date is the same label with this time or with none


def labels(table: pd.DataFrame, columns: Any, *, quiet: bool = False) -> tuple[Ints, list[Any]]:
    """Number each row's label, in an ordered categorical's order or else as they appear. A blank label gives -1.

    Several columns give tuples. Labels that differ only by spaces, by rounding, or as 1 and "1" do, are one label.
    Those that differ in letter case stay apart, with a warning unless `quiet`.
    """
    if _are_several(table, columns):
        parts = [labels(table, name, quiet=quiet) for name in columns]
        codes, kinds = pd.MultiIndex.from_arrays([part for part, _ in parts]).factorize(sort=is_ordered(table, columns))
        names = [[*part_names, None] for _, part_names in parts]
        return codes, [tuple(part[code] for part, code in zip(names, kind, strict=True)) for kind in kinds]
    values = column(table, columns)
    try:
        codes, distinct = pd.factorize(values, sort=is_ordered(table, columns))
    except TypeError:
        raise ValueError(f"Column {columns!r} holds lists or arrays, and must hold one label on each row.") from None
    # A float32 0.1 is the label 0.1, and not 0.10000000149.
    is_single = str(getattr(values.dtype, "categories", values).dtype).lower().startswith(("float32", "float["))
    found = [float(str(np.float32(value))) if is_single else built_in(value) for value in distinct]
    spellings = defaultdict(list)
    for label, key in zip(found, keys := _keys(found), strict=True):
        spellings[key].append(label)
    spellings.pop("", None)
    merged = [min(alike, key=lambda x: (isinstance(x, str), len(str(x)), str(x))) for alike in spellings.values()]
    if not quiet and (slip := lookalikes(f"Column {columns!r}", merged)):
        warn(slip)
    place = {key: index for index, key in enumerate(spellings)}
    return np.array([*(place.get(key, -1) for key in keys), -1])[codes], merged


def _are_several(table: pd.DataFrame, columns: Any) -> bool:
    if isinstance(columns, list | tuple) and not columns:
        raise ValueError(f"Name at least one column. The columns are {listing(table.columns)}.")
    return isinstance(columns, list) or (isinstance(columns, tuple) and columns not in table.columns)


def _keys(found: list[Any]) -> list[Hashable]:
    """Give what labels that are the same have in common."""
    numbers = [label for label in found if isinstance(label, float)]
    same = dict(zip(numbers, merge_near_equal(np.array(numbers), span_of(np.array(numbers))).tolist(), strict=True))
    written = {text: same.get(x, x) for x in found if isinstance(x, int | float) for text in (str(x), f"{x:.15g}")}
    texts = (
        " ".join(label.split()).removesuffix(_MIDNIGHT) if isinstance(label, str) else same.get(label, label)
        for label in found
    )
    return [written.get(key, key) for key in texts]


def is_ordered(table: pd.DataFrame, columns: Any) -> bool:
    """Say whether the user has given the labels an order."""
    names = [] if columns is None else columns if _are_several(table, columns) else [columns]
    return any(getattr(column(table, name).dtype, "ordered", False) for name in names)


def lookalikes(where: str, distinct: Iterable[Any]) -> str | None:
    """Say which labels differ only in letter case or spaces, if any do."""
    kinds = defaultdict(list)
    for label in distinct:
        if isinstance(label, str):
            kinds["".join(label.split()).casefold()].append(label)
    if not (alike := next((texts for texts in kinds.values() if len(texts) > 1), None)):
        return None
    how = "in letter case" if len({text.casefold() for text in alike}) == 1 else "by spaces or letter case"
    return (
        f"{where} has {listing(sorted(alike), 6)}, which differ only {how} and count as different labels. "
        "If they are the same, spell them alike."
    )


def built_in(label: Any) -> Any:
    """Keep pandas' own types, such as dates, out of results and their pickles."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float | tuple) else str(label)


def groups(table: pd.DataFrame, columns: Columns | None) -> tuple[Ints, list[Any]]:
    """Give `labels`, or one group of all rows if no column is named."""
    return (np.zeros(len(table), np.intp), [ONLY]) if columns is None else labels(table, columns)


def fixed_order(found: Sequence[Any]) -> Ints:
    """Order labels by their values alone. Random numbers are dealt in this order, so row order changes nothing."""

    def key(label: Any) -> tuple[int, Any]:
        if isinstance(label, tuple):
            return 2, tuple(map(key, label))
        return (0, label) if isinstance(label, int | float) else (1, str(label))

    return np.array(sorted(range(len(found)), key=lambda index: key(found[index])), np.intp)


def seeds_for(found: Sequence[Any], root: np.random.SeedSequence) -> list[np.random.SeedSequence]:
    """Give each label a seed."""
    seeds = root.spawn(len(found))
    return [seeds[rank] for rank in np.argsort(fixed_order(found))]


def positions_among(found: Sequence[Any], known: Sequence[Any]) -> Ints:
    """Find each label among the `known` ones, by the rules that make labels the same, or give −1."""
    both = [*known, *found]
    parts = zip(*both, strict=True) if all(isinstance(label, tuple) for label in both) else [both]
    keys = list(zip(*(_keys(list(part)) for part in parts), strict=True))
    place = {key: index for index, key in enumerate(keys[: len(known)])}
    return np.array([place.get(key, -1) for key in keys[len(known) :]], np.intp)
