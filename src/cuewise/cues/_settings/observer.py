"""The steps in measuring an observer that are the same for settings on a line and for points.

Throughout, `cells` holds the observer's rows in each condition, and a condition is given by its place in the design.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cuewise import _table
from cuewise._analysis.fitting import Unit
from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core.errors import UnusableError
from cuewise._core.progress import Progress, Verbose
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.growth import AtSize, Growth, growth
from cuewise.cues._experiment.trials import WILD, CueTrials
from cuewise.cues._result import notes
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._settings.bias import Layout
from cuewise.cues._settings.cloud import Cloud
from cuewise.cues._settings.guesses import Attention, attention_of
from cuewise.cues._settings.points import ResidualPoints
from cuewise.cues._settings.scatter import MIN_TRIALS, Method, Scatter, require_enough
from cuewise.cues._settings.unrounding import Unrounded
from cuewise.cues._verdicts.inference import Protocol

_MOST_WILD_LISTED = 5

_Residuals = TypeVar("_Residuals", Scatter, ResidualPoints)
_Measured = TypeVar("_Measured")


class SigmaEstimate(NamedTuple):
    """An SD, with the bias and the variance of its logarithm."""

    sigma: float
    log_bias: float
    log_variance: float


class ObserverNotes:
    """The notes that gather while one observer is measured."""

    def __init__(self) -> None:
        self.cautions: dict[int, list[Note]] = defaultdict(list)  # on each condition's SD
        self.asides: list[Note] = []  # on anything else


class Measured(NamedTuple):
    """One observer's conditions, before any test."""

    cells: list[Ints]
    attention: dict[int, Attention]
    residuals: list[Any]  # each condition's `Scatter` or `ResidualPoints`, or None if it cannot be measured
    problems: dict[int, str]  # why it cannot


