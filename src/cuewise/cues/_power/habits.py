"""Power for observers with the habits of real ones, such as a bias that moves between sessions.

The allowance for a habit is judged over a whole study, so nothing short of the analysis itself gives its cost. Each
experiment is therefore a table from a simulator, which goes through the default call.
"""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Ints
from cuewise.cues._choices.analysis import analyze_choices
from cuewise.cues._power.population import Population
from cuewise.cues._power.simulators import check_sessions, simulate_choices, simulate_settings
from cuewise.cues._power.study import TALLIES, ChoicesTask, SettingsTask
from cuewise.cues._result.observer_rows import MIXED
from cuewise.cues._result.result import CueResult
from cuewise.cues._settings.analysis import analyze_settings
from cuewise.cues._verdicts.inference import FLAGGED, Protocol

OBSERVERS_PER_JOB = 20


@dataclass(frozen=True)
class Habits:
    """The options of `simulate_settings` and `simulate_choices` of the same names."""

    n_sessions: int = 1
    shift_sd: float = 0.0
    stretch_sd: float = 0.0
    lapse: float = 0.0  # of settings. Choices have theirs in the task.
    lapse_bias: float = 0.5
    overdispersion: float = 0.0

    def check(self, task: str) -> None:
        checks.whole("n_sessions", self.n_sessions, high=10**4)
        check_sessions(self.shift_sd, self.stretch_sd)
        checks.number("lapse", self.lapse, low=0, high=0.5, ends="[]")
        checks.number("lapse_bias", self.lapse_bias, low=0, high=1, ends="[]")
        checks.number("overdispersion", self.overdispersion, low=0, high=1, ends="[)")
        for name in ("shift_sd", "stretch_sd", "overdispersion"):
            if getattr(self, name) and self.n_sessions == 1:
                raise OptionError(named(name), " is variation between sessions. Give ", named("n_sessions"), " too.")
        for name in ("lapse_bias", "overdispersion"):
            if task == "settings" and name in self.shown():
                raise OptionError(named(name), " is for choices. Pass ", Option("task", "choices"), ", or omit it.")

    def shown(self) -> dict[str, Any]:
        """Give those in which these observers differ from steady ones."""
        steady = asdict(Habits())
        return {name: value for name, value in asdict(self).items() if value != steady[name]}


def run_experiments(
    population: Population,
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    n_trials: int,
    group_sizes: list[int],
    n_experiments: int,
    seed: np.random.SeedSequence,
    habits: Habits,
) -> Ints:
    """Count `TALLIES` as [group size, tally], as `study.run_experiments` does."""
    tallies = np.zeros((len(group_sizes), len(TALLIES)), np.intp)
    rng = seeding.generator(seed)
    for _ in range(n_experiments):
        for tally, size in zip(tallies, group_sizes, strict=True):
            trials = _simulate(population, task, habits, n_trials, size, rng)
            _count(tally, _analyse(trials, population, task, protocol, rng), size)
    return tallies


def _simulate(
    population: Population,
    task: SettingsTask | ChoicesTask,
    habits: Habits,
    n_trials: int,
    n_observers: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    design = population.design
    sigmas = {cue: sd for cue, sd in zip(design.conditions, population.sigmas, strict=True) if not np.isnan(sd)}
    options: dict[str, Any] = habits.shown() | {
        "combined": design.members(),
        "strategy": population.strategy,
        "spread": population.spread,
        "correlation": population.correlation,
        "n_trials": n_trials,
        "n_observers": n_observers,
        "conflicts": task.conflicts,
        "random_state": rng,
    }
    if isinstance(task, SettingsTask):
        trials = simulate_settings(sigmas, dimensions=task.dimensions, **options)
        return _sharing_conflicts(trials, n_trials, len(task.conflicts), n_levels=1)
    trials = simulate_choices(sigmas, intervals=task.intervals, levels=task.levels, lapse=task.lapse, **options)
    return _sharing_conflicts(trials, n_trials, len(task.conflicts), task.levels.size)


def _sharing_conflicts(trials: pd.DataFrame, n_trials: int, n_conflicts: int, n_levels: int) -> pd.DataFrame:
    """The simulators give every conflict `n_trials`. Keep that many in all, with a new conflict for each sweep."""
    by_condition = trials.groupby(["observer", "condition"], sort=False)["block"]
    conflict = by_condition.cumcount() // n_trials
    sweep = (trials["block"] - 1) // n_levels
    is_single_cue = by_condition.transform("size") == n_trials
    return trials[is_single_cue | (sweep % n_conflicts == conflict)].drop(columns="block")


def _analyse(
    trials: pd.DataFrame,
    population: Population,
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    rng: np.random.Generator,
) -> CueResult | None:
    """Make the default call, or give None if it refuses these trials."""
    members = population.design.members()
    options: dict[str, Any] = {"condition": "condition", "observer": "observer", "combined": members, "verbose": False}
    options |= {"n_simulations": protocol.n_simulations, "confidence": protocol.confidence, "random_state": rng}
    if any(task.conflicts):
        options["max_conflict"] = task.max_conflict
    shown = _what_was_shown(task, [cue for cues in members.values() for cue in cues])
    try:
        with warnings.catch_warnings(action="ignore"):  # cautions about one simulated experiment
            if isinstance(task, ChoicesTask):
                return analyze_choices(trials, response="response", stimulus=shown, intervals=task.intervals, **options)
            response = list(trials.filter(regex="^response"))
            return analyze_settings(trials, response=response, target=shown, cutoff=task.options()["cutoff"], **options)
    except ValueError:
        return None


def _what_was_shown(task: SettingsTask | ChoicesTask, cues: list[Any]) -> Any:
    """Give the analysis's `stimulus` or `target`. Conflicts lie along the first axis."""
    if isinstance(task, ChoicesTask):
        return {cue: f"stimulus_{label_text(cue)}" for cue in cues} if any(task.conflicts) else "stimulus"
    if not any(task.conflicts):
        return False
    columns = {cue: f"target_{label_text(cue)}" for cue in cues}
    other_axes = [0.0] * (task.dimensions - 1)
    return {cue: [column, *other_axes] for cue, column in columns.items()} if other_axes else columns


def _count(tally: Ints, result: CueResult | None, n_observers: int) -> None:
    """Add one experiment to the `tally`. Its verdict is that of its only observer, or else that of the group."""
    if result is None:
        tally[TALLIES.index("failed_fits")] += n_observers
        tally[TALLIES.index(FLAGGED)] += 1
        return
    tally[TALLIES.index("failed_fits")] += (result.observers["verdict"] == FLAGGED).sum()
    tests = result.tests if n_observers == 1 else result.group
    verdicts = result.observers["verdict"] if n_observers == 1 else tests["verdict"]
    verdict = FLAGGED if tests.empty else verdicts.iloc[0]
    if verdict == MIXED:  # power is about the combinations together
        verdict = "optimal"
    tally[TALLIES.index(verdict)] += 1
    tally[TALLIES.index("optimal_rejected")] += tests.loc[tests["test"] == "optimal", "rejected"].any()
