"""The covariance of the cues' errors. Errors are [row, cue], with NaN where a cue is missing."""

import numpy as np
from scipy.special import chdtr, chdtri

from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Bools, Floats
from cuewise._table.trimming import Trimming
from cuewise.cues._combiner.blanks import RIDGE, gaussian_fit, patterns
from cuewise.cues._combiner.sample import Sample

_TRIMMING = Trimming(2.0)


def error_moments(sample: Sample, method: str, *, centred: bool, correlated: bool) -> tuple[Floats, Floats]:
    """Give the errors' mean and covariance. Unless `centred`, the mean is zero and any bias counts as error."""
    errors, counts = sample.errors, sample.counts
    if method == "trimmed":
        mean, covariance = _trimmed(_repeated(errors, counts), correlated)
        if not centred:
            covariance = covariance + np.outer(mean, mean)
            mean = np.zeros_like(mean)
    else:
        mean, covariance = _empirical(errors, counts, centred, correlated)
    if not correlated:
        return mean, _without_correlations(covariance)

    # With no more rows than cues, some mixture of the cues would seem to have no error at all.
    n_rows, n_cues = errors.shape
    df = n_rows - 1 if centred else n_rows
    if method == "shrunk" or (method == "auto" and df <= n_cues):
        # Shrinking correlations, not covariances, leaves each cue its own reliability.
        scores = np.nan_to_num((errors - mean) / _safe_sds(covariance))
        shrinkage = _ledoit_wolf(scores, counts)
        covariance = (1 - shrinkage) * covariance + shrinkage * _without_correlations(covariance)
    return mean, covariance


def correlation_of(covariance: Floats) -> Floats:
    """Give the correlation matrix. A cue without variance correlates with no other."""
    sds = _safe_sds(covariance)
    correlation = np.clip(covariance / sds / sds[:, None], -1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _safe_sds(covariance: Floats) -> Floats:
    """Give SDs that are safe to divide by, with 1 in place of 0."""
    sds = np.sqrt(np.diag(covariance))
    return np.where(sds > 0, sds, 1.0)


def _without_correlations(covariance: Floats) -> Floats:
    return np.diag(np.diag(covariance))


def _empirical(errors: Floats, counts: Floats, centred: bool, correlated: bool) -> tuple[Floats, Floats]:
    """Give the sample mean and covariance. With blanks, correlated cues are fitted by maximum likelihood."""
    present = ~np.isnan(errors)
    n_rows = counts @ present  # for each cue
    if centred:
        mean = counts @ np.where(present, errors, 0) / n_rows
        df = n_rows - 1
    else:
        mean = np.zeros(errors.shape[1])
        df = n_rows
    deviations = np.where(present, errors - mean, 0)
    covariance = (deviations.T * counts) @ deviations / np.sqrt(np.outer(n_rows, n_rows))

    if correlated and not present.all():
        sds = _safe_sds(covariance)
        mean_of_scores, covariance_of_scores = gaussian_fit(deviations / sds, present, counts, centred)
        mean = mean + mean_of_scores * sds
        covariance = covariance_of_scores * np.outer(sds, sds)

    sd_corrections = np.sqrt(n_rows / df)
    return mean, covariance * np.outer(sd_corrections, sd_corrections)


def _ledoit_wolf(scores: Floats, counts: Floats) -> float:
    """Give Ledoit & Wolf's (2004) shrinkage, from 0 to 1, for standardised errors.

    It is the covariance's squared sampling error, over its squared distance from a multiple of the identity.
    """
    n = counts.sum()
    n_cues = scores.shape[1]
    covariance = (scores.T * counts) @ scores / n
    spherical = np.trace(covariance) / n_cues * np.eye(n_cues)
    squared_distance = np.square(covariance - spherical).sum()

    squared_lengths = np.square(scores).sum(axis=1)
    mean_fourth_power = counts @ squared_lengths**2 / n
    squared_error = (mean_fourth_power - np.square(covariance).sum()) / n
    if squared_distance > 0:
        return float(np.clip(squared_error / squared_distance, 0, 1))
    return 0.0


def _repeated(errors: Floats, counts: Floats) -> Floats:
    """Repeat each row as often as it counts, since the constants of trimming are for whole rows."""
    if (counts % 1).any():
        raise OptionError(Option("covariance", "trimmed"), " needs whole numbers in ", named("sample_weight"), ".")
    checks.fits_in_memory("A row for each count", 8 * counts.sum() * errors.shape[1], "Use another covariance.")
    return errors.repeat(counts.astype(int), axis=0)


def _trimmed(errors: Floats, correlated: bool) -> tuple[Floats, Floats]:
    """Give the mean and covariance of the errors that lie near the centre.

    Correlated cues lose whole rows, outside an ellipsoid, which keeps the shape of their distribution. Trimming each
    cue by itself would give highly correlated cues variances that differ by chance, which free weights take for a way
    to cancel their noise.
    """
    n_cues = errors.shape[1]
    present = ~np.isnan(errors)
    columns = [errors[present[:, cue], cue] for cue in range(n_cues)]
    mean = np.array([_trimmed_mean(column) for column in columns])
    if not correlated or n_cues == 1:
        variances = [_TRIMMING.variance(column)[0] for column in columns]
        return mean, np.diag(variances)

    centre, covariance = _empirical(errors, np.ones(len(errors)), centred=True, correlated=True)
    scores = (errors - centre) / _safe_sds(covariance)
    variance_kept = _variance_kept_by_ellipsoid(scores, present, correlation_of(covariance))
    is_inside = ~np.isnan(variance_kept)
    fewest_rows_of_a_cue = present[is_inside].sum(axis=0).min()
    if fewest_rows_of_a_cue >= 2:
        restored = (errors - mean)[is_inside] / np.sqrt(variance_kept[is_inside, None])
        _, covariance = _empirical(restored, np.ones(len(restored)), centred=True, correlated=True)
    return mean, covariance


def _trimmed_mean(values: Floats) -> float:
    is_near = np.abs(values - values.mean()) <= _TRIMMING.cutoff * values.std(ddof=1)
    return values[is_near].mean()


def _variance_kept_by_ellipsoid(scores: Floats, present: Bools, correlation: Floats) -> Floats:
    """Give NaN for each row outside its ellipsoid, and otherwise the share of the covariance that Gaussian rows keep.

    Each set of cues has its own ellipsoid, which holds as much of a Gaussian as the cutoff does on one axis.
    """
    share_inside = chdtr(1, _TRIMMING.cutoff**2)
    variance_kept = np.full(len(scores), np.nan)
    for cues, rows in patterns(present):
        if not cues.size:
            continue
        own_scores = scores[np.ix_(rows, cues)]
        precision = np.linalg.inv(correlation[np.ix_(cues, cues)] + RIDGE * np.eye(cues.size))
        squared_distances = np.sum((own_scores @ precision) * own_scores, axis=1)  # Mahalanobis's, which are χ²
        limit = chdtri(cues.size, 1 - share_inside)
        variance_kept[rows[squared_distances < limit]] = chdtr(cues.size + 2, limit) / share_inside
    return variance_kept
