"""Average probabilities, and their differences, ratios and slopes. Each is found within a draw, and then summarised."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._prediction.averages import Averages
from cuewise.logistic._questions.answers import Answers
from cuewise.logistic._questions.rows import Cells, Rows

SLOPE = "slope"
_CONTRASTS = {"difference": "{b} - {a}", "ratio": "{b} / {a}", "odds_ratio": "odds({b}) / odds({a})"}
_STEP = 1e-6  # of a column's range, on each side of a value
_JUMP = 0.1  # of a term's range. If it moves so far within one step, it has no slope there


class Question(NamedTuple):
    """What is averaged, and over which rows."""

    rows: Rows
    cells: Cells
    settings: list[Row]  # the combinations of `at`
    averages: Averages
    levels: tuple[float, float]  # of the interval

    @classmethod
    def of(cls, rows: Rows, at: Any, by: Any, groups: str, confidence: float) -> "Question":
        model, cells = rows.model, rows.cells(by)
        averages = Averages(model._predictive(), model._effects(), groups)
        return cls(rows, cells, list(rows.settings(at, cells)), averages, checks.confidence(confidence))

    def read(self, changes: Row) -> Inputs:
        return self.rows.read(changes, self.averages.groups)

    def means(self, variants: list[Inputs], factors: Floats | float = 1.0) -> Iterator[Floats]:
        """Yield each cell's mean probabilities, [variant, class, draw], with each row's multiplied by its factor."""
        sums = self.averages.sums_by_cell(variants, self.cells.of_row, self.rows.trials * factors)
        return (total / trials for total, trials in zip(sums, self.cells.trials, strict=True))


def predictions(question: Question) -> pd.DataFrame:
    answers = Answers(question.rows.model.classes_)
    for setting in question.settings:
        for labels, (p,) in zip(question.cells.labels, question.means([question.read(setting)]), strict=True):
            answers.add_draws(setting | labels, p, question.levels)
    return answers.table()


def comparisons(question: Question, term: Any, values: Any, scale: str) -> pd.DataFrame:
    checks.one_of("scale", scale, _CONTRASTS)
    column = question.rows.term(term)
    values = _values_to_compare(question, column, values, scale)
    answers = Answers(question.rows.model.classes_)
    for setting in question.settings:
        found = (
            _slopes(question, column, setting)
            if values is None
            else _contrasts(question, column, values, scale, setting)
        )
        for labels, contrast, draws in found:
            answers.add_draws(setting | labels, draws, question.levels, contrast=contrast)
    return answers.table()


def _values_to_compare(question: Question, column: Any, given: Any, scale: str) -> list[Any] | None:
    """Give the values, with the reference first, or None for a slope."""
    is_set = column in question.settings[0]
    if given is None:
        is_in_table = column in question.rows.table or not is_set
        given = question.rows.levels(column) if is_in_table else None
    if given is None:
        if scale != "difference":
            raise OptionError(Option("scale", scale), f" needs two values of {column!r}: pass ", Option("values"), ".")
        return None

    values = list(given) if pd.api.types.is_list_like(given, allow_sets=False) else []
    if len(values) < 2 or not all(pd.api.types.is_scalar(value) and pd.notna(value) for value in values):
        raise OptionError(named("values"), f" needs two values of {column!r} or more, as in (a, b); got {given!r}.")
    if is_set:
        raise OptionError(f"{column!r} is set to each value that is compared, so leave it out of ", named("at"), ".")
    return values


def _contrasts(
    question: Question, column: Any, values: list[Any], scale: str, setting: Row
) -> Iterator[tuple[Row, str, Floats]]:
    reference, *others = values
    at_reference = question.read(setting | {column: reference})
    for value in others:
        contrast = _CONTRASTS[scale].format(a=label_text(reference), b=label_text(value))
        means = question.means([at_reference, question.read(setting | {column: value})])
        for labels, (a, b) in zip(question.cells.labels, means, strict=True):
            yield labels, contrast, _compared(a, b, scale)


def _compared(a: Floats, b: Floats, scale: str) -> Floats:
    if scale == "difference":
        return b - a
    if scale == "ratio":
        return b / a
    is_other = 1 - np.eye(len(a))  # the other classes' sum keeps its digits, where 1 − p would not
    return (b / (is_other @ b)) / (a / (is_other @ a))


def _slopes(question: Question, column: Any, setting: Row) -> Iterator[tuple[Row, str, Floats]]:
    """Step each way from each row's value, but not beyond the values that there are, where a term may be undefined."""
    rows = question.rows
    in_settings = [own[column] for own in question.settings] if column in setting else []
    in_table = rows.numbers(column) if column in rows.table else np.empty(0)
    known = np.append(_table.finite(f"Each value of {column!r}", in_settings), in_table)
    values = np.full(len(rows.table), float(setting[column])) if column in setting else rows.numbers(column)

    size, span = np.abs(known).max(), np.ptp(known)
    if span:
        step = np.clip(1e-10 * size, _STEP * span, span / 100)  # a far offset needs a step that rounding cannot blur
        ends = np.maximum(values - step, known.min()), np.minimum(values + step, known.max())
    else:
        ends = values - _STEP * (size or 1), values + _STEP * (size or 1)
    below, above = (question.read(setting | {column: end}) for end in ends)
    if span and rows.has_formula:
        _refuse_jumps(below.features, above.features, column)
    means = question.means([below, above], 1 / (ends[1] - ends[0]))
    for labels, (at_below, at_above) in zip(question.cells.labels, means, strict=True):
        yield labels, SLOPE, at_above - at_below


def _refuse_jumps(below: Floats, above: Floats, column: Any) -> None:
    is_indicator = np.isin(below[:1000], (0, 1)).all(axis=0) & np.isin(above[:1000], (0, 1)).all(axis=0)
    spans = np.maximum(np.ptp(below, axis=0), np.ptp(above, axis=0))
    moves = np.abs(above - below).max(axis=0)
    if np.any((moves > _JUMP * spans) & ((spans > 0) | is_indicator)):
        raise OptionError(
            f"The model jumps at some value of {column!r}, so it has no slope. Pass ", Option("values"), "."
        )
