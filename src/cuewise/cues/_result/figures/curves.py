"""Curves over blocks, conflicts and stimuli."""

from collections.abc import Hashable

import numpy as np
from matplotlib.ticker import MaxNLocator

from cuewise._drawing.curves import draw_curves
from cuewise._drawing.parts import intervals, legend, styles, text, title
from cuewise._drawing.style import BLUE, GREY, LIGHT_GREY, Axes, new_axes
from cuewise.cues._result.figures.parts import first_cue_only, rows_to_draw
from cuewise.cues._result.tables import CueTables

_SIZE = (6.2, 3.7)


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
    observers = rows.groupby("observer", sort=False)
    rows = rows.assign(order=observers.cumcount() + 1)
    ax = new_axes(ax, size=_SIZE)
    handles: dict[str, object] = {}
    if observers.ngroups > 1:
        for _, own in rows.groupby("observer", sort=False):
            (handles["Observers"],) = ax.plot(own["order"], own["setting_error"], color=GREY, alpha=0.35, linewidth=0.6)
    median = rows.groupby("order")["setting_error"].median()
    (handles["Median" if observers.ngroups > 1 else "Setting error"],) = ax.plot(median, ".-", color=BLUE)
    if rows["practice"].any():
        last = rows[rows["practice"]].groupby("observer", sort=False)["order"].max()
        label = "Practice" if len(last) == observers.ngroups and last.nunique() == 1 else "Longest practice"
        handles[label] = ax.axvspan(0.5, last.max() + 0.5, color=LIGHT_GREY, linewidth=0, zorder=0)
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
    rows, several = first_cue_only(result, rows), rows["observer"].nunique() > 1
    ax, handles, labels = new_axes(ax, size=_SIZE), [], []
    series, everything = rows.groupby(["condition", "cue"], sort=False), [0.0, 1.0]
    for index, (((condition, cue), own), (color, marker)) in enumerate(zip(series, styles(), strict=False)):
        if several:
            # Where conflicts vary freely, each observer has quartiles of their own, which are matched by rank.
            shared = own["conflict"].nunique() <= own.groupby("observer", sort=False).size().max()
            sizes = own.groupby(own["conflict"] if shared else own.groupby("observer", sort=False).cumcount())
            x, y, low, high = sizes["conflict"].median(), *(sizes["observed"].quantile(q) for q in (0.5, 0.25, 0.75))
        else:
            x, y, low, high = (own[name] for name in ("conflict", "observed", "low", "high"))
        x = x + 0.008 * rows["conflict"].max() * (index - (series.ngroups - 1) / 2)
        intervals(ax, x, np.maximum(low, -100), np.minimum(high, 100), color)
        handles += ax.plot(x, y, color=color, marker=marker, markersize=5)
        labels.append(f"{text(cue)} in {text(condition)}")
        everything += list(y)
    legend(ax, handles, labels)
    ylabel = "Observed weight (median, quartiles)" if several else "Observed weight"
    ax.set(
        xlabel="Size of the conflict",
        ylabel=ylabel,
        xlim=(0, None),
        ylim=(min(everything) - 0.05, max(everything) + 0.05),
    )
    title(ax, rows)
    return ax


def fitted_curves(result: CueTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw one observer's psychometric curves, or the first's."""
    rows = rows_to_draw(result, "proportions", "fitted curves of choices", observer=observer)
    shown = [rows["observer"].iloc[0]]
    proportions, curves = rows[rows["observer"].isin(shown)], result.curves[result.curves["observer"].isin(shown)]
    return draw_curves(ax, proportions, curves, guess=result.options["guess"], combined=result.combined)
