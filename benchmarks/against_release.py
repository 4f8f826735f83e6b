"""Time the seven workloads here and in a released cuewise, taking turns on one core. `make bench-release` runs this.

Usage: ``python against_release.py PYTHON``, where that interpreter has the release installed.
"""

import os
import subprocess
import sys
import time

import numpy as np
import samplers
from workloads import WORKLOADS


def serve():
    """Answer each line of "workload seed" with the seconds of that fit, and the sum of its draws."""
    fits = {name: samplers.cuewise(*make()) for name, make in WORKLOADS.items()}
    for name, seed in map(str.split, sys.stdin):
        start = time.perf_counter()
        draws = fits[name](int(seed))
        print(time.perf_counter() - start, draws.sum(), flush=True)


def ask(server, name, seed):
    print(name, seed, file=server.stdin, flush=True)
    return [float(word) for word in server.stdout.readline().split()]


def compare(release):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([release, __file__], **pipes) as old,
        subprocess.Popen([sys.executable, __file__], **pipes) as new,
    ):
        ratios = []
        for name, make in WORKLOADS.items():
            seeds = range(9 if make().X.size > 500_000 else 61)
            laps = np.array([[ask(server, name, seed) for server in (old, new)] for seed in seeds])[1:]
            ratios.append(np.median(laps[:, 1, 0] / laps[:, 0, 0]))
            draws = "the same draws" if (laps[:, 0, 1] == laps[:, 1, 1]).all() else "other draws"
            print(f"{name:15} {1000 * np.median(laps[:, 0, 0]):8.1f} ms in the release, × {ratios[-1]:.3f}, {draws}")
    print(f"Geometric mean: × {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else serve()
