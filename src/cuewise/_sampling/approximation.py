"""The Gaussians that stand in for each effect's likelihood, given the entries before it.

They come from eliminating effects, last to first, from a quadratic expansion at typical scales. Only the sampler's
speed depends on them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cuewise._core.typing import Floats, Ints

_MOST_FILL = 3e7  # multiplications in one elimination, past which the earlier families do without it
_SOLVER_STEPS, _LEAST_BEND = 8, 1e-3
_NEGLIGIBLE = 1e-12  # a coupling, beside the precision


class GaussianApproximation(NamedTuple):
    precision: Floats
    pull: Floats
    coupling: Any  # [effect, entry of x], by compressed rows

    def tempered(self, shares: Floats) -> "GaussianApproximation":
        coupling = self.coupling.copy()
        coupling.data *= np.repeat(shares, np.diff(coupling.indptr))
        coupling.eliminate_zeros()
        return GaussianApproximation(shares * self.precision, shares * self.pull, coupling)


def eliminate(
    hessian: Any, gradient: Floats, at: Floats, order: Ints, families: Sequence[tuple[int, Floats]]
) -> GaussianApproximation:
    """`order` lists the free entries and then the effects. Each family is its number of levels, and the inverse of a
    level's prior Cholesky factor, [1 or level, entry, entry]."""
    curvature, slope, centre = hessian.tocsr()[order][:, order], gradient[order], at[order]
    end, parts, n_free = order.size, [], order.size - sum(n * root.shape[1] for n, root in families)
    for index, (n_levels, inverse_root) in reversed(list(enumerate(families))):
        size = inverse_root.shape[1]
        start, shape = end - n_levels * size, (n_levels, size, size)
        rows = curvature[start:end]
        (own, between), cross = _split(rows[:, start:end], shape), rows[:, :start]
        prior = inverse_root.swapaxes(1, 2) @ inverse_root
        lower = _reversed_cholesky(own + prior)
        solver = _block_diagonal(np.linalg.inv(lower).swapaxes(1, 2) if size > 1 else 1 / lower)
        cross = solver @ cross
        pushed = solver @ (slope[start:end] + (prior @ centre[start:end].reshape(-1, size, 1)).ravel())

        if index and np.square(np.diff(cross.indptr), dtype=float).sum() < _MOST_FILL:
            curvature, slope = curvature[:start, :start] - cross.T @ cross, slope[:start] - cross.T @ pushed
        if between is not None:
            pushed, cross = _with_levels_tied(solver @ between @ solver.T, pushed, cross, n_free)

        # A row of the factor is an effect's conditional posterior. Less its own conditional prior, it is the stand-in.
        diagonal, own_prior = (np.diagonal(x, axis1=1, axis2=2)[..., None] for x in (lower, inverse_root))
        within = diagonal * lower - own_prior * inverse_root
        precision = np.maximum(np.diagonal(within, axis1=1, axis2=2).ravel(), 0)
        at_centre = (lower @ centre[start:end].reshape(-1, size, 1)).ravel() + cross @ centre[:start]
        within = np.tril(within, -1) * (np.abs(within) > _NEGLIGIBLE * diagonal**2)
        coupling = sparse.hstack([cross.multiply(diagonal.reshape(-1, 1)).tocsr(), _block_diagonal(within)], "csr")
        coupling = sparse.csr_array(
            (coupling.data, order[coupling.indices], coupling.indptr), (end - start, order.size)
        )
        parts.append((precision, diagonal.ravel() * (at_centre - pushed), coupling))
        end = start
    precisions, pulls, couplings = zip(*parts[::-1], strict=True)
    return GaussianApproximation(np.concatenate(precisions), np.concatenate(pulls), sparse.vstack(couplings, "csr"))


def _split(matrix: Any, shape: tuple[int, int, int]) -> tuple[Floats, Any]:
    """Give each level's own block, and what ties the levels, if anything does."""
    entries, blocks = matrix.tocoo(), np.zeros(shape)
    (level, row), (other, column) = np.divmod(entries.row, shape[1]), np.divmod(entries.col, shape[1])
    same = level == other
    blocks[level[same], row[same], column[same]] = entries.data[same]
    if same.all():
        return blocks, None
    return blocks, sparse.csr_array((entries.data[~same], (entries.row[~same], entries.col[~same])), matrix.shape)


def _with_levels_tied(between: Any, pushed: Floats, cross: Any, n_free: int) -> tuple[Floats, Any]:
    """A crossed grouping ties all the levels. That is too costly to keep, but their joint response to the free
    entries is not, and without it the intercept mixes slowly. Conjugate gradients solve for every column at once."""
    left = np.column_stack([pushed, cross[:, :n_free].toarray()])
    solved, direction, squares = np.zeros_like(left), left.copy(), np.sum(left**2, axis=0) + 1e-300
    for _ in range(_SOLVER_STEPS):
        product = direction + between @ direction
        bend = np.sum(direction * product, axis=0)
        if np.any(bend < _LEAST_BEND * np.sum(direction**2, axis=0)):
            # What was eliminated before ignored its own ties, and can leave these levels less than no curvature.
            return pushed, cross
        length = squares / np.maximum(bend, 1e-300)
        solved, left = solved + length * direction, left - length * product
        squares, before = np.sum(left**2, axis=0) + 1e-300, squares
        direction = left + squares / before * direction
    return solved[:, 0], sparse.hstack([sparse.csr_array(solved[:, 1:]), cross[:, n_free:]], "csr")


def _block_diagonal(blocks: np.ndarray) -> Any:
    n, size, _ = blocks.shape
    columns = np.arange(n * size).reshape(n, 1, size).repeat(size, axis=1)
    parts = blocks.flatten(), columns.ravel(), np.arange(n * size + 1) * size
    matrix = sparse.csr_array(parts, (n * size, n * size))
    matrix.eliminate_zeros()
    return matrix


def _reversed_cholesky(matrices: Floats) -> np.ndarray:
    """Give the lower triangular L with L'L = the matrix. A trace more on the diagonal outweighs rounding."""
    if matrices.shape[1] == 1:
        return np.sqrt(np.maximum(matrices, 1e-300))
    steadied = matrices * (1 + 1e-9 * np.eye(matrices.shape[1]))
    return np.linalg.cholesky(steadied[:, ::-1, ::-1])[:, ::-1, ::-1].swapaxes(1, 2)
