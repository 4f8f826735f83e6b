"""One curve's trials, on the axis where it is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.counts import Counts

_FAR = 10  # spans of the inner levels
_FALLING = -2.58  # in standard errors: a flat curve, which is only flagged, passes this one time in 200


@dataclass(frozen=True)
class CurveData:
    """One curve's trials, on its axis. `cells` holds stimuli, in spans from the middle, then trials and successes.

    With overdispersion a level has a cell for each of its blocks.
    """

    counts: Counts
    cells: Floats
    ends: Floats  # of the span, which leaves out far catch trials
    step: float  # between levels, in spans

    @classmethod
    def of(cls, levels: Floats, trials: Floats, successes: Floats) -> Self:
        if np.isinf(levels).any():
            raise UnusableError("a stimulus of zero or less has no place on a log axis; remove those trials")
        counts = Counts.of(levels, trials, successes)
        if counts.levels.size < 2:
            raise UnusableError("only one stimulus level" if levels.size else "no trials")
        if counts.trend(on_ranks=True) < _FALLING:
            raise UnusableError("performance falls as the stimulus grows; check `positive` and the stimulus's sign")
        low, high = ends = _ends(counts.levels)
        gaps = np.sort(np.diff(counts.levels))
        cells = np.array([(levels - low) / (high - low) - 0.5, trials, successes])
        return cls(counts, cells, ends, max(gaps[(gaps.size - 1) // 2] / (high - low), 1e-9))

    def likeliest_step(self) -> float:
        """Give the place that best splits the responses into fewer and more than their mean."""
        x, trials, successes = self.cells
        last = np.argmax(np.cumsum(trials * (successes.sum() / trials.sum()) - successes)[:-1])
        return float(x[last] + x[last + 1]) / 2


def _ends(levels: Floats) -> Floats:
    """A level far beyond the others is a catch trial or a typing slip, and does not set the priors."""
    first, last = 0, levels.size - 1
    while last - first >= 4:
        inner = levels[last - 1] - levels[first + 1]
        is_far = np.array([levels[first + 1] - levels[first], levels[last] - levels[last - 1]]) > _FAR * inner
        if not is_far.any():
            break
        first, last = first + is_far[0], last - is_far[1]
    return levels[[first, last]]
