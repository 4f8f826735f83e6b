"""Simulated observers whose weights drift."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import RandomState
from cuewise._table import finite, unknown
from cuewise.psychometric._ordered.responding import graded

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
    lapse: float = 0.0,
    jumps: Mapping[int, Mapping[Hashable, float]] | None = None,
    offset: float = 0.0,
    boundaries: ArrayLike | None = None,
    lapse_bias: float = 0.5,
    stretch_sd: float = 0.0,
) -> pd.DataFrame:
    """Simulate observers whose weights walk at random, as `track_weights` assumes.

    Parameters
    ----------
    weights : mapping
        The starting weight of each feature, and of any "intercept", in log odds. Features are independent standard
        normals.
    step_sd, session_sd : float or mapping, default 0.02 and 0
        The SD of the step between trials, and of the further step into each session: for all weights, or by name, with
        0 for the rest.
    n_trials, n_sessions, n_observers : int, default 500, 4 and 1
        Trials in each session, sessions of each observer, and observers.
    random_state : None, int, Generator or RandomState
        The source of randomness.
    lapse : float, default 0
        The share of trials on which the observer guesses.
    jumps : mapping, optional
        Abrupt changes, as in ``{1001: {"contrast": 2}}``: the first trial after each, and what it adds to some weights.
    offset : float, default 0
        What is added to each feature's column. The observer's criterion moves with it, so no response changes.
    boundaries : array_like, optional
        For ratings, the log odds at which the response steps up. The responses are then numbered from 1.
    lapse_bias : float, default 0.5
        The share of guesses that are positive, where there are two responses.
    stretch_sd : float, default 0
        The SD between sessions of the log of the observer's noise, which divides all their weights.

    Returns
    -------
    DataFrame
        ``observer`` ("sim1" and so on), ``session``, ``trial`` (from 1 in each session), ``response`` (0 or 1), each
        feature, and each true weight as ``weight_`` and its name.
    """
    if not isinstance(weights, Mapping) or not weights or any(name in _COLUMNS for name in weights):
        raise OptionError(named("weights"), f" must map features to numbers, under names other than {_COLUMNS}.")
    names = list(weights)
    for name in names:
        if f"weight_{name}" in names:
            problem = f" has a feature 'weight_{name}', which is the column for the true weight of {name!r}. Rename it."
            raise OptionError(named("weights"), problem)
    n_observers = checks.whole("n_observers", n_observers)
    n_sessions = checks.whole("n_sessions", n_sessions)
    n_trials = checks.whole("n_trials", n_trials)
    n_weights = len(names)
    shape = (n_observers, n_sessions, n_trials, n_weights)
    n_entries = 5 * np.prod(shape, dtype=float)  # the steps, the paths, the features, and the table's two copies
    checks.fits_in_memory("The trials", n_entries, "Use fewer.")
    rng = seeding.generator(random_state)
    step_sds = _by_weight("step_sd", step_sd, names)
    session_sds = _by_weight("session_sd", session_sd, names)
    first_weights = [checks.number("weights", value, low=-1e6, high=1e6) for value in weights.values()]

    # Each observer's path is a running sum of steps, the first of which is from zero to the first weights.
    steps = rng.standard_normal(shape) * step_sds
    steps[:, :, 0] += rng.standard_normal((n_observers, n_sessions, n_weights)) * session_sds
    steps[:, 0, 0] = first_weights
    steps = steps.reshape(n_observers, -1, n_weights)
    for trial_after, sizes in checks.mapping("jumps", jumps, "trials to the changes in the weights").items():
        place = checks.whole("A trial in jumps", trial_after, low=2, high=steps.shape[1]) - 1
        steps[:, place] += _by_weight("jumps", sizes, names, low=-1e6)
    paths = steps.cumsum(axis=1).reshape(-1, n_weights)  # [row, weight]
    if checks.number("stretch_sd", stretch_sd, low=0, high=10, ends="[]"):
        noise = rng.lognormal(0, stretch_sd, n_observers * n_sessions)
        paths /= noise.repeat(n_trials)[:, None]

    is_intercept = [name == "intercept" for name in names]
    x = np.where(is_intercept, 1, rng.standard_normal(paths.shape))
    log_odds = np.sum(x * paths, axis=1)
    evidence = log_odds - rng.logistic(size=len(x))
    responses = (evidence > 0).astype(int)  # which has a chance of expit(log_odds)
    lapse = checks.number("lapse", lapse, low=0, high=1, ends="[]")
    lapse_bias = checks.number("lapse_bias", lapse_bias, low=0, high=1, ends="[]")
    if boundaries is not None:
        if lapse_bias != 0.5:
            raise OptionError(named("lapse_bias"), " is for two responses, so it takes no ", named("boundaries"), ".")
        responses = 1 + graded(evidence, np.ravel(finite("boundaries", boundaries)), 0, lapse, rng)
    elif lapse:
        is_guess = rng.random(len(x)) < lapse
        responses = np.where(is_guess, rng.random(len(x)) < lapse_bias, responses)
    x += checks.number("offset", offset)

    observer, session, trial = np.indices((n_observers, n_sessions, n_trials)).reshape(3, -1) + 1
    columns = {
        "observer": np.char.add("sim", observer.astype(str)),
        "session": session,
        "trial": trial,
        "response": responses,
    }
    columns |= {name: values for name, values in zip(names, x.T, strict=True) if name != "intercept"}
    columns |= {f"weight_{name}": path for name, path in zip(names, paths.T, strict=True)}
    return pd.DataFrame(columns)


def _by_weight(option: str, given: float | Mapping[Hashable, float], names: list[str], low: float = 0) -> list[float]:
    """Give each weight's value, from one number for all or from a mapping in which a missing name means zero."""
    if isinstance(given, Mapping):
        for name in given:
            if name not in names:
                raise unknown("weight", name, names)
        values = [given.get(name, 0.0) for name in names]
    else:
        values = [given] * len(names)
    return [checks.number(option, value, low=low, high=1e6, ends="[)") for value in values]
