"""Rows as the compiled kernels read them. `_ext/simd/regression/rows.h` defines the layout.

A *tile* is `TILE` consecutive rows, stored column by column so that one column of it fills a cache line. The last tile
is padded with rows of weight zero. `_ext/models/regression.pyx` reads the attributes of these classes by name.
"""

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
_WHITENED_NORM = 2.01  # X'WX / 4 is then at most the identity, so the spectral norm is at most 2, but for rounding


class _Rows:
    """Each row's offset, label and weight, padded to whole tiles.

    `in_float` and `in_double` hold the three in that order, as [3, row], in single and in double precision.
    """

    def __init__(self, n_columns: int, offset: Floats, label: NDArray, weight: Floats) -> None:
        self.n_rows = len(weight)
        self.n_columns = n_columns
        n_padded = n_tiles(self.n_rows) * TILE
        self.in_float = aligned_zeros(3 * n_padded, np.float32).reshape(3, -1)
        self.in_double = aligned_zeros(3 * n_padded, np.float64).reshape(3, -1)
        for values in (self.in_float, self.in_double):
            values[:, : self.n_rows] = offset, label, weight
        self.offset, self.label, self.weight = self.in_double
        self.spectral_norm = np.inf  # an upper bound on that of the weighted rows

    def set_weights(self, weights: Floats) -> None:
        """Change the rows' weights where the kernels read them."""
        for _, _, stored in (self.in_float, self.in_double):
            stored[: self.n_rows] = weights


class CompressedRows(_Rows):
    """Sparse rows in CSR format: `starts`, `indices` and `values`. `high` holds the values in single precision."""

    is_sparse = True

    def __init__(self, matrix: sparse.csr_array, offset: Floats, label: NDArray, weight: Floats) -> None:
        super().__init__(matrix.shape[1], offset, label, weight)
        self.matrix = matrix
        self.column_norms = np.sqrt(weight @ matrix.power(2))
        n_padding_rows = len(self.weight) - self.n_rows
        self.starts = np.pad(matrix.indptr, (0, n_padding_rows), "edge").astype(np.int64)
        # One entry more gives even a matrix of zeros an address.
        self.indices = np.pad(matrix.indices, (0, 1)).astype(np.int32)
        self.values = np.append(matrix.data, 0.0)
        self.high = self.values.astype(np.float32)
        self.longest_row = int(np.diff(self.starts).max())
        self.work_per_row = _SPARSE_ENTRY_WORK * matrix.nnz / self.n_rows

    def columns(self, part: slice) -> Any:
        """Give a range of the rows as a sparse [column, row]."""
        return self.matrix[part].T


class TiledRows(_Rows):
    """Dense rows, as [tile, column, row].

    Each entry is the sum of two single-precision numbers: `high` is its rounded value and `low` is the remainder. A
    pass in single precision reads `high` alone. `rows` gives each range of the matrix in turn, so that the whole is
    never held twice.
    """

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
        self.longest_row = n_columns
        self.work_per_row = n_columns
        halves = aligned_zeros(2 * len(self.weight) * n_columns, np.float32)
        self.high, self.low = halves.reshape(2, -1, n_columns, TILE)

        def store(part: slice) -> Floats:
            """Store a range of the rows, and give each column's weighted sum of squares over them."""
            block = rows(part)
            squares = weight[part] @ np.square(block)
            n_padding_rows = -len(block) % TILE
            if n_padding_rows:
                block = np.concatenate([block, np.zeros((n_padding_rows, n_columns))])
            block = block.reshape(-1, TILE, n_columns).transpose(0, 2, 1).copy()
            tiles = _tiles_of(part)
            self.high[tiles] = block
            self.low[tiles] = block - self.high[tiles]
            return squares

        squares = sum(workers.map(store, chunks(self.n_rows, n_columns)))
        self.column_norms = np.sqrt(squares)
        self.spectral_norm = float(np.linalg.norm(self.column_norms))  # the Frobenius norm, which is never less

    def note_whitening(self, prior_rows: Any) -> None:
        """Tighten `spectral_norm`, given that these rows X were whitened together with the prior's rows P.

        X'WX / 4 + P'P is then the identity, unless rounding spoilt the whitening, which its diagonal would show.
        """
        diagonal = self.column_norms**2 / 4 + (prior_rows**2).sum(axis=0)
        if np.abs(diagonal - 1).max() < 1e-6:
            self.spectral_norm = min(self.spectral_norm, _WHITENED_NORM)

    def subset(self, rows: Ints) -> "TiledRows":
        """Give the rows at these positions, rounded to single precision."""
        kept = self.high[rows // TILE, :, rows % TILE]
        offset, label, weight = self.in_double[:, rows]
        return TiledRows(lambda part: kept[part], self.n_columns, offset, label, weight, Workers(1))

    def columns(self, part: slice) -> Floats:
        """Give a range of the rows as [column, row], in double precision. It must start on a tile."""
        tiles = _tiles_of(part)
        high = self.high[tiles].transpose(1, 0, 2)
        low = self.low[tiles].transpose(1, 0, 2)
        padded = np.add(high, low, dtype=float, order="C").reshape(self.n_columns, -1)
        return padded[:, : part.stop - part.start]


class TiledGroups:
    """One grouping's levels, [row], and the values of its terms, [row, term], padded as the rows are.

    `squares` is the weighted sum of the values' squares, as [level, term].
    """

    def __init__(self, level: Ints, values: Floats, weights: Floats, n_levels: int) -> None:
        n_padding_rows = -len(level) % TILE
        self.level = np.pad(level, (0, n_padding_rows), "edge").astype(np.int32)
        self.in_double = np.ascontiguousarray(np.pad(values, [(0, n_padding_rows), (0, 0)]))
        self.in_float = self.in_double.astype(np.float32)
        squares_by_term = [np.bincount(level, weights * term**2, n_levels) for term in values.T]
        self.squares = np.column_stack(squares_by_term)


def n_tiles(n_rows: int) -> int:
    """Count the tiles that hold this many rows."""
    return (n_rows + TILE - 1) // TILE


def _tiles_of(part: slice) -> slice:
    return slice(part.start // TILE, n_tiles(part.stop))
