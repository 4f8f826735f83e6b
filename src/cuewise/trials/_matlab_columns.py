"""Turn a set of MATLAB arrays into columns of one length.

The number of trials is the length that most of the arrays have. A scalar is repeated, and a matrix or a stack of images
gives a column for each entry. Vectors of quite another length, such as the list of levels, are the experiment's
settings, and are dropped.
"""

from collections import Counter
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError, named
from cuewise.trials._sheet import name_key, name_keys, refuse_too_many, tidy

Fields: TypeAlias = dict[str, np.ndarray]  # each with the trials along its first axis, or perhaps its last

_MOST_SETTINGS = 30  # entries in a list of levels or the like
_MOST_IN_A_COLOUR = 4  # or in a rectangle. A workspace may have more of those than vectors of trials


def could_be_settings(length: int, n_trials: int) -> bool:
    """Say whether an array is short enough to be a list of levels or the like."""
    return length <= min(_MOST_SETTINGS, n_trials / 2)


def as_columns(path: Path, fields: Fields, wanted: set[str]) -> list[tuple[str, np.ndarray]]:
    """Give (name, values) pairs. An image's pixels go row by row, as `priors.Smooth` takes them.

    `wanted` holds the keys of the columns asked for, whose length decides the number of trials.
    """
    n_trials = _count_trials(path, fields, wanted)
    columns: list[tuple[str, np.ndarray]] = []
    for name, values in fields.items():
        if values.size == 1 and _is_letter_per_trial(values.item(), n_trials):
            values = np.array(list(values.item()))
        if len(values) != n_trials and values.shape[-1] == n_trials:
            values = np.moveaxis(values, -1, 0)
        if len(values) not in (1, n_trials):
            continue

        flat = values.reshape(len(values), -1)
        n_entries = flat.shape[1]
        refuse_too_many(path, n_trials, len(columns) + n_entries)
        by_trial = np.broadcast_to(flat, (n_trials, n_entries))
        for number, column in enumerate(by_trial.T, 1):
            if column.dtype.kind not in "iuf":
                column = np.fromiter(map(tidy_value, column), object, n_trials)
            column_name = name if n_entries == 1 else f"{name}{number}"
            columns.append((column_name, column))
    return columns


def with_blocks_unrolled(fields: Fields, wanted: set[str]) -> Fields:
    """If the arrays that were asked for are matrices of one shape, take them as blocks × trials, either way round."""
    shapes = [values.shape for name, values in fields.items() if name_key(name) in wanted and values.size > 1]
    matrix_shapes = [shape for shape in shapes if len(shape) == 2]
    if len(matrix_shapes) < 2 or len(set(matrix_shapes)) > 1:
        return fields
    shape = matrix_shapes[0]
    n_blocks, n_trials = sorted(shape)
    matrices = {name: values for name, values in fields.items() if values.shape == shape}
    unrolled = {name: (values if shape[0] == n_blocks else values.T).ravel() for name, values in matrices.items()}
    by_block = {name: values for name, values in fields.items() if values.shape == (n_blocks,)}
    by_block["block_index"] = np.arange(1, n_blocks + 1)
    unrolled |= {name: values.repeat(n_trials) for name, values in by_block.items()}

    was_run = ~np.all([pd.isna(unrolled[name]) for name in matrices], axis=0)  # a short block is padded with blanks
    scalars = {name: values for name, values in fields.items() if values.size == 1}
    return scalars | {name: values[was_run] for name, values in unrolled.items()}


def as_named_columns(path: Path, fields: Fields, names: list[str]) -> list[tuple[str, np.ndarray]]:
    """Give `as_columns`, after splitting the one matrix that has a column, or a row, for each of the user's names."""
    fitting = [name for name, values in fields.items() if values.ndim == 2 and len(names) in values.shape]
    if len(fitting) != 1:
        shapes = ", ".join(f"{name} {_shape_text(values)}" for name, values in fields.items())
        raise OptionError(
            f"{path} must have one matrix for the {len(names)} ",
            named("names"),
            f", but has {shapes}. Choose with ",
            Option("variable"),
            ".",
        )
    (matrix_name,) = fitting
    matrix = fields[matrix_name]
    if matrix.shape[1] == len(names):
        matrix = matrix.T  # [name, trial]
    vectors = dict(zip(names, matrix, strict=True))
    others = {name: values for name, values in fields.items() if name != matrix_name and name not in vectors}
    return as_columns(path, vectors | others, name_keys(names))


