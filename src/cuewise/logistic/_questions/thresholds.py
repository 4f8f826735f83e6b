"""Thresholds, PSEs and JNDs: the value of a column at which the average probability reaches a level."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.text import capitalised, joined
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._prediction.averages import Averages
from cuewise.logistic._questions import crossings
from cuewise.logistic._questions.answers import Answers, shown_classes
from cuewise.logistic._questions.crossings import Crossings, Curves
from cuewise.logistic._questions.predictions import Question

JND = "jnd"
_MANY = 0.05  # of the draws
_TINY = 1e-300


def thresholds(question: Question, term: Any, level: Any, within: Any) -> pd.DataFrame:
    search = _Search(question, question.rows.term(term), within)
    is_list = pd.api.types.is_list_like(level, allow_sets=False) and len(level) > 0
    targets = [(own, search.targets(own)) for own in (level if is_list else [level])]

    answers = Answers(question.rows.model)
    for setting in question.settings:
        for cell, labels in enumerate(question.cells.labels):
            curves = search.curves(setting, np.flatnonzero(question.cells.of_row == cell))
            for own_level, own_targets in targets:
                for curve, class_place in enumerate(search.classes):
                    found = [curves.crossings(curve, target[curve]) for target in own_targets]
                    of_level = {"level": own_level} if is_list else {}
                    answers.add(setting | labels, class_place, **of_level, **_summary(found, question.levels))
    table = answers.table()
    if notes := [note for note in table["note"] if note]:
        warn(f"{len(notes)} of {len(table)} thresholds of {search.column!r} have a note. The first is: {notes[0]}")
    return table


class _Search:
    """There is a curve for one of two classes, for each class of a softmax, or for each ordered class or higher."""

    def __init__(self, question: Question, column: Any, within: Any) -> None:
        self._rows, self.column, self._groups = question.rows, column, question.averages.groups
        _require_suitable(question, column)
        self._predictive = question.averages.predictive
        self._attentive = Averages(self._predictive.attentive(), question.rows.model._effects(), self._groups)
        self._within = None if within is None else _table.finite("within", within)
        if self._within is not None and not (self._within.shape == (2,) and self._within[0] < self._within[1]):
            raise OptionError(named("within"), f" must be a lower and a higher value; got {within!r}.")

        likelihood = self._predictive.likelihood
        self.classes = shown_classes(question.rows.model)[likelihood.is_ordered :]
        members = np.tri(likelihood.n_classes).T if likelihood.is_ordered else np.eye(likelihood.n_classes)
        self._members = members[self.classes]  # [curve, class]
        self._quantile = special.ndtri if likelihood.link == "probit" else special.logit

    def _values_to_span(self, places: Ints) -> Floats:
        """Give the values that some rows were tested at or, if that is only one, those of all the rows."""
        rows, within = self._rows, self._within
        values = rows.numbers(self.column) if within is None or self.column in rows.table else np.empty(0)
        if within is not None:
            return np.append(within, values[(values > within[0]) & (values < within[1])])
        for chosen in (places[rows.trials[places] > 0], rows.trials > 0):
            if np.ptp(values[chosen]):
                return values[chosen]
        raise OptionError(f"{self.column!r} has one value in X, so give the range to search as ", Option("within"), ".")

    def targets(self, level: Any) -> list[Floats]:
        """Undo the lapses and guesses, and give one or two targets on the link's scale, each as [curve, draw]."""
        lapse, chance = self._predictive.lapse.ravel(), self._predictive.likelihood.chance
        if isinstance(level, str) and level == JND:
            return [np.full((len(self.classes), lapse.size), self._quantile(share)) for share in (0.25, 0.75)]
        level = checks.number(checks.unless("level", f'"{JND}"'), level, low=0, high=1)
        floor, scale = self._members @ chance.floor(lapse[:, None]).T, chance.scale(lapse)
        attentive = (level - floor) / scale
        is_reached = (attentive > 0) & (attentive < 1)
        if is_reached.mean(axis=1).max() < 0.5:
            low, high = np.median(floor), np.median(floor + scale)
            raise OptionError(
                Option("level", level),
                f" is never reached, since lapses and guesses keep the probability between {low:.3g} and {high:.3g}.",
            )
        return [self._quantile(np.clip(attentive, 0, 1))]

    def curves(self, setting: Row, places: Ints) -> Curves:
        """Give the curves of some rows, of which those that differ only in the column are merged."""
        table = self._rows.table.iloc[places]
        others = [name for name in self._rows.columns_read if name in table and self._matters(name)]
        keys = pd.util.hash_pandas_object(table[others], index=False) if others else np.zeros(len(table))
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        table, trials = table.iloc[firsts], np.bincount(kinds, self._rows.trials[places])
        heights_at = partial(self._heights, setting, table, trials / trials.sum())
        grid = crossings.first_grid(self._values_to_span(places))
        return Curves(heights_at, grid, cache(partial(self._outer_points, setting, table[:1], grid)))

    def _matters(self, name: Any) -> bool:
        if self._rows.names_groups(name) and self._groups == "own":
            return True
        return name != self.column and (name in self._rows.predictors or not self._rows.names_groups(name))

    def _heights(self, setting: Row, table: pd.DataFrame, shares: Floats, values: Floats) -> Floats:
        means: list[Floats] = []
        for part in chunks(values.size, len(table), at_least=1):
            point, row = np.divmod(np.arange(values[part].size * len(table)), len(table))
            design = self._rows.read(setting | {self.column: values[part][point]}, self._groups, table.iloc[row])
            means += [p for (p,) in self._attentive.sums_by_cell([design], point, shares[row])]
        # The smaller of a probability and its complement has kept its digits.
        p, complement = self._members @ np.array(means), (1 - self._members) @ np.array(means)
        return np.sign(complement - p) * self._quantile(np.clip(np.minimum(p, complement), _TINY, 0.5))

    def _outer_points(self, setting: Row, row: pd.DataFrame, grid: Floats) -> Floats:
        points = crossings.beyond(grid[0], grid[-1]) if self._within is None else np.empty(0)
        read: Callable[[Row], Any] = partial(self._rows.read, groups=self._groups, table=row)
        return np.array([point for point in points if _is_defined(read, setting | {self.column: point})])


