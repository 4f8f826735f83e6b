"""Reading a user's table of trials, so that each choice has one row of features.

In a task with two intervals, a feature is its value in the second interval less its value in the first. The table may
give the two values in two columns, or on two rows.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.effects.question import find_level
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns, TrialTable, as_list
from cuewise._table.answers import positive_among, read_answers
from cuewise._table.order import Ordered, is_asked_for, refuse_with_order
from cuewise._table.trial_table import IF_ORDERED

FeatureColumns: TypeAlias = Sequence[Hashable] | Mapping[Hashable, tuple[Hashable, Hashable]]


class FeatureTrials(TrialTable):
    """Choices, with what was shown on each trial. Its conditions are blocks or sessions.

    Every array has an entry for each row of the table. `response` is 1 for the positive response, which with two
    intervals is choosing the second. Ordered responses, whose `scale` lists them, are evenly spaced from 0 to 1.

    `category` is the correct response, coded in the same way. `features` is [row, feature], with NaN for a feature that
    was not shown, and `covariates` is [row, covariate]. Where a trial has a row for each interval, the second row
    stands for the whole trial.
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        *,
        features: FeatureColumns,
        response: Hashable,
        covariates: Sequence[Hashable],
        category: Hashable | None,
        observer: Columns | None,
        block: Columns | None,
        interval: Hashable | None,
        trial: Columns | None,
        positive: Any,
        missed: Any,
        blank_features: str,
        kind: str = "block",
        where: Mapping[Hashable, Any] | None = None,
        ordered: Ordered = False,
    ) -> None:
        _require_distinct_columns(as_list(features), as_list(covariates), response)
        has_two_rows = interval is not None
        if has_two_rows != (trial is not None) or (has_two_rows and isinstance(features, Mapping)):
            raise ValueError("For two rows per trial, give both interval and trial, and features as a plain list.")
        super().__init__(trials, observer=observer, condition=block, kind=kind)
        self.is_selected = _selected(self.table, where)
        self.exclude(~self.is_selected, "not selected")
        self.two_intervals = has_two_rows or isinstance(features, Mapping)
        self.scale: list[Any] | None = None
        if is_asked_for(ordered, _table.column(self.table, response)):
            refuse_with_order(interval=interval)
            self._read_ratings(response, ordered, missed)
        else:
            hint = "" if ordered is False else IF_ORDERED
            self.response, self.answers = self.read_choices(response, positive=positive, missed=missed, hint=hint)
            self._is_answered = self._has_answer(response, missed)
        self.features = self._read_features(features, blank_features)
        self.feature_of = {name: place for place, name in enumerate(as_list(features))}
        self.covariates = self._read_numbers(as_list(covariates), blanks="exclude")
        self.has_category = np.zeros(len(self.table), bool)
        self.category = None if category is None else self._read_category(category, positive)
        self.require_observer([response, block, features, covariates, category, interval, trial])
        if has_two_rows:
            first, second = self._pair_intervals(interval, trial)
            self._fold(first, second)

    def signs(self, rows: Ints) -> Floats:
        """Give 1 for the positive response, −1 for the other, and 0 for a trial that is left out."""
        return np.where(self.kept[rows], 2 * self.response[rows] - 1, 0)

    def answer_signs(self) -> Floats:
        """Give each row's response as 1 or −1, whether or not it is left out. A missed one is NaN."""
        return np.where(self._is_answered, 2 * self.response - 1, np.nan)

    def _read_ratings(self, response: Hashable, ordered: Ordered, missed: Any) -> None:
        ranks, responses, _ = self.read_ordered(response, ordered=ordered, missed=missed)
        self.response = np.maximum(ranks, 0) / (len(responses) - 1)
        self.answers = [responses[-1], responses[0]]
        self.scale = responses if len(responses) > 2 else None
        self._is_answered = ranks >= 0

    def _has_answer(self, response: Hashable, missed: Any) -> Bools:
        codes, _ = read_answers(self.table, response, self.kept)
        return (codes >= 0) & ~_table.has_code(_table.column(self.table, response), missed)

    def _read_features(self, features: FeatureColumns, blank_features: str) -> Floats:
        checks.one_of("blank_features", blank_features, ("error", "absent", "exclude"))
        if not isinstance(features, Mapping):
            return self._read_numbers(as_list(features), blank_features)
        pairs = list(features.values())
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise ValueError("As a mapping, features gives each name its columns in the first and second interval.")
        in_first = self._read_numbers([first for first, _ in pairs], blank_features)
        in_second = self._read_numbers([second for _, second in pairs], blank_features)
        return _difference(in_second, in_first)

    def _read_numbers(self, columns: list[Hashable], blanks: str) -> Floats:
        """Read columns as [row, column], with NaN for a blank.

        `blanks` is "error" to refuse blanks, "exclude" to leave their rows out, or "absent" to let them stand.
        """
        values = np.empty((len(self.table), len(columns)))
        for index, name in enumerate(columns):
            values[:, index] = _table.numeric(self.table, name)
            is_blank = np.isnan(values[:, index]) & self.kept
            if blanks == "error" and is_blank.any():
                raise OptionError(
                    f"Feature {name!r} is blank on {is_blank.sum()} trials, "
                    f"first on row {self.table.index[is_blank][0]}. "
                    "If it was not shown there, pass ",
                    Option("blank_features", "absent"),
                    ". To drop them, pass ",
                    Option("blank_features", "exclude"),
                    ".",
                )
            # A reason takes its place in the order of reasons even when it leaves out no rows.
            self.exclude(is_blank & (blanks == "exclude"), f"blank {name}")
        return values

    def _read_category(self, column: Hashable, stated_positive: Any) -> Floats:
        """Give 1 where the correct response is the positive one, and 0 elsewhere."""
        codes, values = _table.labels(self.table, column)
        self.exclude(codes < 0, "blank category")
        self.has_category = codes >= 0
        positive, *other_answers = self.answers
        if self.scale is not None:  # ratings are not coded as the categories are
            shown = [values[code] for code in np.unique(codes[self.kept])]
            positive = positive_among(shown, stated_positive, f"Column {column!r} holds {_table.listing(shown)}")
            other_answers = []
        other_categories = [values[code] for code in np.unique(codes[self.kept]) if values[code] != positive]
        if len({*other_categories, *other_answers}) > 1:
            raise ValueError(
                f"Column {column!r} must hold the correct response, coded as the responses are "
                f"({_table.listing(self.answers)}), but has {_table.listing(other_categories)}."
            )
        is_positive = [value == positive for value in values]
        is_positive.append(False)  # for a blank, whose code is −1
        return np.array(is_positive, dtype=float)[codes]

    def _pair_intervals(self, interval: Hashable, trial: Columns) -> tuple[Ints, Ints]:
        """Give the rows of each trial's first interval, and of its second. Leave out rows that have no partner."""
        interval_code, intervals = _table.labels(self.table, interval)
        trial_code, _ = _table.labels(self.table, trial)
        if len(intervals) != 2 or not all(isinstance(value, int | float) for value in intervals):
            raise ValueError(f"Column {interval!r} must number two intervals, but has {_table.listing(intervals)}.")
        is_blank = (interval_code < 0) | (trial_code < 0)
        self.exclude(is_blank, "blank interval or trial")

        rows = np.flatnonzero(~is_blank & (self.observer >= 0) & (self.condition >= 0))
        is_second = interval_code[rows] == np.argmax(intervals)
        trial_labels = pd.MultiIndex.from_arrays([self.observer[rows], self.condition[rows], trial_code[rows]])
        trial_id, _ = trial_labels.factorize()
        is_repeat = pd.Index(2 * trial_id + is_second).duplicated()
        if is_repeat.any():
            raise OptionError(
                f"Row {self.table.index[rows[is_repeat][0]]} repeats an interval of its trial. If trial numbers start "
                "again in each block or session, list those columns too, as in ",
                Option("trial", ["block", "trial"]),
                ".",
            )

        n_trials = trial_id.max(initial=-1) + 1
        row_of = np.full((2, n_trials), -1)  # [interval, trial]
        row_of[is_second.astype(int), trial_id] = rows
        has_both = (row_of >= 0).all(axis=0)
        first, second = row_of[:, has_both]
        self.exclude(~self._mask(np.concatenate([first, second])), "only one interval")
        return first, second

    def _fold(self, first: Ints, second: Ints) -> None:
        """Fold each trial's first row into its second, whose features become the difference between the two."""
        self.merge(first, into=second)
        both_or_neither = self.response[first] == self.response[second]
        self.exclude(self._mask(second[both_or_neither]), "not exactly one interval chosen")
        is_answered = self._is_answered[first] & self._is_answered[second] & ~both_or_neither
        self._is_answered = self._mask(second[is_answered])
        if self.category is not None:
            both_or_neither = self.category[first] == self.category[second]
            self.exclude(self._mask(second[both_or_neither]), "not exactly one interval correct")
        self.features[second] = _difference(self.features[second], self.features[first])

        # A covariate of the whole trial is the same on both rows, and stays as it is. One that belongs to the interval
        # becomes a difference, as the features do.
        is_kept = self.kept[second]
        is_of_trial = _table.equal(self.covariates[second[is_kept]], self.covariates[first[is_kept]]).all(axis=0)
        share_subtracted = np.where(is_of_trial, 0.0, 1.0)
        self.covariates[second] -= share_subtracted * self.covariates[first]

    def _mask(self, rows: Ints) -> Bools:
        """Give True at these rows of the table."""
        mask = np.zeros(len(self.table), bool)
        mask[rows] = True
        return mask


def _selected(table: pd.DataFrame, where: Mapping[Hashable, Any] | None) -> Bools:
    """Mark the rows that have one of the wanted values in each of some columns."""
    is_selected = np.ones(len(table), bool)
    for name, wanted in checks.mapping("where", where, "columns to the values to keep").items():
        codes, labels = _table.labels(table, name)
        is_selected &= np.isin(codes, [labels.index(find_level(str(name), value, labels)) for value in as_list(wanted)])
    return is_selected


def _require_distinct_columns(features: list[Hashable], covariates: list[Hashable], response: Hashable) -> None:
    names = [str(name) for name in (*features, *covariates, response)]
    if not features or len(set(names)) < len(names):
        raise ValueError("Name at least one feature, and no column twice among features, covariates and response.")


def _difference(second: Floats, first: Floats) -> Floats:
    """Subtract the first interval's features from the second's.

    A feature that one interval lacks counts as 0 there, and one that both lack stays NaN. Values that are equal but
    for rounding give exactly 0.
    """
    difference = np.nan_to_num(second) - np.nan_to_num(first)
    difference[_table.equal(second, first)] = 0
    difference[np.isnan(second) & np.isnan(first)] = np.nan
    return difference
