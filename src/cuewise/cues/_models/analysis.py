"""Comparing observer models: read the trials, fit every model to every observer, and weigh the models in the group."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import Unit, collect, notes_of
from cuewise._analysis.provenance import recorded
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.typing import RandomState
from cuewise._table import Columns
from cuewise.cues._experiment.design import Combined
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._models import tables
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import SCORES, SearchOptions
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, STRATEGIES, TASKS, UNITY, unfit_for_unity
from cuewise.cues._models.group import group_evidence, group_tables
from cuewise.cues._models.observers import FittedObserver, Rivals, as_rows, fit_everyone
from cuewise.cues._models.reading import ModelTrials, ResponseOptions
from cuewise.cues._models.result import ModelResult

MAX_SIGMAS = 24
_POSITIVE_RESPONSE = {CHOICES: "grows more likely as the stimulus rises", UNITY: 'means "same"'}


@recorded
def compare_models(
    trials: pd.DataFrame,
    *,
    task: Hashable,
    response: Hashable | Mapping[str, Hashable],
    condition: Columns,
    target: Mapping[Any, Hashable],
    combined: Combined | None = None,
    observer: Columns | None = None,
    reported: Hashable | None = None,
    intervals: int | None = None,
    positive: Any = None,
    missed: Any = (),
    n_trials: Hashable | None = None,
    period: float | None = None,
    models: Sequence[str] | None = None,
    noise_growth: str = "constant",
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    score: str = "bic",
    n_folds: int = 5,
    n_starts: int = 16,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
    units: str | None = None,
) -> ModelResult:
    """Fit rival models of what each observer does with two cues in conflict, and compare them.

    Parameters
    ----------
    trials : DataFrame
        One row per response, or per pair of stimuli if `n_trials` is given. Single-cue trials are fitted too.
    task : {"settings", "choices", "unity"} or str
        Continuous settings, left/right choices, or same/different judgements; or a column of these words, for tasks
        that are fitted together and share all their parameters but the lapse rate.
    response : str or mapping
        The column of responses. This, `positive` and `missed` may each map tasks to their own values.
    condition, combined, observer
        As in `analyze_settings`. Each single-cue condition has its own ``sigma``, even if it is never shown alone.
    target : mapping
        Each of the two cues' column, as in ``{"A": "sound", "V": "light"}``. For choices, zero divides the answers.
    reported : optional
        The cue that combined trials ask about, or a column of cues. The default is the first in `target`.
    intervals : {1, 2}
        Needed for choices. With 2, the observer judges each cue's difference between the intervals.
    positive : optional
        The choice that grows more likely as the stimulus rises, or the answer that means "same". By default it is the
        larger of two numbers, or the word "same".
    missed, n_trials
        As in `analyze_choices`.
    period : float, optional
        The period of stimuli that go all round a circle. The observer's prior is then flat.
    models : list of str, optional
        Some of "fusion", "segregation", "switching", "averaging", "selection", "matching" and "criterion". The default
        is all.
    noise_growth : {"constant", "eccentricity"}, default "constant"
        With "eccentricity", a cue at s has the variance ``sigma**2 * (1 + growth**2 * s**2)``.
    fixed, bounds : mapping, optional
        A value, or a lowest and a highest value, for any of ``sigma``, ``growth``, ``prior_sd``, ``prior_mean``,
        ``motor_sd``, ``lapse``, ``p_common``, ``p_reported`` and ``kappa``, or for one such as ``"sigma[V]"``. If
        zero is in the middle half of the stimuli, ``prior_mean`` is zero unless it is given bounds.
    score : {"bic", "aic", "cv"}, default "bic"
        What ranks the models, in each observer and in the group.
    n_folds : int, default 5
        Folds of the cross-validation; 0 skips it.
    n_starts : int, default 16
        Starts of each search. Fusion and segregation take a quarter as many.
    confidence : float, default 0.95
        The level of intervals.
    n_jobs : int, optional
        Workers for joblib, with -1 for one per core. Results do not depend on it.
    random_state : None, int, RandomState or Generator
        The seed of the folds and of the group's sampling. The fits are deterministic.
    verbose : bool or "auto", default "auto"
        Whether to show a progress bar.
    units : str, optional
        The units of the targets, for the sentences and figures of `effects`.

    Returns
    -------
    ModelResult
    """
    wanted = _wanted_models(models)
    checks.one_of("noise_growth", noise_growth, ("constant", "eccentricity"))
    search_options = _search_options(score, n_starts, n_folds, confidence)
    if period is not None:
        period = checks.number("period", period, low=1e-9, high=1e9)

    rows = CueTrials(trials, condition=condition, combined=combined, observer=observer)
    rows.require_observer([response, condition, n_trials, task, reported])
    response_options = ResponseOptions(response, positive, missed, n_trials)
    data = ModelTrials(rows, task, response_options, target, reported, period)
    space = _with_users_limits(_default_parameters(data, intervals, noise_growth), fixed, bounds)
    names, left_out = _models_to_fit(wanted, data.tasks)
    cells_by_observer = data.by_observer()
    _refuse_backwards_answers(cells_by_observer)

    seed_of_folds, seed_of_group = seeding.seed_sequence(random_state).spawn(2)
    seeds = _table.seeds_for(rows.observers, seed_of_folds)
    observers = [
        Unit({"observer": label}, cells, seed)
        for label, cells, seed in zip(rows.observers, cells_by_observer, seeds, strict=True)
    ]
    rivals = Rivals(names, space, search_options, score)
    fitted = fit_everyone(observers, rivals, n_jobs=n_jobs, verbose=verbose)
    evidence = group_evidence(fitted, score)
    group, families = group_tables(evidence, names, confidence, seeding.generator(seed_of_group))
    for index, one in enumerate(fitted):
        if not one.points:
            rows.exclude(rows.observer == index, one.first_failure)

    options = {
        "analysis": "models",
        "version": version(),
        "tasks": data.tasks,
        "models": names,
        "left_out": left_out,
        "conditions": list(rows.design.conditions),
        "cues": data.cues,
        "reported": data.reported,
        "assumed_report": reported is None and bool(data.reported),
        "intervals": space.intervals,
        "period": period,
        "noise_growth": noise_growth,
        "is_centred": _is_prior_centred(space),
        "fixed": {name: float(value) for name, value in (fixed or {}).items()},
        "bounds": {name: (float(low), float(high)) for name, (low, high) in (bounds or {}).items()},
        "score": score,
        "units": checks.units(units),
        "observer_names": rows.names()["observer_names"],
        **search_options._asdict(),
    }
    parts = [as_rows(one, rivals) for one in fitted]
    return ModelResult(
        fits=collect(tables.FITS, parts),
        parameters=collect(tables.PARAMETERS, parts),
        group=group,
        families=families,
        separations=collect(tables.SEPARATIONS, parts),
        recovered=tables.RECOVERED.build(),
        exclusions=tables.EXCLUSIONS.build(rows.exclusions()),
        options=options,
        _notes=[note.stored() for note in notes_of(parts)],
        _observer_columns=rows.observer_columns(),
        _space=space._asdict(),
        _observers=[_stored(one, one.cells) for one in fitted if one.cells and one.points],
    )


def _wanted_models(models: Sequence[str] | None) -> list[str]:
    """Check the models' names, and put them in their standard order."""
    if models is None:
        return list(STRATEGIES)
    asked = _table.as_list(models)
    for name in asked or [None]:  # an empty list is refused like a wrong name
        checks.one_of("models", name, STRATEGIES)
    return [name for name in STRATEGIES if name in asked]


