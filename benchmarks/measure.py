"""The measurements behind the performance page: ``python measure.py NAME`` prints one as JSON.

Each runs in a process of its own, pinned to its cores (Linux only) before any library starts its threads.
"""

import json
import os
import sys

CORES = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, CORES[: 2 if sys.argv[1:] == ["threads"] else 1])

import resource
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import samplers
from scipy import sparse, special, stats
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, Workload, target_of

from cuewise import BayesianLogisticClassifier, priors, random, reliability

BASELINE = mock.patch.dict(os.environ, CUEWISE_SIMD="baseline")
AVX2 = mock.patch.dict(os.environ, CUEWISE_SIMD="avx2")


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def race(contenders, rounds):
    """Give each one's median seconds. They take turns, so that a noisy machine slows all alike."""
    times = [{name: timed(run)[0] for name, run in contenders.items()} for _ in range(rounds)]
    return {name: float(np.median([lap[name] for lap in times])) for name in contenders}


def effective_rate(run, seed):
    from arviz_stats.base import array_stats

    seconds, draws = timed(run, seed)
    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk, tail = array_stats.ess(draws, **axes), array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return float(min(bulk.min(), tail.min()) / seconds)


def fits(name):
    workload = WORKLOADS[name]()
    ours = samplers.cuewise(*workload)
    peers = {peer: (setting(*workload) for setting in settings) for peer, settings in samplers.PEERS.items()}
    sets = {"cuewise": ours, "cuewise avx2": AVX2(ours), "cuewise baseline": BASELINE(ours)}
    return median_rates(sets, peers, 3 if workload.X.size > 500_000 else 7)


def variant(name):
    from variants import VARIANTS

    X, y, options, energy, size, coefficients = VARIANTS[name]()
    is_large = size > 100

    def ours(seed):
        draws = BayesianLogisticClassifier(fit_intercept=False, random_state=seed, **options).fit(X, y).coef_draws_
        return draws.reshape(*draws.shape[:2], -1)

    def theirs(dense, n_chains):
        run = samplers.nuts(energy, X, size, dense=dense, n_chains=n_chains)
        return lambda seed: coefficients(run(seed))

    # 300 draws of warm-up cannot learn a large dense metric.
    settings = [(False, 1)] if is_large else [(False, 1), (False, 4), (True, 1), (True, 4)]
    return median_rates({"cuewise": ours}, {"NumPyro": (theirs(*one) for one in settings)}, 1 if is_large else 5)


def median_rates(ours, peers, n_seeds):
    """Effective draws per second. A setting or peer that loses the first seed by half gets no more seeds."""
    runs, rates = {}, {}
    for peer, settings in peers.items():
        tried = [(effective_rate(run, 0), run) for run in settings]
        first, runs[peer] = max(tried, key=lambda pair: pair[0])
        rates[peer] = [first]
    best = max(first for (first,) in rates.values())
    runs = {peer: run for peer, run in runs.items() if rates[peer][0] > best / 2} | ours
    for seed in range(n_seeds):
        for contender, run in runs.items():
            if len(rates.setdefault(contender, [])) == seed:
                rates[contender].append(effective_rate(run, seed))
    return {contender: float(np.median(values)) for contender, values in rates.items()}


def cold_start():
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "subject.npz"), *WORKLOADS["subject"]())
        commands = {
            name: [sys.executable, samplers.__file__, name, path] for name in ("cuewise", "NumPyro dense", "nutpie")
        }
        commands["import"] = [sys.executable, "-c", "import sklearn.base"]
        return race({name: lambda c=command: subprocess.run(c, check=True) for name, command in commands.items()}, 5)


def naive_trimmed_variance(x, axis):
    gaps = x - x.mean(axis=axis, keepdims=True)
    kept = np.abs(gaps) < 2 * x.std(axis=axis, ddof=1, keepdims=True)
    count, gaps = kept.sum(axis=axis), gaps * kept
    return ((gaps**2).sum(axis=axis) - gaps.sum(axis=axis) ** 2 / count) / (count - 1)


