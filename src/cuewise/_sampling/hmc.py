"""Run the compiled Hamiltonian sampler: a warm-up that tunes it, then draws with the tuning fixed."""

import numpy as np

from cuewise._core import checks, seeding
from cuewise._core.errors import named
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.hmc import Dynamics
from cuewise._sampling import tuning
from cuewise._sampling.diagnostics import batch_ess
from cuewise._sampling.gaussian import Gaussian, inverse_root
from cuewise._sampling.mode import Mode, find_mode
from cuewise._sampling.run import Draws, Run, blocks, keep_thinned
from cuewise._sampling.target import Target
from cuewise._sampling.tuning import Trajectory

DIVERGENT_ERROR = 1000.0  # Stan's threshold

# The warm-up runs in windows, re-whitening after each, and ends with one that tunes the step alone. The windows grow as
# Stan's do, but are fewer, since chains start from the Gaussian at the mode. These lengths and thresholds are
# empirical, not derived: they change only a fit's speed, and `make bench` is what judges them.
WINDOWS, LAST_WINDOW, EXTRA_WINDOW = (20, 40, 80, 120), 50, 300
ITERATIONS_PER_LESSON = 10  # over four chains, 40 proposals for each estimate of the rejection rate
GOOD_FIT = 0.08  # the misfit under which the warm-up ends early: a scale that is off by about 15%
FEW_STEPS, SHORT_LAST_WINDOW = 8, 30  # with no more steps, the longest window would not repay its cost
MANY_STEPS = 12  # in a trajectory, which show walls, and beside which a further window is cheap
CURVATURE_DRAWS, LIGHTENING_DRAWS = 32, 256
WALLED_CURVATURE_DRAWS = 256  # with fewer, one at a wall would rule the mean, and chains would creep on the open side
FEWEST_STEPS_TO_LIGHTEN = 3
FEW_PARAMETERS = 40  # whose covariance the later windows have draws enough for
# Where a target's watched entries have fewer effective draws for each one kept, the run is doubled and thinned.
WANTED_EFFICIENCY, MOST_DOUBLINGS = 0.17, 4
LEAST_ACCEPTANCE, MOST_REFINEMENTS = 0.7, 3


