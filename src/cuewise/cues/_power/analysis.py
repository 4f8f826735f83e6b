"""Could this experiment tell combining from not combining? Power, by simulating the analysis.

For each number of trials and each strategy, many experiments are simulated and analysed as real ones would be. Power is
the share of optimal observers' experiments that find a benefit of combining.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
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
from cuewise._core.typing import Ints, RandomState
from cuewise._table import as_list
from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.design import Combined
from cuewise.cues._power import batch, habits
from cuewise.cues._power.habits import Habits
from cuewise.cues._power.plan import Plan, plan_from_pilot
from cuewise.cues._power.population import Population
from cuewise.cues._power.result import PowerResult
from cuewise.cues._power.schedule import number_list
from cuewise.cues._power.simulators import default_levels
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


class _Study(NamedTuple):
    """What all the jobs share."""

    task: SettingsTask | ChoicesTask
    protocol: Protocol
    group_sizes: list[int]
    run_experiments: Callable[..., Ints]  # as `study.run_experiments`
    experiments_per_job: int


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
    n_sessions: int = 1,
    shift_sd: float = 0.0,
    stretch_sd: float = 0.0,
    lapse_bias: float = 0.5,
    overdispersion: float = 0.0,
    max_conflict: float | None = None,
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
    intervals, levels
        For choices, as in `simulate_choices`. `intervals` is required.
    lapse : float, optional
        The share of trials that are guesses. By default 0.02 for choices, and 0 for settings.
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
        Differences between the first cue and the others. A combined condition's `n_trials` are shared among them.
    dimensions : {1, 2, 3}, optional
        For settings, the axes of a response, whose scatter is then round. By default the pilot's, or 1.
    n_sessions, shift_sd, stretch_sd, lapse_bias, overdispersion
        The observers' habits, as in `simulate_settings` and `simulate_choices`. With any of them, or with lapses in
        settings, each experiment goes through the whole default analysis, which takes about 0.05 s an observer.
    max_conflict : float, optional
        As in the analyses, the largest conflict whose trials measure the combined SD. By default only the smallest do.

    Returns
    -------
    PowerResult

    Warns
    -----
    UserWarning
        If the cues are too unequal for any practical design.
    """
    protocol = Protocol.checked("calibrated", n_simulations, confidence)
    plan = _plan(
        sigmas,
        cutoff,
        task=task,
        combined=combined,
        spread=spread,
        intervals=intervals,
        levels=levels,
        lapse=lapse,
        dimensions=dimensions,
    )
    guesses_in_settings = lapse if plan.task == "settings" and lapse is not None else 0.0
    their_habits = Habits(n_sessions, shift_sd, stretch_sd, guesses_in_settings, lapse_bias, overdispersion)
    their_habits.check(plan.task)
    populations = _populations(plan, strategies, correlation)
    optimal = populations["optimal"]
    protocol.require_affordable(optimal.design)
    simulated_task = _task(plan, optimal, conflicts, max_conflict)

    if n_trials is None:
        n_trials = _DEFAULT_TRIALS[plan.task]
    trial_counts = _sizes("n_trials", n_trials, low=MIN_TRIALS, high=10**5)
    group_sizes = _sizes("n_observers", n_observers, low=1, high=1000)
    wanted_power = checks.number("wanted_power", wanted_power, low=0, high=1)
    n_experiments = checks.whole("n_experiments", n_experiments, high=10**6)
    n_simulated = len(trial_counts) * len(populations) * n_experiments * max(group_sizes)
    checks.whole("The number of observers to simulate, over all designs,", n_simulated, high=_MAX_SIMULATED_OBSERVERS)
    _warn_if_hopeless(optimal, plan, protocol.alpha, wanted_power)

    study = _quickest_study(simulated_task, protocol, their_habits, trial_counts, group_sizes)
    jobs = _jobs(study, trial_counts, populations, n_experiments, random_state)
    shape = (len(group_sizes), len(TALLIES))
    tallies = {key: np.zeros(shape, np.intp) for key in product(trial_counts, populations)}
    for job in fit_each(_run_job, jobs, study, title="Experiments", n_jobs=n_jobs, verbose=verbose):
        tallies[job.labels["n_trials"], job.labels["strategy"]] += job.kept

    options = {
        "task": plan.task,
        "sigmas": {cue: float(sigma) for cue, sigma in plan.sigmas.items()},
        "combined": optimal.design.members(),
        "spread": optimal.spread,
        "spread_given": spread is not None,
        "n_pilot_observers": plan.n_pilot_observers,
        "correlation": optimal.correlation,
        **simulated_task.options(),
        "max_conflict": simulated_task.max_conflict,
        "habits": their_habits.shown(),
        "wanted_power": wanted_power,
        "n_experiments": n_experiments,
        "n_simulations": protocol.n_simulations,
        "confidence": protocol.confidence,
        "version": version(),
        "analysis": "power",
        "dimensions": plan.dimensions,
    }
    tables = tabulate(tallies, group_sizes, n_experiments)
    smallest = smallest_design(tables["power"], wanted_power)
    return PowerResult(**tables, smallest=smallest, options=options, _notes=[], _observer_columns={})


def _plan(sigmas: Mapping[Any, float] | CueResult, cutoff: float | str | None, **options: Any) -> Plan:
    """Start from the defaults or from a pilot, and apply those of the user's options that are not None."""
    if isinstance(sigmas, CueResult):
        plan = plan_from_pilot(sigmas, options["combined"])
    else:
        plan = Plan(sigmas)
    given = {name: value for name, value in options.items() if value is not None}
    if cutoff != "auto":  # here None is a choice, of no trimming
        given["cutoff"] = cutoff
    plan = plan._replace(**given)

    checks.one_of("task", plan.task, _DEFAULT_TRIALS)
    if plan.task == "settings" and given.keys() & {"intervals", "levels"}:
        raise OptionError(
            named("intervals"),
            " and ",
            named("levels"),
            " apply to choices only. Pass ",
            Option("task", "choices"),
            ", or leave them out.",
        )
    return plan


