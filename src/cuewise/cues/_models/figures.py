"""The figures of a comparison of observer models: their predictions, their standing and their recovery."""

from collections.abc import Hashable
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from cuewise._analysis.figures import checked
from cuewise._core.errors import NothingToDrawError
from cuewise._core.typing import Floats
from cuewise._drawing.parts import intervals, name_ticks, text
from cuewise._drawing.style import BLACK, BLUE, DASHES, GREY, LIGHT_GREY, PALETTE, Axes, new_axes, new_grid
from cuewise._table import ONLY, fixed_order
from cuewise.cues._models.fitting.strategies import CLEAR, STRATEGIES
from cuewise.cues._models.predictions import DATA, levels, nearest
from cuewise.cues._models.responses import calibration, mean_responses, responses_by_conflict, with_labels
from cuewise.cues._models.tables import ModelTables
from cuewise.cues._models.text import SCORE_NAMES

# Each model keeps its colour and dashes in every figure, whichever others were fitted.
_MODEL_COLORS = (*PALETTE[:6], GREY)
_MODEL_DASHES = (*DASHES[-3:], *DASHES[:-3])
_MODEL_STYLES: dict[str, dict[str, Any]] = {
    model: {"color": color, "linestyle": dashes, "linewidth": 1.4}
    for model, color, dashes in zip(STRATEGIES, _MODEL_COLORS, _MODEL_DASHES, strict=True)
}
_DATA_STYLE: dict[str, Any] = {"color": BLACK, "marker": "o", "markersize": 3.5, "linestyle": "", "zorder": 3}
_SMALL_DATA_STYLE = _DATA_STYLE | {"markersize": 2.5}

_RESPONSE_LABELS = {
    "settings": "Setting less reported cue",
    "choices": "Positive choices",
    "unity": "Answers of “same”",
}
_DISTRIBUTION_X_LABELS = {"settings": _RESPONSE_LABELS["settings"], "choices": "Reported cue", "unity": "First cue"}
_PANEL_COLUMNS = ["task", "condition", "reported"]
_MOST_ROWS = 8
_MOST_CONFLICTS = 5
_N_BINS = 30
_MOST_LARGE_DOTS = 40  # observers


class _Panel(NamedTuple):
    """The responses in one task, combined condition and reported cue."""

    task: str
    title: str
    rows: pd.DataFrame


def model_predictions(result: ModelTables, *, observer: Hashable | None = None, axes: Any = None) -> NDArray:
    """Draw the mean response at each conflict, with two standard errors, under each model's prediction.

    If the cues were not named, each model has a panel of the mean response against its own prediction.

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
    styles = _styles(checked(result, ModelTables))
    if not result.options["cues"]:
        return _draw_calibration(calibration(result, observer), styles, axes)
    panels = _panels(mean_responses(result, observer))
    width = 2.5 if len(panels) > 1 else 4.6
    grid = new_grid(axes, len(panels), min(len(panels), 3), sharex=True, panel=(width, 2.4))
    for ax, panel in zip(grid, panels, strict=True):
        for model, rows in panel.rows.groupby("model", sort=False):
            ax.plot(rows["conflict"], rows["response"], **styles.get(str(model), _DATA_STYLE))
            if model == DATA:
                margin = 2 * rows["se"]
                intervals(ax, rows["conflict"], rows["response"] - margin, rows["response"] + margin, BLACK)
        xlabel = "Conflict" if panel.task == "unity" else "Other cue less reported"
        ax.set(xlabel=xlabel, ylabel=_RESPONSE_LABELS[panel.task])
        ax.set_title(panel.title, fontsize="medium")
    _add_legend(grid[0], panels[0], styles, observer)
    return grid


def _styles(result: ModelTables) -> dict[str, dict[str, Any]]:
    """Models with other names than the built-in ones take the styles that are left, and then any."""
    models = result.options["models"]
    spare = cycle(sorted(_MODEL_STYLES, key=lambda name: name in models))
    return {model: _MODEL_STYLES[model if model in _MODEL_STYLES else next(spare)] for model in models}


def _draw_calibration(rows: pd.DataFrame, styles: dict[str, dict[str, Any]], axes: Any) -> NDArray:
    """Draw each model's bins about the line on which they would lie if it were right."""
    if rows.empty:
        raise NothingToDrawError("There is nothing to draw: this figure needs a model that can simulate.")
    by_model = rows.groupby("model", sort=False)
    grid = new_grid(axes, by_model.ngroups, min(by_model.ngroups, 3), sharex=True, panel=(2.5, 2.5))
    ends = rows["predicted"].agg(["min", "max"])
    for ax, (model, own) in zip(grid, by_model, strict=True):
        ax.plot(ends, ends, **styles[str(model)])
        ax.plot(own["predicted"], own["response"], **_DATA_STYLE)
        intervals(ax, own["predicted"], own["response"] - 2 * own["se"], own["response"] + 2 * own["se"], BLACK)
        ax.set(xlabel="Predicted response", ylabel="Mean response")
        ax.set_title(text(model), fontsize="medium")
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
    all_conflicts = np.unique(rows["conflict"])
    evenly_spread = np.linspace(0, all_conflicts.size - 1, _MOST_CONFLICTS).round().astype(int)
    conflicts = all_conflicts[np.unique(evenly_spread)]
    rows = with_labels(result, rows[rows["conflict"].isin(conflicts)])
    panels = _panels(rows)[:_MOST_ROWS]

    grid = new_grid(axes, len(panels) * conflicts.size, conflicts.size, sharex="row", panel=(1.6, 1.7))
    for row_of_axes, panel in zip(grid.reshape(len(panels), -1), panels, strict=True):
        _draw_distributions(row_of_axes, panel, conflicts, result)
    _add_legend(grid[0], panels[0], _styles(result), observer)
    return grid


