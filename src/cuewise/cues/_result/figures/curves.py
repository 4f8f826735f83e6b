"""Curves over blocks, conflicts and stimuli."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from cuewise._drawing.curves import draw_curves, draw_response_curves
from cuewise._drawing.parts import intervals, legend, styles, title, with_units
from cuewise._drawing.style import BLUE, GREY, LIGHT_GREY, Axes, new_axes
from cuewise.cues._result.figures.parts import first_cue_only, rows_to_draw, weight_label
from cuewise.cues._result.tables import CueTables

_SIZE = (6.2, 3.7)
_FAR_OFF_THE_AXES = 100  # a weight at which intervals are cut, so that an infinite one is still drawn


def setting_errors(result: CueTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw the learning curve: the summed squared error in each block.

    Parameters
    ----------
    result : CueResult
        From `cues.analyze_settings` with `block`.
    observer : optional
        The observer to draw. By default all are drawn, with their median.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "blocks", "settings analysed with block=", observer=observer)
    rows = rows.assign(order=rows.groupby("observer", sort=False).cumcount() + 1)
    by_observer = rows.groupby("observer", sort=False)
    has_several = by_observer.ngroups > 1

    ax = new_axes(ax, size=_SIZE)
    handles: dict[str, object] = {}
    if has_several:
        for _, own in by_observer:
            (line,) = ax.plot(own["order"], own["setting_error"], color=GREY, alpha=0.35, linewidth=0.6)
            handles["Observers"] = line
    median = rows.groupby("order")["setting_error"].median()
    (line,) = ax.plot(median, ".-", color=BLUE)
    handles["Median" if has_several else "Setting error"] = line

    if rows["practice"].any():
        last_of_practice = rows[rows["practice"]].groupby("observer", sort=False)["order"].max()
        is_same_for_all = len(last_of_practice) == by_observer.ngroups and last_of_practice.nunique() == 1
        label = "Practice" if is_same_for_all else "Longest practice"
        handles[label] = ax.axvspan(0.5, last_of_practice.max() + 0.5, color=LIGHT_GREY, linewidth=0, zorder=0)

    legend(ax, list(handles.values()), list(handles))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Block, in order", ylabel="Summed squared error", ylim=(0, None))
    title(ax, rows)
    return ax


def weights_by_conflict(result: CueTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw the observed weight against the size of the conflict.

    Parameters
    ----------
    result : CueResult
        An analysis with conflicts of several sizes.
    observer : optional
        The observer to draw, with intervals. Several observers are drawn as their median and quartiles.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "conflicts", "conflicts of several sizes", observer=observer, column="observed")
    has_several = rows["observer"].nunique() > 1
    rows = first_cue_only(result, rows)
    series = rows.groupby(["condition", "cue"], sort=False)
    # The series are set a little apart, so that their intervals do not hide each other.
    spacing = 0.008 * rows["conflict"].max()
    middle = (series.ngroups - 1) / 2

    ax = new_axes(ax, size=_SIZE)
    handles, labels = [], []
    in_view = [0.0, 1.0]
    for index, ((key, own), (color, marker)) in enumerate(zip(series, styles(), strict=False)):
        condition, cue = key
        points = _quartiles_over_observers(own) if has_several else own
        x = points["conflict"] + spacing * (index - middle)
        low = np.maximum(points["low"], -_FAR_OFF_THE_AXES)
        high = np.minimum(points["high"], _FAR_OFF_THE_AXES)
        intervals(ax, x, low, high, color)
        handles += ax.plot(x, points["observed"], color=color, marker=marker, markersize=5)
        labels.append(weight_label(cue, condition))
        in_view += list(points["observed"])

    legend(ax, handles, labels)
    ax.set(
        xlabel="Size of the conflict",
        ylabel="Observed weight (median, quartiles)" if has_several else "Observed weight",
        xlim=(0, None),
        ylim=(min(in_view) - 0.05, max(in_view) + 0.05),
    )
    title(ax, rows)
    return ax


def _quartiles_over_observers(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the median `observed` weight at each size of `conflict`, with its quartiles as `low` and `high`."""
    by_observer = rows.groupby("observer", sort=False)
    are_sizes_shared = rows["conflict"].nunique() <= by_observer.size().max()
    if are_sizes_shared:
        by_size = rows.groupby(rows["conflict"])
    else:
        # Where conflicts vary freely, each observer has sizes of their own, which are matched by rank.
        by_size = rows.groupby(by_observer.cumcount())
    weights = by_size["observed"]
    return pd.DataFrame(
        {
            "conflict": by_size["conflict"].median(),
            "observed": weights.quantile(0.5),
            "low": weights.quantile(0.25),
            "high": weights.quantile(0.75),
        }
    )


def fitted_curves(result: CueTables, *, observer: Hashable | None = None, ax: Any = None) -> Any:
    """Draw one observer's psychometric curves: by default, the first observer's."""
    rows = rows_to_draw(result, "proportions", "fitted curves of choices", observer=observer)
    first = rows["observer"].iloc[0]
    proportions = rows[rows["observer"].isin([first])]
    curves = result.curves[result.curves["observer"].isin([first])]
    if "response" in curves:
        x_label = with_units(
            "Target" if result.options["analysis"] == "settings" else "Stimulus", result.options["units"]
        )
        return draw_response_curves(ax, proportions, curves, result.options["ordered"], x_label)
    return draw_curves(ax, proportions, curves, guess=result.options["guess"], combined=result.combined)
