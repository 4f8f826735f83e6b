"""The search for abrupt changes that the user did not name.

A score test finds the trial at which one weight, or all of them, most seem to jump. That test alone is too weak, since
learned step SDs swell to absorb a jump. So the model is then refitted with an extra step into that trial, and the two
fits are compared by their evidence. If the jump wins it stays in the model, and the search goes on for another. A
smaller jump cannot be told from quick drift, so the bands widen wherever the path could be hiding one.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import chdtrc, expit, logsumexp, softmax

from cuewise._core.typing import Bools, Floats
from cuewise.learning._drift.steps import PRIOR_SCALES, StepMode, find_mode
from cuewise.learning._drift.walk import CHANGE, SUSPECT, RandomWalk

LOG_ODDS_OF_CHANGE = np.log(3)  # the log Bayes factor above which a jump is reported
MOST_JUMPS = 8
_WORTH_A_REFIT = 0.01  # the p-value of one trial's score test
_HIDDEN_SIZE = 5  # the prior SD of a jump that was not found, in standard errors of the jump
_MOST_INFORMATION = 0.25  # that a trial gives on a weight, per SD of its feature


class Jump(NamedTuple):
    trial: int  # the first after the jump, counted from 0
    weight: int | None  # None for all of them
    log_bayes_factor: float
    log_cost: float  # what that factor paid for the choice of the trial and the weight


def find_jumps(walk: RandomWalk, mode: StepMode, may_jump: Bools) -> tuple[list[Jump], StepMode]:
    """Add to `walk` each jump that the evidence favours. `may_jump` has an entry for each weight.

    Give those jumps, and the step SDs' mode with them in place.
    """
    jumps: list[Jump] = []
    while len(jumps) < MOST_JUMPS and may_jump.any():
        earlier = [jump.trial for jump in jumps]
        found = _likeliest_jump(walk, mode, may_jump, earlier)
        if found is None:
            break
        jump, mode_with_jump = found
        if jump.log_bayes_factor <= 0:
            walk.suspect(earlier)
            break
        jumps.append(jump)
        mode = mode_with_jump
    return jumps, mode


def room_for_hidden_jumps(walk: RandomWalk, mode: StepMode) -> Floats:
    """Give the factor by which a jump that was not found raises each variance, as [trial, weight].

    A smooth path crosses a jump half way, and so is out by half of it on both sides. For a random walk, the square of
    that half is the path's own variance times the jump's χ². Each trial is asked whether it lies beside a jump, at even
    prior odds. Odds that paid for the choice of the trial would leave the band too narrow just where it is read.
    """
    chi_squares, information = _score_tests(walk, mode.sds)
    chance_of_jump = expit(chi_squares / 2 - np.log(_HIDDEN_SIZE))
    added = chance_of_jump * chi_squares

    # The place of a jump is uncertain too, so this is blurred over the fewest trials that could give its information.
    spans = np.median(information, axis=0) / _MOST_INFORMATION
    return 1 + np.column_stack([_blurred(own, span) for own, span in zip(added.T, spans, strict=True)])


def _blurred(values: Floats, span: float) -> Floats:
    """Take a running mean twice, which leaves no corners."""
    width = max(1, int(span))
    return uniform_filter1d(uniform_filter1d(values, width), width)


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
    chi_squares, _ = _score_tests(walk, mode.sds)
    chi_squares[:, ~may_jump] = 0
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


def _score_tests(walk: RandomWalk, sds: Floats) -> tuple[Floats, Floats]:
    """Give the χ² for a jump into each trial, and the information on its size, each as [trial, weight]."""
    jumps = np.zeros((2, walk.n_trials, walk.n_weights))
    walk.evidence(sds[None])
    walk.slopes(0, jumps)
    score, information = jumps
    chi_squares = score**2 / np.maximum(information, 1e-9)
    # The first trial has nothing to jump from, and a change that was named or found is already allowed for.
    chi_squares[0] = 0
    chi_squares[walk.takes(CHANGE) | walk.takes(SUSPECT)] = 0
    return chi_squares, information


def _refit_with_jump(walk: RandomWalk, mode: StepMode, jumping: Bools) -> StepMode:
    """Find the step SDs' mode again, when the `jumping` weights take an extra step into the suspect trials."""
    sds = mode.sds.copy()
    sds[SUSPECT, jumping & ~mode.is_learned[SUSPECT]] = PRIOR_SCALES[SUSPECT] / 2
    is_learned = mode.is_learned.copy()
    is_learned[SUSPECT, jumping] = True
    return find_mode(walk, sds, is_learned)
