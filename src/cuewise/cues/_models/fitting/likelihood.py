"""One model's likelihood for one observer, at many points at once.

The compiled kernel predicts each cell's response by quadrature. This module hands it the parameters that apply to each
kind of trial, mixes in the lapses, and takes derivatives by finite differences.

Methods that take `exact` use the kernel's coarser quadrature when it is false, which is quicker and suits a search.
"""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.chunks import chunks
from cuewise._core.typing import Floats
from cuewise._ext import observers
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, STRATEGIES
from cuewise.cues._models.fitting.transform import ParameterTransform

_FINITE_DIFFERENCE = 1e-6


class Traits(NamedTuple):
    """The parameters that apply to one kind of trial, in the order of the kernel's `Traits` in observers.h."""

    first_sd: Any
    second_sd: Any
    first_growth: Any
    second_growth: Any
    prior_sd: Any
    prior_mean: Any
    motor_sd: Any
    rule: Any  # the prior log odds of one cause, the chance of using the reported cue, or the criterion


_COLUMN = Traits(*range(len(Traits._fields)))  # where each trait lies along the last axis of an array of them


class ObserverLikelihood:
    """A point has a coordinate for every parameter of every model, so any one model ignores some of them.

    `used` lists the parameters that this model and observer depend on, and `free` those of them that are not fixed.
    """

    def __init__(self, model: str, cells: ObserverCells, parameters: Parameters) -> None:
        self.model = model
        self.cells = cells
        self.parameters = parameters
        self.transform = ParameterTransform(parameters)
        self.rule = STRATEGIES[model].rule
        self._lay_out_traits()

        kinds = cells.kind_columns
        end_of_kind = np.cumsum(np.bincount(cells.kind))
        self._kernel_groups = np.column_stack([kinds.task, kinds.n_cues, end_of_kind]).astype(np.intp)

        task = cells.task
        self.is_setting = task == SETTINGS
        self._lapse_parameter = parameters.index_of("lapse") + task  # by cell
        # A lapse is a setting anywhere in the range of guesses, or a coin toss.
        self._prediction_of_guess = np.where(self.is_setting, 1 / np.ptp(cells.guesses), 0.5)

        self.used = np.unique(np.append(self._trait_parameter[self._is_trait_used], self._lapse_parameter))
        can_vary = self.transform.low < self.transform.high
        self.free = self.used[can_vary[self.used]]

    def _lay_out_traits(self) -> None:
        """Say which parameter gives each trait, whether it matters, and what multiplies it. All are [kind, trait]."""
        kinds = self.cells.kind_columns
        index_of = self.parameters.index_of
        first_growth = index_of("growth")
        sources = Traits(
            first_sd=kinds.first_sigma,
            second_sd=kinds.second_sigma,
            first_growth=first_growth + kinds.first_cue,
            second_growth=first_growth + kinds.second_cue,
            prior_sd=index_of("prior_sd"),
            prior_mean=index_of("prior_mean"),
            motor_sd=index_of("motor_sd"),
            rule=index_of(self.rule or "p_reported"),  # without a rule this is never read, so any will do
        )
        shape = (len(self.cells.kinds), len(sources))
        self._trait_parameter = np.empty(shape, np.intp)
        for column, source in enumerate(sources):
            self._trait_parameter[:, column] = source

        # A trait that a kind ignores is held at zero, so that the kernel can reuse its values when that one changes.
        self._is_trait_used = np.ones(shape, bool)
        self._is_trait_used[:, _COLUMN.motor_sd] = kinds.task == SETTINGS
        self._is_trait_used[:, _COLUMN.rule] = (kinds.n_cues == 2) if self.rule else False

        # With two intervals the observer judges each cue's difference between them, whose SD is √2 σ.
        self._trait_factor = np.ones(shape)
        for column in (_COLUMN.first_sd, _COLUMN.second_sd):
            self._trait_factor[kinds.task == CHOICES, column] = np.sqrt(self.parameters.intervals)

    def traits(self, points: Floats) -> Floats:
        """Give each kind's `Traits` at points of any shape, as [..., kind, trait]."""
        values = self.transform.kernel_values(points)[..., self._trait_parameter]
        traits = np.where(self._is_trait_used, values * self._trait_factor, 0)
        period = self.parameters.period
        if period and self.rule == "p_common":
            # A second cause lies anywhere on the circle, with the density 1 / period. The kernel gives it that of a
            # very wide Gaussian, 1 / (√(2π) prior_sd), so the log odds of one cause make up the difference.
            correction = np.log(period / np.sqrt(2 * np.pi) / traits[..., _COLUMN.prior_sd])
            traits[..., _COLUMN.rule] += np.where(self._is_trait_used[:, _COLUMN.rule], correction, 0)
        return traits

    def lapses(self, points: Floats) -> Floats:
        """Give each cell's lapse rate, as [..., cell]."""
        return self.transform.kernel_values(points)[..., self._lapse_parameter]

    def _predict(self, variants: Floats, exact: bool) -> Floats:
        """Take [point, variant, parameter], and give [point, variant, cell].

        Where a variant leaves a kind's traits as the point's first variant has them, the kernel reuses its values.
        """
        model_number = list(STRATEGIES).index(self.model)
        traits = np.ascontiguousarray(self.traits(variants))
        attentive = np.empty((*variants.shape[:2], self.is_setting.size))
        observers.predict(
            model_number, self._kernel_groups, self.cells.stimuli, traits, self.parameters.period, exact, attentive
        )
        return attentive + self.lapses(variants) * (self._prediction_of_guess - attentive)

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
            counts = self.cells.counts
        log_outcomes = np.log(self.outcomes(self.predicted(points, exact=exact)))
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
            value[part] = np.sum(counts[part] * np.log(outcomes), axis=(1, 2))

            # A cell adds n₁ log p + n₀ log(1 − p), whose derivative by p is n₁ / p − n₀ / (1 − p).
            ratios = counts[part] / outcomes
            by_prediction = ratios[:, 0] - ratios[:, 1]
            gradient[part] = (slopes @ by_prediction[..., None])[..., 0]
            cell_weights = np.sum(ratios / outcomes, axis=1)
            information[part] = (slopes * cell_weights[:, None]) @ slopes.swapaxes(1, 2)
        return value, gradient, information
