"""Ordinary flaws in a table give the clean table's numbers, or a message. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_rate
from scipy import stats

from cuewise import _table, cues, learning, reliability

SIGMAS = {"A": 2.0, "V": 3.0}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer", "n_simulations": 200}
PER_CUE = {"A": "target_A", "V": "target_V"}
TRIALS = cues.simulate_settings(SIGMAS, targets=75, random_state=0)
EVERY_TENTH = TRIALS.index % 10 == 0


def analyze(trials, **options):
    return cues.analyze_settings(trials, **COLUMNS | {"random_state": 0} | options)


def assert_same_sigmas(found, expected, rtol=1e-6):
    np.testing.assert_allclose(found.conditions[["n", "sigma"]], expected.conditions[["n", "sigma"]], rtol=rtol)


@pytest.mark.parametrize(
    ("stored", "dtype", "missed"),
    [
        (-99.9, "float32", -99.9),
        (np.float32(-99.9), "float64", -99.9),
        (999, "Float64", "999"),
        ("999", object, 999),
        ("late ", object, ["late", 0]),
        ("late", "category", "late"),
        (np.inf, float, np.inf),
        (pd.NA, "Float32", ()),
        (pd.NaT, object, ()),
        (" ", object, ()),
    ],
)
def test_missed_trials_in_any_form(stored, dtype, missed):
    values = pd.Series(
        [stored if is_out else x for x, is_out in zip(TRIALS.response, EVERY_TENTH, strict=True)], dtype=object
    )
    result = analyze(TRIALS.assign(response=values.astype(dtype)), missed=missed)
    assert_same_sigmas(result, analyze(TRIALS[~EVERY_TENTH]), rtol=1e-4)
    assert result.exclusions.groupby("reason").n.sum()["blank response" if missed == () else "missed"] == 18


def test_missed_choices_in_any_form():
    trials = cues.simulate_choices(SIGMAS, intervals=1, random_state=0)
    options, is_out = COLUMNS | {"stimulus": "stimulus", "intervals": 1}, trials.index % 10 == 0
    coded = trials.assign(response=trials.response.mask(is_out, -9.9).astype("float32"))
    assert_same_sigmas(
        cues.analyze_choices(coded, **options, missed="-9.9"), cues.analyze_choices(trials[~is_out], **options)
    )


def test_masks_and_durations():
    expected = analyze(TRIALS[~EVERY_TENTH])
    assert_same_sigmas(analyze({**TRIALS, "response": np.ma.array(TRIALS.response, mask=EVERY_TENTH)}), expected)
    for unit in ("us", "ns"):
        durations = pd.to_timedelta(TRIALS.response, unit="s").astype(f"m8[{unit}]").mask(EVERY_TENTH)
        assert_same_sigmas(analyze(TRIALS.assign(response=durations)), expected)
    with pytest.raises(ValueError, match="1 masked"):
        reliability.trimmed_variance(np.ma.masked_equal([1, 2, -9, 3], -9))


@pytest.mark.parametrize(
    ("value", "message"), [(np.inf, "row 3 has inf, which is infinite"), ("late", "row 3 has 'late'.*missed=")]
)
def test_infinities_and_words_are_named(value, message):
    with pytest.raises(ValueError, match=message):
        analyze(TRIALS.assign(response=TRIALS.response.astype(object).mask(TRIALS.index == 3, value)))


@pytest.mark.parametrize(
    ("values", "codes", "labels"),
    [
        (["A ", "B", "A", "\xa0A", " ", None], [0, 1, 0, 0, -1, -1], ["A", "B"]),
        ([1, "1", 2.0, "2", "x"], [0, 0, 1, 1, 2], [1, 2.0, "x"]),
        ([0.1 + 0.2, 0.3, 0.7, float(np.float32(0.7))], [0, 0, 1, 1], [0.3, 0.7]),
        (np.float32([0.37, 0.7]), [0, 1], [0.37, 0.7]),
        ([20240101.0, 20240102.0, 1e9], [0, 1, 2], [20240101, 20240102, 1e9]),
        (pd.Categorical(["a", "c", "a"], ["c", "b", "a"], ordered=True), [1, 0, 1], ["c", "a"]),
        (pd.Categorical(["c", "a"], ["a", "b", "c"]), [0, 1], ["c", "a"]),
    ],
)
def test_which_labels_are_the_same(values, codes, labels):
    found = _table.labels(pd.DataFrame({"x": values}), "x")
    assert (found[0].tolist(), found[1]) == (codes, labels)


def test_ordered_categories_set_the_order_of_conditions_and_blocks():
    phases = pd.Categorical(np.where(TRIALS.block > 50, "early", "late"), ["early", "unused", "late"], ordered=True)
    trials = TRIALS.assign(
        condition=pd.Categorical(TRIALS.condition, ["A+V", "X", "V", "A"], ordered=True), block=phases
    )
    result = analyze(trials, block="block", practice_blocks=1)
    assert result.conditions[["condition", "n"]].to_numpy().tolist() == [["A+V", 50], ["V", 50], ["A", 50]]
    assert _table.labels(trials, ["block", "observer"])[1] == [("early", "sim1"), ("late", "sim1")]


@pytest.mark.parametrize("targets", [0, 75.1, [-20.3, 0, 20.3]])
@pytest.mark.parametrize("blur", [lambda x: x + 1e-8, np.float32], ids=["added", "float32"])
def test_rounding_makes_no_conflict_and_no_new_target(targets, blur):
    trials = cues.simulate_settings(SIGMAS, targets=targets, random_state=0).eval("target_A = target")
    blurred = trials.assign(target_V=blur(trials.target), target=trials.target.mask(EVERY_TENTH, blur(trials.target)))
    for target in (PER_CUE, "target"):
        assert_same_sigmas(analyze(blurred, target=target), analyze(trials, target="target"), rtol=1e-4)


def test_a_dense_scale_is_not_one_value():
    values = np.linspace(0, 1, 3_000_001)
    assert np.abs(_table.merge_near_equal(values, 1) - values).max() <= 2e-6


@pytest.mark.parametrize("column", ["response", "target"])
@pytest.mark.parametrize("targets", [75, [60, 70, 80], np.linspace(60, 80, 30), np.linspace(60, 80, 60)])
def test_a_typo_is_set_aside_and_counted(column, targets):
    trials = cues.simulate_settings(SIGMAS, targets=targets, random_state=0)
    slipped = trials.assign(**{column: trials[column].mask(trials.index == 7, 10 * trials[column])})
    with pytest.warns(UserWarning, match="wild settings in A"):
        result = analyze(slipped, target="target")
    assert_same_sigmas(result, analyze(trials.drop(7), target="target"))
    assert result.exclusions.set_index("reason").n["wild values"] == 1
    assert "Wild settings" in result.methods()


@pytest.mark.parametrize("options", [{"cutoff": None}, {"protocol": "published"}])
def test_exact_protocols_only_warn_of_a_typo(options):
    with pytest.warns(UserWarning, match=r"750.*were kept"):
        result = analyze(TRIALS.assign(response=TRIALS.response.mask(TRIALS.index == 7, 750)), **options)
    assert result.conditions.n.tolist() == [60] * 3


def test_a_typo_moves_no_weight_and_no_trimmed_variance():
    trials = cues.simulate_settings(SIGMAS, targets=[70, 80], conflicts=[-4, 0, 4], random_state=0)
    with pytest.warns(UserWarning, match="wild settings in A.V"):
        result = analyze(trials.assign(response=trials.response.mask(trials.index == 130, 750)), target=PER_CUE)
    np.testing.assert_allclose(result.weights.observed, analyze(trials.drop(130), target=PER_CUE).weights.observed)
    with pytest.warns(UserWarning, match=r"750.*left out"):
        assert reliability.trimmed_variance([*TRIALS.response[:60], 750]) == reliability.trimmed_variance(
            TRIALS.response[:60]
        )


@pytest.mark.filterwarnings("ignore:.*wild settings")
def test_any_share_of_wild_guesses_is_set_aside():
    trials = cues.simulate_settings(SIGMAS, targets=[-10, 0, 10], n_trials=3000, random_state=0)
    is_guess, rng = trials.index % 4 == 0, np.random.default_rng(0)
    guesses = rng.choice([-1, 1], len(trials)) * rng.uniform(100, 1e4, len(trials))
    found = analyze(trials.assign(response=trials.response.mask(is_guess, guesses)), target="target")
    assert_same_sigmas(found, analyze(trials[~is_guess], target="target"), rtol=1e-3)


@pytest.mark.parametrize("n", [8, 20, 60, 300])
def test_clean_values_are_hardly_ever_wild(n):
    rng = np.random.default_rng(0)
    gaussian, heavy = (
        [_table.wild(x) for x in draws] for draws in (rng.normal(size=(2000, n)), rng.standard_t(5, (2000, n)))
    )
    assert np.mean(gaussian) < 2e-4
    assert np.mean(heavy) < 2e-3


@pytest.mark.slow
@pytest.mark.parametrize("cutoff", [2.0, None])
def test_coarse_steps_leave_optimal_observers_optimal(cutoff):
    trials = cues.simulate_settings({"A": 1.2, "V": 1.2}, n_observers=150, n_trials=100, random_state=0)
    shifted = trials.response + trials.observer.str[3:].astype(int) / 150
    result = analyze(trials.assign(response=shifted.round()), cutoff=cutoff)
    variances = result.conditions.query("condition == 'A+V'").sigma ** 2
    assert abs(variances.mean() - 0.72) < 4 * stats.sem(variances)
    assert_rate(result.tests.query("test == 'optimal'").rejected, 0.05)


def test_a_step_beyond_an_sd_is_corrected_and_noted():
    result = analyze(TRIALS.assign(response=(TRIALS.response / 2.5).round() * 2.5))
    assert result.conditions.note.str.contains("coarse steps").all()


@pytest.mark.filterwarnings("ignore:.*wild settings")  # as choices do, when read as settings
def test_a_forgotten_observer_is_refused():
    trials = cues.simulate_choices(SIGMAS, intervals=1, n_observers=2, random_state=0).rename(
        columns={"observer": "Subj_ID"}
    )
    for call in (
        lambda: analyze(trials, observer=None, target="stimulus", cutoff=None),
        lambda: cues.analyze_choices(
            trials, response="response", condition="condition", stimulus="stimulus", intervals=1
        ),
        lambda: learning.analyze_blocks(trials, features=["stimulus"], response="response", n_references=0),
        lambda: learning.double_pass(trials.assign(pair=trials.index // 2), response="response", stimulus="pair"),
    ):
        with pytest.raises(ValueError, match=r'Column .Subj_ID. has 2 values.*observer="Subj_ID"'):
            call()


def test_too_many_conditions_and_simulations_are_refused():
    table = {f"{cue}{i}": 1.0 for i in range(66) for cue in ("A", "V")} | {f"A{i}+V{i}": 2.0 for i in range(66)}
    with pytest.raises(ValueError, match=r"limit of 5,000,000. Lower n_simulations to 25,252"):
        cues.analyze_reliabilities(table, n_trials=60, n_simulations=200_000)
