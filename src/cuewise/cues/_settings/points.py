"""Responses that are points. Their SD is the root of the variances summed over the axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtr, chdtri

from cuewise import _table
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats, Ints
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._experiment.trials import indicators
from cuewise.cues._settings.bias import Layout, orthonormal
from cuewise.cues._settings.scatter import Method, require_enough

_LARGEST_SIMULATED = 100  # beyond which an estimate's errors only shrink, as 1 / sqrt(n)
# Conflicts that vary by less than this share of the responses' variance say nothing of the weights, and with equal
# weights assumed they add at most a quarter as much to it.
_LEAST_PULL = 0.03
_CALIBRATION_POINTS = 400_000  # gives the trimming constant to about 0.2%


@dataclass(frozen=True)
class ResidualPoints:
    """The points of one condition, less their bias."""

    residuals: Floats
    n_free: int
    covariance: Floats
    n_trimmed: int
    wild: tuple[tuple[float, ...], ...] = ()

    @property
    def variance(self) -> float:
        return float(np.trace(self.covariance))


def residual_points(response: Floats, target: Floats, layout: Layout, method: Method) -> ResidualPoints:
    """Take [row, axis], with the layout's offsets as [row, cue × axis]."""
    n_axes, error = response.shape[1], response - target
    require_enough(len(error))
    allowance = np.abs(layout.offsets).max(axis=1, initial=0)
    is_wild = np.any([_table.wild(axis, allowance) for axis in error.T], axis=0)
    wild = tuple(map(tuple, response[is_wild].tolist()))
    if method.trimming.sets_wild_aside:
        error, target, layout = error[~is_wild], target[~is_wild], layout.rows(~is_wild)

    cell = layout.cells(*target.T)
    by_cell = method.bias == "per-target" or (method.bias == "auto" and cell.max() < len(error) // 2)
    linear = [indicators(layout.group)]
    if method.bias != "constant" and not _is_explained(target, layout.columns()):
        linear.append(target - target.mean(axis=0))
    basis = orthonormal(indicators(cell) if by_cell else np.column_stack(linear))
    residuals = error - basis @ (basis.T @ error)
    df = n_axes * (len(error) - basis.shape[1])
    if not by_cell and np.ptp(layout.offsets, axis=0).any():  # each cue has one weight, on every axis
        pulls = (layout.offsets - basis @ (basis.T @ layout.offsets)).reshape(len(error), -1, n_axes)
        if np.square(pulls).sum() > _LEAST_PULL * np.square(residuals).sum():
            along = orthonormal(pulls.swapaxes(1, 2).reshape(residuals.size, -1))
            residuals = residuals - (along @ (along.T @ residuals.ravel())).reshape(residuals.shape)
            df -= along.shape[1]
    n_free = len(error) - basis.shape[1] + 1
    require_enough(n_free - n_axes + 1)

    leverage = np.square(basis).sum(axis=1)
    evened = residuals[leverage < 1 - 1e-9] / np.sqrt(1 - leverage[leverage < 1 - 1e-9, None])
    evened -= evened.mean(axis=0)
    if not np.abs(evened).max() > 1e-14 * np.abs(response).max():
        raise UnusableError("zero variance")
    evened *= np.sqrt(n_axes * np.square(residuals).sum() / df / evened.var(axis=0, ddof=1).sum())
    if np.linalg.cond(np.cov(evened.T)) > 1e12:
        raise UnusableError("the points lie on a line or a plane; leave out an axis")
    (covariance,), (n_kept,) = _trimmed(evened[None], method.trimming.cutoff)
    constant = _estimates(n_free, n_axes, method.trimming.cutoff)[1]
    return ResidualPoints(evened, n_free, covariance / constant, int(len(evened) - n_kept), wild)


def _is_explained(target: Floats, columns: Floats) -> bool:
    """Say whether the cues' mean varies only because the conflict does, so that there is really one target."""
    basis = orthonormal(columns)
    return bool(np.abs(target - basis @ (basis.T @ target)).max() <= 1e-5 * np.abs(target).max())


def _trimmed(samples: Floats, cutoff: float) -> tuple[Floats, Floats]:
    """Give each sample's covariance within the ellipsoid that holds as much of a Gaussian as ±cutoff does."""

    def moments(kept: Floats) -> tuple[Floats, Floats]:
        count = kept.sum(axis=1, keepdims=True)
        gaps = samples - (samples * kept).sum(axis=1, keepdims=True) / count
        return gaps, (gaps * kept).swapaxes(1, 2) @ gaps / (count - 1)

    kept = np.ones((*samples.shape[:2], 1))
    gaps, covariance = moments(kept)
    if math.isfinite(cutoff):
        distance = np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=2, keepdims=True)
        kept = 1.0 * (distance < chdtri(samples.shape[2], 1 - chdtr(1, cutoff**2)))
        covariance = moments(kept)[1]
    return covariance, kept.sum(axis=(1, 2))


