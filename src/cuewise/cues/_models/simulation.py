"""Simulated observers of each model.

The likelihoods integrate over an observer's noisy measurements. Here the measurements are drawn, and the observer acts
on them. The symbols in comments are those of the manual's page on the methods of observer models.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.circles import wrap
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, RandomState
from cuewise._table.order import refuse_with_order
from cuewise.cues._models.fitting.buttons import MOST_BUTTONS, cutpoints_of
from cuewise.cues._models.fitting.cells import Kind, ObserverCells
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood, Traits
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import CHOICES, STRATEGIES, TASKS, UNITY

_OTHER_COLUMNS = ("observer", "task", "condition", "reported", "response")  # beside one for each cue


def respond(likelihood: CueLikelihood, point: Floats, rng: np.random.Generator, repeats: int = 1) -> Floats:
    """Simulate the observer at `point` in each cell, as [repeat, cell]: a setting, or 1 for the positive answer."""
    cells = likelihood.cells
    period = likelihood.parameters.period or None
    traits = Traits(*likelihood.traits(point)[cells.kind].T)
    shape = (repeats, cells.kind.size)
    first_noise, second_noise, motor_noise = rng.standard_normal((3, *shape))
    uniform_for_rule, uniform_for_lapse, uniform_for_guess = rng.random((3, *shape))

    def measured(stimulus: Floats, noise: Floats, sd: Floats, growth: Floats) -> Floats:
        """Give a noisy measurement, from the prior's mean. Its variance is sd² (1 + growth² stimulus²)."""
        widening = np.hypot(1, growth * wrap(stimulus, period))
        return stimulus - traits.prior_mean + noise * sd * widening

    x1 = measured(cells.first_stimulus, first_noise, traits.first_sd, traits.first_growth) + traits.first_shift
    x2 = measured(cells.second_stimulus, second_noise, traits.second_sd, traits.second_growth) + traits.second_shift
    estimate, says_same = _infer(likelihood.model, traits, x1, x2, cells.is_combined, uniform_for_rule)

    is_setting = likelihood.is_setting
    answer = np.where(cells.task == CHOICES, estimate > 0, says_same)
    intended = np.where(is_setting, estimate + traits.motor_sd * motor_noise, answer)
    guessed_setting = cells.guesses[0] + np.ptp(cells.guesses) * uniform_for_guess
    if buttons := likelihood.parameters.buttons:
        intended = np.where(is_setting, np.take(buttons, cutpoints_of(buttons).searchsorted(estimate)), answer)
        guessed_setting = np.take(buttons, (len(buttons) * uniform_for_guess).astype(int))
    guess = np.where(is_setting, guessed_setting, uniform_for_guess < 0.5)
    response = np.where(uniform_for_lapse < likelihood.lapses(point), guess, intended)

    if not period:
        return response
    # On a circle, a setting is given within half a turn of the reported cue.
    nearest_turn = cells.first_stimulus + wrap(response - cells.first_stimulus, period)
    return np.where(is_setting, nearest_turn, response)


def _infer(
    model: str, traits: Traits, x1: Floats, x2: Floats, is_combined: Bools, uniform: Floats
) -> tuple[Floats, Bools]:
    """Give the observer's estimate of the reported cue, and whether they would call the two cues the same.

    `x1` and `x2` are the measurements less the prior's mean, as [repeat, cell]. `uniform` decides a random rule.
    """
    prior_variance = traits.prior_sd**2
    first_variance = traits.first_sd**2
    second_variance = traits.second_sd**2
    shrinkage = prior_variance / (prior_variance + first_variance)  # k
    from_first_alone = shrinkage * x1  # t
    discrepancy = x2 - from_first_alone  # e
    variance_if_one_cause = shrinkage * first_variance + second_variance  # Vₑ, of the discrepancy
    variance_if_two_causes = prior_variance + second_variance  # V₂, of the second measurement

    def log_odds_of_one_cause() -> Floats:  # L
        return (
            traits.rule
            + np.log(variance_if_two_causes / variance_if_one_cause) / 2
            + x2**2 / (2 * variance_if_two_causes)
            - discrepancy**2 / (2 * variance_if_one_cause)
        )

    merging: Any  # w: how far the estimate moves from the first cue's own toward the fused one
    match model:
        case "fusion":
            merging = 1
        case "averaging":
            merging = expit(log_odds_of_one_cause())
        case "selection":
            merging = log_odds_of_one_cause() > 0
        case "matching":
            merging = uniform < expit(log_odds_of_one_cause())
        case "criterion":
            merging = np.abs(x1 - x2) < traits.rule
        case _:
            merging = 0
    merging = np.where(is_combined, merging, 0)

    gain = shrinkage * first_variance / variance_if_one_cause  # g
    estimate = from_first_alone + gain * discrepancy * merging
    if model == "switching":
        uses_second = is_combined & (uniform > traits.rule)
        from_second_alone = prior_variance / variance_if_two_causes * x2
        estimate = np.where(uses_second, from_second_alone, estimate)
    return traits.prior_mean + estimate, merging > 0.5


def replicate(likelihood: CueLikelihood, point: Floats, rng: np.random.Generator) -> ObserverCells:
    """Give the same trials with new responses, from the observer at `point`."""
    cells, is_setting = likelihood.cells, likelihood.is_setting
    n_trials = cells.counts.sum(axis=0)
    p_positive = np.where(is_setting, 1, likelihood.predicted(point[None])[0])
    n_positive = rng.binomial(n_trials.astype(np.int64), p_positive)
    settings = np.where(is_setting, respond(likelihood, point, rng)[0], 0)
    return cells._replace(
        stimuli=np.array([cells.first_stimulus, cells.second_stimulus, settings]),
        counts=np.array([n_positive, n_trials - n_positive]),
    )


