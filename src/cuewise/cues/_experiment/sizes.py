"""The sizes of conflict that an experiment was designed to have.

A few distinct conflicts are taken as they are. Many are either a few sizes with a jitter, which form clusters with gaps
between them, or a continuum, which is cut into bins of equal counts.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats

_MOST_SIZES = 12  # more different values than this are a jitter, or a continuum
_FEWEST_AT_A_SIZE = 5  # trials for each observer, which is also the fewest that give an SD
_N_BINS = 4


class Sizes(NamedTuple):
    of_trial: Floats  # each trial's designed size, or the mean of its bin
    ranges: dict[float, tuple[float, float]]  # each bin's smallest and largest conflict, if the sizes are continuous

    def ends(self, size: float) -> tuple[float, float]:
        """Give the smallest and the largest conflict that a size stands for."""
        return self.ranges.get(size, (size, size))


def designed_sizes(conflict: Floats, span: float, n_observers: int) -> Sizes:
    """Find the designed size of each combined trial's `conflict`. `span` is the range of the stimuli."""
    if np.unique(conflict).size <= _MOST_SIZES:
        return Sizes(conflict, {})

    # A few exact zeros in a continuum are chance. Many are the congruent trials, which keep the size zero.
    fewest_congruent = max(_FEWEST_AT_A_SIZE * n_observers, conflict.size / 50)
    has_congruent_trials = bool(np.sum(conflict == 0) >= fewest_congruent)
    if has_congruent_trials:
        is_grouped = conflict > 0
    else:
        is_grouped = np.ones(conflict.size, bool)

    values = conflict[is_grouped]
    edges = _cluster_edges(np.sort(values), span)
    is_continuous = edges is None
    if edges is None:
        edges = np.quantile(values, np.arange(1, _N_BINS) / _N_BINS)
    group = np.where(is_grouped, np.searchsorted(edges, conflict), -1)

    of_trial = np.zeros(conflict.size)
    ranges = {}
    for index in np.unique(group[is_grouped]):
        ordered = np.sort(conflict[group == index])
        if is_continuous:
            size = float(f"{ordered.mean():.6g}")
            ranges[size] = float(ordered[0]), float(ordered[-1])
        else:
            size = _size_of_cluster(ordered, may_be_congruent=not has_congruent_trials)
        of_trial[group == index] = size
    return Sizes(of_trial, ranges)


def _size_of_cluster(ordered: Floats, *, may_be_congruent: bool) -> float:
    """Give the round number about which a cluster of conflicts, in ascending order, was jittered."""
    width = ordered[-1] - ordered[0]
    if width == 0:
        return ordered[0]
    if may_be_congruent and ordered[0] < width / 10:  # the cluster reaches down to no conflict
        return 0.0
    median = float(np.median(ordered))
    # Round to the width's first digit, but keep at least two significant digits.
    decimals = max(_place_of_first_digit(width), _place_of_first_digit(median) + 1)
    return round(median, decimals)


def _place_of_first_digit(x: float) -> int:
    """Count decimal places as `round` does: 2 for 0.03, and −1 for 30."""
    return -int(np.floor(np.log10(x)))


def _cluster_edges(ordered: Floats, span: float) -> Floats | None:
    """Give a point in each gap between clusters of the `ordered` values, or None if they are a continuum."""
    gaps = np.diff(ordered)
    widest_first = np.argsort(-gaps, kind="stable")[: _MOST_SIZES + 1]
    fewest_in_cluster = max(_FEWEST_AT_A_SIZE, ordered.size / 200)

    # Cut at as many gaps as stand out, both from the next widest gap and from the widths of the clusters.
    for n_cuts in range(len(widest_first) - 1, 0, -1):
        cuts = np.sort(widest_first[:n_cuts]) + 1
        clusters = np.split(ordered, cuts)
        narrowest_cut = gaps[widest_first[n_cuts - 1]]
        widest_uncut = gaps[widest_first[n_cuts]]
        stands_out = narrowest_cut > 3 * widest_uncut and 4 * narrowest_cut > max(map(np.ptp, clusters))
        if stands_out and min(map(len, clusters)) >= fewest_in_cluster:
            return (ordered[cuts] + ordered[cuts - 1]) / 2

    low, median, high = np.quantile(ordered, [0.05, 0.5, 0.95])
    is_one_cluster = high - low < max(median / 2, span / 40)
    return np.empty(0) if is_one_cluster else None
