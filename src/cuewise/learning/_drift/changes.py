"""The search for abrupt changes that the user did not name.

A score test finds the trial at which one weight, or all of them, most seem to jump. That test alone is too weak, since
learned step SDs swell to absorb a jump. So the model is then refitted with an extra step into that trial, and the two
fits are compared by their evidence. If the jump wins it stays in the model, and the search goes on for another. The
jump that loses is still possible, so the bands are averaged over both fits.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, expit, logsumexp, softmax

from cuewise._core.typing import Bools, Floats
from cuewise.learning._drift.path import Path, PossibleJump
from cuewise.learning._drift.steps import PRIOR_SCALES, StepMode, find_mode
from cuewise.learning._drift.walk import CHANGE, SUSPECT, RandomWalk

LOG_ODDS_OF_CHANGE = np.log(3)  # the log Bayes factor above which a jump is reported
MOST_JUMPS = 8
_WORTH_A_REFIT = 0.01  # the p-value of one trial's score test


class Jump(NamedTuple):
    trial: int  # the first after the jump, counted from 0
    weight: int | None  # None for all of them
    log_bayes_factor: float
    log_cost: float  # what that factor paid for the choice of the trial and the weight


def find_jumps(walk: RandomWalk, mode: StepMode, may_jump: Bools) -> tuple[list[Jump], StepMode, PossibleJump | None]:
    """Add to `walk` each jump that the evidence favours. `may_jump` has an entry for each weight.

    Give those jumps, the step SDs' mode with them in place, and the likeliest jump that was not added.
    """
    jumps: list[Jump] = []
    while len(jumps) < MOST_JUMPS and may_jump.any():
        earlier = [jump.trial for jump in jumps]
        found = _likeliest_jump(walk, mode, may_jump, earlier)
        if found is None:
            break
        jump, mode_with_jump = found
        if jump.log_bayes_factor <= 0:
            return jumps, mode, _take_back(walk, jump, mode_with_jump, mode, earlier)
        jumps.append(jump)
        mode = mode_with_jump
    return jumps, mode, None


def _take_back(walk: RandomWalk, jump: Jump, with_jump: StepMode, mode: StepMode, earlier: list[int]) -> PossibleJump:
    """Remove a jump that lost from `walk`, and give what it would have done to the path."""
    jumping = Path.of(walk.moments(with_jump.sds))
    jumping = jumping.with_uncertain_jump(jump.trial, chance_of_having_jumped(walk, jumping.mean, jump.trial))
    walk.suspect(earlier)
    smooth = Path.of(walk.moments(mode.sds))
    return PossibleJump(expit(jump.log_bayes_factor), jumping.mean - smooth.mean, jumping.variance - smooth.variance)


def chance_of_having_jumped(walk: RandomWalk, path: Floats, trial: int) -> Floats:
    """Give, for each trial, the posterior chance that the jump which `path` makes into `trial` has come by then.

    Moving the jump earlier gives some trials the weights from after it, and moving it later does the reverse. Each
    place is weighed by the likelihood of the responses, with the rest of the path held.
    """
    size = path[trial] - path[trial - 1]
    log_odds = np.sum(walk.x * path, axis=1)
    effect = walk.x @ size
    is_after = np.arange(walk.n_trials) >= trial
    without_jump = log_odds - np.where(is_after, effect, 0)
    gain = walk.log_likelihood(without_jump + effect) - walk.log_likelihood(without_jump)
    log_likelihood = np.cumsum(gain[::-1])[::-1]  # of a jump into each trial, which all later trials gain from
    log_likelihood[0] = -np.inf
    return np.minimum(np.cumsum(softmax(log_likelihood)), 1)


def _likeliest_jump(
    walk: RandomWalk, mode: StepMode, may_jump: Bools, earlier: list[int]
) -> tuple[Jump, StepMode] | None:
    """Try one more jump, and leave it in `walk`. Give None if no trial's score test is worth following up."""
    chi_squares = np.where(may_jump, _score_statistics(walk, mode.sds), 0)
    n_free = int(may_jump.sum())
    p_one_weight = n_free * chdtrc(1, chi_squares.max())  # with Bonferroni's correction for the weights
    p_all_weights = chdtrc(n_free, chi_squares.sum(axis=1).max())
    if min(p_one_weight, p_all_weights) > _WORTH_A_REFIT:
        return None

    weight: int | None = None
    jumping = may_jump
    if p_one_weight <= p_all_weights:
        weight = int(chi_squares.max(axis=0).argmax())
        jumping = np.arange(walk.n_weights) == weight
    statistic = chi_squares[:, jumping].sum(axis=1)
    trial = int(statistic.argmax())
    walk.suspect([*earlier, trial])
    with_jump = _refit_with_jump(walk, mode, jumping)

    # The Bayes factor pays for the search: the jump could have been on any trial, and in one weight or in all. Another
    # trial's evidence, relative to this one's, is taken to be exp(half the difference of their statistics).
    log_cost = np.log(2 * walk.n_trials) - logsumexp((statistic - statistic[trial]) / 2)
    if weight is not None:
        log_cost += np.log(n_free)
    log_bayes_factor = with_jump.log_mass() - mode.log_mass() - log_cost
    return Jump(trial, weight, float(log_bayes_factor), float(log_cost)), with_jump


def _score_statistics(walk: RandomWalk, sds: Floats) -> Floats:
    """Give the score test's χ² for a jump into each trial, as [trial, weight]."""
    jumps = np.zeros((2, walk.n_trials, walk.n_weights))
    walk.evidence(sds[None])
    walk.slopes(0, jumps)
    score, information = jumps
    chi_squares = score**2 / np.maximum(information, 1e-9)
    # The first trial has nothing to jump from, and a change that was named or found is already allowed for.
    chi_squares[0] = 0
    chi_squares[walk.takes(CHANGE) | walk.takes(SUSPECT)] = 0
    return chi_squares


def _refit_with_jump(walk: RandomWalk, mode: StepMode, jumping: Bools) -> StepMode:
    """Find the step SDs' mode again, when the `jumping` weights take an extra step into the suspect trials."""
    sds = mode.sds.copy()
    sds[SUSPECT, jumping & ~mode.is_learned[SUSPECT]] = PRIOR_SCALES[SUSPECT] / 2
    is_learned = mode.is_learned.copy()
    is_learned[SUSPECT, jumping] = True
    return find_mode(walk, sds, is_learned)
