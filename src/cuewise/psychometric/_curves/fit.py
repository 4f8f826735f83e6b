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
from cuewise.psychometric._engine.check import goodness_of_fit, typical_parameters
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.draws import MEASURES, CurveDraws, quantiles
from cuewise.psychometric._engine.model import CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, CurvePosterior, integrate
from cuewise.psychometric._engine.rate_priors import RATE_PRIORS

_PARAMETERS = [name for name in MEASURES if name != "threshold"]


class FitOptions(NamedTuple):
    model: CurveModel
    quantile_levels: Floats  # of the median and the interval's ends
    directions: Directions


class BlockErrors(NamedTuple):
    """Draws of how far a curve's blocks may lie, on average, from the observer's curve in the long run."""

    shift: Floats  # in spans
    stretch: Floats  # of the log scale
    pivot: float  # about which the curve stretches, in scales from its midpoint

    def added_to(self, draws: Floats) -> Floats:
        midpoint, scale, *rates = draws
        stretched = scale * np.exp(np.clip(self.stretch, -5, 5))
        return np.array([midpoint + self.shift + self.pivot * (scale - stretched), stretched, *rates])


@dataclass
class Curve:
    """One curve while it is being fitted. Pooling replaces its posterior.

    A curve that falls is fitted as one that rises on a mirrored axis. `data`, `ends` and `draws` are on that axis.
    """

    condition: Any
    n: int
    sign: int  # −1 if it falls
    observer: Any = None  # None for the population
    data: CurveData | None = None
    shown: Counts | None = None  # on the stimulus's own axis
    reason_not_fitted: str = ""
    ends: Floats = field(default_factory=lambda: np.full(2, np.nan))
    draws: np.ndarray = field(default_factory=lambda: np.full((4, N_DRAWS), np.nan, np.float32))
    typical: Floats = field(default_factory=lambda: np.full(4, np.nan))  # one set of those parameters
    rates: dict[str, Floats] = field(default_factory=dict)  # the quantiles of those that are fitted
    is_resolved: bool = True
    block_errors: BlockErrors | None = None
    variation: Row = field(default_factory=dict)  # estimates that come from the residuals, and not from the posterior
    is_bracketed: bool = False
    estimates: Row = field(default_factory=dict)
    cautions: list[NoteKind] = field(default_factory=list)
    source: str = "the prior"  # of what its own trials do not say

    def adopt(self, ends: Floats, posterior: CurvePosterior, options: FitOptions, *, is_held: bool = False) -> None:
        """Keep a posterior. A curve that `is_held` by a bracketed population needs no bracketing of its own."""
        widened = posterior.draws if self.block_errors is None else self.block_errors.added_to(posterior.draws)
        self.ends, self.draws = ends, widened.astype(np.float32)
        self.rates, self.is_resolved = posterior.rates, posterior.is_resolved
        draws = CurveDraws.of(options.model, *self.unmirrored())
        self.is_bracketed = is_held or draws.is_bracketed()
        self.estimates |= _estimates(draws, posterior.rates, options.quantile_levels, is_bracketed=self.is_bracketed)
        self.estimates |= self.variation

    def widen(self, errors: BlockErrors, options: FitOptions) -> None:
        """Add the blocks' errors to this posterior, and to any that takes its place."""
        self.block_errors = errors
        self.adopt(self.ends, CurvePosterior(self.draws, self.rates, self.is_resolved), options)
        self.cautions = _cautions(self, options)

    def unmirrored(self) -> tuple[Floats, np.ndarray]:
        """Give the ends and the draws on the stimulus's own axis, where a curve that falls has a negative scale."""
        if self.sign > 0:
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


def read_curves(conditions: dict[Any, Floats], directions: Directions) -> list[Curve]:
    """Give an observer's curves, each with its data or the reason that it has none."""
    curves = []
    for condition, (levels, trials, successes, _) in conditions.items():
        sign = directions.sign(condition)
        curve = Curve(condition, int(trials.sum()), sign)
        curves.append(curve)
        if condition in directions.turning:
            curve.reason_not_fitted = RISE_AND_FALL
            continue
        try:
            curve.data = CurveData.of(sign * levels[::sign], trials[::sign], successes[::sign])
        except UnusableError as problem:
            curve.reason_not_fitted = str(problem)
            continue
        curve.shown = curve.data.counts if sign > 0 else Counts.of(levels, trials, successes)
    return curves


def fit_observer(curves: list[Curve], options: FitOptions, seed: np.random.SeedSequence) -> ObserverFit:
    """Integrate the posterior of an observer's curves together, since they may share their guess and lapse rates."""
    model, rng = options.model, seeding.generator(seed)
    proportions = [
        {"condition": curve.condition} | row
        for curve in curves
        if curve.shown is not None
        for row in curve.shown.proportions(model.log)
    ]
    usable = fitted_in_order(curves)
    integrate_together(usable, options)
    for curve in usable:
        assert curve.data is not None
        curve.estimates |= goodness_of_fit(curve.data, model, curve.typical, curve.estimates["overdispersion"], rng)
    return ObserverFit({"proportions": proportions}, kept=curves)


def fitted_in_order(curves: list[Curve]) -> list[Curve]:
    """Give those of an observer's curves that can be fitted, in an order that the table's does not change."""
    usable = [curve for curve in curves if curve.data is not None]
    return [usable[place] for place in _table.fixed_order([curve.condition for curve in usable])]


def integrate_together(curves: list[Curve], options: FitOptions) -> None:
    """Give each of an observer's usable curves its posterior, in place."""
    all_data = [curve.data for curve in curves if curve.data is not None]
    posteriors = integrate(all_data, options.model, options.quantile_levels) if curves else []
    for curve, data, posterior in zip(curves, all_data, posteriors, strict=True):
        curve.adopt(data.ends, posterior, options)
        curve.typical = typical_parameters(data, options.model, posterior.draws)
        curve.cautions = _cautions(curve, options)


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


def _cautions(curve: Curve, options: FitOptions) -> list[NoteKind]:
    model, data, found = options.model, curve.data, []
    assert data is not None
    if not curve.is_bracketed:
        found.append(notes.UNBRACKETED)
    else:
        if data.counts.separated:
            found.append(notes.SEPARATED)
        levels = data.counts.levels[np.isfinite(data.counts.levels)]
        outermost = np.sort(curve.sign * levels[[0, -1]])
        first, last = np.exp(outermost) if model.log else outermost
        if not first < curve.estimates["midpoint"] < last:
            found.append(notes.OFF_CENTRE)
    if not isinstance(model.guess, str) and model.guess and _falls_below_chance(data.counts, model.guess):
        found.append(notes.BELOW_CHANCE)
    if not curve.is_resolved:
        found.append(notes.UNRESOLVED)
    _, trials_in_block, _ = data.cells
    if model.overdispersion and trials_in_block.max() == 1:
        found.append(notes.NO_BLOCKS)
    return found


def _falls_below_chance(counts: Counts, guess: float) -> bool:
    """Say whether the trials up to any level have four standard errors fewer successes than guessing would give."""
    n, successes = np.cumsum(counts.trials), np.cumsum(counts.successes)
    return bool(np.any(successes - n * guess < -4 * np.sqrt(n * guess * (1 - guess))))
