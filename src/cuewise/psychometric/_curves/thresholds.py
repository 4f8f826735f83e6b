"""The stimulus at which each curve reaches a probability."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cuewise._analysis.notes import Note, NoteKind, describe, of_kind
from cuewise._analysis.tables import Row
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.typing import Floats
from cuewise.psychometric._curves import notes
from cuewise.psychometric._curves.tables import THRESHOLDS, CurveTables
from cuewise.psychometric._engine.draws import CurveDraws, quantiles


class Thresholds(NamedTuple):
    table: pd.DataFrame
    notes: list[Note]  # on the thresholds, beside those on their curves


def thresholds_at(result: CurveTables, level: float | None) -> pd.DataFrame:
    """Give the table, and tell the user of any curve that does not reach the level."""
    level = result._level(level)
    found = find_thresholds(result, level)
    if unreached := of_kind(found.notes, notes.NEVER_REACHED):
        cause = f"it never reaches {level:g}, which is not between its floor and its ceiling"
        (message,) = describe(note._replace(text=cause) for note in unreached)
        if not result._model.can_reach(level):
            raise OptionError(message, " Choose another ", named("level"), ".")
        warn(message)
    return found.table


def find_thresholds(result: CurveTables, level: float) -> Thresholds:
    rows, found_notes, quantile_levels = [], [], result._quantile_levels
    for curve in map(result._curve, range(len(result._index))):
        row = curve.labels | {"level": level}
        texts = [curve.note] if curve.note else []
        if curve.draws is not None:
            estimates, caution = _threshold(curve.draws, level, quantile_levels, is_bracketed=curve.is_bracketed)
            row |= estimates
            if caution:
                found_notes.append(caution.note().at(**curve.labels))
                texts.append(found_notes[-1].text)
        rows.append(row | {"note": "; ".join(texts)})
    return Thresholds(THRESHOLDS.build(rows), found_notes)


def _threshold(
    curve: CurveDraws, level: float, quantile_levels: Floats, *, is_bracketed: bool
) -> tuple[Row, NoteKind | None]:
    interval = quantiles(curve.measure("threshold", level), quantile_levels)
    least_possible, first, last = curve.stimulus(np.array([-np.inf, curve.low, curve.high]))
    is_reached = (interval > least_possible) & (interval < np.inf)
    if not is_reached[0]:
        return {}, notes.NEVER_REACHED

    caution = None
    if not is_bracketed:  # which the curve's own note says
        interval = curve.opened("threshold", interval)
    elif not is_reached.all():
        caution = notes.MAY_NOT_REACH
    elif interval[1] < first or interval[2] > last:
        caution = notes.BEYOND_STIMULI
    median, low, high = interval
    return {"threshold": median, "low": low, "high": high}, caution
