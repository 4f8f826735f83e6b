"""What the warm-up learns: the steps and duration of a trajectory, and the Gaussian that whitens the posterior."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from cuewise._core.typing import Floats
from cuewise._sampling.gaussian import Gaussian, inverse_root

MAX_STEPS = 256  # bounds the time of a hopeless fit, as a tree depth of 8 does in NUTS
QUARTER_TURN = np.pi / 2  # after which a standard normal has forgotten its start

_STEPS = np.arange(MAX_STEPS + 1)
# A posterior that is all but Gaussian needs no kick. That rejects about as often as half a step would.
_FINENESS = np.maximum(_STEPS, 0.5)
# The constants below and in the rules that follow are empirical: they change only a fit's speed, which
# `make bench` judges.
# What an iteration costs besides its steps: the accept step, in gradients, and bookkeeping, in matrix entries.
_ACCEPT_COST, _FIXED_WORK = 1.6, 30_000
# How quickly the log of the worst effective sample size falls as the rejection rate rises.
_LOSS_PER_REJECTION = 2.6
# A posterior that needs this many steps is skewed, and longer trajectories repay their cost in its long tail. In the
# funnels of lapse rates and sampled scales they do not.
_SKEWED_STEPS, _SKEWED_OVERSHOOT = 3, 1.17
# Between hard walls, a weight that only the prior bounds on one side is far wider than its curvature says.
_WALLED_STEPS, _WALLED_OVERSHOOT = 32, 1.3
_PRIOR_DRAWS = 5  # of a standard normal, which steady the fit to an entry of the tail


class Trajectory(NamedTuple):
    n_steps: int
    duration: float
    fine_every: int
    overshoot: float = 1.0

    @property
    def durations(self) -> tuple[float, float]:
        """Give the range to jitter over. Overshooting a little offsets the correlation that rejections bring."""
        return 0.9 * self.overshoot * self.duration, 1.2 * self.overshoot * self.duration

    def steps(self, first: int, n: int) -> NDArray[np.intc]:
        """Give each iteration's steps. Some take more, which frees a chain stuck where the walls are steep."""
        is_fine = np.arange(first, first + n) % self.fine_every == 0
        return np.where(is_fine, 2 * max(self.n_steps, 1), self.n_steps).astype(np.intc)


def acceptance(errors: Floats) -> Floats:
    return np.exp(-np.maximum(errors, 0))


class StepSize:
    """Rejections grow with the square of the step. This learns the constant, and picks the cheapest trajectory."""

    def __init__(self, work_per_step: float, *, is_log_concave: bool) -> None:
        self._overshoot = _SKEWED_OVERSHOOT if is_log_concave else 1.0
        self._log_cost = np.log(_STEPS + _ACCEPT_COST + min(_FIXED_WORK / work_per_step, 20))
        self.duration = QUARTER_TURN
        self._roughness = 0.5
        self._count = 0

    def trajectory(self) -> Trajectory:
        rejection = self._roughness * (self.duration / _FINENESS) ** 2
        best = int((self._log_cost + _LOSS_PER_REJECTION * rejection).argmin())
        # Where even the most steps are too coarse, the trajectory is shortened instead.
        duration = self.duration * min(1.0, np.sqrt(0.3 / rejection[best]))
        fine_every = int(min(max(0.6 / rejection[best], 4), 32))
        if best >= _WALLED_STEPS:
            return Trajectory(best, duration, 2 * fine_every, _WALLED_OVERSHOOT)
        return Trajectory(best, duration, fine_every, self._overshoot if best >= _SKEWED_STEPS else 1.0)

    def forget(self) -> None:
        self._count = 0

    def learn(self, trajectory: Trajectory, errors: Floats) -> None:
        """Take the energy errors, [chain, iteration], of a few iterations."""
        # The harmonic mean listens to a single stuck chain, and a near-divergence counts as many rejections.
        rejection = np.log(np.mean(1 / np.maximum(acceptance(errors).mean(axis=1), 0.02))) + 20 * np.mean(errors > 100)
        # The fine iterations flatter the rate.
        seen = (
            (rejection + 1e-4)
            / (1 - 0.75 / trajectory.fine_every)
            / (trajectory.duration / _FINENESS[trajectory.n_steps]) ** 2
        )
        self._count += 1
        self._roughness += (min(seen, 1e60) - self._roughness) / self._count


def misfit(draws: Floats, gradients: Floats, n_head: int) -> float:
    """Give the Fisher divergence, per parameter, from the standard normal: its gradient at u is u."""
    squares = (draws - gradients) ** 2
    return float(max(squares[:, :n_head].mean(), squares.mean()))


def suffices(n_draws: int, size: int) -> bool:
    """Whether the draws are enough to fit a whole covariance matrix."""
    return n_draws >= 4 * size


def better_gaussian(draws: Floats, gradients: Floats, n_head: int, *, isotropic: bool) -> tuple[Gaussian, float]:
    """Fit the head and the tail apart. Each entry of the tail is fitted by itself, in the same way."""
    head, duration = _dense_gaussian(draws[:, :n_head], gradients[:, :n_head], isotropic=isotropic)
    if n_head == draws.shape[1]:
        return head, duration
    n, tail, pulls = len(draws), draws[:, n_head:], gradients[:, n_head:]
    spread, force = ((n * x.var(axis=0) + _PRIOR_DRAWS) / (n + _PRIOR_DRAWS) for x in (tail, pulls))
    stiffness = np.maximum(spread * force, 1)
    centre = np.append(head.centre, tail.mean(axis=0) - spread / stiffness * pulls.mean(axis=0))
    duration = max(duration, QUARTER_TURN * np.sqrt(stiffness).mean() ** 0.5)
    return Gaussian(centre, head.factor, (spread / force) ** 0.25), duration


def _dense_gaussian(draws: Floats, gradients: Floats, *, isotropic: bool) -> tuple[Gaussian, float]:
    """Fit the Gaussian of least Fisher divergence to draws, [draw, parameter], and say how long to travel in it.

    Its covariance is the geometric mean of the draws' covariance and the inverse covariance of their gradients
    (as in nutpie). The two share most of their sampling noise, so far fewer draws are needed than for either.
    """
    n, size = draws.shape
    mean, mean_gradient = draws.mean(axis=0), gradients.mean(axis=0)
    gaps, pulls = draws - mean, gradients - mean_gradient
    # The true mean gradient is zero, so the observed one reveals the error in the draws' mean, as far as
    # the posterior is Gaussian: `stiffness` is 1 along directions where it is, and grows where it has walls.
    if isotropic or not suffices(n, size):
        spread, force = ((np.square(x).sum() / size + 1) / (n + 1) for x in (gaps, pulls))
        stiffness = max(spread * force, 1)
        fitted = Gaussian(mean - spread / stiffness * mean_gradient, (spread / force) ** 0.25 * np.eye(size))
        return fitted, QUARTER_TURN * stiffness**0.25

    covariance, information = ((x.T @ x + size * np.eye(size)) / (n + size) for x in (gaps, pulls))
    root = np.linalg.inv(inverse_root(covariance)).T
    stiffnesses, directions = np.linalg.eigh(root.T @ information @ root)
    stiffnesses, basis = np.maximum(stiffnesses, 1e-12), root @ directions
    half = solve_triangular(root.T, directions * stiffnesses**0.25, check_finite=False)
    centre = mean - basis @ (mean_gradient @ basis / np.maximum(stiffnesses, 1))
    return Gaussian(centre, inverse_root(half @ half.T)), QUARTER_TURN * max(np.sqrt(stiffnesses).mean(), 1) ** 0.5
