"""The covariance of the cues' errors, from rows in which any cue may be missing."""

import numpy as np
from scipy.special import chdtr, chdtri

from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Floats
from cuewise._table.trimming import Trimming
from cuewise.cues._combiner.blanks import RIDGE, gaussian_fit, patterns
from cuewise.cues._combiner.sample import Sample

_TRIMMING = Trimming(2.0)


def error_moments(sample: Sample, method: str, *, centred: bool, correlated: bool) -> tuple[Floats, Floats]:
    """Give the errors' mean and covariance. Unless `centred`, the mean is zero and any bias counts as error."""
    errors, counts, _ = sample
    if method == "trimmed":
        mean, covariance = _trimmed(_repeated(errors, counts), correlated)
        if not centred:
            mean, covariance = np.zeros_like(mean), covariance + np.outer(mean, mean)
    else:
        mean, covariance = _empirical(errors, counts, centred, correlated)
    if not correlated:
        return mean, np.diag(np.diag(covariance))
    # With no more rows than cues, some mixture of the cues would seem to have no error at all.
    if method == "shrunk" or (method == "auto" and len(errors) - centred <= errors.shape[1]):
        # Shrinking correlations, not covariances, leaves each cue its own reliability.
        scores = np.nan_to_num((errors - mean) / scales(covariance))
        shrinkage = _ledoit_wolf(scores, counts)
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


def _empirical(errors: Floats, counts: Floats, centred: bool, correlated: bool) -> tuple[Floats, Floats]:
    present = ~np.isnan(errors)
    n_rows = counts @ present
    mean = counts @ np.where(present, errors, 0) / n_rows if centred else np.zeros(errors.shape[1])
    deviations = np.where(present, errors - mean, 0)
    covariance = (deviations.T * counts) @ deviations / np.sqrt(np.outer(n_rows, n_rows))
    if correlated and not present.all():
        sd = scales(covariance)
        shift, standard = gaussian_fit(deviations / sd, present, counts, centred)
        mean, covariance = mean + shift * sd, standard * np.outer(sd, sd)
    unbias = np.sqrt(n_rows / (n_rows - centred))
    return mean, covariance * np.outer(unbias, unbias)


def _ledoit_wolf(scores: Floats, counts: Floats) -> float:
    """Give Ledoit & Wolf's (2004) shrinkage: the covariance's sampling error, over its distance from a sphere's."""
    n = counts.sum()
    covariance = (scores.T * counts) @ scores / n
    sphere = np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    distance = np.square(covariance - sphere).sum()
    error = (counts @ np.square(scores).sum(axis=1) ** 2 / n - np.square(covariance).sum()) / n
    return float(np.clip(error / distance, 0, 1)) if distance > 0 else 0.0


def _repeated(errors: Floats, counts: Floats) -> Floats:
    """Trimming's constants are for whole rows."""
    if (counts % 1).any():
        raise OptionError(Option("covariance", "trimmed"), " needs whole numbers in ", named("sample_weight"), ".")
    checks.fits_in_memory("A row for each count", 8 * counts.sum() * errors.shape[1], "Use another covariance.")
    return errors.repeat(counts.astype(int), axis=0)


def _trimmed(errors: Floats, correlated: bool) -> tuple[Floats, Floats]:
    """Trim whole rows by an ellipsoid, which keeps their shape.

    Trimming each cue by itself would give highly correlated cues variances that differ by chance, which free weights
    take for a way to cancel their noise.
    """
    present = ~np.isnan(errors)
    columns = [errors[present[:, cue], cue] for cue in range(errors.shape[1])]
    mean = np.array([x[np.abs(x - x.mean()) <= _TRIMMING.cutoff * x.std(ddof=1)].mean() for x in columns])
    if not correlated or errors.shape[1] == 1:
        return mean, np.diag([_TRIMMING.variance(x)[0] for x in columns])
    centre, covariance = _empirical(errors, np.ones(len(errors)), centred=True, correlated=True)
    scores, correlation = (errors - centre) / scales(covariance), correlation_of(covariance)
    share, shrinkage = chdtr(1, _TRIMMING.cutoff**2), np.full(len(errors), np.nan)
    for cues, rows in patterns(present):
        if cues.size:
            block, limit = scores[np.ix_(rows, cues)], chdtri(cues.size, 1 - share)
            inverse = np.linalg.inv(correlation[np.ix_(cues, cues)] + RIDGE * np.eye(cues.size))
            # Gaussian rows inside the ellipsoid have this part of the covariance.
            shrinkage[rows[np.sum(block @ inverse * block, axis=1) < limit]] = chdtr(cues.size + 2, limit) / share
    inside = ~np.isnan(shrinkage)
    if present[inside].sum(axis=0).min() >= 2:
        restored = (errors - mean)[inside] / np.sqrt(shrinkage[inside, None])
        covariance = _empirical(restored, np.ones(len(restored)), centred=True, correlated=True)[1]
    return mean, covariance
