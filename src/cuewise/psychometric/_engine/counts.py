"""One condition's choices, counted at each stimulus."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from cuewise._analysis.tables import Row
from cuewise._core.errors import UnusableError
from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Floats, Ints

MIN_TRIALS = 10
MIN_TREND = 1.96  # in standard errors
_MAX_LEVELS_SHOWN, _N_BINS = 25, 10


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

    def require_enough(self) -> None:
        if (n := self.trials.sum()) < MIN_TRIALS:
            raise UnusableError(f"too few trials ({n:.0f}, and {MIN_TRIALS} are needed)")

    def require_rising(self) -> None:
        """Refuse data that hold no curve. The test is for trend, which stays valid when the data are separated."""
        self.require_enough()
        if self.levels.size < 2:
            raise UnusableError("only one stimulus level")
        if self.successes.sum() in (0, self.trials.sum()):
            raise UnusableError("flat: the same response on every trial")
        trend = self.trend()
        # One lapse on a far catch trial can hide the trend in the levels, but not in their ranks.
        if trend < MIN_TREND and (on_ranks := self.trend(on_ranks=True)) > 2 * MIN_TREND:
            trend = on_ranks
        if trend < -MIN_TREND:
            raise UnusableError(
                "reversed: choices fall as the stimulus rises; check `positive` and the stimulus's sign"
            )
        if trend < MIN_TREND:
            raise UnusableError("flat: choices do not clearly follow the stimulus")

    def trend(self, *, on_ranks: bool = False) -> float:
        """Give the Cochran–Armitage statistic, in standard errors."""
        scores = np.searchsorted(self.levels, self.levels).astype(float) if on_ranks else self.levels
        rate, centred = self.successes.sum() / self.trials.sum(), scores - scores @ self.trials / self.trials.sum()
        variance = rate * (1 - rate) * (centred**2 @ self.trials)
        return float(centred @ self.successes / np.sqrt(variance)) if variance else 0.0

    @property
    def separated(self) -> bool:
        """Whether a step would fit every trial."""
        last_failure = self.levels[self.successes < self.trials].max(initial=-np.inf)
        return bool(last_failure <= self.levels[self.successes > 0].min(initial=np.inf))

    def first_guess(self, lapse: float) -> tuple[float, float]:
        """Guess the PSE from the best step, and the SD from a ladder of widths.

        A fit that started flat could stall on catch trials that lie far outside the curve.
        """
        failures = self.trials - self.successes
        step = np.argmax(np.cumsum(failures - self.successes)[:-1])
        below, above = self.levels[step : step + 2]
        pse, gap = (below + above) / 2, above - below
        return pse, self.likeliest_width(pse, gap, self.levels[-1] - self.levels[0], lapse)

    def likeliest_width(self, pse: float, least: float, most: float, lapse: float) -> float:
        widths = least * 2.0 ** np.arange(np.log2(most / least) + 1)
        z = (self.levels - pse) / widths[:, None]
        log_p, log_q = np.log(EVEN_ODDS.probability(ndtr([z, -z]), lapse) + 1e-300)
        return float(widths[np.argmax(log_p @ self.successes + log_q @ (self.trials - self.successes))])

    def bins(self) -> Ints:
        """Give the first level of each bin. A staircase's many levels are pooled into bins of about equal size."""
        if self.levels.size <= _MAX_LEVELS_SHOWN:
            return np.arange(self.levels.size)
        before = np.cumsum(self.trials) - self.trials
        return np.unique(before * _N_BINS // self.trials.sum(), return_index=True)[1]

    def binned(self) -> Floats:
        """Give each bin's trials, successes and summed stimuli."""
        return np.add.reduceat([self.trials, self.successes, self.levels * self.trials], self.bins(), axis=1)

    def proportions(self, log: bool = False) -> list[Row]:
        """Give a row for each bin. With `log`, the levels are the stimuli's logarithms."""
        n, k, summed = self.binned()
        stimuli = np.exp(summed / n) if log else summed / n
        return [{"stimulus": x, "n": int(size), "proportion": p} for x, size, p in zip(stimuli, n, k / n, strict=True)]
