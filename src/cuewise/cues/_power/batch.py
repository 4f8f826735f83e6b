"""Many simulated experiments at once, for Gaussian settings of one target on a line.

The tests are those of `ObserverTests`, on whole arrays. There the errors of a null observer do not depend on the truth,
so several experiments can share one. Observers of the same experiment never do, and each experiment is therefore
distributed as one that is analysed alone.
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
from cuewise.cues._power.population import Mixture, Population, points
from cuewise.cues._power.study import TALLIES, ChoicesTask, SettingsTask
from cuewise.cues._verdicts.inference import TAILS, Protocol, tail_rank, verdict_from

EXPERIMENTS_PER_JOB = 250
# A null's own error moves a single observer's critical values. In a group's test it is a thousandth of the variance.
_SHARING_IF_ALONE = 5
_FEWEST_TRIALS = 20  # with fewer, even Gaussian settings are sometimes set aside as wild
_MOST_UNEQUAL = 1.5  # the ratio of a switching observer's SDs, past which the worse cue's settings may be too


def suits(task: SettingsTask | ChoicesTask, n_trials: int) -> bool:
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
    """Count what the function of this name in `study.py` does."""
    rng, design, tallies = seeding.generator(seed), population.design, []

    def observers() -> Floats:
        return _reliabilities(population, task.trimming, n_trials, n_experiments, rng)

    def null_errors() -> Floats:
        return task.measure(population, n_trials, protocol.n_simulations, rng).simulated_ratios

    with single_threaded_blas():
        first = observers()
        if group_sizes[0] == 1:
            parts = [slice(start, start + _SHARING_IF_ALONE) for start in range(0, n_experiments, _SHARING_IF_ALONE)]
            tests = [SharedNull(design, first[:, part], null_errors()).tails(protocol.alpha) for part in parts]
            tallies.append(_tally(np.concatenate(tests, axis=2)))
        if group_sizes[-1] > 1:
            everyone = (first if index == 0 else observers() for index in range(group_sizes[-1]))
            excesses = np.array([_excesses(design, observed, null_errors()) for observed in everyone])
            tallies += [_tally(group_tails(excesses[:size], protocol.alpha)) for size in group_sizes if size > 1]
    return np.array(tallies)


def _reliabilities(
    population: Population, trimming: Trimming, n_trials: int, count: int, rng: np.random.Generator
) -> Floats:
    """Measure new observers, as [condition, observer]."""
    observers = [population.draw(rng) for _ in range(count)] if population.spread else [population.draw(rng)]
    stream, variances = seeding.stream(rng), []
    for mixtures in zip(*observers, strict=True):
        if mixtures[0].sd.size == 1:
            sds = np.array([mixture.sd[0] for mixture in mixtures])
            variances.append(sds**2 * trimming.simulated(n_trials, count, stream))
        else:
            each = count // len(mixtures)
            variances.append(np.concatenate([_switching(own, trimming, n_trials, each, rng) for own in mixtures]))
    return 1 / np.array(variances)


def _switching(mixture: Mixture, trimming: Trimming, n_trials: int, count: int, rng: np.random.Generator) -> Floats:
    may_be_wild = trimming.sets_wild_aside and mixture.sd.max() > _MOST_UNEQUAL * mixture.sd.min()
    variances = []
    for part in chunks(count, n_trials, at_least=1):
        noise = rng.standard_normal(((part.stop - part.start) * n_trials, 1))
        for settings in points([mixture], None, noise, rng).reshape(-1, n_trials):
            kept = settings[~wild(settings)] if may_be_wild else settings
            variances.append(trimming.variance(kept)[0])
    return np.array(variances)


def _excesses(design: Design, observed: Floats, errors: Floats) -> Floats:
    parts = chunks(observed.shape[1], 2 * errors.shape[1], at_least=1)
    return np.hstack([SharedNull(design, observed[:, part], errors).excesses() for part in parts])


class SharedNull:
    """Reliabilities, [condition, observer], and one null's ratios of estimate to truth, [condition, simulation].

    Results have the tests of `TAILS` along their first axis. All ratios are logarithms, pooled over the combinations.
    """

    def __init__(self, design: Design, observed: Floats, errors: Floats) -> None:
        self._design, self._observed = design, observed
        self._errors = errors.astype(np.float32)  # whose rounding is far below the simulations' own error
        self._log_errors = np.log(self._errors)

    def _pooled(self, of_combination: Callable[[int, Ints], list[Floats]]) -> Floats:
        pairs = zip(self._design.combined, self._design.cues, strict=True)
        return np.mean([of_combination(combined, cues) for combined, cues in pairs], axis=0)

    def _observed_ratios(self, combined: int, cues: Ints) -> list[Floats]:
        alone = self._observed[cues]
        references = alone.sum(axis=0), alone.max(axis=0), alone.min(axis=0)
        return [np.log(self._observed[combined] / reference) for reference in references]

    def _errors_of_optimum(self, cues: Ints) -> Floats:
        """Give the log error of the cues' summed reliability, as [observer, simulation]."""
        shares = (self._observed[cues] / self._observed[cues].sum(axis=0)).astype(np.float32)
        return np.log(shares.T @ self._errors[cues])

    def _best_and_worst(self, cues: Ints) -> tuple[Ints, Ints]:
        return cues[self._observed[cues].argmax(axis=0)], cues[self._observed[cues].argmin(axis=0)]

    def _null_ratios(self, combined: int, cues: Ints) -> list[Floats]:
        best, worst = self._best_and_worst(cues)
        references = self._errors_of_optimum(cues), self._log_errors[best], self._log_errors[worst]
        return [self._log_errors[combined] - reference for reference in references]

    def _null_means(self, combined: int, cues: Ints) -> list[Floats]:
        """Take the bias of picking the best or the worst cue into the null's mean."""
        means, (best, worst) = self._log_errors.mean(axis=1), self._best_and_worst(cues)
        centre = np.log(self._observed[cues] / self._observed[cues[0]]).astype(np.float32)
        once = self._log_errors[cues] - means[cues, None]
        twice = once + once[:, ::-1]
        # The best and the worst after one round of noise, and after two, as in `inference._selection_biases`.
        after_one, after_two = (_mean_extremes(centre, noise) for noise in (once, twice))
        biases = 2 * (after_one - [centre.max(axis=0), centre.min(axis=0)]) - (after_two - after_one)
        references = self._errors_of_optimum(cues).mean(axis=1), means[best] + biases[0], means[worst] + biases[1]
        return [means[combined] - reference for reference in references]

    def excesses(self) -> Floats:
        return self._pooled(self._observed_ratios) - self._pooled(self._null_means)

    def tails(self, alpha: float) -> Bools:
        """Say whether each observer's test rejects from below, and from above, as [test, side, observer]."""
        statistics, nulls = self._pooled(self._observed_ratios)[..., None], self._pooled(self._null_ratios)
        as_extreme = np.stack([(nulls <= statistics).sum(axis=2), (nulls >= statistics).sum(axis=2)], axis=1)
        ranks = [tail_rank(chance, nulls.shape[2]) for chance in _chances(alpha).ravel()]
        return as_extreme < np.reshape(ranks, (-1, 2, 1))


