"""Clocks and measures that the benchmarks share. They run on Linux."""

import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

BASELINE = mock.patch.dict(os.environ, CUEWISE_SIMD="baseline")
AVX2 = mock.patch.dict(os.environ, CUEWISE_SIMD="avx2")


def pin(n_cores):
    """Call this before any library starts its threads."""
    os.sched_setaffinity(0, range(n_cores))
    warnings.simplefilter("ignore")


def in_new_process(function, *arguments, n_cores=1):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), pin, [n_cores]) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes(process="self"):
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def median(values):
    ordered = sorted(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def race(contenders, rounds):
    """Give each one's median seconds. They take turns, so that a noisy machine slows all alike."""
    laps = [{name: timed(run)[0] for name, run in contenders.items()} for _ in range(rounds)]
    return {name: median(lap[name] for lap in laps) for name in contenders}


def effective_size(draws):
    """The smaller of bulk and tail, for the worst parameter of [chain, draw, parameter]."""
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk, tail = array_stats.ess(draws, **axes), array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return float(min(bulk.min(), tail.min()))


def effective_rate(run, seed):
    seconds, draws = timed(run, seed)
    return effective_size(draws) / seconds


def median_rates(ours, peers, n_seeds):
    """Effective draws a second. Each peer keeps its best setting on the first seed, and if that loses to another peer's
    by half, gets no more seeds."""
    runs, rates = {}, {}
    for peer, settings in peers.items():
        first, runs[peer] = max(((effective_rate(run, 0), run) for run in settings), key=lambda pair: pair[0])
        rates[peer] = [first]
    best = max((first for (first,) in rates.values()), default=0)
    runs = {peer: run for peer, run in runs.items() if rates[peer][0] > best / 2} | ours
    for seed in range(n_seeds):
        for contender, run in runs.items():
            if len(rates.setdefault(contender, [])) == seed:
                rates[contender].append(effective_rate(run, seed))
    return {contender: median(values) for contender, values in rates.items()}
