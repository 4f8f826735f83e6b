"""A posterior with sampled scales, in coordinates that have no funnel.

Effects and their SD form a funnel: the smaller the SD, the narrower the effects' posterior. So the sampler's θ holds
each effect as a value u, standardised by a Gaussian approximation to its posterior given the scales. This module finds
that approximation, first near the mode and then from the warm-up's draws. Only the sampler's speed depends on it.

`_ext/simd/sampling/transport.h` has the map from θ to the model's own parameters x, and `Places` has their layout.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cuewise._core.threads import Workers
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext.density import CHAINS
from cuewise._ext.hierarchy import HierarchyDensity
from cuewise._sampling import spread
from cuewise._sampling.approximation import FamilyPrior, GaussianApproximation, eliminate
from cuewise._sampling.families import Family, Places, position_of_sd
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.growth import Growth
from cuewise._sampling.mode import maximise
from cuewise._sampling.target import HeadMarginal, Target

# The likelihood is expanded and the posterior maximised in turn, until the mode moves by few SDs. From a poor expansion
# chains stick.
_MOST_EXPANSIONS = 7
_SETTLED_SDS = 3
_TEMPERINGS = (1.0, 0.3, 0.0)  # the powers of the approximation that are tried, where the likelihood may be scale-free
# In medians of the scale. The first changes little, but serves a long tail that the warm-up may not have seen.
_KNEES_OF_GROWTH = (3.0, 0.7)
_GRADIENT_DRAWS = 128
_CURVATURE_DRAWS = 8


class _Map(NamedTuple):
    """A candidate for the map from θ to x."""

    approximation: GaussianApproximation
    growth: Growth | None


class Hierarchy(Target):
    """The joint posterior of a model's parameters x and of its families' scales.

    `model` is the density of x without the families' priors. `hessian` takes draws of x, and gives the mean curvature
    of the model's energy over them as a sparse matrix, of which only the effects' rows are read. The last `n_loose`
    free entries get a diagonal metric. The first `n_growing` entries of x may all grow with the first family's scale.
    """

    density: HierarchyDensity
    is_adjustable = True
    _start: Floats  # the head of θ, near its mode
    _unit: Floats  # of each SD, in the map from its parameter
    _spread: spread.Spread | None = None
    _growth: Growth | None = None

    def __init__(
        self,
        model: Target,
        hessian: Callable[[Floats], Any],
        families: Sequence[Family],
        n_loose: int = 0,
        n_growing: int = 0,
    ) -> None:
        self.model = model
        self._hessian = hessian
        self._n_loose = n_loose
        self._n_growing = n_growing
        self._term_orders = [np.arange(family.n_terms) for family in families]
        self._lay_out(families)

        # A correlation with a term that hardly varies is poorly known, and would unsettle every term that came after.
        _, scales = self.natural(self._theta_at_start())
        orders = [family.largest_first(roots[0]) for family, roots in zip(families, self._roots(scales), strict=True)]
        is_out_of_order = any(np.any(np.diff(order) < 0) for order in orders)
        if is_out_of_order:
            self._term_orders = orders
            self._lay_out([family.reordered(order) for family, order in zip(families, orders, strict=True)])

    def natural(self, theta: Floats, *, with_local: bool = False) -> tuple[Floats, Floats]:
        """Give x as [draw, entry] and the scales as [draw, slot], for draws of θ.

        A horseshoe's local scales are left out unless `with_local` is set.
        """
        n_slots = self.layout.n_head_slots
        if with_local:
            n_slots += self.layout.n_local
        x = np.empty((len(theta), self.model.size))
        scales = np.empty((len(theta), n_slots))
        self.density.convert(theta, x, scales)
        return x, scales

    def roots(self, scales: Floats) -> list[Floats]:
        """Give a root of each family's covariance, [draw, term, term], with its terms in the order that was given."""
        pairs = zip(self._roots(scales), self._term_orders, strict=True)
        return [roots[:, np.argsort(order)] for roots, order in pairs]

    def _roots(self, scales: Floats) -> list[Floats]:
        """Give each family's Cholesky factors, with its terms in the order in which they are sampled."""
        return [family.roots(scales[:, own]) for family, own in zip(self.families, self.layout.slots, strict=True)]

    def head(self) -> Target:
        return HeadMarginal(self, self._start, self._tails)

    def head_mode(self) -> Gaussian:
        """Give Laplace's approximation to the posterior of the head of θ, for the model in its present state."""
        self._settle(self._theta_at_start())
        return maximise(self.head(), self._start, tolerance=0.3).gaussian

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        return self.model.assisted(workers)

    def lighten(self, draws: Floats | None) -> bool:
        if draws is None:
            return self.model.lighten(None)
        x, _ = self.natural(draws)
        return self.model.lighten(x)

    # The first map, from the mode.

    def _lay_out(self, families: Sequence[Family]) -> None:
        """Place these families in θ, and fit the map near the mode."""
        layout = Places(self.model.size, families, self._n_loose)
        self.families = families
        self.layout = layout
        self.watched = np.r_[: layout.n_head, layout.local_at : layout.size]
        self._order = np.concatenate([layout.free_entries, layout.effect_entries])
        self._tails = self._typical_tails()

        x = self.model.starts()[0][None]
        hessian = self._hessian(x)
        self._unit = self._least_visible_sds(hessian.diagonal())
        theta, scales = self._first_guess(x)
        self._expand_at(x, hessian, scales)
        self._settle(theta)

    def _typical_tails(self) -> Floats | None:
        """Give a mirrored pair of θ whose u's have unit size in families of several terms, or None if there are none.

        The approximation holds at one set of scales. At u = 0 the density misses how an effect's uncertainty changes
        with the other terms' scales, an error that grows with the groups until it drives a correlation to ±1.
        """
        layout = self.layout
        has_other_terms = self._for_each_effect([family.n_terms > 1 for family in self.families])
        if not has_other_terms.any():
            return None
        signs = np.random.default_rng(0).choice([-1.0, 1.0], has_other_terms.size)
        tail = np.zeros(layout.size)
        tail[layout.u_at : layout.local_at] = np.where(has_other_terms, signs, 0.0)
        return np.array([tail, -tail])

    def _for_each_effect(self, flags: Sequence[bool]) -> Bools:
        """Repeat each family's flag for each of its effects."""
        return np.repeat(flags, [family.entries.size for family in self.families])

    def _least_visible_sds(self, precisions: Floats) -> Floats:
        """Give the least SDs that the data can tell from zero, from the likelihood's precision for each entry of x."""
        sums_of_squares = [np.square(precisions[family.entries]).sum(axis=(0, 1)) for family in self.families]
        return (self.layout.prior**-2 + np.sqrt(np.concatenate(sums_of_squares) / 2)) ** -0.5

    def _first_guess(self, x: Floats) -> tuple[Floats, Floats]:
        """Give a θ, [1, entry], with the free entries of `x`, and its scales, [1, slot].

        The SDs start about as wide as the data can tell from zero, and no wider than their priors.
        """
        layout = self.layout
        sds = np.minimum(3 * self._unit, layout.prior / 2)

        theta = np.zeros((1, layout.size))
        theta[0, layout.free_at] = x[0, layout.free_entries]
        theta[0, layout.sd_at] = position_of_sd(sds / self._unit)

        scales = np.zeros((1, layout.n_head_slots + layout.n_local))
        scales[0, layout.sd_slots] = sds
        scales[0, layout.n_head_slots :] = sds[layout.heavy]
        return theta, scales

    def _theta_at_start(self) -> Floats:
        """Give the θ, [1, entry], whose head is the start and whose tail is zero."""
        theta = np.zeros((1, self.layout.size))
        theta[0, : self.layout.n_head] = self._start
        return theta

    def _settle(self, theta: Floats) -> None:
        """Move the head of `theta`, [1, entry], to its mode, expanding the likelihood anew after each search."""
        n_dense = self.layout.n_dense
        head = theta[0, : self.layout.n_head]  # a view
        self._start = head.copy()
        sds_moved = np.inf
        for index in range(_MOST_EXPANSIONS):
            if index == 0 and n_dense:
                # The SDs are held at first. Far from the mode, they would run off to make up for a poor expansion.
                free = self._start[:n_dense]
                head[:n_dense] = maximise(HeadMarginal(self, free), free, tolerance=1).gaussian.centre
            else:
                at_mode = maximise(self.head(), self._start, tolerance=1).gaussian
                head[:] = at_mode.centre
                sds_moved = np.abs(at_mode.whiten(self._start[:, None])).max()
            x, scales = self.natural(theta, with_local=True)
            self._expand_at(x, self._hessian(x), scales)
            self._start = head.copy()
            if sds_moved < _SETTLED_SDS:
                break

    def _expand_at(self, x: Floats, hessian: Any, scales: Floats) -> None:
        """Adopt the approximation that comes from expanding the likelihood at one point, [1, entry]."""
        gradients = self.model.gradients(x.repeat(CHAINS, axis=0))
        self._adopt(self._approximation(hessian, x, gradients, scales))

    # Better maps, from the warm-up's draws.

    def adjust(self, draws: Floats) -> Floats:
        """Fit the map to draws of θ, [draw, parameter]. They are rewritten in the new coordinates, and given back."""
        x, scales = self.natural(draws, with_local=True)
        self._fit_units(scales, draws)

        hessian = self._hessian(x[_evenly_spaced(len(x), _CURVATURE_DRAWS)])
        some = _evenly_spaced(len(x), _GRADIENT_DRAWS)
        gradients = self.model.gradients(x[some])
        if self._n_growing:
            candidates = self._maps_with_growth(hessian, x[some], gradients, scales[some], np.median(scales[:, 0]))
        else:
            approximation = self._approximation(hessian, x[some], gradients, scales)
            self._fit_spread(hessian, approximation, x, scales, draws)
            candidates = self._tempered_maps(approximation, None)

        def funnel_under(candidate: _Map) -> float:
            theta = self._change_map(candidate, draws[some], x[some], scales[some])
            return self._remaining_funnel(theta)

        best = candidates[0] if len(candidates) == 1 else min(candidates, key=funnel_under)
        return self._change_map(best, draws, x, scales)

    def _fit_units(self, scales: Floats, theta_out: Floats) -> None:
        """Take each SD's posterior SD as its unit, within limits, and rewrite its parameter in the draws to match."""
        sds = np.hstack([np.linalg.norm(roots, axis=2) for roots in self._roots(scales)])
        at_least_half_the_last = np.maximum(sds.std(axis=0), self._unit / 2)
        self._unit = np.minimum(at_least_half_the_last, np.median(sds, axis=0))
        theta_out[:, self.layout.sd_at] = position_of_sd(sds / self._unit)

    def _maps_with_growth(
        self, hessian: Any, x: Floats, gradients: Floats, scales: Floats, median_tau: float
    ) -> list[_Map]:
        """Give candidates for each knee. Their approximations are for the entries before they have grown."""
        n_free = self._n_growing - self.families[0].entries.size
        candidates = []
        for knee in _KNEES_OF_GROWTH:
            growth = Growth(knee * median_tau, self._n_growing, n_free)
            factors = growth.factors(scales[:, 0], x.shape[1])
            typical = sparse.diags_array(np.median(factors, axis=0))
            approximation = self._approximation(
                typical @ hessian @ typical, x / factors, gradients * factors, scales / factors[:, :1]
            )
            candidates += self._tempered_maps(approximation, growth)
        return candidates

    def _tempered_maps(self, approximation: GaussianApproximation, growth: Growth | None) -> list[_Map]:
        """Give candidates that trust the approximation less and less, where the likelihood may be far from Gaussian."""
        is_doubtful = self._for_each_effect([family.may_be_scale_free for family in self.families])
        if not is_doubtful.any():
            return [_Map(approximation, growth)]
        return [_Map(approximation.tempered(np.where(is_doubtful, power, 1)), growth) for power in _TEMPERINGS]

    def _change_map(self, new: _Map, theta: Floats, x: Floats, scales: Floats) -> Floats:
        """Adopt a map, and rewrite the draws `theta` in place so that they still give this x and these scales."""
        self._growth = new.growth
        self._adopt(new.approximation)
        if new.growth is not None:
            ungrown = x / new.growth.factors(scales[:, 0], x.shape[1])
            theta[:, self.layout.free_at] = ungrown[:, self.layout.free_entries]
        self.density.convert(theta, x, scales, is_inverse=True)
        return theta

    def _remaining_funnel(self, theta: Floats) -> float:
        """Measure how far the scales' gradients vary over some draws, in units of the scales' own posterior SDs.

        The less the scales feel the effects' u, the less of a funnel is left.
        """
        scale_at = np.r_[self.layout.sd_at, self.layout.local_at : self.size]
        gradient_variances = self.gradients(theta)[:, scale_at].var(axis=0)
        return float(gradient_variances @ theta[:, scale_at].var(axis=0))

    def _fit_spread(
        self, hessian: Any, approximation: GaussianApproximation, x: Floats, scales: Floats, theta_out: Floats
    ) -> None:
        """Stretch the dense free entries with the SDs of the smallest grouping, and rewrite them in the draws."""
        families = self.families
        free_entries = self.layout.free_entries[: self.layout.n_dense]
        eligible = [index for index, family in enumerate(families) if spread.suits(family)]
        if not (eligible and free_entries.size):
            return
        chosen = min(eligible, key=lambda index: (families[index].n_levels, -families[index].n_terms))
        family = families[chosen]
        first_effect = sum(earlier.entries.size for earlier in families[:chosen])
        first_sd = sum(earlier.n_terms for earlier in families[:chosen])
        own_effects = slice(first_effect, first_effect + family.entries.size)
        precision = approximation.precision[own_effects].reshape(-1, family.n_terms)

        free = x[:, free_entries]
        roots = self._roots(scales)[chosen]
        self._spread = spread.find(family, first_sd, hessian, free_entries, free, roots, precision)
        if self._spread is not None:
            free = self._spread.undone(free, roots)
        theta_out[:, : free_entries.size] = free

    # What both have in common.

    def _adopt(self, approximation: GaussianApproximation) -> None:
        """Build the density anew, with this approximation and the present units, spread and growth."""
        super().__init__(
            HierarchyDensity(self.model.density, self.layout, self._unit, approximation, self._spread, self._growth)
        )

    def _approximation(self, hessian: Any, x: Floats, gradients: Floats, scales: Floats) -> GaussianApproximation:
        """Approximate the effects' likelihoods about the mean of some draws, under their priors' mean covariance."""
        priors = []
        for family, roots in zip(self.families, self._roots(scales), strict=True):
            identity = np.eye(family.n_copies)
            if family.slab:
                local_scales = scales[:, self.layout.n_head_slots :]
                typical_sds = np.sqrt(np.square(local_scales).mean(axis=0))
                inverse_root = identity / typical_sds.reshape(family.n_levels, family.n_copies, 1)
            else:
                covariance = (roots @ roots.swapaxes(1, 2)).mean(axis=0)
                of_one_copy = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))
                inverse_root = np.kron(identity, of_one_copy)[None]
            priors.append(FamilyPrior(family.n_levels, inverse_root))
        return eliminate(hessian, gradients.mean(axis=0), x.mean(axis=0), self._order, priors)


def _evenly_spaced(n_draws: int, most: int) -> Ints:
    return np.linspace(0, n_draws - 1, min(most, n_draws)).astype(int)