def simulate_model(
    model: str,
    sigmas: Mapping[Any, float],
    *,
    task: str | Sequence[str] = "settings",
    levels: ArrayLike = (-20, -10, -5, 0, 5, 10, 20),
    reported: Any = None,
    parameters: Mapping[str, float] | None = None,
    buttons: ArrayLike | None = None,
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
    buttons : array_like, optional
        The only values that settings can take. The nearest to the estimate is pressed.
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
    if not isinstance(sigmas, Mapping) or len(sigmas) != 2 or set(sigmas) & set(_OTHER_COLUMNS):
        raise OptionError(
            named("sigmas"), f" must map two cues to SDs, under names other than {_table.listing(_OTHER_COLUMNS)}."
        )
    cues = list(sigmas)
    stimuli = np.unique(_table.finite("levels", levels))
    if stimuli.size < 2 or not tasks:
        raise OptionError(named("levels"), " needs two or more different values, and ", named("task"), " one or more.")
    if period is not None:
        period = checks.number("period", period, low=1e-9, high=1e9)
    if reported is None:
        reported_cues = [0, 1]
    else:
        reported_cues = [cues.index(checks.one_of("reported", reported, cues))]
    n_passes = checks.whole("n_repeats", n_repeats) * checks.whole("n_observers", n_observers, high=10_000)
    checks.fits_in_memory("The trials", 60 * len(tasks) * stimuli.size**2 * n_passes, "Use fewer levels or repeats.")
    intervals = checks.whole("intervals", intervals, high=2)

    space = _usual_parameters(sigmas, tasks, stimuli, period, intervals)
    if buttons is not None:
        refuse_with_order(period=period)
        places = np.unique(_table.finite("buttons", buttons))
        checks.whole("The number of buttons", places.size, low=2, high=MOST_BUTTONS)
        space = space._replace(buttons=tuple(places.tolist()))
    cells = _factorial_design(stimuli, tasks, reported_cues, period)
    likelihood = CueLikelihood(model, cells, space.limited("parameters", parameters))
    point = likelihood.transform.low  # every parameter is fixed, so its lower bound is its value
    responses = respond(likelihood, point, seeding.generator(random_state), n_passes)

    names = [f"sim{number + 1}" for number in range(n_observers)]
    observers = np.repeat(names, n_repeats * cells.kind.size)
    columns = {name: np.tile(column, n_passes) for name, column in _design_columns(cells, cues).items()}
    return pd.DataFrame({"observer": observers, **columns, "response": responses.ravel()})


def _usual_parameters(
    sigmas: Mapping[Any, float], tasks: list[str], levels: Floats, period: float | None, intervals: int
) -> Parameters:
    """Fix the two cues' SDs at `sigmas`, and every other parameter at its default for a simulation."""
    cues = list(sigmas)
    span = float(np.ptp(levels))
    space = Parameters.default(
        cues,
        cues,
        tasks,
        scale=span,
        stimulus_range=(levels[0], levels[-1]),
        noise_growth="constant",
        biases=False,
        period=period,
        intervals=intervals,
    )
    values = {"kappa": span / 4, "p_common": 0.5, "p_reported": 0.7, "lapse": 0.01, "motor_sd": 0.0}
    if not period:
        values |= {"prior_sd": span / 2, "prior_mean": levels.mean()}
    sigma_names = space.names[: len(cues)]
    values |= dict(zip(sigma_names, sigmas.values(), strict=True))
    return space.limited("fixed", values)


def _factorial_design(
    levels: Floats, tasks: list[str], reported_cues: Sequence[int], period: float | None
) -> ObserverCells:
    """Give one cell for each cue alone at each level, and one for each pair of levels and each reported cue."""
    both_cues = 2  # the conditions are the first cue alone, the second alone, and this one
    kinds, stimuli = [], []
    for name in dict.fromkeys(tasks):
        task = TASKS.index(name)
        if task != UNITY:
            for cue, level in product(range(2), levels):
                kinds.append(Kind(task, 1, cue, first_sigma=cue, second_sigma=cue, first_cue=cue, second_cue=cue))
                stimuli.append((level, level, 0))

        first_cues = [0] if task == UNITY else reported_cues  # a same/different judgement reports neither cue
        for cue, level, other_level in product(first_cues, levels, levels):
            other = 1 - cue
            kinds.append(Kind(task, 2, both_cues, first_sigma=cue, second_sigma=other, first_cue=cue, second_cue=other))
            stimuli.append((level, level + wrap(other_level - level, period), 0))

    one_trial_each = np.tile([[1.0], [0.0]], len(kinds))
    cells = ObserverCells.of(np.array(kinds, np.intp), np.array(stimuli, float).T, one_trial_each, period)
    if period:
        return cells
    return cells._replace(guesses=levels[[0, -1]])  # the settings are only zeros so far, and must not widen this


def _design_columns(cells: ObserverCells, cues: list[Any]) -> dict[Any, np.ndarray]:
    """Describe each cell in the columns of a table of trials. A cue that is not shown is blank."""
    first_cue = cells.kind_columns.first_cue[cells.kind]
    labels = np.array([*cues, None], object)
    no_cue = len(cues)
    columns = {
        "task": np.array(TASKS)[cells.task],
        "condition": np.where(cells.is_combined, f"{cues[0]}+{cues[1]}", labels[first_cue]),
        "reported": labels[np.where(cells.task == UNITY, no_cue, first_cue)],
    }
    other_stimulus = np.where(cells.is_combined, cells.second_stimulus, np.nan)
    for index, cue in enumerate(cues):
        columns[cue] = np.where(first_cue == index, cells.first_stimulus, other_stimulus)
    return columns
