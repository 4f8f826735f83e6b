"""What every sampler is given, and what it gives back."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuewise._core.progress import Progress
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats


class Run(NamedTuple):
    n_chains: int
    n_draws: int  # that each chain keeps
    n_warmup: int | None  # None lets the sampler choose
    thin: int  # iterations for each draw that is kept
    seed: np.random.SeedSequence
    workers: Workers
    progress: Progress


class Draws(NamedTuple):
    theta: Floats  # [chain, draw, parameter]
    stats: dict[str, float]
    per_draw: dict[str, NDArray] | None = None  # each [chain, draw], under the names that ArviZ uses


def blocks(total: int, work_each: float, *, work: float = 2e8, at_least: int = 1) -> Iterator[slice]:
    """Cut `total` iterations into kernel calls of some tens of milliseconds, between which Python gets a turn.

    `work_each` is the cost of one iteration, and `work` that of one call. Both are counted in matrix entries.
    """
    size = int(np.clip(work // work_each, at_least, 4096))
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def keep_thinned(block: Floats, span: slice, thin: int, out: Floats) -> None:
    """Copy the last of every `thin` iterations from `block`, which holds the iterations `span` of a run, into `out`.

    In both arrays, iterations are the second-to-last axis.
    """
    first_kept = (thin - 1 - span.start) % thin
    out[..., span.start // thin : span.stop // thin, :] = block[..., first_kept::thin, :]
