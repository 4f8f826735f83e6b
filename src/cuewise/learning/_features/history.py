"""Features that say what happened on earlier trials.

The past is read from every row, in the table's order, so a trial that is left out of the fit still counts as one.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns
from cuewise.learning._features.trials import FeatureTrials

History: TypeAlias = Mapping[Hashable, int] | Sequence[str] | None

_KINDS = ("choice", "stimulus", "reward")
_LONGEST_LAG = 50
_SHORTEST_SESSION = 10  # trials, on average. A column that changes more often numbers something else


class Source(NamedTuple):
    """Something that each row leaves to be remembered."""

    names: list[str]  # of its terms, for each lag from 1
    values: Floats  # by row, and NaN where there is nothing to remember
    is_signed: bool  # if so, nothing is 0. Otherwise it is the observer's mean


def sources(history: History, trials: FeatureTrials, response: Hashable, features: list[str]) -> list[Source]:
    if isinstance(history, Mapping):
        return [_column(name, n_lags, trials, response) for name, n_lags in history.items()]
    kinds = [] if history is None else _table.as_list(history)
    found = []
    for kind in dict.fromkeys(checks.one_of("history", kind, _KINDS) for kind in kinds):
        if kind == "choice":
            found.append(Source(["previous choice"], trials.answer_signs(), is_signed=True))
        elif kind == "stimulus":
            for name, shown in zip(features, trials.features.T, strict=True):
                values = np.where(trials.kept, np.nan_to_num(shown), shown)  # a blank on a kept trial was not shown
                found.append(Source([f"previous {name}"], values, is_signed=False))
        elif trials.category is None:
            raise OptionError("The previous reward needs the column of correct responses, in ", named("category"), ".")
        else:
            # A choice that is rewarded, or the other after one that is not, is the correct response.
            correct_signs = np.where(trials.has_category, 2 * trials.category - 1, np.nan)
            found.append(Source(["previous reward"], np.abs(trials.answer_signs()) * correct_signs, is_signed=True))
    return found


def _column(name: Hashable, n_lags: Any, trials: FeatureTrials, response: Hashable) -> Source:
    n_lags = checks.whole(f"The number of past trials of {name!r} in history", n_lags, high=_LONGEST_LAG)
    names = [f"{name}_{lag}" for lag in range(1, n_lags + 1)]
    if name == response or (name == "response" and name not in trials.table.columns):
        return Source(names, trials.answer_signs(), is_signed=True)
    if name in trials.feature_of:
        return _numbers(names, trials.features[:, trials.feature_of[name]])
    codes, labels = _table.labels(trials.table, name)
    if any(isinstance(label, str) for label in labels) and set(labels) <= set(trials.answers):
        signs = [1.0 if label == trials.answers[0] else -1.0 for label in labels]
        return Source(names, np.array([*signs, np.nan])[codes], is_signed=True)
    return _numbers(names, _table.numeric(trials.table, name))


def _numbers(names: list[str], values: Floats) -> Source:
    return Source(names, values, is_signed=bool(np.all(np.abs(values[~np.isnan(values)]) == 1)))


def as_option(history: History) -> dict[str, int] | list[str]:
    """Give it as plain values, for a result to keep."""
    if isinstance(history, Mapping):
        return {str(name): int(n_lags) for name, n_lags in history.items()}
    return [] if history is None else list(dict.fromkeys(_table.as_list(history)))


def term_names(found: list[Source]) -> list[str]:
    return [name for source in found for name in source.names]


def sessions_of(trials: FeatureTrials, session: Columns | None) -> Ints:
    """Number each row's session. If none is named, it is the columns that are named as sessions or blocks are."""
    if session is not None:
        return _table.groups(trials.table, session)[0]
    codes = np.zeros(len(trials.table), np.intp)
    rows = np.concatenate(trials.rows_by_observer(trials.counts > 0))
    for _, own in _table.candidate_blocks(trials.table):
        if np.count_nonzero(np.diff(own[rows])) * _SHORTEST_SESSION < rows.size:
            codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def past(found: list[Source], trials: FeatureTrials, rows: Ints, is_new_session: Bools) -> Floats:
    """Give the terms as [trial, term], for one observer's `rows` in the order of time.

    Nothing is remembered from another session, or from before a trial that was missed.
    """
    is_missed = np.isnan(trials.answer_signs()[rows])
    place = np.arange(rows.size)
    starts = np.where(is_new_session | is_missed, place, 0)
    earliest = np.maximum.accumulate(starts)  # that a later trial can remember
    earliest = np.where(is_new_session, place, np.append(0, earliest[:-1]))

    columns = [np.empty((rows.size, 0))]
    for source in found:
        values = source.values[rows]
        is_known = ~np.isnan(values)
        nothing = 0.0 if source.is_signed or not is_known.any() else values[is_known].mean()
        for lag in range(1, len(source.names) + 1):
            is_remembered = (place - lag >= earliest) & np.roll(is_known, lag)
            columns.append(np.where(is_remembered, np.roll(values, lag), nothing))
    return np.column_stack(columns)


def past_of_every_row(found: list[Source], trials: FeatureTrials, session: Ints) -> Floats:
    """Give the terms as [row, term]."""
    terms = np.zeros((len(trials.table), len(term_names(found))))
    for rows in trials.rows_by_observer(trials.counts > 0):
        terms[rows] = past(found, trials, rows, np.diff(session[rows], prepend=session[rows[:1]]) != 0)
    return terms