@lru_cache(maxsize=256)
def _estimates(n: int, n_axes: int, cutoff: float) -> tuple[Floats, float]:
    """Give corrected covariances of standard normal samples, from a fixed seed, and the constant that corrects them.

    The trimming commutes with any linear map, so these serve every shape.
    """
    if n > _LARGEST_SIMULATED:
        bank, constant = _estimates(_LARGEST_SIMULATED, n_axes, cutoff)
        share = chdtr(1, cutoff**2)
        limit = chdtr(n_axes + 2, chdtri(n_axes, 1 - share)) / share
        shrunk = np.eye(n_axes) + (bank - np.eye(n_axes)) * np.sqrt((_LARGEST_SIMULATED - 1) / (n - 1))
        return shrunk, limit + (constant - limit) * _LARGEST_SIMULATED / n
    bank = _trimmed(np.random.default_rng(n).standard_normal((_CALIBRATION_POINTS // n, n, n_axes)), cutoff)[0]
    mean = float(np.trace(bank.mean(axis=0))) / n_axes
    return bank / mean, mean if math.isfinite(cutoff) else 1.0


def log_moments(cloud: ResidualPoints, cutoff: float) -> tuple[float, float]:
    """Give the bias and the variance of a cloud's log SD."""
    bank = _estimates(cloud.n_free, len(cloud.covariance), cutoff)[0]
    errors = np.log(bank.reshape(len(bank), -1) @ cloud.covariance.ravel() / cloud.variance) / 2
    return float(errors.mean()), float(errors.var())


class PointNull:
    """Gaussian null observers, in which each condition keeps the shape of its own covariance."""

    def __init__(
        self,
        clouds: Sequence[ResidualPoints | None],
        design: Design,
        cutoff: float,
        n_simulations: int,
        rng: np.random.Generator,
    ) -> None:
        self.design, n_axes = design, next((len(cloud.covariance) for cloud in clouds if cloud), 1)
        # Column 0 is the estimate, and the others are its simulated repetitions.
        self.covariances = np.full((len(clouds), 1 + n_simulations, n_axes, n_axes), np.nan)
        for index in design.order.tolist():
            if cloud := clouds[index]:
                bank, root = _estimates(cloud.n_free, n_axes, cutoff)[0], np.linalg.cholesky(cloud.covariance)
                drawn = bank[rng.integers(len(bank), size=n_simulations)].reshape(n_simulations, -1)
                self.covariances[index, 0] = cloud.covariance
                self.covariances[index, 1:] = (drawn @ np.kron(root, root).T).reshape(-1, n_axes, n_axes)
        self.reliabilities = 1 / np.einsum("csii->cs", self.covariances)

    def measurement(self, *, anisotropic: bool) -> Measurement:
        measured, errors, gains = self.reliabilities[:, 0], self.reliabilities[:, 1:] / self.reliabilities[:, :1], None
        if anisotropic:
            both = np.full(self.reliabilities.shape, np.nan)
            for combined, cues in zip(self.design.combined, self.design.cues, strict=True):
                if np.isnan(measured[cues]).any():
                    continue
                optimal = np.linalg.inv(np.linalg.inv(self.covariances[cues]).sum(axis=0))
                both[combined] = 1 / np.einsum("sii->s", optimal) / self.reliabilities[cues].sum(axis=0)
            gains = both[:, 0], both[:, 1:]
        return Measurement(measured, lambda truth: truth[:, None] * errors, gains)

    def matrix_weights(self, cues: Ints, conflicts: Floats) -> Floats:
        """Give each cue's optimal weight along the conflicts, [row, axis], as measured and in each simulation."""
        precisions, spread = np.linalg.inv(self.covariances[cues]), conflicts.T @ conflicts
        return np.einsum("csij,ji->cs", np.linalg.inv(precisions.sum(axis=0)) @ precisions, spread) / np.trace(spread)
