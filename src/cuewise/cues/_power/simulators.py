"""Tables of trials from simulated observers, who make continuous settings or choices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, RandomState
from cuewise.cues._choices.scores import summed_probability
from cuewise.cues._experiment.design import Combined, Design
from cuewise.cues._power.population import Mixture, Population, cue_shapes, draw_estimates
from cuewise.cues._power.schedule import ConditionTrials, Schedule, number_list
from cuewise.psychometric._ordered.responding import graded, with_guesses

NOISES = ("gaussian", "t5", "outliers")
_OUTLIER_RATE = 0.03
_OUTLIER_SCALE = 5.0
_REACH_OF_GUESSES = 20  # SDs


def default_levels(sigmas: Floats, intervals: int) -> Floats:
    """Space nine stimuli over 2.5 SDs of a typical cue's curve on either side."""
    typical_sigma = np.exp(np.nanmean(np.log(sigmas)))
    return np.linspace(-2.5, 2.5, 9) * np.sqrt(intervals) * typical_sigma


def draw_noise(kind: str, size: int, rng: np.random.Generator) -> Floats:
    """Draw errors of one of the `NOISES`. Their variance is 1, apart from any outliers."""
    if kind == "t5":
        return rng.standard_t(5, size) * np.sqrt(3 / 5)  # Student's t has the variance df / (df − 2)
    if kind == "outliers":
        scale = np.where(rng.random(size) < _OUTLIER_RATE, _OUTLIER_SCALE, 1)
        return scale * rng.standard_normal(size)
    return rng.standard_normal(size)