class SettingsAnalysis(ABC):
    """What stays the same from one observer to the next. `recorded` has the settings, as [row, axis]."""

    def __init__(
        self, trials: CueTrials, recorded: Floats, unrounded: Unrounded, method: Method, protocol: Protocol
    ) -> None:
        self.trials = trials
        self.recorded = recorded  # for the weights, which rounding does not bias, and for the user to recognise
        self.unrounded = unrounded
        self.settings = unrounded.settings  # for the SDs
        self.method = method
        self.protocol = protocol

    def measure_everyone(self, observers: list[Unit], verbose: Verbose) -> list[Unit]:
        """Give the units that `describe` takes, in place of those that hold each observer's `cells`."""
        units = []
        with single_threaded_blas(), Progress(len(observers), "Settings", verbose) as progress:
            for unit in observers:
                units.append(unit._replace(data=self._measure(unit.data, self._attention(unit.data))))
                progress.update(1)
        return units

    @abstractmethod
    def describe(self, measured: Measured, seed: np.random.SeedSequence) -> Observer:
        """Add one observer's null, their weights, and all else that the tables need."""

    @abstractmethod
    def _residuals(self, attention: dict[int, Attention], condition: int, rows: Ints) -> Scatter | ResidualPoints:
        """Measure the settings in these rows about their bias."""

    @abstractmethod
    def _cloud(self, condition: int, rows: Ints) -> Cloud:
        """Give the settings in these rows, and their residuals about a bias that guesses cannot drag."""

    def _measure(self, cells: list[Ints], attention: dict[int, Attention]) -> Measured:
        return Measured(cells, attention, *self._measure_conditions(partial(self._residuals, attention), cells))

    def _attention(self, cells: list[Ints]) -> dict[int, Attention]:
        """Say how each condition's attentive settings are told from guesses, if the observer makes any."""
        if not self.method.trimming.sets_wild_aside:
            return {}
        found, _ = self._measure_conditions(self._cloud, cells)
        clouds = {condition: cloud for condition, cloud in enumerate(found) if cloud is not None}
        if not clouds:
            return {}
        is_single_cue = ~np.isin(list(clouds), self.trials.design.combined)
        return dict(zip(clouds, attention_of(list(clouds.values()), is_single_cue), strict=False))

    def _without_guesses(
        self,
        measure: Callable[..., _Residuals],
        attention: dict[int, Attention],
        condition: int,
        rows: Ints,
        *,
        is_one_size: bool = False,
    ) -> _Residuals:
        """Call `measure` with the guesses marked, and allow for the doubt about which they are, and for any rounding.

        Where sizes of conflict are compared, no setting may stray by its conflict. The large ones would then keep more
        guesses, which would mimic growth.
        """
        require_enough(rows.size)
        information = self.unrounded.information(rows)
        own = attention.get(condition)
        if own is None:
            found = measure()
        else:
            cloud = self._cloud(condition, rows) if is_one_size else own.cloud
            allowance = 0.0 if is_one_size else self._layout(condition, rows).allowance()
            found = measure(is_guess=own.guesses(cloud, allowance))
            information *= own.information
        fewest = MIN_TRIALS + self.settings.shape[1] - 1
        return replace(found, n_free=max(round(information * found.n_free), fewest))

    def _attentive(self, attention: dict[int, Attention], condition: int, rows: Ints) -> Ints:
        """Give those of the rows that are no guesses. Guesses ignore the cues, and so pull the weights toward equal."""
        if condition not in attention:
            return rows
        allowance = self._layout(condition, rows).allowance()
        return rows[~attention[condition].guesses(self._cloud(condition, rows), allowance)]

    def _layout(self, condition: int, rows: Ints) -> Layout:
        offsets = self.trials.offsets(condition, rows).reshape(rows.size, -1)
        return Layout(offsets, self.trials.bias_group[rows])

    def _measure_conditions(
        self, measure: Callable[[int, Ints], _Measured], cells: list[Ints]
    ) -> tuple[list[_Measured | None], dict[int, str]]:
        """Call `measure` on each condition and the rows that measure its SD.

        Give what it finds, with None for a condition that cannot be measured, and the reason for each such condition.
        """
        measured: list[_Measured | None] = [None] * len(cells)
        problems = {}
        for condition, cell in enumerate(cells):
            rows = self.trials.for_sigma(cell)
            try:
                self.trials.require_trials(rows, cell)
                measured[condition] = measure(condition, rows)
            except UnusableError as problem:
                problems[condition] = str(problem)
        return measured, problems

    def _growth_with_conflict(
        self, measure: Callable[[int, Ints], SigmaEstimate], cells: list[Ints]
    ) -> dict[int, Growth]:
        """Call `measure` on each combination and its rows at each size of conflict, and test whether the SD grows."""
        by_condition = {}
        for condition in self.trials.design.combined.tolist():
            cell = cells[condition]
            conflict = self.trials.conflict[cell]
            if not conflict.any():
                continue
            estimates = []
            for size in np.unique(conflict).tolist():
                rows = cell[conflict == size]
                try:
                    found = measure(condition, rows)
                except UnusableError:
                    continue  # this size gets no row, and the others stand
                estimates.append(AtSize(size, rows.size, found.sigma, found.log_bias, found.log_variance))
            if estimates:
                by_condition[condition] = growth(estimates, self.trials.sizes, self.protocol.alpha)
        return by_condition

    def _count_trials(
        self, cells: list[Ints], measured: Sequence[Scatter | ResidualPoints | None], observer_notes: ObserverNotes
    ) -> tuple[list[Row], list[Row]]:
        """Give each condition's counts for the table of conditions, and the rows of the table of exclusions.

        Rounding and wild settings are also added to `observer_notes`.
        """
        details = []
        exclusions = []
        for condition, (cell, found) in enumerate(zip(cells, measured, strict=True)):
            rows = self.trials.for_sigma(cell)
            n_trials = rows.size
            if found is None:
                details.append({"n": n_trials, "n_trimmed": 0, "slope": math.nan})
                continue
            if self.unrounded.widths[rows].any():
                observer_notes.cautions[condition].append(notes.CORRECTED_FOR_STEPS.note())
            if found.wild.size:
                observer_notes.cautions[condition].append(notes.HAS_WILD_SETTINGS.note(fate=self._fate_of_wild))
                observer_notes.asides.append(self._note_listing_wild(condition, rows[found.wild]))

            n_wild = len(found.wild) if self.method.trimming.sets_wild_aside else 0
            n_trials -= n_wild
            details.append({"n": n_trials, "n_trimmed": found.n_trimmed, "slope": math.nan})
            n_left_out = {
                WILD: n_wild,
                "trimmed as outliers": found.n_trimmed,
                "alone at their target": n_trials - len(found.residuals),
            }
            label = self.trials.design.conditions[condition]
            exclusions += [{"condition": label, "reason": reason, "n": n} for reason, n in n_left_out.items() if n]
        return details, exclusions

    def _usable_for_weights(self, condition: int, rows: Ints, errors: Floats, observer_notes: ObserverNotes) -> Bools:
        """Mark the rows that the regression for the weights may use, from their `errors`, [row, axis].

        Following either cue alone is never wild, so a setting may stray by the whole conflict. Wild settings that
        `_count_trials` has not seen, because they measure no SD, are added to `observer_notes`.
        """
        conflict = self.trials.conflict[rows]
        is_wild = np.any([_table.wild(on_axis, allowance=conflict) for on_axis in errors.T], axis=0)
        not_yet_listed = rows[is_wild & ~self.trials.measures_sigma[rows]]
        if not_yet_listed.size:
            observer_notes.asides.append(self._note_listing_wild(condition, not_yet_listed))
        if self.method.trimming.sets_wild_aside:
            return ~is_wild
        return np.ones(rows.size, bool)

    @property
    def _fate_of_wild(self) -> str:
        return "were left out" if self.method.trimming.sets_wild_aside else "were kept, and distort the results"

    def _note_listing_wild(self, condition: int, rows: Ints) -> Note:
        values = [tuple(point) if len(point) > 1 else point[0] for point in self.recorded[rows].tolist()]
        listing = _table.listing(values, _MOST_WILD_LISTED)
        note = notes.WILD_SETTINGS_LISTED.note(values=listing, fate=self._fate_of_wild)
        return note.at(condition=self.trials.design.conditions[condition])
