"""What every figure shares: colours and new axes."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

# The palette of Okabe & Ito, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
BLACK, GREY, LIGHT_GREY = "#000000", "#777777", "#E6E6E6"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)))


def new_axes(ax: Axes | None, *, size: tuple[float, float] = (5.0, 3.6)) -> Axes:
    """Give the caller's axes, or axes in a new figure of `size` inches."""
    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_grid(axes: Any, count: int, n_columns: int, *, sharex: Any, panel: tuple[float, float] = (1.9, 1.3)) -> NDArray:
    """Give the caller's axes in a flat array, or `count` new panels."""
    if axes is None:
        n_rows = -(-count // n_columns)
        size = (panel[0] * n_columns + 0.8, panel[1] * n_rows + 0.8)
        grid = plt.subplots(n_rows, n_columns, figsize=size, sharex=sharex, layout="constrained", squeeze=False)[
            1
        ].ravel()
        for index in range(count, len(grid)):
            grid[index].remove()
            grid[index - n_columns].tick_params(labelbottom=True)
        axes = grid[:count]
    if np.size(axes) != count:
        raise ValueError(f"This figure needs {count} axes; got {np.size(axes)}.")
    return np.array([new_axes(ax) for ax in np.ravel(axes)])
