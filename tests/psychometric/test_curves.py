"""What users ask of fitted curves, and what they are told when the data cannot answer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from cuewise.psychometric import fit_curves, simulate_curves

COLUMNS = {"response": "response", "stimulus": "stimulus", "condition": "condition", "observer": "observer"}


def fit(trials, **options):
    return fit_curves(trials, **COLUMNS | {"random_state": 0} | options)


def assert_within(row, name, truth):
    """An interval of 95% spans about four posterior SDs."""
    low, high = (row[f"{name}_{end}" if f"{name}_low" in row else end] for end in ("low", "high"))
    assert abs(row[name] - truth) < high - low < 0.25 * abs(truth), (name, row[name], truth)


@pytest.fixture(scope="module")
def trials():
    return simulate_curves({"a": 0.0, "b": 0.6}, n_observers=4, n_trials=240, n_blocks=3, random_state=0)


def test_a_weibull_has_its_textbook_parameters():
    x, alpha, beta, n = np.geomspace(0.01, 0.2, 12), 0.05, 3.0, 20_000
    p = 0.25 + 0.75 * 0.96 * -np.expm1(-((x / alpha) ** beta))
    counts = pd.DataFrame({"contrast": x, "hits": np.round(n * p), "n": n})
    result = fit_curves(
        counts, response="hits", n_trials="n", stimulus="contrast", shape="gumbel", log=True, guess=0.25
    )
    at = lambda share: alpha * (-np.log1p(-share)) ** (1 / beta)  # noqa: E731
    slope = 0.75 * 0.96 * stats.weibull_min(beta, scale=alpha).pdf(at(0.5))
    truth = {"weibull_alpha": alpha, "weibull_beta": beta, "midpoint": at(0.5), "slope": slope, "lapse": 0.04}
    for name, value in (truth | {"jnd": (at(0.75) - at(0.25)) / 2, "location": np.log(alpha)}).items():
        assert_within(result.parameters.iloc[0], name, value)
    for level in (0.4, 0.82):
        assert_within(result.thresholds(level).iloc[0], "threshold", at((level - 0.25) / 0.72))
    assert result.predict(x)["fitted"].to_numpy() == pytest.approx(p, abs=1e-3)


@pytest.mark.slow
def test_counts_row_order_and_coding_change_nothing(trials):
    expected = fit(trials).parameters
    counts = trials.groupby(["observer", "condition", "block", "stimulus"], as_index=False)["response"].agg(
        ["sum", "size"]
    )
    words = trials.assign(response=trials["response"].map({0: "left", 1: "right"})).sample(frac=1, random_state=0)
    for result in (fit(counts, response="sum", n_trials="size"), fit(words, positive="right")):
        found = result.parameters.sort_values(["observer", "condition"], ignore_index=True)
        pd.testing.assert_frame_equal(found, expected)
    by_block = fit(trials, overdispersion=True, block="block").parameters
    pd.testing.assert_frame_equal(
        fit(counts, response="sum", n_trials="size", overdispersion=True).parameters, by_block
    )


@settings(max_examples=15)
@given(power=st.integers(-20, 20), shift=st.floats(-100, 100), seed=st.integers(0, 99))
def test_thresholds_follow_the_stimulus_s_units(power, shift, seed):
    trials = simulate_curves(n_trials=200, random_state=seed)
    moved = fit(trials.assign(stimulus=(trials["stimulus"] + shift) * 10.0**power))
    found, expected = (one.thresholds()[["threshold", "low", "high"]].to_numpy() for one in (moved, fit(trials)))
    assert found / 10.0**power - shift == pytest.approx(expected, abs=0.01)


def test_rates_are_fixed_shared_or_separate(trials):
    def distinct(**options):
        return fit(trials, **options).parameters[["guess", "lapse"]].nunique().tolist()

    assert distinct(lapse=0.02) == [1, 1]
    assert distinct(guess="separate") == [8, 4]
    assert distinct(guess="shared", lapse="separate") == [4, 8]


def test_the_group_s_contrast_is_that_of_the_effects(trials):
    result = fit(trials)
    table = result.contrast("a", "b")
    assert table["observer"].isna().tolist() == [False] * 4 + [True]
    columns = ["difference", "low", "high", "p_value"]
    expected = result.effects("threshold", by="condition").contrast("condition", "a", "b")
    assert table.iloc[4][columns].tolist() == pytest.approx(expected.iloc[0][columns].tolist())
    assert result.contrast("b", "a")["high"].to_numpy() == pytest.approx(-table["low"], abs=0.01)
    ratio = result.contrast("a", "b", measure="jnd", ratio=True)["ratio"][:4]
    assert ratio.to_numpy() == pytest.approx(np.divide(*result.parameters["jnd"].to_numpy().reshape(4, 2).T), rel=0.05)
    with pytest.raises(ValueError, match="no condition 'c'"):
        result.contrast("a", "c")
    with pytest.raises(ValueError, match="either sign"):
        result.contrast("a", "b", ratio=True)


@pytest.mark.parametrize("staircase", [None, 2])
def test_intervals_cover_and_the_check_of_fit_keeps_its_level(staircase):
    result = fit(simulate_curves(n_observers=250, n_trials=200, staircase=staircase, random_state=0), lapse=0.02)
    found, error = result.thresholds(), np.sqrt(0.05 * 0.95 / 250)
    truth = stats.norm.ppf(0.74 / 0.98)
    assert np.mean((found["low"] < truth) & (truth < found["high"])) == pytest.approx(0.95, abs=4 * error)
    assert np.mean(result.parameters["fit_p_value"] < 0.2) == pytest.approx(0.2, abs=4 * np.sqrt(0.16 / 250))


@pytest.mark.slow
def test_overdispersion_is_seen_and_widens_the_intervals():
    trials = simulate_curves(overdispersion=0.3, n_trials=1920, n_blocks=4, n_observers=20, random_state=0)
    plain = fit(trials, overdispersion=False).parameters
    wide = fit(trials, overdispersion=True, block="block").parameters
    assert np.mean(plain["fit_p_value"] < 0.05) > 0.6 > 0.3 > np.mean(wide["fit_p_value"] < 0.05)
    assert wide["overdispersion"].mean() == pytest.approx(0.3, abs=0.01 + 4 * wide["overdispersion"].sem())
    widths = [np.median(one["midpoint_high"] - one["midpoint_low"]) for one in (plain, wide)]
    assert widths[1] > 1.8 * widths[0]  # 60 trials a block inflate the SD by 2.5


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.assign(stimulus=2.0), "only one stimulus level"),
        (lambda t: t.assign(stimulus=t["stimulus"] - 1), "negative stimulus has no place on a log axis"),
        (lambda t: t.assign(response=1 - t["response"]), "the responses run the wrong way"),
        (lambda t: t.assign(response=np.nan), "no trials"),
    ],
)
def test_a_bad_curve_is_named_and_the_others_stand(trials, spoil, cause):
    trials = trials.assign(stimulus=np.exp(trials["stimulus"]))
    is_bad = (trials["observer"] == "sim2") & (trials["condition"] == "b")
    with pytest.warns(UserWarning, match=f"Observer sim2, condition b: .*{cause}"):
        result = fit(pd.concat([trials[~is_bad], spoil(trials[is_bad])]), log=True)
    assert result.thresholds()["threshold"].isna().tolist() == [False] * 3 + [True] + [False] * 4
    assert result.exclusions["n"].sum() == 240
    assert result.contrast("a", "b")["n_observers"].iloc[-1] == 3
    assert cause in " ".join(result.summary().split())
    if "wrong way" not in cause:  # alone, that is a curve that falls
        with pytest.raises(ValueError, match=f"{cause}|blank response"):
            fit(spoil(trials[is_bad]), log=True)


def test_a_level_out_of_reach_is_named():
    trials = simulate_curves(guess=0.5, lapse=0.3, n_trials=4000, levels=np.arange(-3, 7), random_state=0)
    result = fit(trials, guess=0.5)
    with pytest.raises(ValueError, match=r"Observer sim1: it never reaches 0\.4"):
        result.thresholds(0.4)
    with pytest.warns(UserWarning, match=r"Observer sim1: it never reaches 0\.95"):
        assert np.isnan(result.thresholds(0.95)["threshold"][0])


def test_no_interval_hides_that_it_rests_on_the_prior():
    locations = {"fine": 0, "too hard": 9, "too easy": -9}
    trials = simulate_curves(locations, levels=np.arange(-2, 3), lapse=0, n_observers=2, random_state=0)
    with pytest.warns(UserWarning, match="observer sim1, condition too easy.*do not bracket"):
        result = fit(trials, overdispersion=False)
    found = result.thresholds()[:3]
    assert result.parameters["bracketed"].tolist() == [True, False, False] * 2
    assert np.isinf(found[["low", "high"]]).to_numpy().tolist() == [[False, False], [False, True], [True, False]]
    assert found["note"].str.contains("prior").tolist() == [False, True, True]
    assert result.parameters["slope_low"][1] == 0
    contrast = result.contrast("fine", "too hard")
    assert contrast["low"][0] == -np.inf < contrast["high"][0] < 0
    assert np.isnan(contrast["difference"][2])


def test_a_guess_rate_that_is_too_high_is_noted(trials):
    assert fit(trials, guess=0.5).parameters["note"].str.contains("below the guess rate").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "weibull"}, "shape must be one of"),
        ({"guess": "fit"}, "guess, unless a number"),
        ({"lapse": 0.7}, "lapse must be a number"),
        ({"block": "block", "overdispersion": False}, "no use with overdispersion"),
        ({"guess": 0.5, "level": 0.5}, "no curve reaches"),
        ({"stimulus": "stimuls"}, "Did you mean 'stimulus'"),
    ],
)
def test_bad_options_are_named(trials, options, message):
    with pytest.raises(ValueError, match=message):
        fit(trials, **options)


def test_a_stored_result_answers_as_before(trials):
    result = fit(trials)
    again = pickle.loads(pickle.dumps(result))
    assert again.summary() == result.summary()
    pd.testing.assert_frame_equal(again.predict(), result.predict())


def test_real_curves_agree_with_a_probit_regression(data):
    api = pytest.importorskip("statsmodels.api")
    trials = data("heading-choices").query("condition == 'vestibular'")
    found = fit_curves(trials, response="right", stimulus="heading", observer="observer", lapse=0).parameters
    for row in found.itertuples():
        own = trials[trials["observer"] == row.observer]
        intercept, slope = api.Probit(own["right"], api.add_constant(own["heading"])).fit(disp=0).params
        assert abs(row.midpoint + intercept / slope) < 0.03 * (row.midpoint_high - row.midpoint_low)
        assert abs(row.scale - 1 / slope) < 0.08 * (row.scale_high - row.scale_low)
