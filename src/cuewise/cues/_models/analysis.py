"""Fit and compare observer models."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from cuewise import _table
from cuewise._analysis.tables import Row, table_of
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.progress import Progress, Verbose, run_jobs
from cuewise._core.storage import version
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise.cues._experiment.design import Combined
from cuewise.cues._experiment.trials import Trials
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import SCORES, Effort, ModelFit, evidence, fit_models
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, STRATEGIES, TASKS, UNITY, unfit_for_unity
from cuewise.cues._models.frequencies import frequencies
from cuewise.cues._models.predictions import separations
from cuewise.cues._models.reading import Answers, ModelTrials
from cuewise.cues._models.result import RECOVERED, ModelResult

MIN_TRIALS, MAX_CELLS, MAX_SIGMAS = 20, 20_000, 24
_FITS = (
    "observer model log_likelihood n_parameters n_trials aic bic cv_log_likelihood behind n_starts n_agreeing "
    "sits_on note"
)
_SHARES = "n_best frequency low high exceedance protected_exceedance"


@_table.recorded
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
    effort = Effort(checks.whole("n_starts", n_starts, high=1024), int(n_folds), confidence)
    period = None if period is None else checks.number("period", period, low=1e-9, high=1e9)
    table = _table.as_table(trials)
    if observer is None:
        _table.warn_if_pooled(table, [response, condition, n_trials, task, reported])
    rows = Trials(table, condition=condition, combined=combined, observer=observer)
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
    found = _fit_all(everyone, names, space, effort, _table.seeds_for(rows.observers, for_folds), n_jobs, verbose)
    scores = np.array([[evidence(fits[name].scores, score) for name in names] for fits in found])
    if np.isnan(scores).all():
        raise ValueError(f"No observer could be fitted: {found[0][names[0]].scores['note']}.")
    for label, own, fits in zip(rows.observers, scores, found, strict=True):
        if np.isnan(own).any():
            note = fits[names[int(np.isnan(own).argmax())]].scores["note"]
            warn(f"Observer {label_text(label)} is left out of the group, since {note}.")

    fit_rows, parameter_rows, separation_rows, kept = [], [], [], []
    for label, cells, fits, own in zip(rows.observers, everyone, found, scores, strict=True):
        for (model, fit), behind in zip(fits.items(), np.fmax.reduce(own) - own, strict=True):
            names_of = {"observer": label, "model": model}
            fit_rows.append(names_of | fit.scores | {"n_trials": cells.n_trials if cells else 0, "behind": behind})
            parameter_rows += [names_of | row for row in fit.parameters]
        if cells and (points := {model: fit.point for model, fit in fits.items() if fit.point is not None}):
            sits_on = {model: fits[model].scores["sits_on"] for model in points}
            kept.append({"label": label, "cells": cells._asdict(), "points": points, "sits_on": sits_on})
            for (a, b), nats in separations(cells, space, points).items():
                separation_rows.append({"observer": label, "model": a, "versus": b, "separation": nats})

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
    } | effort._asdict()
    group, families = _standing(scores[~np.isnan(scores).any(axis=1)], names, confidence, seeding.generator(for_group))
    return ModelResult(
        table_of(fit_rows, _FITS),
        table_of(parameter_rows, "observer model parameter estimate low high identified note"),
        group,
        families,
        table_of(separation_rows, "observer model versus separation"),
        table_of([], RECOVERED),
        table_of(_exclusions(rows, everyone, found), "observer condition reason n"),
        options,
        space._asdict(),
        kept,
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


def _obstacle(cells: ObserverCells | None) -> str:
    """Say why an observer cannot be fitted, if so."""
    if cells is None or cells.n_trials < MIN_TRIALS:
        return f"there are fewer than {MIN_TRIALS} usable trials"
    if not cells.conflict.any():
        return "no trial has a conflict"
    if cells.runs_backwards(CHOICES) or cells.runs_backwards(UNITY):
        return "the answers run backwards (if the keys were swapped, recode them)"
    is_setting = cells.kinds[cells.kind, 0] == SETTINGS
    varies = cells.counts[:, ~is_setting].sum(axis=1).all() or len(set(cells.stimuli[2, is_setting])) > 1
    return "" if varies else "the response never varies"


def _fit_all(
    everyone: list[ObserverCells | None],
    models: list[str],
    space: Parameters,
    effort: Effort,
    seeds: list[np.random.SeedSequence],
    n_jobs: int | None,
    verbose: Verbose,
) -> list[dict[str, ModelFit]]:
    if (largest := max(cells.kind.size for cells in everyone if cells)) > MAX_CELLS:
        raise ValueError(
            f"An observer has {largest:,} settings or distinct pairs of stimuli, and the limit is {MAX_CELLS:,}. Name "
            "the observers' column, or round the stimuli."
        )
    found, jobs = [], []
    for index, cells in enumerate(everyone):
        reasons = dict.fromkeys(models, obstacle) if (obstacle := _obstacle(cells)) else {}
        if cells and not obstacle and (cells.kinds[:, 0] == UNITY).all():
            reasons = unfit_for_unity(models)
        found.append({model: ModelFit({"note": reasons.get(model, "")}) for model in models})
        # The models with closed forms are quick, and the others start from them, so those three are one job.
        todo = [model for model in models if model not in reasons]
        quick = [model for model in todo if model in list(STRATEGIES)[:3]]
        jobs += [(index, part) for part in (quick, *([model] for model in todo if model not in quick)) if part]
    calls = ((part, everyone[index], space, effort, seeds[index]) for index, part in jobs)
    with Progress(sum(len(part) for _, part in jobs), "Fits", verbose) as progress:
        for (index, part), fits in zip(jobs, run_jobs(fit_models, calls, n_jobs), strict=True):
            found[index] |= zip(part, fits, strict=True)
            progress.update(len(part))
    return found


def _standing(scores: Floats, models: list[str], confidence: float, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Give the group's table of models, and that of families, whose evidence is the mean of their members'."""
    family_of = np.array([STRATEGIES[model].family for model in models])
    families = list(dict.fromkeys(family_of.tolist()))
    if not len(scores):
        return [table_of([], f"{kind} {_SHARES}") for kind in ("model", "family")]
    pooled = [logsumexp(scores[:, family_of == name], axis=1, b=1 / np.sum(family_of == name)) for name in families]
    tables = []
    for kind, names, own in (("model", models, scores), ("family", families, np.column_stack(pooled))):
        wins = np.bincount(own.argmax(axis=1), minlength=len(names)).tolist()
        shares = frequencies(own, confidence, rng)
        rows = [{kind: name, "n_best": n} | row for name, n, row in zip(names, wins, shares, strict=True)]
        tables.append(table_of(rows, f"{kind} {_SHARES}"))
    return [tables[0], tables[1][: len(families) * (len(families) > 1)]]


def _exclusions(rows: Trials, everyone: list[ObserverCells | None], found: list[dict[str, ModelFit]]) -> list[Row]:
    for index, (cells, fits) in enumerate(zip(everyone, found, strict=True)):
        if cells and all(fit.point is None for fit in fits.values()):
            rows.exclude(rows.observer == index, next(iter(fits.values())).scores["note"])
    return rows.count_excluded("condition", rows.condition, rows.design.conditions)
