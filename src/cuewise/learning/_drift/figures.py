"""Figures of weights that drift from trial to trial."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cuewise._analysis.figures import checked, rows_to_draw
from cuewise._core.typing import Floats
from cuewise._drawing.parts import MOST_LINES, heat_map, legend, text, title
from cuewise._drawing.style import BLACK, BLUE, DASHES, GREY, LIGHT_GREY, PALETTE, VERMILION, Axes, new_axes, new_grid
from cuewise._table import as_list, listing, unknown
from cuewise.learning._drift.tables import DriftTables

_MOST_POINTS = 500  # along the trials
_MOST_SESSIONS = 100  # that are marked
_MOST_NEW_IDEALS = 3  # that are marked


def weight_paths(
    result: DriftTables,
    *,
    features: Sequence[Hashable] | None = None,
    observer: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each weight's path with its band, or a heat map of more than seven. Lines mark sessions and changes.

    Parameters
    ----------
    result : learning.DriftResult
        From `learning.track_weights`.
    features : list, optional
        The weights to draw, in order; by default all.
    observer : optional
        Whose weights to draw, if there are several observers.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = _one_observer(result, "weights", needs="a fitted observer", observer=observer)
    known = list(rows["feature"].unique())
    names = known if features is None else [str(name) for name in as_list(features)]
    for name in names:
        if name not in known:
            raise unknown("feature", name, known)
    places = [known.index(name) for name in names]

    def paths(column: str) -> Floats:
        """Give a column as [chosen feature, trial]."""
        return rows[column].to_numpy().reshape(len(known), -1)[places]

    mean = paths("mean")
    n_trials = mean.shape[1]
    height = 3.6 if len(names) <= 24 else 5
    ax = new_axes(ax, size=(7, height))
    events = _events(result, rows)
    is_image = len(names) > MOST_LINES
    if is_image:
        heat_map(ax, _binned(mean), names, "Weight", (1, n_trials))
    else:
        _draw_paths(ax, names, mean, paths("low"), paths("high"), events)
        ax.set_ylabel(f"Weight, with {100 * result.options['confidence']:g}% band")
    _mark_events(ax, events, n_trials, is_image=is_image)
    title(ax, rows)
    return ax


def _binned(paths: Floats) -> Floats:
    """Average [feature, trial] over runs of trials, so that there are few enough columns to draw."""
    edges = np.unique(np.linspace(0, paths.shape[1], _MOST_POINTS + 1).astype(int))
    return np.add.reduceat(paths, edges[:-1], axis=1) / np.diff(edges)


def _draw_paths(ax: Axes, names: list[str], mean: Floats, low: Floats, high: Floats, events: pd.DataFrame) -> None:
    """Draw each feature's line and band, at some of the trials. The arrays are [feature, trial]."""
    evenly_spaced = np.linspace(0, mean.shape[1] - 1, _MOST_POINTS).astype(int)
    # The trials on both sides of each event are kept, so that a jump stays upright.
    after_event = events["trial"].to_numpy()[:_MOST_SESSIONS] - 1
    shown = np.unique(np.concatenate([evenly_spaced, after_event, after_event - 1]))

    ax.axhline(0, color=GREY, linewidth=0.8)
    handles = [
        _draw_band(ax, shown + 1, mean[row, shown], low[row, shown], high[row, shown], PALETTE[row], DASHES[row])
        for row in range(len(names))
    ]
    legend(ax, handles, [text(name) for name in names])


