"""Pickles that later releases can open: plain values, under public import paths only."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

Migration: TypeAlias = Callable[[dict[str, Any]], None]


@cache
def version() -> str:
    """Give the release that is running, for a result to keep: a later one may be the one that opens it."""
    return metadata.version("cuewise")


def refuse_newer(what: str, found: int, known: int, written_by: str) -> None:
    if found > known:
        raise ValueError(
            f"{what} was stored in format {found} by cuewise {written_by}, and cuewise {version()} reads formats up to "
            f"{known}. Upgrade cuewise to open it."
        )


class Stored:
    """The base of every public class. `home` is the module that exports it, which is all that a pickle names, so its
    private module is free to move.

    Attributes must be built-in values, NumPy arrays, tables or other public classes. An option that a pickle lacks
    takes its default. Any other change to what is stored appends to `_migrations` a function that brings the last
    format's attributes up to date, in place. That raises the class's format number.
    """

    _migrations: ClassVar[tuple[Migration, ...]] = ()

    def __init_subclass__(cls, home: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__module__ = home or cls.__module__

    @classmethod
    def _format(cls) -> int:
        return 1 + len(cls._migrations)

    def __getstate__(self) -> dict[str, Any]:
        # A pickled data frame depends on the internals of pandas, so a result's tables are stored as arrays.
        tables = {name: _pack(value) for name, value in vars(self).items() if _is_plain_table(value)}
        values = {name: value for name, value in vars(self).items() if name not in tables}
        return {"format": self._format(), "version": version(), "tables": tables, "values": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:  # format 1 kept estimators, priors and bootstraps as their bare attributes
            state = {"format": 1, "tables": {}, "values": state}
        refuse_newer(f"This {type(self).__name__}", state["format"], self._format(), state.get("version", "unknown"))
        values = state["values"] | {name: _unpack(table) for name, table in state["tables"].items()}
        for migrate in self._migrations[state["format"] - 1 :]:
            migrate(values)
        options = inspect.signature(type(self)).parameters.values()
        vars(self).update({o.name: o.default for o in options if o.default is not o.empty} | values)


def _is_plain_table(value: Any) -> bool:
    """Tell a result's table from a user's labelled matrix, whose index would be lost."""
    return (
        isinstance(value, pd.DataFrame)
        and value.index.equals(pd.RangeIndex(len(value)))
        and value.columns.is_unique
        and all(isinstance(name, str) for name in value)
    )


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


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Leave an estimator as it was if its fit fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise
