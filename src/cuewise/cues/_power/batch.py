"""Many simulated experiments at once, for Gaussian settings (adjustment responses) of one target on a line.

The tests are those of `ObserverTests`, on whole arrays. Each compares a combined reliability with a reference: the sum
of the cues' reliabilities, the best cue's, or the worst cue's. Its null distribution comes from simulated "errors",
which are ratios of an estimated reliability to the true one.

In this task those errors do not depend on the truth, so one simulation of them can serve many observers. Sharing it
within an experiment would correlate the observers, and so change the group's test. So it is shared across experiments:
the first observers of all the experiments have one null, the second observers another, and so on. That is why an axis
of experiments becomes the axis of observers inside `SharedNull`.

A "switching" observer uses one cue on each trial, at random. "Wild" settings are outliers far enough out to be set
aside altogether, before the usual trimming of the tails.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtr

from cuewise._core import seeding
from cuewise._core.chunks import chunks
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import wild
from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.design import Design
from cuewise.cues._power.population import Mixture, Population, draw_estimates
from cuewise.cues._power.study import TALLIES, ChoicesTask, SettingsTask
from cuewise.cues._verdicts.inference import TAILS, Protocol, tail_rank, verdict_from

EXPERIMENTS_PER_JOB = 250  # how many the caller hands to one call of `run_experiments`

# The experiments of one observer that share a null. They are few, because the null's own error moves a single
# observer's critical values. In a group's test that error is 1 / n_simulations of the variance, so all share.
_SHARING_IF_ALONE = 5
_FEWEST_TRIALS = 20  # with fewer, even Gaussian settings are sometimes set aside as wild
_MOST_UNEQUAL = 1.5  # the ratio of a switching observer's SDs, past which the worse cue's settings may be wild

# The share of a test's level that lies in its lower tail, and in its upper.
_SHARES_OF_LEVEL = {"both": (0.5, 0.5), "lower": (1, 0), "upper": (0, 1)}


def suits(task: SettingsTask | ChoicesTask, n_trials: int) -> bool:
    """Say whether a task's experiments can be run in batches."""
    if not isinstance(task, SettingsTask):
        return False
    return task.dimensions == 1 and task.noise == "gaussian" and not any(task.conflicts) and n_trials >= _FEWEST_TRIALS


def run_experiments(
    population: Population,
    task: SettingsTask,
    protocol: Protocol,
    n_trials: int,
    group_sizes: list[int],
    n_experiments: int,
    seed: np.random.SeedSequence,
) -> Ints:
    """Count `TALLIES` as [group size, tally], as `study.run_experiments` does. The group sizes are in rising order."""
    rng = seeding.generator(seed)
    design = population.design

    def new_observers() -> Floats:
        """Measure one more observer in each experiment, as [condition, experiment]."""
        return _reliabilities(population, task.trimming, n_trials, n_experiments, rng)

    def new_errors() -> Floats:
        """Simulate one more null, as [condition, simulation]."""
        return task.measure(population, n_trials, protocol, rng).simulated_ratios

    tallies = []
    with single_threaded_blas():
        first_observers = new_observers()
        if group_sizes[0] == 1:
            rejections = []
            for start in range(0, n_experiments, _SHARING_IF_ALONE):
                sharing = first_observers[:, start : start + _SHARING_IF_ALONE]
                rejections.append(SharedNull(design, sharing, new_errors()).tails(protocol.alpha))
            tallies.append(_tally(np.concatenate(rejections, axis=2)))

        if group_sizes[-1] > 1:
            by_observer = [_excesses(design, first_observers, new_errors())]
            for _ in range(group_sizes[-1] - 1):
                by_observer.append(_excesses(design, new_observers(), new_errors()))
            excesses = np.array(by_observer)  # [observer, test, experiment]
            del by_observer
            for size in group_sizes:
                if size > 1:
                    tallies.append(_tally(group_tails(excesses[:size], protocol.alpha)))
    return np.array(tallies)


