"""Least squares on an orthonormal basis, which is [row, term]."""

import numpy as np
from scipy.linalg import orth

from cuewise._core.typing import Floats


def orthonormal(columns: Floats) -> Floats:
    """Give an orthonormal basis for the span of `columns`, whatever their units."""
    scale = np.maximum(np.abs(columns).max(axis=0), 1e-300)
    return orth(columns / scale, rcond=1e-9)


def less_fit(values: Floats, basis: Floats) -> Floats:
    """Give the residuals of a least-squares fit."""
    return values - basis @ (basis.T @ values)
