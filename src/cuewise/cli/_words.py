"""Turn the words typed after a flag into the values that the library takes.

Where a function takes `flag`, that is the flag's name without its dashes, for use in an error.
"""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise._table import fixed_order, listing, unknown
from cuewise._table.numerals import to_number
from cuewise.cues._models.fitting.strategies import TASKS

MAX_RANGE = 100_000
_RANGE = re.compile(r"(.*?)(\d+)\.\.\1(\d+)")  # x1..x20, with the same stem at both ends


def sides(word: str) -> list[str]:
    """Split a word at each = that is not within brackets, as that of p_common[task=a] is."""
    return re.split(r"=(?![^\[\]]*\])", word)


def pairs(flag: str, words: list[str]) -> dict[str, str]:
    """Split each NAME=VALUE."""
    found = {}
    for word in words:
        name, *rest = sides(word)
        value = word[len(name) + 1 :]
        if not (name and rest) or name.strip() in found:
            raise ValueError(f"--{flag} takes NAME=VALUE, with each name once; got {word!r}.")
        found[name.strip()] = value.strip()
    return found


def number(flag: str, word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f"--{flag} needs a number, not {word!r}.") from None


def items(word: str) -> list[str]:
    """Split A,B at its commas."""
    return [item.strip() for item in word.split(",")]


def numbers(flag: str, words: list[str], *, several: bool = False) -> dict[str, Any]:
    """Read each NAME=1, or with `several` each NAME=1,2."""
    values = pairs(flag, words)
    if several:
        return {name: _number_list(flag, value) for name, value in values.items()}
    return {name: number(flag, value) for name, value in values.items()}


def _number_list(flag: str, word: str) -> list[float]:
    return [number(flag, item) for item in items(word)]


def by_task(flag: str, words: list[str]) -> dict[str, list[str]]:
    """Give each task its values, from words like TASK=A,B. A word that names no task serves them all."""
    values_by_task: dict[str, list[str]] = {}
    for word in words:
        name, _, value = word.partition("=")
        if name in TASKS and value:
            values_by_task.setdefault(name, []).extend(items(value))
        else:
            for task in TASKS:
                values_by_task.setdefault(task, []).append(word)
    most_values = max(len(values) for values in values_by_task.values())
    if most_values > 1 and flag != "missed":
        raise ValueError(f"--{flag} takes one value, or one for each task as in choices=A unity=B.")
    return values_by_task


def changes(words: list[str]) -> Any:
    """Read --changes: each observer's trial numbers as OBSERVER=1,2, a column's name, or trial numbers for all."""
    first = words[0]
    if "=" in first:
        return {observer: _trial_numbers(items(value)) for observer, value in pairs("changes", words).items()}
    if len(words) == 1 and not first.isdecimal():
        return first
    return _trial_numbers(words)


def _trial_numbers(words: list[str], flag: str = "changes") -> list[float]:
    return [int(word) if word.isdecimal() else number(flag, word) for word in words]


def history(words: list[str]) -> dict[str, float]:
    return dict(
        zip(pairs("history", words), _trial_numbers(list(pairs("history", words).values()), "history"), strict=True)
    )


def expand_ranges(words: list[str]) -> list[str]:
    """Turn x1..x3 into x1, x2 and x3, keeping any leading zeros."""
    names = []
    for word in words:
        match = _RANGE.fullmatch(word)
        if match is None:
            names.append(word)
            continue
        stem, first_digits, last_digits = match.groups()
        first, last = int(first_digits), int(last_digits)
        if not 0 <= last - first < MAX_RANGE:
            raise ValueError(f"The range {word} must rise, and by less than {MAX_RANGE:,}.")
        names += [stem + str(index).zfill(len(first_digits)) for index in range(first, last + 1)]
    return names


def value_in(column: pd.Series, word: str) -> Any:
    """Read a typed value as its column's values were read: as a number if they are numbers, and otherwise as text."""
    if not pd.api.types.is_numeric_dtype(column):
        return word
    value = to_number(word, ".")
    if value is None:
        return word
    return int(value) if value.is_integer() else value


# Naming labels. A label made from several columns is a tuple, with a part for each. It is named by some or all of its
# parts, joined by "/".


def label(kind: str, word: str, known: list[Hashable]) -> Hashable:
    """Find the one label that a word names. `kind` is what an error calls it, such as "condition"."""
    exact = [candidate for candidate in known if candidate == word]
    matching = exact or _labels_named(word, known)
    if not matching:
        raise unknown(kind, word, known)
    if len(matching) > 1:
        raise ValueError(f"The {kind} {word!r} could be {listing(matching)}. Join its values with /.")
    return matching[0]


def parts_of(label: Hashable) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def is_part(word: str, part: Any) -> bool:
    """Say whether a word spells one part of a label, which may be text, a number or a blank."""
    if isinstance(part, str):
        return word == part
    return part is not None and to_number(word, ".") == part


def combinations(words: list[str], conditions: list[Hashable]) -> dict[Hashable, tuple[Hashable, ...]]:
    """Read each AV=A,V as the label of a combined condition, and the labels of its cues.

    A name that fits several conditions stands for each. Its cues are then those that agree with it in their other
    columns, so that both=sound,light serves every noise level.
    """
    cues_of = {}
    for name, cue_names in pairs("combined", words).items():
        matching = _labels_named(name, conditions)
        if not matching:
            raise unknown("condition", name, conditions)
        for position in fixed_order(matching):
            combined = matching[position]
            cues_of[combined] = tuple(_cue_label(cue, combined, conditions) for cue in items(cue_names))
    return cues_of


def _labels_named(name: str, known: list[Hashable]) -> list[Hashable]:
    """Give the labels that are the name itself, or have every part that it lists."""
    words = name.split("/")
    return [label for label in known if label == name or all(_has_part(label, word) for word in words)]


def _has_part(label: Hashable, word: str) -> bool:
    return any(is_part(word, part) for part in parts_of(label))


def _cue_label(name: str, combined: Hashable, conditions: list[Hashable]) -> Hashable:
    """Find the condition in which a cue of the `combined` condition was shown alone."""
    candidates = _labels_named(name, conditions)
    if not candidates:
        return name  # a cue that is never shown alone keeps its name, which --target or --stimulus may know
    if len(candidates) == 1:
        return candidates[0]
    agreeing = [candidate for candidate in candidates if _agrees(candidate, combined, name)]
    if len(agreeing) != 1:
        raise ValueError(f"For {combined!r}, the cue {name!r} could be {listing(candidates)}. Join its values with /.")
    return agreeing[0]


def _agrees(cue: Hashable, combined: Hashable, name: str) -> bool:
    """Say whether each part of a cue's label is blank, is listed in its `name`, or is the combined condition's too."""
    words = name.split("/")
    for part, combined_part in zip(parts_of(cue), parts_of(combined), strict=True):
        is_named = any(is_part(word, part) for word in words)
        if not (part is None or is_named or part == combined_part):
            return False
    return True
