"""One kind of progress bar for every long job."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Literal, Self, TypeAlias, TypeVar

from joblib import Parallel, delayed, parallel

from cuewise._core import checks
from cuewise._core.errors import Option, OptionError

Verbose: TypeAlias = bool | Literal["auto"]

T = TypeVar("T")

QUIET_SECONDS = 1.0


class Progress:
    """A bar that, with "auto", appears only on a terminal or in a notebook, and only once a job proves long."""

    def __init__(self, total: int, description: str, verbose: Verbose) -> None:
        checks.one_of("verbose", verbose, ("auto", True, False))
        self.total = total  # which a job may change as it goes
        self.done = 0
        self._description = description
        self._bar: Any = None
        self._appears_at = time.monotonic()
        if verbose == "auto":
            self._is_wanted = _is_interactive()
            self._appears_at += QUIET_SECONDS
        else:
            self._is_wanted = bool(verbose)

    def update(self, count: int = 1) -> None:
        self.done += count
        if self._bar is not None:
            self._bar.total = self.total
            self._bar.update(count)
        elif self._is_wanted and time.monotonic() >= self._appears_at:
            self._open_bar()

    def _open_bar(self) -> None:
        from tqdm.auto import tqdm  # short jobs never pay for the import

        class Bar(tqdm):
            monitor_interval = 0  # no thread may outlive the job

        self._bar = Bar(total=self.total, initial=self.done, desc=self._description, leave=False)

    def __enter__(self) -> Self:
        self._outer = _current.get()
        _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.set(self._outer)
        if self._bar is not None:
            self._bar.close()


_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


def show_signs_of_life() -> None:
    """Let the present job's bar appear, or its clock move, in the middle of one long item."""
    progress = _current.get()
    if progress is not None:
        progress.update(0)


def tracked(items: Sequence[T], description: str) -> Iterator[T]:
    """Go through the items of a job that has no `verbose` option, with a bar if it proves long."""
    with Progress(len(items), description, "auto") as progress:
        for item in items:
            yield item
            progress.update()


def run_jobs(function: Callable[..., T], jobs: Iterable[tuple], n_jobs: int | None) -> Iterable[T]:
    """Call a pure function with each job's arguments, through joblib.

    Results come in order and, where the backend allows, as they finish.
    """
    if n_jobs is not None and checks.whole("n_jobs", n_jobs, low=-1000, high=1000) == 0:
        raise OptionError(
            Option("n_jobs", 0), " would do nothing. Leave it out for one worker, or use -1 for one per core."
        )
    backend, _ = parallel.get_active_backend()
    return_as = "generator" if backend.supports_return_generator else "list"
    calls = (delayed(function)(*job) for job in jobs)
    return Parallel(n_jobs, return_as=return_as)(calls)


def _is_interactive() -> bool:
    is_notebook = "ipykernel" in sys.modules
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())
