"""From a user's table to each observer's trials in time."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns
from cuewise.learning._drift.order import TrialNumbers, session_fault
from cuewise.learning._features.history import previous
from cuewise.learning._features.templates import differs_by_block, ideal_of
from cuewise.learning._features.trials import FeatureTrials

MIN_TRIALS = 20


class Timeline(NamedTuple):
    """One observer's trials in order, missed ones too."""

    x: Floats  # [trial, term]
    sign: Floats  # 1 for the positive response, −1 for the other, 0 for a trial that is left out
    starts: Bools  # [new session or named change, trial]
    ideals: Floats  # [template, feature]
    template: Ints  # by trial
    reason_not_fitted: str
    doubt_of_order: str


class Schedule(NamedTuple):
    """The options that place trials in time."""

    session: Columns | None
    changes: Any
    trial: Columns | None
    block: Columns | None


def timelines(
    choices: FeatureTrials, schedule: Schedule, history: list[str], ideal: Any, features: list[str]
) -> Iterator[Timeline]:
    """`choices` has the sessions as its blocks."""
    table, changes = choices.table, schedule.changes
    is_column = changes is not None and isinstance(changes, Hashable) and (isinstance(changes, str) or changes in table)
    state = _table.labels(table, changes)[0] if is_column else None
    if isinstance(changes, Mapping):
        for label in np.array(list(changes), object)[_table.positions_among(list(changes), choices.observers) < 0]:
            raise _table.unknown("observer", label, choices.observers)
        changes = dict(zip(_table.positions_among(list(changes), choices.observers), changes.values(), strict=True))
    ideals, template = _ideals(table, schedule, ideal, features)
    numbers = TrialNumbers(table, schedule.trial)
    everyone = choices.rows_by_observer(choices.counts > 0)
    for index, rows in enumerate(everyone):
        session = _filled(choices.condition[rows])
        starts = np.array(
            [_edges(session), _edges(_filled(state[rows])) if state is not None else np.zeros(rows.size, bool)]
        )
        if changes is not None and state is None:
            listed = _table.as_list(changes.get(index, []) if isinstance(changes, Mapping) else changes)
            longest = rows.size if isinstance(changes, Mapping) else max(map(len, everyone))
            for number in listed:
                starts[1, checks.whole("changes", number, low=2, high=max(longest, 2)) - 1 :][:1] = True
        sign = choices.signs(rows)
        shown = np.nan_to_num(choices.features[rows])
        past = [previous(kind, choices, rows, starts[0]) for kind in history]
        x = np.column_stack([np.ones(rows.size), shown, np.nan_to_num(choices.covariates[rows]), *past])
        disorder = numbers.disorder(rows, session)
        obstacle = session_fault(
            session, choices.conditions, table.index[rows], is_ordered=choices.has_ordered_conditions
        )
        obstacle = obstacle or disorder * numbers.is_named or _too_little(sign)
        note = disorder or numbers.gaps(rows) * bool(state is None and starts[1].any())
        yield Timeline(x, sign, starts, ideals, _filled(template[rows]), obstacle, note)


def _filled(codes: Ints) -> Ints:
    """Let a blank label be the one before it."""
    return pd.Series(codes).where(codes >= 0).ffill().bfill().fillna(0).to_numpy(np.intp)


def _edges(codes: Ints) -> Bools:
    return np.diff(codes, prepend=codes[:1]) != 0


def _ideals(table: pd.DataFrame, schedule: Schedule, ideal: Any, features: list[str]) -> tuple[Floats, Ints]:
    """Give the distinct templates in their order of appearance, and each row's."""
    _table.groups(table, schedule.block)  # which must exist, even if unused
    if ideal is None:
        return np.empty((0, len(features))), np.zeros(len(table), np.intp)
    column = schedule.session if schedule.block is None else schedule.block
    is_by_block = differs_by_block(ideal)
    if is_by_block and column is None:
        raise OptionError(
            named("ideal"), " has weights for each block, so name the blocks' column in ", named("block"), "."
        )
    codes, labels = _table.groups(table, column if is_by_block else None)
    which, distinct = pd.Series([tuple(np.asarray(ideal_of(label, ideal, features))) for label in labels]).factorize()
    return np.array(list(distinct)), np.append(which, -1)[codes]


def _too_little(sign: Floats) -> str:
    if np.count_nonzero(sign) < MIN_TRIALS:
        return f"There are fewer than {MIN_TRIALS} usable trials."
    return "" if sign.min() < 0 < sign.max() else "Every response is the same, which says nothing of the weights."
