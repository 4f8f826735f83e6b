"""A noisy value that falls between cutpoints, with lapses: its probabilities, their derivatives, and its mode.

    P(response k) = lapse / K + (1 − lapse) · [F(z[k]) − F(z[k − 1])],    where z = (cutpoint − location) / scale.

A *cell* is the trials that share a location and a scale, and `counts` are [cell, response]. Any leading axes of θ, the
counts or the lapse rate are a batch of fits, which are made together.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from cuewise._core.typing import Floats
from cuewise._ext.predict import between_cutpoints

TINY = 1e-200
_NUDGE = 1e-6
_MOST_STEPS = 100
_MOST_HALVINGS = 25
# A search ends when a further step promises less than this in log posterior. Along a grid, a rough one will do.
SETTLED, ROUGHLY_SETTLED = 1e-6, 1e-2


class Parts(NamedTuple):
    cutpoints: Floats  # [..., cutpoint]
    location: Floats  # [..., cell]
    scale: Floats  # [..., cell], or with one entry for all the cells

    @property
    def z(self) -> Floats:
        """The cutpoints in standard units, as [..., cell, cutpoint]."""
        return (self.cutpoints[..., None, :] - self.location[..., None]) / self.scale[..., None]


class Expansion(NamedTuple):
    """The responses' probabilities, to first order in some parameters."""

    p: Floats  # [..., cell, response]
    slopes: Floats  # [..., parameter, cell, response]

    def score(self, counts: Floats) -> Floats:
        """Give the gradient of the log likelihood."""
        return (_flat(self.slopes) @ _flat(counts / self.p)[..., None])[..., 0]

    def information(self, trials: Floats) -> Floats:
        """Give Fisher's information in these trials, [..., cell]."""
        slopes = _flat(self.slopes)
        precision = _flat(trials[..., None] / self.p)
        return (slopes * precision[..., None, :]) @ slopes.mT


class Mode(NamedTuple):
    theta: Floats
    log_posterior: Floats
    precision: Floats  # Fisher's information, with the prior's


