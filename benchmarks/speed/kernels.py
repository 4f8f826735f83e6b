"""Start-up, inner loops and threads."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from peers import samplers
from problems.workloads import WORKLOADS, target_of
from scipy import stats
from threadpoolctl import threadpool_limits

from cuewise import random, reliability
from speed.timing import BASELINE, race

LOOPS = {
    "gibbs": ("Gibbs sweep on `subject`", "NumPy and `polyagamma`"),
    "mixing": ("Mixing-variance draw", "`random_polyagamma(2, r)`"),
    "truncated": ("Truncated-logistic draw", "NumPy inverse CDF"),
    "kolmogorov": ("Kolmogorov–Smirnov draw", "`kstwobign.rvs`"),
    "bootstrap 60": ("Bootstrap, n = 60", "`scipy.stats.bootstrap`"),
    "bootstrap 600": ("Bootstrap, n = 600", "`scipy.stats.bootstrap`"),
}


def cold_start():
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "subject.npz"), *WORKLOADS["subject"]())
        commands = {name: [sys.executable, samplers.__file__, name, path] for name in samplers.COLD_STARTS}
        commands["Importing scikit-learn alone"] = [sys.executable, "-c", "import sklearn.base"]
        times = race({name: lambda c=command: subprocess.run(c, check=True) for name, command in commands.items()}, 3)
    return [{"From a new process to a fitted `subject`": name, "Seconds": seconds} for name, seconds in times.items()]


def naive_trimmed_variance(x, axis):
    gaps = x - x.mean(axis=axis, keepdims=True)
    kept = np.abs(gaps) < 2 * x.std(axis=axis, ddof=1, keepdims=True)
    count, gaps = kept.sum(axis=axis), gaps * kept
    return ((gaps**2).sum(axis=axis) - gaps.sum(axis=axis) ** 2 / count) / (count - 1)


def inner_loops():
    from polyagamma import random_polyagamma

    rng, n, subject = np.random.default_rng(0), 100_000, WORKLOADS["subject"]()
    residual, loc, positive = rng.logistic(size=n), rng.normal(0, 3, n), rng.random(n) < 0.5

    def inverse_cdf():
        sign, u = 2.0 * positive - 1, rng.random(n)
        return sign * (np.log1p((1 - u) * np.exp(sign * loc)) - np.log(u))

    def bootstraps(x):
        options = {"n_resamples": 10_000, "method": "percentile", "rng": rng}
        peers = [
            lambda b=batch: stats.bootstrap([x], naive_trimmed_variance, batch=b, **options)
            for batch in (30, 100, 300, 1000)
        ]
        return 1, lambda: reliability.bootstrap(x, n_resamples=10_000, random_state=rng), peers

    gibbs = samplers.cuewise(
        *subject, sampler="gibbs", n_chains=1, n_draws=samplers.N_DRAWS, n_warmup=samplers.N_WARMUP
    )
    jobs = {
        "gibbs": (samplers.N_DRAWS + samplers.N_WARMUP, lambda: gibbs(0), [lambda: samplers.polyagamma(*subject)(0)]),
        "mixing": (
            n,
            lambda: random.mixing_variance(residual),
            [lambda: random_polyagamma(2, residual, random_state=rng)],
        ),
        "truncated": (n, lambda: random.truncated_logistic(loc, positive), [inverse_cdf]),
        "kolmogorov": (
            n,
            lambda: random.kolmogorov_smirnov(n),
            [lambda: stats.kstwobign.rvs(size=n, random_state=rng)],
        ),
        "bootstrap 60": bootstraps(rng.normal(size=60)),
        "bootstrap 600": bootstraps(rng.normal(size=600)),
    }
    for name, (units, ours, peers) in jobs.items():
        contenders = {"ours": ours, "portable": BASELINE(ours), **dict(enumerate(peers))}
        times = race(contenders, 7 if name == "gibbs" else 21)
        native, portable, theirs = times.pop("ours"), times.pop("portable"), min(times.values())
        found = {"Theirs, µs": 1e6 * theirs / units, "Ours, µs": 1e6 * native / units}
        ratios = {"Ratio": theirs / native, "Portable": theirs / portable}
        yield dict(zip(("Work", "Against"), LOOPS[name], strict=True)) | found | ratios


def threads():
    found = {}
    for label, name, options in (
        ("`tall`", "tall", {}),
        ("`image`", "image", {}),
        ("Gibbs", "subject", {"sampler": "gibbs", "thin": 5}),
    ):
        one, two = (samplers.cuewise(*WORKLOADS[name](), n_jobs=n_jobs, **options) for n_jobs in (1, 2))
        if not np.array_equal(one(0), two(0)):
            raise AssertionError(f"Threads changed the draws on {label}.")
        found[label] = race({"one": lambda run=one: run(0), "two": lambda run=two: run(0)}, 15)

    # What the second core is worth to work that needs no sharing.
    matrix = np.random.default_rng(0).random((2000, 2000))
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        products = {"one": map, "two": pool.map}
        found["`dgemm`"] = race(
            {key: lambda each=each: list(each(matrix.dot, [matrix] * 2)) for key, each in products.items()}, 15
        )
    for work, times in found.items():
        one, two = 1e3 * times["one"], 1e3 * times["two"]
        yield {"Work": work, "One thread, ms": one, "Two threads, ms": two, "Ratio": one / two}


def gradient():
    """GFLOP/s, counting only the two products with X: 4 chains × 2 products × 2 operations per entry."""
    double = np.random.default_rng(0).random((1000, 1000))
    single = double.astype(np.float32)
    for name in ("tall", "image"):
        workload = WORKLOADS[name]()
        native, portable = target_of(workload), BASELINE(target_of)(workload)
        theta, out = np.full((2, native.size, 4), 0.1)
        jobs = {
            "The gradient kernel": lambda t=native, x=theta, g=out: [t.density.gradient(x, g) for _ in range(100)],
            "Its portable build": lambda t=portable, x=theta, g=out: [t.density.gradient(x, g) for _ in range(100)],
            "dgemm": lambda: double @ double,
            "sgemm": lambda: single @ single,
        }
        work = dict.fromkeys(jobs, 100 * 16 * workload.X.size) | {"dgemm": 2e9, "sgemm": 2e9}
        rates = {key: work[key] / seconds / 1e9 for key, seconds in race(jobs, 21).items()}
        yield {"GFLOP/s": f"`{name}`"} | rates
