"""Differences between two conditions' curves, from their draws."""

from collections.abc import Hashable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._analysis import contrasts
from cuewise._analysis.effects.comparisons import Conditions
from cuewise._analysis.means import holm
from cuewise._analysis.notes import NoteKind
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise.psychometric._curves import notes
from cuewise.psychometric._curves.measures import across_observers, measure_named, usual_measures
from cuewise.psychometric._curves.migrations import with_t_test
from cuewise.psychometric._curves.tables import CONTRASTS, GROUP, CurveTables
from cuewise.psychometric._engine.draws import MEASURES, quantiles

_MOST_COMPARED = 6  # conditions, for every pair to be listed unasked


class _Measured(NamedTuple):
    """One curve's measure, or its logarithm."""

    draws: Floats
    interval: Floats  # the median and the two ends, of which one that only the prior sets is infinite
    is_bracketed: bool


def contrast(
    result: CurveTables,
    a: Hashable,
    b: Hashable,
    *,
    level: float | None = None,
    measure: str = "threshold",
    ratio: bool = False,
) -> pd.DataFrame:
    checks.one_of("measure", measure, [*MEASURES, "pse"])
    checks.one_of("ratio", ratio, (True, False))
    level = result._level(level)
    contrasts.require_pair(a, b, result._conditions())
    if ratio and measure_named(result, measure).scale == "linear":
        raise OptionError(named("ratio"), f" needs positive values, and this {measure} can have either sign.")
    return contrast_of(result, (a, b), measure, level, across_observers(result, measure, level), ratio=ratio)


def contrast_of(
    result: CurveTables, pair: tuple[Any, Any], measure: str, level: float, group: Conditions | None, *, ratio: bool
) -> pd.DataFrame:
    """Give the observers' rows, and then the `group`'s. Without one, a pooled population's own curves stand for it."""
    places = {(observer, condition): place for place, (observer, condition, *_) in enumerate(result._index)}
    rows = []
    for observer in dict.fromkeys(observer for observer, _ in places if observer is not None or group is None):
        first, second = (_measured(result, places.get((observer, one)), measure, level, ratio) for one in pair)
        estimates, caution = _difference(first, second, result._quantile_levels)
        note = caution.note().text if caution else ""
        rows.append({"observer": observer, "n_observers": 1, "note": note} | estimates)
    if rows[-1]["observer"] is None:
        rows[-1]["n_observers"] = sum("difference" in row for row in rows[:-1])
    group_row = None if group is None else group.contrast(*pair, as_ratio=ratio)
    if group_row is not None and measure in ("scale", "slope") and not ratio:
        group_row = _with_sign(group_row, result.parameters, pair)
    return contrasts.as_table(rows, group_row, as_ratio=ratio)


def _with_sign(of_sizes: Row, parameters: pd.DataFrame, pair: tuple[Any, Any]) -> Row:
    """The group's model compares the sizes of scales and slopes, which are negative where curves fall."""
    scales = parameters["scale"][[condition in pair for condition in parameters["condition"]]]
    if not np.any(scales < 0) or "difference" not in of_sizes:
        return of_sizes
    if np.any(scales > 0):
        return {"n_observers": of_sizes["n_observers"], "note": "some curves rise and some fall, so ask for a ratio"}
    return of_sizes | {"difference": -of_sizes["difference"], "low": -of_sizes["high"], "high": -of_sizes["low"]}


def pairs_of_conditions(result: CurveTables) -> list[tuple[Any, Any]]:
    conditions = result._conditions()
    return list(combinations(conditions, 2)) if len(conditions) <= _MOST_COMPARED else []


def every_contrast(result: CurveTables) -> pd.DataFrame:
    pairs, level, rows = pairs_of_conditions(result), result._level(None), []
    keeps_t_tests = result.options.get("keeps_t_tests")
    group = across_observers(result, "threshold") if pairs and not keeps_t_tests else None
    by_pair = [contrast_of(result, pair, "threshold", level, group, ratio=False) for pair in pairs]
    if keeps_t_tests:
        by_pair = [with_t_test(table, result.options) for table in by_pair]
    adjusted: Any = np.apply_along_axis(holm, 0, [table["p_value"] for table in by_pair]) if pairs else []
    for (a, b), table, p_holm in zip(pairs, by_pair, adjusted, strict=True):
        rows += [row | {"condition": a, "versus": b} for row in table.assign(p_holm=p_holm).to_dict("records")]
    return CONTRASTS.build(rows)


def group_means(result: CurveTables) -> pd.DataFrame:
    rows = []
    for name in usual_measures(result):
        if (group := across_observers(result, name)) is not None:
            rows += [{"measure": name, "condition": one} | group.mean(one) for one in result._conditions()]
    return GROUP.build(rows)


def _measured(result: CurveTables, place: int | None, measure: str, level: float, in_logs: bool) -> _Measured | None:
    curve = None if place is None else result._curve(place)
    if curve is None or curve.draws is None:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = curve.draws.measure(measure, level)
        interval = quantiles(draws, result._quantile_levels)
        if not curve.is_bracketed:
            interval = curve.draws.opened(measure, interval)
        if in_logs:
            if interval[0] < 0:  # the scale or the slope of a curve that falls
                draws, interval = -draws, -interval[[0, 2, 1]]
            draws, interval = np.log(draws), np.log(interval)
    return _Measured(draws, interval, curve.is_bracketed)


def _difference(a: _Measured | None, b: _Measured | None, quantile_levels: Floats) -> tuple[Row, NoteKind | None]:
    """Give `a` less `b`. The p-value is twice the posterior chance of the less likely sign."""
    if a is None or b is None:
        return {}, notes.MISSING_CURVE
    (a_median, a_low, a_high), (b_median, b_low, b_high) = a.interval, b.interval
    if not (np.isfinite(a_median) and np.isfinite(b_median)):
        return {}, notes.NEVER_REACHED

    # In a draw where neither curve reaches the level, the difference could be anything.
    with np.errstate(invalid="ignore"):
        gaps = a.draws - b.draws
    least = np.where(np.isnan(gaps), -np.inf, gaps)
    most = np.where(np.isnan(gaps), np.inf, gaps)
    least_median, low, _ = quantiles(least, quantile_levels)
    most_median, _, high = quantiles(most, quantile_levels)
    n_of_other_sign = float(min(np.sum(least <= 0), np.sum(most >= 0)))
    p_value = min(2 * (max(n_of_other_sign, 0.5) / gaps.size), 1)
    row = {"difference": (least_median + most_median) / 2, "low": low, "high": high, "p_value": p_value}
    if a.is_bracketed and b.is_bracketed:
        return row, None if np.isfinite([low, high]).all() else notes.MAY_NOT_REACH

    is_open_below = np.isinf(a_low) or np.isinf(b_high)
    is_open_above = np.isinf(a_high) or np.isinf(b_low)
    if is_open_below:
        row["low"] = -np.inf
    if is_open_above:
        row["high"] = np.inf
    is_open_toward_zero = is_open_above if least_median < 0 else is_open_below
    if is_open_toward_zero:
        row["p_value"] = np.nan
    return row, notes.RESTS_ON_PRIOR
