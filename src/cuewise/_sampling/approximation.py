"""A Gaussian approximation to each effect's likelihood, given the entries of x that come before it.

The energy is expanded to second order, and the effects get their priors at typical scales. The families of effects are
then eliminated (integrated out) one at a time, from the last to the first, as in a block Cholesky factorisation. Only
the sampler's speed depends on the result. `_ext/simd/sampling/transport.h` shows how it is used.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cuewise._core.typing import Floats, Ints

_MOST_FILL = 3e7  # multiplications in one elimination, past which the earlier families do without it
_SOLVER_STEPS = 8  # of conjugate gradients
_LEAST_CURVATURE = 1e-3  # along a direction of that search, below which it is given up
_NEGLIGIBLE = 1e-12  # a coupling, relative to the precision


class GaussianApproximation(NamedTuple):
    """The log likelihood of an effect e is taken as (pull − coupling · x) e − precision e² / 2."""

    precision: Floats  # [effect]
    pull: Floats  # [effect]
    coupling: Any  # [effect, entry of x], by compressed rows

    def tempered(self, powers: Floats) -> "GaussianApproximation":
        """Raise each effect's likelihood to its own power, from 0 to 1."""
        coupling = self.coupling.copy()
        coupling.data *= np.repeat(powers, np.diff(coupling.indptr))
        coupling.eliminate_zeros()
        return GaussianApproximation(powers * self.precision, powers * self.pull, coupling)


class FamilyPrior(NamedTuple):
    """The Gaussian prior of one family's effects, at typical scales."""

    n_levels: int
    inverse_root: Floats  # [1 or level, entry, entry]: the inverse of a level's Cholesky factor

    @property
    def level_size(self) -> int:
        return self.inverse_root.shape[1]

    @property
    def n_effects(self) -> int:
        return self.n_levels * self.level_size


class _Conditional(NamedTuple):
    """The posterior of one family's effects, given the entries before them.

    With both measured from the point of expansion, root · effects + cross · earlier entries + slope is standard normal.
    """

    root: Floats  # [level, entry, entry]: the lower triangular L for which L'L is a level's posterior precision
    cross: Any  # [effect, earlier entry], sparse
    slope: Floats  # [effect]
    between_levels: Any  # [effect, effect]: the whitened curvature that this leaves out, or None if there is none


def eliminate(
    hessian: Any, gradient: Floats, at: Floats, order: Ints, priors: Sequence[FamilyPrior]
) -> GaussianApproximation:
    """Approximate every effect's likelihood, from the energy's sparse Hessian and its gradient at the point `at`.

    `order` lists the entries of x: first the free ones, which belong to no family, and then each family's effects.
    """
    curvature = hessian.tocsr()[order][:, order]
    slope = gradient[order]
    centre = at[order]
    n_free = order.size - sum(prior.n_effects for prior in priors)

    parts = []
    end = order.size
    for index in reversed(range(len(priors))):
        prior = priors[index]
        start = end - prior.n_effects
        own = slice(start, end)
        conditional = _conditional_posterior(curvature, slope, centre, own, prior)

        # Integrating the family out leaves the earlier entries with the Schur complement of its block.
        if index > 0 and _multiplications_to_square(conditional.cross) < _MOST_FILL:
            curvature = curvature[:start, :start] - conditional.cross.T @ conditional.cross
            slope = slope[:start] - conditional.cross.T @ conditional.slope
        if conditional.between_levels is not None:
            conditional = _with_levels_tied(conditional, n_free)

        parts.append(_without_prior(conditional, prior, centre, own, order))
        end = start

    if len(parts) == 1:
        return parts[0]
    parts.reverse()
    return GaussianApproximation(
        precision=np.concatenate([part.precision for part in parts]),
        pull=np.concatenate([part.pull for part in parts]),
        coupling=sparse.vstack([part.coupling for part in parts], "csr"),
    )


def _conditional_posterior(
    curvature: Any, slope: Floats, centre: Floats, own: slice, prior: FamilyPrior
) -> _Conditional:
    """Add a family's prior to its `own` rows of the expansion, and whiten them level by level."""
    rows = curvature[own]
    within_levels, between_levels = _split_by_level(rows[:, own], prior.n_levels, prior.level_size)
    prior_precision = prior.inverse_root.swapaxes(1, 2) @ prior.inverse_root
    root = _reversed_cholesky(within_levels + prior_precision)
    if prior.level_size > 1:
        whitener = _block_diagonal(np.linalg.inv(root).swapaxes(1, 2))
    else:
        whitener = _block_diagonal(1 / root)

    cross = whitener @ rows[:, : own.start]
    posterior_slope = slope[own] + _product_by_level(prior_precision, centre[own])
    if between_levels is not None:
        between_levels = whitener @ between_levels @ whitener.T
    return _Conditional(root, cross, whitener @ posterior_slope, between_levels)