def _draw_distributions(row_of_axes: NDArray, panel: _Panel, conflicts: Floats, result: ModelTables) -> None:
    """Draw one panel's responses, with an axes for each conflict."""
    is_settings, styles = panel.task == "settings", _styles(result)
    has_buttons = is_settings and bool(result.options["buttons"])
    responses = panel.rows["response"]
    bin_edges = np.linspace(responses.quantile(0.002), responses.quantile(0.998), _N_BINS + 1)
    for ax, conflict in zip(row_of_axes, conflicts, strict=True):
        at_conflict = panel.rows[panel.rows["conflict"] == conflict]
        stimuli_shown = at_conflict.loc[at_conflict["model"] == DATA, "stimulus"].to_numpy()
        for model, rows in at_conflict.groupby("model", sort=False):
            if has_buttons:
                x, y = _share_of_buttons(rows, np.array(result.options["buttons"]))
            elif is_settings:
                x, y = _density_of_settings(rows, bin_edges)
            else:
                x, y = _share_positive(rows, levels(stimuli_shown))
                ax.set_ylim(-0.04, 1.04)
            ax.plot(x, y, **styles.get(str(model), _SMALL_DATA_STYLE))
        ax.set_title(f"Conflict {conflict:.3g}", fontsize="small")
        ax.tick_params(labelsize="small", labelleft=is_settings or ax is row_of_axes[0])

    xlabel, ylabel = _DISTRIBUTION_X_LABELS[panel.task], "Density" if is_settings else _RESPONSE_LABELS[panel.task]
    if has_buttons:
        xlabel, ylabel = "Button", "Share"
    row_of_axes[0].set_ylabel(f"{panel.title}\n{ylabel}", fontsize="small")
    middle = row_of_axes[row_of_axes.size // 2]
    middle.set_xlabel(xlabel, fontsize="small")


def _density_of_settings(rows: pd.DataFrame, bin_edges: Floats) -> tuple[Floats, Floats]:
    """Give the bins' centres, and the density of the responses in each."""
    n_in_bin, _ = np.histogram(rows["response"], bin_edges, weights=rows["n"])
    centres = (bin_edges[1:] + bin_edges[:-1]) / 2
    return centres, n_in_bin / rows["n"].sum() / np.diff(bin_edges)


def _share_of_buttons(rows: pd.DataFrame, buttons: Floats) -> tuple[Floats, Floats]:
    pressed = buttons.searchsorted(nearest((rows["response"] + rows["stimulus"]).to_numpy(), buttons))
    return buttons, np.bincount(pressed, rows["n"], buttons.size) / rows["n"].sum()


def _share_positive(rows: pd.DataFrame, stimulus_levels: Floats) -> tuple[Floats, Floats]:
    """Give the levels that the rows' stimuli round to, and the share of positive answers at each."""
    rounded = nearest(rows["stimulus"].to_numpy(), stimulus_levels)
    stimuli, level_of_row = np.unique(rounded, return_inverse=True)
    n_positive = np.bincount(level_of_row, rows["n"] * rows["response"])
    return stimuli, n_positive / np.bincount(level_of_row, rows["n"])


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
    checked(result, ModelTables)
    models = result.options["models"]
    if len(models) < 2 or result.fits["behind"].isna().all():
        raise NothingToDrawError("There is nothing to draw: this figure needs two or more fitted models.")
    grid = new_grid(axes, 2, 2, sharex=False, panel=(3.4, 2.6))
    left, right = grid
    _draw_nats_behind(left, result.fits, models, result.options["score"])
    _draw_frequencies(right, result.group, models)
    for ax, labels in ((left, list(map(text, models))), (right, [""] * len(models))):
        ax.set_yticks(range(len(models)), labels)
        ax.set_ylim(len(models) - 0.5, -0.5)
    return grid


def _draw_nats_behind(ax: Axes, fits: pd.DataFrame, models: list[str], score: str) -> None:
    """Draw a dot for each fit, in its model's row. Fits in the shaded band are not clearly worse than the best."""
    fits = fits.dropna(subset="behind")
    observer_number, observers = fits["observer"].factorize()
    offset_in_row = 0.5 * ((observer_number + 0.5) / len(observers) - 0.5)
    y = fits["model"].map(models.index) + offset_in_row
    dot_area = 14 if len(observers) <= _MOST_LARGE_DOTS else 4
    ax.axvspan(-0.4, CLEAR, color=LIGHT_GREY, linewidth=0)
    ax.scatter(fits["behind"], y, dot_area, color=BLUE, zorder=3)
    ax.set_xscale("symlog", linthresh=CLEAR, linscale=0.6)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel=f"Nats behind the observer's best, by {SCORE_NAMES[score]}", xlim=(-0.4, None))


