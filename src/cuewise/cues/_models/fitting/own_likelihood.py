"""The likelihood of a user's own model, which is a function of their table of trials."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.likelihood import Likelihood
from cuewise.cues._models.fitting.own_trials import OwnTrials
from cuewise.cues._models.fitting.parameters import Parameters

LEAST_LIKELIHOOD = 1e-100  # of one trial, so that a search can leave a place where some response is impossible
# What such a trial costs. With its own logarithm, a fit could gain by giving up on one wild response.
_LOG_OF_IMPOSSIBLE = -1e4
FOR_DENSITIES = 'Densities need task="settings", and beside built-in models ordered=False too.'
_ROUNDING = 1e-9
_SCREENED = 4  # points for each start


class OwnModelError(ValueError):
    """A user's function is at fault. That stops the whole comparison, where a failed search loses one fit."""


class OwnLikelihood(Likelihood):
    """The function is called once for each *batch*: the trials that share every parameter's value."""

    def __init__(self, model: str, function: Callable[..., Any], trials: OwnTrials, parameters: Parameters) -> None:
        self.function, self.trials = function, trials
        self.sources, batch = np.unique(parameters.source[trials.group], axis=0, return_inverse=True)  # [batch, role]
        self.rows = [np.flatnonzero(batch.ravel() == number) for number in range(len(self.sources))]
        self.tables = [trials.table.iloc[rows].reset_index(drop=True) for rows in self.rows]
        # Cells are the trials, batch by batch.
        self._order = np.concatenate(self.rows)
        ends = np.cumsum([rows.size for rows in self.rows]).tolist()
        self._cells = [slice(end - rows.size, end) for end, rows in zip(ends, self.rows, strict=True)]
        self._most = np.where(trials.is_discrete[self._order], 1 + _ROUNDING, np.finfo(float).max)
        n_trials = trials.responses.size
        counts = np.array([np.ones(n_trials), np.zeros(n_trials)])
        super().__init__(model, parameters, self.sources, counts, np.ones(n_trials, bool))

    def values(self, points: Floats) -> Floats:
        """Give the function's arguments, as [..., batch, role]. Rounding must not take one past a bound."""
        values = np.clip(self.transform.user_values(points), self.parameters.low, self.parameters.high)
        return values[..., self.sources]

    def by_trial(self, point: Floats) -> Floats:
        """Give the likelihood of each response, in the order of the trials."""
        return self.predicted(point[None])[0, np.argsort(self._order)]

    def _predict(self, variants: Floats, exact: bool) -> Floats:
        values = self.values(variants)  # [point, variant, batch, role]
        is_as_first = (values == values[:, :1]).all(axis=-1)
        is_as_first[:, 0] = False
        found = np.empty((*variants.shape[:2], self._order.size))
        with np.errstate(all="ignore"):  # whatever is not finite is refused below
            for point, variant, batch in np.argwhere(~is_as_first).tolist():
                arguments = values[point, variant, batch]
                numbers = self._as_numbers(self.call(self.function, batch, arguments), batch, arguments)
                # The first variant's numbers stand for every other, until that one has its own.
                filled = slice(None) if variant == 0 else variant
                found[point, filled, self._cells[batch]] = numbers

        if not (found.min() >= -_ROUNDING and (found.max(axis=(0, 1)) <= self._most).all()):
            point, variant, cell = np.argwhere(~((found >= -_ROUNDING) & (found <= self._most)))[0]
            raise self._out_of_range(found[point, variant, cell], cell, values[point, variant])
        return np.maximum(found, LEAST_LIKELIHOOD, out=found)

    def _log(self, outcomes: Floats) -> Floats:
        return np.where(outcomes > LEAST_LIKELIHOOD, np.log(outcomes), _LOG_OF_IMPOSSIBLE)

    def call(self, function: Callable[..., Any], batch: int, values: Floats, *others: Any) -> Any:
        try:
            return function(self.tables[batch], *others, **dict(zip(self.parameters.roles, values, strict=True)))
        except Exception as error:
            raise self.fault(f"raised {type(error).__name__} ({error})", values) from error

    def _as_numbers(self, returned: Any, batch: int, values: Floats) -> Floats:
        n_trials = self.rows[batch].size
        if isinstance(returned, pd.Series):
            if len(returned) == n_trials and not returned.index.is_monotonic_increasing:
                raise self.fault("returned a Series in another order", values, "Keep the order of the trials.")
            returned = returned.to_numpy()
        numbers = np.asarray(returned)
        if numbers.shape != (n_trials,) or numbers.dtype.kind not in "biuf":
            found = "None" if returned is None else f"values of shape {numbers.shape} and type {numbers.dtype}"
            raise self.fault(f"returned {found}", values, f"Return one number for each of the {n_trials} trials.")
        return numbers

    def _out_of_range(self, found: float, cell: Ints, values: Floats) -> OwnModelError:
        batch = next(number for number, cells in enumerate(self._cells) if cell < cells.stop)
        row = self.trials.table.index[self._order[cell]]
        remedy = "Mend the function, or narrow the bounds."
        if np.isnan(found):
            return self.fault(f"returned NaN for row {row}", values[batch], f"Is a column blank there? {remedy}")
        rule = "A density is finite, and not negative."
        if self.trials.is_discrete[self._order[cell]]:
            rule = f"A probability lies between 0 and 1. {FOR_DENSITIES}"
        return self.fault(f"returned {found:.6g} for row {row}", values[batch], f"{rule} {remedy}")

    def fault(self, deed: str, values: Floats, remedy: str = "") -> OwnModelError:
        arguments = ", ".join(f"{role}={value:.6g}" for role, value in zip(self.parameters.roles, values, strict=True))
        return OwnModelError(f"Model {self.model!r} {deed}, at {arguments}. {remedy}".rstrip())

    def starts(self, n_starts: int) -> Floats:
        """Much of the box may be flat and hopeless, so the likeliest of a larger design are taken."""
        points = self.space_filling(self.transform.low, self.transform.high, self.free, _SCREENED * n_starts)
        return points[np.argsort(-self.at(points), kind="stable")[:n_starts]]
