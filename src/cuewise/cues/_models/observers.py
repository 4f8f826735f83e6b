"""Fitting every model to every observer, and laying the fits out as rows."""

from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.fitting import ObserverFit, Unit, fit_each, labelled
from cuewise._analysis.notes import NOT_FITTED, Note, as_text
from cuewise._analysis.tables import Row
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats
from cuewise.cues._models.adequacy import LEAST_EXPLAINED
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.fit import ModelFit, SearchOptions, evidence, price_of_parameter
from cuewise.cues._models.fitting.notes import GUESSING, IMPERFECT, NONE_FITS
from cuewise.cues._models.fitting.strategies import CAUSAL, CHOICES, CLEAR, STRATEGIES, UNITY
from cuewise.cues._models.jobs import fit_models
from cuewise.cues._models.observer_data import ObserverData
from cuewise.cues._models.predictions import separations
from cuewise.cues._models.rivals import Rival, unfit_for_unity_alone

MIN_TRIALS, MAX_CELLS, MAX_OWN_TRIALS = 20, 20_000, 100_000


class FittedObserver(NamedTuple):
    label: object
    data: ObserverData | None  # None if no trial is usable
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

    def standing(self) -> dict[str, Row]:
        """Hold each fit against guessing, and against the data themselves."""
        if self.data is None:
            return {}
        guessing, rows = self.data.guessing(), {}
        for model in self.points:
            fit = self.fits[model]
            gain = fit.scores["log_likelihood"] - guessing.log_likelihood
            explained = fit.shortfall.explained(gain) if fit.shortfall else np.nan
            rows[model] = {"above_guessing": gain, "explained": explained}
        return rows

    def doubt(self, score: str) -> Note | None:
        """Say whether the best model may be named. It may not if this is a flag."""
        if self.data is None or not self.points:
            return None
        standing, n_guessing = self.standing(), self.data.guessing().n_parameters
        price = price_of_parameter("bic", self.data.n_trials)
        prices = {model: price * max(self.fits[model].scores["n_parameters"] - n_guessing, 0) for model in standing}
        if all(row["above_guessing"] - prices[model] < CLEAR for model, row in standing.items()):
            return GUESSING.note()
        best = list(self.fits)[int(np.nanargmax(self.evidence(score)))]
        shortfall = self.fits[best].shortfall
        if not (shortfall and shortfall.is_clear):
            return None
        return NONE_FITS.note() if standing[best]["explained"] < LEAST_EXPLAINED else IMPERFECT.note()


def fit_everyone(
    observers: list[Unit], rivals: list[Rival], options: SearchOptions, *, n_jobs: int | None, verbose: Verbose
) -> list[FittedObserver]:
    """Each unit has an `ObserverData`. Workers take a few models at a time, so that even one observer is shared."""
    for unit in observers:
        _require_within_limits(unit.data, rivals)
    fitted, jobs, owners = [], [], []
    for labels, data, seed, _ in observers:
        reasons = _reasons_not_to_fit(data, rivals)
        blanks = {rival.name: ModelFit({}, reason_not_fitted=reasons.get(rival.name, "")) for rival in rivals}
        fitted.append(FittedObserver(labels["observer"], data, blanks))
        for some in _jobs([rival for rival in rivals if rival.name not in reasons]):
            jobs.append(Unit(labels, (some, data), seed, size=len(some)))
            owners.append(fitted[-1])
    done = fit_each(_fit_some, jobs, options, title="Fits", n_jobs=n_jobs, verbose=verbose)
    for owner, job in zip(owners, done, strict=True):
        owner.fits.update(job.kept)
    return fitted


def _require_within_limits(data: ObserverData | None, rivals: list[Rival]) -> None:
    if data is None:
        return
    if data.cells and data.cells.kind.size > MAX_CELLS and not all(rival.is_own for rival in rivals):
        raise ValueError(
            f"An observer has {data.cells.kind.size:,} settings or distinct pairs of stimuli, and the limit is "
            f"{MAX_CELLS:,}. Name the observers' column, or round the stimuli."
        )
    if data.own and data.n_trials > MAX_OWN_TRIALS:
        raise ValueError(
            f"An observer has {data.n_trials:,} trials, and the limit for a model of your own is {MAX_OWN_TRIALS:,}. "
            "Name the observers' column."
        )


