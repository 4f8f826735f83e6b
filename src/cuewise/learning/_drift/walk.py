"""One observer's trials under the random walk, for any step SDs. Everything here is per SD of each feature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext import drift
from cuewise._ext.density import CHAINS
from cuewise._ext.memory import aligned_zeros

# A set of step SDs is [step, weight]. Where several steps fall on one trial, their variances add.
STEPS = ("trial", "session", "change", "suspect")
TRIAL, SESSION, CHANGE, SUSPECT = range(4)
FIRST_SD = 16.0
_TAKES = np.array([[0, 0, 0, 0]] + [[1, kind & 1, kind >> 1 & 1, kind >> 2] for kind in range(drift.N_KINDS - 1)])
_TOLERANCE = 0.01  # on the last Newton step, whose own error is about its square


class Moments(NamedTuple):
    """Weighted sums over settings of the step SDs."""

    by_trial: Floats  # [mode, its square plus the variance, mean less mode; trial; weight]
    knots: Ints
    products: Floats  # [knot, weight, weight]


class RandomWalk:
    """`sign` is 1, −1, or 0 for a missed trial. `starts` marks the trials that open a session, and a named change."""

    def __init__(
        self, x: Floats, sign: Floats, starts: Bools, first_sd: Floats, on_progress: Callable[[], None]
    ) -> None:
        self.n_trials, self.n_weights = x.shape
        self.kind = (1 + starts[0] + 2 * starts[1]).astype(np.uint8)
        self.kind[0] = 0
        self._first_sd, self._pulse = first_sd, on_progress
        self._variance = np.zeros((drift.N_KINDS, self.n_weights, CHAINS))
        state = aligned_zeros(drift.state_size(*x.shape), float)
        self._smoother = drift.Smoother(np.ascontiguousarray(x), sign, self.kind, self._variance, state)
        self._slopes, self._predictor = np.empty((2, *self._variance.shape)), np.zeros(self.n_trials)

    def takes(self, step: int) -> Bools:
        return _TAKES[self.kind, step] == 1

    def suspect(self, trial: int | None) -> None:
        """Allow the last kind of step into one trial, or into none."""
        self.kind[self.kind > 4] -= 4
        if trial is not None:
            self.kind[trial] += 4

    def _set(self, sds: Floats, first_scale: float = 1.0) -> None:
        squares = sds[np.arange(CHAINS) % len(sds)] ** 2
        self._variance[:] = np.einsum("ks,csw->kwc", _TAKES, squares)
        self._variance[0] = (first_scale * self._first_sd[:, None]) ** 2

    def evidence(self, sds: Floats) -> Floats:
        """Give the log evidence for each set of SDs. What follows can ask about the last four."""
        found = np.empty((-(-len(sds) // CHAINS), CHAINS))
        for index, out in enumerate(found):
            self._set(sds[CHAINS * index : CHAINS * (index + 1)])
            self._smoother.modes(self._predictor, _TOLERANCE, out)
            self._pulse()
        if not np.isfinite(found).all():
            raise FloatingPointError("the search for the most probable weights did not converge")
        return found.ravel()[: len(sds)]

    def slopes(self, which: int, jumps: Floats | None = None) -> Floats:
        """Give one set's derivatives of the evidence by each step's variance, and its summed information.

        Later searches start from its mode. `jumps` receives the score and the information of a jump into each trial.
        """
        self._predictor[:] = 0
        self._smoother.spread(np.eye(CHAINS)[which], self._slopes, self._predictor, jumps)
        return _TAKES.T @ self._slopes[..., which]

    def no_moments(self, knots: Ints) -> Moments:
        size = self.n_weights
        return Moments(np.zeros((3, self.n_trials, size)), knots, np.zeros((knots.size, size, size)))

    def add_moments(self, shares: Floats, into: Moments) -> None:
        shares = np.pad(shares, (0, CHAINS - shares.size))
        self._smoother.spread(shares, self._slopes, np.zeros(self.n_trials), None, *into)

    def forecast(self, sds: Floats) -> Floats:
        """Give each trial's log odds from the earlier trials, as [set, trial]."""
        self._set(sds, 1 / FIRST_SD)  # a filter never revises its first guesses, so they must not be wild
        self._smoother.forecast(log_odds := np.empty((self.n_trials, CHAINS)))
        return log_odds.T[: len(sds)]
