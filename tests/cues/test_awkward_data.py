"""Data that could give a wrong number with no sign of trouble."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from cuewise import CueCombiner, cues

COLUMNS = {"response": "response", "condition": "condition", "n_simulations": 200, "random_state": 0}
PER_CUE = {"A": "a", "V": "v"}


@pytest.mark.parametrize("n_targets", [5, 60])
@pytest.mark.parametrize("slip", [40, 4000])
def test_a_wild_setting_moves_neither_the_bias_nor_the_slope(n_targets, slip):
    rng, target = np.random.default_rng(0), np.resize(np.linspace(-20, 20, n_targets), 60)
    clean = pd.DataFrame({"condition": "A", "target": target, "response": target + rng.normal(0, 1.5, 60)})
    wild = pd.concat([clean, clean[:1].assign(response=slip)])
    with pytest.warns(UserWarning, match=f"wild settings in A.*{slip}.*left out"):
        result = cues.analyze_settings(wild, **COLUMNS, target="target", combined={})
    expected = cues.analyze_settings(clean, **COLUMNS, target="target", combined={}).conditions
    pd.testing.assert_frame_equal(result.conditions.drop(columns="note"), expected.drop(columns="note"))
    assert result.exclusions.set_index("reason").n["wild values"] == 1


def test_corrected_and_uncorrected_sds_are_never_compared():
    rng, condition = np.random.default_rng(0), np.repeat(["A", "V", "A+V"], 200)
    target = np.where(condition == "A+V", 0, np.resize([-20, -10, 0, 10, 20], 600))
    trials = pd.DataFrame({"condition": condition, "target": target, "response": 0.6 * rng.normal(target, 2)})
    row = cues.analyze_settings(trials, **COLUMNS, target="target").observers.iloc[0]
    assert row.verdict == "flagged"
    assert "correct_slope=False" in row.flag
    plain = cues.analyze_settings(trials, **COLUMNS, target="target", correct_slope=False, cutoff=None)
    # A log variance has the variance 2 / n, and the sum of two equal cues' has half of that.
    assert abs(np.log(plain.observers.efficiency[0] / 50)) < 4 * np.sqrt(3 / 195)


def assert_weight(result, cue, truth):
    row = result.weights.set_index("cue").loc[cue]
    assert abs(row.observed - truth) < row.high - row.low < 0.3  # about four standard errors


@pytest.mark.parametrize("order", ["A+V", "V+A"])
@pytest.mark.parametrize(("reach", "gain", "noise"), [(20, 0.6, 1), (180, 1, 25)])
def test_weights_on_a_circle(order, reach, gain, noise):
    rng = np.random.default_rng(0)
    a, v = rng.uniform(-reach, reach, (2, 2000))
    response = gain * (a + 0.1 * ((v - a + 180) % 360 - 180)) + rng.normal(0, noise, 2000)
    trials = pd.DataFrame({"condition": order, "a": a % 360, "v": v % 360, "response": response % 360})
    assert_weight(cues.analyze_settings(trials, **COLUMNS, target=PER_CUE, period=360), "A", 0.9)


@pytest.mark.parametrize("far", [300, 1000])
def test_distant_catch_trials_leave_choice_weights_alone(far):
    levels, rng = [-far, *range(-3, 4), far], np.random.default_rng(0)
    kinds = [("A", 1.5, 0), ("V", 1, 0), *(("A+V", 0.83, conflict) for conflict in (-1.5, 0, 1.5))]
    rows = [(name, sd, x + gap / 2, x - gap / 2) for name, sd, gap in kinds for x in levels]
    trials = pd.DataFrame(rows, columns=["condition", "sd", "a", "v"]).assign(n=100)
    trials["response"] = rng.binomial(100, 0.02 + 0.96 * ndtr((0.3 * trials.a + 0.7 * trials.v) / trials.sd))
    assert_weight(cues.analyze_choices(trials, **COLUMNS, n_trials="n", stimulus=PER_CUE, intervals=1), "A", 0.3)


def test_cues_never_seen_together_have_no_correlation_to_report():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[:100, 0] = X[100:, 1] = np.nan
    table = CueCombiner().bootstrap(X, np.zeros(200), n_resamples=20, random_state=0).set_index("quantity")
    assert table.loc["correlation", ["low", "high"]].tolist() == [-1, 1]
