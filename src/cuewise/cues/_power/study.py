"""Simulated experiments, put through the same measurements and tests as real ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cuewise._core import seeding
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, Ints
from cuewise._table.trimming import Trimming
from cuewise.cues._choices.curves import Counts, Curves, measure_choices
from cuewise.cues._experiment.design import Measurement, UnusableError
from cuewise.cues._power.simulators import Mixture, Population, draw_noise
from cuewise.cues._settings.null import measure_settings
from cuewise.cues._settings.scatter import fixed_target_scatter
from cuewise.cues._verdicts.group import group_tests
from cuewise.cues._verdicts.inference import FLAGGED, VERDICTS, ObserverTests, Protocol, calibrated_verdict

TALLIES = (*VERDICTS, "optimal_rejected", "failed_fits")


@dataclass(frozen=True)
class SettingsTask:
    """Settings of one fixed target."""

    trimming: Trimming
    noise: str = "gaussian"

    def options(self) -> dict[str, Any]:
        return {"cutoff": self.trimming.cutoff if np.isfinite(self.trimming.cutoff) else None}

    def measure(
        self, observer: list[Mixture], n_trials: int, n_simulations: int, rng: np.random.Generator
    ) -> Measurement:
        scatters = [
            fixed_target_scatter(mixture.errors(draw_noise(self.noise, n_trials, rng), rng), self.trimming)
            for mixture in observer
        ]
        stream = seeding.stream(rng)
        return measure_settings(scatters, self.trimming, resample=True, n_simulations=n_simulations, stream=stream)


@dataclass(frozen=True)
class ChoicesTask:
    """Choices at constant stimuli, which share each condition's trials as evenly as they can."""

    levels: Floats
    intervals: int
    lapse: float

    def options(self) -> dict[str, Any]:
        return {"levels": self.levels.tolist(), "intervals": self.intervals, "lapse": self.lapse}

    def counts(self, observer: list[Mixture], n_trials: int, rng: np.random.Generator) -> list[Counts]:
        edges = np.round(np.linspace(0, n_trials, self.levels.size + 1)).astype(np.int64)
        trials = edges[1:] - edges[:-1]
        levels, trials = self.levels[trials > 0], trials[trials > 0]
        p = [mixture.choice_probability(levels[:, None], self.intervals, self.lapse) for mixture in observer]
        return [Counts(levels, trials.astype(float), successes) for successes in rng.binomial(trials, p).astype(float)]

    def measure(
        self, observer: list[Mixture], n_trials: int, n_simulations: int, rng: np.random.Generator
    ) -> Measurement:
        counts = self.counts(observer, n_trials, rng)
        for condition in counts:
            condition.require_rising()
        fit = list(range(len(counts))), Curves(counts, None, self.intervals)
        return measure_choices([fit], len(counts), "auto", n_simulations, rng)


def run_experiments(
    population: Population,
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    n_trials: int,
    group_sizes: list[int],
    n_experiments: int,
    seed: np.random.SeedSequence,
) -> Ints:
    """Count `TALLIES` for each group size, over several experiments. A smaller group is the first few observers.

    This is a pure function of its arguments, so it gives the same counts in any process.
    """
    tallies = np.zeros((len(group_sizes), len(TALLIES)), np.intp)
    rng = seeding.generator(seed)
    with single_threaded_blas():
        for _ in range(n_experiments):
            observers = [_observe(population, task, protocol, n_trials, rng) for _ in range(max(group_sizes))]
            for tally, size in zip(tallies, group_sizes, strict=True):
                tested = [tests for tests in observers[:size] if tests is not None]
                tally[-1] += size - len(tested)
                if len(tested) < min(size, 2):
                    tally[TALLIES.index(FLAGGED)] += 1
                    continue
                outcomes = tested[0].outcomes
                if size > 1:
                    group = group_tests([tests.excess for tests in tested], protocol.alpha)
                    outcomes = {test: found.outcome for test, found in group.items()}
                tally[TALLIES.index(calibrated_verdict(outcomes))] += 1
                tally[-2] += outcomes["optimal"].rejected
    return tallies


def _observe(
    population: Population,
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    n_trials: int,
    rng: np.random.Generator,
) -> ObserverTests | None:
    try:
        measurement = task.measure(population.draw(rng), n_trials, protocol.n_simulations, rng)
    except UnusableError:
        return None
    return ObserverTests(population.design, measurement, protocol)
