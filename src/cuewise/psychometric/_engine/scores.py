"""Signs that responses were scored as correct or not, though no guess rate was given."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats, Ints
from cuewise._table import TrialTable

_NAME_OF_SCORES = re.compile(r"(?i)correct|accura|(?<![a-z])(corr|acc)(?![a-z])")
_LOPSIDED = 1.15  # the two ends of a signed task's curve add up to about 1


def refuse_scores(names: Iterable[Any], rows: TrialTable, x: Floats, successes: Floats, advice: str = "") -> None:
    """Refuse responses that look like scores, or whose `names` do. As signed choices they would get a wrong curve.

    `x` and `successes` have an entry for each of the rows. Any `advice` ends the message.
    """
    if not rows.kept.any():
        return
    if any(_NAME_OF_SCORES.search(str(name)) for name in names) or _rise_from_chance(rows, x, successes):
        raise OptionError(
            "The responses look like scores, correct or not. If they are, give the chance rate, as in ",
            Option("guess", 0.5),
            ". If they are signed choices, such as left or right, pass ",
            Option("guess", 0),
            ".",
            advice,
        )


def _rise_from_chance(rows: TrialTable, x: Floats, successes: Floats) -> bool:
    """Say whether the curves start at chance, as scores do, and not near 0, as a signed task's choices do.

    The test pools the lowest fifth of every curve's levels, and the highest fifth.
    """
    kept = np.flatnonzero(rows.kept)
    curve = rows.observer * len(rows.conditions) + rows.condition
    order = kept[np.lexsort([x[kept], curve[kept]])]
    x, trials, successes = x[order], rows.counts[order], successes[order]

    rank, top_rank = _ranks_of_levels(curve[order], x)
    is_low = rank <= top_rank / 5
    is_high = top_rank - rank <= top_rank / 5
    at_ends = [(successes[end].sum(), trials[end].sum()) for end in (is_low, is_high)]
    rates = np.array([k / n for k, n in at_ends])
    standard_error = np.sqrt(sum(k * (n - k) / n**3 for k, n in at_ends))
    is_lopsided = rates.sum() > max(_LOPSIDED, 1 + 3 * standard_error)

    # Where stimuli have both signs, a signed task is likelier, and it takes a floor near a half to doubt that.
    has_one_sign = x.min() >= 0 or x.max() <= 0
    least_floor = 0.15 if has_one_sign else 0.35
    has_several_levels = top_rank.any()
    return bool(is_lopsided and rates.min() > least_floor and has_several_levels)


def _ranks_of_levels(curve: Ints, x: Floats) -> tuple[Ints, Ints]:
    """Give the rank of each row's level within its curve, from 0, and that curve's highest rank.

    The rows must be sorted by curve, and then by `x`.
    """
    is_new_level = (x[1:] != x[:-1]) | (curve[1:] != curve[:-1])
    level = np.cumsum(np.append(0, is_new_level))  # numbered through all the curves
    first_level = level[curve.searchsorted(curve)]
    last_level = level[curve.searchsorted(curve, side="right") - 1]
    return level - first_level, last_level - first_level
