"""The schedule of the Hamiltonian sampler's warm-up. `tuning.py` has the estimates that it makes.

The warm-up runs in windows, whitens the posterior anew after each, and ends with one that tunes the step alone. The
windows grow as Stan's do, but are fewer, since chains start from the Gaussian at the mode. A *wall* is a place where
the density falls steeply, as it does where separable data would be misclassified.
"""

import numpy as np

from cuewise._core import checks
from cuewise._core.errors import named
from cuewise._core.typing import Floats
from cuewise._sampling import tuning
from cuewise._sampling.chains import Chains
from cuewise._sampling.tuning import StepSize, Trajectory

# These lengths and thresholds are empirical, not derived: they change only a fit's speed, and `make bench` is what
# judges them.
WINDOWS = (20, 40, 80, 120)
EXTRA_WINDOW = 300
LAST_WINDOW = 50
SHORT_LAST_WINDOW = 30
ITERATIONS_PER_UPDATE = 10  # of the step. Over four chains, that is 40 proposals for each rejection rate
GOOD_FIT = 0.08  # the misfit under which the warm-up ends early: a scale that is off by about 15%
FEW_STEPS = 8  # with no more in a trajectory, the longest window would not repay its cost
MANY_STEPS = 12  # more in a trajectory show walls, and beside them a further window is cheap
CURVATURE_DRAWS = 32
WALLED_CURVATURE_DRAWS = 256  # with fewer, one at a wall would rule the mean, and chains would creep on the open side
FEWEST_STEPS_TO_LIGHTEN = 3
FEW_PARAMETERS = 40  # whose covariance the later windows have draws enough for


def warm_up(chains: Chains, n_warmup: int | None) -> Trajectory:
    """Tune the step and the whitening, for `n_warmup` iterations or for as long as the posterior needs."""
    step = StepSize(chains.target.work, is_log_concave=chains.target.is_log_concave)
    if n_warmup is None:
        n_left = _run_windows_as_needed(chains, step)
    else:
        n_left = _run_windows_within(chains, step, n_warmup)
    if n_left:
        _run_window(chains, step, n_left)
    return step.trajectory()


def _run_windows_within(chains: Chains, step: StepSize, n_warmup: int) -> int:
    """Scale the usual windows to a given length. Give the iterations that are left for tuning the step alone."""
    usual_total = sum(WINDOWS) + LAST_WINDOW
    scaled = [n_warmup * usual // usual_total for usual in WINDOWS]
    lengths = [length for length in scaled if length >= ITERATIONS_PER_UPDATE]
    for index, length in enumerate(lengths):
        draws, gradients = _run_window(chains, step, length)
        _learn_from_window(chains, step, draws, gradients, is_first=index == 0)
        del draws, gradients  # before the next window's are allocated
    return n_warmup - sum(lengths)


def _run_windows_as_needed(chains: Chains, step: StepSize) -> int:
    """Stop early if the posterior is nearly Gaussian, and go on longer if it is hard.

    Give the iterations that are left for tuning the step alone.
    """
    places_to_stop = (1, 2) if chains.starts_close else (2,)
    for index, length in enumerate((*WINDOWS, EXTRA_WINDOW)):
        is_first = index == 0
        draws, gradients = _run_window(chains, step, length)
        if not is_first and tuning.misfit(draws, gradients, chains.gaussian.n_head) < GOOD_FIT:
            return 0
        wants_extra_window = _waits_for_draws(chains, step)
        _learn_from_window(chains, step, draws, gradients, is_first=is_first)

        is_easy = step.trajectory().n_steps <= FEW_STEPS and not chains.target.is_adjustable
        if is_easy and index in places_to_stop:
            return SHORT_LAST_WINDOW
        is_last_usual_window = index == len(WINDOWS) - 1
        if is_last_usual_window and not wants_extra_window:
            break
    return LAST_WINDOW


def _waits_for_draws(chains: Chains, step: StepSize) -> bool:
    """Say whether the whitening should wait for the extra window's draws.

    Among walls the draws are a better guide than the curvature, if there can ever be enough of them.
    """
    has_walls = step.trajectory().n_steps > MANY_STEPS
    return has_walls and tuning.are_enough_draws(chains.count * EXTRA_WINDOW, chains.gaussian.n_head)


def _learn_from_window(chains: Chains, step: StepSize, draws: Floats, gradients: Floats, *, is_first: bool) -> None:
    """Fit the target's short cuts, its coordinates and the whitening to one window's draws."""
    n_head = chains.gaussian.n_head
    n_steps = step.trajectory().n_steps
    if not is_first and (chains.is_light or n_steps >= FEWEST_STEPS_TO_LIGHTEN):
        chains.lighten_target(draws)

    lacks_draws = n_head > FEW_PARAMETERS and not tuning.are_enough_draws(len(draws), n_head)
    if chains.target.is_adjustable:
        draws, gradients = chains.adjust_target(draws)
    elif lacks_draws and not _waits_for_draws(chains, step):
        n_draws = WALLED_CURVATURE_DRAWS if n_steps > MANY_STEPS else CURVATURE_DRAWS
        draws, gradients = chains.adopt_curvature(draws, gradients, n_draws)

    within, duration = tuning.better_gaussian(draws, gradients, n_head, isotropic=is_first)
    step.duration = duration
    chains.rewhiten(within)


def _run_window(chains: Chains, step: StepSize, length: int) -> tuple[Floats, Floats]:
    """Run one window, tuning the step on the way.

    Give the whitened draws of its last three quarters, and their gradients, as [draw, parameter].
    """
    size = chains.target.size
    most_steps = 2 * step.trajectory().n_steps
    remedy = ("Lower ", named("n_warmup"), " or ", named("n_chains"), ".")
    checks.fits_in_memory("The warm-up's draws", 4 * chains.count * length * size, *remedy)
    draws, gradients = np.empty((2, chains.count, length, size))
    chains.progress.total += length

    for start in range(0, length, ITERATIONS_PER_UPDATE):
        stop = min(start + ITERATIONS_PER_UPDATE, length)
        trajectory = step.trajectory()
        draws[:, start:stop], errors = chains.advance(stop - start, trajectory, gradients=gradients[:, start:stop])
        # A window's first update is only a way to reach a sensible step, so the average starts again with the second.
        if start <= ITERATIONS_PER_UPDATE:
            step.forget()
        step.learn(trajectory, errors)
        # No step is fine enough to mend a poor short cut in the gradient.
        if chains.is_light and step.trajectory().n_steps > most_steps:
            chains.use_whole_gradient()

    first_kept = length // 4
    return draws[:, first_kept:].reshape(-1, size), gradients[:, first_kept:].reshape(-1, size)
