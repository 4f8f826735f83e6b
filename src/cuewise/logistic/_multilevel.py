"""A regression with varying effects or a learned prior scale, as a model for `_sampling.hierarchy`.

Its entries x are φ for each output, each grouping's effects as [level, output, term], and any lapse rate's logit.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._sampling.families import Family
from cuewise.logistic._coordinates import Coordinates
from cuewise.logistic._design import GroupRows
from cuewise.logistic._likelihood import Likelihood
from cuewise.logistic._regression import Regression
from cuewise.logistic._scaled import ScaledCoordinates
from cuewise.logistic._tiles import TiledGroups

_ROWS_PER_COUPLED_WEIGHT = (
    4  # with fewer, tying the shrunk weights together would cost more than the pass over the rows
)


class Grouping(NamedTuple):
    """A grouping as it is fitted. Its values are divided by `units`, which the effects are then per."""

    level: Ints
    values: Floats
    units: Floats
    n_levels: int
    prior: Floats
    correlated: bool

    @classmethod
    def of(cls, options: dict[str, Any], rows: GroupRows, kept: Ints, weights: Floats) -> "Grouping":
        values = rows.values[kept]
        mean = np.average(values, axis=0, weights=weights)
        spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
        size = np.hypot(mean, spread)
        units = np.where(spread > 1e-12 * size, spread, np.where(size > 0, size, 1))
        prior = np.array(options["scale"]) * (1 if options["autoscale"] else units)
        if not np.all((prior > 1e-12) & (prior < 1e12)):
            raise ValueError(f"The slopes that vary by {options['name']!r} have extreme units. Use autoscale=True.")
        return cls(rows.level[kept], values / units, units, len(options["levels"]), prior, options["correlated"])


class MultilevelRegression(Regression):
    def __init__(
        self,
        coordinates: Coordinates | ScaledCoordinates,
        likelihood: Likelihood,
        workers: Workers,
        groupings: Sequence[Grouping],
        shrinkage: tuple[float, float] | None,
    ) -> None:
        weights, n_outputs = coordinates.cases.weights, likelihood.n_outputs
        tiled = [TiledGroups(one.level, one.values, weights, one.n_levels) for one in groupings]
        super().__init__(coordinates, likelihood, workers, tiled)
        self.columns = np.arange(n_outputs * coordinates.prior_rows.shape[1]).reshape(n_outputs, -1)
        self.effects, first = list[Family](), self.columns.size
        for one in groupings:
            entries = first + np.arange(one.n_levels * n_outputs * len(one.units)).reshape(one.n_levels, n_outputs, -1)
            self.effects.append(Family(entries, one.prior, one.correlated))
            first += entries.size
        checks.fits_in_memory(
            f"Tying {first - self.columns.size:,} effects to {self.columns.size:,} weights",
            12 * (first - self.columns.size) * self.columns.size,
            "Use fewer features, slopes or groups.",
        )
        self._by_output = [self._effect_rows(groupings, output) for output in range(n_outputs * bool(groupings))]

        self._n_shrunk = coordinates.n_shrunk if isinstance(coordinates, ScaledCoordinates) else 0
        shrunk = self.columns[:, : self._n_shrunk].T[..., None]
        self._is_coupled = _ROWS_PER_COUPLED_WEIGHT * shrunk.size <= coordinates.n_rows
        self.shrunk = [
            Family(shrunk.reshape(1, -1, 1) if self._is_coupled else shrunk, np.array([scale]), False, slab, True)
            for scale, slab in filter(None, [shrinkage])
        ]

    @property
    def families(self) -> list[Family]:
        """Coarse groupings come first, so that those nested in them are moved given them."""
        return self.shrunk + sorted(self.effects, key=lambda family: len(family.entries))

    def starts(self) -> list[Floats]:
        return [self._origin()]

    def _effect_rows(self, groupings: Sequence[Grouping], output: int) -> Any:
        pairs = list(zip(groupings, self.effects, strict=True))
        entries = np.hstack([family.entries[one.level, output] for one, family in pairs])
        values, starts = np.hstack([one.values for one in groupings]), np.arange(len(entries) + 1) * entries.shape[1]
        return sparse.csr_array((values.ravel(), entries.ravel(), starts), (len(entries), self.size))

    def mean_curvature(self, x: Floats) -> Any:
        """Give the effects' and the shrunk weights' rows of the likelihood's Hessian, averaged over these draws."""
        second, n, n_outputs = self._second_derivatives(x), self._n_shrunk, self.likelihood.n_outputs
        sides = [*self.columns, *[np.array([self.size - 1])] * self.likelihood.fits_lapse]
        blocks, first, end = [], self.columns.size, self.size - self.likelihood.fits_lapse
        for a, b in product(range(n_outputs), range(len(sides))):
            w = second[:, a, b]
            if self._by_output:
                rows = self._by_output[a]
                weighted = sparse.csr_array(
                    (rows.data * w.repeat(rows.indptr[1]), rows.indices, rows.indptr), rows.shape
                )
                if b < n_outputs:
                    own = (weighted.T @ self._by_output[b]).tocoo()
                    blocks.append((own.row, own.col, own.data))
            tied = slice(0 if self._is_coupled or b == n_outputs else n, None)
            of_effects, of_shrunk, diagonal = list[Any]([0.0] * 3)
            for part in (parts := chunks(len(w), 1 + self.columns.shape[1] // 8)):
                columns = self._data.columns(part)
                other = columns if b < n_outputs else np.ones((1, columns.shape[1]))
                if self._by_output:
                    of_effects += (weighted if len(parts) == 1 else weighted[part]).T @ other.T
                of_shrunk += (columns[:n] * w[part]) @ other[tied].T
                diagonal += np.square(columns[:n]) @ w[part]
            if self._by_output:
                blocks.append((np.arange(first, end)[:, None], sides[b], np.asarray(of_effects)[first:end]))
            blocks.append((sides[a][:n, None], sides[b][tied], of_shrunk))
            if tied.start:
                blocks.append((sides[a][:n], sides[b][:n], diagonal))
        flat = [[part.ravel() for part in np.broadcast_arrays(*block)] for block in blocks]
        row, column, value = map(np.concatenate, zip(*flat, strict=True))
        return sparse.csr_array((value, (row, column)), (self.size, self.size))

    def _second_derivatives(self, x: Floats) -> Floats:
        likelihood, (_, labels, weights, _) = self.likelihood, self.coordinates.cases
        eta = np.empty((len(x), likelihood.n_outputs, len(labels)))
        for part in chunks(len(labels), self.columns.shape[1]):
            eta[..., part] = x[:, self.columns] @ self._data.columns(part) + self.coordinates.offset[part]
        for output, rows in enumerate(self._by_output):
            eta[:, output] += (rows @ x.T).T
        lapses = special.expit(x[:, -1]) if likelihood.fits_lapse else np.full(len(x), likelihood.lapse)
        total = sum(likelihood.curvature(own.T, labels, lapse) for own, lapse in zip(eta, lapses, strict=True))
        return total * weights[:, None, None] / len(x)
