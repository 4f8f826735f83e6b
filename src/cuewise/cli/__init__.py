"""The `cuewise` command. Nothing here imports the scientific stack until the arguments are known to be good."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cuewise.cli import _parser

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    options = vars(_parser.build().parse_args(arguments))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-ups run
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            from cuewise.cli import _commands

            _commands.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as when the output goes to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ModuleNotFoundError, MemoryError, FloatingPointError) as error:
        _say("error", error)
        return 1
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: object) -> None:
    """Write one line, in which the library's options are spelt as flags."""
    flags = _parser.flag_names()
    line = " ".join(str(message).split())
    for library, flag in _parser.EXAMPLES_AS_FLAGS.items():
        line = line.replace(library, flag)

    def as_flag(match: re.Match[str]) -> str:
        name, value_follows = match.groups()
        return f"--{name.replace('_', '-')}{' ' * bool(value_follows)}" if name in flags else match[0]

    line = re.sub(r"(?<![\w'\"/-])(\w+)=(?=([^\s.,;])?)", as_flag, line)
    print(f"cuewise: {kind}: {_parser.printable(line)}", file=sys.stderr)
