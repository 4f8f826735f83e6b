"""Simulated observers with known curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise._table.order import refuse_with_order
from cuewise.psychometric._engine.model import CurveModel
from cuewise.psychometric._ordered.responding import graded, with_guesses


def simulate_curves(
    locations: float | Mapping[Any, float] = 0.0,
    scales: float | Mapping[Any, float] = 1.0,
    *,
    shape: str = "normal",
    log: bool = False,
    guess: float = 0.0,
    lapse: float = 0.02,
    overdispersion: float = 0.0,
    n_trials: int = 120,
    n_observers: int = 1,
    n_blocks: int = 1,
    levels: ArrayLike | None = None,
    staircase: int | None = None,
    spread: float = 0.0,
    lapse_bias: float = 0.5,
    shift_sd: float = 0.0,
    stretch_sd: float = 0.0,
    random_state: RandomState = None,
    boundaries: ArrayLike | None = None,
    width: float | None = None,
) -> pd.DataFrame:
    """Simulate observers whose psychometric curves are known.

    Parameters
    ----------
    locations, scales : float or mapping
        The curve's parameters, which on a log axis are in natural logarithms. A mapping gives them by condition. A
        curve with a negative scale falls.
    shape, log, guess, lapse
        As in `fit_curves`, with numbers for the rates.
    overdispersion : float, default 0
        The SD of a level's probability between blocks, as a share of the largest possible.
    n_trials : int, default 120
        Trials in each curve.
    n_observers, n_blocks : int, default 1
        The number of observers, and of blocks into which each curve's trials are split.
    levels : array_like, optional
        Stimulus values, shown in turn. By default eight span a typical curve from 2% to 98% of its rise, or
        eleven span all its boundaries.
    staircase : int, optional
        Start at the highest level, go down one after this many positive responses in a row, and up one after any other.
    spread : float, default 0
        The SD between observers of the log scale and, in scales, of the location. Conditions move together.
    lapse_bias : float, default 0.5
        Without `guess`, the share of lapses on which the response is positive.
    shift_sd, stretch_sd : float, default 0
        The SD between each curve's blocks of its location, in scales, and of its log scale.
    random_state : None, int, RandomState or Generator
        The seed.
    boundaries : array_like, optional
        For ordered responses, where each gives way to the next, measured from the location. They are numbered from 1.
    width : float, optional
        With ``shape="window"``, the distance between its two boundaries, whose centre is the location.

    Returns
    -------
    DataFrame
        Columns ``observer``, ``condition``, ``block``, ``stimulus`` and ``response`` (0 or 1). Observers are named
        "sim1", "sim2" and so on.
    """
    guess = checks.number("guess", guess)
    lapse = checks.number("lapse", lapse)
    is_window = shape == "window"
    cutpoints = _cutpoints(boundaries, width, is_window=is_window)
    if cutpoints is not None:
        refuse_with_order(guess=guess or None, overdispersion=overdispersion or None, staircase=staircase)
        refuse_with_order(
            lapse_bias=None if lapse_bias == 0.5 else lapse_bias, shape=shape if shape == "gumbel" else None
        )
    model = CurveModel.checked("normal" if is_window else shape, log, guess, lapse, overdispersion=False)
    if checks.number("lapse_bias", lapse_bias, low=0, high=1, ends="[]") != 0.5:
        if guess:
            raise OptionError(named("lapse_bias"), " is for a task without ", named("guess"), ".")
        model, guess = model._replace(lapse_bias=True), lapse_bias
    checks.number("overdispersion", overdispersion, low=0, high=1, ends="[)")
    checks.number("spread", spread, low=0, high=3, ends="[]")
    checks.number("shift_sd", shift_sd, low=0, high=100, ends="[]")
    checks.number("stretch_sd", stretch_sd, low=0, high=3, ends="[]")
    conditions = _conditions(locations, scales)
    location = _by_condition("locations", locations, conditions)
    scale = _by_condition("scales", scales, conditions)
    if not scale.all():
        raise OptionError(named("scales"), " cannot be zero.")
    typical_scale = np.copysign(np.abs(scale).mean(), scale[0])
    x = _axis_levels(levels, model, location.mean(), typical_scale, cutpoints)
    n_observers = checks.whole("n_observers", n_observers)
    n_trials = checks.whole("n_trials", n_trials)
    n_blocks = checks.whole("n_blocks", n_blocks, high=n_trials)
    n_curves = n_observers * len(conditions)
    n_cells = n_curves * (n_trials + n_blocks * x.size)
    checks.fits_in_memory("The table", 30 * n_cells, "Simulate fewer trials.")

    rng = seeding.generator(random_state)
    # These broadcast to [observer, condition, block, level].
    shift, log_stretch = spread * rng.standard_normal((2, n_observers, 1, 1, 1))
    distance = x - location[:, None, None] - shift * typical_scale
    z = distance / (scale[:, None, None] * np.exp(log_stretch))
    z = np.repeat(z, n_blocks, axis=2).reshape(n_curves, n_blocks, x.size)
    if shift_sd or stretch_sd:
        block_shift, block_stretch = rng.standard_normal((2, n_curves, n_blocks, 1))
        z = (z - shift_sd * block_shift) / np.exp(stretch_sd * block_stretch)
    p = model.probability(z, guess, lapse)
    if overdispersion:
        concentration = overdispersion**-2 - 1
        p = rng.beta(concentration * p + 1e-12, concentration * (1 - p) + 1e-12)

    block = np.arange(n_trials) * n_blocks // n_trials
    uniform = rng.random((n_curves, n_trials))  # a response is positive if this is below its probability
    if staircase is None:
        level_shown = np.tile(np.arange(n_trials) % x.size, (n_curves, 1))
    else:
        level_shown = _staircases(p, block, uniform, checks.whole("staircase", staircase, high=20))
    shown = np.arange(n_curves)[:, None], block, level_shown
    if cutpoints is None:
        responses = (uniform < p[shown]).astype(int)
    else:
        own_scales = np.abs(scale[:, None] * np.exp(log_stretch[..., 0])).reshape(n_curves, 1)
        noise = rng.logistic(size=uniform.shape) if shape == "logistic" else rng.standard_normal(uniform.shape)
        stretch = np.exp(stretch_sd * block_stretch[:, block, 0]) if stretch_sd else 1
        ranks = graded((z[shown] + noise) * own_scales * stretch, cutpoints, 0, 0 if is_window else lapse, rng)
        responses = with_guesses((ranks == 1).astype(np.intp), 2, lapse, rng) if is_window else ranks + 1

    observers = [f"sim{number + 1}" for number in range(n_observers)]
    conditions_of_one_observer = [label for label in conditions for _ in range(n_trials)]
    stimuli = np.exp(x) if log else x
    return pd.DataFrame(
        {
            "observer": np.repeat(observers, len(conditions) * n_trials),
            "condition": conditions_of_one_observer * n_observers,
            "block": np.tile(block + 1, n_curves),
            "stimulus": stimuli[level_shown].ravel(),
            "response": responses.ravel(),
        }
    )


def _cutpoints(boundaries: ArrayLike | None, width: float | None, *, is_window: bool) -> Floats | None:
    if is_window != (width is not None) or (is_window and boundaries is not None):
        raise OptionError(
            Option("shape", "window"), " goes with ", named("width"), ", and with no ", named("boundaries"), "."
        )
    if width is not None:
        return checks.number("width", width, low=0) * np.array([-0.5, 0.5])
    if boundaries is None:
        return None
    cutpoints = np.ravel(_table.finite("boundaries", boundaries))
    checks.whole("The number of boundaries", cutpoints.size)
    return cutpoints


def _conditions(locations: float | Mapping[Any, float], scales: float | Mapping[Any, float]) -> list[Any]:
    """Give the conditions that the mappings name. Two plain numbers make a single condition."""
    mappings = [values for values in (locations, scales) if isinstance(values, Mapping)]
    if not mappings:
        return [_table.ONLY]
    conditions = list(mappings[0])
    if not conditions or any(set(values) != set(conditions) for values in mappings):
        raise OptionError(named("locations"), " and ", named("scales"), " must name the same conditions.")
    return conditions


def _by_condition(name: str, values: float | Mapping[Any, float], conditions: list[Any]) -> Floats:
    if not isinstance(values, Mapping):
        values = dict.fromkeys(conditions, values)
    return np.array([checks.number(name, values[label]) for label in conditions])


def _axis_levels(
    levels: ArrayLike | None, model: CurveModel, location: float, scale: float, cutpoints: Floats | None
) -> Floats:
    """Give the stimulus levels on the curve's axis, in ascending order."""
    if levels is None and cutpoints is not None:
        margin = abs(scale) * model.function.quantile(0.98)
        return location + np.linspace(cutpoints.min() - margin, cutpoints.max() + margin, 11)
    if levels is None:
        z = np.linspace(model.function.quantile(0.02), model.function.quantile(0.98), 8)
        return np.sort(location + scale * z)
    x = np.unique(_table.finite("levels", levels))
    if not x.size or (model.log and x[0] <= 0):
        raise OptionError(named("levels"), " must hold one or more stimuli, and on a log axis they must be above zero.")
    return np.log(x) if model.log else x


def _staircases(p: Floats, block: Ints, uniform: Floats, run_length: int) -> Ints:
    """Run a one-up, `run_length`-down staircase for each curve, and give the level shown as [curve, trial].

    `p` is [curve, block, level], `block` is each trial's, and `uniform` is [curve, trial].
    """
    n_curves, n_trials = uniform.shape
    curves = np.arange(n_curves)
    top_level = p.shape[2] - 1
    level_shown = np.empty((n_curves, n_trials), int)
    level = np.full(n_curves, top_level)
    positives_in_a_row = np.zeros(n_curves, int)
    for trial in range(n_trials):
        level_shown[:, trial] = level
        is_positive = uniform[:, trial] < p[curves, block[trial], level]
        positives_in_a_row = np.where(is_positive, positives_in_a_row + 1, 0)
        goes_up = ~is_positive
        goes_down = positives_in_a_row == run_length
        level = np.clip(level + goes_up - goes_down, 0, top_level)
        positives_in_a_row %= run_length
    return level_shown
