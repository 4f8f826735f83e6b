"""Settings that are a row of buttons, as the kernel of choices takes them.

A button is pressed when the estimate falls between the cutpoints on either side, which lie halfway to its neighbours.
So its chance is a difference between the chances of two choices: that the estimate is above each cutpoint.
"""

from typing import NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS

MOST_BUTTONS = 60
_ALWAYS, _NEVER = -2, -1  # the places of a chance of one and of zero, after the kernel's values


def cutpoints_of(buttons: tuple[float, ...]) -> Floats:
    return (np.array(buttons[1:]) + buttons[:-1]) / 2


class ButtonCells(NamedTuple):
    """A kind of setting has a group of the kernel for each cutpoint. Any other kind has one, as it is."""

    groups: Ints  # [group, 3], as the kernel takes them
    kind: Ints  # [group]
    cutpoint: Floats  # [group]
    stimuli: Floats  # [3, place]
    above_lower: Ints  # [cell]: the place of the chance that the estimate is above the cell's lower cutpoint
    above_upper: Ints

    @classmethod
    def of(cls, cells: ObserverCells, buttons: tuple[float, ...]) -> Self:
        cutpoints = cutpoints_of(buttons)
        above_lower, above_upper = np.full(cells.kind.size, _ALWAYS), np.full(cells.kind.size, _NEVER)
        groups, sources, stimuli = [], [], []
        end = 0
        for index, (kind, own) in enumerate(cells.by_kind()):
            places = np.arange(own.start, own.stop)
            if kind.task != SETTINGS:
                above_lower[places] = end + np.arange(places.size)
                end += places.size
                groups.append((kind.task, kind.n_cues, end))
                sources.append((index, 0.0))
                stimuli.append(cells.stimuli[:2, own])
                continue

            button = cutpoints.searchsorted(cells.setting[own])
            for number, cutpoint in enumerate(cutpoints):
                is_beside = (button == number) | (button == number + 1)
                if not is_beside.any():
                    continue
                beside, is_above = places[is_beside], button[is_beside] > number
                pairs, pair = np.unique(cells.stimuli[:2, beside], axis=1, return_inverse=True)
                above_lower[beside[is_above]] = end + pair.ravel()[is_above]
                above_upper[beside[~is_above]] = end + pair.ravel()[~is_above]
                end += pairs.shape[1]
                groups.append((CHOICES, kind.n_cues, end))
                sources.append((index, cutpoint))
                stimuli.append(pairs)

        kinds, own_cutpoints = map(np.array, zip(*sources, strict=True))
        with_settings = np.ascontiguousarray(np.vstack([np.hstack(stimuli), np.zeros(end)]))
        return cls(np.array(groups, np.intp), kinds, own_cutpoints, with_settings, above_lower, above_upper)

    def chances(self, above: Floats) -> Floats:
        """Turn the kernel's values, [..., place], into each cell's prediction."""
        constants = np.broadcast_to([1.0, 0.0], (*above.shape[:-1], 2))
        above = np.concatenate([above, constants], axis=-1)
        return np.maximum(above[..., self.above_lower] - above[..., self.above_upper], 0)
