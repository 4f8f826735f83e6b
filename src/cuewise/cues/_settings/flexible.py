"""Terms that a bias gets only where the settings call for them.

Whatever a bias misses adds the same variance to every condition, which makes an optimal observer look sub-optimal.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import fdtrc, fdtri

from cuewise._core.typing import Floats

_MOST_STEPS = 4
_CLEAR_STEP = 2e-5  # a p-value, which is so small since the best of all places is tested
_FEWEST_BESIDE_STEP = 5  # settings, on each side
_FURTHEST = 4  # in median sizes. Residuals are clipped there, so that a few guesses make no step
_CLEAR_BEND = 0.01  # a p-value


def with_steps(basis: Floats, target: Floats, error: Floats) -> Floats:
    """Add to an orthonormal `basis` each clear step of the errors, as where settings are repelled from a midline."""
    order = np.argsort(target, kind="stable")
    n_below = np.arange(1, target.size)
    can_step = (np.diff(target[order]) > 0) & (np.minimum(n_below, target.size - n_below) >= _FEWEST_BESIDE_STEP)
    for _ in range(_MOST_STEPS if can_step.any() else 0):
        residuals = error - basis @ (basis.T @ error)
        furthest = _FURTHEST * np.median(np.abs(residuals))
        residuals = np.clip(residuals, -furthest, furthest)
        residuals -= basis @ (basis.T @ residuals)

        # This is the score test of a step after each target. Only its part that the basis cannot follow counts.
        scores = np.cumsum(residuals[order])[:-1]
        unexplained = n_below - np.square(np.cumsum(basis[order], axis=0)[:-1]).sum(axis=1)
        gains = np.where(can_step & (unexplained > 1e-6), scores**2 / np.maximum(unexplained, 1e-6), 0)
        df = max(target.size - basis.shape[1] - 1, 1)
        variance_left = (residuals @ residuals - gains.max()) / df
        is_exact_fit = furthest <= 1e-9 * np.abs(error).max()
        if is_exact_fit or gains.max() <= fdtri(1, df, 1 - _CLEAR_STEP) * variance_left:
            break
        step = (target <= target[order[gains.argmax()]]).astype(float)
        step -= basis @ (basis.T @ step)
        basis = np.column_stack([basis, step / np.linalg.norm(step)])
    return basis


def bends(target: Floats) -> Floats:
    """Give the quadratic and cubic terms of targets, [row, axis], which follow a map that is warped."""
    centred = target - target.mean(axis=0)
    scaled = centred / (np.abs(centred).max() or 1)
    axes = range(target.shape[1])
    products = [*combinations_with_replacement(axes, 2), *combinations_with_replacement(axes, 3)]
    return np.column_stack([scaled[:, factors].prod(axis=1) for factors in products])


def fits_clearly_better(larger: Floats, smaller: Floats, error: Floats) -> bool:
    """Compare two orthonormal bases by an F test of the `error`, [row, axis]."""
    n_points, n_axes = error.shape
    left_by_larger, left_by_smaller = (np.square(error - own @ (own.T @ error)).sum() for own in (larger, smaller))
    df_gained, df_left = larger.shape[1] - smaller.shape[1], n_points - larger.shape[1]
    if min(df_gained, df_left, left_by_larger) <= 0:
        return False
    statistic = (left_by_smaller - left_by_larger) / df_gained / (left_by_larger / df_left)
    return bool(fdtrc(n_axes * df_gained, n_axes * df_left, max(statistic, 0)) < _CLEAR_BEND)