def _mean_extremes(centre: Floats, noise: Floats) -> Floats:
    """Average the greatest and the least of the cues' centres plus their noise, for each observer."""
    noisy = centre[:, :, None] + noise[:, None]
    even = np.full(noise.shape[1], 1 / noise.shape[1], np.float32)
    return np.array([noisy.max(axis=0) @ even, noisy.min(axis=0) @ even])


def _chances(alpha: float) -> Floats:
    """Give each test's level in its lower tail and in its upper."""
    return alpha * np.array([{"both": (0.5, 0.5), "lower": (1, 0), "upper": (0, 1)}[tail] for tail in TAILS.values()])


def group_tails(excesses: Floats, alpha: float) -> Bools:
    """Run the t tests of `group_tests` on [observer, test, experiment]."""
    n = len(excesses)
    t = excesses.mean(axis=0) / (excesses.std(axis=0, ddof=1) / np.sqrt(n))
    return stdtr(n - 1, np.stack([t, -t], axis=1)) < _chances(alpha)[..., None]


def _tally(tails: Bools) -> Ints:
    (too_low, too_high), (_, has_benefit), (has_interference, _) = tails.tolist()
    verdicts = map(verdict_from, too_low, too_high, has_benefit, has_interference)
    tally = np.bincount([TALLIES.index(verdict) for verdict in verdicts], minlength=len(TALLIES))
    tally[TALLIES.index("optimal_rejected")] = tails[0].any(axis=0).sum()
    return tally
