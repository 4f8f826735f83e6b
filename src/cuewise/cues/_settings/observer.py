"""One observer's settings, measured condition by condition."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from scipy.special import digamma, zeta

from cuewise import _table
from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Bools, Floats, Ints, Stream
from cuewise._table.trimming import gaussian_moments
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights, least_squares, unwrapped
from cuewise.cues._experiment.growth import AtSize, Growth, growth
from cuewise.cues._experiment.trials import WILD, CueTrials, indicators
from cuewise.cues._result import notes
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._settings import targets
from cuewise.cues._settings.bias import Layout, along_arc
from cuewise.cues._settings.null import measure_settings
from cuewise.cues._settings.scatter import Method, Scatter, scatter_about_bias
from cuewise.cues._verdicts.inference import Protocol

_NOTICEABLE_STEP = 0.25  # in SDs: a finer step adds under half a percent to a variance
_NO_SLOPE = (
    "its targets give no slope, so its SD cannot be compared with the slope-corrected ones "
    "(correct_slope=False compares them all uncorrected)"
)


class Doubts:
    """The notes that gather while one observer is measured."""

    def __init__(self) -> None:
        self.cautions: dict[int, list[Note]] = defaultdict(list)  # by condition
        self.asides: list[Note] = []


class SettingsAnalysis(ABC):
    """What stays the same from one observer to the next. `settings` is [row, axis]."""

    def __init__(self, trials: CueTrials, settings: Floats, method: Method, protocol: Protocol) -> None:
        self.trials, self.settings, self.method, self.protocol = trials, settings, method, protocol

    @abstractmethod
    def measure(self, cells: list[Ints], seed: np.random.SeedSequence) -> Observer:
        """Measure one observer, from their rows in each condition."""

    def _layout(self, condition: int, rows: Ints) -> Layout:
        return Layout(self.trials.offsets(condition, rows).reshape(rows.size, -1), self.trials.bias_group[rows])

    def _each(self, spread: Any, cells: list[Ints]) -> tuple[list[Any], dict[int, str]]:
        """Measure each condition by `spread`, or say why it cannot be."""
        found, problems = [None] * len(cells), {}
        for index, cell in enumerate(cells):
            try:
                self.trials.require_trials(rows := self.trials.for_sigma(cell), cell)
                found[index] = spread(index, rows)
            except UnusableError as problem:
                problems[index] = str(problem)
        return found, problems

    def _by_size(self, at_size: Any, cells: list[Ints]) -> dict[int, Growth]:
        """Measure each combination again at each of its sizes of conflict. `at_size` gives an SD and its moments."""
        found = defaultdict(list)
        for index in self.trials.design.combined.tolist():
            conflict = self.trials.conflict[cells[index]]
            for size in np.unique(conflict).tolist() if conflict.any() else ():
                rows = cells[index][conflict == size]
                try:
                    measured = at_size(index, rows)
                except UnusableError:
                    continue  # this size has no row, and the others stand
                found[index].append(AtSize(size, rows.size, *measured))
        return {index: growth(sizes, self.trials.sizes, self.protocol.alpha) for index, sizes in found.items()}

    def _count(self, cells: list[Ints], spreads: list[Any], doubts: Doubts) -> tuple[list[Row], list[Row]]:
        """Give each condition's columns of counts, and the rows of the trials that its spread leaves out."""
        details, exclusions = [], []
        for index, (cell, spread) in enumerate(zip(cells, spreads, strict=True)):
            row = {"n": self.trials.for_sigma(cell).size, "n_trimmed": 0, "slope": math.nan}
            details.append(row)
            if not spread:
                continue
            if len(spread.wild):
                doubts.cautions[index].append(notes.HAS_WILD_SETTINGS.note(fate=self._fate_of_wild))
                doubts.asides.append(self._wild_listed(index, spread.wild))
            n_wild = len(spread.wild) if self.method.trimming.sets_wild_aside else 0
            row["n"] -= n_wild
            row["n_trimmed"] = spread.n_trimmed
            n_alone = row["n"] - len(spread.residuals)
            dropped = {WILD: n_wild, "trimmed as outliers": spread.n_trimmed, "alone at their target": n_alone}
            condition = self.trials.design.conditions[index]
            exclusions += [{"condition": condition, "reason": reason, "n": n} for reason, n in dropped.items() if n]
        return details, exclusions

    @property
    def _fate_of_wild(self) -> str:
        return "were left out" if self.method.trimming.sets_wild_aside else "were kept, and distort the results"

    def _wild_listed(self, condition: int, values: Any) -> Note:
        note = notes.WILD_SETTINGS_LISTED.note(values=_table.listing(values, 5), fate=self._fate_of_wild)
        return note.at(condition=self.trials.design.conditions[condition])

    def _tame(self, condition: int, rows: Ints, errors: Floats, doubts: Doubts) -> Bools:
        """Mark the rows that a regression may use. Following either cue alone is never wild."""
        is_wild = np.any([_table.wild(axis, allowance=self.trials.conflict[rows]) for axis in errors.T], axis=0)
        not_yet_listed = rows[is_wild & ~self.trials.measures_sigma[rows]]
        if not_yet_listed.size:
            doubts.asides.append(self._wild_listed(condition, self.settings[not_yet_listed].ravel().tolist()))
        return ~(is_wild & self.method.trimming.sets_wild_aside)


