"""Many bounded climbs in step, so that each call of the kernel serves them all."""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood

_LEAST_DAMPING, _MOST_DAMPING, _LONGEST_STEP = 0.01, 1e6, 1.0
_HOPELESS = 20  # nats behind the leader, beyond this many more steps at the present pace


class Maxima(NamedTuple):
    points: Floats
    values: Floats
    information: Floats  # of the free coordinates


def maximise(
    likelihood: ObserverLikelihood,
    starts: Floats,
    *,
    counts: Floats | None = None,
    held: Bools | None = None,
    exact: bool = False,
    tolerance: float = 1e-3,
    max_steps: int = 80,
    is_race: bool = False,
) -> Maxima:
    """Take damped Gauss–Newton steps, corrected by the last secant. In a race, hopeless starts stop early."""
    free, u = likelihood.free, starts.copy()
    low, high, eye = likelihood.transform.low[free], likelihood.transform.high[free], np.eye(free.size)
    counts = np.broadcast_to(
        likelihood.cells.counts if counts is None else counts, (len(u), *likelihood.cells.counts.shape)
    )
    held = np.isinf(u[:, free]) | (False if held is None else held)
    value, gradient, information = likelihood.expansion(u, counts, exact)
    curvature, damping, going = information.copy(), np.full(len(u), 10 * _LEAST_DAMPING), np.arange(len(u))

    for step_number in range(max_steps):
        here, slope = u[going][:, free], gradient[going]
        moves = ~(held[going] | ((here <= low) & (slope <= 0)) | ((here >= high) & (slope >= 0)))
        bend, slope = curvature[going] * moves[:, None] * moves[..., None], slope * moves
        promise = np.sum(slope * _solve(bend + _LEAST_DAMPING * eye, slope), axis=1) / 2
        is_going = (promise > tolerance) & (damping[going] < _MOST_DAMPING)
        if is_race and step_number > 5:
            is_going &= value[going] + _HOPELESS * (1 + promise) > value.max()
        if not is_going.any():
            break
        going, here, slope, bend, moves = (part[is_going] for part in (going, here, slope, bend, moves))
        for _ in range(8):
            step = _solve(bend + damping[going, None, None] * eye, slope)
            # A coordinate that the step would push through its bound stays there, and the rest are solved again.
            is_blocked = ((here <= low) & (step < 0)) | ((here >= high) & (step > 0))
            is_long = np.abs(step).max(axis=1) > _LONGEST_STEP
            if not (is_long.any() or is_blocked.any()):
                break
            damping[going[is_long]] *= 4
            bend, slope = bend * ~is_blocked[:, None] * ~is_blocked[..., None], slope * ~is_blocked
        step = np.where(moves, np.clip(step, -_LONGEST_STEP, _LONGEST_STEP), 0)
        there = np.where(moves, np.clip(here + step, low, high), here)
        trial = u[going]
        trial[:, free] = there
        step = np.subtract(there, here, out=np.zeros_like(step), where=moves)

        found, new_gradient, new_information = likelihood.expansion(trial, counts[going], exact)
        is_better, change = found > value[going], gradient[going] - new_gradient
        damping[going] = np.where(is_better, np.maximum(damping[going] / 5, _LEAST_DAMPING), 1 + 8 * damping[going])
        better = going[is_better]
        u[better], value[better] = trial[is_better], found[is_better]
        gradient[better], information[better] = new_gradient[is_better], new_information[is_better]
        curvature[going] = _with_secant(information[going], step, change)
    return Maxima(u, value, information)


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    ridge = 1e-13 * np.abs(matrices).max(axis=(1, 2), keepdims=True, initial=0) * np.eye(vectors.shape[1])
    return np.linalg.solve(matrices + ridge, vectors[..., None])[..., 0]


def _with_secant(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """Make one BFGS update, with Powell's damping to keep the matrix positive."""
    expected = (curvature @ step[..., None])[..., 0]
    along, seen = (np.sum(step * vector, axis=1, keepdims=True) for vector in (expected, change))
    along = np.maximum(along, 1e-12)
    share = np.where(seen < 0.2 * along, 0.8 * along / np.maximum(along - seen, 1e-12), 1)
    change, seen = share * change + (1 - share) * expected, np.maximum(seen, 0.2 * along)
    return curvature + change[..., None] * (change / seen)[:, None] - expected[..., None] * (expected / along)[:, None]
