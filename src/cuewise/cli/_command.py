"""What an analysis declares to become a command."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Typed: TypeAlias = dict[str, Any]  # the options that were typed, and the seed, as plain values


class Command(NamedTuple):
    """The parser, the help, the record and `repeat` are made from this.

    Its module must not import NumPy or pandas until `run` is called, so that `--help` answers at once.
    """

    name: str
    purpose: str
    example: str  # what follows the command's name
    add_flags: Callable[[argparse.ArgumentParser], None]
    run: Callable[[Typed], Any]  # which gives the result, and may use up the options
    # If its input is not trial files but `--pilot`, the commands whose record that may be. `run` gets its result.
    pilots: tuple[str, ...] = ()
    has_observers: bool = True  # whether its result has measures for each, of which --by and --contrast can ask
