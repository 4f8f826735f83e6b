"""Time the reports of 20 and 200 simulated observers, on one core. `make bench` runs this."""

import os
import tempfile
import time
import warnings
from pathlib import Path

from pages import DOCS, table, write_sections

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


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    warnings.simplefilter("ignore")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for make in (settings, choices, drift):
            (seconds, size), (longer, larger) = (measured(make(n), folder) for n in (20, 200))
            small = f"{seconds:.1f} s, {size:.1f} MB" + " (missed)" * (seconds > 10 or size > 5)
            growth = f"{longer / seconds:.1f}×, {larger / size:.1f}×" + " (missed)" * (
                max(longer / seconds, larger / size) > 10
            )
            rows.append([make.__name__.title(), small, growth])
    print(text := table(rows, "Analysis", "20 observers (limits 10 s, 5 MB)", "200 observers (limit 10×)"))
    write_sections(DOCS / "performance.md", {"reports": text})
