"""A condition's residuals, measured so that guesses stand out among them.

A guess drags the mean of the few settings at its target, and so hides itself and makes the others look far. It cannot
drag a resistant smooth curve. Settings on a line and points are treated alike: a residual's *distance* is
Mahalanobis's, in the robust SDs at its target.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from cuewise._core.typing import Bools, Floats
from cuewise.cues._settings.basis import less_fit
from cuewise.cues._settings.bias import FULL_LEVERAGE

_CLEARLY_CLOSER = 0.85  # a ratio of the residuals' median sizes
# A setting is apart from the curve if it lies this many times further than the median one, and than from its own cell.
_APART = 2.5
_ABSOLUTE_ROUNDS, _BISQUARE_ROUNDS = 4, 3  # of reweighting
_SETTINGS_PER_TERM = 5  # with fewer, a resistant fit passes through half of them, and the rest look far
_BISQUARE_REACH = 6  # in median sizes of the residuals
_SHAPING_ROUNDS, _NEAR = 2, 2.5  # a cloud's shape is that of its points within _NEAR times the median distance
_ROUND_POINTS = 2  # the weight of a round shape in that, since a few points often line up by chance
_LEAST_GROWTH = 2  # a χ² for each degree of freedom, under which the noise is taken to be alike at all targets
_FEWEST_FOR_GROWTH = 15  # settings
_LEAST_SIZE = 0.3  # in median distances. It is added to each, since the log of a small one varies wildly


class Cloud(NamedTuple):
    """One condition's trials, before any is set aside."""

    settings: Floats  # [row, axis]
    residuals: Floats  # [row, axis]
    distances: Floats  # NaN where there is no residual
    unit: float  # the length, area or volume of one robust SD, at a typical target

    @classmethod
    def of(cls, settings: Floats, errors: Floats, smooth_basis: Floats, residuals: Floats, leverage: Floats) -> Self:
        """`smooth_basis` is orthonormal, as [row, term]. `residuals` and `leverage` are from the usual bias."""
        residuals = _undragged(errors, smooth_basis, residuals, leverage)
        n_axes = residuals.shape[1]
        distances, unit = lengths(residuals), 1.0
        has_residual = ~np.isnan(distances)
        if 2 * np.count_nonzero(distances[has_residual]) <= has_residual.sum():
            return cls(settings, residuals, np.zeros_like(distances), unit=0.0)

        for _ in range(_SHAPING_ROUNDS if n_axes > 1 else 0):
            near = residuals[distances <= _NEAR * np.median(distances[has_residual])]
            variances, axes = np.linalg.eigh(near.T @ near)
            sds = np.sqrt(variances + _ROUND_POINTS / len(near) * variances.mean())
            distances, unit = lengths(residuals @ axes / sds), sds.prod()
        distances = distances / _relative_noise(distances / np.median(distances[has_residual]), smooth_basis)
        robust_sd = np.median(distances[has_residual]) / distance_passed_by(0.5, n_axes)
        return cls(settings, residuals, distances / robust_sd, unit * robust_sd**n_axes)

    def rows(self, rows: Bools) -> Self:
        return type(self)(self.settings[rows], self.residuals[rows], self.distances[rows], self.unit)

    def beyond(self, distance: float, slack: Floats | float = 0.0) -> Bools:
        """Mark the settings that lie so far, even if each residual is shortened by its `slack`."""
        length = lengths(self.residuals)
        return self.distances * (length - slack) > distance * length


def lengths(residuals: Floats) -> Floats:
    return np.hypot.reduce(residuals, axis=1, initial=0)


def distance_passed_by(share: Floats | float, n_axes: int) -> Floats:
    """Give the distance beyond which this share of a Gaussian lies."""
    return np.sqrt(chdtri(n_axes, share))


def _undragged(errors: Floats, smooth_basis: Floats, residuals: Floats, leverage: Floats) -> Floats:
    """Give residuals of equal variance. A setting that is alone at its target may have NaN.

    They are about a resistant curve, unless the usual `residuals` are clearly smaller, as when each target has a bias
    of its own.
    """
    has_residual = leverage < FULL_LEVERAGE
    residuals = residuals / np.sqrt(np.where(has_residual, 1 - leverage, np.nan))[:, None]
    n_settings, n_terms = smooth_basis.shape
    if n_terms >= n_settings:
        return residuals

    about_curve = _resistant_residuals(errors, smooth_basis) * np.sqrt(n_settings / (n_settings - n_terms))
    if 2 * has_residual.sum() < n_settings:
        return about_curve
    usual_sizes, sizes = lengths(residuals), lengths(about_curve)
    typical = np.median(sizes)
    if np.median(usual_sizes[has_residual]) < _CLEARLY_CLOSER * typical:
        return residuals
    # Three or more settings that are far from the curve, but close to each other, have a bias of their own.
    is_one_of_three = leverage < 1 / 2.5  # a cell of n settings gives each a leverage of 1 / n
    is_with_its_cell = is_one_of_three & (sizes > _APART * np.maximum(typical, usual_sizes))
    return np.where(is_with_its_cell[:, None], residuals, about_curve)


def _resistant_residuals(errors: Floats, basis: Floats) -> Floats:
    """Fit by Tukey's bisquare, which ignores far values. It needs a good start, which least absolute errors give."""
    residuals = less_fit(errors, basis)
    n_settings, n_terms = basis.shape
    if n_settings < _SETTINGS_PER_TERM * n_terms:
        return residuals
    ridge = 1e-9 * np.eye(n_terms)  # for a term whose settings all lose their weight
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


def _relative_noise(sizes: Floats, smooth_basis: Floats) -> Floats | float:
    """Give the noise at each row's target, relative to the typical one. `sizes` have a median of 1.

    Without this, the settings at the noisiest targets would pass for guesses. It is a regression of the log sizes,
    which is shrunk by as much as chance would explain.
    """
    log_sizes = np.log(np.minimum(np.nan_to_num(sizes, nan=1), _BISQUARE_REACH) + _LEAST_SIZE)
    log_sizes -= log_sizes.mean()
    fitted = smooth_basis @ (smooth_basis.T @ log_sizes)
    n_settings, n_terms = smooth_basis.shape
    by_chance = _LEAST_GROWTH * (n_terms - 1) * np.sum((log_sizes - fitted) ** 2) / max(n_settings - n_terms, 1)
    explained = fitted @ fitted
    if n_settings < _FEWEST_FOR_GROWTH or not 0 < by_chance < explained:
        return 1.0
    return np.exp((1 - by_chance / explained) * (1 + _LEAST_SIZE) * fitted)
