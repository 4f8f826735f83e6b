"""Time what users call besides a plain fit, here and in the last release. `make bench-release` runs this.

``python benchmarks/after_fitting.py OTHER_PYTHON`` writes the table. All data are simulated.
"""

import os
import subprocess
import sys
import time
import warnings

import numpy as np

from cuewise import BayesianLogisticClassifier, cues, priors


def simulated(n_rows, weights):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, len(weights)))
    return X, X @ weights + rng.logistic(size=n_rows) > 0


def loo():
    """`loo` on 3,000 rows"""
    X, y = simulated(3000, np.full(20, 0.4))
    model = BayesianLogisticClassifier(random_state=0).fit(X, y)
    return lambda: model.loo(X, y)


def summary():
    """`summary()` of 4,096 weights"""
    return (
        BayesianLogisticClassifier(priors.Normal(0.03), random_state=0)
        .fit(*simulated(100, np.full(4096, 0.03)))
        .summary
    )


def prediction():
    """`predict_proba` on 1,000,000 × 50"""
    X, y = simulated(1_000_000, np.full(50, 0.28))
    model = BayesianLogisticClassifier(random_state=0).fit(X[:5000], y[:5000])
    return lambda: model.predict_proba(X)


def smooth():
    """`Smooth((64, 64))` on 10,000 trials, scale and length chosen"""
    place = np.arange(64) - 32
    gabor = (np.exp(-(place[:, None] ** 2 + place**2) / 200) * np.cos(place / 3)).ravel()
    X, y = simulated(10_000, 1.5 * gabor / np.linalg.norm(gabor))
    return lambda: BayesianLogisticClassifier(priors.Smooth((64, 64)), random_state=0).fit(X, y)


def wide():
    """A fit of 1,000 rows × 20,000 features"""
    X, y = simulated(1000, np.full(20_000, 0.014))
    return lambda: BayesianLogisticClassifier(priors.Normal(0.02), random_state=0).fit(X, y)


def power():
    """`cues.power` with its defaults, for 20 observers and 200 settings a condition"""
    return lambda: cues.power({"A": 1.0, "V": 1.0}, task="settings", n_trials=200, n_observers=20, random_state=0)


def seconds(python, job):
    try:
        return float(subprocess.check_output([python, __file__, job.__name__], timeout=PATIENCE))
    except subprocess.TimeoutExpired:
        return np.inf


PATIENCE = 120
TARGETS = {loo: (20, "×"), summary: (2, " s"), prediction: (5, "×"), smooth: (10, " s")}
TARGETS |= {wide: (5, "×"), power: (10, "×")}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] in globals():
        run, start = globals()[sys.argv[1]](), time.perf_counter()
        run()
        sys.exit(print(time.perf_counter() - start))
    from pages import DOCS, table, write_sections

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    rows = []
    for job, (target, unit) in TARGETS.items():
        before, now = (seconds(python, job) for python in (sys.argv[1], sys.executable))
        is_missed = before / now < target if unit == "×" else now > target
        then, ratio = (f"{before:.1f} s", f"{before / now:.1f}×") if before < np.inf else (f"over {PATIENCE} s", "")
        rows.append([job.__doc__, then, f"{now:.2f} s", ratio, f"{target}{unit}" + " (missed)" * is_missed])
    print(text := table(rows, "Work", "The last release", "Now", "Ratio", "Target"))
    write_sections(DOCS / "performance.md", {"after-fitting": text})
