"""Where each of a row of buttons lies, in the units of the stimuli."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.buttons import MOST_BUTTONS

_MOST_MISMATCH = 3.0  # the ratio of the buttons' range to the stimuli's, or its inverse, for buttons in their units


def values_given(settings: Floats) -> Floats:
    """Give the values that settings take, with any steps between them that nobody used."""
    values = np.unique(settings)
    step = _table.step_of(settings)
    if step and np.ptp(values) / step < MOST_BUTTONS:
        steps = np.arange(values[0], values[-1], step)
        values = np.union1d(values, steps[np.abs(steps[:, None] - values).min(axis=1) > step / 2])
    if not 2 <= values.size <= MOST_BUTTONS:
        raise OptionError(
            f"The settings take {values.size:,} values, and a row of buttons has from 2 to {MOST_BUTTONS}. Round them, "
            "or take them as continuous with ",
            Option("ordered", False),
            ".",
        )
    return values


def places_of(buttons: list[Any], ordered: Any, stimuli: Floats) -> Floats:
    """Buttons lie where the user maps them, or at their own values, or else at the stimuli if those are as many."""
    checks.whole("The number of buttons", len(buttons), low=2, high=MOST_BUTTONS)
    levels = np.unique(stimuli)
    if isinstance(ordered, Mapping):
        places = _table.finite("ordered", list(ordered.values()))
    elif _are_in_units(buttons, levels):
        places = np.array(buttons, float)
    elif len(buttons) == levels.size:
        places = levels
    else:
        evenly = np.linspace(levels[0], levels[-1], len(buttons))
        raise OptionError(
            f"The buttons {_table.listing(buttons, 8)} are not in the units of the stimuli, which run from "
            f"{levels[0]:g} to {levels[-1]:g}. Map each to its place, as in ",
            Option("ordered", dict(zip(buttons, evenly.round(3).tolist(), strict=True))),
            ".",
        )
    if np.unique(places).size < places.size:
        raise OptionError(named("ordered"), " must give each button a place of its own.")
    return places


def _are_in_units(buttons: list[Any], levels: Floats) -> bool:
    if not all(isinstance(button, Real) for button in buttons):
        return False
    places = np.array(buttons, float)
    are_counted_off = np.array_equal(np.sort(places), places.min() + np.arange(levels.size)) and places.min() in (0, 1)
    if are_counted_off:  # as keys are, so they stand for the stimuli in turn
        return False
    ratio = np.ptp(places) / np.ptp(levels)
    surrounds_middle = places.min() < levels.mean() < places.max()
    return bool(surrounds_middle and 1 / _MOST_MISMATCH <= ratio <= _MOST_MISMATCH)
