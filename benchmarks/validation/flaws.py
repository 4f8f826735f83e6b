"""The default call on simulated observers who do what real ones do."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from cuewise import cues

N_EXPERIMENTS = 1000
SIGMAS = {"A": 2.0, "V": 2.0, "A+V": 2**0.5}
TRIALS_PER_SESSION = {"settings": 30, "choices": 70}
N_SESSIONS = 4


def shifted_experiment(task, n_observers, shift_sd, seed):
    """Analyse optimal observers whose constant error differs between sessions."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    factors = {"observer": range(n_observers), "session": range(N_SESSIONS), "condition": SIGMAS}
    factors["repeat"] = range(TRIALS_PER_SESSION[task])
    trials = pd.MultiIndex.from_product(factors.values(), names=factors).to_frame(index=False)
    shift = rng.normal(0, shift_sd, (n_observers, N_SESSIONS))[trials.observer, trials.session]
    error = shift + trials.condition.map(SIGMAS) * rng.normal(size=len(trials))

    options = {"response": "response", "condition": "condition", "observer": "observer", "random_state": rng}
    if task == "settings":
        result = cues.analyze_settings(trials.assign(response=error), **options)
    else:
        stimulus = 1.5 * (trials["repeat"] % 7 - 3)
        trials = trials.assign(stimulus=stimulus, response=stimulus + error > 0)
        result = cues.analyze_choices(trials, stimulus="stimulus", intervals=1, **options)

    tested = result.combinations if n_observers == 1 else result.group_combinations
    conditions = result.conditions
    sigma = conditions.condition.map(SIGMAS)
    return {
        "shifts allowed for": result.options["bias_by"] is not None,
        "optimal rejected": tested.optimal_p_value[0] <= 0.05,
        "efficiency covered": tested.efficiency_low[0] <= 100 <= tested.efficiency_high[0],
        "SD covered": np.mean((conditions.sigma_low <= sigma) & (sigma <= conditions.sigma_high)),
    }


def session_shifts(rng):
    cells = [(task, 1, shift_sd) for task in TRIALS_PER_SESSION for shift_sd in (0, 0.5, 1.5)]
    for task, n_observers, shift_sd in [*cells, ("settings", 6, 0.3)]:
        seeds = rng.integers(2**32, size=N_EXPERIMENTS)
        outcomes = Parallel(-1)(delayed(shifted_experiment)(task, n_observers, shift_sd, seed) for seed in seeds)
        shares = pd.DataFrame(outcomes).mean()
        yield {"task": task, "observers": n_observers, "SD of the shifts": shift_sd} | dict((100 * shares).round(1))


TABLES = [session_shifts]
