"""What observers did, against what the optimal observer would do."""

import numpy as np
import pandas as pd

from cuewise._core.errors import NothingToDrawError
from cuewise._core.typing import Floats
from cuewise._drawing.parts import intervals, legend, name_ticks, styles, text
from cuewise._drawing.style import BLACK, BLUE, VERMILION, Axes, new_axes
from cuewise.cues._result.figures.parts import OPTIMAL_LINE, first_cue_only, rows_to_draw, weight_label
from cuewise.cues._result.tables import CueTables


def efficiencies(result: CueTables, *, correlated: bool = False, ax: Axes | None = None) -> Axes:
    """Draw each observer's efficiency with its interval, and the group's.

    Parameters
    ----------
    result : CueResult
        Any analysis.
    correlated : bool, default False
        Whether to add the efficiency at each observer's fitted correlation. That is written above, with an asterisk
        if the `correlation` test is rejected.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "observers", "an observer who was tested", column="efficiency")
    x = np.arange(len(rows), dtype=float)
    names = rows["observer"].tolist()
    width = float(np.clip(3.6 + 0.3 * len(rows), 5.2, 14))
    ax = new_axes(ax, size=(width, 3.8))
    handles = {"Optimal": ax.axhline(100, **OPTIMAL_LINE)}

    offset = 0.14 if correlated else 0.0  # sets an observer's two efficiencies side by side
    intervals(ax, x - offset, rows["efficiency_low"], rows["efficiency_high"], BLUE)
    (dots,) = ax.plot(x - offset, rows["efficiency"], "o", color=BLUE)
    handles["Assuming independent cues"] = dots
    if correlated and rows["correlation"].notna().all():
        (squares,) = ax.plot(x + offset, rows["efficiency_correlated"], "s", color=VERMILION)
        handles["Fitted correlation (above)"] = squares
        rejected = result.tests.loc[result.tests["test"] == "correlation", "rejected"]
        _write_correlations(ax, x, rows["correlation"], rejected)

    # The group's efficiency is the statistic of its test of optimality. A result with no group has no such row.
    for group in result.group[result.group["test"] == "optimal"].itertuples():
        x = np.append(x, x[-1] + 1.5)
        names.append("Group")
        intervals(ax, x[-1], group.low, group.high, BLACK)
        (diamond,) = ax.plot(x[-1], group.statistic, "D", color=BLACK)
        handles["Group"] = diamond

    legend(ax, list(handles.values()), list(handles))
    name_ticks(ax, x, names)
    # A very long interval is cut off, so that it does not squash the rest.
    ceiling = 3 * max(100, rows["efficiency"].max())
    top = min(1.05 * ax.dataLim.y1, ceiling)
    ax.set(xlabel="Observer", ylabel="Efficiency (%)", xlim=(-0.7, x[-1] + 0.7), ylim=(0, max(top, 110)))
    return ax


def _write_correlations(ax: Axes, x: Floats, correlations: pd.Series, rejected: pd.Series) -> None:
    """Write each observer's correlation above the axes, with an asterisk if its test is rejected."""
    for position, correlation, is_rejected in zip(x, correlations, rejected, strict=True):
        label = f"{correlation:.2f}".removeprefix("0")
        if is_rejected:
            label += "*"
        ax.text(position, 1.01, label, transform=ax.get_xaxis_transform(), ha="center", fontsize="x-small")


def predicted_sigmas(result: CueTables, *, ax: Axes | None = None) -> Axes:
    """Draw each combined condition's SD against the optimal observer's, with intervals on both.

    Parameters
    ----------
    result : CueResult
        Any analysis.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "combinations", "trials of cues alone and together")
    # An SD is a reliability to the power −½, so the high end of one interval gives the low end of the other.
    reliabilities = rows[["predicted", "predicted_high", "predicted_low", "reliability", "high", "low"]]
    sigmas = reliabilities**-0.5
    largest_estimate = sigmas[["predicted", "reliability"]].max(axis=None)
    largest_shown = min(sigmas.max(axis=None), 1.6 * largest_estimate)
    ax = _against_prediction(ax, sigmas, rows["condition"].map(text), limits=(0, 1.05 * largest_shown))
    ax.set(xlabel="Optimal SD, from the single cues", ylabel="Observed SD")
    return ax


def predicted_weights(result: CueTables, *, ax: Axes | None = None) -> Axes:
    """Draw the weights seen on conflict trials against the optimal ones, with intervals on both.

    Parameters
    ----------
    result : CueResult
        An analysis with single-cue trials and conflict trials.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "weights", "conflict trials", column="observed")
    rows = first_cue_only(result, rows).dropna(subset="predicted")
    if rows.empty:
        raise NothingToDrawError(
            "There is nothing to draw: predicted weights need single-cue trials. Try weights_by_conflict."
        )
    series = pd.Series([weight_label(row.cue, row.condition) for row in rows.itertuples()], rows.index)
    lowest = min(0, rows["observed"].min())
    highest = max(1, rows["observed"].max())
    weights = rows[["predicted", "predicted_low", "predicted_high", "observed", "low", "high"]]
    ax = _against_prediction(ax, weights, series, limits=(lowest - 0.05, highest + 0.05))
    ax.set(xlabel="Optimal weight, from the single cues", ylabel="Observed weight")
    return ax


def _against_prediction(ax: Axes | None, values: pd.DataFrame, series: pd.Series, limits: tuple[float, float]) -> Axes:
    """Scatter observed values against predicted ones, about the line of equality.

    The columns of `values` are x and the two ends of its interval, then the same for y. `series` labels each row.
    """
    ax = new_axes(ax, size=(5.6, 3.9))
    handles = ax.plot(limits, limits, **OPTIMAL_LINE)
    labels = ["Optimal"]
    opacity = 0.3 if len(values) > 12 else 0.8  # of the intervals, which many rows would crowd
    by_series = values.clip(*limits).groupby(series, sort=False)
    for (label, rows), (color, marker) in zip(by_series, styles(), strict=False):
        x, x_low, x_high, y, y_low, y_high = rows.to_numpy().T
        intervals(ax, x, y_low, y_high, color, opacity)
        ax.hlines(y, x_low, x_high, color=color, alpha=opacity, linewidth=1)
        handles += ax.plot(x, y, marker, color=color, markersize=5, markeredgecolor="white", markeredgewidth=0.4)
        labels.append(label)
    legend(ax, handles, labels)
    ax.set(xlim=limits, ylim=limits)
    return ax
