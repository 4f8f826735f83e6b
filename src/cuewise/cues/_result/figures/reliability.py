"""Reliability against weight, and measured reliabilities among the regions that the single cues mark out."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core.typing import Floats
from cuewise._drawing.parts import intervals, legend, name_ticks, styles, text, title
from cuewise._drawing.style import BLACK, GREY, LIGHT_GREY, ORANGE, SKY, Axes, new_axes
from cuewise.cues import theory
from cuewise.cues._result.figures.parts import rows_to_draw
from cuewise.cues._result.tables import CueTables

_BAR_WIDTH = 0.86


def reliability_by_weight(
    reliabilities: ArrayLike, *, correlation: ArrayLike = 0.0, nonnegative: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the reliability of a weighted average of two cues, and mark its peak.

    Parameters
    ----------
    reliabilities : array_like of shape (2,)
        The two cues' reliabilities.
    correlation : float or list of float, default 0
        Each value gets a curve.
    nonnegative : bool, default True
        Whether to keep to weights from 0 to 1.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    of_cues = _table.finite("reliabilities", reliabilities)
    correlations = np.ravel(correlation).tolist()
    if of_cues.shape != (2,) or not correlations:
        raise ValueError("This figure needs the reliabilities of exactly two cues, and at least one correlation.")
    optima = [theory.optimal_weights(of_cues, correlation=rho, nonnegative=nonnegative)[0] for rho in correlations]
    margin = 0 if nonnegative else 0.4
    weights = np.linspace(min(0, *optima) - margin, max(1, *optima) + margin, 401)

    ax = new_axes(ax, size=(5.6, 3.6))
    handles, labels = [], []
    for rho, optimum, (color, marker) in zip(correlations, optima, styles(), strict=False):
        # The optimal weight joins the grid, so that the curve's one marker can lie exactly on it.
        x = np.sort(np.append(weights, optimum))
        marked = int(x.searchsorted(optimum))
        y = theory.combined_reliability(of_cues, np.column_stack([x, 1 - x]), correlation=rho)
        handles += ax.plot(x, y, color=color, marker=marker, markevery=[marked], clip_on=False)
        labels.append(f"ρ = {rho:g}")
    for reliability in of_cues:
        single_cue = ax.axhline(reliability, color=GREY, linewidth=0.8, linestyle=":")

    legend(ax, [*handles, single_cue], [*labels, "Single cues"])
    ax.set(xlabel="Weight of the first cue", ylabel="Combined reliability", xlim=weights[[0, -1]], ylim=(0, None))
    return ax


def reliability_regions(result: CueTables, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw each combined reliability, with its interval, among the regions that the single cues mark out.

    Parameters
    ----------
    result : CueResult
        Any analysis.
    observer : optional
        The observer to draw. By default all are drawn, each relative to their own optimum if there are several.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "combinations", "congruent trials of cues alone and together", observer=observer)
    observer_of_row, observers = rows["observer"].factorize()
    has_several = len(observers) > 1
    x: Any = np.arange(len(rows))
    if len(rows) > len(observers):  # then a gap sets each observer's bars apart from the next's
        x = x + 0.8 * observer_of_row

    unit = rows["predicted"] if has_several else 1
    columns = ("reliability", "low", "high", "worst", "best", "predicted")
    values = {name: (rows[name] / unit).to_numpy() for name in columns}
    top = _top_of_axis(values)

    width = float(np.clip(5 + 0.11 * len(rows), 5.6, 14))
    ax = new_axes(ax, size=(width, 3.8))
    of_regions = _draw_regions(ax, x, values, top)
    intervals(ax, x, values["low"], np.minimum(values["high"], top), BLACK)
    of_points = _draw_measured(ax, x, values["reliability"], rows["condition"], has_several)
    labels, handles = zip(*of_regions, *of_points, strict=True)
    legend(ax, handles, labels)

    if has_several:
        centres = np.bincount(observer_of_row, x) / np.bincount(observer_of_row)
        name_ticks(ax, centres, observers)
        ax.set(xlabel="Observer", ylabel="Reliability / optimal reliability")
    else:
        name_ticks(ax, x, rows["condition"])
        ax.set(xlabel="Combined condition", ylabel="Reliability")
    ax.set(xlim=(-0.8, x[-1] + 0.8), ylim=(0, top))
    title(ax, rows)
    return ax


def _top_of_axis(values: dict[str, Floats]) -> float:
    """Leave room for every estimate, some of the region above the optimum, and any interval that is not very long."""
    highest_optimum = values["predicted"].max()
    highest_estimate = values["reliability"].max()
    ceiling = 3 * max(highest_estimate, highest_optimum)
    highest_end = min(values["high"].max(), ceiling)
    return 1.08 * max(1.15 * highest_optimum, highest_estimate, highest_end)


def _draw_regions(ax: Axes, x: Floats, values: dict[str, Floats], top: float) -> list[tuple[str, Any]]:
    """Draw a stacked bar of the four regions for each row, and the optimum. Give the legend's labels and handles."""
    worst, best, optimal = values["worst"], values["best"], values["predicted"]
    regions: dict[str, tuple[Any, Any, str, float]] = {
        "D: above optimal": (optimal, top, LIGHT_GREY, 0.5),
        "C: better than the best cue": (best, optimal, SKY, 0.6),
        "B: between the cues": (worst, best, ORANGE, 0.35),
        "A: below the worst cue": (0, worst, GREY, 0.45),
    }
    entries: list[tuple[str, Any]] = []
    for label, (lower, upper, color, opacity) in regions.items():
        bars = ax.bar(x, upper - lower, _BAR_WIDTH, lower, color=color, alpha=opacity, linewidth=0)
        entries.append((label, bars))
    lines = ax.hlines(optimal, x - _BAR_WIDTH / 2, x + _BAR_WIDTH / 2, color=BLACK, linewidth=0.9, linestyle="--")
    return [*entries, ("Optimal", lines)]


def _draw_measured(
    ax: Axes, x: Floats, reliabilities: Floats, conditions: pd.Series, has_several: bool
) -> list[tuple[str, Any]]:
    """Draw the measured reliabilities, and give the legend's labels and handles.

    With several observers the ticks name them, so markers must tell the conditions apart.
    """
    condition_of_row, labels = conditions.factorize()
    entries = []
    for index, (condition, (_, marker)) in enumerate(zip(labels, styles(), strict=False)):
        own = condition_of_row == index
        if has_several:
            (points,) = ax.plot(x[own], reliabilities[own], marker, color=BLACK, markersize=4)
            entries.append((text(condition), points))
        else:
            (points,) = ax.plot(x[own], reliabilities[own], "o", color=BLACK, markersize=6)
            if index == 0:
                entries.append(("Measured", points))
    return entries
