"""Maximising a likelihood within bounds from many starts in step, so that each call of the kernel serves them all.

Each step is a damped Gauss–Newton step: it solves (curvature + damping × I) step = gradient. The damping falls after a
step that raises the likelihood. It rises after one that does not, and that step is not taken. The curvature is the
information at the present point, corrected by how the gradient changed over the last step.

Arrays hold the starts along their first axis, and the free coordinates along the others.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise.cues._models.fitting.likelihood import Likelihood

_LEAST_DAMPING = 0.01
_MOST_DAMPING = 1e6  # at which a start is given up
_LONGEST_STEP = 1.0  # in any one coordinate
_MOST_SOLVES = 8  # for one step

# A start is hopeless if it trails the leader by this many nats, beyond this many more steps at its present pace.
_HOPELESS = 20
_STEPS_BEFORE_DROPPING = 6


class Maxima(NamedTuple):
    """Where each start ended."""

    points: Floats  # [start, parameter]
    log_likelihoods: Floats  # [start]
    information: Floats  # [start, free coordinate, free coordinate]


def maximise(
    likelihood: Likelihood,
    starts: Floats,
    *,
    counts: Floats | None = None,
    held: Bools | None = None,
    exact: bool = False,
    tolerance: float = 1e-3,
    max_steps: int = 80,
    drop_hopeless: bool = False,
) -> Maxima:
    """Find the local maximum above each of the `starts`, [start, parameter].

    Each start may have its own `counts`, [start, 2, cell], and may keep some coordinates `held`, [start, free
    coordinate]. It stops when another step is expected to gain no more than `tolerance` nats. With `drop_hopeless`, it
    also stops when it is too far behind the best start to catch up.
    """
    free = likelihood.free
    low, high = likelihood.transform.low[free], likelihood.transform.high[free]
    identity = np.eye(free.size)
    n_starts = len(starts)
    if counts is None:
        counts = likelihood.counts
    counts = np.broadcast_to(counts, (n_starts, *likelihood.counts.shape))
    is_held = np.isinf(starts[:, free])  # a rule at its limit stays there
    if held is not None:
        is_held = is_held | held

    points = starts.copy()
    value, gradient, information = likelihood.expansion(points, counts, exact)
    curvatures = information.copy()
    dampings = np.full(n_starts, 10 * _LEAST_DAMPING)
    active = np.arange(n_starts)  # the starts that have not yet stopped

    for n_steps_taken in range(max_steps):
        here = points[active][:, free]
        slope = gradient[active]
        presses_on_bound = ((here <= low) & (slope <= 0)) | ((here >= high) & (slope >= 0))
        can_move = ~(is_held[active] | presses_on_bound)
        curvature, slope = _restricted(curvatures[active], slope, can_move)

        newton_step = _solve(curvature + _LEAST_DAMPING * identity, slope)
        expected_gain = np.sum(slope * newton_step, axis=1) / 2
        goes_on = (expected_gain > tolerance) & (dampings[active] < _MOST_DAMPING)
        if drop_hopeless and n_steps_taken >= _STEPS_BEFORE_DROPPING:
            goes_on &= value[active] + _HOPELESS * (1 + expected_gain) > value.max()
        if not goes_on.any():
            break
        active = active[goes_on]
        here, can_move = here[goes_on], can_move[goes_on]

        step, damping = _damped_step(curvature[goes_on], slope[goes_on], dampings[active], here <= low, here >= high)
        there = np.where(can_move, np.clip(here + step, low, high), here)
        # A held coordinate may be infinite, and subtracting it from itself would give NaN.
        step = np.subtract(there, here, out=np.zeros_like(step), where=can_move)
        proposals = points[active]
        proposals[:, free] = there

        new_value, new_gradient, new_information = likelihood.expansion(proposals, counts[active], exact)
        fall_in_gradient = gradient[active] - new_gradient
        is_better = new_value > value[active]
        dampings[active] = np.where(is_better, np.maximum(damping / 5, _LEAST_DAMPING), 1 + 8 * damping)
        improved = active[is_better]
        points[improved] = proposals[is_better]
        value[improved] = new_value[is_better]
        gradient[improved] = new_gradient[is_better]
        information[improved] = new_information[is_better]
        curvatures[active] = _bfgs_update(information[active], step, fall_in_gradient)
    return Maxima(points, value, information)


def _restricted(curvature: Floats, slope: Floats, can_move: Bools) -> tuple[Floats, Floats]:
    """Zero the rows, columns and slopes of the coordinates that cannot move, so that a step leaves them alone."""
    return curvature * can_move[:, None] * can_move[..., None], slope * can_move


def _damped_step(
    curvature: Floats, slope: Floats, damping: Floats, is_at_low: Bools, is_at_high: Bools
) -> tuple[Floats, Floats]:
    """Give each start's step, and the damping that it took to make that short enough. `damping` is overwritten."""
    identity = np.eye(slope.shape[1])
    for _ in range(_MOST_SOLVES):
        step = _solve(curvature + damping[:, None, None] * identity, slope)
        is_too_long = np.abs(step).max(axis=1) > _LONGEST_STEP
        is_blocked = (is_at_low & (step < 0)) | (is_at_high & (step > 0))
        if not (is_too_long.any() or is_blocked.any()):
            break
        damping[is_too_long] *= 4
        # A coordinate that the step would push through its bound stays there, and the rest are solved again.
        curvature, slope = _restricted(curvature, slope, ~is_blocked)
    return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP), damping


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    """Solve each start's linear system, with a tiny ridge in case its matrix is singular to rounding."""
    largest_entry = np.abs(matrices).max(axis=(1, 2), keepdims=True, initial=0)
    ridge = 1e-13 * largest_entry * np.eye(vectors.shape[1])
    return np.linalg.solve(matrices + ridge, vectors[..., None])[..., 0]


def _bfgs_update(curvature: Floats, step: Floats, fall: Floats) -> Floats:
    """Correct each curvature B so that it predicts the `fall` y in the gradient that was seen over the `step` s.

    The update is B + y yᵀ / sᵀy − Bs (Bs)ᵀ / sᵀBs.
    """
    expected_fall = (curvature @ step[..., None])[..., 0]
    expected_along_step = np.maximum(np.sum(step * expected_fall, axis=1, keepdims=True), 1e-12)
    seen_along_step = np.sum(step * fall, axis=1, keepdims=True)

    # Powell's damping keeps the matrix positive: it blends y with Bs until sᵀy is at least a fifth of sᵀBs.
    least_along_step = 0.2 * expected_along_step
    shortfall = np.maximum(expected_along_step - seen_along_step, 1e-12)
    share_seen = np.where(seen_along_step < least_along_step, 0.8 * expected_along_step / shortfall, 1)
    fall = share_seen * fall + (1 - share_seen) * expected_fall
    seen_along_step = np.maximum(seen_along_step, least_along_step)

    added = fall[..., None] * (fall / seen_along_step)[:, None]
    removed = expected_fall[..., None] * (expected_fall / expected_along_step)[:, None]
    return curvature + added - removed
