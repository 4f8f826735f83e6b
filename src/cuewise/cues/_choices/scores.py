"""Two-alternative trials that are scored as correct or not, and probability summation as a rival to combination.

The curve is the signed one with its PSE fixed at 0, and the stimulus is the size of the difference.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from cuewise._analysis.tables import Row
from cuewise._core.errors import Option, OptionError, UnusableError, warn
from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Floats, Ints
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._verdicts.inference import monte_carlo_test
from cuewise.psychometric._engine.counts import MIN_TREND, Counts
from cuewise.psychometric._engine.peak import Probits

_MANY = 1e6  # times the trials, so that the penalty leaves a fit to expected counts alone
_NUDGE = 0.05  # of a log reliability


@dataclass(frozen=True)
class Scores(Counts):
    """Correct responses at each size of difference. One size is enough, since the curve starts at chance."""

    def require_rising(self) -> None:
        self.require_enough()
        if not self.levels.any():
            raise UnusableError("the stimulus is zero on every trial")
        ranks = np.arange(self.levels.size) + (self.levels[0] > 0)
        above_chance = ranks @ (2 * self.successes - self.trials) / np.sqrt(ranks**2 @ self.trials)
        if above_chance < -MIN_TREND:
            raise UnusableError("reversed: performance is below chance; check `positive`")
        if above_chance < MIN_TREND:
            raise UnusableError("flat: performance is not clearly above chance")

    @property
    def separated(self) -> bool:
        return bool(np.all((self.successes == self.trials) | (self.levels == 0)))

    def first_guess(self, lapse: float) -> tuple[float, float]:
        least = self.levels[self.levels > 0].min()
        return 0.0, self.likeliest_width(0.0, least / 2, 8 * self.levels[-1], lapse)


def fold(trials: CueTrials, successes: Floats) -> None:
    """Drop the stimulus's sign, once it is clear that nothing else depends on it."""
    scored, x = Option("guess", 0.5), trials.place[:, 0]
    if trials.conflict.any() or trials.bias_group[trials.kept].any():
        cause = " the PSE is fixed at 0, so neither conflicts nor constant errors can be measured. "
        raise OptionError("With ", scored, cause, "Use the choices themselves and a signed stimulus.")
    sides = np.array([trials.kept & (x < 0), trials.kept & (x > 0)])
    n, correct = sides @ trials.counts, sides @ np.nan_to_num(successes)
    if n[0] and not n[1]:
        raise OptionError("With ", scored, " the stimulus is a difference in linear units, but none is above 0.")
    if n.all():
        rate, (below, above) = correct.sum() / n.sum(), correct / n
        if abs(above - below) > max(0.1, 4 * np.sqrt(rate * (1 - rate) * np.sum(1 / n))):
            found = f"{below:.0%} of responses to negative stimuli are correct, and {above:.0%} to positive ones. "
            warn(found, scored, " uses only the stimulus's size, so it needs scores, linear units and no bias.")
    trials.place = np.abs(trials.place)


def summed_probability(z: Floats, lapse: float) -> Floats:
    """Give the chance of a correct response if either cue alone may detect the stimulus. `z` is [cue, stimulus]."""
    missed = np.prod(2 * ndtr(-np.abs(z)), axis=0)
    return EVEN_ODDS.probability(1 - missed / 2, lapse)


def summation_test(
    measurement: Measurement, combined: int, cues: Ints, counts: Counts, lapse: float, intervals: int, alpha: float
) -> Row:
    """Set a combination's reliability against what probability summation would show at the same stimuli."""
    singles = measurement.reliability[cues]
    unit = np.sqrt(singles.sum() / intervals)
    nudged = singles * np.exp(_NUDGE * np.eye(cues.size + 1, cues.size, k=-1))
    expected = [summed_probability(np.outer(np.sqrt(one / intervals), counts.levels), lapse) for one in nudged]
    design = np.column_stack([np.zeros(counts.levels.size), counts.levels * unit])
    model = Probits.single(design, _MANY * counts.trials, lapse)
    logs = np.log(singles.sum() * model.fit(model.trials * np.array(expected), np.array([0.0, 1.0]))[0][:, 1] ** 2)
    predicted, gradient = np.exp(logs[0]), (logs[1:] - logs[0]) / _NUDGE

    truth = measurement.reliability.copy()
    truth[combined] = predicted
    errors = np.log(measurement.simulate(truth) / truth[:, None])
    null, observed = errors[combined] - gradient @ errors[cues], np.log(measurement.reliability[combined] / predicted)
    return {
        "summation_sigma": predicted**-0.5,
        "summation_ratio": 100 * np.exp(observed),
        "summation_p_value": monte_carlo_test(observed, null, "both", alpha).p_value,
        "log_over_summation": observed - null.mean(),
    }
