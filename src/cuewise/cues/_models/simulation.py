"""Simulated observers of each model."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, RandomState
from cuewise.cues._experiment.trials import wrap
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, SETTINGS, STRATEGIES, TASKS, UNITY


def respond(likelihood: ObserverLikelihood, point: Floats, rng: np.random.Generator, repeats: int = 1) -> Floats:
    """Act out the observer in each cell, as [repeat, cell]: a setting, or 1 for the positive answer."""
    cells, model, period = likelihood.cells, likelihood.model, likelihood.parameters.period or None
    sd, other_sd, growth, other_growth, prior_sd, mean, motor_sd, rule = likelihood.traits(point)[cells.kind].T
    task, n_cues = cells.kinds[cells.kind, :2].T
    first, second, _ = cells.stimuli
    noise, luck = rng.standard_normal((3, repeats, first.size)), rng.random((3, repeats, first.size))
    x1 = first - mean + noise[0] * sd * np.hypot(1, growth * wrap(first, period))
    x2 = second - mean + noise[1] * other_sd * np.hypot(1, other_growth * wrap(second, period))

    k, v2 = prior_sd**2 / (prior_sd**2 + sd**2), prior_sd**2 + other_sd**2
    alone, ve = k * x1, k * sd**2 + other_sd**2
    odds = rule + np.log(v2 / ve) / 2 + x2**2 / (2 * v2) - (x2 - alone) ** 2 / (2 * ve)
    by_model = {"fusion": 1, "averaging": expit(odds), "selection": odds > 0, "matching": luck[0] < expit(odds)}
    w = (by_model | {"criterion": np.abs(x1 - x2) < rule}).get(model, 0) * (n_cues == 2)
    estimate = alone + k * sd**2 / ve * (x2 - alone) * w
    if model == "switching":
        estimate = np.where((n_cues == 2) & (luck[0] > rule), prior_sd**2 / v2 * x2, estimate)

    setting = mean + estimate + motor_sd * noise[2]
    intended = np.where(task == SETTINGS, setting, np.where(task == CHOICES, mean + estimate > 0, w > 0.5))
    guess = np.where(task == SETTINGS, cells.guesses[0] + np.ptp(cells.guesses) * luck[2], luck[2] < 0.5)
    response = np.where(luck[1] < likelihood.lapses(point), guess, intended)
    return np.where(task == SETTINGS, first + wrap(response - first, period), response)


def replicate(likelihood: ObserverLikelihood, point: Floats, rng: np.random.Generator) -> ObserverCells:
    """Give the same trials with new responses."""
    cells, is_setting = likelihood.cells, likelihood.is_setting
    totals, stimuli = cells.counts.sum(axis=0), cells.stimuli.copy()
    chance = np.where(is_setting, 1, likelihood.predicted(point[None])[0])
    positive = rng.binomial(totals.astype(np.int64), chance)
    stimuli[2] = np.where(is_setting, respond(likelihood, point, rng)[0], 0)
    return cells._replace(stimuli=stimuli, counts=np.array([positive, totals - positive]))


def simulate_model(
    model: str,
    sigmas: Mapping[Any, float],
    *,
    task: str | Sequence[str] = "settings",
    levels: ArrayLike = (-20, -10, -5, 0, 5, 10, 20),
    reported: Any = None,
    parameters: Mapping[str, float] | None = None,
    intervals: int = 1,
    period: float | None = None,
    n_repeats: int = 10,
    n_observers: int = 1,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Simulate observers who follow one of the models of `compare_models`.

    Parameters
    ----------
    model : str
        The model's name.
    sigmas : mapping
        The SD of each of two cues, by name.
    task : {"settings", "choices", "unity"} or a list of them, default "settings"
        What the observers do.
    levels : array_like, optional
        The stimulus values. Each cue is shown alone at each, and with the other cue at each.
    reported : optional
        The cue that combined trials ask about. By default they ask about each in turn.
    parameters : mapping, optional
        Values named as in `compare_models`. By default ``prior_sd`` is half the levels' range and ``kappa`` a quarter,
        ``prior_mean`` is their mean, ``p_common`` 0.5, ``p_reported`` 0.7, ``lapse`` 0.01, and the rest 0.
    intervals, period
        As in `compare_models`.
    n_repeats, n_observers : int, default 10 and 1
        How often each kind of trial is shown, and to how many observers.
    random_state : None, int, RandomState or Generator
        The seed.

    Returns
    -------
    DataFrame
        Columns ``observer`` ("sim1" and so on), ``task``, ``condition``, ``reported``, one for each cue, and
        ``response``: a setting, or 1 for a positive choice or for "same".
    """
    checks.one_of("model", model, STRATEGIES)
    tasks = [checks.one_of("task", one, TASKS) for one in _table.as_list(task)]
    if not isinstance(sigmas, Mapping) or len(sigmas) != 2 or {*sigmas} & {*_COLUMNS}:
        raise OptionError(
            named("sigmas"), f" must map two cues to SDs, under names other than {_table.listing(_COLUMNS)}."
        )
    values, cues = np.unique(_table.finite("levels", levels)), list(sigmas)
    if values.size < 2 or not tasks:
        raise OptionError(named("levels"), " needs two or more different values, and ", named("task"), " one or more.")
    period = None if period is None else checks.number("period", period, low=1e-9, high=1e9)
    asked = range(2) if reported is None else [cues.index(checks.one_of("reported", reported, cues))]
    n_draws = checks.whole("n_repeats", n_repeats) * checks.whole("n_observers", n_observers, high=10_000)
    checks.fits_in_memory("The trials", 60 * len(tasks) * values.size**2 * n_draws, "Use fewer levels or repeats.")

    span = float(np.ptp(values))
    space = Parameters.default(
        cues,
        cues,
        tasks,
        scale=span,
        ends=(values[0], values[-1]),
        grows=False,
        period=period,
        intervals=checks.whole("intervals", intervals, high=2),
    )
    usual = {"kappa": span / 4, "p_common": 0.5, "p_reported": 0.7, "lapse": 0.01, "motor_sd": 0.0}
    usual |= {} if period else {"prior_sd": span / 2, "prior_mean": values.mean()}
    space = space.limited("fixed", usual | dict(zip(space.names, sigmas.values(), strict=False)))
    likelihood = ObserverLikelihood(
        model, _factorial(values, tasks, asked, period), space.limited("parameters", parameters)
    )
    responses = respond(likelihood, likelihood.transform.low, seeding.generator(random_state), n_draws)

    cells = likelihood.cells
    task_number, n_cues, _, _, _, first_cue, _ = cells.kinds[cells.kind].T
    names = np.array([*cues, None], object)
    design = {
        "task": np.array(TASKS)[task_number],
        "condition": np.where(n_cues == 2, f"{cues[0]}+{cues[1]}", names[first_cue]),
        "reported": names[np.where(task_number == UNITY, 2, first_cue)],
    }
    for index, cue in enumerate(cues):
        design[cue] = np.where(first_cue == index, cells.stimuli[0], np.where(n_cues == 2, cells.stimuli[1], np.nan))
    observers = np.repeat([f"sim{number + 1}" for number in range(n_observers)], n_repeats * n_cues.size)
    columns = {name: np.tile(column, n_draws) for name, column in design.items()}
    return pd.DataFrame({"observer": observers, **columns, "response": responses.ravel()})


_COLUMNS = ("observer", "task", "condition", "reported", "response")


def _factorial(levels: Floats, tasks: list[str], asked: Sequence[int], period: float | None) -> ObserverCells:
    rows = []
    for task in map(TASKS.index, dict.fromkeys(tasks)):
        rows += [(task, 1, cue, cue, cue, cue, cue, x, x, 0) for cue, x in product(range(2), levels) if task != UNITY]
        for cue, x, y in product([0] if task == UNITY else asked, levels, levels):
            rows.append((task, 2, 2, cue, 1 - cue, cue, 1 - cue, x, x + wrap(y - x, period), 0))
    table = np.array(rows)
    cells = ObserverCells.of(table[:, :7].astype(np.intp), table[:, 7:].T, np.tile([[1.0], [0.0]], len(rows)), period)
    return cells if period else cells._replace(guesses=levels[[0, -1]])
