"""Fit 10,000 times, through every extension, and fail if the process keeps growing (needs glibc)."""

import ctypes
import gc
import sys
import warnings
from itertools import cycle, islice

import numpy as np

from cuewise import BayesianLogisticClassifier, cues, random, reliability

# Less than one object, or one smallest block of malloc's, in every other fit.
ALLOWED_BLOCKS, ALLOWED_BYTES = 2000, 2**17

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 3)), np.arange(30) % 2
CHOICES = cues.simulate_choices({"A": 1, "V": 1}, intervals=1, n_trials=90, random_state=0)
MODELS = [{}, {"sampler": "gibbs"}, {"link": "probit", "lapse": "fit"}, {"n_jobs": 2}]


class MallocCounts(ctypes.Structure):
    _fields_ = (("values", ctypes.c_size_t * 10),)


def bytes_in_use():
    """Ask malloc itself. Resident memory swings by megabytes as the heap's free top is trimmed and regrown."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocCounts
    counts = mallinfo().values
    return counts[4] + counts[7]  # in mapped blocks, and in the heap


def work(n_fits):
    for index, options in enumerate(islice(cycle(MODELS), n_fits)):
        BayesianLogisticClassifier(n_draws=3, n_warmup=20, random_state=RNG, **options).fit(X, Y).predict_proba(X)
        reliability.bootstrap(random.kolmogorov_smirnov(30, random_state=RNG), n_resamples=20, random_state=RNG)
        if index % 20 == 0:
            cues.analyze_choices(CHOICES, response="response", stimulus="stimulus", condition="condition", intervals=1)
    gc.collect()
    sys._clear_type_cache()  # which keeps up to 4,096 strings alive
    return np.array([sys.getallocatedblocks(), bytes_in_use()])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    before = work(2000)
    blocks, n_bytes = work(10_000) - before
    print(f"10,000 fits added {blocks:,} Python allocations and {n_bytes / 1024:,.0f} KiB of other memory.")
    sys.exit(bool(blocks > ALLOWED_BLOCKS or n_bytes > ALLOWED_BYTES))
