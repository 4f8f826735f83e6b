"""The covariance of the cues' errors, from rows in which any cue may be missing."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtr
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.exceptions import ConvergenceWarning

from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.trimming import Trimming

_MAX_EM_STEPS = 2000
_EM_TOLERANCE = 1e-7
_TRIMMING = Trimming(2.0)


def patterns(present: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Yield each set of cues that occurs, and the rows that have exactly that set."""
    if present.all():
        yield np.arange(present.shape[1]), np.arange(present.shape[0])
        return
    kinds, kind, counts = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    groups = np.split(np.argsort(kind.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    for cues, rows in zip(kinds, groups, strict=True):
        yield np.flatnonzero(cues), rows


def error_moments(errors: Floats, method: str, *, centred: bool, correlated: bool) -> tuple[Floats, Floats]:
    """Give the errors' mean and covariance. Unless `centred`, the mean is zero and any bias counts as error."""
    if method == "trimmed":
        mean, covariance = _trimmed(errors, correlated)
        if not centred:
            mean, covariance = np.zeros_like(mean), covariance + np.outer(mean, mean)
    else:
        mean, covariance = _empirical(errors, centred, correlated)
    if not correlated:
        return mean, np.diag(np.diag(covariance))
    if method == "shrunk":
        # Shrinking correlations, not covariances, leaves each cue its own reliability.
        scores = np.nan_to_num((errors - mean) / scales(covariance))
        shrinkage = np.clip(ledoit_wolf_shrinkage(scores, assume_centered=True), 0, 1)
        covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance))
    return mean, covariance


def scales(covariance: Floats) -> Floats:
    """Give SDs that are safe to divide by."""
    sd = np.sqrt(np.diag(covariance))
    return np.where(sd > 0, sd, 1.0)


def correlation_of(covariance: Floats) -> Floats:
    sd = scales(covariance)
    correlation = np.clip(covariance / sd / sd[:, None], -1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _empirical(errors: Floats, centred: bool, correlated: bool) -> tuple[Floats, Floats]:
    present = ~np.isnan(errors)
    counts = present.sum(axis=0)
    mean = np.where(present, errors, 0).sum(axis=0) / counts if centred else np.zeros(errors.shape[1])
    deviations = np.where(present, errors - mean, 0)
    covariance = deviations.T @ deviations / np.sqrt(np.outer(counts, counts))
    if correlated and not present.all():
        sd = scales(covariance)
        shift, standard = _expectation_maximisation(deviations / sd, present, centred)
        mean, covariance = mean + shift * sd, standard * np.outer(sd, sd)
    unbias = np.sqrt(counts / (counts - centred))
    return mean, covariance * np.outer(unbias, unbias)


def _expectation_maximisation(scores: Floats, present: Bools, centred: bool) -> tuple[Floats, Floats]:
    """Maximise the Gaussian likelihood. Pairwise estimates could contradict each other, and these cannot."""
    groups = []
    for cues, rows in patterns(present):
        if cues.size:
            block = scores[np.ix_(rows, cues)]
            centre = block.mean(axis=0)
            groups.append((cues, rows.size, centre, (block - centre).T @ (block - centre)))
    n_rows = sum(count for _, count, _, _ in groups)
    mean, covariance = np.zeros(scores.shape[1]), np.diag(np.any(scores, axis=0).astype(float))
    for _ in range(_MAX_EM_STEPS):
        shift, products = np.zeros_like(mean), np.zeros_like(covariance)
        for cues, count, centre, scatter in groups:
            known = covariance[cues]
            regression = np.linalg.solve(known[:, cues] + 1e-12 * np.eye(cues.size), known).T
            filled = regression @ (centre - mean[cues])
            shift += count * filled
            products += regression @ scatter @ regression.T
            products += count * (np.outer(filled, filled) + covariance - regression @ known)
        shift *= centred / n_rows
        previous, covariance = covariance, (products + products.T) / (2 * n_rows) - np.outer(shift, shift)
        mean += shift
        if max(np.abs(covariance - previous).max(), np.abs(shift).max()) < _EM_TOLERANCE:
            break
    else:
        warnings.warn(
            "So many cues are missing that their correlations did not settle. Add rows, or pass correlated=False.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return mean, covariance


def _trimmed(errors: Floats, correlated: bool) -> tuple[Floats, Floats]:
    """Trim each cue for its variance, and trim rows by an ellipsoid, which keeps their shape, for the correlations."""
    present = ~np.isnan(errors)
    columns = [errors[present[:, cue], cue] for cue in range(errors.shape[1])]
    sd = np.sqrt([_TRIMMING.variance(x)[0] for x in columns])
    mean = np.array([x[np.abs(x - x.mean()) <= _TRIMMING.cutoff * x.std(ddof=1)].mean() for x in columns])
    if not correlated:
        return mean, np.diag(sd**2)
    centre, covariance = _empirical(errors, centred=True, correlated=True)
    scores, correlation = (errors - centre) / scales(covariance), correlation_of(covariance)
    inside = np.zeros(len(errors), dtype=bool)
    for cues, rows in patterns(present):
        if cues.size:
            block = scores[np.ix_(rows, cues)]
            distance = np.sum(block @ np.linalg.pinv(correlation[np.ix_(cues, cues)], hermitian=True) * block, axis=1)
            inside[rows] = chdtr(cues.size, np.maximum(distance, 0)) < chdtr(1, _TRIMMING.cutoff**2)
    if present[inside].sum(axis=0).min() >= 2:
        covariance = _empirical(errors[inside], centred=True, correlated=True)[1]
    return mean, correlation_of(covariance) * np.outer(sd, sd)
