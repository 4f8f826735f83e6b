"""A regression with varying effects or a sampled prior scale, as a model for `_sampling.hierarchy`.

Its parameters, or *entries*, x are φ for each output, then each grouping's effects as [level, output, term], and then
the extras of a `Regression`. The *shrunk* weights are those of φ whose prior has the sampled scale τ. They and the
effects have no prior here: the hierarchy adds it, for each `Family` of entries that share their scales.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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

# With fewer, the curvature between the shrunk weights would cost more than the pass over the rows, and is left out.
_ROWS_PER_COUPLED_WEIGHT = 4


def shrunk_family(entries: Ints, prior: ScalePrior) -> Family:
    """Declare that these entries, [level, copy, 1], share the scale τ."""
    return Family(
        entries,
        np.array([prior.scale]),
        slab=prior.slab,
        may_be_scale_free=True,
        df=prior.df,
        ceiling=prior.ceiling,
        wall=prior.wall,
    )


class _Block(NamedTuple):
    """Some values of a sparse matrix. The three arrays broadcast against each other."""

    rows: Ints
    columns: Ints
    values: Floats


class MultilevelRegression(Regression):
    def __init__(
        self,
        coordinates: Coordinates | ScaledCoordinates,
        likelihood: Likelihood,
        workers: Workers,
        groupings: Sequence[Grouping],
        shrinkage: ScalePrior | None,
    ) -> None:
        row_weights = coordinates.unique_rows.weights
        tiled = [TiledGroups(one.level, one.values, row_weights, one.n_levels) for one in groupings]
        super().__init__(coordinates, likelihood, workers, tiled)

        n_outputs = likelihood.n_outputs
        n_weights = n_outputs * coordinates.prior_rows.shape[1]
        self.weight_entries = np.arange(n_weights).reshape(n_outputs, -1)  # where φ is in x, as [output, direction]
        self.effects = _effect_families(groupings, n_outputs, first_entry=n_weights)
        n_effects = sum(family.entries.size for family in self.effects)
        self._effect_entries = slice(n_weights, n_weights + n_effects)
        checks.fits_in_memory(
            f"Tying {n_effects:,} effects to {n_weights:,} weights",
            12 * n_effects * n_weights,
            "Use fewer features, slopes or groups.",
        )
        self._effect_designs: list[Any] = []  # one for each output, if there are effects
        if groupings:
            self._effect_designs = [self._effect_design(groupings, output) for output in range(n_outputs)]

        self._n_shrunk = coordinates.n_shrunk if isinstance(coordinates, ScaledCoordinates) else 0
        shrunk_entries = self.weight_entries[:, : self._n_shrunk].T[..., None]  # [direction, output, 1]
        has_enough_rows = _ROWS_PER_COUPLED_WEIGHT * shrunk_entries.size <= coordinates.n_rows
        self._is_coupled = has_enough_rows and coordinates.matrix is None
        if self._is_coupled:
            # A family's curvature counts only within a level, so weights that are coupled must form a single one.
            shrunk_entries = shrunk_entries.reshape(1, -1, 1)
        self.shrunk = None if shrinkage is None else shrunk_family(shrunk_entries, shrinkage)

    @property
    def families(self) -> list[Family]:
        """Any shrunk weights, and then the groupings' effects.

        Coarse groupings come first, so that those nested in them are standardised given them.
        """
        coarse_first = sorted(self.effects, key=lambda family: len(family.entries))
        return coarse_first if self.shrunk is None else [self.shrunk, *coarse_first]

    def starts(self) -> list[Floats]:
        return [self.origin()]

    def equivalent_weights(self, values: Floats) -> Floats | None:
        """Give the φ, [direction, term], whose linear predictor equals each column of `values`, [row, term].

        Only the weights with fixed priors are used. If they cannot make every column, the result is None.
        """
        row_weights = self.coordinates.unique_rows.weights
        gram: Any = 0.0
        with_values: Any = 0.0
        for part in self._row_parts():
            columns = self._data.columns(part)[self._n_shrunk :]
            weighted_columns = columns * row_weights[part]
            gram += dense(weighted_columns @ columns.T)
            with_values += weighted_columns @ values[part]
        solution = np.linalg.lstsq(gram, with_values)[0] if len(gram) else with_values

        share_explained = np.sum(solution * with_values, axis=0) / (row_weights @ values**2 + 1e-300)
        if share_explained.min() > 1 - 1e-6:
            return np.pad(solution, [(self._n_shrunk, 0), (0, 0)])
        return None

    def prior_rows(self) -> Any:
        """Give the rows of the weights' fixed prior, as a sparse [standard variable, entry]."""
        of_one_output = sparse.csr_array(self.coordinates.prior_rows)
        rows = sparse.block_diag([of_one_output] * self.likelihood.n_outputs, "csr")
        rows.resize((rows.shape[0], self.size))
        return rows

    def mean_curvature(self, x: Floats) -> Any:
        """Give the likelihood's Hessian, averaged over draws of x, [draw, entry], as a sparse [entry, entry].

        Only the rows of the effects and of the shrunk weights are filled.
        """
        row_curvatures = self._mean_curvature_by_row(self._predictors(x), x, slice(None)).by_row
        n_outputs = self.likelihood.n_outputs
        blocks = []
        for output in range(n_outputs):
            for other in range(n_outputs):
                blocks += self._blocks_with_output(output, other, row_curvatures[:, output, other])
            if row_curvatures.shape[2] > n_outputs:
                blocks += self._blocks_with_extras(output, row_curvatures[:, output, n_outputs:])
        return _assembled(blocks, self.size)

    def _blocks_with_output(self, output: int, other: int, row_curvature: Floats) -> list[_Block]:
        """Give the parts of the Hessian between the entries that feed `output` and those that feed `other`.

        Each part is A' diag(`row_curvature`) B, where A and B are the two sets' designs, [row, entry].
        """
        n_shrunk = self._n_shrunk
        shrunk_entries, other_entries = self.weight_entries[output, :n_shrunk], self.weight_entries[other]
        # Between shrunk weights that are not coupled, only the diagonal is kept.
        is_diagonal_only = n_shrunk > 0 and not self._is_coupled
        in_full = slice(n_shrunk if is_diagonal_only else 0, None)

        blocks = []
        has_effects = bool(self._effect_designs)
        if has_effects:
            weighted_effects = _scale_rows(self._effect_designs[output], row_curvature)
            between_effects = (weighted_effects.T @ self._effect_designs[other]).tocoo()
            blocks.append(_Block(between_effects.row, between_effects.col, between_effects.data))

        # The other blocks share one pass over the rows.
        effects_by_other: Any = 0.0
        shrunk_by_other: Any = 0.0
        shrunk_diagonal: Any = 0.0
        parts = self._curvature_parts()
        for part in parts:
            columns = self._data.columns(part)
            if has_effects:
                effects = weighted_effects if len(parts) == 1 else weighted_effects[part]
                effects_by_other += effects.T @ columns.T
            shrunk_columns = columns[:n_shrunk]
            shrunk_by_other += dense((shrunk_columns * row_curvature[part]) @ columns[in_full].T)
            shrunk_diagonal += shrunk_columns**2 @ row_curvature[part]

        if has_effects:
            blocks.append(self._block_of_effects(other_entries, effects_by_other))
        blocks.append(_Block(shrunk_entries[:, None], other_entries[in_full], shrunk_by_other))
        if is_diagonal_only:
            blocks.append(_Block(shrunk_entries, other_entries[:n_shrunk], shrunk_diagonal))
        return blocks

    def _blocks_with_extras(self, output: int, row_curvatures: Floats) -> list[_Block]:
        """Give the same for the extras, from [row, extra]. An extra's design is a column of ones."""
        extras = self._extras.start + np.arange(row_curvatures.shape[1])
        blocks = []
        if self._effect_designs:
            blocks.append(self._block_of_effects(extras, self._effect_designs[output].T @ row_curvatures))
        if n_shrunk := self._n_shrunk:
            by_part = (self._data.columns(part)[:n_shrunk] @ row_curvatures[part] for part in self._curvature_parts())
            blocks.append(_Block(self.weight_entries[output, :n_shrunk, None], extras, np.asarray(sum(by_part))))
        return blocks

    def _block_of_effects(self, columns: Ints, by_entry: Any) -> _Block:
        rows = np.arange(self.size)[self._effect_entries]
        return _Block(rows[:, None], columns, np.asarray(by_entry)[self._effect_entries])

    def _curvature_parts(self) -> list[slice]:
        return chunks(self.coordinates.n_rows, 1 + int(self._data.work_per_row) // 8)

    def _predictors(self, x: Floats) -> Floats:
        """Turn draws of x, [draw, entry], into linear predictors, [draw, output, row]."""
        n_draws = len(x)
        n_outputs, n_directions = self.weight_entries.shape
        phi = x[:, self.weight_entries].reshape(-1, n_directions)
        eta = np.empty((n_draws, n_outputs, self.coordinates.n_rows))
        for part in self._row_parts():
            of_weights = phi @ self._data.columns(part)
            eta[..., part] = of_weights.reshape(n_draws, n_outputs, -1) + self.coordinates.offset[part]
        for output, design in enumerate(self._effect_designs):
            eta[:, output] += (design @ x.T).T
        return eta

    def _effect_design(self, groupings: Sequence[Grouping], output: int) -> Any:
        """Give the sparse [row, entry] whose product with x is what the effects add to one output's predictor."""
        pairs = zip(groupings, self.effects, strict=True)
        entries = np.hstack([family.entries[grouping.level, output] for grouping, family in pairs])
        values = np.hstack([grouping.values for grouping in groupings])
        n_rows, n_terms = entries.shape
        row_starts = np.arange(n_rows + 1) * n_terms
        return sparse.csr_array((values.ravel(), entries.ravel(), row_starts), (n_rows, self.size))


def _effect_families(groupings: Sequence[Grouping], n_outputs: int, first_entry: int) -> list[Family]:
    """Place the groupings' effects in x one after another, each as [level, output, term]."""
    families = []
    for grouping in groupings:
        n_effects = grouping.n_levels * n_outputs * len(grouping.prior)
        entries = first_entry + np.arange(n_effects).reshape(grouping.n_levels, n_outputs, -1)
        families.append(Family(entries, grouping.prior, grouping.correlated, df=grouping.df))
        first_entry += n_effects
    return families


def _scale_rows(design: Any, factors: Floats) -> Any:
    """Multiply each row of a CSR matrix by its factor. Every row must store the same number of values."""
    n_per_row = design.indptr[1]
    values = design.data * factors.repeat(n_per_row)
    return sparse.csr_array((values, design.indices, design.indptr), design.shape)


def _assembled(blocks: list[_Block], size: int) -> Any:
    """Add up the blocks as one sparse matrix."""
    broadcast = [_Block(*np.broadcast_arrays(*block)) for block in blocks]
    rows = np.concatenate([block.rows.ravel() for block in broadcast])
    columns = np.concatenate([block.columns.ravel() for block in broadcast])
    values = np.concatenate([block.values.ravel() for block in broadcast])
    return sparse.csr_array((values, (rows, columns)), (size, size))
