"""Users' values and names in messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np


def listing(values: Iterable[Any], limit: int = 40) -> str:
    """List values for a message."""
    values = list(values)
    shown = (repr(value.item() if isinstance(value, np.generic) else value)[:200] for value in values[:limit])
    return ", ".join(shown) + (f" and {len(values) - limit:,} more" if len(values) > limit else "")


def unknown(kind: str, name: Any, known: Iterable[Any], place: str = "") -> ValueError:
    """Make the error for a name that is not among the `known`, with the nearest if it looks like a slip."""
    known = list(known)
    spellings = {other.casefold(): other for other in known if isinstance(other, str)}
    nearest = get_close_matches(name.casefold(), spellings, n=1, cutoff=0.7) if isinstance(name, str) else []
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    if isinstance(name, str) and "," in name and all(part.strip().casefold() in spellings for part in name.split(",")):
        hint = " Give each name by itself, with no comma."
    return ValueError(f"There is no {kind} {name!r}{place}.{hint} The {kind}s are {listing(known)}.")
