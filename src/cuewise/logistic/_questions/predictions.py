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
_RELATIVE_STEP = 1e-4  # of a positive value, where that is less, as it is among values that are spaced by ratios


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
    answers = Answers(question.rows.model)
    for setting in question.settings:
        for labels, (p,) in zip(question.cells.labels, question.means([question.read(setting)]), strict=True):
            answers.add_draws(setting | labels, p, question.levels)
    return answers.table()


def comparisons(question: Question, term: Any, values: Any, scale: str) -> pd.DataFrame:
    checks.one_of("scale", scale, _CONTRASTS)
    column = question.rows.term(term)
    values = _values_to_compare(question, column, values, scale)
    answers, is_ratio = Answers(question.rows.model), scale != "difference"
    for setting in question.settings:
        if values is None:
            found = _slopes(question, column, setting)
        else:
            found = _contrasts(question, column, values, scale, setting)
        for labels, contrast, draws in found:
            answers.add_draws(setting | labels, draws, question.levels, is_ratio=is_ratio, contrast=contrast)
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
        contrast = _CONTRASTS[scale].format(a=_operand(reference), b=_operand(value))
        means = question.means([at_reference, question.read(setting | {column: value})])
        for labels, (a, b) in zip(question.cells.labels, means, strict=True):
            yield labels, contrast, _compared(a, b, scale)


def _operand(value: Any) -> str:
    """Put brackets about a value such as −15, whose sign would run into the contrast's own."""
    text = label_text(value)
    return f"({text})" if text.startswith(("-", "+", "−")) else text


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
    step: Any = np.clip(1e-10 * size, _STEP * span, span / 100)  # a far offset needs one that rounding cannot blur
    if known.min() > 0:
        step = np.clip(_RELATIVE_STEP * values, 1e-4 * step, step)
    limits = (known.min(), known.max()) if span else (-np.inf, np.inf)

    def either_side(share: float) -> tuple[list[Inputs], Floats]:
        reach = share * (step if span else _STEP * (size or 1))
        ends = np.clip([values - reach, values + reach], *limits)
        return [question.read(setting | {column: end}) for end in ends], ends[1] - ends[0]

    designs, distance = either_side(1)
    if rows.has_formula:
        has_jump = _jumps_within_step(designs, either_side(1 / 4)[0])
        if has_jump or (column not in setting and _jumps_between_values(question, designs, setting, column, known)):
            raise OptionError(
                f"The model jumps at some value of {column!r}, so it has no slope. Pass ", Option("values"), "."
            )
    for labels, (below, above) in zip(question.cells.labels, question.means(designs, 1 / distance), strict=True):
        yield labels, SLOPE, above - below


def _jumps_within_step(apart: list[Inputs], nearer: list[Inputs]) -> bool:
    """Over a quarter of the step, a term that has a slope moves a quarter as far."""
    below = apart[0].keys()
    move, smaller_move = np.abs(apart[1].keys() - below), np.abs(nearer[1].keys() - nearer[0].keys())
    return bool(np.any((smaller_move > 0.45 * move) & (move > 1e-9 * np.abs(below).max(axis=0))))


def _jumps_between_values(question: Question, apart: list[Inputs], setting: Row, column: Any, known: Floats) -> bool:
    """Say whether some term is flat at every row's value, and yet differs between the least value and the greatest."""
    is_flat = np.all(apart[0].keys() == apart[1].keys(), axis=0)
    rows, some = question.rows, question.rows.table[:: len(known) // 1000 + 1]
    least, greatest = (
        rows.read(setting | {column: end}, question.averages.groups, some) for end in (known.min(), known.max())
    )
    return bool(np.any(is_flat & np.any(least.keys() != greatest.keys(), axis=0)))
