"""Conflict trials, each combination's verdict, and comparing like with like, on simulated observers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_mean, assert_rate
from scipy import stats
from statsmodels.stats.multitest import multipletests

from cuewise import cues

COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "random_state": 0}
TARGETS, STIMULI = ({cue: f"{name}_{cue}" for cue in "AV"} for name in ("target", "stimulus"))
TWO_LEVELS = {"A": 2.0, "V1": 2.0, "V2": 2.0}, {"A+V1": ("A", "V1"), "A+V2": ("A", "V2")}


def settings(trials, **options):
    return cues.analyze_settings(trials, **COLUMNS | {"n_simulations": 399} | options)


def choices(trials, **options):
    return cues.analyze_choices(trials, **COLUMNS | {"n_simulations": 399, "intervals": 1} | options)


def words(result):
    return " ".join(result.summary().split())


def test_a_combined_sd_is_the_pooled_sd_within_target_and_signed_conflict():
    trials = cues.simulate_settings({"A": 3, "V": 2}, targets=[-9, 0, 9], conflicts=[-8, -2, 2, 8], random_state=0)
    both = trials.query("condition == 'A+V'").assign(conflict=lambda t: t.target_A - t.target_V)
    for limit, size in ((None, 2), (2, 2), (7.9, 2), (8, 8), (np.inf, 8)):
        result = settings(trials, target=TARGETS, max_conflict=limit, cutoff=None, correct_slope=False)
        used = both[both.conflict.abs() <= size]
        row = result.conditions.iloc[-1]
        assert row.n == len(used)
        assert row.sigma**2 == pytest.approx(used.groupby(["target", "conflict"]).response.var().mean())
        assert row.n + result.exclusions.n.sum() == len(both)
        assert ("max_conflict to 8 would add 120 trials" in words(result)) == (size == 2)
    by_size = both.groupby([both.conflict.abs(), "target", "conflict"]).response.var().groupby(level=0).mean()
    assert (result.conflict_sigmas.sigma**2).tolist() == pytest.approx(by_size.tolist())
    errors = (both.response - both.target_V).groupby(both.conflict).mean()
    assert np.corrcoef(result.biases.bias, errors)[0, 1] > 0.999


def test_a_limit_below_every_conflict_says_so_and_keeps_the_weights():
    trials = cues.simulate_settings({"A": 3, "V": 2}, conflicts=[-2, 2], random_state=0)
    result = settings(trials, target=TARGETS, max_conflict=0)
    assert "max_conflict" in result.observers.flag[0]
    assert result.weights.observed.notna().all()


def test_choices_have_one_slope_and_a_pse_for_each_signed_conflict():
    trials = cues.simulate_choices(
        {"A": 3, "V": 2}, intervals=1, conflicts=[-3, 1, 3], n_trials=9000, lapse=0, random_state=0
    )
    both = trials.query("condition == 'A+V'")
    design = pd.get_dummies((both.stimulus_A - both.stimulus_V).round(6), dtype=float).assign(level=both.stimulus)
    fit = sm.Probit(both.response, design).fit(disp=False)
    result = choices(trials, stimulus=STIMULI, max_conflict=3, lapse=0)
    row = result.conditions.iloc[-1]
    assert row.sigma == pytest.approx(1 / fit.params["level"], rel=2e-3)  # the penalty moves it by about 5 / n
    assert np.log(row.high / row.low) / 4 / 1.96 == pytest.approx(fit.bse["level"] / fit.params["level"], rel=0.01)
    assert row.pse == pytest.approx(-fit.params.iloc[:3].mean() / fit.params["level"], abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_optimal_observers_who_never_see_a_congruent_trial_are_unbiased(jitter):
    rng = np.random.default_rng(0)
    trials = cues.simulate_settings(
        {"A": 3, "V": 3}, targets=[-9, 0, 9], conflicts=[-5, 5], n_observers=60, random_state=0
    )
    shifts = rng.normal(0, jitter, (len(trials), 2))
    trials[["target_A", "target_V"]] += shifts
    result = settings(trials, target=TARGETS)
    assert_mean(result.combinations.log_efficiency, 0)
    assert set(result.conflict_sigmas.conflict) == {5}


@pytest.mark.parametrize(("simulate", "analyze", "own"), [
    (cues.simulate_settings, settings, {"target": TARGETS}),
    (partial(cues.simulate_choices, intervals=1, levels=np.linspace(-6, 6, 9)), choices, {"stimulus": STIMULI}),
])  # fmt: skip
def test_switching_shows_as_an_sd_that_grows_with_the_conflict(simulate, analyze, own):
    design = {"conflicts": [-6, 0, 6], "n_trials": 180, "n_observers": 12, "random_state": 0}
    result = analyze(simulate({"A": 2, "V": 2}, strategy="switching", **design), **own)
    assert "no evidence of combining" in words(result)
    sigmas = result.conflict_sigmas.groupby("conflict").sigma.median()
    assert sigmas[6] > 1.4 * sigmas[0]  # the truth is 1.8 for settings


def test_combinations_that_disagree_are_not_pooled_into_optimal():
    table = {"A": 1, "V1": 1, "V2": 1, "A+V1": 4, "A+V2": 1}
    result = cues.analyze_reliabilities(table, n_trials=1000, cutoff=None, random_state=0)
    assert result.observers.verdict[0] == "mixed"
    assert result.combinations.verdict.tolist() == ["super-optimal", "no-benefit"]
    assert result.combinations.efficiency.tolist() == pytest.approx([200, 50])
    assert words(result).startswith("The combinations of the observer differed")
    p_values = result.combinations.benefit_p_value
    assert result.combinations.benefit_p_holm.tolist() == pytest.approx(multipletests(p_values, method="holm")[1])


def test_the_interval_on_efficiency_is_the_f_interval_when_one_cue_is_useless():
    table = {"A": 1, "V": 1e-9, "A+V": 0.7}
    row = cues.analyze_reliabilities(
        table, n_trials=20, cutoff=None, n_simulations=200_000, random_state=0
    ).observers.iloc[0]
    # Either end has a simulation error of 0.3%.
    assert [row.efficiency_low, row.efficiency_unbiased, row.efficiency_high] == pytest.approx(
        70 * stats.f.ppf([0.025, 0.5, 0.975], 19, 19), rel=0.012
    )


@pytest.mark.slow
def test_intervals_and_tests_never_clash():
    design = {"combined": TWO_LEVELS[1], "strategy": "best-cue", "n_trials": 60, "n_observers": 40}
    result = choices(cues.simulate_choices(TWO_LEVELS[0], intervals=1, random_state=0, **design), stimulus="stimulus")
    pooled = result.observers.merge(result.tests.query("test == 'optimal'"))
    for rows, rejected in (
        (pooled, pooled.rejected),
        (result.combinations, result.combinations.optimal_p_value <= 0.05),
    ):
        assert 0 < rejected.mean() < 1
        assert ((rows.efficiency_high < 100) | (rows.efficiency_low > 100)).tolist() == rejected.tolist()


def test_worse_than_the_best_cue_is_said_in_those_words():
    result = cues.analyze_reliabilities({"A": 4, "V": 1, "A+V": 2}, n_trials=500, random_state=0)
    assert result.combinations.worse_than_best[0]
    assert "worse than the best cue" in words(result)
    assert not cues.analyze_reliabilities({"A": 4, "V": 1, "A+V": 4}, n_trials=500).combinations.worse_than_best[0]


@pytest.mark.slow
def test_the_test_of_agreement_holds_its_level():
    trials = cues.simulate_settings(
        TWO_LEVELS[0], combined=TWO_LEVELS[1], strategy="best-cue", n_observers=300, random_state=0
    )
    assert_rate(settings(trials).observers.agreement_p_value <= 0.05, 0.05)


def test_a_bad_condition_spoils_only_its_own_combination():
    trials = cues.simulate_settings(TWO_LEVELS[0], combined=TWO_LEVELS[1], random_state=0)
    result = settings(trials[(trials.condition != "V2") | (trials.block < 4)])
    alone = settings(trials[~trials.condition.str.contains("V2")])
    assert result.observers.efficiency[0] == pytest.approx(alone.observers.efficiency[0])
    assert result.combinations.condition.tolist() == ["A+V1"]
    assert "V2: too few trials" in words(result)


def test_conditions_are_compared_on_shared_targets_when_noise_grows():
    design = {"targets": [10, 20, 30, 40], "noise_growth": 0.5, "n_trials": 160, "n_observers": 20}
    trials = cues.simulate_settings({"A": 0.2, "V": 0.2}, random_state=0, **design)
    with pytest.warns(UserWarning, match="targets that they share, leaving out 1,600 trials"):
        result = settings(trials[(trials.condition == "A+V") | (trials.target <= 20)], target="target")
    assert_mean(result.combinations.log_efficiency, 0)
    with pytest.warns(UserWarning, match="The published protocol keeps them all"):
        settings(trials[(trials.condition == "A+V") | (trials.target <= 20)], target="target", protocol="published")
    result = settings(trials, target="target")
    assert "Noise grew with the target" in words(result)
    for target, rows in result.targets.query("condition == 'A'").groupby("target"):
        assert_mean(rows.sigma**2, (0.2 + 0.1 * target) ** 2)


def test_each_kind_of_report_is_its_own_combination():
    trials = cues.simulate_settings({"A": 2, "V": 1}, binding=0.5, conflicts=[-4, 0, 4], n_observers=12, random_state=0)
    result = settings(trials, target=TARGETS, reported="reported")
    assert result.combined == {("A+V", "A"): ("A", "V"), ("A+V", "V"): ("A", "V")}
    for label, weight in zip(result.combined, (0.6, 0.1), strict=True):  # half way from 1, or from 0, to 0.2
        assert_mean(result.weights[result.weights.condition.isin([label])].query("cue == 'A'").observed, weight)
        rows = result.conditions[result.conditions.condition.isin([label])]
        assert_mean(rows.log_sigma, np.log(np.hypot(2 * weight, 1 - weight)))


@pytest.mark.slow
@given(st.floats(-50, 50), st.integers(0, 2))
def test_a_constant_error_on_one_side_changes_nothing_once_it_is_named(error, n_targets):
    design = {"conflicts": [-2, 0, 2], "targets": [[0], [-8, 0, 8], np.linspace(-9, 9, 60)][n_targets]}
    trials = cues.simulate_settings({"A": 2, "V": 1}, random_state=0, **design).assign(side=lambda t: t.block % 2)
    plain, shifted = (
        settings(trials.assign(response=trials.response + x * trials.side), target=TARGETS, bias_by="side")
        for x in (0, error)
    )
    assert shifted.conditions.sigma.tolist() == pytest.approx(plain.conditions.sigma.tolist())
    assert shifted.weights.observed.tolist() == pytest.approx(plain.weights.observed.tolist())


def test_a_pse_that_differs_by_session_is_not_noise():
    design = {"biases": [-2, 2], "n_trials": 540, "n_observers": 12, "lapse": 0}
    trials = cues.simulate_choices({"A": 2, "V": 2}, intervals=1, random_state=0, **design)
    ignored = choices(trials, stimulus="stimulus", bias_by=False, lapse=0)
    assert ignored.group_conditions.sigma[0] > 2.5  # the truth is about 2.9
    result = choices(trials, stimulus="stimulus", bias_by="session", lapse=0)
    pd.testing.assert_frame_equal(choices(trials, stimulus="stimulus", lapse=0).conditions, result.conditions)
    assert_mean(result.conditions.query("condition == 'A'").log_sigma, np.log(2))


def test_one_lapse_on_a_far_catch_trial_leaves_the_curve():
    trials = cues.simulate_choices({"A": 3.0, "V": 3.0}, intervals=1, random_state=0)
    with_catch = pd.concat([trials, trials.head(1).assign(stimulus=1000.0, response=0)])
    plain, caught = (choices(x, stimulus="stimulus").conditions.iloc[0] for x in (trials, with_catch))
    assert plain.sigma_low < caught.sigma < plain.sigma_high


@pytest.mark.parametrize(("task", "design"), [
    ({"cutoff": None}, {"conflicts": [-1, 1]}),
    ({"task": "choices", "intervals": 1, "n_trials": 360}, {"conflicts": [-0.5, 0.5]}),
    ({"cutoff": None}, {"dimensions": 2, "n_trials": 30}),
])  # fmt: skip
@pytest.mark.slow
def test_power_is_that_of_a_plain_design_with_as_much_information(task, design):
    shared = {"n_trials": 60, "strategies": ["optimal"], "n_experiments": 400, "n_simulations": 199} | task
    plain, other = (
        cues.power({"A": 1, "V": 1}, random_state=i, **shared | x).power.iloc[0] for i, x in enumerate(({}, design))
    )
    assert abs(plain.power - other.power) < 4 * np.hypot(plain.power_error, other.power_error)


def jittered(trials, size):
    """Move the cues apart at random, and with them the responses of observers who give A a weight of 0.2."""
    extra = np.random.default_rng(1).uniform(-size, size, len(trials)) * (trials.condition == "A+V")
    return trials.assign(
        target_A=trials.target_A + extra / 2,
        target_V=trials.target_V - extra / 2,
        response=trials.response - 0.3 * extra,
    )


@pytest.mark.parametrize("conflicts", [[-4, -2, 2, 4], [-4, -2, 0, 2, 4]])
@pytest.mark.parametrize("targets", [0, [-1, 1]])
def test_a_jitter_changes_neither_biases_nor_weights_by_size(conflicts, targets):
    trials = cues.simulate_settings(
        {"A": 2, "V": 1}, conflicts=conflicts, targets=targets, n_observers=12, random_state=0
    )
    result = settings(jittered(trials, 0.2), target=TARGETS)
    for conflict in (-4, 4):
        assert_mean(result.biases.query(f"conflict == {conflict}").bias, 0.2 * conflict)
    for _, rows in result.conflicts.query("cue == 'A'").groupby("conflict"):
        assert_mean(rows.observed, 0.2)


def test_a_jitter_does_not_identify_a_weight():
    trials = jittered(cues.simulate_settings({"A": 2, "V": 1}, conflicts=[-3, 3], random_state=0), 0.2)
    trials["side"] = trials.target_A > trials.target_V
    assert settings(trials, target=TARGETS).weights.observed.notna().all()
    assert settings(trials, target=TARGETS, bias_by="side").weights.observed.isna().all()


def test_opposite_cues_on_a_circle_are_left_out():
    trials = cues.simulate_settings(
        {"A": 10, "V": 5}, conflicts=[-180, -60, 0, 60, 180], n_observers=12, random_state=0
    )
    result = settings(trials, target=TARGETS, period=360)
    assert_mean(result.weights.query("cue == 'A'").observed, 0.2)
    assert "1,440 (cues opposite" in words(result)


def test_weights_are_compared_by_cue_and_not_by_position():
    combined = {"x": ("A", "V"), "z": ("V", "A")}
    trials = cues.simulate_settings(
        {"A": 2, "V": 1}, combined=combined, conflicts=[-3, 3], n_observers=12, random_state=0
    )
    result = settings(trials, target=TARGETS, combined=combined)
    weights = result.weights.query("cue == 'A'").pivot(index="observer", columns="condition", values="observed")
    expected = stats.ttest_rel(weights.x, weights.z).pvalue
    assert [result.contrast("x", "z").p_value[2], result.group_checks.p_value[1]] == pytest.approx([expected] * 2)


def test_each_observer_is_tested_on_their_own_smallest_conflicts():
    trials = pd.concat(
        cues.simulate_settings({"A": 2, "V": 1}, conflicts=np.array([-4, -1, 1, 4]) * size, random_state=i).assign(
            observer=i
        )
        for i, size in enumerate([1 / 3, 1 / 2])
    )
    result = settings(trials, target=TARGETS)
    assert "flagged" not in set(result.observers.verdict)
    assert "Raising max_conflict to 1.334 would add 120 trials" in words(result)
    assert settings(trials, target=TARGETS, max_conflict=1.334).conditions.n.sum() == result.conditions.n.sum() + 120


def test_too_many_constant_errors_are_refused():
    with pytest.raises(ValueError, match="360 constant errors, and the limit is 12"):
        choices(cues.simulate_choices({"A": 2, "V": 1}, intervals=1), stimulus="stimulus", bias_by="block")
