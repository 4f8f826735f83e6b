"""Means and contrasts from a fitted model, as rows of tables in the measure's own units."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.effects.design import TooLargeError
from cuewise._analysis.effects.model import GroupModel
from cuewise._analysis.effects.question import Question
from cuewise._analysis.means import Mean
from cuewise._analysis.measures import Cell, Measure, Names
from cuewise._analysis.tables import Row
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats


def mean_row(model: GroupModel, measure: Measure, weights: Floats, alpha: float) -> Row:
    found = model.estimate(weights)
    values = found.mean.as_ratio(alpha) if measure.scale == "log" else found.mean.with_interval(alpha)
    if measure.is_probability:
        values = values.clip(0, 1)
    estimate, low, high = measure.factor * values
    return {"estimate": estimate, "low": low, "high": high, "n_observers": found.n_observers, "note": found.doubt}


def contrast_row(
    model: GroupModel, measure: Measure, a: Floats, b: Floats, alpha: float, *, as_ratio: bool | None = None
) -> Row:
    """Compare the means with the weights `a` and `b`. By default a measure of scale gives their ratio."""
    found = model.estimate(a - b)
    row: Row = {"statistic": found.mean.t, "df": found.mean.df, "p_value": found.mean.p_value()}
    row |= {"n_observers": model.n_compared(a - b), "note": found.doubt}
    if measure.scale == "linear":
        name, values = "difference", measure.factor * found.mean.with_interval(alpha)
    elif as_ratio is False:
        name, values = "difference", measure.factor * _difference_of_geometric_means(model, a, b, alpha)
    else:
        name, values = "ratio", found.mean.as_ratio(alpha)
    return row | dict(zip([name, "low", "high"], values, strict=True))


def _difference_of_geometric_means(model: GroupModel, a: Floats, b: Floats, alpha: float) -> Floats:
    """Give the difference with an interval that holds zero exactly when that of the ratio holds 1.

    It is the product of the two means' geometric mean and a function of their ratio. Where an end has the estimate's
    sign, the margins of those two factors are combined in logarithms.
    """
    log_size, _, log_size_high = model.estimate((a + b) / 2).mean.with_interval(alpha)
    with np.errstate(all="ignore"):
        estimate, *ends = 2 * np.exp(log_size) * np.sinh(model.estimate(a - b).mean.with_interval(alpha) / 2)
        log_margins = np.log(np.array(ends) / estimate)
        widened = estimate * np.exp(np.sign(log_margins) * np.hypot(log_margins, log_size_high - log_size))
    return np.append(estimate, np.where(np.isfinite(log_margins), widened, ends))


class Conditions:
    """The group's means in a result's conditions, which are those that `effects` gives.

    With more conditions than one model can hold, each question gets a model of just those that it is about.
    """

    def __init__(self, cells: list[Cell], names: Names, measure: Measure, confidence: float) -> None:
        self._cells, self._names, self._measure, self._alpha = cells, names, measure, 1 - confidence
        self._is_too_large = False
        self._model: GroupModel | None = None
        try:
            self._model = _fitted(cells, names, Question())
        except TooLargeError:
            self._is_too_large = True

    def estimate(self, condition: Any) -> Mean:
        """Give one condition's mean, on the measure's scale."""
        model, weights = self._weights(condition)
        return Mean(np.nan, np.nan, 0) if model is None else model.estimate(weights[0]).mean

    def overall(self) -> Mean:
        """Give the mean of all the conditions that two or more observers have, with equal weights."""
        if self._model is None:  # there are so many that each observer's own mean will do
            estimates = pd.Series([cell.evidence[0] for cell in self._cells])
            return Mean.of(estimates.groupby([str(cell.observer) for cell in self._cells]).mean())
        model = self._model
        weights = [own for own in model.by_condition().values() if not model.estimate(own).doubt]
        return model.estimate(np.mean(weights, axis=0)).mean if weights else Mean(np.nan, np.nan, 0)

    def mean(self, condition: Any) -> Row:
        model, weights = self._weights(condition)
        return _lacking() if model is None else mean_row(model, self._measure, weights[0], self._alpha)

    def contrast(self, a: Any, b: Any, *, as_ratio: bool | None = None) -> Row:
        model, weights = self._weights(a, b)
        if model is None:
            return _lacking()
        return contrast_row(model, self._measure, weights[0], weights[1], self._alpha, as_ratio=as_ratio)

    def _weights(self, *conditions: Any) -> tuple[GroupModel | None, list[Floats]]:
        model = self._model
        if self._is_too_large:
            model = _fitted([cell for cell in self._cells if cell.condition in conditions], self._names, Question())
        weights = {} if model is None else model.by_condition()
        if not all(condition in weights for condition in conditions):
            return None, []
        return model, [weights[condition] for condition in conditions]


def model_of(cells: list[Cell], names: Names, question: Question, conditions: list[Any]) -> GroupModel | None:
    """Fit all the cells or, if they are too many, those of the `conditions`. Too few observers give None."""
    try:
        return _fitted(cells, names, question)
    except TooLargeError:
        return _fitted([cell for cell in cells if cell.condition in conditions], names, question)


def _fitted(cells: list[Cell], names: Names, question: Question) -> GroupModel | None:
    try:
        return GroupModel.fitted(cells, names, question)
    except UnusableError:
        return None


def _lacking() -> Row:
    return {"n_observers": 0, "note": "too few observers were measured"}
