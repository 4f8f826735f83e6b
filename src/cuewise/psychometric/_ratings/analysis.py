"""Signal detection, from a table of ratings."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cuewise._analysis.fitting import ObserverFit, collect
from cuewise._analysis.measures import Measure
from cuewise._analysis.provenance import recorded
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, UnusableError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise._table import Columns, TrialTable
from cuewise._table.order import Ordered
from cuewise.psychometric._curves.data import read_blocks
from cuewise.psychometric._ordered import estimates
from cuewise.psychometric._ordered.counts import summed_by
from cuewise.psychometric._ordered.estimates import Estimate
from cuewise.psychometric._ordered.result import shared_fields
from cuewise.psychometric._ordered.scales import CENTRE, Criteria
from cuewise.psychometric._ordered.series import Series, require_few_responses
from cuewise.psychometric._ordered.study import Fitting, fit_study
from cuewise.psychometric._ratings import reading
from cuewise.psychometric._ratings.result import (
    AREA,
    BIAS,
    CRITERIA,
    D_A,
    D_PRIME,
    MEAN,
    PARAMETERS,
    ROC,
    SD_RATIO,
    RatingResult,
)

_FEWEST_IN_A_CATEGORY = 5
_PLACE_PRIOR = (0.0, Criteria.PLACE_PRIOR_SD)  # which is near enough that of any sensitivity or bias


@recorded
def fit_ratings(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    category: Hashable,
    rating: Hashable | None = None,
    ordered: Ordered = None,
    condition: Columns | None = None,
    observer: Columns | None = None,
    positive: Hashable | None = None,
    missed: Any = (),
    n_trials: Hashable | None = None,
    overdispersion: bool | str = "auto",
    block: Columns | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
) -> RatingResult:
    """Find each observer's sensitivity, criteria and ROC in each condition, from ratings of two categories of stimulus.

    The noise's evidence is standard normal, and the signal's has a mean and an SD of its own. Criteria divide the
    evidence into the responses.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, or per response if `n_trials` is given.
    response : str
        The column of responses on one scale, from sure of one category to sure of the other. With `rating`, it is the
        column of choices, coded as the categories are.
    category : str
        The column that says which of the two categories was shown.
    rating : str, optional
        The column with the confidence in each choice.
    ordered : list, optional
        The responses from noise to signal or, with `rating`, the ratings from least to most sure. Numbers, and an
        ordered Categorical, need no list. But give one if nobody used an end of the scale, so that its middle is known.
    condition, observer : str or list of str, optional
        The columns that tell fits apart.
    positive : optional
        The category that is the signal. Of two numbers, the default is the larger.
    missed : value or list, optional
        Codes of missed trials, which are left out and counted, as blank responses are.
    n_trials : str, optional
        The column with the number of trials that each row stands for.
    overdispersion : "auto" or False, default "auto"
        "auto" takes out shifts of the criteria between blocks, and widens the intervals as far as the blocks differ.
    block : str or list of str, optional
        The blocks or sessions. By default they are any column that is named as one.
    confidence : float, default 0.95
        The posterior mass of intervals, up to 0.995.
    random_state : None, int, RandomState or Generator
        The seed of the check of fit. Estimates and intervals involve no chance.
    verbose : bool or "auto", default "auto"
        Whether to show progress.

    Returns
    -------
    RatingResult
    """
    checks.one_of("overdispersion", overdispersion, ("auto", False))
    confidence = checks.number("confidence", confidence, low=0, high=0.995, ends="(]")
    if block is not None and not overdispersion:
        raise OptionError(named("block"), " has no use with ", Option("overdispersion", False), ".")
    rows = TrialTable(trials, observer=observer, condition=condition)
    rows.require_observer([response, category, rating, condition, n_trials, block])
    has_signal, signal = reading.read_category(rows, category, positive)
    if block is not None:
        read_blocks(rows, block)
    ordered = True if ordered is None or ordered is False else ordered
    if rating is None:
        ranks = rows.read_ordered(response, ordered=ordered, missed=missed, n_trials=n_trials)
        ranks = reading.toward_signal(rows, ranks, has_signal, response, category)
    else:
        ranks = reading.choices_with_ratings(rows, response, rating, signal, ordered, missed, n_trials)
    n_responses = len(ranks.responses)
    require_few_responses(n_responses)

    reversed_cells = reading.reversed_cells(rows, ranks, has_signal)

    def series_of(labels: Row, cell: Ints) -> Series:
        trials_by_category = np.bincount(has_signal[cell].astype(int), rows.counts[cell], 2)
        if trials_by_category.min() < _FEWEST_IN_A_CATEGORY:
            raise UnusableError(f"each category needs {_FEWEST_IN_A_CATEGORY} trials or more. {reading.SHARED_NOISE}")
        if (rows.observer[cell[0]], rows.condition[cell[0]]) in reversed_cells:
            raise UnusableError("reversed: the responses run against the other observers'")
        if not np.ptp(ranks.of_row[cell]):
            raise UnusableError("the same response on every trial")
        return Series(labels, cell, has_signal[cell], ranks.of_row[cell], rows.counts[cell], Criteria, n_responses)

    findings_of = partial(_findings, responses=ranks.responses, levels=np.array([0.5, *checks.confidence(confidence)]))
    fitting = Fitting(0.0, overdispersion, block, confidence, random_state, verbose)
    fits, block = fit_study(rows, series_of, findings_of, fitting)
    options = {"analysis": "ratings", "responses": ranks.responses, "signal": signal, "block": block}
    options |= {"overdispersion": overdispersion, "confidence": confidence}
    return RatingResult(
        **shared_fields(rows, fits, PARAMETERS, options), criteria=collect(CRITERIA, fits), roc=collect(ROC, fits)
    )


def _findings(series: Series, rng: np.random.Generator, responses: list[Any], levels: Floats) -> ObserverFit:
    model, theta = series.model, series.draws.theta
    assert isinstance(model, Criteria)
    rates = _rates_above(series)
    is_inside = (rates > 0) & (rates < 1)

    mean, sd = theta[:, model.MEAN], model.signal_sd(theta)
    d_a = _sensitivity(mean * np.sqrt(2 / (1 + sd**2)), rates)
    measures: dict[Measure, Estimate] = {D_A: d_a}
    if model.n_gaps:
        has_two_points = np.unique(rates[:, is_inside.all(axis=0)], axis=1).shape[1] > 1
        measures[SD_RATIO] = Estimate(
            np.log(sd), np.log(sd) if has_two_points else np.full(sd.size, np.nan), (0, model.LOG_SD_PRIOR_SD)
        )
    measures[MEAN] = _sensitivity(mean, rates)
    measures[AREA] = Estimate(ndtr(d_a.draws / np.sqrt(2)), ndtr(d_a.opened / np.sqrt(2)))
    of_choice = series if series.n_responses == 2 else series.of_choice
    if of_choice is not None:
        d_prime, criterion = of_choice.draws.theta[:, [Criteria.MEAN, CENTRE]].T
        choice_rates = _rates_above(of_choice)
        measures[D_PRIME] = _sensitivity(d_prime, choice_rates)
        measures[BIAS] = _open_toward(criterion - d_prime / 2, (choice_rates == 1).any(), (choice_rates == 0).any())

    criteria = [
        _open_toward(draws, (own == 1).all(), (own == 0).all()).interval(levels)
        for draws, own in zip(model.cutpoints(theta).T, rates.T, strict=True)
    ]
    criterion_rows = estimates.boundary_rows("criterion", responses, criteria)
    points = [
        {"below": row["below"], "above": row["above"], "false_alarm_rate": false_alarms, "hit_rate": hits}
        for row, (false_alarms, hits) in zip(criterion_rows, rates.T, strict=True)
    ]
    tables = {"criteria": criterion_rows, "roc": points}
    return estimates.fitted(series, measures, levels, rng, tables, {})


def _rates_above(series: Series) -> Floats:
    """Give the share of the trials above each criterion, as [noise or signal, criterion]."""
    counts = summed_by(series.model.x.astype(np.intp), series.counts)
    totals = counts.sum(axis=1, keepdims=True)
    return (totals - counts.cumsum(axis=1)[:, :-1]) / totals


def _sensitivity(draws: Floats, rates: Floats) -> Estimate:
    """Without a criterion that both categories fell on both sides of, the data bound a sensitivity only on one side."""
    false_alarms, hits = rates
    if ((rates > 0) & (rates < 1)).all(axis=0).any():
        return Estimate(draws, draws, _PLACE_PRIOR)
    return _open_toward(draws, hits.sum() <= false_alarms.sum(), hits.sum() >= false_alarms.sum())


def _open_toward(draws: Floats, is_open_below: Any, is_open_above: Any) -> Estimate:
    """Open the outer quarter of the draws on each side that only the prior closes."""
    lower_quartile, upper_quartile = np.quantile(draws, [0.25, 0.75])
    opened = np.where(is_open_below & (draws < lower_quartile), -np.inf, draws)
    return Estimate(draws, np.where(is_open_above & (draws > upper_quartile), np.inf, opened), _PLACE_PRIOR)
