"""One condition's choices, counted at each stimulus, with the checks and first guesses that a fit needs."""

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
_MOST_UNBINNED_LEVELS = 25
_N_BINS = 10
FAR = 10  # the gap beyond which an outermost level is a catch trial, in spans of the inner levels


@dataclass(frozen=True)
class Counts:
    """One condition's trials and "yes" responses at each stimulus level, in ascending order.

    The point of subjective equality (PSE) may differ between trials. `shifts` then holds the regressors that move it,
    as [row, regressor], and a level is listed once for each row of `shifts` that it was shown with.
    """

    levels: Floats
    trials: Floats
    successes: Floats
    shifts: Floats | None = None

    @classmethod
    def of(cls, levels: Floats, trials: Floats, successes: Floats, shifts: Floats | None = None) -> Self:
        """Add up the rows that have the same level and the same shifts."""
        if shifts is None or not shifts.size:
            unique_levels, cell = np.unique(levels, return_inverse=True)
            return cls(unique_levels, _totals(cell, trials), _totals(cell, successes))

        unique_rows, cell = np.unique(np.column_stack([levels, shifts]), axis=0, return_inverse=True)
        levels = unique_rows[:, 0]
        trials = _totals(cell.ravel(), trials)
        successes = _totals(cell.ravel(), successes)
        shifts = _independent_shifts(unique_rows, trials)
        if shifts is None:
            return cls.of(levels, trials, successes)
        return cls(levels, trials, successes, shifts)

    def cell_of(self, levels: Floats, shifts: Floats) -> Ints:
        """Give the place among these counts of each of the rows from which `of` made them."""
        if self.shifts is None:
            return self.levels.searchsorted(levels)
        return np.unique(np.column_stack([levels, shifts]), axis=0, return_inverse=True)[1].ravel()

    def pooled(self) -> Self:
        """Give the counts at each level, ignoring any shifts."""
        if self.shifts is None:
            return self
        return self.of(self.levels, self.trials, self.successes)

    def require_enough(self) -> None:
        n_trials = self.trials.sum()
        if n_trials < MIN_TRIALS:
            raise UnusableError(f"too few trials ({n_trials:.0f}, and {MIN_TRIALS} are needed)")

    def require_rising(self) -> None:
        """Refuse data that hold no curve. The test is for trend, which stays valid when the data are separated."""
        self.require_enough()
        if self.levels.size < 2:
            raise UnusableError("only one stimulus level")
        if self.successes.sum() in (0, self.trials.sum()):
            raise UnusableError("flat: the same response on every trial")

        trend = self.trend()
        if trend >= MIN_TREND:
            return
        # One lapse on a far catch trial can hide the trend in the levels, but not in their ranks.
        if self.trend(on_ranks=True) > 2 * MIN_TREND:
            return
        if trend < -MIN_TREND:
            raise UnusableError(
                "reversed: choices fall as the stimulus rises; check `positive` and the stimulus's sign"
            )
        if trend < MIN_TREND:
            raise UnusableError("flat: choices do not clearly follow the stimulus")

    def trend(self, *, on_ranks: bool = False) -> float:
        """Give the Cochran–Armitage statistic for a rise with the levels, or with their ranks, in standard errors."""
        if on_ranks:
            scores = np.searchsorted(self.levels, self.levels).astype(float)
        else:
            scores = self.levels
        n_trials = self.trials.sum()
        success_rate = self.successes.sum() / n_trials
        centred = scores - scores @ self.trials / n_trials
        variance = success_rate * (1 - success_rate) * (centred**2 @ self.trials)
        if not variance:
            return 0.0
        return float(centred @ self.successes / np.sqrt(variance))

    @property
    def separated(self) -> bool:
        """Whether a step would fit every trial."""
        last_failure = self.levels[self.successes < self.trials].max(initial=-np.inf)
        first_success = self.levels[self.successes > 0].min(initial=np.inf)
        return bool(last_failure <= first_success)

    def first_guess(self, lapse: float) -> tuple[float, float]:
        """Guess the PSE from the step function that fits best, and then the SD.

        A fit that started flat could stall on catch trials that lie far outside the curve.
        """
        failures = self.trials - self.successes
        # Raising a step past a level explains that level's failures, and stops explaining its successes.
        trials_gained = np.cumsum(failures - self.successes)[:-1]
        last_below = np.argmax(trials_gained)
        below, above = self.levels[last_below : last_below + 2]
        pse = (below + above) / 2
        span = self.levels[-1] - self.levels[0]
        return pse, self.likeliest_width(pse, above - below, span, lapse)

    def likeliest_width(self, pse: float, least: float, most: float, lapse: float) -> float:
        """Give the likeliest SD of a cumulative Gaussian, among those that double from `least` to reach `most`."""
        widths = least * 2.0 ** np.arange(np.log2(most / least) + 1)
        z = (self.levels - pse) / widths[:, None]  # [width, level]
        log_p_success, log_p_failure = np.log(EVEN_ODDS.probability(ndtr([z, -z]), lapse) + 1e-300)
        log_likelihood = log_p_success @ self.successes + log_p_failure @ (self.trials - self.successes)
        return float(widths[np.argmax(log_likelihood)])

    def bins(self) -> Ints:
        """Give the index of each bin's first level.

        A few levels have a bin each. A staircase's many levels are pooled into bins with about equal numbers of trials,
        but far catch trials stay apart.
        """
        if self.levels.size <= _MOST_UNBINNED_LEVELS:
            return np.arange(self.levels.size)
        trials_before = np.cumsum(self.trials) - self.trials
        bin_of_level = trials_before * _N_BINS // self.trials.sum()
        _, first_levels = np.unique(bin_of_level, return_index=True)
        is_after_gap = np.diff(self.levels) > FAR * (self.levels[-2] - self.levels[1])
        return np.union1d(first_levels, np.flatnonzero(is_after_gap) + 1)

    def binned(self) -> Floats:
        """Give three rows: each bin's trials, its successes, and the sum of its trials' stimuli."""
        by_level = [self.trials, self.successes, self.levels * self.trials]
        return np.add.reduceat(by_level, self.bins(), axis=1)

    def proportions(self, log: bool = False) -> list[Row]:
        """Give a row for each bin. With `log`, the levels are the stimuli's logarithms."""
        trials, successes, stimulus_sums = self.binned()
        mean_levels = stimulus_sums / trials
        stimuli = np.exp(mean_levels) if log else mean_levels
        return [
            {"stimulus": stimulus, "n": int(n), "proportion": proportion}
            for stimulus, n, proportion in zip(stimuli, trials, successes / trials, strict=True)
        ]


def _totals(cell: Ints, counts: Floats) -> Floats:
    return np.bincount(cell, counts).astype(float)


def _independent_shifts(rows: Floats, trials: Floats) -> Floats | None:
    """Give the shifts that the level and the earlier shifts do not explain, or None if there are none.

    `rows` has the level in its first column, and the shifts in the rest. They come back centred, so that the curve's
    own PSE is the mean one.
    """
    centred = rows - trials @ rows / trials.sum()
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    # R's diagonal is what is left of each column after a regression on those before it.
    is_independent = np.abs(np.linalg.qr(centred).R.diagonal()) > 1e-6
    level_varies = is_independent[0]
    shift_columns = np.flatnonzero(is_independent)[1:]
    if not level_varies or not shift_columns.size:
        return None
    return centred[:, shift_columns]
