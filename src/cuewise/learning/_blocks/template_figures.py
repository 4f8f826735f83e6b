"""Figures of templates, or classification images: one block's, and the population's."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.figures import checked
from cuewise._core import checks
from cuewise._core.errors import NothingToDrawError, OptionError, named
from cuewise._core.typing import Floats, Ints
from cuewise._drawing.parts import intervals, legend, name_ticks, text, title
from cuewise._drawing.style import BLACK, BLUE, GREY, ORANGE, Axes, new_axes
from cuewise._table import ONLY, unknown
from cuewise.learning._blocks.tables import BlockTables
from cuewise.priors import Smooth

_COLOR_BAR_LABELS = {
    "mean": "Mean weight (dots: band excludes 0)",
    "sd": "Posterior SD",
    "classic": "Difference of means",
}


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
    if shape is not None:
        rows = rows[: result.options["n_template"]]  # without any terms of history
    if shape is not None and (len(shape) != 2 or np.prod(shape) != len(rows)):
        raise OptionError(named("shape"), f" must be rows and columns that hold {len(rows)} features; got {shape!r}.")
    if shape is None:
        ax = new_axes(ax, size=(6.4, 3.6))
        _draw_line(ax, rows, result.options["confidence"], is_ordered=isinstance(result.model.prior, Smooth))
    else:
        ax = new_axes(ax, size=(4.6, 3.6))
        _draw_image(ax, rows, shape, quantity)
    title(ax, rows, ("observer", "block"))
    return ax


def _draw_line(ax: Axes, rows: pd.DataFrame, confidence: float, *, is_ordered: bool) -> None:
    """Draw the features side by side. If they are ordered they are joined, and their intervals become bands."""
    x = np.arange(len(rows))
    mean = rows["mean"].to_numpy()
    ax.axhline(0, color=GREY, linewidth=0.8)
    (mean_line,) = ax.plot(x, mean, "o-" if is_ordered else "o", color=BLUE, markersize=3)
    interval = _shade(ax, x, rows["low"], rows["high"], alpha=0.3, is_ordered=is_ordered)
    band = _shade(ax, x, rows["band_low"], rows["band_high"], alpha=0.12, is_ordered=is_ordered)
    ax.use_sticky_edges = False  # or the bars would take away the margin
    handles = {"Posterior mean": mean_line, f"{100 * confidence:g}% interval": interval, "Simultaneous band": band}

    ideal_style = "--" if is_ordered else "_"
    for column, color, style, size in (("classic", ORANGE, "x", 4), ("ideal", BLACK, ideal_style, 9)):
        values = rows[column].to_numpy()
        if np.nan_to_num(values).any():
            (line,) = ax.plot(x, _scaled(values, like=mean), style, color=color, markersize=size, linewidth=1)
            handles[f"{column.title()}, scaled"] = line

    _name_features(ax, list(rows["feature"]), most_ticks=24)
    ax.set(xlabel="Feature", ylabel="Weight")
    legend(ax, list(handles.values()), list(handles))


def _shade(ax: Axes, x: Ints, low: pd.Series, high: pd.Series, *, alpha: float, is_ordered: bool) -> Any:
    style: dict[str, Any] = {"color": BLUE, "alpha": alpha, "linewidth": 0}
    if is_ordered:
        return ax.fill_between(x, low, high, **style)
    return ax.bar(x, high - low, width=0.6, bottom=low, **style)


def _scaled(values: Floats, like: Floats) -> Floats:
    """Give `values` the length of `like`, over the features where they are known."""
    wanted_length = np.linalg.norm(like[np.isfinite(values)])
    length = np.linalg.norm(np.nan_to_num(values))
    return values * wanted_length / length


def _name_features(ax: Axes, names: list[str], most_ticks: int) -> None:
    step = math.ceil(len(names) / most_ticks)
    name_ticks(ax, np.arange(0, len(names), step), names[::step])


def _draw_image(ax: Axes, rows: pd.DataFrame, shape: tuple[int, int], quantity: str) -> None:
    values = rows[quantity].to_numpy().reshape(shape)
    largest = np.nanmax(np.abs(values))
    if quantity == "sd":
        image = ax.imshow(values, cmap="cividis", vmin=0, vmax=largest)
    else:
        image = ax.imshow(values, cmap="RdBu_r", vmin=-largest, vmax=largest)
    ax.figure.colorbar(image, ax=ax, label=_COLOR_BAR_LABELS[quantity])

    if quantity == "mean":
        excludes_zero = (rows["band_low"] > 0) | (rows["band_high"] < 0)
        y, x = np.nonzero(excludes_zero.to_numpy().reshape(shape))
        dot_size = min(40 / max(shape), 5)
        ax.plot(x, y, "o", color="white", markeredgecolor=BLACK, markeredgewidth=0.4, markersize=dot_size)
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
    if block is None:
        block = rows["block"].iloc[-1]
    known_blocks = list(dict.fromkeys(rows["block"]))
    if block not in known_blocks:
        raise unknown("block", block, known_blocks)
    rows = rows[rows["block"].isin([block])]
    x = np.arange(len(result.features))
    weights = result.weights[result.weights["block"].isin([block])]
    observer_means = weights["mean"].to_numpy().reshape(-1, x.size)  # [observer, feature]

    ax = new_axes(ax, size=(6.2, 3.7))
    ax.axhline(0, color=GREY, linewidth=0.8)
    observer_dots = ax.plot(x - 0.15, observer_means.T, ".", color=GREY, alpha=0.6, markersize=3)
    intervals(ax, x, rows["low"], rows["high"], BLUE)
    (population_dots,) = ax.plot(x, rows["mean"], "o", color=BLUE, markersize=4)
    legend(ax, [population_dots, observer_dots[0]], ["Population", "Observers"])
    _name_features(ax, result.features, most_ticks=40)
    ax.set(xlabel="Feature", ylabel="Weight", title="" if block == ONLY else f"Block {text(block)}")
    return ax
