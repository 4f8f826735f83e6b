"""Figures of a block-by-block analysis (Orhan, Michel & Jacobs, 2010)."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from cuewise._analysis.figures import checked, rows_to_draw
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise._drawing.parts import MOST_LINES, heat_map, intervals, legend, name_ticks, styles, text, title
from cuewise._drawing.style import BLACK, BLUE, GREY, VERMILION, Axes, new_axes
from cuewise._table import by_label, listing
from cuewise.learning._blocks.tables import BlockTables

QUANTITIES = {
    "mean": "Size of the mean weight",
    "sd": "Posterior SD",
    "shuffled_sd": "Posterior SD, responses shuffled",
    "mean_per_sd": "Size of the mean weight per feature SD",
    "sd_per_sd": "Posterior SD per feature SD",
}
_SIZE = (5.8, 3.6)
_MOST_TICKS = 24


def weights_by_block(
    result: BlockTables,
    *,
    quantity: str = "mean",
    groups: ArrayLike | None = None,
    observer: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one line for each feature across blocks (Figs. 7 and 10), or a heat map of more than seven without `groups`.

    Parameters
    ----------
    result : learning.BlockResult
        The analysis.
    quantity : {"mean", "sd", "shuffled_sd", "mean_per_sd", "sd_per_sd"}, default "mean"
        The column of `.weights` whose absolute value is drawn.
    groups : array_like, optional
        A label for each feature, such as "reliable first". Features with one label share a colour.
    observer : optional
        Whose weights to draw, if there are several observers.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    checks.one_of("quantity", quantity, QUANTITIES)
    rows = _placed_rows(result, "weights", quantity, needs="n_references above 0", observer=observer)
    if rows["observer"].nunique() > 1:
        raise ValueError(f"Choose an observer= from {listing(rows['observer'].unique())}.")
    if groups is None and len(result.features) > MOST_LINES:
        ax = new_axes(ax, size=(5.8, 3.8))
        _draw_weight_map(ax, result, rows, quantity)
    else:
        label_of = _feature_labels(result.features, groups)
        ax = new_axes(ax, size=_SIZE)
        _draw_weight_lines(ax, rows, quantity, label_of)
    return _label_blocks(ax, result, rows)


def _draw_weight_map(ax: Axes, result: BlockTables, rows: pd.DataFrame, quantity: str) -> None:
    places = range(len(_blocks(result)))
    values = rows.pivot(index="feature", columns="x", values=quantity).reindex(result.features, columns=places)
    # Colour can show a mean's sign, so the label does not speak of its size.
    is_signed = quantity.startswith("mean")
    label = QUANTITIES[quantity].replace("Size of the mean", "Mean")
    heat_map(ax, values.to_numpy(float), result.features, label, (0, places[-1]), is_signed)


def _feature_labels(features: list[str], groups: ArrayLike | None) -> dict[str, Any]:
    """Give each feature's entry in the legend, which is its group or else its own name."""
    if groups is None:
        return {feature: feature for feature in features}
    labels = list(np.asarray(by_label("groups", groups, features)))
    if len(labels) != len(features):
        raise OptionError(named("groups"), f" needs one label for each of {len(features)} features.")
    return dict(zip(features, labels, strict=True))


def _draw_weight_lines(ax: Axes, rows: pd.DataFrame, quantity: str, label_of: dict[str, Any]) -> None:
    distinct_labels = dict.fromkeys(label_of.values())
    style_of = dict(zip(distinct_labels, styles(), strict=False))
    handles = {}
    for feature, feature_rows in rows.groupby("feature", sort=False):
        label = label_of[feature]
        color, marker = style_of[label]
        sizes = feature_rows[quantity].abs()
        (line,) = ax.plot(feature_rows["x"], sizes, color=color, marker=marker, markersize=3, linewidth=0.8)
        handles[label] = line
    ax.set(ylabel=QUANTITIES[quantity], ylim=(0, None))
    legend(ax, list(handles.values()), [text(label) for label in handles])


