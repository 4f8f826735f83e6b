"""Settings on a circle that are mirror images of the right one, as when a sound in front is heard behind.

Most are wild. But a target near the mirror has its image only a few SDs away, where they would pass for noise.
"""

import numpy as np
from scipy.special import bdtrc, expit, logit, ndtri

from cuewise._core.circles import wrap
from cuewise._core.errors import warn
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._settings.bias import FULL_LEVERAGE, Bias, Layout
from cuewise.cues._settings.grids import evenly_spread

_FEWEST = 20  # settings in a condition
_FAR, _NEAR = 4.0, 2.5  # SDs, from the target and from its image
_NEAR_BY_CHANCE = 0.35  # at most, of the far settings that are guesses or long tails
_CLEAR = 1e-3  # a p-value
_ROUNDS = 6


def exclude_mirrored(rows: CueTrials, settings: Floats, period: float) -> None:
    """The mirror may lie along either axis. In a conflict, a setting's image may be the other cue, so those stay."""
    targets = rows.place[:, 0]
    is_mirrored = np.zeros(settings.size, bool)
    for cells in rows.cells([targets, settings, rows.bias_group]):
        for cell in cells.values():
            own = cell[rows.conflict[cell] == 0]
            if own.size >= _FEWEST and np.ptp(targets[own]):
                is_mirrored[own] = _mirrored(settings[own], targets[own], rows.bias_group[own], period)
    if is_mirrored.any():
        rows.exclude(is_mirrored, "mirror image of the target")
        warn(
            f"{is_mirrored.sum():,} settings seem to be mirror images of their targets, as when front and back are "
            "confused. They were left out, and `exclusions` counts them."
        )


def _mirrored(settings: Floats, targets: Floats, group: Ints, period: float) -> Bools:
    errors = wrap(settings - targets, period)
    for images in (-settings, period / 2 - settings):
        errors_of_images = wrap(images - targets, period)
        if _are_clearly_mirrored(errors, errors_of_images):
            bias = Bias(settings, targets, Layout(np.empty((settings.size, 0)), group), period, "auto")
            return _likely_mirrored(bias, errors_of_images, period)
    return np.zeros(settings.size, bool)


def _are_clearly_mirrored(errors: Floats, errors_of_images: Floats) -> bool:
    sd = _robust_sd(np.minimum(np.abs(errors), np.abs(errors_of_images)))
    is_far = np.abs(errors) > _FAR * sd
    n_near_image = np.sum(is_far & (np.abs(errors_of_images) < _NEAR * sd))
    are_a_minority = is_far.mean() < 0.5  # or the settings are simply measured the other way round
    return bool(are_a_minority and bdtrc(n_near_image - 1, is_far.sum(), _NEAR_BY_CHANCE) < _CLEAR)


def _likely_mirrored(bias: Bias, errors_of_images: Floats, period: float) -> Bools:
    """Mark each setting with the chance that it was mirrored. Marking the likelier ones would cut off a tail."""
    is_mirrored = np.abs(errors_of_images) < np.abs(bias.error)
    draws = evenly_spread(np.arange(is_mirrored.size))
    used = np.ones(is_mirrored.size, bool)
    for _ in range(_ROUNDS):
        resolved = np.where(is_mirrored, errors_of_images, bias.error)
        residuals, leverage = bias.fit(used, moves=resolved - bias.error)
        has_residual = leverage < FULL_LEVERAGE
        sd = _robust_sd(residuals[has_residual] / np.sqrt(1 - leverage[has_residual]))
        used = np.abs(residuals) <= _FAR * sd
        used |= bias.in_cells_without(used)

        means = resolved - residuals
        as_set, as_image = wrap(bias.error - means, period) / sd, wrap(errors_of_images - means, period) / sd
        is_mirrored = draws < expit(logit(is_mirrored.mean()) + (as_set**2 - as_image**2) / 2)
    return is_mirrored & used


def _robust_sd(residuals: Floats) -> float:
    return max(float(np.median(np.abs(residuals))) / ndtri(0.75), np.finfo(float).eps)
