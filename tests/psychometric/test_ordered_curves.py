"""Windows, boundaries and ratings, against quadrature, closed forms and maximum likelihood on public data."""

import pickle
import re
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from monte_carlo import grid
from scipy import stats

from cuewise import plot, psychometric

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
LEVELS = np.arange(-500, 501, 100)


def windows(**design):
    design = {"width": 300, "levels": LEVELS, "n_trials": 330, "random_state": 0} | design
    return psychometric.simulate_curves(design.pop("locations", 40), design.pop("scales", 80), shape="window", **design)


def curves(trials, **options):
    return psychometric.fit_curves(trials, **COLUMNS | {"stimulus": "stimulus"} | options)


def ratings(trials, **options):
    return psychometric.fit_ratings(trials, **COLUMNS | {"category": "category"} | options)


def assert_near(values, truth):
    assert values.mean() == pytest.approx(truth, abs=4 * values.sem())


@pytest.mark.parametrize("kind", ["window", "three answers"])
def test_the_posterior_is_that_of_quadrature(kind):
    """The window has a fixed lapse rate, and the three answers a fitted one."""
    is_window = kind == "window"
    three = psychometric.simulate_curves(40, 80, boundaries=[-150, 150], levels=LEVELS, n_trials=165, random_state=0)
    trials = windows(n_trials=165) if is_window else three
    counts = pd.crosstab(trials["stimulus"], trials["response"])
    centre, log_scale, log_width = grid((-0.1, 0.2), (-5.5, -1.2), (-2, -0.6), n=55).T
    rates = np.array([0.04]) if is_window else np.arange(0.01, 0.7, 0.02)[:, None] ** 2
    log_density = stats.norm.logpdf(centre) + stats.norm.logpdf(log_scale, np.log(0.15), 1.5)
    log_density = log_density + stats.norm.logpdf(log_width, np.log(0.3), 1.5) + 7 * np.log1p(-rates)
    for level, by_response in counts.iterrows():
        below, above = ((centre + side * np.exp(log_width) - level / 1000) / np.exp(log_scale) for side in (-0.5, 0.5))
        shares = [stats.norm.cdf(below), stats.norm.cdf(above) - stats.norm.cdf(below), stats.norm.sf(above)]
        shares = [shares[0] + shares[2], shares[1]] if is_window else shares
        for n, share in zip(by_response, shares, strict=True):
            log_density += n * np.log(rates / len(shares) + (1 - rates) * share)
    mass = np.atleast_2d(np.exp(log_density - log_density.max())).sum(axis=0)

    found = curves(trials, **{"shape": "window", "lapse": 0.04} if is_window else {"ordered": True}).parameters.iloc[0]
    for name, values in {"centre": centre, "scale": log_scale, "width": log_width}.items():
        nodes, place = np.unique(values, return_inverse=True)
        ends = found[[f"{name}_low", name, f"{name}_high"]].to_numpy(float) / 1000
        cumulative = np.bincount(place, mass).cumsum() / mass.sum()
        below = np.interp(ends if name == "centre" else np.log(ends), nodes + (nodes[1] - nodes[0]) / 2, cumulative)
        levels = np.array([0.025, 0.5, 0.975])
        assert np.all(np.abs(below - levels) < 4 * np.sqrt(levels * (1 - levels) / 1000)), name


def test_windows_are_recovered_though_sessions_shift():
    found = curves(windows(n_observers=30, n_trials=660, n_blocks=6, shift_sd=0.7), shape="window").parameters
    assert_near(found["centre"], 40)
    assert_near(np.log(found["width"]), np.log(300))
    assert np.log(found["scale"]).mean() == pytest.approx(np.log(80), abs=0.07)


def test_the_window_s_response_is_found_in_any_coding():
    trials = windows(n_observers=2)
    expected = curves(trials, shape="window").parameters
    for response in (1 - trials["response"], trials["response"].map({1: "same", 0: "different"})):
        pd.testing.assert_frame_equal(curves(trials.assign(response=response), shape="window").parameters, expected)
    counts = trials.groupby(["observer", "condition", "stimulus"], as_index=False)["response"].agg(
        response="sum", n="size"
    )
    pd.testing.assert_frame_equal(curves(counts, shape="window", n_trials="n").parameters, expected)


