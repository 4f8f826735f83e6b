"""Points that stray: the wild ones, and the cloud in which guesses are sought."""

import numpy as np

from cuewise import _table
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._settings.bias import Layout
from cuewise.cues._settings.cloud import Cloud
from cuewise.cues._settings.flexible import plane, with_bends
from cuewise.cues._settings.scatter import MIN_TRIALS, require_enough

_FEWEST_FOR_MEDIAN = 8  # points at a target. The median of fewer is so near one of them that the rest look far


def cloud_of_points(response: Floats, target: Floats, layout: Layout) -> Cloud:
    """Give the points with their residuals about a surface or, if that is clearly closer, each cell's middle."""
    error = response - target
    require_enough(len(error))
    cell = layout.cells(*target.T)
    sizes = np.bincount(cell)
    surface = plane(layout.resistant().columns(), target)
    if sizes.size > surface.shape[1]:
        bent = with_bends(surface, target)
        surface = bent if len(error) >= MIN_TRIALS * bent.shape[1] else surface
    means = np.column_stack([np.bincount(cell, on_axis) / sizes for on_axis in error.T])
    medians = np.column_stack([_medians(on_axis, cell) for on_axis in error.T])
    middles = np.where(sizes[:, None] >= _FEWEST_FOR_MEDIAN, medians, means)
    return Cloud.of(response, error, surface, error - middles[cell], leverage=1 / sizes[cell])


def wild_points(error: Floats, layout: Layout) -> Bools:
    return np.any([_wild_on_axis(on_axis, layout) for on_axis in error.T], axis=0)


def _wild_on_axis(errors: Floats, layout: Layout) -> Bools:
    """Mark the errors on one axis that are far from all the others, and from those of their own group too."""
    is_wild = _table.wild(errors, layout.allowance())
    if not is_wild.any():
        return is_wild
    _, group = np.unique(layout.group, return_inverse=True)
    is_alone = np.bincount(group)[group] == 1
    return is_wild & (is_alone | _table.wild(errors - _medians(errors, group)[group], layout.allowance()))


def _medians(values: Floats, cell: Ints) -> Floats:
    """Give the median in each cell. They are numbered from 0, and none is empty."""
    sizes = np.bincount(cell)
    ordered, starts = values[np.lexsort([values, cell])], np.cumsum(sizes) - sizes
    return (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2
