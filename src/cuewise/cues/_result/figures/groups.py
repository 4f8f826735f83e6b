"""The three figures of a cue-combination paper. Group means stand in front, with each observer behind."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.means import Mean
from cuewise._core.errors import NothingToDrawError
from cuewise._core.text import label_text
from cuewise._drawing.parts import intervals, legend, name_ticks, styles, text
from cuewise._drawing.style import BLACK, GREY, Axes, new_axes
from cuewise.cues._result.figures.parts import first_cue_only, rows_to_draw
from cuewise.cues._result.tables import CueTables, in_condition


def _front(size: float = 7) -> dict[str, Any]:
    return {"markersize": size, "markeredgecolor": "white", "markeredgewidth": 0.6, "zorder": 3}


def _behind(size: float = 3, alpha: float = 0.3) -> dict[str, Any]:
    return {"markersize": size, "alpha": alpha, "markeredgewidth": 0, "zorder": 1}


def group_sigmas(result: CueTables, *, ax: Axes | None = None) -> Axes:
    """Draw the SD of each cue, of their combination and of the optimal observer, combination by combination.

    Parameters
    ----------
    result : CueResult
        An analysis of two or more observers. Means are geometric, and the axis is logarithmic.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    levels = rows_to_draw(result, "group_combinations", "two or more observers who were tested", column="condition")
    ax = new_axes(ax, size=(float(np.clip(3.4 + 1.2 * len(levels), 5, 14)), 3.8))
    members = [result.combined[condition] for condition in levels["condition"]]
    n_cues, handles = max(map(len, members)), {}
    looks = [*(look for look, _ in zip(styles(), range(n_cues), strict=False)), (BLACK, "D"), (GREY, "*")]
    names = [_shared_name([cues[i] for cues in members if i < len(cues)], f"Cue {i + 1}") for i in range(n_cues)]
    for position, (level, cues) in enumerate(zip(levels.itertuples(), members, strict=True)):
        series = {slot: _sigmas(result, condition) for slot, condition in (*enumerate(cues), (n_cues, level.condition))}
        optimal = level.predicted_sigma, level.predicted_sigma_low, level.predicted_sigma_high
        series[n_cues + 1] = in_condition(result.combinations, level.condition)["predicted"] ** -0.5, optimal
        for slot, (each, (mean, low, high)) in series.items():
            (color, marker), x = looks[slot], position + 0.7 * (slot / (n_cues + 1) - 0.5) * n_cues / (n_cues + 0.5)
            ax.plot(x + np.linspace(-0.04, 0.04, len(each)), each, "o", color=color, **_behind())
            intervals(ax, x, low, high, color)
            (handles[slot],) = ax.plot(x, mean, marker, color=color, **_front(12 if marker == "*" else 7))
    legend(ax, [handles[slot] for slot in sorted(handles)], [*names, "Combined", "Optimal"])
    ax.set(yscale="log", ylabel="SD", xlim=(-0.55, len(levels) - 0.45))
    low, high = ax.get_ylim()
    steps = (1, 1.5, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5)
    ticks = [
        step * 10.0**power for power in range(int(np.floor(np.log10(low))), int(np.log10(high)) + 1) for step in steps
    ]
    if len(ticks := [tick for tick in ticks if low <= tick <= high]) > 1:
        ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.set_yticks([], minor=True)
    stacked = ["\n".join(label_text(part) for part in _parts(label)) for label in levels["condition"]]
    name_ticks(ax, np.arange(len(levels)), stacked)
    return ax


def _sigmas(result: CueTables, condition: Hashable) -> tuple[pd.Series, Any]:
    group = in_condition(result.group_conditions, condition)[["sigma", "sigma_low", "sigma_high"]].to_numpy()
    return in_condition(result.conditions, condition)["sigma"].dropna(), group[0]


def _parts(label: Hashable) -> list[Hashable]:
    return [part for part in label if part is not None] if isinstance(label, tuple) else [label]


def _shared_name(labels: list[Hashable], otherwise: str) -> str:
    """Name a series of conditions by what their labels share, or else list them."""
    parts = list(map(_parts, labels))
    shared = tuple(part for part in parts[0] if all(part in other for other in parts))
    names = list(dict.fromkeys(map(text, labels)))
    return text(shared) if shared else ", ".join(names) if len(names) <= 4 else otherwise


