"""The `cuewise` command. Nothing here imports the scientific stack until the arguments are known to be good."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from cuewise._core.errors import Message
from cuewise.cli import _parser

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    options = vars(_parser.build().parse_args(arguments))
    say = partial(_say, options["command"], set())
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-ups run
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: say("warning", message)
            from cuewise.cli import _commands

            _commands.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as when the output goes to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ModuleNotFoundError, MemoryError, FloatingPointError) as error:
        say("error", error)
        return 1
    except KeyboardInterrupt:
        say("error", "Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _say(command: str, said: set[str], kind: str, problem: BaseException | str) -> None:
    """Write one line, in which the library's options are spelt as flags, unless it has been `said`."""
    text = problem.args[0] if isinstance(problem, BaseException) and problem.args else problem
    line = text.spelt(partial(_parser.as_flag, command)) if isinstance(text, Message) else str(problem)
    if kind == "error" or line not in said:
        print(f"cuewise: {kind}: {_parser.printable(' '.join(line.split()))}", file=sys.stderr)
    said.add(line)
