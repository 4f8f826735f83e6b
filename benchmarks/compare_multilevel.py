"""Measure the multilevel fits beside their peers, and write their tables. `make bench` runs this, on one core."""

# ruff: noqa: E402
import json
import os
import sys

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

import resource
import subprocess
import time
import warnings
from itertools import product

import multilevel_peers as peers
import numpy as np
from arviz_stats.base import array_stats
from compare import duration, figure, machine, verdict
from multilevel_problems import PROBLEMS, cuewise, flattened, grouped, named_draws
from pages import DOCS, table, write_sections

SLOW = ("templates", "ridge")  # on which the peers make 2,000 draws


def timed(run, seed):
    start = time.perf_counter()
    result = run(seed)
    return time.perf_counter() - start, result


def rate(run, seed, to_draws=dict):
    seconds, result = timed(run, seed)
    draws, axes = flattened(to_draws(result)), {"chain_axis": 0, "draw_axis": 1}
    bulk, tail = array_stats.ess(draws, **axes), array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return min(bulk.min(), tail.min()) / seconds


def fits():
    rows, ratios = [], []
    for name, make in PROBLEMS.items():
        problem, best, ours = make(), {}, []
        cuewise(problem, n_draws=10)(0)  # loads the modules
        for peer, centred in product((peers.numpyro, peers.nutpie), (False, True) if problem.levels else (False,)):
            found = rate(peer(problem, centred, 2000 if name in SLOW else 4000), 0)
            best[peer] = max(best.get(peer, 0), found)
            ours += [rate(cuewise(problem), len(ours) + k, named_draws) for k in range(1 if problem.levels else 2)]
        ratios.append(np.median(ours) / max(best.values()))
        target = 5 if name == "horseshoe" else 20
        rows.append([f"`{name}`", *map(figure, [*best.values(), np.median(ours)]), *verdict(ratios[-1], target)])
        print(rows[-1], flush=True)
    rows.append(["Geometric mean of the first six", "", "", "", *verdict(np.exp(np.log(ratios[:6]).mean()), 50)])
    return table(rows, "Problem", "NumPyro", "nutpie", "cuewise", "Over the best", "Target")


def one_size(n_groups):
    seconds, model = timed(cuewise(grouped(0, n_groups, 100, [0.2, 1, -0.5], [0.5])), 0)
    stats, peak = model.sampler_stats_, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return seconds, stats["n_steps"], peak, model.converged_


def scale():
    rows, before = [], None
    for n in (100, 1000, 10_000):
        seconds, n_steps, peak, converged = json.loads(subprocess.check_output([sys.executable, __file__, str(n)]))
        growth = f"{seconds / before:.1f}×" + " (missed)" * (seconds > 12 * before) if before else ""
        rows.append(
            [f"{n:,}" + " (not converged)" * (not converged), duration(seconds), growth, n_steps, f"{peak:.2f} GB"]
        )
        before = seconds
    return table(rows, "Groups of 100 trials", "Time", "Growth (limit 12×)", "Steps", "Peak memory (limit 2 GB)")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:]:
        cuewise(PROBLEMS["no_variation"](), n_draws=10)(0)
        print(json.dumps(one_size(int(sys.argv[1]))))
    else:
        for name, measure in (("multilevel-scale", scale), ("multilevel", lambda: f"{fits()}\n\n{machine()}")):
            print(text := measure(), flush=True)
            write_sections(DOCS / "performance.md", {name: text})
