"""Observer models under the habits of real observers, and with parameters that users shape."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cuewise import cues, plot

SIGMAS = {"A": 6.0, "V": 3.0}
CUES = {"target": {"A": "A", "V": "V"}, "intervals": 1, "n_folds": 0, "random_state": 0}
COLUMNS = {name: name for name in ("task", "response", "condition", "observer", "reported")} | CUES
SIMPLE = ["fusion", "segregation"]
SURE = {"confidence": 0.9999}


def localisers(n_observers=1, *, on_light=0.8, bias=0.0, growth=0.0, n_repeats=20):
    """Simulate choices about a sound, without the product's simulator. A weight of 0.8 on the light is fusion."""
    rng, levels = np.random.default_rng(0), np.array([-12, -6, -2, 2, 6, 12.0])
    parts = [{"condition": cue, cue: levels} for cue in "AV"]
    design = pd.concat(
        map(pd.DataFrame, [*parts, {"condition": "A+V", "A": levels.repeat(6), "V": np.tile(levels, 6)}])
    )
    table = pd.concat(
        [design.assign(observer=i) for i in range(n_observers) for _ in range(n_repeats)], ignore_index=True
    )
    a, v = (table[c] + sd * np.hypot(1, growth * table[c]) * rng.normal(size=len(table)) for c, sd in SIGMAS.items())
    merged = np.select([table.condition == "A", table.condition == "V"], [a, v], a + on_light * (v - a))
    return table.assign(task="choices", reported="A", response=(merged + bias > 0).astype(int))


def simulated(model="fusion", sigmas=SIGMAS, **options):
    return cues.simulate_model(model, sigmas, **{"random_state": 0} | options)


def assert_holds(result, model, truth):
    found = result.parameters[result.parameters.model == model].set_index("parameter")
    for name, value in truth.items():
        assert found.low[name] <= value <= found.high[name], found


@pytest.mark.parametrize(
    ("habit", "truth"),
    [
        ({"bias": 4}, {"bias": 4}),
        ({"growth": 0.15, "n_repeats": 200}, {"growth[V]": 0.15}),
    ],
)
def test_a_habit_is_fitted_and_earns_no_credit_for_causal_inference(habit, truth):
    result = cues.compare_models(localisers(**habit), **COLUMNS, **SURE, models=[*SIMPLE, "averaging"], n_starts=8)
    assert result.fits.set_index("model").behind["fusion"] == 0
    assert_holds(result, "fusion", truth | {"sigma[V]": 3})
    assert "bias" not in result.measure_names


def test_a_constant_error_in_settings_is_a_bias():
    trials = simulated(parameters={"prior_sd": 10})
    result = cues.compare_models(trials.assign(response=trials.response + 5), **COLUMNS, **SURE, models=["fusion"])
    assert_holds(result, "fusion", {"bias": 5, "sigma[A]": 6, "sigma[V]": 3, "prior_sd": 10})


def test_a_cue_that_is_out_of_register_is_an_offset():
    trials = simulated(parameters={"prior_sd": 1000})
    result = cues.compare_models(trials.assign(A=trials.A - 4, V=trials.V + 4), **COLUMNS, **SURE, models=["fusion"])
    assert_holds(result, "fusion", {"offset": 8, "sigma[A]": 6, "sigma[V]": 3})