def _shape_text(values: np.ndarray) -> str:
    return " × ".join(str(length) for length in values.shape)


def stack_trials(path: Path, cells: list[Any]) -> np.ndarray:
    """Join one value for each trial into a vector, or one vector or image for each into a matrix [trial, entry].

    A shorter vector leaves its last entries blank. If any vector is not of numbers, each becomes one cell of text.
    """
    n_entries = max(map(np.size, cells))
    if n_entries <= 1 or not all(is_numeric(cell) for cell in cells if np.size(cell) > 1):
        return np.fromiter(map(tidy_value, cells), object, len(cells))

    refuse_too_many(path, len(cells), n_entries)
    dtype = float if all(map(is_numeric, cells)) else object
    matrix = np.full((len(cells), n_entries), np.nan, dtype)
    for row, cell in zip(matrix, cells, strict=True):
        row[: np.size(cell)] = np.ravel(cell)
    return matrix


def is_numeric(cell: Any) -> bool:
    return np.asarray(cell).dtype.kind in "biuf"


def _count_trials(path: Path, fields: Fields, wanted: set[str]) -> int:
    """Give the commonest length of the arrays asked for or, failing those, of all. A doubtful one is an error."""
    asked_lengths = {
        name: len(values) for name, values in fields.items() if len(values) > 1 and name_key(name) in wanted
    }
    lengths = asked_lengths or _trial_axis_lengths(fields)
    if not lengths:
        return 1

    if not asked_lengths and max(lengths.values()) > _MOST_SETTINGS:
        lengths = {name: length for name, length in lengths.items() if length > _MOST_IN_A_COLOUR}
    n_arrays = Counter(lengths.values())
    n_trials, *other_lengths = sorted(n_arrays, key=lambda length: (n_arrays[length], length), reverse=True)
    if not other_lengths:
        return n_trials

    runner_up = other_lengths[0]
    is_tied = n_arrays[runner_up] == n_arrays[n_trials]
    has_matrix = any(fields[name].ndim > 1 for name, length in lengths.items() if length == n_trials)
    if has_matrix and could_be_settings(runner_up, n_trials):
        is_tied = False
    # Vectors of quite another length are settings, but nearly the same length is a sign of a mistake.
    is_nearly_matched = any(abs(length - n_trials) <= 0.1 * n_trials for length in other_lengths)
    is_outvoted = any(n_arrays[length] > 1 and could_be_settings(n_trials, length) for length in other_lengths)
    if asked_lengths or is_tied or is_outvoted or is_nearly_matched:
        found = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise OptionError(
            f"{path} has vectors of different lengths ({found}). Name ", Option("columns"), " of one length."
        )
    return n_trials


def _trial_axis_lengths(fields: Fields) -> dict[str, int]:
    """Give the length of each array's first axis, or of its last if that is longer and alone agrees with a vector."""
    vector_lengths = {len(values) for values in fields.values() if values.ndim == 1}
    lengths = {}
    for name, values in fields.items():
        first, last = values.shape[0], values.shape[-1]
        if first > 1:
            has_trials_last = last > first and last in vector_lengths and first not in vector_lengths
            lengths[name] = last if has_trials_last else first
    return lengths


def _is_letter_per_trial(text: Any, n_trials: int) -> bool:
    """Tell a letter for each trial from a name that happens to be as long, which repeats fewer of its letters."""
    if not isinstance(text, str) or len(text) != n_trials:
        return False
    most_letters = n_trials / 2
    if n_trials > 2:
        most_letters = max(most_letters, 2)
    return len(set(text)) <= most_letters


def tidy_value(value: Any) -> Any:
    """Give a `tidy` cell, after taking a single value out of the arrays that MATLAB wraps it in."""
    while isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind != "M":
        value = (np.divide(value, np.timedelta64(1, "s")) if value.dtype.kind == "m" else value).item()
    if isinstance(value, np.ndarray):
        is_empty = value.size == 0
    else:
        is_empty = isinstance(value, tuple) and not value
    return "" if is_empty else tidy(value)
