"""Default calls on tables with other names, units and designs than the simulators give. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from cuewise import cues, learning, psychometric

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
OPTIMAL = {"A": 2, "V": 2, "A+V": 2**0.5}


def crossed(**columns):
    return pd.MultiIndex.from_product(list(columns.values()), names=list(columns)).to_frame(index=False)


def settings(n_observers=20, n_trials=96):
    trials = crossed(observer=range(n_observers), repeat=range(n_trials), condition=list(OPTIMAL))
    return trials.assign(response=trials.condition.map(OPTIMAL) * np.random.default_rng(0).normal(size=len(trials)))


def choices(levels, n_observers=20, n_repeats=20, bias=lambda trials: 0):
    trials = crossed(observer=range(n_observers), repeat=range(n_repeats), stimulus=levels, condition=list(OPTIMAL))
    p = ndtr((trials.stimulus + bias(trials)) / trials.condition.map(OPTIMAL))
    return trials.assign(response=np.random.default_rng(0).random(len(trials)) < p)


def assert_optimal(result):
    assert abs(result.group.t[0]) < 3.5


@pytest.mark.parametrize(
    ("name", "length"),
    [("date", 24), ("visit", 24), ("expStart", 24), ("blocks.thisRepN", 24), ("block_thisN", 24), ("block", 3)],
)
def test_a_constant_error_that_moves_between_sessions_of_any_name_and_length(name, length):
    trials = settings()
    trials[name] = trials.repeat // length
    trials["response"] += np.random.default_rng(1).normal(0, 2.5, (20, 32))[trials.observer, trials[name]]
    assert_optimal(cues.analyze_settings(trials, **COLUMNS))
    assert cues.analyze_settings(trials, **COLUMNS, bias_by=False).group.t[0] < -3.5


def test_a_bias_that_changes_within_one_session_of_settings():
    trials = settings().rename(columns={"repeat": "trial"})
    trials["response"] += 2.5 * (trials.trial >= 40)
    assert_optimal(cues.analyze_settings(trials, **COLUMNS))
    assert cues.analyze_settings(trials.drop(columns="trial"), **COLUMNS, target=False).group.t[0] < -3.5


@pytest.mark.parametrize("analysis", [cues.analyze_choices, psychometric.fit_curves])
def test_a_bias_that_changes_within_one_session_of_choices(analysis):
    trials = choices(np.linspace(-5, 5, 9), 6, 40, lambda trials: 3 * (trials.repeat >= 16) - 1.5)
    options = COLUMNS | {"stimulus": "stimulus"} | ({"intervals": 1} if analysis is cues.analyze_choices else {})

    def log_error(table):
        means = analysis(table, **options).effects("jnd", by="condition").means.set_index("condition").estimate
        return np.log(means["A+V"] / (0.6745 * 2**0.5))

    assert abs(log_error(trials.rename(columns={"repeat": "Trial No"}))) < 0.15  # about 3.5 standard errors
    assert log_error(trials) > 0.25


def test_a_bias_that_changes_within_one_block_does_not_shrink_its_weights():
    jumps = {801: {"intercept": 3}}
    design = {"step_sd": 0, "n_trials": 2000, "n_sessions": 1, "n_observers": 6, "random_state": 0}
    trials = learning.simulate_drift({"intercept": -1.5, "a": 2}, jumps=jumps, **design)
    options = {"features": ["a"], "response": "response", "observer": "observer", "n_references": 0, "random_state": 0}
    found = learning.analyze_blocks(trials, **options).weights
    assert found["mean"].mean() == pytest.approx(2, abs=3.5 * found["sd"].mean() / np.sqrt(6))
    assert learning.analyze_blocks(trials, **options, bias_by=False).weights["mean"].mean() < 1.7


@pytest.mark.parametrize("pixels_per_degree", [0.01, 35, 60])
def test_settings_may_be_in_other_units_than_their_targets(pixels_per_degree):
    trials = settings(3)
    trials["target"] = np.random.default_rng(1).uniform(-6, 6, len(trials))
    trials["response"] = (trials.response + trials.target) * 12 / (12 + trials.condition.map(OPTIMAL) ** 2)
    in_pixels = trials.assign(response=960 + pixels_per_degree * trials.response)
    found, expected = (cues.analyze_settings(own, **COLUMNS, target="target") for own in (in_pixels, trials))
    np.testing.assert_allclose(found.conditions.sigma, expected.conditions.sigma, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "labels"), [("target", ["left", "mid", "right"]), ("speaker", [2, 3, 1]), ("where", ["x", "y", "z"])]
)
def test_targets_that_are_labels_cannot_be_forgotten(name, labels):
    trials = settings(3)
    trials["response"] += 4 * (trials.repeat % 3)
    trials[name] = np.array(labels)[trials.repeat % 3]
    with pytest.raises(ValueError, match=f"depend on column '{name}'.*target=False"):
        cues.analyze_settings(trials, **COLUMNS)
    assert cues.analyze_settings(trials, **COLUMNS, bias_by=name).conditions.sigma.max() < 2.6


def test_a_column_that_was_made_from_the_settings_is_no_target():
    trials = settings(3)
    trials = trials.assign(hemifield=np.where(trials.response > 0, "right", "left"), rounded=trials.response.round())
    plain = cues.analyze_settings(trials, **COLUMNS, target=False).conditions
    pd.testing.assert_frame_equal(cues.analyze_settings(trials.drop(columns="rounded"), **COLUMNS).conditions, plain)


def test_flat_topped_errors_show_neither_benefit_nor_interference():
    trials = settings(150)
    trials["response"] = np.random.default_rng(1).uniform(-2, 2, len(trials))
    group = cues.analyze_settings(trials, **COLUMNS, n_simulations=399).group.set_index("test")
    assert group.t[["benefit", "linear"]].abs().max() < 3


def test_steps_too_coarse_for_the_observers_bound_no_sd_from_below():
    result = cues.analyze_choices(choices(np.linspace(-24, 24, 7), 8), **COLUMNS, stimulus="stimulus", intervals=1)
    assert (result.conditions.sigma_low == 0).all()
    assert result.group_conditions.sigma.isna().all()


def test_the_groups_sd_from_choices_allows_for_the_pull_of_fitted_lapses():
    trials = choices(np.linspace(-4.5, 4.5, 7), 100)
    result = cues.analyze_choices(trials, **COLUMNS, stimulus="stimulus", intervals=1, n_simulations=199)
    group = result.group_conditions
    errors = np.log(group.sigma / group.condition.map(OPTIMAL)) / (np.log(group.sigma_high / group.sigma_low) / 4)
    assert errors.abs().max() < 3  # the observers' own scatter alone would make them about 4


@pytest.mark.parametrize("name", ["patient", "vp", "sID", "name", "file"])
def test_observers_under_other_names_are_not_pooled(name):
    trials = choices(np.linspace(-4, 4, 5), 4)
    trials[name] = "S0" + trials.pop("observer").astype(str)
    with pytest.raises(ValueError, match="no observer was named"):
        psychometric.fit_curves(trials, response="response", stimulus="stimulus", condition="condition")


def test_a_mean_far_from_zero_shows_its_interval():
    trials = choices(np.linspace(-4, 4, 7), 6).query("condition == 'A'")
    result = psychometric.fit_curves(trials.assign(stimulus=trials.stimulus + 5000), **COLUMNS, stimulus="stimulus")
    mean = result.effects("pse").means.iloc[0]
    assert f"[{mean.low:,.2f}, {mean.high:,.2f}]" in " ".join(result.summary().split())


def test_a_double_pass_cannot_forget_its_signal():
    rng, trials = np.random.default_rng(0), crossed(repeat=range(2), item=range(600))
    trials["side"] = np.where(trials.item % 2, 1, -1)
    trials["response"] = trials.side + rng.normal(size=600)[trials.item] + rng.normal(size=1200) > 0
    trials["correct"] = trials.response == (trials.side > 0)
    columns = {"response": "response", "stimulus": "item"}
    for signal in (None, "strength"):
        with pytest.raises(ValueError, match="follow column 'side'"):
            learning.double_pass(trials.assign(strength=1), **columns, signal=signal)
    right, insisting = (learning.double_pass(trials, **columns, signal=one).iloc[0] for one in ("side", False))
    assert insisting.internal_noise < right.low < 1 < right.high
