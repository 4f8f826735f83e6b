"""Contrasts between two conditions, within observers and between groups of observers."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from cuewise import _table
from cuewise._analysis.means import Mean
from cuewise._analysis.measures import Cell, Gaussian
from cuewise._analysis.tables import (
    N_OBSERVERS,
    NOTE,
    OBSERVER,
    P_VALUE,
    PLAIN_ENDS,
    Column,
    Row,
    Table,
    numbers,
)
from cuewise._core.errors import OptionError, named
from cuewise._core.text import plural

Between: TypeAlias = str | Mapping[Any, Any] | pd.Series | None
ObserverColumns: TypeAlias = dict[str, dict[Any, Any]]  # by column, each observer's value

DIFFERENCE = Column("difference", "number", "The first condition less the second.", optional=True, ends=PLAIN_ENDS)
RATIO = Column("ratio", "number", "The first condition over the second.", optional=True, ends=PLAIN_ENDS)
CONTRAST = Table(
    "contrast",
    "Two conditions compared in each observer, and then in the group.",
    [OBSERVER, DIFFERENCE, RATIO, *numbers(*PLAIN_ENDS), P_VALUE, N_OBSERVERS, NOTE],
)


def require_conditions(labels: Iterable[Any], known: Sequence[Any]) -> None:
    for label in labels:
        if not isinstance(label, Hashable) or label not in known:
            raise _table.unknown("condition", label, known)


def require_pair(a: Any, b: Any, known: Sequence[Any]) -> None:
    require_conditions([a, b], known)
    if a == b:
        raise ValueError(f"A contrast needs two different conditions; got {a!r} twice.")


def evidence_in(cells: Iterable[Cell], condition: Hashable) -> dict[Any, Gaussian]:
    """Give the evidence of each observer who has an estimate in this condition."""
    return {
        cell.observer: cell.evidence
        for cell in cells
        if cell.levels["condition"] == condition and np.isfinite(cell.evidence.estimate)
    }


def differences(first: Mapping[Any, Gaussian], second: Mapping[Any, Gaussian]) -> dict[Any, Gaussian]:
    """Subtract, in the observers who have both. The two conditions' errors are taken to be independent."""
    return {
        observer: Gaussian(a.estimate - b.estimate, np.hypot(a.se, b.se))
        for observer, a in first.items()
        if (b := second.get(observer)) is not None
    }


def observer_row(observer: Any, difference: Gaussian | None, alpha: float) -> Row:
    """Test one observer's difference against its standard error."""
    row: Row = {"observer": observer, "n_observers": 1}
    if difference is None:
        return row | {"note": "one of the two conditions has no estimate"}
    value, se = difference
    margin = ndtri(1 - alpha / 2) * se
    p_value = 2 * ndtr(-abs(value) / se)
    return row | {"difference": value, "low": value - margin, "high": value + margin, "p_value": p_value}


def group_row(measured: Sequence[float], n_observers: int, alpha: float) -> Row:
    """Test the differences that were `measured`, among all `n_observers`, by Student's t."""
    mean = Mean.of(measured)
    difference, low, high = mean.with_interval(alpha)
    row: Row = {"observer": None, "difference": difference, "low": low, "high": high}
    row |= {"p_value": mean.p_value(), "n_observers": len(measured)}
    if n_lost := n_observers - len(measured):
        row["note"] = f"leaves out {plural(n_lost, 'observer')} whose difference the data do not give"
    return row


def as_table(rows: list[Row], *, as_ratio: bool) -> pd.DataFrame:
    """With `as_ratio`, the rows' differences are of logarithms."""
    table = CONTRAST.build([{"difference": np.nan} | row for row in rows])
    if not as_ratio:
        return table
    estimates = ["difference", *PLAIN_ENDS]
    with np.errstate(over="ignore"):
        table[estimates] = np.exp(table[estimates])
    return table.rename(columns={"difference": "ratio"})


class GroupComparison(NamedTuple):
    group: Hashable
    versus: Hashable  # None for a group's own mean
    n_observers: int
    mean: Mean


def compare_groups(
    values: Mapping[Any, float], group_of: Mapping[Any, Hashable], *, with_own_means: bool
) -> Iterator[GroupComparison]:
    """Set each group of two or more observers against each other, by Welch's test."""
    members: dict[Hashable, list[float]] = {group: [] for group in group_of.values()}
    for observer, value in values.items():
        members[group_of[observer]].append(value)
    means = {group: Mean.of(own) for group, own in members.items() if len(own) > 1}
    if with_own_means:
        for group, mean in means.items():
            yield GroupComparison(group, None, len(members[group]), mean)
    for one, other in combinations(means, 2):
        yield GroupComparison(one, other, len(members[one]) + len(members[other]), means[one].less(means[other]))


def grouping_columns(columns: ObserverColumns) -> ObserverColumns:
    """Keep the columns that sort observers into groups, of two or more on average."""
    kept = {}
    for name, values in columns.items():
        n_groups = len(set(values.values()) - {None})
        if 1 < n_groups <= len(values) / 2:
            kept[name] = values
    return kept


def groups_of(observers: Sequence[Any], between: Between, columns: ObserverColumns) -> dict[Any, Hashable]:
    """Give each observer's group, from a mapping or from a column of the trials."""
    if between is None:
        return dict.fromkeys(observers)
    if isinstance(between, Mapping | pd.Series):
        groups = dict(between.items())
        if isinstance(between, pd.Series) and any(groups[who] != group for who, group in between.dropna().items()):
            raise OptionError(named("between"), " puts an observer in two groups. Give each one group.")
    else:
        known = grouping_columns(columns)
        if str(between) not in known:
            raise OptionError(
                named("between"),
                " must map observers to groups, or name a column of the trials that sorts them into groups; got "
                f"{between!r}. " + (f"Such columns are {_table.listing(known)}." if known else "No column does."),
            )
        groups = known[str(between)]
    if lacking := [observer for observer in observers if pd.isna(groups.get(observer)) is True]:
        raise OptionError(
            named("between"), f" gives no group for the observers {_table.listing(lacking)}. Give each one."
        )
    return {observer: groups[observer] for observer in observers}
