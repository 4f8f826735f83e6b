"""The posterior's mode, and the Gaussian there."""

from typing import NamedTuple

import numpy as np
from scipy import special

from cuewise._typing import Floats
from cuewise.logistic._design import inverse_root
from cuewise.logistic._target import Gaussian, Target
from cuewise.logistic._tiles import LANES

BARRIER = 3.0  # the rise in energy between two modes beyond which chains cross too seldom


class Mode(NamedTuple):
    gaussian: Gaussian
    energy: float
    other_share: float = 0.0  # of the mass, at a second mode

    @property
    def log_mass(self) -> float:
        return float(np.log(np.diag(self.gaussian.factor)).sum() - self.energy)


def find_mode(target: Target, tolerance: float) -> Mode:
    """Stop once the mode is about `tolerance` posterior SDs away."""
    start = np.zeros(target.size)
    if target.likelihood.lapse_prior:
        start[-1] = np.log(target.likelihood.lapse_prior[0] / target.likelihood.lapse_prior[1])
    if not target.design.inverse_df.any():
        return _newton(target, start, tolerance)

    # A narrow t prior can make one mode at its own peak and another near the likelihood's.
    near = _newton(target, start, min(tolerance, 0.03))
    target.prior_weight[target.design.inverse_df > 0] = 1e-8
    start = _newton(target, start, 0.3).gaussian.centre
    target.prior_weight[:] = 1
    far = _newton(target, start, min(tolerance, 0.03))
    path = np.outer(far.gaussian.centre - near.gaussian.centre, [0.02, 0.08, 0.25, 0.6])
    are_apart = target.energy(near.gaussian.centre[:, None] + path).max() > max(near.energy, far.energy) + BARRIER
    lesser, greater = sorted((near, far), key=lambda mode: mode.log_mass)
    return greater._replace(other_share=float(are_apart * special.expit(lesser.log_mass - greater.log_mass)))


def _newton(target: Target, theta: Floats, tolerance: float) -> Mode:
    energies, gradients = np.empty(LANES), np.empty((target.size, LANES))
    target.posterior.energy(np.repeat(theta[:, None], LANES, axis=1), energies, gradients)
    energy, gradient = energies[0], gradients[:, 0].copy()
    # The design is whitened at zero, so a first step from there needs no Hessian of its own.
    factor = inverse_root(target.curvature(theta)) if theta.any() or target.likelihood.is_mixed else np.eye(target.size)

    for _ in range(200):
        direction, lengths = -factor @ (gradient @ factor), np.array([2.0, 1.4, 1.0, 0.4])
        while lengths[0] > 1e-40:  # the four lanes try four step lengths at once
            trials = theta[:, None] + np.outer(direction, lengths)
            target.posterior.energy(trials, energies, gradients)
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
