"""Simulated observers whose weights drift."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import RandomState
from cuewise._table import unknown

_COLUMNS = ("observer", "session", "trial", "response")


def simulate_drift(
    weights: Mapping[str, float],
    *,
    step_sd: float | Mapping[Hashable, float] = 0.02,
    session_sd: float | Mapping[Hashable, float] = 0.0,
    n_trials: int = 500,
    n_sessions: int = 4,
    n_observers: int = 1,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Simulate observers whose weights walk at random, as `track_weights` assumes.

    Parameters
    ----------
    weights : mapping
        The first weight of each feature, and of any "intercept". Features are independent standard normals.
    step_sd, session_sd : float or mapping, default 0.02 and 0
        The SD of the step between trials, and of the further step into each session: for all weights, or by name, with
        0 for the rest.
    n_trials, n_sessions, n_observers : int, default 500, 4 and 1
        Trials in each session, sessions of each observer, and observers.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    DataFrame
        ``observer`` ("sim1" and so on), ``session``, ``trial``, ``response``, each feature, and each true weight as
        ``weight_`` and its name.
    """
    if not isinstance(weights, Mapping) or not weights or {*weights} & {*_COLUMNS}:
        raise OptionError(named("weights"), f" must map features to numbers, under names other than {_COLUMNS}.")
    names, sizes = list(weights), {"n_observers": n_observers, "n_sessions": n_sessions, "n_trials": n_trials}
    shape = (*(checks.whole(*item) for item in sizes.items()), len(names))
    checks.fits_in_memory("The trials", 5 * np.prod(shape, dtype=float), "Use fewer.")
    rng = seeding.generator(random_state)
    steps = rng.standard_normal(shape) * _each("step_sd", step_sd, names)
    steps[:, :, 0] += rng.standard_normal(steps[:, :, 0].shape) * _each("session_sd", session_sd, names)
    steps[:, 0, 0] = [checks.number("weights", value, low=-1e6, high=1e6) for value in weights.values()]
    paths = steps.reshape(n_observers, -1, len(names)).cumsum(axis=1).reshape(-1, len(names))
    x = np.where([name == "intercept" for name in names], 1, rng.standard_normal(paths.shape))
    observer, session, trial = np.indices(shape[:3]).reshape(3, -1) + 1
    response = (np.sum(x * paths, axis=1) > rng.logistic(size=len(x))).astype(int)
    columns = dict(zip(_COLUMNS, (np.char.add("sim", observer.astype(str)), session, trial, response), strict=True))
    columns |= {name: values for name, values in zip(names, x.T, strict=True) if name != "intercept"}
    return pd.DataFrame(columns | {f"weight_{name}": path for name, path in zip(names, paths.T, strict=True)})


def _each(option: str, sds: float | Mapping[Hashable, float], names: list[str]) -> list[float]:
    for name in sds if isinstance(sds, Mapping) else ():
        if name not in names:
            raise unknown("weight", name, names)
    values = [sds.get(name, 0.0) if isinstance(sds, Mapping) else sds for name in names]
    return [checks.number(option, value, low=0, high=1e6, ends="[)") for value in values]
