"""Follow each observer's weights from trial to trial."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._analysis.tables import table_of
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.progress import Progress, Verbose, run_jobs
from cuewise._core.storage import version
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise.learning._drift.fit import Request, Track, track
from cuewise.learning._drift.measures import MEASURES
from cuewise.learning._drift.reading import HISTORIES, Schedule, history_terms, timelines
from cuewise.learning._drift.result import DriftResult
from cuewise.learning._drift.text import cautions
from cuewise.learning._features.trials import FeatureChoices, FeatureColumns

MAX_WEIGHTS = 100
_OBSERVERS = (
    "observer n log_evidence log_loss constant_log_loss skew ess change_trial change_log_bayes_factor flag note"
)
_NO_MEASURES = "observer trial template " + " ".join(f"{name} {name}_low {name}_high" for name in MEASURES)


@_table.recorded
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
    history: Sequence[str] = (),
    category: Hashable | None = None,
    covariates: Sequence[Hashable] = (),
    interval: Hashable | None = None,
    trial: Columns | None = None,
    blank_features: Literal["error", "absent", "exclude"] = "error",
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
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
    history : list of str, optional
        Terms for the previous trial: its "choice" (±1), its "stimulus" (each feature), and its "reward" (±1 for the
        correct response, so a positive weight is win-stay, lose-switch). None reaches across a session's edge.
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

    Returns
    -------
    DriftResult

    Warns
    -----
    UserWarning
        If an observer has no fit, or a doubtful one. The `flag` and `note` in ``.observers`` say why.
    """
    past = list(dict.fromkeys(checks.one_of("history", kind, HISTORIES) for kind in _table.as_list(history)))
    if "reward" in past and category is None:
        raise OptionError("The previous reward needs the column of correct responses, in ", named("category"), ".")
    checks.confidence(confidence)
    names = [str(name) for name in _table.as_list(features)]
    terms = ["intercept", *names, *map(str, _table.as_list(covariates)), *history_terms(past, names)]
    checks.whole("The number of weights", len(terms), high=MAX_WEIGHTS)
    choices = FeatureChoices(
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
    )
    if len(set(terms)) < len(terms):
        raise ValueError(f"Two of the terms {_table.listing(terms)} have one name. Rename that column.")
    checks.fits_in_memory("The weights of every trial", 14 * len(choices.table) * len(terms), "Fit fewer at a time.")
    request = Request(terms, len(names), _step_sds(step_sd, terms), float(confidence))

    labels = choices.observers
    lines = timelines(choices, Schedule(session, changes, trial, block), past, ideal, names)
    seeds = _table.seeds_for(labels, seeding.seed_sequence(random_state))
    tracks: list[Track] = []
    with Progress(len(labels), "Observers", verbose) as progress:
        is_here = len(labels) == 1 and n_jobs is None
        pulse = [lambda: progress.update(0)] * is_here
        jobs: list[Any] = [(line, request, seed, *pulse) for line, seed in zip(lines, seeds, strict=True)]
        for one in [track(*jobs[0])] if is_here else run_jobs(track, jobs, n_jobs):
            tracks.append(one)
            progress.update()
    if not any(one.parts for one in tracks):
        raise ValueError(
            "No observer can be fitted. " * (len(tracks) != 1) + "".join(one.row["flag"] for one in tracks[:1])
        )
    for index, one in enumerate(tracks):
        if not one.parts:
            choices.exclude(choices.observer == index, "observer not fitted")
    observers = table_of(
        [{"observer": label, "n": 0} | one.row for label, one in zip(labels, tracks, strict=True)], _OBSERVERS
    )
    for caution in cautions(observers):
        warn(caution)

    options = {
        "analysis": "drift",
        "version": version(),
        "positive": choices.answers[0],
        "two_intervals": choices.two_intervals,
        "paired_rows": interval is not None,
        "terms": terms,
        "history": past,
        "step_sd": {name: float(sd) for name, sd in zip(terms, request.step_sd, strict=True) if not np.isnan(sd)},
        "confidence": float(confidence),
    }
    found = {
        name: _stacked(name, labels, tracks, terms) for name in ("weights", "steps", "drift", "predictions", "measures")
    }
    return DriftResult(**found, observers=observers, exclusions=choices.exclusions(), features=names, options=options)


def _step_sds(step_sd: Any, terms: list[str]) -> Floats:
    given = (
        step_sd
        if isinstance(step_sd, Mapping | pd.Series)
        else {}
        if step_sd is None
        else dict.fromkeys(terms, step_sd)
    )
    sds = np.full(len(terms), np.nan)
    for name, sd in given.items():
        if str(name) not in terms:
            raise _table.unknown("term", name, terms)
        sds[terms.index(str(name))] = checks.number("step_sd", sd, low=0, high=1e12, ends="[)")
    return sds


def _stacked(name: str, labels: list[Any], tracks: list[Track], terms: list[str]) -> pd.DataFrame:
    parts = {index: one.parts[name] for index, one in enumerate(tracks) if name in one.parts}
    if not parts:
        return table_of([], _NO_MEASURES)
    columns: dict[str, Any] = {key: np.concatenate([part[key] for part in parts.values()]) for key in parts[min(parts)]}
    whose = np.repeat(list(parts), [len(next(iter(part.values()))) for part in parts.values()])
    if "feature" in columns:
        columns["feature"] = pd.Series(terms).array.take(columns["feature"])
    return pd.DataFrame({"observer": pd.Series(labels).array.take(whose)} | columns, copy=False)
