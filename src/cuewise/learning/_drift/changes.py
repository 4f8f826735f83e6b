"""The search for an abrupt change that the user did not name.

A score test finds the trial at which one weight, or all of them, most seem to jump. That test alone is too weak, since
learned step SDs swell to absorb a jump. So the model is then refitted with an extra step into that trial, and the two
fits are compared by their evidence.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, logsumexp

from cuewise._core.typing import Floats
from cuewise.learning._drift.steps import PRIOR_SCALES, StepMode, find_mode
from cuewise.learning._drift.walk import CHANGE, SUSPECT, RandomWalk

LOG_ODDS_OF_CHANGE = np.log(3)  # the log Bayes factor above which a jump is flagged
_WORTH_A_REFIT = 0.01  # the p-value of one trial's score test


class Jump(NamedTuple):
    trial: int  # the first after the jump, counted from 0
    weight: int | None  # None for all of them
    log_bayes_factor: float


def likeliest_jump(walk: RandomWalk, mode: StepMode) -> Jump | None:
    """Give the likeliest jump, or None if no trial's score test is worth following up."""
    chi_squares = _score_statistics(walk, mode.sds)
    p_one_weight = walk.n_weights * chdtrc(1, chi_squares.max())  # with Bonferroni's correction for the weights
    p_all_weights = chdtrc(walk.n_weights, chi_squares.sum(axis=1).max())
    if min(p_one_weight, p_all_weights) > _WORTH_A_REFIT:
        return None

    weight: int | None = None
    jumping: slice | list[int] = slice(None)
    if p_one_weight <= p_all_weights:
        weight = int(chi_squares.max(axis=0).argmax())
        jumping = [weight]
    statistic = chi_squares[:, jumping].sum(axis=1)
    trial = int(statistic.argmax())
    with_jump = _refit_with_jump(walk, mode, trial, jumping)

    # The Bayes factor pays for the search: the jump could have been on any trial, and in one weight or in all. Another
    # trial's evidence, relative to this one's, is taken to be exp(half the difference of their statistics).
    log_share = logsumexp((statistic - statistic[trial]) / 2) - np.log(2 * walk.n_trials)
    if weight is not None:
        log_share -= np.log(walk.n_weights)
    return Jump(trial, weight, with_jump.log_mass() - mode.log_mass() + float(log_share))


def _score_statistics(walk: RandomWalk, sds: Floats) -> Floats:
    """Give the score test's χ² for a jump into each trial, as [trial, weight]."""
    jumps = np.zeros((2, walk.n_trials, walk.n_weights))
    walk.evidence(sds[None])
    walk.slopes(0, jumps)
    score, information = jumps
    chi_squares = score**2 / np.maximum(information, 1e-9)
    # The first trial has nothing to jump from, and a named change is already allowed for.
    chi_squares[0] = 0
    chi_squares[walk.takes(CHANGE)] = 0
    return chi_squares


def _refit_with_jump(walk: RandomWalk, mode: StepMode, trial: int, jumping: slice | list[int]) -> StepMode:
    """Find the step SDs' mode again, when the `jumping` weights take an extra step into `trial`."""
    sds = mode.sds.copy()
    sds[SUSPECT, jumping] = PRIOR_SCALES[SUSPECT] / 2
    is_learned = mode.is_learned.copy()
    is_learned[SUSPECT, jumping] = True
    walk.suspect(trial)
    with_jump = find_mode(walk, sds, is_learned)
    walk.suspect(None)
    return with_jump
