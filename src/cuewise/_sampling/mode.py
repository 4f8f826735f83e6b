"""A density's mode, and the Gaussian there."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._sampling.gaussian import Gaussian, inverse_root
from cuewise._sampling.target import Target

BARRIER = 3.0  # the rise in energy between two modes beyond which chains cross too seldom: e^−3 is 5%


class Mode(NamedTuple):
    gaussian: Gaussian
    energy: float
    other_share: float = 0.0  # of the mass, at a second mode

    @property
    def log_mass(self) -> float:
        return float(np.log(np.diag(self.gaussian.factor)).sum() - self.energy)


def find_mode(target: Target, tolerance: float) -> Mode:
    """Stop once the mode is about `tolerance` posterior SDs away."""
    starts = target.starts()
    if len(starts) == 1:
        return maximise(target, starts[0], tolerance)
    near, far = (maximise(target, start, min(tolerance, 0.03)) for start in starts)
    path = np.outer(far.gaussian.centre - near.gaussian.centre, [0.02, 0.08, 0.25, 0.6])
    are_apart = target.energy(near.gaussian.centre[:, None] + path).max() > max(near.energy, far.energy) + BARRIER
    lesser, greater = sorted((near, far), key=lambda mode: mode.log_mass)
    return greater._replace(other_share=float(are_apart * special.expit(lesser.log_mass - greater.log_mass)))


def maximise(target: Target, theta: Floats, tolerance: float) -> Mode:
    """Follow Newton's method to the nearest mode."""
    gradients = np.empty((target.size, CHAINS))
    energy = target.energy(np.repeat(theta[:, None], CHAINS, axis=1), gradients)[0]
    gradient, factor = gradients[:, 0].copy(), target.first_factor(theta)

    for _ in range(200):
        direction, lengths = -factor @ (gradient @ factor), np.array([2.0, 1.4, 1.0, 0.4])
        while lengths[0] > 1e-40:  # the four chains try four step lengths at once
            trials = theta[:, None] + np.outer(direction, lengths)
            energies = target.energy(trials, gradients)
            best = np.argmin(np.where(np.isfinite(energies), energies, np.inf))
            if energies[best] <= energy:
                break
            lengths /= 16
        gain = energy - energies[best]
        if gain > 0:
            theta, energy, gradient = trials[:, best], energies[best], gradients[:, best].copy()
        factor = inverse_root(target.curvature(theta))
        if not gain > 0 or np.linalg.norm(gradient @ factor) < tolerance:
            break
    return Mode(Gaussian(np.ascontiguousarray(theta), factor), energy)
