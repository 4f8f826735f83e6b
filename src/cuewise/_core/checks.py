"""Checks on options and sizes, with messages that name the cause and the fix."""

import math
import os
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Floats

T = TypeVar("T")

DEFAULT_MAX_GIB = 8


def _subject(name: str) -> str | Option:
    """A single word is an option's name. Anything longer describes the value."""
    return named(name) if name.isidentifier() else name


def whole(name: str, value: Any, *, low: int = 1, high: int = 10**9) -> int:
    """Require an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise OptionError(_subject(name), f" must be a whole number from {low:,} to {high:,}; got {value!r}.")
    return int(value)


def number(name: str, value: Any, *, low: float = -math.inf, high: float = math.inf, ends: str = "()") -> float:
    """Require a number in an interval whose `ends` are open or closed, as in "[)"."""
    if isinstance(value, Real) and not isinstance(value, bool):
        x = float(value)
        if low < x < high or (x == low and ends[0] == "[") or (x == high and ends[1] == "]"):
            return x
    raise OptionError(_subject(name), f" must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}.")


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
        raise OptionError(_subject(name), f" must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return value


def finite(name: str, values: ArrayLike) -> Floats:
    """Convert to a float array with no NaN or infinity."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise OptionError(_subject(name), f" must hold numbers: {error}") from None
    if not np.isfinite(array).all():
        count = array.size - np.isfinite(array).sum()
        raise OptionError(
            _subject(name), f" must be finite, but holds {count:,} NaN or infinite value(s). Remove or replace them."
        )
    return array


def fits_in_memory(what: str, n_floats: float, *fix: str | Option) -> None:
    """Refuse an array of doubles past the size limit before anything is allocated."""
    size, limit = 8 * n_floats / 2**30, float(os.environ.get("CUEWISE_MAX_GIB", DEFAULT_MAX_GIB))
    if size > limit:
        raise OptionError(
            f"{what} would take {size:,.1f} GiB, and the limit (CUEWISE_MAX_GIB) is {limit:g} GiB. ", *fix
        )
