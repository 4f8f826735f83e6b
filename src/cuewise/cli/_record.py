"""The JSON record from which a run can be repeated: its command, options and seed, and a digest of each input."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cuewise
from cuewise._core.errors import warn
from cuewise._core.storage import refuse_newer
from cuewise.cli import _parser
from cuewise.cli.commands import COMMANDS
from cuewise.trials._files import find_files, shown_names

FORMAT = 2
# Under format 1, leaving these options out meant what it now takes them to say. Its runs are repeated by insisting.
_PLAIN = {"observer": False, "bias_by": False, "overdispersion": False}
_IMPLIED_IN_FORMAT_1: dict[str, dict[str, Any]] = {
    "settings": _PLAIN | {"target": False},
    "choices": _PLAIN | {"guess": 0},
    "curves": {"observer": False, "guess": 0, "overdispersion": False},
    "weights": {"observer": False, "bias_by": False, "lapse": 0},
    "models": {"observer": False},
    "drift": {"observer": False, "lapse": 0},
}
_STORED_APART = ("files", "pilot", "random_state")  # from a record's other options


def inputs(options: dict[str, Any]) -> list[Path]:
    """Give the files that a run reads."""
    if "pilot" in options:
        return [Path(options["pilot"])]
    if "files" in options:
        return find_files(options["files"]) + ([_observers_file(options)] if "observers" in options else [])
    return []


def _observers_file(options: dict[str, Any]) -> Path:
    file, *others = find_files(options["observers"])
    if others:
        raise ValueError("--observers takes one file.")
    return file


def describe(command: str, options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the record to be written in `folder`. Its paths are relative to that, so that a project can be moved."""
    if "observers" in options:  # whose file is the last of the inputs
        plain_options = options | {"observers": _observers_file(options).name}
    else:
        plain_options = options
    return {
        "format": FORMAT,
        "cuewise": cuewise.__version__,
        "command": command,
        "random_state": options["random_state"],
        "options": {name: value for name, value in plain_options.items() if name not in _STORED_APART},
        "inputs": [{"path": _relative(path, folder), "sha256": _digest(path)} for path in inputs(options)],
    }


def call(record: dict[str, Any], files: list[Path]) -> dict[str, Any]:
    """Say for a report how its run is repeated.

    The files are named afresh, because the record's own paths may lead through the user's home folder.
    """
    digests = {name: entry["sha256"] for name, entry in zip(shown_names(files), record["inputs"], strict=True)}
    seed = record["random_state"]
    names, options = list(digests), record["options"] | {"seed": seed}
    if "observers" in options:
        options["observers"] = names.pop()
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
        digests = {(path.parent / entry["path"]).resolve(): entry["sha256"] for entry in record["inputs"]}
        files = list(digests)
        if "observers" in options:
            options["observers"] = str(files.pop())
        options |= _input_option(command, files)
        _parser.check_options(command, set(options))
    for file, digest in digests.items():
        _require_unchanged(file, digest)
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
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise ValueError(
            f"{path} is not a record that cuewise wrote ({error}). Pass the record.json from --out."
        ) from None


def _input_option(command: str, files: list[Path]) -> dict[str, Any]:
    """Give the option that names a run's inputs."""
    if not files:
        return {}
    if COMMANDS[command].pilots:
        return {"pilot": str(*files)}  # more than one is a TypeError, and the record is refused
    return {"files": [str(file) for file in files]}


def _require_unchanged(file: Path, digest: str) -> None:
    advice = "Restore it, or run the command afresh."
    if not file.is_file():
        raise ValueError(f"{file} is missing. {advice}")
    if _digest(file) != digest:
        raise ValueError(f"{file} has changed since the run. {advice}")


def _relative(path: Path, folder: Path) -> str:
    path = path.resolve()
    folder = folder.resolve()
    if path.drive != folder.drive:  # on Windows, no relative path leads to another drive
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
