"""The colours of every figure, and the making of its axes."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

# The palette of Okabe & Ito, which colour-blind readers can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
BLACK = "#000000"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)

GREY = "#777777"
LIGHT_GREY = "#E6E6E6"
# A line style for each colour of the palette
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)))

_GRID_MARGIN = 0.8  # inches, beyond the panels' own


def new_axes(ax: Axes | None, *, size: tuple[float, float] = (5.0, 3.6)) -> Axes:
    """Give the caller's axes, or axes in a new figure of `size` inches."""
    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_grid(axes: Any, count: int, n_columns: int, *, sharex: Any, panel: tuple[float, float] = (1.9, 1.3)) -> NDArray:
    """Give the caller's `count` axes in a flat array, or as many in a new figure, each of `panel` inches."""
    if axes is None:
        axes = _new_panels(count, n_columns, sharex, panel)
    if np.size(axes) != count:
        raise ValueError(f"This figure needs {count} axes; got {np.size(axes)}.")
    return np.array([new_axes(ax) for ax in np.ravel(axes)])


def _new_panels(count: int, n_columns: int, sharex: Any, panel: tuple[float, float]) -> NDArray:
    n_rows = math.ceil(count / n_columns)
    panel_width, panel_height = panel
    size = (panel_width * n_columns + _GRID_MARGIN, panel_height * n_rows + _GRID_MARGIN)
    _, grid = plt.subplots(n_rows, n_columns, figsize=size, sharex=sharex, layout="constrained", squeeze=False)
    panels = grid.ravel()
    for unused in range(count, len(panels)):
        panels[unused].remove()
        # The panel above is then the lowest of its column, and needs the tick labels that a shared axis hides.
        panels[unused - n_columns].tick_params(labelbottom=True)
    return panels[:count]
