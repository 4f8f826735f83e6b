"""Read the formats that name their columns themselves: JSON, R's files and Parquet."""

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
from cuewise.trials._sheet import EXACT_INTEGER_LIMIT, Options, Sheet, choose_table, refuse_too_many, sheet_from_columns

_MAX_DEPTH = 20
_START_OF_RECORDS = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')  # {"name": or [{"name":
_NOT_SPACE = re.compile(r"\S")


# JSON


def looks_like_json(content: str) -> bool:
    """Recognise JSON under another extension, as when JATOS saves jsPsych's data as .txt."""
    return bool(_START_OF_RECORDS.match(content))


def read_json(path: Path, content: str, options: Options) -> Sheet:
    """Read any run of records and lists of records, which covers JSON Lines too. A record is one trial's object."""
    records: list[Any] = []
    try:
        for document in _documents(content):
            records += _records_in(path, document, options)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno} is not JSON: {error.msg}. Was the file cut short?") from None
    except RecursionError:
        raise _too_deep(path) from None
    if not all(isinstance(record, dict) for record in records):
        raise ValueError(f'{path} must hold a record for each trial, as in [{{"rt": 512}}, ...].')

    rows = [dict(_flat_fields(path, record)) for record in records]
    names = field_names(rows)
    refuse_too_many(path, len(rows), len(names))
    columns = []
    for name in names:
        values = pd.Series([row.get(name) for row in rows], dtype=object)
        columns.append((name, values))
    return sheet_from_columns(path, columns, options)


def field_names(records: list[dict[str, Any]]) -> list[str]:
    """Give every name that some record has, in the order in which they first appear."""
    return list(dict.fromkeys(name for record in records for name in record))


def _documents(content: str) -> Iterator[Any]:
    """Yield each of the JSON values that follow one another in the text."""
    decoder = json.JSONDecoder()
    position = 0
    while next_character := _NOT_SPACE.search(content, position):
        document, position = decoder.raw_decode(content, next_character.start())
        yield document


def _records_in(path: Path, document: Any, options: Options) -> list[Any]:
    """Give the trials in one JSON value.

    An object is one trial, unless it is the whole experiment: a list of trials beside some settings, or columns as
    lists.
    """
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or "trial_type" in document:  # which marks one of jsPsych's trials
        return [document]

    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    tables = {name: items for name, items in lists.items() if _are_records(items)}
    if tables:
        columns_by_table = {name: field_names(records) for name, records in tables.items()}
        trials = tables[choose_table(path, columns_by_table, options)]
        settings = {name: value for name, value in document.items() if not isinstance(value, list | dict)}
        return [settings | trial for trial in trials]

    lengths = {len(items) for items in lists.values()}
    is_table_of_columns = len(lists) == len(document) and len(lengths) == 1
    if is_table_of_columns:
        rows = zip(*lists.values(), strict=True)
        return [dict(zip(lists, row, strict=True)) for row in rows]
    return [document]


def _are_records(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items)


def _flat_fields(path: Path, record: dict[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each field's name and cell. A nested field is named like "response.Q0", and a list becomes text."""
    if depth > _MAX_DEPTH:
        raise _too_deep(path)
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat_fields(path, value, f"{prefix}{name}.", depth + 1)
            continue
        # So long a number is an identifier, whose last digits a float would lose.
        is_long_integer = isinstance(value, int) and abs(value) >= EXACT_INTEGER_LIMIT
        if is_long_integer or isinstance(value, list):
            value = json.dumps(value, ensure_ascii=False)
        yield prefix + name, value


def _too_deep(path: Path) -> ValueError:
    return ValueError(f"{path} nests its values too deeply: the limit is {_MAX_DEPTH} levels. Save the trials alone.")


# Data frames


def read_r(path: Path, options: Options) -> Sheet:
    """Read a data frame that was saved by itself, among other objects, or as a member of a list."""
    rdata = require("rdata", "Reading R's files")
    with refuse_unreadable(path, "R file"), warnings.catch_warnings():
        # rdata warns of classes that it does not know, such as a tibble's, which add nothing to a data frame.
        warnings.simplefilter("ignore")
        if path.suffix.lower() == ".rds":
            objects = {path.stem: rdata.read_rds(path)}
        else:
            objects = rdata.read_rda(path)

    list_members: dict[str, Any] = {}
    for name, value in objects.items():
        if isinstance(value, dict):
            list_members |= {f"{name}${key}": member for key, member in value.items()}
    candidates = objects | list_members
    frames = {str(name): value for name, value in candidates.items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise ValueError(f"{path} holds no data frame. Convert the trials with as.data.frame(), and save them again.")
    return _sheet_from_frame(path, frames[choose_table(path, frames, options)], options)


def read_parquet(path: Path, options: Options) -> Sheet:
    parquet = require("pyarrow.parquet", "Reading Parquet files", package="pyarrow")
    with refuse_unreadable(path, "Parquet file"):
        metadata = parquet.read_metadata(path)
    refuse_too_many(path, metadata.num_rows, metadata.num_columns)
    with refuse_unreadable(path, "Parquet file"):
        frame = parquet.read_table(path).to_pandas()
    has_named_index = any(frame.index.names)
    if has_named_index:
        frame = frame.reset_index()
    return _sheet_from_frame(path, frame, options)


def _sheet_from_frame(path: Path, frame: pd.DataFrame, options: Options) -> Sheet:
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
        return str(np.asarray(cell).tolist())
    return cell
