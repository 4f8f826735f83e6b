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
    value: Any = ...  # the ellipsis stands for no value, since None may be one
    bare: bool = False

    def __str__(self) -> str:
        if self.bare:
            return self.name
        if self.value is ...:
            return f"{self.name}="
        value = repr(self.value).replace("'", '"')
        return f"{self.name}={value}"


def named(name: str) -> Option:
    """Give an option as a word of the sentence."""
    return Option(name, bare=True)


class Message(str):
    """Text for Python users, which keeps the parts that it was joined from."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        pieces: list[str | Option] = []
        for part in parts:
            pieces += getattr(part, "parts", [part])  # a part may itself be a message
        message.parts = tuple(pieces)
        return message

    def spelt(self, spell: Callable[[Option], str]) -> str:
        """Give the text with each option written as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


class OptionError(ValueError):
    """An option is wrong, or is the remedy."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(Message(*parts))

    @property
    def option(self) -> str | None:
        """The first option that the message names."""
        message = self.args[0]
        for part in message.parts:
            if isinstance(part, Option):
                return part.name
        return None


class UnusableError(Exception):
    """A condition that cannot be measured. The message says why, and the other conditions stand."""


class NothingToDrawError(ValueError):
    """A result lacks what a figure shows."""


_noted: ContextVar[list[str]] = ContextVar("noted")


@contextmanager
def noted() -> Iterator[list[str]]:
    """Collect in a list the text of each warning that this thread gives through `warn`. They are still issued."""
    texts: list[str] = []
    token = _noted.set(texts)
    try:
        yield texts
    finally:
        _noted.reset(token)


def warn(*parts: str | Option, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's own line, however deep in the package it arises."""
    frame = sys._getframe()
    depth = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cuewise."):
        frame = frame.f_back
        depth += 1

    noted_texts = _noted.get(None)
    if noted_texts is not None:
        noted_texts.append("".join(map(str, parts)))
    warnings.warn(Message(*parts), category, stacklevel=depth)
