"""Fitting every model to every observer, and laying the fits out as rows."""

from typing import NamedTuple

import numpy as np

from cuewise._analysis.fitting import ObserverFit, Unit, fit_each, labelled
from cuewise._analysis.notes import NOT_FITTED, Note
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import ModelFit, SearchOptions, evidence, fit_models
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CAUSAL, CHOICES, SETTINGS, STRATEGIES, UNITY, unfit_for_unity
from cuewise.cues._models.predictions import separations

MIN_TRIALS, MAX_CELLS = 20, 20_000


class Rivals(NamedTuple):
    """The models, and how they are fitted and ranked."""

    names: list[str]
    space: Parameters
    search_options: SearchOptions
    score: str


class FittedObserver(NamedTuple):
    label: object
    cells: ObserverCells | None  # None if no trial is usable
    fits: dict[str, ModelFit]

    @property
    def points(self) -> dict[str, Floats]:
        """The likeliest parameters of each model that has a fit."""
        return {model: fit.point for model, fit in self.fits.items() if fit.point is not None}

    @property
    def first_failure(self) -> str:
        return next((fit.reason_not_fitted for fit in self.fits.values() if fit.reason_not_fitted), "")

    def evidence(self, score: str) -> Floats:
        return np.array([evidence(fit.scores, score) for fit in self.fits.values()])


def fit_everyone(
    observers: list[Unit], rivals: Rivals, *, n_jobs: int | None, verbose: Verbose
) -> list[FittedObserver]:
    """Each unit's data are an observer's cells. Workers take a few models at a time, so that even one is shared."""
    largest = max(unit.data.kind.size for unit in observers if unit.data)
    if largest > MAX_CELLS:
        raise ValueError(
            f"An observer has {largest:,} settings or distinct pairs of stimuli, and the limit is {MAX_CELLS:,}. Name "
            "the observers' column, or round the stimuli."
        )
    fitted, jobs, owners = [], [], []
    for labels, cells, seed, _ in observers:
        reasons = _reasons_not_to_fit(cells, rivals.names)
        blanks = {model: ModelFit({}, reason_not_fitted=reasons.get(model, "")) for model in rivals.names}
        fitted.append(FittedObserver(labels["observer"], cells, blanks))
        for models in _jobs([model for model in rivals.names if model not in reasons]):
            jobs.append(Unit(labels, (models, cells), seed, size=len(models)))
            owners.append(fitted[-1])
    done = fit_each(_fit_some, jobs, rivals, title="Fits", n_jobs=n_jobs, verbose=verbose)
    for owner, job in zip(owners, done, strict=True):
        owner.fits.update(job.kept)
    return fitted


def _jobs(models: list[str]) -> list[list[str]]:
    """The models with closed forms are quick, and so are one job."""
    quick = [model for model in models if STRATEGIES[model].family != CAUSAL]
    slow = [[model] for model in models if model not in quick]
    return [quick, *slow] if quick else slow


def _fit_some(data: tuple[list[str], ObserverCells], rivals: Rivals, seed: np.random.SeedSequence) -> ObserverFit:
    models, cells = data
    fits = fit_models(models, cells, rivals.space, rivals.search_options, seed)
    return ObserverFit(kept=dict(zip(models, fits, strict=True)))


def _reasons_not_to_fit(cells: ObserverCells | None, models: list[str]) -> dict[str, str]:
    if cells is None or cells.n_trials < MIN_TRIALS:
        return dict.fromkeys(models, f"there are fewer than {MIN_TRIALS} usable trials")
    if not cells.conflict.any():
        return dict.fromkeys(models, "no trial has a conflict")
    if cells.runs_backwards(CHOICES) or cells.runs_backwards(UNITY):
        return dict.fromkeys(models, "the answers run backwards (if the keys were swapped, recode them)")
    task_of_kind = cells.kinds[:, 0]
    is_setting = task_of_kind[cells.kind] == SETTINGS
    gives_both_answers = cells.counts[:, ~is_setting].sum(axis=1).all()
    settings_vary = len(set(cells.stimuli[2, is_setting])) > 1
    if not (gives_both_answers or settings_vary):
        return dict.fromkeys(models, "the response never varies")
    return unfit_for_unity(models) if (task_of_kind == UNITY).all() else {}


def as_rows(observer: FittedObserver, rivals: Rivals) -> ObserverFit:
    """Give the observer's parts of the tables, and their notes."""
    scores = observer.evidence(rivals.score)
    n_trials = observer.cells.n_trials if observer.cells else 0
    fits, parameters, apart = [], [], []
    for (model, fit), behind in zip(observer.fits.items(), np.fmax.reduce(scores) - scores, strict=True):
        row = {"model": model, "n": n_trials, "behind": behind} | fit.scores
        fits.append(row | {"note": fit.reason_not_fitted, "flag": fit.reason_not_fitted})
        parameters += [{"model": model} | one for one in fit.parameters]
    if observer.cells:
        for (model, versus), nats in separations(observer.cells, rivals.space, observer.points).items():
            apart.append({"model": model, "versus": versus, "separation": nats})
    found = ObserverFit({"fits": fits, "parameters": parameters, "separations": apart}, _notes(observer))
    return labelled(found, {"observer": observer.label})


def _notes(observer: FittedObserver) -> list[Note]:
    if not observer.points and len({fit.reason_not_fitted for fit in observer.fits.values()}) == 1:
        return [NOT_FITTED.note(reason=observer.first_failure)]
    notes = []
    for model, fit in observer.fits.items():
        own = [NOT_FITTED.note(reason=fit.reason_not_fitted)] if fit.reason_not_fitted else fit.notes
        notes += [note.at(model=model) for note in own]
    return notes
