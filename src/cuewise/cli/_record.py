"""The JSON record from which a run can be repeated."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import cuewise
from cuewise._core.errors import warn
from cuewise._core.storage import refuse_newer
from cuewise.cli import _parser
from cuewise.cli.commands import COMMANDS
from cuewise.trials._files import find_files, shown_names

FORMAT = 1


def inputs(options: dict[str, Any]) -> list[Path]:
    if "pilot" in options:
        return [Path(options["pilot"])]
    return find_files(options["files"]) if "files" in options else []


def describe(command: str, options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths are relative to the record, so that a project's folder can move."""
    return {
        "format": FORMAT,
        "cuewise": cuewise.__version__,
        "command": command,
        "random_state": options["random_state"],
        "options": {name: value for name, value in options.items() if name not in ("files", "pilot", "random_state")},
        "inputs": [{"path": _relative(path, folder), "sha256": _digest(path)} for path in inputs(options)],
    }


def call(record: dict[str, Any], files: list[Path]) -> dict[str, Any]:
    """Say for a report how its run is repeated. The record's own paths may lead through the user's home folder."""
    inputs = {name: entry["sha256"] for name, entry in zip(shown_names(files), record["inputs"], strict=True)}
    line = _parser.as_command(record["command"], list(inputs), record["options"] | {"seed": record["random_state"]})
    code = f"# In the folder of this report:\ncuewise repeat record.json\n\n# That runs, in the inputs' folder:\n{line}"
    return {"code": code, "seed": record["random_state"], "inputs": inputs}


def load(path: Path) -> tuple[str, dict[str, Any]]:
    """Give the command and its options, once the inputs are known to be unchanged."""
    path = path / "record.json" if path.is_dir() else path
    if not path.is_file():
        raise ValueError(f"There is no record at {path}. Pass the record.json from --out.")
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            command, options, files = "", {}, {}
        else:
            command, options = record["command"], {**record["options"], "random_state": record["random_state"]}
            files = {(path.parent / entry["path"]).resolve(): entry["sha256"] for entry in record["inputs"]}
            options |= _as_input(command, list(files))
            _parser.check_options(command, set(options))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} is not a record that cuewise wrote ({error}). Pass the record.json from --out."
        ) from None
    refuse_newer(str(path), record["format"], FORMAT, record.get("cuewise", "unknown"))
    for file, digest in files.items():
        if not file.is_file() or _digest(file) != digest:
            fault = "has changed since the run" if file.is_file() else "is missing"
            raise ValueError(f"{file} {fault}. Restore it, or run the command afresh.")
    if (writer := record.get("cuewise", "unknown")) != cuewise.__version__:
        warn(
            f"The record was written by cuewise {writer}, and this is {cuewise.__version__}. The options and the seed "
            f"are the same, but defaults and methods may have changed. For the very same numbers, install {writer}."
        )
    return command, options


def _as_input(command: str, files: list[Path]) -> dict[str, Any]:
    """Give the option that names a run's inputs."""
    if not files:
        return {}
    if COMMANDS[command].pilots:
        return {"pilot": str(*files)}
    return {"files": [str(file) for file in files]}


def _relative(path: Path, folder: Path) -> str:
    file, home = path.resolve(), folder.resolve()
    return Path(os.path.relpath(file, home) if file.drive == home.drive else file).as_posix()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
