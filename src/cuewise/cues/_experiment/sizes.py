"""The sizes of conflict that an experiment was designed to have."""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats

_MOST_SIZES = 12  # more different values than this are a jitter, or a continuum
_FEWEST_AT_A_SIZE = 5  # trials for each observer, which is also the fewest that give an SD
_N_BINS = 4


class Sizes(NamedTuple):
    of_trial: Floats  # its designed size, or the mean of its bin
    ranges: dict[float, tuple[float, float]]  # of the bins, if sizes are continuous

    def ends(self, size: float) -> tuple[float, float]:
        return self.ranges.get(size, (size, size))


def designed_sizes(conflict: Floats, span: float, n_observers: int) -> Sizes:
    """Take the combined trials' conflicts, and the `span` of the stimuli. Jittered sizes form clusters with gaps."""
    if np.unique(conflict).size <= _MOST_SIZES:
        return Sizes(conflict, {})
    # A few exact zeros in a continuum are chance. Many are the congruent trials.
    varies = (conflict > 0) | (np.sum(conflict == 0) < max(_FEWEST_AT_A_SIZE * n_observers, conflict.size / 50))
    values, sizes, ranges = conflict[varies], np.zeros(conflict.size), {}
    edges = _gaps(np.sort(values), span)
    is_continuous = edges is None
    edges = np.quantile(values, np.arange(1, _N_BINS) / _N_BINS) if edges is None else edges
    group = np.where(varies, np.searchsorted(edges, conflict), -1)
    for index in np.unique(group[varies]):
        own = np.sort(conflict[group == index])
        if is_continuous:
            size = float(f"{own.mean():.6g}")
            ranges[size] = float(own[0]), float(own[-1])
        elif width := own[-1] - own[0]:
            middle = float(np.median(own))
            size = (
                0.0
                if own[0] < width / 10 and varies.all()
                else round(middle, max(_decimals(width), _decimals(middle) + 1))
            )
        else:
            size = own[0]
        sizes[group == index] = size
    return Sizes(sizes, ranges)


def _decimals(x: float) -> int:
    return -int(np.floor(np.log10(x)))


def _gaps(ordered: Floats, span: float) -> Floats | None:
    """Give a point in each gap between clusters, or None if the values are a continuum."""
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps, kind="stable")[: _MOST_SIZES + 1]
    for count in range(len(widest) - 1, 0, -1):
        cuts = np.sort(widest[:count]) + 1
        clusters, narrowest = np.split(ordered, cuts), gaps[widest[count - 1]]
        stands_out = narrowest > 3 * gaps[widest[count]] and 4 * narrowest > max(map(np.ptp, clusters))
        if stands_out and min(map(len, clusters)) >= max(_FEWEST_AT_A_SIZE, ordered.size / 200):
            return (ordered[cuts] + ordered[cuts - 1]) / 2
    low, middle, high = np.quantile(ordered, [0.05, 0.5, 0.95])
    return np.empty(0) if high - low < max(middle / 2, span / 40) else None
