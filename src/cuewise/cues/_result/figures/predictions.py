"""What observers did, against what the optimal observer would do."""

import numpy as np
import pandas as pd

from cuewise._core.errors import NothingToDrawError
from cuewise._drawing.parts import intervals, legend, name_ticks, styles, text
from cuewise._drawing.style import BLACK, BLUE, GREY, VERMILION, Axes, new_axes
from cuewise.cues._result.figures.parts import first_cue_only, rows_to_draw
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
    x, names = np.arange(len(rows), dtype=float), rows["observer"].tolist()
    ax = new_axes(ax, size=(float(np.clip(3.6 + 0.3 * len(rows), 5.2, 14)), 3.8))
    handles = {"Optimal": ax.axhline(100, color=GREY, linewidth=0.9, linestyle="--")}
    shift = 0.14 * correlated
    intervals(ax, x - shift, rows["efficiency_low"], rows["efficiency_high"], BLUE)
    (handles["Assuming independent cues"],) = ax.plot(x - shift, rows["efficiency"], "o", color=BLUE)
    if correlated and rows["correlation"].notna().all():
        (handles["Fitted correlation (above)"],) = ax.plot(
            x + shift, rows["efficiency_correlated"], "s", color=VERMILION
        )
        rejected = result.tests.loc[result.tests["test"] == "correlation", "rejected"]
        for position, rho, starred in zip(x, rows["correlation"], rejected, strict=True):
            label = f"{rho:.2f}".removeprefix("0") + "*" * starred
            ax.text(position, 1.01, label, transform=ax.get_xaxis_transform(), ha="center", fontsize="x-small")
    for group in result.group[result.group["test"] == "optimal"].itertuples():
        x, names = np.append(x, x[-1] + 1.5), [*names, "Group"]
        intervals(ax, x[-1], group.low, group.high, BLACK)
        (handles["Group"],) = ax.plot(x[-1], group.statistic, "D", color=BLACK)
    legend(ax, list(handles.values()), list(handles))
    name_ticks(ax, x, names)
    top = min(1.05 * ax.dataLim.y1, 3 * max(100, rows["efficiency"].max()))
    ax.set(xlabel="Observer", ylabel="Efficiency (%)", xlim=(-0.7, x[-1] + 0.7), ylim=(0, max(top, 110)))
    return ax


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
    sigmas = rows[["predicted", "predicted_high", "predicted_low", "reliability", "high", "low"]] ** -0.5
    largest = sigmas[["predicted", "reliability"]].max(axis=None)
    limits = 0, 1.05 * min(sigmas.max(axis=None), 1.6 * largest)
    ax = _against_prediction(ax, sigmas, rows["condition"].map(text), limits)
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
    rows = first_cue_only(result, rows_to_draw(result, "weights", "conflict trials", column="observed"))
    rows = rows.dropna(subset="predicted")
    if rows.empty:
        raise NothingToDrawError(
            "There is nothing to draw: predicted weights need single-cue trials. Try weights_by_conflict."
        )
    series = pd.Series([f"{text(row.cue)} in {text(row.condition)}" for row in rows.itertuples()], rows.index)
    limits = min(0, rows["observed"].min()) - 0.05, max(1, rows["observed"].max()) + 0.05
    values = rows[["predicted", "predicted_low", "predicted_high", "observed", "low", "high"]]
    ax = _against_prediction(ax, values, series, limits)
    ax.set(xlabel="Optimal weight, from the single cues", ylabel="Observed weight")
    return ax


def _against_prediction(ax: Axes | None, values: pd.DataFrame, series: pd.Series, limits: tuple[float, float]) -> Axes:
    """Scatter about the line of equality. The columns are x and its interval, then y and its interval."""
    ax = new_axes(ax, size=(5.6, 3.9))
    handles, labels = ax.plot(limits, limits, color=GREY, linewidth=0.9, linestyle="--"), ["Optimal"]
    alpha = 0.3 if len(values) > 12 else 0.8
    for (label, rows), (color, marker) in zip(values.clip(*limits).groupby(series, sort=False), styles(), strict=False):
        x, left, right, y, low, high = rows.to_numpy().T
        intervals(ax, x, low, high, color, alpha)
        ax.hlines(y, left, right, color=color, alpha=alpha, linewidth=1)
        handles += ax.plot(x, y, marker, color=color, markersize=5, markeredgecolor="white", markeredgewidth=0.4)
        labels.append(label)
    legend(ax, handles, labels)
    ax.set(xlim=limits, ylim=limits)
    return ax
