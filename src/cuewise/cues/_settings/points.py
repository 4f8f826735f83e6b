"""Responses that are points, whose SD is the root of the variances summed over the axes.

A condition's points are taken about their bias and trimmed to an ellipsoid, and the covariance of the rest is corrected
for the trimming by simulation. The same simulations give the null observers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr

from cuewise._core.errors import UnusableError
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._experiment.trials import indicators
from cuewise.cues._settings.basis import less_fit, orthonormal
from cuewise.cues._settings.bias import FULL_LEVERAGE, Layout
from cuewise.cues._settings.cloud import distance_passed_by
from cuewise.cues._settings.flexible import fits_clearly_better, plane, with_bends
from cuewise.cues._settings.scatter import Method, require_enough
from cuewise.cues._settings.stray_points import wild_points

_FLAT = 1e12  # a covariance's condition number
_LARGEST_SIMULATED = 100  # points in a sample, beyond which an estimate's errors only shrink, as 1 / sqrt(n)
_CALIBRATION_POINTS = 400_000  # gives the trimming constant to about 0.2%
# Conflicts that vary by less than this share of the responses' variance say nothing of the weights, and with equal
# weights assumed they add at most a quarter as much to it.
_LEAST_CONFLICT_SHARE = 0.03


@dataclass(frozen=True)
class ResidualPoints:
    """The points of one condition, less their bias."""

    residuals: Floats  # [row, axis]
    n_free: int  # the number of independent points that they are worth
    covariance: Floats  # [axis, axis], corrected for the trimming
    n_trimmed: int
    wild: Ints  # their places among the points

    @property
    def variance(self) -> float:
        return float(np.trace(self.covariance))


def residual_points(
    response: Floats, target: Floats, layout: Layout, method: Method, is_guess: Bools | bool = False
) -> ResidualPoints:
    """Measure points about their bias. Guesses are treated as wild.

    `response` and `target` are [row, axis], and the layout's offsets are [row, cue × axis].
    """
    error = response - target
    require_enough(len(error))
    is_wild = wild_points(error, layout) | is_guess
    cells_repeat = layout.cells(*target.T).max() < len(error) // 2  # by design, whatever is then set aside
    if method.trimming.sets_wild_aside:
        error, target, layout = error[~is_wild], target[~is_wild], layout.rows(~is_wild)
    n_points, n_axes = error.shape

    has_mean_per_cell = method.bias == "per-target" or (method.bias == "auto" and cells_repeat)
    if has_mean_per_cell:
        basis = orthonormal(indicators(layout.cells(*target.T)))
    else:
        basis = _smooth_basis(error, target, layout, method.bias)
    residuals = less_fit(error, basis)
    df = n_axes * (n_points - basis.shape[1])
    if not has_mean_per_cell and np.ptp(layout.offsets, axis=0).any():
        residuals, n_weights = _less_shifts_toward_cues(residuals, less_fit(layout.offsets, basis))
        df -= n_weights
    n_free = n_points - basis.shape[1] + 1
    require_enough(n_free - n_axes + 1)

    equalised = _with_equal_variances(residuals, basis, df, magnitude=np.abs(response).max())
    if np.linalg.cond(np.cov(equalised.T)) > _FLAT:
        raise UnusableError("the points lie on a line or a plane; leave out an axis")
    covariances, n_kept = _trimmed_covariances(equalised[None], method.trimming.cutoff)
    if np.linalg.cond(covariances[0]) > _FLAT:
        raise UnusableError("after trimming, the points lie on a line or a plane, as they do in too coarse steps")
    constant = _calibration(n_free, n_axes, method.trimming.cutoff).constant
    n_trimmed = int(len(equalised) - n_kept[0])
    return ResidualPoints(equalised, n_free, covariances[0] / constant, n_trimmed, np.flatnonzero(is_wild))


def _smooth_basis(error: Floats, target: Floats, layout: Layout, model: str) -> Floats:
    """Give a basis, [row, term], for a constant error in each group and, where it applies, a plane or a bent one."""
    constants = indicators(layout.group)
    if model == "constant" or _is_one_target(target, layout):
        return orthonormal(constants)
    flat = plane(constants, target)
    bent = with_bends(flat, target)
    has_room = len(error) >= 2 * bent.shape[1]
    return bent if model == "auto" and has_room and fits_clearly_better(bent, flat, error) else flat


def _is_one_target(target: Floats, layout: Layout) -> bool:
    """Say whether the cues' mean varies only because the conflict does, so that there is really one target."""
    unexplained = less_fit(target, orthonormal(layout.columns()))
    return bool(np.abs(unexplained).max() <= 1e-5 * np.abs(target).max())