def test_a_window_with_one_flank_has_no_centre_or_width():
    trials = windows(levels=np.arange(-500, -49, 50), lapse=0)
    with pytest.raises(ValueError, match="Name it with positive"):
        curves(trials, shape="window")
    result = curves(trials, shape="window", positive=1)
    assert result.parameters[["centre", "width"]].isna().all(axis=None)
    assert result.boundaries["boundary"][0] == pytest.approx(-110, abs=40)
    assert "width over" in result.summary()


def test_a_sigmoid_is_refused_with_the_name_of_the_window():
    with pytest.raises(ValueError, match=r"shape=.window"):
        curves(windows(), guess=0)


@pytest.mark.parametrize(("shape", "log", "sign"), [("normal", False, 1), ("logistic", True, 1), ("normal", False, -1)])
def test_three_answers_give_the_centre_and_the_width(shape, log, sign):
    model = {"shape": shape, "log": log}
    trials = psychometric.simulate_curves(
        2, sign * 0.5, **model, boundaries=[-0.6, 0.6], n_trials=440, n_observers=25, random_state=0
    )
    result = curves(trials, **model, ordered=True)
    found = result.parameters
    assert_near(np.log(found["centre"]) if log else found["centre"], 2)
    assert_near(np.log(found["width"]), np.log(1.2))
    assert np.log(found["scale"]).mean() == pytest.approx(np.log(0.5), abs=0.04)
    assert result.effects("width").means["estimate"][0] == pytest.approx(1.2, rel=0.05)
    totals = result.predict([5, 8], observer="sim1").groupby("stimulus")["fitted"].sum()
    np.testing.assert_allclose(totals, 1)


def test_two_ordered_responses_are_a_sigmoid():
    trials = psychometric.simulate_curves(random_state=0)
    pd.testing.assert_frame_equal(curves(trials, ordered=True).parameters, curves(trials).parameters)


def test_the_scale_of_the_choice_is_the_sigmoid_s():
    trials = psychometric.simulate_curves(boundaries=[-1, 0, 1], n_trials=1100, random_state=0)
    found = curves(trials, ordered=True, lapse=0.02).parameters
    binary = curves(trials.assign(response=trials["response"] > 2), lapse=0.02, guess=0).parameters
    ends = ["", "_low", "_high"]
    np.testing.assert_allclose(
        found[["scale_choice" + end for end in ends]], binary[["scale" + end for end in ends]], rtol=0.015
    )


def test_a_response_that_nobody_gave_has_an_open_boundary():
    trials = psychometric.simulate_curves(boundaries=[-1, 0, 1], n_trials=440, lapse=0, random_state=0)
    found = curves(trials, ordered=[1, 2, 3, 4, 5]).boundaries
    assert found["high"].iloc[-1] == np.inf
    np.testing.assert_allclose(found["boundary"][:3], [-1, 0, 1], atol=0.3)


@pytest.mark.parametrize("option", [{"guess": 0.5}, {"pool": True}, {"level": 0.8}, {"overdispersion": True}])
def test_options_of_sigmoids_are_refused(option):
    with pytest.raises(ValueError, match="does not apply"):
        curves(windows(), shape="window", **option)


def test_ratings_are_recovered_though_criteria_shift():
    trials = psychometric.simulate_ratings(
        1.5, sd_ratio=1.4, n_trials=800, n_observers=30, n_blocks=4, shift_sd=0.5, random_state=0
    )
    found = ratings(trials).parameters
    assert_near(found["signal_mean"], 1.5)
    assert_near(np.log(found["sd_ratio"]), np.log(1.4))
    assert_near(found["area"], stats.norm.cdf(1.5 / np.hypot(1, 1.4)))


