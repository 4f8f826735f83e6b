"""Checks on options and sizes, with messages that name the cause and the fix."""

import math
import os
import sys
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from cuewise._core.errors import Message, Option, OptionError, named

T = TypeVar("T")

DEFAULT_MAX_GIB = 8
_GIB = 2**30


def subject(name: str) -> str | Option:
    """Give the subject of a message. A single word is an option's name, and anything longer describes the value."""
    return named(name) if name.isidentifier() else name


def whole(name: str, value: Any, *, low: int = 1, high: int = 10**9) -> int:
    """Require an integer from `low` to `high`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and low <= int(value) <= high):
        raise OptionError(subject(name), f" must be a whole number from {low:,} to {high:,}; got {value!r}.")
    return int(value)


def number(name: str, value: Any, *, low: float = -math.inf, high: float = math.inf, ends: str = "()") -> float:
    """Require a number in an interval whose `ends` are open or closed, as in "[)"."""
    opening, closing = ends[0], ends[1]
    if isinstance(value, Real) and not isinstance(value, bool):
        x = float(value)
        is_at_closed_end = (x == low and opening == "[") or (x == high and closing == "]")
        if low < x < high or is_at_closed_end:
            return x
    raise OptionError(subject(name), f" must be a number in {opening}{low:g}, {high:g}{closing}; got {value!r}.")


def confidence(value: Any) -> tuple[float, float]:
    """Give the two quantile levels of a central interval."""
    level = number("confidence", value, low=0, high=1)
    return (1 - level) / 2, (1 + level) / 2


def unless(name: str, other: str) -> Message:
    """Give a subject such as "lapse, unless a number," for an option whose other form has been ruled out."""
    return Message(named(name), f", unless {other},")


def units(given: Any) -> str | None:
    """Check the units of a stimulus, which are only ever shown."""
    if given is not None and not (isinstance(given, str) and len(given) <= 40):
        raise OptionError(named("units"), f' must be a short text, such as "deg" or "ms"; got {given!r}.')
    return given


def mapping(name: str, value: Any, of: str) -> Mapping[Any, Any]:
    """Require a mapping, for which None stands for an empty one. `of` says what it maps to what."""
    if value is not None and not isinstance(value, Mapping):
        raise OptionError(subject(name), f" must map {of}; got {value!r}.")
    return value or {}


def one_of(name: str, value: T, allowed: Collection[Any]) -> T:
    """Require one of a few values."""
    if isinstance(value, np.ndarray) or value not in tuple(allowed):
        choices = ", ".join(map(repr, allowed))
        raise OptionError(subject(name), f" must be one of {choices}; got {value!r}.")
    return value


def fits_in_memory(what: str, n_floats: float, *fix: str | Option) -> None:
    """Refuse an array of doubles past the size limit before anything is allocated. `fix` ends the message.

    Callers multiply an array's size by about the number of such arrays that they hold at once.
    """
    size = 8 * n_floats / _GIB
    limit, source = _memory_limit()
    if size > limit:
        raise OptionError(f"{what} would take {size:,.1f} GiB, and the limit ({source}) is {limit:.3g} GiB. ", *fix)


def _memory_limit() -> tuple[float, str]:
    """Give the tightest limit on an array's size, in GiB, and words for where it comes from."""
    chosen = float(os.environ.get("CUEWISE_MAX_GIB", DEFAULT_MAX_GIB))
    limits = [(chosen, "CUEWISE_MAX_GIB")]
    if sys.platform != "win32":
        import resource

        # Clusters cap a job's memory, and the interpreter, its libraries and the data need their part of it.
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
            cap, _ = resource.getrlimit(kind)
            if cap != resource.RLIM_INFINITY:
                limits.append((cap / 3 / _GIB, "a third of this process's cap"))
    return min(limits)