def test_a_guesser_is_no_vote():
    trials = localisers(3)
    trials.loc[trials.observer == 0, "response"] = np.random.default_rng(0).binomial(1, 0.7, len(trials) // 3)
    result = cues.compare_models(trials, **COLUMNS, models=SIMPLE)
    assert result.group.n_best.tolist() == [2, 0]
    assert result.fits.behind.isna().tolist() == [True] * 2 + [False] * 4
    assert "Observer 0 has no winner" in result.summary()
    assert result.effects("sigma[V]").means.n_observers.tolist() == [2]


def test_no_winner_is_named_if_no_model_fits():
    result = cues.compare_models(localisers(2, on_light=-1), **COLUMNS, models=SIMPLE)
    assert result.group.empty
    assert result.fits.explained.max() < 0.9
    assert "there is no winner" in result.summary()
    assert "fitted best" not in result.summary()
    assert len(plot.model_comparison(result)) == 2


def test_the_reported_cue_is_asked_for_unless_it_changes_nothing():
    options = COLUMNS | {"reported": None}
    with pytest.raises(ValueError, match="reported"):
        cues.compare_models(localisers(), **options)
    one, other = (
        cues.compare_models(localisers(), **options | {"target": target}, models=["fusion"]).fits.log_likelihood[0]
        for target in ({"A": "A", "V": "V"}, {"V": "V", "A": "A"})
    )
    assert one == pytest.approx(other, abs=0.01)


def test_buttons_have_the_chances_of_their_bins():
    trials = simulated(levels=[-9, 0, 9], buttons=[-9, 0, 9])
    fixed = {"sigma[A]": 5, "sigma[V]": 4, "prior_sd": 10, "lapse": 0.03, "bias": 1}
    precision = trials.A.notna() / 25 + trials.V.notna() / 16
    total = precision + 1 / 100
    estimate = stats.norm(1 + (trials.A.fillna(0) / 25 + trials.V.fillna(0) / 16) / total, np.sqrt(precision) / total)
    upper, lower = ((trials.response + side * 4.5).replace(side * 13.5, side * np.inf) for side in (1, -1))
    expected = np.log(0.01 + 0.97 * (estimate.cdf(upper) - estimate.cdf(lower))).sum()

    words = trials.response.map({-9: "left", 0: "middle", 9: "right"})
    codings = [(trials.response, None), (trials.response / 9 + 2, None), (words, ["left", "middle", "right"])]
    options = {"models": ["fusion"], "fixed": fixed, "biases": False, "noise_growth": "constant"}
    for response, ordered in [*codings, (words, {"right": 9, "left": -9, "middle": 0})]:
        result = cues.compare_models(trials.assign(response=response), **COLUMNS, **options, ordered=ordered)
        assert result.fits.log_likelihood[0] == pytest.approx(expected)
    assert plot.response_distributions(result)[2].get_xlabel() == "Button"


def test_buttons_and_judgements_of_unity_share_their_parameters():
    trials = simulated("averaging", task=["settings", "unity"], levels=[-9, 0, 9], buttons=[-9, 0, 9], n_repeats=60)
    result = cues.compare_models(trials, **COLUMNS, **SURE, models=["averaging"], n_starts=4)
    assert_holds(result, "averaging", {"sigma[A]": 6, "sigma[V]": 3, "p_common": 0.5})


def two_contexts(n_observers):
    design = {"task": "choices", "n_observers": n_observers, "levels": [-10, -4, 4, 10], "n_repeats": 20}
    return pd.concat(
        simulated("switching", **design, parameters={"p_reported": p}, random_state=seed).assign(context=name)
        for seed, (name, p) in enumerate({"near": 0.5, "far": 0.9}.items())
    )


def test_a_parameter_that_differs_by_a_column_is_a_rival_and_a_measure():
    trials = two_contexts(3)
    trials.loc[trials.condition != "A+V", "context"] = None
    models = {"one": "switching", "two": cues.variant("switching", by={"p_reported": "context"})}
    result = cues.compare_models(trials, **COLUMNS, **SURE, models=models)
    assert result.group.set_index("model").n_best["two"] == 3
    found = result.parameters.query("model == 'two'").groupby("parameter").estimate.mean()
    means = result.effects("p_reported", by="context").means.set_index("context").estimate
    for level, truth in {"near": 0.5, "far": 0.9}.items():
        assert found[f"p_reported[context={level}]"] == pytest.approx(truth, abs=0.06)  # four standard errors
        assert means[level] == pytest.approx(truth, abs=0.06)
    assert "p_reported differed by context" in result.methods()
    assert result.recovery(1, random_state=0).loc["two", "two"] == 1


def test_splitting_everything_is_fitting_apart_and_tying_it_again_is_fitting_together():
    trials, plain = two_contexts(1), {"biases": False, "noise_growth": "constant"}
    kinds = ["sigma", "lapse"]

    def height(rows, **options):
        return cues.compare_models(rows, **COLUMNS, **plain, models=["fusion"], **options).fits.log_likelihood[0]

    by = dict.fromkeys(kinds, "context")
    assert height(trials, by=by) == pytest.approx(sum(height(own) for _, own in trials.groupby("context")), abs=0.02)
    tied = [("sigma[A]",), ("sigma[V]",), ("lapse",)]
    assert height(trials, by=by, tied=tied) == pytest.approx(height(trials), abs=0.02)


def test_tied_parameters_take_one_value_and_count_once():
    models = {"free": "fusion", "tied": cues.variant("fusion", tied=[("sigma[A]", "sigma[V]")])}
    result = cues.compare_models(simulated(sigmas={"A": 4, "V": 4}), **COLUMNS, **SURE, models=models)
    assert result.fits.n_parameters.diff().iloc[1] == -1
    assert_holds(result, "tied", {"sigma[A]": 4, "sigma[V]": 4})
    assert result.parameters.query("model == 'tied'").estimate.iloc[:2].nunique() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": {"sigmas": "task"}}, "Did you mean 'sigma'"),
        ({"by": {"sigma": "nowhere"}}, "no column 'nowhere'"),
        ({"by": {"sigma": "response"}}, "Put its values in bins"),
        ({"by": {"sigma": "A"}}, "is blank on trials"),
        ({"tied": [("sigma[A]", "lapse")]}, "not quantities of one kind"),
        ({"tied": [("sigma[A]", "sigma[V]")], "fixed": {"sigma[A]": 1, "sigma[V]": 2}}, "no common value"),
        ({"models": [cues.variant("fusion")]}, "must map a name"),
        ({"models": {"data": "fusion"}}, "not 'data'"),
        ({"target": None}, "give their target"),
        ({"ordered": True}, "a row of buttons has from 2 to"),
    ],
)
def test_mistakes_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        cues.compare_models(simulated(n_repeats=1), **COLUMNS | options)
