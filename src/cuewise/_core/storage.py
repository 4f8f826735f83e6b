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
    """Refuse something that was stored in format `found`, if the latest that this release reads is `known`."""
    if found > known:
        raise ValueError(
            f"{what} was stored in format {found} by cuewise {written_by}, and cuewise {version()} reads formats up to "
            f"{known}. Upgrade cuewise to open it."
        )


class Stored:
    """The base of every public class.

    A subclass's `home` is the module that exports it. That is all that a pickle names, so its private module is free to
    move.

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
        tables, values = {}, {}
        for name, value in vars(self).items():
            if _is_plain_table(value):
                tables[name] = _pack(value)
            else:
                values[name] = value
        return {"format": self._format(), "version": version(), "tables": tables, "values": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:  # format 1 kept estimators, priors and bootstraps as their bare attributes
            state = {"format": 1, "tables": {}, "values": state}
        stored_format = state["format"]
        refuse_newer(f"This {type(self).__name__}", stored_format, self._format(), state.get("version", "unknown"))

        tables = {name: _unpack(packed) for name, packed in state["tables"].items()}
        values = state["values"] | tables
        for migrate in self._migrations[stored_format - 1 :]:
            migrate(values)
        vars(self).update(_default_options(type(self)) | values)


def _default_options(cls: type) -> dict[str, Any]:
    options = inspect.signature(cls).parameters.values()
    return {option.name: option.default for option in options if option.default is not option.empty}


def _is_plain_table(value: Any) -> bool:
    """Tell a result's table from a user's labelled matrix, whose index would be lost."""
    return (
        isinstance(value, pd.DataFrame)
        and value.index.equals(pd.RangeIndex(len(value)))
        and value.columns.is_unique
        and all(isinstance(name, str) for name in value)
    )


def _pack(table: pd.DataFrame) -> dict[str, tuple[np.ndarray, str]]:
    """Give each column as a NumPy array, with the name of its type in pandas."""
    packed = {}
    for name, column in table.items():
        if isinstance(column.dtype, np.dtype):
            values = column.to_numpy()
        else:
            values = column.to_numpy(object, na_value=None)
        packed[str(name)] = (values, str(column.dtype))
    return packed


def _unpack(packed: dict[str, tuple[np.ndarray, str]]) -> pd.DataFrame:
    columns = {}
    for name, (values, dtype) in packed.items():
        # "str" is the text type of pandas 3; pandas 2 would read it as an order to turn None into "None".
        if dtype == "str" and len(values):
            columns[name] = pd.Series(values)
        else:
            columns[name] = pd.Series(values, dtype=dtype)
    return pd.DataFrame(columns)


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Leave an estimator as it was if its fit fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise
