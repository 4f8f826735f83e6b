"""Checks on options and sizes, with messages that name the cause and the fix."""

import math
import os
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from cuewise._core.errors import Message, Option, OptionError, named

T = TypeVar("T")

DEFAULT_MAX_GIB = 8


def subject(name: str) -> str | Option:
    """A single word is an option's name. Anything longer describes the value."""
    return named(name) if name.isidentifier() else name


def whole(name: str, value: Any, *, low: int = 1, high: int = 10**9) -> int:
    """Require an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise OptionError(subject(name), f" must be a whole number from {low:,} to {high:,}; got {value!r}.")
    return int(value)


def number(name: str, value: Any, *, low: float = -math.inf, high: float = math.inf, ends: str = "()") -> float:
    """Require a number in an interval whose `ends` are open or closed, as in "[)"."""
    if isinstance(value, Real) and not isinstance(value, bool):
        x = float(value)
        if low < x < high or (x == low and ends[0] == "[") or (x == high and ends[1] == "]"):
            return x
    raise OptionError(subject(name), f" must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}.")


def confidence(value: Any) -> tuple[float, float]:
    """Give the two quantile levels of a central interval."""
    level = number("confidence", value, low=0, high=1)
    return (1 - level) / 2, (1 + level) / 2


def unless(name: str, other: str) -> Message:
    """Name an option whose other form has been ruled out."""
    return Message(named(name), f", unless {other},")


def one_of(name: str, value: T, allowed: Collection[Any]) -> T:
    """Require one of a few values."""
    if isinstance(value, np.ndarray) or value not in tuple(allowed):
        raise OptionError(subject(name), f" must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return value


def fits_in_memory(what: str, n_floats: float, *fix: str | Option) -> None:
    """Refuse an array of doubles past the size limit before anything is allocated."""
    size, (limit, source) = 8 * n_floats / 2**30, _memory_limit()
    if size > limit:
        raise OptionError(f"{what} would take {size:,.1f} GiB, and the limit ({source}) is {limit:.3g} GiB. ", *fix)


def _memory_limit() -> tuple[float, str]:
    limits = [(float(os.environ.get("CUEWISE_MAX_GIB", DEFAULT_MAX_GIB)), "CUEWISE_MAX_GIB")]
    if sys.platform != "win32":
        import resource

        # Clusters cap a job's memory, and the interpreter, its libraries and the data need their part of it.
        caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [(cap / 3 / 2**30, "a third of this process's cap") for cap in caps if cap != resource.RLIM_INFINITY]
    return min(limits)
