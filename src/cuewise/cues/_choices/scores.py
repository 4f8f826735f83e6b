"""Two-alternative trials that are scored as correct or not, and probability summation as a rival to combination.

The curve for scores is the signed one with its PSE fixed at 0, and the stimulus is the size of the difference. Under
probability summation the cues are not combined at all: the observer is right if either of them detects the stimulus.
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

_TRIAL_MULTIPLIER = 1e6  # so that the fit's penalty has no effect on a fit to expected counts
_LOG_STEP = 0.05  # of a reliability, for finite differences


@dataclass(frozen=True)
class Scores(Counts):
    """Correct responses at each size of difference. One size is enough, since the curve starts at chance."""

    def require_rising(self) -> None:
        """Refuse scores that are not clearly above chance."""
        self.require_enough()
        if not self.levels.any():
            raise UnusableError("the stimulus is zero on every trial")

        # Each level counts by its rank, and a stimulus of zero does not count at all.
        first_rank = 1 if self.levels[0] > 0 else 0
        ranks = first_rank + np.arange(self.levels.size)
        right_less_wrong = 2 * self.successes - self.trials  # at chance, its mean is 0 and its variance is the trials
        z_above_chance = ranks @ right_less_wrong / np.sqrt(ranks**2 @ self.trials)
        if z_above_chance < -MIN_TREND:
            raise UnusableError("reversed: performance is below chance; check `positive`")
        if z_above_chance < MIN_TREND:
            raise UnusableError("flat: performance is not clearly above chance")

    @property
    def separated(self) -> bool:
        """Whether every response to a stimulus above zero was correct."""
        return bool(np.all((self.successes == self.trials) | (self.levels == 0)))

    def first_guess(self, lapse: float) -> tuple[float, float]:
        """Give the PSE, which is 0, and a guess at the SD."""
        smallest = self.levels[self.levels > 0].min()
        largest = self.levels[-1]
        return 0.0, self.likeliest_width(0.0, smallest / 2, 8 * largest, lapse)


def drop_stimulus_sign(trials: CueTrials, successes: Floats) -> None:
    """Replace each stimulus in `trials` by its size, once it is clear that nothing else depends on its sign."""
    option = Option("guess", 0.5)
    if trials.conflict.any() or trials.bias_group[trials.kept].any():
        raise OptionError(
            "With ",
            option,
            " the PSE is fixed at 0, so neither conflicts nor constant errors can be measured. ",
            "Use the choices themselves and a signed stimulus.",
        )

    stimulus = trials.place[:, 0]
    on_side = np.array([trials.kept & (stimulus < 0), trials.kept & (stimulus > 0)])  # [negative or positive, row]
    n_trials = on_side @ trials.counts
    n_correct = on_side @ np.nan_to_num(successes)
    n_negative, n_positive = n_trials
    if n_negative and not n_positive:
        raise OptionError("With ", option, " the stimulus is a difference in linear units, but none is above 0.")

    if n_negative and n_positive:
        negative_rate, positive_rate = n_correct / n_trials
        pooled_rate = n_correct.sum() / n_trials.sum()
        standard_error = np.sqrt(pooled_rate * (1 - pooled_rate) * np.sum(1 / n_trials))  # of the rates' difference
        if abs(positive_rate - negative_rate) > max(0.1, 4 * standard_error):
            warn(
                f"{negative_rate:.0%} of responses to negative stimuli are correct, "
                f"and {positive_rate:.0%} to positive ones. ",
                option,
                " uses only the stimulus's size, so it needs scores, linear units and no bias.",
            )
    trials.place = np.abs(trials.place)


def summed_probability(z: Floats, lapse: float) -> Floats:
    """Give the chance of a correct response to each stimulus, if any one cue alone may detect it.

    `z` is the stimulus over the SD of each cue's curve, as [cue, stimulus].
    """
    # A cue that misses leaves a guess, which is wrong half of the time. So it misses twice as often as it errs.
    all_miss = np.prod(2 * ndtr(-np.abs(z)), axis=0)
    return EVEN_ODDS.probability(1 - all_miss / 2, lapse)


def summation_test(
    measurement: Measurement, combined: int, cues: Ints, counts: Counts, lapse: float, intervals: int, alpha: float
) -> Row:
    """Test a combination's reliability against what probability summation would show at the stimuli in `counts`.

    Give the test's columns of the table of combinations.
    """
    predicted, gradient = _summation_prediction(measurement.reliability[cues], counts, lapse, intervals)
    observed = np.log(measurement.reliability[combined] / predicted)

    # The prediction errs as the single cues' estimates do, and the gradient carries their errors over to it.
    truth = measurement.reliability.copy()
    truth[combined] = predicted
    log_errors = np.log(measurement.simulate(truth) / truth[:, None])  # [condition, simulation]
    null = log_errors[combined] - gradient @ log_errors[cues]
    return {
        "summation_sigma": predicted**-0.5,
        "summation_ratio": 100 * np.exp(observed),
        "summation_p_value": monte_carlo_test(observed, null, "both", alpha).p_value,
        "log_over_summation": observed - null.mean(),
    }


def _summation_prediction(singles: Floats, counts: Counts, lapse: float, intervals: int) -> tuple[float, Floats]:
    """Give the reliability of a curve that is fitted to the scores that probability summation predicts.

    `singles` are the cues' reliabilities. The second result is the gradient of the prediction's log by their logs.
    """
    # The first variant has the cues as they were measured. Each of the others steps one cue up.
    n_cues = singles.size
    variants = singles * np.exp(_LOG_STEP * np.eye(n_cues + 1, n_cues, k=-1))  # [variant, cue]
    probabilities = []
    for reliabilities in variants:
        z = np.outer(np.sqrt(reliabilities / intervals), counts.levels)
        probabilities.append(summed_probability(z, lapse))

    # The stimuli are scaled so that the optimal observer's slope is 1, which is where each fit starts.
    optimum = singles.sum()
    scaled_levels = counts.levels * np.sqrt(optimum / intervals)
    design = np.column_stack([np.zeros(counts.levels.size), scaled_levels])  # with no intercept
    model = Probits.single(design, _TRIAL_MULTIPLIER * counts.trials, lapse)
    parameters, _ = model.fit(model.trials * np.array(probabilities), np.array([0.0, 1.0]))
    slopes = parameters[:, 1]

    log_predictions = np.log(optimum * slopes**2)
    gradient = (log_predictions[1:] - log_predictions[0]) / _LOG_STEP
    return np.exp(log_predictions[0]), gradient
