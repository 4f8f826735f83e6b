"""The reports of 20 and 200 simulated observers."""

import tempfile
import time
from pathlib import Path

from cuewise import cues, learning, plot  # noqa: F401  (Matplotlib loads off the clock)

COLUMNS = {"response": "response", "observer": "observer", "random_state": 0}
SIGMAS = {"A": 1.0, "V": 1.5}


def settings(n):
    trials = cues.simulate_settings(SIGMAS, conflicts=[-2, 0, 2], n_observers=n, random_state=0)
    return cues.analyze_settings(trials, **COLUMNS, condition="condition", target={"A": "target_A", "V": "target_V"})


def choices(n):
    trials = cues.simulate_choices(SIGMAS, intervals=1, n_observers=n, random_state=0)
    return cues.analyze_choices(trials, **COLUMNS, condition="condition", stimulus="stimulus", intervals=1)


def drift(n):
    trials = learning.simulate_drift({"intercept": 0, "a": 1, "b": -1}, n_observers=n, random_state=0)
    return learning.track_weights(trials, **COLUMNS, features=["a", "b"], session="session")


def measured(result, folder):
    start = time.perf_counter()
    size = result.report(Path(folder, "report.html")).stat().st_size / 1e6
    return time.perf_counter() - start, size


def reports():
    with tempfile.TemporaryDirectory() as folder:
        for make in (settings, choices, drift):
            (seconds, size), (longer, larger) = (measured(make(n), folder) for n in (20, 200))
            small = {"20 observers, s": seconds, "Size, MB": size}
            yield (
                {"Analysis": make.__name__.title()}
                | small
                | {"Growth to 200": longer / seconds, "Growth in size": larger / size}
            )
