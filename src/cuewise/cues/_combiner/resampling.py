"""The bootstrap of a combiner's rows, or of their clusters."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise.cues._combiner.sample import Sample

_FEWEST_CLUSTERS = 5  # with fewer, the resamples are too few in kind to have tails


def n_units(sample: Sample) -> int:
    """Count what is resampled: the clusters, or else the rows."""
    if sample.clusters is None:
        return round(sample.counts.sum())
    count = len(np.unique(sample.clusters))
    if count < _FEWEST_CLUSTERS:
        raise OptionError(named("groups"), f" has {count} labels, and a bootstrap needs at least {_FEWEST_CLUSTERS}.")
    return count


def resamples(sample: Sample, n_resamples: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Draw clusters, or else rows, with replacement. A resample holds each row that was drawn once, with its count."""
    size = n_units(sample)
    if sample.clusters is None:
        row_chances = sample.counts / sample.counts.sum()
        for _ in range(n_resamples):
            counts = rng.multinomial(size, row_chances).astype(float)
            yield Sample(sample.errors, counts, None).counted()
    else:
        _, cluster_of_row = np.unique(sample.clusters, return_inverse=True)
        cluster_chances = np.full(size, 1 / size)
        for _ in range(n_resamples):
            times_drawn = rng.multinomial(size, cluster_chances)
            counts = sample.counts * times_drawn[cluster_of_row]
            yield Sample(sample.errors, counts, None).counted()


def expanded_levels(levels: tuple[float, float], size: int) -> Floats:
    """Give quantile levels that widen a percentile interval as a t would. With few units it is otherwise too narrow."""
    t_quantiles = special.stdtrit(size - 1, levels)
    return special.ndtr(np.sqrt(size / (size - 1)) * t_quantiles)
