"""Run the compiled Hamiltonian sampler: a warm-up that tunes it, then draws with the tuning fixed."""

import numpy as np

from cuewise import _seeding
from cuewise._ext.hmc import Dynamics
from cuewise._typing import Floats
from cuewise.logistic import _tuning
from cuewise.logistic._run import Run, Sample, blocks, keep_thinned
from cuewise.logistic._target import LANES, Gaussian, Target
from cuewise.logistic._tuning import Trajectory

DIVERGENT_ERROR = 1000.0


class Chains:
    """Chains in groups of four, one to a vector lane. Lanes beyond `n_chains` run too, and help to tune."""

    def __init__(self, target: Target, run: Run) -> None:
        self.target, self.progress = target, run.progress
        for_starts, *for_groups = run.seed.spawn(1 + -(-run.n_chains // LANES))
        self.streams = [_seeding.stream(seed) for seed in for_groups]
        self.count = LANES * len(self.streams)
        self.gaussian, energy = target.mode(tolerance=0.3)
        self.dynamics = Dynamics(target.posterior, *self.gaussian)
        self.positions = np.random.default_rng(for_starts).standard_normal((len(self.streams), target.size, LANES))
        for position in self.positions:
            self._disperse(position, energy)

    def _disperse(self, position: Floats, energy_at_mode: float) -> None:
        """Start wider than the Gaussian, but not behind one of the walls that separable data raise."""
        centre, factor = self.gaussian
        position *= 1 + 1 / np.sqrt(self.target.size)
        for _ in range(100):
            rise = self.target.energy(centre[:, None] + factor @ position) - energy_at_mode
            if (is_plausible := rise < 10 + 2 * self.target.size).all():
                break
            position[:, ~is_plausible] /= 2

    def advance(self, n: int, trajectory: Trajectory, *, gradients: Floats | None = None) -> tuple[Floats, Floats]:
        """Give n draws in the whitened coordinates, and their proposals' energy errors."""
        draws, errors = np.empty((self.count, n, self.target.size)), np.empty((self.count, n))
        for group, (stream, position) in enumerate(zip(self.streams, self.positions, strict=True)):
            lanes = slice(group * LANES, (group + 1) * LANES)
            outputs = draws[lanes], errors[lanes], None if gradients is None else gradients[lanes]
            self.dynamics.advance(stream, position, trajectory.n_steps, *trajectory.durations, *outputs)
        self.progress.update(n)
        return draws, errors

    def rewhiten(self, within: Gaussian) -> None:
        """Adopt a better Gaussian, given in the present whitened coordinates."""
        centre, factor = self.gaussian
        self.gaussian = Gaussian(centre + factor @ within.centre, factor @ within.factor)
        self.dynamics = Dynamics(self.target.posterior, *self.gaussian)
        self.positions = np.stack([within.whiten(position) for position in self.positions])


def sample(target: Target, run: Run) -> Sample:
    chains = Chains(target, run)
    total = run.n_draws * run.thin
    run.progress.total = total
    theta = np.empty((run.n_chains, run.n_draws, target.size))
    acceptance, n_divergent = 0.0, 0
    with target.assisted():
        trajectory = _tuning.warm_up(chains, run.n_warmup)
        n_warmup = run.progress.done
        work = len(chains.streams) * target.design.n_rows * (target.size + 8) * (trajectory.n_steps + 1)
        for span in blocks(total, work):
            draws, errors = (part[: run.n_chains] for part in chains.advance(span.stop - span.start, trajectory))
            keep_thinned(draws, span, run.thin, theta)
            acceptance += _tuning.acceptance(errors).sum() / (run.n_chains * total)
            n_divergent += int((errors > DIVERGENT_ERROR).sum())

    centre, factor = chains.gaussian
    for chain in theta:
        chain[:] = chain @ factor.T + centre
    stats = {"n_warmup": n_warmup, "n_steps": trajectory.n_steps, "acceptance": float(acceptance)}
    return Sample(theta, stats | {"n_divergent": n_divergent})
