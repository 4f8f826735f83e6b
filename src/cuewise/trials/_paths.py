"""Who and when, from the files' paths. Each function gives columns that have a value for each file."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from cuewise._core.errors import OptionError, named
from cuewise.trials._files import shown_names, without_compression
from cuewise.trials._patterns import Pattern

ByFile: TypeAlias = dict[str, list[str]]

_KEY_AND_VALUE = re.compile(r"([A-Za-z]+)-([^_\s-]+)")
_BIDS_KEYS = ("sub", "ses", "task", "acq", "run")


def short_names(paths: list[Path]) -> list[str]:
    """Tell files apart by as little as will do: the name alone, or with its folders and extension."""
    stems = [without_compression(path).stem for path in paths]
    return stems if len(set(stems)) == len(paths) else shown_names(paths)


def keys_and_folders(paths: list[Path]) -> ByFile:
    """Give keys as in sub-01_run-02, and the folders in which the files differ.

    An ordinary name may have a hyphen too. So a key that is not BIDS's counts only if every file has it, with
    values that differ.
    """
    folders_by_file = [name.split("/")[:-1] for name in shown_names(paths)]
    keys_by_file = []
    for path, folders in zip(paths, folders_by_file, strict=True):
        # BIDS puts a file up to three folders below its subject's, which all the files may share.
        nearest = [name for name in os.path.abspath(path).split(os.sep)[-4:-1] if name.startswith(("sub-", "ses-"))]
        pieces = [piece for name in [*nearest, *folders, without_compression(path).stem] for piece in name.split("_")]
        pairs = filter(None, map(_KEY_AND_VALUE.fullmatch, pieces))
        keys_by_file.append({pair[1].lower(): pair[2] for pair in pairs})

    columns = {}
    for key in dict.fromkeys(key for keys in keys_by_file for key in keys):
        values = [keys.get(key, "") for keys in keys_by_file]
        if key in _BIDS_KEYS or (all(values) and len(set(values)) > 1):
            columns[key] = values

    levels = []
    for depth in range(max(map(len, folders_by_file))):
        names = [folders[depth] if depth < len(folders) else "" for folders in folders_by_file]
        pairs_here = [_KEY_AND_VALUE.fullmatch(name) for name in names]
        is_key = all(pair and pair[1].lower() in columns for pair in pairs_here)
        if len(set(names)) > 1 and not is_key:
            levels.append(names)
    for number, names in enumerate(levels, 1):
        columns["folder" if len(levels) == 1 else f"folder_{number}"] = names
    return columns


def fields_of(paths: list[Path], fields: str) -> ByFile:
    """Match the user's pattern to the end of each path. It may leave out the extension."""
    pattern = Pattern("fields", fields.replace("\\", "/") if isinstance(fields, str) else fields)
    n_parts = pattern.text.count("/") + 1
    columns: ByFile = {name: [] for name in pattern.fields}
    for path in paths:
        *folders, name = os.path.abspath(path).split(os.sep)[-n_parts:]
        plain = without_compression(path)
        # Without its extension the name is tried first, or a last field would take that in.
        endings = ["/".join([*folders, own]) for own in (plain.stem, plain.name, name)]
        values = next(filter(None, map(pattern.values, endings)), None)
        if values is None:
            raise OptionError(f"{endings[-1]!r} does not fit the pattern {fields!r} in ", named("fields"), ".")
        for field, value in values.items():
            columns[field].append(value)
    return columns