def _reliabilities(
    population: Population, trimming: Trimming, n_trials: int, n_observers: int, rng: np.random.Generator
) -> Floats:
    """Draw new observers and measure their reliabilities, as [condition, observer]."""
    n_distinct = n_observers if population.spread else 1  # without a spread, every observer has the same true SDs
    observers = [population.draw(rng) for _ in range(n_distinct)]
    stream = seeding.stream(rng)  # the compiled simulation has a generator of its own
    variances = []
    for mixtures in zip(*observers, strict=True):  # those of one condition
        if mixtures[0].switches:
            n_each = n_observers // n_distinct
            by_mixture = [_variances_if_switching(mixture, trimming, n_trials, n_each, rng) for mixture in mixtures]
            variances.append(np.concatenate(by_mixture))
        else:
            sds = np.array([mixture.sd[0] for mixture in mixtures])
            measured_over_true = trimming.simulated(n_trials, n_observers, stream)  # ratios of variances
            variances.append(sds**2 * measured_over_true)
    return 1 / np.array(variances)


def _variances_if_switching(
    mixture: Mixture, trimming: Trimming, n_trials: int, n_observers: int, rng: np.random.Generator
) -> Floats:
    """Measure each observer's variance from their own settings, since those of a mixture are not Gaussian."""
    may_be_wild = trimming.sets_wild_aside and mixture.sd.max() > _MOST_UNEQUAL * mixture.sd.min()
    variances = []
    for part in chunks(n_observers, n_trials, at_least=1):
        n_settings = (part.stop - part.start) * n_trials
        noise = rng.standard_normal((n_settings, 1))
        for settings in draw_estimates([mixture], None, noise, rng).reshape(-1, n_trials):
            kept = settings[~wild(settings)] if may_be_wild else settings
            variance, _ = trimming.variance(kept)
            variances.append(variance)
    return np.array(variances)


def _excesses(design: Design, observed: Floats, errors: Floats) -> Floats:
    """Give `SharedNull.excesses`, taking few enough observers at a time to bound the memory."""
    n_observers, n_simulations = observed.shape[1], errors.shape[1]
    entries_per_observer = 2 * n_simulations  # each simulation is held for each cue, and there are usually two
    parts = chunks(n_observers, entries_per_observer, at_least=1)
    return np.hstack([SharedNull(design, observed[:, part], errors).excesses() for part in parts])


class SharedNull:
    """Tests observers' reliabilities, [condition, observer], against one null's errors, [condition, simulation].

    A test's statistic is the log ratio of a combined reliability to its reference, averaged over the combinations.
    Results have the tests of `TAILS` along their first axis. Their references are the optimum, the best cue and the
    worst cue, in that order.
    """

    def __init__(self, design: Design, observed: Floats, errors: Floats) -> None:
        self._design = design
        self._observed = observed
        self._errors = errors.astype(np.float32)  # whose rounding is far below the simulations' own error
        self._log_errors = np.log(self._errors)

    def excesses(self) -> Floats:
        """Give how far each statistic lies above the mean of its null, as [test, observer]."""
        return self._over_combinations(self._statistics) - self._over_combinations(self._null_means)

    def tails(self, alpha: float) -> Bools:
        """Say whether each observer's test rejects from below, and from above, as [test, side, observer]."""
        statistics = self._over_combinations(self._statistics)[..., None]
        nulls = self._over_combinations(self._null_statistics)  # [test, observer, simulation]
        n_as_low = (nulls <= statistics).sum(axis=2)
        n_as_high = (nulls >= statistics).sum(axis=2)
        n_as_extreme = np.stack([n_as_low, n_as_high], axis=1)
        critical_ranks = [tail_rank(level, nulls.shape[2]) for level in _levels_by_side(alpha).ravel()]
        # The statistic is beyond the k-th most extreme simulation exactly when fewer than k are as extreme as it.
        return n_as_extreme < np.reshape(critical_ranks, (-1, 2, 1))

    def _over_combinations(self, of_combination: Callable[[int, Ints], list[Floats]]) -> Floats:
        """Average what a method gives for each combined condition and its cues."""
        combinations = zip(self._design.combined, self._design.cues, strict=True)
        return np.mean([of_combination(combined, cues) for combined, cues in combinations], axis=0)

    def _statistics(self, combined: int, cues: Ints) -> list[Floats]:
        """Give each test's statistic in one combination, as [observer]."""
        alone = self._observed[cues]
        references = alone.sum(axis=0), alone.max(axis=0), alone.min(axis=0)
        return [np.log(self._observed[combined] / reference) for reference in references]

    def _null_statistics(self, combined: int, cues: Ints) -> list[Floats]:
        """Give what each statistic would be from errors of measurement alone, as [observer, simulation]."""
        best, worst = self._best_and_worst(cues)
        references = self._log_errors_of_optimum(cues), self._log_errors[best], self._log_errors[worst]
        return [self._log_errors[combined] - reference for reference in references]

    def _null_means(self, combined: int, cues: Ints) -> list[Floats]:
        """Give the mean of each null, as [observer], with the bias of picking the best or the worst cue included."""
        mean_log_errors = self._log_errors.mean(axis=1)
        best, worst = self._best_and_worst(cues)
        bias_of_best, bias_of_worst = self._biases_of_picking(cues, mean_log_errors)
        references = (
            self._log_errors_of_optimum(cues).mean(axis=1),
            mean_log_errors[best] + bias_of_best,
            mean_log_errors[worst] + bias_of_worst,
        )
        return [mean_log_errors[combined] - reference for reference in references]

    def _biases_of_picking(self, cues: Ints, mean_log_errors: Floats) -> Floats:
        """Estimate how far picking the best, and the worst, of noisy log reliabilities moves the one picked.

        Simulating from the estimates overstates this bias when the cues differ, and a second round of noise measures
        that excess. The result is [best or worst, observer], and the method is that of `ObserverTests`.
        """
        # Only ratios matter, and these are small enough for single precision in any units.
        log_reliabilities = np.log(self._observed[cues] / self._observed[cues[0]]).astype(np.float32)
        noise = self._log_errors[cues] - mean_log_errors[cues, None]
        noise_twice = noise + noise[:, ::-1]  # in reverse order, the simulations are an independent second draw
        without_noise = np.array([log_reliabilities.max(axis=0), log_reliabilities.min(axis=0)])
        after_one = _mean_extremes(log_reliabilities, noise)
        after_two = _mean_extremes(log_reliabilities, noise_twice)
        first_bias = after_one - without_noise
        second_bias = after_two - after_one
        # The first bias is as far from the true one as the second is from the first.
        return 2 * first_bias - second_bias

    def _log_errors_of_optimum(self, cues: Ints) -> Floats:
        """Give the log error of the cues' summed reliability, as [observer, simulation]."""
        alone = self._observed[cues]
        shares = (alone / alone.sum(axis=0)).astype(np.float32)
        return np.log(shares.T @ self._errors[cues])

    def _best_and_worst(self, cues: Ints) -> tuple[Ints, Ints]:
        """Give the condition of each observer's most reliable cue, and of their least."""
        alone = self._observed[cues]
        return cues[alone.argmax(axis=0)], cues[alone.argmin(axis=0)]


