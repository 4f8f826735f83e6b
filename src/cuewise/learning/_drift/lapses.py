"""The lapse rate of an observer whose weights drift."""

import numpy as np

from cuewise.learning._drift.steps import StepMode, find_mode
from cuewise.learning._drift.walk import RandomWalk
from cuewise.learning._features.guessing import LAPSES, Guessing, seem_to_guess

_MOST_ROUNDS = 6
_SETTLED = 0.05  # a relative change in the rate


def allow_for_guessing(walk: RandomWalk, mode: StepMode) -> tuple[StepMode, float]:
    """Give `walk` a lapse rate, if the observer seems to guess. The rate and the weights are fitted in turn.

    Give the step SDs' new mode, and the variance that doubt about the rate adds to the log of the weights' size.
    """
    guessing = _guessing(walk, mode)
    if not seem_to_guess([[guessing]]).item():
        return mode, 0.0
    rate = guessing.given_some() @ LAPSES
    for _ in range(_MOST_ROUNDS):
        walk.set_lapse(float(rate))
        mode = find_mode(walk, mode.sds, mode.is_learned)
        guessing = _guessing(walk, mode)
        mass = guessing.given_some()
        rate = mass @ LAPSES
        if abs(rate / walk.lapse - 1) < _SETTLED:
            break
    return mode, float(mass @ (guessing.log_gain - mass @ guessing.log_gain) ** 2)


def _guessing(walk: RandomWalk, mode: StepMode) -> Guessing:
    likeliest_path = walk.moments(mode.sds).by_trial[0]
    margins = walk.sign * np.sum(walk.x * likeliest_path, axis=1)
    return Guessing.of(margins[walk.sign != 0])
