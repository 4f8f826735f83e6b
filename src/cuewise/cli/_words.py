"""From typed words to the values that the library takes."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise._table import fixed_order, listing, unknown
from cuewise._table.numerals import to_number
from cuewise.cues._models.fitting.strategies import TASKS

MAX_RANGE = 100_000


def pairs(flag: str, words: list[str]) -> dict[str, str]:
    """Split each NAME=VALUE."""
    found = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals) or name.strip() in found:
            raise ValueError(f"--{flag} takes NAME=VALUE, with each name once; got {word!r}.")
        found[name.strip()] = value.strip()
    return found


def number(flag: str, word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f"--{flag} needs a number, not {word!r}.") from None


def items(word: str) -> list[str]:
    return [item.strip() for item in word.split(",")]


def numbers(flag: str, words: list[str], *, several: bool = False) -> dict[str, Any]:
    """Read each NAME=1, or with `several` each NAME=1,2."""
    return {
        name: [number(flag, item) for item in items(value)] if several else number(flag, value)
        for name, value in pairs(flag, words).items()
    }


def by_task(flag: str, words: list[str]) -> dict[str, list[str]]:
    """Give each task its words. One that names no task serves them all."""
    found: dict[str, list[str]] = {}
    for word in words:
        task, _, value = word.partition("=")
        for one in [task] if task in TASKS and value else TASKS:
            found.setdefault(one, []).extend(items(value) if task in TASKS and value else [word])
    if flag != "missed" and max(map(len, found.values())) > 1:
        raise ValueError(f"--{flag} takes one value, or one for each task as in choices=A unity=B.")
    return found


def changes(words: list[str]) -> Any:
    """Read trial numbers, each observer's trial numbers, or a column's name."""
    if len(words) == 1 and not (words[0].isdecimal() or "=" in words[0]):
        return words[0]

    def trials(values: list[str]) -> list[float]:
        return [int(value) if value.isdecimal() else number("changes", value) for value in values]

    if "=" in words[0]:
        return {observer: trials(items(values)) for observer, values in pairs("changes", words).items()}
    return trials(words)


def label(kind: str, word: str, known: list[Hashable]) -> Hashable:
    """Find the one label that a word names."""
    if len(found := [one for one in known if one == word] or _named(word, known)) > 1:
        raise ValueError(f"The {kind} {word!r} could be {listing(found)}. Join its values with /.")
    if not found:
        raise unknown(kind, word, known)
    return found[0]


def expand_ranges(words: list[str]) -> list[str]:
    """Turn x1..x3 into x1, x2 and x3, keeping any leading zeros."""
    names = []
    for word in words:
        if match := re.fullmatch(r"(.*?)(\d+)\.\.\1(\d+)", word):
            stem, first, last = match.groups()
            if not 0 <= int(last) - int(first) < MAX_RANGE:
                raise ValueError(f"The range {word} must rise, and by less than {MAX_RANGE:,}.")
            names += [f"{stem}{index:0{len(first)}d}" for index in range(int(first), int(last) + 1)]
        else:
            names.append(word)
    return names


def value_in(column: pd.Series, word: str) -> Any:
    """Read a typed value as its column's values were read."""
    value = to_number(word, ".") if pd.api.types.is_numeric_dtype(column) else None
    return word if value is None else int(value) if value.is_integer() else value


def parts_of(label: Hashable) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def is_part(word: str, part: Any) -> bool:
    return word == part if isinstance(part, str) else part is not None and to_number(word, ".") == part


def combinations(words: list[str], conditions: list[Hashable]) -> dict[Hashable, tuple[Hashable, ...]]:
    """Resolve each AV=A,V. Over several columns, a name is some of a condition's values, joined by "/".

    A name that fits several conditions stands for each. Its cues are then those that agree with it in their other
    columns, so that both=sound,light serves every noise level.
    """
    found = {}
    for name, cues in pairs("combined", words).items():
        if not (matching := _named(name, conditions)):
            raise unknown("condition", name, conditions)
        for label in (matching[place] for place in fixed_order(matching)):
            found[label] = tuple(_cue(cue.strip(), label, conditions) for cue in cues.split(","))
    return found


def _named(name: str, conditions: list[Hashable]) -> list[Hashable]:
    return [
        label
        for label in conditions
        if label == name or all(any(is_part(word, part) for part in parts_of(label)) for word in name.split("/"))
    ]


def _cue(name: str, combined: Hashable, conditions: list[Hashable]) -> Hashable:
    candidates = _named(name, conditions)
    agreeing = [
        label
        for label in candidates
        if all(
            part is None or part == other or any(is_part(word, part) for word in name.split("/"))
            for part, other in zip(parts_of(label), parts_of(combined), strict=True)
        )
    ]
    if len(candidates) > 1 and len(agreeing) != 1:
        raise ValueError(f"For {combined!r}, the cue {name!r} could be {listing(candidates)}. Join its values with /.")
    # A cue that is never shown alone keeps its name, which --target or --stimulus may know.
    return (agreeing or candidates or [name])[0]