def _mean_extremes(values: Floats, noise: Floats) -> Floats:
    """Add `noise`, [cue, simulation], to `values`, [cue, observer], and average the greatest cue's and the least's.

    The result is [greatest or least, observer].
    """
    noisy = values[:, :, None] + noise[:, None]
    n_simulations = noise.shape[1]
    equal_weights = np.full(n_simulations, 1 / n_simulations, np.float32)  # a product is faster than `mean`
    return np.array([noisy.max(axis=0) @ equal_weights, noisy.min(axis=0) @ equal_weights])


def _levels_by_side(alpha: float) -> Floats:
    """Give each test's level in its lower tail and in its upper, as [test, side]."""
    return alpha * np.array([_SHARES_OF_LEVEL[tail] for tail in TAILS.values()])


def group_tails(excesses: Floats, alpha: float) -> Bools:
    """Run the t tests of `group_tests` on [observer, test, experiment]. Give rejections as [test, side, experiment]."""
    n_observers = len(excesses)
    standard_error = excesses.std(axis=0, ddof=1) / np.sqrt(n_observers)
    t = excesses.mean(axis=0) / standard_error
    p_by_side = stdtr(n_observers - 1, np.stack([t, -t], axis=1))
    return p_by_side < _levels_by_side(alpha)[..., None]


def _tally(rejections: Bools) -> Ints:
    """Count `TALLIES`, from rejections as [test, side, experiment].

    Each experiment has one verdict. "optimal_rejected" is a further count, which overlaps them.
    """
    of_optimum, of_best_cue, of_worst_cue = rejections
    too_low, too_high = of_optimum.tolist()
    _, has_benefit = of_best_cue.tolist()
    has_interference, _ = of_worst_cue.tolist()
    verdicts = map(verdict_from, too_low, too_high, has_benefit, has_interference)
    tally = np.bincount([TALLIES.index(verdict) for verdict in verdicts], minlength=len(TALLIES))
    tally[TALLIES.index("optimal_rejected")] = of_optimum.any(axis=0).sum()
    return tally
