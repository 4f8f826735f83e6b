"""The state of the Hamiltonian sampler's chains: their positions, their random streams and their coordinates.

The chains move in whitened coordinates u, in which a Gaussian approximation to the posterior is a standard normal. The
warm-up improves that approximation, and the methods here carry the positions over when it does.
"""

import math

import numpy as np

from cuewise._core import seeding
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.hmc import Dynamics
from cuewise._sampling.gaussian import Gaussian, inverse_root
from cuewise._sampling.mode import Mode, find_mode
from cuewise._sampling.run import Run
from cuewise._sampling.target import Target
from cuewise._sampling.tuning import Trajectory

_LIGHTENING_DRAWS = 256
_MOST_HALVINGS = 100  # of a starting point's distance from the mode


class Chains:
    """Chains in the groups of four that the kernels move together.

    If the run's chains do not fill the last group, the spare ones run too, and help to tune. `count` includes them.
    """

    def __init__(self, target: Target, run: Run, start: Mode | None = None) -> None:
        self.target = target
        self.progress = run.progress
        n_groups = math.ceil(run.n_chains / CHAINS)
        self.count = CHAINS * n_groups
        self.n_iterations = 0
        self.starts_close = start is not None and not len(target.watched)  # a sampled scale is only guessed at
        self.is_light = False  # whether the target's gradient takes a short cut

        seed_for_starts, *seeds_for_groups = run.seed.spawn(1 + n_groups)
        self.streams = [seeding.stream(seed) for seed in seeds_for_groups]

        if start is None:
            start = find_mode(target.head(), tolerance=0.3)
        self.other_mode_share = start.other_share
        self.gaussian = start.gaussian.padded(target.size)
        self.dynamics = Dynamics(target.density, self.gaussian.metric())
        self.positions = np.random.default_rng(seed_for_starts).standard_normal((n_groups, target.size, CHAINS))
        for position in self.positions:
            self._disperse(position, start.energy)

    def _disperse(self, position: Floats, energy_at_mode: float) -> None:
        """Start one group, [parameter, chain], wider than the Gaussian, but not behind a wall of the posterior."""
        size = self.target.size
        position *= 1 + 1 / np.sqrt(size)
        for _ in range(_MOST_HALVINGS):
            theta = self.gaussian.centre[:, None] + self.gaussian.stretch(position)
            rise = self.target.energy(theta) - energy_at_mode
            is_plausible = rise < 10 + 2 * size
            if is_plausible.all():
                break
            position[:, ~is_plausible] /= 2

    def advance(self, n: int, trajectory: Trajectory, *, gradients: Floats | None = None) -> tuple[Floats, Floats]:
        """Run n iterations. Give the whitened draws, [chain, draw, parameter], and their proposals' energy errors.

        If `gradients` is given, it is filled with the energy's gradients at the draws.
        """
        draws = np.empty((self.count, n, self.target.size))
        errors = np.empty((self.count, n))
        n_steps = trajectory.steps(self.n_iterations, n)
        shortest, longest = trajectory.durations
        for group, (stream, position) in enumerate(zip(self.streams, self.positions, strict=True)):
            own = slice(group * CHAINS, (group + 1) * CHAINS)
            own_gradients = None if gradients is None else gradients[own]
            self.dynamics.advance(stream, position, n_steps, shortest, longest, draws[own], errors[own], own_gradients)
        self.n_iterations += n
        self.progress.update(n)
        return draws, errors

    def lighten_target(self, draws: Floats) -> None:
        """Let the target take a short cut in its gradient that suits these whitened draws, [draw, parameter]."""
        self.is_light = self.target.lighten(self._some_in_theta(draws, _LIGHTENING_DRAWS))

    def use_whole_gradient(self) -> None:
        self.is_light = self.target.lighten(None)

    def adjust_target(self, draws: Floats) -> tuple[Floats, Floats]:
        """Let the target change its coordinates. Give the draws in those, with their gradients, whitened as before."""
        # The chains' positions have to move with the coordinates, so they go in front of the draws.
        theta = np.vstack([*self.positions.swapaxes(1, 2), draws])
        self.gaussian.locate(theta)
        theta = self.target.adjust(theta)
        whitened = self.gaussian.whiten(theta.T).T
        self.positions = whitened[: self.count].reshape(-1, CHAINS, self.target.size).swapaxes(1, 2)
        gradients = self.gaussian.pull_back(self.target.gradients(theta[self.count :]))
        return whitened[self.count :], gradients

    def adopt_curvature(self, draws: Floats, gradients: Floats, n_draws: int) -> tuple[Floats, Floats]:
        """Whiten by the target's mean curvature over `n_draws` of the draws, if it has one.

        Give the draws and their gradients in the coordinates that result.
        """
        hessian = self.target.typical_curvature(self._some_in_theta(draws, n_draws))
        if hessian is None:
            return draws, gradients
        factor = self.gaussian.factor
        within = Gaussian(np.zeros(len(factor)), inverse_root(factor.T @ hessian @ factor))
        self.rewhiten(within)
        return within.whiten(draws.T).T, within.pull_back(gradients)

    def rewhiten(self, within: Gaussian) -> None:
        """Adopt a better Gaussian, which is given in the present whitened coordinates."""
        self.gaussian = self.gaussian.refined(within)
        self.dynamics = Dynamics(self.target.density, self.gaussian.metric())
        self.positions = np.stack([within.whiten(position) for position in self.positions])

    def _some_in_theta(self, draws: Floats, most: int) -> Floats:
        """Give up to `most` evenly spaced whitened draws in the target's own coordinates."""
        spacing = math.ceil(len(draws) / most)
        some = draws[::spacing].copy()
        self.gaussian.locate(some)
        return some
