"""Psychometric curves, from a table of trials or counts."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from cuewise import _table
from cuewise._analysis.tables import table_of
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.progress import Progress, Verbose
from cuewise._core.storage import version
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import RandomState
from cuewise._table import Columns
from cuewise.psychometric._curves import rows as _rows
from cuewise.psychometric._curves.fit import Fitter
from cuewise.psychometric._curves.result import CurveResult
from cuewise.psychometric._curves.text import by_cause
from cuewise.psychometric._engine.data import CurveTrials
from cuewise.psychometric._engine.model import CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, floats_per_curve
from cuewise.psychometric._engine.scores import SCORED, warn_if_scored

NOT_FITTED = "curve not fitted"


@_table.recorded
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
    guess: str | float = 0,
    lapse: str | float = "shared",
    overdispersion: bool = False,
    pool: bool = False,
    block: Columns | None = None,
    level: float | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
) -> CurveResult:
    """Fit a psychometric curve for each observer in each condition, and integrate its posterior.

    The curve is ``P = floor + (ceiling - floor) * F((x - location) / scale)``.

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
        The response that grows more likely as the stimulus rises. Of two numbers, the default is the larger.
    missed : value or list, optional
        Codes of missed trials, which are left out and counted, as blank responses are.
    n_trials : str, optional
        The column with the number of trials that each row stands for.
    shape : {"normal", "logistic", "gumbel"}, default "normal"
        F. The Gumbel is ``1 - exp(-exp(z))``, which with `log` is the Weibull.
    log : bool, default False
        Whether ``x`` is the natural logarithm of the stimulus.
    guess : float, "shared" or "separate", default 0
        0 is a signed task, such as left or right, whose curve runs from ``lapse / 2`` to ``1 - lapse / 2``. Otherwise
        it runs from `guess` to ``1 - lapse * (1 - guess)``. Give the chance rate of a task that is scored as correct
        or not. For yes or no, fit one rate for each observer ("shared") or for each curve ("separate").
    lapse : float, "shared" or "separate", default "shared"
        The share of trials on which the observer guesses: fixed, or fitted as `guess` is.
    overdispersion : bool, default False
        Whether the probability varies between blocks of trials, so that counts are beta-binomial.
    pool : bool, default False
        Whether observers share strength. Their midpoints and log scales are then Gaussian about the population's, whose
        curves are added with a blank observer.
    block : str or list of str, optional
        The blocks, for `overdispersion`. By default each row of counts is one, or else all the trials at a level.
    level : float, optional
        The probability at which the result states thresholds, unless it is asked for another. By default 0.75, or
        halfway up if `guess` is above 0.5.
    confidence : float, default 0.95
        The posterior mass of intervals, up to 0.995.
    random_state : None, int, RandomState or Generator
        The seed of the check of fit. Without `pool`, estimates and intervals involve no chance.
    verbose : bool or "auto", default "auto"
        Whether to show progress.

    Returns
    -------
    CurveResult
        A curve that cannot be fitted has blank estimates and a ``note``, and a warning names it.
    """
    model = CurveModel.checked(shape, log, guess, lapse, overdispersion)
    confidence = checks.number("confidence", confidence, low=0, high=0.995, ends="(]")
    if level is None:
        level = 0.75 if isinstance(model.guess, str) else max(0.75, (1 + model.guess) / 2)
    elif not model.can_reach(checks.number("level", level, low=0, high=1)):
        raise OptionError("With these guess and lapse rates, no curve reaches a ", named("level"), f" of {level:g}.")
    checks.one_of("pool", pool, (True, False))
    if block is not None and not overdispersion:
        raise OptionError(named("block"), " is used only with ", Option("overdispersion", True), ".")
    table = _table.as_table(trials)
    if observer is None:
        _table.warn_if_pooled(table, [response, stimulus, condition, n_trials, block])
    rows = CurveTrials(table, observer, condition)
    successes = rows.read_successes(response, n_trials, positive, missed)
    rows.read_stimuli(stimulus, model.log)
    blocks = rows.read_blocks(block, are_rows=model.overdispersion != 0 and n_trials is not None)
    if not rows.kept.any():
        reasons = dict.fromkeys(row["reason"] for row in rows.exclusions())
        raise ValueError(f"There is nothing to fit: every row was left out ({', '.join(reasons)}).")
    needed = rows.n_curves * (40 if pool else 2) * N_DRAWS + min(
        rows.n_curves, len(rows.conditions)
    ) * floats_per_curve(model)
    checks.fits_in_memory(f"{rows.n_curves:,} curves", needed, "Fit fewer observers or conditions at a time.")
    is_scored = model.guess == 0 and warn_if_scored([response, positive], rows, rows.curve, rows.x, successes)

    fitter = Fitter(model, np.array([0.5, *checks.confidence(confidence)]), rows.n_curves, [SCORED] * is_scored)
    root = seeding.seed_sequence(random_state)
    seeds = dict(zip(rows.observers, _table.seeds_for(rows.observers, root), strict=True))
    with single_threaded_blas(), Progress(rows.n_curves, "Curves", verbose) as progress:
        for label, conditions in rows.by_observer(successes, blocks):
            fitter.add_observer(label, conditions, seeding.generator(seeds[label]))
            progress.update(len(conditions))

    unfitted = [row for row in fitter.parameters if "midpoint" not in row]
    if len(unfitted) == rows.n_curves:
        raise ValueError(f"No curve could be fitted. {by_cause(unfitted)}")
    if unfitted:
        warn(f"{len(unfitted):,} of {rows.n_curves:,} curves could not be fitted. {by_cause(unfitted)}")
    if pool:
        with single_threaded_blas(), Progress(0, "Pooling", verbose) as progress:
            if fault := fitter.pool(root.spawn(1)[0], progress):
                advice = " Leave out observers who have no clear curve, fix the rates, or do without "
                warn(fault, advice, named("pool"), ".", category=ConvergenceWarning)
    if flagged := [row for row in fitter.parameters if _rows.UNBRACKETED.split(",")[0] in row["note"]]:
        warn(by_cause(flagged))
    lost = [{name: row[name] for name in ("observer", "condition", "n")} | {"reason": NOT_FITTED} for row in unfitted]
    options = {"overdispersion": bool(overdispersion), "level": float(level), "confidence": confidence}
    options["pool"] = bool(pool)
    return CurveResult(
        table_of(fitter.parameters, _rows.COLUMNS["parameters"]),
        table_of(fitter.proportions, _rows.COLUMNS["proportions"]),
        table_of(fitter.variation, _rows.COLUMNS["variation"]),
        table_of(rows.exclusions() + [row for row in lost if row["n"]], _rows.COLUMNS["exclusions"]),
        model._asdict() | options | {"version": version()},
        fitter.ends,
        fitter.draws,
        [(row["observer"], row["condition"], row["bracketed"], row["note"]) for row in fitter.parameters],
    )