def learning_curves(result: DriftTables, *, observer: Hashable | None = None, axes: Any = None) -> NDArray:
    """Draw the dot product with the ideal weights, and the weight on reliable and on unreliable features.

    Parameters
    ----------
    result : learning.DriftResult
        From `learning.track_weights`, given `ideal`.
    observer : optional
        Whose curves to draw, if there are several observers.
    axes : pair of Axes, optional
        Where to draw.

    Returns
    -------
    ndarray of Axes
    """
    rows = _one_observer(result, "measures", needs="ideal=", observer=observer)
    grid = new_grid(axes, 2, 1, sharex=True, panel=(6.2, 2))
    top, bottom = grid

    # The measures jump where the ideal changes, so each stretch with one ideal has lines of its own.
    has_new_ideal = rows["template"].diff().fillna(0) != 0
    for _, stretch in rows.groupby(has_new_ideal.cumsum()):
        _draw_measure(top, stretch, "dot_product", BLUE, "-")
        reliable = _draw_measure(bottom, stretch, "reliable", BLUE, "-")
        unreliable = _draw_measure(bottom, stretch, "unreliable", VERMILION, "--")
    for trial in rows.loc[has_new_ideal, "trial"].head(_MOST_NEW_IDEALS):
        top.axvline(trial - 0.5, color=GREY, linewidth=0.8)
        top.annotate(
            "New ideal",
            xy=(trial, 0),
            xycoords=("data", "axes fraction"),
            xytext=(4, 4),
            textcoords="offset points",
            fontsize="small",
        )

    lowest, _ = top.get_ylim()
    top.set(ylabel="Dot product with ideal", ylim=(min(lowest, 0), 1.03))
    bottom.axhline(0, color=GREY, linewidth=0.8)
    bottom.set_ylabel("Mean weight")
    legend(bottom, [reliable, unreliable], ["Reliable features", "Unreliable features"])
    events = _events(result, rows)
    for ax in grid:
        _mark_events(ax, events, rows["trial"].max(), is_image=False)
    top.set_xlabel("")
    title(top, rows)
    return grid


def _one_observer(result: DriftTables, table: str, *, needs: str, observer: Hashable | None) -> pd.DataFrame:
    """Give one observer's rows of a table. If there are several, the user must choose."""
    rows = rows_to_draw(checked(result, DriftTables), table, needs, observer=observer)
    if rows["observer"].nunique() > 1:
        raise ValueError(f"Choose an observer= from {listing(rows['observer'].unique())}.")
    return rows


def _events(result: DriftTables, rows: pd.DataFrame) -> pd.DataFrame:
    """Give the trials that open a session or a named change, for the observer whose `rows` these are."""
    trials = result.predictions
    events = trials[trials["new_session"] | trials["change"]]
    observer = rows["observer"].iloc[0]
    return events[events["observer"].isin([observer])]


def _draw_measure(ax: Axes, rows: pd.DataFrame, name: str, color: str, dashes: str) -> tuple[Patch, Any]:
    return _draw_band(ax, rows["trial"], rows[name], rows[f"{name}_low"], rows[f"{name}_high"], color, dashes)


def _draw_band(ax: Axes, x: Any, middle: Any, low: Any, high: Any, color: str, dashes: Any) -> tuple[Patch, Any]:
    """Draw a line over its band, and give a legend's handle that shows both."""
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
    (line,) = ax.plot(x, middle, color=color, linestyle=dashes, linewidth=1.3)
    return Patch(color=color, alpha=0.2, linewidth=0), line


def _mark_events(ax: Axes, events: pd.DataFrame, n_trials: int, *, is_image: bool) -> None:
    """Draw a line just before each new session and named change, and explain the lines in the axis's label."""
    sessions = events.loc[events["new_session"], "trial"] - 0.5
    changes = events.loc[events["change"], "trial"] - 0.5
    full_height: dict[str, Any] = {"ymin": 0, "ymax": 1, "transform": ax.get_xaxis_transform()}

    keys = []
    if 0 < len(sessions) <= _MOST_SESSIONS:
        # The lines lie behind curves, but an image would hide them there.
        color, zorder = (GREY, 1.0) if is_image else (LIGHT_GREY, 0.0)
        ax.vlines(sessions, **full_height, color=color, linewidth=0.7, zorder=zorder)
        keys.append("grey lines: new sessions")
    ax.vlines(changes, **full_height, color=BLACK, linewidth=1, linestyle=":")
    if len(changes):
        keys.append("dotted: named changes")
    label = f"Trial ({'; '.join(keys)})" if keys else "Trial"
    ax.set(xlabel=label, xlim=(1, n_trials))
