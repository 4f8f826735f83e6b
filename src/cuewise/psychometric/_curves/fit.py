"""From counted trials to each curve's rows and draws."""

from typing import Any

import numpy as np

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core.errors import OptionError, UnusableError, named
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._sampling.run import Run
from cuewise.psychometric._curves import rows
from cuewise.psychometric._engine import pooled
from cuewise.psychometric._engine.check import goodness_of_fit
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.draws import CurveDraws
from cuewise.psychometric._engine.model import CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, CurvePosterior, integrate

_FEWEST_POOLED = 3  # observers: two say next to nothing of how observers vary


class Fitter:
    """Fits one observer at a time, and can then pool them. `notes` go on every curve."""

    def __init__(self, model: CurveModel, levels: Floats, n_curves: int, notes: list[str]) -> None:
        self.model, self.levels, self.notes = model, levels, notes
        self.parameters: list[Row] = []
        self.proportions: list[Row] = []
        self.variation: list[Row] = []
        self.ends, self.draws = np.full((n_curves, 2), np.nan), np.full((n_curves, 4, N_DRAWS), np.nan, np.float32)
        self._data: dict[int, CurveData] = {}

    def add_observer(self, label: Any, conditions: dict[Any, Floats], rng: np.random.Generator) -> None:
        usable = []
        for condition, cells in conditions.items():
            names, index = {"observer": label, "condition": condition}, len(self.parameters)
            self.parameters.append(names | {"n": int(cells[1].sum()), "bracketed": False})
            try:
                self._data[index] = data = CurveData.of(*cells)
            except UnusableError as problem:
                self.parameters[index]["note"] = str(problem)
            else:
                usable.append(index)
                self.proportions += [names | row for row in data.counts.proportions(self.model.log)]
        usable = [usable[i] for i in _table.fixed_order([self.parameters[index]["condition"] for index in usable])]
        posteriors = integrate([self._data[index] for index in usable], self.model, self.levels) if usable else []
        for index, posterior in zip(usable, posteriors, strict=True):
            data, row = self._data[index], self._keep(index, self._data[index].ends, posterior)
            row |= goodness_of_fit(data, self.model, posterior.draws, row["overdispersion"], rng)
            notes = self.notes + rows.cautions(data.counts, self.model, row)
            notes += [rows.UNRESOLVED] * (not posterior.is_resolved)
            notes += [rows.NO_BLOCKS] * bool(self.model.overdispersion and data.cells[1].max() == 1)
            row["note"] = "; ".join(notes)

    def _keep(self, index: int, ends: Floats, posterior: CurvePosterior, is_bracketed: bool | None = None) -> Row:
        self.ends[index], self.draws[index] = ends, posterior.draws
        curve = CurveDraws.of(self.model, ends, self.draws[index])
        is_bracketed = is_bracketed or curve.is_bracketed()
        self.parameters[index] |= rows.estimates(curve, posterior.rates, self.levels, is_bracketed=is_bracketed)
        return self.parameters[index]

    def pool(self, seed: np.random.SeedSequence, progress: Progress) -> str | None:
        """Fit all curves together, add the population's, and say what is wrong with the chains, if anything is."""
        labels = {
            index: (self.parameters[index]["observer"], self.parameters[index]["condition"]) for index in self._data
        }
        fitted = [list(labels)[i] for i in _table.fixed_order(list(labels.values()))]
        (observer, observers), (condition, conditions) = (
            _codes([labels[index][k] for index in fitted]) for k in (0, 1)
        )
        if len(observers) < _FEWEST_POOLED:
            cause = f" needs curves from at least {_FEWEST_POOLED} observers, and there are {len(observers)}. "
            raise OptionError(named("pool"), cause, "Name their column in ", named("observer"), ", or leave it out.")
        alone = np.median(self.draws[fitted, :2], axis=2).astype(float)
        with Workers(1) as workers:
            run = Run(4, N_DRAWS // 2, None, 1, seed, workers, progress)
            found = pooled.pool(
                [self._data[i] for i in fitted], alone, observer, condition, self.model, self.levels, run
            )
        label_of, first = {None: None} | dict(enumerate(conditions)), len(self.parameters)
        self.variation = [row | {"condition": label_of[row["condition"]]} for row in found.variation]
        self.ends = np.vstack([self.ends, found.ends])
        self.draws = np.concatenate([self.draws, np.empty((len(conditions), 4, N_DRAWS), np.float32)])
        shown = [label for label in dict.fromkeys(row["condition"] for row in self.parameters) if label in conditions]
        for index, label in enumerate(shown, first):
            code = conditions.index(label)
            n = sum(self.parameters[i]["n"] for i in np.array(fitted)[condition == code])
            self.parameters.append({"observer": None, "condition": label, "n": n})
            row = self._keep(index, found.ends[code], found.population[code])
            row["note"] = "; ".join(self.notes + [rows.UNBRACKETED] * (not row["bracketed"]))
        for index, posterior in zip(fitted, found.curves, strict=True):
            is_held = self.parameters[first + shown.index(labels[index][1])]["bracketed"]
            row = self._keep(index, self._data[index].ends, posterior, is_held)
            row["note"] = row["note"].replace("on the prior", "on the other observers" if is_held else "on the prior")
        return found.fault


def _codes(labels: list[Any]) -> tuple[Ints, list[Any]]:
    place = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return np.array([place[label] for label in labels]), list(place)
