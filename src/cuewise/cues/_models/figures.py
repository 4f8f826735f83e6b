"""Observer models: their predictions, their standing and their recovery."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from cuewise._analysis.figures import checked
from cuewise._core.errors import NothingToDrawError
from cuewise._drawing.parts import intervals, name_ticks, text
from cuewise._drawing.style import BLACK, BLUE, DASHES, GREY, LIGHT_GREY, PALETTE, Axes, new_axes, new_grid
from cuewise._table import ONLY, fixed_order
from cuewise.cues._models.fitting.strategies import STRATEGIES
from cuewise.cues._models.predictions import DATA, levels, nearest
from cuewise.cues._models.responses import mean_responses, responses_by_conflict, with_labels
from cuewise.cues._models.tables import ModelTables
from cuewise.cues._models.text import CLEAR, SCORE_NAMES

_LOOKS = {
    model: {"color": color, "linestyle": dashes, "linewidth": 1.4}
    for model, color, dashes in zip(STRATEGIES, (*PALETTE[:6], GREY), np.roll(np.array(DASHES, object), 3), strict=True)
}
_DOTS: dict[str, Any] = {"color": BLACK, "marker": "o", "markersize": 3.5, "linestyle": "", "zorder": 3}
_MEASURES = {"settings": "Setting less reported cue", "choices": "Positive choices", "unity": "Answers of “same”"}
_KEYS = ["task", "condition", "reported"]
_MOST_ROWS, _MOST_CONFLICTS, _MOST_NAMED = 8, 5, 40


def model_predictions(result: ModelTables, *, observer: Hashable | None = None, axes: Any = None) -> NDArray:
    """Draw the mean response at each conflict, with two standard errors, under each model's prediction.

    Parameters
    ----------
    result : ModelResult
        From `cues.compare_models`.
    observer : optional
        The observer to draw; by default everyone, pooled.
    axes : array of Axes, optional
        Where to draw: one for each task, combined condition and reported cue.

    Returns
    -------
    ndarray of Axes
    """
    panels = list(_panels(mean_responses(checked(result, ModelTables), observer)))
    grid = new_grid(axes, len(panels), min(len(panels), 3), sharex=True, panel=(2.5 if len(panels) > 1 else 4.6, 2.4))
    for ax, (task, name, rows) in zip(grid, panels, strict=True):
        for model, own in rows.groupby("model", sort=False):
            ax.plot(own["conflict"], own["response"], **_LOOKS.get(str(model), _DOTS))
            if model == DATA:
                intervals(ax, own["conflict"], own["response"] - 2 * own["se"], own["response"] + 2 * own["se"], BLACK)
        ax.set(xlabel="Other cue less reported" if task != "unity" else "Conflict", ylabel=_MEASURES[task])
        ax.set_title(name, fontsize="medium")
    _finish(grid[0], list(dict.fromkeys(panels[0][2]["model"])), observer)
    return grid


def response_distributions(result: ModelTables, *, observer: Hashable | None = None, axes: Any = None) -> NDArray:
    """Draw the responses at up to five conflicts: histograms of settings, or answers against the reported cue.

    Parameters
    ----------
    result : ModelResult
        From `cues.compare_models`.
    observer : optional
        The observer to draw; by default everyone, pooled.
    axes : array of Axes, optional
        Where to draw: a row for each task, combined condition and reported cue (at most eight), and a column for each
        conflict.

    Returns
    -------
    ndarray of Axes
    """
    rows = responses_by_conflict(checked(result, ModelTables), observer)
    conflicts = np.unique(rows["conflict"])
    conflicts = conflicts[np.unique(np.linspace(0, conflicts.size - 1, _MOST_CONFLICTS).round().astype(int))]
    panels = list(_panels(with_labels(result, rows[rows["conflict"].isin(conflicts)])))[:_MOST_ROWS]
    grid = new_grid(axes, len(panels) * conflicts.size, conflicts.size, sharex="row", panel=(1.6, 1.7))
    for line, (task, name, panel) in zip(grid.reshape(len(panels), -1), panels, strict=True):
        seen = panel[panel["model"] == DATA]
        edges = np.linspace(panel["response"].quantile(0.002), panel["response"].quantile(0.998), 31)
        for ax, conflict in zip(line, conflicts, strict=True):
            here = seen.loc[seen["conflict"] == conflict, "stimulus"].to_numpy()
            for model, own in panel[panel["conflict"] == conflict].groupby("model", sort=False):
                if task == "settings":
                    density = np.histogram(own["response"], edges, weights=own["n"])[0] / own["n"].sum()
                    x, y = (edges[1:] + edges[:-1]) / 2, density / np.diff(edges)
                else:
                    x, place = np.unique(nearest(own["stimulus"].to_numpy(), levels(here)), return_inverse=True)
                    y = np.bincount(place, own["n"] * own["response"]) / np.bincount(place, own["n"])
                    ax.set_ylim(-0.04, 1.04)
                ax.plot(x, y, **_LOOKS.get(str(model), _DOTS | {"markersize": 2.5}))
            ax.set_title(f"Conflict {conflict:.3g}", fontsize="small")
            ax.tick_params(labelsize="small", labelleft=task == "settings" or ax is line[0])
        line[0].set_ylabel(f"{name}\n{'Density' if task == 'settings' else _MEASURES[task]}", fontsize="small")
        across = {"settings": _MEASURES[task], "choices": "Reported cue", "unity": "First cue"}[task]
        line[line.size // 2].set_xlabel(across, fontsize="small")
    _finish(grid[0], list(dict.fromkeys(panels[0][2]["model"])), observer)
    return grid


def model_comparison(result: ModelTables, *, axes: Any = None) -> NDArray:
    """Draw how far each model is behind each observer's best, and the models' frequencies in the population.

    Parameters
    ----------
    result : ModelResult
        From `cues.compare_models`.
    axes : pair of Axes, optional
        Where to draw.

    Returns
    -------
    ndarray of Axes
    """
    group, models = checked(result, ModelTables).group, result.options["models"]
    if len(models) < 2 or group.empty:
        raise NothingToDrawError("There is nothing to draw: this figure needs two or more fitted models.")
    left, right = grid = new_grid(axes, 2, 2, sharex=False, panel=(3.4, 2.6))
    behind = result.fits.dropna(subset="behind")
    rank, observers = behind["observer"].factorize()
    y = behind["model"].map(models.index) + 0.5 * ((rank + 0.5) / len(observers) - 0.5)
    left.axvspan(-0.4, CLEAR, color=LIGHT_GREY, linewidth=0)
    left.scatter(behind["behind"], y, 14 if len(observers) <= _MOST_NAMED else 4, color=BLUE, zorder=3)
    left.set_xscale("symlog", linthresh=CLEAR, linscale=0.6)
    left.xaxis.set_major_formatter("{x:g}")
    left.set(xlabel=f"Nats behind the observer's best, by {SCORE_NAMES[result.options['score']]}", xlim=(-0.4, None))
    place = group["model"].map(models.index)
    right.barh(place, group["frequency"], 0.6, color=LIGHT_GREY, edgecolor=GREY, linewidth=0.6)
    right.hlines(place, group["low"], group["high"], color=BLACK, linewidth=1)
    for row, chance in zip(place, group["protected_exceedance"], strict=True):
        right.annotate(f"{chance:.2f}", (1.02, row), va="center", fontsize="small", annotation_clip=False)
    right.set(xlabel="Frequency in the population", xlim=(0, 1))
    right.set_title("Protected exceedance", fontsize="small", loc="right", x=1.1)
    for ax in grid:
        ax.set_yticks(range(len(models)), models if ax is left else [""] * len(models))
        ax.set_ylim(len(models) - 0.5, -0.5)
    return grid


def model_recovery(result: ModelTables, *, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of the last recovery.

    Parameters
    ----------
    result : ModelResult
        From `cues.compare_models`, after its ``recovery()``.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    if checked(result, ModelTables).recovered.empty:
        raise NothingToDrawError("There is nothing to draw: this figure needs result.recovery() to be run first.")
    shares, ax = result._confusion(), new_axes(ax, size=(5, 4.4))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares.to_numpy()):
        color = "white" if share > 0.55 else BLACK if share else GREY
        ax.annotate(f"{100 * share:.0f}", (column, row), ha="center", va="center", color=color, fontsize="small")
    ax.set_yticks(range(len(shares)), shares.index)
    name_ticks(ax, range(len(shares)), shares.columns)
    ax.set(xlabel="Model chosen (% of data sets)", ylabel="Model simulated")
    return ax


def _panels(rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    codes = [
        np.argsort(fixed_order(list(labels)))[code]
        for code, labels in (rows[key].factorize(use_na_sentinel=False) for key in _KEYS)
    ]
    for _, own in rows.groupby(codes, sort=True):
        task, condition, reported = own[_KEYS].iloc[0]
        yield task, text(condition) + ("" if task == "unity" else f", on {text(reported)}"), own


def _finish(ax: Axes, sources: list[str], observer: Hashable | None) -> None:
    shown = [name for name in (DATA, *STRATEGIES) if name in sources]
    handles = [Line2D([], [], **_LOOKS.get(name, _DOTS)) for name in shown]
    title = None if observer in (None, ONLY) else f"Observer {text(observer)}"
    place: Any = "outside lower center" if ax.figure.get_layout_engine() else "lower center"  # type: ignore[union-attr]
    ax.figure.legend(handles, shown, loc=place, ncols=4, frameon=False, fontsize="small", title=title)
