"""Weights from trial to trial."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cuewise._analysis.figures import checked, rows_to_draw
from cuewise._drawing.parts import MOST_LINES, heat_map, legend, text, title
from cuewise._drawing.style import BLACK, BLUE, DASHES, GREY, LIGHT_GREY, PALETTE, VERMILION, Axes, new_axes, new_grid
from cuewise._table import as_list, listing, unknown
from cuewise.learning._drift.tables import DriftTables

_MOST_POINTS, _MOST_SESSIONS = 500, 100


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
    rows = _own(result, "weights", "a fitted observer", observer)
    known = list(rows["feature"].unique())
    names = known if features is None else [str(name) for name in as_list(features)]
    for name in set(names) - set(known):
        raise unknown("feature", name, known)
    mean, low, high = (
        rows[column].to_numpy().reshape(len(known), -1)[[known.index(name) for name in names]]
        for column in ("mean", "low", "high")
    )
    ax, marks = new_axes(ax, size=(7, 3.6 if len(names) <= 24 else 5)), _marks(result, rows)
    if len(names) > MOST_LINES:
        edges = np.unique(np.linspace(0, mean.shape[1], _MOST_POINTS + 1).astype(int))
        heat_map(ax, np.add.reduceat(mean, edges[:-1], axis=1) / np.diff(edges), names, "Weight", (1, mean.shape[1]))
    else:
        # Both sides of each mark are kept, so that a jump stays upright.
        jumps = marks["trial"].to_numpy()[:_MOST_SESSIONS] - 1
        shown = np.unique(np.r_[np.linspace(0, mean.shape[1] - 1, _MOST_POINTS).astype(int), jumps, jumps - 1])
        ax.axhline(0, color=GREY, linewidth=0.8)
        handles = [
            _band(ax, shown + 1, mean[row, shown], low[row, shown], high[row, shown], PALETTE[row], DASHES[row])
            for row in range(len(names))
        ]
        legend(ax, handles, [text(name) for name in names])
        ax.set_ylabel(f"Weight, with {100 * result.options['confidence']:g}% band")
    _mark(ax, marks, mean.shape[1], is_image=len(names) > MOST_LINES)
    title(ax, rows)
    return ax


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
    rows = _own(result, "measures", "ideal=", observer)
    top, bottom = grid = new_grid(axes, 2, 1, sharex=True, panel=(6.2, 2))
    looks = {"dot_product": (top, BLUE, "-"), "reliable": (bottom, BLUE, "-"), "unreliable": (bottom, VERMILION, "--")}
    handles = {}
    for _, run in rows.groupby(rows["template"].diff().ne(0).cumsum()):
        for name, (ax, *look) in looks.items():
            handles[name] = _band(ax, run["trial"], *(run[name + end] for end in ("", "_low", "_high")), *look)
    for trial in rows.loc[rows["template"].diff().fillna(0).ne(0), "trial"][:3]:
        top.axvline(trial - 0.5, color=GREY, linewidth=0.8)
        top.annotate("New ideal", (trial, 0), (4, 4), ("data", "axes fraction"), "offset points", fontsize="small")
    top.set(ylabel="Dot product with ideal", ylim=(min(top.get_ylim()[0], 0), 1.03))
    bottom.axhline(0, color=GREY, linewidth=0.8)
    bottom.set_ylabel("Mean weight")
    legend(bottom, [handles["reliable"], handles["unreliable"]], ["Reliable features", "Unreliable features"])
    for ax in grid:
        _mark(ax, _marks(result, rows), rows["trial"].max(), is_image=False)
    top.set_xlabel("")
    title(top, rows)
    return grid


def _own(result: DriftTables, table: str, needs: str, observer: Hashable | None) -> pd.DataFrame:
    rows = rows_to_draw(checked(result, DriftTables), table, needs, observer=observer)
    if rows["observer"].nunique() > 1:
        raise ValueError(f"Choose an observer= from {listing(rows['observer'].unique())}.")
    return rows


def _marks(result: DriftTables, rows: pd.DataFrame) -> pd.DataFrame:
    trials = result.predictions[result.predictions["new_session"] | result.predictions["change"]]
    return trials[trials["observer"].isin([rows["observer"].iloc[0]])]


def _band(ax: Axes, x: Any, middle: Any, low: Any, high: Any, color: str, dashes: Any) -> tuple[Patch, Any]:
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
    line = ax.plot(x, middle, color=color, linestyle=dashes, linewidth=1.3)[0]
    return Patch(color=color, alpha=0.2, linewidth=0), line


def _mark(ax: Axes, marks: pd.DataFrame, n_trials: int, *, is_image: bool) -> None:
    sessions, changes = (marks.loc[marks[kind], "trial"] - 0.5 for kind in ("new_session", "change"))
    across: dict[str, Any] = {"ymin": 0, "ymax": 1, "transform": ax.get_xaxis_transform()}
    keys = ["dotted: named changes"] * bool(len(changes))
    if 0 < len(sessions) <= _MOST_SESSIONS:
        ax.vlines(sessions, **across, color=GREY if is_image else LIGHT_GREY, linewidth=0.7, zorder=float(is_image))
        keys.insert(0, "grey lines: new sessions")
    ax.vlines(changes, **across, color=BLACK, linewidth=1, linestyle=":")
    ax.set(xlabel="Trial" + f" ({'; '.join(keys)})" * bool(keys), xlim=(1, n_trials))
