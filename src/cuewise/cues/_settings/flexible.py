"""Terms that a bias gets only where the settings call for them.

Whatever a bias misses adds the same variance to every condition, which makes an optimal observer look sub-optimal.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import fdtrc, fdtri

from cuewise._core.typing import Floats
from cuewise.cues._settings.basis import less_fit, orthonormal

_MOST_JUMPS = 4
_CLEAR_JUMP = 2e-5  # a p-value, which is so small since the best of all places is tested
_FEWEST_BESIDE_JUMP = 5  # settings, on each side
_FURTHEST = 4  # in median sizes. Residuals are clipped there, so that a few guesses make no jump
_CLEAR_BEND = 0.01  # a p-value


def with_jumps(basis: Floats, target: Floats, error: Floats) -> Floats:
    """Add to an orthonormal `basis` each clear jump of the errors, as where settings are repelled from a midline."""
    order = np.argsort(target, kind="stable")
    n_below = np.arange(1, target.size)
    can_jump = (np.diff(target[order]) > 0) & (np.minimum(n_below, target.size - n_below) >= _FEWEST_BESIDE_JUMP)
    for _ in range(_MOST_JUMPS if can_jump.any() else 0):
        residuals = less_fit(error, basis)
        furthest = _FURTHEST * np.median(np.abs(residuals))
        residuals = less_fit(np.clip(residuals, -furthest, furthest), basis)

        # This is the score test of a jump after each target. Only its part that the basis cannot follow counts.
        scores = np.cumsum(residuals[order])[:-1]
        unexplained = n_below - np.square(np.cumsum(basis[order], axis=0)[:-1]).sum(axis=1)
        gains = np.where(can_jump & (unexplained > 1e-6), scores**2 / np.maximum(unexplained, 1e-6), 0)
        df = max(target.size - basis.shape[1] - 1, 1)
        variance_left = (residuals @ residuals - gains.max()) / df
        is_exact_fit = furthest <= 1e-9 * np.abs(error).max()
        if is_exact_fit or gains.max() <= fdtri(1, df, 1 - _CLEAR_JUMP) * variance_left:
            break
        is_below = target <= target[order[gains.argmax()]]
        jump = less_fit(is_below.astype(float), basis)
        basis = np.column_stack([basis, jump / np.linalg.norm(jump)])
    return basis


def plane(others: Floats, target: Floats) -> Floats:
    """Give an orthonormal basis for the `others` terms, and for a linear map of the targets, [row, axis]."""
    return orthonormal(np.column_stack([others, target - target.mean(axis=0)]))


def with_bends(basis: Floats, target: Floats) -> Floats:
    """Add the targets' quadratic and cubic terms, which follow a map that is warped."""
    centred = target - target.mean(axis=0)
    scaled = centred / (np.abs(centred).max() or 1)
    axes = range(target.shape[1])
    products = [*combinations_with_replacement(axes, 2), *combinations_with_replacement(axes, 3)]
    bends = [scaled[:, factors].prod(axis=1) for factors in products]
    return orthonormal(np.column_stack([basis, *bends]))


def fits_clearly_better(larger: Floats, smaller: Floats, error: Floats) -> bool:
    """Compare two orthonormal bases by an F test of the `error`, [row, axis]."""
    n_points, n_axes = error.shape
    left_by_larger, left_by_smaller = (np.square(less_fit(error, own)).sum() for own in (larger, smaller))
    df_gained, df_left = larger.shape[1] - smaller.shape[1], n_points - larger.shape[1]
    if min(df_gained, df_left, left_by_larger) <= 0:
        return False
    statistic = (left_by_smaller - left_by_larger) / df_gained / (left_by_larger / df_left)
    return bool(fdtrc(n_axes * df_gained, n_axes * df_left, max(statistic, 0)) < _CLEAR_BEND)
