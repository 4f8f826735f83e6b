"""Simulated observers with known curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise.psychometric._engine.model import CurveModel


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
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Simulate observers whose psychometric curves are known.

    Parameters
    ----------
    locations, scales : float or mapping
        The curve's parameters, which on a log axis are in natural logarithms. A mapping gives them by condition.
    shape, log, guess, lapse
        As in `fit_curves`, with numbers for the rates.
    overdispersion : float, default 0
        The SD of a level's probability between blocks, as a share of the largest possible.
    n_trials : int, default 120
        Trials in each curve.
    n_observers, n_blocks : int, default 1
        The number of observers, and of blocks into which each curve's trials are split.
    levels : array_like, optional
        Stimulus values, shown in turn. By default eight span a typical curve from 2% to 98% of its rise.
    staircase : int, optional
        Start at the highest level, go down one after this many positive responses in a row, and up one after any other.
    spread : float, default 0
        The SD between observers of the log scale and, in scales, of the location. Conditions move together.
    random_state : None, int, RandomState or Generator
        The seed.

    Returns
    -------
    DataFrame
        Columns ``observer``, ``condition``, ``block``, ``stimulus`` and ``response`` (0 or 1). Observers are named
        "sim1", "sim2" and so on.
    """
    guess, lapse = checks.number("guess", guess), checks.number("lapse", lapse)
    model = CurveModel.checked(shape, log, guess, lapse, False)
    checks.number("overdispersion", overdispersion, low=0, high=1, ends="[)")
    checks.number("spread", spread, low=0, high=3, ends="[]")
    keyed = [values for values in (locations, scales) if isinstance(values, Mapping)]
    conditions = list(keyed[0]) if keyed else [_table.ONLY]
    if not conditions or any(set(values) != set(conditions) for values in keyed):
        raise OptionError(named("locations"), " and ", named("scales"), " must name the same conditions.")
    location, scale = _by_condition("locations", locations, conditions), _by_condition("scales", scales, conditions, 0)
    x = _axis_levels(levels, model, location.mean(), scale.mean())
    size = checks.whole("n_observers", n_observers), len(conditions), checks.whole("n_trials", n_trials)
    n_cells = size[0] * size[1] * (n_trials + checks.whole("n_blocks", n_blocks, high=n_trials) * x.size)
    checks.fits_in_memory("The table", 30 * n_cells, "Simulate fewer trials.")

    rng = seeding.generator(random_state)
    shift, stretch = spread * rng.standard_normal((2, n_observers, 1, 1, 1))
    z = (x - location[:, None, None] - shift * scale.mean()) / (scale[:, None, None] * np.exp(stretch))
    p = np.repeat(model.probability(z, guess, lapse), n_blocks, axis=2).reshape(-1, n_blocks, x.size)
    if overdispersion:
        concentration = overdispersion**-2 - 1
        p = rng.beta(concentration * p + 1e-12, concentration * (1 - p) + 1e-12)
    block, luck = np.arange(n_trials) * n_blocks // n_trials, rng.random((len(p), n_trials))
    shown = np.tile(np.arange(n_trials) % x.size, (len(p), 1))
    if staircase is not None:
        shown = _staircases(p, block, luck, checks.whole("staircase", staircase, high=20))
    return pd.DataFrame(
        {
            "observer": np.repeat([f"sim{n + 1}" for n in range(n_observers)], size[1] * n_trials),
            "condition": [label for label in conditions for _ in range(n_trials)] * n_observers,
            "block": np.tile(block + 1, len(p)),
            "stimulus": (np.exp(x) if log else x)[shown].ravel(),
            "response": (luck < p[np.arange(len(p))[:, None], block, shown]).ravel().astype(int),
        }
    )


def _by_condition(
    name: str, values: float | Mapping[Any, float], conditions: list[Any], low: float = -np.inf
) -> Floats:
    own = values if isinstance(values, Mapping) else dict.fromkeys(conditions, values)
    return np.array([checks.number(name, own[label], low=low) for label in conditions])


def _axis_levels(levels: ArrayLike | None, model: CurveModel, location: float, scale: float) -> Floats:
    if levels is None:
        return location + scale * np.linspace(model.function.quantile(0.02), model.function.quantile(0.98), 8)
    x = np.unique(_table.finite("levels", levels))
    if not x.size or (model.log and x[0] <= 0):
        raise OptionError(named("levels"), " must hold one or more stimuli, and on a log axis they must be above zero.")
    return np.log(x) if model.log else x


def _staircases(p: Floats, block: Ints, luck: Floats, run_length: int) -> Ints:
    """Run a staircase for each curve in `p`, which is [curve, block, level]."""
    shown, curves = np.empty(luck.shape, int), np.arange(len(p))
    level, run = np.full(len(p), p.shape[2] - 1), np.zeros(len(p), int)
    for trial in range(luck.shape[1]):
        shown[:, trial] = level
        is_positive = luck[:, trial] < p[curves, block[trial], level]
        run = (run + 1) * is_positive
        level = np.clip(level + ~is_positive - (run == run_length), 0, p.shape[2] - 1)
        run %= run_length
    return shown