def simulate_settings(
    sigmas: Mapping[Any, float],
    *,
    combined: Combined | None = None,
    strategy: str = "optimal",
    n_trials: int = 60,
    n_observers: int = 1,
    targets: ArrayLike = 0.0,
    conflicts: ArrayLike = 0.0,
    slope: float | Mapping[Any, float] = 1.0,
    spread: float = 0.0,
    correlation: float = 0.5,
    weights: ArrayLike | None = None,
    noise: str = "gaussian",
    random_state: RandomState = None,
    noise_growth: float = 0.0,
    dimensions: int = 1,
    elongation: float = 1.0,
    anisotropic: bool = False,
    binding: float | None = None,
    biases: ArrayLike = 0.0,
    n_sessions: int = 1,
    shift_sd: float = 0.0,
    stretch_sd: float = 0.0,
    lapse: float = 0.0,
    buttons: ArrayLike | None = None,
) -> pd.DataFrame:
    """Simulate observers who make continuous settings.

    Parameters
    ----------
    sigmas : mapping
        The SD in each single-cue condition, as in ``{"A": 2.0, "V": 1.5}``.
    combined : mapping, optional
        Each combined condition's cues. By default one condition, named like "A+V", combines them all.
    strategy : str, default "optimal"
        "optimal" weighs independent cues by their reliability. "correlated" is optimal, with non-negative weights,
        for cues whose errors correlate. "fixed-weights" averages with `weights`. "best-cue" and "worst-cue" use one
        cue. "switching" picks one cue on each trial, with `weights` as the probabilities.
    n_trials : int, default 60
        Trials in each condition, and in a combined condition at each conflict.
    n_observers : int, default 1
        The number of observers.
    targets : float or array_like, default 0
        True values, shown in turn.
    conflicts : float or array_like, default 0
        Differences between the first cue and the others, split evenly about the target.
    slope : float or mapping, default 1
        How far settings follow the target from the mean target; a mapping gives it by condition.
    spread : float, default 0
        The SD between observers of each cue's log SD.
    correlation : float, default 0.5
        The correlation between cues, for the "correlated" strategy only.
    weights : array_like, optional
        By default equal for "fixed-weights", and the optimal weights for "switching".
    noise : {"gaussian", "t5", "outliers"}, default "gaussian"
        The errors' shape: Gaussian, Student's t with 5 degrees of freedom and the same variance, or Gaussian with
        3% of errors five times as wide.
    random_state : None, int, RandomState or Generator
        The seed.
    noise_growth : float, default 0
        Every SD is multiplied by ``1 + noise_growth * abs(target)``.
    dimensions : {1, 2, 3}, default 1
        With more than one, the responses are points, in ``response_x``, ``response_y`` and ``response_z``. Targets and
        conflicts lie along x, and each of `sigmas` is the root of the variances summed over the axes.
    elongation : float, default 1
        How many times wider the first cue's points scatter along x than across it, the second's along y, and so on.
    anisotropic : bool, default False
        Whether observers weigh the cues on each axis by their reliability on that axis.
    binding : float, optional
        If given, each combination is shown once for each of its cues, and the column ``reported`` says which is asked
        about. The report moves this share of the way from that cue's own estimate to the combined one.
    biases : float or array_like, default 0
        Constant errors. With several, the trials are split in order into as many values of the column ``session``.
    n_sessions : int, default 1
        The number of sessions, if `biases` does not give it.
    shift_sd, stretch_sd : float, default 0
        The SD between an observer's sessions of the constant error, which the conditions share, and of each
        condition's log SD.
    lapse : float, default 0
        The share of settings that are guesses, which fall anywhere within 20 of the largest SD beyond the targets.
    buttons : array_like, optional
        The values of a row of buttons. The observer presses the one nearest to their estimate, or any on a guess.

    Returns
    -------
    DataFrame
        Columns ``observer``, ``block``, ``condition``, ``target`` and ``response``. With conflicts, each cue's value
        is in a column such as ``target_A``. Observers are named "sim1", "sim2" and so on.
    """
    population = Population.checked(sigmas, combined, strategy, spread, correlation, weights)
    checks.one_of("noise", noise, NOISES)
    targets = number_list("targets", targets)
    slope_by_name = _slope_by_name(slope, population.design)
    population = population.reporting(binding)
    schedule = Schedule(population, "target", targets, conflicts, biases, n_trials, n_observers, n_sessions)
    check_sessions(shift_sd, stretch_sd)
    checks.number("lapse", lapse, low=0, high=1, ends="[]")
    reach = _REACH_OF_GUESSES * np.nanmax(population.sigmas)
    slopes = [checks.number("slope", slope_by_name.get(trials.name, 1.0)) for trials in schedule.conditions]
    noise_growth = checks.number("noise_growth", noise_growth, low=0, high=1e40, ends="[]")
    dimensions = checks.whole("dimensions", dimensions, high=3)
    elongation = checks.number("elongation", elongation, low=1e-3, high=1e3)
    checks.one_of("anisotropic", anisotropic, (True, False))
    if anisotropic and (dimensions == 1 or strategy == "switching"):
        raise OptionError(
            named("anisotropic"), " needs two or three ", named("dimensions"), ", and observers who do not switch."
        )

    shapes = cue_shapes(len(schedule.conditions), dimensions, elongation)
    mean_target = np.zeros(dimensions)
    mean_target[0] = targets.mean()
    rng = seeding.generator(random_state)
    responses = []
    for _ in range(n_observers):
        by_axis = population.draw_axes(shapes, rng, anisotropic=anisotropic)
        by_condition = zip(*by_axis, strict=True)
        shifts = schedule.draw_shifts(shift_sd, rng)
        for axes, trials, own_slope in zip(by_condition, schedule.conditions, slopes, strict=True):
            errors = draw_noise(noise, trials.levels.size * dimensions, rng).reshape(-1, dimensions)
            constant_errors, stretches = trials.shifts_and_stretches(shifts, stretch_sd, rng)
            errors *= (stretches * (1 + noise_growth * np.abs(trials.levels)))[:, None]
            estimates = draw_estimates(axes, trials.cue_values, errors, rng)
            settings = mean_target + own_slope * (estimates - mean_target) + constant_errors[:, None]
            if buttons is not None:
                settings = _pressed(np.unique(number_list("buttons", buttons)), settings, lapse, rng)
            elif lapse:
                guesses = rng.uniform(targets.min() - reach, targets.max() + reach, settings.shape)
                settings = np.where(rng.random((len(settings), 1)) < lapse, guesses, settings)
            responses.append(settings)
    return schedule.table(responses)


