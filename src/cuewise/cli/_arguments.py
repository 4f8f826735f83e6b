"""From typed words to the values that the library takes."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise._table import listing, unknown
from cuewise._table.numerals import to_number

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
        for label in matching:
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
