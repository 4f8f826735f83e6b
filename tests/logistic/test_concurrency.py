"""Threads, processes and Ctrl-C."""

import _thread
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from problems.workloads import tall
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from cuewise import BayesianLogisticClassifier, priors

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = (part[:8000] for part in tall()[:2])


def draws(seed=0, **options):
    return BayesianLogisticClassifier(n_draws=20, n_warmup=20, random_state=seed, **options).fit(X, Y).coef_draws_


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.mark.parametrize("sampler", ["hmc", "gibbs", "laplace"])
def test_draws_do_not_depend_on_threads(sampler):
    with threadpool_limits(1):
        serial = draws(sampler=sampler)
    assert np.array_equal(serial, draws(sampler=sampler, n_jobs=2))
    assert np.array_equal(serial, draws(sampler=sampler, n_jobs=-1))
    assert not np.array_equal(serial, draws(1, sampler=sampler))


def test_fits_from_many_threads_give_the_serial_draws_and_restore_blas():
    serial = [draws(seed) for seed in range(6)]
    with threadpool_limits(2), ThreadPoolExecutor(6) as pool:
        before = blas_threads()
        assert np.array_equal(list(pool.map(lambda seed: draws(seed, n_jobs=2), range(6))), serial)
        assert blas_threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork():
    context, serial, before = multiprocessing.get_context("fork"), draws(n_jobs=2), blas_threads()
    results = context.Queue()
    child = context.Process(target=lambda: results.put((draws(n_jobs=2), blas_threads())), daemon=True)
    child.start()
    forked, threads = results.get(timeout=120)
    child.join()
    assert np.array_equal(forked, serial)
    assert threads == before


def test_a_parallel_grid_search_gives_the_serial_scores():
    model, before = BayesianLogisticClassifier(priors.Normal(), n_draws=50, random_state=0), blas_threads()
    serial, parallel = (
        GridSearchCV(model, {"prior__scale": [0.1, 1]}, cv=2, scoring="neg_log_loss", n_jobs=n_jobs).fit(
            X[:400], Y[:400]
        )
        for n_jobs in (1, 2)
    )
    np.testing.assert_allclose(
        parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"], rtol=1e-12
    )
    assert blas_threads() == before


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_stops_a_long_fit_and_leaves_nothing_running(sampler, n_jobs):
    model, before = BayesianLogisticClassifier(sampler=sampler, thin=200, n_jobs=n_jobs), blas_threads()
    timer = threading.Timer(0.5, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("cuewise")]
    assert not hasattr(model, "classes_")
    assert blas_threads() == before
