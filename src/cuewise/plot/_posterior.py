"""Figures of posterior draws: marginals, a forest plot, and traces."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import signal

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise._drawing.parts import legend, text
from cuewise._drawing.style import BLUE, GREY, PALETTE, VERMILION, Axes, new_axes, new_grid
from cuewise._table import as_list, by_label, finite, listing, unknown
from cuewise.learning import BlockResult
from cuewise.logistic import BayesianLogisticClassifier

Fitted = BayesianLogisticClassifier | BlockResult

_MAX_LAG = 40
_MOST_CHAINS_IN_LEGEND = 4


def marginals(
    fit: Fitted,
    *,
    terms: Sequence[Hashable] | None = None,
    ideal: ArrayLike | None = None,
    observer: Hashable | None = None,
    block: Hashable | None = None,
    axes: Sequence[Axes] | None = None,
) -> NDArray:
    """Draw each term's marginal posterior (Figs. 3, 6 and 11 of Orhan, Michel & Jacobs, 2010).

    Parameters
    ----------
    fit : BayesianLogisticClassifier or learning.BlockResult
        A fitted classifier, or a block-by-block analysis.
    terms : list, optional
        The terms to draw, named as in the summary. At most 64; by default, all.
    ideal : array_like, optional
        A weight to mark for each term. For an analysis, the default is its own.
    observer, block : optional
        Which fit of an analysis to draw.
    axes : list of Axes, optional
        One for each term. By default those of an analysis share one scale, so that widths can be compared.

    Returns
    -------
    ndarray of Axes
        The axes drawn on.
    """
    names, draws, own_ideal = _select(fit, terms, observer, block, most=64)
    n_terms = len(names)
    marks = own_ideal if ideal is None else finite("ideal", by_label("ideal", ideal, names))
    if marks.shape != (n_terms,):
        raise OptionError(named("ideal"), f" needs one value for each of {listing(names)}.")

    side_of_square = round(n_terms**0.5 + 0.5)
    n_columns = min(n_terms, max(4, side_of_square))
    panels = new_grid(axes, n_terms, n_columns, sharex=isinstance(fit, BlockResult))
    draws_by_term = draws.reshape(-1, n_terms).T
    for ax, name, values, mark in zip(panels, names, draws_by_term, marks, strict=True):
        ax.hist(values, bins=30, density=True, color=BLUE, histtype="stepfilled")
        if np.isfinite(mark):
            ax.axvline(mark, color=VERMILION, linestyle="--", linewidth=1.2)
        ax.set(yticks=[])
        ax.set_title(text(name), fontsize="medium")
    if axes is None:
        figure = panels[0].figure
        xlabel = "Weight (dashed: ideal)" if np.isfinite(marks).any() else "Weight"
        figure.supxlabel(xlabel, fontsize="medium")
        figure.supylabel("Posterior density", fontsize="medium")
    return panels


def forest(
    fit: Fitted,
    *,
    terms: Sequence[Hashable] | None = None,
    confidence: float = 0.95,
    observer: Hashable | None = None,
    block: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each term's posterior mean, with its credible interval and, thicker, its middle half.

    Parameters
    ----------
    fit, terms, observer, block
        As for `marginals`, with at most 200 terms.
    confidence : float, default 0.95
        The interval's level.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    names, draws, _ = _select(fit, terms, observer, block, most=200)
    ax = new_axes(ax, size=(5, 1.2 + 0.22 * len(names)))
    ax.axvline(0, color=GREY, linewidth=0.8)

    rows = np.arange(len(names))
    low, high = np.quantile(draws, checks.confidence(confidence), axis=(0, 1))
    ax.hlines(rows, low, high, color=BLUE, linewidth=1)
    lower_quartile, upper_quartile = np.quantile(draws, (0.25, 0.75), axis=(0, 1))
    ax.hlines(rows, lower_quartile, upper_quartile, color=BLUE, linewidth=3)
    means = draws.mean(axis=(0, 1))
    ax.plot(means, rows, "o", color=BLUE, markerfacecolor="white", markersize=4)

    ax.set_yticks(rows, [text(name) for name in names])
    ax.set(xlabel=f"Weight (mean, 50% and {100 * confidence:g}% intervals)", ylim=(len(names) - 0.5, -0.5))
    return ax


def traces(
    fit: Fitted,
    *,
    terms: Sequence[Hashable] | None = None,
    observer: Hashable | None = None,
    block: Hashable | None = None,
    axes: Sequence[Axes] | None = None,
) -> NDArray:
    """Draw each chain's path and its autocorrelation.

    Parameters
    ----------
    fit, terms, observer, block
        As for `marginals`, with at most 24 terms.
    axes : list of Axes, optional
        Two for each term.

    Returns
    -------
    ndarray of Axes, of shape (n_terms, 2)
        The axes drawn on.
    """
    names, draws, _ = _select(fit, terms, observer, block, most=24)
    panels = new_grid(axes, 2 * len(names), 2, sharex="col", panel=(3.6, 1.3)).reshape(-1, 2)
    chains_by_term = draws.transpose(2, 0, 1)  # [term, chain, draw]
    for (trace_ax, lag_ax), name, chains in zip(panels, names, chains_by_term, strict=True):
        for index, chain in enumerate(chains):
            color = PALETTE[index % len(PALETTE)]
            trace_ax.plot(chain, color=color, linewidth=0.4, alpha=0.7)
            lag_ax.plot(_autocorrelation(chain), color=color, linewidth=1)
        trace_ax.set_ylabel(text(name))
        lag_ax.set(ylabel="Autocorr.", ylim=(-0.4, 1.05))

    panels[-1, 0].set_xlabel("Draw")
    panels[-1, 1].set_xlabel("Lag")
    top_right = panels[0, 1]
    lines = top_right.get_lines()[:_MOST_CHAINS_IN_LEGEND]
    legend(top_right, lines, [f"Chain {index + 1}" for index in range(len(lines))])
    return panels


def _autocorrelation(chain: Floats) -> Floats:
    """Give a chain's autocorrelation at each lag from 0. That of a chain which never moves is taken to be 1."""
    deviations = chain - chain.mean()
    products = signal.correlate(deviations, deviations)  # at negative lags too
    zero_lag = len(chain) - 1
    autocovariance = products[zero_lag : zero_lag + _MAX_LAG + 1]
    if np.ptp(chain) == 0:
        return np.ones(len(autocovariance))
    return autocovariance / autocovariance[0]


def _select(fit: Fitted, terms: Any, observer: Any, block: Any, most: int) -> tuple[list[Any], Floats, Floats]:
    """Give the chosen terms' names, their draws as [chain, draw, term], and their ideal values or NaN."""
    names: list[Any]
    if isinstance(fit, BlockResult):
        names = fit.features
        draws = fit.draws(observer=observer, block=block)
        ideal = fit._weights_of(observer, block)["ideal"].to_numpy()
    elif isinstance(fit, BayesianLogisticClassifier):
        index, draws = fit._named_draws(levels=terms is not None)
        names = list(index)
        ideal = np.full(len(names), np.nan)
    else:
        raise ValueError(f"Pass a fitted classifier or the result of analyze_blocks, not a {type(fit).__name__}.")

    wanted = names if terms is None else as_list(terms)
    if not 0 < len(wanted) <= most:
        raise ValueError(f"This figure holds 1 to {most} terms, not {len(wanted)}. Choose some with terms=.")
    for term in wanted:
        if term not in names:
            raise unknown("term", term, names)
    if terms is None:
        positions = list(range(len(names)))
    else:
        positions = [names.index(term) for term in wanted]
    return wanted, draws[..., positions], ideal[positions]
