"""Figures of a regression in probabilities: its curves over the data, its effects, and its checks."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core.errors import NothingToDrawError
from cuewise._core.typing import RandomState
from cuewise._drawing.parts import MOST_LINES, intervals, legend, name_ticks, styles, text
from cuewise._drawing.style import DASHES, GREY, Axes, new_axes
from cuewise.logistic._inference.reading import ReadingMixin
from cuewise.logistic._questions.answers import CLASS, probability_of
from cuewise.logistic._questions.checks import USUAL_BINS, Observed
from cuewise.logistic._questions.methods import Groups, Names, QuestionsMixin
from cuewise.logistic._questions.predictions import Question
from cuewise.logistic._questions.predictions import predictions as averages
from cuewise.logistic._questions.rows import PREDICTED, Rows

_N_POINTS = 41  # along a curve
_MOST_SERIES = 14
_MOST_EXACT_VALUES = 15  # of a number. More are binned
_DODGE = 0.6  # of the distance between levels, over which the series are spread


class _Series(NamedTuple):
    label: str
    rows: pd.DataFrame
    color: str
    marker: str
    shift: float


def predictions(
    model: QuestionsMixin,
    X: ArrayLike,
    term: Hashable,
    y: ArrayLike | None = None,
    *,
    by: Names = (),
    groups: Groups = "own",
    sample_weight: ArrayLike | None = None,
    n_trials: ArrayLike | None = None,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw the average probability against one column: a curve with its band, or a factor's levels.

    Open symbols are the observed proportions. They are not adjusted for the other columns, as the predictions are.

    Parameters
    ----------
    model : BayesianLogisticClassifier
        The fit.
    X, term, by, groups, sample_weight, confidence
        As for its method `comparisons`.
    y, n_trials : optional
        The responses, unless the formula names them in X. Without any, only the fit is drawn.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = Rows(_checked(model), X, sample_weight)
    observed = None
    if y is not None or rows.has_responses:
        observed = Observed.of(model, X, y, sample_weight, n_trials)
        rows = observed.rows
    return fit_over_data(rows, observed, rows.term(term), rows.by_names(by), groups, confidence, ax)


def fit_over_data(
    rows: Rows,
    observed: Observed | None,
    column: Any,
    split_by: list[Any],
    groups: str,
    confidence: float,
    ax: Axes | None,
) -> Axes:
    levels = rows.shown_levels(column)
    values = levels or np.linspace(rows.numbers(column).min(), rows.numbers(column).max(), _N_POINTS)
    table = averages(Question.of(rows, {column: values}, split_by, groups, confidence))
    n_labels = 1 + len(split_by)
    data = None if observed is None else _observed_table(observed, column, split_by, is_factor=levels is not None)
    points = {} if data is None else {own.label: own.rows for own in _series(data, 1, n_labels)}

    series = list(_series(table, 1, n_labels))
    ax, handles = _axes_for(series, ax), {}
    for place, (label, own, color, marker, shift) in enumerate(series):
        x = own.iloc[:, 0]
        if levels is None:
            ax.fill_between(x, own["low"], own["high"], color=color, alpha=0.2, linewidth=0)
            (handles[label],) = ax.plot(x, own["estimate"], color=color, linestyle=DASHES[place // MOST_LINES])
        else:
            x = np.arange(len(levels)) + shift
            intervals(ax, x, own["low"], own["high"], color)
            (handles[label],) = ax.plot(x, own["estimate"], marker, color=color)
        if (seen := points.get(label)) is not None:
            x = (
                seen.iloc[:, 0]
                if levels is None
                else _table.positions_among(list(seen.iloc[:, 0]), levels) + shift + 0.07
            )
            areas = 8 + 32 * seen["n"] / max(own["n"].max() for own in points.values())
            ax.scatter(x, seen["observed"], areas, marker=marker, facecolors="none", edgecolors=color, linewidths=0.9)
    if levels is not None:
        _name_levels(ax, levels)
    return _finished(ax, text(column), _probability_of(rows.model), handles)


def comparisons(model: QuestionsMixin, X: ArrayLike, term: Hashable, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the effects of one column on the average probability, with their intervals.

    Parameters
    ----------
    model : BayesianLogisticClassifier
        The fit.
    X, term, **options
        As for its method `comparisons`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    table = _checked(model).comparisons(X, term, **options)
    _require_few(len(table), 60)
    labels = table.drop(columns=["estimate", "low", "high"])
    scale = options.get("scale", "difference")
    ax, places = new_axes(ax, size=(5.0, 1.0 + 0.3 * len(table))), np.arange(len(table))
    color, marker = next(styles())
    ax.axvline(0 if scale == "difference" else 1, color=GREY, linewidth=0.8, linestyle="--")
    ax.hlines(places, table["low"], table["high"], color=color, linewidth=1)
    ax.plot(table["estimate"], places, marker, color=color)
    ax.set_yticks(places, [_label(row) for row in labels.to_dict("records")])
    measure = {"difference": "Change in", "ratio": "Ratio of", "odds_ratio": "Odds ratio of"}[scale]
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{measure} {_probability_of(model)} with {text(term)}")
    return ax


def check(
    model: QuestionsMixin,
    X: ArrayLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    n_trials: ArrayLike | None = None,
    by: Names = PREDICTED,
    bins: int | None = None,
    residuals: bool = False,
    confidence: float = 0.95,
    random_state: RandomState = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the observed proportions as points, over bars for the range that the model would give.

    Parameters
    ----------
    model : BayesianLogisticClassifier
        The fit.
    X, y, sample_weight, n_trials, confidence, random_state
        As for its method `check`.
    by : str or list, default "predicted"
        The column along the axis, and any that give series. The default draws the calibration.
    bins : int, optional
        By default, numbers with over fifteen values are put in ten bins.
    residuals : bool, default False
        Whether to subtract the predictions, which gives binned residuals.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    rows = Rows(_checked(model), X, None)
    columns = [] if rows.is_calibration(by) else rows.by_names(by)
    if bins is None and columns and _table.column(rows.table, columns[0]).nunique() > _MOST_EXACT_VALUES:
        bins = USUAL_BINS
    options: Any = {"n_trials": n_trials, "bins": bins, "confidence": confidence, "random_state": random_state}
    table = model.check(X, y, sample_weight, by=columns or PREDICTED, **options)
    return checked_cells(table, len(columns), model=model, residuals=residuals, ax=ax)


def checked_cells(table: pd.DataFrame, n_labels: int, *, model: ReadingMixin, residuals: bool, ax: Axes | None) -> Axes:
    """Draw a table of `check`, whose first `n_labels` columns are the user's."""
    along = table.iloc[:, 0] if n_labels else table[PREDICTED]
    levels = None if along.dtype.kind in "iuf" else list(dict.fromkeys(along))
    spacing = np.diff(np.unique(along)).min(initial=np.ptp(along)) if levels is None and n_labels else 0
    _require_few(len(levels or []), 400)

    series = list(_series(table, min(n_labels, 1), n_labels))
    ax, handles = _axes_for(series, ax), {}
    for label, own, color, marker, shift in series:
        x = along[own.index] + shift * spacing if levels is None else along[own.index].map(levels.index) + shift
        zero = own[PREDICTED] if residuals else 0
        ax.vlines(x, own["low"] - zero, own["high"] - zero, color=color, linewidth=1 + 4 / len(series), alpha=0.3)
        (handles[label],) = ax.plot(x, own["observed"] - zero, marker, color=color, markersize=4)
    if residuals:
        ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    elif not n_labels:
        ends = [along.min(), along.max()]
        ax.plot(ends, ends, color=GREY, linewidth=0.8, zorder=0)
    if levels is not None:
        _name_levels(ax, levels)
    probability = _probability_of(model)
    x_label = text(table.columns[0]) if n_labels else f"Predicted {probability}"
    return _finished(ax, x_label, "Observed less predicted" if residuals else f"Observed {probability}", handles)