def test_two_responses_give_the_textbook_d_prime():
    counts = pd.DataFrame({"category": [0, 0, 1, 1], "response": [0, 1, 0, 1], "n": [400, 100, 150, 350]})
    found = psychometric.fit_ratings(counts, response="response", category="category", n_trials="n").parameters.iloc[0]
    rates = np.array([0.2, 0.7])
    z = stats.norm.ppf(rates)
    se = np.sqrt(np.sum(rates * (1 - rates) / 500 / stats.norm.pdf(z) ** 2))
    expected = z[1] - z[0] + se * np.array([0, -1.96, 1.96])
    np.testing.assert_allclose(
        found[["d_prime", "d_prime_low", "d_prime_high"]].astype(float), expected, atol=0.15 * se
    )
    assert found["bias"] == pytest.approx(-z.mean(), abs=0.1 * se)


def test_noise_in_confidence_leaves_d_prime_alone():
    trials = psychometric.simulate_ratings(
        1.5, sd_ratio=1, boundaries=[-0.25, 0.75, 1.75], confidence_sd=1.5, n_observers=30, random_state=0
    )
    found = ratings(trials).parameters
    assert_near(found["d_prime"], 1.5)
    assert found["d_a"].mean() < 1.4


def test_a_choice_with_its_confidence_is_one_scale_in_either_direction():
    trials = psychometric.simulate_ratings(n_observers=2, random_state=0)
    expected, names = ratings(trials).parameters, {0: "new", 1: "old"}
    apart = trials.assign(
        response=(trials["response"] > 3).astype(int).map(names),
        category=trials["category"].map(names),
        confidence=(trials["response"] - 3.5).abs() + 0.5,
    )
    pd.testing.assert_frame_equal(ratings(apart, rating="confidence", positive="old").parameters, expected)
    backward = trials.assign(response=7 - trials["response"])
    with pytest.warns(UserWarning, match="read from high to low"):
        pd.testing.assert_frame_equal(ratings(backward).parameters, expected)
    assert (ratings(backward, ordered=range(1, 7)).parameters["d_a"] < 0).all()
    assert (ratings(backward.assign(response=1 * (backward["response"] > 3))).parameters["d_prime"] < 0).all()
    with pytest.raises(ValueError, match="confidence alone"):
        ratings(apart, response="confidence", positive="old")


def test_a_perfect_observer_s_sensitivity_is_only_bounded_below():
    result = ratings(psychometric.simulate_ratings(12, boundaries=[0, 6, 12], n_trials=100, random_state=0))
    assert result.parameters["d_a_high"][0] == np.inf
    assert "dₐ over" in result.summary()


def test_a_group_at_the_ceiling_has_no_mean():
    trials = psychometric.simulate_ratings(7, boundaries=[2, 3.5, 5], n_trials=60, n_observers=10, random_state=0)
    assert ratings(trials).effects("d_a").means["low"].isna().all()


def test_windows_that_reach_past_the_stimuli_still_count_in_the_group():
    centres = stats.norm.ppf((np.arange(30) + 0.5) / 30, 250, 120)
    each = [
        windows(locations=centre, width=500, random_state=seed).assign(observer=seed)
        for seed, centre in enumerate(centres)
    ]
    result = curves(pd.concat(each), shape="window")
    (mean,) = result.effects("centre").means.itertuples()
    assert result.parameters["centre_high"].isin([np.inf]).sum() > 5
    assert mean.n_observers == 30
    assert mean.low < 250 < mean.high


@pytest.mark.parametrize("forced", [0, 1])
def test_a_window_s_floor_and_ceiling_may_differ(forced):
    trials = windows(width=400, scales=60, n_observers=6, n_trials=11000, lapse=0)
    is_forced = np.random.default_rng(1).random(len(trials)) < 0.2
    found = curves(trials.assign(response=trials["response"].mask(is_forced, forced)), shape="window").parameters
    np.testing.assert_allclose(np.exp(np.log(found[["width", "scale"]]).mean()), [400, 60], rtol=0.1)


