"""Residuals among which guesses stand out.

A guess drags the mean of the few settings at its target, and so hides itself and makes the others look far. It cannot
drag a resistant smooth curve.
"""

import numpy as np

from cuewise._core.typing import Floats
from cuewise.cues._settings.bias import FULL_LEVERAGE

_CLEARLY_CLOSER = 0.85  # a ratio of the residuals' median sizes
_ABSOLUTE_ROUNDS, _BISQUARE_ROUNDS = 4, 3  # of reweighting
_BISQUARE_REACH = 6  # in median sizes of the residuals


def undragged(errors: Floats, smooth_basis: Floats, residuals: Floats, leverage: Floats) -> Floats:
    """Give residuals of equal variance, as [row, axis]. A setting that is alone at its target may have NaN.

    They are about a resistant curve, unless the bias's own `residuals` are clearly smaller, as when each target has a
    bias of its own. `smooth_basis` is orthonormal.
    """
    has_residual = leverage < FULL_LEVERAGE
    residuals = residuals / np.sqrt(np.where(has_residual, 1 - leverage, np.nan))[:, None]
    n_settings, n_terms = smooth_basis.shape
    if n_terms >= n_settings:
        return residuals

    about_curve = _resistant_residuals(errors, smooth_basis) * np.sqrt(n_settings / (n_settings - n_terms))
    if 2 * has_residual.sum() < n_settings:
        return about_curve
    is_clearly_closer = np.median(lengths(residuals[has_residual])) < _CLEARLY_CLOSER * np.median(lengths(about_curve))
    return residuals if is_clearly_closer else about_curve


def lengths(residuals: Floats) -> Floats:
    return np.hypot.reduce(residuals, axis=1, initial=0)


def _resistant_residuals(errors: Floats, basis: Floats) -> Floats:
    """Fit by Tukey's bisquare, which ignores far values. It needs a good start, which least absolute errors give."""
    residuals = errors - basis @ (basis.T @ errors)
    ridge = 1e-9 * np.eye(basis.shape[1])  # for a term whose settings all lose their weight
    for round_number in range(_ABSOLUTE_ROUNDS + _BISQUARE_ROUNDS):
        sizes = lengths(residuals)
        typical = np.partition(sizes, sizes.size // 2)[sizes.size // 2]
        if not typical:
            break
        if round_number < _ABSOLUTE_ROUNDS:
            weights = 1 / np.maximum(sizes / typical, 0.5)
        else:
            weights = (1 - np.minimum(sizes / typical / _BISQUARE_REACH, 1) ** 2) ** 2
        weighted = basis.T * weights
        residuals = residuals - basis @ np.linalg.solve(weighted @ basis + ridge, weighted @ residuals)
    return residuals
