"""Simulated experiments, put through the same measurements and tests as real ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, Ints
from cuewise._table.trimming import Trimming
from cuewise.cues._choices.curves import Curves, measure_choices
from cuewise.cues._choices.shifts import pse_shifts
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._power.population import Mixture, Population, cue_shapes, points
from cuewise.cues._power.simulators import draw_noise
from cuewise.cues._settings.bias import Layout
from cuewise.cues._settings.null import measure_settings
from cuewise.cues._settings.points import PointNull, residual_points
from cuewise.cues._settings.scatter import Method, fixed_target_scatter, scatter_about_bias
from cuewise.cues._verdicts.group import group_tests
from cuewise.cues._verdicts.inference import FLAGGED, VERDICTS, ObserverTests, Protocol, calibrated_verdict
from cuewise.psychometric._engine.counts import Counts

TALLIES = (*VERDICTS, "optimal_rejected", "failed_fits")


def _cue_values(mixture: Mixture, level: Floats, conflict: Floats) -> Floats:
    """Split each conflict evenly about the level. A cue that is alone has none."""
    n_cues = mixture.weights.shape[1]
    return level[:, None] + np.outer(conflict, [0.5] + [-0.5] * (n_cues - 1)) * (n_cues > 1)


@dataclass(frozen=True)
class SettingsTask:
    """Settings of one fixed target. A combined condition's trials take the `conflicts` in turn."""

    trimming: Trimming
    noise: str = "gaussian"
    conflicts: tuple[float, ...] = (0.0,)
    dimensions: int = 1

    def options(self) -> dict[str, Any]:
        cutoff = self.trimming.cutoff if np.isfinite(self.trimming.cutoff) else None
        return {"cutoff": cutoff, "conflicts": list(self.conflicts), "dimensions": self.dimensions}

    def measure(
        self, population: Population, n_trials: int, n_simulations: int, rng: np.random.Generator
    ) -> Measurement:
        axes = population.draw_axes(cue_shapes(population.sigmas.size, self.dimensions), rng)
        found = [self._scatter(condition, n_trials, rng) for condition in zip(*axes, strict=True)]
        if self.dimensions > 1:
            return PointNull(found, population.design, self.trimming.cutoff, n_simulations, rng).measurement(
                anisotropic=False
            )
        stream = seeding.stream(rng)
        return measure_settings(found, self.trimming, resample=True, n_simulations=n_simulations, stream=stream)

    def _scatter(self, axes: tuple[Mixture, ...], n_trials: int, rng: np.random.Generator) -> Any:
        noise = draw_noise(self.noise, n_trials * self.dimensions, rng).reshape(n_trials, -1)
        has_conflicts = any(self.conflicts) and axes[0].weights.shape[1] > 1
        if self.dimensions == 1 and not has_conflicts:
            return fixed_target_scatter(points(axes, None, noise, rng)[:, 0], self.trimming)
        method, target = Method(self.trimming), np.zeros(n_trials)
        values = _cue_values(axes[0], target, np.resize(self.conflicts, n_trials))
        settings, offsets = points(axes, values, noise, rng), np.zeros_like(noise)
        offsets[:, 0] = values[:, 0] - values[:, -1]
        layout = Layout(offsets, np.zeros(n_trials, np.intp))
        if self.dimensions > 1:
            return residual_points(settings, 0 * settings, layout, method)
        return scatter_about_bias(settings[:, 0], target, layout, method)


@dataclass(frozen=True)
class ChoicesTask:
    """Choices at constant stimuli and conflicts, which share each condition's trials as evenly as they can."""

    levels: Floats
    intervals: int
    lapse: float
    conflicts: tuple[float, ...] = (0.0,)

    def options(self) -> dict[str, Any]:
        own = {"levels": self.levels.tolist(), "intervals": self.intervals, "lapse": self.lapse}
        return own | {"conflicts": list(self.conflicts)}

    def counts(self, observer: list[Mixture], n_trials: int, rng: np.random.Generator) -> list[Counts]:
        levels, conflict = self.levels.repeat(len(self.conflicts)), np.tile(self.conflicts, self.levels.size)
        trials: Any = np.diff(np.round(np.linspace(0, n_trials, levels.size + 1)).astype(np.int64))
        levels, conflict, trials = levels[trials > 0], conflict[trials > 0], trials[trials > 0]
        values = [_cue_values(mixture, levels, conflict) if conflict.any() else levels[:, None] for mixture in observer]
        p = [
            mixture.choice_probability(x, self.intervals, self.lapse)
            for mixture, x in zip(observer, values, strict=True)
        ]
        successes, group = rng.binomial(trials, p).astype(float), np.zeros(levels.size, np.intp)
        if not conflict.any():
            return [Counts(levels, trials.astype(float), own) for own in successes]
        return [
            Counts.of(levels, trials, own, pse_shifts(x[:, :1] - x[:, -1:], group))
            for own, x in zip(successes, values, strict=True)
        ]

    def measure(
        self, population: Population, n_trials: int, n_simulations: int, rng: np.random.Generator
    ) -> Measurement:
        counts = self.counts(population.draw(rng), n_trials, rng)
        for condition in counts:
            condition.pooled().require_rising()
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
        measurement = task.measure(population, n_trials, protocol.n_simulations, rng)
    except UnusableError:
        return None
    return ObserverTests(population.design, measurement, protocol)
