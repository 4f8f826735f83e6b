import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_rate
from scipy import stats

from cuewise import cues, reliability

SIGMAS = {"A": 2.0, "V": 1.0}
TRUE_SIGMAS = [2, 1, 0.8**0.5]
PER_CUE = {"A": "target_A", "V": "target_V"}


def simulate(sigmas=SIGMAS, **options):
    return cues.simulate_settings(sigmas, random_state=0, **options)


def analyze(trials, **options):
    defaults = {"response": "response", "condition": "condition", "observer": "observer", "n_simulations": 200}
    return cues.analyze_settings(trials, random_state=0, **(defaults | options))


def left_out(result):
    return result.exclusions.groupby("reason")["n"].sum().to_dict()


def test_coded_missed_trials_equal_blank_ones():
    trials = simulate(targets=[-10, 0, 10])
    coded, blank = (trials.assign(response=trials["response"].mask(trials.index % 5 == 0, x)) for x in (999, np.nan))
    found = analyze(coded, target="target", missed=999)
    pd.testing.assert_frame_equal(found.conditions, analyze(blank, target="target").conditions)
    assert left_out(found)["missed"] == blank["response"].isna().sum()


@pytest.mark.slow
def test_the_summary_names_a_verdict_that_rests_on_the_seed():
    def summary(combined, n_simulations, seed=0):
        table = {"A": 1, "V": 1, "A+V": combined}
        return cues.analyze_reliabilities(
            table, n_trials=200, cutoff=None, n_simulations=n_simulations, random_state=seed
        )

    edge = 2 * summary(2, 200_000).tests.set_index("test").loc["optimal", "upper"] / 100
    # The warning covers two standard errors either way, so it is given for about 19 seeds in 20.
    assert_rate(["another seed could change" in summary(edge, 2000, seed).summary() for seed in range(100)], 0.95)
    assert "another seed could change" not in summary(2, 2000).summary()


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({"strategy": "optimal", "noise": "t5"}, 0.8),
        ({"strategy": "correlated", "correlation": 0.3}, (1 - 0.09) / (1.25 - 0.3)),
        ({"strategy": "fixed-weights", "weights": [0.6, 0.4]}, 0.36 * 4 + 0.16),
        ({"strategy": "best-cue"}, 1),
        ({"strategy": "worst-cue"}, 4),
        ({"strategy": "switching", "conflicts": 3}, 0.2 * 4 + 0.8 + 0.16 * 9),
    ],
)
def test_simulated_observers_have_their_strategys_variance(options, variance):
    settings = simulate(n_trials=20_000, **options).query("condition == 'A+V'")["response"]
    squares = (settings - settings.mean()) ** 2
    assert squares.mean() == pytest.approx(variance, abs=4 * squares.sem())


@pytest.mark.parametrize(("protocol", "correction"), [("calibrated", "exact"), ("published", 0.77)])
def test_reliability_is_one_over_the_trimmed_variance(protocol, correction):
    trials = simulate().iloc[7:]
    variances = trials.groupby("condition", sort=False)["response"].agg(
        reliability.trimmed_variance, correction=correction
    )
    conditions = analyze(trials, protocol=protocol).conditions
    assert conditions["reliability"].tolist() == pytest.approx(1 / variances.to_numpy())
    assert conditions["n"].tolist() == [53, 60, 60]


@pytest.mark.parametrize("n_targets", [5, 1500, 3000])
def test_shrinkage_and_curved_bias_are_not_noise(n_targets):
    trials = simulate(n_trials=3000, targets=np.linspace(-10, 10, n_targets), slope={"A": 0.4, "A+V": 0.8})
    trials["response"] += 0.05 * trials["target"] ** 2
    conditions = analyze(trials, target="target").conditions
    assert conditions["sigma"].tolist() == pytest.approx(TRUE_SIGMAS, rel=4 / np.sqrt(2 * 1500 * 2 / 3))
    assert conditions["slope"].tolist() == pytest.approx([0.4, 1, 0.8], abs=0.015)
    uncorrected = analyze(trials, target="target", correct_slope=False).conditions
    assert uncorrected["sigma"].tolist() == pytest.approx(conditions["sigma"] * conditions["slope"])


def test_an_uncertain_slope_widens_the_interval():
    trials = simulate({"A": 1.0, "V": 1.0}, targets=[-1, 1], n_trials=200, n_observers=30)
    options = {"target": "target", "cutoff": None, "n_simulations": 2000}
    corrected, plain = (
        analyze(trials, **options, correct_slope=flag).conditions.query("condition == 'A'") for flag in (True, False)
    )
    # A log reliability has variance 2 / n, and dividing by a slope with a relative error of sigma / sqrt(n) adds four
    # times that error's square. The widths are then in the ratio sqrt(1 + 2 sigma²).
    ratio = np.log(corrected["high"] / corrected["low"]) / np.log(plain["high"] / plain["low"])
    excess = ratio / np.sqrt(1 + 2 * corrected["sigma"] ** 2) - 1
    assert abs(excess.mean()) < 4 * excess.sem() + 0.03  # resampled tails widen both intervals by a few percent


