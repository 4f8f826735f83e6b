"""The lapse rate of an observer whose weights drift."""

import numpy as np

from cuewise.learning._drift.steps import StepMode, find_mode
from cuewise.learning._drift.walk import RandomWalk
from cuewise.learning._features.guessing import seem_to_guess
from cuewise.learning._features.lapse_grid import BIASES, LAPSES, Guessing

_MOST_ROUNDS = 6
_SETTLED = 0.05  # a relative change in the rate, and a change in its bias


def allow_for_guessing(walk: RandomWalk, mode: StepMode) -> tuple[StepMode, float]:
    """Give `walk` a lapse rate, if the observer seems to guess. The lapses and the weights are fitted in turn.

    Give the step SDs' new mode, and the variance that doubt about the rate adds to the log of the weights' size.
    """
    guessing = _guessing(walk, mode)
    if not seem_to_guess([[guessing]]).item():
        return mode, 0.0
    rate, bias = _rate_and_bias(guessing)
    for _ in range(_MOST_ROUNDS):
        walk.set_lapse(rate, bias)
        mode = find_mode(walk, mode.sds, mode.is_learned)
        guessing = _guessing(walk, mode)
        rate, bias = _rate_and_bias(guessing)
        if abs(rate / walk.lapse - 1) < _SETTLED and abs(bias - walk.lapse_bias) < _SETTLED:
            break
    mass, log_gains = guessing.given_some().ravel(), guessing.log_gains.ravel()
    # With lapses the likeliest path is too small, and the responses still ask for a gain. That counts as doubt too.
    return mode, float(mass @ log_gains**2)


def _rate_and_bias(guessing: Guessing) -> tuple[float, float]:
    mass = guessing.given_some()
    return float(mass.sum(axis=0) @ LAPSES), float(mass.sum(axis=1) @ BIASES)


def _guessing(walk: RandomWalk, mode: StepMode) -> Guessing:
    likeliest_path = walk.moments(mode.sds).by_trial[0]
    log_odds = np.sum(walk.x * likeliest_path, axis=1)
    is_answered = walk.sign != 0
    return Guessing.of(log_odds[is_answered], walk.sign[is_answered] > 0)
