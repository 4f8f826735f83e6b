"""The three figures of a cue-combination paper. Group means stand in front, with each observer behind."""

from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._analysis.means import Mean
from cuewise._core.errors import NothingToDrawError
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise._drawing.parts import intervals, legend, name_ticks, round_log_ticks, styles, text
from cuewise._drawing.style import BLACK, GREY, Axes, new_axes
from cuewise.cues._result.figures.parts import OPTIMAL_LINE, first_cue_only, rows_to_draw, weight_label
from cuewise.cues._result.tables import CueTables, in_condition

_MOST_LISTED = 4  # labels in the name of one series


def _in_front(size: float = 7) -> dict[str, Any]:
    return {"markersize": size, "markeredgecolor": "white", "markeredgewidth": 0.6, "zorder": 3}


def _behind(size: float = 3, alpha: float = 0.3) -> dict[str, Any]:
    return {"markersize": size, "alpha": alpha, "markeredgewidth": 0, "zorder": 1}


class _Sigmas(NamedTuple):
    """Each observer's SD, and the group's mean with its interval."""

    by_observer: pd.Series
    mean: float
    low: float
    high: float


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
    combinations = rows_to_draw(
        result, "group_combinations", "two or more observers who were tested", column="condition"
    )
    width = float(np.clip(3.4 + 1.2 * len(combinations), 5, 14))
    ax = new_axes(ax, size=(width, 3.8))
    members = [result.combined[condition] for condition in combinations["condition"]]

    # Each combination is a cluster of slots: one for each cue, one for the cues together, and one for the optimum.
    n_cues = max(len(cues) for cues in members)
    combined_slot, optimal_slot = n_cues, n_cues + 1
    slot_styles = [*islice(styles(), n_cues), (BLACK, "D"), (GREY, "*")]
    handles = {}
    for position, (combination, cues) in enumerate(zip(combinations.itertuples(), members, strict=True)):
        by_slot = {slot: _measured_sigmas(result, cue) for slot, cue in enumerate(cues)}
        by_slot[combined_slot] = _measured_sigmas(result, combination.condition)
        by_slot[optimal_slot] = _optimal_sigmas(result, combination)
        for slot, sigmas in by_slot.items():
            from_centre = slot / optimal_slot - 0.5
            x = position + 0.7 * from_centre * n_cues / (n_cues + 0.5)
            handles[slot] = _draw_sigmas(ax, x, sigmas, *slot_styles[slot])

    labels = [*_names_of_cue_slots(members, n_cues), "Combined", "Optimal"]
    legend(ax, [handles[slot] for slot in sorted(handles)], labels)
    ax.set(yscale="log", ylabel="SD", xlim=(-0.55, len(combinations) - 0.45))
    round_log_ticks(ax)
    names = [_one_part_to_a_line(label) for label in combinations["condition"]]
    name_ticks(ax, np.arange(len(combinations)), names)
    return ax


def _measured_sigmas(result: CueTables, condition: Hashable) -> _Sigmas:
    group = in_condition(result.group_conditions, condition)
    mean, low, high = group[["sigma", "sigma_low", "sigma_high"]].to_numpy()[0]
    return _Sigmas(in_condition(result.conditions, condition)["sigma"].dropna(), mean, low, high)


def _optimal_sigmas(result: CueTables, combination: Any) -> _Sigmas:
    """`combination` is a row of the result's `group_combinations`."""
    reliabilities = in_condition(result.combinations, combination.condition)["predicted"]
    return _Sigmas(
        by_observer=reliabilities**-0.5,
        mean=combination.predicted_sigma,
        low=combination.predicted_sigma_low,
        high=combination.predicted_sigma_high,
    )


def _draw_sigmas(ax: Axes, x: float, sigmas: _Sigmas, color: str, marker: str) -> Any:
    """Draw one slot, and give its handle for the legend."""
    offsets = np.linspace(-0.04, 0.04, len(sigmas.by_observer))
    ax.plot(x + offsets, sigmas.by_observer, "o", color=color, **_behind())
    intervals(ax, x, sigmas.low, sigmas.high, color)
    size = 12 if marker == "*" else 7
    (handle,) = ax.plot(x, sigmas.mean, marker, color=color, **_in_front(size))
    return handle


def _parts(label: Hashable) -> list[Hashable]:
    """Give the parts of a label that came from several columns, without the blank ones."""
    if not isinstance(label, tuple):
        return [label]
    return [part for part in label if part is not None]


def _one_part_to_a_line(label: Hashable) -> str:
    return "\n".join(label_text(part) for part in _parts(label))


