"""One curve's trials, in the units in which it is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.counts import FAR, Counts

_BLANK = 1000.0  # spans from the middle, where any curve is at its asymptote
FALLING = -2.58  # in standard errors: a flat curve, which is only flagged, falls below this one time in 200


@dataclass(frozen=True)
class CurveData:
    """One curve's trials.

    `cells` has three rows: the stimuli, in spans from their middle, then the trials and the successes. With
    overdispersion, a level has a cell for each of its blocks.
    """

    counts: Counts  # on the curve's axis
    cells: Floats
    ends: Floats  # of the span, on the curve's axis. It leaves out far catch trials
    step: float  # the median gap between levels, in spans

    @classmethod
    def of(cls, levels: Floats, trials: Floats, successes: Floats) -> Self:
        """Take each cell's level on the curve's axis, and its counts. Refuse data that cannot be fitted.

        On a log axis, blank trials have an infinite level. They measure the asymptote there.
        """
        if np.isnan(levels).any():
            raise UnusableError("a negative stimulus has no place on a log axis; remove those trials")
        counts = Counts.of(levels, trials, successes)
        finite_levels = counts.levels[np.isfinite(counts.levels)]
        if finite_levels.size < 2:
            raise UnusableError("only one stimulus level" if levels.size else "no trials")
        if counts.trend(on_ranks=True) < FALLING:
            raise UnusableError("the responses run the wrong way; check `positive` and the stimulus's sign")

        ends = _ends_of_span(finite_levels)
        cells = np.array([in_spans(levels, ends), trials, successes])
        gaps = np.sort(np.diff(finite_levels))
        median_gap = gaps[(gaps.size - 1) // 2]
        return cls(counts, cells, ends, step=max(median_gap / np.ptp(ends), 1e-9))

    def likeliest_step(self) -> float:
        """Give the stimulus, in spans, that best divides cells with few successes from cells with many."""
        x, trials, successes = self.cells
        expected_if_flat = trials * (successes.sum() / trials.sum())
        shortfall_so_far = np.cumsum(expected_if_flat - successes)[:-1]
        last_below = np.argmax(shortfall_so_far)
        below, above = np.clip(x[last_below : last_below + 2], -1, 1)  # either may be a far catch trial
        return float(below + above) / 2


def in_spans(levels: Floats, ends: Floats) -> Floats:
    """Give the levels' distances from the middle of the span between the `ends`."""
    low, high = ends
    return np.nan_to_num((levels - low) / (high - low) - 0.5, posinf=_BLANK, neginf=-_BLANK)


def _ends_of_span(levels: Floats) -> Floats:
    """Give the lowest and highest of the sorted levels, leaving out any that lie far beyond the others.

    Such a level is a catch trial or a typing slip, and should not set the priors.
    """
    first, last = 0, levels.size - 1
    while last - first >= 4:
        inner_span = levels[last - 1] - levels[first + 1]
        is_first_far = levels[first + 1] - levels[first] > FAR * inner_span
        is_last_far = levels[last] - levels[last - 1] > FAR * inner_span
        if not (is_first_far or is_last_far):
            break
        if is_first_far:
            first += 1
        if is_last_far:
            last -= 1
    return levels[[first, last]]
