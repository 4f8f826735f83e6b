"""Psychometric curves over their data, from plain tables."""

from collections.abc import Collection, Hashable

import pandas as pd
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from cuewise._drawing.parts import legend, styles, text, title
from cuewise._drawing.style import GREY, Axes, new_axes
from cuewise._table import ONLY

SIZE = (6.2, 3.7)


def draw_curves(
    ax: Axes | None,
    proportions: pd.DataFrame,
    curves: pd.DataFrame,
    *,
    guess: float,
    combined: Collection[Hashable] = (),
) -> Axes:
    """Draw one observer's proportions, sized by their trials, and the fitted curves with their bands.

    `guess` is the chance rate of a scored task, or 0. If some conditions are `combined`, the others are dashed.
    """
    ax, handles, labels = new_axes(ax, size=SIZE), [], []
    by_condition = proportions.groupby("condition", sort=False)
    for (condition, points), (color, marker) in zip(by_condition, styles(), strict=False):
        curve = curves[curves["condition"].isin([condition])]
        ax.fill_between(curve["stimulus"], curve["low"], curve["high"], color=color, alpha=0.15, linewidth=0)
        style = "--" if combined and condition not in combined else "-"
        (line,) = ax.plot(curve["stimulus"], curve["fitted"], style, color=color, linewidth=1.3)
        area = 4 + 22 * points["n"] / proportions["n"].max()
        dots = ax.scatter(points["stimulus"], points["proportion"], area, color=color, marker=marker, zorder=3)
        handles.append((line, dots))
        labels.append(text(condition))
    if labels != [ONLY]:
        legend(ax, handles, labels)

    floor, ylabel = 0.0, "Proportion of positive choices"
    if guess:
        ax.axhline(guess, color=GREY, linewidth=0.7, linestyle=":")
        floor, ylabel = min(guess, proportions["proportion"].min()), "Proportion correct"
    ax.set(xlabel="Stimulus", ylabel=ylabel, ylim=(floor - 0.03, 1.03))
    title(ax, proportions)
    return ax


def log_axis(ax: Axes, which: str) -> None:
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(_PlainMinorLabels(minor_thresholds=(1.5, 0.4)))


class _PlainMinorLabels(LogFormatter):
    """Write 0.3, and not 3e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"
