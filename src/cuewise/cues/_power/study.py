"""Simulated experiments, put through the same measurements and tests as real ones.

A task simulates one observer's trials and measures their reliabilities. `run_experiments` tests those observers, alone
or in groups, and counts the verdicts.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, Ints
from cuewise._table.trimming import Trimming
from cuewise.cues._choices.curves import Curves, measure_choices
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._experiment.shifts import pse_shifts
from cuewise.cues._power.population import Mixture, Population, cue_shapes, draw_estimates, split_conflicts
from cuewise.cues._power.simulators import draw_noise
from cuewise.cues._settings.bias import Layout
from cuewise.cues._settings.null import measure_settings
from cuewise.cues._settings.points import PointNull, residual_points
from cuewise.cues._settings.scatter import MIN_TRIALS, Method, fixed_target_scatter, scatter_about_bias
from cuewise.cues._verdicts.group import group_tests
from cuewise.cues._verdicts.inference import FLAGGED, VERDICTS, ObserverTests, Protocol, calibrated_verdict
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.residuals import dispersions

# What is counted: the experiments with each verdict, those that rejected optimality, and the observers with no fit.
TALLIES = (*VERDICTS, "optimal_rejected", "failed_fits")


@dataclass(frozen=True)
class SettingsTask:
    """Settings of one fixed target, at zero. A combined condition's trials take the `conflicts` in turn."""

    trimming: Trimming
    noise: str = "gaussian"
    conflicts: tuple[float, ...] = (0.0,)
    dimensions: int = 1
    max_conflict: float = np.inf  # the largest size of conflict that measures the combined SD

    def options(self) -> dict[str, Any]:
        cutoff = self.trimming.cutoff if np.isfinite(self.trimming.cutoff) else None
        return {"cutoff": cutoff, "conflicts": list(self.conflicts), "dimensions": self.dimensions}

    def measure(
        self, population: Population, n_trials: int, protocol: Protocol, rng: np.random.Generator
    ) -> Measurement:
        """Draw an observer, simulate `n_trials` settings in each condition, and measure their reliabilities."""
        shapes = cue_shapes(population.sigmas.size, self.dimensions)
        n_simulations = protocol.n_simulations
        by_axis = population.draw_axes(shapes, rng)
        by_condition = zip(*by_axis, strict=True)
        scatters = [self._scatter(axes, n_trials, rng) for axes in by_condition]
        if self.dimensions > 1:
            null = PointNull(scatters, population.design, self.trimming.cutoff, n_simulations, rng)
            return null.measurement(anisotropic=False)
        stream = seeding.stream(rng)
        return measure_settings(scatters, self.trimming, resample=True, n_simulations=n_simulations, stream=stream)

    def _scatter(self, axes: tuple[Mixture, ...], n_trials: int, rng: np.random.Generator) -> Any:
        """Simulate one condition's settings. Give their scatter on a line, or else their residual points."""
        n_cues = axes[0].n_cues
        conflicts = np.resize(self.conflicts, n_trials) if n_cues > 1 else np.zeros(n_trials)
        conflicts = conflicts[np.abs(conflicts) <= self.max_conflict]
        n_trials = conflicts.size
        if n_trials < MIN_TRIALS:
            raise UnusableError("Too few trials measure the combined SD.")
        noise = draw_noise(self.noise, n_trials * self.dimensions, rng).reshape(n_trials, -1)
        if self.dimensions == 1 and not conflicts.any():
            settings = draw_estimates(axes, None, noise, rng)
            return fixed_target_scatter(settings[:, 0], self.trimming)

        target = np.zeros(n_trials)
        cue_values = split_conflicts(target, conflicts, n_cues)
        settings = draw_estimates(axes, cue_values, noise, rng)
        offsets = np.zeros_like(noise)  # of the first cue from the last, which lie along the first axis
        offsets[:, 0] = cue_values[:, 0] - cue_values[:, -1]
        layout = Layout(offsets, np.zeros(n_trials, np.intp))
        method = Method(self.trimming)
        if self.dimensions > 1:
            return residual_points(settings, np.zeros_like(settings), layout, method)
        return scatter_about_bias(settings[:, 0], target, layout, method)


