"""Trials in a MATLAB file: loose arrays, a struct of them, a table, or structs in an array or a cell."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from cuewise._core.errors import Option, OptionError, named
from cuewise.trials._matlab_file import load
from cuewise.trials._records import plain
from cuewise.trials._sheet import Options, Sheet, name_key, pick, refuse_too_many, sheet_of, tidy

Fields: TypeAlias = dict[str, np.ndarray]  # each with the trials along its first axis, or perhaps its last

LOOSE = "(loose vectors)"
_MOST_SETTINGS = 30  # entries in a list of levels or the like


def read(path: Path, options: Options) -> Sheet:
    contents, wanted = load(path), set(map(name_key, options.asked))
    groups = dict(_Search(path, wanted, options.names).groups(LOOSE, contents))
    if options.variable in groups[LOOSE]:
        groups[options.variable] = {options.variable: groups[LOOSE][options.variable]}
    groups = {name: fields for name, fields in groups.items() if _longest(fields) > 1}
    if not groups:
        raise ValueError(f"{path} holds no vectors, struct or table of trials.")
    if not (options.variable or any(wanted.intersection(map(name_key, fields)) for fields in groups.values())):
        groups = _without_settings(groups)
    fields = groups[pick(path, groups, options)]
    return sheet_of(
        path, _columns(path, fields, wanted) if options.names is None else _named(path, fields, options.names), options
    )


def _longest(fields: Fields) -> int:
    return max(map(len, fields.values()), default=0)


def _without_settings(groups: dict[str, Fields]) -> dict[str, Fields]:
    """Settings are short beside the trials. Practice trials may be too, but they have the trials' own fields."""
    main = max(groups.values(), key=_longest)
    most = min(_MOST_SETTINGS, _longest(main) / 2)
    return {name: one for name, one in groups.items() if _longest(one) > most or one.keys() & main.keys()}


class _Search:
    def __init__(self, path: Path, wanted: set[str], names: list[str] | None) -> None:
        self.path, self.wanted, self.names = path, wanted, names

    def groups(self, name: str, members: dict[str, Any]) -> Iterator[tuple[str, Fields]]:
        """Yield each set of named arrays, going down through structs."""
        own = {}
        for key, value in members.items():
            inner, structs = key if name == LOOSE else f"{name}.{key}", _structs(value)
            if isinstance(value, pd.DataFrame):
                yield inner, _table_fields(value)
            elif len(structs) == 1:
                yield from self.groups(inner, structs[0])
            elif structs:
                yield inner, self._several(key, structs, is_cell=value.dtype == object)
            elif (array := self._array(value)).size:
                own[key] = array
        yield name, own

    def _array(self, value: Any) -> np.ndarray:
        array = np.atleast_1d(value.toarray() if sparse.issparse(value) else np.asarray(value))
        if array.size != max(array.shape):
            return array
        if array.dtype != object:
            return array.ravel()
        cells = list(array.ravel())
        if self.names and all(np.ndim(cell) == 2 and cell.shape[1] == len(self.names) for cell in cells):
            return np.vstack(cells)
        return _by_trial(self.path, cells)

    def _several(self, name: str, structs: list[dict[str, Any]], *, is_cell: bool) -> Fields:
        """Each struct is a trial, whose vectors become columns, or an observer or block, whose vectors are stacked."""
        keys = list(dict.fromkeys(key for one in structs for key in one))
        sizes = {key: [np.size(one.get(key, ())) for one in structs] for key in keys}
        vectors = [key for key in keys if max(sizes[key]) > 1 and not any(_structs(one.get(key)) for one in structs)]
        is_stack = bool(self.wanted.intersection(map(name_key, vectors)))
        if is_cell and not self.wanted and len(vectors) > 1:
            if len(vectors) < len(keys) and all(len(set(sizes[key])) == 1 for key in vectors):
                raise OptionError(
                    f"{self.path}: each struct in {name!r} could be one trial or many. Name the ",
                    named("columns"),
                    " that you need.",
                )
            is_stack = True
        if not is_stack:
            return {key: _by_trial(self.path, [one.get(key, ()) for one in structs]) for key in keys}
        parts = [
            pd.DataFrame(
                dict(
                    _columns(
                        self.path,
                        {key: self._array(v) for key, v in one.items() if np.size(v) and not _structs(v)},
                        self.wanted,
                    )
                )
            )
            for one in structs
        ]
        place = np.repeat(np.arange(1, len(parts) + 1), list(map(len, parts)))
        return _table_fields(pd.concat(parts)) | {f"{name}_index": place}


def _structs(value: Any) -> list[dict[str, Any]]:
    """Give the elements of a struct array, or of a cell of structs or tables. Anything else has none."""
    if not isinstance(value, np.ndarray):
        return []
    elements = value.ravel(order="F")
    if value.dtype.names:
        return [{field: element[field] for field in value.dtype.names} for element in elements]
    if value.dtype != object or not value.size or not all(map(_is_record, elements)):
        return []
    return [
        one
        for cell in elements
        for one in ([_table_fields(cell)] if isinstance(cell, pd.DataFrame) else _structs(cell))
    ]


