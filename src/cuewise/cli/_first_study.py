"""Guess a study's file from its trials: from the columns' names, and from what they hold. Every guess is marked."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from cuewise._table.suspects import NAME_OF_OBSERVERS
from cuewise.cli._record import relative
from cuewise.cli.commands import COMMANDS
from cuewise.trials._prepare import Recipe

# For each role, what the whole of a name is likely to be, and then what it is likely to contain.
_NAMES = {
    "response": (r"resp(onse)?|answer|choice|correct|setting|estimate", r"resp|answer|choice|corr|key|setting|perceiv"),
    "stimulus": (r"stim(ulus)?|level|intensity|contrast|coherence|delta", r"stim|level|intens|tilt|soa|offset|diff"),
    "target": (r"target|truth|stim(ulus)?", r"target|true|actual"),
    "condition": (r"cond(ition)?|cue|modality", r"cond|cue|modal|congr"),
    "n_trials": (r"n|n_?trials|total", r"^n_?trials"),
}
# Clocks and counters
_NO_ROLE = re.compile(r"(?i).*(started|stopped|ended|\.this\w+|[._](rt|index|elapsed))|rt.*")
_MOST_CONDITIONS = 12
_FEWEST_SETTINGS = 10  # different responses


def text(trials: pd.DataFrame, files: list[str], recipe: Recipe, folder: Path) -> str:
    """Write the file that is to stand in `folder`. What the user typed is kept, and is no guess."""
    given = {name: value for name, value in recipe._asdict().items() if value}
    if "join" in given:
        given["join"] = [_from_folder(folder, name) for name in given["join"]]
    reading = [name for name in ("decimal", "encoding", "sheet", "variable", "names", "fields") if name in given]
    lines = ["# `cuewise run` on this file remakes the study. The keys are the flags of `cuewise COMMAND --help`.", ""]
    lines += ["[files]", _entry("paths", [_from_folder(folder, name) for name in files])]
    lines += [_entry(name, given[name]) for name in reading]

    lines += ["", "[preparation]"]
    examples = {
        "recode": {"key": {"f": 0, "j": 1}},
        "join": ["participants.tsv"],
        "derive": {"delta": "test - standard"},
        "where": {"phase": ["test"]},
    }
    lines += [_entry("stack", given["stack"])] if "stack" in given else []
    lines += [
        _entry(name, given[name]) if name in given else f"# {_entry(name, own)}" for name, own in examples.items()
    ]

    command, columns = _guessed(trials)
    lines += ["", "[columns]"]
    for role, name in columns.items():
        lines.append(f'# {role} = ""  # no guess' if name is None else f"{_entry(role, name)}  # guess")
    lines += ["", "[analysis]", f"{_entry('command', command)}  # guess, among {', '.join(COMMANDS)}"]
    lines += ["", "[effects]", f"# {_entry('by', [columns['condition'] or 'condition'])}"]
    lines += ["", "[output]", _entry("out", "results"), _entry("seed", 0)]
    return "\n".join(lines) + "\n"


def _guessed(trials: pd.DataFrame) -> tuple[str, dict[str, str | None]]:
    """Give the command, and the column for each of its roles."""
    usable = trials.iloc[:, :-1]
    usable = usable[[name for name in usable if not _NO_ROLE.fullmatch(name)]]
    n_values = usable.nunique()
    observer = next((name for name in usable if NAME_OF_OBSERVERS.fullmatch(name)), None)
    if observer is None and "sheet" in usable:
        observer = "sheet"
    if observer is None and trials.iloc[:, -1].nunique() > 1:
        observer = "folder" if "folder" in usable else trials.columns[-1]
    free = [name for name in usable if n_values[name] > 1 and name != observer]

    def take(role: str, candidates: list[str]) -> str | None:
        whole, part = (re.compile(pattern, re.IGNORECASE) for pattern in _NAMES[role])
        fitting = [*filter(whole.fullmatch, candidates), *filter(part.search, candidates)]
        found = next((name for name in fitting if name in free), None)
        if found is not None:
            free.remove(found)
        return found

    numbers = [name for name in free if pd.api.types.is_numeric_dtype(usable[name])]
    response = take("response", [name for name in free if name in numbers or n_values[name] <= 3])
    condition = take("condition", [name for name in free if n_values[name] <= _MOST_CONDITIONS])
    columns = {"response": response, "observer": observer, "condition": condition}
    n_trials = take("n_trials", numbers)
    if n_trials and response in numbers and (usable[response] <= usable[n_trials]).all():
        return "curves", columns | {"stimulus": take("stimulus", numbers), "n_trials": n_trials}
    if response and n_values[response] >= _FEWEST_SETTINGS:
        return "settings", columns | {"target": take("target", numbers)}
    return "curves", columns | {"stimulus": take("stimulus", numbers)}


def _from_folder(folder: Path, name: str) -> str:
    """Name a file from the study's folder, so that the two can be moved together."""
    return relative(Path(name).expanduser(), folder)


def _entry(name: str, value: Any) -> str:
    return f"{name if re.fullmatch(r'[A-Za-z0-9_]+', name) else _value(name)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_entry(name, own) for name, own in value.items()) + " }"
    if isinstance(value, list):
        items = [_value(own) for own in value]
        return f"[{', '.join(items)}]" if len(items) < 4 else "[\n" + "".join(f"  {item},\n" for item in items) + "]"
    # TOML's text is JSON's, but for one more character that must be escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
