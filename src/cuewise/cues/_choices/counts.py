"""One condition's choices, counted at each stimulus."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Floats, Ints
from cuewise.cues._experiment.design import UnusableError
from cuewise.cues._experiment.trials import indicators

MIN_TRIALS = 10
_MIN_TREND = 1.96  # in standard errors
_MAX_LEVELS_SHOWN, _N_BINS = 25, 10
MOST_PSES = 12  # more different conflicts than this are a jitter, or a continuum


@dataclass(frozen=True)
class Counts:
    """One condition's trials and "yes" responses at each stimulus level, in ascending order.

    Where the PSE differs between trials, a level is listed once for each row of `shifts` that it was shown with.
    """

    levels: Floats
    trials: Floats
    successes: Floats
    shifts: Floats | None = None

    @classmethod
    def of(cls, levels: Floats, trials: Floats, successes: Floats, shifts: Floats | None = None) -> Self:
        """Add up the rows that are alike."""
        if shifts is None or not shifts.size:
            distinct, cell = np.unique(levels, return_inverse=True)
            return cls(distinct, *(np.bincount(cell, x).astype(float) for x in (trials, successes)))
        keys, cell = np.unique(np.column_stack([levels, shifts]), axis=0, return_inverse=True)
        trials, successes = (np.bincount(cell.ravel(), x).astype(float) for x in (trials, successes))
        # Centred, so that the curve's own PSE is the mean one, and with no column that the others or the level explain.
        centred = keys - trials @ keys / trials.sum()
        centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
        independent = np.abs(np.linalg.qr(centred).R.diagonal()) > 1e-6
        if not independent[0] or not (kept := np.flatnonzero(independent)[1:]).size:
            return cls.of(keys[:, 0], trials, successes)
        return cls(keys[:, 0], trials, successes, centred[:, kept])

    def pooled(self) -> Self:
        return self if self.shifts is None else self.of(self.levels, self.trials, self.successes)

    def require_rising(self) -> None:
        """Refuse data that hold no curve. The test is for trend, which stays valid when the data are separated."""
        n = self.trials.sum()
        if n < MIN_TRIALS:
            raise UnusableError(f"too few trials ({n:.0f}, and {MIN_TRIALS} are needed)")
        if self.levels.size < 2:
            raise UnusableError("only one stimulus level")
        rate = self.successes.sum() / n
        if rate in (0, 1):
            raise UnusableError("flat: the same response on every trial")

        def trend_on(scores: Floats) -> float:
            centred = scores - scores @ self.trials / n
            return float(centred @ self.successes / np.sqrt(rate * (1 - rate) * (centred**2 @ self.trials)))

        if (
            trend := trend_on(self.levels)
        ) < _MIN_TREND:  # one lapse on a far catch trial can do that, but not to ranks
            on_ranks = trend_on(np.searchsorted(self.levels, self.levels).astype(float))
            trend = on_ranks if on_ranks > 2 * _MIN_TREND else trend
        if trend < -_MIN_TREND:
            raise UnusableError(
                "reversed: choices fall as the stimulus rises; check `positive` and the stimulus's sign"
            )
        if trend < _MIN_TREND:
            raise UnusableError("flat: choices do not clearly follow the stimulus")

    @property
    def separated(self) -> bool:
        """Whether a step would fit every trial."""
        return bool(self.levels[self.successes < self.trials].max() <= self.levels[self.successes > 0].min())

    def first_guess(self, lapse: float) -> tuple[float, float]:
        """Guess the PSE from the best step, and the SD from a ladder of widths.

        A fit that started flat could stall on catch trials that lie far outside the curve.
        """
        failures = self.trials - self.successes
        step = np.argmax(np.cumsum(failures - self.successes)[:-1])
        below, above = self.levels[step : step + 2]
        pse, gap = (below + above) / 2, above - below
        widths = gap * 2.0 ** np.arange(np.log2((self.levels[-1] - self.levels[0]) / gap) + 1)
        z = (self.levels - pse) / widths[:, None]
        log_p, log_q = np.log(EVEN_ODDS.probability(ndtr([z, -z]), lapse) + 1e-300)
        return pse, widths[np.argmax(log_p @ self.successes + log_q @ failures)]

    def bins(self) -> Ints:
        """Give the first level of each bin. A staircase's many levels are pooled into bins of about equal size."""
        if self.levels.size <= _MAX_LEVELS_SHOWN:
            return np.arange(self.levels.size)
        before = np.cumsum(self.trials) - self.trials
        return np.unique(before * _N_BINS // self.trials.sum(), return_index=True)[1]


def pse_shifts(offsets: Floats, group: Ints) -> Floats:
    """Give a column for each way in which the PSE may differ between trials: by their cues' offsets, and by group.

    Each signed conflict has its own PSE. Where conflicts do not repeat, the PSE is linear in them.
    """
    columns = [indicators(group)[:, 1:]]
    if offsets.any():
        kinds = np.unique(offsets, axis=0, return_inverse=True)[1].ravel()
        columns.append(indicators(kinds)[:, 1:] if kinds.max() < MOST_PSES else offsets[:, np.ptp(offsets, axis=0) > 0])
    return np.column_stack(columns)
