"""What users do with a multilevel fit, and what they are told when they cannot have one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_expectation
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cuewise import BayesianLogisticClassifier, plot, priors
from cuewise._sampling import hmc

VARYING = [priors.Varying("observer", slopes=["x"])]


def classifier(prior=None, **options):
    return BayesianLogisticClassifier(prior, **{"random_state": 0} | options)


@pytest.fixture(scope="module")
def trials():
    rng, level = np.random.default_rng(0), np.arange(600) % 12
    x, cue = rng.normal(size=600), rng.choice(["sound", "light", "both"], 600)
    eta = rng.normal(0, 1.5, 12)[level] + x * rng.normal(1, 0.4, 12)[level] + (cue == "both")
    return pd.DataFrame(
        {"observer": [f"s{i:02}" for i in level], "x": x, "cue": cue, "y": eta + rng.logistic(size=600) > 0}
    )


@pytest.fixture(scope="module")
def X(trials):
    return trials[["observer", "x"]]


@pytest.fixture(scope="module")
def model(X, trials):
    return classifier(varying=VARYING).fit(X, trials["y"])


def test_a_known_group_adds_its_effects_and_a_new_one_integrates_over_the_population(model):
    assert (model.terms_, model.n_features_in_, model.varying_draws_["observer"].shape) == (["x"], 2, (4, 1000, 12, 2))
    z, new = np.array([1, 1.5]), pd.DataFrame({"observer": ["s03", "new", "another", " s03"], "x": 1.5})
    shared = model.intercept_draws_[..., 0] + 1.5 * model.coef_draws_[..., 0, 0]
    found = model.predict_proba(new)[:, 1]
    assert (
        found[0]
        == found[3]
        == pytest.approx(special.expit(shared + model.varying_draws_["observer"][:, :, 3] @ z).mean())
    )
    scaled = model.varying_sd_draws_["observer"] * z
    sd = np.sqrt(np.einsum("cdi,cdij,cdj->cd", scaled, model.varying_correlation_draws_["observer"], scaled))
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    expected = special.expit(shared[..., None] + sd[..., None] * nodes) @ weights / weights.sum()
    draws = model.predict_proba_draws(new)[..., 1].reshape(-1, 4)
    assert found[1] == found[2] == pytest.approx(expected.mean(), abs=4 * draws[:, 1].std() / 4000**0.5)
    assert abs(np.corrcoef(draws[:, 1], draws[:, 2])[0, 1]) < 0.25  # they share only the population's mean
    alone = model.predict_proba_draws(new[2:3])[..., 0, 1].ravel()
    np.testing.assert_allclose(alone, draws[:, 2], rtol=1e-12)  # BLAS rounds one row's products its own way


def test_weights_repeat_rows_and_order_changes_nothing(X, trials):
    counts = np.arange(len(X)) % 3
    weighted = classifier(varying=VARYING).fit(X, trials["y"], counts)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(X)), counts))
    repeated = classifier(varying=VARYING).fit(X.iloc[rows], trials["y"].iloc[rows])
    assert weighted.varying_levels_ == repeated.varying_levels_
    np.testing.assert_array_equal(weighted.varying_draws_["observer"], repeated.varying_draws_["observer"])


def test_equal_rows_of_different_groups_stay_apart():
    X = pd.DataFrame({"observer": np.repeat([1, 2, 3], 2), "x": 1.0})
    model = classifier(varying=[priors.Varying("observer")]).fit(X, [0, 1] * 3, [900, 100, 500, 500, 100, 900])
    assert model.predict_proba(X[::2])[:, 1] == pytest.approx([0.1, 0.5, 0.9], abs=0.005)


def test_summary_loo_and_arviz_cover_the_groups(model, X, trials):
    names = ["intercept", "x", "sd(intercept | observer)", "sd(x | observer)", "cor(intercept, x | observer)"]
    assert model.summary().index.tolist() == names
    assert model.summary(levels=True).loc["x | observer[s03]", "mean"] == pytest.approx(
        model.varying_draws_["observer"][:, :, 3, 1].mean()
    )
    loo, pooled = model.loo(X, trials["y"]), classifier().fit(X[["x"]], trials["y"]).loo(X[["x"]], trials["y"])
    assert loo.elpd > pooled.elpd + 30
    assert "GroupKFold" in loo.note
    with pytest.raises(ValueError, match="given to fit"):
        model.loo(X.assign(observer=X["observer"].to_numpy()[::-1]), trials["y"])
    pytest.importorskip("arviz")
    effect = model.to_arviz(X, trials["y"]).posterior["observer_effect"].sel(observer="s03", observer_term="x")
    np.testing.assert_array_equal(effect, model.varying_draws_["observer"][:, :, 3, 1])


def test_pipelines_arrays_and_group_k_fold(model, X, trials):
    scaler = make_column_transformer(
        (StandardScaler(), ["x"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scaler.set_output(transform="pandas"), classifier(varying=VARYING))
    scores = cross_val_score(
        pipeline, X, trials["y"], groups=X["observer"], cv=GroupKFold(3), scoring="roc_auc", error_score="raise"
    )
    assert scores.mean() > 0.6
    array = np.column_stack([X["observer"].str[1:].astype(int), X["x"]])
    by_position = classifier(varying=[priors.Varying(0, slopes=[1])]).fit(array, trials["y"])
    np.testing.assert_array_equal(by_position.predict_proba(array), model.predict_proba(X))


def test_a_formula_is_the_same_model_as_its_columns(trials):
    model = classifier(formula="y ~ x * cue + (1 + x | observer)").fit(trials)
    assert model.terms_ == ["x", "cue[T.light]", "cue[T.sound]", "x:cue[T.light]", "x:cue[T.sound]"]
    light, sound = (1.0 * (trials["cue"] == name) for name in ("light", "sound"))
    X = trials[["x"]].assign(
        a=light, b=sound, c=light * trials["x"], d=sound * trials["x"], observer=trials["observer"]
    )
    by_hand = classifier(varying=VARYING, random_state=1).fit(X, trials["y"])
    assert_expectation(model.predict_proba_draws(trials[:9]) - by_hand.predict_proba_draws(X[:9]), 0)


@pytest.mark.parametrize(
    "terms", ["center(x) + cue", "bs(x, df=4) + C(cue, contr.sum)", "0 + cue + scale(x):cue + (0 + x || observer)"]
)
def test_a_stored_formula_codes_a_few_rows_as_it_coded_all(trials, terms):
    model = pickle.loads(pickle.dumps(classifier(formula=terms).fit(trials, trials["y"])))
    few = trials.query("cue == 'sound'")[:3]
    expected = model.predict_proba(trials)[few.index]
    for other in (few[["cue", "observer", "x"]], few.astype({"cue": "category"})):
        np.testing.assert_allclose(model.predict_proba(other), expected)
    with pytest.raises(ValueError, match="never saw"):
        model.predict(few.assign(cue="touch"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"observer": lambda t: t["observer"].mask(t.index == 7)}, {}, "blank in 1 row.*row 7"),
        ({"observer": lambda t: t["observer"].mask(t.index == 7, " ")}, {}, "blank in 1 row"),
        ({"observer": "one"}, {}, "only one level"),
        ({"observer": np.arange(600)}, {}, "a level for each row"),
        ({"x": lambda t: t["x"].mask(t.index == 7)}, {}, "'x' of X must be finite"),
        ({}, {"varying": [priors.Varying("observer", slopes=["z"])]}, "no column 'z' in X, for the slope"),
        ({}, {"varying": [priors.Varying("Observer")]}, "Did you mean 'observer'"),
        ({}, {"varying": [priors.Varying("observer", scale=0)]}, "scale must be a positive number"),
        ({}, {"varying": VARYING * 2}, "one set of varying terms"),
        ({}, {"varying": "observer"}, "varying must be a list"),
        ({}, {"sampler": "gibbs"}, 'Use sampler="hmc"'),
        ({}, {"sampler": "laplace", "varying": None, "formula": "x", "prior": priors.Ridge()}, 'Use sampler="hmc"'),
        ({}, {"prior": priors.Horseshoe(5)}, "n_nonzero must be a number"),
        ({}, {"intercept_prior": priors.Ridge()}, "must be priors.Normal"),
        ({}, {"varying": None, "formula": "z + (1 | observer)"}, "formula cannot be used.*`z`"),
        ({}, {"varying": None, "formula": "I(x - x.mean())"}, "depends on the other rows"),
        ({}, {"varying": None, "formula": "x^2"}, r"I\(x\*\*2\)"),
        ({}, {"varying": None, "formula": "x + 1 | observer"}, "in brackets"),
        ({}, {"varying": None, "formula": "np.log(x)"}, "null|finite"),
    ],
)
def test_bad_input_is_named(X, trials, change, options, message):
    with pytest.raises(ValueError, match=message):
        classifier(**{"varying": VARYING} | options).fit(X.assign(**change), trials["y"])


def test_an_sd_that_mixes_poorly_is_named(X, trials, monkeypatch):
    def sticky(target, run, sample=hmc.sample):
        draws = sample(target, run)
        draws.theta[..., target.layout.sds[0, 0]].sort(axis=1)
        return draws

    monkeypatch.setattr(hmc, "sample", sticky)
    with pytest.warns(ConvergenceWarning, match=r"sd\(intercept \| observer\) mixes poorly"):
        assert not classifier(varying=VARYING).fit(X, trials["y"]).converged_


@pytest.mark.parametrize("options", [{"formula": "x + (x || observer)"}, {"formula": "x + (0 + x | observer)"}])
def test_a_slope_that_the_model_turns_about_a_distant_zero_is_named(X, trials, options):
    with pytest.warns(UserWarning, match="'x' has a mean 1. SDs from zero.*subtract its mean"):
        classifier(**options).fit(X.assign(x=X["x"] + 15), trials["y"])


def test_a_date_is_one_group_however_it_is_typed(X, trials):
    dated = X.assign(observer=pd.Timestamp("2020") + pd.to_timedelta(X.index % 12, "D"))
    model = classifier(formula="x + (1 | observer) - 1").fit(dated, trials["y"])
    assert not model.intercept_.any()
    np.testing.assert_array_equal(
        model.predict_proba(dated.assign(observer=dated["observer"].dt.date)), model.predict_proba(dated)
    )


@pytest.mark.parametrize(
    ("terms", "term", "step"),
    [("scale(x) + (x | observer)", "x", {"x": 1}), ("cue + (0 + cue | observer)", "cue[light]", None)],
)
def test_shrinkage_finds_the_population_however_its_terms_are_coded(trials, terms, term, step):
    model, row = classifier(formula=terms).fit(trials, trials["y"]), trials[:1].assign(x=0, cue="light")
    at = lambda table: model._read(table).features[0] @ model.coef_[0] + model.intercept_[0]  # noqa: E731
    expected = at(row.assign(**step)) - at(row) if step else at(row)
    assert plot.shrinkage(model, trials, trials["y"], term=term).lines[0].get_ydata()[0] == pytest.approx(expected)
