"""Timings of the cue-combination analyses, on simulated data.

The power studies simulate 1,000 experiments; set CUEWISE_EXPERIMENTS for a shorter run.
"""

import os

import numpy as np
import pytest
from validation.cues import COLUMNS, IO, IO_COMBINED, MATCHED

from cuewise import cues, reliability
from cuewise.cues._choices.curves import Curves
from cuewise.psychometric._engine.counts import Counts


@pytest.mark.parametrize("n", [60, 600])
def test_reliability_bootstrap(benchmark, n):
    x = np.random.default_rng(0).normal(size=n)
    found = benchmark(reliability.bootstrap, x, n_resamples=10_000, random_state=0)
    assert found.low < found.reliability < found.high


def test_the_papers_full_design(benchmark):
    trials = cues.simulate_settings(IO, combined=IO_COMBINED, n_trials=60, n_observers=8, random_state=0)
    result = benchmark(cues.analyze_settings, trials, **COLUMNS, n_simulations=1000, random_state=0)
    assert len(result.tests) == 8 * 5


def test_three_psychometric_curves_with_a_shared_lapse(benchmark):
    counts = Counts(np.linspace(-2.5, 2.5, 9), np.full(9, 40.0), np.array([1.0, 2, 4, 11, 21, 29, 36, 38, 40]))
    assert benchmark(Curves, [counts] * 3, None, 1).reliability == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("strategies", [["optimal"], ["optimal", "correlated", "best-cue", "switching"]], ids=len)
@pytest.mark.parametrize(
    "task", [{"task": "settings"}, {"task": "choices", "intervals": 1}], ids=["settings", "choices"]
)
def test_power_study(benchmark, task, strategies):
    size = {"n_trials": 200, "n_observers": 20, "n_experiments": int(os.environ.get("CUEWISE_EXPERIMENTS", 1000))}
    options = task | size | {"strategies": strategies, "n_jobs": 2, "random_state": 0}
    assert benchmark.pedantic(cues.power, (MATCHED,), options, rounds=1).power["power"].item() > 0.9
