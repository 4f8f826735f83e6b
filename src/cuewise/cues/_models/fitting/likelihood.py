"""One model's likelihood for one observer, at many points at once."""

import numpy as np

from cuewise._core.chunks import chunks
from cuewise._core.typing import Floats
from cuewise._ext import observers
from cuewise.cues._models.fitting.cells import Kind, ObserverCells
from cuewise.cues._models.fitting.parameters import Parameters, ParameterTransform
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, STRATEGIES

_STEP = 1e-6  # of a finite difference


class ObserverLikelihood:
    """A point has a coordinate for every parameter. `free` lists those that this model and observer can move."""

    def __init__(self, model: str, cells: ObserverCells, parameters: Parameters) -> None:
        self.model, self.cells, self.parameters, self.transform = (
            model,
            cells,
            parameters,
            ParameterTransform(parameters),
        )
        kinds, place, self.rule = Kind(*cells.kinds.T), parameters.place, STRATEGIES[model].rule
        task, n_cues = cells.kinds.T[:2]
        shared = [place(kind) for kind in ("prior_sd", "prior_mean", "motor_sd", self.rule or "p_reported")]
        by_cue = kinds.first_sigma, kinds.second_sigma, *(place("growth") + cells.kinds.T[-2:])
        self._slots = np.column_stack([*by_cue, np.tile(shared, (task.size, 1))])
        # What a kind ignores reads a constant instead, so that the kernel can reuse its values.
        self._is_read = np.ones(self._slots.shape, bool)
        self._is_read[:, 6], self._is_read[:, 7] = task == SETTINGS, (n_cues == 2) & bool(self.rule)
        self._factors = np.ones(self._slots.shape)
        self._factors[task == CHOICES, :2] = np.sqrt(parameters.intervals)
        self._groups = np.column_stack([task, n_cues, np.cumsum(np.bincount(cells.kind))]).astype(np.intp)
        self._lapse = (place("lapse") + task)[cells.kind]
        self.is_setting = task[cells.kind] == SETTINGS
        self._chance = np.where(self.is_setting, 1 / np.ptp(cells.guesses), 0.5)
        self.used = np.unique(np.append(self._slots[self._is_read], self._lapse))
        self.free = self.used[(self.transform.low < self.transform.high)[self.used]]

    def traits(self, u: Floats) -> Floats:
        """Give each kind's `Traits`, as [..., kind, field]."""
        traits = np.where(self._is_read, self.transform.values(u)[..., self._slots] * self._factors, 0)
        if self.parameters.period and self.rule == "p_common":  # a second cause lies anywhere on the circle
            traits[..., 7] += np.log(self.parameters.period / np.sqrt(2 * np.pi) / traits[..., 4]) * self._is_read[:, 7]
        return traits

    def lapses(self, u: Floats) -> Floats:
        return self.transform.values(u)[..., self._lapse]

    def _predict(self, u: Floats, exact: bool) -> Floats:
        out, number = np.empty((*u.shape[:2], self._chance.size)), list(STRATEGIES).index(self.model)
        traits = np.ascontiguousarray(self.traits(u))
        observers.predict(number, self._groups, self.cells.stimuli, traits, self.parameters.period, exact, out)
        return out + self.lapses(u) * (self._chance - out)

    def predicted(self, u: Floats, *, exact: bool = True) -> Floats:
        """Give the density of each setting, or the chance of the positive answer, as [point, cell]."""
        parts = chunks(len(u), 8 * self._chance.size, at_least=1)
        return np.concatenate([self._predict(u[part, None], exact)[:, 0] for part in parts])

    def outcomes(self, predicted: Floats) -> Floats:
        """Give the likelihood of each of a cell's two counts, as [..., count, cell]."""
        return np.stack([predicted, np.where(self.is_setting, 1, 1 - predicted)], axis=-2)

    def at(self, u: Floats, counts: Floats | None = None, *, exact: bool = True) -> Floats:
        counts = self.cells.counts if counts is None else counts
        return np.sum(counts * np.log(self.outcomes(self.predicted(u, exact=exact))), axis=(1, 2))

    def slopes(self, u: Floats, exact: bool) -> tuple[Floats, Floats]:
        """Give the predictions, and their derivatives by the free coordinates as [point, coordinate, cell]."""
        steps = np.where(u[:, self.free] + _STEP > self.transform.high[self.free], -_STEP, _STEP)
        variants = np.repeat(u[:, None], 1 + self.free.size, axis=1)
        variants[:, 1 + np.arange(self.free.size), self.free] += steps
        found = self._predict(variants, exact)
        return found[:, 0], (found[:, 1:] - found[:, :1]) / steps[..., None]

    def expansion(self, u: Floats, counts: Floats, exact: bool) -> tuple[Floats, Floats, Floats]:
        """Give each point's log-likelihood for its own counts, the gradient, and the scores' summed outer products."""
        size = self.free.size
        value, gradient, information = np.empty(len(u)), np.empty((len(u), size)), np.empty((len(u), size, size))
        for part in chunks(len(u), (1 + size) * self._chance.size, at_least=1):
            predicted, slopes = self.slopes(u[part], exact)
            outcomes = self.outcomes(predicted)
            ratios = counts[part] / outcomes
            value[part] = np.sum(counts[part] * np.log(outcomes), axis=(1, 2))
            gradient[part] = (slopes @ (ratios[:, 0] - ratios[:, 1])[..., None])[..., 0]
            information[part] = slopes * np.sum(ratios / outcomes, axis=1)[:, None] @ slopes.swapaxes(1, 2)
        return value, gradient, information
