"""Everything that is found for one model and one observer. These are the jobs that joblib runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.profiles import parameter_rows, profile
from cuewise.cues._models.fitting.search import SearchResult, search
from cuewise.cues._models.fitting.strategies import STRATEGIES, UNITY

SCORES = ("bic", "aic", "cv")


class SearchOptions(NamedTuple):
    n_starts: int
    n_folds: int
    confidence: float | None  # None skips the intervals


class ModelFit(NamedTuple):
    scores: Row
    parameters: Sequence[Row] = ()
    point: Floats | None = None
    notes: Sequence[Note] = ()
    reason_not_fitted: str = ""


def fit_models(
    models: Sequence[str],
    cells: ObserverCells,
    parameters: Parameters,
    search_options: SearchOptions,
    seed: np.random.SeedSequence,
) -> list[ModelFit]:
    """A failure comes back with its reason, so that it loses no other fit."""
    fits = []
    simpler: dict[str, SearchResult] = {}
    for model in models:
        try:
            fits.append(_fit(model, cells, parameters, search_options, seed, simpler))
        except (ArithmeticError, MemoryError, ValueError) as error:
            fits.append(ModelFit({}, reason_not_fitted=f"the fit failed ({error})"))
    return fits


def _fit(
    model: str,
    cells: ObserverCells,
    parameters: Parameters,
    search_options: SearchOptions,
    seed: np.random.SeedSequence,
    simpler: dict[str, SearchResult],
) -> ModelFit:
    rule = STRATEGIES[model].rule
    for name in ("fusion", "segregation") if rule else (model,):
        if name not in simpler and (cells.kinds[:, 0] != UNITY).any():
            simpler[name] = search(ObserverLikelihood(name, cells, parameters), {}, search_options.n_starts)
    likelihood = ObserverLikelihood(model, cells, parameters)
    found = simpler.get(model) or search(likelihood, simpler, search_options.n_starts)
    if not np.isfinite(found.log_likelihood):
        raise FloatingPointError("its likelihood is not finite")
    rows: list[Row] = []
    notes: list[Note] = []
    if search_options.confidence is not None:
        ends, best = profile(likelihood, found, search_options.confidence)
        # A profile is a search too. A model without a rule keeps the peak that the others were held to.
        if rule and likelihood.at(best[None])[0] > found.log_likelihood + 0.02:
            (point,), (value,), _ = maximise(likelihood, best[None], exact=True, tolerance=2e-4)
            sits_on = found.sits_on * bool(np.isinf(point[likelihood.free]).any())
            found = found._replace(point=point, log_likelihood=float(value), sits_on=sits_on, n_agreeing=1)
            ends = profile(likelihood, found, search_options.confidence)[0]
        rows, notes = parameter_rows(likelihood, found, ends)
    deviance, size = -2 * found.log_likelihood, found.n_parameters
    scores = {
        "log_likelihood": found.log_likelihood,
        "n_parameters": size,
        "aic": deviance + 2 * size,
        "bic": deviance + size * np.log(cells.n_trials),
        "cv_log_likelihood": _cross_validated(likelihood, found, search_options.n_folds, seed)
        if search_options.n_folds
        else np.nan,
        "n_starts": found.n_starts,
        "n_agreeing": found.n_agreeing,
        "sits_on": found.sits_on,
    }
    return ModelFit(scores, rows, found.point, notes)


def _cross_validated(
    likelihood: ObserverLikelihood, found: SearchResult, n_folds: int, seed: np.random.SeedSequence
) -> float:
    """Refit without each fold, from the whole data's peak. An observer's models share their folds."""
    counts, transform = likelihood.cells.counts, likelihood.transform
    dealt = np.random.default_rng(seed).multinomial(counts.astype(np.int64), np.full(n_folds, 1 / n_folds))
    held_out = np.moveaxis(dealt, 2, 0).astype(float)
    starts = np.tile(found.point, (n_folds, 1))
    if found.sits_on:  # a fold may leave the nested model, so it also starts from the best point off it
        starts = np.vstack(
            [starts, np.tile(found.rivals[likelihood.at(found.rivals, exact=False).argmax()], (n_folds, 1))]
        )
    starts = np.where(np.isinf(starts), starts, np.clip(starts, transform.low, transform.high))
    peaks = maximise(
        likelihood, starts, counts=np.tile(counts - held_out, (len(starts) // n_folds, 1, 1)), tolerance=0.002
    )
    chosen = peaks.values.reshape(-1, n_folds).argmax(axis=0) * n_folds + np.arange(n_folds)
    return float(likelihood.at(peaks.points[chosen], held_out).sum())


def evidence(scores: Row, score: str) -> float:
    """Put a score on the scale of a log-likelihood."""
    return float(scores.get("cv_log_likelihood", np.nan) if score == "cv" else -scores.get(score, np.nan) / 2)