def _draw_frequencies(ax: Axes, group: pd.DataFrame, models: list[str]) -> None:
    """Draw each model's frequency with its interval, and write its protected exceedance in the margin."""
    y = group["model"].map(models.index)
    ax.barh(y, group["frequency"], 0.6, color=LIGHT_GREY, edgecolor=GREY, linewidth=0.6)
    ax.hlines(y, group["low"], group["high"], color=BLACK, linewidth=1)
    for row, exceedance in zip(y, group["protected_exceedance"], strict=True):
        ax.annotate(f"{exceedance:.2f}", (1.02, row), va="center", fontsize="small", annotation_clip=False)
    ax.set(xlabel="Frequency in the population", xlim=(0, 1))
    ax.set_title("Protected exceedance", fontsize="small", loc="right", x=1.1)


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
    shares = result._confusion()
    ax = new_axes(ax, size=(5, 4.4))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares.to_numpy()):
        color = _color_of_number(share)
        ax.annotate(f"{100 * share:.0f}", (column, row), ha="center", va="center", color=color, fontsize="small")
    ax.set_yticks(range(len(shares)), list(map(text, shares.index)))
    name_ticks(ax, range(len(shares)), shares.columns)
    ax.set(xlabel="Model chosen (% of data sets)", ylabel="Model simulated")
    return ax


def _color_of_number(share: float) -> str:
    """Write in white on a dark cell, and faintly in an empty one."""
    if share > 0.55:
        return "white"
    return BLACK if share else GREY


def _panels(rows: pd.DataFrame) -> list[_Panel]:
    """Split responses into panels, in an order that depends on the labels alone, whatever their types."""
    ranks = []
    for column in _PANEL_COLUMNS:
        label_of_row, labels = rows[column].factorize(use_na_sentinel=False)
        rank_of_label = np.argsort(fixed_order(list(labels)))
        ranks.append(rank_of_label[label_of_row])

    panels = []
    for _, own in rows.groupby(ranks, sort=True):
        task, condition, reported = own[_PANEL_COLUMNS].iloc[0]
        title = text(condition)
        if task != "unity":
            title += f", on {text(reported)}"
        panels.append(_Panel(task, title, own))
    return panels


def _add_legend(ax: Axes, panel: _Panel, styles: dict[str, dict[str, Any]], observer: Hashable | None) -> None:
    """Put one legend under the whole figure, for the data and the models of this panel."""
    present = set(panel.rows["model"])
    names = [name for name in (DATA, *styles) if name in present]
    handles = [Line2D([], [], **styles.get(name, _DATA_STYLE)) for name in names]
    title = None if observer in (None, ONLY) else f"Observer {text(observer)}"
    # Only a layout engine can make room outside the axes, and a user's own figure may have none.
    figure: Any = ax.figure
    location = "outside lower center" if figure.get_layout_engine() else "lower center"
    labels = list(map(text, names))
    figure.legend(handles, labels, loc=location, ncols=4, frameon=False, fontsize="small", title=title)
