"""One model's likelihood for one observer, at many points at once, with derivatives by finite differences.

Methods that take `exact` may use a coarser rule when it is false, which is quicker and suits a search.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.stats import qmc

from cuewise._core.chunks import chunks
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.transform import ParameterTransform

_FINITE_DIFFERENCE = 1e-6


class Likelihood(ABC):
    """A point has a coordinate for each of the `parameters`, though a model or an observer may ignore some.

    `used` lists those that this model and observer depend on, and `free` those of them that are not fixed. `counts` is
    [2, cell], for the positive answer and the other. A cell that `is_setting` has only the response that was given.
    """

    rule: str | None = None  # the kind of parameter that decides how a built-in model uses the cues

    def __init__(self, model: str, parameters: Parameters, used: Ints, counts: Floats, is_setting: Bools) -> None:
        self.model = model
        self.parameters = parameters
        self.transform = ParameterTransform(parameters)
        self.counts = counts
        self.is_setting = is_setting
        self.used = np.unique(used)
        can_vary = self.transform.low < self.transform.high
        self.free = self.used[can_vary[self.used]]

    @abstractmethod
    def _predict(self, variants: Floats, exact: bool) -> Floats:
        """Take [point, variant, parameter], and give [point, variant, cell]. Variants differ little from the first."""

    @abstractmethod
    def starts(self, n_starts: int) -> Floats:
        """Give points from which to search, as [start, parameter]."""

    def _log(self, outcomes: Floats) -> Floats:
        return np.log(outcomes)

    def thinned(self) -> "Likelihood":
        """Give a quicker likelihood of the same design, if there is one."""
        return self

    def space_filling(self, low: Floats, high: Floats, axes: Ints, n_points: int) -> Floats:
        """Spread points along some axes of a box. The leading axes of a Sobol sequence fill space best."""
        points = np.tile(low, (n_points, 1))
        if axes.size:
            sequence = qmc.Sobol(axes.size, scramble=False).random_base2(n_points.bit_length())
            fractions = sequence[1 : n_points + 1]  # the first of the sequence is a corner of the box
            points[:, axes] += fractions * (high[axes] - low[axes])
        return points

    def predicted(self, points: Floats, *, exact: bool = True) -> Floats:
        """Give the density of each setting, or the chance of the positive answer, as [point, cell]."""
        parts = chunks(len(points), 8 * self.is_setting.size, at_least=1)
        return np.concatenate([self._predict(points[part, None], exact)[:, 0] for part in parts])

    def outcomes(self, predicted: Floats) -> Floats:
        """Give the likelihood of a positive answer and of the other, as [..., 2, cell], to match a cell's counts.

        A setting has no other answer, and is given 1 there, whose logarithm adds nothing.
        """
        of_other_answer = np.where(self.is_setting, 1, 1 - predicted)
        return np.stack([predicted, of_other_answer], axis=-2)

    def at(self, points: Floats, counts: Floats | None = None, *, exact: bool = True) -> Floats:
        """Give the log-likelihood at each point, of the observer's own counts or of others, [point, 2, cell]."""
        if counts is None:
            counts = self.counts
        log_outcomes = self._log(self.outcomes(self.predicted(points, exact=exact)))
        return np.sum(counts * log_outcomes, axis=(1, 2))

    def slopes(self, points: Floats, exact: bool) -> tuple[Floats, Floats]:
        """Give the predictions, [point, cell], and their derivatives, [point, free coordinate, cell]."""
        n_free = self.free.size
        would_pass_bound = points[:, self.free] + _FINITE_DIFFERENCE > self.transform.high[self.free]
        steps = np.where(would_pass_bound, -_FINITE_DIFFERENCE, _FINITE_DIFFERENCE)
        # The first variant is the point itself, and each of the others moves one free coordinate.
        variants = np.repeat(points[:, None], 1 + n_free, axis=1)
        variants[:, 1 + np.arange(n_free), self.free] += steps
        predicted = self._predict(variants, exact)
        derivatives = (predicted[:, 1:] - predicted[:, :1]) / steps[..., None]
        return predicted[:, 0], derivatives

    def expansion(self, points: Floats, counts: Floats, exact: bool) -> tuple[Floats, Floats, Floats]:
        """Expand the log-likelihood to second order about each point, for that point's own counts, [point, 2, cell].

        Give its value [point], its gradient [point, free coordinate], and the information [point, free coordinate,
        free coordinate]. The information is the sum over trials of the outer product of each trial's gradient, which
        approximates the curvature without second derivatives.
        """
        n_points, n_free = len(points), self.free.size
        value = np.empty(n_points)
        gradient = np.empty((n_points, n_free))
        information = np.empty((n_points, n_free, n_free))
        for part in chunks(n_points, (1 + n_free) * self.is_setting.size, at_least=1):
            predicted, slopes = self.slopes(points[part], exact)
            outcomes = self.outcomes(predicted)
            value[part] = np.sum(counts[part] * self._log(outcomes), axis=(1, 2))

            # A cell adds n₁ log p + n₀ log(1 − p), whose derivative by p is n₁ / p − n₀ / (1 − p).
            ratios = counts[part] / outcomes
            by_prediction = ratios[:, 0] - ratios[:, 1]
            gradient[part] = (slopes @ by_prediction[..., None])[..., 0]
            cell_weights = np.sum(ratios / outcomes, axis=1)
            information[part] = (slopes * cell_weights[:, None]) @ slopes.swapaxes(1, 2)
        return value, gradient, information
