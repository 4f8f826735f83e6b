"""Fit and compare observer models."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from cuewise import _table
from cuewise._analysis.fitting import Unit, collect, notes_of
from cuewise._analysis.provenance import recorded
from cuewise._analysis.tables import Row, Table
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise.cues._experiment.design import Combined
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._models import tables
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import SCORES, SearchOptions
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, STRATEGIES, TASKS, UNITY, unfit_for_unity
from cuewise.cues._models.frequencies import frequencies
from cuewise.cues._models.observers import FittedObserver, Rivals, as_rows, fit_everyone
from cuewise.cues._models.reading import Answers, ModelTrials
from cuewise.cues._models.result import ModelResult

MAX_SIGMAS = 24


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

    Returns
    -------
    ModelResult
    """
    wanted = _wanted(models)
    checks.one_of("noise_growth", noise_growth, ("constant", "eccentricity"))
    checks.one_of("score", score, SCORES)
    checks.confidence(confidence)
    if n_folds != 0 or score == "cv":
        checks.whole("n_folds", n_folds, low=2, high=50)
    search_options = SearchOptions(checks.whole("n_starts", n_starts, high=1024), int(n_folds), confidence)
    period = None if period is None else checks.number("period", period, low=1e-9, high=1e9)
    rows = CueTrials(trials, condition=condition, combined=combined, observer=observer)
    rows.warn_if_pooled([response, condition, n_trials, task, reported])
    read = ModelTrials(rows, task, Answers(response, positive, missed, n_trials), target, reported, period)
    space = _space(read, intervals, noise_growth).limited("bounds", bounds).limited("fixed", fixed)
    if both := sorted({*(fixed or ())} & {*(bounds or ())}):
        raise OptionError(f"{both[0]} is in both ", named("fixed"), " and ", named("bounds"), ". Keep it in one.")
    left_out = unfit_for_unity(wanted) if read.tasks == ["unity"] else {}
    if not (names := [name for name in wanted if name not in left_out]):
        raise OptionError(
            f"{wanted[0]} cannot be fitted, since {left_out[wanted[0]]}. Name other ", named("models"), "."
        )

    everyone = read.by_observer()
    for task, meaning in ((CHOICES, "grows more likely as the stimulus rises"), (UNITY, 'means "same"')):
        if all(cells.runs_backwards(task) for cells in everyone if cells):
            cause = f"The answers in the {TASKS[task]} task run backwards. Say with "
            raise OptionError(cause, Option("positive"), f" which response {meaning}.")
    for_folds, for_group = seeding.seed_sequence(random_state).spawn(2)
    seeds = _table.seeds_for(rows.observers, for_folds)
    units = [Unit({"observer": who}, own, seed) for who, own, seed in zip(rows.observers, everyone, seeds, strict=True)]
    rivals = Rivals(names, space, search_options, score)
    fitted = fit_everyone(units, rivals, n_jobs=n_jobs, verbose=verbose)
    group_scores = _scores_of_the_group(fitted, score)
    for place, one in enumerate(fitted):
        if not one.points:
            rows.exclude(rows.observer == place, one.first_failure)

    mean = space.place("prior_mean")
    options = {
        "analysis": "models",
        "version": version(),
        "tasks": read.tasks,
        "models": names,
        "left_out": left_out,
        "conditions": list(rows.design.conditions),
        "cues": read.cues,
        "reported": read.reported,
        "assumed_report": reported is None and bool(read.reported),
        "intervals": space.intervals,
        "period": period,
        "noise_growth": noise_growth,
        "is_centred": bool(not period and space.low[mean] == space.high[mean] == 0),
        "fixed": {name: float(value) for name, value in (fixed or {}).items()},
        "bounds": {name: (float(low), float(high)) for name, (low, high) in (bounds or {}).items()},
        "score": score,
    } | search_options._asdict()
    group, families = _standing(group_scores, names, confidence, seeding.generator(for_group))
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


def _wanted(models: Sequence[str] | None) -> list[str]:
    asked = list(STRATEGIES) if models is None else _table.as_list(models)
    for name in asked or [None]:
        checks.one_of("models", name, STRATEGIES)
    return [name for name in STRATEGIES if name in asked]


def _space(read: ModelTrials, intervals: int | None, noise_growth: str) -> Parameters:
    if "choices" in read.tasks and intervals is None:
        raise OptionError("For choices, say how many intervals a trial had: ", Option("intervals", 1), " or 2.")
    if "choices" in read.tasks and read.period:
        raise OptionError("A choice is the sign of an estimate on a line, so leave out ", named("period"), ".")
    checks.whole("The number of single-cue conditions", len(read.sigmas), high=MAX_SIGMAS)
    return Parameters.default(
        read.sigmas,
        read.cues,
        read.tasks,
        scale=read.scale(),
        step=read.step(),
        ends=read.ends(),
        grows=noise_growth == "eccentricity",
        period=read.period,
        intervals=checks.whole("intervals", intervals, high=2) if "choices" in read.tasks else 1,
    )


def _scores_of_the_group(fitted: list[FittedObserver], score: str) -> Floats:
    """Give the log evidence as [observer, model], for the observers who have every fit."""
    scores = np.array([one.evidence(score) for one in fitted])
    if np.isnan(scores).all():
        raise ValueError(f"No observer could be fitted: {fitted[0].first_failure}.")
    is_complete = ~np.isnan(scores).any(axis=1)
    for place in np.flatnonzero(~is_complete):
        one = fitted[place]
        warn(f"Observer {label_text(one.label)} is left out of the group, since {one.first_failure}.")
    return scores[is_complete]


def _standing(
    scores: Floats, models: list[str], confidence: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the group's table of models, and that of families, whose evidence is the mean of their members'."""
    if not len(scores):
        return tables.GROUP.build(), tables.FAMILIES.build()

    def ranked(table: Table, kind: str, names: list[str], evidence: Floats) -> pd.DataFrame:
        n_best = np.bincount(evidence.argmax(axis=1), minlength=len(names)).tolist()
        shares = frequencies(evidence, confidence, rng)
        rows: list[Row] = [{kind: name, "n_best": n} | row for name, n, row in zip(names, n_best, shares, strict=True)]
        return table.build(rows)

    of_models = ranked(tables.GROUP, "model", models, scores)
    family_of = np.array([STRATEGIES[model].family for model in models])
    families = list(dict.fromkeys(family_of.tolist()))
    if len(families) == 1:
        return of_models, tables.FAMILIES.build()
    means = [logsumexp(scores[:, family_of == name], axis=1, b=1 / np.sum(family_of == name)) for name in families]
    return of_models, ranked(tables.FAMILIES, "family", families, np.column_stack(means))


def _stored(observer: FittedObserver, cells: ObserverCells) -> dict[str, Any]:
    """Give what predictions and a recovery need of an observer, as plain values."""
    sits_on = {model: observer.fits[model].scores["sits_on"] for model in observer.points}
    return {"label": observer.label, "cells": cells._asdict(), "points": observer.points, "sits_on": sits_on}
