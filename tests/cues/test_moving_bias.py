"""Optimal observers whose constant error moves between blocks. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cuewise import cues
from cuewise.cues._experiment import moving_bias
from cuewise.cues._experiment.trials import CueTrials

SIGMAS = {"A": 2.0, "V": 2.0, "A+V": 2**0.5}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}


def experiment(shift_sd, n_observers=24, n_trials=30, seed=0):
    """Give four sessions, with each trial's `error`."""
    rng = np.random.default_rng(seed)
    factors = {"observer": range(n_observers), "session": range(4), "condition": SIGMAS, "repeat": range(n_trials)}
    trials = pd.MultiIndex.from_product(factors.values(), names=factors).to_frame(index=False)
    shift = rng.normal(0, shift_sd, (n_observers, 4))[trials.observer, trials.session]
    return trials, shift + trials.condition.map(SIGMAS) * rng.normal(size=len(trials))


def assert_optimal(result):
    assert abs(stats.ttest_1samp(result.combinations.log_efficiency, 0).statistic) < 3


@pytest.mark.parametrize("name", ["session", "part"])
def test_settings(name):
    trials, error = experiment(1.5)
    trials = trials.assign(response=75 + error).rename(columns={"session": name})
    options = COLUMNS | ({"block": name} if name == "part" else {})
    result = cues.analyze_settings(trials, **options)
    assert_optimal(result)
    assert f"A constant error was fitted for each {name}" in " ".join(result.methods().split())
    assert cues.analyze_settings(trials, **options, bias_by=False).observers.efficiency.median() < 90


def test_a_constant_error_that_grows_by_session_is_no_forgotten_target():
    trials, error = experiment(0)
    assert_optimal(cues.analyze_settings(trials.assign(response=1.5 * trials.session + error), **COLUMNS))


def test_settings_at_targets_that_never_repeat():
    trials, error = experiment(1.5)
    trials["target"] = np.random.default_rng(1).uniform(-40, 40, len(trials))
    assert_optimal(cues.analyze_settings(trials.assign(response=trials.target + error), target="target", **COLUMNS))


def test_choices():
    trials, error = experiment(1.5, n_trials=70)
    trials["stimulus"] = 1.5 * (trials["repeat"] % 7 - 3)
    trials["response"] = trials.stimulus + error > 0
    result = cues.analyze_choices(trials, stimulus="stimulus", intervals=1, lapse=0, **COLUMNS)
    assert result.options["bias_by"] == "session"
    assert_optimal(result)


def test_blocked_targets_keep_their_slope():
    trials, error = experiment(0, n_observers=2)
    trials["target"] = 10 * trials.session
    result = cues.analyze_settings(trials.assign(response=0.7 * trials.target + error), target="target", **COLUMNS)
    assert result.options["bias_by"] is None
    np.testing.assert_allclose(result.conditions.slope, 0.7, atol=0.06)


@pytest.mark.slow
def test_steady_observers_are_seldom_given_shifts():
    n_experiments, n_found = 400, 0
    for seed in range(n_experiments):
        trials, error = experiment(0, n_observers=3, n_trials=10, seed=seed)
        rows = CueTrials(trials, condition="condition", combined=None, observer="observer")
        rows.read_values("target", None)
        n_found += moving_bias.allow_for_shifts_in_settings(rows, error.to_numpy()[:, None], None) is not None
    assert stats.binomtest(n_found, n_experiments, 0.05, alternative="greater").pvalue > 0.001
