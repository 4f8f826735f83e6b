"""Figures of psychometric curves and of their thresholds."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cuewise._analysis.figures import checked, rows_to_draw
from cuewise._core import checks
from cuewise._core.errors import NothingToDrawError
from cuewise._core.text import capitalised
from cuewise._drawing.curves import SIZE, draw_curves, log_axis
from cuewise._drawing.parts import intervals, legend, name_ticks, round_log_ticks, styles, text, with_units
from cuewise._drawing.style import BLACK, BLUE, GREY, Axes, new_axes
from cuewise._table import ONLY
from cuewise.psychometric._curves.measures import measure_named
from cuewise.psychometric._curves.predictions import predict
from cuewise.psychometric._curves.tables import CurveTables
from cuewise.psychometric._curves.thresholds import thresholds_at


def fitted_curves(result: CurveTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw one observer's curves over their data. By default the observer is the first."""
    proportions = rows_to_draw(result, "proportions", "fitted curves of choices", observer=observer)
    observer = proportions["observer"].iloc[0]
    proportions = proportions[proportions["observer"].isin([observer])]
    guess = result.options["guess"]
    fixed_guess = 0 if isinstance(guess, str) else guess
    curves = predict(result, observer=observer)
    has_blanks = result.options["log"] and (proportions["stimulus"] == 0).any()
    if has_blanks:  # which a log axis has no place for
        shown = proportions["stimulus"][proportions["stimulus"] > 0]
        lowest = min(shown.min(), curves["stimulus"].min())
        place_of_blanks = lowest * (lowest / shown.max()) ** 0.15
        proportions = proportions.replace({"stimulus": {0: place_of_blanks}})
    ax = draw_curves(ax, proportions, curves, guess=fixed_guess)
    if has_blanks:
        ax.axvline(np.sqrt(place_of_blanks * lowest), color=GREY, linewidth=0.7, linestyle="--")
        ax.text(place_of_blanks, 0.7, "blank trials", rotation=90, color=GREY, ha="center", va="center", size="small")
    ax.set_xlabel(with_units("Stimulus", result.options.get("units")))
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
    ax = new_axes(ax, size=SIZE)
    handles, labels = [], []
    by_condition = predict(result).groupby("condition", sort=False)
    for (condition, rows), (color, _) in zip(by_condition, styles(), strict=False):
        for _, curve in rows.groupby("observer", sort=False):
            ax.plot(curve["stimulus"], curve["fitted"], color=color, alpha=0.35, linewidth=0.5)
        population = rows[rows["observer"].isna()]
        stimuli = population["stimulus"]
        ax.fill_between(stimuli, population["low"], population["high"], color=color, alpha=0.2, linewidth=0)
        (line,) = ax.plot(stimuli, population["fitted"], color=color, linewidth=2)
        handles.append(line)
        labels.append(text(condition))
    if labels != [ONLY]:
        legend(ax, handles, labels)
    ax.set(xlabel=with_units("Stimulus", result.options.get("units")), ylabel="Probability")
    ax.set_title("The population (thick) and each observer (thin)", fontsize="medium")
    if result.options["log"]:
        log_axis(ax, "x")
    return ax


def thresholds(
    result: CurveTables, *, level: float | None = None, ax: Axes | None = None, measure: str = "threshold"
) -> Axes:
    """Draw each curve's threshold with its interval. An open mark has a note, and an arrow is an end that is not set.

    Parameters
    ----------
    result : CurveResult
        From `psychometric.fit_curves`.
    level : float, optional
        The probability at the threshold; by default the result's own.
    ax : Axes, optional
        Where to draw.
    measure : {"threshold", "pse", "jnd"}, default "threshold"
        What to draw.

    Returns
    -------
    Axes
    """
    chosen = measure_named(checked(result, CurveTables), checks.one_of("measure", measure, ("threshold", "pse", "jnd")))
    if measure == "threshold":
        rows = thresholds_at(result, level)
        title = f"Threshold at {100 * rows['level'].iloc[0]:g}%"
    else:
        column, title = {"pse": "midpoint"}.get(measure, measure), chosen.words
        rows = result.parameters.rename(columns={column: "threshold", f"{column}_low": "low", f"{column}_high": "high"})
    is_log = chosen.scale == "log"
    # Several conditions each have a tick, with their observers side by side. Otherwise each observer has a tick.
    has_conditions = rows["condition"].nunique() > 1
    if has_conditions:
        across, within = "condition", "observer"
    else:
        across, within = "observer", "condition"
    tick, names = rows[across].factorize(use_na_sentinel=False)
    rank, members = rows[within].factorize(use_na_sentinel=False)
    offset = 0.6 * ((rank + 0.5) / len(members) - 0.5)
    rows = rows.assign(x=tick + offset, rank=rank).dropna(subset="threshold")

    ax = new_axes(ax, size=SIZE)
    if is_log:
        log_axis(ax, "y")
    if has_conditions:
        for _, one_observer in rows.sort_values("x").groupby("rank"):
            ax.plot(one_observer["x"], one_observer["threshold"], color=GREY, alpha=0.35, linewidth=0.6)
    edge_colors = [BLACK if observer is None else BLUE for observer in rows["observer"]]  # None is the population
    face_colors = np.where(rows["note"] == "", edge_colors, "white")
    ax.scatter(rows["x"], rows["threshold"], 18, facecolors=face_colors, edgecolors=edge_colors, zorder=3)
    y_limits = _draw_intervals(ax, rows, is_log=is_log)

    name_ticks(ax, np.arange(len(names)), ["" if name == ONLY else name for name in names])
    x_label = text(", ".join(result._names().factors)) if has_conditions else "observer"
    ax.set(
        xlabel=capitalised(x_label),
        ylabel=with_units(title, result.options.get("units")),
        xlim=(-0.6, len(names) - 0.4),
        ylim=y_limits,
    )
    if is_log:
        round_log_ticks(ax)
    return ax


def _draw_intervals(ax: Axes, rows: pd.DataFrame, *, is_log: bool) -> tuple[float, float]:
    """Draw each row's interval, and give the limits of the y axis that hold all the finite ends.

    An open end is drawn as far as those limits, and ends in an arrowhead.
    """
    x = rows["x"]
    ends = rows[["low", "high"]].to_numpy()
    is_open = np.isinf(ends)
    if is_log:
        is_open |= ends == 0

    end_points = np.column_stack([np.repeat(x, 2), ends.ravel()])
    ax.update_datalim(end_points[~is_open.ravel()])
    ax.autoscale_view()
    limits = ax.get_ylim()

    low, high = np.where(is_open, limits, ends).T
    intervals(ax, x, low, high, BLUE)
    for has_arrow, limit, arrowhead in zip(is_open.T, limits, ("v", "^"), strict=True):
        if has_arrow.any():
            y = np.full(has_arrow.sum(), limit)
            ax.plot(x[has_arrow], y, arrowhead, color=BLUE, markersize=4, clip_on=False)
    return limits
