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
    """How a covariance was estimated."""

    n_rows: Floats  # [cue, cue]: the independent rows behind each entry
    correlated: bool
    centred: bool  # whether the errors' means were estimated too

    def of(self, cues: Ints) -> "Estimated":
        return self._replace(n_rows=self.n_rows[np.ix_(cues, cues)])


def predictive_variance(
    values: Floats, shares: Floats, reliabilities: Floats, correlation: Floats, estimated: Estimated
) -> Floats:
    """Give each row's variance, so stretched that 1.96 SDs make the t's 95% interval. All these cues have weight."""
    weights, sds, n_means = shares / shares.sum(), reliabilities**-0.5, int(estimated.centred)
    gaps = values - (values @ weights)[:, None]
    own_rows = estimated.n_rows.diagonal()
    # However the errors correlate, they can do no worse than add up. That serves where few rows have all these cues.
    worst = (np.abs(weights) @ (sds * _t_stretch(own_rows - n_means) * np.sqrt(1 + n_means / own_rows))) ** 2

    n = estimated.n_rows.min() if estimated.correlated else own_rows.min()
    if estimated.correlated:
        df = n - n_means - (len(weights) - 1)
        if df < 1:
            return np.full(len(values), worst)
        scores = gaps / sds
        distances = np.vecdot(scores, np.linalg.solve(correlation + RIDGE * np.eye(len(sds)), scores.T).T)
        leverage = n_means / n + distances / (n - n_means)
        variance = (n - n_means) / df * (1 + leverage) / shares.sum()
    else:  # each reliability's logarithm has a variance of 2 / df
        noise = 2 / np.maximum(own_rows - n_means, 1)
        df = 2 / (weights**2 @ noise)
        optimism = noise @ (weights * (1 - weights))
        variance = (1 + optimism + n_means / n) / shares.sum() + gaps**2 @ (weights**2 * noise)
    return np.minimum(variance * _t_stretch(df) ** 2, worst)


def _t_stretch(df: Floats | float) -> Floats:
    return special.stdtrit(np.maximum(df, 1), 0.975) / special.ndtri(0.975)


def design_effect(sample: Sample, weights: Floats, bias: Floats, centred: bool) -> float:
    """Give how many rows of a cluster are worth one independent row, for estimating the weights and their variance."""
    if sample.clusters is None:
        return 1.0
    errors = np.nan_to_num(sample.errors - bias)
    sizes = np.sqrt(sample.counts @ errors**2)
    combined = (errors @ weights)[:, None]
    statistics = [combined * errors / np.where(sizes > 0, sizes, 1)]
    if centred:
        statistics.append(combined)
    n_clusters = len(np.unique(sample.clusters))
    effect = max(_variance_ratio(own, sample.counts, sample.clusters) for own in statistics)
    return float(np.clip(effect * n_clusters / (n_clusters - 1), 1, max(sample.counts.sum() / n_clusters, 1)))


def _variance_ratio(statistics: Floats, counts: Floats, clusters: Ints) -> float:
    """Set the variance of a total over the clusters against what independent rows would give."""
    deviations = statistics - np.average(statistics, axis=0, weights=counts)
    totals = np.zeros((clusters.max() + 1, statistics.shape[1]))
    np.add.at(totals, clusters, counts[:, None] * deviations)
    return float(np.square(totals).sum() / max(np.sum(counts @ deviations**2), 1e-300))