def _pressed(buttons: Floats, estimates: Floats, lapse: float, rng: np.random.Generator) -> Floats:
    checks.whole("The number of buttons", buttons.size, low=2)
    nearest = np.searchsorted((buttons[1:] + buttons[:-1]) / 2, estimates)
    return buttons[with_guesses(nearest, buttons.size, lapse, rng)]


def check_sessions(shift_sd: float, stretch_sd: float) -> None:
    checks.number("shift_sd", shift_sd, low=0, high=1e40, ends="[]")
    checks.number("stretch_sd", stretch_sd, low=0, high=3, ends="[]")


def _slope_by_name(slope: float | Mapping[Any, float], design: Design) -> Mapping[Any, float]:
    if not isinstance(slope, Mapping):
        return dict.fromkeys(design.conditions, slope)
    unknown = [name for name in slope if name not in design.conditions]
    if unknown:
        raise OptionError(named("slope"), f" names {unknown}, but the conditions are {list(design.conditions)}.")
    return slope


def simulate_choices(
    sigmas: Mapping[Any, float],
    *,
    intervals: int,
    combined: Combined | None = None,
    strategy: str = "optimal",
    n_trials: int = 360,
    n_observers: int = 1,
    levels: ArrayLike | None = None,
    conflicts: ArrayLike = 0.0,
    lapse: float = 0.02,
    spread: float = 0.0,
    correlation: float = 0.5,
    weights: ArrayLike | None = None,
    random_state: RandomState = None,
    binding: float | None = None,
    biases: ArrayLike = 0.0,
    guess: float = 0,
    n_sessions: int = 1,
    shift_sd: float = 0.0,
    stretch_sd: float = 0.0,
    lapse_bias: float = 0.5,
    overdispersion: float = 0.0,
    boundaries: ArrayLike | None = None,
    confidence_sd: float = 0.0,
) -> pd.DataFrame:
    """Simulate observers who say whether a stimulus is above zero.

    Parameters
    ----------
    sigmas, combined, strategy, n_trials, n_observers, conflicts, spread, correlation, weights, random_state
        As in `simulate_settings`.
    binding, biases, n_sessions, shift_sd, stretch_sd
        Likewise.
    intervals : {1, 2}
        With 2, the stimulus is the difference between two equally noisy intervals.
    levels : array_like, optional
        Stimulus values, shown in turn. By default nine span 2.5 SDs of a typical cue's curve on either side.
    lapse : float, default 0.02
        The share of trials on which the observer guesses.
    guess : {0, 0.5}, default 0
        With 0.5, the levels count by their size, and the response is 1 where it is correct. The strategy may then
        also be "summation": correct if any cue alone detects the stimulus, and otherwise a guess.
    lapse_bias, overdispersion
        As in `psychometric.simulate_curves`, with sessions for its blocks.
    boundaries : array_like, optional
        For graded choices, the estimates at which the response steps up. The responses are then numbered from 1.
    confidence_sd : float, default 0
        The SD between trials of the boundaries but the middle one, in the stimulus's units. It never changes a choice.

    Returns
    -------
    DataFrame
        Columns ``observer``, ``block``, ``condition``, ``stimulus`` and ``response`` (0 or 1). With conflicts, each
        cue's value is in a column such as ``stimulus_A``.
    """
    checks.one_of("guess", guess, (0, 0.5))
    is_scored = bool(guess)
    # Summation has no weights. Its single cues are like any observer's, and its combinations are replaced below.
    is_summation = is_scored and strategy == "summation"
    weighting = "optimal" if is_summation else strategy
    population = Population.checked(sigmas, combined, weighting, spread, correlation, weights)
    if is_scored and (np.any(conflicts) or np.any(biases) or shift_sd or lapse_bias != 0.5 or binding is not None):
        raise OptionError("Trials that are scored with ", named("guess"), " have no conflicts, biases or binding.")
    checks.whole("intervals", intervals, high=2)
    checks.number("lapse", lapse, low=0, high=1, ends="[]")
    stimuli = default_levels(population.sigmas, intervals) if levels is None else number_list("levels", levels)
    if is_scored:
        stimuli = np.abs(stimuli)
    population = population.reporting(binding)
    schedule = Schedule(population, "stimulus", stimuli, conflicts, biases, n_trials, n_observers, n_sessions)
    check_sessions(shift_sd, stretch_sd)
    checks.number("lapse_bias", lapse_bias, low=0, high=1, ends="[]")
    checks.number("overdispersion", overdispersion, low=0, high=1, ends="[)")
    confidence_sd = checks.number("confidence_sd", confidence_sd, low=0, high=1e100, ends="[]")
    if boundaries is not None and (guess or overdispersion or lapse_bias != 0.5):
        raise OptionError(named("boundaries"), " goes with no guess rate, overdispersion or bias of lapses.")

    design = population.design
    rng = seeding.generator(random_state)
    responses = []
    for _ in range(n_observers):
        mixtures = population.draw(rng)
        shifts = schedule.draw_shifts(shift_sd, rng)
        if boundaries is not None:
            for mixture, trials in zip(mixtures, schedule.conditions, strict=True):
                estimates = _estimates(mixture, trials, intervals, shifts, stretch_sd, rng)
                grades = graded(estimates, number_list("boundaries", boundaries), confidence_sd, lapse, rng)
                responses.append(1 + grades)
            continue
        probabilities = []
        for mixture, trials in zip(mixtures, schedule.conditions, strict=True):
            constant_errors, stretches = trials.shifts_and_stretches(shifts, stretch_sd, rng)
            perceived = (trials.cue_values + constant_errors[:, None]) / stretches[:, None]
            probabilities.append(mixture.choice_probability(perceived, intervals, lapse, lapse_bias))
        if is_summation:
            for index, cues in zip(design.combined, design.cues, strict=True):
                alone = [mixtures[cue] for cue in cues]
                probabilities[index] = _summation(alone, schedule.conditions[index].levels, intervals, lapse)
        for probability, trials in zip(probabilities, schedule.conditions, strict=True):
            if overdispersion:
                probability = _overdispersed(probability, trials, overdispersion, rng)
            is_positive = rng.random(probability.size) < probability
            responses.append(is_positive.astype(int))
    return schedule.table(responses)


