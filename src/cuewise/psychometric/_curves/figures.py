"""Psychometric curves, and their thresholds."""

from collections.abc import Hashable

import numpy as np
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from cuewise._core.errors import NothingToDrawError
from cuewise._drawing.parts import checked, intervals, legend, name_ticks, rows_to_draw, styles, text, title
from cuewise._drawing.style import BLACK, BLUE, GREY, Axes, new_axes
from cuewise._table import ONLY
from cuewise.cues import CueResult
from cuewise.psychometric import CurveResult

_SIZE = (6.2, 3.7)


def psychometric_curves(
    result: CueResult | CurveResult, *, observer: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one observer's responses, sized by their trials, with the fitted curves and their pointwise bands.

    Parameters
    ----------
    result : CueResult or CurveResult
        From `cues.analyze_choices` or `psychometric.fit_curves`.
    observer : optional
        The observer to draw; by default the first.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    kind = CurveResult if isinstance(result, CurveResult) else CueResult
    rows = rows_to_draw(result, "proportions", "fitted curves of choices", observer=observer, kind=kind)
    shown = [rows["observer"].iloc[0]]
    rows = rows[rows["observer"].isin(shown)]
    if isinstance(result, CurveResult):
        curves, combined = result.predict(observer=shown[0]), {}
    else:
        curves, combined = result.curves[result.curves["observer"].isin(shown)], result.combined
    ax, handles, labels = new_axes(ax, size=_SIZE), [], []
    for (condition, points), (color, marker) in zip(rows.groupby("condition", sort=False), styles(), strict=False):
        curve = curves[curves["condition"].isin([condition])]
        ax.fill_between(curve["stimulus"], curve["low"], curve["high"], color=color, alpha=0.15, linewidth=0)
        style = "-" if condition in combined or not combined else "--"
        (line,) = ax.plot(curve["stimulus"], curve["fitted"], style, color=color, linewidth=1.3)
        area = 4 + 22 * points["n"] / rows["n"].max()
        dots = ax.scatter(points["stimulus"], points["proportion"], area, color=color, marker=marker, zorder=3)
        handles.append((line, dots))
        labels.append(text(condition))
    if labels != [ONLY]:
        legend(ax, handles, labels)
    guess, floor = result.options.get("guess", 0), 0.0
    if is_scored := not isinstance(guess, str) and guess > 0:
        ax.axhline(guess, color=GREY, linewidth=0.7, linestyle=":")
        floor = min(guess, rows["proportion"].min())
    ylabel = "Proportion correct" if is_scored else "Proportion of positive choices"
    ax.set(xlabel="Stimulus", ylabel=ylabel, ylim=(floor - 0.03, 1.03))
    if result.options.get("log"):
        _log_axis(ax, "x")
    title(ax, rows)
    return ax


def population_curves(result: CurveResult, *, ax: Axes | None = None) -> Axes:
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
    if not checked(result, CurveResult).options["pool"]:
        raise NothingToDrawError("There is nothing to draw: this figure needs curves that were fitted with pool=True.")
    ax, handles, labels = new_axes(ax, size=_SIZE), [], []
    for (condition, rows), (color, _) in zip(result.predict().groupby("condition", sort=False), styles(), strict=False):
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
        _log_axis(ax, "x")
    return ax


def thresholds(result: CurveResult, *, level: float | None = None, ax: Axes | None = None) -> Axes:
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
    rows = checked(result, CurveResult).thresholds(level)
    level = rows["level"].iloc[0]
    across, within = ("condition", "observer") if rows["condition"].nunique() > 1 else ("observer", "condition")
    place, names = rows[across].factorize(use_na_sentinel=False)
    rank, members = rows[within].factorize(use_na_sentinel=False)
    rows = rows.assign(x=place + 0.6 * ((rank + 0.5) / len(members) - 0.5), rank=rank).dropna(subset="threshold")
    ax = new_axes(ax, size=_SIZE)
    if result.options["log"]:
        _log_axis(ax, "y")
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


def _log_axis(ax: Axes, which: str) -> None:
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(_PlainMinorLabels(minor_thresholds=(1.5, 0.4)))


class _PlainMinorLabels(LogFormatter):
    """Write 0.3, and not 3e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"
