"""Find the trials in a MATLAB file: as loose arrays, a struct of them, a table, or structs in an array or a cell.

Every set of arrays that could be the trials is gathered under its MATLAB name, such as "exp.data". One set is chosen,
and `_matlab_columns` turns its arrays into columns.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cuewise._core.errors import OptionError, named
from cuewise._table import listing
from cuewise.trials._header import is_word
from cuewise.trials._json import field_names
from cuewise.trials._matlab_columns import (
    Fields,
    as_columns,
    as_named_columns,
    could_be_settings,
    is_numeric,
    stack_trials,
    tidy_value,
    with_blocks_unrolled,
)
from cuewise.trials._matlab_file import load
from cuewise.trials._sheet import (
    Options,
    Sheet,
    choose_tables,
    count_matches,
    name_key,
    name_keys,
    named_in_column,
    sheet_from_columns,
)
from cuewise.trials._tables import plain_column

_LOOSE = "(loose vectors)"  # the name of the set of arrays that are in no struct
_BESIDE = " + "


def read(path: Path, options: Options) -> list[Sheet]:
    variables = load(path)
    wanted = name_keys(options.asked)
    every_set = dict(_Search(path, wanted, options.names).candidates(_LOOSE, variables))

    loose = every_set[_LOOSE]
    candidates = {name: fields for name, fields in every_set.items() if _longest(fields) > 1}
    if options.variable in loose and len(loose[options.variable]) > 1:
        candidates[options.variable] = {options.variable: loose[options.variable]}
    if not candidates:
        raise ValueError(f"{path} holds no vectors, struct or table of trials.")
    if options.stacks_variables:
        candidates.pop(_LOOSE, None)
    elif not options.variable:
        if not any(count_matches(wanted, fields) for fields in candidates.values()):
            candidates = _without_settings(candidates)
        candidates = _side_by_side(candidates, wanted) or candidates

    chosen = choose_tables(path, candidates, options)
    read_sets = {_LOOSE, *(part for name in chosen for part in name.split(_BESIDE))}
    unread = [name for name, fields in every_set.items() if name not in read_sets and _longest(fields) > 1]
    sheets = []
    for name in chosen:
        fields = candidates[name] | _scalars_elsewhere(every_set, wanted - name_keys(candidates[name]))
        sheet = _as_sheet(path, fields, options, unread)
        sheets.append(named_in_column(sheet, "variable", name) if options.stacks_variables else sheet)
    return sheets


def _as_sheet(path: Path, fields: Fields, options: Options, unread: list[str]) -> Sheet:
    if options.names is None:
        fields = with_blocks_unrolled(fields, name_keys(options.asked))
        columns = as_columns(path, fields, name_keys(options.asked))
    else:
        columns = as_named_columns(path, fields, options.names)
    sheet = sheet_from_columns(path, columns, options)

    usable_lengths = (1, len(sheet.cells))
    settings = [name for name, values in fields.items() if values.ndim == 1 and len(values) not in usable_lengths]
    skipped = [f"the variable(s) {listing(unread, 6)}."] if unread else []
    if settings:
        skipped.append(f"{listing(settings, 6)}, of another length than the trials.")
    return sheet._replace(skipped=tuple(skipped))


def _scalars_elsewhere(every_set: dict[str, Fields], lacking: set[str]) -> Fields:
    """Find the single values, such as the observer's name, that were asked for and stand once outside the trials."""
    found = [
        (key, values)
        for fields in every_set.values()
        for key, values in fields.items()
        if values.size == 1 and name_key(key) in lacking
    ]
    n_uses = Counter(name_key(key) for key, _ in found)
    return {key: values for key, values in found if n_uses[name_key(key)] == 1}


