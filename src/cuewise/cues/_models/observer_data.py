"""One observer's trials, in the forms that the built-in models and the user's own take."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np

from cuewise._core.circles import wrap
from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.adequacy import Guessing, Responses, guessing
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.own_trials import OwnTrials
from cuewise.cues._models.fitting.strategies import SETTINGS


class ObserverData(NamedTuple):
    cells: ObserverCells | None  # if the cues are known
    own: OwnTrials | None = None  # if any model is the user's
    cell_of_trial: Ints | None = None  # if there are both
    period: float = 0.0
    has_buttons: bool = False
    stimuli: tuple[Hashable, ...] = ()  # without cells, the columns that the user's functions read

    @property
    def n_trials(self) -> int:
        return int(sum(task.n.sum() for task in self.responses()))

    def responses(self) -> list[Responses]:
        if self.cells is None:
            assert self.own is not None
            by_task = self.own.by_task()
            return [Responses(self.own.responses[rows], np.ones(rows.size), bool(own.codes)) for own, rows in by_task]
        found = []
        for task in np.unique(self.cells.task):
            counts = self.cells.counts[:, self.cells.task == task]
            if task == SETTINGS:
                found.append(Responses(self.cells.setting[self.cells.task == task], counts[0], self.has_buttons))
            else:
                found.append(Responses(np.array([1.0, 0.0]), counts.sum(axis=1), is_discrete=True))
        return found

    def guessing(self) -> Guessing:
        return guessing(self.responses(), self.period)

    def with_responses(self, responses: Floats) -> Self:
        """Give the same trials with other responses, one for each row of `own`."""
        own, cells = self.own, self.cells
        assert own is not None
        if cells is None:
            return self._replace(own=own.with_responses(responses))

        is_setting = cells.task[self.cell_of_trial] == SETTINGS
        kinds, stimuli = cells.kinds[cells.kind[self.cell_of_trial]], cells.stimuli[:, self.cell_of_trial]
        stimuli[2] = np.where(is_setting, responses, 0)
        if self.period and is_setting.any():
            stimuli[2] = np.where(is_setting, stimuli[0] + wrap(responses - stimuli[0], self.period), 0)
            lowest = own.responses[is_setting].min()
            responses = np.where(is_setting, lowest + (responses - lowest) % self.period, responses)
        n_positive = np.where(is_setting, 1, responses)
        new_cells = ObserverCells.of(kinds, stimuli, np.array([n_positive, 1 - n_positive]), self.period)
        places = new_cells.places_of(kinds, stimuli)
        return self._replace(cells=new_cells, own=own.with_responses(responses), cell_of_trial=places)
