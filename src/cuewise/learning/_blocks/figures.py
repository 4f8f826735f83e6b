"""Figures of a block-by-block analysis (Orhan, Michel & Jacobs, 2010)."""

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
    rows = _rows(result, "weights", checks.one_of("quantity", quantity, QUANTITIES), "n_references above 0", observer)
    if rows["observer"].nunique() > 1:
        raise ValueError(f"Choose an observer= from {listing(rows['observer'].unique())}.")
    if groups is None and len(result.features) > MOST_LINES:
        ax, is_signed = new_axes(ax, size=(5.8, 3.8)), quantity.startswith("mean")
        places = range(len(_blocks(result)))
        values = rows.pivot(index="feature", columns="x", values=quantity).reindex(result.features, columns=places)
        label = QUANTITIES[quantity].replace("Size of the m", "M")
        heat_map(ax, values.to_numpy(float), result.features, label, (0, places[-1]), is_signed)
        return _label_blocks(ax, result, rows)
    labels = result.features if groups is None else list(np.asarray(by_label("groups", groups, result.features)))
    if len(labels) != len(result.features):
        raise OptionError(named("groups"), f" needs one label for each of {len(result.features)} features.")
    ax, looks, handles = new_axes(ax, size=(5.8, 3.6)), dict(zip(dict.fromkeys(labels), styles(), strict=False)), {}
    label_of = dict(zip(result.features, labels, strict=True))
    for feature, line in rows.groupby("feature", sort=False):
        color, marker = looks[label := label_of[feature]]
        (handles[label],) = ax.plot(
            line["x"], line[quantity].abs(), color=color, marker=marker, markersize=3, linewidth=0.8
        )
    ax.set(ylabel=QUANTITIES[quantity], ylim=(0, None))
    legend(ax, list(handles.values()), [text(label) for label in handles])
    return _label_blocks(ax, result, rows)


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
    rows, ax = _rows(result, "blocks", "predicted_correct", "category=", observer), new_axes(ax, size=(5.8, 3.6))
    predicted = _series(ax, rows, "predicted_correct", "predicted_correct_low", "predicted_correct_high", BLUE, "o")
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
    rows = _rows(result, "blocks", "ess" if templates else "dot_product", "ideal= or templates=", observer)
    ax, handles = new_axes(ax, size=(5.8, 3.6)), {}
    ideals = {} if templates else _ideals(result, rows)
    if ideals and rows["observer"].nunique() == 1:
        templates = {f"Ideal from block {label_text(block)}": weights for block, weights in ideals.items()}
    for block in list(ideals)[1:]:
        ax.axvline(_blocks(result).index(block) - 0.5, color=GREY, linewidth=1, linestyle=":")
    for (name, weights), look in zip((templates or {}).items(), styles(), strict=False):
        table = result._dot_products(weights, result.options["confidence"])
        handles[text(name)] = _series(
            ax, rows[["observer", "block", "x"]].merge(table), "dot_product", "low", "high", *look
        )
    if not templates:
        handles["Observer"] = _series(ax, rows, "dot_product", "dot_product_low", "dot_product_high", BLUE, "o")
    if rows["perfect_dot_product"].notna().any():
        (handles["Perfect template"],) = ax.plot(rows["x"], rows["perfect_dot_product"], "_", color=BLACK, markersize=9)
    ax.set(ylabel="Normalised dot product", ylim=(min(ax.get_ylim()[0], 0), 1.03))
    legend(ax, list(handles.values()), list(handles))
    return _label_blocks(ax, result, rows)


def _rows(result: BlockTables, table: str, column: str, needs: str, observer: Hashable | None) -> pd.DataFrame:
    """Give the rows that have `column`, with `x`: their block's place, and within it their observer's."""
    rows = rows_to_draw(
        checked(result, BlockTables), table, f"a fitted block and {needs}", observer=observer, column=column
    )
    blocks, (who, observers) = _blocks(result), pd.factorize(rows["observer"])
    if len(blocks) == 1 and len(observers) > 1:
        return rows.assign(x=who)
    return rows.assign(x=[blocks.index(block) for block in rows["block"]] + 0.7 * ((who + 0.5) / len(observers) - 0.5))


def _ideals(result: BlockTables, rows: pd.DataFrame) -> dict[Any, Floats]:
    """Give each ideal template by its first block, if there are a few."""
    by_block = result.weights.drop_duplicates(["block", "feature"]).groupby("block", sort=False)["ideal"].agg(tuple)
    distinct = by_block.loc[rows.sort_values("x")["block"].unique()].drop_duplicates()
    return {block: np.array(weights) for block, weights in distinct.items()} if 2 <= len(distinct) <= 4 else {}


def _blocks(result: BlockTables) -> list[Any]:
    blocks = list(dict.fromkeys(result.blocks["block"]))
    return sorted(blocks) if all(isinstance(block, int | float) for block in blocks) else blocks


def _series(ax: Axes, rows: pd.DataFrame, middle: str, low: str, high: str, color: str, marker: str) -> Line2D:
    is_one = rows["observer"].nunique() == 1
    intervals(ax, rows["x"], rows[low], rows[high], color, alpha=1 if is_one else 0.4)
    return ax.plot(
        rows["x"], rows[middle], marker, color=color, markersize=4, linestyle="-" if is_one else "", linewidth=1
    )[0]


def _label_blocks(ax: Axes, result: BlockTables, rows: pd.DataFrame) -> Axes:
    labels, name = _blocks(result), "Block"
    if rows["observer"].nunique() > 1:
        labels, name = (
            (list(rows["observer"]), "Observer") if len(labels) == 1 else (labels, "Block (observers side by side)")
        )
    step = -(-len(labels) // 24)
    name_ticks(ax, np.arange(0, len(labels), step), labels[::step])
    ax.set(xlabel=name, xlim=(-0.6, len(labels) - 0.4))
    title(ax, rows)
    return ax
