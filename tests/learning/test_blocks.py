import pickle

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_rate
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from cuewise import BayesianLogisticClassifier, learning, priors
from cuewise.learning._blocks import measures

VAGUE = BayesianLogisticClassifier(priors.Normal(100), fit_intercept=False)
SMALL = learning.simulate_observer(learning.two_feature_task(n_trials=240, random_state=0), random_state=0)


def analyze(trials=SMALL, **options):
    defaults = {"features": ["x1", "x2"], "response": "response", "n_references": 0, "random_state": 0}
    return learning.analyze_blocks(trials, **defaults | options)


@pytest.mark.parametrize(
    ("strategy", "model"),
    [("ideal", BayesianLogisticClassifier(priors.Normal(2**0.5), fit_intercept=False)), ("learning", VAGUE)],
)
@pytest.mark.slow
def test_means_sds_and_dot_products_cross_over_at_block_seven(strategy, model):
    task = learning.twenty_feature_task(random_state=0)
    trials = learning.simulate_observer(task, strategy=strategy, random_state=0)
    result = analyze(trials, features=task.features, block="block", model=model)
    # A learner spends block 7 changing over, so its average there can favour either half.
    first_reliable, settled = task.variances[0] == 1, (np.arange(12) != 6) | (strategy == "ideal")
    leads = [result.dot_products(task.ideal[1]).dot_product > result.dot_products(task.ideal[12]).dot_product]
    for column in ("mean", "sd"):
        size = result.weights[column].abs().to_numpy().reshape(12, 20)
        leads.append(size[:, first_reliable].mean(axis=1) > size[:, ~first_reliable].mean(axis=1))
    assert (np.array(leads) == (np.arange(12) < 6))[:, settled].all()


@pytest.mark.slow
def test_the_references_explain_wide_posteriors_and_low_dot_products():
    task = learning.twenty_feature_task(n_blocks=8, random_state=0)
    trials = learning.simulate_observer(task, strategy="exploring", temperature=12, random_state=0)
    result = analyze(trials, features=task.features, block="block", ideal=task.ideal, model=VAGUE, n_references=3)
    by_reliability = result.weights.groupby(result.weights.ideal.abs() > 1)[["sd", "shuffled_sd", "sd_per_sd"]].mean()
    ratio = by_reliability.loc[True] / by_reliability.loc[False]
    # Under shuffling, the ratio is that of the features' spreads within a class, 5, less what the classes add.
    assert 4.5 < ratio["shuffled_sd"] < 5.1
    assert ratio["sd"] == pytest.approx(ratio["shuffled_sd"], rel=0.05)
    assert ratio["sd_per_sd"] < 1.6
    assert result.blocks.dot_product.max() < 0.95
    assert stats.ttest_1samp(result.blocks.dot_product - result.blocks.perfect_dot_product, 0).pvalue > 1e-3


@pytest.mark.parametrize("efficiency", [0.3, 0.75])
@pytest.mark.slow
def test_template_efficiency_is_recovered(efficiency):
    rng, estimates = np.random.default_rng(0), []
    for _ in range(150):
        ideal, other = np.linalg.qr(rng.normal(size=(12, 2)))[0].T
        template = 0.6 * (np.sqrt(efficiency) * ideal + np.sqrt(1 - efficiency) * other)
        rows = rng.normal(size=(400, 12)) * np.linspace(0.7, 2, 12)
        draws = (
            clone(VAGUE)
            .set_params(random_state=rng)
            .fit(rows, rng.random(400) < special.expit(rows @ template))
            .coef_draws_
        )
        estimates.append(measures.corrected_efficiency(draws.reshape(-1, 12), ideal, (0.5, 0.05, 0.95)))
    middle, low, high = np.transpose(estimates)
    assert_rate(middle > efficiency, 0.5)
    assert_rate((low < efficiency) & (efficiency < high), 0.9)


