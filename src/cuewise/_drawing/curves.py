"""Draw psychometric curves over their data. The inputs are plain tables, so that any analysis can supply them."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import LogFormatter, StrMethodFormatter
from numpy.typing import NDArray

from cuewise._drawing.parts import legend, styles, text, title
from cuewise._drawing.style import GREY, Axes, new_axes, new_grid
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

    Both tables have the columns `condition` and `stimulus`. `proportions` also has `observer`, `proportion` and `n`,
    and `curves` has `fitted`, `low` and `high`. `guess` is the chance rate of a scored task, or 0. If some conditions
    are `combined`, the others are dashed.
    """
    ax = new_axes(ax, size=SIZE)
    most_trials = proportions["n"].max()
    handles, labels = [], []
    by_condition = proportions.groupby("condition", sort=False)
    for (condition, points), (color, marker) in zip(by_condition, styles(), strict=False):
        curve = curves[curves["condition"].isin([condition])]
        ax.fill_between(curve["stimulus"], curve["low"], curve["high"], color=color, alpha=0.15, linewidth=0)
        is_dashed = combined and condition not in combined
        line_style = "--" if is_dashed else "-"
        (line,) = ax.plot(curve["stimulus"], curve["fitted"], line_style, color=color, linewidth=1.3)

        areas = 4 + 22 * points["n"] / most_trials
        dots = ax.scatter(points["stimulus"], points["proportion"], areas, color=color, marker=marker, zorder=3)
        handles.append((line, dots))
        labels.append(text(condition))
    if labels != [ONLY]:
        legend(ax, handles, labels)

    if guess:
        ax.axhline(guess, color=GREY, linewidth=0.7, linestyle=":")
        floor = min(guess, proportions["proportion"].min())
        ylabel = "Proportion correct"
    else:
        floor = 0.0
        ylabel = "Proportion of positive choices"
    ax.set(xlabel="Stimulus", ylabel=ylabel, ylim=(floor - 0.03, 1.03))
    title(ax, proportions)
    return ax


def draw_response_curves(
    axes: Any, proportions: pd.DataFrame, curves: pd.DataFrame, responses: Sequence[Hashable], x_label: str
) -> NDArray:
    """Do the same for ordered `responses`, with a panel for each condition. Both tables then have a `response`."""
    by_condition = proportions.groupby("condition", sort=False)
    n_columns = min(len(by_condition), 3)
    panel_size = (2.4, 2.1) if n_columns > 1 else (5.0, 2.9)
    panels = new_grid(axes, len(by_condition), n_columns, sharex=False, panel=panel_size)
    responses = [response for response in responses if proportions["response"].isin([response]).any()]
    colors = colormaps["viridis"](np.linspace(0, 0.9, len(responses)))
    lines = {}
    for ax, (condition, points) in zip(panels, by_condition, strict=True):
        own_curves = curves[curves["condition"].isin([condition])]
        for response, color in zip(responses, colors, strict=True):
            curve, shown = (rows[rows["response"].isin([response])] for rows in (own_curves, points))
            ax.fill_between(curve["stimulus"], curve["low"], curve["high"], color=color, alpha=0.15, linewidth=0)
            (lines[response],) = ax.plot(curve["stimulus"], curve["fitted"], color=color, linewidth=1.2)
            ax.scatter(
                shown["stimulus"], shown["proportion"], 3 + 12 * shown["n"] / points["n"].max(), color=color, zorder=3
            )
        ax.set(xlabel=x_label, ylim=(-0.03, 1.03))
        if condition != ONLY:
            ax.set_title(text(condition), fontsize="medium")
    for ax in panels[::n_columns]:
        ax.set_ylabel("Proportion of responses")
    legend(panels[n_columns - 1], list(lines.values()), [text(response) for response in lines])
    panels[n_columns - 1].get_legend().set_title("Response", {"size": "small"})
    observer = proportions["observer"].iloc[0]
    if axes is None and observer != ONLY:
        panels[0].figure.suptitle(f"Observer {text(observer)}", fontsize="medium")
    return panels


def log_axis(ax: Axes, which: str) -> None:
    """Give the "x" or the "y" axis a log scale, labelled with plain numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(_PlainMinorLabels(minor_thresholds=(1.5, 0.4)))


class _PlainMinorLabels(LogFormatter):
    """Label the same minor ticks as Matplotlib would, but write 0.3 in place of 3e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        usual_label = super().__call__(x, pos)
        return f"{x:g}" if usual_label else ""
