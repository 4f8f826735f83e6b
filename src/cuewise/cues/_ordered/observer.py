"""One observer's ordered responses: their fits, and all that is measured from those.

A cell is the observer's rows in one condition, and a condition is given by its place in the design.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import ndtri

from cuewise._analysis.tables import Row
from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.trial_table import Ranks
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights
from cuewise.cues._experiment.growth import AtSize, growth
from cuewise.cues._experiment.regression import LARGE_SAMPLE_DF, Coefficients
from cuewise.cues._experiment.shifts import pse_shifts
from cuewise.cues._experiment.trials import CueTrials, indicators
from cuewise.cues._ordered import null
from cuewise.cues._ordered.curves import Curve, Tally, fit_together
from cuewise.cues._ordered.fits import Fits
from cuewise.cues._ordered.regression import CumulativeProbit
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._verdicts.inference import Protocol
from cuewise.psychometric._engine.counts import MIN_TRIALS
from cuewise.psychometric._ordered.counts import tally

_ESTIMATES = ("lapse", "lapse_low", "lapse_high", "deviance", "fit_p_value")


@dataclass
class Fitted:
    """One observer's fits. Each condition has either a curve or a problem."""

    cells: list[Ints]
    curves: dict[int, Curve]
    problems: dict[int, str]
    pse_margins: dict[int, float] = field(default_factory=dict)  # which the variation between blocks adds

    def set_aside(self, condition: int, problem: str) -> None:
        del self.curves[condition]
        self.problems[condition] = problem


@dataclass(frozen=True)
class OrderedAnalysis:
    """What stays the same from one observer to the next."""

    trials: CueTrials
    ranks: Ranks  # which rise with the stimulus
    protocol: Protocol
    lapse: str | float = "shared"
    intervals: int = 1
    null: str = "auto"
    has_pse: bool = False

    def fit(self, cells: list[Ints]) -> Fitted:
        tallies, problems = {}, {}
        for condition in self.trials.design.order.tolist():
            rows = self.trials.for_sigma(cells[condition])
            try:
                self.trials.require_trials(rows, cells[condition])
                tallies[condition] = self._tally(condition, rows)
            except UnusableError as problem:
                problems[condition] = str(problem)

        sharing = [{key: own} for key, own in tallies.items()] if self.lapse == "separate" else [tallies]
        curves: dict[int, Curve] = {}
        for together in sharing:
            curves |= fit_together(together, self._fixed_lapse)
        problems |= dict.fromkeys(tallies.keys() - curves.keys(), "no rising curve fits the responses")
        return Fitted(cells, curves, problems)

    def measure(self, fitted: Fitted, seed: np.random.SeedSequence) -> Observer:
        rng, design, cells = seeding.generator(seed), self.trials.design, fitted.cells
        z = ndtri(1 - self.protocol.alpha / 2)
        blanks = dict.fromkeys(_ESTIMATES + ("pse", "pse_low", "pse_high") * self.has_pse, np.nan)
        details: list[Row] = [
            {"n": int(self.trials.counts[self.trials.for_sigma(cell)].sum())} | blanks for cell in cells
        ]
        for condition, curve in fitted.curves.items():
            details[condition] |= curve.estimates(z, rng)
            if self.has_pse:
                details[condition] |= curve.pse(z, fitted.pse_margins.get(condition, 0))

        rows: dict[str, list[Row]] = {"proportions": [], "curves": []}
        for condition, curve in sorted(fitted.curves.items()):
            label = {"condition": design.conditions[condition]}
            rows["proportions"] += [label | row for row in curve.proportion_rows(self.ranks.responses)]
            rows["curves"] += [label | row for row in curve.curve_rows(self.ranks.responses, z)]

        weights, by_size = {}, {}
        for condition, cell in enumerate(cells):
            if self.trials.conflict[cell].any():
                weights[condition] = self._weights(condition, cell)
                by_size[condition] = growth(
                    self._sigmas_by_size(condition, cell), self.trials.sizes, self.protocol.alpha
                )
        n_simulations = self.protocol.n_simulations
        measurement = null.measure(fitted.curves, len(cells), self.intervals, self.null, n_simulations, rng)
        return Observer(measurement, details, fitted.problems, weights, rows, by_size)

    @property
    def _fixed_lapse(self) -> float | None:
        return None if isinstance(self.lapse, str) else self.lapse

    def _tally(self, condition: int, rows: Ints) -> Tally:
        trials, n_responses = self.trials, len(self.ranks.responses)
        shifts = pse_shifts(trials.offsets(condition, rows)[..., 0], trials.bias_group[rows])
        return Tally.of(rows, trials.place[rows, 0], shifts, self.ranks.of_row[rows], trials.counts[rows], n_responses)

    def _sigmas_by_size(self, condition: int, cell: Ints) -> list[AtSize]:
        """Measure a combination's SD at each size of conflict that holds a curve.

        One lapse rate is fitted to all the sizes and then held, so that its error cannot look like growth.
        """
        sizes, size_of_row = np.unique(self.trials.conflict[cell], return_inverse=True)
        tallies = {}
        for place in range(sizes.size):
            with suppress(UnusableError):  # this size gets no row, and the others stand
                tallies[place] = self._tally(condition, cell[size_of_row == place])
        curves = fit_together(tallies, self._fixed_lapse)
        if curves and self._fixed_lapse is None:
            curves = fit_together(tallies, next(iter(curves.values())).fits.lapse)

        estimates = []
        for place, curve in curves.items():
            n_trials, sigma = round(curve.tally.model.trials.sum()), curve.sd / np.sqrt(self.intervals)
            estimates.append(AtSize(float(sizes[place]), n_trials, sigma, 0.0, curve.log_sd_variance))
        return estimates

    def _weights(self, condition: int, rows: Ints) -> ObservedWeights | None:
        """Regress a combined condition's responses on the cues' values."""
        trials = self.trials
        cues = trials.cue_values(condition, rows)[..., 0]  # [row, cue]

        # Rows with the same cue values and the same constant error are added up, and the first stands for them all.
        keys = np.column_stack([cues, trials.bias_group[rows]])
        _, first, cell = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        shape = (first.size, len(self.ranks.responses))
        counts = tally([cell.ravel(), self.ranks.of_row[rows]], trials.counts[rows], shape)
        conflict_trials = ConflictTrials(
            base=cues[first, -1],
            offsets=trials.offsets(condition, rows[first])[..., 0],
            constants=indicators(trials.bias_group[rows[first]]),
            conflict=trials.conflict[rows[first]],
            counts=counts.sum(axis=1),
            regress=partial(_regress, counts, self._fixed_lapse),
            known_gain=0.0,
        )
        return conflict_trials.weights(self.protocol.alpha, trials.sizes, trials.for_weights(rows)[first])


def _regress(counts: Floats, lapse: float | None, design: Floats, cells: Bools | slice) -> Coefficients | None:
    model = CumulativeProbit.of(design, counts[cells])
    if model.trials.sum() < MIN_TRIALS or model.is_given.sum() < 2:
        return None
    fits, terms = Fits([model], lapse), slice(model.n_terms)
    return Coefficients(fits.thetas[0][terms], fits.covariance[terms, terms], LARGE_SAMPLE_DF)
