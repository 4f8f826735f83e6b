"""Settings that are rounded, skewed or mirrored. All data are simulated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_mean
from scipy import stats

from cuewise import cues

SIGMAS = {"A": 4.0, "V": 3.0, "A+V": 2.4}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "target": "target"}
ROUND_TARGETS = [-40, -20, 0, 20, 40]
pytestmark = pytest.mark.filterwarnings("ignore:.*wild settings")


def simulated(targets=ROUND_TARGETS, n_observers=60, n_trials=120, **design):
    return cues.simulate_settings(
        {"A": 4, "V": 3}, targets=targets, n_trials=n_trials, n_observers=n_observers, random_state=0, **design
    )


def analyze(trials, **options):
    return cues.analyze_settings(trials, **COLUMNS | options, n_simulations=199, random_state=0)


def assert_sds_are_right(result):
    assert not result.observers.flag.any()
    for name, own in result.conditions.groupby("condition", observed=True):
        assert_mean(own.log_sigma, np.log(SIGMAS[name]))


def rounded(trials, shares, columns=("response",)):
    """`shares` gives the share of trials that are rounded to each step."""
    step = np.random.default_rng(1).choice(list(shares), len(trials), p=list(shares.values()))
    return trials.assign(**{name: step * np.round(trials[name] / step) for name in columns})


@pytest.mark.parametrize("targets", [ROUND_TARGETS, [50], np.linspace(-40, 40, 120)], ids=["round", "one", "many"])
@pytest.mark.parametrize("shares", [{2: 1}, {5: 1}, {1: 0.7, 5: 0.3}, {1: 0.2, 5: 0.8}, {0.5: 0.2, 1: 0.3, 5: 0.5}])
def test_steps_and_heaps_are_not_noise(targets, shares):
    result = analyze(rounded(simulated(targets), shares), ordered=False)
    assert_sds_are_right(result)
    assert "round numbers" in result.methods()


def test_steps_that_were_stored_with_few_decimals_are_not_noise():
    assert_sds_are_right(analyze(rounded(simulated(), {100 / 23: 1}).round({"response": 1})))


def test_zero_on_a_circle_is_a_heap_and_not_an_end():
    trials = rounded(simulated([0]), {1: 0.4, 5: 0.6})
    assert_sds_are_right(analyze(trials.assign(response=trials.response % 360), period=360))


def test_rounded_points_are_not_noisier():
    axes = ["response_x", "response_y"]
    assert_sds_are_right(analyze(rounded(simulated([0], dimensions=2), {3: 1}, axes), response=axes, target=None))


def test_guesses_are_found_among_heaps():
    trials = simulated(lapse=0.1)
    heaped = analyze(rounded(trials, {1: 0.3, 5: 0.7})).conditions
    assert_mean(heaped.log_sigma - analyze(trials).conditions.log_sigma, 0)


def test_precise_settings_at_round_targets_are_not_heaps():
    trials = simulated()
    trials["response"] = np.round(trials.target + (trials.response - trials.target) / 4)
    conditions = analyze(trials, ordered=False).conditions
    assert_mean(conditions.log_sigma - np.log(conditions.condition.map(SIGMAS).astype(float) / 4), 0)


def test_settings_that_nearly_all_fall_on_one_step_give_no_sd():
    result = analyze(rounded(simulated(n_observers=3), {20: 1}), ordered=False)
    assert result.conditions.query("condition == 'A+V'").sigma.isna().all()


def test_a_wild_setting_is_named_as_it_was_typed():
    trials = rounded(simulated(n_observers=1), {2: 1})
    trials.loc[0, "response"] = 750
    with pytest.warns(UserWarning, match=r"others: 750(\.0)?\."):
        analyze(trials)


def test_the_published_protocol_leaves_steps_in_and_says_so():
    trials = rounded(simulated([0], n_observers=1), {4: 1})
    with pytest.warns(UserWarning, match="steps of 4"):
        result = analyze(trials, protocol="published", cutoff=None)
    plain = trials.groupby("condition").response.std()
    assert result.conditions.sigma.tolist() == pytest.approx(plain[result.conditions.condition].tolist())


@given(st.integers(-6, 6), st.integers(0, 100))
def test_unrounding_depends_on_neither_the_unit_nor_the_order_of_rows(power, seed):
    trials = rounded(simulated(n_observers=1), {1: 0.3, 5: 0.7}).drop(columns="block")
    other = trials.assign(response=trials.response * 10.0**power, target=trials.target * 10.0**power)
    sigmas = analyze(other.sample(frac=1, random_state=seed)).conditions.set_index("condition").sigma / 10.0**power
    expected = analyze(trials).conditions.set_index("condition").sigma
    assert sigmas.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("shape", "lapse"),
    [
        (stats.lognorm(0.45), 0),
        (stats.gamma(4), 0),
        (stats.skewnorm(-5), 0),
        (stats.expon(), 0),
        (stats.lognorm(0.3), 0.1),
    ],
)
def test_an_optimal_average_of_skewed_cues_is_optimal(shape, lapse):
    trials = simulated()
    a, v = (shape.rvs((2, len(trials)), random_state=0) - shape.mean()) / shape.std() * [[4], [3]]
    errors = np.select([trials.condition == "A", trials.condition == "V"], [a, v], 0.36 * a + 0.64 * v)
    rng = np.random.default_rng(1)
    guesses = rng.uniform(-60, 60, len(trials))
    result = analyze(trials.assign(response=np.where(rng.random(len(trials)) < lapse, guesses, trials.target + errors)))
    assert_sds_are_right(result)
    assert "skewed" in result.methods()


@pytest.mark.parametrize("noise", ["gaussian", "t5", "outliers"])
def test_symmetric_errors_are_not_corrected_for_skew(noise):
    assert "skewed" not in analyze(simulated(noise=noise)).methods()


def on_a_circle(share_mirrored, mirror):
    trials = simulated(np.arange(7.5, 360, 15), n_trials=240, n_observers=30)
    is_mirrored = (trials.condition == "A") & (np.random.default_rng(1).random(len(trials)) < share_mirrored)
    response = np.where(is_mirrored, mirror - trials.response, trials.response) % 360
    return trials.assign(response=response), is_mirrored.sum()


@pytest.mark.parametrize("mirror", [0, 180])
def test_front_back_confusions_are_counted_and_are_not_noise(mirror):
    trials, n_mirrored = on_a_circle(0.3, mirror)
    with pytest.warns(UserWarning, match="mirror images"):
        result = analyze(trials, period=360)
    assert_sds_are_right(result)
    counted = result.exclusions.query("reason == 'mirror image of the target'").n.sum()
    assert counted == pytest.approx(n_mirrored, abs=4 * n_mirrored**0.5)


def test_following_one_of_two_opposite_cues_is_no_confusion():
    trials = simulated([-5, 5], n_observers=5, conflicts=[-60, 0, 60], strategy="switching")
    result = analyze(trials, period=360, target={"A": "target_A", "V": "target_V"})
    assert not result.exclusions.reason.str.contains("mirror").any()


def test_mirror_images_are_found_among_the_steps_of_a_ring_of_speakers():
    trials, _ = on_a_circle(0.2, 180)
    with pytest.warns(UserWarning, match="mirror images"):
        conditions = analyze(rounded(trials, {7.5: 1}), period=360).conditions
    assert_mean(conditions.query("condition == 'A'").log_sigma, np.log(SIGMAS["A"]))


def test_guesses_are_not_mirror_images():
    trials = simulated([-20, -10, 10, 20], n_observers=10, n_trials=200)
    rng = np.random.default_rng(1)
    trials["response"] = np.where(rng.random(len(trials)) < 0.15, rng.uniform(-25, 25, len(trials)), trials.response)
    assert not analyze(trials, period=360).exclusions.reason.str.contains("mirror").any()
