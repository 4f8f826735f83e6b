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
    if (count := len(np.unique(sample.clusters))) < _FEWEST_CLUSTERS:
        raise OptionError(named("groups"), f" has {count} labels, and a bootstrap needs at least {_FEWEST_CLUSTERS}.")
    return count


def resamples(sample: Sample, n_resamples: int, rng: np.random.Generator) -> Iterator[Sample]:
    size = n_units(sample)
    cluster = None if sample.clusters is None else np.unique(sample.clusters, return_inverse=True)[1]
    for _ in range(n_resamples):
        if cluster is None:
            counts = rng.multinomial(size, sample.counts / sample.counts.sum()).astype(float)
        else:
            counts = sample.counts * rng.multinomial(size, np.full(size, 1 / size))[cluster]
        yield Sample(sample.errors, counts, None).counted()


def expanded_levels(levels: tuple[float, float], size: int) -> Floats:
    """Percentile intervals are too narrow for few units. These levels widen them as a t would."""
    return special.ndtr(np.sqrt(size / (size - 1)) * special.stdtrit(size - 1, levels))
