"""Observer models that users write."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

from cuewise import cues, plot

PLAIN = {"response": "response", "random_state": 0, "n_starts": 4}
CUES = {name: name for name in ("task", "condition", "reported")} | {"target": {"A": "A", "V": "V"}, "intervals": 1}


def gaussian(trials, slope, sd):
    return stats.norm.pdf(trials.response, slope * trials.x, sd)


def probit(trials, sd):
    p = 0.01 + 0.98 * ndtr(trials.x.to_numpy() / sd)
    return np.where(trials.response == "right", p, 1 - p)


def settings():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    return pd.DataFrame({"x": x, "response": 2 * x + rng.normal(0, 0.2, 200)})


def choices():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 2, 400)
    return pd.DataFrame({"x": x, "response": np.where(x + rng.normal(size=400) > 0, "right", "left")})


def test_a_density_gives_least_squares_and_its_profile_interval():
    trials = settings()
    model = cues.Model({"slope": (-10, 10), "sd": (0, 5)}, gaussian)
    result = cues.compare_models(trials, **PLAIN, models=[model])
    (slope,), (squares,), *_ = np.linalg.lstsq(trials[["x"]], trials.response)
    margin = np.sqrt(squares * np.expm1(stats.chi2.ppf(0.95, 1) / 200) / (trials.x @ trials.x))
    found = result.parameters.set_index("parameter")
    np.testing.assert_allclose(
        found.loc["slope", ["low", "high"]].tolist(), [slope - margin, slope + margin], atol=2e-3
    )
    assert found.estimate["sd"] == pytest.approx(np.sqrt(squares / 200), rel=0.003)
    assert result.fits.cv_log_likelihood[0] < result.fits.log_likelihood[0]
    assert not result.fits.flag[0]


def test_a_stored_result_needs_no_function_and_a_live_one_recovers(tmp_path):
    models = {
        "probit": cues.Model({"sd": (0.1, 10)}, lambda trials, sd: probit(trials, sd)),
        "flat": cues.variant(cues.Model({"sd": (0.1, 10)}, probit), fixed={"sd": 9}),
    }
    result = cues.compare_models(choices(), **PLAIN, models=models)
    assert result.recovery(2, random_state=0).loc["probit", "probit"] == 1
    stored = pickle.loads(pickle.dumps(result))
    assert stored.summary() == result.summary()
    bins = stored.predict().query("model == 'probit'")
    assert (np.abs(bins.response - bins.predicted) < 4.5 * 0.5 / np.sqrt(bins.n)).all()
    assert len(plot.model_predictions(stored)) == 2
    stored.report(tmp_path / "report.html")
    with pytest.raises(ValueError, match="run compare_models again"):
        stored.recovery(1)


def test_continuous_responses_recover_only_with_a_simulator():
    def simulate(trials, rng, slope, sd):
        return rng.normal(slope * trials.x, sd)

    def rivals(simulate):
        model = cues.Model({"slope": (-10, 10), "sd": (0.01, 5)}, gaussian, simulate)
        return {"free": model, "one": cues.variant(model, fixed={"slope": 1})}

    result = cues.compare_models(settings(), **PLAIN, models=rivals(simulate), n_folds=0)
    assert result.recovery(1, random_state=0).loc["free", "free"] == 1
    with pytest.raises(ValueError, match="simulate"):
        cues.compare_models(settings(), **PLAIN, models=rivals(None), n_folds=0).recovery(1)


def test_a_written_fusion_model_is_the_built_in_one():
    def fusion(trials, a, v, lapse):
        precision = trials.A.notna() / a**2 + trials.V.notna() / v**2
        z = (trials.A.fillna(0) / a**2 + trials.V.fillna(0) / v**2) / np.sqrt(precision)
        return lapse / 2 + (1 - lapse) * ndtr(np.where(trials.response == 1, z, -z))

    trials = cues.simulate_model("fusion", {"A": 6, "V": 3}, task="choices", n_repeats=4, random_state=0)
    mine = cues.Model({"a": (0.5, 50), "v": (0.5, 50), "lapse": (0, 0.5)}, fusion)
    models = {"mine": mine, "fusion": "fusion", "segregation": "segregation"}
    result = cues.compare_models(trials.sample(frac=1, random_state=0), **PLAIN, **CUES, models=models, n_folds=0)
    assert result.fits.log_likelihood[0] == pytest.approx(result.fits.log_likelihood[1], abs=0.02)
    assert result.separations.separation[0] < 0.02
    predicted = result.predict().groupby("model").response
    np.testing.assert_allclose(predicted.get_group("mine"), predicted.get_group("fusion"), atol=0.005)
    assert result.recovery(1, random_state=0).segregation.tolist() == [0, 0, 1]


def test_a_model_may_read_the_previous_response():
    def sticky(trials, pull):
        is_right = (trials.response == "right").to_numpy()
        p = 0.01 + 0.98 * ndtr(trials.x + pull * np.append(0, 2 * is_right[:-1] - 1))
        return np.where(is_right, p, 1 - p)

    result = cues.compare_models(choices(), **PLAIN, models=[cues.Model({"pull": (-2, 2)}, sticky)], confidence=0.9999)
    assert result.parameters.low[0] < 0 < result.parameters.high[0]
    assert "could not be held against the data" in result.summary()


def changes_its_table(trials, sd):
    trials["x"] = trials.x + 1
    return probit(trials, sd)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda trials, sd: probit(trials, sd) * np.sqrt(sd - 0.5) ** 0 + 0 * np.sqrt(sd - 0.5), "returned NaN"),
        (lambda trials, sd: probit(trials, sd).sum(), r"shape \(\)"),
        (lambda trials, sd: probit(trials, sd)[:, None], r"shape \(400, 1\)"),
        (lambda trials, sd: np.log(probit(trials, sd)), "between 0 and 1"),
        (lambda trials, sd: 2 * probit(trials, sd), "between 0 and 1"),
        (lambda trials, sd: np.sqrt(probit(trials, sd)), "that sum to"),
        (lambda trials, sd: ndtr(trials.x / sd), "does not depend on the responses"),
        (lambda trials, sd: probit(trials, sd * np.random.default_rng().uniform(1, 2)), "two answers"),
        (lambda trials, sd: trials["nowhere"] * sd, "raised KeyError"),
        (changes_its_table, "changed its table"),
    ],
)
def test_a_faulty_function_is_named_with_its_values(function, message):
    with pytest.raises(ValueError, match=message) as caught:
        cues.compare_models(choices(), **PLAIN, models={"mine": cues.Model({"sd": (0.1, 10)}, function)})
    assert "Model 'mine'" in str(caught.value)
    assert "at sd=" in str(caught.value)


def test_a_density_that_is_not_normalised_cannot_win():
    model = cues.Model({"slope": (-10, 10), "sd": (0.05, 5)}, lambda trials, **p: 2 * gaussian(trials, **p))
    with pytest.raises(ValueError, match="integrate to"):
        cues.compare_models(settings(), **PLAIN, models=[model])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"sd": (2, 1)}, "a lowest and then"), ({"sd": (0, np.inf)}, "finite"), ({"sigma": (1, 2)}, "must be a function")],
)
def test_a_model_checks_its_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        cues.Model(parameters, probit)


@pytest.mark.slow
def test_the_manuals_models_give_the_reference_advantages(data):
    """The Bayesian limit has a corner in these observers, so it takes a fine grid, as the references had."""
    page = (Path(__file__).parents[2] / "docs/published/collinearity.md").read_text(encoding="utf-8")
    code = page.split("```")[1].removeprefix("python").replace("from cuewise import cues, plot, read_trials", "")
    trials = data("collinearity").query("task == 'collinear' and observer in (2, 8)")
    names = {"cues": cues, "read_trials": lambda *_, **__: trials}
    exec(code.replace("linspace(-4, 4, 33)", "linspace(-4, 4, 97)"), names)
    found, fixed = names["heights"], [-1220.42, -1335.47]
    np.testing.assert_allclose(found.fixed, fixed, atol=0.05)
    np.testing.assert_allclose(found.linear - fixed, [0.2, 33.7], atol=0.1)
    np.testing.assert_allclose(found.bayes - fixed, [-39.5, 46.5], atol=0.3)


def test_a_model_that_reads_the_last_response_must_be_normalised_too():
    def with_history(trials, slope, sd, pull):
        mean = slope * trials.x + pull * trials.response.shift(fill_value=0)
        return np.exp(-(((trials.response - mean) / sd) ** 2) / 2) / sd

    model = cues.Model({"slope": (-10, 10), "sd": (0.01, 5), "pull": (-1, 1)}, with_history)
    with pytest.raises(ValueError, match=r"integrate to 2\.[45]"):
        cues.compare_models(settings(), **PLAIN, models=[model], n_folds=0)


def test_a_density_is_not_ranked_against_the_chances_of_buttons():
    def alone(trials, sd):
        return stats.norm.pdf(trials.response, trials.A.fillna(trials.V), sd)

    design = {"levels": [-9, 0, 9], "buttons": [-9, 0, 9], "reported": "A", "n_repeats": 20, "random_state": 0}
    trials = cues.simulate_model("segregation", {"A": 6, "V": 3}, **design)
    models = {"fusion": "fusion", "alone": cues.Model({"sd": (2, 30)}, alone)}
    with pytest.raises(ValueError, match=r"sum to 0\.\d+.*ordered=False"):
        cues.compare_models(trials, **PLAIN, **CUES, models=models, n_folds=0)


def test_a_fit_cannot_gain_by_giving_up_on_a_wild_response():
    trials = settings()
    trials.loc[3, "response"] = 30
    model = cues.Model({"slope": (-10, 10), "sd": (0.01, 5)}, gaussian)
    result = cues.compare_models(trials, **PLAIN, models=[model], n_folds=0)
    _, (squares,), *_ = np.linalg.lstsq(trials[["x"]], trials.response)
    assert result.parameters.estimate.iloc[1] == pytest.approx(np.sqrt(squares / 200), rel=0.01)


def test_a_variant_cannot_name_another_model_s_rule():
    with pytest.raises(ValueError, match="p_common, which fusion does not have"):
        cues.compare_models(settings(), **PLAIN, models={"v": cues.variant("fusion", fixed={"p_common": 0.5})})


def weighted(trials, weight, sd):
    p = 0.01 + 0.98 * ndtr((trials.x.to_numpy() + weight * trials.z.to_numpy()) / sd)
    return np.where(trials.response == "right", p, 1 - p)


def after_an_error(trials, pull, sd):
    return probit(trials.assign(x=trials.x + pull * trials.correct.shift(fill_value=True)), sd)


def test_a_model_that_ignores_a_stimulus_is_short_of_the_data_without_a_target():
    rng = np.random.default_rng(0)
    x, z = rng.choice([-2, -1, 0, 1, 2], (2, 6 * 1500))
    is_right = rng.random(x.size) < 0.01 + 0.98 * ndtr(x + 0.5 * z)
    trials = pd.DataFrame({"x": x, "z": z, "response": np.where(is_right, "right", "left")})
    trials = trials.assign(observer=trials.index // 1500, correct=is_right == (x > 0))  # which no model could predict
    both = cues.Model({"weight": (-2, 2), "sd": (0.1, 10)}, weighted)
    models = {"both": both, "x alone": cues.variant(both, fixed={"weight": 0})}
    models["after an error"] = cues.Model({"pull": (-2, 2), "sd": (0.1, 10)}, after_an_error)
    fits = cues.compare_models(trials, **PLAIN, observer="observer", models=models, n_folds=0).fits
    true, blind = (fits[fits.model == name].reset_index() for name in ("both", "x alone"))
    assert (true.explained > 0.97).all()
    # The true model is as good as the data, so the other explains its share of that one's gain.
    np.testing.assert_allclose(blind.explained, blind.above_guessing / true.above_guessing, atol=0.03)
