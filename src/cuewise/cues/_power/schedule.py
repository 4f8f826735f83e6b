"""The trials that every simulated observer is shown, and the table that holds their responses."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise.cues._power.population import Population, split_conflicts


def number_list(name: str, values: ArrayLike) -> Floats:
    """Check an option that is one finite number or a list of them."""
    array = np.atleast_1d(_table.finite(name, values))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a number or a list of numbers.")
    return array


class ConditionTrials(NamedTuple):
    name: Hashable  # the condition's label in the table
    levels: Floats  # [trial]
    cue_values: Floats  # [trial, cue]
    biases: Floats  # [trial]
    session: Ints  # [trial], from 0

    def shifts_and_stretches(
        self, shared_shifts: Floats, stretch_sd: float, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Give each trial its constant error with its session's shift, and draw the factor on its noise."""
        stretches = np.exp(rng.normal(0, stretch_sd, shared_shifts.size)) if stretch_sd else np.ones(shared_shifts.size)
        return self.biases + shared_shifts[self.session], stretches[self.session]


class Schedule:
    """Each condition has `n_trials` that take the `levels` in turn, and a combined one has that many at each conflict.

    Those trials are split in order into a session for each of the `biases`. The table calls the levels `column`.
    """

    def __init__(
        self,
        population: Population,
        column: str,
        levels: Floats,
        conflicts: ArrayLike,
        biases: ArrayLike,
        n_trials: int,
        n_observers: int,
        n_sessions: int = 1,
    ) -> None:
        design = population.design
        self._column = column
        self._levels = levels
        self._biases = number_list("biases", biases)
        if checks.whole("n_sessions", n_sessions, high=10**4) > 1:
            if self._biases.size not in (1, n_sessions):
                raise OptionError(
                    named("biases"), " must be one number, or one for each of the ", named("n_sessions"), "."
                )
            self._biases = np.resize(self._biases, n_sessions)
        self._conflicts = number_list("conflicts", conflicts)
        self._n_observers = checks.whole("n_observers", n_observers)
        self._n_trials = checks.whole("n_trials", n_trials)
        self._asks_about_cues = population.binding is not None
        most_rows = self._n_trials * n_observers * len(design.conditions) * self._conflicts.size
        checks.fits_in_memory("The table", most_rows * (30 + len(design.conditions)), "Simulate fewer trials.")

        members = design.members()
        self.conditions: list[ConditionTrials] = []
        tables = []
        for label in design.conditions:
            trials, table = self._lay_out(label, members.get(label, [label]))
            self.conditions.append(trials)
            tables.append(table)
        self._one_observer = pd.concat(tables, ignore_index=True)

    def _lay_out(self, label: Any, cues: Sequence[Hashable]) -> tuple[ConditionTrials, pd.DataFrame]:
        """Give one condition's trials, as arrays to simulate from and as rows of the table."""
        n_trials = self._n_trials
        is_combined = len(cues) > 1
        conflicts = self._conflicts if is_combined else np.zeros(1)
        levels = np.tile(np.resize(self._levels, n_trials), conflicts.size)
        cue_values = split_conflicts(levels, np.repeat(conflicts, n_trials), len(cues))
        block = np.tile(np.arange(n_trials), conflicts.size)
        session = block * self._biases.size // n_trials

        has_reported_cue = self._asks_about_cues and is_combined
        name, reported = label if has_reported_cue else (label, None)
        columns: dict[str, Any] = {"block": block + 1, "condition": [name] * levels.size}
        if self._biases.size > 1:
            columns["session"] = session + 1
        if has_reported_cue:
            columns["reported"] = [reported] * levels.size
        columns[self._column] = levels
        if self._conflicts.any():
            for cue, values in zip(cues, cue_values.T, strict=True):
                columns[f"{self._column}_{label_text(cue)}"] = values
        return ConditionTrials(name, levels, cue_values, self._biases[session], session), pd.DataFrame(columns)

    def draw_shifts(self, shift_sd: float, rng: np.random.Generator) -> Floats:
        """Draw one observer's further constant error in each session."""
        return rng.normal(0, shift_sd, self._biases.size) if shift_sd else np.zeros(self._biases.size)

    def table(self, responses: list[Any]) -> pd.DataFrame:
        """Give everyone's trials. `responses` has a [trial] or [trial, axis] for each observer and condition."""
        n_rows_each = len(self._one_observer)
        rows = np.tile(np.arange(n_rows_each), self._n_observers)
        table = self._one_observer.iloc[rows].reset_index(drop=True)
        observers = [f"sim{number + 1}" for number in range(self._n_observers)]
        table.insert(0, "observer", np.repeat(observers, n_rows_each))

        by_axis = np.concatenate(responses).reshape(len(table), -1).T
        names = ["response"] if len(by_axis) == 1 else ["response_x", "response_y", "response_z"]
        return table.assign(**dict(zip(names, by_axis, strict=False)))
