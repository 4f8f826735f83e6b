import gc
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

from cuewise._core import seeding

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure would refit hundreds of times
)
settings.load_profile("quick")

STATISTICAL = (
    "test_random",
    "test_reliability",
    "sampling",
    "cues",
    "table",
    "psychometric",
    "learning",
    "test_classifier",
    "test_sparse",
    "test_exactness",
    "test_models",
    "test_multilevel",
    "test_groups_and_formulas",
    "test_new_link",
    "test_default_prior",
    "test_formulas",
    "test_honest_checks",
    "test_pairs",
    "test_quadrature",
    "test_ordered",
    "test_questions",
    "test_rivals",
    "test_r_words",
)


def pytest_addoption(parser):
    parser.addoption("--reseed", type=int, default=0, help="run the statistical tests with every seed changed")


def pytest_configure(config):
    """Shift the integer seeds that tests give NumPy or cuewise. The workloads keep theirs, as references need."""
    if not (shift := 10**6 * config.getoption("reseed")):
        return

    def shifted(function):
        def call(seed=None):
            caller = sys._getframe(1).f_code.co_filename
            is_own = (
                isinstance(seed, int) and seed >= 0 and (function is not default_rng or "tests" in Path(caller).parts)
            )
            return function(seed + shift if is_own else seed)

        return call

    default_rng = np.random.default_rng
    np.random.default_rng, seeding.seed_sequence = shifted(default_rng), shifted(seeding.seed_sequence)


def pytest_collection_modifyitems(config, items):
    if config.getoption("reseed"):
        # The narrower kernels draw the same random numbers, and Hypothesis has seeds of its own.
        items[:] = [
            item
            for item in items
            if {item.path.stem, item.path.parent.name} & {*STATISTICAL}
            and not ("baseline" in item.name or "avx2" in item.name or item.get_closest_marker("hypothesis"))
        ]


@pytest.fixture(scope="session")
def data_folder():
    if "CUEWISE_DATA" not in os.environ:
        pytest.skip("set CUEWISE_DATA to the folder of public data sets")
    return Path(os.environ["CUEWISE_DATA"])


@pytest.fixture(scope="session")
def data(data_folder):
    """Read a public data set by name: data("pulses")."""
    return lambda name: pd.read_csv(data_folder / f"{name}.csv")


@pytest.fixture(params=["native", "avx2", "baseline"])
def instruction_set(request, monkeypatch):
    """Run a test on this processor's best kernels, and on each narrower set."""
    if request.param != "native":
        monkeypatch.setenv("CUEWISE_SIMD", request.param)
    return request.param


@pytest.fixture
def hears_ctrl_c():
    """A background job ignores the signal, and other libraries' garbage-collection callbacks swallow it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()
    yield
    gc.enable()
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        if os.environ.get("CUEWISE_NEEDS_BROWSER"):
            pytest.fail("chromium is not on PATH")
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