def inner_loops():
    """Seconds per unit of work, for us on each instruction set and for the peer at its best."""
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
    found = {}
    for name, (units, ours, peers) in jobs.items():
        times = race(
            {"cuewise": ours, "baseline": BASELINE(ours), **dict(enumerate(peers))}, 7 if name == "gibbs" else 21
        )
        found[name] = {key: times.pop(key) / units for key in ("cuewise", "baseline")} | {
            "peer": min(times.values()) / units
        }
    return found


def threads():
    found = {}
    for label, name, options in (
        ("tall", "tall", {}),
        ("image", "image", {}),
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
    return found


def gradient():
    """GFLOP/s, counting only the two products with X: 4 chains × 2 products × 2 operations per entry."""
    double = np.random.default_rng(0).random((1000, 1000))
    single, found = double.astype(np.float32), {}
    for name in ("tall", "image"):
        workload = WORKLOADS[name]()
        native, portable = target_of(workload), BASELINE(target_of)(workload)
        theta, out = np.full((2, native.size, 4), 0.1)
        jobs = {
            "cuewise": lambda t=native, x=theta, g=out: [t.density.gradient(x, g) for _ in range(100)],
            "baseline": lambda t=portable, x=theta, g=out: [t.density.gradient(x, g) for _ in range(100)],
            "dgemm": lambda: double @ double,
            "sgemm": lambda: single @ single,
        }
        work = dict.fromkeys(jobs, 100 * 16 * workload.X.size) | {"dgemm": 2e9, "sgemm": 2e9}
        found[name] = {key: work[key] / seconds / 1e9 for key, seconds in race(jobs, 21).items()}
    return found


def sparse_gradient():
    """Seconds for a gradient of 100,000 × 2,000, by the share of entries that are not zero."""
    rng, jobs = np.random.default_rng(0), {}
    for fill in (0.005, 0.02):
        X = sparse.random_array((100_000, 2000), density=fill, format="csr", rng=rng)
        target = target_of(Workload(X, rng.integers(2, size=100_000), 1.0))
        theta, out = np.full((2, target.size, 4), 0.1)
        jobs[f"{fill:.1%}"] = lambda t=target, x=theta, g=out: t.density.gradient(x, g)
    return race(jobs, 51)


def sparse_fit():
    rng = np.random.default_rng(0)
    X = sparse.random_array((100_000, 2000), density=0.005, format="csr", rng=rng)
    y = X @ rng.normal(0, 0.5, 2000) + rng.logistic(size=100_000) > 0
    seconds, _ = timed(BayesianLogisticClassifier(priors.Normal(0.5), random_state=0).fit, X, y)
    return {"seconds": seconds, "gigabytes": peak_bytes() / 1e9}


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def simulated(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    return X, rng.random(n_rows) < special.expit(X @ rng.normal(0, 2 / np.sqrt(n_columns), n_columns))


def scale(n_rows):
    """Seconds for a default fit, and the whole process's peak memory, X included, as a multiple of X."""
    X, y = simulated(int(n_rows), 50)
    seconds, _ = timed(BayesianLogisticClassifier(random_state=0).fit, X, y)
    laplace, _ = timed(BayesianLogisticClassifier(sampler="laplace", random_state=0).fit, X, y)
    return {"seconds": seconds, "laplace": laplace, "memory": peak_bytes() / X.nbytes}


def prediction():
    X, y = simulated(1_000_000, 50)
    seconds, _ = timed(BayesianLogisticClassifier(random_state=0).fit(X[:5000], y[:5000]).predict_proba, X)
    return {"seconds": seconds, "memory": peak_bytes() / X.nbytes}


def wide(n_columns):
    X, y = simulated(1000, int(n_columns))
    seconds, model = timed(BayesianLogisticClassifier(priors.Normal(0.02), random_state=0).fit, X, y)
    return {"seconds": seconds, "gigabytes": peak_bytes() / 1e9, "converged": model.converged_}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
