"""Curves that are too sharp or too flat for their stimuli, so that the data only bound their SDs.

Where that holds for many observers, the others who are near the limit got past it by chance. Alone they would
misrepresent the group, so they are set aside too.
"""

import numpy as np

from cuewise.cues._ordered.curves import FLAT
from cuewise.cues._ordered.observer import Fitted
from cuewise.psychometric._ordered.counts import CLEAR_TREND

_SHARPEST = 1 / 5  # an SD, in spacings of the stimuli
# With no overlap the penalty sets the SD. That is unbiased over a group as long as most observers have some.
_NO_OVERLAP, _LITTLE_OVERLAP, _MANY_WITHOUT = 0.5, 6, 0.45
_MANY_FLAT = 0.15

_TOO_SHARP = "the responses to neighbouring stimuli hardly overlap, so sigma could be any smaller; use closer stimuli"
_TOO_FLAT = "the responses follow the stimulus weakly, and many observers' not at all; use a wider range of stimuli"


def set_aside_unmeasured_curves(fits: list[Fitted]) -> None:
    """Turn each such curve into a problem, in place."""
    overlaps = [{condition: curve.overlap for condition, curve in fitted.curves.items()} for fitted in fits]
    for condition in {condition for own in overlaps for condition in own}:
        are_many_sharp = np.mean([own[condition] < _NO_OVERLAP for own in overlaps if condition in own]) > _MANY_WITHOUT
        n_flat = sum(fitted.problems.get(condition) == FLAT for fitted in fits)
        are_many_flat = n_flat > max(_MANY_FLAT * len(fits), 1)
        for fitted, own in zip(fits, overlaps, strict=True):
            if condition not in own:
                continue
            curve = fitted.curves[condition]
            is_sharp_throughout = np.mean([overlap < _NO_OVERLAP for overlap in own.values()]) > 0.5
            least_overlap = _LITTLE_OVERLAP if are_many_sharp else _NO_OVERLAP * is_sharp_throughout
            if own[condition] < least_overlap or curve.sd < _SHARPEST * curve.tally.spacing:
                fitted.set_aside(condition, _TOO_SHARP)
            elif are_many_flat and curve.tally.trend < 2 * CLEAR_TREND:
                fitted.set_aside(condition, _TOO_FLAT)
