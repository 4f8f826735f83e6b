"""Simulated observers, and trial tables of what they do."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, RandomState
from cuewise.cues._choices.scores import summed_probability
from cuewise.cues._experiment.design import Combined
from cuewise.cues._power.population import Population, cue_shapes, points

NOISES = ("gaussian", "t5", "outliers")
_OUTLIER_RATE, _OUTLIER_SCALE = 0.03, 5.0


def default_levels(sigmas: Floats, intervals: int) -> Floats:
    """Space nine stimuli over 2.5 SDs of a typical cue's curve on either side."""
    return np.linspace(-2.5, 2.5, 9) * np.sqrt(intervals) * np.exp(np.nanmean(np.log(sigmas)))


def number_list(name: str, values: ArrayLike) -> Floats:
    array = np.atleast_1d(_table.finite(name, values))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a number or a list of numbers.")
    return array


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

    Returns
    -------
    DataFrame
        Columns ``observer``, ``block``, ``condition``, ``target`` and ``response``. With conflicts, each cue's value
        is in a column such as ``target_A``. Observers are named "sim1", "sim2" and so on.
    """
    population = Population.checked(sigmas, combined, strategy, spread, correlation, weights)
    checks.one_of("noise", noise, NOISES)
    conditions, targets = population.design.conditions, number_list("targets", targets)
    slopes = slope if isinstance(slope, Mapping) else dict.fromkeys(conditions, slope)
    if unknown := [name for name in slopes if name not in conditions]:
        raise OptionError(named("slope"), f" names {unknown}, but the conditions are {list(conditions)}.")
    population = population.reporting(binding)
    layout = _Layout(population, "target", targets, conflicts, biases, n_trials, n_observers)
    gains = [checks.number("slope", slopes.get(name, 1.0)) for name in layout.names]
    growth = checks.number("noise_growth", noise_growth, low=0, high=1e40, ends="[]")
    dimensions, elongation = (
        checks.whole("dimensions", dimensions, high=3),
        checks.number("elongation", elongation, low=1e-3, high=1e3),
    )
    checks.one_of("anisotropic", anisotropic, (True, False))
    if anisotropic and (dimensions == 1 or strategy == "switching"):
        raise OptionError(
            named("anisotropic"), " needs two or three ", named("dimensions"), ", and observers who do not switch."
        )
    shapes, middle = cue_shapes(len(gains), dimensions, elongation), np.eye(dimensions)[0] * targets.mean()
    rng, responses = seeding.generator(random_state), []
    for _ in range(n_observers):
        by_condition = zip(*population.draw_axes(shapes, rng, anisotropic=anisotropic), strict=True)
        for axes, values, level, bias, gain in zip(
            by_condition, layout.cue_values, layout.levels, layout.biases, gains, strict=True
        ):
            errors = draw_noise(noise, len(values) * dimensions, rng).reshape(-1, dimensions)
            estimates = points(axes, values, errors * (1 + growth * np.abs(level))[:, None], rng)
            responses.append(middle + gain * (estimates - middle) + bias[:, None])
    return layout.table(responses)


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
) -> pd.DataFrame:
    """Simulate observers who say whether a stimulus is above zero.

    Parameters
    ----------
    sigmas, combined, strategy, n_trials, n_observers, conflicts, spread, correlation, weights, random_state
        As in `simulate_settings`.
    binding, biases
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

    Returns
    -------
    DataFrame
        Columns ``observer``, ``block``, ``condition``, ``stimulus`` and ``response`` (0 or 1). With conflicts, each
        cue's value is in a column such as ``stimulus_A``.
    """
    is_summed = bool(checks.one_of("guess", guess, (0, 0.5))) and strategy == "summation"
    population = Population.checked(
        sigmas, combined, "optimal" if is_summed else strategy, spread, correlation, weights
    )
    if guess and (np.any(conflicts) or np.any(biases) or binding is not None):
        raise OptionError("Trials that are scored with ", named("guess"), " have no conflicts, biases or binding.")
    checks.whole("intervals", intervals, high=2)
    checks.number("lapse", lapse, low=0, high=1, ends="[]")
    levels = default_levels(population.sigmas, intervals) if levels is None else number_list("levels", levels)
    population = population.reporting(binding)
    layout = _Layout(
        population, "stimulus", np.abs(levels) if guess else levels, conflicts, biases, n_trials, n_observers
    )
    rng, responses, design = seeding.generator(random_state), [], population.design
    for _ in range(n_observers):
        mixtures = population.draw(rng)
        chances = [
            mixture.choice_probability(values + bias[:, None], intervals, lapse)
            for mixture, values, bias in zip(mixtures, layout.cue_values, layout.biases, strict=True)
        ]
        for index, cues in zip(design.combined, design.cues, strict=True) if is_summed else ():
            z = np.array([layout.levels[index] / (mixtures[cue].sd * np.sqrt(intervals)) for cue in cues])
            chances[index] = summed_probability(z, lapse)
        responses += [(rng.random(chance.size) < chance).astype(int) for chance in chances]
    return layout.table(responses)


def draw_noise(kind: str, size: int, rng: np.random.Generator) -> Floats:
    if kind == "t5":
        return rng.standard_t(5, size) * np.sqrt(3 / 5)
    scale = np.where(rng.random(size) < _OUTLIER_RATE, _OUTLIER_SCALE, 1) if kind == "outliers" else 1
    return scale * rng.standard_normal(size)


class _Layout:
    """The trials that every simulated observer is shown."""

    def __init__(
        self,
        population: Population,
        column: str,
        levels: Floats,
        conflicts: ArrayLike,
        biases: ArrayLike,
        n_trials: int,
        n_observers: int,
    ) -> None:
        design, biases = population.design, number_list("biases", biases)
        conflicts, self._n_observers = number_list("conflicts", conflicts), checks.whole("n_observers", n_observers)
        n_rows = checks.whole("n_trials", n_trials) * n_observers * len(design.conditions) * conflicts.size
        checks.fits_in_memory("The table", n_rows * (30 + len(design.conditions)), "Simulate fewer trials.")
        members, parts = design.members(), []
        self.cue_values: list[Floats] = []
        self.levels: list[Floats] = []
        self.biases: list[Floats] = []
        self.names: list[Hashable] = []
        for condition in design.conditions:
            cues: Sequence[Hashable] = members.get(condition, [condition])
            shifts = conflicts if len(cues) > 1 else np.zeros(1)
            level = np.tile(np.resize(levels, n_trials), shifts.size)
            values = level[:, None] + np.outer(np.repeat(shifts, n_trials), [0.5] + [-0.5] * (len(cues) - 1))
            self.cue_values.append(values)
            self.levels.append(level)
            block, is_asked = (
                np.tile(np.arange(n_trials), shifts.size),
                population.binding is not None and len(cues) > 1,
            )
            session, (name, asked) = (
                block * biases.size // n_trials,
                cast(Any, condition) if is_asked else (condition, None),
            )
            self.biases.append(biases[session])
            self.names.append(name)
            part: dict[str, Any] = {"block": block + 1, "condition": [name] * level.size}
            part |= {"session": session + 1} if biases.size > 1 else {}
            part |= {"reported": [asked] * level.size} if is_asked else {}
            per_cue = {f"{column}_{label_text(cue)}": x for cue, x in zip(cues, values.T, strict=True)}
            parts.append(pd.DataFrame(part | {column: level} | (per_cue if conflicts.any() else {})))
        self._trials = pd.concat(parts, ignore_index=True)

    def table(self, responses: list[Any]) -> pd.DataFrame:
        size = len(self._trials)
        table = self._trials.iloc[np.tile(np.arange(size), self._n_observers)].reset_index(drop=True)
        table.insert(0, "observer", np.repeat([f"sim{n + 1}" for n in range(self._n_observers)], size))
        axes = np.concatenate(responses).reshape(len(table), -1).T
        names = ["response"] if len(axes) == 1 else [f"response_{axis}" for axis in "xyz"]
        return table.assign(**dict(zip(names, axes, strict=False)))