def test_lost_accuracy_splits_into_size_and_direction():
    task = learning.two_feature_task(n_trials=20_000, random_state=0)
    trials = learning.simulate_observer(task, weights=[0, 0.8], random_state=0)
    row = analyze(trials, category="category", ideal={"x2": 2, "x1": -2}).blocks.iloc[0]
    actual = stats.norm(1).expect(lambda x: special.expit(0.8 * x))
    se = 100 * np.sqrt(0.25 / 20_000)
    expected = 100 * np.array([actual, actual, stats.norm.cdf(1) - actual, stats.norm.cdf(2**0.5) - stats.norm.cdf(1)])
    found = row[["percent_correct", "predicted_correct", "lost_to_size", "lost_to_direction"]]
    np.testing.assert_allclose(found.astype(float), expected, atol=4 * se)
    assert row.predicted_correct_low < row.percent_correct < row.predicted_correct_high
    for name in ("efficiency", "corrected_efficiency"):
        assert abs(row[name] - 0.5) < row[f"{name}_high"] - row[f"{name}_low"]


def test_bands_and_gelman_rubin():
    draws = np.random.default_rng(0).normal(size=(4, 5000, 10))
    low, high = measures.simultaneous_band(draws.reshape(-1, 10), 0.95)
    np.testing.assert_allclose((high - low) / 2, stats.norm.ppf((1 + 0.95**0.1) / 2), rtol=0.03)
    draws[0] += 1
    ratio = draws.mean(axis=1).var(axis=0, ddof=1) / draws.var(axis=1, ddof=1).mean(axis=0)
    np.testing.assert_allclose(measures.gelman_rubin(draws), np.sqrt(1 - 1 / 5000 + ratio))


def two_interval_trials(n=3000):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, n, 2))
    chose_second = rng.random(n) < special.expit((second - first) @ [1, -0.5] + 0.4)
    wide = pd.DataFrame(np.hstack([first, second]), columns=["a1", "b1", "a2", "b2"]).assign(response=chose_second)
    long = pd.DataFrame(np.vstack([first, second]), columns=["a", "b"]).assign(
        trial=np.tile(np.arange(n), 2), interval=np.repeat([1, 2], n), response=np.r_[~chose_second, chose_second]
    )
    return wide, long.sample(frac=1, random_state=0)


def test_two_intervals_in_either_layout():
    wide, long = two_interval_trials()
    result = analyze(long, features=["a", "b"], interval="interval", trial="trial")
    pd.testing.assert_frame_equal(
        result.weights, analyze(wide, features={"a": ("a1", "a2"), "b": ("b1", "b2")}).weights
    )
    terms = pd.concat([result.weights, result.covariates])
    assert (np.abs(terms["mean"] - [1, -0.5, 0.4]) < 4 * terms["sd"]).all()
    by_choice = long.groupby("response")[["a", "b"]].mean()
    np.testing.assert_allclose(result.weights.classic, by_choice.loc[True] - by_choice.loc[False])


def test_broken_pairs_are_counted():
    long = two_interval_trials(100)[1].astype({"response": float})
    long.loc[long.trial == 1, "response"] = 1
    long.loc[(long.trial == 2) & (long.interval == 1), "response"] = np.nan
    long = long[(long.trial != 3) | (long.interval == 1)]
    result = analyze(long, features=["a", "b"], interval="interval", trial="trial")
    expected = {"blank response": 1, "not exactly one interval chosen": 1, "only one interval": 1}
    assert dict(zip(result.exclusions.reason, result.exclusions.n, strict=True)) == expected
    assert result.blocks.n[0] == 97
    with pytest.raises(ValueError, match="repeats an interval"):
        analyze(pd.concat([long, long]), features=["a", "b"], interval="interval", trial="trial")


