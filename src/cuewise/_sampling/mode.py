"""A density's mode, found by Newton's method, and the Gaussian approximation there."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._sampling.gaussian import Gaussian, inverse_root
from cuewise._sampling.target import Target

BARRIER = 3.0  # the rise in energy between two modes beyond which chains cross too seldom: e^−3 is 5%
_ALONG_THE_WAY = (0.02, 0.08, 0.25, 0.6)  # from one mode to the other, where that rise is looked for
_MOST_NEWTON_STEPS = 200
_STEP_LENGTHS = (2.0, 1.4, 1.0, 0.4)  # in Newton steps. The kernels evaluate four points at once


class Mode(NamedTuple):
    gaussian: Gaussian
    energy: float
    other_share: float = 0.0  # of the mass, at a second mode

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the log of the density's integral about this mode, without the factors of 2π."""
        log_volume = np.log(np.diag(self.gaussian.factor)).sum()
        return float(log_volume - self.energy)


class _Point(NamedTuple):
    theta: Floats
    energy: float
    gradient: Floats


def find_mode(target: Target, tolerance: float) -> Mode:
    """Find the mode to within about `tolerance` posterior SDs. If the target has two, give the one with more mass."""
    starts = target.starts()
    if len(starts) == 1:
        return maximise(target, starts[0], tolerance)

    first, second = [maximise(target, start, min(tolerance, 0.03)) for start in starts]
    lesser, greater = sorted((first, second), key=lambda mode: mode.log_mass)
    if not _have_barrier_between(target, first, second):
        return greater
    lesser_share = special.expit(lesser.log_mass - greater.log_mass)
    return greater._replace(other_share=float(lesser_share))


def _have_barrier_between(target: Target, first: Mode, second: Mode) -> bool:
    offsets = np.outer(second.gaussian.centre - first.gaussian.centre, _ALONG_THE_WAY)
    highest_energy = target.energy(first.gaussian.centre[:, None] + offsets).max()
    return bool(highest_energy > max(first.energy, second.energy) + BARRIER)


def maximise(target: Target, theta: Floats, tolerance: float) -> Mode:
    """Follow Newton's method from `theta`, until the nearest mode is about `tolerance` posterior SDs away."""
    gradients = np.empty((target.size, CHAINS))
    energies = target.energy(np.repeat(theta[:, None], CHAINS, axis=1), gradients)
    point = _Point(theta, energies[0], gradients[:, 0].copy())
    factor = target.first_factor(theta)  # a root of the inverse Hessian

    for _ in range(_MOST_NEWTON_STEPS):
        newton_step = -factor @ (point.gradient @ factor)
        best = _search_line(target, point, newton_step)
        has_improved = point.energy - best.energy > 0
        if has_improved:
            point = best
        factor = inverse_root(target.curvature(point.theta))
        if not has_improved:
            break
        sds_from_mode = np.linalg.norm(point.gradient @ factor)
        if sds_from_mode < tolerance:
            break
    return Mode(Gaussian(np.ascontiguousarray(point.theta), factor), point.energy)


def _search_line(target: Target, start: _Point, step: Floats) -> _Point:
    """Give the best of four multiples of a step. They are shortened until it is no worse than the start, or vanish."""
    gradients = np.empty((target.size, CHAINS))
    lengths = np.array(_STEP_LENGTHS)
    while lengths[0] > 1e-40:
        candidates = start.theta[:, None] + np.outer(step, lengths)
        energies = target.energy(candidates, gradients)
        best = np.argmin(np.where(np.isfinite(energies), energies, np.inf))
        if energies[best] <= start.energy:
            break
        lengths /= 16
    return _Point(candidates[:, best], energies[best], gradients[:, best].copy())
