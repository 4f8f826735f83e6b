"""Trials in a MATLAB file: loose vectors, a struct of vectors, a struct array, or a table."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import matlab

from cuewise._core.errors import Option, OptionError
from cuewise._core.extras import require
from cuewise._table import listing
from cuewise.trials._layout import name_key
from cuewise.trials._values import tidy

LOOSE = "(loose vectors)"


def read(path: Path, asked: list[str], variable: str | None, max_cells: int) -> pd.DataFrame:
    contents = _load(path, max_cells)
    wanted = set(map(name_key, asked))
    groups = dict(_groups(LOOSE, {name: value for name, value in contents.items() if not name.startswith("__")}))
    groups = {name: fields for name, fields in groups.items() if any(len(values) > 1 for values in fields.values())}
    hits = {name: len(wanted.intersection(map(name_key, fields))) for name, fields in groups.items()}
    candidates = [name for name in groups if (name == variable if variable else hits[name] == max(hits.values()))]
    if not groups:
        raise ValueError(f"{path} holds no vectors, struct or table of trials.")
    if len(candidates) != 1:
        raise OptionError(
            f"{path} could hold trials in {listing(groups)}. Say which with ",
            Option("variable"),
            ", or name the columns.",
        )
    return _table(path, groups[candidates[0]], wanted)


def _load(path: Path, max_cells: int) -> dict[str, Any]:
    """SciPy reads arrays and structs. Tables, strings and version 7.3 need mat-io."""
    try:
        with path.open("rb") as file:
            has_objects = file.read(124)[116:].strip(b"\0 ")  # the header's offset to them
        version = matlab.matfile_version(path)[0]
        matio = (
            require("matio", "This MATLAB file", package="mat-io") if version > 1 or (version and has_objects) else None
        )
        # Variables are compressed, so their shapes are checked before they are loaded.
        shapes = [e[0] for e in matio.whosmat(str(path)).values()] if matio else [e[1] for e in matlab.whosmat(path)]
        if (n_cells := sum(np.prod(shape, dtype=float) for shape in shapes)) <= max_cells:
            return matio.load_from_mat(str(path)) if matio else matlab.loadmat(path)
    except ModuleNotFoundError:
        raise
    except Exception as error:  # the readers have no one exception type for a damaged file
        raise ValueError(f"{path} is not a readable MATLAB file ({error}). Save it again.") from None
    raise ValueError(f"{path} holds {n_cells:,.0f} values, and the limit is {max_cells:,}. Save the trials alone.")


def _groups(name: str, fields: dict[str, Any]) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield each set of named columns, as [row, column] arrays, going down through structs."""
    own = {}
    for key, value in fields.items():
        inner = key if name == LOOSE else f"{name}.{key}"
        if isinstance(value, pd.DataFrame):
            yield inner, {str(column): values.to_numpy(object)[:, None] for column, values in value.items()}
        elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            yield from _groups(inner, {field: value[field].item() for field in value.dtype.names})
        elif isinstance(value, np.ndarray) and value.dtype.names:
            yield inner, {field: _rows(value[field].ravel(order="F")) for field in value.dtype.names}
        elif np.ndim(value) <= 2 and np.size(value):
            array = np.atleast_1d(np.asarray(value))
            own[key] = array.reshape(-1, 1) if array.size == max(array.shape) else array
    yield name, own


def _rows(elements: np.ndarray) -> np.ndarray:
    """Take one field of a struct array. A vector in every element, such as a noise sample, becomes several columns."""
    if len({np.shape(element) for element in elements}) == 1 and np.size(elements[0]) > 1:
        return np.array([np.ravel(element) for element in elements])
    return elements[:, None]


def _table(path: Path, fields: dict[str, np.ndarray], wanted: set[str]) -> pd.DataFrame:
    vectors = {name: len(values) for name, values in fields.items() if len(values) > 1}
    named = {name: length for name, length in vectors.items() if name_key(name) in wanted}
    (n_rows, votes), *others = Counter((named or vectors).values()).most_common()
    # Vectors of another length, such as the list of levels, are settings. Nearly the same length is a fault.
    is_doubtful = any(0 < abs(length - n_rows) <= 0.1 * n_rows for length in (named or vectors).values())
    if is_doubtful or (others and (named or others[0][1] == votes)):
        lengths = ", ".join(f"{name} {length}" for name, length in (named or vectors).items())
        raise ValueError(f"{path} has vectors of different lengths ({lengths}). Name columns= of one length.")
    columns = {}
    for name, values in fields.items():
        per_row = values.T if len(values) != n_rows and values.shape[1] == n_rows else values
        if len(per_row) in (1, n_rows):
            for index, column in enumerate(np.broadcast_to(per_row, (n_rows, per_row.shape[1])).T, 1):
                columns[name if per_row.shape[1] == 1 else f"{name}{index}"] = [_cell(value) for value in column]
    return pd.DataFrame(columns, index=range(1, n_rows + 1), dtype=object)


def _cell(value: Any) -> Any:
    while isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind != "M":
        value = value.item()
    return "" if np.size(value) == 0 else tidy(value)
