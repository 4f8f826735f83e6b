"""The search for an abrupt change that was not named."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, logsumexp

from cuewise._core.typing import Floats
from cuewise.learning._drift.steps import PRIOR_SCALES, StepMode, find_mode
from cuewise.learning._drift.walk import CHANGE, SUSPECT, RandomWalk

LOG_ODDS_OF_CHANGE = np.log(3)
_WORTH_A_REFIT = 0.01  # the p-value of one trial's score test


class Jump(NamedTuple):
    trial: int
    weight: int | None  # None for all of them
    log_bayes_factor: float


def likeliest_jump(walk: RandomWalk, top: StepMode) -> Jump | None:
    """Take the trial at which one weight, or all, most seem to jump. Then refit with a step there.

    Learned step SDs swell to absorb a jump, which hides it from the score test alone.
    """
    squares = _squared_scores(walk, top.sds)
    p_one, p_all = walk.n_weights * chdtrc(1, squares.max()), chdtrc(walk.n_weights, squares.sum(axis=1).max())
    if min(p_one, p_all) > _WORTH_A_REFIT:
        return None
    weight = int(squares.max(axis=0).argmax()) if p_one <= p_all else None
    which = slice(None) if weight is None else [weight]
    statistic = squares[:, which].sum(axis=1)
    sds, is_learned = top.sds.copy(), top.is_learned.copy()
    sds[SUSPECT, which], is_learned[SUSPECT, which] = PRIOR_SCALES[SUSPECT] / 2, True
    walk.suspect(trial := int(statistic.argmax()))
    with_jump = find_mode(walk, sds, is_learned)
    walk.suspect(None)
    # The jump could have been on any trial, and in any weight or all.
    log_share = logsumexp((statistic - statistic[trial]) / 2) - np.log(2 * walk.n_trials)
    log_share -= np.log(walk.n_weights) * (weight is not None)
    return Jump(trial, weight, with_jump.log_mass() - top.log_mass() + float(log_share))


def _squared_scores(walk: RandomWalk, sds: Floats) -> Floats:
    score, information = jumps = np.zeros((2, walk.n_trials, walk.n_weights))
    walk.evidence(sds[None])
    walk.slopes(0, jumps)
    squares = score**2 / np.maximum(information, 1e-9)
    squares[walk.takes(CHANGE)] = squares[0] = 0
    return squares
