"""One observer's choices, fitted condition by condition.

Throughout, a cell is the observer's rows in one condition, and a condition is given by its place in the design.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cuewise._analysis.notes import Note, NoteKind
from cuewise._analysis.tables import Row
from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats, Ints
from cuewise.cues._choices.curves import Curves, measure_choices
from cuewise.cues._choices.regression import probit_regression
from cuewise.cues._choices.scores import Scores, summation_test
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights
from cuewise.cues._experiment.growth import AtSize, growth
from cuewise.cues._experiment.shifts import pse_shifts
from cuewise.cues._experiment.trials import CueTrials, indicators
from cuewise.cues._result import notes
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._verdicts.inference import Protocol
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.peak import Probits

_FIT_SIMULATIONS = 399  # for each curve's goodness of fit
_CURVE_POINTS = 61
_ESTIMATES = ("pse", "pse_low", "pse_high", "lapse", "lapse_low", "lapse_high", "deviance", "fit_p_value")

# A curve that does not reach these probabilities within the range of its stimuli gets a caution.
_CLEARLY_BELOW_HALF = 0.35
_CLEARLY_ABOVE_HALF = 0.65


class _Fit(NamedTuple):
    """Conditions that were fitted together, and their curves in the same order."""

    conditions: list[int]
    curves: Curves


@dataclass(frozen=True)
class ChoicesAnalysis:
    """What stays the same from one observer to the next. The options are those of `analyze_choices`."""

    trials: CueTrials
    successes: Floats  # each row's count of positive responses
    intervals: int
    lapse: str | float
    null: str
    protocol: Protocol
    guess: float
    lapse_bias: float | None  # None to fit it
    falls: bool  # whether `successes` count the negative responses instead, so that the curves rise
    levels: Floats  # each row's stimulus, less any shift of its block that no PSE of its own takes up
    dispersion: Floats  # each row's observer's
    pse_margin: Floats  # what the variation between blocks adds to the interval on each row's PSE
    usual_bias: float | None = None  # of the lapses, if most of the study's observers lapse often

    def measure(self, cells: list[Ints], seed: np.random.SeedSequence) -> Observer:
        """Measure one observer, from their rows in each condition."""
        design = self.trials.design
        rng = seeding.generator(seed)
        counts, fits, problems = self.fit(cells)

        details: list[Row] = [{"n": int(one.trials.sum())} | dict.fromkeys(_ESTIMATES, np.nan) for one in counts]
        shown = list(counts)  # the data as they are plotted, which is along their curve wherever there is one
        curve_rows: list[Row] = []
        cautions: dict[int, list[Note]] = {}
        for conditions, curves in fits:
            deviances, p_values = curves.goodness_of_fit(_FIT_SIMULATIONS, rng)
            for index, condition in enumerate(conditions):
                details[condition] |= self._estimates(curves, index, self.pse_margin[cells[condition]].max())
                details[condition] |= {"deviance": deviances[index], "fit_p_value": p_values[index]}
                shown[condition] = curves.aligned(index)
                curve = self._curve_rows(condition, curves, index)
                curve_rows += curve
                caution = self._caution(shown[condition], curve)
                if caution is notes.SEPARATED or curves.falls_between_levels(index):
                    caution, details[condition]["high"] = notes.SEPARATED, np.inf
                if caution is not None:
                    cautions[condition] = [caution.note()]
        curve_rows.sort(key=lambda row: design.conditions.index(row["condition"]))
        rows = {"proportions": self._proportion_rows(shown), "curves": curve_rows}
        if self.falls:
            _restore_positive_response(details, **rows)

        bias_of = {condition: curves.model.lapse_bias for conditions, curves in fits for condition in conditions}
        if self.lapse == "shared" and fits:
            lapse_for_weights = fits[0].curves.lapse
        else:
            lapse_for_weights = self._fixed_lapse
        weights = {}
        by_size = {}
        for condition, cell in enumerate(cells):
            if self.trials.conflict[cell].any():
                bias = bias_of.get(condition, 0.5)
                weights[condition] = self._weights(condition, cell, lapse_for_weights, bias)
                sigmas = self._sigmas_by_size(condition, cell, bias)
                by_size[condition] = growth(sigmas, self.trials.sizes, self.protocol.alpha)

        measurement = measure_choices(fits, len(cells), self.null, self.protocol.n_simulations, rng)
        observer = Observer(measurement, details, problems, weights, rows, by_size, cautions=cautions)
        if self.guess:
            observer.rivals.update(self._summation_tests(observer, shown))
        return observer

    def fit(self, cells: list[Ints]) -> tuple[list[Counts], list[_Fit], dict[int, str]]:
        """Give one observer's counts, their fitted curves, and the reason for each condition that has none."""
        counts, problems = self._count_conditions(cells)
        fits, failed_fits = self._fit_curves(counts, problems, self._dispersion(np.concatenate(cells)))
        return counts, fits, problems | failed_fits

    def shifts(self, condition: int, rows: Ints) -> Floats:
        """Give the regressors that move the PSE, as [row, shift]."""
        return pse_shifts(self.trials.offsets(condition, rows)[..., 0], self.trials.bias_group[rows])

    def _dispersion(self, rows: Ints) -> float:
        return float(self.dispersion[rows].max(initial=1))

    @property
    def _fixed_lapse(self) -> float | None:
        """The lapse rate that the user gave, or None if it is to be fitted."""
        return None if isinstance(self.lapse, str) else self.lapse

    @property
    def _z(self) -> float:
        """The half-width of an interval, in standard errors."""
        return ndtri(1 - self.protocol.alpha / 2)

    def _counts(self, condition: int, rows: Ints) -> Counts:
        kind = Scores if self.guess else Counts
        return kind.of(self.levels[rows], self.trials.counts[rows], self.successes[rows], self.shifts(condition, rows))

    def _count_conditions(self, cells: list[Ints]) -> tuple[list[Counts], dict[int, str]]:
        """Count the choices that measure each condition's SD, and give the reason for each that holds no curve."""
        counts = []
        problems = {}
        for condition, cell in enumerate(cells):
            rows = self.trials.for_sigma(cell)
            own_counts = self._counts(condition, rows)
            counts.append(own_counts)
            try:
                self.trials.require_trials(rows, cell)
                own_counts.pooled().require_rising()
            except UnusableError as problem:
                problems[condition] = str(problem)
        return counts, problems

    def _fit_curves(
        self, counts: list[Counts], problems: dict[int, str], dispersion: float
    ) -> tuple[list[_Fit], dict[int, str]]:
        """Fit the conditions that have no `problems`. Give the fits, and the reason for each condition that failed."""
        ordered = [condition for condition in self.trials.design.order.tolist() if condition not in problems]
        # Conditions that share a lapse rate must be fitted together.
        if self.lapse == "separate":
            condition_sets = [[condition] for condition in ordered]
        else:
            condition_sets = [ordered] if ordered else []

        fits = []
        failures = {}
        for conditions in condition_sets:
            try:
                own_counts = [counts[condition] for condition in conditions]
                curves = Curves(
                    own_counts,
                    self._fixed_lapse,
                    self.intervals,
                    lapse_bias=self.lapse_bias,
                    dispersion=dispersion,
                    usual_bias=self.usual_bias,
                )
            except UnusableError as problem:
                failures.update(dict.fromkeys(conditions, str(problem)))
            else:
                fits.append(_Fit(conditions, curves))
        return fits, failures

    def _estimates(self, curves: Curves, index: int, pse_margin: float) -> Row:
        """Give one curve's columns of the table of conditions, including its log sigma less that estimate's bias."""
        bias, _ = curves.log_sigma_moments(index)
        log_sigma = -np.log(curves.reliability[index]) / 2 - bias
        row = curves.estimates(index, self._z) | {"log_sigma": log_sigma}
        if pse_margin:
            margin = np.hypot(row["pse_high"] - row["pse"], pse_margin)
            row |= {"pse_low": row["pse"] - margin, "pse_high": row["pse"] + margin}
        return row

    def _curve_rows(self, condition: int, curves: Curves, index: int) -> list[Row]:
        """Give points along a condition's fitted curve and its band, over the range of its stimuli."""
        label = self.trials.design.conditions[condition]
        levels = curves.counts[index].levels
        lowest = 0 if self.guess else levels[0]
        stimuli = np.linspace(lowest, levels[-1], _CURVE_POINTS)
        curve, lower_edge, upper_edge = curves.band(index, stimuli, self._z)
        return [
            {"condition": label, "stimulus": stimulus, "fitted": fitted, "low": low, "high": high}
            for stimulus, fitted, low, high in zip(stimuli, curve, lower_edge, upper_edge, strict=True)
        ]

    def _proportion_rows(self, shown: list[Counts]) -> list[Row]:
        rows = []
        for label, counts in zip(self.trials.design.conditions, shown, strict=True):
            if counts.levels.size:
                rows += [{"condition": label} | row for row in counts.pooled().proportions()]
        return rows

    def _caution(self, counts: Counts, curve: list[Row]) -> NoteKind | None:
        """Give any reason to doubt a fitted SD. `curve` is what `_curve_rows` gives."""
        if counts.separated:
            return notes.SEPARATED
        starts_high = curve[0]["fitted"] > _CLEARLY_BELOW_HALF
        ends_low = curve[-1]["fitted"] < _CLEARLY_ABOVE_HALF
        if isinstance(counts, Scores):  # whose curve always starts at a half
            return notes.NEAR_CHANCE if ends_low else None
        return notes.ONE_SIDED if starts_high or ends_low else None

    def _sigmas_by_size(self, condition: int, cell: Ints, lapse_bias: float) -> list[AtSize]:
        """Measure a combination's SD at each size of conflict that holds a curve.

        One lapse rate is fitted to all the sizes and then held, so that its error cannot look like growth.
        """
        conflict = self.trials.conflict[cell]
        sizes = []
        counts = []
        for size in np.unique(conflict).tolist():
            at_size = self._counts(condition, cell[conflict == size])
            try:
                at_size.pooled().require_rising()
            except UnusableError:
                continue  # this size gets no row, and the others stand
            sizes.append(size)
            counts.append(at_size)
        if not sizes:
            return []

        lapse = self._fixed_lapse
        try:
            if lapse is None:
                lapse = Curves(counts, None, self.intervals, lapse_bias=lapse_bias).lapse
            curves = Curves(counts, lapse, self.intervals, lapse_bias=lapse_bias, dispersion=self._dispersion(cell))
        except UnusableError:
            return []

        estimates = []
        for index, size in enumerate(sizes):
            n_trials = round(counts[index].trials.sum())
            sigma = curves.reliability[index] ** -0.5
            bias, variance = curves.log_sigma_moments(index)
            estimates.append(AtSize(size, n_trials, sigma, bias, variance))
        return estimates

    def _weights(self, condition: int, rows: Ints, lapse: float | None, lapse_bias: float) -> ObservedWeights | None:
        """Regress a combined condition's choices on the cues' values. The lapse rate is fitted too if it is None."""
        cues = self.trials.cue_values(condition, rows)[..., 0]  # [row, cue]

        # Rows with the same cue values and the same constant error are added up, and the first stands for them all.
        keys = np.column_stack([cues, self.trials.bias_group[rows]])
        _, first, unique_row = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        trials = np.bincount(unique_row.ravel(), self.trials.counts[rows]).astype(float)
        successes = np.bincount(unique_row.ravel(), self.successes[rows]).astype(float)
        first_rows = rows[first]

        def make_model(design: Floats, counts: Floats) -> Probits:
            model = Probits.single(design, counts, lapse)
            return replace(model, lapse_bias=lapse_bias, dispersion=self._dispersion(rows))

        conflict_trials = ConflictTrials(
            base=cues[first, -1],
            offsets=self.trials.offsets(condition, first_rows)[..., 0],
            constants=indicators(self.trials.bias_group[first_rows]),
            conflict=self.trials.conflict[first_rows],
            counts=trials,
            regress=partial(probit_regression, trials, successes, _mean_stimulus(cues[first]), make_model),
            known_gain=0.0,
        )
        within_limit = self.trials.for_weights(rows)[first]
        return conflict_trials.weights(self.protocol.alpha, self.trials.sizes, within_limit)

    def _summation_tests(self, observer: Observer, shown: list[Counts]) -> dict[int, Row]:
        """Test each combination whose conditions could all be measured against probability summation."""
        usable = self.trials.design.without(observer.problems)
        columns = {}
        for combined, cues in zip(usable.combined.tolist(), usable.cues, strict=True):
            lapse = observer.details[combined]["lapse"]
            columns[combined] = summation_test(
                observer.measurement, combined, cues, shown[combined], lapse, self.intervals, self.protocol.alpha
            )
        return columns


def _restore_positive_response(details: list[Row], proportions: list[Row], curves: list[Row]) -> None:
    """Turn probabilities of the negative response into those of the user's positive one, in place."""
    for row in details:
        if "lapse_bias" in row:
            row["lapse_bias"] = 1 - row["lapse_bias"]
    for row in proportions:
        row["proportion"] = 1 - row["proportion"]
    for row in curves:
        row |= {"fitted": 1 - row["fitted"], "low": 1 - row["high"], "high": 1 - row["low"]}


def _mean_stimulus(cues: Floats) -> Floats:
    """Give the mean of `cues`, [row, cue], rounded so that means that differ only by rounding errors make one level."""
    magnitude = np.abs(cues).max()
    return np.round(cues.mean(axis=1) / magnitude, 9) * magnitude
