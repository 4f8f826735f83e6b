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
    """The state of a limit on BLAS threads that holds for the whole process.

    Fits in several threads may overlap, so its users are counted, and only the last to finish lifts it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.counts_before: list[int] = []

    def forget_other_threads(self) -> None:
        """Start afresh in a forked child, which has none of the threads that held the limit or the lock."""
        if self.n_users:
            _set_threads(_libraries(per_thread=False), self.counts_before)
        self.lock = threading.Lock()
        self.n_users = 0


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.forget_other_threads)


@cache
def _libraries(*, per_thread: bool) -> list[Any]:
    """Give the BLAS libraries whose limit holds for one thread, or else those whose limit holds for the process."""
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if _is_limited_per_thread(library) == per_thread]


def _is_limited_per_thread(library: Any) -> bool:
    """threadpoolctl limits MKL, and any BLAS that runs on OpenMP, for the calling thread alone."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set_threads(libraries: list[Any], counts: Iterable[int]) -> list[int]:
    """Set each library's number of threads, and give the numbers that they had."""
    counts_before = [library.num_threads for library in libraries]
    for library, count in zip(libraries, counts, strict=False):
        _release(library)
        library.set_num_threads(count)
        _release(library)
    return counts_before


def _release(library: Any) -> None:
    """threadpoolctl ignores all threads but the one that last set OpenBLAS, and ours may be another."""
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread(force=True)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread within the block."""
    own_libraries = _libraries(per_thread=True)
    shared_libraries = _libraries(per_thread=False)
    with _shared.lock:
        own_counts_before = _set_threads(own_libraries, repeat(1))
        if _shared.n_users == 0:
            _shared.counts_before = _set_threads(shared_libraries, repeat(1))
        _shared.n_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _set_threads(own_libraries, own_counts_before)
            _shared.n_users -= 1
            if _shared.n_users == 0:
                _set_threads(shared_libraries, _shared.counts_before)


def _thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, where -1 is every core and -2 all but one. Give no more than the cores."""
    if n_jobs is None:
        return 1
    wanted = checks.whole("n_jobs", n_jobs, low=-(10**6), high=10**6)
    if wanted == 0:
        raise OptionError(
            Option("n_jobs", 0), " would do nothing. Leave it out for one thread, or use -1 for one per core."
        )
    if wanted == 1:
        return 1
    n_cores = cpu_count()
    if wanted < 0:
        wanted = n_cores + 1 + wanted
    return max(1, min(n_cores, wanted))


class Workers:
    """A pool for `n_jobs` threads, in scikit-learn's sense. No thread outlives the `with` block.

    `on_progress` is called after each item, so that a long set-up shows on the progress bar.
    """

    def __init__(self, n_jobs: int | None, on_progress: Callable[[], None] = lambda: None) -> None:
        self.on_progress = on_progress
        self.count = _thread_count(n_jobs)
        self.pool = ThreadPoolExecutor(self.count, thread_name_prefix="cuewise")

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Give results in order, so that sums of them do not depend on the number of threads."""
        results: Iterator[T]
        if self.count == 1:
            results = map(function, items)
        else:
            results = self.pool.map(function, items)
        for result in results:
            self.on_progress()
            yield result

    def run(self, function: Callable[[Any], None], items: Iterable[Any]) -> None:
        """Call a function on every item, and wait for them all."""
        for _ in self.map(function, items):
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.pool.shutdown(cancel_futures=True)
