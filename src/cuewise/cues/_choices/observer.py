"""One observer's choices, fitted condition by condition."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from cuewise._analysis.notes import Note, NoteKind
from cuewise._analysis.tables import Row
from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats, Ints
from cuewise.cues._choices.curves import Curves, measure_choices
from cuewise.cues._choices.scores import Scores, summation_test
from cuewise.cues._choices.shifts import probit_regression, pse_shifts
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights
from cuewise.cues._experiment.growth import AtSize, Growth, growth
from cuewise.cues._experiment.trials import CueTrials, indicators
from cuewise.cues._result import notes
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._verdicts.inference import Protocol
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.scores import SCORED

_FIT_SIMULATIONS = 399
_CURVE_POINTS = 61
_ESTIMATES = "pse pse_low pse_high lapse lapse_low lapse_high deviance fit_p_value"


@dataclass(frozen=True)
class ChoicesAnalysis:
    """What stays the same from one observer to the next."""

    trials: CueTrials
    successes: Floats
    intervals: int
    lapse: str | float
    null: str
    protocol: Protocol
    guess: float
    looks_scored: bool  # though no guess rate was given

    def measure(self, cells: list[Ints], seed: np.random.SeedSequence) -> Observer:
        rng = seeding.generator(seed)
        cautions: dict[int, list[Note]] = {}
        details: list[Row] = []
        rows: dict[str, list[Row]] = {"proportions": [], "curves": []}
        shown, usable, problems = {}, {}, {}
        for index, cell in enumerate(cells):
            used = self.trials.for_sigma(cell)
            shown[index] = counts = self._counts(index, used)
            details.append({"n": int(counts.trials.sum())} | dict.fromkeys(_ESTIMATES.split(), np.nan))
            try:
                self.trials.require_trials(used, cell)
                counts.pooled().require_rising()
                usable[index] = counts
            except UnusableError as problem:
                problems[index] = str(problem)

        fits = []
        fixed_lapse = None if isinstance(self.lapse, str) else self.lapse
        ordered = [index for index in self.trials.design.order.tolist() if index in usable]
        for together in [[index] for index in ordered] if self.lapse == "separate" else filter(None, [ordered]):
            try:
                fits.append((together, Curves([usable[index] for index in together], fixed_lapse, self.intervals)))
            except UnusableError as problem:
                problems |= dict.fromkeys(together, str(problem))
        z = ndtri(1 - self.protocol.alpha / 2)
        for together, curves in fits:
            deviance, p_value = curves.goodness_of_fit(_FIT_SIMULATIONS, rng)
            for position, index in enumerate(together):
                details[index] |= curves.estimates(position, z)
                details[index] |= {"deviance": deviance[position], "fit_p_value": p_value[position]}
                bias = curves.log_sigma_moments(position)[0]
                details[index]["log_sigma"] = -np.log(curves.reliability[position]) / 2 - bias
                curve = self._curve(index, curves, position, z)
                shown[index] = curves.aligned(position)
                if kind := SCORED if self.looks_scored else _caution(shown[index], curve):
                    cautions[index] = [kind.note()]
                rows["curves"] += curve

        rows["proportions"] = [
            row for index, counts in shown.items() for row in self._proportions(index, counts.pooled())
        ]
        rows["curves"].sort(key=lambda row: self.trials.design.conditions.index(row["condition"]))
        lapse = fits[0][1].lapse if fits and self.lapse == "shared" else fixed_lapse
        in_conflict = {index: cell for index, cell in enumerate(cells) if self.trials.conflict[cell].any()}
        weights = {index: self._weights(index, cell, lapse) for index, cell in in_conflict.items()}
        by_size = {index: self._by_size(index, cell, fixed_lapse) for index, cell in in_conflict.items()}
        measurement = measure_choices(fits, len(cells), self.null, self.protocol.n_simulations, rng)
        observer = Observer(measurement, details, problems, weights, rows, by_size, cautions=cautions)
        design = self.trials.design.without(problems)
        for combined, cues in zip(design.combined.tolist(), design.cues, strict=True) if self.guess else ():
            shown_with = shown[combined], details[combined]["lapse"], self.intervals
            observer.rivals[combined] = summation_test(measurement, combined, cues, *shown_with, self.protocol.alpha)
        return observer

    def _counts(self, condition: int, rows: Ints) -> Counts:
        shifts = pse_shifts(self.trials.offsets(condition, rows)[..., 0], self.trials.bias_group[rows])
        kind = Scores if self.guess else Counts
        return kind.of(self.trials.place[rows, 0], self.trials.counts[rows], self.successes[rows], shifts)

    def _by_size(self, condition: int, cell: Ints, lapse: float | None) -> Growth:
        """One lapse rate is fitted to all sizes alike and then held, so that its error cannot look like growth."""
        conflict, usable = self.trials.conflict[cell], {}
        for size in np.unique(conflict).tolist():
            with suppress(UnusableError):  # this size has no row, and the others stand
                (counts := self._counts(condition, cell[conflict == size])).pooled().require_rising()
                usable[size] = counts
        found: list[AtSize] = []
        with suppress(UnusableError):
            if usable:
                lapse = Curves(list(usable.values()), None, self.intervals).lapse if lapse is None else lapse
                curves = Curves(list(usable.values()), lapse, self.intervals)
                found = [
                    AtSize(
                        size, round(counts.trials.sum()), curves.reliability[i] ** -0.5, *curves.log_sigma_moments(i)
                    )
                    for i, (size, counts) in enumerate(usable.items())
                ]
        return growth(found, self.trials.sizes, self.protocol.alpha)

    def _proportions(self, condition: int, counts: Counts) -> list[Row]:
        label = self.trials.design.conditions[condition]
        if not counts.levels.size:
            return []
        return [{"condition": label} | row for row in counts.proportions()]

    def _curve(self, condition: int, curves: Curves, position: int, z: float) -> list[Row]:
        label, levels = self.trials.design.conditions[condition], curves.counts[position].levels
        stimuli = np.linspace(0 if self.guess else levels[0], levels[-1], _CURVE_POINTS)
        return [
            {"condition": label, "stimulus": x, "fitted": fitted, "low": low, "high": high}
            for x, fitted, low, high in zip(stimuli, *curves.band(position, stimuli, z), strict=True)
        ]

    def _weights(self, condition: int, rows: Ints, lapse: float | None) -> ObservedWeights | None:
        cues, within = self.trials.cue_values(condition, rows)[..., 0], self.trials.for_weights(rows)
        keys = np.column_stack([cues, self.trials.bias_group[rows]])
        _, first, cell = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        trials, successes = (
            np.bincount(cell.ravel(), x[rows]).astype(float) for x in (self.trials.counts, self.successes)
        )
        return ConflictTrials(
            base=cues[first, -1],
            offsets=self.trials.offsets(condition, rows[first])[..., 0],
            constants=indicators(self.trials.bias_group[rows[first]]),
            conflict=self.trials.conflict[rows[first]],
            counts=trials,
            regress=partial(probit_regression, trials, successes, _mean_stimulus(cues[first]), lapse),
            known_gain=0.0,
        ).weights(self.protocol.alpha, self.trials.sizes, within[first])


def _caution(counts: Counts, curve: list[Row]) -> NoteKind | None:
    if counts.separated:
        return notes.SEPARATED
    if isinstance(counts, Scores):
        return notes.NEAR_CHANCE if curve[-1]["fitted"] < 0.65 else None
    return notes.ONE_SIDED if curve[0]["fitted"] > 0.35 or curve[-1]["fitted"] < 0.65 else None


def _mean_stimulus(cues: Floats) -> Floats:
    """Round, so that means that are equal but for rounding make one level."""
    size = np.abs(cues).max()
    return np.round(cues.mean(axis=1) / size, 9) * size