def _search_options(score: str, n_starts: int, n_folds: int, confidence: float) -> SearchOptions:
    checks.one_of("score", score, SCORES)
    checks.confidence(confidence)
    if n_folds != 0 or score == "cv":
        checks.whole("n_folds", n_folds, low=2, high=50)
    n_starts = checks.whole("n_starts", n_starts, high=1024)
    return SearchOptions(n_starts, int(n_folds), confidence)


def _default_parameters(data: ModelTrials, intervals: int | None, noise_growth: str) -> Parameters:
    has_choices = "choices" in data.tasks
    if has_choices and intervals is None:
        raise OptionError("For choices, say how many intervals a trial had: ", Option("intervals", 1), " or 2.")
    if has_choices and data.period:
        raise OptionError("A choice is the sign of an estimate on a line, so leave out ", named("period"), ".")
    checks.whole("The number of single-cue conditions", len(data.single_cue_conditions), high=MAX_SIGMAS)
    return Parameters.default(
        data.single_cue_conditions,
        data.cues,
        data.tasks,
        scale=data.scale(),
        step=data.step(),
        stimulus_range=data.stimulus_range(),
        noise_grows=noise_growth == "eccentricity",
        period=data.period,
        intervals=checks.whole("intervals", intervals, high=2) if has_choices else 1,
    )


def _with_users_limits(
    space: Parameters, fixed: Mapping[str, float] | None, bounds: Mapping[str, tuple[float, float]] | None
) -> Parameters:
    space = space.limited("bounds", bounds).limited("fixed", fixed)
    in_both = set(fixed or ()) & set(bounds or ())
    if in_both:
        raise OptionError(f"{min(in_both)} is in both ", named("fixed"), " and ", named("bounds"), ". Keep it in one.")
    return space


def _models_to_fit(wanted: list[str], tasks: list[str]) -> tuple[list[str], dict[str, str]]:
    """Give the wanted models that these tasks can fit, and the reason for leaving out each of the others."""
    left_out = unfit_for_unity(wanted) if tasks == ["unity"] else {}
    names = [name for name in wanted if name not in left_out]
    if not names:
        first = wanted[0]
        raise OptionError(f"{first} cannot be fitted, since {left_out[first]}. Name other ", named("models"), ".")
    return names, left_out


def _refuse_backwards_answers(cells_by_observer: list[ObserverCells | None]) -> None:
    """If every observer's answers run backwards, the wrong response has been taken as the positive one."""
    for task, meaning in _POSITIVE_RESPONSE.items():
        if all(cells.runs_backwards(task) for cells in cells_by_observer if cells):
            cause = f"The answers in the {TASKS[task]} task run backwards. Say with "
            raise OptionError(cause, Option("positive"), f" which response {meaning}.")


def _is_prior_centred(space: Parameters) -> bool:
    """Say whether the observer's prior is a Gaussian whose mean is fixed at zero."""
    mean = space.index_of("prior_mean")
    return bool(not space.period and space.low[mean] == space.high[mean] == 0)


def _stored(observer: FittedObserver, cells: ObserverCells) -> dict[str, Any]:
    """Give what predictions and a recovery need of an observer, as plain values."""
    sits_on = {model: observer.fits[model].scores["sits_on"] for model in observer.points}
    return {"label": observer.label, "cells": cells._asdict(), "points": observer.points, "sits_on": sits_on}