def test_a_block_with_one_response_is_flagged_and_any_n_jobs_agree():
    trials = SMALL.assign(block=np.repeat([10, 2, 3], 80), response=SMALL.response.map({1: "A", 0: "B"}))
    trials.loc[trials.block == 3, "response"] = "A"
    trials.loc[0, "response"] = "late"
    options = {"block": "block", "positive": "A", "missed": "late", "ideal": [-2, 2], "n_references": 1}
    serial, parallel = analyze(trials, **options), analyze(trials, n_jobs=2, **options)
    for name, table in serial.tables().items():
        pd.testing.assert_frame_equal(table, parallel.tables()[name], check_exact=True)
    assert serial.blocks[["block", "n", "flag"]].to_numpy().tolist() == [
        [2, 80, ""],
        [3, 80, "only one kind of response"],
        [10, 79, ""],
    ]
    assert (serial.blocks.dot_product.dropna() > 0.9).all()
    restored = pickle.loads(pickle.dumps(serial))
    assert restored.summary() == serial.summary()
    assert "Block 3, 80 trials: not fitted" in serial.summary()
    assert "1 (missed)" in serial.summary()


def test_unreliable_fits_warn_once():
    with pytest.warns(ConvergenceWarning, match="2 of 2 fits") as caught:
        analyze(SMALL.assign(block=SMALL.trial % 2), block="block", model=BayesianLogisticClassifier(n_draws=20))
    assert len(caught) == 1


def test_blank_features_need_a_meaning():
    trials = SMALL.assign(x1=SMALL.x1.mask(SMALL.trial % 3 == 0))
    with pytest.raises(ValueError, match="'x1' is blank on 80 trials"):
        analyze(trials)
    assert analyze(trials, blank_features="exclude").exclusions.n.tolist() == [80]
    assert np.array_equal(analyze(trials, blank_features="absent").draws(), analyze(trials.fillna(0)).draws())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["x1", "x3"]}, "no column 'x3'. The columns are"),
        ({"features": ["x1", "response"]}, "no column twice"),
        ({"ideal": [1, 2, 3]}, "one weight for each of 2"),
        ({"ideal": {2: [1, 2]}, "block": "block"}, "no weights for block 1"),
        ({"response": "trial"}, "missed="),
        ({"category": "trial"}, "coded as the responses are"),
        ({"interval": "block"}, "both interval and trial"),
    ],
)
def test_mistakes_get_a_clear_error(options, message):
    with pytest.raises(ValueError, match=message):
        analyze(**options)


@pytest.mark.parametrize(("noise", "bias"), [(0.6, 0.0), (1.5, 0.7)])
@pytest.mark.slow
def test_internal_noise_is_recovered(noise, bias):
    rng, (n_observers, n) = np.random.default_rng(0), (120, 400)
    index = pd.MultiIndex.from_product([range(n_observers), range(n), range(2)], names=["observer", "stimulus", "pass"])
    trials = index.to_frame(index=False).assign(signal=lambda table: table.stimulus % 2)
    evidence = 2 * trials.signal - 1 + bias + np.repeat(rng.normal(size=n_observers * n), 2)
    trials["response"] = np.where(evidence + noise * rng.normal(size=len(trials)) > 0, "yes", "no")
    table = learning.double_pass(
        trials[1:], response="response", stimulus="stimulus", signal="signal", observer="observer", confidence=0.9
    )
    assert_rate(table.internal_noise > noise, 0.5)
    assert_rate((table.low < noise) & (noise < table.high), 0.9)
    assert table.n_excluded.tolist() == [1] + [0] * (n_observers - 1)


