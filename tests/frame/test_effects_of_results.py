"""`effects` as users call it, on each kind of result."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from cuewise import cues, learning, plot, psychometric, read_trials
from cuewise.cli import main

COLUMNS = {"response": "response", "observer": "observer", "random_state": 0}
COUNTS = {"response": "k", "n_trials": "n", "stimulus": "x", "observer": "who", "random_state": 0}
WEIBULL = {"guess": 0.5, "shape": "gumbel", "log": True}
PEOPLE = pd.DataFrame(
    {"who": [f"p{n}" for n in range(12)], "group": ["well", "ill", "ill"] * 4, "age": np.arange(20, 68, 4)}
)


def counts(curve, levels, n, **factors):
    trials = pd.MultiIndex.from_product([*factors.values(), levels], names=[*factors, "x"]).to_frame(index=False)
    return trials.assign(n=n, k=np.random.default_rng(0).binomial(n, curve(trials)))


@pytest.fixture(scope="module")
def trials():
    """Illness doubles the JND, but only in noise. The PSE grows with age."""

    def curve(t):
        person = PEOPLE.set_index("who").loc[t.who].reset_index()
        return ndtr((t.x - 0.02 * person.age) / np.where((person.group == "ill") & (t.noise == 8), 2, 1))

    return counts(curve, np.linspace(-5, 6, 10), 60, who=PEOPLE.who, noise=[8, 0], side=["left", "right"])


@pytest.fixture(scope="module")
def curves(trials):
    return psychometric.fit_curves(trials, **COUNTS, condition=["noise", "side"], lapse=0, units="deg")


def holds(row, truth):
    return row["low"] - (row["high"] - row["low"]) / 4 < truth < row["high"] + (row["high"] - row["low"]) / 4


def test_an_interaction_of_a_condition_and_a_group(curves):
    effects = curves.effects("jnd", by=["noise", "group"], observers=PEOPLE)
    assert effects.means[["noise", "group"]].to_numpy().tolist() == [[0, "well"], [0, "ill"], [8, "well"], [8, "ill"]]
    assert effects.means["n_observers"].tolist() == [4, 8, 4, 8]
    assert effects.terms.index.tolist() == ["noise", "group", "noise:group"]
    assert effects.terms.loc["noise:group", "p_value"] < 0.001
    by_group = effects.contrast("noise", 8, 0, by="group").set_index("group")
    assert holds(by_group.loc["ill"], 2)
    assert holds(by_group.loc["well"], 1)
    at = effects.contrast("noise", "8", 0, at={"group": "ILL"})
    assert (
        at["ratio"][0]
        == by_group.loc["ill", "ratio"]
        == pytest.approx(effects.means.estimate[3] / effects.means.estimate[1])
    )
    assert by_group["p_holm"].min() == pytest.approx(2 * by_group["p_value"].min())
    assert " ".join(effects.summary().split()).startswith("Does the JND depend on noise and group? (12 observers,")
    assert " deg [" in " ".join(effects.summary().split())


def test_a_covariate_from_the_trials_or_from_a_table_in_any_form(trials, curves):
    expected = curves.effects("pse", covariates="age", observers=PEOPLE).slopes
    # The observers differ in nothing else, so the slope's error is that of their 48 midpoints.
    variance = np.mean(((curves.parameters.midpoint_high - curves.parameters.midpoint_low) / 3.92) ** 2)
    assert expected.loc["age", "slope"] == pytest.approx(
        0.02, abs=4 * np.sqrt(variance / (48 * PEOPLE.age.var(ddof=0)))
    )
    shouted = PEOPLE[::-1].assign(who=PEOPLE.who.str.upper())
    for table in (PEOPLE.set_index("who"), shouted.rename(columns={"who": "Observer"}), pd.concat([PEOPLE, PEOPLE])):
        pd.testing.assert_frame_equal(curves.effects("pse", covariates=["age"], observers=table).slopes, expected)
    joined = psychometric.fit_curves(trials.merge(PEOPLE), **COUNTS, condition=["noise", "side"], lapse=0)
    pd.testing.assert_frame_equal(joined.effects("pse", covariates="age").slopes, expected)


def test_every_way_to_ask_gives_one_answer(curves):
    a, b = (8, "left"), (0, "left")
    effects = curves.effects("jnd", by=["noise", "side"])
    expected = effects.contrast("noise", 8, 0, at={"side": "left"}).iloc[0]
    ratio, difference = (curves.contrast(a, b, measure="jnd", ratio=kind).iloc[-1] for kind in (True, False))
    assert ratio[["ratio", "low", "p_value"]].tolist() == pytest.approx(expected[["ratio", "low", "p_value"]].tolist())
    assert difference["p_value"] == pytest.approx(expected["p_value"])
    assert difference["difference"] == pytest.approx(effects.means.estimate[2] - effects.means.estimate[0])
    np.testing.assert_allclose(curves.tables()["group"].query("measure == 'jnd'")["high"], effects.means["high"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "gruop", "observers": PEOPLE}, "Did you mean 'group'"),
        ({"by": "group", "observers": PEOPLE[1:]}, "no 'group' for the observers 'p0'"),
        (
            {"by": "group", "observers": pd.concat([PEOPLE, PEOPLE[:1].assign(age=1)])},
            "several different rows for 'p0'",
        ),
        ({"by": "group", "observers": PEOPLE.drop(columns="who")}, "must have the column 'who'"),
        (
            {"by": ["group", "ward"], "observers": PEOPLE.assign(ward=PEOPLE.group + "s")},
            "group and ward are confounded",
        ),
        ({"by": "group", "covariates": "dose", "observers": PEOPLE.assign(dose=[0, 5, 5] * 4)}, "'dose' is confounded"),
        ({"covariates": "group", "observers": PEOPLE}, "must be numbers"),
        ({"covariates": "noise"}, "varies within observers"),
        ({"by": "noise", "where": {"noise": 8}}, "only one level"),
        ({"where": {"side": "up"}}, "no level 'up' of 'side'"),
        ({"where": {"who": "p3"}}, "fewer than two observers"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(curves, options, message):
    with pytest.raises(ValueError, match=message):
        curves.effects("pse", **options)


def test_factors_that_change_together_are_confounded(trials):
    tied = trials[(trials.noise == 8) == (trials.side == "left")]
    result = psychometric.fit_curves(tied, **COUNTS, condition=["noise", "side"], lapse=0)
    with pytest.raises(ValueError, match="noise is confounded with that of side"):
        result.effects("jnd", by="noise")
    assert result.effects("jnd", by="condition").terms["p_value"].iloc[0] < 0.05


def test_a_mean_of_one_observer_has_no_interval(curves):
    effects = curves.effects("pse", by="group", observers=PEOPLE.assign(group=["rare"] + ["usual"] * 11))
    assert effects.means["low"].isna().tolist() == [True, False]
    assert "group rare has too few observers" in effects.terms["note"].iloc[0]


def ratio_study(effect):
    spread = np.random.default_rng(1).normal(0, 0.3, (30, 2)).cumsum(axis=1)

    def curve(t):
        alpha = 0.25 * np.exp(spread[t.who, t.cue.eq("b").astype(int)] + effect * t.cue.eq("b"))
        return 0.99 - 0.49 * np.exp(-((t.x / alpha) ** 2))

    trials = counts(curve, [0.15, 0.3, 0.45, 0.6], 40, who=range(30), cue=["a", "b"])
    with pytest.warns(UserWarning, match="do not bracket"):
        return psychometric.fit_curves(trials, **COUNTS, **WEIBULL, condition="cue")


def test_curves_that_are_not_bracketed_still_count_unless_nearly_all_are_not():
    found = ratio_study(-0.55).contrast("b", "a", ratio=True).iloc[-1]
    assert found["n_observers"] == 30
    assert holds(found, np.exp(-0.55))
    hopeless = ratio_study(-1.6).effects("threshold", by="cue")
    assert hopeless.means["low"].isna().tolist() == [False, True]
    assert "in cue b, the stimuli bracket only" in " ".join(hopeless.summary().split())


def test_conditions_that_are_groups_of_observers(trials):
    result = psychometric.fit_curves(trials.merge(PEOPLE).query("noise == 8"), **COUNTS, condition="group", lapse=0)
    found = result.contrast("ill", "well", measure="jnd", ratio=True).iloc[-1]
    assert holds(found, 2)
    assert found["n_observers"] == 12


def test_a_summary_of_a_signed_task_tells_bias_from_precision_and_says_what_it_omits():
    trials = counts(lambda t: ndtr(t.x), np.arange(-3, 4), 30, who=range(3), level=range(12, 0, -1))
    result = psychometric.fit_curves(trials, **COUNTS, condition="level")
    headline = " ".join(result.summary().split("\n\n")[0].split())
    assert all(words in headline for words in ("mean PSE", "mean JND", "4 more"))
    assert "threshold" not in headline
    assert result.parameters["condition"][:12].tolist() == list(range(1, 13))


def test_pooling_changes_no_effect():
    trials = psychometric.simulate_curves({"a": 0, "b": 0.5}, n_observers=5, spread=0.3, random_state=0)
    options = COLUMNS | {"stimulus": "stimulus", "condition": "condition", "lapse": 0.02}
    apart, pooled = (
        psychometric.fit_curves(trials, **options, pool=pool).effects("pse", by="condition") for pool in (False, True)
    )
    pd.testing.assert_frame_equal(apart.means, pooled.means)


def test_the_group_s_tables_of_cues_are_effects():
    design = {"conflicts": [-2, 0, 2], "n_observers": 6, "spread": 0.3, "random_state": 0}
    trials = pd.concat(cues.simulate_settings({"A": 2.0, "V": noise}, **design).assign(noise=noise) for noise in (1, 3))
    trials = trials[(trials.observer != "sim1") | (trials.block <= 10)]
    target = {"A": "target_A", "V": "target_V"}
    result = cues.analyze_settings(
        trials, **COLUMNS, condition=["condition", "noise"], target=target, n_simulations=199
    )
    assert result.measure_names == ["sigma", "efficiency", "weight[A]", "weight[V]"]

    means = result.effects("sigma", by=["condition", "noise"]).means
    assert sorted(means["high"]) == pytest.approx(sorted(result.group_conditions["sigma_high"]))
    means = result.effects("efficiency", by="noise").means
    assert means["low"].tolist() == pytest.approx(result.group_combinations["efficiency_low"].tolist())
    change = result.effects("weight[A]", by="noise").contrast("noise", 3, 1).iloc[0]
    assert change["p_value"] == pytest.approx(result.contrast(("A+V", 3), ("A+V", 1))["p_value"].iloc[-1])
    assert holds(change, 9 / 13 - 1 / 5)


def test_effects_on_weights_and_on_a_model_s_parameters():
    parts = [
        learning.simulate_drift({"x": w}, step_sd=0, n_trials=100, n_observers=5, random_state=w).assign(task=w)
        for w in (1, 2)
    ]
    trials = pd.concat(parts)
    for pool in (False, True):
        result = learning.analyze_blocks(trials, **COLUMNS, features=["x"], block="task", n_references=0, pool=pool)
        assert holds(result.effects("weight[x]", by="task").contrast("task", 2, 1).iloc[0], 1)
    assert holds(learning.track_weights(parts[0], **COLUMNS, features=["x"]).effects("weight[x]").means.iloc[0], 1)

    trials = cues.simulate_model(
        "fusion", {"A": 2.0, "V": 1.0}, levels=[-4, 0, 4], n_repeats=8, n_observers=4, random_state=0
    )
    columns = {"task": "task", "condition": "condition", "reported": "reported", "target": {"A": "A", "V": "V"}}
    result = cues.compare_models(trials, **COLUMNS, **columns, models=["fusion", "segregation"], n_starts=2, n_folds=0)
    effects = result.effects("sigma[V]")
    assert effects.options["where"] == {"model": ["fusion"]}
    assert holds(effects.means.iloc[0], 1)


def test_the_figure_shows_the_tables(curves):
    effects = curves.effects("jnd", by=["noise", "group"], covariates="age", observers=PEOPLE, units={"age": "years"})
    ax = plot.effects(effects)
    drawn = np.concatenate([line.get_ydata() for line in ax.lines if line.get_zorder() == 4])
    assert sorted(drawn) == pytest.approx(sorted(effects.means["estimate"]))
    assert (ax.get_ylabel(), ax.get_yscale()) == ("JND (deg)", "log")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["well", "ill"]
    assert plot.effects(effects, covariate="age").get_xlabel() == "age (years)"
    plt.close("all")


def test_effects_are_stored_under_public_names(curves):
    class PublicOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("cuewise") or "._" not in module
            return super().find_class(module, name)

    effects = curves.effects("jnd", by=["noise", "group"], observers=PEOPLE)
    restored = PublicOnly(io.BytesIO(pickle.dumps(effects))).load()
    assert restored.summary() == effects.summary()
    pd.testing.assert_frame_equal(restored.contrast("group", "ill", "well"), effects.contrast("group", "ill", "well"))


@pytest.mark.slow
def test_a_command_leads_with_its_question_and_repeats(trials, tmp_path, capsys):
    trials.query("side == 'left' and who < 'p4'").to_csv(tmp_path / "trials.csv", index=False)
    PEOPLE.replace("ill", "<b>ill").to_csv(tmp_path / "people.csv", sep=";", index=False)
    words = f"curves {tmp_path}/trials.csv --response k --n-trials n --stimulus x --condition noise"
    words += " --observer who --lapse 0"
    assert main([*words.split(), *["--contrast", "8", "0", "--measure", "jnd", "--ratio"]]) == 0
    assert capsys.readouterr().out.startswith("Across 6 observers, the JND in 8 over that in 0 was")

    words += f" --by noise group --observers {tmp_path}/people.csv --units deg --out {tmp_path}/first"
    assert main(words.split()) == 0
    assert capsys.readouterr().out.startswith("Does the PSE depend on noise and group?")
    page = (tmp_path / "first/report.html").read_text(encoding="utf-8")
    assert "<h1>PSE and JND by noise and group</h1>" in page
    assert "<b>ill" not in page
    assert main(f"repeat {tmp_path}/first --out {tmp_path}/second".split()) == 0
    first, second = (pd.read_csv(tmp_path / name / "effects_terms-jnd.csv") for name in ("first", "second"))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.slow
def test_cueing(data):
    columns = {"response": "correct", "n_trials": "n", "stimulus": "tilt", "condition": "cue", "observer": "observer"}
    with pytest.warns(UserWarning, match="do not bracket"):
        result = psychometric.fit_curves(data("cueing"), **columns, **WEIBULL, random_state=0)
    asked = {"observers": data("cueing-observers"), "where": {"cue": ["uncued", "cued"]}}
    overall = result.effects("threshold", by="cue", **asked).contrast("cue", "uncued", "cued").iloc[0]
    # The values are an independent analysis of all 126. The authors keep 117, and find 2.08, 1.65 and 2.52.
    assert overall[["ratio", "low", "high", "n_observers"]].tolist() == pytest.approx([2.05, 1.82, 2.29, 126], abs=0.06)
    by_group = result.effects("threshold", by=["cue", "group"], **asked).contrast("cue", "uncued", "cued", by="group")
    assert by_group.set_index("group")["ratio"][["dyslexic", "typical"]].tolist() == pytest.approx(
        [1.66, 2.47], abs=0.1
    )
    assert result.effects("threshold", covariates="log(age)", **asked).slopes["slope"].iloc[0] == pytest.approx(
        -0.86, abs=0.06
    )


@pytest.mark.slow
def test_history(data, tmp_path):
    data("history").to_csv(tmp_path / "history.csv", index=False)
    trials = read_trials(tmp_path / "history.csv", derive={"signal": "direction * coherence / 100"})
    history = {"history": {"response": 1, "direction": 1}, "session": ["session", "block"]}
    result = learning.analyze_blocks(
        trials, **COLUMNS, features=["signal"], block="sequence", **history, n_references=0
    )
    assert np.all(np.abs(result.weights["mean"][:3] - [11.991, 0.156, -0.127]) < np.array([0.832, 0.141, 0.127]) / 4)
    effects = result.effects("weight[response_1]", by="sequence")
    assert effects.means["estimate"].tolist() == pytest.approx([0.046, 0.257, -0.318], abs=0.01)
    found = effects.contrast("sequence", "rep", "alt").iloc[0]
    assert found[["difference", "low", "high"]].tolist() == pytest.approx([0.575, 0.175, 0.974], abs=0.02)
    assert effects.terms.iloc[0][["statistic", "df_effect", "df"]].tolist() == pytest.approx([7.31, 1.48, 31], rel=0.02)


def test_a_summary_says_what_was_averaged_and_who_had_no_estimate(trials):
    kept = trials[(trials.who != "p3") | (trials.x == trials.x.max())]
    with pytest.warns(UserWarning, match="p3"):
        result = psychometric.fit_curves(kept, **COUNTS, condition=["noise", "side"], lapse=0)
    summary = " ".join(result.effects("jnd", by="noise").summary().split())
    assert "(11 observers, averaged over side.)" in summary
    assert "leave out 1 observer whose trials gave no JND: 'p3'" in summary


def test_a_column_of_the_observers_labels_is_a_factor_that_a_table_may_not_contradict(trials, curves):
    in_groups = trials.merge(PEOPLE)
    result = psychometric.fit_curves(
        in_groups, **COUNTS | {"observer": ["group", "who"]}, condition=["noise", "side"], lapse=0
    )
    expected = curves.effects("jnd", by="group", observers=PEOPLE).means.set_index("group")["estimate"]
    assert result.effects("jnd", by="group").means.set_index("group")["estimate"].to_dict() == pytest.approx(
        expected.to_dict(), rel=0.01
    )
    result = psychometric.fit_curves(in_groups.query("side == 'left'"), **COUNTS, condition="noise", lapse=0)
    assert len(result.effects("jnd", by="group", observers=PEOPLE).means) == 2
    with pytest.raises(ValueError, match="different values of 'group'"):
        result.effects("jnd", by="group", observers=PEOPLE.assign(group=["well", "ill"] * 6))


def test_slips_in_the_table_of_observers_are_named(curves):
    with pytest.raises(ValueError, match=r"own level of 'age'.*covariates"):
        curves.effects("jnd", by="age", observers=PEOPLE)
    with pytest.raises(ValueError, match=r"has 'sub-p0'.*the trials have 'p0'"):
        curves.effects("jnd", by="group", observers=PEOPLE.assign(who="sub-" + PEOPLE.who))


def test_the_group_s_slopes_and_scales_keep_their_sign_when_curves_fall(trials):
    rising = trials.query("side == 'left'")
    falling, mixed = rising.assign(k=rising.n - rising.k), rising.assign(x=rising.x * np.where(rising.noise, -1, 1))
    up, down, both = (
        psychometric.fit_curves(one, **COUNTS, condition="noise", lapse=0) for one in (rising, falling, mixed)
    )
    for measure in ("slope", "scale"):
        expected, found = (one.contrast(8, 0, measure=measure).iloc[-1] for one in (up, down))
        assert found[["difference", "low", "high"]].tolist() == pytest.approx(
            (-expected[["difference", "high", "low"]]).tolist(), rel=0.02
        )
    assert "ask for a ratio" in both.contrast(8, 0, measure="slope")["note"].iloc[-1]
    assert "size of the slope" in down.effects("slope").summary()