def _shared_name(labels: list[Hashable], otherwise: str) -> str:
    """Name a series of conditions by the parts that their labels share, or else by listing them if they are few."""
    parts_by_label = [_parts(label) for label in labels]
    shared = parts_by_label[0]
    for parts in parts_by_label:
        shared = [part for part in shared if part in parts]
    if shared:
        return text(tuple(shared))
    names = dict.fromkeys(text(label) for label in labels)
    return ", ".join(names) if len(names) <= _MOST_LISTED else otherwise


def _names_of_cue_slots(members: Sequence[Sequence[Hashable]], n_cues: int) -> list[str]:
    """Name the combinations' first cues, their second cues, and so on."""
    names = []
    for slot in range(n_cues):
        labels = [cues[slot] for cues in members if slot < len(cues)]
        names.append(_shared_name(labels, f"Cue {slot + 1}"))
    return names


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
    ax = new_axes(ax, size=(6.4, 3.9))
    alpha = 1 - result.options["confidence"]
    conflict_range = np.array([min(rows["conflict"].min(), 0), max(rows["conflict"].max(), 0)])

    handles, labels = [], []
    in_view = [0.0]
    for (condition, own), (color, marker) in zip(rows.groupby("condition", sort=False), styles(), strict=False):
        if own["observer"].nunique() > 1:
            for _, one in own.groupby("observer", sort=False):
                ax.plot(one["conflict"], one["bias"], ".-", color=color, linewidth=0.5, **_behind(alpha=0.18))
        conflicts, mean, low, high = _mean_biases(own, alpha)
        intervals(ax, conflicts, low, high, color)
        handles += ax.plot(conflicts, mean, marker, color=color, **_in_front())
        labels.append(text(condition))

        first_cue = result.combined[condition][0]
        optimal_weight = _weights_of(result, first_cue, condition)["predicted_unbiased"].mean()
        predicted = optimal_weight * conflict_range
        ax.plot(conflict_range, predicted, "--", color=color, linewidth=1.2, zorder=2)
        in_view += [*mean, *predicted, *own["bias"].quantile([0.02, 0.98])]

    if result.weights["predicted"].notna().any():
        handles += ax.plot([], [], "--", color=GREY)  # an empty line, for the legend alone
        labels.append("Optimal")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    legend(ax, handles, labels)

    members = [result.combined[condition] for condition in dict.fromkeys(rows["condition"])]
    first, others = _names_of_sides(members)
    lowest, highest = np.nanmin(in_view), np.nanmax(in_view)
    margin = 0.1 * (highest - lowest) or 1
    ax.set(
        xlabel=f"Conflict: {first} − {others}",
        ylabel=f"Shift toward {first}",
        ylim=(lowest - margin, highest + margin),
    )
    return ax


def _mean_biases(rows: pd.DataFrame, alpha: float) -> Floats:
    """Give four rows: the conflicts, the observers' mean bias at each, and the two ends of its interval."""
    by_conflict = []
    for conflict, biases in rows.groupby("conflict")["bias"]:
        mean, low, high = Mean.of(biases).with_interval(alpha)
        by_conflict.append([conflict, mean, low, high])
    return np.array(by_conflict).T


def _names_of_sides(members: Sequence[Sequence[Hashable]]) -> tuple[str, str]:
    """Name the two sides of a conflict: the combinations' first cues, and the rest."""
    first = _shared_name([cues[0] for cues in members], "first cue")
    if max(len(cues) for cues in members) != 2:
        return first, "the others"
    return first, _shared_name([cues[1] for cues in members], "second cue")


def _weights_of(result: CueTables, cue: Hashable, condition: Hashable) -> pd.DataFrame:
    """Give each observer's row for the weight of one cue in one combination."""
    weights = in_condition(result.weights, condition)
    return weights[weights["cue"].isin([cue])]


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
    ax = new_axes(ax, size=(6.4, 3.9))
    handles: list[Any] = [ax.axline((0, 0), slope=1, **OPTIMAL_LINE)]
    labels = ["Optimal"]
    in_view = [0.0, 1.0]
    for mean, (color, marker) in zip(means.itertuples(), styles(), strict=False):
        observers = _weights_of(result, mean.cue, mean.condition)
        ax.plot(observers["predicted_unbiased"], observers["observed"], marker, color=color, **_behind(4))
        intervals(ax, mean.predicted, mean.observed_low, mean.observed_high, color)
        ax.hlines(mean.observed, mean.predicted_low, mean.predicted_high, color=color, linewidth=1)
        handles += ax.plot(mean.predicted, mean.observed, marker, color=color, **_in_front())
        labels.append(weight_label(mean.cue, mean.condition))
        in_view.append(mean.observed)
        in_view.extend(observers["observed"].dropna().clip(-1, 2))  # so that one stray weight does not set the scale

    legend(ax, handles, labels)
    limits = min(in_view) - 0.05, max(in_view) + 0.05
    ax.set(xlabel="Optimal weight, from the single cues", ylabel="Observed weight", xlim=limits, ylim=limits)
    return ax
