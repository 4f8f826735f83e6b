"""Messages that know which options they name, so that the command line can spell those as its flags."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    """An option in a message: `missed=`, or `sampler="hmc"` with a value, or `cutoff` if it is `bare`."""

    name: str
    value: Any = ...
    bare: bool = False

    def __str__(self) -> str:
        value = "" if self.value is ... else repr(self.value).replace("'", '"')
        return self.name if self.bare else f"{self.name}={value}"


def named(name: str) -> Option:
    """Give an option as a word of the sentence."""
    return Option(name, bare=True)


class Message(str):
    """Text for Python users, which keeps the parts that it was joined from."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(piece for part in parts for piece in getattr(part, "parts", [part]))
        return message

    def spelt(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


class OptionError(ValueError):
    """An option is wrong, or is the remedy."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(Message(*parts))

    @property
    def option(self) -> str | None:
        """The first option that the message names."""
        return next((part.name for part in self.args[0].parts if isinstance(part, Option)), None)


class UnusableError(Exception):
    """A condition that cannot be measured. The message says why, and the other conditions stand."""


class NothingToDrawError(ValueError):
    """A result lacks what a figure shows."""


_noted: ContextVar[list[str]] = ContextVar("noted")


@contextmanager
def noted() -> Iterator[list[str]]:
    """Keep this thread's warnings, which are issued all the same."""
    texts: list[str] = []
    token = _noted.set(texts)
    try:
        yield texts
    finally:
        _noted.reset(token)


def warn(*parts: str | Option, category: type[Warning] = UserWarning) -> None:
    """Point the warning at the user's own line, however deep in the package it arises."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cuewise."):
        frame, depth = frame.f_back, depth + 1
    _noted.get([]).append("".join(map(str, parts)))
    warnings.warn(Message(*parts), category, stacklevel=depth)