def test_double_pass_at_the_extremes():
    def noise(*responses):
        trials = pd.DataFrame({"response": np.tile(responses, 20), "stimulus": np.arange(20 * len(responses)) // 2})
        return learning.double_pass(trials, response="response", stimulus="stimulus").iloc[0]

    assert noise(1, 1, 0, 0).internal_noise == 0
    assert noise(1, 0, 0, 1).internal_noise == np.inf
    assert noise(1, 1).flag == "only one kind of response"
    # Without signal or bias, the passes agree with probability 1/2 + arcsin(1 / (1 + k²)) / π.
    assert noise(1, 1, 0, 0, 1, 0).internal_noise == pytest.approx(1, abs=1e-4)


def test_voice_gives_its_published_kernel(data):
    trials, gains = data("voice"), [f"g{i}" for i in range(1, 22)]
    result = analyze(
        trials.query("block <= 4"), features=gains, observer="participant", interval="interval", trial="trial"
    )
    first = result.weights.query("observer == 1")
    np.testing.assert_allclose(first.classic[:3], [0.530178, -0.110368, -0.152683], atol=1e-6)
    assert np.corrcoef(first.classic, first["mean"])[0, 1] > 0.9
    assert result.exclusions[["observer", "reason", "n"]].to_numpy().tolist() == [[2, "only one interval", 1]]
    repeated = trials.query("block >= 4 and interval == 2")
    noise = learning.double_pass(repeated, response="response", stimulus=gains, observer="participant")
    assert (noise.n_pairs == 100).all()


@pytest.mark.slow
def test_pulses_and_gabor(data):
    pulses = [f"llr{i}" for i in range(1, 6)]
    result = analyze(data("pulses"), features=pulses, observer="subject", blank_features="absent")
    assert result.blocks.n.sum() == 14_869
    assert result.weights["mean"][0] == pytest.approx(3.474, abs=0.142 / 4)
    noise, model = [f"n{i}" for i in range(1, 33)], BayesianLogisticClassifier(priors.Smooth(32))
    result = analyze(
        data("gabor"), features=noise, response="yes", covariates=["signal"], category="signal", model=model
    )
    assert result.covariates.term.tolist() == ["intercept", "signal"]
    assert (result.weights.band_high[8:15] < 0).all()


@pytest.mark.slow
def test_gabor_has_a_floor_of_false_alarms(data):
    trials, noise = data("gabor"), [f"n{i}" for i in range(1, 33)]
    options = {"features": noise, "response": "yes", "covariates": ["signal"]}
    plain = analyze(trials, **options, lapse=0)
    maximum_likelihood = [-0.912, -0.739, -1.190, -1.054, -1.265, -1.443, -0.915]
    np.testing.assert_allclose(plain.weights["mean"][8:15], maximum_likelihood, atol=0.22 / 2)

    # A plain fit expects yes on 16% to 29% of its lowest fifth of trials. The observer is near 30% throughout.
    lowest = (trials[noise] @ plain.weights["mean"].to_numpy() + 1.659 * trials.signal).nsmallest(700).index
    result = analyze(trials, **options)
    lapse = result.covariates.set_index("term").loc["lapse", "mean"]
    assert lapse * result.blocks.lapse_bias[0] == pytest.approx(trials.yes[lowest].mean(), abs=2 * 0.017)
    assert f"no effect on about {lapse:.0%} of trials" in " ".join(result.summary().split())


def test_double_pass_refuses_a_signal_with_too_many_levels():
    trials = pd.DataFrame({"response": np.tile([1, 1, 0, 0, 1, 0], 20), "stimulus": np.arange(120) // 2})
    row = learning.double_pass(trials, response="response", stimulus="stimulus", signal="stimulus").iloc[0]
    assert "group the levels" in row.flag
    assert np.isnan(row.internal_noise)


def test_the_summary_names_the_response_that_differences_favour():
    wide = two_interval_trials(200)[0].assign(response=lambda table: np.where(table.response, "second", "first"))
    result = analyze(wide, features={"a": ("a1", "a2")}, positive="first")
    assert result.weights["mean"][0] < 0
    assert "favour the response 'first'" in result.summary()


def test_the_efficiency_of_a_perfect_template_can_be_one():
    rng, ideal = np.random.default_rng(0), np.full(20, 0.33)
    trials = pd.DataFrame(rng.normal(size=(1800, 20))).add_prefix("x")
    features = list(trials)
    trials = trials.assign(response=trials @ ideal > rng.logistic(size=1800), observer=np.arange(1800) // 300)
    options = {"response": "response", "observer": "observer", "n_references": 0, "random_state": 0}
    blocks = learning.analyze_blocks(trials, features=features, ideal=ideal, **options).blocks
    assert (blocks.dot_product_high**2).median() < 0.95 < blocks.efficiency_high.median()
