"""Means, contrasts and tests in words. A `row` is one from a table, as a mapping."""

from typing import Any

import numpy as np

from cuewise._analysis import references
from cuewise._analysis.measures import Measure
from cuewise._analysis.text import Methods
from cuewise._core.text import joined, label_text, p_text

MOST_LISTED = 8  # means or contrasts in one sentence
_MOST_CLAUSES = 4
_UNBOUNDED = "not bounded by the data"
_METHOD = (
    "Across observers, true values were modelled as Gaussian, in logarithms for measures of scale, with a free "
    "covariance between conditions. Each observer's estimates counted by their likelihood. Standard errors were "
    "cluster-robust (Bell & McCaffrey, 2002), with Satterthwaite's degrees of freedom, and F tests were corrected as "
    "by Greenhouse and Geisser."
)


def units_of(measure: Measure, units: Any) -> str:
    """Give a measure's units, from the user's `units`: one text for the stimulus, or a mapping from names."""
    if measure.factor == 100:
        return "%"
    if isinstance(units, dict):
        return str(units.get(measure.name, units.get(None, "") if measure.has_units else ""))
    return str(units or "") if measure.has_units else ""


def number(value: float, width: float = np.inf) -> str:
    """Give three figures, and no exponent for the sizes that measures usually have.

    A value that is far from zero gets more, so as to show the `width` of its interval.
    """
    if 1e-4 < abs(value) < 1e12 and 1e-9 * abs(value) < width:
        last_place = np.floor(np.log10(abs(value))) - 2
        if width < 3 * 10**last_place:
            return f"{value:,.{max(1 - int(np.floor(np.log10(width))), 0)}f}"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:#.3g}".removesuffix(".")


def interval(estimate: float, low: float, high: float, units: str = "") -> str:
    spaced = units if units in ("", "%", "°") else f" {units}"
    width = high - low
    ends = "" if np.isnan(low) else f" [{number(low, width)}, {number(high, width)}]"
    return f"{number(estimate, width)}{spaced}{ends}"


def comparison(a: Any, b: Any, row: Any, units: str, between: str = "") -> str:
    """Word a contrast's estimate, as in "b over a was 2.05 [1.82, 2.29]". Words can go `between`."""
    name, word = ("ratio", "over") if "ratio" in row else ("difference", "less")
    found = "unknown" if np.isnan(row.get(name, np.nan)) else size_of(row, units)
    return f"{label_text(a)} {word} {between}{label_text(b)} was {found}"


def size_of(row: Any, units: str) -> str:
    has_low, has_high = row["low"] != (0 if "ratio" in row else -np.inf), row["high"] != np.inf
    if not (has_low and has_high):  # the estimate is then the prior's
        return f"over {number(row['low'])}" if has_low else f"under {number(row['high'])}" if has_high else _UNBOUNDED
    if "ratio" in row:
        return interval(row["ratio"], row["low"], row["high"])
    return interval(row["difference"], row["low"], row["high"], "points" if units == "%" else units)


def t_test(row: Any) -> str:
    """Word a contrast's test, starting with a comma, or else say why there is none."""
    if np.isnan(row.get("p_value", np.nan)):
        return f" ({row['note']})" if row.get("note") else ""
    statistic = f", t({_df(row['df'])}) = {row['statistic']:.2f}" if np.isfinite(row.get("df", np.nan)) else ""
    adjusted = row.get("p_holm", np.nan)
    holm = f" (Holm {p_text(adjusted)})" if adjusted > max(row["p_value"], 0.001) else ""
    note = f" ({row['note']})" if row.get("note") else ""
    return f"{statistic}, {p_text(row['p_value'])}{holm}{note}"


def _df(df: float) -> str:
    return f"{df:.0f}" if abs(df - round(df)) < 0.005 else f"{df:.2f}" if df < 10 else f"{df:.1f}"


def f_test(row: Any) -> str:
    return f"F({_df(row['df_effect'])}, {_df(row['df'])}) = {row['statistic']:.2f}, {p_text(row['p_value'])}"


def listed_means(pairs: list[tuple[str, Any]], units: str, table: str = "the table of means") -> str:
    """Word some means, each with the words for where it was measured."""
    words = []
    for place, row in pairs[:MOST_LISTED]:
        is_known = np.isfinite(row.get("estimate", np.nan))
        found = interval(row["estimate"], row["low"], row["high"], units) if is_known else _UNBOUNDED
        words.append(f"{found} {place}".strip())
    if len(pairs) > MOST_LISTED:
        words.append(f"{len(pairs) - MOST_LISTED} more in {table}")
    return joined(words)


def some_of(clauses: list[str]) -> str:
    """Join the first few distinct clauses, and count the rest."""
    distinct = list(dict.fromkeys(clauses))
    more = [f"and {len(distinct) - _MOST_CLAUSES} more"] if len(distinct) > _MOST_CLAUSES else []
    return "; ".join(distinct[:_MOST_CLAUSES] + more)


def mean_of(measure: Measure) -> str:
    return f"{'geometric ' if measure.scale == 'log' else ''}mean {measure.words}"


def add_methods(text: Methods) -> None:
    if _METHOD not in text.sentences:
        text.add(_METHOD, citing=[references.BELL_2002])
