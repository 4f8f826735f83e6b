"""Simulated observers who rate two categories of stimulus."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.typing import RandomState
from cuewise.psychometric._ordered.responding import graded


def simulate_ratings(
    means: float | Mapping[Any, float] = 1.0,
    *,
    sd_ratio: float = 1.25,
    boundaries: ArrayLike = (-0.5, 0.0, 0.5, 1.0, 1.5),
    n_trials: int = 400,
    n_observers: int = 1,
    n_blocks: int = 1,
    spread: float = 0.0,
    shift_sd: float = 0.0,
    confidence_sd: float = 0.0,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Simulate observers whose ratings follow signal detection theory. The noise's evidence is standard normal.

    Parameters
    ----------
    means : float or mapping, default 1
        The mean of the signal's evidence. A mapping gives it by condition.
    sd_ratio : float, default 1.25
        Its SD.
    boundaries : array_like, default five from -0.5 to 1.5
        The criteria at which the response steps up.
    n_trials : int, default 400
        Trials in each condition, of which every other one has the signal.
    n_observers, n_blocks : int, default 1
        The number of observers, and of blocks into which each condition's trials are split.
    spread : float, default 0
        The SD between observers of the signal's mean. Conditions move together.
    shift_sd : float, default 0
        The SD between each condition's blocks of all the criteria together.
    confidence_sd : float, default 0
        The SD between trials of the criteria but the middle one. It never changes a choice.
    random_state : None, int, RandomState or Generator
        The seed.

    Returns
    -------
    DataFrame
        Columns ``observer``, ``condition``, ``block``, ``category`` (1 for the signal, and otherwise 0) and
        ``response``, which is numbered from 1. Observers are named "sim1", "sim2" and so on.
    """
    by_condition = means if isinstance(means, Mapping) else {_table.ONLY: means}
    mean = np.array([checks.number("means", value) for value in by_condition.values()])
    checks.number("sd_ratio", sd_ratio, low=0, high=1e6)
    checks.number("spread", spread, low=0, high=100, ends="[]")
    checks.number("shift_sd", shift_sd, low=0, high=100, ends="[]")
    shape = (checks.whole("n_observers", n_observers), mean.size, checks.whole("n_trials", n_trials))
    n_blocks = checks.whole("n_blocks", n_blocks, high=n_trials)
    checks.fits_in_memory("The table", 30 * np.prod(shape, dtype=float), "Simulate fewer trials.")

    rng = seeding.generator(random_state)
    observer, condition, trial = np.indices(shape).reshape(3, -1)
    category, block = trial % 2, trial * n_blocks // n_trials
    own_means = mean[condition] + rng.normal(0, spread, n_observers)[observer]
    shifts = rng.normal(0, shift_sd, (n_observers, mean.size, n_blocks))[observer, condition, block]
    evidence = category * own_means + sd_ratio**category * rng.standard_normal(trial.size) - shifts
    criteria = np.ravel(_table.finite("boundaries", boundaries))
    conditions = list(by_condition)
    return pd.DataFrame(
        {
            "observer": np.char.add("sim", (observer + 1).astype(str)),
            "condition": [conditions[place] for place in condition],
            "block": block + 1,
            "category": category,
            "response": 1 + graded(evidence, criteria, confidence_sd, 0, rng),
        }
    )
