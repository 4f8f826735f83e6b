"""Contrasts between two conditions, within observers and between groups of observers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from cuewise import _table
from cuewise._analysis.measures import Cell, Gaussian, ObserverColumns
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

Between: TypeAlias = str | Mapping[Any, Any] | pd.Series | None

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
    found = {}
    for observer, own_condition, evidence in cells:
        if own_condition != condition or not evidence.is_known:
            continue
        if isinstance(evidence, Gaussian):
            found[observer] = evidence
        elif evidence.is_bracketed:
            found[observer] = Gaussian(float(np.median(evidence.values[0])), float(evidence.values[0].std()))
    return found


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
    value, se = difference.estimate, difference.se
    margin = ndtri(1 - alpha / 2) * se
    p_value = 2 * ndtr(-abs(value) / se)
    return row | {"difference": value, "low": value - margin, "high": value + margin, "p_value": p_value}


def as_table(rows: list[Row], group: Row | None, *, as_ratio: bool) -> pd.DataFrame:
    """Lay out the observers' `rows`, and then any group's. With `as_ratio`, the observers' differences are of logs."""
    name = "ratio" if as_ratio else "difference"
    laid_out = []
    for row in rows:
        values = np.array([row.get(column, np.nan) for column in ("difference", *PLAIN_ENDS)])
        with np.errstate(over="ignore"):
            estimates = dict(zip((name, *PLAIN_ENDS), np.exp(values) if as_ratio else values, strict=True))
        laid_out.append({column: value for column, value in row.items() if column != "difference"} | estimates)
    if group is not None:
        laid_out.append({"observer": None} | {column: group[column] for column in group.keys() & CONTRAST.columns})
    return CONTRAST.build(laid_out)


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
