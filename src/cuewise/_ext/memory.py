"""Arrays for the vector kernels."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray:
    """Allocate on a cache-line boundary, so that no vector load straddles two lines."""
    n_bytes = size * np.dtype(dtype).itemsize
    memory = np.full(n_bytes + CACHE_LINE, 0, np.uint8)  # unlike np.zeros, this asks for huge pages
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + n_bytes].view(dtype)
