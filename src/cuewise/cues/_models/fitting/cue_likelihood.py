"""The likelihood of a built-in model.

The compiled kernel predicts each cell's response by quadrature. This module hands it the parameters that apply to each
kind of trial, and mixes in the lapses.
"""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise._ext import observers
from cuewise.cues._models.fitting.buttons import ButtonCells
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.likelihood import Likelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, STRATEGIES, UNITY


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
    first_shift: Any  # the mean measurement less the stimulus
    second_shift: Any


_COLUMN = Traits(*range(len(Traits._fields)))  # where each trait lies along the last axis of an array of them
_SHIFTS = [_COLUMN.first_shift, _COLUMN.second_shift]
_PLACES = [_COLUMN.prior_mean, *_SHIFTS]  # moving all of these moves the estimate as far


class _StartingRange(NamedTuple):
    """Where searches start, for one kind of parameter. Both ends are multiplied by a power of the stimuli's range."""

    low: float
    high: float
    power: int = 0


_STARTING_RANGES = {
    "sigma": _StartingRange(0.015, 0.25, power=1),
    "prior_sd": _StartingRange(0.012, 2, power=1),
    "prior_mean": _StartingRange(1, 1),  # which the quartiles of the observer's stimuli replace
    "motor_sd": _StartingRange(0.004, 0.05, power=1),
    "kappa": _StartingRange(0.03, 0.7, power=1),
    "growth": _StartingRange(0.3, 5, power=-1),
    "p_common": _StartingRange(0.15, 0.97),
    "p_reported": _StartingRange(0.3, 0.95),
    "lapse": _StartingRange(0.01, 0.04),
    "bias": _StartingRange(-0.05, 0.05, power=1),
    "offset": _StartingRange(-0.05, 0.05, power=1),
}


class CueLikelihood(Likelihood):
    def __init__(self, model: str, cells: ObserverCells, parameters: Parameters) -> None:
        self.cells = cells
        self.rule = STRATEGIES[model].rule
        self._lay_out_traits(parameters)
        kinds, is_setting = cells.kind_columns, cells.task == SETTINGS
        self._lapse_parameter = parameters.source[kinds.group, parameters.role_of("lapse") + kinds.task][cells.kind]
        used = np.append(self._trait_parameter[self._is_trait_used], self._lapse_parameter)
        super().__init__(model, parameters, used, cells.counts, is_setting)

        end_of_kind = np.cumsum(np.bincount(cells.kind))
        self._kernel_groups = np.column_stack([kinds.task, kinds.n_cues, end_of_kind]).astype(np.intp)
        self._buttons = ButtonCells.of(cells, parameters.buttons) if parameters.buttons else None
        # A lapse is any button, a setting anywhere in the range of guesses, or a coin toss.
        n_settings = len(parameters.buttons) or np.ptp(cells.guesses)
        self._prediction_of_guess = np.where(is_setting, 1 / n_settings, 0.5)

    def _lay_out_traits(self, parameters: Parameters) -> None:
        """Say which parameter gives each trait, whether it matters, and what multiplies it. All are [kind, trait].

        The places of the two shifts hold the bias and the offset, from which `traits` makes them.
        """
        kinds, role_of = self.cells.kind_columns, parameters.role_of
        roles = Traits(
            first_sd=kinds.first_sigma,
            second_sd=kinds.second_sigma,
            first_growth=role_of("growth") + kinds.first_cue,
            second_growth=role_of("growth") + kinds.second_cue,
            prior_sd=role_of("prior_sd"),
            prior_mean=role_of("prior_mean"),
            motor_sd=role_of("motor_sd"),
            rule=role_of(self.rule or "p_reported"),  # without a rule this is never read, so any will do
            first_shift=role_of("bias") + kinds.task,
            second_shift=role_of("offset"),
        )
        self._trait_parameter = np.column_stack([parameters.source[kinds.group, role] for role in roles])

        # A trait that a kind ignores is held at zero, so that the kernel can reuse its values when that one changes.
        self._is_trait_used = np.ones(self._trait_parameter.shape, bool)
        self._is_trait_used[:, _COLUMN.motor_sd] = (kinds.task == SETTINGS) & (not parameters.buttons)
        self._is_trait_used[:, _COLUMN.rule] = (kinds.n_cues == 2) if self.rule else False
        self._is_trait_used[:, _COLUMN.first_shift] = kinds.task != UNITY

        # With two intervals the observer judges each cue's difference between them, whose SD is √2 σ.
        self._trait_factor = np.ones(self._trait_parameter.shape)
        for column in (_COLUMN.first_sd, _COLUMN.second_sd):
            self._trait_factor[kinds.task == CHOICES, column] = np.sqrt(parameters.intervals)
        self._share_of_offset = 0.5 - np.column_stack([kinds.first_cue, kinds.second_cue])  # [kind, first or second]
        self._is_kind_setting = kinds.task == SETTINGS

    def traits(self, points: Floats) -> Floats:
        """Give each kind's `Traits` at points of any shape, as [..., kind, trait]."""
        values = self.transform.kernel_values(points)[..., self._trait_parameter]
        traits = np.where(self._is_trait_used, values * self._trait_factor, 0)
        bias, offset = traits[..., _COLUMN.first_shift], traits[..., _COLUMN.second_shift]
        traits[..., _COLUMN.prior_mean] += bias * self._is_kind_setting  # so that all of it reaches the setting
        traits[..., _SHIFTS] = bias[..., None] + offset[..., None] * self._share_of_offset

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
        traits, buttons = self.traits(variants), self._buttons
        if buttons is None:
            attentive = self._kernel(self._kernel_groups, self.cells.stimuli, traits, exact)
        else:
            traits = traits[..., buttons.kind, :]
            traits[..., _PLACES] -= buttons.cutpoint[:, None]  # since a choice changes at zero
            attentive = buttons.chances(self._kernel(buttons.groups, buttons.stimuli, traits, exact))
        return attentive + self.lapses(variants) * (self._prediction_of_guess - attentive)

    def _kernel(self, groups: Any, stimuli: Floats, traits: Floats, exact: bool) -> Floats:
        """Where a variant leaves a group's traits as the point's first variant has them, its values are reused."""
        model_number = list(STRATEGIES).index(self.model)
        found = np.empty((*traits.shape[:2], stimuli.shape[1]))
        traits = np.ascontiguousarray(traits)
        observers.predict(model_number, groups, stimuli, traits, self.parameters.period, exact, found)
        return found

    def thinned(self) -> "CueLikelihood":
        return CueLikelihood(self.model, self.cells.thinned(24), self.parameters)

    def starts(self, n_starts: int) -> Floats:
        parameters, transform = self.parameters, self.transform
        ranges = np.array([_STARTING_RANGES[kind] for kind in parameters.kinds], float)
        ends, powers = ranges[:, :2].T, ranges[:, 2]
        usual_values = ends * parameters.scale**powers  # [low or high, parameter]
        is_prior_mean = parameters.of_kind("prior_mean")
        usual_values[:, is_prior_mean] = np.quantile(self.cells.first_stimulus, [[0.25], [0.75]])
        low, high = np.clip(transform.coordinates(usual_values), transform.low, transform.high)

        # Bounds that miss the usual range are searched whole.
        is_missed = (low == high) & ~is_prior_mean
        low, high = np.where(is_missed, transform.low, low), np.where(is_missed, transform.high, high)
        differs_between_maxima = parameters.of_kind("prior_sd", self.rule)
        axes = self.free[np.argsort(~differs_between_maxima[self.free], kind="stable")]
        return self.space_filling(low, high, axes, n_starts)
