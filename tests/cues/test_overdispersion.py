"""Default analyses of observers whose noise or counts vary between sessions, or who lapse to one side."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean

from cuewise import cues

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
SIGMAS = {"A": 2.0, "V": 2.0}
MOST_REJECTED = 0.05 + 3 * np.sqrt(0.05 * 0.95 / 120)


def simulated_choices(**design):
    return cues.simulate_choices(SIGMAS, intervals=1, **{"n_sessions": 4, "random_state": 0} | design)


def choices(trials, **options):
    return cues.analyze_choices(trials, **COLUMNS, stimulus="stimulus", intervals=1, n_simulations=399, **options)


def rejected(result):
    return np.mean(result.combinations["optimal_p_value"] <= 0.05)


@pytest.mark.filterwarnings("ignore:.*wild settings")  # a very noisy session passes for guessing in 1% of observers
def test_settings_whose_noise_varies_are_still_optimal():
    trials = cues.simulate_settings(
        SIGMAS, n_trials=200, n_sessions=4, stretch_sd=0.25, n_observers=120, random_state=0
    )
    default, plain = (
        cues.analyze_settings(trials, **COLUMNS, n_simulations=399, overdispersion=kind) for kind in ("auto", False)
    )
    assert rejected(default) < MOST_REJECTED < rejected(plain)
    assert "noise that varied by session" in default.methods()


@pytest.mark.slow
@pytest.mark.parametrize("flaw", [{"stretch_sd": 0.3}, {"overdispersion": 0.2}])
def test_choices_that_vary_are_still_optimal(flaw):
    trials = simulated_choices(n_trials=1080, n_observers=120, **flaw)
    assert rejected(choices(trials)) < MOST_REJECTED < rejected(choices(trials, overdispersion=False))


def test_shifts_between_many_short_blocks_are_not_noise():
    trials = simulated_choices(n_trials=720, n_sessions=20, shift_sd=1.5, n_observers=10)
    result = choices(trials)
    combined = result.conditions.query("condition == 'A+V'")["sigma"]
    assert combined.mean() == pytest.approx(2**0.5, abs=0.03 + 3 * combined.sem())
    assert result.options["shifts_taken_out"]
    assert choices(trials, bias_by=False).conditions.query("condition == 'A+V'")["sigma"].mean() > 1.8


def test_false_alarms_do_not_move_the_pse():
    trials = simulated_choices(n_trials=900, lapse=0.16, lapse_bias=0.875, n_observers=12)
    found = choices(trials).conditions
    assert found["pse"].mean() == pytest.approx(0, abs=4 * found["pse"].sem())
    assert found["lapse_bias"].median() == pytest.approx(0.875, abs=0.06)
    assert choices(trials, guess=0).conditions["pse"].mean() < -0.2


def test_choices_that_fall_are_the_mirror_image_of_those_that_rise():
    trials = simulated_choices(lapse=0.16, lapse_bias=0.875, n_observers=2)
    rising, falling = choices(trials), choices(trials.assign(response=1 - trials["response"]))
    pd.testing.assert_frame_equal(falling.combinations, rising.combinations)
    np.testing.assert_allclose(falling.conditions["lapse_bias"], 1 - rising.conditions["lapse_bias"])
    np.testing.assert_allclose(falling.proportions["proportion"], 1 - rising.proportions["proportion"])
    np.testing.assert_allclose(falling.curves[["low", "fitted"]], 1 - rising.curves[["high", "fitted"]])


def test_one_observer_who_swapped_the_keys_is_flagged():
    trials = simulated_choices(n_observers=4)
    found = choices(trials.assign(response=trials["response"] != (trials["observer"] == "sim4"))).observers
    assert found["flag"].str.contains("reversed").tolist() == [False, False, False, True]


def test_the_sds_of_observers_who_often_guess_are_covered():
    conditions = choices(simulated_choices(n_trials=360, n_observers=100, lapse=0.2)).conditions
    truth = conditions["condition"].map(SIGMAS | {"A+V": 2**0.5})
    covered = np.mean((conditions["sigma_low"] < truth) & (truth < conditions["sigma_high"]))
    assert covered > 0.95 - 3 * np.sqrt(0.05 * 0.95 / len(conditions))


@pytest.mark.slow
def test_a_lone_observer_who_is_unsteady_in_every_way_is_still_optimal():
    flaws = {"shift_sd": 1, "stretch_sd": 0.25, "overdispersion": 0.2, "lapse": 0.16, "lapse_bias": 0.875}
    results = [choices(simulated_choices(n_trials=360, random_state=seed, **flaws)) for seed in range(300)]
    assert np.mean([rejected(result) for result in results]) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 300)


def test_the_study_shows_frequent_lapses_that_one_observer_s_choices_would_not():
    trials = simulated_choices(n_trials=180, lapse=0.16, lapse_bias=0.875, n_observers=30)
    assert (choices(trials).conditions["lapse_bias"] > 0.5).all()
    assert (choices(trials, overdispersion=False).conditions["lapse_bias"] == 0.5).any()


@pytest.mark.filterwarnings("ignore:.*wild settings")
@pytest.mark.parametrize("sd", [10, 25])
def test_guesses_round_a_circle_do_not_widen_the_sd(sd):
    """At an SD of 25° hardly any guess is wild, and the SD was a fifth too large."""
    rng, n_trials = np.random.default_rng(0), 2000
    trials = pd.DataFrame({"condition": np.repeat(["A", "V", "A+V"], n_trials)})
    trials["target"] = rng.choice(np.arange(0, 360, 45), len(trials))
    sigmas = {"A": sd, "V": sd, "A+V": sd / 2**0.5}
    attentive = rng.normal(trials.target, trials.condition.map(sigmas))
    trials["response"] = np.where(rng.random(len(trials)) < 0.12, rng.uniform(0, 360, len(trials)), attentive)
    found = cues.analyze_settings(
        trials, response="response", condition="condition", target="target", period=360, confidence=0.999
    ).conditions
    assert found.condition.map(sigmas).between(found.sigma_low, found.sigma_high).all()


def test_many_false_alarms_are_fitted_once_the_task_is_known_to_be_yes_or_no():
    trials = simulated_choices(n_trials=720, lapse=0.24, lapse_bias=0.92, n_observers=20)
    trials["stimulus"] += 100
    with pytest.raises(ValueError, match='guess="shared"'):
        choices(trials)
    result = choices(trials, guess="shared")
    assert_mean(result.combinations["log_efficiency"], 0)
    said_yes = trials.rename(columns={"response": "said_yes"})
    named = cues.analyze_choices(said_yes, **COLUMNS | {"response": "said_yes"}, stimulus="stimulus", intervals=1)
    np.testing.assert_allclose(named.conditions["sigma"], result.conditions["sigma"], rtol=1e-6)
