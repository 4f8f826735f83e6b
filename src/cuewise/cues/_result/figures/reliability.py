"""Reliability against weight, and measured reliabilities among their regions."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._drawing.parts import intervals, legend, name_ticks, styles, text, title
from cuewise._drawing.style import BLACK, GREY, LIGHT_GREY, ORANGE, SKY, Axes, new_axes
from cuewise.cues import theory
from cuewise.cues._result.figures.parts import rows_to_draw
from cuewise.cues._result.tables import CueTables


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
    values, correlations = _table.finite("reliabilities", reliabilities), np.ravel(correlation).tolist()
    if values.shape != (2,) or not correlations:
        raise ValueError("This figure needs the reliabilities of exactly two cues, and at least one correlation.")
    peaks = [theory.optimal_weights(values, correlation=rho, nonnegative=nonnegative)[0] for rho in correlations]
    margin = 0 if nonnegative else 0.4
    weights = np.linspace(min(0, *peaks) - margin, max(1, *peaks) + margin, 401)
    ax, handles = new_axes(ax, size=(5.6, 3.6)), []
    for rho, peak, (color, marker) in zip(correlations, peaks, styles(), strict=False):
        x = np.sort(np.append(weights, peak))
        y = theory.combined_reliability(values, np.column_stack([x, 1 - x]), correlation=rho)
        handles += ax.plot(x, y, color=color, marker=marker, markevery=[int(x.searchsorted(peak))], clip_on=False)
    for value in values:
        single = ax.axhline(value, color=GREY, linewidth=0.8, linestyle=":")
    legend(ax, [*handles, single], [*(f"ρ = {rho:g}" for rho in correlations), "Single cues"])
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
    who, observers = rows["observer"].factorize()
    several = len(observers) > 1
    x = np.arange(len(rows)) + (0.8 * who if len(rows) > len(observers) else 0)
    unit = rows["predicted"] if several else 1
    value, low, high, worst, best, optimal = (
        (rows[name] / unit).to_numpy() for name in ("reliability", "low", "high", "worst", "best", "predicted")
    )
    top = 1.08 * max(1.15 * optimal.max(), value.max(), min(high.max(), 3 * max(value.max(), optimal.max())))
    ax = new_axes(ax, size=(float(np.clip(5 + 0.11 * len(rows), 5.6, 14)), 3.8))
    regions = {
        "D: above optimal": (optimal, top, LIGHT_GREY, 0.5),
        "C: better than the best cue": (best, optimal, SKY, 0.6),
        "B: between the cues": (worst, best, ORANGE, 0.35),
        "A: below the worst cue": (0, worst, GREY, 0.45),
    }
    handles: list[object] = [
        ax.bar(x, upper - lower, 0.86, lower, color=color, alpha=alpha, linewidth=0)
        for lower, upper, color, alpha in regions.values()
    ]
    handles.append(ax.hlines(optimal, x - 0.43, x + 0.43, color=BLACK, linewidth=0.9, linestyle="--"))
    labels = [*regions, "Optimal"]
    intervals(ax, x, low, np.minimum(high, top), BLACK)
    which, conditions = rows["condition"].factorize()
    for index, (condition, (_, marker)) in enumerate(zip(conditions, styles(), strict=False)):
        own = which == index
        points = ax.plot(x[own], value[own], marker if several else "o", color=BLACK, markersize=4 if several else 6)
        if several or index == 0:
            handles += points
            labels.append(text(condition) if several else "Measured")
    legend(ax, handles, labels)
    if several:
        name_ticks(ax, np.bincount(who, x) / np.bincount(who), observers)
        ax.set(xlabel="Observer", ylabel="Reliability / optimal reliability")
    else:
        name_ticks(ax, x, rows["condition"])
        ax.set(xlabel="Combined condition", ylabel="Reliability")
    ax.set(xlim=(-0.8, x[-1] + 0.8), ylim=(0, top))
    title(ax, rows)
    return ax
