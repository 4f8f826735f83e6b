"""Comparing observer models: read the trials, fit every model to every observer, and weigh the models in the group."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import Unit, collect, notes_of
from cuewise._analysis.provenance import recorded
from cuewise._core import checks, seeding
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.typing import RandomState
from cuewise._table import Columns
from cuewise.cues._experiment.design import Combined
from cuewise.cues._models import tables
from cuewise.cues._models.fitting.fit import SCORES, SearchOptions
from cuewise.cues._models.group import group_evidence, group_tables
from cuewise.cues._models.observers import FittedObserver, as_rows, fit_everyone
from cuewise.cues._models.reading import ResponseOptions
from cuewise.cues._models.result import ModelResult
from cuewise.cues._models.rivals import Shape, columns_of, wanted_models
from cuewise.cues._models.study import CueOptions, read_study


@recorded
def compare_models(
    trials: pd.DataFrame,
    *,
    task: Hashable | None = None,
    response: Hashable | Mapping[str, Hashable],
    condition: Columns | None = None,
    target: Mapping[Any, Hashable] | None = None,
    combined: Combined | None = None,
    observer: Columns | None = None,
    reported: Hashable | None = None,
    intervals: int | None = None,
    positive: Any = None,
    missed: Any = (),
    n_trials: Hashable | None = None,
    ordered: bool | Sequence[Any] | Mapping[Any, float] | None = None,
    period: float | None = None,
    models: Sequence[Any] | Mapping[str, Any] | None = None,
    noise_growth: str = "auto",
    biases: bool = True,
    by: Mapping[str, Columns] | None = None,
    tied: Sequence[Sequence[str]] = (),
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
        that are fitted together and share all their parameters but the lapse rate and the bias. This,
        `condition` and `target` are not needed if every model is your own.
    response : str or mapping
        The column of responses. This, `positive` and `missed` may each map tasks to their own values.
    condition, combined, observer
        As in `analyze_settings`. Each single-cue condition has its own ``sigma``, even if it is never shown alone.
    target : mapping
        Each of the two cues' column, as in ``{"A": "sound", "V": "light"}``. For choices, zero divides the answers.
    reported : optional
        The cue that combined trials ask about, or a column of cues. Only fusion can do without it.
    intervals : {1, 2}
        Needed for choices. With 2, the observer judges each cue's difference between the intervals.
    positive : optional
        The choice that grows more likely as the stimulus rises, or the answer that means "same". By default it is the
        larger of two numbers, or the word "same".
    missed, n_trials
        As in `analyze_choices`.
    ordered : bool, list or mapping, optional
        For settings that are a row of buttons: True, the buttons from low to high, or each one's place in the units of
        the stimuli. By default, settings that take only a few values are buttons. False takes them as continuous.
    period : float, optional
        The period of stimuli that go all round a circle. The observer's prior is then flat. Without it, settings
        that seem to wrap round are refused. False takes them as lying on a line anyway.
    models : list or mapping, optional
        Some of "fusion", "segregation", "switching", "averaging", "selection", "matching" and "criterion". The default
        is all. A mapping gives a name of your own to each of these, to a `variant`, or to a `Model`.
    noise_growth : {"auto", "constant", "eccentricity"}, default "auto"
        With "eccentricity", a cue at s has the variance ``sigma**2 * (1 + growth**2 * s**2)``. With "auto", each
        built-in model has that for the observers whose trials call for it.
    biases : bool, default True
        Whether each likewise has a ``bias``, an ``offset`` between the cues and a ``prior_mean``.
    by : mapping, optional
        The column, or columns, by which a parameter differs. ``{"p_common": "task"}`` gives ``p_common[task=a]``, and
        so on.
    tied : list of tuples, optional
        Parameters that take one value, as in ``[("sigma[A]", "sigma[B]")]``.
    fixed, bounds : mapping, optional
        A value, or a lowest and a highest value, for any of ``sigma``, ``growth``, ``prior_sd``, ``prior_mean``,
        ``motor_sd``, ``lapse``, ``p_common``, ``p_reported``, ``kappa``, ``bias`` and ``offset``, for one such as
        ``"sigma[V]"``, or for those of your own models. A parameter that is given bounds is always fitted.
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
    wanted, shared = wanted_models(models), Shape.of(by, tied, fixed, bounds)
    search_options = _search_options(score, n_starts, n_folds, confidence)
    if period is not None and period is not False:
        period = checks.number("period", period, low=1e-9, high=1e9)
    checks.one_of("noise_growth", noise_growth, ("auto", "constant", "eccentricity"))
    checks.one_of("biases", biases, (True, False))
    cue_options = CueOptions(task, condition, combined, target, reported, intervals, period, noise_growth, bool(biases))
    response_options = ResponseOptions(response, positive, missed, n_trials, ordered)
    rows, data, rivals, design = read_study(trials, observer, cue_options, response_options, wanted, shared)

    seed_of_folds, seed_of_group = seeding.seed_sequence(random_state).spawn(2)
    seeds = _table.seeds_for(rows.observers, seed_of_folds)
    observers = [Unit({"observer": who}, own, seed) for who, own, seed in zip(rows.observers, data, seeds, strict=True)]
    fitted = fit_everyone(observers, rivals, search_options, n_jobs=n_jobs, verbose=verbose)
    evidence = group_evidence(fitted, score)
    group, families = group_tables(evidence, rivals, confidence, seeding.generator(seed_of_group))
    for index, one in enumerate(fitted):
        if not one.points:
            rows.exclude(rows.observer == index, one.first_failure)

    options = {
        "analysis": "models",
        "version": version(),
        "models": [rival.name for rival in rivals],
        "strategies": {rival.name: None if rival.is_own else rival.model for rival in rivals},
        "shapes": {rival.name: wanted[rival.name].shape.stored() for rival in rivals},
        "factors": ["model", *map(str, columns_of(wanted, shared))],
        "period": period or None,
        "noise_growth": noise_growth,
        "biases": bool(biases),
        "units": checks.units(units),
        "observer_names": rows.names()["observer_names"],
        **design,
        **shared.stored(),
        **search_options._asdict(),
    }
    parts = [as_rows(one, rivals, score) for one in fitted]
    with_fits = [one for one in fitted if one.points]
    fields = {id(rival.space): rival.space._asdict() for rival in rivals}  # which rivals of one shape go on sharing
    has_own = any(rival.is_own for rival in rivals)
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
        _spaces={rival.name: fields[id(rival.space)] for rival in rivals},
        _observers=[_stored(one) for one in with_fits],
        _unstored=(rivals, [one.data for one in with_fits]) if has_own else None,
    )


def _search_options(score: str, n_starts: int, n_folds: int, confidence: float) -> SearchOptions:
    checks.one_of("score", score, SCORES)
    checks.confidence(confidence)
    if n_folds != 0 or score == "cv":
        checks.whole("n_folds", n_folds, low=2, high=50)
    n_starts = checks.whole("n_starts", n_starts, high=1024)
    return SearchOptions(n_starts, int(n_folds), confidence, score)


def _stored(observer: FittedObserver) -> dict[str, Any]:
    """Give what predictions and a recovery need of an observer, as plain values."""
    data, fits = observer.data, {model: observer.fits[model] for model in observer.points}
    assert data is not None
    return {
        "label": observer.label,
        "cells": data.cells._asdict() if data.cells else None,
        "points": observer.points,
        "sits_on": {model: fit.scores["sits_on"] for model, fit in fits.items()},
        "responses": data.own.responses if data.own else None,
        "cell_of_trial": data.cell_of_trial,
        "predictions": {model: fit.predictions for model, fit in fits.items() if fit.predictions},
    }
