"""Whether each condition's curves rise, fall, or do both.

That is a fact about the task, so it is judged on all the observers together. One observer who runs the other way has
probably swapped the keys, and is not fitted.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.errors import Message, Option
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import FALLING

RISE_AND_FALL = Message(
    "the responses both rise and fall as the stimulus grows, which no sigmoid can follow; pass ",
    Option("shape", "window"),
)
_N_BINS = 7
_LEAST_TURN = 0.2  # in probability, on each side. Lapses at the easiest levels give less
_CLEAR_TURN = 3.5  # standard errors, on each side


class Directions(NamedTuple):
    """The conditions whose curves do not simply rise."""

    falling: set[Any]
    turning: set[Any]

    def sign(self, condition: Any) -> int:
        return -1 if condition in self.falling else 1


def find_directions(by_observer: list[dict[Any, Floats]], chance: float) -> Directions:
    """Take each observer's counts, as `counts_by_observer` gives them. `chance` is the guess rate, if that is known."""
    by_condition = defaultdict(list)
    for conditions in by_observer:
        for condition, (levels, trials, successes, _) in conditions.items():
            if levels.size and not np.isnan(levels).any():
                by_condition[condition].append(Counts.of(levels, trials, successes))
    return Directions(
        falling={condition for condition, curves in by_condition.items() if _fall(curves, chance)},
        turning={condition for condition, curves in by_condition.items() if _turn(curves)},
    )


def _fall(curves: list[Counts], chance: float) -> bool:
    trend = sum(counts.trend(on_ranks=True) for counts in curves) / np.sqrt(len(curves))  # Stouffer's combination
    if trend >= FALLING:
        return False
    # Scores that fall from chance to zero were coded the wrong way round.
    success_rate = sum(counts.successes.sum() for counts in curves) / sum(counts.trials.sum() for counts in curves)
    return bool(success_rate > chance)


def _turn(curves: list[Counts]) -> bool:
    """Say whether some levels lie clearly above, or clearly below, both a lower level and a higher one."""
    trials, successes = np.zeros((2, _N_BINS))
    for counts in curves:
        n_levels = counts.levels.size
        bins = ((np.arange(n_levels) + 0.5) * _N_BINS / n_levels).astype(int)
        trials += np.bincount(bins, counts.trials, _N_BINS)
        successes += np.bincount(bins, counts.successes, _N_BINS)

    # Two successes and two failures are added, so that a proportion of 0 or 1 has a standard error.
    p = (successes + 2) / (trials + 4)
    variance = p * (1 - p) / (trials + 4)
    difference = p[:, None] - p  # [bin, other bin]
    least = np.maximum(_LEAST_TURN, _CLEAR_TURN * np.sqrt(variance[:, None] + variance))
    are_both_shown = np.outer(trials, trials) > 0
    for is_beyond in (difference > least, difference < -least):
        is_beyond &= are_both_shown
        if np.any(np.tril(is_beyond).any(axis=1) & np.triu(is_beyond).any(axis=1)):
            return True
    return False
