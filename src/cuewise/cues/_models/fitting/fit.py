"""Everything that is found for one model and one observer: the maximum, its intervals and its scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.estimates import parameter_rows
from cuewise.cues._models.fitting.likelihood import Likelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.profiles import profile
from cuewise.cues._models.fitting.search import SearchResult

SCORES = ("bic", "aic", "cv")
_CLEARLY_HIGHER = 0.02  # nats by which a point met while profiling must beat the maximum, to replace it


class SearchOptions(NamedTuple):
    n_starts: int
    n_folds: int  # 0 skips the cross-validation
    confidence: float | None  # None skips the intervals, and all else but the scores
    score: str

    @property
    def is_full(self) -> bool:
        return self.confidence is not None


class ModelFit(NamedTuple):
    scores: Row  # the fit's part of its row in the table of fits
    parameters: Sequence[Row] = ()
    point: Floats | None = None  # the maximum, in the coordinates of the search
    notes: Sequence[Note] = ()
    reason_not_fitted: str = ""
    shortfall: Any = None  # how far it is below the data themselves, where that can be said
    # A user's own model cannot be asked again once the result is stored, so its answers are kept.
    by_trial: Any = None  # each response's likelihood
    predictions: Row | None = None


def price_of_parameter(score: str, n_trials: int) -> float:
    """Give the nats that a score charges for each parameter. Cross-validation charges about as AIC does."""
    return float(np.log(n_trials) / 2) if score == "bic" else 1.0


def evidence(scores: Row, score: str) -> float:
    """Put one of a fit's `SCORES` on the scale of a log-likelihood. A missing fit gives NaN."""
    if score == "cv":
        return float(scores.get("cv_log_likelihood", np.nan))
    return float(-scores.get(score, np.nan) / 2)


def scored(
    likelihood: Likelihood, found: SearchResult, search_options: SearchOptions, seed: np.random.SeedSequence
) -> ModelFit:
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
        "bic": deviance + n_parameters * np.log(likelihood.counts.sum()),
        "cv_log_likelihood": cv_log_likelihood,
        "n_starts": found.n_starts,
        "n_agreeing": found.n_agreeing,
        "sits_on": found.sits_on,
    }
    return ModelFit(scores, rows, found.point, notes)


def _profiled(likelihood: Likelihood, found: SearchResult, confidence: float) -> tuple[SearchResult, Floats]:
    """Give the maximum, and the ends of its intervals. A profile is a search too, and may find a higher maximum."""
    ends, best_point = profile(likelihood, found, confidence)
    is_nested = not (likelihood.rule or likelihood.parameters.is_own)
    if is_nested:  # it keeps the maximum that the models which contain it were compared with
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


def _cross_validated(likelihood: Likelihood, found: SearchResult, n_folds: int, seed: np.random.SeedSequence) -> float:
    """Refit without each fold, from the whole data's maximum, and sum the log-likelihoods of the trials held out.

    An observer's built-in models share their `seed`, and so their folds.
    """
    counts, transform = likelihood.counts, likelihood.transform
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
