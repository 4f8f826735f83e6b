"""The figure of what pooling does: each group's weight shrinks toward the population's."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from cuewise._core import checks
from cuewise._core.errors import NothingToDrawError
from cuewise._core.typing import Floats
from cuewise._drawing.parts import intervals, legend, name_ticks, text
from cuewise._drawing.style import BLACK, BLUE, GREY, LIGHT_GREY, Axes, new_axes
from cuewise._table import unknown
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.logistic._inference.unpooled import pooled_and_alone

_MOST_NAMED = 40  # groups. More are drawn as small dots, with no names


def shrinkage(
    model: BayesianLogisticClassifier,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_trials: ArrayLike | None = None,
    group: Hashable | None = None,
    term: str = "intercept",
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's weight beside what its own trials would say, and the population's.

    Parameters
    ----------
    model : BayesianLogisticClassifier
        A fit of two classes with varying effects.
    X, y, sample_weight, n_trials
        The data given to `fit`. A formula that names the response needs no `y`.
    group, term : optional
        Which grouping, by default the first, and which of its terms.
    confidence : float, default 0.95
        The intervals' level.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    if not getattr(model, "varying_draws_", None) or len(model.coef_) > 1:
        raise NothingToDrawError(
            "There is nothing to draw: this figure needs a fit with varying effects, of two classes or ordered ones."
        )
    terms: dict[Any, list[str]] = model.varying_terms_
    if group is None:
        group = next(iter(terms))
    if group not in terms:
        raise unknown("grouping", group, terms)
    if term not in terms[group]:
        raise unknown("varying term", term, terms[group])
    population, pooled, alone = pooled_and_alone(model, X, y, sample_weight, n_trials, group, term)
    levels = checks.confidence(confidence)

    order = pooled.mean(axis=0).argsort()
    pooled = pooled[:, order]
    alone = alone[order]
    names = [model.varying_levels_[group][index] for index in order]

    ax = new_axes(ax, size=(6.2, 3.7))
    population_low, population_high = np.quantile(population, levels)
    band = ax.axhspan(population_low, population_high, color=LIGHT_GREY, linewidth=0)
    line = ax.axhline(population.mean(), color=BLACK, linewidth=0.9)
    alone_dots, pooled_dots = _draw_groups(ax, names, pooled, alone, levels)
    legend(ax, [alone_dots, pooled_dots, (band, line)], ["Its own trials alone", "Pooled", "Population"])
    ax.set(xlabel=f"{text(group)}, in order", ylabel=f"Weight of {text(term)}")
    return ax


def _draw_groups(
    ax: Axes, names: list[Any], pooled: Floats, alone: Floats, levels: tuple[float, float]
) -> tuple[Line2D, Line2D]:
    """Draw the estimates from each group's trials `alone`, and the `pooled` draws [draw, group]. Give their dots."""
    x = np.arange(len(names))
    pooled_means = pooled.mean(axis=0)
    low, high = np.quantile(pooled, levels, axis=0)
    if len(names) <= _MOST_NAMED:
        alone_x = x - 0.3
        dot_size = 4.0
        intervals(ax, x, low, high, BLUE)
        ax.plot([alone_x, x], [alone, pooled_means], color=GREY, linewidth=0.6)
        name_ticks(ax, x, names)
    else:
        alone_x = x.astype(float)
        dot_size = 1.5
        intervals(ax, x, low, high, BLUE, alpha=0.2)
    (alone_dots,) = ax.plot(alone_x, alone, "o", color=GREY, markerfacecolor="white", markersize=dot_size)
    (pooled_dots,) = ax.plot(x, pooled_means, "o", color=BLUE, markersize=dot_size)
    return alone_dots, pooled_dots