def _is_defined(read: Callable[[Row], Any], changes: Row) -> bool:
    try:
        read(changes)
    except ValueError:  # as for the logarithm of a negative value
        return False
    return True


def _require_suitable(question: Question, column: Any) -> None:
    rows, split_by = question.rows, question.settings[0] | question.cells.labels[0]
    if column in split_by:
        raise OptionError(
            f"The threshold is a value of {column!r}, so leave it out of ", named("at"), " and ", named("by"), "."
        )
    if column in rows.table and rows.is_factor(column):
        raise ValueError(f"The model reads {column!r} as a factor, whose levels have no threshold between them.")
    for columns in rows.groupings:
        if question.averages.groups != "own" and all(name in split_by for name in columns):
            raise OptionError(
                f"For a threshold of each {joined(map(str, columns))}, pass ",
                Option("groups", "own"),
                ". Otherwise they would all have the same effects.",
            )


def _summary(found: list[Crossings], levels: tuple[float, float]) -> Row:
    """Summarise one crossing, or half the distance between two. A ratio may have no mean, so this gives the median."""
    values = found[0].value if len(found) == 1 else np.abs(found[1].value - found[0].value) / 2
    is_found = ~np.isnan(values)
    never = 1 - is_found.mean()
    twice = np.any([own.is_repeated for own in found], axis=0).mean()
    outside = np.any([own.is_outside for own in found], axis=0).mean()
    is_rising = found[0].is_rising[is_found & ~found[0].is_repeated]
    other_way = min(is_rising.sum(), (~is_rising).sum()) / values.size

    is_open = never > levels[0]  # so many that an end of the interval is not set
    doubts = [f"{never:.0%} of the draws never cross the level"] if is_open or never > _MANY else []
    shares = {"twice": twice, "outside the data": outside, "the other way, so the slope may be zero": other_way}
    doubts += [f"{share:.0%} of the draws cross it {words}" for words, share in shares.items() if share > _MANY]
    note = f"{capitalised('; '.join(doubts))}." if doubts else ""
    if twice > _MANY:
        note += " Choose one crossing by its range, with `within`."
    if max(never, twice) > 0.5:
        return {"threshold": np.nan, "low": np.nan, "high": np.nan, "note": note}

    # A draw that never crosses still has a rank. Without it, the median would lean toward the draws that cross early.
    ranked = np.where(is_found, values, found[0].side if len(found) == 1 else np.inf)
    # In the interval, it counts against both ends.
    low = np.quantile(np.where(is_found, values, -np.inf), levels[0], method="nearest")
    high = np.quantile(np.where(is_found, values, np.inf), levels[1], method="nearest")
    return {"threshold": np.median(ranked), "low": low, "high": high, "note": note}
