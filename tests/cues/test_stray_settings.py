"""Settings that are guesses, were never moved, or wrapped round a circle. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean

from cuewise import cues

SIGMAS = {"A": 4.0, "V": 3.0, "A+V": 2.4}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "target": "target"}
pytestmark = pytest.mark.filterwarnings("ignore:.*wild settings")


def simulated(targets, n_observers=30, **design):
    return cues.simulate_settings(
        {"A": 4, "V": 3}, targets=targets, n_trials=200, n_observers=n_observers, random_state=0, **design
    )


def analyze(trials, **options):
    return cues.analyze_settings(trials, **COLUMNS | options, n_simulations=199, random_state=0)


def assert_sds_are_right(result):
    assert_mean(result.conditions.log_sigma - np.log(result.conditions.condition.map(SIGMAS).astype(float)), 0)


def on_a_tenth(trials, responses):
    is_lapse = np.random.default_rng(1).random(len(trials)) < 0.1
    return trials.assign(response=np.where(is_lapse, responses, trials.response))


def test_a_slider_left_at_its_start_is_not_noise():
    trials = on_a_tenth(simulated([-24, -12, 0, 12, 24]), 0)
    with pytest.warns(UserWarning, match="left where they started"):
        result = analyze(trials)
    assert_sds_are_right(result)
    assert result.exclusions.query("reason == 'setting left at its start'").n.sum() == (trials.response == 0).sum()


def test_settings_that_stop_at_a_slider_s_end_stay():
    trials = simulated([-20, -10, 0, 10, 20], n_observers=4)
    result = analyze(trials.assign(response=trials.response.clip(-20, 20).round()))
    assert not result.exclusions.reason.str.contains("start").any()


def test_a_typo_does_not_hide_an_observer_s_guesses():
    trials = simulated([-10, 0, 10])
    trials = on_a_tenth(trials, np.random.default_rng(2).uniform(-30, 30, len(trials)))
    trials.loc[trials.groupby("observer").head(1).index, "response"] = 9999
    assert_sds_are_right(analyze(trials))


def at_targets(n_axes, n_targets, lapse, n_observers=30, own_biases=0, warp=0):
    """There are 120 trials a condition. The SD of points is summed over their axes."""
    rng = np.random.default_rng(0)
    names = pd.MultiIndex.from_product([range(n_observers), SIGMAS, range(120)], names=["observer", "condition", "i"])
    trials = names.to_frame(index=False)
    target = rng.uniform(-30, 30, (n_targets, n_axes))[trials.i % n_targets]
    bias = rng.normal(0, own_biases, (n_targets, n_axes))[trials.i % n_targets]
    bias -= warp * target * np.sum(target**2, axis=1, keepdims=True)
    attentive = rng.normal(target + bias, trials.condition.map(SIGMAS).to_numpy()[:, None] / np.sqrt(n_axes))
    is_guess = rng.random((len(trials), 1)) < lapse
    responses, targets = ["x", "y", "z"][:n_axes], ["tx", "ty", "tz"][:n_axes]
    trials[responses] = np.where(is_guess, rng.uniform(-40, 40, target.shape), attentive)
    trials[targets] = target
    if n_axes == 1:
        return analyze(trials, response="x", target="tx", correct_slope=False)
    return analyze(trials, response=responses, target=targets)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
@pytest.mark.parametrize("n_targets", [1, 10, 30, 60])
def test_frequent_guesses_are_not_noise_however_few_trials_a_target_has(n_axes, n_targets):
    assert_sds_are_right(at_targets(n_axes, n_targets, lapse=0.15))


@pytest.mark.parametrize("n_axes", [1, 2])
def test_guesses_are_found_where_each_target_has_its_own_bias(n_axes):
    assert_sds_are_right(at_targets(n_axes, 10, lapse=0.1, own_biases=8))


@pytest.mark.parametrize("n_axes", [1, 2])
def test_clean_observers_are_seldom_taken_to_guess(n_axes):
    set_aside = at_targets(n_axes, 30, lapse=0, n_observers=100).exclusions.query("reason == 'wild values'")
    assert set_aside.observer.nunique() <= 1  # which a rate of one in a thousand passes once in 200 times


CUES = {"A": "target_A", "V": "target_V"}


def anywhere(trials, reach=45):
    return on_a_tenth(trials, np.random.default_rng(2).uniform(-reach, reach, len(trials)))


def test_guesses_go_alike_from_conditions_with_and_without_conflicts():
    assert_sds_are_right(analyze(anywhere(simulated([-30, 0, 30], 60, conflicts=[-10, 10])), target=CUES))


def test_guesses_do_not_pull_the_weights_toward_equal():
    design = {"targets": [-30, 0, 30], "conflicts": [-8, 0, 8], "n_trials": 100, "n_observers": 100}
    trials = cues.simulate_settings({"A": 6, "V": 2}, **design, random_state=0)
    assert_mean(analyze(anywhere(trials), target=CUES).weights.query("cue == 'A'").observed, 0.1)


def test_guesses_are_found_where_noise_grows_with_eccentricity():
    trials = simulated([-30, -15, 0, 15, 30], 60)
    trials["response"] = trials.target + (trials.response - trials.target) * (0.6 + trials.target.abs() / 50)
    assert_mean(analyze(anywhere(trials, 60)).conditions.log_sigma - analyze(trials).conditions.log_sigma, 0)


def test_a_small_group_of_points_with_a_bias_of_its_own_is_neither_guesses_nor_wild():
    trials = cues.simulate_settings({"A": 4, "V": 3}, dimensions=2, n_trials=10, n_observers=50, random_state=0)
    trials["side"] = trials.block <= 4
    trials["response_x"] += 60 * trials.side
    result = analyze(trials, response=["response_x", "response_y"], target=None, bias_by="side")
    assert result.exclusions.query("reason == 'wild values'").empty


def test_skewed_errors_are_not_guesses():
    trials = simulated([0])
    trials["response"] = np.random.default_rng(0).gamma(2, trials.condition.map(SIGMAS).astype(float))
    set_aside = analyze(trials).exclusions.query("reason == 'wild values'")
    assert set_aside.n.sum() < 0.004 * len(trials)  # the share of a gamma(2) that lies over 4.5 SDs above its median


def test_a_jump_in_the_bias_is_not_noise():
    trials = simulated(np.linspace(-40, 40, 200))
    trials["response"] += 8 * np.sign(trials.target)
    assert_sds_are_right(analyze(trials, correct_slope=False))
    insisted = analyze(trials, correct_slope=False, bias="smooth").conditions.query("condition == 'A+V'")
    assert insisted.sigma.mean() > 1.15 * SIGMAS["A+V"]


@pytest.mark.parametrize(("n_targets", "lapse"), [(120, 0), (60, 0.1)])
def test_a_warped_map_is_not_noise(n_targets, lapse):
    assert_sds_are_right(at_targets(2, n_targets, lapse, warp=2e-4))


def test_guesses_do_not_look_like_growth_with_conflict():
    trials = simulated([0], conflicts=[-20, 0, 20])
    trials = on_a_tenth(trials, np.random.default_rng(2).uniform(-40, 40, len(trials)))
    result = analyze(trials, target={"A": "target_A", "V": "target_V"})
    assert_mean(result.conditions.growth.dropna(), 0)


@pytest.mark.parametrize(("period", "lowest"), [(360, 0), (360, -180), (180, 0), (2 * np.pi, -np.pi)])
@pytest.mark.parametrize("n_targets", [1, 8])
def test_angles_without_a_period_are_refused(period, lowest, n_targets):
    rng = np.random.default_rng(0)
    target = lowest + period * rng.integers(n_targets, size=400) / n_targets
    response = lowest + (rng.normal(target, period / 25) - lowest) % period
    trials = pd.DataFrame({"observer": 1, "condition": "A", "target": target, "response": response})
    options = {"combined": {}, "target": "target" if n_targets > 1 else None}
    with pytest.raises(ValueError, match=f"period={round(period, 6)}.*period=False"):
        analyze(trials, **options)
    assert analyze(trials, **options, period=False, correct_slope=False).options["period"] is None


def test_guesses_on_a_line_are_not_angles():
    trials = simulated([5, 45, 90, 135, 175], n_observers=10)
    trials = on_a_tenth(trials, np.random.default_rng(2).uniform(0, 180, len(trials)))
    assert analyze(trials.assign(response=trials.response.clip(0, 180))).options["period"] is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_switching_to_a_worse_cue_is_not_guessing():
    trials = cues.simulate_settings(
        {"A": 1, "V": 4}, strategy="switching", n_trials=300, n_observers=50, random_state=0
    )
    set_aside = analyze(trials, target=None).exclusions.query("reason == 'wild values' and condition != 'A+V'")
    assert set_aside.n.sum() == 0  # one Gaussian setting in a million is wild
