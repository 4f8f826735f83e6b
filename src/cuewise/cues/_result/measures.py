"""What a cue-combination analysis measures in each observer and condition."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise._analysis.tables import Row
from cuewise._core.text import label_text
from cuewise.cues._result.tables import CueTables

SIGMA = Measure("sigma", "log", "SD", has_units=True)
EFFICIENCY = Measure("efficiency", "log", factor=100)
_VAGUE = 1e3  # a standard error, in units of a weight or a logarithm
# A fitted lapse rate pulls log sigma up or down, as the true rate is high or low, and so alike in all observers. In
# simulations with rates of 0 to 10%, the pull was about this many times the variance of log sigma.
_PULL_OF_LAPSES = 1.2
_MOST_PULL = 0.15


def cue_name(cue: Hashable, cues: Sequence[Hashable], combination: Hashable) -> str:
    """Name a cue without the factors that it shares with its combination, so that one name serves all their levels."""

    def own_parts(label: Any) -> str:
        if not (isinstance(label, tuple) and isinstance(combination, tuple)):
            return label_text(label)
        return label_text(tuple(part for part, shared in zip(label, combination, strict=False) if part != shared))

    is_distinct = len({own_parts(other) for other in cues} - {""}) == len(cues)
    return own_parts(cue) if is_distinct else label_text(cue)


def weight_of(row: Row, members: Mapping[Any, Any]) -> str:
    """Give the measure that a row of the table of weights belongs to."""
    return f"weight[{cue_name(row['cue'], members[row['condition']], row['condition'])}]"


def measures(result: CueTables) -> list[Measure]:
    found = [SIGMA]
    if len(result.combinations):
        found.append(EFFICIENCY)
    if "pse" in result.conditions and not result.options["guess"]:
        found += [Measure("pse", title="PSE", has_units=True), Measure("jnd", "log", "JND", has_units=True)]
    rows = result.weights.dropna(subset="observed").to_dict("records")
    names = dict.fromkeys(weight_of(row, result.combined) for row in rows)
    return found + [Measure(name, title=f"weight of {name.removeprefix('weight[')[:-1]}") for name in names]


def cells(result: CueTables, measure: str) -> list[Cell]:
    """Logarithms are corrected for bias. An efficiency is a proportion here, and not a percentage."""
    confidence = result.options["confidence"]
    if measure == "efficiency":
        return cells_of(result.combinations.to_dict("records"), "log_efficiency", "efficiency", confidence)
    if measure.startswith("weight["):
        rows = [row for row in result.weights.to_dict("records") if weight_of(row, result.combined) == measure]
        return cells_of(rows, "observed", "weight", confidence)
    rows = result.conditions.to_dict("records")
    if measure == "jnd":  # which is the upper quartile of the curve's Gaussian
        log_factor = np.log(0.6744897501960817 * np.sqrt(result.options["intervals"]))
        rows = [row | {"log_sigma": row["log_sigma"] + log_factor} for row in rows]
    return (
        cells_of(rows, "pse", "pse", confidence)
        if measure == "pse"
        else cells_of(rows, "log_sigma", "sigma", confidence)
    )


def cells_of(rows: Iterable[Row], column: str, like: str, confidence: float) -> list[Cell]:
    """Give the values in a column, with the standard errors of the estimate that they are `like`."""
    found = []
    for row in rows:
        ends = [row.get(end if like == "weight" else f"{like}_{end}", np.nan) for end in ("low", "high")]
        value = row.get(column, np.nan)
        if np.isnan(value):
            continue
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = np.log(ends) if like in ("sigma", "efficiency") else ends
            evidence = Gaussian.from_interval(value, low, high, confidence)
        if like == "sigma" and "lapse" in row:
            evidence = _of_curve(row, evidence, confidence)
        # An interval that is open still has its estimate, which then counts for next to nothing.
        found.append(
            Cell(row["observer"], row["condition"], evidence if evidence.is_known else Gaussian(value, _VAGUE))
        )
    return found


def _of_curve(row: Row, evidence: Gaussian, confidence: float) -> Gaussian:
    """Add what a psychometric curve's log sigma has besides its own error."""
    if row["sigma_low"] == 0:  # the upper end alone shows the error
        margin = np.log(row["sigma_high"] / row["sigma"])
        evidence = Gaussian.from_interval(evidence.estimate, -margin, margin, confidence)._replace(is_bracketed=False)
    is_lapse_fitted = row["lapse_low"] < row["lapse_high"]
    return evidence._replace(shared_se=min(_PULL_OF_LAPSES * evidence.se**2, _MOST_PULL) if is_lapse_fitted else 0.0)
