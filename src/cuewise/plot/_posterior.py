"""Figures of posterior draws: marginals, a forest plot, and traces."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import signal

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise._drawing.parts import legend, text
from cuewise._drawing.style import BLUE, GREY, PALETTE, VERMILION, Axes, new_axes, new_grid
from cuewise._table import as_list, listing, unknown
from cuewise.learning import BlockResult
from cuewise.logistic import BayesianLogisticClassifier

Fitted = BayesianLogisticClassifier | BlockResult

MAX_LAG = 40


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
    names, draws, own = _select(fit, terms, observer, block, most=64)
    marks = own if ideal is None else _table.finite("ideal", _table.by_label("ideal", ideal, names))
    if marks.shape != (len(names),):
        raise OptionError(named("ideal"), f" needs one value for each of {listing(names)}.")
    panels = new_grid(
        axes, len(names), min(len(names), max(4, round(len(names) ** 0.5 + 0.5))), sharex=isinstance(fit, BlockResult)
    )
    for ax, name, values, mark in zip(panels, names, draws.reshape(-1, len(names)).T, marks, strict=True):
        ax.hist(values, bins=30, density=True, color=BLUE, histtype="stepfilled")
        if np.isfinite(mark):
            ax.axvline(mark, color=VERMILION, linestyle="--", linewidth=1.2)
        ax.set(yticks=[])
        ax.set_title(text(name), fontsize="medium")
    if axes is None:
        panels[0].figure.supxlabel(
            "Weight (dashed: ideal)" if np.isfinite(marks).any() else "Weight", fontsize="medium"
        )
        panels[0].figure.supylabel("Posterior density", fontsize="medium")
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
    ax, rows = new_axes(ax, size=(5, 1.2 + 0.22 * len(names))), np.arange(len(names))
    ax.axvline(0, color=GREY, linewidth=0.8)
    for levels, width in ((checks.confidence(confidence), 1), ((0.25, 0.75), 3)):
        ax.hlines(rows, *np.quantile(draws, levels, axis=(0, 1)), color=BLUE, linewidth=width)
    ax.plot(draws.mean(axis=(0, 1)), rows, "o", color=BLUE, markerfacecolor="white", markersize=4)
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
    for (path, memory), name, chains in zip(panels, names, draws.transpose(2, 0, 1), strict=True):
        for index, chain in enumerate(chains):
            gaps, color = chain - chain.mean(), PALETTE[index % len(PALETTE)]
            covariance = signal.correlate(gaps, gaps)[len(gaps) - 1 :][: MAX_LAG + 1]
            path.plot(chain, color=color, linewidth=0.4, alpha=0.7)
            memory.plot(
                covariance / covariance[0] if np.ptp(chain) else np.ones(len(covariance)), color=color, linewidth=1
            )
        path.set_ylabel(text(name))
        memory.set(ylabel="Autocorr.", ylim=(-0.4, 1.05))
    panels[-1, 0].set_xlabel("Draw")
    panels[-1, 1].set_xlabel("Lag")
    lines = panels[0, 1].get_lines()[:4]
    legend(panels[0, 1], lines, [f"Chain {index + 1}" for index in range(len(lines))])
    return panels


def _select(fit: Fitted, terms: Any, observer: Any, block: Any, most: int) -> tuple[list[Any], Floats, Floats]:
    """Give the terms' names, their draws as [chain, draw, term], and any ideal values."""
    names: list[Any]
    if isinstance(fit, BlockResult):
        names, draws = fit.features, fit.draws(observer=observer, block=block)
        ideal = fit._weights_of(observer, block)["ideal"].to_numpy()
    elif isinstance(fit, BayesianLogisticClassifier):
        index, draws = fit._named_draws(levels=terms is not None)
        names, ideal = list(index), np.full(len(index), np.nan)
    else:
        raise ValueError(f"Pass a fitted classifier or the result of analyze_blocks, not a {type(fit).__name__}.")
    wanted = names if terms is None else as_list(terms)
    if not 0 < len(wanted) <= most:
        raise ValueError(f"This figure holds 1 to {most} terms, not {len(wanted)}. Choose some with terms=.")
    if absent := [term for term in wanted if term not in names]:
        raise unknown("term", absent[0], names)
    positions = list(range(len(names))) if terms is None else [names.index(term) for term in wanted]
    return wanted, draws[..., positions], ideal[positions]
