"""The SD of a combined estimate, when the weights and the variances were themselves estimated from a few rows.

Finding the best weights is a regression of one cue's error on its differences from the others. So a new row's error is
Student t, and is wider where the cues disagree more than usual, since the weights matter most there.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from cuewise._core.typing import Floats, Ints
from cuewise.cues._combiner.blanks import RIDGE
from cuewise.cues._combiner.sample import Sample


class Estimated(NamedTuple):
    """How a covariance was estimated. A combiner stores these fields by name."""

    n_rows: Floats  # [cue, cue]: the independent rows behind each entry
    correlated: bool
    centred: bool  # whether the errors' means were estimated too

    @property
    def n_means(self) -> int:
        """The degrees of freedom that each cue has lost to its mean."""
        return int(self.centred)

    def of(self, cues: Ints) -> "Estimated":
        return self._replace(n_rows=self.n_rows[np.ix_(cues, cues)])


def predictive_variance(
    values: Floats, shares: Floats, reliabilities: Floats, correlation: Floats, estimated: Estimated
) -> Floats:
    """Give each row's error variance, so stretched that 1.96 SDs make the t's 95% interval.

    `values` is [row, cue]. `shares` holds the weights times the combined reliability, and none of them is zero.
    """
    combined_reliability = shares.sum()
    weights = shares / combined_reliability
    sds = reliabilities**-0.5
    disagreements = values - (values @ weights)[:, None]
    n_means = estimated.n_means
    own_rows = estimated.n_rows.diagonal()

    # However the errors correlate, they can do no worse than add up. That serves where few rows have all these cues.
    predictive_sds = sds * _t_stretch(own_rows - n_means) * np.sqrt(1 + n_means / own_rows)
    worst_variance = (np.abs(weights) @ predictive_sds) ** 2

    if estimated.correlated:
        # This is the regression's prediction interval, from the rows that have the rarest pair of cues.
        n = estimated.n_rows.min()
        df = n - n_means - (len(weights) - 1)
        if df < 1:
            return np.full(len(values), worst_variance)
        leverage = n_means / n + _squared_distances(disagreements / sds, correlation) / (n - n_means)
        variance = (n - n_means) / df * (1 + leverage) / combined_reliability
    else:
        # Each reliability's logarithm has a sampling variance of 2 / df, which is carried through to the average.
        log_variances = 2 / np.maximum(own_rows - n_means, 1)
        df = 2 / (weights**2 @ log_variances)
        optimism = log_variances @ (weights * (1 - weights))
        if_cues_agree = (1 + optimism + n_means / own_rows.min()) / combined_reliability
        variance = if_cues_agree + disagreements**2 @ (weights**2 * log_variances)
    return np.minimum(variance * _t_stretch(df) ** 2, worst_variance)


def _squared_distances(scores: Floats, correlation: Floats) -> Floats:
    """Give the squared Mahalanobis distance from zero of each row of standardised values, [row, cue]."""
    invertible = correlation + RIDGE * np.eye(len(correlation))
    return np.vecdot(scores, np.linalg.solve(invertible, scores.T).T)


def _t_stretch(df: Floats | float) -> Floats:
    """Give the width of a t's 95% interval over that of a Gaussian's."""
    return special.stdtrit(np.maximum(df, 1), 0.975) / special.ndtri(0.975)


def design_effect(sample: Sample, weights: Floats, centred: bool) -> float:
    """Give how many rows of a cluster are worth one independent row, for estimating the weights and their variance."""
    if sample.clusters is None:
        return 1.0
    errors = sample.errors
    if centred:
        totals = np.nansum(errors.T * sample.counts, axis=1)
        errors = errors - totals / sample.rows_together().diagonal()
    errors = np.nan_to_num(errors)
    combined_errors = (errors @ weights)[:, None]

    # The weights rest on the products of the combined error with each cue's own, and a bias on the combined error.
    norms = np.sqrt(sample.counts @ errors**2)
    products = combined_errors * errors / np.where(norms > 0, norms, 1)
    effect = _variance_ratio(products, sample.counts, sample.clusters)
    if centred:
        effect = max(effect, _variance_ratio(combined_errors, sample.counts, sample.clusters))

    n_clusters = len(np.unique(sample.clusters))
    corrected = effect * n_clusters / (n_clusters - 1)
    rows_per_cluster = max(sample.counts.sum() / n_clusters, 1)
    return float(np.clip(corrected, 1, rows_per_cluster))


def _variance_ratio(statistics: Floats, counts: Floats, clusters: Ints) -> float:
    """Give the variance of the total of `statistics`, [row, statistic], over what independent rows would give."""
    deviations = statistics - np.average(statistics, axis=0, weights=counts)
    cluster_totals = np.zeros((clusters.max() + 1, statistics.shape[1]))
    np.add.at(cluster_totals, clusters, counts[:, None] * deviations)
    clustered = np.square(cluster_totals).sum()
    if_independent = np.sum(counts @ deviations**2)
    return float(clustered / max(if_independent, 1e-300))
