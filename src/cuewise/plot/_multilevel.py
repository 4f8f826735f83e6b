"""What pooling does: shrinkage toward the population, and the population's template."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cuewise._core import checks
from cuewise._core.errors import NothingToDrawError
from cuewise._drawing.parts import intervals, legend, name_ticks, text
from cuewise._drawing.style import BLACK, BLUE, GREY, LIGHT_GREY, Axes, new_axes
from cuewise._table import unknown
from cuewise.logistic import BayesianLogisticClassifier
from cuewise.logistic._inference.unpooled import pooled_and_alone

_MOST_NAMED = 40


def shrinkage(
    model: BayesianLogisticClassifier,
    X: ArrayLike,
    y: ArrayLike,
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
        The data given to `fit`.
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
    if not getattr(model, "varying_draws_", None) or len(model.classes_) > 2:
        raise NothingToDrawError(
            "There is nothing to draw: this figure needs a fit of two classes with varying effects."
        )
    terms: dict[Any, list[str]] = model.varying_terms_
    group = next(iter(terms)) if group is None else group
    for kind, name, known in (("grouping", group, terms), ("varying term", term, terms.get(group, ()))):
        if name not in known:
            raise unknown(kind, name, known)
    population, pooled, alone = pooled_and_alone(model, X, y, sample_weight, n_trials, group, term)
    order, levels = pooled.mean(axis=0).argsort(), checks.confidence(confidence)
    x, pooled, alone = np.arange(order.size), pooled[:, order], alone[order]
    ax, size = new_axes(ax, size=(6.2, 3.7)), 4 if order.size <= _MOST_NAMED else 1.5
    band = ax.axhspan(*np.quantile(population, levels), color=LIGHT_GREY, linewidth=0)
    line = ax.axhline(population.mean(), color=BLACK, linewidth=0.9)
    low, high = np.quantile(pooled, levels, axis=0)
    intervals(ax, x, low, high, BLUE, 1 if order.size <= _MOST_NAMED else 0.2)
    beside = x - 0.3 * (order.size <= _MOST_NAMED)
    if order.size <= _MOST_NAMED:
        ax.plot([beside, x], [alone, pooled.mean(axis=0)], color=GREY, linewidth=0.6)
        name_ticks(ax, x, [model.varying_levels_[group][index] for index in order])
    (before,) = ax.plot(beside, alone, "o", color=GREY, markerfacecolor="white", markersize=size)
    (after,) = ax.plot(x, pooled.mean(axis=0), "o", color=BLUE, markersize=size)
    legend(ax, [before, after, (band, line)], ["Its own trials alone", "Pooled", "Population"])
    ax.set(xlabel=f"{text(group)}, in order", ylabel=f"Weight of {text(term)}")
    return ax
