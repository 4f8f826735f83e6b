"""Fit 10,000 times, through every extension, and fail if the process keeps growing (Linux only)."""

import gc
import os
import sys
import warnings
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from cuewise import BayesianLogisticClassifier, cues, random, reliability

# Well under one object, or about 100 bytes, a fit.
ALLOWED_BLOCKS, ALLOWED_BYTES = 2000, 2**20

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 3)), np.arange(30) % 2
CHOICES = cues.simulate_choices({"A": 1, "V": 1}, intervals=1, n_trials=90, random_state=0)
MODELS = [{}, {"sampler": "gibbs"}, {"link": "probit", "lapse": "fit"}, {"n_jobs": 2}]


def work(n_fits):
    for index, options in enumerate(islice(cycle(MODELS), n_fits)):
        BayesianLogisticClassifier(n_draws=3, n_warmup=20, random_state=RNG, **options).fit(X, Y).predict_proba(X)
        reliability.bootstrap(random.kolmogorov_smirnov(30, random_state=RNG), n_resamples=20, random_state=RNG)
        if index % 20 == 0:
            cues.analyze_choices(CHOICES, response="response", stimulus="stimulus", condition="condition", intervals=1)
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([sys.getallocatedblocks(), resident])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    before = work(2000)
    blocks, resident = work(10_000) - before
    print(f"10,000 fits added {blocks:,} Python allocations and {resident / 1024:,.0f} KiB of resident memory.")
    sys.exit(bool(blocks > ALLOWED_BLOCKS or resident > ALLOWED_BYTES))