def test_a_lower_ceiling_with_no_plateau_is_not_taken_for_a_narrower_window():
    trials = psychometric.simulate_curves(shape="window", width=2.7, n_trials=330, n_observers=20, random_state=0)
    trials["response"] *= np.random.default_rng(1).random(len(trials)) < 0.8
    found = curves(trials, shape="window").parameters
    assert np.sum((found["width_low"] < 2.7) & (found["width_high"] > 2.7)) >= 16  # 19, less three binomial SDs


def test_a_middle_response_that_nobody_gave_has_no_width():
    trials = psychometric.simulate_curves(boundaries=[0], n_trials=330, random_state=0)
    found = curves(trials.assign(response=2 * trials["response"] - 1), ordered=[1, 2, 3]).parameters.iloc[0]
    assert np.isnan(found["width"])
    assert found["width_low"] == 0


def test_one_observer_who_swapped_the_keys_is_not_fitted():
    rated = psychometric.simulate_ratings(n_observers=4, random_state=0)
    for trials, fit, total in ((rated, ratings, 7), (windows(n_observers=4), partial(curves, shape="window"), 1)):
        swapped = trials["response"].mask(trials["observer"] == "sim2", total - trials["response"])
        with pytest.warns(UserWarning, match="sim2 is not fitted: reversed"):
            assert fit(trials.assign(response=swapped)).exclusions["observer"].tolist() == ["sim2"]


@pytest.mark.parametrize("code", [0, 9])
def test_a_code_of_missed_trials_is_not_a_response(code):
    trials = psychometric.simulate_curves(boundaries=[-1, 1], n_trials=660, random_state=0)
    with pytest.raises(ValueError, match="missed"):
        curves(trials.assign(response=trials["response"].mask(trials.index % 20 == 0, code)), ordered=True)


def test_a_summary_shows_a_centre_far_from_zero():
    trials = psychometric.simulate_curves(1003, 5, boundaries=[-5, 5], n_trials=330, random_state=0)
    result = curves(trials, ordered=True)
    shown = float(re.search(r"centre (\S+)", result.summary())[1])
    assert shown == pytest.approx(result.parameters["centre"][0], abs=0.5)


def test_results_are_stored_drawn_and_reported(tmp_path):
    window = curves(windows(locations={"a": 0, "b": 100}, n_observers=4), shape="window", units="ms")
    rating = ratings(psychometric.simulate_ratings({"a": 0.5, "b": 1.5}, n_observers=4, random_state=0))
    for result, draw, measure in ((window, plot.psychometric_curves, "centre"), (rating, plot.roc_curves, "d_a")):
        result = pickle.loads(pickle.dumps(result))
        assert [text.get_text() for text in draw(result).get_legend().get_texts()] == ["a", "b"]
        assert result.contrast("a", "b", measure=measure)["high"].iloc[-1] < 0
        assert "importance sampling" in result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    plt.close("all")


def test_the_windows_of_judgements_of_one_heading(data):
    trials = data("heading-unity").query("observer == 1")
    columns = {"response": "response_code", "stimulus": "delta", "condition": "noise_level", "missed": [0, 4]}
    found = curves(trials, **columns, shape="window", lapse=0.02).parameters
    np.testing.assert_allclose(found["centre"], [-0.67, -1.68, 0.78], atol=0.1)
    np.testing.assert_allclose(found[["width", "scale"]].T, [[19.19, 20.38, 21.86], [7.13, 7.05, 11.61]], rtol=0.03)


def test_unequal_variances_of_eight_buttons(data):
    trials = data("ratings").query("observer == 1 and difficulty <= 2")
    found = ratings(trials, response="button", condition="task").parameters.set_index("condition").loc[["A", "B"]]
    expected = [[1.253, 0.907, 1.313], [0.899, 1.632, 0.664]]
    np.testing.assert_allclose(found[["signal_mean", "sd_ratio", "d_a"]], expected, atol=0.02)