def _jobs(rivals: list[Rival]) -> list[list[Rival]]:
    """The models with closed forms are quick, and so are one job."""
    is_quick = [not rival.is_own and STRATEGIES[rival.model].family != CAUSAL for rival in rivals]
    quick = [rival for rival, is_so in zip(rivals, is_quick, strict=True) if is_so]
    slow = [[rival] for rival, is_so in zip(rivals, is_quick, strict=True) if not is_so]
    return [quick, *slow] if quick else slow


def _fit_some(
    job: tuple[list[Rival], ObserverData], options: SearchOptions, seed: np.random.SeedSequence
) -> ObserverFit:
    rivals, data = job
    fits = fit_models(rivals, data, options, seed)
    return ObserverFit(kept={rival.name: fit for rival, fit in zip(rivals, fits, strict=True)})


def _reasons_not_to_fit(data: ObserverData | None, rivals: list[Rival]) -> dict[str, str]:
    everyone = [rival.name for rival in rivals]
    if data is None or data.n_trials < MIN_TRIALS:
        return dict.fromkeys(everyone, f"there are fewer than {MIN_TRIALS} usable trials")
    cells = data.cells
    if cells and not cells.conflict.any():
        return dict.fromkeys(everyone, "no trial has a conflict")
    if cells and (cells.runs_backwards(CHOICES) or cells.runs_backwards(UNITY)):
        return dict.fromkeys(everyone, "the answers run backwards (if the keys were swapped, recode them)")
    if not any(np.ptp(task.values[task.n > 0]) for task in data.responses()):
        return dict.fromkeys(everyone, "the response never varies")
    return unfit_for_unity_alone(rivals) if cells and (cells.task == UNITY).all() else {}


def as_rows(observer: FittedObserver, rivals: list[Rival], score: str) -> ObserverFit:
    """Give the observer's parts of the tables, and their notes."""
    scores, standing, doubt = observer.evidence(score), observer.standing(), observer.doubt(score)
    behind = np.fmax.reduce(scores) - scores
    if doubt and doubt.code == GUESSING.code:
        behind[:] = np.nan
    n_trials = observer.data.n_trials if observer.data else 0
    fits, parameters = [], []
    for (model, fit), own_behind in zip(observer.fits.items(), behind, strict=True):
        flags = as_text(note for note in [doubt, *fit.notes] if note and note.is_flag)
        row = {"model": model, "n": n_trials, "behind": own_behind} | fit.scores | standing.get(model, {})
        fits.append(row | {"note": fit.reason_not_fitted, "flag": fit.reason_not_fitted or flags})
        parameters += [{"model": model} | one for one in fit.parameters]
    tables: dict[str, Any] = {"fits": fits, "parameters": parameters, "separations": _separations(observer, rivals)}
    found = ObserverFit(tables, [doubt, *_notes(observer)] if doubt else _notes(observer))
    return labelled(found, {"observer": observer.label})


def _separations(observer: FittedObserver, rivals: list[Rival]) -> list[Row]:
    if observer.data is None or not observer.points:
        return []
    cells, own, cell_of_trial, *_ = observer.data
    log_likelihoods = {}
    for name, model, space in rivals:
        if name not in observer.points:
            continue
        if space.is_own:
            log_likelihoods[name] = np.log(observer.fits[name].by_trial)
            continue
        assert cells is not None
        likelihood = CueLikelihood(model, cells, space)
        outcomes = likelihood.outcomes(likelihood.predicted(observer.points[name][None], exact=False)[0])
        if own:
            is_other_answer = (own.responses == 0) & ~likelihood.is_setting[cell_of_trial]
            outcomes = outcomes[is_other_answer.astype(int), cell_of_trial]
        log_likelihoods[name] = np.log(outcomes)
    return separations(log_likelihoods, cells.counts if cells and not own else 1)


def _notes(observer: FittedObserver) -> list[Note]:
    if not observer.points and len({fit.reason_not_fitted for fit in observer.fits.values()}) == 1:
        return [NOT_FITTED.note(reason=observer.first_failure)]
    notes = []
    for model, fit in observer.fits.items():
        own = [NOT_FITTED.note(reason=fit.reason_not_fitted)] if fit.reason_not_fitted else fit.notes
        notes += [note.at(model=model) for note in own]
    return notes
