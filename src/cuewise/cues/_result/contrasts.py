"""Comparisons of two conditions within observers, and of groups of observers."""

from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis import contrasts
from cuewise._analysis.effects import wording
from cuewise._analysis.effects.comparisons import model_of
from cuewise._analysis.effects.model import Estimate
from cuewise._analysis.effects.question import Question
from cuewise._analysis.measures import Cell
from cuewise._analysis.tables import Row
from cuewise._core.errors import Option, OptionError
from cuewise._core.text import label_text
from cuewise.cues._experiment.design import counterpart
from cuewise.cues._result.measures import cells, cells_of
from cuewise.cues._result.tables import CONTRAST, CueTables

_GROUP = "group of observers"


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
        for group, versus, found in _estimates(result, _cells(result, name, compared), compared, group_of):
            mean = found.mean
            estimate, low, high = mean.with_interval(alpha) if name == "weight difference" else mean.as_ratio(alpha)
            row: Row = {
                "measure": name,
                "n_observers": found.n_observers,
                "estimate": estimate,
                "low": low,
                "high": high,
            }
            row |= {"t": mean.t, "df": mean.df, "p_value": mean.p_value()}
            if between is not None:
                row |= {"group": group, "versus": versus}
            rows.append(row)
    if not rows:
        raise _too_few_observers(result, compared, between)
    return CONTRAST.build(rows)


def _cells(result: CueTables, name: str, compared: list[Hashable]) -> list[Cell]:
    """The weight is that of the first combination's first cue, and of its counterpart in each other."""
    if name != "weight difference":
        return cells(result, name.removesuffix(" ratio"))
    if not all(condition in result.combined for condition in compared):
        return []
    first_cues = result.combined[compared[0]]
    rows = result.weights.to_dict("records")
    rows = [row for row in rows if row["cue"] == counterpart(first_cues, result.combined[row["condition"]])]
    return cells_of(rows, "observed", "weight", result.options["confidence"])


def _estimates(
    result: CueTables, found: list[Cell], compared: list[Hashable], group_of: dict[Any, Hashable]
) -> Iterator[tuple[Hashable, Hashable, Estimate]]:
    """Give each group's contrast of two conditions, and then each pair of groups' difference in that, or in one."""
    names = result._names()._replace(observer_columns={_GROUP: group_of})
    has_groups = any(group is not None for group in group_of.values())
    by = [_GROUP] if has_groups else []
    model = model_of(found, names, Question(by), compared)
    if model is None:
        return
    averages = model.design.averages([names.whole, *by])
    weights = {}
    for group in dict.fromkeys(group_of.values()):
        own = [averages.get((condition, group) if has_groups else (condition,)) for condition in compared]
        if all(one is not None and not model.estimate(one).doubt for one in own):
            weights[group] = np.tensordot([1, -1][: len(own)], np.array(own), 1)
    if len(compared) == 2:
        for group, contrast in weights.items():
            yield group, None, model.estimate(contrast)._replace(n_observers=model.n_compared(contrast))
    for one, other in combinations(weights, 2):
        yield one, other, model.estimate(weights[one] - weights[other])


def sentences(a: Hashable, b: Hashable | None, rows: pd.DataFrame) -> list[str]:
    lines = []
    for row in rows.to_dict("records"):
        what, kind = row["measure"].replace("sigma", "SD").split()
        word = "over" if kind == "ratio" else "less"
        subject = f"{what} in {label_text(a)}" + ("" if b is None else f" {word} that in {label_text(b)}")
        whose = "" if "group" not in row else f", for {label_text(row['group'])}"
        if not pd.isna(row.get("versus")):
            whose += f" {word} {label_text(row['versus'])}"
        found = wording.interval(row["estimate"], row["low"], row["high"]) + wording.t_test(
            row | {"statistic": row["t"]}
        )
        lines.append(f"The {subject}{whose}{',' * bool(whose)} was {found}.")
    return lines


def _too_few_observers(result: CueTables, compared: list[Hashable], between: contrasts.Between) -> ValueError:
    if result.conditions["log_sigma"].isna().all() and result.conditions["sigma"].notna().any():
        return ValueError("This result was stored by a release that had no contrasts. Analyse its trials again.")
    where = ""
    if between is not None:
        where = " in a group" if len(compared) == 2 else " in each of two groups"
    conditions = " and ".join(map(label_text, compared))
    return ValueError(f"This contrast needs two or more observers{where} who were measured in {conditions}.")
