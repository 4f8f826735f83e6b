"""Signs that responses were scored as correct or not, though no guess rate was given."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from cuewise._analysis.notes import NoteKind
from cuewise._core.errors import Option, warn
from cuewise._core.typing import Floats
from cuewise._table import TrialTable

SCORED = NoteKind(
    "scored", "the responses seem to be scored as correct or not, and without `guess` the curve is then wrong"
)
_WORD = re.compile(r"(?i)correct|accura|(?<![a-z])(corr|acc)(?![a-z])")


def warn_if_scored(names: Iterable[Any], rows: TrialTable, x: Floats, successes: Floats) -> bool:
    """A signed task's curve starts near 0, and a score's starts at chance. All curves are pooled to tell."""
    if not (kept := np.flatnonzero(rows.kept)).size:
        return False
    curve = rows.observer * len(rows.conditions) + rows.condition
    order = kept[np.lexsort([x[kept], curve[kept]])]
    curve, x, trials, successes = curve[order], x[order], rows.counts[order], successes[order]
    level = np.cumsum(np.append(0, (x[1:] != x[:-1]) | (curve[1:] != curve[:-1])))
    first, last = level[curve.searchsorted(curve)], level[curve.searchsorted(curve, side="right") - 1]
    rank, top = level - first, last - first
    low, high = (successes[end].sum() / trials[end].sum() for end in (rank <= top / 5, top - rank <= top / 5))
    is_lopsided = (x.min() >= 0 or x.max() <= 0) and low > 0.15 and low + high > 1.15
    is_scored = (low > 0.35 and high > 0.45) or is_lopsided
    if is_scored := bool(is_scored and top.any()) or any(_WORD.search(str(name)) for name in names):
        warn(
            "The responses look like scores, correct or not, and are being fitted as signed choices. If they are ",
            *("scores, give the chance rate, as in ", Option("guess", 0.5), "."),
        )
    return is_scored
