"""Formats that name their columns themselves: JSON, R's files and Parquet."""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.extras import require
from cuewise.trials._files import refuse_unreadable
from cuewise.trials._sheet import (
    Options,
    Sheet,
    pick,
    refuse_too_many,
    sheet_of,
)

_MAX_DEPTH = 20


def looks_like_json(content: str) -> bool:
    """JATOS saves jsPsych's data under .txt."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', content))


def read_json(path: Path, content: str, options: Options) -> Sheet:
    """Read any run of records and lists of records, which covers JSON Lines too."""
    records: list[Any] = []
    decoder, gap, position = json.JSONDecoder(), re.compile(r"\s*"), 0
    try:
        while (position := gap.match(content, position).end()) < len(content):  # type: ignore[union-attr]
            document, position = decoder.raw_decode(content, position)
            records += document if isinstance(document, list) else _unwrapped(path, document, options)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno} is not JSON: {error.msg}. Was the file cut short?") from None
    except RecursionError:
        raise _too_deep(path) from None
    if not all(isinstance(record, dict) for record in records):
        raise ValueError(f'{path} must hold a record for each trial, as in [{{"rt": 512}}, ...].')
    rows = [dict(_fields(path, record)) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    refuse_too_many(path, len(rows), len(names))
    return sheet_of(path, [(name, pd.Series([row.get(name) for row in rows], dtype=object)) for name in names], options)


def _unwrapped(path: Path, document: Any, options: Options) -> list[Any]:
    """Open an object that is the whole experiment: columns as lists, or a list of trials beside some settings."""
    if not isinstance(document, dict) or "trial_type" in document:
        return [document]
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    tables = {name: value for name, value in lists.items() if all(isinstance(item, dict) for item in value)}
    if tables:
        keys = {name: {key for record in value for key in record} for name, value in tables.items()}
        shared = {name: value for name, value in document.items() if not isinstance(value, list | dict)}
        return [shared | record for record in tables[pick(path, keys, options)]]
    if lists and len(lists) == len(document) and len({len(value) for value in lists.values()}) == 1:
        return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    return [document]


def _fields(path: Path, record: dict[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > _MAX_DEPTH:
        raise _too_deep(path)
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(path, value, f"{prefix}{name}.", depth + 1)
        else:
            is_long = (
                isinstance(value, int) and abs(value) >= 2**53
            )  # an identifier, whose last digits a float would lose
            yield prefix + name, json.dumps(value, ensure_ascii=False) if isinstance(value, list) or is_long else value


def _too_deep(path: Path) -> ValueError:
    return ValueError(f"{path} nests its values too deeply: the limit is {_MAX_DEPTH} levels. Save the trials alone.")


def read_r(path: Path, options: Options) -> Sheet:
    rdata = require("rdata", "Reading R's files")
    with refuse_unreadable(path, "R file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of classes, such as a tibble's, that add nothing to a data frame
        is_single = path.suffix.lower() == ".rds"
        objects = {path.stem: rdata.read_rds(path)} if is_single else rdata.read_rda(path)
    members = {
        f"{name}${key}": item
        for name, value in objects.items()
        if isinstance(value, dict)
        for key, item in value.items()
    }
    frames = {str(name): value for name, value in (objects | members).items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise ValueError(f"{path} holds no data frame. Convert the trials with as.data.frame(), and save them again.")
    return _frame(path, frames[pick(path, frames, options)], options)


def read_parquet(path: Path, options: Options) -> Sheet:
    parquet = require("pyarrow.parquet", "Reading Parquet files", package="pyarrow")
    with refuse_unreadable(path, "Parquet file"):
        shape = parquet.read_metadata(path)
    refuse_too_many(path, shape.num_rows, shape.num_columns)
    with refuse_unreadable(path, "Parquet file"):
        frame = parquet.read_table(path).to_pandas()
    return _frame(path, frame.reset_index() if any(frame.index.names) else frame, options)


def _frame(path: Path, frame: pd.DataFrame, options: Options) -> Sheet:
    return sheet_of(path, [(name, plain(values)) for name, values in frame.items()], options)


def plain(values: pd.Series) -> pd.Series:
    """Give durations as seconds, and a cell that holds several values as text."""
    if values.dtype.kind == "m":
        return values.dt.total_seconds()
    if values.dtype == object:
        return values.map(lambda cell: str(np.asarray(cell).tolist()) if pd.api.types.is_list_like(cell) else cell)
    return values
