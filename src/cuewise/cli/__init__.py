"""The `cuewise` command. Nothing here imports the scientific stack until the arguments are known to be good."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from cuewise._core.errors import Message, Option
from cuewise._core.text import printable
from cuewise.cli import _parser

__all__ = ["main"]

_SHARED_WORDS = 5  # in a row, which show that a warning is about the same problem as an error
_EXPECTED_ERRORS = (ValueError, OSError, ModuleNotFoundError, MemoryError, FloatingPointError)  # need no traceback


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    options = vars(_parser.build().parse_args(arguments))
    problems = _Problems(options["command"])
    # A request to terminate is treated like Ctrl-C, so that clean-ups run.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # The report lists the warnings, so no filter of the caller's may hide one.
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = problems.hold_warning
            from cuewise.cli import _run

            _run.run(options, problems.warnings, problems.print_warnings)
        sys.stdout.flush()
    except BrokenPipeError:  # as when the output goes to `head`
        # Python flushes the output again as it exits, which would fail too.
        null_device = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_device, sys.stdout.fileno())
    except _EXPECTED_ERRORS as error:
        problems.print_error(error)
        return 1
    except KeyboardInterrupt:
        problems.print_error("Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


class _Problems:
    """Prints each warning or error once, on one line, with the library's options spelt as the command's flags."""

    def __init__(self, command: str) -> None:
        self._command = command
        self.warnings: list[str] = []
        self._n_printed = 0

    def hold_warning(self, message: Warning | str, *details: Any, **more_details: Any) -> None:
        """Keep a warning for `print_warnings`. This takes the place of `warnings.showwarning`."""
        line = self._as_line(message)
        if line not in self.warnings:
            self.warnings.append(line)

    def print_warnings(self, error: str = "") -> None:
        """Print the warnings that have come since the last call, except any about the same problem as the `error`."""
        for line in self.warnings[self._n_printed :]:
            shared_words = SequenceMatcher(None, line.split(), error.split()).find_longest_match()
            if shared_words.size < _SHARED_WORDS:
                print(f"cuewise: warning: {line}", file=sys.stderr)
        self._n_printed = len(self.warnings)

    def print_error(self, error: BaseException | str) -> None:
        line = self._as_line(error)
        self.print_warnings(error=line)
        print(f"cuewise: error: {line}", file=sys.stderr)

    def _as_line(self, problem: BaseException | str) -> str:
        message = problem
        if isinstance(problem, BaseException) and problem.args:
            message = problem.args[0]
        text = message.spelt(self._as_flag) if isinstance(message, Message) else str(problem)
        return printable(" ".join(text.split()))

    def _as_flag(self, option: Option) -> str:
        return _parser.as_flag(self._command, option)
