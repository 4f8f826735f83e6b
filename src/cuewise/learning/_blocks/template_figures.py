"""Templates, or classification images: one block's, and the population's."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.figures import checked
from cuewise._core import checks
from cuewise._core.errors import NothingToDrawError, OptionError, named
from cuewise._core.typing import Floats
from cuewise._drawing.parts import intervals, legend, name_ticks, text, title
from cuewise._drawing.style import BLACK, BLUE, GREY, ORANGE, Axes, new_axes
from cuewise._table import ONLY, unknown
from cuewise.learning._blocks.tables import BlockTables
from cuewise.priors import Smooth

_MOST_NAMED = 40


def template(
    result: BlockTables,
    *,
    shape: tuple[int, int] | None = None,
    quantity: str = "mean",
    observer: Hashable | None = None,
    block: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one block's template, or classification image, with its uncertainty.

    The posterior has its pointwise interval and simultaneous band, beside the classic and ideal templates scaled to
    fit. Features are joined by a line only under a `Smooth` prior, which says that they have an order. In an image,
    dots mark the pixels whose simultaneous band excludes zero.

    Parameters
    ----------
    result : learning.BlockResult
        The analysis.
    shape : (int, int), optional
        Rows and columns, to draw an image.
    quantity : {"mean", "sd", "classic"}, default "mean"
        What an image shows.
    observer, block : optional
        Which fit to draw, if there are several.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    checks.one_of("quantity", quantity, ("mean", "sd", "classic"))
    rows = checked(result, BlockTables)._weights_of(observer, block)
    if shape is not None and (len(shape) != 2 or np.prod(shape) != len(rows)):
        raise OptionError(named("shape"), f" must be rows and columns that hold {len(rows)} features; got {shape!r}.")
    ax = new_axes(ax, size=(6.4, 3.6) if shape is None else (4.6, 3.6))
    if shape is None:
        _draw_line(ax, rows, result.options["confidence"], isinstance(result.model.prior, Smooth))
    else:
        _draw_image(ax, rows, shape, quantity)
    title(ax, rows, ("observer", "block"))
    return ax


def _draw_line(ax: Axes, rows: pd.DataFrame, confidence: float, is_ordered: bool) -> None:
    x, mean = np.arange(len(rows)), rows["mean"].to_numpy()
    ax.axhline(0, color=GREY, linewidth=0.8)
    handles: dict[str, Any] = {"Posterior mean": ax.plot(x, mean, "o" + "-" * is_ordered, color=BLUE, markersize=3)[0]}
    for name, prefix, alpha in ((f"{100 * confidence:g}% interval", "", 0.3), ("Simultaneous band", "band_", 0.12)):
        low, high = rows[f"{prefix}low"], rows[f"{prefix}high"]
        look: dict[str, Any] = {"color": BLUE, "alpha": alpha, "linewidth": 0}
        handles[name] = ax.fill_between(x, low, high, **look) if is_ordered else ax.bar(x, high - low, 0.6, low, **look)
    ax.use_sticky_edges = False
    for column, color, style, size in (("classic", ORANGE, "x", 4), ("ideal", BLACK, "--" if is_ordered else "_", 9)):
        if np.nan_to_num(values := rows[column].to_numpy()).any():
            handles[f"{column.title()}, scaled"] = ax.plot(
                x, _scaled(values, mean), style, color=color, markersize=size, linewidth=1
            )[0]
    step = -(-len(x) // 24)
    name_ticks(ax, x[::step], rows["feature"].iloc[::step])
    ax.set(xlabel="Feature", ylabel="Weight")
    legend(ax, list(handles.values()), list(handles))


def _scaled(values: Floats, like: Floats) -> Floats:
    return values * np.linalg.norm(like[np.isfinite(values)]) / np.linalg.norm(np.nan_to_num(values))


def _draw_image(ax: Axes, rows: pd.DataFrame, shape: tuple[int, int], quantity: str) -> None:
    values = rows[quantity].to_numpy().reshape(shape)
    reach = np.nanmax(np.abs(values))
    image = ax.imshow(
        values, cmap="cividis" if quantity == "sd" else "RdBu_r", vmin=0 if quantity == "sd" else -reach, vmax=reach
    )
    label = {"mean": "Mean weight (dots: band excludes 0)", "sd": "Posterior SD", "classic": "Difference of means"}
    ax.figure.colorbar(image, ax=ax, label=label[quantity])
    if quantity == "mean":
        down, across = np.nonzero(((rows["band_low"] > 0) | (rows["band_high"] < 0)).to_numpy().reshape(shape))
        ax.plot(
            across,
            down,
            "o",
            color="white",
            markeredgecolor=BLACK,
            markeredgewidth=0.4,
            markersize=min(40 / max(shape), 5),
        )
    ax.locator_params(integer=True)
    ax.set(xlabel="Column", ylabel="Row")


def population_template(result: BlockTables, *, block: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw the population's weights with their intervals, over each observer's.

    Parameters
    ----------
    result : BlockResult
        From `learning.analyze_blocks` with ``pool=True``.
    block : optional
        The block to draw; by default the last.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = checked(result, BlockTables).population
    if rows.empty:
        raise NothingToDrawError("There is nothing to draw: this figure needs blocks that were fitted with pool=True.")
    block = rows["block"].iloc[-1] if block is None else block
    if block not in (known := list(dict.fromkeys(rows["block"]))):
        raise unknown("block", block, known)
    rows, x = rows[rows["block"].isin([block])], np.arange(len(result.features))
    each = result.weights.loc[result.weights["block"].isin([block]), "mean"].to_numpy().reshape(-1, x.size)
    ax = new_axes(ax, size=(6.2, 3.7))
    ax.axhline(0, color=GREY, linewidth=0.8)
    observers = ax.plot(x - 0.15, each.T, ".", color=GREY, alpha=0.6, markersize=3)
    intervals(ax, x, rows["low"], rows["high"], BLUE)
    population = ax.plot(x, rows["mean"], "o", color=BLUE, markersize=4)
    legend(ax, [*population, observers[0]], ["Population", "Observers"])
    step = -(-x.size // _MOST_NAMED)
    name_ticks(ax, x[::step], result.features[::step])
    ax.set(xlabel="Feature", ylabel="Weight", title="" if block == ONLY else f"Block {text(block)}")
    return ax
