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
    n_draws: int
    n_warmup: int | None
    thin: int
    seed: np.random.SeedSequence
    workers: Workers
    progress: Progress


class Draws(NamedTuple):
    theta: Floats  # [chain, draw, parameter]
    stats: dict[str, float]
    per_draw: dict[str, NDArray] | None = None  # each [chain, draw], under the names that ArviZ uses


def blocks(total: int, work_each: float, *, work: float = 2e8, at_least: int = 1) -> Iterator[slice]:
    """Cut iterations into kernel calls of some tens of milliseconds, between which Python gets a turn."""
    size = int(np.clip(work // work_each, at_least, 4096))
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def keep_thinned(block: Floats, span: slice, thin: int, out: Floats) -> None:
    """Copy those of iterations `span` that thinning keeps. Iterations are the second-to-last axis."""
    out[..., span.start // thin : span.stop // thin, :] = block[..., (thin - 1 - span.start) % thin :: thin, :]
