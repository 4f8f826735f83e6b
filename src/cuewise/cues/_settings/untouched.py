"""Trials on which the observer left the slider where it started.

They pile up on one value, whatever the target. Where the target is far from that value they are wild, but where it is
fairly near they would pass for noise.
"""

import numpy as np

from cuewise._core.errors import warn
from cuewise._core.typing import Bools, Floats
from cuewise._table.suspects import DOUBTFUL_IN_MEDIANS
from cuewise.cues._experiment.trials import CueTrials

_FEWEST = 4  # trials with that value, among those whose targets are far from it
_FEWEST_VALUES = 12  # fewer are buttons, each of which takes its share of the guesses
_LEAST_SHARE = 0.02  # of the trials with such targets
_PILE_AT_AN_END = 0.2  # the further share of that value among near targets, from which it is where the slider stops


def exclude_untouched(rows: CueTrials, settings: Floats) -> None:
    is_untouched = np.zeros(settings.size, bool)
    for cells in rows.cells():
        own = [cell for cell in cells.values() if cell.size and not rows.conflict[cell].any()]
        if own:
            found = _untouched([settings[cell] for cell in own], [rows.place[cell, 0] for cell in own])
            is_untouched[np.concatenate(own)] = found
    if is_untouched.any():
        rows.exclude(is_untouched, "setting left at its start")
        warn(
            f"{is_untouched.sum():,} settings repeat one value, such as {settings[is_untouched][0]:g}, whatever the "
            "target. They were taken to have been left where they started, and were left out."
        )


def _untouched(settings: list[Floats], targets: list[Floats]) -> Bools:
    """Take one observer's settings and targets, by condition. Give an answer for each of their trials in turn."""
    all_settings = np.concatenate(settings)
    none = np.zeros(all_settings.size, bool)
    values, counts = np.unique(all_settings, return_counts=True)
    if counts.max() < _FEWEST or values.size < _FEWEST_VALUES:
        return none
    start = values[counts.argmax()]

    is_far, is_stray = np.concatenate([_far(*own, start) for own in zip(settings, targets, strict=True)], axis=1)
    is_at_start = all_settings == start
    n_unlikely = np.sum(is_at_start & is_far)
    # Guesses that are spread out would also fall on that value now and then, but on others far more often.
    if n_unlikely < max(_FEWEST, _LEAST_SHARE * is_far.sum(), is_stray.sum()):
        return none
    is_an_end = not is_far.all() and is_at_start[~is_far].mean() > n_unlikely / is_far.sum() + _PILE_AT_AN_END
    return is_at_start & is_far if is_an_end else is_at_start


def _far(settings: Floats, targets: Floats, start: float) -> Bools:
    """Say which trials' predicted settings are far from `start`, and which other settings are as far from theirs."""
    is_moved = settings != start
    if is_moved.sum() < 2 * _FEWEST or np.ptp(targets[is_moved]) == 0:
        return np.zeros((2, settings.size), bool)
    predicted = np.polynomial.Polynomial.fit(targets[is_moved], settings[is_moved], 1)(targets)
    errors = np.abs(settings - predicted)
    reach = DOUBTFUL_IN_MEDIANS * np.median(errors[is_moved])
    return np.array([np.abs(start - predicted) > reach, is_moved & (errors > reach)])
