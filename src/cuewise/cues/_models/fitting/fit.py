"""Everything that is found for one model and one observer: the maximum, its intervals and its scores.

`fit_models` is the job that joblib runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.estimates import parameter_rows
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.profiles import profile
from cuewise.cues._models.fitting.search import SearchResult, search
from cuewise.cues._models.fitting.strategies import STRATEGIES, UNITY

SCORES = ("bic", "aic", "cv")
_CLEARLY_HIGHER = 0.02  # nats by which a point met while profiling must beat the maximum, to replace it


class SearchOptions(NamedTuple):
    n_starts: int
    n_folds: int  # 0 skips the cross-validation
    confidence: float | None  # None skips the intervals


class ModelFit(NamedTuple):
    scores: Row  # the fit's part of its row in the table of fits
    parameters: Sequence[Row] = ()
    point: Floats | None = None  # the maximum, in the coordinates of the search
    notes: Sequence[Note] = ()
    reason_not_fitted: str = ""


def fit_models(
    models: Sequence[str],
    cells: ObserverCells,
    parameters: Parameters,
    search_options: SearchOptions,
    seed: np.random.SeedSequence,
) -> list[ModelFit]:
    """Fit each model to one observer. A failure comes back with its reason, so that it loses no other fit."""
    fits = []
    simpler: dict[str, SearchResult] = {}
    for model in models:
        try:
            _search_simpler_models(simpler, model, cells, parameters, search_options.n_starts)
            likelihood = ObserverLikelihood(model, cells, parameters)
            fits.append(_fit(likelihood, simpler, search_options, seed))
        except (ArithmeticError, MemoryError, ValueError) as error:
            fits.append(ModelFit({}, reason_not_fitted=f"the fit failed ({error})"))
    return fits


def evidence(scores: Row, score: str) -> float:
    """Put one of a fit's `SCORES` on the scale of a log-likelihood. A missing fit gives NaN."""
    if score == "cv":
        return float(scores.get("cv_log_likelihood", np.nan))
    return float(-scores.get(score, np.nan) / 2)


def _search_simpler_models(
    simpler: dict[str, SearchResult], model: str, cells: ObserverCells, parameters: Parameters, n_starts: int
) -> None:
    """Add to `simpler` the searches of fusion and segregation that this model needs, so that each is run only once.

    A model with a rule starts from both and is compared with them. Same/different judgements alone can fit neither.
    """
    if (cells.kind_columns.task == UNITY).all():
        return
    needed = ["fusion", "segregation"] if STRATEGIES[model].rule else [model]
    for name in needed:
        if name not in simpler:
            simpler[name] = search(ObserverLikelihood(name, cells, parameters), {}, n_starts)


def _fit(
    likelihood: ObserverLikelihood,
    simpler: dict[str, SearchResult],
    search_options: SearchOptions,
    seed: np.random.SeedSequence,
) -> ModelFit:
    if likelihood.model in simpler:
        found = simpler[likelihood.model]
    else:
        found = search(likelihood, simpler, search_options.n_starts)
    if not np.isfinite(found.log_likelihood):
        raise FloatingPointError("its likelihood is not finite")

    rows: list[Row] = []
    notes: list[Note] = []
    if search_options.confidence is not None:
        found, ends = _profiled(likelihood, found, search_options.confidence)
        rows, notes = parameter_rows(likelihood, found, ends)

    cv_log_likelihood = np.nan
    if search_options.n_folds:
        cv_log_likelihood = _cross_validated(likelihood, found, search_options.n_folds, seed)

    deviance = -2 * found.log_likelihood
    n_parameters = found.identifiability.n_parameters
    scores = {
        "log_likelihood": found.log_likelihood,
        "n_parameters": n_parameters,
        "aic": deviance + 2 * n_parameters,
        "bic": deviance + n_parameters * np.log(likelihood.cells.n_trials),
        "cv_log_likelihood": cv_log_likelihood,
        "n_starts": found.n_starts,
        "n_agreeing": found.n_agreeing,
        "sits_on": found.sits_on,
    }
    return ModelFit(scores, rows, found.point, notes)


def _profiled(likelihood: ObserverLikelihood, found: SearchResult, confidence: float) -> tuple[SearchResult, Floats]:
    """Give the maximum, and the ends of its intervals. A profile is a search too, and may find a higher maximum."""
    ends, best_point = profile(likelihood, found, confidence)
    if not likelihood.rule:  # it keeps the maximum that the models which contain it were compared with
        return found, ends
    is_higher = likelihood.at(best_point[None])[0] > found.log_likelihood + _CLEARLY_HIGHER
    if not is_higher:
        return found, ends

    refined = maximise(likelihood, best_point[None], exact=True, tolerance=2e-4)
    point = refined.points[0]
    is_rule_at_limit = np.isinf(point[likelihood.free]).any()
    found = found._replace(
        point=point,
        log_likelihood=float(refined.log_likelihoods[0]),
        sits_on=found.sits_on if is_rule_at_limit else "",
        n_agreeing=1,
    )
    ends, _ = profile(likelihood, found, confidence)
    return found, ends


def _cross_validated(
    likelihood: ObserverLikelihood, found: SearchResult, n_folds: int, seed: np.random.SeedSequence
) -> float:
    """Refit without each fold, from the whole data's maximum, and sum the log-likelihoods of the trials held out.

    An observer's models share their `seed`, and so their folds.
    """
    counts, transform = likelihood.cells.counts, likelihood.transform
    rng = np.random.default_rng(seed)
    dealt = rng.multinomial(counts.astype(np.int64), np.full(n_folds, 1 / n_folds))
    held_out = np.moveaxis(dealt, 2, 0).astype(float)  # [fold, 2, cell]

    origins = [found.point]
    if found.sits_on:  # a fold may leave the nested model, so it also starts from the best point off it
        best_start = likelihood.at(found.local_maxima, exact=False).argmax()
        origins.append(found.local_maxima[best_start])
    starts = np.repeat(origins, n_folds, axis=0)  # [origin × fold, parameter]
    starts = np.where(np.isinf(starts), starts, np.clip(starts, transform.low, transform.high))
    training_counts = np.tile(counts - held_out, (len(origins), 1, 1))
    maxima = maximise(likelihood, starts, counts=training_counts, tolerance=0.002)

    best_origin = maxima.log_likelihoods.reshape(len(origins), n_folds).argmax(axis=0)
    refitted = maxima.points[best_origin * n_folds + np.arange(n_folds)]
    return float(likelihood.at(refitted, held_out).sum())