def _side_by_side(candidates: dict[str, Fields], wanted: set[str]) -> dict[str, Fields] | None:
    """Join structs that describe the same trials, as when one has the stimuli and another the responses.

    They must be of one length, and must not disagree in any vector, as practice and main trials would.
    """
    n_matches = {name: count_matches(wanted, fields) for name, fields in candidates.items()}
    parts = {name: fields for name, fields in candidates.items() if n_matches[name] or not wanted}
    if len(parts) < 2 or len({_longest(fields) for fields in parts.values()}) > 1:
        return None
    joined: Fields = {}
    for name, fields in parts.items():
        for key, values in fields.items():
            if key not in joined:
                joined[key] = values
            elif not pd.Series(joined[key].ravel()).equals(pd.Series(values.ravel())):
                if len(values) > 1 and (not wanted or name_key(key) in wanted):
                    return None
                joined[f"{name}.{key}"] = values
    if wanted and count_matches(wanted, joined) == max(n_matches.values()):
        return None
    return {_BESIDE.join(parts): joined}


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
            elif _has_header(value):
                yield full_name, _cell_table_fields(self.path, value)
            elif self._holds_matrices_of_trials(value, members):
                matrices = list(value.ravel(order="F"))
                number = np.repeat(np.arange(1, len(matrices) + 1), [len(matrix) for matrix in matrices])
                yield full_name, {key: np.vstack(matrices), f"{key}_index": number}
            elif np.size(value):
                array = self._as_array(value)
                if array.size:
                    own_fields[key] = array
        yield name, own_fields

    def _holds_matrices_of_trials(self, value: Any, siblings: dict[str, Any]) -> bool:
        """Tell a cell with a matrix for each observer or block from one with an image for each trial."""
        if not (isinstance(value, np.ndarray) and value.dtype == object and value.size):
            return False
        cells = value.ravel()
        if not all(isinstance(cell, np.ndarray) and cell.ndim == 2 and cell.dtype.kind in "biuf" for cell in cells):
            return False
        heights, widths = ({cell.shape[axis] for cell in cells} for axis in (0, 1))
        if len(widths) > 1 or widths == {1} or max(heights) == 1:
            return False
        if self.names:
            return widths == {len(self.names)}
        has_vector_beside = any(np.size(other) == value.size > 1 for other in siblings.values() if other is not value)
        return len(heights) > 1 or not has_vector_beside

    def _as_array(self, value: Any) -> np.ndarray:
        """Flatten a row or a column vector, and join the entries of a cell vector into one array."""
        array = np.atleast_1d(value.toarray() if sparse.issparse(value) else np.asarray(value))
        if array.dtype.kind == "m":
            array = array / np.timedelta64(1, "s")
        is_vector = array.size == max(array.shape)
        if not is_vector:
            return array
        if array.dtype != object:
            return array.ravel()
        return stack_trials(self.path, list(array.ravel()))

    def _join_structs(self, name: str, structs: list[dict[str, Any]], *, is_cell: bool) -> Fields:
        """Each struct is a trial, whose vectors become columns, or an observer or block, whose vectors are stacked."""
        has_nested = any(_structs(value) or isinstance(value, pd.DataFrame) for value in structs[0].values())
        structs = [self._flattened(struct) for struct in structs]
        keys = field_names(structs)
        if not self._each_holds_many_trials(name, structs, keys, is_cell=is_cell, has_nested=has_nested):
            return {key: stack_trials(self.path, _values_of(structs, key)) for key in keys}

        tables = [self._as_table(struct) for struct in structs]
        n_trials = [len(table) for table in tables]
        struct_number = np.repeat(np.arange(1, len(tables) + 1), n_trials)
        return _table_fields(pd.concat(tables)) | {f"{name}_index": struct_number}

    def _flattened(self, struct: dict[str, Any]) -> dict[str, Any]:
        """Raise the fields of inner structs and tables. One whose name is taken is named like "stimulus.onset"."""
        inner: dict[str, dict[str, Any]] = {}
        for key, value in struct.items():
            structs = _structs(value)
            if isinstance(value, pd.DataFrame):
                inner[key] = _table_fields(value)
            elif len(structs) == 1:
                inner[key] = self._flattened(structs[0])
            elif structs:
                inner[key] = self._join_structs(key, structs, is_cell=value.dtype == object)
        if not inner:
            return struct
        flat = {key: value for key, value in struct.items() if key not in inner}
        n_uses = Counter([*flat, *(key for fields in inner.values() for key in fields)])
        for outer_key, fields in inner.items():
            flat |= {key if n_uses[key] == 1 else f"{outer_key}.{key}": value for key, value in fields.items()}
        return flat

    def _each_holds_many_trials(
        self, name: str, structs: list[dict[str, Any]], keys: list[str], *, is_cell: bool, has_nested: bool
    ) -> bool:
        vector_sizes = {}  # for each field that holds vectors, the different sizes that it has
        for key in keys:
            values = _values_of(structs, key)
            sizes = [np.size(value) for value in values]
            # A trial on which two keys were down makes no block.
            if sum(size > 1 for size in sizes) >= max(sizes.count(1), 1):
                vector_sizes[key] = set(sizes)
        if self.wanted:
            return count_matches(self.wanted, vector_sizes) > 0
        if not (is_cell or has_nested) or len(vector_sizes) < 2:
            return False

        # A trial would have some single number, such as its response.
        others = [key for key in keys if key not in vector_sizes]
        has_other_fields = any(is_numeric(value) for key in others for value in _values_of(structs, key))
        have_same_sizes = all(len(sizes) == 1 for sizes in vector_sizes.values())
        if has_other_fields and (have_same_sizes or not is_cell):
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
        if values.dtype == object:  # a cell, whose text is wrapped in arrays
            values = values.map(tidy_value)
        values = plain_column(values)
        fields[str(name)] = values.to_numpy(None if values.dtype.kind == "f" else object)
    return fields


def _has_header(value: Any) -> bool:
    """Recognise a cell that is laid out as a spreadsheet is, with a row of names above the trials."""
    if not (isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 2 and min(value.shape) > 1):
        return False
    names, first_trial = ([tidy_value(cell) for cell in row] for row in value[:2])
    return all(map(is_word, names)) and len(set(names)) == len(names) and not all(map(is_word, first_trial))


def _cell_table_fields(path: Path, cell: np.ndarray) -> Fields:
    return {tidy_value(column[0]): stack_trials(path, list(column[1:])) for column in cell.T}
