"""A posterior with sampled scales, in coordinates that have no funnel. `_ext/simd/sampling/transport.h` has the map."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from scipy import sparse

from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.hierarchy import HierarchyDensity
from cuewise._sampling import spread
from cuewise._sampling.approximation import GaussianApproximation, eliminate
from cuewise._sampling.families import Family, Places, position_of_sd
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.growth import Growth
from cuewise._sampling.mode import maximise
from cuewise._sampling.target import HeadMarginal, Target

# The likelihood is expanded and climbed in turn until the mode moves by few SDs. From a poor expansion chains stick.
_FIRST_CLIMBS, _SETTLED = 7, 3
_TEMPERINGS = (1.0, 0.3, 0.0)  # the shares of a stand-in that are tried, where the likelihood may be scale-free
# In medians of the scale. The first changes little, but serves a long tail that the warm-up may not have seen.
_KNEES_OF_GROWTH = (3.0, 0.7)
_MOST_DRAWS, _CURVATURE_DRAWS = 128, 8


class Hierarchy(Target):
    """`model` is the density of x without the families' priors. `hessian` takes draws of x, and gives its energy's mean
    curvature over them as a sparse matrix, of which only the effects' rows are read."""

    density: HierarchyDensity
    is_adjustable = True
    _start: Floats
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
        """The first `n_growing` entries of x may all grow with the first family's scale."""
        self.model, self._hessian, self._n_loose, self._n_growing = model, hessian, n_loose, n_growing
        self._term_orders = [np.arange(family.n_terms) for family in families]
        self._lay_out(families)
        # A correlation with a term that hardly varies is poorly known, and would unsettle every term that came after.
        _, scales = self.natural(np.pad(self._start, (0, self.size - self._start.size))[None])
        orders = [one.largest_first(roots[0]) for one, roots in zip(families, self._roots(scales), strict=True)]
        if any(np.any(np.diff(order) < 0) for order in orders):
            self._term_orders = orders
            self._lay_out([family.reordered(order) for family, order in zip(families, orders, strict=True)])

    def _lay_out(self, families: Sequence[Family]) -> None:
        self.families = families
        self.layout = layout = Places(self.model.size, families, self._n_loose)
        self._order = np.concatenate([layout.free[0], layout.effects[0]])
        self.watched = np.r_[: layout.n_head, layout.local_at : layout.size]
        self._tails = self._typical_tails()
        x = self.model.starts()[0][None]
        curvature = self._hessian(x)
        theta, scales = self._first_guess(x, curvature.diagonal())
        self._expand_at(x, curvature, scales)
        self._settle(theta)

    def _typical_tails(self) -> Floats | None:
        """Give a mirrored pair of θ whose u's have unit size.

        The stand-in holds at one set of scales. At u = 0 the density misses how an effect's uncertainty changes with
        the other terms' scales, an error that grows with the groups until it drives a correlation to ±1.
        """
        layout = self.layout
        is_tied = np.concatenate([np.full(one.entries.size, one.n_terms > 1) for one in self.families])
        if not is_tied.any():
            return None
        tail = np.zeros(layout.size)
        tail[layout.u_at : layout.local_at] = is_tied * np.random.default_rng(0).choice([-1.0, 1.0], is_tied.size)
        return np.array([tail, -tail])

    def _first_guess(self, x: Floats, diagonal: Floats) -> tuple[Floats, Floats]:
        """The SDs start about as wide as the data can tell from zero, and no wider than their priors."""
        layout, theta = self.layout, np.zeros((1, self.layout.size))
        theta[0, layout.free[1]] = x[0, layout.free[0]]
        squares = np.concatenate([np.square(diagonal[family.entries]).sum(axis=(0, 1)) for family in self.families])
        self._unit = (layout.prior**-2 + np.sqrt(squares / 2)) ** -0.5
        scales = np.zeros((1, layout.n_head_slots + layout.n_local))
        scales[0, layout.sds[1]] = sds = np.minimum(3 * self._unit, layout.prior / 2)
        scales[0, layout.n_head_slots :] = sds[layout.heavy]
        theta[:, layout.sds[0]] = position_of_sd(sds / self._unit)
        return theta, scales

    def _settle(self, theta: Floats) -> None:
        """Climb from `theta`, expanding the likelihood anew at each stop."""
        n_free, n_head, moved = self.layout.sds[0, 0], self.layout.n_head, np.inf
        self._start = theta[0, :n_head].copy()
        for index in range(_FIRST_CLIMBS):
            if index == 0 and n_free:  # far from the mode, the SDs would run off to make up for a poor expansion
                theta[0, :n_free] = maximise(
                    HeadMarginal(self, self._start[:n_free]), self._start[:n_free], 1
                ).gaussian.centre
            else:
                mode = maximise(self.head(), self._start, 1).gaussian
                theta[0, :n_head], moved = mode.centre, np.abs(mode.whiten(self._start[:, None])).max()
            x, scales = self.natural(theta, with_local=True)
            self._expand_at(x, self._hessian(x), scales)
            self._start = theta[0, :n_head].copy()
            if moved < _SETTLED:
                break

    def _expand_at(self, x: Floats, hessian: Any, scales: Floats) -> None:
        self._adopt(self._approximation(hessian, x, self.model.gradients(x.repeat(CHAINS, axis=0)), scales))

    def head_mode(self) -> Gaussian:
        """Give Laplace's posterior of the head, for the model as it now is."""
        theta = np.zeros((1, self.layout.size))
        theta[0, : self.layout.n_head] = self._start
        self._settle(theta)
        return maximise(self.head(), self._start, 0.3).gaussian

    def natural(self, theta: Floats, *, with_local: bool = False) -> tuple[Floats, Floats]:
        """Give each draw's x, and its scales by slot."""
        x = np.empty((len(theta), self.model.size))
        scales = np.empty((len(theta), self.layout.n_head_slots + with_local * self.layout.n_local))
        self.density.convert(theta, x, scales)
        return x, scales

    def roots(self, scales: Floats) -> list[Floats]:
        """Give a root of each family's covariance, [draw, term, term], with its terms in the order that was given."""
        pairs = zip(self._roots(scales), self._term_orders, strict=True)
        return [roots[:, np.argsort(order)] for roots, order in pairs]

    def _roots(self, scales: Floats) -> list[Floats]:
        return [family.roots(scales[:, own]) for family, own in zip(self.families, self.layout.slots, strict=True)]

    def head(self) -> Target:
        return HeadMarginal(self, self._start, self._tails)

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        return self.model.assisted(workers)

    def lighten(self, draws: Floats | None) -> bool:
        return self.model.lighten(None if draws is None else self.natural(draws)[0])

    def adjust(self, draws: Floats) -> Floats:
        x, scales = self.natural(draws, with_local=True)
        sds = np.hstack([np.linalg.norm(roots, axis=2) for roots in self._roots(scales)])
        self._unit = np.minimum(np.maximum(sds.std(axis=0), self._unit / 2), np.median(sds, axis=0))
        draws[:, self.layout.sds[0]] = position_of_sd(sds / self._unit)
        few, some = (np.linspace(0, len(x) - 1, min(n, len(x))).astype(int) for n in (_CURVATURE_DRAWS, _MOST_DRAWS))
        hessian, gradients = self._hessian(x[few]), self.model.gradients(x[some])

        def move(theta: Floats, own: Any, approximation: GaussianApproximation, growth: Growth | None) -> Floats:
            """Adopt new coordinates, and put some of the draws in them."""
            self._growth = growth
            self._adopt(approximation)
            if self._n_growing:
                smaller = x[own] if growth is None else x[own] / growth.factors(scales[own, 0], x.shape[1])
                theta[:, self.layout.free[1]] = smaller[:, self.layout.free[0]]
            self.density.convert(theta, x[own], scales[own], True)
            return theta

        def roughness(option: tuple[GaussianApproximation, Growth | None]) -> float:
            """The less the scales feel the effects' u, the less of a funnel is left."""
            theta = move(draws[some], some, *option)
            scale_at = np.r_[self.layout.sds[0], self.layout.local_at : self.size]
            return float(self.gradients(theta)[:, scale_at].var(axis=0) @ theta[:, scale_at].var(axis=0))

        options: list[tuple[GaussianApproximation, Growth | None]] = []
        if self._n_growing:
            n_free = self._n_growing - self.families[0].entries.size
            for knee in _KNEES_OF_GROWTH:
                growth = Growth(knee * np.median(scales[:, 0]), self._n_growing, n_free)
                smaller = self._smaller_approximation(growth, hessian, x[some], gradients, scales[some])
                options += [(one, growth) for one in self._temperings(smaller, _TEMPERINGS)]
        else:
            approximation = self._approximation(hessian, x[some], gradients, scales)
            self._fit_spread(hessian, approximation, x, scales, draws)
            options += [(one, None) for one in self._temperings(approximation, _TEMPERINGS)]
        best = options[0] if len(options) == 1 else min(options, key=roughness)
        return move(draws, slice(None), *best)

    def _temperings(self, approximation: GaussianApproximation, shares: Sequence[float]) -> list[GaussianApproximation]:
        is_doubtful = np.concatenate([np.full(one.entries.size, one.may_be_scale_free) for one in self.families])
        if not is_doubtful.any():
            return [approximation]
        return [approximation.tempered(np.where(is_doubtful, share, 1)) for share in shares]

    def _smaller_approximation(
        self, growth: Growth, hessian: Any, x: Floats, gradients: Floats, scales: Floats
    ) -> GaussianApproximation:
        """Give the stand-in for the entries before they have grown."""
        factors = growth.factors(scales[:, 0], x.shape[1])
        typical = sparse.diags_array(np.median(factors, axis=0))
        return self._approximation(
            typical @ hessian @ typical, x / factors, gradients * factors, scales / factors[:, :1]
        )

    def _fit_spread(
        self, hessian: Any, approximation: GaussianApproximation, x: Floats, scales: Floats, theta_out: Floats
    ) -> None:
        columns, families = self.layout.free[0, : self.layout.sds[0, 0]], self.families
        few = [i for i, one in enumerate(families) if not one.may_be_scale_free and one.entries.shape[1] == 1]
        few = [i for i in few if families[i].shifts_intercept and len(families[i].entries) <= spread.MOST_LEVELS]
        if not (few and columns.size):
            return
        index = min(few, key=lambda i: (len(families[i].entries), -families[i].n_terms))
        family, free, roots = families[index], x[:, columns], self._roots(scales)[index]
        first, first_sd = sum(one.entries.size for one in families[:index]), sum(f.n_terms for f in families[:index])
        precision = approximation.precision[first : first + family.entries.size].reshape(-1, family.n_terms)
        self._spread = spread.find(family, first_sd, hessian, columns, free, roots, precision)
        theta_out[:, : columns.size] = free if self._spread is None else self._spread.undone(free, roots)

    def _adopt(self, approximation: GaussianApproximation) -> None:
        super().__init__(
            HierarchyDensity(self.model.density, self.layout, self._unit, approximation, self._spread, self._growth)
        )

    def _approximation(self, hessian: Any, x: Floats, gradients: Floats, scales: Floats) -> GaussianApproximation:
        priors = []
        for family, roots in zip(self.families, self._roots(scales), strict=True):
            n_levels, n_copies, _ = family.entries.shape
            if family.slab:
                local = np.sqrt(np.square(scales[:, self.layout.n_head_slots :]).mean(axis=0))
                priors.append((n_levels, np.eye(n_copies) / local.reshape(n_levels, n_copies, 1)))
            else:
                root = np.linalg.cholesky((roots @ roots.swapaxes(1, 2)).mean(axis=0))
                priors.append((n_levels, np.kron(np.eye(n_copies), np.tril(np.linalg.inv(root)))[None]))
        return eliminate(hessian, gradients.mean(axis=0), x.mean(axis=0), self._order, priors)
