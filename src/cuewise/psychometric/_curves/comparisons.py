"""Thresholds, and their differences between conditions."""

from typing import TypeAlias

import numpy as np

from cuewise._analysis.contrasts import Mean
from cuewise._analysis.tables import Row
from cuewise._core.text import plural
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.draws import CurveDraws, quantiles

Compared: TypeAlias = tuple[CurveDraws, bool]  # with whether the stimuli bracket it

NEVER_REACHED = "the curve never reaches this level"
_MAY_NOT_REACH = "the curve may never reach this level"
_BEYOND = "the interval reaches beyond the stimuli, where the curve's shape and the prior decide it"
_ON_PRIOR = "a curve is not bracketed by its stimuli, so this rests on the prior"


def threshold(curve: CurveDraws, level: float, levels: Floats, *, is_bracketed: bool) -> Row:
    found = quantiles(curve.measure("threshold", level), levels)
    least, first, last = curve.stimulus(np.array([-np.inf, curve.low, curve.high]))
    is_reached = (found > least) & (found < np.inf)
    if not is_reached[0]:
        return {"note": NEVER_REACHED}
    if not is_bracketed:
        found, note = curve.opened("threshold", found), ""
    else:
        note = _MAY_NOT_REACH if not is_reached.all() else _BEYOND if found[1] < first or found[2] > last else ""
    return dict(zip(("threshold", "low", "high"), found, strict=True)) | {"note": note}


def difference(a: Compared, b: Compared, measure: str, level: float, levels: Floats, *, ratio: bool) -> Row:
    """Give `a` less `b`, or the log of their ratio. The p-value is twice the chance of the less likely sign."""
    with np.errstate(invalid="ignore", divide="ignore"):
        draws, ends = [], []
        for curve, is_bracketed in (a, b):
            own = curve.measure(measure, level)
            interval = quantiles(own, levels) if is_bracketed else curve.opened(measure, quantiles(own, levels))
            draws.append(np.log(own) if ratio else own)
            ends.append(np.log(interval) if ratio else interval)
        gaps = draws[0] - draws[1]
    if not (np.isfinite(ends[0][0]) and np.isfinite(ends[1][0])):
        return {"note": NEVER_REACHED}
    # Where neither curve reaches the level, the difference could be anything.
    lowest, highest = (np.where(np.isnan(gaps), end, gaps) for end in (-np.inf, np.inf))
    (lower, low, _), (upper, _, high) = quantiles(lowest, levels), quantiles(highest, levels)
    tail = max(float(min(np.sum(lowest <= 0), np.sum(highest >= 0))), 0.5) / gaps.size
    row = {"difference": (lower + upper) / 2, "low": low, "high": high, "p_value": min(2 * tail, 1)}
    if a[1] and b[1]:
        return row | {"note": "" if np.isfinite([low, high]).all() else _MAY_NOT_REACH}
    is_open = np.isinf(ends[0][1:]) | np.isinf(ends[1][:0:-1])
    low, high = np.where(is_open, [-np.inf, np.inf], [low, high])
    p_value = np.nan if is_open[int(lower < 0)] else row["p_value"]
    return row | {"low": low, "high": high, "p_value": p_value, "note": _ON_PRIOR}


def group_difference(rows: list[Row], alpha: float) -> Row:
    """Test the observers' differences by Student's t, which would take one that rests on the prior as measured."""
    used = [row["difference"] for row in rows if "difference" in row and row["note"] != _ON_PRIOR]
    mean, n_lost = Mean.of(used), len(rows) - len(used)
    note = f"leaves out {plural(n_lost, 'observer')} whose difference the data do not give" if n_lost else ""
    found = dict(zip(("difference", "low", "high"), mean.with_interval(alpha), strict=True))
    return found | {"p_value": mean.p_value(), "n_observers": len(used), "note": note}