def _is_record(cell: Any) -> bool:
    return isinstance(cell, pd.DataFrame) or (isinstance(cell, np.ndarray) and bool(cell.dtype.names))


def _table_fields(table: pd.DataFrame) -> Fields:
    return {
        str(name): plain(values).to_numpy(None if values.dtype.kind in "f" else object)
        for name, values in table.items()
    }


def _by_trial(path: Path, cells: list[Any]) -> np.ndarray:
    """Take one value, vector or image for each trial. A shorter vector leaves its last columns blank."""
    width = max(map(np.size, cells))
    if width <= 1 or any(np.asarray(cell).dtype.kind not in "biuf" for cell in cells if np.size(cell) > 1):
        return np.fromiter(map(_cell, cells), object, len(cells))
    refuse_too_many(path, len(cells), width)
    rows = np.full(
        (len(cells), width),
        np.nan,
        object if any(np.asarray(cell).dtype.kind not in "biuf" for cell in cells) else float,
    )
    for row, cell in zip(rows, cells, strict=True):
        row[: np.size(cell)] = np.ravel(cell)
    return rows


def _named(path: Path, fields: Fields, names: list[str]) -> list[tuple[str, np.ndarray]]:
    fitting = {name: values for name, values in fields.items() if values.ndim == 2 and len(names) in values.shape}
    if len(fitting) != 1:
        shapes = ", ".join(f"{name} {' × '.join(map(str, values.shape))}" for name, values in fields.items())
        raise OptionError(
            f"{path} must have one matrix for the {len(names)} ",
            named("names"),
            f", but has {shapes}. Choose with ",
            Option("variable"),
            ".",
        )
    ((key, matrix),) = fitting.items()
    vectors = dict(zip(names, matrix.T if matrix.shape[1] == len(names) else matrix, strict=True))
    others = {name: values for name, values in fields.items() if name != key and name not in vectors}
    return _columns(path, vectors | others, set(map(name_key, names)))


def _count_trials(path: Path, fields: Fields, wanted: set[str]) -> int:
    lengths = {name: len(values) for name, values in fields.items() if len(values) > 1}
    asked = {name: length for name, length in lengths.items() if name_key(name) in wanted}
    # An array with the trials along its last axis agrees with a vector of that length.
    vectors = {len(values) for values in fields.values() if values.ndim == 1}
    for name, values in fields.items():
        if (
            name in lengths
            and len(values) not in vectors
            and values.shape[-1] in vectors
            and values.shape[-1] > len(values)
        ):
            lengths[name] = values.shape[-1]
    lengths = asked or lengths
    if not lengths:
        return 1
    (n_rows, votes), *others = sorted(Counter(lengths.values()).items(), key=lambda pair: pair[::-1], reverse=True)
    # Vectors of another length, such as the list of levels, are settings. Nearly the same length is a fault.
    is_matrix = any(fields[name].ndim > 1 for name, length in lengths.items() if length == n_rows)
    is_tied = others and others[0][1] == votes and not (is_matrix and others[0][0] <= min(_MOST_SETTINGS, n_rows / 2))
    if is_tied or (asked and others) or any(0 < abs(length - n_rows) <= 0.1 * n_rows for length in lengths.values()):
        found = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise OptionError(
            f"{path} has vectors of different lengths ({found}). Name ", Option("columns"), " of one length."
        )
    return n_rows


def _columns(path: Path, fields: Fields, wanted: set[str]) -> list[tuple[str, np.ndarray]]:
    """Repeat a scalar, and give an image's pixels row by row, as `priors.Smooth` takes them."""
    n_rows, columns = _count_trials(path, fields, wanted), list[tuple[str, np.ndarray]]()
    for name, values in fields.items():
        if values.size == 1 and _is_letters(text := values.item(), n_rows):
            values = np.array(list(text))
        if len(values) != n_rows and values.shape[-1] == n_rows:
            values = np.moveaxis(values, -1, 0)
        if len(values) in (1, n_rows):
            block = np.broadcast_to(values.reshape(len(values), -1), (n_rows, values[0:1].size))
            refuse_too_many(path, n_rows, len(columns) + block.shape[1])
            for index, column in enumerate(block.T, 1):
                cells = column if column.dtype.kind in "iuf" else np.fromiter(map(_cell, column), object, n_rows)
                columns.append((name if block.shape[1] == 1 else f"{name}{index}", cells))
    return columns


def _is_letters(text: Any, n_rows: int) -> bool:
    """Tell a letter for each trial from a name that happens to be as long, which repeats fewer of its letters."""
    return isinstance(text, str) and len(text) == n_rows and len(set(text)) <= max(n_rows / 2, 2 * (n_rows > 2))


def _cell(value: Any) -> Any:
    while isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind != "M":
        value = value.item()
    is_empty = value.size == 0 if isinstance(value, np.ndarray) else isinstance(value, tuple) and not value
    return "" if is_empty else tidy(value)
