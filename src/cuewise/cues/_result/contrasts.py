"""Comparisons of two conditions within observers, and of groups of observers."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.contrasts import Mean
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.text import label_text
from cuewise.cues._experiment.design import counterpart
from cuewise.cues._result.tables import CueTables

Between: TypeAlias = str | Mapping[Any, Any] | pd.Series | None


def contrast(result: CueTables, a: Hashable, b: Hashable | None, between: Between) -> pd.DataFrame:
    if "log_sigma" not in result.conditions:
        raise ValueError("This result was stored by a release that had no contrasts. Analyse its trials again.")
    present = list(dict.fromkeys(result.conditions["condition"]))
    a, b = (tuple(label) if isinstance(label, list) else label for label in (a, b))
    for label in [a] if b is None else [a, b]:
        if not isinstance(label, Hashable) or label not in present:
            raise _table.unknown("condition", label, present)
    if a == b or (b is None and between is None):
        raise OptionError(
            "A contrast needs two different conditions, or groups of observers in ", Option("between"), "."
        )
    groups = dict.fromkeys(result.observers["observer"]) if between is None else _groups(result, between)
    alpha, rows = round(1 - result.options["confidence"], 12), []
    first, second = _measures(result, a, a), {} if b is None else _measures(result, b, a)
    for measure, values in first.items():
        if b is not None:
            others = second.get(measure, {})
            values = {observer: value - others[observer] for observer, value in values.items() if observer in others}
        members: dict[Hashable, list[float]] = {group: [] for group in groups.values()}
        for observer, value in values.items():
            members[groups[observer]].append(value)
        means = {group: Mean.of(own) for group, own in members.items() if len(own) > 1}
        for group, versus, mean in _comparisons(means, within=b is not None):
            estimate, low, high = mean.with_interval(alpha) if measure == "weight" else mean.as_ratio(alpha)
            rows.append(
                {"measure": f"{measure} {'difference' if measure == 'weight' else 'ratio'}"}
                | ({} if between is None else {"group": group, "versus": versus})
                | {"n_observers": len(members[group]) + (0 if versus is None else len(members[versus]))}
                | {
                    "estimate": estimate,
                    "low": low,
                    "high": high,
                    "t": mean.t,
                    "df": mean.df,
                    "p_value": mean.p_value(),
                }
            )
    if not rows:
        where = "" if between is None else " in each of two groups" if b is None else " in a group"
        what = " and ".join(label_text(label) for label in (a, b) if label is not None)
        raise ValueError(f"This contrast needs two or more observers{where} who were measured in {what}.")
    return pd.DataFrame(rows)


def _comparisons(means: dict[Hashable, Mean], *, within: bool) -> Iterator[tuple[Hashable, Hashable, Mean]]:
    if within:
        yield from ((group, None, mean) for group, mean in means.items())
    for one, other in combinations(means, 2):
        yield one, other, means[one].less(means[other])


def _measures(result: CueTables, condition: Hashable, first: Hashable) -> dict[str, dict[Hashable, float]]:
    """Give each observer's log SD and, in a combination, log efficiency and the weight of `first`'s first cue."""
    are_combined = {first, condition} <= result.combined.keys()
    first_cue = counterpart(result.combined[first], result.combined[condition]) if are_combined else None
    sources = {
        "sigma": (result.conditions, "log_sigma"),
        "efficiency": (result.combinations, "log_efficiency"),
        "weight": (result.weights[result.weights["cue"].isin([first_cue])], "observed"),
    }
    return {
        measure: {
            observer: value
            for observer, label, value in zip(table["observer"], table["condition"], table[column], strict=True)
            if label == condition and np.isfinite(value)
        }
        for measure, (table, column) in sources.items()
    }


def _groups(result: CueTables, between: Any) -> dict[Hashable, Hashable]:
    observers = result.observers["observer"].tolist()
    if isinstance(between, Mapping | pd.Series):
        groups = dict(between.items())
        if isinstance(between, pd.Series) and any(groups[k] != v for k, v in between.dropna().items()):
            raise OptionError(named("between"), " puts an observer in two groups. Give each one group.")
    else:
        rows = result.observer_groups[result.observer_groups["column"] == str(between)]
        if rows.empty:
            known = list(dict.fromkeys(result.observer_groups["column"]))
            raise OptionError(
                named("between"),
                f" must map observers to groups, or name a column of the trials that sorts them into groups; got "
                f"{between!r}. " + (f"Such columns are {_table.listing(known)}." if known else "No column does."),
            )
        groups = dict(zip(rows["observer"], rows["group"], strict=True))
    if lacking := [observer for observer in observers if pd.isna(groups.get(observer)) is True]:
        raise OptionError(
            named("between"), f" gives no group for the observers {_table.listing(lacking)}. Give each one."
        )
    return {observer: groups[observer] for observer in observers}
