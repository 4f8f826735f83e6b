"""A study's TOML file, which says once what a command's flags would.

Its keys are the flags' names, and its sections only sort them for the reader. They go through the command's own parser,
so the two cannot differ.
"""

import argparse
import glob
import os
import tomllib
from pathlib import Path
from typing import Any, NoReturn

from cuewise._table import as_list, listing, unknown
from cuewise.cli import _parser
from cuewise.cli._command import Typed
from cuewise.cli.commands import COMMANDS

NAME = "study.toml"
SECTIONS = ("files", "preparation", "columns", "analysis", "effects", "output")
MAX_BYTES = 10**6
_DEEPEST = 4  # levels of tables and lists in one value
_TABLES = ("where", "derive", "recode", "stack")  # which are not turned into words, so that labels may hold commas
_PATHS = ("paths", "join", "observers", "pilot")
_SEED = 0  # if the file has none, so that a study is remade as it was


def load(path: Path) -> tuple[str, Typed, Path]:
    """Give the command, its options, and the folder for the results. Paths start from the file's own folder."""
    if path.is_dir():
        path = path / NAME
    settings = _settings(path)
    command = settings.pop("command", None)
    if not isinstance(command, str) or command not in COMMANDS:
        raise ValueError(f"{path} needs, under [analysis], a command that is one of {listing(COMMANDS)}.")
    out = path.parent / Path(str(settings.pop("out", f"{path.stem}-results"))).expanduser()
    for name in set(_PATHS).intersection(settings):
        settings[name] = [_from_folder(path.parent, str(one)) for one in as_list(settings[name])]

    parser = _parser.parser_of(command)
    flags = {text[2:].replace("-", "_"): flag for flag in parser._actions for text in flag.option_strings}
    known = [name for name in flags if name not in ("", "help", "force") and not name.startswith("no_")]
    if not COMMANDS[command].pilots:
        known.append("paths")
        if "paths" not in settings:
            raise ValueError(f'{path} needs its trials, as in paths = ["data/*.csv"] under [files].')
    for name in settings:
        if name not in known:
            raise unknown("setting", name, known, f" for {command}, in {path}")

    tables = {name: settings.pop(name) for name in _TABLES if isinstance(settings.get(name), dict)}
    for name, table in tables.items():
        entries = [one for codes in table.values() if isinstance(codes, dict) for one in codes.values()]
        values = entries if name in ("recode", "stack") else table.values()
        if any(isinstance(value, dict) for value in values):
            raise ValueError(f'In {path}, put quotes about any key of {name} that has a dot, as in "key_resp.keys".')
    words = settings.pop("paths", [])
    for name, value in settings.items():
        words += _as_flag(name, value, flags[name])

    def refuse(message: str) -> NoReturn:
        message = message.replace("the following arguments are required", "these settings are needed")
        raise ValueError(f"In {path}, {message.replace('argument --', '').replace('--', '')}.")

    parser.error = refuse  # type: ignore[method-assign]
    return command, {"random_state": _SEED} | vars(parser.parse_args(words)) | tables, out


def _settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f"There is no study at {path}. `cuewise inspect` writes a first one.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:.0f} MB for a study's file.")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}. Put text in quotes, and write / in paths.") from None

    settings: dict[str, Any] = {}
    for section, entries in document.items():
        if section not in SECTIONS or not isinstance(entries, dict):
            raise ValueError(f"{path} has {section!r} outside its sections, which are {listing(SECTIONS)}.")
        for key, value in entries.items():
            name = key.replace("-", "_")
            if name in settings:
                raise ValueError(f"{path} sets {key!r} twice.")
            settings[name] = _plain(value, _DEEPEST, f"{path} nests {key!r} more than {_DEEPEST} deep.")
    return settings


def _plain(value: Any, depth: int, too_deep: str) -> Any:
    """Give a value that a record can hold. A date is the text that a trial file would have."""
    if isinstance(value, dict | list) and not depth:
        raise ValueError(too_deep)
    if isinstance(value, dict):
        return {key: _plain(own, depth - 1, too_deep) for key, own in value.items()}
    if isinstance(value, list):
        return [_plain(own, depth - 1, too_deep) for own in value]
    return value if isinstance(value, str | int | float) else str(value)


def _from_folder(folder: Path, name: str) -> str:
    path = os.path.join(folder, os.path.expanduser(name))
    return path if os.path.exists(path) else os.path.join(glob.escape(str(folder)), os.path.expanduser(name))


def _as_flag(name: str, value: Any, flag: argparse.Action) -> list[str]:
    text = name.replace("_", "-")
    if isinstance(value, bool) and (
        flag.nargs == 0 or name == "ordered" or (not value and name not in ("positive", "missed"))
    ):
        return [f"--{text}" if value else f"--no-{text}"]
    is_repeated = name == "contrast" and isinstance(value, list) and all(isinstance(one, list) for one in value)
    is_repeated |= name == "sheet" and isinstance(value, list)
    words = []
    for one in value if is_repeated else [value]:
        values = _parser.as_words(one)
        if flag.nargs is None:  # which takes one word, such as x,y for the axes of a point
            words.append(f"--{text}={','.join(values)}")
        elif len(values) == 1:
            words.append(f"--{text}={values[0]}")
        elif any(word.startswith("--") for word in values):
            raise ValueError(f"In a list for {name}, no value may start with two hyphens.")
        else:
            words += [f"--{text}", *values]
    return words