@pytest.mark.parametrize("targets", [0, [-20, 0, 20]])
def test_where_the_circle_is_cut_does_not_matter(targets):
    trials = simulate(targets=targets, conflicts=[0, 4])
    turned = trials.copy()
    turned[["response", *PER_CUE.values()]] = (trials[["response", *PER_CUE.values()]] + 359) % 360
    line, circle = analyze(trials, target=PER_CUE), analyze(turned, target=PER_CUE, period=360)
    assert circle.conditions["sigma"].tolist() == pytest.approx(line.conditions["sigma"].tolist())
    assert circle.weights["observed"].tolist() == pytest.approx([0.2, 0.8], abs=4 * 0.9 * np.sqrt(2 / 60) / 4)


def test_conflicts_give_weights_and_stay_out_of_the_variance():
    trials = simulate(
        strategy="switching", n_trials=400, targets=[-8, 0, 8], conflicts=[-20, -10, 0, 10, 20], slope=0.7
    )
    result = analyze(trials, target=PER_CUE)
    congruent = trials[~((trials["target_A"] - trials["target_V"]).abs() > 0)]
    assert result.conditions["sigma"].tolist() == analyze(congruent, target="target").conditions["sigma"].tolist()
    assert left_out(result)["in conflict (used for weights only)"] == 1600
    both = trials.query("condition == 'A+V'")
    slopes = np.linalg.lstsq(both[["target_A", "target_V"]].assign(one=1), both["response"])[0][:2]
    assert result.weights["observed"].tolist() == pytest.approx(slopes / slopes.sum())
    assert result.conflicts["conflict"].tolist() == [10, 20, 10, 20]


@pytest.mark.parametrize("targets", [0, [-5, 5]])
def test_conflict_trials_alone_give_weights(targets):
    trials = simulate(n_trials=200, targets=targets, conflicts=[-4, 4]).query("condition == 'A+V'")
    result = analyze(trials, target=PER_CUE)
    assert result.weights["observed"].tolist() == pytest.approx([0.2, 0.8], abs=4 * 0.9 / 20 / 4)
    assert result.weights["predicted"].isna().all()
    assert "A, V: no trials" in result.summary()


def test_three_cues_in_conflict():
    rng, weights = np.random.default_rng(0), [0.5, 0.3, 0.2]
    trials = pd.DataFrame(rng.normal(size=(900, 3)), columns=list("abc")).assign(condition="a+b+c")
    trials["response"] = 0.8 * trials[list("abc")] @ weights + rng.normal(0, 0.1, 900)
    found = analyze(trials, observer=None, target=dict(zip("abc", "abc", strict=True))).weights
    assert found["observed"].tolist() == pytest.approx(weights, abs=4 * 0.1 / 0.8 / 30)


def test_bad_observers_are_flagged_and_the_others_complete():
    trials = simulate(n_observers=5)
    who, single = trials["observer"], trials["condition"] == "A"
    trials.loc[(who == "sim3") & single, "response"] = 7.1
    trials = trials[~(single & ((who == "sim1") | ((who == "sim2") & (trials["block"] > 3))))]
    result = analyze(trials)
    assert [flag.split(" (")[0] for flag in result.observers["flag"]] == [
        "A: no trials",
        "A: too few trials",
        "A: zero variance",
        "",
        "",
    ]
    assert result.tests["observer"].unique().tolist() == ["sim4", "sim5"]
    assert all(f"Observer sim{n}: flagged" in result.summary() for n in (1, 2, 3))


def test_every_row_is_accounted_for():
    trials = simulate(n_observers=2, targets=[-9, 9]).astype({"observer": object})
    trials.index = np.zeros(len(trials), int)
    for row, (column, blank) in enumerate(
        [("response", np.nan), ("target", np.nan), ("observer", None), ("condition", " ")]
    ):
        trials.iloc[10 + row, trials.columns.get_loc(column)] = blank
    result = analyze(trials, target="target", block="block", practice_blocks={"sim2": 4})
    counts = left_out(result)
    assert counts.pop("trimmed as outliers") == result.conditions["n_trimmed"].sum() > 0
    assert counts == {f"blank {name}": 1 for name in ("response", "target", "observer", "condition")} | {
        "practice block": 12
    }
    assert result.conditions["n"].sum() + sum(counts.values()) == len(trials)


def test_the_learning_curve():
    trials = simulate(targets=75).sample(frac=1, random_state=0)
    blocks = analyze(trials, target=75, block="block", practice_blocks=2).blocks
    assert blocks["setting_error"].tolist() == pytest.approx(
        ((trials["response"] - 75) ** 2).groupby(trials["block"]).sum().tolist()
    )
    assert blocks.loc[blocks["practice"], "block"].tolist() == [1, 2]


