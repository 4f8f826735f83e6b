"""Read JSON: records of trials, alone or beside what describes their participant."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cuewise._core.errors import warn
from cuewise._core.text import plural
from cuewise.trials._sheet import (
    EXACT_INTEGER_LIMIT,
    Options,
    Sheet,
    choose_tables,
    count_matches,
    name_key,
    name_keys,
    refuse_too_many,
    sheet_from_columns,
)

_MAX_DEPTH = 20
_RESULT = "result_index"
_START_OF_RECORDS = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')  # {"name": or [{"name":
_NOT_SPACE = re.compile(r"\S")
_NAME_OF_TRIALS = re.compile(r"(?i)(.*\.)?(trial|block|session|result|data)s?_?(data|list)?")


def looks_like_json(content: str) -> bool:
    """Recognise JSON under another extension, as when JATOS saves jsPsych's data as .txt."""
    return bool(_START_OF_RECORDS.match(content))


def read(path: Path, content: str, options: Options) -> Sheet:
    """Read any run of records and lists of records, which covers JSON Lines too. A record is one trial's object."""
    records: list[Any] = []
    try:
        documents = list(_documents(content))
        if len(documents) == 1:
            documents = _split(documents[0], options)
        for number, document in enumerate(documents, 1):
            own = _records_in(path, document, options)
            # JATOS puts each participant's run of jsPsych on a line, and nothing else may say whose it is.
            is_a_run = len(documents) > 1 and isinstance(document, list) and all(map(_is_jspsych_trial, own))
            records += [{_RESULT: number} | record for record in own] if is_a_run else own
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno} is not JSON: {error.msg}. Was the file cut short?") from None
    except RecursionError:
        raise _too_deep(path) from None
    if not all(isinstance(record, dict) for record in records):
        raise ValueError(f'{path} must hold a record for each trial, as in [{{"rt": 512}}, ...].')

    records = _without_empty_runs(records, options)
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


def _split(document: Any, options: Options) -> list[Any]:
    """Read the forms that a file's only value may have: a list of lists of trials, or a table stored by columns."""
    if isinstance(document, list):
        return document if document and all(isinstance(item, list) for item in document) else [document]
    if not isinstance(document, dict) or _is_jspsych_trial(document) or any(_tables_in(document)):
        return [document]

    # pandas stores each column as an object, by the rows' numbers.
    by_row = [
        value for value in document.values() if isinstance(value, dict) and value and all(map(str.isdecimal, value))
    ]
    if by_row and len(by_row) == len(document):
        return [[{name: values.get(row) for name, values in document.items()} for row in field_names(by_row)]]

    lists = {name: value for name, value in document.items() if isinstance(value, list) and len(value) > 1}
    wanted = name_keys(options.asked)
    lengths = {len(items) for name, items in lists.items() if name_key(name) in wanted or not wanted}
    if len(lengths) != 1:
        return [document]
    columns = {name: items for name, items in lists.items() if len(items) in lengths}
    settings = {name: value for name, value in document.items() if name not in lists}
    return [[settings | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]]


def _without_empty_runs(records: list[dict[str, Any]], options: Options) -> list[dict[str, Any]]:
    """Drop those who left before their first trial. Only they still have the list that held the others' trials."""

    def is_empty(record: dict[str, Any]) -> bool:
        return any(
            value == [] and _NAME_OF_TRIALS.fullmatch(name) and name not in kept_names for name, value in record.items()
        )

    kept_names = {name for record in records for name, value in record.items() if value != []}
    kept = [record for record in records if not is_empty(record)]
    if 0 < len(kept) < len(records):
        warn(f"{options.shown_as}: {plural(len(records) - len(kept), 'record')} had no trials.")
    return kept or records


def _records_in(path: Path, document: Any, options: Options) -> list[Any]:
    """Give the trials in one JSON value.

    An object is one trial, unless it is a whole experiment, participant or block: a list of trials beside some
    settings, or columns as lists.
    """
    if isinstance(document, list):
        return _unpacked(path, document, options)
    if not isinstance(document, dict) or _is_jspsych_trial(document):
        return [document]

    tables = dict(_tables_in(document))
    if tables:
        columns_by_table = {name: field_names(records) for name, records in tables.items()}
        settings = dict(_flat_fields(path, document, with_lists=False))
        records = []
        for name in choose_tables(path, columns_by_table, options):
            trials = _unpacked(path, tables[name], options._replace(variable=None))
            # A participant's `id` must not be lost to the trials' own.
            taken = set(field_names(trials))
            own = {f"outer.{key}" if key in taken else key: value for key, value in settings.items()}
            own |= {"variable": name} if options.stacks_variables else {}
            records += [own | trial for trial in trials]
        return records

    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    lengths = {len(items) for items in lists.values()}
    is_table_of_columns = len(lists) == len(document) and len(lengths) == 1
    if is_table_of_columns:
        rows = zip(*lists.values(), strict=True)
        return [dict(zip(lists, row, strict=True)) for row in rows]
    return [document]


def _unpacked(path: Path, records: list[Any], options: Options) -> list[Any]:
    """Put the trials of participants or blocks in their place. A trial's own list, as of the mouse's path, stays."""
    wanted = name_keys(options.asked)
    trials = []
    for record in records:
        tables = dict(_tables_in(record)) if isinstance(record, dict) and not _is_jspsych_trial(record) else {}
        lacking = wanted - name_keys(record) if tables else set()
        has_what_lacks = any(count_matches(lacking, field_names(inner)) for inner in tables.values())
        is_named_so = any(map(_NAME_OF_TRIALS.fullmatch, tables))
        holds_trials = has_what_lacks or (is_named_so and (bool(lacking) or not wanted))
        trials += _records_in(path, record, options) if holds_trials else [record]
    return trials


def _is_jspsych_trial(record: Any) -> bool:
    return isinstance(record, dict) and "trial_type" in record


def _tables_in(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Yield each list of records that an object holds, at any depth of objects."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _tables_in(value, f"{prefix}{name}.")
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield prefix + name, value


def _flat_fields(
    path: Path, record: dict[str, Any], prefix: str = "", depth: int = 0, *, with_lists: bool = True
) -> Iterator[tuple[str, Any]]:
    """Yield each field's name and cell. A nested field is named like "response.Q0", and a list becomes text."""
    if depth > _MAX_DEPTH:
        raise _too_deep(path)
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat_fields(path, value, f"{prefix}{name}.", depth + 1, with_lists=with_lists)
            continue
        if isinstance(value, list) and not with_lists:
            continue
        # So long a number is an identifier, whose last digits a float would lose.
        is_long_integer = isinstance(value, int) and abs(value) >= EXACT_INTEGER_LIMIT
        if is_long_integer or isinstance(value, list):
            value = json.dumps(value, ensure_ascii=False)
        yield prefix + name, value


def _too_deep(path: Path) -> ValueError:
    return ValueError(f"{path} nests its values too deeply: the limit is {_MAX_DEPTH} levels. Save the trials alone.")
