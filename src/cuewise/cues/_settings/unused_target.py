"""Find a column of targets that the user forgot to name. Their spread would count as noise, and hide any benefit."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats, Ints
from cuewise._table import as_list
from cuewise._table.blocks import NAME_OF_BLOCKS, NAME_OF_TRIAL_NUMBERS
from cuewise._table.unused_factors import share_explained, unused_factors
from cuewise.cues._experiment.trials import CueTrials

_NAME_OF_TARGET = re.compile(r"(?i)target|(^|[\W_])(tar|truth|true|stim|stimulus)($|[\W_])")
_NAME_OF_PLACE = re.compile(r"(?i)speaker|position|location|azimuth|direction|side|source")
_NAME_OF_OUTCOME = re.compile(r"(?i)resp|answer|choice|key|button|click|error|correct|score|feedback|confiden|rating")
_Z_IF_NAMED, _Z_OTHERWISE = 3, 6  # how clearly the settings must follow a column, in standard errors
# A target explains much of the settings' variance, and they follow it with a slope near 1. A column that is named as
# one must show either sign, since errors from a target depend on it a little too. Any other column must show both.
_LEAST_EXPLAINED = 0.2
_LEAST_EXPLAINED_OTHERWISE = 0.5  # by labels under another name, whose small effects are the observer's own errors
_SLOPES = (0.5, 2.0)
_COPY = 0.9999  # a column that explains more was computed from the settings, as their error is


def refuse_unused_target(rows: CueTrials, settings: Floats, used: Iterable[Any]) -> None:
    """Refuse a table in which the settings, [row, axis], follow a column within each observer's conditions.

    Each entry of `used` is the name of a column that has another role, or a list of such names.
    """
    used_names = [name for names in used for name in as_list(names)]
    cell = rows.observer * len(rows.conditions) + rows.condition
    for name, column in rows.table.items():
        if name in used_names or not pd.api.types.is_any_real_numeric_dtype(column):
            continue
        if NAME_OF_BLOCKS.fullmatch(str(name).strip()):  # a constant error that grows from block to block is no target
            continue
        values = column.to_numpy(float, na_value=np.nan)
        is_known = rows.kept & (np.abs(values) < 1e50)
        is_named = bool(_NAME_OF_TARGET.search(str(name)))
        for axis in settings.T:
            if _follows(axis[is_known], values[is_known], cell[is_known], is_named=is_named):
                raise OptionError(
                    f"The settings follow column {name!r}, and no target was named. If it holds the true values, name "
                    "it with ",
                    Option("target"),
                    ". To take every trial as sharing one target, pass ",
                    Option("target", False),
                    ".",
                )
    _refuse_labelled_target(rows, settings[rows.kept], cell[rows.kept], used_names)


def _refuse_labelled_target(rows: CueTrials, settings: Floats, cell: Ints, used_names: list[Any]) -> None:
    """Refuse targets that are words, arbitrary numbers, or in other units than the settings."""
    for name, codes in unused_factors(rows.table, [used_names]):
        level = codes[rows.kept]
        is_target = _NAME_OF_TARGET.search(str(name))
        is_named = is_target or _NAME_OF_PLACE.search(str(name))
        least = _LEAST_EXPLAINED if is_target else _LEAST_EXPLAINED_OTHERWISE
        if _NAME_OF_OUTCOME.search(str(name)) or NAME_OF_TRIAL_NUMBERS.fullmatch(str(name).strip()):
            continue
        for axis in settings.T:
            if share_explained(axis, cell, level) > least and (is_named or _overlap(axis, cell, level)):
                raise OptionError(
                    f"The settings depend on column {name!r}, and no target was named. If it tells the targets apart, "
                    "put their true values in a column, and name that with ",
                    Option("target"),
                    ". To give each of its values a constant error of its own, pass ",
                    Option("bias_by", str(name)),
                    ". To take every trial as sharing one target, pass ",
                    Option("target", False),
                    ".",
                )


def _overlap(settings: Floats, cell: Ints, level: Ints) -> bool:
    """Say whether the levels' settings overlap. They would not if the column had been made from the settings."""
    order = np.lexsort([settings, cell])
    n_changes = np.count_nonzero((np.diff(level[order]) != 0) & (np.diff(cell[order]) == 0))
    n_parts = np.unique(cell * (level.max() + 1) + level).size
    return bool(n_changes > 2 * (n_parts - np.unique(cell).size))


def _follows(settings: Floats, values: Floats, cell: Ints, *, is_named: bool) -> bool:
    _, first_rows, cell = np.unique(cell, return_index=True, return_inverse=True)

    def within_cells(column: Floats) -> Floats:
        from_first = column - column[first_rows][cell]  # so that a constant becomes exactly zero
        return from_first - (np.bincount(cell, from_first) / np.bincount(cell))[cell]

    x, y = within_cells(values), within_cells(settings)
    if not (x @ x and y @ y):
        return False
    slope = x @ y / (x @ x)
    explained = slope * (x @ y) / (y @ y)
    if explained > _COPY:
        return False
    z = np.sqrt((x.size - first_rows.size) * explained)
    explains_much = explained > _LEAST_EXPLAINED
    has_unit_slope = _SLOPES[0] < slope < _SLOPES[1]
    if is_named:
        return bool(z > _Z_IF_NAMED and (explains_much or has_unit_slope))
    return bool(z > _Z_OTHERWISE and explains_much and has_unit_slope)
