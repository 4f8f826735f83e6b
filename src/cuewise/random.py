"""Exact samplers for the scale-mixture form of logistic noise (Holmes & Held, 2006).

If ψ follows the Kolmogorov–Smirnov distribution and λ = (2ψ)², then N(0, λ) is standard logistic.
One seed gives the same draws, to rounding, on every processor.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, RandomState
from cuewise._ext import variates

__all__ = ["kolmogorov_smirnov", "mixing_variance", "truncated_logistic"]


def truncated_logistic(loc: ArrayLike, positive: ArrayLike, *, random_state: RandomState = None) -> Floats:
    """Draw from unit-scale logistic distributions, truncated to one side of zero.

    Parameters
    ----------
    loc : array_like
        Locations before truncation.
    positive : array_like of bool
        True (or 1) keeps the side above zero, False (or 0) the side below. Broadcasts with `loc`.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    ndarray
        One draw for each element of the broadcast shape.
    """
    side = np.asarray(positive, dtype=object if isinstance(positive, list) else None)  # which may be ragged
    if side.dtype != bool and not np.isin(side, (0, 1)).all():
        raise OptionError(named("positive"), " must hold True and False, or 1 and 0. For signs, pass `sign > 0`.")
    locations, sides = np.broadcast_arrays(_table.finite("loc", loc), side.astype(bool, copy=False))
    out = np.empty(locations.shape)
    variates.truncated_logistic(seeding.stream(random_state), locations.ravel(), sides.ravel(), out.reshape(-1))
    return out[()]


def kolmogorov_smirnov(size: int | tuple[int, ...], *, random_state: RandomState = None) -> Floats:
    """Draw from the Kolmogorov–Smirnov limit distribution, `scipy.stats.kstwobign`.

    Parameters
    ----------
    size : int or tuple of int
        The shape of the result.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    ndarray
        The draws.
    """
    shape = [checks.whole("size", length, low=0) for length in (size if isinstance(size, tuple | list) else [size])]
    checks.fits_in_memory("The draws", math.prod(shape), "Draw them in several calls.")
    out = np.empty(shape)
    variates.kolmogorov_smirnov(seeding.stream(random_state), out.reshape(-1))
    return out


def mixing_variance(residual: ArrayLike, *, random_state: RandomState = None) -> Floats:
    """Draw the variance λ of logistic noise, given the value that the noise took.

    1 / λ follows the Pólya-Gamma distribution PG(2, residual).

    Parameters
    ----------
    residual : array_like
        The noise. Its sign does not matter.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    ndarray
        One draw for each residual.
    """
    residuals = _table.finite("residual", residual)
    out = np.empty(residuals.shape)
    variates.mixing_variance(seeding.stream(random_state), residuals.ravel(), out.reshape(-1))
    return out[()]
