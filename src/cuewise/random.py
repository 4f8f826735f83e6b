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
from cuewise._core.typing import Bools, Floats, RandomState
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
    sides = _checked_sides(positive)
    locations, sides = np.broadcast_arrays(_table.finite("loc", loc), sides)
    draws = np.empty(locations.shape)
    variates.truncated_logistic(seeding.stream(random_state), locations.ravel(), sides.ravel(), draws.reshape(-1))
    return draws[()]  # a scalar, if the inputs were


def _checked_sides(positive: ArrayLike) -> Bools:
    dtype = object if isinstance(positive, list) else None  # a list may be ragged
    sides = np.asarray(positive, dtype=dtype)
    if sides.dtype != bool and not np.isin(sides, (0, 1)).all():
        raise OptionError(named("positive"), " must hold True and False, or 1 and 0. For signs, pass `sign > 0`.")
    return sides.astype(bool, copy=False)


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
    lengths = size if isinstance(size, tuple | list) else [size]
    shape = [checks.whole("size", length, low=0) for length in lengths]
    checks.fits_in_memory("The draws", math.prod(shape), "Draw them in several calls.")
    draws = np.empty(shape)
    variates.kolmogorov_smirnov(seeding.stream(random_state), draws.reshape(-1))
    return draws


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
    draws = np.empty(residuals.shape)
    variates.mixing_variance(seeding.stream(random_state), residuals.ravel(), draws.reshape(-1))
    return draws[()]  # a scalar, if the input was
