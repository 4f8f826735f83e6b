"""Run oversized inputs under a cap of 2 GB and 20 s, and time the reading of large files (Linux only).

Each case must give its result, or a refusal that names the limit. ``make bench TABLES=limits`` writes the table in
the performance page. Data are simulated, but for one public study that is timed if CUEWISE_DATA names its folder.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, read_trials

RNG = np.random.default_rng(0)
CAP_BYTES, CAP_SECONDS = 2 * 10**9, 20
DATA = Path(os.environ.get("CUEWISE_DATA", ".")).resolve()  # now, since the cases run in a temporary folder


def identifiers():
    """600 identifiers as `y`"""
    BayesianLogisticClassifier().fit(RNG.random((600, 5)), np.arange(600))


def separators():
    """A row of a million separators"""
    Path("wide.csv").write_text("a,b\n" + "1,2\n" * 1000 + "," * 10**6)
    read_trials("wide.csv")


def nested():
    """A MATLAB struct 2,000 levels deep"""
    sys.setrecursionlimit(20_000)
    value = {"x": np.arange(5)}
    for _ in range(2000):
        value = {"inner": value}
    io.savemat("deep.mat", {"data": value})
    read_trials("deep.mat")


def huge():
    """A MATLAB struct of 400 MB, compressed"""
    io.savemat("huge.mat", {f"s{i}": {"x": np.zeros(5_000_000)} for i in range(10)}, do_compression=True)
    read_trials("huge.mat")


def too_sparse():
    """A sparse `X` of 100,000 × 50,000"""
    X = sparse.csr_array((RNG.random(10**6), RNG.integers([[100_000], [50_000]], size=(2, 10**6))))
    BayesianLogisticClassifier().fit(X, RNG.random(X.shape[0]) < 0.5)


def conditions():
    """198 conditions with 200,000 simulations"""
    sigmas = {f"{cue}{i}": 1 for i in range(66) for cue in "AV"}
    trials = cues.simulate_settings(sigmas, combined={f"A{i}+V{i}": (f"A{i}", f"V{i}") for i in range(66)})
    cues.analyze_settings(trials, response="response", condition="condition", n_simulations=200_000)


def blanks():
    """`CueCombiner` on 5,000 rows of 40 cues, a fifth blank"""
    X = RNG.normal(size=(5000, 40)) + RNG.normal(size=(5000, 1))
    X[RNG.random(X.shape) < 0.2] = np.nan
    CueCombiner().fit(X, np.zeros(5000)).predict(X)


CASES = {case.__name__: case for case in (identifiers, separators, nested, huge, too_sparse, conditions, blanks)}


def run_capped(name):
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    start, outcome = time.perf_counter(), "its result"
    try:
        CASES[name]()
    except ValueError as error:
        if "limit" not in str(error):
            raise
        outcome = "refused"
    print(f"{time.perf_counter() - start:.1f} s, {outcome}")


def best_time(function, *arguments, **options):
    return min(timeit.repeat(lambda: function(*arguments, **options), number=1, repeat=5))


def study():
    path = DATA / "heading-conflicts.csv"
    options = {"response": "response_code", "missed": [0, 4, 5], "observer": "observer", "intervals": 1}
    options |= {"condition": ["condition", "noise_level"], "stimulus": {"visual": "vis_deg", "vestibular": "vest_deg"}}
    options["combined"] = {("combined", level): (("visual", level), ("vestibular", None)) for level in (1, 2, 3)}
    trials = read_trials(path)
    pd.concat(trials.assign(observer=trials.observer + 100 * i) for i in range(10)).to_csv("tenfold.csv", index=False)
    for limit in (None, 10):
        once, tenfold = (
            min(
                timeit.repeat(
                    lambda file=file, limit=limit: cues.analyze_choices(
                        read_trials(file), **options, max_conflict=limit
                    ),
                    number=1,
                    repeat=n,
                )
            )
            for file, n in ((path, 3), ("tenfold.csv", 1))
        )
        yield (
            f"`heading-conflicts.csv`, read and analysed with `max_conflict={limit}`",
            f"{once:.2f} s; {tenfold / once:.1f}× as long with ten times the observers",
        )


def scaling():
    trials = cues.simulate_settings({"A": 2, "V": 1}, n_observers=100, n_trials=6300, targets=[-10, 0, 10.5])
    trials = trials.assign(trial=trials.index % 18_900, rt=RNG.random(len(trials)).round(4))
    trials[: len(trials) // 10].to_csv("small.csv", index=False)
    trials.to_csv("large.csv", index=False)
    theirs, small, large = (
        best_time(pd.read_csv, "small.csv"),
        *(best_time(read_trials, f"{n}.csv") for n in ("small", "large")),
    )
    sizes = [f"{os.path.getsize(f'{name}.csv') / 1e6:.0f} MB" for name in ("small", "large")]
    yield f"`read_trials` on a CSV of {sizes[0]}", f"{small:.2f} s, {small / theirs:.1f}× `pandas.read_csv`"
    yield f"The same on {sizes[1]}", f"{large:.2f} s, {large / small:.1f}× as long"

    times = []
    for n in (10_000, 100_000):
        trials = cues.simulate_settings({"A": 2, "V": 1}, n_trials=n, targets=[-10, 0, 10])
        trials["response"] += (RNG.random(3 * n) < 0.2) * RNG.uniform(-180, 180, 3 * n)
        columns = {name: name for name in ("response", "condition", "target")}
        times.append(best_time(cues.analyze_settings, trials, **columns, n_simulations=200))
    yield (
        "`analyze_settings` on 300,000 trials, a fifth of them wild guesses",
        f"{times[1]:.2f} s, {times[1] / times[0]:.1f}× that of 30,000",
    )


def limits():
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows = [*scaling(), *(study() if "CUEWISE_DATA" in os.environ else ())]
        for name, case in CASES.items():
            outcome = subprocess.check_output([sys.executable, script, name], text=True, timeout=CAP_SECONDS)
            rows.append((case.__doc__, outcome.strip()))
    return [{"Input": given, "Outcome": outcome} for given, outcome in rows]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_capped(sys.argv[1])
