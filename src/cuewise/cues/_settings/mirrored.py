"""Settings on a circle that are mirror images of the right one, as when a sound in front is heard behind.

Most are wild. But a target near the mirror has its image only a few SDs away, where they would pass for noise.
"""

from collections import defaultdict
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, expit, logit

from cuewise._core.circles import wrap
from cuewise._core.errors import warn
from cuewise._core.typing import Bools, Floats
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._settings.bias import FULL_LEVERAGE, Bias, Layout
from cuewise.cues._settings.grids import steps_and_positions
from cuewise.cues._settings.mixtures import evenly_spread, have_habit, robust_sd

_FEWEST = 20  # settings in a condition
_FAR, _NEAR = 4.0, 2.5  # SDs, from the target and from its image
_LEAST_CHANCE = 0.15  # that a far setting lies near its image without being mirrored
_MOST_OTHERS = 64  # targets from which that chance is found
_ROUNDS = 6


class _Evidence(NamedTuple):
    n_far: int
    n_near_image: int
    n_by_chance: float

    @property
    def p_value(self) -> float:
        chance = max(self.n_by_chance / max(self.n_far, 1), _LEAST_CHANCE)
        return float(bdtrc(self.n_near_image - 1, self.n_far, min(chance, 1)))


def exclude_mirrored(rows: CueTrials, settings: Floats, period: float) -> None:
    """The mirror may lie along either axis. In a conflict, a setting's image may be the other cue, so those stay."""
    targets = rows.place[:, 0]
    spread = settings.copy()  # over their steps, since ties would hide the SD
    by_condition = defaultdict(list)
    for cells in rows.cells([targets, settings, rows.bias_group]):
        for condition, cell in cells.items():
            own = cell[rows.conflict[cell] == 0]
            if own.size >= _FEWEST and np.ptp(targets[own]):
                steps, _ = steps_and_positions(settings[own], targets[own])
                spread[own] += steps * (evenly_spread(np.arange(own.size)) - 0.5)
                by_condition[condition].append(own)

    is_mirrored = np.zeros(settings.size, bool)
    for observers, images in product(by_condition.values(), (-spread, period / 2 - spread)):
        evidence = [_evidence(spread[own], images[own], targets[own], period) for own in observers]
        of_study = _Evidence(*map(sum, zip(*evidence, strict=True)))
        p_values = np.array([one.p_value for one in evidence])
        for own in compress(observers, have_habit(p_values, of_study.p_value)):
            layout = Layout(offsets=np.empty((own.size, 0)), group=rows.bias_group[own])
            bias = Bias(spread[own], targets[own], layout, period, "auto")
            is_mirrored[own] |= _likely_mirrored(bias, wrap(images[own] - targets[own], period), period)
    if is_mirrored.any():
        rows.exclude(is_mirrored, "mirror image of the target")
        warn(
            f"{is_mirrored.sum():,} settings seem to be mirror images of their targets, as when front and back are "
            "confused. They were left out, and `exclusions` counts them."
        )


def _evidence(settings: Floats, images: Floats, targets: Floats, period: float) -> _Evidence:
    """Count the far settings whose image is near the target. A guess's would be as near any other trial's target."""
    sizes, sizes_of_images = np.abs(wrap(settings - targets, period)), np.abs(wrap(images - targets, period))
    sd = robust_sd(np.minimum(sizes, sizes_of_images))
    is_far = sizes > _FAR * sd
    if not 0 < is_far.mean() < 0.5:  # if most are, the settings are simply measured the other way round
        return _Evidence(0, 0, 0.0)

    others = targets[:: targets.size // _MOST_OTHERS + 1]
    is_far_from_other = np.abs(wrap(settings[is_far, None] - others, period)) > _FAR * sd
    is_near_other = np.abs(wrap(images[is_far, None] - others, period)) < _NEAR * sd
    chances = np.sum(is_near_other & is_far_from_other, axis=1) / np.maximum(is_far_from_other.sum(axis=1), 1)
    return _Evidence(int(is_far.sum()), int(np.sum(sizes_of_images[is_far] < _NEAR * sd)), float(chances.sum()))


def _likely_mirrored(bias: Bias, errors_of_images: Floats, period: float) -> Bools:
    """Mark each setting with the chance that it was mirrored. Marking the likelier ones would cut off a tail."""
    is_mirrored = np.abs(errors_of_images) < np.abs(bias.error)
    draws = evenly_spread(np.arange(is_mirrored.size))
    used = np.ones(is_mirrored.size, bool)
    for _ in range(_ROUNDS):
        resolved = np.where(is_mirrored, errors_of_images, bias.error)
        residuals, leverage = bias.fit(used, moves=resolved - bias.error)
        has_residual = leverage < FULL_LEVERAGE
        sd = robust_sd(residuals[has_residual] / np.sqrt(1 - leverage[has_residual]))
        used = np.abs(residuals) <= _FAR * sd
        used |= bias.in_cells_without(used)

        means = resolved - residuals
        as_set, as_image = wrap(bias.error - means, period) / sd, wrap(errors_of_images - means, period) / sd
        is_mirrored = draws < expit(logit(is_mirrored.mean()) + (as_set**2 - as_image**2) / 2)
    return is_mirrored & used
