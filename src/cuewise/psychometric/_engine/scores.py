"""Signs that responses were scored as correct or not, though no guess rate was given."""

import re
from typing import Any

import numpy as np

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats, Ints
from cuewise._table import TrialTable

_NAME_OF_SCORES = re.compile(r"(?i)correct|accura|(?<![a-z])(corr|acc)(?![a-z])")
_NAME_OF_YES = re.compile(r"(?i)(?<![a-z])(yes|seen|heard|present|detected)(?![a-z])")
_LOPSIDED = 1.15  # the two ends of a signed task's curve add up to about 1
_NEAR_A_HALF = 0.4  # a floor that false alarms hardly reach


def means_yes(positive: Any) -> bool:
    """Say whether this is an answer whose high floor is false alarms, and not chance."""
    return bool(_NAME_OF_YES.fullmatch(str(positive)))


def refuse_scores(response: Any, positive: Any, rows: TrialTable, x: Floats, successes: Floats) -> None:
    """Refuse responses that look like scores. As signed choices they would get a wrong curve.

    `response` names their column. `x` and `successes` have an entry for each of the rows.
    """
    if means_yes(positive):
        return
    is_named_so = any(_NAME_OF_SCORES.search(str(name)) for name in (response, positive))
    may_be_yes = bool(_NAME_OF_YES.search(str(response)))
    if is_named_so or _rise_from_chance(rows, x, successes, may_be_yes=may_be_yes):
        raise OptionError(
            "The responses look like scores, correct or not. If they are, give the chance rate, as in ",
            Option("guess", 0.5),
            ". If they are signed choices, such as left or right, pass ",
            Option("guess", 0),
            ". If they are yes or no, perhaps with false alarms, pass ",
            Option("guess", "shared"),
            ".",
        )


def _rise_from_chance(rows: TrialTable, x: Floats, successes: Floats, *, may_be_yes: bool) -> bool:
    """Say whether the curves start at chance, as scores do, and not near 0, as a signed task's choices do.

    The test pools the levels of the lowest fifth of every curve's trials, and those of the highest fifth.
    """
    kept = np.flatnonzero(rows.kept & ~np.isnan(x))
    if not kept.size:
        return False
    curve = rows.observer * len(rows.conditions) + rows.condition
    order = kept[np.lexsort([x[kept], curve[kept]])]
    x, trials, successes = x[order], rows.counts[order], successes[order]

    n_below, n_above, n_in_curve = _trials_beside_levels(curve[order], x, trials)
    has_several_levels = n_below.any()
    if not has_several_levels:
        return False

    def at_ends(share: float) -> tuple[Floats, Floats]:
        """Give the rates, and their standard errors, at the levels of this share of the trials from each end."""
        ends = [n_beside / n_in_curve < share for n_beside in (n_below, n_above)]
        n = np.array([trials[end].sum() for end in ends])
        rates = np.array([successes[end].sum() for end in ends]) / n
        return rates, np.sqrt(rates * (1 - rates) / n)

    rates, errors = at_ends(1 / 5)
    if rates.sum() <= _LOPSIDED:
        return False

    # Where stimuli have both signs, a signed task is likelier, and it takes a floor near a half to doubt that.
    # A floor under a fifth is fitted well enough whatever it is, and is more often false alarms than chance.
    has_one_sign = x.min() >= 0 or x.max() <= 0
    least_floor = 0.2 if has_one_sign and not may_be_yes else 0.35
    if rates.min() <= least_floor:
        return False
    furthest_rates, furthest_errors = at_ends(1 / 30)  # a staircase seldom visits its floor
    if np.any((furthest_rates + 2 * furthest_errors < least_floor) & (furthest_errors > 0)):
        return False

    # A short staircase has too few trials at its ends to be sure of them, but it holds scores well above a half.
    excess_in_errors = (2 * successes.sum() - trials.sum()) / np.sqrt(trials.sum())
    is_held_high = rates.min() >= _NEAR_A_HALF and excess_in_errors > 3
    return bool(is_held_high or rates.sum() > 1 + 3 * np.hypot(*errors))


def _trials_beside_levels(curve: Ints, x: Floats, trials: Floats) -> tuple[Floats, Floats, Floats]:
    """Count, for each row, its curve's trials at lower levels, at higher levels, and in all.

    The rows must be sorted by curve, and then by `x`.
    """
    is_new_level = (x[1:] != x[:-1]) | (curve[1:] != curve[:-1])
    level = np.cumsum(np.append(0, is_new_level))  # numbered through all the curves
    so_far = np.append(0, np.cumsum(trials))
    curve_start, curve_end = (so_far[curve.searchsorted(curve, side=side)] for side in ("left", "right"))
    level_start, level_end = (so_far[level.searchsorted(level, side=side)] for side in ("left", "right"))
    return level_start - curve_start, curve_end - level_end, curve_end - curve_start
