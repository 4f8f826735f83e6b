"""Quote users' values and names in messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np

_MOST_CHARACTERS = 200  # of one value


def listing(values: Iterable[Any], limit: int = 40) -> str:
    """List the first `limit` values for a message, and count the rest."""
    values = list(values)
    text = ", ".join(_quoted(value) for value in values[:limit])
    if len(values) > limit:
        text += f" and {len(values) - limit:,} more"
    return text


def _quoted(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    return repr(value)[:_MOST_CHARACTERS]


def unknown(kind: str, name: Any, known: Iterable[Any], place: str = "") -> ValueError:
    """Make the error for a name that is not among the `known`, with a hint if it looks like a slip.

    `kind` is what is named, such as "column", and `place` says where it was sought, such as " in trials.csv".
    """
    known = list(known)
    hint = _hint(name, known) if isinstance(name, str) else ""
    return ValueError(f"There is no {kind} {name!r}{place}.{hint} The {kind}s are {listing(known)}.")


def _hint(name: str, known: list[Any]) -> str:
    spellings = {other.casefold(): other for other in known if isinstance(other, str)}
    parts = name.split(",")
    if len(parts) > 1 and all(part.strip().casefold() in spellings for part in parts):
        return " Give each name by itself, with no comma."
    nearest = get_close_matches(name.casefold(), spellings, n=1, cutoff=0.7)
    if nearest:
        return f" Did you mean {spellings[nearest[0]]!r}?"
    return ""