def conflict_biases(result: CueTables, *, ax: Axes | None = None) -> Axes:
    """Draw the shift of the response, or of the PSE, toward the first cue against the signed conflict.

    Parameters
    ----------
    result : CueResult
        An analysis with conflict trials. Dashed lines are the optimal prediction, where single cues were measured.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = rows_to_draw(result, "biases", "conflict trials", column="bias")
    ax, handles, labels = new_axes(ax, size=(6.4, 3.9)), [], []
    alpha, ends, shown = (
        1 - result.options["confidence"],
        np.array([min(rows["conflict"].min(), 0), max(rows["conflict"].max(), 0)]),
        [0.0],
    )
    for (condition, own), (color, marker) in zip(rows.groupby("condition", sort=False), styles(), strict=False):
        cues, several = result.combined[condition], own["observer"].nunique() > 1
        for _, one in own.groupby("observer", sort=False) if several else ():
            ax.plot(one["conflict"], one["bias"], ".-", color=color, linewidth=0.5, **_behind(alpha=0.18))
        x, mean, low, high = np.array(
            [[x, *Mean.of(bias).with_interval(alpha)] for x, bias in own.groupby("conflict")["bias"]]
        ).T
        intervals(ax, x, low, high, color)
        handles += ax.plot(x, mean, marker, color=color, **_front())
        labels.append(text(condition))
        weights = in_condition(result.weights, condition)
        predicted = weights.loc[weights["cue"].isin([cues[0]]), "predicted_unbiased"].mean() * ends
        ax.plot(ends, predicted, "--", color=color, linewidth=1.2, zorder=2)
        shown += [*mean, *predicted, *own["bias"].quantile([0.02, 0.98])]
    if result.weights["predicted"].notna().any():
        handles += ax.plot([], [], "--", color=GREY)
        labels.append("Optimal")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    legend(ax, handles, labels)
    members = [result.combined[condition] for condition in dict.fromkeys(rows["condition"])]
    first = _shared_name([cues[0] for cues in members], "first cue")
    others = _shared_name([cues[1] for cues in members], "second cue") if max(map(len, members)) == 2 else "the others"
    margin = 0.1 * (np.nanmax(shown) - np.nanmin(shown)) or 1
    ax.set(
        xlabel=f"Conflict: {first} − {others}",
        ylabel=f"Shift toward {first}",
        ylim=(np.nanmin(shown) - margin, np.nanmax(shown) + margin),
    )
    return ax


def group_weights(result: CueTables, *, ax: Axes | None = None) -> Axes:
    """Draw the observed weights against the optimal ones.

    Parameters
    ----------
    result : CueResult
        An analysis of two or more observers, with single-cue trials and conflict trials.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    means = rows_to_draw(result, "group_weights", "conflict trials of two or more observers", column="observed")
    means = first_cue_only(result, means).dropna(subset="predicted")
    if means.empty:
        raise NothingToDrawError(
            "There is nothing to draw: predicted weights need single-cue trials. Try conflict_biases."
        )
    ax, shown = new_axes(ax, size=(6.4, 3.9)), [0.0, 1.0]
    handles: list[Any] = [ax.axline((0, 0), slope=1, color=GREY, linewidth=0.9, linestyle="--")]
    labels = ["Optimal"]
    for row, (color, marker) in zip(means.itertuples(), styles(), strict=False):
        own = in_condition(result.weights, row.condition).loc[lambda table, cue=row.cue: table["cue"].isin([cue])]
        ax.plot(own["predicted_unbiased"], own["observed"], marker, color=color, **_behind(4))
        intervals(ax, row.predicted, row.observed_low, row.observed_high, color)
        ax.hlines(row.observed, row.predicted_low, row.predicted_high, color=color, linewidth=1)
        handles += ax.plot(row.predicted, row.observed, marker, color=color, **_front())
        labels.append(f"{text(row.cue)} in {text(row.condition)}")
        shown += [row.observed, *own["observed"].dropna().clip(-1, 2)]
    legend(ax, handles, labels)
    limits = min(shown) - 0.05, max(shown) + 0.05
    ax.set(xlabel="Optimal weight, from the single cues", ylabel="Observed weight", xlim=limits, ylim=limits)
    return ax
