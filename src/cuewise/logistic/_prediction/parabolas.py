"""Sums of a probability over many rows, for every draw, without a pass over rows × draws.

In a large fit, a row's linear predictor hardly varies between draws. Over so short a range the link is a parabola, so
the sum over rows is a quadratic form in the draw's weights. The parabola passes through the three Gauss–Hermite nodes,
which makes its mean right too. It serves only rows where its error is under a fifth of the draws' Monte Carlo error.
"""

from typing import NamedTuple, Self

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._model.links import Link
from cuewise.logistic._prediction.predictive import Predictive

_FEWEST_ROWS = 500
_MOST_SD = 0.08  # of a predictor, in logits. The error is then 0.08² / √6 of the probability's SD, or 0.26%
_LEAST_SD = 1e-4  # below which rounding would show in the parabola's curvature


class _Boundary(NamedTuple):
    """The linear predictor less one cutpoint."""

    departures: Floats  # of the weights and the intercept from their means, [draw, parameter]
    mean: Floats  # [row]
    sd: Floats  # [row]


class Parabolas(NamedTuple):
    predictive: Predictive
    rows: Floats  # the centred features and a column of ones
    boundaries: list[_Boundary]

    @staticmethod
    def pay(predictive: Predictive, design: Inputs) -> bool:
        n_rows, n_features = design.features.shape
        has_many_rows = n_rows >= max(_FEWEST_ROWS, 4 * n_features)
        return has_many_rows and predictive.likelihood.n_outputs == 1 and not design.groups

    @classmethod
    def of(cls, predictive: Predictive, design: Inputs) -> Self:
        n_draws, features = predictive.n_draws, design.features
        centre = features.mean(axis=0, dtype=float)  # without which a far offset would cancel in the SDs
        rows = np.ones((len(features), centre.size + 1))
        np.subtract(features, centre, out=rows[:, :-1])
        coef = predictive.coef.reshape(n_draws, centre.size)
        at_centre = predictive.intercept.ravel() + coef @ centre
        cutpoints = [0.0] if predictive.cutpoints is None else predictive.cutpoints.reshape(n_draws, -1).T

        boundaries = []
        for cutpoint in cutpoints:
            draws = np.column_stack([coef, at_centre - cutpoint])
            departures = draws - draws.mean(axis=0)
            mean = rows @ draws.mean(axis=0) + (0 if design.offset is None else design.offset)
            variance = np.einsum("ij,ij->i", rows @ (departures.T @ departures / n_draws), rows)
            boundaries.append(_Boundary(departures, mean, np.sqrt(np.abs(variance) + _LEAST_SD**2)))
        return cls(predictive, rows, boundaries)

    def are_accurate(self) -> Bools:
        link = self.predictive.likelihood.function
        return np.all([own.sd * _steepness(link, own.mean) < _MOST_SD for own in self.boundaries], axis=0)

    def sums(self, weights: Floats) -> Floats:
        """Give the weighted sum of each class's probability, as [class, draw]."""
        above = [self._sum_above(boundary, weights) for boundary in self.boundaries]
        return self.predictive.with_lapses(-np.diff(above, axis=0, prepend=weights.sum(), append=0), weights.sum())

    def _sum_above(self, boundary: _Boundary, weights: Floats) -> Floats:
        departures, mean, sd = boundary
        step = np.sqrt(3) * sd
        below, at, above = (self.predictive.likelihood.function.cumulative(mean + n * step) for n in (-1, 0, 1))
        slope = weights * (above - below) / (2 * step)
        bend = weights * (above - 2 * at + below) / (2 * step**2)
        quadratic = (self.rows.T * bend) @ self.rows
        return weights @ at + departures @ (slope @ self.rows) + np.vecdot(departures @ quadratic, departures)


def _steepness(link: Link, eta: Floats) -> Floats:
    """Give how much faster than the logit's the link's slope can change here. A probit's does so in its tails."""
    nudge = 0.01
    with np.errstate(all="ignore"):
        by_eta = np.abs(np.log(link.density(eta + nudge) / link.density(eta))) / nudge
    return np.maximum(by_eta, 4 * link.density(np.zeros(1)))
