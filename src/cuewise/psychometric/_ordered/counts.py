"""Counts of ordered responses, and what can be read from them without a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from cuewise._analysis.tables import Row
from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.trial_table import Ranks, TrialTable
from cuewise.psychometric._engine.counts import Counts

CLEAR_TREND = 2.5  # in standard errors
_AGAINST_THE_SCALE = 3.5


def tally(places: Sequence[Ints], trials: Floats, shape: tuple[int, ...]) -> Floats:
    """Add up each row's trials at its place along each axis."""
    return np.bincount(np.ravel_multi_index(places, shape), trials, np.prod(shape)).reshape(shape).astype(float)


def trend(x: Floats, response: Ints, trials: Floats) -> float:
    """Give the z score of the correlation between the ranks of the stimuli and of the responses."""
    if not trials.size:
        return 0.0
    _, rank = np.unique(x, return_inverse=True)
    across, up = (values - np.average(values, weights=trials) for values in (rank, response))
    squares = (trials @ across**2) * (trials @ up**2)
    return float(trials @ (across * up) * np.sqrt(trials.sum() / squares)) if squares > 1e-18 else 0.0


def normal_scores(counts: Floats) -> tuple[Floats, Floats]:
    """Cut a standard normal into the responses' shares. Give the cutpoints, and the mean within each part."""
    totals = counts.sum(axis=0) + 0.5
    shares = totals / totals.sum()
    cutpoints = ndtri(shares.cumsum()[:-1])
    density = np.exp(-(cutpoints**2) / 2) / np.sqrt(2 * np.pi)
    return cutpoints, -np.diff(density, prepend=0, append=0) / shares


def rough_fit(design: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Regress normal scores on `design`, [cell, term]. Give coefficients and cutpoints, in units of the noise."""
    cutpoints, scores = normal_scores(counts)
    trials = counts.sum(axis=1)
    root = np.sqrt(trials)
    coefficients = np.linalg.lstsq(design * root[:, None], counts @ scores / root)[0]
    explained = np.average((design @ coefficients) ** 2, weights=trials)
    noise = np.sqrt(max(1 - explained, 0.05))
    return coefficients / noise, cutpoints / noise


def bins_of(levels: Floats, counts: Floats) -> Ints:
    """Give each cell's bin: one for each stimulus if those are few, and otherwise ten with equal trials."""
    distinct, level = np.unique(levels, return_inverse=True)
    trials = np.bincount(level, counts.sum(axis=1)).astype(float)
    firsts = Counts(distinct, trials, trials).bins()
    return firsts.searchsorted(level, side="right") - 1


def summed_by(group: Ints, values: Floats) -> Floats:
    """Add up the cells of `values`, [..., cell, response], in each group."""
    return (group == np.arange(group.max() + 1)[:, None]) @ values


def proportion_rows(levels: Floats, counts: Floats, responses: Sequence[Any], *, log: bool = False) -> list[Row]:
    """Give a row for each response in each bin. With `log`, the levels are the stimuli's logarithms."""
    bins = bins_of(levels, counts)
    binned = summed_by(bins, counts)
    trials = binned.sum(axis=1)
    means = np.bincount(bins, levels * counts.sum(axis=1)) / trials
    return [
        {"stimulus": stimulus, "n": int(n), "response": response, "proportion": count / n}
        for response, own in zip(responses, binned.T, strict=True)
        for stimulus, n, count in zip(np.exp(means) if log else means, trials, own, strict=True)
    ]


def refuse_codes_that_do_not_follow(rows: TrialTable, ranks: Ranks, x: Floats) -> None:
    """Refuse a 0 below a scale that starts at 1, if it was given at the wrong stimuli for the lowest response."""
    if ranks.is_declared or len(ranks.responses) < 4 or ranks.responses[:2] != [0, 1]:
        return

    def trend_among(is_compared: Bools) -> float:
        own = rows.kept & is_compared
        return trend(x[own], ranks.of_row[own], rows.counts[own])

    if trend_among(ranks.of_row < 2) * np.sign(trend_among(ranks.of_row > 0)) < -_AGAINST_THE_SCALE:
        raise OptionError(
            "The response 0 does not follow the stimulus as the others do. If it is the code of a missed trial, list ",
            Message("it in ", Option("missed"), ". If not, list all the responses in ", named("ordered"), "."),
        )
