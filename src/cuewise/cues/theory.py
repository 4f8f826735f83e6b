"""What a weighted average of cues can achieve (Oruç, Maloney & Landy, 2003).

A cue's reliability is one over its variance. Every function takes any number of cues. Where the reliabilities are
labelled, a labelled correlation matrix or set of weights is matched to them, and results come in their order.
"""

import numpy as np
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise.cues._optimum import checked_correlation, checked_reliabilities, cue_names, known_shares

__all__ = [
    "advantage_threshold",
    "combined_reliability",
    "corrected_reliabilities",
    "negative_weight_threshold",
    "optimal_reliability",
    "optimal_weights",
    "prior_bias",
    "region",
]


def _shares(reliabilities: ArrayLike, correlation: ArrayLike, nonnegative: bool) -> Floats:
    """Check the input, and give each cue's optimal weight times the optimal reliability."""
    values = checked_reliabilities(reliabilities)
    matrix = checked_correlation(correlation, reliabilities)
    return known_shares(values, matrix, nonnegative, cue_names(reliabilities))


def _inverse_sds_of_several(reliabilities: ArrayLike) -> Floats:
    """Give one over the SD of each of two or more cues."""
    values = checked_reliabilities(reliabilities)
    if values.size < 2:
        raise ValueError("A correlation needs the reliabilities of at least two cues.")
    return np.sqrt(values)


def optimal_weights(reliabilities: ArrayLike, *, correlation: ArrayLike = 0.0, nonnegative: bool = True) -> Floats:
    """Return the weights that give the least variance.

    Parameters
    ----------
    reliabilities : array_like of shape (n_cues,)
        Each cue's reliability. Add a Gaussian prior as one more, uncorrelated, cue.
    correlation : float or array_like of shape (n_cues, n_cues), default 0
        Correlation between the cues' errors.
    nonnegative : bool, default True
        Whether to rule out negative weights.

    Returns
    -------
    ndarray of shape (n_cues,)
        Weights that sum to one.
    """
    shares = _shares(reliabilities, correlation, nonnegative)
    return np.asarray(shares / shares.sum())


def optimal_reliability(reliabilities: ArrayLike, *, correlation: ArrayLike = 0.0, nonnegative: bool = True) -> float:
    """Return the reliability of the best weighted average.

    Parameters
    ----------
    reliabilities, correlation, nonnegative
        As in `optimal_weights`.

    Returns
    -------
    float
        For uncorrelated cues, the sum of their reliabilities.
    """
    return float(_shares(reliabilities, correlation, nonnegative).sum())


def combined_reliability(reliabilities: ArrayLike, weights: ArrayLike, *, correlation: ArrayLike = 0.0) -> Floats:
    """Return the reliability of a weighted average, optimal or not.

    Parameters
    ----------
    reliabilities : array_like of shape (n_cues,)
        Each cue's reliability.
    weights : array_like of shape (..., n_cues)
        One or many sets of weights, each summing to one.
    correlation : float or array_like of shape (n_cues, n_cues), default 0
        Correlation between the cues' errors.

    Returns
    -------
    float or ndarray
        One reliability for each set of weights; infinite where all noise cancels.
    """
    values = checked_reliabilities(reliabilities)
    matrix = checked_correlation(correlation, reliabilities)
    ordered_weights = _table.by_label("weights", weights, _table.labels_of(reliabilities))
    weights = _table.finite("weights", ordered_weights)
    if weights.shape[-1:] != values.shape or not np.allclose(weights.sum(axis=-1), 1):
        raise OptionError(named("weights"), f" must be {values.size} numbers that sum to 1.")
    weighted_sds = weights / np.sqrt(values)
    variance = np.sum((weighted_sds @ matrix) * weighted_sds, axis=-1)
    variance = np.maximum(variance, 0)  # where all noise cancels, rounding can leave it just below
    with np.errstate(divide="ignore"):
        return np.divide(1, variance)


