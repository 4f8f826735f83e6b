"""Threads within a fit. BLAS keeps to one: more are slower on these sizes, and change the rounding of results."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from typing import Any, Self, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from cuewise._core import checks
from cuewise._core.errors import Option, OptionError

T = TypeVar("T")


class _SharedLimit:
    """A limit that is process-wide, so overlapping users are counted and only the last one restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def forget_other_threads(self) -> None:
        if self.users:
            _set(_libraries(per_thread=False), self.before)
        self.lock, self.users = threading.Lock(), 0


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.forget_other_threads)


@cache
def _libraries(*, per_thread: bool) -> list[Any]:
    """threadpoolctl limits MKL, and any BLAS that runs on OpenMP, for the calling thread alone."""
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)

    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set(libraries: list[Any], counts: Iterable[int]) -> list[int]:
    """Set each library's threads, and give what they were."""
    before = [library.num_threads for library in libraries]
    for library, count in zip(libraries, counts, strict=False):
        # threadpoolctl ignores all threads but the one that last set OpenBLAS, and ours may be another.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)
    return before


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    own, shared = _libraries(per_thread=True), _libraries(per_thread=False)
    with _shared.lock:
        before = _set(own, repeat(1))
        if not _shared.users:
            _shared.before = _set(shared, repeat(1))
        _shared.users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _set(own, before)
            _shared.users -= 1
            if not _shared.users:
                _set(shared, _shared.before)


class Workers:
    """A pool for `n_jobs` threads, in scikit-learn's sense. No thread outlives the `with` block.

    `on_progress` is called after each item, so that a long set-up shows on the progress bar.
    """

    def __init__(self, n_jobs: int | None, on_progress: Callable[[], None] = lambda: None) -> None:
        self.on_progress = on_progress
        wanted = 1 if n_jobs is None else checks.whole("n_jobs", n_jobs, low=-(10**6), high=10**6)
        if wanted == 0:
            raise OptionError(
                Option("n_jobs", 0), " would do nothing. Leave it out for one thread, or use -1 for one per core."
            )
        self.count = 1 if wanted == 1 else max(1, min(cpu_count(), wanted if wanted > 0 else cpu_count() + 1 + wanted))
        self.pool = ThreadPoolExecutor(self.count, thread_name_prefix="cuewise")

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Give results in order, so that sums of them do not depend on the number of threads."""
        for result in map(function, items) if self.count == 1 else self.pool.map(function, items):
            self.on_progress()
            yield result

    def run(self, function: Callable[[Any], None], items: Iterable[Any]) -> None:
        for _ in self.map(function, items):
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.shutdown(cancel_futures=True)
