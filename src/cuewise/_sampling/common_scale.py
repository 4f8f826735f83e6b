"""A posterior whose weights share one sampled scale τ, and are few enough for a dense metric over all of θ.

`Hierarchy` gives the weights a diagonal metric, and searches during the warm-up for a map from θ to the model's
parameters x under which that is enough. Here the metric takes up whatever is linear, so the map has only to follow the
weights' posterior SDs as τ changes. Laplace's method at two values of τ shows how they do. Only the sampler's speed
depends on that.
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
_LEAST_UNIT = 0.1  # of the map from τ's parameter to τ, relative to the first value of τ
_NUDGE = 0.02  # of τ's parameter, for a central difference of rough gradients
_LEAST_PRECISION = 0.3  # of that parameter's marginal posterior


class _AtScale(Target):
    """The posterior of x at one τ, which gives the entries these prior precisions."""

    def __init__(self, model: Target, precisions: Floats) -> None:
        self._model = model
        self._precisions = precisions
        self.size = model.size

    def energy(self, theta: Floats, gradient_out: Floats | None = None) -> Floats:
        prior_gradient = self._precisions[:, None] * theta
        prior_energy = np.sum(prior_gradient * theta, axis=0) / 2
        energy = self._model.energy(theta, gradient_out) + prior_energy
        if gradient_out is not None:
            gradient_out += prior_gradient
        return energy

    def curvature(self, theta: Floats) -> Floats:
        return self._model.curvature(theta) + np.diag(self._precisions)


class CommonScale(Target):
    """The joint posterior of a model's parameters x and of the prior SD τ that its weights share.

    `model` is the density of x without the weights' prior, and its first `n_growing` entries may grow with τ. `tau` is
    a first guess. θ holds the free entries of x, which are not weights, then τ's parameter, then a standardised value u
    for each weight. `start` is a Gaussian near the posterior of θ.
    """

    density: HierarchyDensity

    def __init__(self, model: Target, weights: Family, n_growing: int, tau: float) -> None:
        layout = Places(model.size, [weights])
        shrunk = weights.entries.ravel()
        self._model = model
        self._free = layout.free_entries
        self._shrunk = shrunk
        self.watched = np.arange(layout.n_head)

        at_tau = self._laplace(tau, model.starts()[0])
        at_wider_tau = self._laplace(_WIDER * tau, at_tau.centre)
        sd = np.linalg.norm(at_tau.factor[shrunk], axis=1)
        wider_sd = np.linalg.norm(at_wider_tau.factor[shrunk], axis=1)
        likelihood_precision = np.maximum(sd**-2 - tau**-2, 0)

        # With this knee, the logarithm of the growth factor rises at that rate with log τ, at the first guess.
        rate = _rate_of_growth(likelihood_precision, wider_sd, tau)
        knee = tau * np.sqrt(1 / rate - 1)
        self._growth = Growth(knee, n_growing, n_free=n_growing - shrunk.size)
        growth_factors = self._growth.factors(np.array([tau]), model.size)[0]

        # The approximate likelihood is that of the weights before they have grown.
        self._precision = likelihood_precision * growth_factors[shrunk] ** 2
        pull = growth_factors[shrunk] * at_tau.centre[shrunk] / sd**2
        no_coupling = sparse.csr_array((shrunk.size, model.size))
        approximation = GaussianApproximation(self._precision, pull, no_coupling)

        # This is about the least τ that the data can tell from zero.
        least_visible = (weights.prior**-2 + np.sqrt(likelihood_precision @ likelihood_precision / 2)) ** -0.5
        unit = np.clip(least_visible, _LEAST_UNIT * tau, tau)
        super().__init__(HierarchyDensity(model.density, layout, unit, approximation, None, self._growth))

        ungrown = at_tau.centre / growth_factors
        head = np.append(ungrown[self._free], position_of_sd(tau / unit))
        self.start = self._gaussian_at(head, at_tau.centre)

    def _laplace(self, tau: float, start: Floats) -> Gaussian:
        """Give the Gaussian at the mode of x, for a fixed τ."""
        prior_precisions = np.zeros(self._model.size)
        prior_precisions[self._shrunk] = 1 / tau**2
        return maximise(_AtScale(self._model, prior_precisions), start, tolerance=1).gaussian

    def _gaussian_at(self, head: Floats, x: Floats) -> Gaussian:
        """Give the Gaussian at the θ that begins with `head`, and whose u's give the weights in `x`."""
        theta = np.zeros((1, self.size))
        theta[0, : head.size] = head
        self.density.convert(theta, x[None].copy(), np.empty((1, 1)), is_inverse=True)
        return Gaussian(theta[0], inverse_root(self.typical_curvature(theta)))

    def natural(self, theta: Floats) -> tuple[Floats, Floats]:
        """Give x as [draw, entry] and τ as [draw, 1], for draws of θ."""
        x = np.empty((len(theta), self._model.size))
        tau = np.empty((len(theta), 1))
        self.density.convert(theta, x, tau)
        return x, tau

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        return self._model.assisted(workers)

    def lighten(self, draws: Floats | None) -> bool:
        if draws is None:
            return self._model.lighten(None)
        x, _ = self.natural(draws)
        return self._model.lighten(x)

    def typical_curvature(self, draws: Floats) -> Floats:
        """Give the mean Hessian over draws of θ: the model's own, bordered by a row and a column for τ's parameter."""
        tau_at = self._free.size
        given_tau = self._curvature_given_tau(draws)
        tau_row = self._curvature_along(tau_at, draws)
        cross_terms = np.delete(tau_row, tau_at)

        # The marginal precision of τ's parameter is its diagonal entry less this, and has to be positive.
        explained = np.square(cross_terms @ inverse_root(given_tau)).sum()
        tau_row[tau_at] = max(tau_row[tau_at], explained + _LEAST_PRECISION)
        with_tau_column = np.insert(given_tau, tau_at, cross_terms, axis=1)
        return np.insert(with_tau_column, tau_at, tau_row, axis=0)

    def _curvature_along(self, entry: int, draws: Floats) -> Floats:
        """Give one row of the mean Hessian, by central differences of the gradient."""
        nudged = draws.repeat(CHAINS, axis=0)
        nudged[:, entry] += np.resize([_NUDGE, -_NUDGE], len(nudged))
        gradients = self.gradients(nudged)
        above, below = gradients[::2], gradients[1::2]
        return np.mean(above - below, axis=0) / (2 * _NUDGE)

    def _curvature_given_tau(self, draws: Floats) -> Floats:
        """Give the mean Hessian of the other entries of θ. At any τ, the map only shifts and stretches each of them."""
        x, tau = self.natural(draws)
        stretch = self._growth.factors(tau[:, 0], x.shape[1])
        # This is the prior's share of each weight's posterior precision. Before it grows, a weight's scale is smaller.
        prior_share = 1 / (1 + self._precision * (tau / stretch[:, self._shrunk]) ** 2)
        stretch[:, self._shrunk] = tau * np.sqrt(prior_share)

        mean_stretch = stretch.mean(axis=0)
        of_model = np.outer(mean_stretch, mean_stretch) * self._model.typical_curvature(x)
        of_prior = np.pad(prior_share.mean(axis=0), (self._free.size, 0))
        order = np.concatenate([self._free, self._shrunk])
        return of_model[np.ix_(order, order)] + np.diag(of_prior)


def _rate_of_growth(likelihood_precision: Floats, wider_sd: Floats, tau: float) -> float:
    """Say how the weights' posterior SDs widen with τ, from 0 for a Gaussian likelihood to 1 for separable data.

    `wider_sd` holds those SDs at the second value of τ.
    """
    if_gaussian = (likelihood_precision + (_WIDER * tau) ** -2) ** -0.5
    if_separable = _WIDER * (likelihood_precision + tau**-2) ** -0.5
    found_excess = np.log(wider_sd / if_gaussian).sum()
    separable_excess = np.log(if_separable / if_gaussian).sum()
    rate = found_excess / (separable_excess + 1e-9)
    return float(np.clip(rate, *_GROWTH_RANGE))