def test_conditions_over_several_columns_with_a_shared_cue():
    sigmas = {("A", None): 2.0, ("V", 1): 1.0, ("V", 2): 3.0}
    combined = {("AV", level): (("A", None), ("V", level)) for level in (1, 2)}
    trials = simulate(sigmas, combined=combined)
    split = trials.assign(kind=trials["condition"].str[0], level=trials["condition"].str[1].astype(float))
    whole, parts = analyze(trials, combined=combined), analyze(split, condition=["kind", "level"], combined=combined)
    assert parts.conditions["condition"].tolist() == [*sigmas, *combined]
    pd.testing.assert_frame_equal(parts.tests, whole.tests)


@pytest.mark.slow
def test_tests_and_intervals_hold_their_level():
    n = 300
    result = analyze(simulate(n_observers=n, n_trials=40, targets=[-6, -2, 2, 6], slope=0.7), target="target")
    rejected = result.tests.groupby("test")["rejected"].sum()
    truth = np.tile(TRUE_SIGMAS, n)
    missed = np.sum((result.conditions["sigma_low"] > truth) | (result.conditions["sigma_high"] < truth))
    for count, total in [(rejected["optimal"], n), (missed, 3 * n)]:
        assert stats.binomtest(count, total, 0.05).pvalue > 1e-3


@pytest.mark.slow
def test_the_correlation_test_holds_its_level_with_four_combinations():
    sigmas = {"T1": 1.04, "T2": 0.85, "L1": 1.44, "L2": 1.25}
    combined = {f"{texture}+{lines}": (texture, lines) for texture in ("T1", "T2") for lines in ("L1", "L2")}
    tests = analyze(simulate(sigmas, combined=combined, n_observers=300, n_trials=40)).tests
    assert stats.binomtest(tests.query("test == 'correlation'")["rejected"].sum(), 300, 0.05).pvalue > 1e-3


@given(st.integers(1, 14), st.integers(-12, 12), st.sampled_from([None, 1.0, 5.0]), st.sampled_from([None, "target"]))
def test_any_size_scale_and_coarseness_is_tested_or_flagged(n, power, step, target):
    trials = simulate(n_trials=n, targets=[-9, 0, 9] if target else 0)
    if step:
        trials["response"] = (trials["response"] / step).round() * step
    plain = analyze(trials, target=target)
    scaled = analyze(
        trials.assign(**{name: trials[name] * 10.0**power for name in ("response", "target")}), target=target
    )
    row = scaled.observers.iloc[0]
    assert bool(row["flag"]) != bool(row["efficiency_low"] < row["efficiency_high"] < np.inf)
    assert (scaled.conditions["sigma"] / 10.0**power).tolist() == pytest.approx(
        plain.conditions["sigma"].tolist(), nan_ok=True
    )
    assert "nan" not in scaled.summary().split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "answer"}, "no column 'answer'. The columns are .*'response'"),
        ({"response": "RESPONCE"}, "Did you mean 'response'"),
        ({"response": "condition"}, "no numbers. If those are buttons"),
        ({"combined": {"AV": ("A", "V")}}, r"no condition 'AV'.*'A', 'V', 'A\+V'"),
        ({"target": {"A": "target"}}, "no column for condition 'V'"),
        ({"practice_blocks": 2}, "block="),
        ({"block": "block", "practice_blocks": {"nobody": 2}}, "'nobody'.*'sim1'"),
        ({"period": 0}, "period"),
        ({"condition": ["condition", "block", "response"], "n_simulations": 5}, "n_simulations"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        analyze(simulate(), **options)


def test_saccades(data):
    trials = data("saccades").query("valid_tr == 1")
    options = {"response": "x_first", "condition": "trial_type", "combined": {"AV": ("A", "V")}}
    options["target"] = {"A": "A_tar", "V": "V_tar"}
    with pytest.warns(UserWarning, match="H02 has wild settings in AV"):
        slope = analyze(trials, **options, cutoff=None).conditions.set_index(["observer", "condition"])["slope"]
    assert [slope["H02", "A"], slope["H05", "A"]] == pytest.approx([0.836, 0.596], abs=5e-4)
    with pytest.warns(UserWarning, match="H02 has wild settings in AV"):
        plain = analyze(trials[~trials["V_tar"].abs().isin([6, 18])], **options, cutoff=None, correct_slope=False)
    sigma = plain.conditions.pivot(index="observer", columns="condition", values="sigma")
    expected = np.array([[2.976, 1.003, 1.518], [2.203, 0.811, 0.668]])
    assert sigma.loc[["H02", "H04"], ["A", "V", "AV"]].to_numpy() == pytest.approx(expected, abs=5e-4)


def test_heading_reports(data):
    with pytest.warns(UserWarning, match="Observer 1 has wild settings in inertial"):
        result = analyze(
            data("heading-reports"),
            response="response_deg",
            combined={"combined": ("visual", "inertial")},
            target={"visual": "visual_deg", "inertial": "inertial_deg"},
            period=360,
            cutoff=None,
            correct_slope=False,
            bias="constant",
        )
    sigma = result.conditions.set_index(["observer", "condition"])["sigma"]
    assert [sigma[1, "inertial"], sigma[1, "visual"]] == pytest.approx([23.61, 15.54], abs=0.005)
    assert result.weights.query("cue == 'visual'")["observed"][:2].tolist() == pytest.approx([0.905, 0.814], abs=5e-4)