def _checked(model: Any) -> QuestionsMixin:
    if not isinstance(model, QuestionsMixin):
        raise ValueError(f"Pass a fitted BayesianLogisticClassifier, not a {type(model).__name__}.")
    return model


def _require_few(count: int, most: int) -> None:
    if count > most:
        raise NothingToDrawError(
            f"This figure has room for {most} series or levels, and there are {count:,}. Split by less."
        )


def _observed_table(observed: Observed, column: Any, by: list[Any], *, is_factor: bool) -> pd.DataFrame:
    has_few_values = is_factor or _table.column(observed.rows.table, column).nunique() <= _MOST_EXACT_VALUES
    return observed.table(observed.rows.cells([column, *by], None if has_few_values else USUAL_BINS, binned=[column]))


def _series(table: pd.DataFrame, first: int, stop: int) -> Iterator[_Series]:
    """Split a table by its columns from `first` to `stop`, and by any class."""
    columns = [*table.columns[first:stop], *([CLASS] if CLASS in table.columns[stop:] else [])]
    labels = pd.Series([_label(row) for row in table[columns].to_dict("records")] if columns else "", table.index)
    distinct = list(dict.fromkeys(labels))
    _require_few(len(distinct), _MOST_SERIES)
    shifts = _DODGE * ((np.arange(len(distinct)) + 0.5) / len(distinct) - 0.5)
    for label, shift, (color, marker) in zip(distinct, shifts, styles(), strict=False):
        yield _Series(label, table[labels == label], color, marker, shift)


def _axes_for(series: list[_Series], ax: Axes | None) -> Axes:
    return new_axes(ax, size=(5.0 if len(series) == 1 else 6.5, 3.6))


def _label(row: dict[Any, Any]) -> str:
    return ", ".join(
        text(value) if name == "contrast" else f"{text(name)} {text(value)}" for name, value in row.items()
    )


def _probability_of(model: ReadingMixin) -> str:
    return text(probability_of(model)) if len(model.classes_) == 2 else "P(class)"


def _name_levels(ax: Axes, levels: list[Any]) -> None:
    step = len(levels) // 40 + 1
    name_ticks(ax, np.arange(len(levels))[::step], levels[::step])
    ax.set_xlim(-0.5, len(levels) - 0.5)


def _finished(ax: Axes, x_label: str, y_label: str, handles: dict[str, Any]) -> Axes:
    ax.set(xlabel=x_label, ylabel=y_label)
    if len(handles) > 1:
        legend(ax, list(handles.values()), list(handles))
    return ax
