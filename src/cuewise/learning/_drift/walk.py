"""One observer's weights as a random walk, given the SDs of its steps.

On each trial the probability of the positive response is expit(x · w) but for any lapses. Between trials w takes
Gaussian steps. A compiled Kalman smoother finds the most probable path of w, and Laplace's approximation about that
path gives the evidence. The smoother serves CHAINS sets of step SDs in one pass.

All weights and SDs here are per SD of their feature.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from cuewise._core.lapses import Asymptotes
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext import drift
from cuewise._ext.density import CHAINS
from cuewise._ext.memory import aligned_zeros

# There is a step into every trial, and a further one into a new session, a named change, or a trial that is suspected
# of a jump. Where several fall on one trial, their variances add. A set of step SDs is [step, weight].
STEPS = ("trial", "session", "change", "suspect")
TRIAL, SESSION, CHANGE, SUSPECT = range(len(STEPS))
FIRST_SD = 16.0  # of the prior on the first trial's weights
_TOLERANCE = 0.01  # on the last Newton step, whose own error is about its square

# The smoother knows a trial only by its kind, which says what steps lead into it. This table is [kind, step].
_TAKES = np.array(
    [
        [0, 0, 0, 0],  # the first trial
        [1, 0, 0, 0],  # an ordinary trial
        [1, 1, 0, 0],
        [1, 0, 1, 0],
        [1, 1, 1, 0],
        [1, 0, 0, 1],
        [1, 1, 0, 1],
        [1, 0, 1, 1],
        [1, 1, 1, 1],
    ]
)
_FIRST, _ORDINARY = 0, 1
_ADDS_TO_KIND = {SESSION: 1, CHANGE: 2, SUSPECT: 4}


class Moments(NamedTuple):
    """Moments of the weights, as weighted sums over sets of step SDs."""

    by_trial: Floats  # [3, trial, weight]: the mode, its square plus the variance, and the mean less the mode
    knots: Ints  # the trials that have `products`
    products: Floats  # [knot, weight, weight]: the product of two modes, plus the covariance


class RandomWalk:
    """One observer's trials, ready to be smoothed under any step SDs.

    `x` is [trial, weight]. `sign` is each response as 1 or −1, or 0 for a missed trial. `starts` is [2, trial], and
    marks the trials that open a session and those that open a named change. `first_sd` is the prior SD of each weight
    on the first trial. `on_progress` is called after each pass of the smoother.
    """

    def __init__(
        self, x: Floats, sign: Floats, starts: Bools, first_sd: Floats, on_progress: Callable[[], None]
    ) -> None:
        self.n_trials, self.n_weights = x.shape
        self.x, self.sign = x, sign
        self.lapse, self.lapse_bias = 0.0, 0.5
        self._first_sd = first_sd
        self._on_progress = on_progress

        is_new_session, is_change = starts
        self.kind = np.full(self.n_trials, _ORDINARY, np.uint8)
        self.kind[is_new_session] += _ADDS_TO_KIND[SESSION]
        self.kind[is_change] += _ADDS_TO_KIND[CHANGE]
        self.kind[0] = _FIRST

        # The smoother reads the kinds and the variances at each call, so they must be changed in place.
        self._variance = np.zeros((drift.N_KINDS, self.n_weights, CHAINS))
        state = aligned_zeros(drift.state_size(self.n_trials, self.n_weights), float)
        self._smoother = drift.Smoother(np.ascontiguousarray(x), sign, self.kind, self._variance, state)
        self._slopes = np.empty((2, *self._variance.shape))
        self._start = np.zeros(self.n_trials)  # the linear predictors from which the search for a path starts

    def takes(self, step: int) -> Bools:
        """Mark the trials that this step leads into."""
        return _TAKES[self.kind, step] == 1

    def suspect(self, trials: list[int]) -> None:
        """Allow the SUSPECT step into these trials alone."""
        self.kind[self.takes(SUSPECT)] -= _ADDS_TO_KIND[SUSPECT]
        self.kind[trials] += _ADDS_TO_KIND[SUSPECT]

    def set_lapse(self, lapse: float, lapse_bias: float = 0.5) -> None:
        self.lapse, self.lapse_bias = lapse, lapse_bias
        self._smoother.set_lapse(lapse, lapse_bias)

    def log_likelihood(self, log_odds: Floats) -> Floats:
        """Give that of each trial's response, from an attentive observer's log odds."""
        share_of_guesses = np.where(self.sign < 0, 1 - self.lapse_bias, self.lapse_bias)
        return Asymptotes(0.0, share_of_guesses, 1.0).log_probability(log_expit(self.sign * log_odds), self.lapse)

    def moments(self, sds: Floats) -> Moments:
        """Give those of the weights under one set of SDs, at no knots."""
        moments = self.no_moments(np.empty(0, np.intp))
        self.evidence(sds[None])
        self.add_moments(np.ones(1), moments)
        return moments

    def evidence(self, sds: Floats) -> Floats:
        """Give the log evidence for each set in `sds`, which is [set, step, weight].

        The smoother keeps the paths of its last CHAINS sets, for one call of `slopes` or `add_moments`.
        """
        n_passes = math.ceil(len(sds) / CHAINS)
        log_evidence = np.empty((n_passes, CHAINS))
        for index in range(n_passes):
            self._set_variances(sds[CHAINS * index : CHAINS * (index + 1)])
            self._smoother.modes(self._start, _TOLERANCE, log_evidence[index])
            self._on_progress()
        if not np.isfinite(log_evidence).all():
            raise FloatingPointError("the search for the most probable weights did not converge")
        return log_evidence.ravel()[: len(sds)]

    def slopes(self, which: int, jumps: Floats | None = None) -> Floats:
        """Differentiate the log evidence of one of the last sets by the variance of each step.

        Give [2, step, weight]: the derivatives, and the information summed over the trials that take the step. Later
        searches start from this set's path. If `jumps` is given, [2, trial, weight], the score and the information of a
        jump into each trial are added to it.
        """
        only_this_set = np.eye(CHAINS)[which]
        self._start[:] = 0  # the smoother adds the path's linear predictors to it
        self._smoother.spread(only_this_set, self._slopes, self._start, jumps)
        by_kind = self._slopes[..., which]  # [2, kind, weight]
        return _TAKES.T @ by_kind

    def no_moments(self, knots: Ints) -> Moments:
        """Give sums of zero, for `add_moments` to add to."""
        by_trial = np.zeros((3, self.n_trials, self.n_weights))
        products = np.zeros((knots.size, self.n_weights, self.n_weights))
        return Moments(by_trial, knots, products)

    def add_moments(self, shares: Floats, into: Moments) -> None:
        """Add the moments under each of the last sets, multiplied by that set's share."""
        shares = np.pad(shares, (0, CHAINS - shares.size))
        unwanted_predictors = np.zeros(self.n_trials)
        self._smoother.spread(shares, self._slopes, unwanted_predictors, None, into.by_trial, into.knots, into.products)

    def forecast(self, sds: Floats) -> Floats:
        """Give each trial's log odds from the earlier trials alone, as [set, trial], for up to CHAINS sets."""
        # A filter never revises its first guesses, so it starts from a narrower prior that keeps them moderate.
        self._set_variances(sds, first_scale=1 / FIRST_SD)
        log_odds = np.empty((self.n_trials, CHAINS))
        self._smoother.forecast(log_odds)
        return log_odds.T[: len(sds)]

    def _set_variances(self, sds: Floats, first_scale: float = 1.0) -> None:
        """Give the smoother the variance of each kind of trial. Fewer sets than CHAINS are repeated to fill it."""
        step_variances = sds[np.arange(CHAINS) % len(sds)] ** 2
        # The indices are the kind, the step, the set and the weight.
        self._variance[:] = np.einsum("ks,csw->kwc", _TAKES, step_variances)
        self._variance[_FIRST] = (first_scale * self._first_sd[:, None]) ** 2
