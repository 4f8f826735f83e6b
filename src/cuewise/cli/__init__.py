"""The `cuewise` command. Nothing here imports the scientific stack until the arguments are known to be good."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import partial

from cuewise._core.errors import Message
from cuewise._core.text import printable
from cuewise.cli import _parser

__all__ = ["main"]

_SHARED_WORDS = 5  # in a row, which show that a warning is about the same problem as an error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    options = vars(_parser.build().parse_args(arguments))
    voice = _Voice(options["command"])
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-ups run
    try:
        # The report lists the warnings, so no filter of the caller's may hide one.
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = lambda message, *details, **more: voice.hold(message)
            from cuewise.cli import _run

            _run.run(options, voice.warned, voice.say_warnings)
        sys.stdout.flush()
    except BrokenPipeError:  # as when the output goes to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ModuleNotFoundError, MemoryError, FloatingPointError) as error:
        voice.say_error(error)
        return 1
    except KeyboardInterrupt:
        voice.say_error("Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


class _Voice:
    """Says each problem once, on one line, with the library's options spelt as flags."""

    def __init__(self, command: str) -> None:
        self._spell, self._n_said = partial(_parser.as_flag, command), 0
        self.warned: list[str] = []

    def hold(self, warning: BaseException | str) -> None:
        if (line := self._line(warning)) not in self.warned:
            self.warned.append(line)

    def say_warnings(self, unless_in: str = "") -> None:
        for line in self.warned[self._n_said :]:
            if SequenceMatcher(None, line.split(), unless_in.split()).find_longest_match().size < _SHARED_WORDS:
                print(f"cuewise: warning: {line}", file=sys.stderr)
        self._n_said = len(self.warned)

    def say_error(self, error: BaseException | str) -> None:
        self.say_warnings(unless_in=(line := self._line(error)))
        print(f"cuewise: error: {line}", file=sys.stderr)

    def _line(self, problem: BaseException | str) -> str:
        text = problem.args[0] if isinstance(problem, BaseException) and problem.args else problem
        return printable(" ".join((text.spelt(self._spell) if isinstance(text, Message) else str(problem)).split()))
