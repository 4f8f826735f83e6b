"""Psychometric curves, and their thresholds."""

from collections.abc import Hashable

import numpy as np

from cuewise._analysis.figures import checked, rows_to_draw
from cuewise._core.errors import NothingToDrawError
from cuewise._drawing.curves import SIZE, draw_curves, log_axis
from cuewise._drawing.parts import intervals, legend, name_ticks, styles, text
from cuewise._drawing.style import BLACK, BLUE, GREY, Axes, new_axes
from cuewise._table import ONLY
from cuewise.psychometric._curves.predictions import predict
from cuewise.psychometric._curves.tables import CurveTables
from cuewise.psychometric._curves.thresholds import thresholds_at


def fitted_curves(result: CurveTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw one observer's curves, or the first's."""
    rows = rows_to_draw(result, "proportions", "fitted curves of choices", observer=observer)
    observer = rows["observer"].iloc[0]
    guess = result.options["guess"]
    fixed_guess = 0 if isinstance(guess, str) else guess
    ax = draw_curves(ax, rows[rows["observer"].isin([observer])], predict(result, observer=observer), guess=fixed_guess)
    if result.options["log"]:
        log_axis(ax, "x")
    return ax


def population_curves(result: CurveTables, *, ax: Axes | None = None) -> Axes:
    """Draw the population's curves with their bands, over each observer's.

    Parameters
    ----------
    result : CurveResult
        From `psychometric.fit_curves` with ``pool=True``.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    if not checked(result, CurveTables).options["pool"]:
        raise NothingToDrawError("There is nothing to draw: this figure needs curves that were fitted with pool=True.")
    ax, handles, labels = new_axes(ax, size=SIZE), [], []
    for (condition, rows), (color, _) in zip(predict(result).groupby("condition", sort=False), styles(), strict=False):
        for _, own in rows.groupby("observer", sort=False):
            ax.plot(own["stimulus"], own["fitted"], color=color, alpha=0.35, linewidth=0.5)
        curve = rows[rows["observer"].isna()]
        ax.fill_between(curve["stimulus"], curve["low"], curve["high"], color=color, alpha=0.2, linewidth=0)
        handles += ax.plot(curve["stimulus"], curve["fitted"], color=color, linewidth=2)
        labels.append(text(condition))
    if labels != [ONLY]:
        legend(ax, handles, labels)
    ax.set(xlabel="Stimulus", ylabel="Probability")
    ax.set_title("The population (thick) and each observer (thin)", fontsize="medium")
    if result.options["log"]:
        log_axis(ax, "x")
    return ax


def thresholds(result: CurveTables, *, level: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw each curve's threshold with its interval. An open mark has a note, and an arrow is an end that is not set.

    Parameters
    ----------
    result : CurveResult
        From `psychometric.fit_curves`.
    level : float, optional
        The probability at the threshold; by default the result's own.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = thresholds_at(checked(result, CurveTables), level)
    level = rows["level"].iloc[0]
    across, within = ("condition", "observer") if rows["condition"].nunique() > 1 else ("observer", "condition")
    place, names = rows[across].factorize(use_na_sentinel=False)
    rank, members = rows[within].factorize(use_na_sentinel=False)
    rows = rows.assign(x=place + 0.6 * ((rank + 0.5) / len(members) - 0.5), rank=rank).dropna(subset="threshold")
    ax = new_axes(ax, size=SIZE)
    if result.options["log"]:
        log_axis(ax, "y")
    for _, own in rows.sort_values("x").groupby("rank") if across == "condition" else ():
        ax.plot(own["x"], own["threshold"], color=GREY, alpha=0.35, linewidth=0.6)
    color = [BLACK if observer is None else BLUE for observer in rows["observer"]]
    fill = np.where(rows["note"] == "", color, "white")
    ax.scatter(rows["x"], rows["threshold"], 18, facecolors=fill, edgecolors=color, zorder=3)
    ends = rows[["low", "high"]].to_numpy()
    is_open = np.isinf(ends) | (result.options["log"] & (ends == 0))
    ax.update_datalim(np.column_stack([np.repeat(rows["x"], 2), ends.ravel()])[~is_open.ravel()])
    ax.autoscale_view()
    limits = ax.get_ylim()
    low, high = np.where(is_open, limits, ends).T
    intervals(ax, rows["x"], low, high, BLUE)
    for side, limit, marker in zip(is_open.T, limits, "v^", strict=True):
        if side.any():
            ax.plot(rows["x"][side], np.full(side.sum(), limit), marker, color=BLUE, markersize=4, clip_on=False)
    name_ticks(ax, np.arange(len(names)), ["" if name == ONLY else name for name in names])
    ax.set(xlabel=across.title(), ylabel=f"Threshold at {100 * level:g}%", xlim=(-0.6, len(names) - 0.4), ylim=limits)
    return ax
