"""Default calls of the analyses on clean simulated data: ``python -m speed.analyses JOB`` prints the seconds.

They use only what the last release had, so that `against_release.py` can time them there too.
"""

import sys
import timeit
from functools import partial

import numpy as np
import pandas as pd

from cuewise import cues, learning

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
SIGMAS = {"A": 2.0, "V": 1.5}
SESSIONS = {"biases": [0, 0, 0, 0], "n_observers": 20, "random_state": 0}


def settings():
    return partial(cues.analyze_settings, cues.simulate_settings(SIGMAS, n_trials=120, **SESSIONS), **COLUMNS)


def choices():
    trials = cues.simulate_choices(SIGMAS, intervals=1, **SESSIONS)
    return partial(cues.analyze_choices, trials, **COLUMNS, stimulus="stimulus", intervals=1)


def power_of_choices():
    return partial(cues.power, SIGMAS, task="choices", intervals=1, n_trials=360, n_experiments=100, random_state=0)


def blocks():
    task = learning.twenty_feature_task(n_blocks=4, random_state=0)
    trials = learning.simulate_observer(task, strategy="exploring", random_state=0)
    options = {"features": task.features, "response": "response", "block": "block", "ideal": task.ideal}
    return partial(learning.analyze_blocks, trials, **options, random_state=0)


def drift():
    trials = learning.simulate_drift({"intercept": 0, "a": 2, "b": 1}, n_observers=5, random_state=0)
    options = {"features": ["a", "b"], "response": "response", "observer": "observer", "session": "session"}
    return partial(learning.track_weights, trials, **options, random_state=0)


def double_pass():
    rng = np.random.default_rng(0)
    stimulus = np.arange(3000)
    once = pd.DataFrame({"stimulus": stimulus, "observer": stimulus // 600, "signal": stimulus % 4})
    once = once.assign(session=stimulus % 600 // 150, evidence=once["signal"] - 1.5 + rng.normal(size=3000))
    twice = pd.concat([once, once], ignore_index=True)
    twice["response"] = twice["evidence"] + rng.normal(size=6000) > 0
    return partial(
        learning.double_pass, twice, **{name: name for name in ("response", "stimulus", "signal", "observer")}
    )


if __name__ == "__main__":
    print(min(timeit.repeat(globals()[sys.argv[1]](), number=1, repeat=5)))
