"""From a user's table to each observer's trials in the order of time.

Each row is one step of the weights' random walk, so trials that are left out keep their places.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns
from cuewise.learning._drift.order import TrialNumbers, session_disorder
from cuewise.learning._features.history import Source, past
from cuewise.learning._features.templates import differs_by_block, ideal_of
from cuewise.learning._features.trials import FeatureTrials

MIN_TRIALS = 20


class Timeline(NamedTuple):
    """One observer's trials in order, including the missed ones."""

    x: Floats  # [trial, term]: the intercept, the features, the covariates and the history
    sign: Floats  # 1 for the positive response, −1 for the other, 0 for a trial that is left out
    starts: Bools  # [2, trial]: whether a trial opens a new session, and whether it opens a named change
    ideals: Floats  # [template, feature]
    template: Ints  # by trial: which of the ideals holds
    reason_not_fitted: str  # or empty
    doubt_of_order: str  # a caution that the rows may not be in order, or empty


class Schedule(NamedTuple):
    """The options that place trials in time."""

    session: Columns | None
    changes: Any
    trial: Columns | None
    block: Columns | None
    memory: Ints  # each row's stretch of trials, out of which no history reaches


class _NamedChanges:
    """The trials at which the user says that the task changed.

    The option `changes` is None, a column whose value changes there, trial numbers for everyone, or a mapping that
    gives each observer's trial numbers.
    """

    def __init__(self, changes: Any, choices: FeatureTrials) -> None:
        self._codes: Ints | None = None  # by row of the table
        self._by_observer: dict[int, Any] | None = None
        self._for_everyone: Any = []
        if _names_column(changes, choices.table):
            self._codes, _ = _table.labels(choices.table, changes)
        elif isinstance(changes, Mapping):
            self._by_observer = _by_observer_place(changes, choices.observers)
        elif changes is not None:
            self._for_everyone = changes

    @property
    def are_trial_numbers(self) -> bool:
        return self._codes is None

    def starts(self, observer: int, rows: Ints, most_trials: int) -> Bools:
        """Mark those of one observer's `rows` that open a change. `most_trials` is the most that anyone has."""
        if self._codes is not None:
            return _differs_from_previous(_filled(self._codes[rows]))
        if self._by_observer is not None:
            numbers, last_allowed = self._by_observer.get(observer, []), rows.size
        else:
            numbers, last_allowed = self._for_everyone, most_trials

        is_change = np.zeros(rows.size, bool)
        for number in _table.as_list(numbers):
            trial = checks.whole("changes", number, low=2, high=max(last_allowed, 2))
            if trial <= rows.size:  # this observer may have stopped before it
                is_change[trial - 1] = True
        return is_change


def _names_column(changes: Any, table: pd.DataFrame) -> bool:
    if isinstance(changes, str):
        return True
    return changes is not None and isinstance(changes, Hashable) and changes in table


def _by_observer_place(changes: Mapping[Any, Any], observers: list[Any]) -> dict[int, Any]:
    """Replace each observer's label by their place among the `observers`."""
    labels = list(changes)
    places = _table.positions_among(labels, observers)
    for label, place in zip(labels, places, strict=True):
        if place < 0:
            raise _table.unknown("observer", label, observers)
    return dict(zip(places, changes.values(), strict=True))


def timelines(
    choices: FeatureTrials, schedule: Schedule, history: list[Source], ideal: Any, features: list[str]
) -> Iterator[Timeline]:
    """Give each observer's timeline. The conditions of `choices` are the sessions."""
    table = choices.table
    changes = _NamedChanges(schedule.changes, choices)
    ideals, template = _ideals(table, schedule, ideal, features)
    numbers = TrialNumbers(table, schedule.trial)
    rows_by_observer = choices.rows_by_observer(choices.counts > 0)
    most_trials = max(map(len, rows_by_observer))

    for observer, rows in enumerate(rows_by_observer):
        session = _filled(choices.condition[rows])
        is_new_session = _differs_from_previous(session)
        is_change = changes.starts(observer, rows, most_trials)
        sign = choices.signs(rows)

        trial_disorder = numbers.disorder(rows, session)
        reason_not_fitted = session_disorder(
            session, choices.conditions, table.index[rows], is_ordered=choices.has_ordered_conditions
        )
        # Trial numbers that were only guessed at give a caution, and do not stop the fit.
        if not reason_not_fitted and numbers.is_named:
            reason_not_fitted = trial_disorder
        if not reason_not_fitted:
            reason_not_fitted = _lack_of_data(sign)

        doubt_of_order = trial_disorder
        if not doubt_of_order and changes.are_trial_numbers and is_change.any():
            doubt_of_order = numbers.gaps(rows)

        yield Timeline(
            x=_predictors(choices, rows, history, _differs_from_previous(_filled(schedule.memory[rows]))),
            sign=sign,
            starts=np.array([is_new_session, is_change]),
            ideals=ideals,
            template=_filled(template[rows]),
            reason_not_fitted=reason_not_fitted,
            doubt_of_order=doubt_of_order,
        )


def _predictors(choices: FeatureTrials, rows: Ints, history: list[Source], is_new_session: Bools) -> Floats:
    """Give one observer's design as [trial, term]. A blank adds no evidence."""
    intercept = np.ones(rows.size)
    features = np.nan_to_num(choices.features[rows])
    covariates = np.nan_to_num(choices.covariates[rows])
    return np.column_stack([intercept, features, covariates, past(history, choices, rows, is_new_session)])


def _filled(codes: Ints) -> Ints:
    """Replace each blank, whose code is negative, by the label before it. Leading blanks take the first label."""
    with_gaps = pd.Series(codes).where(codes >= 0)
    return with_gaps.ffill().bfill().fillna(0).to_numpy(np.intp)


def _differs_from_previous(codes: Ints) -> Bools:
    return np.diff(codes, prepend=codes[:1]) != 0


def _ideals(table: pd.DataFrame, schedule: Schedule, ideal: Any, features: list[str]) -> tuple[Floats, Ints]:
    """Give the distinct ideal templates in their order of appearance, as [template, feature], and each row's index.

    A row whose block is blank has the index −1.
    """
    _table.groups(table, schedule.block)  # raises an error if that column is missing, even where it is not needed
    if ideal is None:
        return np.empty((0, len(features))), np.zeros(len(table), np.intp)

    block_column = None
    if differs_by_block(ideal):
        block_column = schedule.session if schedule.block is None else schedule.block
        if block_column is None:
            raise OptionError(
                named("ideal"), " has weights for each block, so name the blocks' column in ", named("block"), "."
            )
    block_of_row, blocks = _table.groups(table, block_column)
    weights_by_block = [tuple(np.asarray(ideal_of(block, ideal, features))) for block in blocks]
    template_of_block, templates = pd.Series(weights_by_block).factorize()
    template_of_row = np.append(template_of_block, -1)[block_of_row]
    return np.array(list(templates)), template_of_row


def _lack_of_data(sign: Floats) -> str:
    """Say why these responses cannot be fitted, or give an empty string."""
    if np.count_nonzero(sign) < MIN_TRIALS:
        return f"There are fewer than {MIN_TRIALS} usable trials."
    has_both_responses = sign.min() < 0 < sign.max()
    if not has_both_responses:
        return "Every response is the same, which says nothing of the weights."
    return ""
