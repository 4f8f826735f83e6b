"""The JSON record from which a run can be repeated: its command, options and seed, and a digest of each input."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cuewise
from cuewise._core.errors import warn
from cuewise._core.storage import refuse_newer
from cuewise._table import as_list
from cuewise.cli import _parser
from cuewise.cli.commands import COMMANDS
from cuewise.trials._files import digest, find_files, shown_names

FORMAT = 2
# Under format 1, leaving these options out meant what it now takes them to say. Its runs are repeated by insisting.
_PLAIN = {"observer": False, "bias_by": False, "overdispersion": False}
_IMPLIED_IN_FORMAT_1: dict[str, dict[str, Any]] = {
    "settings": _PLAIN | {"target": False, "period": False, "ordered": False},
    "choices": _PLAIN | {"guess": 0},
    "curves": {"observer": False, "guess": 0, "overdispersion": False, "learn_rates": False},
    "weights": {"observer": False, "bias_by": False, "lapse": 0},
    "models": {"observer": False, "period": False, "ordered": False, "biases": False, "noise_growth": "constant"},
    "drift": {"observer": False, "lapse": 0},
}
_STORED_APART = ("files", "pilot", "random_state")  # from a record's other options


def inputs(options: dict[str, Any]) -> list[Path]:
    """Give the files that a run reads: the trials, then any to join, then any table of observers."""
    if "pilot" in options:
        return [Path(options["pilot"])]
    if "files" in options:
        return trial_files(options) + _other_tables(options, "join") + _other_tables(options, "observers")
    return []


def trial_files(options: dict[str, Any]) -> list[Path]:
    return find_files(options["files"], _other_tables(options, "join") + _other_tables(options, "observers"))


def _other_tables(options: dict[str, Any], flag: str) -> list[Path]:
    files = []
    for name in as_list(options.get(flag, [])):
        file, *others = find_files(name)
        if others:
            raise ValueError(f"--{flag} takes a file's name, and {name} matches several.")
        files.append(file)
    return files


def _with_other_tables(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Name the tables that hold no trials by the last of the inputs' `names`, and remove those from the list."""
    options = dict(options)
    if "observers" in options:
        options["observers"] = names.pop()
    if "join" in options:
        options["join"] = [names.pop() for _ in options["join"]][::-1]
    return options


def describe(command: str, options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the record to be written in `folder`. Its paths are relative to that, so that a project can be moved."""
    files = inputs(options)
    plain_options = _with_other_tables(options, [file.name for file in files])
    return {
        "format": FORMAT,
        "cuewise": cuewise.__version__,
        "command": command,
        "random_state": options["random_state"],
        "options": {name: value for name, value in plain_options.items() if name not in _STORED_APART},
        "inputs": [{"path": relative(path, folder), "sha256": digest(path)} for path in files],
    }


def call(record: dict[str, Any], files: list[Path]) -> dict[str, Any]:
    """Say for a report how its run is repeated.

    The files are named afresh, because the record's own paths may lead through the user's home folder.
    """
    digests = {name: entry["sha256"] for name, entry in zip(shown_names(files), record["inputs"], strict=True)}
    seed = record["random_state"]
    names = shown_names(files)
    options = _with_other_tables(record["options"] | {"seed": seed}, names)
    line = _parser.as_command(record["command"], names, options)
    code = f"# In the folder of this report:\ncuewise repeat record.json\n\n# That runs, in the inputs' folder:\n{line}"
    return {"code": code, "seed": seed, "inputs": digests}


def load(path: Path) -> tuple[str, dict[str, Any]]:
    """Give the command and the options in a record, or in its folder, once the inputs are known to be unchanged."""
    if path.is_dir():
        path = path / "record.json"
    if not path.is_file():
        raise ValueError(f"There is no record at {path}. Pass the record.json from --out.")
    with _refuse_malformed(path):
        record = json.loads(path.read_bytes())
        is_newer = record["format"] > FORMAT
    writer = record.get("cuewise", "unknown")
    if is_newer:
        refuse_newer(str(path), record["format"], FORMAT, writer)

    with _refuse_malformed(path):
        command = record["command"]
        options = {**record["options"], "random_state": record["random_state"]}
        if record["format"] == 1:
            options = _IMPLIED_IN_FORMAT_1.get(command, {}) | options
            if command == "models":  # which asked about the first cue
                options.setdefault("reported", options["target"][0].partition("=")[0])
        digests = [(_located(path.parent / entry["path"]), entry["sha256"]) for entry in record["inputs"]]
        files = [str(file) for file, _ in digests]
        options = _with_other_tables(options, files)
        options |= _input_option(command, files)
        _parser.check_options(command, set(options))
    for file, recorded in digests:
        _require_unchanged(file, recorded)
    if writer != cuewise.__version__:
        warn(
            f"The record was written by cuewise {writer}, and this is {cuewise.__version__}. The options and the seed "
            f"are the same, but defaults and methods may have changed. For the very same numbers, install {writer}."
        )
    return command, options


@contextmanager
def _refuse_malformed(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a record that cuewise wrote ({error}). Pass the record.json from --out."
        ) from None


def _input_option(command: str, files: list[str]) -> dict[str, Any]:
    """Give the option that names a run's inputs."""
    if not files:
        return {}
    if COMMANDS[command].pilots:
        return {"pilot": str(*files)}  # more than one is a TypeError, and the record is refused
    return {"files": files}


def _require_unchanged(file: Path, recorded: str) -> None:
    advice = "Restore it, or run the command afresh."
    if not file.is_file():
        raise ValueError(f"{file} is missing. {advice}")
    if digest(file) != recorded:
        raise ValueError(f"{file} has changed since the run. {advice}")


def _located(path: Path) -> Path:
    """Give a full path, but keep a link's own name. In a DataLad data set, that alone says whose trials they are."""
    return path.parent.resolve() / path.name


def relative(path: Path, folder: Path) -> str:
    path = _located(path)
    folder = folder.resolve()
    if path.drive != folder.drive:  # on Windows, no relative path leads to another drive
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()