class OrderedModel(ABC):
    """A subclass says how θ gives the `Parts`, and what its prior is."""

    n_responses: int  # K, among which a lapse chooses
    link = "probit"
    is_window = False  # if so, there are two cutpoints, and the responses are "outside" and "between" them

    @abstractmethod
    def parts(self, theta: Floats) -> Parts: ...

    @abstractmethod
    def log_prior(self, theta: Floats) -> Floats: ...

    @abstractmethod
    def prior_slopes(self, theta: Floats) -> tuple[Floats, Floats]:
        """Give the gradient of `log_prior`, and a positive stand-in for the Hessian of its negative."""

    def z_by_parameter(self, theta: Floats) -> Floats:
        """Give the derivatives of z, as [..., parameter, cell, cutpoint]."""
        return _derivatives(lambda points: self.parts(points).z, theta)

    def guesses(self, theta: Floats) -> Floats:
        """Give each response's share of the lapses, as [..., response], or one share for them all."""
        return np.array([1 / self.n_responses])

    def density(self, z: Floats) -> Floats:
        if self.link == "logit":
            return expit(z) * expit(-z)
        return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

    def probabilities(self, theta: Floats, lapse: Any) -> Floats:
        """Give P, as [..., cell, response]."""
        edges = _between_infinities(self.parts(theta).z)
        log_attentive, _, _ = between_cutpoints(self.link, edges[..., :-1], edges[..., 1:])
        attentive = self._by_response(np.exp(log_attentive))
        return _with_lapses(attentive, self.guesses(theta)[..., None, :], np.asarray(lapse)[..., None, None])

    def expansion(self, theta: Floats, lapse: Any) -> Expansion:
        # As a cutpoint rises, probability flows from the class above it to the one below.
        flow = self.density(self.parts(theta).z)[..., None, :, :] * self.z_by_parameter(theta)
        slopes = self._by_response(np.diff(flow, prepend=0, append=0))
        rate = np.asarray(lapse)[..., None, None, None]
        slopes = (1 - rate) * slopes + rate * _derivatives(self.guesses, theta)[..., None, :]
        return Expansion(self.probabilities(theta, lapse), slopes)

    def log_likelihood(self, theta: Floats, counts: Floats, lapse: Any) -> Floats:
        """Only the responses that were given are evaluated, since stimuli that never repeat have one each."""
        cell, response = np.nonzero(counts.reshape(-1, *counts.shape[-2:]).any(axis=0))
        cutpoints, location, scale = self.parts(theta)
        edges, location = _between_infinities(cutpoints), location[..., cell]
        scale = scale if scale.shape[-1] == 1 else scale[..., cell]
        place = np.ones(1, int) if self.is_window else response
        lower, upper = (edges[..., place] - location) / scale, (edges[..., place + 1] - location) / scale
        log_between, _, _ = between_cutpoints(self.link, lower, upper)
        attentive = np.exp(log_between)
        if self.is_window:
            attentive = np.where(response == 1, attentive, -np.expm1(np.minimum(log_between, 0)))
        guesses = self.guesses(theta)
        p = _with_lapses(
            attentive, guesses if guesses.size == 1 else guesses[..., response], np.asarray(lapse)[..., None]
        )
        return np.vecdot(counts[..., cell, response], np.log(p))

    def maximise(self, counts: Floats, lapse: Any, start: Floats, tolerance: float = SETTLED) -> Mode:
        """Find the mode by Fisher's scoring, for one batch axis. A step is halved until it gains."""
        (n_fits,) = np.broadcast_shapes(counts.shape[:-2], np.shape(lapse), start.shape[:-1], (1,))
        theta = np.broadcast_to(start, (n_fits, start.shape[-1])).copy()
        counts, lapse = np.broadcast_to(counts, (n_fits, *counts.shape[-2:])), np.broadcast_to(lapse, n_fits)
        precision = np.empty((*theta.shape, theta.shape[-1]))

        def log_posterior(points: Floats, fits: Any) -> Floats:
            with np.errstate(all="ignore"):  # a step may go wild, and is then not taken
                return self.log_likelihood(points, counts[fits], lapse[fits]) + self.log_prior(points)

        moving = np.arange(n_fits)
        highest = log_posterior(theta, moving)
        for _ in range(_MOST_STEPS):
            expansion = self.expansion(theta[moving], lapse[moving])
            prior_gradient, prior_precision = self.prior_slopes(theta[moving])
            gradient = expansion.score(counts[moving]) + prior_gradient
            precision[moving] = expansion.information(counts[moving].sum(axis=-1)) + prior_precision
            step = np.linalg.solve(precision[moving], gradient[..., None])[..., 0]
            is_moving = np.vecdot(step, gradient) > tolerance
            moving, step = moving[is_moving], step[is_moving]

            trying = moving
            for _ in range(_MOST_HALVINGS):
                if not trying.size:
                    break
                reached = log_posterior(theta[trying] + step, trying)
                gains = reached > highest[trying]
                theta[trying[gains]] += step[gains]
                highest[trying[gains]] = reached[gains]
                trying, step = trying[~gains], step[~gains] / 2
            moving = np.setdiff1d(moving, trying)  # a fit that cannot gain is at its mode, to within rounding
            if not moving.size:
                break
        return Mode(theta, highest, precision)

    def _by_response(self, by_class: Floats) -> Floats:
        if not self.is_window:
            return by_class
        return np.stack([by_class[..., 0] + by_class[..., 2], by_class[..., 1]], axis=-1)


def _with_lapses(attentive: Floats, guesses: Floats, lapse: Floats) -> Floats:
    return lapse * guesses + (1 - lapse) * attentive + TINY


def _derivatives(function: Callable[[Floats], Floats], theta: Floats) -> Floats:
    """Differentiate by central differences. The parameter's axis follows the batch's."""
    nudges = _NUDGE * np.eye(theta.shape[-1])
    return (function(theta[..., None, :] + nudges) - function(theta[..., None, :] - nudges)) / (2 * _NUDGE)


def _between_infinities(cutpoints: Floats) -> Floats:
    infinity = np.full((*cutpoints.shape[:-1], 1), np.inf)
    return np.concatenate([-infinity, cutpoints, infinity], axis=-1)


def _flat(by_cell_and_response: Floats) -> Floats:
    return by_cell_and_response.reshape(*by_cell_and_response.shape[:-2], -1)
