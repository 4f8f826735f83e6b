"""One observer's trials, as the kernel takes them.

Trials that share a task, a condition, a reported cue and a group are of one kind. Within a kind, a cell is one setting,
or all the answers to one pair of stimuli. The "first" cue is always the one that is reported.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS

_CLEAR_TREND = 3.5  # standard errors


class Kind(NamedTuple):
    """A kind of trial. Each field is a whole number, or an array of them for several kinds or trials.

    Where one cue is shown alone, the second sigma and the second cue repeat the first.
    """

    task: Any  # an index into `TASKS`
    n_cues: Any
    condition: Any  # an index into the design's conditions
    first_sigma: Any  # an index into the single-cue conditions, whose sigmas are the first parameters
    second_sigma: Any
    first_cue: Any  # 0 or 1
    second_cue: Any
    group: Any = 0  # of trials that share their levels of the columns that parameters differ by


class ObserverCells(NamedTuple):
    """An observer's cells, sorted by kind."""

    kinds: Ints  # [kind, field of Kind]
    kind: Ints  # each cell's row of `kinds`
    stimuli: Floats  # [3, cell]: the first cue's value, the second cue's, and the setting (0 in other tasks)
    counts: Floats  # [2, cell]: the positive answers and the others. A setting counts as one positive
    guesses: Floats  # the ends of the range over which a lapse scatters settings

    @classmethod
    def of(cls, kinds: Ints, stimuli: Floats, counts: Floats, period: float | None) -> Self:
        """Sort and merge trials into cells, so that the trials' own order changes nothing.

        `kinds` is [trial, field of Kind], `stimuli` is [3, trial] and `counts` is [2, trial].
        """
        kinds, kind_of_trial = np.unique(kinds, axis=0, return_inverse=True)
        trials = np.vstack([kind_of_trial.ravel(), stimuli + 0.0]).T  # adding zero turns −0.0 into 0.0
        unique_rows, row_of_trial = np.unique(trials, axis=0, return_inverse=True)
        kind = unique_rows[:, 0].astype(np.intp)
        stimuli_by_row = unique_rows[:, 1:]
        merged_counts = np.array([np.bincount(row_of_trial.ravel(), own) for own in counts], float)

        # Equal settings were merged too, but each needs a cell of its own.
        is_setting = Kind(*kinds.T).task[kind] == SETTINGS
        n_cells = np.where(is_setting, merged_counts[0], 1).astype(int)
        merged_counts[0, is_setting] = 1
        return cls(
            kinds=kinds,
            kind=kind.repeat(n_cells),
            stimuli=np.ascontiguousarray(stimuli_by_row.repeat(n_cells, axis=0).T),
            counts=merged_counts.repeat(n_cells, axis=1),
            guesses=_range_of_guesses(stimuli_by_row[is_setting], period),
        )

    def places_of(self, kinds: Ints, stimuli: Floats) -> Ints:
        """Give the cell of each trial that these were made from."""
        trials = np.column_stack([kinds, stimuli.T + 0.0])
        order = np.lexsort(trials.T[::-1])  # as the cells are sorted
        is_new = np.append(True, np.diff(trials[order], axis=0).any(axis=1))
        has_own_cell = is_new | (Kind(*kinds.T).task[order] == SETTINGS)
        return (has_own_cell.cumsum() - 1)[np.argsort(order)]

    @property
    def kind_columns(self) -> Kind:
        """The columns of `kinds` by name, each with a value for each kind."""
        return Kind(*self.kinds.T)

    @property
    def task(self) -> Ints:
        """Each cell's task."""
        return self.kind_columns.task[self.kind]

    @property
    def is_combined(self) -> Bools:
        """Whether each cell showed both cues."""
        return self.kind_columns.n_cues[self.kind] == 2

    @property
    def first_stimulus(self) -> Floats:
        return self.stimuli[0]

    @property
    def second_stimulus(self) -> Floats:
        return self.stimuli[1]

    @property
    def setting(self) -> Floats:
        return self.stimuli[2]

    @property
    def conflict(self) -> Floats:
        """How far the other cue lay from the one reported."""
        return self.second_stimulus - self.first_stimulus

    @property
    def n_trials(self) -> int:
        return int(self.counts.sum())

    def runs_backwards(self, task: int) -> bool:
        """Say whether a task's answers are coded the other way round, which every model would fit as guessing.

        Positive choices should grow more common as the stimuli rise, and answers of "same" as the conflict shrinks.
        """
        in_task = self.task == task
        if not in_task.any():
            return False
        if task == CHOICES:
            predictor = (self.first_stimulus + self.second_stimulus)[in_task]
        else:
            predictor = -np.abs(self.conflict)[in_task]
        n_positive = self.counts[0, in_task]
        n_answers = self.counts[:, in_task].sum(axis=0)

        centred = predictor - np.average(predictor, weights=n_answers)
        trend = centred @ n_positive
        standard_error = np.sqrt(n_answers @ centred**2 / 4)  # were each answer a coin toss
        rounding_error = (1e-9 * np.abs(centred)) @ n_answers
        return bool(trend < -_CLEAR_TREND * standard_error - rounding_error)

    def thinned(self, most: int) -> Self:
        """Keep every answer, and up to `most` evenly spread settings of each kind."""
        kept_by_kind = []
        for kind, cells in self.by_kind():
            stride = ceil((cells.stop - cells.start) / most) if kind.task == SETTINGS else 1
            kept_by_kind.append(np.arange(cells.start, cells.stop, stride))
        kept = np.concatenate(kept_by_kind)
        stimuli = np.ascontiguousarray(self.stimuli[:, kept])
        return self._replace(kind=self.kind[kept], stimuli=stimuli, counts=self.counts[:, kept])

    def by_kind(self) -> Iterator[tuple[Kind, slice]]:
        """Give each kind, with the range of its cells."""
        edges = np.searchsorted(self.kind, np.arange(len(self.kinds) + 1)).tolist()
        for index, fields in enumerate(self.kinds.tolist()):
            yield Kind(*fields), slice(edges[index], edges[index + 1])


def _range_of_guesses(stimuli_and_settings: Floats, period: float | None) -> Floats:
    """A lapse is a setting anywhere on the circle, or anywhere in the range of the stimuli and settings."""
    if period:
        return np.array([0, period], float)
    if not stimuli_and_settings.size:
        return np.array([0.0, 1.0])
    return np.array([stimuli_and_settings.min(), stimuli_and_settings.max()], float)
