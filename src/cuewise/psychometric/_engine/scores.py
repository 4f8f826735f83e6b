"""Signs that responses were scored as correct or not, though no guess rate was given."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from cuewise._analysis.notes import NoteKind
from cuewise._core.errors import Option, warn
from cuewise._core.typing import Floats, Ints
from cuewise._table import TrialTable

SCORED = NoteKind(
    "scored", "the responses seem to be scored as correct or not, and without `guess` the curve is then wrong"
)
_NAME_OF_SCORES = re.compile(r"(?i)correct|accura|(?<![a-z])(corr|acc)(?![a-z])")


def warn_if_scored(names: Iterable[Any], rows: TrialTable, x: Floats, successes: Floats) -> bool:
    """Warn if the responses, or any of the `names` that go with them, suggest scores. Say whether they do.

    `x` and `successes` have an entry for each of the rows.
    """
    if not rows.kept.any():
        return False
    is_scored = _rise_from_chance(rows, x, successes) or any(_NAME_OF_SCORES.search(str(name)) for name in names)
    if is_scored:
        warn(
            "The responses look like scores, correct or not, and are being fitted as signed choices. If they are ",
            "scores, give the chance rate, as in ",
            Option("guess", 0.5),
            ".",
        )
    return is_scored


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
    low_rate = successes[is_low].sum() / trials[is_low].sum()
    high_rate = successes[is_high].sum() / trials[is_high].sum()

    starts_high = low_rate > 0.35 and high_rate > 0.45
    # The two ends of a signed task's curve add up to about 1.
    has_one_sign = x.min() >= 0 or x.max() <= 0
    is_lopsided = has_one_sign and low_rate > 0.15 and low_rate + high_rate > 1.15
    has_several_levels = top_rank.any()
    return bool((starts_high or is_lopsided) and has_several_levels)


def _ranks_of_levels(curve: Ints, x: Floats) -> tuple[Ints, Ints]:
    """Give the rank of each row's level within its curve, from 0, and that curve's highest rank.

    The rows must be sorted by curve, and then by `x`.
    """
    is_new_level = (x[1:] != x[:-1]) | (curve[1:] != curve[:-1])
    level = np.cumsum(np.append(0, is_new_level))  # numbered through all the curves
    first_level = level[curve.searchsorted(curve)]
    last_level = level[curve.searchsorted(curve, side="right") - 1]
    return level - first_level, last_level - first_level
