"""A user's trial table as one row per choice."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns, TrialTable, as_list

FeatureColumns: TypeAlias = Sequence[Hashable] | Mapping[Hashable, tuple[Hashable, Hashable]]


class FeatureTrials(TrialTable):
    """Choices with what was shown on each trial. Its conditions are blocks or sessions.

    `response` is 1 for the positive response, which with two intervals is choosing the second. Two rows for a trial's
    intervals are folded into one.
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
    ) -> None:
        names = [str(name) for name in (*as_list(features), *as_list(covariates))]
        if not as_list(features) or len({*names, str(response)}) <= len(names):
            raise ValueError("Name at least one feature, and no column twice among features, covariates and response.")
        if (interval is None) != (trial is None) or (interval is not None and isinstance(features, Mapping)):
            raise ValueError("For two rows per trial, give both interval and trial, and features as a plain list.")
        super().__init__(trials, observer=observer, condition=block, kind=kind)
        self.response, self.answers = self.read_choices(response, positive=positive, missed=missed)
        self._read_features(features, as_list(covariates), blank_features)
        self._read_category(category)
        self.warn_if_pooled([response, block, features, covariates, category, interval, trial])
        if interval is not None:
            self._pair_intervals(interval, trial)

    def _read_features(self, features: FeatureColumns, covariates: list[Hashable], blank_features: str) -> None:
        checks.one_of("blank_features", blank_features, ("error", "absent", "exclude"))
        self.two_intervals = isinstance(features, Mapping)
        if isinstance(features, Mapping):
            if any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in features.values()):
                raise ValueError("As a mapping, features gives each name its columns in the first and second interval.")
            first, second = (self._numbers([pair[i] for pair in features.values()], blank_features) for i in (0, 1))
            self.features = _difference(second, first)
        else:
            self.features = self._numbers(as_list(features), blank_features)
        self.covariates = self._numbers(covariates, "exclude")

    def _read_category(self, column: Hashable | None) -> None:
        """Read the correct response, which is coded as the responses are."""
        self.category: Floats | None = None
        if column is None:
            return
        codes, values = _table.labels(self.table, column)
        self.exclude(codes < 0, "blank category")
        positive, *others = self.answers
        wrong = [values[code] for code in np.unique(codes[self.kept]) if values[code] != positive]
        if len({*wrong, *others}) > 1:
            raise ValueError(
                f"Column {column!r} must hold the correct response, coded as the responses are "
                f"({_table.listing(self.answers)}), but has {_table.listing(wrong)}."
            )
        self.category = np.array([*(value == positive for value in values), False], dtype=float)[codes]

    def _pair_intervals(self, interval: Hashable, trial: Columns) -> None:
        """Fold each trial's first row into its second, whose features become the difference between the two."""
        (side, sides), (number, _) = _table.labels(self.table, interval), _table.labels(self.table, trial)
        if len(sides) != 2 or not all(isinstance(value, int | float) for value in sides):
            raise ValueError(f"Column {interval!r} must number two intervals, but has {_table.listing(sides)}.")
        self.exclude((side < 0) | (number < 0), "blank interval or trial")
        is_second = side == np.argmax(sides)
        rows = np.flatnonzero((side >= 0) & (number >= 0) & (self.observer >= 0) & (self.condition >= 0))
        keys = pd.MultiIndex.from_arrays(
            [codes[rows] for codes in (self.observer, self.condition, number)]
        ).factorize()[0]
        if (repeated := pd.Index(2 * keys + is_second[rows]).duplicated()).any():
            raise OptionError(
                f"Row {self.table.index[rows[repeated][0]]} repeats an interval of its trial. If trial numbers start "
                "again in each block or session, list those columns too, as in ",
                Option("trial", ["block", "trial"]),
                ".",
            )
        pairs = np.full((2, keys.max(initial=-1) + 1), -1)
        pairs[is_second[rows].astype(int), keys] = rows
        first, second = pairs[:, (pairs >= 0).all(axis=0)]
        self.exclude(~self._marked(np.r_[first, second]), "only one interval")

        self.merge(first, into=second)
        for values, what in ((self.response, "chosen"), (self.category, "correct")):
            if values is not None:
                self.exclude(self._marked(second[values[first] == values[second]]), f"not exactly one interval {what}")
        self.features[second] = _difference(self.features[second], self.features[first])
        # A covariate of the whole trial stands on both rows. One of the interval enters as the features do.
        usable = self.kept[second]
        differs = ~_table.equal(self.covariates[second[usable]], self.covariates[first[usable]]).all(axis=0)
        self.covariates[second] -= differs * self.covariates[first]
        self.two_intervals = True

    def signs(self, rows: Ints) -> Floats:
        """Give 1 for the positive response, −1 for the other, and 0 for a trial that is left out."""
        return np.where(self.kept[rows], 2 * self.response[rows] - 1, 0)

    def _marked(self, rows: Ints) -> Bools:
        return np.bincount(rows, minlength=len(self.table)) > 0

    def _numbers(self, columns: list[Hashable], blanks: str) -> Floats:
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
            self.exclude(is_blank & (blanks == "exclude"), f"blank {name}")
        return values


def _difference(second: Floats, first: Floats) -> Floats:
    return np.where(
        np.isnan(second) & np.isnan(first),
        np.nan,
        np.where(_table.equal(second, first), 0, np.nan_to_num(second) - np.nan_to_num(first)),
    )
