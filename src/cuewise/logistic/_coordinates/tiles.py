"""Rows as the kernels read them. `_ext/simd/regression/rows.h` defines the layout."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._ext.memory import aligned_zeros
from cuewise._ext.regression import TILE

_SPARSE_ENTRY_WORK = 16  # a tile's entries that cost as much as one compressed entry


class _Rows:
    """Each row's offset, label and weight, padded to whole tiles."""

    def __init__(self, n_columns: int, offset: Floats, label: NDArray, weight: Floats) -> None:
        self.n_rows, self.n_columns, n_padded = len(weight), n_columns, -(-len(weight) // TILE) * TILE
        self.in_float, self.in_double = (aligned_zeros(3 * n_padded, kind).reshape(3, -1) for kind in "fd")
        self.in_float[:, : len(weight)] = self.in_double[:, : len(weight)] = offset, label, weight
        self.offset, self.label, self.weight = self.in_double
        self.spectral_norm = np.inf  # a bound on that of the weighted rows


class CompressedRows(_Rows):
    is_sparse = True

    def __init__(self, matrix: sparse.csr_array, offset: Floats, label: NDArray, weight: Floats) -> None:
        super().__init__(matrix.shape[1], offset, label, weight)
        self.matrix, self.column_norms = matrix, np.sqrt(weight @ matrix.power(2))
        self.starts = np.pad(matrix.indptr, (0, len(self.weight) - len(weight)), "edge").astype(np.int64)
        # One entry more gives even a matrix of zeros an address.
        self.indices, self.values = np.pad(matrix.indices, (0, 1)).astype(np.int32), np.append(matrix.data, 0.0)
        self.high, self.longest_row = self.values.astype(np.float32), int(np.diff(self.starts).max())
        self.work_per_row = _SPARSE_ENTRY_WORK * matrix.nnz / len(weight)

    def columns(self, part: slice) -> Any:
        return self.matrix[part].T


class TiledRows(_Rows):
    """`rows` gives each range of the matrix in turn, so that the whole is never held twice."""

    is_sparse = False

    def __init__(
        self,
        rows: Callable[[slice], Floats],
        n_columns: int,
        offset: Floats,
        label: NDArray,
        weight: Floats,
        workers: Workers,
    ) -> None:
        super().__init__(n_columns, offset, label, weight)
        self.longest_row = self.work_per_row = n_columns
        halves = aligned_zeros(2 * len(self.weight) * n_columns, np.float32)
        self.high, self.low = halves.reshape(2, -1, n_columns, TILE)

        def fill(part: slice) -> Floats:
            block, tiles = rows(part), _tiles_of(part)
            squares = weight[part] @ np.square(block)
            if len(block) % TILE:
                block = np.concatenate([block, np.zeros((-len(block) % TILE, n_columns))])
            block = block.reshape(-1, TILE, n_columns).transpose(0, 2, 1).copy()
            self.high[tiles] = block
            self.low[tiles] = block - self.high[tiles]
            return squares

        self.column_norms = np.sqrt(sum(workers.map(fill, chunks(len(weight), n_columns))))
        self.spectral_norm = float(np.linalg.norm(self.column_norms))

    def note_whitening(self, prior_rows: Any) -> None:
        """X'WX / 4 + P'P is the identity, unless rounding spoilt the whitening, which its diagonal then shows."""
        if np.abs(self.column_norms**2 / 4 + (prior_rows**2).sum(axis=0) - 1).max() < 1e-6:
            self.spectral_norm = min(self.spectral_norm, 2.01)

    def subset(self, rows: Ints) -> "TiledRows":
        """Give some rows, in single precision."""
        kept = self.high[rows // TILE, :, rows % TILE]
        offset, label, weight = self.in_double[:, rows]
        return TiledRows(kept.__getitem__, self.n_columns, offset, label, weight, Workers(1))

    def columns(self, part: slice) -> Floats:
        """Give the transpose of a range of rows that starts on a tile."""
        high, low = (half[_tiles_of(part)].transpose(1, 0, 2) for half in (self.high, self.low))
        return np.add(high, low, dtype=float, order="C").reshape(len(high), -1)[:, : part.stop - part.start]


class TiledGroups:
    """One grouping's levels and values, padded as the rows are. `squares` sums the values' by level and term."""

    def __init__(self, level: Ints, values: Floats, weights: Floats, n_levels: int) -> None:
        padding = -len(level) % TILE
        self.level = np.pad(level, (0, padding), "edge").astype(np.int32)
        self.in_double = np.ascontiguousarray(np.pad(values, [(0, padding), (0, 0)]))
        self.in_float = self.in_double.astype(np.float32)
        self.squares = np.column_stack([np.bincount(level, weights * term**2, n_levels) for term in values.T])


def _tiles_of(part: slice) -> slice:
    return slice(part.start // TILE, -(-part.stop // TILE))
