"""From a user's `random_state` to independent seeds, and from a seed to a kernel's stream."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np

from cuewise._core.errors import OptionError, named
from cuewise._core.typing import RandomState, Stream


def repeatable(random_state: Any) -> Any:
    """Give a seed that can be written down. A generator is advanced, so that its next use differs."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(16))
    if random_state is None:
        return secrets.randbits(48)
    return random_state


def seed_sequence(random_state: RandomState) -> np.random.SeedSequence:
    """Check a user's `random_state`, and give a fresh sequence from which to spawn independent seeds."""
    if isinstance(random_state, np.random.SeedSequence):
        # Spawning changes a sequence, and the caller's must give the same result again.
        return np.random.SeedSequence(random_state.entropy, spawn_key=random_state.spawn_key)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return np.random.SeedSequence(repeatable(random_state))
    if random_state is None:
        return np.random.SeedSequence()
    if isinstance(random_state, Integral) and random_state >= 0:
        return np.random.SeedSequence(int(random_state))
    raise OptionError(
        named("random_state"),
        f" must be None, a non-negative integer, or a NumPy Generator or RandomState; got {random_state!r}.",
    )


def generator(random_state: RandomState) -> np.random.Generator:
    """Give a NumPy generator that shares no state with the user's."""
    return np.random.default_rng(seed_sequence(random_state))


def stream(random_state: RandomState) -> Stream:
    """Give the state of a compiled generator, which kernels advance in place."""
    state = seed_sequence(random_state).generate_state(16, np.uint64)
    return state.astype(np.uint64, copy=False)
