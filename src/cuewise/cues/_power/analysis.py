"""Could this experiment tell combining from not combining? Power, by simulating the analysis."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from cuewise._analysis.fitting import ObserverFit, Unit, fit_each
from cuewise._analysis.provenance import recorded
from cuewise._core import checks, seeding
from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.typing import RandomState
from cuewise._table import as_list
from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.design import Combined
from cuewise.cues._power import batch
from cuewise.cues._power.pilot import pilot_plan
from cuewise.cues._power.population import Population
from cuewise.cues._power.result import PowerResult
from cuewise.cues._power.simulators import default_levels, number_list
from cuewise.cues._power.study import TALLIES, ChoicesTask, SettingsTask, run_experiments
from cuewise.cues._power.tables import smallest_design, tabulate
from cuewise.cues._result.result import CueResult
from cuewise.cues._verdicts.inference import Protocol
from cuewise.psychometric._engine.counts import MIN_TRIALS

_DEFAULT_TRIALS = {"settings": (30, 60, 120, 240), "choices": (90, 180, 360, 720)}
_OBSERVERS_PER_JOB = 400
_MAX_SIMULATED_OBSERVERS = 10**8
# The largest practical design, in trials per condition over all observers: 20 with 200 settings or 1,000 choices.
_PRACTICAL_TRIALS = {"settings": 4_000, "choices": 20_000}
# The variance of a log reliability from one trial: trimmed settings, and choices at nine constant stimuli.
_LOG_VARIANCE = {"settings": 3.0, "choices": 20.0}


@recorded
def power(
    sigmas: Mapping[Any, float] | CueResult,
    *,
    task: str | None = None,
    combined: Combined | None = None,
    n_trials: int | Sequence[int] | None = None,
    n_observers: int | Sequence[int] = 1,
    spread: float | None = None,
    strategies: Sequence[str] = ("optimal", "correlated", "best-cue", "switching"),
    correlation: float = 0.5,
    cutoff: float | str | None = "auto",
    intervals: int | None = None,
    levels: ArrayLike | None = None,
    lapse: float | None = None,
    wanted_power: float = 0.8,
    n_experiments: int = 1000,
    n_simulations: int = 1000,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
    conflicts: ArrayLike = 0.0,
    dimensions: int | None = None,
) -> PowerResult:
    """Find how often an experiment would show that observers combine cues, by analysing simulated ones.

    Parameters
    ----------
    sigmas : mapping or CueResult
        The SD in each single-cue condition, as in ``{"A": 2.0, "V": 1.5}``. Or a pilot's result, which then supplies
        the defaults of `task`, `combined`, `spread`, `cutoff`, `intervals`, `levels` and `lapse`.
    task : {"settings", "choices"}, default "settings"
        The kind of response. Settings are of one fixed target, with Gaussian errors.
    combined : mapping, optional
        Each combined condition's cues. By default one condition combines them all.
    n_trials : int or list of int, optional
        Trials per condition to try. By default 30, 60, 120 and 240 for settings, and three times those for choices.
    n_observers : int or list of int, default 1
        Group sizes to try: with two or more, the power is that of the group's test. Every one is tried with every
        number of trials.
    spread : float, default 0
        The SD between observers of each cue's log SD.
    strategies : list of str
        The observers to simulate, named as in `simulate_settings`. They must include "optimal".
    correlation : float, default 0.5
        The correlation between cues, for the "correlated" strategy.
    cutoff : float, None or "auto", default "auto"
        For settings, as in `analyze_settings`. "auto" is the pilot's, or 2.
    intervals, levels, lapse
        For choices, as in `simulate_choices`. `intervals` is required.
    wanted_power : float, default 0.8
        The power that the smallest design must reach.
    n_experiments : int, default 1000
        Experiments to simulate for each design and strategy.
    n_simulations : int, default 1000
        Simulations of each null observer, in each experiment.
    confidence : float, default 0.95
        Tests are at one minus this.
    n_jobs : int, optional
        Workers, as in joblib. Under ``joblib.parallel_config(backend="dask")`` the work goes to the cluster. The
        result does not depend on either.
    random_state : None, int, RandomState or Generator
        The seed.
    verbose : bool or "auto", default "auto"
        Whether to show progress.
    conflicts : float or array_like, default 0
        Differences between the first cue and the others. A combined condition's `n_trials` are shared among them, and
        all measure its SD.
    dimensions : {1, 2, 3}, optional
        For settings, the axes of a response, whose scatter is then round. By default the pilot's, or 1.

    Returns
    -------
    PowerResult

    Warns
    -----
    UserWarning
        If the cues are too unequal for any practical design.
    """
    protocol = Protocol.checked("calibrated", n_simulations, confidence)
    plan: dict[str, Any] = {"task": "settings", "spread": 0.0, "cutoff": 2.0, "lapse": 0.02, "sigmas": sigmas}
    if isinstance(sigmas, CueResult):
        plan |= pilot_plan(sigmas, combined)
    given = {
        "task": task,
        "combined": combined,
        "spread": spread,
        "intervals": intervals,
        "levels": levels,
        "lapse": lapse,
        "dimensions": dimensions,
    }
    plan |= {name: value for name, value in given.items() if value is not None}
    plan |= {} if cutoff == "auto" else {"cutoff": cutoff}
    checks.one_of("task", plan["task"], _DEFAULT_TRIALS)
    if plan["task"] == "settings" and not (intervals is None and levels is None and lapse is None):
        raise OptionError(
            named("intervals"),
            ", ",
            named("levels"),
            " and ",
            named("lapse"),
            " apply to choices only. Pass ",
            Option("task", "choices"),
            ", or leave them out.",
        )
    strategies = list(dict.fromkeys(map(str, as_list(strategies))))
    if "optimal" not in strategies:
        raise OptionError(named("strategies"), ' must include "optimal", whose experiments define the power.')
    populations = {
        name: Population.checked(plan["sigmas"], plan.get("combined"), name, plan["spread"], correlation)
        for name in strategies
    }
    optimal = populations["optimal"]
    if not optimal.design.combined.size:
        raise OptionError(named("combined"), " must name at least one combined condition.")
    protocol.require_affordable(optimal.design)
    shown = tuple(checks.number("conflicts", x, low=-1e40, high=1e40) for x in number_list("conflicts", conflicts))
    simulated_task = _task(plan, optimal, shown)
    trial_counts = _sizes(
        "n_trials", _DEFAULT_TRIALS[plan["task"]] if n_trials is None else n_trials, MIN_TRIALS, 10**5
    )
    group_sizes = _sizes("n_observers", n_observers, 1, 1000)
    wanted_power = checks.number("wanted_power", wanted_power, low=0, high=1)
    n_experiments = checks.whole("n_experiments", n_experiments, high=10**6)
    cells = list(product(trial_counts, strategies))
    total = len(cells) * n_experiments * group_sizes[-1]
    checks.whole("The number of observers to simulate, over all designs,", total, high=_MAX_SIMULATED_OBSERVERS)
    _warn_if_hopeless(optimal, plan["task"], plan.get("dimensions", 1), protocol.alpha, wanted_power)

    study = _Study(simulated_task, protocol, group_sizes, batch.suits(simulated_task, trial_counts[0]))
    units = _jobs(study, trial_counts, populations, n_experiments, random_state)
    tallies = {cell: np.zeros((len(group_sizes), len(TALLIES)), np.intp) for cell in cells}
    for job in fit_each(_run_job, units, study, title="Experiments", n_jobs=n_jobs, verbose=verbose):
        tallies[job.labels["n_trials"], job.labels["strategy"]] += job.kept
    options = {
        "task": plan["task"],
        "sigmas": {cue: float(sigma) for cue, sigma in plan["sigmas"].items()},
        "combined": optimal.design.members(),
        "spread": optimal.spread,
        "spread_given": spread is not None,
        "n_pilot_observers": plan.get("n_pilot_observers"),
        "correlation": optimal.correlation,
        **simulated_task.options(),
        "wanted_power": wanted_power,
        "n_experiments": n_experiments,
        "n_simulations": protocol.n_simulations,
        "confidence": protocol.confidence,
        "version": version(),
        "analysis": "power",
        "dimensions": plan.get("dimensions", 1),
    }
    tables = tabulate(tallies, group_sizes, n_experiments)
    smallest = smallest_design(tables["power"], wanted_power)
    return PowerResult(**tables, smallest=smallest, options=options, _notes=[], _observer_columns={})


class _Study(NamedTuple):
    task: SettingsTask | ChoicesTask
    protocol: Protocol
    group_sizes: list[int]
    is_batched: bool


def _jobs(
    study: _Study, trial_counts: list[int], populations: dict[str, Population], n_experiments: int, seed: RandomState
) -> list[Unit]:
    """Cut each design's and strategy's experiments into jobs, whose sizes do not depend on the number of workers."""
    per_job = batch.EXPERIMENTS_PER_JOB if study.is_batched else max(1, _OBSERVERS_PER_JOB // study.group_sizes[-1])
    sizes = [min(per_job, n_experiments - start) for start in range(0, n_experiments, per_job)]
    jobs = list(product(trial_counts, populations, sizes))
    seeds = seeding.seed_sequence(seed).spawn(len(jobs))
    return [
        Unit({"n_trials": n_trials, "strategy": strategy}, (populations[strategy], n_trials, size), own_seed, size)
        for (n_trials, strategy, size), own_seed in zip(jobs, seeds, strict=True)
    ]


def _run_job(data: tuple[Population, int, int], study: _Study, seed: np.random.SeedSequence) -> ObserverFit:
    population, n_trials, n_experiments = data
    run: Any = batch.run_experiments if study.is_batched else run_experiments
    return ObserverFit(
        kept=run(population, study.task, study.protocol, n_trials, study.group_sizes, n_experiments, seed)
    )


def _sizes(name: str, values: Any, low: int, high: int) -> list[int]:
    sizes = sorted({checks.whole(name, value, low=low, high=high) for value in np.array(values, dtype=object).ravel()})
    if not sizes:
        raise OptionError(named(name), " must list at least one number.")
    return sizes


def _task(plan: dict[str, Any], population: Population, conflicts: tuple[float, ...]) -> SettingsTask | ChoicesTask:
    dimensions = checks.whole("dimensions", plan.get("dimensions", 1), high=3)
    if plan["task"] == "settings":
        return SettingsTask(Trimming.checked(plan["cutoff"]), conflicts=conflicts, dimensions=dimensions)
    if dimensions > 1:
        raise OptionError(named("dimensions"), " applies to settings only. Leave it out for choices.")
    intervals = checks.whole(Message("For choices, ", named("intervals")), plan.get("intervals"), high=2)
    levels = np.unique(number_list("levels", plan.get("levels", default_levels(population.sigmas, intervals))))
    if levels.size < 2:
        raise OptionError(named("levels"), " must hold at least two different stimulus values.")
    return ChoicesTask(levels, intervals, checks.number("lapse", plan["lapse"], low=0, high=0.5, ends="[]"), conflicts)


def _warn_if_hopeless(population: Population, task: str, dimensions: int, alpha: float, wanted_power: float) -> None:
    """Judge by the large-sample number of trials that a one-sided test of the benefit needs."""
    design, reliability = population.design, population.sigmas**-2
    benefit = np.log(design.over_cues(np.add, reliability) / design.over_cues(np.maximum, reliability))
    detectable = (ndtri(1 - alpha) + ndtri(wanted_power)) * np.sqrt(
        2 * _LOG_VARIANCE[task] / _PRACTICAL_TRIALS[task] / dimensions
    )
    if benefit.mean() * np.sqrt(benefit.size) < detectable:
        warn(
            f"The cues are too unequal: combining them lowers the SD by only {-np.expm1(-benefit.mean() / 2):.1%}, "
            f"which even 20 observers with {_PRACTICAL_TRIALS[task] // 20:,} trials per condition would not show "
            "reliably. Degrade the better cue until the SDs are within a factor of about 1.5.",
        )
