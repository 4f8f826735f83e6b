"""Find the trials in a MATLAB file: as loose arrays, a struct of them, a table, or structs in an array or a cell.

Every set of arrays that could be the trials is gathered under its MATLAB name, such as "exp.data". One set is chosen,
and `_matlab_columns` turns its arrays into columns.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cuewise._core.errors import OptionError, named
from cuewise.trials._matlab_columns import (
    Fields,
    as_columns,
    as_named_columns,
    could_be_settings,
    stack_trials,
)
from cuewise.trials._matlab_file import load
from cuewise.trials._records import field_names, plain_column
from cuewise.trials._sheet import Options, Sheet, choose_table, count_matches, name_keys, sheet_from_columns

_LOOSE = "(loose vectors)"  # the name of the set of arrays that are in no struct


def read(path: Path, options: Options) -> Sheet:
    variables = load(path)
    wanted = name_keys(options.asked)
    search = _Search(path, wanted, options.names)
    candidates = dict(search.candidates(_LOOSE, variables))

    loose = candidates[_LOOSE]
    if options.variable in loose:
        candidates[options.variable] = {options.variable: loose[options.variable]}
    candidates = {name: fields for name, fields in candidates.items() if _longest(fields) > 1}
    if not candidates:
        raise ValueError(f"{path} holds no vectors, struct or table of trials.")
    has_wanted_column = any(count_matches(wanted, fields) for fields in candidates.values())
    if not options.variable and not has_wanted_column:
        candidates = _without_settings(candidates)

    fields = candidates[choose_table(path, candidates, options)]
    if options.names is None:
        columns = as_columns(path, fields, wanted)
    else:
        columns = as_named_columns(path, fields, options.names)
    return sheet_from_columns(path, columns, options)


def _longest(fields: Fields) -> int:
    return max(map(len, fields.values()), default=0)


def _without_settings(candidates: dict[str, Fields]) -> dict[str, Fields]:
    """Drop the sets that are short beside the longest. Practice trials may be short too, but share its fields."""
    main = max(candidates.values(), key=_longest)
    n_trials = _longest(main)
    kept = {}
    for name, fields in candidates.items():
        shares_fields = not fields.keys().isdisjoint(main)
        if shares_fields or not could_be_settings(_longest(fields), n_trials):
            kept[name] = fields
    return kept


class _Search:
    """`wanted` holds the keys of the columns asked for, and `names` any names given for the columns of a matrix."""

    def __init__(self, path: Path, wanted: set[str], names: list[str] | None) -> None:
        self.path = path
        self.wanted = wanted
        self.names = names

    def candidates(self, name: str, members: dict[str, Any]) -> Iterator[tuple[str, Fields]]:
        """Yield the name and the arrays of each set in a struct, going down through the structs that it holds."""
        own_fields = {}
        for key, value in members.items():
            full_name = key if name == _LOOSE else f"{name}.{key}"
            structs = _structs(value)
            if isinstance(value, pd.DataFrame):
                yield full_name, _table_fields(value)
            elif len(structs) == 1:
                yield from self.candidates(full_name, structs[0])
            elif structs:
                yield full_name, self._join_structs(key, structs, is_cell=value.dtype == object)
            else:
                array = self._as_array(value)
                if array.size:
                    own_fields[key] = array
        yield name, own_fields

    def _as_array(self, value: Any) -> np.ndarray:
        """Flatten a row or a column vector, and join the entries of a cell vector into one array."""
        array = np.atleast_1d(value.toarray() if sparse.issparse(value) else np.asarray(value))
        is_vector = array.size == max(array.shape)
        if not is_vector:
            return array
        if array.dtype != object:
            return array.ravel()

        cells = list(array.ravel())
        if self.names:
            are_matrices_of_trials = all(np.ndim(cell) == 2 and cell.shape[1] == len(self.names) for cell in cells)
            if are_matrices_of_trials:
                return np.vstack(cells)
        return stack_trials(self.path, cells)

    def _join_structs(self, name: str, structs: list[dict[str, Any]], *, is_cell: bool) -> Fields:
        """Each struct is a trial, whose vectors become columns, or an observer or block, whose vectors are stacked."""
        keys = field_names(structs)
        if not self._each_holds_many_trials(name, structs, keys, is_cell=is_cell):
            return {key: stack_trials(self.path, _values_of(structs, key)) for key in keys}

        tables = [self._as_table(struct) for struct in structs]
        n_trials = [len(table) for table in tables]
        struct_number = np.repeat(np.arange(1, len(tables) + 1), n_trials)
        return _table_fields(pd.concat(tables)) | {f"{name}_index": struct_number}

    def _each_holds_many_trials(
        self, name: str, structs: list[dict[str, Any]], keys: list[str], *, is_cell: bool
    ) -> bool:
        vector_sizes = {}  # for each field that holds vectors, the different sizes that it has
        for key in keys:
            values = _values_of(structs, key)
            sizes = {np.size(value) for value in values}
            if max(sizes) > 1 and not any(_structs(value) for value in values):
                vector_sizes[key] = sizes
        if self.wanted:
            return count_matches(self.wanted, vector_sizes) > 0
        if not is_cell or len(vector_sizes) < 2:
            return False

        has_other_fields = len(vector_sizes) < len(keys)
        have_same_sizes = all(len(sizes) == 1 for sizes in vector_sizes.values())
        if has_other_fields and have_same_sizes:
            raise OptionError(
                f"{self.path}: each struct in {name!r} could be one trial or many. Name the ",
                named("columns"),
                " that you need.",
            )
        return True

    def _as_table(self, struct: dict[str, Any]) -> pd.DataFrame:
        """Give the trials in one struct of vectors."""
        fields = {key: self._as_array(value) for key, value in struct.items() if np.size(value) and not _structs(value)}
        return pd.DataFrame(dict(as_columns(self.path, fields, self.wanted)))


def _values_of(structs: list[dict[str, Any]], key: str) -> list[Any]:
    """Give one field of every struct, with an empty value where a struct lacks it."""
    return [struct.get(key, ()) for struct in structs]


def _structs(value: Any) -> list[dict[str, Any]]:
    """Give the elements of a struct array, or of a cell of structs or tables. Anything else has none."""
    if not isinstance(value, np.ndarray):
        return []
    elements = value.ravel(order="F")  # as MATLAB counts them
    names = value.dtype.names
    if names:
        return [{name: element[name] for name in names} for element in elements]
    if value.dtype != object or not all(map(_is_struct_or_table, elements)):
        return []

    structs = []
    for element in elements:
        if isinstance(element, pd.DataFrame):
            structs.append(_table_fields(element))
        else:
            structs += _structs(element)
    return structs


def _is_struct_or_table(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    return isinstance(value, pd.DataFrame)


def _table_fields(table: pd.DataFrame) -> Fields:
    fields = {}
    for name, values in table.items():
        dtype = None if values.dtype.kind == "f" else object
        fields[str(name)] = plain_column(values).to_numpy(dtype)
    return fields
