"""What every figure shares: colours, new axes, and labels that stay text."""

from typing import Any

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Plots need Matplotlib: run `pip install matplotlib`.", name=error.name) from error

# The palette of Okabe & Ito, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
BLACK, GREY, LIGHT_GREY = "#000000", "#777777", "#E6E6E6"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)


def new_axes(ax: Axes | None, *, size: tuple[float, float] = (5.0, 3.6)) -> Axes:
    """Give the caller's axes, or axes in a new figure of `size` inches."""
    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(label: Any) -> str:
    """Make a user's label safe from mathtext."""
    return str(label).replace("$", r"\$")
