"""The figure of effects: means by factor with each observer behind, or the measure against a covariate."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.effects import tables
from cuewise._analysis.effects.tables import EffectsTables
from cuewise._analysis.effects.wording import units_of
from cuewise._analysis.figures import checked
from cuewise._core import checks
from cuewise._core.text import capitalised
from cuewise._drawing.curves import SIZE, log_axis
from cuewise._drawing.parts import legend, name_ticks, round_log_ticks, styles, text, with_units
from cuewise._drawing.style import Axes, new_axes


def effects(result: EffectsTables, *, covariate: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the population's means with their intervals, and each observer's estimates behind them.

    Parameters
    ----------
    result : Effects
        From a result's ``effects``. Its first factor runs along the x axis, and the others have a colour each.
    covariate : str, optional
        A covariate to run along the x axis instead. Without factors, the first one does.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    by, covariates = checked(result, EffectsTables).options["by"], result.options["covariates"]
    if covariate is None and covariates and not by:
        covariate = covariates[0]
    if covariate is not None:
        checks.one_of("covariate", covariate, covariates)
    ax = new_axes(ax, size=SIZE)
    if result._measure.scale == "log":
        log_axis(ax, "y")
    series = _draw_means(ax, result) if covariate is None else _draw_slopes(ax, result, covariate)
    if result._measure.scale == "log":
        round_log_ticks(ax)
    if len(series) > 1:
        legend(ax, list(series.values()), [text(levels) for levels in series])
    ax.set_ylabel(with_units(capitalised(result._measure.words), units_of(result._measure, result.options["units"])))
    return ax


def _rows_at(table: pd.DataFrame, declared: Any, names: list[str], levels: tuple[Any, ...]) -> pd.DataFrame:
    for name, level in zip(names, levels, strict=True):
        table = table[table[tables.own_name(declared, name)].isin([level])]
    return table


def _axis_label(result: EffectsTables, name: str) -> str:
    units = result.options["units"]
    return with_units(name, units.get(name, "") if isinstance(units, dict) else "")


def _draw_means(ax: Axes, result: EffectsTables) -> dict[tuple[Any, ...], Any]:
    """Give each series' line, by its levels of the factors after the first."""
    design = result._model.design
    first, *others = result.options["by"] or [None]
    ticks = [""] if first is None else design.levels[first]
    combinations = list(dict.fromkeys(levels[1:] for levels in design.averages(result.options["by"])))
    jitter = dict(zip(design.observers, np.linspace(-1, 1, len(design.observers)), strict=True))
    width = 0.6 / len(combinations)

    def places(rows: pd.DataFrame, declared: Any) -> Any:
        return (
            np.zeros(len(rows))
            if first is None
            else np.array(list(map(ticks.index, rows[tables.own_name(declared, first)])))
        )

    series = {}
    for index, (levels, (color, marker)) in enumerate(zip(combinations, styles(), strict=False)):
        offset = width * (index - (len(combinations) - 1) / 2)
        own = _rows_at(result.observed, tables.OBSERVED, others, levels)
        own = own.assign(
            x=places(own, tables.OBSERVED) + offset + min(width / 3, 0.08) * own["observer"].map(jitter.get)
        )
        opacity = float(np.clip(2 / np.sqrt(len(design.observers)), 0.15, 0.45))
        for _, rows in own.groupby("observer", sort=False):
            ax.plot(rows["x"], rows["estimate"], ".-", color=color, alpha=opacity, linewidth=0.4, markersize=4)

        means = _rows_at(result.means, tables.MEANS, others, levels)
        x = places(means, tables.MEANS) + offset
        ax.vlines(x, means["low"], means["high"], color="black", linewidth=1.6, zorder=3)
        is_within = own["observer"].duplicated().any()
        (series[levels],) = ax.plot(
            x, means["estimate"], marker + "-" * int(is_within), color=color, mec="black", mew=0.7, lw=2, ms=6, zorder=4
        )
    name_ticks(ax, range(len(ticks)), ticks)
    ax.set(xlim=(-0.55, len(ticks) - 0.45), xlabel="" if first is None else _axis_label(result, first))
    return series


def _draw_slopes(ax: Axes, result: EffectsTables, covariate: str) -> dict[tuple[Any, ...], Any]:
    """Give each series' line, by its level of the first factor. Any other covariates are at their means."""
    model, measure, by = result._model, result._measure, result.options["by"][:1]
    observed = tables.observed(model, measure, by)
    centre, name = model.design.covariates[covariate].mean(), tables.own_name(tables.OBSERVED, covariate)
    series = {}
    for (levels, weights), (color, marker) in zip(model.design.averages(by).items(), styles(), strict=False):
        own = _rows_at(observed, tables.OBSERVED, by, levels)
        ax.plot(own[name], own["estimate"], marker, color=color, alpha=0.45, markersize=3, markeredgewidth=0)
        shown = own[name] if len(own) else model.design.covariates[covariate]
        x = np.linspace(shown.min(), shown.max(), 30)
        line = np.array(
            [model.predicted(weights, covariate, value - centre).with_interval(result._alpha) for value in x]
        )
        fitted, low, high = measure.factor * (np.exp(line) if measure.scale == "log" else line).T
        ax.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
        (series[levels],) = ax.plot(x, fitted, color=color, marker=marker, markevery=[], linewidth=2)
    ax.set_xlabel(_axis_label(result, covariate))
    return series
