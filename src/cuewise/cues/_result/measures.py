"""What a cue-combination analysis measures in each observer and condition."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise._core.text import label_text
from cuewise.cues._result.tables import CueTables


def weight_of(cue: Hashable) -> str:
    return f"weight[{label_text(cue)}]"


def measures(result: CueTables) -> list[Measure]:
    found = [Measure("sigma", "log")]
    if len(result.combinations):
        found.append(Measure("efficiency", "log"))
    weighed = dict.fromkeys(result.weights.dropna(subset="observed")["cue"])
    return found + [Measure(weight_of(cue)) for cue in weighed]


def cells(result: CueTables, measure: str) -> list[Cell]:
    """Logarithms are corrected for bias. An efficiency is a proportion here, and not a percentage."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if measure == "sigma":
            rows = result.conditions
            estimates, ends = rows["log_sigma"], np.log(rows[["sigma_low", "sigma_high"]])
        elif measure == "efficiency":
            rows = result.combinations
            estimates, ends = rows["log_efficiency"], np.log(rows[["efficiency_low", "efficiency_high"]])
        else:
            rows = result.weights.loc[[weight_of(cue) == measure for cue in result.weights["cue"]]]
            estimates, ends = rows["observed"], rows[["low", "high"]]
        return _cells(rows, estimates, ends, result.options["confidence"])


def _cells(rows: pd.DataFrame, estimates: pd.Series, ends: pd.DataFrame, confidence: float) -> list[Cell]:
    columns = zip(rows["observer"], rows["condition"], estimates, ends.to_numpy(), strict=True)
    return [
        Cell(observer, {"condition": condition}, Gaussian.from_interval(value, low, high, confidence))
        for observer, condition, value, (low, high) in columns
    ]
