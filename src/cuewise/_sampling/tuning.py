"""What the warm-up learns: the steps and duration of a trajectory, and the Gaussian that whitens the posterior.

Draws and gradients are [draw, parameter], in the present whitened coordinates. Along any direction, the *stiffness* is
the draws' variance times their gradients' variance. It is 1 where the posterior is Gaussian, and grows where the
posterior has walls, at which the density falls steeply.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from cuewise._core.typing import Floats
from cuewise._sampling.gaussian import Gaussian, inverse_root

MAX_STEPS = 256  # bounds the time of a hopeless fit, as a tree depth of 8 does in NUTS
QUARTER_TURN = np.pi / 2  # the duration after which a standard normal has forgotten its start

_STEP_COUNTS = np.arange(MAX_STEPS + 1)
# A posterior that is all but Gaussian needs no step at all. That rejects about as often as half a step would.
_EFFECTIVE_STEPS = np.maximum(_STEP_COUNTS, 0.5)

# The constants below and in the rules that follow are empirical: they change only a fit's speed, which
# `make bench` judges.
# An iteration has two costs besides its steps.
_ACCEPT_COST = 1.6  # of the accept step, in gradients
_FIXED_WORK = 30_000  # of bookkeeping, in matrix entries
# How quickly the log of the worst effective sample size falls as the rejection rate rises.
_LOSS_PER_REJECTION = 2.6
_MOST_REJECTION = 0.3
# A posterior that needs this many steps is skewed, and longer trajectories repay their cost in its long tail. In the
# funnels of lapse rates and sampled scales they do not.
_SKEWED_STEPS = 3
_SKEWED_OVERSHOOT = 1.17
# Between hard walls, a weight that only the prior bounds on one side is far wider than its curvature says.
_WALLED_STEPS = 32
_WALLED_OVERSHOOT = 1.3
_PRIOR_DRAWS = 5  # of a standard normal, which steady the fit to an entry of the tail


class Trajectory(NamedTuple):
    """How the chains move in one iteration."""

    n_steps: int
    duration: float
    fine_every: int  # one iteration in so many takes twice the steps
    overshoot: float = 1.0  # multiplies the duration

    @property
    def durations(self) -> tuple[float, float]:
        """The range to jitter over. Overshooting a little offsets the correlation that rejections bring."""
        return 0.9 * self.overshoot * self.duration, 1.2 * self.overshoot * self.duration

    def steps(self, first: int, n: int) -> NDArray[np.intc]:
        """Give the steps of n iterations from `first` on. The fine ones free a chain that is stuck at a steep wall."""
        is_fine = np.arange(first, first + n) % self.fine_every == 0
        n_fine_steps = 2 * max(self.n_steps, 1)
        return np.where(is_fine, n_fine_steps, self.n_steps).astype(np.intc)


def acceptance(errors: Floats) -> Floats:
    """Give the chance that a proposal is accepted, from its error in energy."""
    return np.exp(-np.maximum(errors, 0))


class StepSize:
    """Learns how rejections depend on the step, and picks the trajectory that costs least for each effective draw.

    The rejection rate is taken as a constant, the *roughness*, times the square of the step.
    """

    def __init__(self, work_per_step: float, *, is_log_concave: bool) -> None:
        self.duration = QUARTER_TURN
        self._skewed_overshoot = _SKEWED_OVERSHOOT if is_log_concave else 1.0
        bookkeeping_cost = min(_FIXED_WORK / work_per_step, 20)
        self._log_costs = np.log(_STEP_COUNTS + _ACCEPT_COST + bookkeeping_cost)
        self._roughness = 0.5
        self._n_estimates = 0

    def trajectory(self) -> Trajectory:
        """Give the best trajectory for the roughness that has been seen so far."""
        rejections = self._roughness * (self.duration / _EFFECTIVE_STEPS) ** 2
        n_steps = int((self._log_costs + _LOSS_PER_REJECTION * rejections).argmin())
        rejection = rejections[n_steps]
        # Where even the most steps are too coarse, the trajectory is shortened instead.
        duration = self.duration * min(1.0, np.sqrt(_MOST_REJECTION / rejection))
        fine_every = int(min(max(0.6 / rejection, 4), 32))
        if n_steps >= _WALLED_STEPS:
            return Trajectory(n_steps, duration, 2 * fine_every, _WALLED_OVERSHOOT)
        if n_steps >= _SKEWED_STEPS:
            return Trajectory(n_steps, duration, fine_every, self._skewed_overshoot)
        return Trajectory(n_steps, duration, fine_every)

    def forget(self) -> None:
        """Let the next estimate of the roughness replace the earlier ones, rather than join their mean."""
        self._n_estimates = 0

    def learn(self, trajectory: Trajectory, errors: Floats) -> None:
        """Update the roughness from the energy errors, [chain, iteration], of a few iterations."""
        # The harmonic mean of the chains' acceptance rates responds to a single stuck chain.
        rates = np.maximum(acceptance(errors).mean(axis=1), 0.02)
        rejection = np.log(np.mean(1 / rates))
        # A near-divergence counts as many rejections.
        rejection += 20 * np.mean(errors > 100)

        # The fine iterations flatter the rate, since half the step has a quarter of the rejections.
        flattery = 1 - 0.75 / trajectory.fine_every
        step = trajectory.duration / _EFFECTIVE_STEPS[trajectory.n_steps]
        roughness = (rejection + 1e-4) / flattery / step**2
        self._n_estimates += 1
        self._roughness += (min(roughness, 1e60) - self._roughness) / self._n_estimates


def misfit(draws: Floats, gradients: Floats, n_head: int) -> float:
    """Give the Fisher divergence from the standard normal, whose gradient at u is u, for each parameter on average.

    The average is over the first `n_head` parameters or over all, whichever is worse.
    """
    squares = (draws - gradients) ** 2
    return float(max(squares[:, :n_head].mean(), squares.mean()))


def are_enough_draws(n_draws: int, size: int) -> bool:
    """Say whether the draws are enough to fit a whole covariance matrix of `size` parameters."""
    return n_draws >= 4 * size


def better_gaussian(draws: Floats, gradients: Floats, n_head: int, *, isotropic: bool) -> tuple[Gaussian, float]:
    """Fit the Gaussian of least Fisher divergence to some draws. Give it, and how long a trajectory in it should last.

    Its covariance is the geometric mean of the draws' covariance and the inverse covariance of their gradients (as in
    nutpie). The two share most of their sampling noise, so far fewer draws are needed than for either. The true mean
    gradient is zero, so the observed one reveals the error in the draws' mean, as far as the posterior is Gaussian.

    The first `n_head` parameters are fitted together, with just one variance if `isotropic` is set or the draws are
    few. Each of the others is fitted by itself.
    """
    n_draws, size = draws.shape
    if isotropic or not are_enough_draws(n_draws, n_head):
        head, head_duration = _isotropic_gaussian(draws[:, :n_head], gradients[:, :n_head])
    else:
        head, head_duration = _dense_gaussian(draws[:, :n_head], gradients[:, :n_head])
    if n_head == size:
        return head, head_duration

    tail, tail_duration = _diagonal_gaussian(draws[:, n_head:], gradients[:, n_head:])
    centre = np.append(head.centre, tail.centre)
    return Gaussian(centre, head.factor, tail.scales), max(head_duration, tail_duration)


def _diagonal_gaussian(draws: Floats, gradients: Floats) -> tuple[Gaussian, float]:
    n = len(draws)
    variance = (n * draws.var(axis=0) + _PRIOR_DRAWS) / (n + _PRIOR_DRAWS)
    gradient_variance = (n * gradients.var(axis=0) + _PRIOR_DRAWS) / (n + _PRIOR_DRAWS)
    stiffness = np.maximum(variance * gradient_variance, 1)
    centre = draws.mean(axis=0) - variance / stiffness * gradients.mean(axis=0)
    sds = (variance / gradient_variance) ** 0.25
    duration = QUARTER_TURN * np.sqrt(stiffness).mean() ** 0.5
    return Gaussian(centre, np.empty((0, 0)), sds), duration


def _isotropic_gaussian(draws: Floats, gradients: Floats) -> tuple[Gaussian, float]:
    n, size = draws.shape
    mean = draws.mean(axis=0)
    mean_gradient = gradients.mean(axis=0)
    # One more draw, as if from a standard normal, steadies each variance.
    variance = (np.square(draws - mean).sum() / size + 1) / (n + 1)
    gradient_variance = (np.square(gradients - mean_gradient).sum() / size + 1) / (n + 1)
    stiffness = max(variance * gradient_variance, 1)
    centre = mean - variance / stiffness * mean_gradient
    sd = (variance / gradient_variance) ** 0.25
    return Gaussian(centre, sd * np.eye(size)), QUARTER_TURN * stiffness**0.25


def _dense_gaussian(draws: Floats, gradients: Floats) -> tuple[Gaussian, float]:
    mean = draws.mean(axis=0)
    mean_gradient = gradients.mean(axis=0)
    covariance = _steadied_covariance(draws - mean)
    gradient_covariance = _steadied_covariance(gradients - mean_gradient)

    # Along the columns of `basis`, the draws have unit covariance, and their gradients have a diagonal one.
    root = np.linalg.inv(inverse_root(covariance)).T  # lower triangular, with root root' = covariance
    stiffnesses, directions = np.linalg.eigh(root.T @ gradient_covariance @ root)
    stiffnesses = np.maximum(stiffnesses, 1e-12)
    basis = root @ directions

    centre = mean - basis @ (mean_gradient @ basis / np.maximum(stiffnesses, 1))
    precision_root = solve_triangular(root.T, directions * stiffnesses**0.25, check_finite=False)
    factor = inverse_root(precision_root @ precision_root.T)
    duration = QUARTER_TURN * max(np.sqrt(stiffnesses).mean(), 1) ** 0.5
    return Gaussian(centre, factor), duration


def _steadied_covariance(deviations: Floats) -> Floats:
    """Give the covariance, pulled toward the identity as if by one standard normal draw for each parameter."""
    n, size = deviations.shape
    return (deviations.T @ deviations + size * np.eye(size)) / (n + size)
