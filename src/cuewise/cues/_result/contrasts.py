"""Comparisons of two conditions within observers, and of groups of observers."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise._analysis import contrasts
from cuewise._analysis.tables import Row
from cuewise._core.errors import Option, OptionError
from cuewise._core.text import label_text
from cuewise.cues._experiment.design import counterpart
from cuewise.cues._result.measures import cells, weight_of
from cuewise.cues._result.tables import CONTRAST, CueTables


def contrast(result: CueTables, a: Hashable, b: Hashable | None, between: contrasts.Between) -> pd.DataFrame:
    a, b = (tuple(label) if isinstance(label, list) else label for label in (a, b))
    compared = [a] if b is None else [a, b]
    contrasts.require_conditions(compared, list(dict.fromkeys(result.conditions["condition"])))
    if a == b or (b is None and between is None):
        raise OptionError(
            "A contrast needs two different conditions, or groups of observers in ", Option("between"), "."
        )
    group_of = contrasts.groups_of(result._observer_labels(), between, result._observer_columns)
    alpha = round(1 - result.options["confidence"], 12)

    rows = []
    for name in ("sigma ratio", "efficiency ratio", "weight difference"):
        values = _values(result, name, compared)
        for group, versus, n_observers, mean in contrasts.compare_groups(
            values, group_of, with_own_means=b is not None
        ):
            estimate, low, high = mean.with_interval(alpha) if name == "weight difference" else mean.as_ratio(alpha)
            row: Row = {"measure": name, "n_observers": n_observers, "estimate": estimate, "low": low, "high": high}
            row |= {"t": mean.t, "df": mean.df, "p_value": mean.p_value()}
            if between is not None:
                row |= {"group": group, "versus": versus}
            rows.append(row)
    if not rows:
        raise _too_few_observers(result, compared, between)
    return CONTRAST.build(rows)


def _values(result: CueTables, name: str, compared: list[Hashable]) -> dict[Any, float]:
    """Give each observer's value in one condition, or their difference between two."""
    if name != "weight difference":
        measures = [name.removesuffix(" ratio")] * len(compared)
    elif all(condition in result.combined for condition in compared):
        first_cues = result.combined[compared[0]]
        measures = [weight_of(counterpart(first_cues, result.combined[condition])) for condition in compared]
    else:
        return {}
    first, *second = (
        contrasts.evidence_in(cells(result, measure), condition)
        for measure, condition in zip(measures, compared, strict=True)
    )
    found = contrasts.differences(first, *second) if second else first
    return {observer: evidence.estimate for observer, evidence in found.items()}


def _too_few_observers(result: CueTables, compared: list[Hashable], between: contrasts.Between) -> ValueError:
    if result.conditions["log_sigma"].isna().all() and result.conditions["sigma"].notna().any():
        return ValueError("This result was stored by a release that had no contrasts. Analyse its trials again.")
    where = ""
    if between is not None:
        where = " in a group" if len(compared) == 2 else " in each of two groups"
    conditions = " and ".join(map(label_text, compared))
    return ValueError(f"This contrast needs two or more observers{where} who were measured in {conditions}.")
