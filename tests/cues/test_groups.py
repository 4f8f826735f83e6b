"""The group's tables and contrasts, against SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean
from scipy import stats
from statsmodels.stats.multivariate import test_mvmean as hotelling

from cuewise import cues

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
SIGMAS = {"A": 2.0, "V1": 1.0, "V2": 2.0, "V3": 3.0}
COMBINED = {f"A+{cue}": ("A", cue) for cue in ("V1", "V2", "V3")}


@pytest.fixture(scope="module")
def result():
    trials = cues.simulate_settings(
        SIGMAS, combined=COMBINED, conflicts=[-3, 0, 3], n_observers=9, spread=0.2, random_state=0
    )
    trials["age"] = np.where(trials.observer < "sim5", "child", "adult")
    return cues.analyze_settings(trials, **COLUMNS, target={cue: f"target_{cue}" for cue in SIGMAS})


def wide(table, column):
    return table.pivot(index="observer", columns="condition", values=column)


def assert_same_test(row, expected, scale=np.exp):
    assert [row.t, row.df, row.p_value] == pytest.approx([expected.statistic, expected.df, expected.pvalue])
    assert [row.low, row.high] == pytest.approx(scale(expected.confidence_interval()))


def test_the_group_tables_are_t_tests_over_observers(result):
    for row in result.group_conditions.itertuples():
        expected = stats.ttest_1samp(wide(result.conditions, "log_sigma")[row.condition], 0).confidence_interval()
        assert [row.sigma_low, row.sigma_high] == pytest.approx(np.exp(expected))
    for row in result.group_combinations.itertuples():
        optimal = stats.ttest_1samp(wide(result.combinations, "log_efficiency")[row.condition], 0)
        benefit = stats.ttest_1samp(wide(result.combinations, "log_over_best")[row.condition], 0, alternative="greater")
        assert [row.optimal_p_value, row.benefit_p_value] == pytest.approx([optimal.pvalue, benefit.pvalue])
        assert [row.efficiency_low, row.efficiency_high] == pytest.approx(100 * np.exp(optimal.confidence_interval()))
    for row in result.group_weights.itertuples():
        own = result.weights[(result.weights.condition == row.condition) & (result.weights.cue == row.cue)]
        assert row.p_value == pytest.approx(stats.ttest_rel(own.observed, own.predicted_unbiased).pvalue)
    assert (len(result.group_conditions), len(result.group_combinations), len(result.group_weights)) == (7, 3, 6)


def test_levels_are_compared_by_hotellings_test(result):
    tables = wide(result.combinations, "log_efficiency"), wide(result.weights.query("cue == 'A'"), "observed")
    for row, table in zip(result.group_checks.itertuples(), tables, strict=False):
        expected = hotelling(np.diff(table.to_numpy()))
        assert [row.statistic, row.df_effect, row.df, row.p_value] == pytest.approx(
            [expected.statistic, *expected.df, expected.pvalue]
        )


def test_contrasts_are_paired_within_groups_and_welchs_between(result):
    logs = wide(result.conditions, "log_sigma")
    within = result.contrast("A+V1", "A+V3").set_index("measure")
    assert_same_test(within.loc["sigma ratio"], stats.ttest_rel(logs["A+V1"], logs["A+V3"]))
    weights = wide(result.weights.query("cue == 'A'"), "observed")
    assert_same_test(within.loc["weight difference"], stats.ttest_rel(weights["A+V1"], weights["A+V3"]), list)

    is_child, gain = logs.index < "sim5", logs["A"] - logs["A+V2"]
    child, adult, both = result.contrast("A", "A+V2", between="age").itertuples()
    assert (child.group, adult.group, both.group, both.versus) == ("child", "adult", "child", "adult")
    assert_same_test(child, stats.ttest_1samp(gain[is_child], 0))
    assert_same_test(both, stats.ttest_ind(gain[is_child], gain[~is_child], equal_var=False))
    (alone,) = result.contrast("A", between=pd.Series(is_child, logs.index)).itertuples()
    assert_same_test(alone, stats.ttest_ind(logs["A"][is_child], logs["A"][~is_child], equal_var=False))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("A", "V9"), "no condition 'V9'"),
        (("A", "A"), "two different conditions"),
        (("A",), "two different conditions"),
        (("A", "V1", "block"), "Such columns are 'age'"),
        (("A", "V1", {"sim1": 1}), "no group for the observers 'sim2'"),
        (("A", None, {f"sim{i}": i > 1 for i in range(1, 10)}), "two or more observers in each of two groups"),
    ],
)
def test_a_contrast_that_cannot_be_made_says_why(result, arguments, message):
    with pytest.raises(ValueError, match=message):
        result.contrast(*arguments)


@pytest.mark.slow
def test_with_ten_trials_a_cell_the_group_is_unbiased_and_has_a_verdict():
    design = {"n_trials": 10, "n_observers": 400, "conflicts": [-2, 0, 2], "random_state": 0}
    trials = cues.simulate_settings({"A": 2.0, "V": 1.5}, **design)
    result = cues.analyze_settings(trials, **COLUMNS, target={"A": "target_A", "V": "target_V"}, n_simulations=199)
    assert (result.observers.verdict == "inconclusive").mean() > 0.5
    assert result.summary().startswith("The group of 400 did better than with the best cue alone")
    for values, truth in (
        (wide(result.conditions, "log_sigma")["A"], np.log(2)),
        (result.combinations.log_efficiency, 0),
    ):
        assert abs(values.mean() - truth) < 4 * stats.sem(values)


def test_too_few_observers_for_a_question_leaves_the_other_answers():
    trials = cues.simulate_settings(SIGMAS, combined=COMBINED, n_observers=2, random_state=0)
    result = cues.analyze_settings(trials, **COLUMNS)
    assert "whether the combinations agree takes 3 observers" in " ".join(result.summary().split())
    assert len(result.group_combinations) == 3


def test_a_group_that_uses_one_of_two_matched_cues_is_not_worse_than_the_best():
    rng = np.random.default_rng(0)
    trials = cues.simulate_settings({"A": 1, "V": 1}, strategy="best-cue", n_observers=600, random_state=rng)
    result = cues.analyze_settings(trials, **COLUMNS, n_simulations=399)
    assert_mean(result.combinations["log_over_picked"], 0)
    (group,) = result.group_combinations.itertuples()
    assert group.benefit < 100 < group.benefit_high  # the best-looking cue is still flattered
    assert not group.worse_than_best

    is_combined = trials.condition == "A+V"
    noisier = trials.assign(response=trials.response * np.where(is_combined, 1.1, 1))
    assert cues.analyze_settings(noisier, **COLUMNS, n_simulations=399).group_combinations.worse_than_best[0]