def _populations(plan: Plan, strategies: Sequence[str], correlation: float) -> dict[str, Population]:
    """Give the observers of each strategy, by its name."""
    names = dict.fromkeys(str(name) for name in as_list(strategies))
    if "optimal" not in names:
        raise OptionError(named("strategies"), ' must include "optimal", whose experiments define the power.')
    populations = {
        name: Population.checked(plan.sigmas, plan.combined, name, plan.spread, correlation) for name in names
    }
    if not populations["optimal"].design.combined.size:
        raise OptionError(named("combined"), " must name at least one combined condition.")
    return populations


def _task(
    plan: Plan, population: Population, conflicts: ArrayLike, max_conflict: float | None
) -> SettingsTask | ChoicesTask:
    listed = number_list("conflicts", conflicts)
    shown = tuple(checks.number("conflicts", conflict, low=-1e40, high=1e40) for conflict in listed)
    limit = min(map(abs, shown))
    if max_conflict is not None:
        given = checks.number("max_conflict", max_conflict, low=limit, ends="[]")
        limit = min(given, max(map(abs, shown)))
    dimensions = checks.whole("dimensions", plan.dimensions, high=3)
    if plan.task == "settings":
        return SettingsTask(Trimming.checked(plan.cutoff), conflicts=shown, dimensions=dimensions, max_conflict=limit)

    if dimensions > 1:
        raise OptionError(named("dimensions"), " applies to settings only. Leave it out for choices.")
    intervals = checks.whole(Message("For choices, ", named("intervals")), plan.intervals, high=2)
    given_levels = default_levels(population.sigmas, intervals) if plan.levels is None else plan.levels
    levels = np.unique(number_list("levels", given_levels))
    if levels.size < 2:
        raise OptionError(named("levels"), " must hold at least two different stimulus values.")
    lapse = checks.number("lapse", plan.lapse, low=0, high=0.5, ends="[]")
    return ChoicesTask(levels, intervals, lapse, shown, limit)


def _sizes(name: str, values: Any, *, low: int, high: int) -> list[int]:
    """Check an option that is one whole number or several, and give the distinct ones in rising order."""
    listed = np.array(values, dtype=object).ravel()
    sizes = {checks.whole(name, value, low=low, high=high) for value in listed}
    if not sizes:
        raise OptionError(named(name), " must list at least one number.")
    return sorted(sizes)


def _warn_if_hopeless(population: Population, plan: Plan, alpha: float, wanted_power: float) -> None:
    """Warn if even the largest practical design would miss the benefit, by a one-sided test's large-sample power."""
    design = population.design
    reliability = population.sigmas**-2
    optimal = design.over_cues(np.add, reliability)
    best_cue = design.over_cues(np.maximum, reliability)
    log_benefit = np.log(optimal / best_cue)  # [combination]

    # The test compares two log reliabilities, and averages over the combinations.
    n_trials = _PRACTICAL_TRIALS[plan.task]
    standard_error = np.sqrt(2 * _LOG_VARIANCE[plan.task] / n_trials / plan.dimensions)
    detectable = (ndtri(1 - alpha) + ndtri(wanted_power)) * standard_error
    if log_benefit.mean() * np.sqrt(log_benefit.size) < detectable:
        fall_in_sd = -np.expm1(-log_benefit.mean() / 2)
        warn(
            f"The cues are too unequal: combining them lowers the SD by only {fall_in_sd:.1%}, "
            f"which even 20 observers with {n_trials // 20:,} trials per condition would not show "
            "reliably. Degrade the better cue until the SDs are within a factor of about 1.5.",
        )


def _quickest_study(
    task: SettingsTask | ChoicesTask,
    protocol: Protocol,
    their_habits: Habits,
    trial_counts: list[int],
    group_sizes: list[int],
) -> _Study:
    """Habits need the whole analysis. Steady observers need only its tests, which some tasks can run in batches."""
    study = partial(_Study, task, protocol, group_sizes)
    if their_habits.shown():
        return study(partial(habits.run_experiments, habits=their_habits), habits.OBSERVERS_PER_JOB // sum(group_sizes))
    if batch.suits(task, min(trial_counts)):
        return study(batch.run_experiments, batch.EXPERIMENTS_PER_JOB)
    return study(run_experiments, _OBSERVERS_PER_JOB // max(group_sizes))


def _jobs(
    study: _Study, trial_counts: list[int], populations: dict[str, Population], n_experiments: int, seed: RandomState
) -> list[Unit]:
    """Cut each design's and strategy's experiments into jobs, whose sizes do not depend on the number of workers."""
    per_job = max(1, study.experiments_per_job)
    job_sizes = [min(per_job, n_experiments - start) for start in range(0, n_experiments, per_job)]
    jobs = list(product(trial_counts, populations, job_sizes))
    seeds = seeding.seed_sequence(seed).spawn(len(jobs))

    units = []
    for (n_trials, strategy, size), own_seed in zip(jobs, seeds, strict=True):
        labels = {"n_trials": n_trials, "strategy": strategy}
        units.append(Unit(labels, (populations[strategy], n_trials, size), own_seed, size))
    return units


def _run_job(data: tuple[Population, int, int], study: _Study, seed: np.random.SeedSequence) -> ObserverFit:
    population, n_trials, n_experiments = data
    design = (study.task, study.protocol, n_trials, study.group_sizes)
    tallies = study.run_experiments(population, *design, n_experiments, seed)
    return ObserverFit(kept=tallies)
