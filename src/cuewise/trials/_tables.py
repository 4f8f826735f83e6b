"""Read data frames: from R's files, from Parquet, or from the user's own memory."""

import io
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.extras import require
from cuewise.trials._files import DECOMPRESSORS, expanded, refuse_unreadable
from cuewise.trials._sheet import Options, Sheet, choose_tables, named_in_column, refuse_too_many, sheet_from_columns

_MAX_R_BYTES = 200 * 10**6
_R_COMPRESSIONS = {b"\x1f\x8b": ".gz", b"BZ": ".bz2", b"\xfd7": ".xz"}  # by a file's first bytes
_SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}  # the units of a difftime


def read_r(path: Path, options: Options) -> list[Sheet]:
    """Read a data frame that was saved by itself, among other objects, or as a member of a list."""
    rdata = require("rdata", "Reading R's files")
    with path.open("rb") as file:
        compression = _R_COMPRESSIONS.get(file.read(2), "")
    data = expanded(path, DECOMPRESSORS.get(compression), _MAX_R_BYTES)
    is_one_object = path.suffix.lower() == ".rds"
    with refuse_unreadable(path, "R file"), warnings.catch_warnings():
        # rdata warns of classes that it does not know, such as a tibble's, which add nothing to a data frame.
        warnings.simplefilter("ignore")
        read = rdata.read_rds if is_one_object else rdata.read_rda
        found = read(io.BytesIO(data), constructor_dict=_r_constructors(rdata.conversion.DEFAULT_CLASS_MAP))
    objects = {path.stem: found} if is_one_object else found

    list_members: dict[str, Any] = {}
    for name, value in objects.items():
        if isinstance(value, dict):
            list_members |= {f"{name}${key}": member for key, member in value.items()}
        elif isinstance(value, list):
            list_members |= {f"{name}${number}": member for number, member in enumerate(value, 1)}
    candidates = objects | list_members
    frames = {str(name): value for name, value in candidates.items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise ValueError(f"{path} holds no data frame. Convert the trials with as.data.frame(), and save them again.")
    sheets = {name: sheet_from_frame(path, frames[name], options) for name in choose_tables(path, frames, options)}
    return [named_in_column(one, "variable", name) if options.stacks_variables else one for name, one in sheets.items()]


def _r_constructors(usual: Mapping[Any, Any]) -> dict[Any, Any]:
    """Add to rdata's converters, which each take an object and its attributes. Without one, only numbers are left."""

    def data_frame(columns: Any, attributes: Mapping[str, Any]) -> Any:
        if isinstance(columns, Mapping):
            columns = dict(pair for name, values in columns.items() for pair in _r_vectors(str(name), values))
        return usual["data.frame"](columns, attributes)

    def difftime(values: Any, attributes: Mapping[str, Any]) -> Any:
        return _floats(values) * _SECONDS_IN[str(attributes["units"][0])]

    def date(days: Any, _: Any) -> Any:
        return pd.to_datetime(_floats(days), unit="D").strftime("%Y-%m-%d")

    def time(seconds: Any, _: Any) -> Any:
        return pd.to_datetime(_floats(seconds), unit="s", utc=True)

    def integer64(bits: Any, _: Any) -> Any:
        integers = np.asarray(bits, float).view(np.int64)
        return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)

    return {
        **usual,
        "data.frame": data_frame,
        "difftime": difftime,
        "Date": date,
        "POSIXct": time,
        "integer64": integer64,
    }


def _floats(values: Any) -> Any:
    return np.ma.filled(np.ma.asarray(getattr(values, "values", values)).astype(float), np.nan)


def _r_vectors(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    """A column of R's may be a matrix, as `scale` gives, a data frame, a list, or a vector with names."""
    if isinstance(values, pd.DataFrame):
        yield from ((f"{name}.{own}", column.array) for own, column in values.items())
        return
    if isinstance(values, list):
        cells = (np.ravel(cell)[0] if np.size(cell) == 1 else _list_as_text(cell) for cell in values)
        yield name, pd.array(np.fromiter(cells, object, len(values)), dtype=object)
        return
    if hasattr(values, "dims"):  # an xarray
        values = values.to_numpy()
    if np.ndim(values) < 2:
        yield name, values
        return
    columns = values.reshape(len(values), -1).T
    for number, column in enumerate(columns, 1):
        yield (name if len(columns) == 1 else f"{name}{number}"), column


def read_parquet(path: Path, options: Options) -> Sheet:
    parquet = require("pyarrow.parquet", "Reading Parquet files", package="pyarrow")
    with refuse_unreadable(path, "Parquet file"):
        metadata = parquet.read_metadata(path)
    refuse_too_many(path, metadata.num_rows, metadata.num_columns)
    with refuse_unreadable(path, "Parquet file"):
        frame = parquet.ParquetFile(path).read().to_pandas()
    return sheet_from_frame(path, frame, options)


def sheet_from_frame(path: Path, frame: pd.DataFrame, options: Options) -> Sheet:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:
        frame = frame.reset_index(named_levels)
    columns = [(name, plain_column(values)) for name, values in frame.items()]
    return sheet_from_columns(path, columns, options)


def plain_column(values: pd.Series) -> pd.Series:
    """Give durations as seconds, and a cell that holds several values as text."""
    if values.dtype.kind == "m":
        return values.dt.total_seconds()
    if values.dtype == object:
        return values.map(_list_as_text)
    return values


def _list_as_text(cell: Any) -> Any:
    if pd.api.types.is_list_like(cell):
        return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)
    return cell