def _less_shifts_toward_cues(residuals: Floats, offsets: Floats) -> tuple[Floats, int]:
    """Regress `residuals`, [row, axis], on the cues' `offsets`, [row, cue × axis], if those vary enough.

    Each cue has one weight, which serves every axis. This gives the new residuals, and the number of weights fitted.
    """
    n_points, n_axes = residuals.shape
    offsets = offsets.reshape(n_points, -1, n_axes)
    if np.square(offsets).sum() > _LEAST_CONFLICT_SHARE * np.square(residuals).sum():
        basis = orthonormal(offsets.swapaxes(1, 2).reshape(residuals.size, -1))  # [row × axis, weight]
        return less_fit(residuals.ravel(), basis).reshape(residuals.shape), basis.shape[1]
    return residuals, 0


def _with_equal_variances(residuals: Floats, basis: Floats, df: int, magnitude: float) -> Floats:
    """Even out the residuals' variances for trimming, keeping their pooled variance, which has `df` over all the axes.

    A point that is alone at its target has no residual, and is dropped. `magnitude` is that of the responses.
    """
    leverage = np.square(basis).sum(axis=1)
    is_informative = leverage < FULL_LEVERAGE
    equalised = residuals[is_informative] / np.sqrt(1 - leverage[is_informative, None])
    equalised -= equalised.mean(axis=0)
    if not np.abs(equalised).max() > 1e-14 * magnitude:
        raise UnusableError("zero variance")

    n_axes = residuals.shape[1]
    pooled_variance = n_axes * np.square(residuals).sum() / df  # summed over the axes
    equalised *= np.sqrt(pooled_variance / equalised.var(axis=0, ddof=1).sum())
    return equalised


def _trimmed_covariances(samples: Floats, cutoff: float) -> tuple[Floats, Floats]:
    """Trim each of the `samples`, [sample, point, axis], to the ellipsoid that holds as much of a Gaussian as ±cutoff.

    Give the covariances of what is left, [sample, axis, axis], and the number of points that each sample keeps.
    """
    n_samples, n_points, n_axes = samples.shape
    kept = np.ones((n_samples, n_points, 1))
    deviations, covariances = _deviations_and_covariances(samples, kept)
    if math.isfinite(cutoff):
        squared_mahalanobis = np.sum(deviations @ np.linalg.inv(covariances) * deviations, axis=2, keepdims=True)
        kept = (squared_mahalanobis < _squared_radius(n_axes, cutoff)).astype(float)
        _, covariances = _deviations_and_covariances(samples, kept)
    return covariances, kept.sum(axis=(1, 2))


def _deviations_and_covariances(samples: Floats, kept: Floats) -> tuple[Floats, Floats]:
    """Give every point less the mean of those that are `kept`, and the covariance of those.

    `kept` is 1 or 0, as [sample, point, 1].
    """
    n_kept = kept.sum(axis=1, keepdims=True)
    means = (samples * kept).sum(axis=1, keepdims=True) / n_kept
    deviations = samples - means
    covariances = (deviations * kept).swapaxes(1, 2) @ deviations / (n_kept - 1)
    return deviations, covariances


def _share_within(cutoff: float) -> float:
    """Give the share of a Gaussian that lies within `cutoff` SDs of its mean."""
    return chdtr(1, cutoff**2)


def _squared_radius(n_axes: int, cutoff: float) -> float:
    """Give the squared Mahalanobis distance that holds as much of a Gaussian as ±cutoff does on one axis."""
    return float(distance_passed_by(1 - _share_within(cutoff), n_axes)) ** 2


class _Calibration(NamedTuple):
    covariances: Floats  # corrected estimates from standard normal samples, [sample, axis, axis]
    constant: float  # a trimmed covariance is corrected by dividing by this


