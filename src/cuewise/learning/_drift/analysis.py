"""Follow each observer's weights from trial to trial."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._analysis.fitting import Unit, collect, fit_each, notes_of
from cuewise._analysis.notes import as_columns, describe
from cuewise._analysis.provenance import recorded
from cuewise._core import checks
from cuewise._core.errors import warn
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise.learning._drift import tables
from cuewise.learning._drift.fit import FitOptions, fit_observer
from cuewise.learning._drift.notes import CENTRED, JUMP
from cuewise.learning._drift.reading import Schedule, timelines
from cuewise.learning._drift.result import DriftResult
from cuewise.learning._features.guessing import checked_lapse
from cuewise.learning._features.history import History, as_option, sessions_of, sources, term_names
from cuewise.learning._features.trials import FeatureColumns, FeatureTrials

MAX_WEIGHTS = 100


@recorded
def track_weights(
    trials: pd.DataFrame,
    *,
    features: FeatureColumns,
    response: Hashable,
    observer: Columns | None = None,
    positive: Any = None,
    missed: Any = (),
    session: Columns | None = None,
    changes: Any = None,
    step_sd: float | Mapping[Hashable, float] | None = None,
    ideal: ArrayLike | Mapping[Any, Any] | None = None,
    block: Columns | None = None,
    history: History = (),
    category: Hashable | None = None,
    covariates: Sequence[Hashable] = (),
    interval: Hashable | None = None,
    trial: Columns | None = None,
    blank_features: Literal["error", "absent", "exclude"] = "error",
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
    lapse: str | float = "auto",
    where: Mapping[Hashable, Any] | None = None,
) -> DriftResult:
    """Find the weight that each observer gave each feature on each trial, letting the weights walk at random.

    Parameters
    ----------
    trials : DataFrame
        Each observer's rows, in the order in which they were run. Missed trials keep their place in time.
    features, response, observer, positive, missed
        As in `analyze_blocks`. There is always an intercept, and at most 100 weights.
    session : str or list of str, optional
        The sessions. Each weight takes a further step, of its own SD, into the first trial of each.
    changes : list of int, mapping or str, optional
        Where the task changed, so that the weights may jump: the first trials after each change, counting rows from
        1; a mapping from observers to such lists; or a column whose value changes there.
    step_sd : float or mapping, optional
        Fixed SDs of the step between trials, in the weights' own units, for all weights or by feature and
        "intercept". The others are learned. 0 holds a weight constant, across sessions and changes too.
    ideal : array_like or mapping, optional
        The ideal weights, as in `analyze_blocks`. They bring the result's `measures`.
    block : str or list of str, optional
        The column whose labels are the keys of `ideal`, if that is not `session`. It does not affect the fit.
    history : mapping or list of str, optional
        Terms for earlier trials, as in `analyze_blocks`. A list names some of the previous trial's: its "choice" (±1),
        its "stimulus" (each feature), and its "reward" (±1 for the correct response, so a positive weight is win-stay,
        lose-switch). A list knows only the sessions that `session` names.
    category : str, optional
        The column of correct responses, which "reward" needs.
    covariates, interval, blank_features
        As in `analyze_blocks`.
    trial : str or list of str, optional
        The columns that number the trials. They must rise within each session. With `interval`, they pair the rows.
    confidence : float, default 0.95
        The level of intervals.
    n_jobs : int, optional
        Workers for joblib, which take whole observers. The result does not depend on it.
    random_state : None, int, Generator or RandomState
        The seed of the integration over the step SDs.
    verbose : bool or "auto", default "auto"
        Whether to show progress.
    lapse : "auto" or float, default "auto"
        The share of trials on which an observer guesses. "auto" fits it for each observer who clearly does, unless
        `step_sd` has fixed the scale of the weights.
    where : mapping, optional
        The value, or list of values, that a trial must have in each of some columns. Unlike rows that are dropped
        beforehand, the others keep their place in time, and count as `history`.

    Returns
    -------
    DriftResult

    Warns
    -----
    UserWarning
        If an observer has no fit, or a doubtful one. The `flag` and `note` in ``.observers`` say why.
    """
    checks.confidence(confidence)
    lapse = checked_lapse(lapse, ["auto"])
    names = [str(name) for name in _table.as_list(features)]
    terms = ["intercept", *names, *map(str, _table.as_list(covariates))]
    checks.whole("The number of weights", len(terms), high=MAX_WEIGHTS)
    rows = FeatureTrials(
        trials,
        features=features,
        response=response,
        covariates=covariates,
        category=category,
        observer=observer,
        block=session,
        interval=interval,
        trial=None if interval is None else trial,
        positive=positive,
        missed=missed,
        blank_features=blank_features,
        kind="session",
        where=where,
    )
    past = sources(history, rows, response, names)
    terms += term_names(past)
    checks.whole("The number of weights", len(terms), high=MAX_WEIGHTS)
    if len(set(terms)) < len(terms):
        raise ValueError(f"Two of the terms {_table.listing(terms)} have one name. Rename that column.")
    checks.fits_in_memory("The weights of every trial", 14 * len(rows.table) * len(terms), "Fit fewer at a time.")
    step_sds = _step_sds(step_sd, terms)

    if lapse == "auto" and np.nansum(step_sds) > 0:  # a lapse rate would change the scale in which they were given
        lapse = 0.0

    memory = sessions_of(rows, session) if isinstance(history, Mapping) else rows.condition
    lines = timelines(rows, Schedule(session, changes, trial, block, memory), past, ideal, names)
    everyone = zip(rows.observers, lines, rows.seeds(random_state), strict=True)
    units = [Unit({"observer": label}, line, seed) for label, line, seed in everyone]
    fit_options = FitOptions(terms, len(names), step_sds, None if lapse == "auto" else float(lapse), float(confidence))
    fits = fit_each(fit_observer, units, fit_options, n_jobs=n_jobs, verbose=verbose)
    if not any(fit.tables for fit in fits):
        first_reason = fits[0].notes[0].text if fits else ""
        raise ValueError(first_reason if len(fits) == 1 else f"No observer can be fitted. {first_reason}")
    for place, fit in enumerate(fits):
        if not fit.tables:
            rows.exclude(rows.observer == place, "observer not fitted")
    findings = (JUMP.code, CENTRED.code)  # which are no cause for a warning
    for caution in describe(note for note in notes_of(fits) if note.code not in findings):
        warn(caution)

    options = {
        "analysis": "drift",
        "version": version(),
        "positive": rows.answers[0],
        "two_intervals": rows.two_intervals,
        "paired_rows": interval is not None,
        "terms": terms,
        "history": as_option(history),
        "step_sd": {name: float(sd) for name, sd in zip(terms, step_sds, strict=True) if not np.isnan(sd)},
        "confidence": float(confidence),
        "finds_jumps": True,
        "lapse": lapse,
        "observer_names": rows.names()["observer_names"],
    }
    observers = [fit.labels | (fit.kept or {"n": 0}) | as_columns(fit.notes) for fit in fits]
    return DriftResult(
        weights=collect(tables.WEIGHTS, fits),
        steps=collect(tables.STEPS, fits),
        drift=collect(tables.DRIFT, fits),
        predictions=collect(tables.PREDICTIONS, fits),
        measures=collect(tables.MEASURES, fits),
        observers=tables.OBSERVERS.build(observers),
        exclusions=tables.EXCLUSIONS.build(rows.exclusions()),
        features=names,
        options=options,
        _notes=[note.stored() for note in notes_of(fits)],
        _observer_columns=rows.observer_columns(),
    )


def _step_sds(step_sd: Any, terms: list[str]) -> Floats:
    """Give each term's fixed step SD, or NaN where it is to be learned."""
    sds = np.full(len(terms), np.nan)
    if step_sd is None:
        return sds
    given = step_sd if isinstance(step_sd, Mapping | pd.Series) else dict.fromkeys(terms, step_sd)
    for name, sd in given.items():
        if str(name) not in terms:
            raise _table.unknown("term", name, terms)
        sds[terms.index(str(name))] = checks.number("step_sd", sd, low=0, high=1e12, ends="[)")
    return sds
