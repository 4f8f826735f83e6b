"""Pickles that later releases can open: plain values, under public import paths only."""

from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T", bound=type)

FORMAT = 1


@cache
def version() -> str:
    """Give the release that is running, for a result to keep: a later one may be the one that opens it."""
    return metadata.version("cuewise")


def public(module: str) -> Callable[[T], T]:
    """Name a class by the module that exports it, so that its private module is free to move."""

    def rename(cls: T) -> T:
        cls.__module__ = module
        return cls

    return rename


class StoredResult:
    """A result whose tables pickle as arrays, since a pickled data frame depends on the internals of pandas.

    Every other attribute must be a built-in value, a NumPy array or another public class. Tables have a default index.
    """

    def __getstate__(self) -> dict[str, Any]:
        tables = {name: _pack(value) for name, value in vars(self).items() if isinstance(value, pd.DataFrame)}
        values = {name: value for name, value in vars(self).items() if name not in tables}
        return {"format": FORMAT, "tables": tables, "values": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError("This result was saved by a newer cuewise. Upgrade cuewise to open it.")
        vars(self).update(state["values"], **{name: _unpack(table) for name, table in state["tables"].items()})


def _pack(table: pd.DataFrame) -> dict[str, tuple[np.ndarray, str]]:
    packed = {}
    for name, values in table.items():
        is_plain = isinstance(values.dtype, np.dtype)
        packed[str(name)] = (
            values.to_numpy() if is_plain else values.to_numpy(object, na_value=None),
            str(values.dtype),
        )
    return packed


def _unpack(packed: dict[str, tuple[np.ndarray, str]]) -> pd.DataFrame:
    # "str" is the text type of pandas 3; pandas 2 would read it as an order to turn None into "None".
    return pd.DataFrame(
        {
            name: pd.Series(values, dtype=None if dtype == "str" and len(values) else dtype)
            for name, (values, dtype) in packed.items()
        }
    )
