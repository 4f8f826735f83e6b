"""From a user's table to each observer's cells."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise._table import TrialTable
from cuewise.cues._experiment.design import cue_name
from cuewise.cues._experiment.trials import CueTrials, wrap
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, TASKS, UNITY


class Answers(NamedTuple):
    """The options that say how to read responses. Each may map tasks to their own values."""

    response: Any
    positive: Any
    missed: Any
    n_trials: Any


class ModelTrials:
    """`cues` are the two cues' names, and `sigmas` the single-cue conditions, each of which has its own noise."""

    def __init__(
        self, rows: CueTrials, task: Hashable, answers: Answers, target: Any, reported: Any, period: float | None
    ) -> None:
        self.rows, self.period = rows, period
        cue_of_key = self._name_cues(target)
        self.task = self._read_tasks(task)
        self.responses = self._read_responses(answers)
        rows.read_values("target", target, period=period)
        self._lay_out(cue_of_key, reported)
        self.tasks = [name for index, name in enumerate(TASKS) if (self.task[rows.kept] == index).any()]
        if not (self.stimuli[0] != self.stimuli[1])[rows.kept].any():
            raise OptionError(
                "No usable trial has a conflict between its cues, and without one the models cannot be told apart. ",
                *("Check that ", named("target"), " gives each cue its own column. For cues that always agree, use "),
                "the analysis of settings or of choices.",
            )
        self._check_stimuli()

    def _name_cues(self, target: Any) -> dict[Any, int]:
        if not isinstance(target, Mapping) or len(columns := list(dict.fromkeys(map(str, target.values())))) < 2:
            raise OptionError(
                named("target"),
                " must give each of two cues its own column, as in ",
                Option("target", {"A": "sound", "V": "light"}),
                ". Without a conflict between them the models cannot be told apart.",
            )
        if len(columns) > 2:
            raise OptionError(
                *(named("target"), f" names {len(columns)} cues, and these models are of two cues. "),
                "Keep the trials of one pair, and compare each pair by itself.",
            )
        cue_of_key = {key: columns.index(str(column)) for key, column in target.items()}
        self.cues = [next(key for key, own in cue_of_key.items() if own == cue) for cue in range(2)]
        return cue_of_key

    def _coded(self, kind: str, value: Hashable, known: dict[Any, int], needed: Any) -> Ints:
        """Read an option that is one of the `known` names or a column of them. Blank is −1."""
        table = self.rows.table
        if isinstance(value, Hashable) and value in known and not self._is_column_of(value, known):
            return np.full(len(table), known[value])
        if not isinstance(value, Hashable) or value not in table.columns:
            raise _table.unknown(kind, value, known, ", nor a column of that name")
        codes, labels = _table.labels(table, value, quiet=True)
        spellings = {str(name).casefold(): code for name, code in known.items()}
        found = [known.get(label, spellings.get(str(label).strip().casefold(), -2)) for label in labels]
        coded = np.array([*found, -1])[codes]
        if (wrong := (coded == -2) & needed).any():
            raise _table.unknown(kind, labels[codes[wrong][0]], known, f", which column {value!r} holds")
        return coded

    def _is_column_of(self, name: Hashable, known: dict[Any, int]) -> bool:
        return name in self.rows.table.columns and bool(self.rows.table[name].isin(list(known)).all(axis=None))

    def _read_tasks(self, task: Hashable) -> Ints:
        found = self._coded("task", task, {name: index for index, name in enumerate(TASKS)}, self.rows.kept)
        self.rows.exclude(found < 0, "blank task")
        return found

    def _read_responses(self, answers: Answers) -> Floats:
        responses = np.zeros(len(self.task))
        for index, task in enumerate(TASKS):
            if not (own := self.task == index).any():
                continue
            response, positive, missed, n_trials = (
                value.get(task, default) if isinstance(value, Mapping) else value
                for value, default in zip(answers, (None, None, (), None), strict=True)
            )
            part = TrialTable(self.rows.table[own])
            if index == SETTINGS and n_trials is not None and own.all():
                raise OptionError(named("n_trials"), " is for counts of answers. Settings need a row each.")
            if index == SETTINGS:
                responses[own] = part.read_numbers(response, missed)
                part.require_safe_scale("The response", responses[own])
            else:
                if index == UNITY and positive is None and n_trials is None:
                    labels = _table.labels(part.table, response, quiet=True)[1]
                    positive = next((label for label in labels if str(label).casefold() == "same"), None)
                responses[own] = part.read_response(
                    response, positive=positive, missed=missed, n_trials=n_trials
                ).successes
            self.rows.adopt(part, own)
        return responses

    def _lay_out(self, cue_of_key: dict[Any, int], reported: Any) -> None:
        rows, design = self.rows, self.rows.design
        members = design.members()
        self.sigmas = [label for label in design.conditions if label not in members]
        is_combined = np.isin(rows.condition, design.combined)
        rows.exclude(~is_combined & (self.task == UNITY), "one cue in a same/different trial")
        is_asked = is_combined & (self.task != UNITY)
        asked = np.zeros(is_asked.size, int)
        if reported is not None:
            asked = np.where(is_asked, self._coded("cue", reported, cue_of_key, is_asked & rows.kept), 0)
            rows.exclude(asked < 0, "blank reported")
        self.reported = [self.cues[cue] for cue in np.unique(asked[is_asked & rows.kept])]

        self.kinds, self.stimuli = np.zeros((asked.size, 7), np.intp), np.zeros((3, asked.size))
        for index, label in enumerate(design.conditions):
            parts = members.get(label, (label,))
            cues = np.array([cue_of_key[cue_name(part, cue_of_key)] for part in parts])
            if len(set(cues)) < len(parts):
                raise ValueError(
                    f"{label!r} combines {_table.listing(parts)}, and these models need two cues, one of each."
                )
            own = np.flatnonzero(rows.kept & (rows.condition == index))
            first = (cues[0] != asked[own]) * (len(parts) - 1)
            order = np.column_stack([first, len(parts) - 1 - first])
            sigmas = np.array([self.sigmas.index(part) for part in parts])
            self.kinds[own] = np.column_stack(
                [self.task[own], np.tile([len(parts), index], (own.size, 1)), sigmas[order], cues[order]]
            )
            values = np.take_along_axis(rows.cue_values(index, own)[..., 0], order, axis=1)
            self.stimuli[:2, own] = values.T
        self.stimuli[2] = np.where(self.task == SETTINGS, self.responses, 0)
        if self.period:
            first = wrap(self.stimuli[0], self.period)
            self.stimuli = first + wrap(self.stimuli - self.stimuli[0], self.period)
            self.stimuli[2, self.task != SETTINGS] = 0

    def _check_stimuli(self) -> None:
        shown = self.stimuli[:2, self.rows.kept & (self.task == CHOICES)]
        fix = "Subtract the standard from each column in ", named("target"), "."
        if shown.size and not shown.min() < 0 < shown.max():
            raise OptionError("A choice is the sign of the estimate, but the stimuli lie on one side of zero. ", *fix)
        of_cue = self.kinds[self.rows.kept & (self.task == CHOICES), -2:].T
        for index, cue in enumerate(self.cues):
            if (own := shown[of_cue == index]).size and (own.min() > 0 or own.max() < 0):
                warn(
                    f"A choice is the sign of the estimate, but {label_text(cue)} is always on one side of zero. ", *fix
                )

    def step(self) -> float:
        """Give the step in which settings were recorded, and warn if it hides the observers' noise."""
        kept = self.rows.kept & (self.task == SETTINGS)
        if not kept.any() or not (step := _table.step_of(self.responses[kept])):
            return 0.0
        errors = pd.Series((self.stimuli[2] - self.stimuli[0])[kept])
        if step > 1.5 * errors.groupby(self.rows.condition[kept]).std().min():
            warn(
                f"The settings come in steps of {step:g}, which is coarse beside their scatter. The models are of "
                "continuous settings, so the sigmas are biased and close comparisons unreliable. Report that, or "
                "recode the responses as choices."
            )
        return step

    def scale(self) -> float:
        """Give the size of the stimuli's range, from which default bounds and starting values follow."""
        if self.period:
            return self.period / 2
        kept = self.rows.kept
        errors = (self.stimuli[2] - self.stimuli[0])[kept & (self.task == SETTINGS)]
        scatter = 3 * np.ptp(np.quantile(errors, [0.25, 0.75])) if errors.size else 0
        return float(max(np.ptp(self.stimuli[:2, kept]), scatter))

    def ends(self) -> tuple[float, float]:
        shown = self.stimuli[:2, self.rows.kept]
        return float(shown.min()), float(shown.max())

    def by_observer(self) -> list[ObserverCells | None]:
        rows = self.rows
        successes = np.where(self.task == SETTINGS, 1, self.responses)
        counts = np.array([successes, rows.counts - successes])
        return [
            ObserverCells.of(self.kinds[own], self.stimuli[:, own], counts[:, own], self.period) if own.size else None
            for own in rows.rows_by_observer(rows.kept)
        ]