def _estimates(
    mixture: Mixture,
    trials: ConditionTrials,
    intervals: int,
    shifts: Floats,
    stretch_sd: float,
    rng: np.random.Generator,
) -> Floats:
    """Draw the noisy estimate of the stimulus on each trial."""
    constant_errors, stretches = trials.shifts_and_stretches(shifts, stretch_sd, rng)
    noise = np.sqrt(intervals) * stretches * rng.standard_normal(stretches.size)
    return draw_estimates([mixture], trials.cue_values, noise[:, None], rng)[:, 0] + constant_errors


def _overdispersed(p: Floats, trials: ConditionTrials, overdispersion: float, rng: np.random.Generator) -> Floats:
    """Give each stimulus in each session a probability of its own, from a beta distribution about `p`."""
    stimuli = np.column_stack([trials.session, trials.cue_values])
    _, first, cell = np.unique(stimuli, axis=0, return_index=True, return_inverse=True)
    concentration = overdispersion**-2 - 1
    return rng.beta(concentration * p[first] + 1e-12, concentration * (1 - p[first]) + 1e-12)[cell.ravel()]


def _summation(cues: list[Mixture], levels: Floats, intervals: int, lapse: float) -> Floats:
    """Give the chance of a correct response at each level, if any one of the cues may detect the stimulus."""
    z = np.array([levels / (cue.sd * np.sqrt(intervals)) for cue in cues])
    return summed_probability(z, lapse)