@dataclass(frozen=True)
class ChoicesTask:
    """Choices at constant stimuli and conflicts, which share each condition's trials as evenly as they can."""

    levels: Floats
    intervals: int
    lapse: float
    conflicts: tuple[float, ...] = (0.0,)
    max_conflict: float = np.inf  # as for settings

    def options(self) -> dict[str, Any]:
        return {
            "levels": self.levels.tolist(),
            "intervals": self.intervals,
            "lapse": self.lapse,
            "conflicts": list(self.conflicts),
        }

    def _stimuli(self, n_trials: int) -> tuple[Floats, Floats, Any]:
        """Give the level, the conflict and the number of trials of each stimulus that is shown at all."""
        levels = self.levels.repeat(len(self.conflicts))
        conflicts = np.tile(self.conflicts, self.levels.size)
        cumulative_trials = np.round(np.linspace(0, n_trials, levels.size + 1)).astype(np.int64)
        trials = np.diff(cumulative_trials)
        is_shown = trials > 0
        return levels[is_shown], conflicts[is_shown], trials[is_shown]

    def counts(self, observer: list[Mixture], n_trials: int, rng: np.random.Generator) -> list[Counts]:
        """Simulate `n_trials` choices in each of an observer's conditions."""
        levels, conflicts, trials = self._stimuli(n_trials)
        has_conflicts = conflicts.any()
        if has_conflicts:
            cue_values = [split_conflicts(levels, conflicts, mixture.n_cues) for mixture in observer]
        else:
            cue_values = [levels[:, None]] * len(observer)
        probabilities = [
            mixture.choice_probability(values, self.intervals, self.lapse)
            for mixture, values in zip(observer, cue_values, strict=True)
        ]
        successes = rng.binomial(trials, probabilities).astype(float)  # [condition, stimulus]
        if not has_conflicts:
            return [Counts(levels, trials.astype(float), own) for own in successes]

        counts = []
        for own, values in zip(successes, cue_values, strict=True):
            offsets = values[:, :1] - values[:, -1:]
            kept = (np.abs(conflicts) <= self.max_conflict) | (values.shape[1] == 1)
            shifts = pse_shifts(offsets[kept], np.zeros(kept.sum(), np.intp))
            counts.append(Counts.of(levels[kept], trials[kept], own[kept], shifts))
        return counts

    def measure(
        self, population: Population, n_trials: int, protocol: Protocol, rng: np.random.Generator
    ) -> Measurement:
        """Draw an observer, simulate their choices, and fit all the conditions' curves together."""
        counts = self.counts(population.draw(rng), n_trials, rng)
        for condition in counts:
            condition.pooled().require_rising()
        every_condition = list(range(len(counts)))
        curves = Curves(counts, None, self.intervals, lapse_bias=None)
        # As in an analysis, the dispersion is not known to be 1, and that doubt costs a little power.
        _, (dispersion,) = dispersions([curves.scatter()], protocol.confidence)
        curves.model = replace(curves.model, dispersion=dispersion)
        return measure_choices([(every_condition, curves)], len(counts), "auto", protocol.n_simulations, rng)


def run_experiments(
    population: Population,
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    n_trials: int,
    group_sizes: list[int],
    n_experiments: int,
    seed: np.random.SeedSequence,
) -> Ints:
    """Count `TALLIES` over several experiments, as [group size, tally]. A smaller group is the first few observers.

    This is a pure function of its arguments, so it gives the same counts in any process.
    """
    tallies = np.zeros((len(group_sizes), len(TALLIES)), np.intp)
    rng = seeding.generator(seed)
    with single_threaded_blas():
        for _ in range(n_experiments):
            observers = [_test_observer(population, task, protocol, n_trials, rng) for _ in range(max(group_sizes))]
            for tally, size in zip(tallies, group_sizes, strict=True):
                _count_experiment(tally, observers[:size], protocol.alpha)
    return tallies


def _test_observer(
    population: Population,
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    n_trials: int,
    rng: np.random.Generator,
) -> ObserverTests | None:
    """Simulate and test a new observer. Give None if their trials cannot be analysed."""
    try:
        measurement = task.measure(population, n_trials, protocol, rng)
    except UnusableError:
        return None
    return ObserverTests(population.design, measurement, protocol)


def _count_experiment(tally: Ints, observers: list[ObserverTests | None], alpha: float) -> None:
    """Add one experiment to the `tally`. Its verdict is that of its only observer, or else that of the group."""
    tested = [tests for tests in observers if tests is not None]
    tally[TALLIES.index("failed_fits")] += len(observers) - len(tested)
    is_group = len(observers) > 1
    n_needed = 2 if is_group else 1
    if len(tested) < n_needed:
        tally[TALLIES.index(FLAGGED)] += 1
        return

    outcomes = tested[0].outcomes
    if is_group:
        group = group_tests([tests.excess for tests in tested], alpha)
        outcomes = {name: test.outcome for name, test in group.items()}
    tally[TALLIES.index(calibrated_verdict(outcomes))] += 1
    if outcomes["optimal"].rejected:
        tally[TALLIES.index("optimal_rejected")] += 1