class Chains:
    """Chains in the groups that the kernels move together. Those beyond `n_chains` run too, and help to tune."""

    def __init__(self, target: Target, run: Run, start: Mode | None = None) -> None:
        self.target, self.progress = target, run.progress
        for_starts, *for_groups = run.seed.spawn(1 + -(-run.n_chains // CHAINS))
        self.streams = [seeding.stream(seed) for seed in for_groups]
        self.count, self.n_iterations = CHAINS * len(self.streams), 0
        self.starts_close = start is not None and not len(target.watched)  # a sampled scale is only guessed at
        self.is_light = False  # whether the target's gradient takes a short cut
        at_mode, energy, self.other_mode_share = start or find_mode(target.head(), tolerance=0.3)
        self.gaussian = at_mode.padded(target.size)
        self.dynamics = Dynamics(target.density, self.gaussian.metric())
        self.positions = np.random.default_rng(for_starts).standard_normal((len(self.streams), target.size, CHAINS))
        for position in self.positions:
            self._disperse(position, energy)

    def _disperse(self, position: Floats, energy_at_mode: float) -> None:
        """Start wider than the Gaussian, but not behind one of the walls that some posteriors have."""
        position *= 1 + 1 / np.sqrt(self.target.size)
        for _ in range(100):
            rise = self.target.energy(self.gaussian.centre[:, None] + self.gaussian.stretch(position)) - energy_at_mode
            if (is_plausible := rise < 10 + 2 * self.target.size).all():
                break
            position[:, ~is_plausible] /= 2

    def advance(self, n: int, trajectory: Trajectory, *, gradients: Floats | None = None) -> tuple[Floats, Floats]:
        """Give n draws in the whitened coordinates, and their proposals' energy errors."""
        draws, errors = np.empty((self.count, n, self.target.size)), np.empty((self.count, n))
        n_steps = trajectory.steps(self.n_iterations, n)
        for group, (stream, position) in enumerate(zip(self.streams, self.positions, strict=True)):
            members = slice(group * CHAINS, (group + 1) * CHAINS)
            wanted = None if gradients is None else gradients[members]
            self.dynamics.advance(
                stream, position, n_steps, *trajectory.durations, draws[members], errors[members], wanted
            )
        self.n_iterations += n
        self.progress.update(n)
        return draws, errors

    def _some_in_theta(self, draws: Floats, most: int) -> Floats:
        """Give evenly spaced whitened draws in the target's own coordinates."""
        some = draws[:: -(-len(draws) // most)].copy()
        self.gaussian.locate(some)
        return some

    def lighten_target(self, draws: Floats) -> None:
        self.is_light = self.target.lighten(self._some_in_theta(draws, LIGHTENING_DRAWS))

    def adjust_target(self, draws: Floats) -> tuple[Floats, Floats]:
        """Let the target change its coordinates. Give the draws in those, with their gradients, whitened as before."""
        theta = np.vstack([*self.positions.swapaxes(1, 2), draws])
        self.gaussian.locate(theta)
        theta = self.target.adjust(theta)
        moved = self.gaussian.whiten(theta.T).T
        self.positions = moved[: self.count].reshape(-1, CHAINS, self.target.size).swapaxes(1, 2)
        return moved[self.count :], self.gaussian.pull_back(self.target.gradients(theta[self.count :]))

    def adopt_curvature(self, draws: Floats, gradients: Floats, n_draws: int) -> tuple[Floats, Floats]:
        """Whiten by the target's mean curvature, if it has one. Give the draws and gradients as they then are."""
        hessian = self.target.typical_curvature(self._some_in_theta(draws, n_draws))
        if hessian is None:
            return draws, gradients
        factor = self.gaussian.factor
        within = Gaussian(np.zeros(len(factor)), inverse_root(factor.T @ hessian @ factor))
        self.rewhiten(within)
        return within.whiten(draws.T).T, within.pull_back(gradients)

    def rewhiten(self, within: Gaussian) -> None:
        """Adopt a better Gaussian, given in the present whitened coordinates."""
        self.gaussian = self.gaussian.refined(within)
        self.dynamics = Dynamics(self.target.density, self.gaussian.metric())
        self.positions = np.stack([within.whiten(position) for position in self.positions])


def warm_up(chains: Chains, n_warmup: int | None) -> Trajectory:
    """Tune the step and the whitening, for `n_warmup` iterations or for as long as the posterior needs."""
    step = tuning.StepSize(chains.target.work, is_log_concave=chains.target.is_log_concave)
    if n_warmup is None:
        n_left = _run_windows_as_needed(chains, step)
    else:
        n_left = _run_windows_within(chains, step, n_warmup)
    if n_left:
        _explore(chains, step, n_left)
    return step.trajectory()


def _run_windows_within(chains: Chains, step: tuning.StepSize, n_warmup: int) -> int:
    """Scale the usual windows to a given length. Give the iterations that are left for tuning the step alone."""
    lengths = [n_warmup * usual // (sum(WINDOWS) + LAST_WINDOW) for usual in WINDOWS]
    lengths = [length for length in lengths if length >= ITERATIONS_PER_LESSON]
    for index, length in enumerate(lengths):
        _learn_from_window(chains, step, *_explore(chains, step, length), is_first=index == 0)
    return n_warmup - sum(lengths)


def _run_windows_as_needed(chains: Chains, step: tuning.StepSize) -> int:
    """Stop early if the posterior is nearly Gaussian, and go on longer if it is hard. Give the iterations left."""
    places_to_stop = (1, 2) if chains.starts_close else (2,)
    for index, length in enumerate((*WINDOWS, EXTRA_WINDOW)):
        draws, gradients = _explore(chains, step, length)
        if index and tuning.misfit(draws, gradients, len(chains.gaussian.factor)) < GOOD_FIT:
            return 0
        wants_extra_window = _waits_for_draws(chains, step)
        _learn_from_window(chains, step, draws, gradients, is_first=index == 0)
        is_easy = step.trajectory().n_steps <= FEW_STEPS and not chains.target.is_adjustable
        if is_easy and index in places_to_stop:
            return SHORT_LAST_WINDOW
        if index == len(WINDOWS) - 1 and not wants_extra_window:
            break
    return LAST_WINDOW


def _waits_for_draws(chains: Chains, step: tuning.StepSize) -> bool:
    """Among walls the draws are a better guide than the curvature, if there can ever be enough of them."""
    has_walls = step.trajectory().n_steps > MANY_STEPS
    return has_walls and tuning.suffices(chains.count * EXTRA_WINDOW, len(chains.gaussian.factor))


def _learn_from_window(
    chains: Chains, step: tuning.StepSize, draws: Floats, gradients: Floats, *, is_first: bool
) -> None:
    """Fit the target's short cuts, its coordinates and the whitening to one window's draws."""
    n_head, n_steps = len(chains.gaussian.factor), step.trajectory().n_steps
    if not is_first and (chains.is_light or n_steps >= FEWEST_STEPS_TO_LIGHTEN):
        chains.lighten_target(draws)

    lacks_draws = n_head > FEW_PARAMETERS and not tuning.suffices(len(draws), n_head)
    if chains.target.is_adjustable:
        draws, gradients = chains.adjust_target(draws)
    elif lacks_draws and not _waits_for_draws(chains, step):
        n_draws = WALLED_CURVATURE_DRAWS if n_steps > MANY_STEPS else CURVATURE_DRAWS
        draws, gradients = chains.adopt_curvature(draws, gradients, n_draws)

    within, step.duration = tuning.better_gaussian(draws, gradients, n_head, isotropic=is_first)
    chains.rewhiten(within)


def _explore(chains: Chains, step: tuning.StepSize, length: int) -> tuple[Floats, Floats]:
    """Run one window, tuning the step on the way. Give its later draws and their gradients, as [draw, parameter]."""
    size, most_steps = chains.target.size, 2 * step.trajectory().n_steps
    checks.fits_in_memory(
        "The warm-up's draws",
        4 * chains.count * length * size,
        "Lower ",
        named("n_warmup"),
        " or ",
        named("n_chains"),
        ".",
    )
    draws, gradients = np.empty((2, chains.count, length, size))
    chains.progress.total += length
    for start in range(0, length, ITERATIONS_PER_LESSON):
        span, trajectory = slice(start, min(start + ITERATIONS_PER_LESSON, length)), step.trajectory()
        draws[:, span], errors = chains.advance(span.stop - start, trajectory, gradients=gradients[:, span])
        if start <= ITERATIONS_PER_LESSON:  # the first lesson is only a way to reach a sensible step
            step.forget()
        step.learn(trajectory, errors)
        if chains.is_light and step.trajectory().n_steps > most_steps:  # no step is fine enough to mend a short cut
            chains.is_light = chains.target.lighten(None)
    return draws[:, length // 4 :].reshape(-1, size), gradients[:, length // 4 :].reshape(-1, size)


class _Record:
    """The draws that are kept, in the whitened coordinates, and how the iterations that led to them went."""

    def __init__(self, chains: Chains, trajectory: Trajectory, run: Run) -> None:
        self.chains, self.trajectory, self.thin, self.n_iterations = chains, trajectory, run.thin, 0
        self.draws = np.empty((run.n_chains, run.n_draws, chains.target.size))
        self.accepted, self.diverging = np.empty((*self.draws.shape[:2], 1)), np.zeros(self.draws.shape[:2], bool)
        self.total_acceptance, self.n_divergent = 0.0, 0

    def fill(self, first: int = 0) -> None:
        chains, (n_chains, n_draws, _) = self.chains, self.draws.shape
        total = (n_draws - first) * self.thin
        chains.progress.total += total
        work = len(chains.streams) * chains.target.work * (self.trajectory.n_steps + 1)
        for span in blocks(total, work, at_least=1 if self.trajectory.n_steps else 32):
            draws, errors = (part[:n_chains] for part in chains.advance(span.stop - span.start, self.trajectory))
            keep_thinned(draws, span, self.thin, self.draws[:, first:])
            rates, (chain, iteration) = tuning.acceptance(errors), np.nonzero(errors > DIVERGENT_ERROR)
            keep_thinned(rates[..., None], span, self.thin, self.accepted[:, first:])
            self.diverging[chain, first + (span.start + iteration) // self.thin] = True  # on the way to a kept draw
            self.total_acceptance += float(rates.sum())
            self.n_divergent += len(chain)
        self.n_iterations += n_chains * total

    @property
    def is_rough(self) -> bool:
        return bool(self.n_divergent or self.accepted.mean(axis=1).min() < LEAST_ACCEPTANCE)

    def start_again(self) -> None:
        """The whole gradient is used from now on."""
        self.chains.is_light = self.chains.target.lighten(None)
        self.n_iterations = self.n_divergent = 0
        self.total_acceptance, self.diverging[:] = 0.0, False
        self.fill()

    def persist(self) -> None:
        """Start again with finer steps if the warm-up missed a rough region, and run on while the mixing is slow."""
        n_refinements, n_doublings, watched = 0, 0, self.chains.target.watched
        wanted = WANTED_EFFICIENCY * self.diverging.size
        while True:
            if self.is_rough and n_refinements < MOST_REFINEMENTS and self.trajectory.n_steps < tuning.MAX_STEPS / 2:
                self.trajectory = self.trajectory._replace(n_steps=2 * self.trajectory.n_steps + 1)
                n_refinements += 1
                self.start_again()
            elif n_doublings < MOST_DOUBLINGS and batch_ess(self.draws[..., watched]).min() < wanted:
                n_doublings += 1
                self._double()
            else:
                return

    def _double(self) -> None:
        """Run as long again, and keep half as often."""
        half = self.draws.shape[1] // 2
        self.diverging[:, 1::2] |= self.diverging[:, : 2 * half : 2]
        for kept in (self.draws, self.accepted, self.diverging):
            kept[:, :half] = kept[:, 1::2]
        self.diverging[:, half:], self.thin = False, 2 * self.thin
        self.fill(half)


def sample(target: Target, run: Run, start: Gaussian | None = None) -> Draws:
    """`start` is a Gaussian near the posterior. Without it, the one at the mode is found."""
    chains = Chains(target, run, None if start is None else Mode(start, target.energies(start.centre[None])[0]))
    run.progress.total = run.n_draws * run.thin
    with target.assisted(run.workers):
        trajectory = warm_up(chains, run.n_warmup)
        n_warmup = chains.n_iterations
        run.progress.total -= run.n_draws * run.thin  # which the record counts again
        record = _Record(chains, trajectory, run)
        record.fill()
        if chains.is_light and record.is_rough:
            record.start_again()
        if len(target.watched) and run.n_draws >= 100:
            record.persist()

    run.workers.run(chains.gaussian.locate, record.draws)
    stats: dict[str, float] = {"n_warmup": n_warmup, "n_steps": record.trajectory.n_steps}
    stats |= {"acceptance": record.total_acceptance / record.n_iterations, "n_divergent": record.n_divergent}
    stats |= {"other_mode_share": chains.other_mode_share} | ({"thin": record.thin} if len(target.watched) else {})
    return Draws(record.draws, stats, {"diverging": record.diverging, "acceptance_rate": record.accepted[..., 0]})