def corrected_reliabilities(reliabilities: ArrayLike, *, correlation: ArrayLike) -> Floats:
    """Return the reliabilities discounted for correlation.

    Parameters
    ----------
    reliabilities, correlation
        As in `optimal_weights`.

    Returns
    -------
    ndarray of shape (n_cues,)
        Values in proportion to the free optimal weights. They are the row sums of
        the inverse covariance times the correlation matrix's determinant, which for
        two cues is ``r - correlation * sqrt(r1 * r2)``.
    """
    shares = _shares(reliabilities, correlation, nonnegative=False)
    matrix = checked_correlation(correlation, reliabilities)
    return np.asarray(np.linalg.det(matrix) * shares)


def negative_weight_threshold(reliabilities: ArrayLike) -> float:
    """Return the correlation above which the worst cue's free weight is negative.

    Parameters
    ----------
    reliabilities : array_like of shape (n_cues,)
        Reliabilities of cues that are all equally correlated.

    Returns
    -------
    float
        For two cues, ``sqrt(r_min / r_max)``. Matched cues give 1: never.
    """
    inverse_sds = _inverse_sds_of_several(reliabilities)
    worst = inverse_sds.min()
    lead_of_others = np.sum(inverse_sds - worst)
    return float(worst / (worst + lead_of_others))


def advantage_threshold(reliabilities: ArrayLike) -> float:
    """Return the positive correlation above which free weights beat independent cues.

    Parameters
    ----------
    reliabilities : array_like of shape (n_cues,)
        Reliabilities of cues that are all equally correlated.

    Returns
    -------
    float
        For two cues, ``2 * sqrt(r1 * r2) / (r1 + r2)``. Matched cues give 1: never.
    """
    inverse_sds = _inverse_sds_of_several(reliabilities)
    # This is the sum of 2 √(rᵢ rⱼ) over all pairs of cues: each cue is taken with all those before it.
    sum_over_pairs = (2 * inverse_sds[1:]) @ np.cumsum(inverse_sds[:-1])
    total_reliability = inverse_sds @ inverse_sds
    return float(sum_over_pairs / total_reliability / (inverse_sds.size - 1))


def region(reliabilities: ArrayLike, measured: float) -> str:
    """Place a combined reliability in the reliability plot.

    Parameters
    ----------
    reliabilities : array_like of shape (n_cues,)
        Each cue's reliability alone.
    measured : float
        The reliability with all of them.

    Returns
    -------
    {"A", "B", "C", "D"}
        A is below the worst cue, B up to the best cue, C up to the sum of the cues,
        and D above it.
    """
    single = checked_reliabilities(reliabilities)
    (combined,) = checked_reliabilities([measured])
    if combined < single.min():
        return "A"
    if combined <= single.max():
        return "B"
    if combined <= single.sum():
        return "C"
    return "D"


def prior_bias(
    reliabilities: ArrayLike,
    truth: ArrayLike,
    *,
    prior_mean: float,
    prior_reliability: float,
    correlation: ArrayLike = 0.0,
    nonnegative: bool = True,
) -> Floats:
    """Return the mean error that a Gaussian prior brings to the optimal estimate.

    Parameters
    ----------
    reliabilities : array_like of shape (n_cues,)
        Each cue's reliability.
    truth : array_like
        True values of the quantity.
    prior_mean, prior_reliability : float
        The prior, which acts as one more, independent, cue.
    correlation, nonnegative
        As in `optimal_weights`.

    Returns
    -------
    float or ndarray
        The prior's weight times ``prior_mean - truth``.
    """
    (of_prior,) = checked_reliabilities([prior_reliability])
    offset = prior_mean - np.asarray(_table.with_nan(truth), dtype=float)
    if not np.all(np.isfinite(offset)):
        raise ValueError("truth and prior_mean must be finite.")
    of_cues = _shares(reliabilities, correlation, nonnegative).sum()
    prior_weight = of_prior / (of_prior + of_cues)
    return np.multiply(prior_weight, offset)