def accuracy(result: BlockTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw the actual percent correct beside the predicted one and its interval (Fig. 8).

    Parameters
    ----------
    result : learning.BlockResult
        An analysis that was given `category`.
    observer : optional
        One observer. By default all are drawn, side by side.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    rows = _placed_rows(result, "blocks", "predicted_correct", needs="category=", observer=observer)
    ax = new_axes(ax, size=_SIZE)
    predicted = _draw_estimates(ax, rows, "predicted_correct", "predicted_correct_low", "predicted_correct_high")
    (actual,) = ax.plot(rows["x"], rows["percent_correct"], "x", color=VERMILION, markersize=5, zorder=3)
    ax.set_ylabel("Percent correct")
    legend(ax, [predicted, actual], ["Predicted", "Actual"])
    return _label_blocks(ax, result, rows)


def dot_products(
    result: BlockTables,
    *,
    templates: Mapping[str, ArrayLike] | None = None,
    observer: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the normalised dot product with the ideal in each block, and a perfect observer's (Fig. 9).

    Parameters
    ----------
    result : learning.BlockResult
        The analysis.
    templates : mapping, optional
        Named templates to compare every block with, instead of its own ideal weights. If those switch between two to
        four templates, each is drawn.
    observer : optional
        One observer. By default all are drawn, side by side.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    # Given templates, any fitted block can be drawn, and every fitted block has an `ess`.
    needed_column = "ess" if templates else "dot_product"
    rows = _placed_rows(result, "blocks", needed_column, needs="ideal= or templates=", observer=observer)
    ax = new_axes(ax, size=_SIZE)

    if not templates:
        ideals = _switching_ideals(result, rows)
        for block in list(ideals)[1:]:
            ax.axvline(_blocks(result).index(block) - 0.5, color=GREY, linewidth=1, linestyle=":")
        if rows["observer"].nunique() == 1:
            templates = {f"Ideal from block {label_text(block)}": weights for block, weights in ideals.items()}

    handles = {}
    if templates:
        for (name, weights), (color, marker) in zip(templates.items(), styles(), strict=False):
            estimates = result._dot_products(weights, result.options["confidence"])
            placed = rows[["observer", "block", "x"]].merge(estimates)
            handles[text(name)] = _draw_estimates(ax, placed, "dot_product", "low", "high", color, marker)
    else:
        handles["Observer"] = _draw_estimates(ax, rows, "dot_product", "dot_product_low", "dot_product_high")
    if rows["perfect_dot_product"].notna().any():
        (perfect,) = ax.plot(rows["x"], rows["perfect_dot_product"], "_", color=BLACK, markersize=9)
        handles["Perfect template"] = perfect

    bottom, _ = ax.get_ylim()
    ax.set(ylabel="Normalised dot product", ylim=(min(bottom, 0), 1.03))
    legend(ax, list(handles.values()), list(handles))
    return _label_blocks(ax, result, rows)


def _placed_rows(
    result: BlockTables, table: str, column: str, *, needs: str, observer: Hashable | None
) -> pd.DataFrame:
    """Give a table's rows that have a value in `column`, each with its place `x` on the horizontal axis.

    Each block has a tick, about which its observers stand side by side. With only one block, each observer has a tick.
    """
    checked(result, BlockTables)
    rows = rows_to_draw(result, table, f"a fitted block and {needs}", observer=observer, column=column)
    blocks = _blocks(result)
    observer_place, observers = pd.factorize(rows["observer"])
    if len(blocks) == 1 and len(observers) > 1:
        return rows.assign(x=observer_place)
    block_place = np.array([blocks.index(block) for block in rows["block"]])
    offset = 0.7 * ((observer_place + 0.5) / len(observers) - 0.5)
    return rows.assign(x=block_place + offset)


def _switching_ideals(result: BlockTables, rows: pd.DataFrame) -> dict[Any, Floats]:
    """Give each ideal template by the first block that has it, if there are two to four of them."""
    weights = result.weights.drop_duplicates(["block", "feature"])
    ideal_by_block = weights.groupby("block", sort=False)["ideal"].agg(tuple)
    blocks_in_order = rows.sort_values("x")["block"].unique()
    distinct = ideal_by_block.loc[blocks_in_order].drop_duplicates()
    if not 2 <= len(distinct) <= 4:
        return {}
    return {block: np.array(ideal) for block, ideal in distinct.items()}


def _blocks(result: BlockTables) -> list[Any]:
    """Give the blocks in the order of their ticks: sorted if they are numbers, and otherwise as they appear."""
    blocks = list(dict.fromkeys(result.blocks["block"]))
    are_numbers = all(isinstance(block, int | float) for block in blocks)
    return sorted(blocks) if are_numbers else blocks


def _draw_estimates(
    ax: Axes, rows: pd.DataFrame, estimate: str, low: str, high: str, color: str = BLUE, marker: str = "o"
) -> Line2D:
    """Draw the column `estimate` with its intervals. One observer's points are joined, and several observers' not."""
    if rows["observer"].nunique() == 1:
        alpha, linestyle = 1.0, "-"
    else:
        alpha, linestyle = 0.4, ""
    intervals(ax, rows["x"], rows[low], rows[high], color, alpha=alpha)
    (line,) = ax.plot(rows["x"], rows[estimate], marker, color=color, markersize=4, linestyle=linestyle, linewidth=1)
    return line


def _label_blocks(ax: Axes, result: BlockTables, rows: pd.DataFrame) -> Axes:
    """Label the horizontal axis to match `_placed_rows`, and add the title."""
    blocks = _blocks(result)
    if rows["observer"].nunique() <= 1:
        labels, axis_name = blocks, "Block"
    elif len(blocks) == 1:
        labels, axis_name = list(rows["observer"]), "Observer"
    else:
        labels, axis_name = blocks, "Block (observers side by side)"
    step = math.ceil(len(labels) / _MOST_TICKS)
    name_ticks(ax, np.arange(0, len(labels), step), labels[::step])
    ax.set(xlabel=axis_name, xlim=(-0.6, len(labels) - 0.4))
    title(ax, rows)
    return ax
