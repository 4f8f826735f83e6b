"""A regression with varying effects or a learned prior scale, as a model for `_sampling.hierarchy`.

Its entries x are φ for each output, each grouping's effects as [level, output, term], and any lapse rate's logit.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse, special

from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._sampling.families import Family
from cuewise.logistic._coordinates.scaled import ScaledCoordinates
from cuewise.logistic._coordinates.tiles import TiledGroups
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression, dense
from cuewise.priors._shrinkage import ScalePrior

# With fewer, tying the shrunk weights together would cost more than the pass over the rows.
_ROWS_PER_COUPLED_WEIGHT = 4


def shrunk_family(entries: Ints, prior: ScalePrior) -> Family:
    scale, df, ceiling, wall, slab = prior
    return Family(entries, np.array([scale]), slab=slab, may_be_scale_free=True, df=df, ceiling=ceiling, wall=wall)


class MultilevelRegression(Regression):
    def __init__(
        self,
        coordinates: Coordinates | ScaledCoordinates,
        likelihood: Likelihood,
        workers: Workers,
        groupings: Sequence[Grouping],
        shrinkage: ScalePrior | None,
    ) -> None:
        weights, n_outputs = coordinates.unique_rows.weights, likelihood.n_outputs
        tiled = [TiledGroups(one.level, one.values, weights, one.n_levels) for one in groupings]
        super().__init__(coordinates, likelihood, workers, tiled)
        self.columns = np.arange(n_outputs * coordinates.prior_rows.shape[1]).reshape(n_outputs, -1)
        self.effects, first = list[Family](), self.columns.size
        for one in groupings:
            entries = first + np.arange(one.n_levels * n_outputs * len(one.prior)).reshape(one.n_levels, n_outputs, -1)
            self.effects.append(Family(entries, one.prior, one.correlated, df=one.df))
            first += entries.size
        checks.fits_in_memory(
            f"Tying {first - self.columns.size:,} effects to {self.columns.size:,} weights",
            12 * (first - self.columns.size) * self.columns.size,
            "Use fewer features, slopes or groups.",
        )
        self._by_output = [self._effect_rows(groupings, output) for output in range(n_outputs * bool(groupings))]

        self._n_shrunk = coordinates.n_shrunk if isinstance(coordinates, ScaledCoordinates) else 0
        shrunk = self.columns[:, : self._n_shrunk].T[..., None]
        self._is_coupled = _ROWS_PER_COUPLED_WEIGHT * shrunk.size <= coordinates.n_rows and coordinates.matrix is None
        entries = shrunk.reshape(1, -1, 1) if self._is_coupled else shrunk
        self.shrunk = [] if shrinkage is None else [shrunk_family(entries, shrinkage)]

    @property
    def families(self) -> list[Family]:
        """Coarse groupings come first, so that those nested in them are moved given them."""
        return self.shrunk + sorted(self.effects, key=lambda family: len(family.entries))

    def starts(self) -> list[Floats]:
        return [self.origin()]

    def counterparts(self, values: Floats) -> Floats | None:
        """Give the φ whose predictor is each column of `values`, if the weights with fixed priors can make them."""
        n, weights = self._n_shrunk, self.coordinates.unique_rows.weights
        gram, crossed = list[Any]([0.0] * 2)
        for part in chunks(len(weights), 1 + int(self._data.work_per_row)):
            columns = self._data.columns(part)[n:]
            gram += dense((columns * weights[part]) @ columns.T)
            crossed += (columns * weights[part]) @ values[part]
        found = np.linalg.lstsq(gram, crossed)[0] if len(gram) else crossed
        explained = np.sum(found * crossed, axis=0) / (weights @ values**2 + 1e-300)
        return np.pad(found, [(n, 0), (0, 0)]) if explained.min() > 1 - 1e-6 else None

    def prior_rows(self) -> Any:
        """Give the rows of the weights' fixed prior, over all entries."""
        rows = sparse.block_diag([sparse.csr_array(self.coordinates.prior_rows)] * self.likelihood.n_outputs, "csr")
        rows.resize((rows.shape[0], self.size))
        return rows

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
            for part in (parts := chunks(len(w), 1 + int(self._data.work_per_row) // 8)):
                columns = self._data.columns(part)
                other = columns if b < n_outputs else np.ones((1, columns.shape[1]))
                if self._by_output:
                    of_effects += (weighted if len(parts) == 1 else weighted[part]).T @ other.T
                of_shrunk += dense((columns[:n] * w[part]) @ other[tied].T)
                diagonal += columns[:n] ** 2 @ w[part]
            if self._by_output:
                blocks.append((np.arange(first, end)[:, None], sides[b], np.asarray(of_effects)[first:end]))
            blocks.append((sides[a][:n, None], sides[b][tied], of_shrunk))
            if tied.start:
                blocks.append((sides[a][:n], sides[b][:n], diagonal))
        flat = [[part.ravel() for part in np.broadcast_arrays(*block)] for block in blocks]
        row, column, value = map(np.concatenate, zip(*flat, strict=True))
        return sparse.csr_array((value, (row, column)), (self.size, self.size))

    def _second_derivatives(self, x: Floats) -> Floats:
        likelihood, (_, labels, weights, _) = self.likelihood, self.coordinates.unique_rows
        eta = np.empty((len(x), likelihood.n_outputs, len(labels)))
        for part in chunks(len(labels), 1 + int(self._data.work_per_row)):
            by_output = x[:, self.columns].reshape(-1, self.columns.shape[1]) @ self._data.columns(part)
            eta[..., part] = by_output.reshape(*eta.shape[:2], -1) + self.coordinates.offset[part]
        for output, rows in enumerate(self._by_output):
            eta[:, output] += (rows @ x.T).T
        lapses = special.expit(x[:, -1]) if likelihood.fits_lapse else np.full(len(x), likelihood.lapse)
        total = sum(likelihood.curvature(own.T, labels, lapse) for own, lapse in zip(eta, lapses, strict=True))
        return total * weights[:, None, None] / len(x)
