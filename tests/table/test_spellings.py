"""Labels and keys as experiment software and tired people record them. All data are simulated."""

import json

import numpy as np
import pandas as pd
import pytest

from cuewise import _table, cues, psychometric, read_trials

CURVES = psychometric.simulate_curves(n_observers=2, random_state=0)
ONE = CURVES[CURVES.observer == "sim1"]
IS_ODD = CURVES.index % 2 == 1


def fit(trials, **options):
    return psychometric.fit_curves(trials, response="response", stimulus="stimulus", random_state=0, **options)


def same_curves(found, expected):
    np.testing.assert_array_equal(
        found.parameters[["n", "midpoint", "jnd"]], expected.parameters[["n", "midpoint", "jnd"]]
    )


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        (["S1", "s1", "s1"], "s1"),
        (["Left", "LEFT", "Left"], "Left"),
        (["12.0", "12", "12.0"], "12"),
        ([12, "12.0"], 12),
    ],
)
def test_spellings_of_one_label(values, kept):
    for ordered in (values, values[::-1]):
        assert _table.labels(pd.DataFrame({"x": ordered}), "x")[1] == [kept]


@pytest.mark.parametrize("values", [["A", "a"], ["Av", "aV"], ["JS", "js"], ["S01", "S1"], ["007", 7], ["S 1", "S1"]])
def test_labels_that_may_be_two_are_refused_unless_declared(values):
    with pytest.raises(ValueError, match=r"differ only.*letter case.*ordered Categorical"):
        _table.labels(pd.DataFrame({"x": values}), "x")
    assert _table.labels(pd.DataFrame({"x": pd.Categorical(values, values, ordered=True)}), "x")[1] == values


def test_labels_that_are_clearly_two():
    values = ["1.1", "1.10", "1.01", "10", "100", "0", "S10", "S1"]
    assert _table.labels(pd.DataFrame({"x": values}), "x")[1] == values


def test_an_observer_in_two_letter_cases():
    mixed = CURVES.assign(observer=CURVES.observer.mask(IS_ODD, CURVES.observer.str.upper()))
    same_curves(fit(mixed, observer="observer"), fit(CURVES, observer="observer"))


def test_an_observer_with_a_point_in_one_file(tmp_path):
    ONE[::2].assign(observer=12).to_csv(tmp_path / "a.csv", index=False)
    ONE[1::2].assign(observer=12.0).to_csv(tmp_path / "b.csv", index=False)
    trials = read_trials(tmp_path / "?.csv")
    same_curves(fit(trials, observer="observer"), fit(ONE))
    same_curves(fit(trials), fit(ONE))  # the files are then that observer's sessions


def test_caps_lock():
    keys = pd.Series(np.where(ONE.response, "j", "f"))
    typed = ONE.assign(response=keys.mask(keys.index % 4 > 0, keys.str.upper()))
    same_curves(fit(typed, positive="j"), fit(ONE))
    same_curves(fit(ONE.assign(response=np.where(ONE.response, "F", "f")), positive="F"), fit(ONE))


@pytest.mark.parametrize("suffix", ["json", "csv", None])
def test_the_space_bar_is_an_answer(suffix, tmp_path):
    rows = [{"stimulus": x, "response": " " if yes else "f"} for x, yes in zip(ONE.stimulus, ONE.response, strict=True)]
    rows += [{"stimulus": 0.0, "response": None}] * 5
    trials, path = pd.DataFrame(rows), tmp_path / f"keys.{suffix}"
    if suffix:
        path.write_text(json.dumps(rows) if suffix == "json" else trials.to_csv(index=False, quoting=1))
        trials = read_trials(path)
    result = fit(trials, positive=" ")
    same_curves(result, fit(ONE))
    assert result.exclusions.n.tolist() == [5]


def test_the_space_bar_with_caps_lock(tmp_path):
    trials = ONE.assign(response=np.where(ONE.response, " ", np.where(ONE.index % 3, "f", "F")))
    same_curves(fit(trials, positive=" "), fit(ONE))
    trials.to_csv(tmp_path / "unquoted.csv", index=False)
    with pytest.raises(ValueError, match="space bar that the file did not quote"):
        fit(read_trials(tmp_path / "unquoted.csv"), positive="f")


def test_a_few_spaces_beside_two_keys_are_blanks():
    trials = pd.concat([ONE.assign(response=np.where(ONE.response, "j", "f")), ONE.head(3).assign(response=" ")])
    assert fit(trials, positive="j").exclusions.n.tolist() == [3]


def test_one_key_and_blanks_are_refused():
    with pytest.raises(ValueError, match="go/no-go"):
        fit(ONE.assign(response=np.where(ONE.response, "j", None)), positive="j")


def test_pooling_observers_takes_insistence():
    with pytest.raises(ValueError, match=r'observer="observer".*observer=False'):
        fit(CURVES)
    same_curves(fit(CURVES, observer=False), fit(CURVES.drop(columns="observer")))


class TestForgottenTarget:
    TRIALS = cues.simulate_settings({"A": 2, "V": 1}, targets=[-5, 0, 5], random_state=0)

    def analyze(self, trials, response="response", **options):
        return cues.analyze_settings(trials, response=response, condition="condition", random_state=0, **options)

    @pytest.mark.parametrize("name", ["target", "angle"])
    def test_it_is_refused_under_any_name(self, name):
        trials = self.TRIALS[["condition", "response"]].assign(**{name: self.TRIALS.target})
        with pytest.raises(ValueError, match=f"follow column '{name}'.*target=False"):
            self.analyze(trials)
        with pytest.raises(ValueError, match="follow column"):
            self.analyze(trials.assign(y=np.random.default_rng(0).normal(size=len(trials))), ["y", "response"])
        insisted, unseen = self.analyze(trials, target=False), self.analyze(trials.drop(columns=name))
        pd.testing.assert_frame_equal(insisted.conditions, unseen.conditions)

    def test_errors_need_no_target(self):
        errors = self.TRIALS.assign(response=self.TRIALS.response - self.TRIALS.target)
        result = self.analyze(errors.assign(target_error=errors.response))
        assert result.conditions.sigma[0] == pytest.approx(2, rel=0.35)


@pytest.mark.parametrize("noise_of_sound", [None, "none"])
def test_a_named_combination_beside_another_factor(noise_of_sound):
    levels = [cues.simulate_settings({"A": 2, "V": sd}, random_state=sd).assign(noise=f"sd{sd}") for sd in (1, 3)]
    trials = pd.concat(levels, ignore_index=True)
    options = {"response": "response", "condition": ["condition", "noise"], "random_state": 0}
    crossed = cues.analyze_settings(trials, **options).combined
    assert crossed == {("A+V", level): (("A", level), ("V", level)) for level in ("sd1", "sd3")}

    one_sound = trials.assign(noise=trials.noise.mask(trials.condition == "A", noise_of_sound))
    shared = cues.analyze_settings(one_sound, **options).combined
    assert shared == {("A+V", level): (("A", noise_of_sound), ("V", level)) for level in ("sd1", "sd3")}

    with pytest.raises(ValueError, match="sd3"):  # the other level's light is no substitute
        cues.analyze_settings(trials.query("condition != 'V' or noise == 'sd1'"), **options)
