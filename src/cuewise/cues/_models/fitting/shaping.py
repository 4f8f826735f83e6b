"""Parameters that differ by a column of the trials, and parameters that are tied together."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Bools, Ints
from cuewise.cues._models.fitting.parameters import Parameters

MOST_LEVELS, MOST_PARAMETERS = 24, 200
_SPREADS = {"sigma", "prior_sd", "motor_sd", "kappa"}  # kinds that share a unit and a range, and so may be tied


class Groups(NamedTuple):
    """Trials that share their level of every column that a parameter of any rival differs by."""

    of_row: Ints
    levels: list[dict[Hashable, Any]]  # by group and column. A blank is None

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Sequence[Hashable], kept: Bools) -> Self:
        """The groups are sorted by their levels, so that the order of the rows changes nothing."""
        of_row = np.zeros(len(table), np.intp)
        if not columns:
            return cls(of_row, [{}])
        ranks, labels = zip(*(_ranked_levels(table, column, kept) for column in columns), strict=True)
        distinct, group = np.unique(np.column_stack(ranks), axis=0, return_inverse=True)
        of_row[kept] = group.ravel()
        levels = [[own[rank] for own, rank in zip(labels, row, strict=True)] for row in distinct]
        return cls(of_row, [dict(zip(columns, own, strict=True)) for own in levels])


def _ranked_levels(table: pd.DataFrame, column: Hashable, kept: Bools) -> tuple[Ints, list[Any]]:
    """Give each kept row's place among the sorted levels, and those levels. A blank comes last."""
    codes, labels = _table.labels(table[kept], column)
    if len(labels) > MOST_LEVELS:
        raise OptionError(
            named("by"),
            f" gives each level of a column its own parameter. {column!r} has {len(labels):,} levels, and the limit "
            f"is {MOST_LEVELS}. Put its values in bins.",
        )
    order = _table.fixed_order(labels)
    return np.append(np.argsort(order), len(labels))[codes], [*(labels[place] for place in order), None]


def split(space: Parameters, by: Mapping[str, list[Hashable]], groups: Groups) -> Parameters:
    """Give each role a parameter for each level of its columns. `space` has one for each role so far."""
    columns_of_role: dict[int, list[Hashable]] = {}
    for name in sorted(by, key=lambda name: -len(space.require(name))):  # so that a role overrides its kind
        columns_of_role |= dict.fromkeys(space.called(name), by[name])

    places: dict[tuple[int, tuple], int] = {}  # of each role and its (column, level) pairs
    source = np.empty((len(groups.levels), len(space.roles)), np.intp)
    for role in range(len(space.roles)):
        for group, levels in enumerate(groups.levels):
            own_levels = tuple((str(column), levels[column]) for column in columns_of_role.get(role, []))
            source[group, role] = places.setdefault((role, own_levels), len(places))
    if len(places) > MOST_PARAMETERS:
        raise OptionError(named("by"), f" makes {len(places):,} parameters, and the limit is {MOST_PARAMETERS}.")

    roles = np.array([role for role, _ in places])
    is_split = np.array([bool(levels) for _, levels in places])
    return space._replace(
        names=[_name(space.roles[role], levels) for role, levels in places],
        low=space.low[roles],
        high=space.high[roles],
        is_users=space.is_users[roles],
        is_nuisance=space.is_nuisance[roles] & ~is_split,
        role=roles,
        levels=[dict(levels) for _, levels in places],
        source=source,
        leader=np.arange(roles.size),
    )


def _name(role: str, levels: tuple[tuple[str, Any], ...]) -> str:
    if not levels:
        return role
    words = ", ".join(f"{column}={'blank' if level is None else label_text(level)}" for column, level in levels)
    return f"{role.removesuffix(']')}, {words}]" if role.endswith("]") else f"{role}[{words}]"


def tie(space: Parameters, names: Sequence[str]) -> Parameters:
    """Make the named parameters one. Those that differ by the same columns are tied level by level."""
    members = sorted({index for name in names for index in space.require(name)})
    if len(members) < 2:
        raise OptionError(named("tied"), f" needs two or more parameters in each group; got {list(names)!r}.")
    kinds = {space.kinds[index] for index in members}
    if len(kinds) > 1 and not kinds <= _SPREADS:
        raise OptionError(f"{_table.listing(names)} are not quantities of one kind, so cannot be ", named("tied"), ".")

    are_roles = len(names) > 1 and not set(names) & set(space.names)
    columns = {tuple(space.levels[index]) for index in members}
    by_level: dict[tuple, list[int]] = {}
    for index in members:
        level = tuple(space.levels[index].values()) if are_roles and len(columns) == 1 else ()
        by_level.setdefault(level, []).append(index)
    for alike in by_level.values():
        space = _as_one(space, np.isin(space.leader, space.leader[alike]))
    return space


def _as_one(space: Parameters, is_member: Bools) -> Parameters:
    """The members share the bounds that they have in common. The user's come before the defaults."""
    is_users = space.is_users & is_member
    deciding = is_users if is_users.any() else is_member
    low, high = space.low[deciding].max(), space.high[deciding].min()
    if low > high:
        names = _table.listing(np.array(space.names)[is_member].tolist())
        raise OptionError(f"{names} are ", named("tied"), ", but their limits allow no common value.")
    leader = np.where(is_member, is_member.argmax(), space.leader)
    return space._replace(
        low=np.where(is_member, low, space.low),
        high=np.where(is_member, high, space.high),
        is_users=np.where(is_member, is_users.any(), space.is_users),
        is_nuisance=space.is_nuisance & ~is_member,
        source=leader[space.source],
        leader=leader,
    )
