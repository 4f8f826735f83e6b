"""One observer's curves."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit
from cuewise._analysis.notes import Note, NoteKind, as_columns, as_text
from cuewise._analysis.tables import Row, with_interval
from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats
from cuewise.psychometric._curves import notes
from cuewise.psychometric._curves.direction import RISE_AND_FALL, Directions
from cuewise.psychometric._engine.check import goodness_of_fit
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.draws import MEASURES, CurveDraws, quantiles
from cuewise.psychometric._engine.model import RATE_PRIORS, CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, CurvePosterior, integrate

_PARAMETERS = [name for name in MEASURES if name != "threshold"]


class FitOptions(NamedTuple):
    model: CurveModel
    quantile_levels: Floats  # of the median and the interval's ends
    directions: Directions


@dataclass
class Curve:
    """One curve while it is being fitted. Pooling replaces its posterior.

    A curve that falls is fitted as one that rises on a mirrored axis. `data`, `ends` and `draws` are on that axis.
    """

    condition: Any
    n: int
    observer: Any = None  # None for the population
    data: CurveData | None = None
    reason_not_fitted: str = ""
    ends: Floats = field(default_factory=lambda: np.full(2, np.nan))
    draws: np.ndarray = field(default_factory=lambda: np.full((4, N_DRAWS), np.nan, np.float32))
    is_bracketed: bool = False
    estimates: Row = field(default_factory=dict)
    cautions: list[NoteKind] = field(default_factory=list)
    source: str = "the prior"  # of what its own trials do not say

    def adopt(self, ends: Floats, posterior: CurvePosterior, options: FitOptions, *, is_held: bool = False) -> None:
        """Keep a posterior. A curve that `is_held` by a bracketed population needs no bracketing of its own."""
        self.ends, self.draws = ends, posterior.draws.astype(np.float32)
        draws = CurveDraws.of(options.model, *self.unmirrored(options.directions))
        self.is_bracketed = is_held or draws.is_bracketed()
        self.estimates |= _estimates(draws, posterior.rates, options.quantile_levels, is_bracketed=self.is_bracketed)

    def unmirrored(self, directions: Directions) -> tuple[Floats, np.ndarray]:
        """Give the ends and the draws on the stimulus's own axis, where a curve that falls has a negative scale."""
        if self.condition not in directions.falling:
            return self.ends, self.draws
        draws = self.draws.copy()
        draws[:2] *= -1  # the midpoint and the scale
        return -self.ends[::-1], draws

    def notes(self) -> list[Note]:
        if self.reason_not_fitted:
            found = [notes.NO_CURVE.note(reason=self.reason_not_fitted)]
        else:
            found = [kind.note(source=self.source) for kind in self.cautions]
        return [note.at(observer=self.observer, condition=self.condition) for note in found]

    def row(self) -> Row:
        row = {"observer": self.observer, "condition": self.condition, "n": self.n, "bracketed": self.is_bracketed}
        return row | self.estimates | {"note": as_text(self.notes()), "flag": as_columns(self.notes())["flag"]}


def fit_observer(conditions: dict[Any, Floats], options: FitOptions, seed: np.random.SeedSequence) -> ObserverFit:
    """Integrate the posterior of an observer's curves together, since they may share their guess and lapse rates."""
    model, rng = options.model, seeding.generator(seed)
    curves, usable, proportions = [], [], []
    for condition, (levels, trials, successes) in conditions.items():
        curve = Curve(condition, int(trials.sum()))
        curves.append(curve)
        if condition in options.directions.turning:
            curve.reason_not_fitted = RISE_AND_FALL
            continue
        sign = options.directions.sign(condition)
        try:
            curve.data = CurveData.of(sign * levels[::sign], trials[::sign], successes[::sign])
        except UnusableError as problem:
            curve.reason_not_fitted = str(problem)
            continue
        usable.append((curve, curve.data))
        shown = curve.data.counts if sign > 0 else Counts.of(levels, trials, successes)
        proportions += [{"condition": condition} | row for row in shown.proportions(model.log)]

    usable = [usable[place] for place in _table.fixed_order([curve.condition for curve, _ in usable])]
    posteriors = integrate([data for _, data in usable], model, options.quantile_levels) if usable else []
    for (curve, data), posterior in zip(usable, posteriors, strict=True):
        curve.adopt(data.ends, posterior, options)
        curve.estimates |= goodness_of_fit(data, model, posterior.draws, curve.estimates["overdispersion"], rng)
        curve.cautions = _cautions(curve, data, options, posterior)
    return ObserverFit({"proportions": proportions}, kept=curves)


def _estimates(curve: CurveDraws, rates: dict[str, Floats], levels: Floats, *, is_bracketed: bool) -> Row:
    """Give each parameter's median and interval. `rates` has those of the rates that were fitted."""
    model = curve.model
    draws = np.array([curve.measure(name) for name in _PARAMETERS])
    found = dict(zip(_PARAMETERS, quantiles(draws, levels), strict=True))
    if not is_bracketed:
        found = {name: curve.opened(name, interval) for name, interval in found.items()}
    for name in RATE_PRIORS:
        found[name] = rates[name] if name in rates else np.full(3, getattr(model, name))
    if model.lapse_bias:
        found["lapse_bias"], found["guess"] = found["guess"], np.zeros(3)
    if model.log and model.shape == "gumbel":
        median, low, high = found["scale"]
        with np.errstate(over="ignore"):
            found["weibull_alpha"] = np.exp(found["location"])
            found["weibull_beta"] = 1 / np.array([median, high, low])

    row: Row = {}
    for name, interval in found.items():
        row |= with_interval(name, interval)
    return row


def _cautions(curve: Curve, data: CurveData, options: FitOptions, posterior: CurvePosterior) -> list[NoteKind]:
    model, found = options.model, []
    if not curve.is_bracketed:
        found.append(notes.UNBRACKETED)
    else:
        if data.counts.separated:
            found.append(notes.SEPARATED)
        outermost = np.sort(options.directions.sign(curve.condition) * data.counts.levels[[0, -1]])
        first, last = np.exp(outermost) if model.log else outermost
        if not first < curve.estimates["midpoint"] < last:
            found.append(notes.OFF_CENTRE)
    if not isinstance(model.guess, str) and model.guess and _falls_below_chance(data.counts, model.guess):
        found.append(notes.BELOW_CHANCE)
    if not posterior.is_resolved:
        found.append(notes.UNRESOLVED)
    _, trials_in_block, _ = data.cells
    if model.overdispersion and trials_in_block.max() == 1:
        found.append(notes.NO_BLOCKS)
    return found


def _falls_below_chance(counts: Counts, guess: float) -> bool:
    """Say whether the trials up to any level have four standard errors fewer successes than guessing would give."""
    n, successes = np.cumsum(counts.trials), np.cumsum(counts.successes)
    return bool(np.any(successes - n * guess < -4 * np.sqrt(n * guess * (1 - guess))))
