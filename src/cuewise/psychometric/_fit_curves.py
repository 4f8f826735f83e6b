"""`fit_curves`, which reads the responses and hands them to the analysis of two responses, or of ordered ones."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise import _table
from cuewise._analysis.provenance import recorded
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import RandomState
from cuewise._table import Columns, TrialTable
from cuewise._table.answers import EITHER
from cuewise._table.order import Ordered, is_asked_for, refuse_with_order
from cuewise._table.trial_table import IF_ORDERED
from cuewise.psychometric._boundaries.analysis import BoundaryOptions, fit_boundaries, fit_windows
from cuewise.psychometric._curves.analysis import SigmoidOptions, fit_sigmoids
from cuewise.psychometric._engine.model import SHAPES, CurveModel


@recorded
def fit_curves(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    stimulus: Hashable,
    condition: Columns | None = None,
    observer: Columns | None = None,
    positive: Hashable | None = None,
    missed: Any = (),
    n_trials: Hashable | None = None,
    shape: str = "normal",
    log: bool = False,
    guess: str | float | None = None,
    lapse: str | float = "shared",
    overdispersion: bool | str = "auto",
    pool: bool = False,
    block: Columns | None = None,
    level: float | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
    units: str | None = None,
    ordered: Ordered = None,
    learn_rates: bool = True,
) -> Any:
    """Fit a psychometric curve for each observer in each condition, and integrate its posterior.

    The curve is ``P = floor + (ceiling - floor) * F((x - location) / scale)``. Ordered responses have a boundary
    between each and the next, and a window has two. They take no `guess`, `level` or `pool`.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, or per block of trials if `n_trials` is given. Levels may be fixed or from a staircase.
    response : str
        The column of responses, in any coding; with `n_trials`, the count of positive or correct ones.
    stimulus : str
        The column of stimulus values.
    condition, observer : str or list of str, optional
        The columns that tell curves apart.
    positive : optional
        The response whose probability is fitted. Of two numbers, the default is the larger. If it grows less likely
        as the stimulus rises, the scale and the slope are negative.
    missed : value or list, optional
        Codes of missed trials, which are left out and counted, as blank responses are.
    n_trials : str, optional
        The column with the number of trials that each row stands for.
    shape : {"normal", "logistic", "gumbel", "window"}, default "normal"
        F. The Gumbel is ``1 - exp(-exp(z))``, which with `log` is the Weibull. "window" is for a response that rises
        and falls, such as "simultaneous" or "same". The data show which of the two responses that is.
    log : bool, default False
        Whether ``x`` is the natural logarithm of the stimulus.
    guess : float, "shared" or "separate", optional
        0 is a signed task, such as left or right, whose curve runs from ``lapse / 2`` to ``1 - lapse / 2``. Otherwise
        it runs from `guess` to ``1 - lapse * (1 - guess)``. Give the chance rate of a task that is scored as correct
        or not. For yes or no, fit one rate for each observer ("shared") or for each curve ("separate"). The
        default is as 0, but lapses may favour either response, as false alarms do, and responses that look like scores
        are refused.
    lapse : float, "shared" or "separate", default "shared"
        The share of trials on which the observer guesses: fixed, or fitted as `guess` is.
    overdispersion : "auto" or bool, default "auto"
        "auto" widens the intervals as far as the study's counts vary more than binomial ones do, and takes out shifts
        of the curve between blocks. True fits beta-binomial counts, curve by curve. False insists on binomial ones.
    pool : bool, default False
        Whether observers share strength. Their midpoints and log scales are then Gaussian about the population's, whose
        curves are added with a blank observer.
    block : str or list of str, optional
        The blocks or sessions, for `overdispersion`. "auto" finds a column that is named as one. Without any, the
        probability is taken to be constant within each row of counts, or else over all the trials at a level.
    level : float, optional
        The probability at which the result states thresholds, unless it is asked for another. By default 0.75, or
        halfway up if `guess` is above 0.5. Without it, the summary of a signed task gives the PSE and the JND instead.
    confidence : float, default 0.95
        The posterior mass of intervals, up to 0.995.
    random_state : None, int, RandomState or Generator
        The seed of the check of fit. Without `pool`, estimates and intervals involve no chance.
    verbose : bool or "auto", default "auto"
        Whether to show progress.
    units : str, optional
        The units of the stimulus, for sentences and figures.
    ordered : bool or list, optional
        For a scale of responses, those from low to high, or True to sort them. An ordered Categorical needs neither.
        With `n_trials`, a row then stands for that many trials with its response.
    learn_rates : bool, default True
        Whether three or more observers take the prior of their fitted lapse and guess rates from each other. With
        False it is fixed, and pulls all their slopes the same way, which biases the group's mean. It is always
        fixed for windows and ordered responses.

    Returns
    -------
    CurveResult or OrderedCurveResult
        The second is for a window, or three or more ordered responses.
        A curve that cannot be fitted has blank estimates and a ``note``, and a warning names it.
    """
    checks.one_of("shape", shape, [*SHAPES, "window"])
    checks.one_of("overdispersion", overdispersion, ("auto", True, False))
    checks.one_of("pool", pool, (True, False))
    checks.one_of("learn_rates", learn_rates, (True, False))
    confidence = checks.number("confidence", confidence, low=0, high=0.995, ends="(]")
    checks.units(units)
    if block is not None and not overdispersion:
        raise OptionError(named("block"), " has no use with ", Option("overdispersion", False), ".")

    rows = TrialTable(trials, observer=observer, condition=condition)
    rows.require_observer([response, stimulus, condition, n_trials, block])
    responses = _table.column(rows.table, response)
    ranks = None
    if is_asked_for(ordered, responses):
        refuse_with_order(positive=positive)
        ranks = rows.read_ordered(response, ordered=ordered, missed=missed, n_trials=n_trials)
        successes, answers = rows.counts * (ranks.of_row == 1), ranks.responses[::-1]
    else:
        needs_no_positive = shape == "window" and positive is None and not pd.api.types.is_numeric_dtype(responses)
        counted = EITHER if needs_no_positive else positive
        successes, answers = rows.read_response(
            response, positive=counted, missed=missed, n_trials=n_trials, hint=IF_ORDERED
        )

    if len(answers) <= 2 and shape != "window":
        sigmoid = SigmoidOptions(
            shape, log, guess, lapse, overdispersion, pool, block, level, confidence, units, learn_rates
        )
        return fit_sigmoids(rows, successes, (response, positive), stimulus, sigmoid, random_state, verbose)

    refuse_with_order(guess=guess or None, level=level, pool=pool or None, shape=shape if shape == "gumbel" else None)
    refuse_with_order(overdispersion=True if overdispersion is True else None)
    model = CurveModel.checked("normal", log, 0, lapse, overdispersion=False)
    options = BoundaryOptions(shape, model.log, model.lapse, overdispersion, block, confidence, units)
    if ranks is None or len(answers) == 2:
        return fit_windows(rows, successes, answers, positive, stimulus, options, random_state, verbose)
    return fit_boundaries(rows, ranks, stimulus, options, random_state, verbose)