def _without_prior(
    conditional: _Conditional, prior: FamilyPrior, centre: Floats, own: slice, order: Ints
) -> GaussianApproximation:
    """Divide each effect's conditional posterior by its conditional prior, which leaves its likelihood.

    A row of a triangular root, times its diagonal entry, holds one effect's precision and its coupling to earlier ones.
    """
    root, cross = conditional.root, conditional.cross
    diagonal = _diagonals(root)[..., None]
    prior_diagonal = _diagonals(prior.inverse_root)[..., None]
    likelihood_rows = diagonal * root - prior_diagonal * prior.inverse_root
    precision = np.maximum(_diagonals(likelihood_rows).ravel(), 0)

    at_centre = _product_by_level(root, centre[own]) + cross @ centre[: own.start]
    pull = diagonal.ravel() * (at_centre - conditional.slope)

    coupling = cross.copy()
    coupling.data *= diagonal.ravel().repeat(np.diff(cross.indptr))
    if prior.level_size > 1:
        is_appreciable = np.abs(likelihood_rows) > _NEGLIGIBLE * diagonal**2
        to_own_level = _block_diagonal(np.tril(likelihood_rows, -1) * is_appreciable)
        coupling = sparse.hstack([coupling, to_own_level], "csr")
    columns_in_x = order[coupling.indices]
    coupling = sparse.csr_array((coupling.data, columns_in_x, coupling.indptr), (prior.n_effects, order.size))
    return GaussianApproximation(precision, pull, coupling)


def _with_levels_tied(conditional: _Conditional, n_free: int) -> _Conditional:
    """Correct the slope, and the response to the free entries, for the curvature between levels.

    A crossed grouping ties all the levels. That is too costly to keep, but their joint response to the free entries is
    not, and without it the intercept mixes slowly.
    """
    right_sides = np.column_stack([conditional.slope, conditional.cross[:, :n_free].toarray()])
    solution = _conjugate_gradients(conditional.between_levels, right_sides)
    if solution is None:
        # What was eliminated before ignored its own ties, and can leave these levels with negative curvature.
        return conditional
    cross = sparse.hstack([sparse.csr_array(solution[:, 1:]), conditional.cross[:, n_free:]], "csr")
    return conditional._replace(slope=solution[:, 0], cross=cross)


def _conjugate_gradients(matrix: Any, right_sides: Floats) -> Floats | None:
    """Solve (I + matrix) y = right_sides roughly, for every column at once. Give None if that is nearly singular."""
    solution = np.zeros_like(right_sides)
    residual = right_sides
    direction = residual.copy()
    squared_residual = np.sum(residual**2, axis=0) + 1e-300
    for _ in range(_SOLVER_STEPS):
        product = direction + matrix @ direction
        curvature = np.sum(direction * product, axis=0)
        if np.any(curvature < _LEAST_CURVATURE * np.sum(direction**2, axis=0)):
            return None
        step_length = squared_residual / np.maximum(curvature, 1e-300)
        solution = solution + step_length * direction
        residual = residual - step_length * product
        previous = squared_residual
        squared_residual = np.sum(residual**2, axis=0) + 1e-300
        direction = residual + squared_residual / previous * direction
    return solution


def _split_by_level(matrix: Any, n_levels: int, level_size: int) -> tuple[Floats, Any]:
    """Give a sparse matrix's diagonal blocks, [level, entry, entry], and the rest of it, or None if that is empty."""
    entries = matrix.tocoo()
    row_level, row = np.divmod(entries.row, level_size)
    column_level, column = np.divmod(entries.col, level_size)
    is_within = row_level == column_level

    blocks = np.zeros((n_levels, level_size, level_size))
    blocks[row_level[is_within], row[is_within], column[is_within]] = entries.data[is_within]
    if is_within.all():
        return blocks, None
    is_between = ~is_within
    places = entries.row[is_between], entries.col[is_between]
    return blocks, sparse.csr_array((entries.data[is_between], places), matrix.shape)


def _multiplications_to_square(matrix: Any) -> float:
    """Count the work in matrix' · matrix, for compressed rows."""
    row_lengths = np.diff(matrix.indptr)
    return np.square(row_lengths, dtype=float).sum()


def _diagonals(blocks: Floats) -> Floats:
    return np.diagonal(blocks, axis1=1, axis2=2)


def _product_by_level(blocks: Floats, effects: Floats) -> Floats:
    """Multiply each level's part of a flat vector by its block, [1 or level, entry, entry]."""
    return (blocks @ effects.reshape(-1, blocks.shape[1], 1)).ravel()


def _block_diagonal(blocks: np.ndarray) -> Any:
    """Give the sparse matrix that has these blocks, [level, entry, entry], on its diagonal."""
    n_levels, level_size, _ = blocks.shape
    size = n_levels * level_size
    columns = np.arange(size).reshape(n_levels, 1, level_size).repeat(level_size, axis=1)
    row_starts = np.arange(size + 1) * level_size
    matrix = sparse.csr_array((blocks.flatten(), columns.ravel(), row_starts), (size, size))
    matrix.eliminate_zeros()
    return matrix


def _reversed_cholesky(matrices: Floats) -> np.ndarray:
    """Give, for each matrix of a stack, the lower triangular L for which L'L is the matrix."""
    size = matrices.shape[1]
    if size == 1:
        return np.sqrt(np.maximum(matrices, 1e-300))
    # A trace more on the diagonal outweighs rounding.
    steadied = matrices * (1 + 1e-9 * np.eye(size))
    # The usual factor has L L' instead. Taking the entries in reverse order turns one form into the other.
    of_reversed = np.linalg.cholesky(steadied[:, ::-1, ::-1])
    return of_reversed[:, ::-1, ::-1].swapaxes(1, 2)