@lru_cache(maxsize=256)
def _calibration(n: int, n_axes: int, cutoff: float) -> _Calibration:
    """Simulate the trimmed covariances of samples of `n` standard normal points, from a fixed seed.

    The trimming commutes with any linear map, so these serve a Gaussian of any shape.
    """
    if n > _LARGEST_SIMULATED:
        simulated = _calibration(_LARGEST_SIMULATED, n_axes, cutoff)
        identity = np.eye(n_axes)
        shrinkage = np.sqrt((_LARGEST_SIMULATED - 1) / (n - 1))
        covariances = identity + (simulated.covariances - identity) * shrinkage
        # The constant is interpolated in 1 / n toward its exact value for an infinite sample.
        limit = chdtr(n_axes + 2, _squared_radius(n_axes, cutoff)) / _share_within(cutoff)
        constant = limit + (simulated.constant - limit) * _LARGEST_SIMULATED / n
        return _Calibration(covariances, constant)

    samples = np.random.default_rng(n).standard_normal((_CALIBRATION_POINTS // n, n, n_axes))
    covariances, _ = _trimmed_covariances(samples, cutoff)
    mean_variance = float(np.trace(covariances.mean(axis=0))) / n_axes
    constant = mean_variance if math.isfinite(cutoff) else 1.0
    return _Calibration(covariances / mean_variance, constant)


def log_sigma_moments(points: ResidualPoints, cutoff: float) -> tuple[float, float]:
    """Give the bias and the variance of the points' log SD."""
    standard = _calibration(points.n_free, len(points.covariance), cutoff).covariances
    # With C the points' covariance, a standard estimate S stands for an estimated variance of trace(S C).
    simulated_variances = standard.reshape(len(standard), -1) @ points.covariance.ravel()
    log_errors = np.log(simulated_variances / points.variance) / 2
    return float(log_errors.mean()), float(log_errors.var())


class PointNull:
    """Gaussian null observers, in which each condition keeps the shape of its own covariance.

    `covariances` is [condition, data set, axis, axis], and `reliabilities` is [condition, data set]. Data set 0 is the
    real one, and the others are its simulated repetitions. A condition that could not be measured is NaN.
    """

    def __init__(
        self,
        conditions: Sequence[ResidualPoints | None],
        design: Design,
        cutoff: float,
        n_simulations: int,
        rng: np.random.Generator,
    ) -> None:
        self.design = design
        measured = [points for points in conditions if points is not None]
        n_axes = len(measured[0].covariance) if measured else 1

        self.covariances = np.full((len(conditions), 1 + n_simulations, n_axes, n_axes), np.nan)
        for condition in design.order.tolist():
            points = conditions[condition]
            if points is None:
                continue
            standard = _calibration(points.n_free, n_axes, cutoff).covariances
            drawn = standard[rng.integers(len(standard), size=n_simulations)].reshape(n_simulations, -1)
            # With L the Cholesky factor, each standard estimate S becomes L S L′. Flattened, that is (L ⊗ L) vec(S).
            factor = np.linalg.cholesky(points.covariance)
            self.covariances[condition, 0] = points.covariance
            self.covariances[condition, 1:] = (drawn @ np.kron(factor, factor).T).reshape(-1, n_axes, n_axes)
        self.reliabilities = 1 / np.einsum("csii->cs", self.covariances)  # one over the trace

    def measurement(self, *, anisotropic: bool) -> Measurement:
        """Give the measurement. If `anisotropic`, its optimal observer weighs each direction by itself."""
        measured = self.reliabilities[:, 0]
        ratios = self.reliabilities[:, 1:] / self.reliabilities[:, :1]

        def simulate(truth: Floats) -> Floats:
            return truth[:, None] * ratios

        if not anisotropic:
            return Measurement(measured, simulate)
        gains = self._gains_of_matrix_weights()
        return Measurement(measured, simulate, gains=(gains[:, 0], gains[:, 1:]))

    def _gains_of_matrix_weights(self) -> Floats:
        """Give the best reliability that matrix weights reach, over the sum of the cues', as [condition, data set]."""
        gains = np.full(self.reliabilities.shape, np.nan)
        for combined, cues in zip(self.design.combined, self.design.cues, strict=True):
            if np.isnan(self.reliabilities[cues, 0]).any():
                continue
            summed_precision = np.linalg.inv(self.covariances[cues]).sum(axis=0)
            optimal_reliability = 1 / np.einsum("sii->s", np.linalg.inv(summed_precision))
            gains[combined] = optimal_reliability / self.reliabilities[cues].sum(axis=0)
        return gains

    def matrix_weights(self, cues: Ints, conflicts: Floats) -> Floats:
        """Give each cue's optimal weight along the `conflicts`, [conflict, axis], as [cue, data set]."""
        precisions = np.linalg.inv(self.covariances[cues])
        weight_matrices = np.linalg.inv(precisions.sum(axis=0)) @ precisions  # [cue, data set, axis, axis]
        # For a weight matrix W and conflicts d, the weight along them is Σ d′ W d / Σ d′ d.
        outer_products = conflicts.T @ conflicts
        return np.einsum("csij,ji->cs", weight_matrices, outer_products) / np.trace(outer_products)
