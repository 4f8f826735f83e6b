"""Cue combination from rows of buttons, and from graded choices."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from cuewise import cues, plot
from cuewise.cues._ordered.regression import CumulativeProbit

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
SIGMAS = {"A": 0.9, "V": 0.7}
TRUTH = [0.9, 0.7, (0.9**-2 + 0.7**-2) ** -0.5]


def presses(n_buttons=4, sigmas=SIGMAS, **design):
    places = range(1, n_buttons + 1)
    design = {"n_trials": 60 * n_buttons, "n_observers": 3, "random_state": 0} | design
    return cues.simulate_settings(sigmas, targets=places, buttons=places, **design)


def settings(trials, **options):
    return cues.analyze_settings(trials, **COLUMNS | {"target": "target", "n_simulations": 399} | options)


def grades(**design):
    design = {"boundaries": [-2.5, 0, 2.5], "n_observers": 12, "random_state": 0} | design
    return cues.simulate_choices({"A": 2, "V": 2}, intervals=1, **design)


def choices(trials, **options):
    return cues.analyze_choices(
        trials, **COLUMNS | {"stimulus": "stimulus", "intervals": 1, "n_simulations": 399} | options
    )


def assert_near(values, truth):
    assert values.mean() == pytest.approx(truth, abs=4 * values.sem())


@given(st.integers(0, 1000), st.integers(2, 6))
def test_the_fit_is_the_maximum_of_the_penalised_likelihood(seed, n_responses):
    rng, design = np.random.default_rng(seed), np.column_stack([np.ones(5), np.linspace(-1, 1, 5)])
    shares = np.diff(stats.norm.cdf(np.linspace(-1, 1, n_responses - 1) - design[:, 1:]), prepend=0, append=1)
    model = CumulativeProbit.of(design, rng.multinomial(30, shares).astype(float))
    theta = model.maximise(model.counts, 0.02, model.first_guess()).theta[0]

    def attentive(point):
        return np.diff(stats.norm.cdf(model.parts(point).z), prepend=0, append=1).ravel()

    def log_posterior(point):
        p, nudges = attentive(point), 1e-5 * np.eye(point.size)
        slopes = np.array([attentive(point + nudge) - attentive(point - nudge) for nudge in nudges]) / 2e-5
        barrier = np.log(-np.expm1(-np.diff(model.parts(point).cutpoints) / 0.05)).sum()
        penalty = np.linalg.slogdet(slopes / p @ slopes.T).logabsdet / 2 + barrier
        return model.counts.ravel() @ np.log(0.02 / n_responses + 0.98 * p) + penalty

    assert np.abs(optimize.approx_fprime(theta, log_posterior, 1e-5)).max() < 0.05


@pytest.mark.parametrize(
    ("n_buttons", "design"),
    [
        (4, {}),
        (5, {}),
        (9, {"sigmas": {"A": 2.7, "V": 2.1}}),
        (4, {"slope": {"A": 0.6, "V": 0.7, "A+V": 0.8}, "lapse": 0.04}),
    ],
)
def test_optimal_observers_with_buttons_are_optimal_by_default(n_buttons, design):
    result = settings(presses(n_buttons, n_observers=30, **design))
    assert result.options["ordered"] == list(range(1, n_buttons + 1))
    assert_near(result.combinations["log_efficiency"], 0)
    for (_, own), truth in zip(result.conditions.groupby("condition", sort=False), TRUTH, strict=True):
        assert_near(own["log_sigma"], np.log(truth * (3 if n_buttons == 9 else 1)))


def test_only_the_order_of_the_buttons_counts():
    trials, names = presses(), ["far left", "left", "right", "far right"]
    expected = settings(trials).combinations
    named = trials.assign(response=pd.Categorical.from_codes(trials["response"].astype(int) - 1, names, ordered=True))
    mirrored = trials.assign(response=-(trials["response"] ** 2))
    for result in (
        settings(named),
        settings(named.astype({"response": str}), ordered=names),
        settings(mirrored, ordered=True),
    ):
        pd.testing.assert_frame_equal(result.combinations, expected)
    rescaled = settings(trials.assign(target=1000 * trials["target"] + 5).sample(frac=1, random_state=0), ordered=True)
    np.testing.assert_allclose(np.sort(rescaled.combinations["efficiency"]), np.sort(expected["efficiency"]), rtol=1e-4)


def test_fine_settings_stay_numbers_and_the_user_can_insist():
    trials = cues.simulate_settings({"A": 2, "V": 2}, targets=[-2, 0, 2], n_trials=120, random_state=0)
    assert "ordered" not in settings(trials.round({"response": 0})).options
    assert "ordered" not in settings(presses(), ordered=False).options


def test_a_long_row_of_buttons_does_not_inflate_sds():
    design = {"targets": np.linspace(0, 20, 7), "buttons": np.arange(21), "n_trials": 105, "n_observers": 12}
    result = settings(cues.simulate_settings({"A": 3, "V": 3}, **design, random_state=0))
    assert "ordered" in result.options
    assert_near(np.log(result.conditions.query("condition != 'A+V'").sigma), np.log(3))


def test_many_values_in_wide_steps_stay_numbers():
    trials = cues.simulate_settings({"A": 4, "V": 4}, targets=np.arange(5, 120, 10), n_trials=120, random_state=0)
    assert "ordered" not in settings(trials.assign(response=5 * np.round(trials.response / 5))).options


@pytest.mark.parametrize("seed", range(8))
def test_the_furthest_numbers_that_anyone_gave_are_not_end_buttons(seed):
    design = {"targets": np.arange(20, 81, 10), "n_trials": 35, "n_observers": 8, "random_state": seed}
    trials = cues.simulate_settings({"A": 3, "V": 4}, **design)
    assert "ordered" not in settings(trials.assign(response=5 * np.round(trials.response / 5))).options


def test_one_who_uses_the_best_cue_has_its_efficiency():
    assert_near(settings(presses(strategy="best-cue", n_observers=20)).combinations["log_efficiency"], np.log(0.623))


def test_weights_come_from_conflicts():
    result = settings(presses(conflicts=[-1, 0, 1], n_observers=12), target={"A": "target_A", "V": "target_V"})
    assert_near(result.weights.query("cue == 'A'")["observed"], 0.377)
    assert result.effects("weight[A]").means["estimate"][0] == pytest.approx(0.377, abs=0.04)


def test_sessions_that_shift_are_not_noise():
    result = settings(presses(n_observers=20, n_sessions=4, shift_sd=0.5))
    assert result.options["bias_by"] == "session"
    assert_near(result.combinations["log_efficiency"], 0)


@pytest.mark.parametrize(
    ("sigma", "targets", "n_buttons", "n_repeats"),
    [(0.25, [1, 2, 3, 4], 4, 60), (0.3, [1, 2, 3, 4], 4, 10), (0.05, [1, 2, 3, 4], 4, 40), (0.9, [1, 5, 9], 9, 40)],
)
def test_observers_too_sharp_for_their_targets_get_no_verdict(sigma, targets, n_buttons, n_repeats):
    design = {"targets": targets, "buttons": range(1, n_buttons + 1), "n_trials": n_repeats * len(targets)}
    result = settings(cues.simulate_settings({"A": sigma, "V": sigma}, **design, n_observers=10, random_state=0))
    assert set(result.observers["verdict"]) == {"flagged"}
    assert "could be any smaller" in result.summary()


def test_sharp_observers_whose_responses_overlap_are_still_measured():
    result = settings(presses(sigmas={"A": 0.35, "V": 0.3}, n_observers=40))
    assert len(result.combinations) > 30
    assert_near(result.combinations["log_efficiency"], 0)


def test_the_lucky_few_of_a_flat_study_give_no_verdict():
    result = settings(presses(sigmas={"A": 2.2, "V": 2.2}, n_trials=40, n_observers=30))
    assert set(result.observers["verdict"]) == {"flagged"}


def test_a_stray_code_does_not_turn_buttons_into_numbers():
    trials = presses(n_observers=1)
    with pytest.raises(ValueError, match=r"99.*missed"):
        settings(trials.assign(response=trials["response"].mask(trials.index == 5, 99)))


def test_a_signed_scale_keeps_its_middle_when_an_end_is_unused():
    trials = grades(boundaries=[-2, 0, 2, 4], n_observers=8)
    result = choices(trials.assign(response=trials["response"].map({1: -2, 2: -1, 3: 1, 4: 2, 5: 3})), ordered=True)
    assert result.options["ordered"] == [-3, -2, -1, 1, 2, 3]
    assert_near(result.conditions["pse"], 0)


def test_one_noisy_rater_among_many_is_noticed():
    noisy = grades(n_observers=1, confidence_sd=3, n_trials=900, random_state=1).assign(observer="noisy")
    assert choices(pd.concat([grades(n_observers=20), noisy]), ordered=True).options["rests_on_choice"]


def test_an_odd_scale_falls_back_on_three_responses():
    trials = grades(boundaries=[-3, -0.5, 0.5, 3], confidence_sd=2.5, n_trials=900, n_observers=6)
    result = choices(trials, ordered=True)
    three = choices(trials.assign(response=trials["response"].clip(2, 4)), ordered=True)
    assert result.options["rests_on_choice"]
    np.testing.assert_allclose(result.conditions["sigma"], three.conditions["sigma"])
    assert len(plot.psychometric_curves(result)[0].lines) == 3
    plt.close("all")


def test_two_responses_agree_with_the_binary_analysis():
    trials = cues.simulate_choices({"A": 2, "V": 2}, intervals=1, n_observers=4, random_state=0)
    pd.testing.assert_frame_equal(choices(trials, ordered=True).conditions, choices(trials).conditions)
    binary = choices(trials, guess=0, overdispersion=False).conditions
    buttons = settings(trials, target="stimulus", ordered=True).conditions
    np.testing.assert_allclose(buttons["sigma"], binary["sigma"], rtol=0.02)


def test_steady_confidence_sharpens_the_estimates():
    trials = grades()
    result, binary = choices(trials, ordered=True), choices(trials.assign(response=trials["response"] > 2))
    assert not result.options["rests_on_choice"]
    assert_near(result.conditions.query("condition == 'A'")["log_sigma"], np.log(2))
    assert_near(result.conditions["pse"], 0)
    widths = [np.log(own.conditions["high"] / own.conditions["low"]).mean() for own in (result, binary)]
    assert widths[0] < 0.8 * widths[1]


def test_the_verdict_rests_on_the_choice_when_confidence_adds_noise():
    trials = grades(confidence_sd=2.5)
    result, binary = choices(trials, ordered=True), choices(trials.assign(response=trials["response"] > 2))
    pd.testing.assert_frame_equal(result.combinations, binary.combinations)
    assert (result.conditions["sigma_ratings"] / result.conditions["sigma_choice"]).mean() > 1.15
    assert "rest on that choice alone" in result.summary()


def test_counts_of_each_grade_are_their_trials():
    trials = grades(n_observers=2).drop(columns="block")
    counts = trials.value_counts(sort=False).rename("n").reset_index()
    found, expected = (
        own.conditions.sort_values(["observer", "condition"])
        for own in (choices(counts, ordered=True, n_trials="n"), choices(trials, ordered=True))
    )
    np.testing.assert_allclose(found["sigma"], expected["sigma"])


def test_the_large_sample_null_is_the_refitted_one():
    trials = grades(n_observers=1, boundaries=[-1.5, 1.5])
    quick, refitted = (
        choices(trials, ordered=True, lapse=0.02, null=null, n_simulations=2000).tests for null in ("auto", "refit")
    )
    np.testing.assert_allclose(
        quick.loc[0, ["lower", "upper"]].astype(float), refitted.loc[0, ["lower", "upper"]].astype(float), rtol=0.05
    )


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"target": None, "ordered": True}, "true values"),
        ({}, {"period": 360, "ordered": True}, "period=360"),
        ({}, {"ordered": [1, 2, 3]}, "has 4"),
        ({"response": lambda t: t["response"].mask(t.index == 0, 99)}, {"ordered": True}, "99.*missed"),
    ],
)
def test_refusals(change, options, words):
    with pytest.raises(ValueError, match=words):
        settings(presses().assign(**change), **options)


def test_more_than_two_choices_are_pointed_to_ordered():
    with pytest.raises(ValueError, match="ordered=True"):
        choices(grades())


def test_the_result_is_stored_drawn_and_reported(tmp_path):
    result = pickle.loads(pickle.dumps(settings(presses())))
    assert [ax.get_title() for ax in plot.psychometric_curves(result)] == ["A", "V", "A+V"]
    assert "cumulative probit" in result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    plt.close("all")
    with pytest.raises(ValueError, match="ordered responses"):
        cues.power(result, n_trials=60)


def test_the_sds_of_eight_buttons_and_of_their_choices(data):
    trials = data("ratings").query("task == 'A' and difficulty <= 4")
    columns = {"response": "button", "stimulus": "orientation", "condition": "difficulty", "combined": {}}
    result = choices(trials, **columns, ordered=True, lapse=0)
    means = np.exp(np.log(result.conditions.set_index("condition")[["sigma_ratings", "sigma"]]).groupby(level=0).mean())
    np.testing.assert_allclose(means.T, [[4.77, 5.19, 6.36, 11.06], [3.08, 3.59, 5.10, 10.66]], rtol=0.025)
