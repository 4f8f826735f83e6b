"""Observer models beside bcitoolbox, and drifting weights beside psytrack. `make bench` runs this.

It needs CUEWISE_DATA. Each job runs in a process of its own, on one core unless it says otherwise.
"""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pages import DOCS, table, write_sections
from validate_models import HEADING, public

from cuewise import cues, learning


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def median_time(function, n=5):
    return float(np.median([timed(function)[0] for _ in range(n)]))


def gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def verdict(value, target, unit, *, at_most=False):
    return f"{'under ' * at_most}{target}{unit}" + " (missed)" * bool(value > target if at_most else value < target)


def localisation():
    """A simulated observer reports both cues. Both tools fit two SDs, the prior's SD and the chance of one cause."""
    import bcitoolbox

    known = {"motor_sd": 1.0, "lapse": 0.0}
    design = {"levels": [-20, -10, 0, 10, 20], "parameters": known | {"prior_sd": 15, "p_common": 0.6}}
    trials = cues.simulate_model("averaging", {"V": 2.5, "A": 8}, **design, n_repeats=15, random_state=0)
    columns = {name: name for name in ("task", "response", "condition", "reported")}
    options = columns | {"target": {"V": "V", "A": "A"}, "models": ["averaging"], "n_folds": 0}

    responses = np.where(trials["reported"].to_numpy()[:, None] == ["V", "A"], trials[["response"]], np.nan)
    data = bcitoolbox.Data(trials[["V", "A"]].to_numpy()[..., None], responses[..., None], ["V", "A"], ["space"])
    model = bcitoolbox.Model.from_data(data)
    model.set_strategy("averaging")
    names = {"sigma[V]": "sigma_V", "sigma[A]": "sigma_A", "prior_sd": "sigma_prior", "p_common": "p_common"}
    model.fix("mu_prior", 0.0)
    for cue in "VA":
        model.fix(f"sigma_motor_{cue}", known["motor_sd"])
    theirs, fit = timed(lambda: model.fit(data, n_sim=2000))
    assert set(model.params.estimated_names) == set(names.values()), model.params.estimated_names
    at_theirs = known | {ours: fit.values[name] for ours, name in names.items()}
    ours = median_time(lambda: cues.compare_models(trials, **options, fixed=known))
    once = median_time(lambda: cues.compare_models(trials, **options, fixed=known, n_starts=1))
    heights = [cues.compare_models(trials, **options, fixed=x).fits["log_likelihood"][0] for x in (at_theirs, known)]
    work, peer = f"`averaging` on {len(trials)} simulated settings", f"bcitoolbox {version('bcitoolbox')}"
    return [
        [work, peer, f"{theirs:.3g} s", f"{ours:.3g} s", f"**{theirs / ours:.0f}×**", verdict(theirs / ours, 20, "×")],
        ["The same from one start, as theirs is", "", "", f"{once:.3g} s", f"{theirs / once:.0f}×", ""],
        [
            "Its exact log-likelihood",
            "",
            *(f"{x:.2f}" for x in heights),
            "",
            "as high" + " (missed)" * bool(heights[1] < heights[0]),
        ],
    ]


def heading():
    trials = public("heading-conflicts")
    seconds, _ = timed(lambda: cues.compare_models(trials, **HEADING, n_jobs=2, random_state=0))
    peaks = [Path(f"/proc/{child.pid}/status").read_text() for child in multiprocessing.active_children()]
    size = gigabytes() + sum(int(text.split("VmHWM:")[1].split()[0]) for text in peaks) * 1024 / 1e9
    return [
        [
            "Seven models of `heading-conflicts.csv`, on two cores",
            "",
            "",
            f"{seconds:.1f} s",
            "",
            verdict(seconds, 60, " s", at_most=True),
        ],
        ["Its memory, workers included", "", "", f"{size:.2f} GB", "", verdict(size, 1, " GB", at_most=True)],
    ]


def rat():
    import psytrack

    trials = public("rat")
    data = {"y": trials["choice"].to_numpy() + 1, "inputs": {name: trials[[name]].to_numpy() for name in ("s1", "s2")}}
    start, sizes = {"sigInit": 16.0, "sigma": [2.0**-4] * 3, "sigDay": None}, {"bias": 1, "s1": 1, "s2": 1}
    theirs, (peak, _, modes, spread) = timed(lambda: psytrack.hyperOpt(data, start, sizes, ["sigma"]))
    options = {"features": ["s1", "s2"], "response": "choice", "random_state": 0}
    ours = median_time(lambda: learning.track_weights(trials, **options), 11)
    found = learning.track_weights(
        trials, **options, step_sd=dict(zip(["intercept", "s1", "s2"], peak["sigma"], strict=True))
    ).weights
    gap, ratio = np.abs(found["mean"] - modes.ravel()).max(), np.abs(found["sd"] / spread["W_std"].ravel() - 1).max()
    return [
        [
            "`rat.csv`, step SDs learned",
            f"psytrack {version('psytrack')}",
            f"{theirs:.3g} s",
            f"{ours:.3g} s",
            f"**{theirs / ours:.0f}×**",
            verdict(theirs / ours, 200, "×"),
        ],
        [
            "At its step SDs, the largest gap in any weight, and in any SD",
            "",
            "",
            f"{gap:.4f}, {ratio:.2%}",
            "",
            "0.01, 3%",
        ],
    ]


def long_walk():
    features, seconds = [f"x{j}" for j in range(19)], []
    for n_trials in (10_000, 100_000):
        first = {"intercept": 0} | dict.fromkeys(features, 0.3)
        trials = learning.simulate_drift(first, step_sd=0.002, n_trials=n_trials, n_sessions=1, random_state=0)
        options = {"features": features, "response": "response", "random_state": 0}
        seconds.append(median_time(lambda t=trials, o=options: learning.track_weights(t, **o), 3))
    growth = seconds[1] / seconds[0]
    return [
        [
            "100,000 simulated trials × 20 weights",
            "10,000 of them",
            *(f"{x:.3g} s" for x in seconds),
            f"{growth:.1f}×",
            verdict(growth, 12, "×", at_most=True),
        ],
        ["Its memory", "", "", f"{gigabytes():.2f} GB", "", verdict(gigabytes(), 1, " GB", at_most=True)],
    ]


JOBS = {"models": [localisation, heading], "drift": [rat, long_walk]}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] and sys.argv[1] not in JOBS:
        sys.exit(print(json.dumps(globals()[sys.argv[1]]())))
    cores = sorted(os.sched_getaffinity(0))
    for name in sys.argv[1:] or JOBS:
        rows = []
        for job in JOBS[name]:
            os.sched_setaffinity(0, cores[: 2 if job is heading else 1])
            rows += json.loads(subprocess.check_output([sys.executable, __file__, job.__name__]).splitlines()[-1])
        print(text := table(rows, "Work", "Against", "Theirs", "Ours", "Ratio", "Target"))
        write_sections(DOCS / "performance.md", {name: text})