class LineAnalysis(SettingsAnalysis):
    """Settings on a line or a circle."""

    def measure(self, cells: list[Ints], seed: np.random.SeedSequence) -> Observer:
        design, stream, doubts = self.trials.design, seeding.stream(seed), Doubts()
        scatters, problems = self._each(self._scatter, cells)
        step = self._step(np.concatenate(cells), scatters, doubts) * (not self.protocol.published)
        if step:
            scatters, problems = self._each(partial(self._scatter, step=step), cells)
        details, exclusions = self._count(cells, scatters, doubts)
        for index in design.order.tolist():
            if scatters[index]:
                self._add_details(details[index], scatters[index], stream)
                if scatters[index].rounding:
                    doubts.cautions[index].append(notes.CORRECTED_FOR_STEPS.note())
        rows = {
            "exclusions": exclusions,
            "targets": [
                {"condition": name} | row
                for name, scatter in zip(design.conditions, scatters, strict=True)
                for row in (targets.by_target(scatter) if scatter else ())
            ],
        }
        slopes = [1.0 if math.isnan(row["slope"]) else row["slope"] for row in details]
        by_size = self._by_size(lambda index, rows: self._at_size(index, rows, step, slopes[index]), cells)
        weights = {
            i: self._weights(i, cell, doubts) for i, cell in enumerate(cells) if self.trials.conflict[cell].any()
        }
        columns = targets.noise_growth(scatters, self.method.period)

        corrected = {i for i, scatter in enumerate(scatters) if scatter and not math.isnan(scatter.slope)}
        for combined, cues in zip(design.combined, design.cues, strict=True):
            compared = {int(i) for i in (combined, *cues) if scatters[i]}
            for index in compared - corrected if compared & corrected else ():
                scatters[index], problems[index] = None, _NO_SLOPE
        measurement = measure_settings(
            scatters,
            self.protocol.null_trimming(self.method.trimming),
            resample=not self.protocol.published,
            n_simulations=self.protocol.n_simulations,
            stream=stream,
            order=design.order,
        )
        return Observer(
            measurement,
            details,
            problems,
            weights,
            rows,
            by_size,
            columns,
            cautions=doubts.cautions,
            asides=doubts.asides,
        )

    def _scatter(self, condition: int, rows: Ints, step: float = 0.0, **changes: Any) -> Scatter:
        response, target, layout = self.settings[rows, 0], self.trials.place[rows, 0], self._layout(condition, rows)
        return scatter_about_bias(response, target, layout, self.method._replace(**changes), step)

    def _at_size(self, condition: int, rows: Ints, step: float, slope: float) -> tuple[float, float, float]:
        """One slope serves every size, so that its error cannot look like growth."""
        scatter = self._scatter(condition, rows, step, correct_slope=False)
        half = gaussian_moments(scatter.n_free, self.method.trimming.cutoff)[1] / 2
        return scatter.reliability**-0.5 / slope, (digamma(half) - math.log(half)) / 2, zeta(2, half) / 4

    def _step(self, rows: Ints, scatters: list[Scatter | None], doubts: Doubts) -> float:
        """Give the step in which the settings came, if it is coarse enough to matter."""
        settings = self.settings[rows, 0]
        step = _table.step_of(settings) or _table.step_of(settings - self.trials.place[rows, 0])
        variance = min((scatter.variance for scatter in scatters if scatter), default=0.0)
        if step and step**2 > variance - step**2 / 12:
            remedy = "That inflates it" if self.protocol.published else "The correction for that is then only rough"
            doubts.asides.append(notes.STEPS_EXCEED_SD.note(step=step, consequence=remedy))
        return step if step**2 > _NOTICEABLE_STEP**2 * variance else 0.0

    def _add_details(self, row: Row, scatter: Scatter, stream: Stream) -> None:
        row["slope"] = scatter.slope
        if self.protocol.published and not scatter.slope_error:
            variances = self.method.trimming.resampled(
                scatter.residuals, scatter.n_free, self.protocol.n_simulations, stream
            )
            with np.errstate(divide="ignore"):
                row["high"], row["low"] = 1 / self.protocol.interval(variances)

    def _weights(self, condition: int, rows: Ints, doubts: Doubts) -> ObservedWeights | None:
        cues, offsets = self.trials.cue_values(condition, rows)[..., 0], self.trials.offsets(condition, rows)[..., 0]
        response, period = self.settings[rows, 0] - cues[:, -1], self.method.period
        if period is not None:
            response = unwrapped(response, offsets, period)
        kept = self._tame(condition, rows, (response - offsets.sum(axis=1) / cues.shape[1])[:, None], doubts)
        rows, position = rows[kept], along_arc(cues[kept], period)
        return ConflictTrials(
            base=None if position is None else position[:, -1],
            offsets=offsets[kept],
            constants=indicators(self.trials.bias_group[rows]),
            conflict=self.trials.conflict[rows],
            counts=self.trials.counts[rows],
            regress=partial(least_squares, response[kept]),
            known_gain=1.0,
        ).weights(self.protocol.alpha, self.trials.sizes, self.trials.for_weights(rows))
