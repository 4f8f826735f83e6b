"""The inner loops and whole fits, for `pytest benchmarks`."""

import numpy as np
import pytest
from peers import samplers
from problems.workloads import WORKLOADS, target_of

from cuewise import BayesianLogisticClassifier, learning, priors, random

RESIDUALS = np.random.default_rng(0).logistic(size=100_000)


def test_truncated_logistic(benchmark):
    benchmark(random.truncated_logistic, RESIDUALS, RESIDUALS[::-1] > 0, random_state=0)


def test_mixing_variance(benchmark):
    benchmark(random.mixing_variance, RESIDUALS, random_state=0)


def test_kolmogorov_smirnov(benchmark):
    benchmark(random.kolmogorov_smirnov, RESIDUALS.size, random_state=0)


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("kernel", ["gradient", "energy"])
def test_kernel(benchmark, kernel, name):
    target = target_of(WORKLOADS[name]())
    theta = np.full((target.size, 4), 0.1)
    benchmark(getattr(target.density, kernel), theta, np.empty(theta.shape if kernel == "gradient" else 4))


@pytest.mark.parametrize(("sampler", "name"), [*(("hmc", name) for name in WORKLOADS), ("gibbs", "subject")])
def test_fit(benchmark, sampler, name):
    benchmark(samplers.cuewise(*WORKLOADS[name](), sampler=sampler), 0)


def test_all_24_fits_of_the_learning_experiment(benchmark):
    task = learning.twenty_feature_task(random_state=0)
    jobs = [
        (BayesianLogisticClassifier(priors.Normal(sd), fit_intercept=False, random_state=0), block)
        for strategy, sd in (("ideal", np.sqrt(2)), ("learning", 100))
        for _, block in learning.simulate_observer(task, strategy=strategy, random_state=1).groupby("block")
    ]
    fits = benchmark(lambda: [model.fit(block[task.features], block["response"]) for model, block in jobs])
    smallest = min(fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) for fit in fits)
    print(f"\nSmallest ESS of {len(fits)} fits: {smallest:,.0f}")
    assert smallest >= 1000
