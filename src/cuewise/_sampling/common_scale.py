"""A posterior whose weights share one sampled scale τ, and are few enough for a dense metric over all of θ.

`Hierarchy` gives the weights a diagonal metric, and searches during the warm-up for a map under which that is enough.
Here the metric takes up whatever is linear, so the map has only to follow the weights' widths as τ changes. Laplace's
method at two values of τ shows how they do. Only the sampler's speed depends on that.
"""

from contextlib import AbstractContextManager

import numpy as np
from scipy import sparse

from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.hierarchy import HierarchyDensity
from cuewise._sampling.approximation import GaussianApproximation
from cuewise._sampling.families import Family, Places, position_of_sd
from cuewise._sampling.gaussian import Gaussian, inverse_root
from cuewise._sampling.growth import Growth
from cuewise._sampling.mode import maximise
from cuewise._sampling.target import Target

MOST_ENTRIES = 1000
_WIDER = 2.0  # the second value of τ over the first
_GROWTH_RANGE = 0.02, 0.9
_LEAST_UNIT = 0.1  # of τ's map, in first values of τ
_NUDGE = 0.02  # of τ's parameter, for a central difference of rough gradients
_LEAST_PRECISION = 0.3  # of that parameter's marginal


class _AtScale(Target):
    """The posterior of x at one τ, which gives the entries these prior precisions."""

    def __init__(self, model: Target, precisions: Floats) -> None:
        self._model, self._precisions, self.size = model, precisions, model.size

    def energy(self, theta: Floats, gradient_out: Floats | None = None) -> Floats:
        pull = self._precisions[:, None] * theta
        energy = self._model.energy(theta, gradient_out) + np.sum(pull * theta, axis=0) / 2
        if gradient_out is not None:
            gradient_out += pull
        return energy

    def curvature(self, theta: Floats) -> Floats:
        return self._model.curvature(theta) + np.diag(self._precisions)


class CommonScale(Target):
    """`model` is the density of x without the weights' prior, and its first `n_growing` entries may grow with τ.

    `tau` is a first guess. θ holds the other entries of x, then τ's parameter, then a u for each weight.
    """

    density: HierarchyDensity

    def __init__(self, model: Target, weights: Family, n_growing: int, tau: float) -> None:
        self._model, layout, shrunk = model, Places(model.size, [weights]), weights.entries.ravel()
        self._free, self._shrunk = layout.free[0], shrunk
        self.watched = np.arange(layout.n_head)

        is_shrunk = np.isin(np.arange(model.size), shrunk)
        near = maximise(_AtScale(model, is_shrunk / tau**2), model.starts()[0], 1).gaussian
        far = maximise(_AtScale(model, is_shrunk / (_WIDER * tau) ** 2), near.centre, 1).gaussian
        sd, far_sd = (np.linalg.norm(mode.factor[shrunk], axis=1) for mode in (near, far))
        told = np.maximum(sd**-2 - tau**-2, 0)  # the likelihood's precision

        rate = _rate_of_growth(told, far_sd, tau)
        self._growth = Growth(tau * np.sqrt(1 / rate - 1), n_growing, n_growing - shrunk.size)
        factors = self._growth.factors(np.array([tau]), model.size)[0]
        self._precision = told * factors[shrunk] ** 2
        pull = factors[shrunk] * near.centre[shrunk] / sd**2
        approximation = GaussianApproximation(self._precision, pull, sparse.csr_array((shrunk.size, model.size)))
        least_seen = (weights.prior**-2 + np.sqrt(told @ told / 2)) ** -0.5  # the τ that the data can tell from zero
        unit = np.clip(least_seen, _LEAST_UNIT * tau, tau)
        super().__init__(HierarchyDensity(model.density, layout, unit, approximation, None, self._growth))

        theta = np.zeros((1, self.size))
        theta[0, : layout.n_head] = np.append((near.centre / factors)[self._free], position_of_sd(tau / unit))
        self.density.convert(theta, near.centre[None].copy(), np.empty((1, 1)), True)
        self.start = Gaussian(theta[0], inverse_root(self.typical_curvature(theta)))

    def natural(self, theta: Floats) -> tuple[Floats, Floats]:
        """Give each draw's x, and its τ as a column."""
        x, tau = np.empty((len(theta), self._model.size)), np.empty((len(theta), 1))
        self.density.convert(theta, x, tau)
        return x, tau

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        return self._model.assisted(workers)

    def lighten(self, draws: Floats | None) -> bool:
        return self._model.lighten(None if draws is None else self.natural(draws)[0])

    def typical_curvature(self, draws: Floats) -> Floats:
        at, given_tau = self._free.size, self._curvature_given_tau(draws)
        nudged = draws.repeat(CHAINS, axis=0)
        nudged[:, at] += np.resize([_NUDGE, -_NUDGE], len(nudged))
        gradients = self.gradients(nudged)
        row = np.mean(gradients[::2] - gradients[1::2], axis=0) / (2 * _NUDGE)
        crossed = np.delete(row, at)
        explained = np.square(crossed @ inverse_root(given_tau)).sum()
        row[at] = max(row[at], explained + _LEAST_PRECISION)
        return np.insert(np.insert(given_tau, at, crossed, axis=1), at, row, axis=0)

    def _curvature_given_tau(self, draws: Floats) -> Floats:
        """At any τ, the map only shifts and stretches each entry."""
        x, tau = self.natural(draws)
        stretch = self._growth.factors(tau[:, 0], x.shape[1])
        prior_share = 1 / (1 + self._precision * (tau / stretch[:, self._shrunk]) ** 2)
        stretch[:, self._shrunk] = tau * np.sqrt(prior_share)
        typical, order = stretch.mean(axis=0), np.concatenate([self._free, self._shrunk])
        of_model = np.outer(typical, typical) * self._model.typical_curvature(x)
        return of_model[np.ix_(order, order)] + np.diag(np.pad(prior_share.mean(axis=0), (self._free.size, 0)))


def _rate_of_growth(told: Floats, far_sd: Floats, tau: float) -> float:
    """Place the weights' widening between a Gaussian likelihood's, at 0, and that of separable data, at 1."""
    if_gaussian = (told + (_WIDER * tau) ** -2) ** -0.5
    if_separable = _WIDER * (told + tau**-2) ** -0.5
    rate = np.log(far_sd / if_gaussian).sum() / (np.log(if_separable / if_gaussian).sum() + 1e-9)
    return float(np.clip(rate, *_GROWTH_RANGE))
