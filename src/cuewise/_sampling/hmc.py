"""Run the compiled Hamiltonian sampler: a warm-up that tunes it, then draws with the tuning fixed.

If the draws show that the tuning was too coarse, they are made again. If a parameter that the target watches mixes
slowly, the run is lengthened and thinned.
"""

import numpy as np

from cuewise._sampling import tuning
from cuewise._sampling.chains import Chains
from cuewise._sampling.diagnostics import batch_ess
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.mode import Mode
from cuewise._sampling.run import Draws, Run, blocks, keep_thinned
from cuewise._sampling.target import Target
from cuewise._sampling.tuning import Trajectory
from cuewise._sampling.warmup import warm_up

DIVERGENT_ERROR = 1000.0  # Stan's threshold

# The rest are empirical, as the warm-up's thresholds are.
# Where a target's watched entries have fewer effective draws for each one kept, the run is doubled and thinned.
WANTED_EFFICIENCY = 0.17
MOST_DOUBLINGS = 4
# Where a chain accepts less often, the run is made again with finer steps.
LEAST_ACCEPTANCE = 0.7
MOST_REFINEMENTS = 3
FEWEST_DRAWS_TO_JUDGE = 100  # in a chain, for either to be tried


def sample(target: Target, run: Run, start: Gaussian | None = None) -> Draws:
    """Draw from the target. `start` is a Gaussian near the posterior. Without it, the one at the mode is found."""
    if start is None:
        chains = Chains(target, run)
    else:
        energy_at_start = target.energies(start.centre[None])[0]
        chains = Chains(target, run, Mode(start, energy_at_start))
    is_watching = len(target.watched) > 0

    n_planned = run.n_draws * run.thin
    run.progress.total = n_planned
    with target.assisted(run.workers):
        trajectory = warm_up(chains, run.n_warmup)
        n_warmup = chains.n_iterations
        run.progress.total -= n_planned  # which the record counts again
        record = _Record(chains, trajectory, run)
        record.fill()
        if chains.is_light and record.is_rough:
            record.start_again()
        if is_watching and run.n_draws >= FEWEST_DRAWS_TO_JUDGE:
            record.improve()

    run.workers.run(chains.gaussian.locate, record.draws)
    stats: dict[str, float] = {
        "n_warmup": n_warmup,
        "n_steps": record.trajectory.n_steps,
        "acceptance": record.total_acceptance / record.n_iterations,
        "n_divergent": record.n_divergent,
        "other_mode_share": chains.other_mode_share,
    }
    if is_watching:
        stats["thin"] = record.thin
    return Draws(record.draws, stats, {"diverging": record.diverging, "acceptance_rate": record.acceptance[..., 0]})


class _Record:
    """The draws that are kept, in the whitened coordinates, and how the iterations that led to them went."""

    def __init__(self, chains: Chains, trajectory: Trajectory, run: Run) -> None:
        self.chains = chains
        self.trajectory = trajectory
        self.thin = run.thin

        self.draws = np.empty((run.n_chains, run.n_draws, chains.target.size))
        self.acceptance = np.empty((run.n_chains, run.n_draws, 1))
        self.diverging = np.zeros((run.n_chains, run.n_draws), bool)  # on the way to each kept draw

        # These totals are over all chains, and include the iterations that thinning drops.
        self.n_iterations = 0
        self.total_acceptance = 0.0
        self.n_divergent = 0

    @property
    def is_rough(self) -> bool:
        """Whether a trajectory diverged, or some chain rejected too often."""
        return bool(self.n_divergent or self.acceptance.mean(axis=1).min() < LEAST_ACCEPTANCE)

    def fill(self, first: int = 0) -> None:
        """Run the chains until the draws from `first` on are filled."""
        chains = self.chains
        n_chains, n_draws, _ = self.draws.shape
        n_steps = self.trajectory.n_steps
        n_to_run = (n_draws - first) * self.thin
        chains.progress.total += n_to_run

        work_each = len(chains.streams) * chains.target.work * (n_steps + 1)
        # Proposals of no steps can share a pass over the data, if a block holds several.
        shortest_block = 1 if n_steps else 32
        for span in blocks(n_to_run, work_each, at_least=shortest_block):
            draws, errors = chains.advance(span.stop - span.start, self.trajectory)
            errors = errors[:n_chains]
            keep_thinned(draws[:n_chains], span, self.thin, self.draws[:, first:])

            acceptance = tuning.acceptance(errors)
            keep_thinned(acceptance[..., None], span, self.thin, self.acceptance[:, first:])
            self.total_acceptance += float(acceptance.sum())

            chain, iteration = np.nonzero(errors > DIVERGENT_ERROR)
            next_kept_draw = first + (span.start + iteration) // self.thin
            self.diverging[chain, next_kept_draw] = True
            self.n_divergent += len(chain)
        self.n_iterations += n_chains * n_to_run

    def start_again(self) -> None:
        """Replace all the draws, using the whole gradient from here on."""
        self.chains.use_whole_gradient()
        self.n_iterations = 0
        self.total_acceptance = 0.0
        self.n_divergent = 0
        self.diverging[:] = False
        self.fill()

    def improve(self) -> None:
        """Start again with finer steps if the warm-up missed a rough region, and run on while the mixing is slow."""
        n_refinements = n_doublings = 0
        while True:
            n_steps = self.trajectory.n_steps
            can_refine = n_refinements < MOST_REFINEMENTS and n_steps < tuning.MAX_STEPS / 2
            if self.is_rough and can_refine:
                n_refinements += 1
                self.trajectory = self.trajectory._replace(n_steps=2 * n_steps + 1)
                self.start_again()
            elif n_doublings < MOST_DOUBLINGS and self._mixes_slowly():
                n_doublings += 1
                self._double()
            else:
                return

    def _mixes_slowly(self) -> bool:
        n_chains, n_draws, _ = self.draws.shape
        least_ess = batch_ess(self.draws[..., self.chains.target.watched]).min()
        return bool(least_ess < WANTED_EFFICIENCY * (n_chains * n_draws))

    def _double(self) -> None:
        """Run as long again, and keep half as often."""
        half = self.draws.shape[1] // 2
        # Every second draw stays, and takes on any divergence of the one that is dropped before it.
        self.diverging[:, 1::2] |= self.diverging[:, : 2 * half : 2]
        for kept in (self.draws, self.acceptance, self.diverging):
            kept[:, :half] = kept[:, 1::2]
        self.diverging[:, half:] = False
        self.thin *= 2
        self.fill(half)
