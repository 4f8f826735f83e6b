"""The classifier of ordered responses, against SciPy, quadrature, statsmodels and R's `ordinal`."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_matches_weighted, grid
from scipy import sparse, stats
from sklearn.model_selection import cross_val_score
from statsmodels.miscmodels.ordinal_model import OrderedModel

from cuewise import BayesianLogisticClassifier, plot, priors
from cuewise._ext.predict import between_cutpoints

LAWS = {"logit": stats.logistic, "probit": stats.norm}
LABELS = ["none", "slight", "mild", "strong", "intense"]


def simulated(n=400, n_features=2, cutpoints=(-2, -0.7, 0.7, 2), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    return X, np.searchsorted(cutpoints, 2 * X[:, 0] + rng.logistic(size=n))


def fitted(X, y=None, sample_weight=None, **options):
    return BayesianLogisticClassifier(**{"ordered": True, "random_state": 0} | options).fit(X, y, sample_weight)


def probabilities(link, eta, cutpoints, lapse=0.0):
    cumulative = LAWS[link].cdf(cutpoints - eta[..., None])
    return lapse / (cutpoints.shape[-1] + 1) + (1 - lapse) * np.diff(cumulative, prepend=0, append=1)


@pytest.mark.parametrize("link", LAWS)
@given(st.floats(-30, 30), st.floats(1e-3, 40), st.sampled_from(["both", "lowest", "highest"]))
def test_the_kernel_keeps_its_digits_in_both_tails(link, lower, gap, kind):
    law = LAWS[link]
    lower, upper = (-np.inf if kind == "lowest" else lower), (np.inf if kind == "highest" else lower + gap)
    near, far = (law.logcdf(upper), law.logcdf(lower)) if lower < -upper else (law.logsf(lower), law.logsf(upper))
    log_p = near + np.log(-np.expm1(far - near))
    expected = [log_p, np.exp(law.logpdf(lower) - log_p), -np.exp(law.logpdf(upper) - log_p)]
    np.testing.assert_allclose(between_cutpoints(link, lower, upper), expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(("link", "lapse", "df"), [("logit", 0, None), ("probit", 0, None), ("logit", 0.1, 4)])
@pytest.mark.parametrize("y", [[0, 0, 1, 0, 1, 2, 1, 2, 2], [1, 1, 2, 1, 1, 2, 2, 1, 2]], ids=["all", "unused"])
def test_the_posterior_is_that_of_quadrature(link, lapse, df, y, instruction_set):
    x, y = np.arange(9.0) / 2, np.array(y)
    intercept_prior = priors.Normal(2) if df is None else priors.StudentT(2, df=df)
    options = {"prior": priors.Normal(1), "intercept_prior": intercept_prior, "link": link, "lapse": lapse}
    model = fitted(x[:, None], y, **options, ordered=[0, 1, 2], n_draws=3000)

    # Each cutpoint is on a sinh scale, which reaches the t prior's tails.
    points = grid((-4, 5), (-5.5, 5.5), (-7, 4.5), n=81)
    weight, lower, gap = points[:, 0], np.sinh(points[:, 1]), np.exp(points[:, 2])
    about_mean = np.column_stack([lower, lower + gap])
    prior = stats.norm(0, 2) if df is None else stats.t(df, 0, 2)
    log_density = stats.norm.logpdf(weight) + prior.logpdf(about_mean).sum(axis=1) + np.log(gap * np.cosh(points[:, 1]))
    for own_x, own_y in zip(x - x.mean(), y, strict=True):
        log_density += np.log(probabilities(link, weight * own_x, about_mean, lapse)[:, own_y] + 1e-300)

    weights, cutpoints = model.coef_draws_[:, :, 0], model.cutpoint_draws_
    draws = np.dstack([weights, np.arcsinh(cutpoints[..., :1] - weights * x.mean()), np.log(np.diff(cutpoints))])
    assert_matches_weighted(draws, points, log_density)


@pytest.mark.parametrize("link", LAWS)
def test_many_trials_give_the_maximum_likelihood_fit(link):
    X, y = simulated(5000)
    X += [100, -3]
    expected = OrderedModel(y, X - [100, -3], distr=link).fit(method="newton", disp=False)
    model = fitted(X, y, link=link)
    np.testing.assert_allclose(model.coef_[0], expected.params[:2], atol=0.2 * expected.bse[:2].min())
    np.testing.assert_allclose(model.coef_draws_.std(axis=(0, 1))[0], expected.bse[:2], rtol=0.06)
    np.testing.assert_allclose(model.predict_proba(X[:50]), expected.predict(X[:50] - [100, -3]), atol=0.003)


def test_an_ordered_categorical_keeps_its_order():
    X, y = simulated(n_features=1)
    labelled = pd.Series(pd.Categorical.from_codes(y, LABELS, ordered=True))
    model = fitted(X, labelled, ordered=None)
    assert model.classes_.tolist() == LABELS
    np.testing.assert_array_equal(model.coef_, fitted(X, y).coef_)
    assert model.summary().index.tolist() == ["none|slight", "slight|mild", "mild|strong", "strong|intense", "x0"]
    assert fitted(X, labelled, ordered=False).coef_.shape == (5, 1)
    from_formula = fitted(pd.DataFrame({"x": X[:, 0], "y": labelled}), formula="y ~ x", ordered=None)
    assert from_formula.classes_.tolist() == LABELS
    assert cross_val_score(model, X, labelled, cv=2).min() > 0.35


def test_two_classes_are_the_binary_model():
    X, y = simulated(cutpoints=[0.5])
    ordered, binary = fitted(X, y), fitted(X, y, ordered=False)
    np.testing.assert_array_equal(ordered.coef_draws_, binary.coef_draws_)
    np.testing.assert_array_equal(ordered.cutpoint_draws_, -binary.intercept_draws_)
    np.testing.assert_allclose(ordered.predict_proba(X), binary.predict_proba(X))
    np.testing.assert_allclose(fitted(X, y, ordered=[1, 0]).coef_, -binary.coef_, atol=0.02)


@pytest.mark.parametrize("link", LAWS)
def test_predictions_and_likelihoods_are_those_of_the_draws(link, instruction_set):
    X, y = simulated(150)
    model = pickle.loads(pickle.dumps(fitted(X, y, link=link, lapse="fit", n_draws=501)))
    eta = model.coef_draws_[:, :, 0] @ X.T
    expected = probabilities(link, eta, model.cutpoint_draws_[:, :, None], model.lapse_draws_[..., None, None])
    np.testing.assert_allclose(model.predict_proba_draws(X), expected, atol=1e-12)
    mean, sd = model.predict_proba(X, return_std=True)
    np.testing.assert_allclose([mean, sd], [expected.mean(axis=(0, 1)), expected.std(axis=(0, 1))], atol=1e-12)
    np.testing.assert_allclose(np.exp(model.log_likelihood(X, y)), expected[:, :, np.arange(150), y], atol=1e-12)


def test_loo_is_arviz_s():
    arviz = pytest.importorskip("arviz")
    X, y = simulated(200)
    model = fitted(X, y, prior=priors.Normal(3))
    exported = model.to_arviz(X, y)
    assert exported.posterior["cutpoints"].shape == (4, 1000, 4)
    assert "intercept" not in exported.posterior
    found = arviz.loo(exported)
    assert model.loo(X, y).elpd == pytest.approx(found.elpd_loo if hasattr(found, "elpd_loo") else found.elpd, abs=0.05)


PRIORS = [None, priors.Normal(2), priors.StudentT(), priors.Ridge(), priors.Horseshoe(), priors.Smooth(8)]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("has_groups", [False, True])
def test_every_prior_finds_the_truth(prior, has_groups):
    X, y = simulated(1500, 8)
    table = pd.DataFrame(X).add_prefix("x").assign(**{"group": np.arange(1500) % 10} if has_groups else {})
    model = fitted(table, y, prior=prior, varying=[priors.Varying("group")] if has_groups else None)
    found = model.summary().iloc[:5]
    assert np.all(np.abs(found["mean"] - [-2, -0.7, 0.7, 2, 2]) < 4 * found["sd"])


def test_weights_are_repeated_rows_and_sparse_rows_are_dense_ones():
    X, y = simulated(200)
    counts = np.arange(200) % 3
    weighted = fitted(X, y, counts)
    np.testing.assert_allclose(weighted.coef_, fitted(X.repeat(counts, axis=0), y.repeat(counts)).coef_)
    thin = np.column_stack(
        [X[:, 0], sparse.random_array((200, 40), density=0.02, random_state=np.random.default_rng(0)).toarray()]
    )
    dense, compressed = (fitted(own, y, prior=priors.Normal(2)) for own in (thin, sparse.csr_array(thin)))
    np.testing.assert_allclose(compressed.cutpoints_, dense.cutpoints_, atol=0.04)


@pytest.mark.parametrize("kind", ["unused ends", "unused middle", "rare", "separable", "wide", "twenty classes"])
def test_awkward_classes_converge(kind):
    X, y = simulated(
        60 if kind == "wide" else 300, 100 if kind == "wide" else 2, np.linspace(-4, 4, 19 if "twenty" in kind else 4)
    )
    y = {
        "unused ends": y.clip(1, 3),
        "unused middle": np.where(y == 2, 1, y),
        "separable": np.digitize(X[:, 0], [-1, 0, 0.5, 1]),
    }.get(kind, y)
    if kind == "rare":
        y = np.append(4, y[1:].clip(0, 3))
    model = fitted(X, y, ordered=range(max(5, y.max() + 1)))
    assert model.converged_
    shares = np.bincount(y, minlength=len(model.classes_)) / y.size
    np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), shares, atol=0.05)


@pytest.mark.parametrize(
    ("options", "y", "words"),
    [
        ({"ordered": [0, 1]}, [0, 1, 2], "y has 2"),
        ({"ordered": [0, 1, 1, 2]}, [0, 1, 2], "different responses"),
        ({"ordered": "yes"}, [0, 1, 2], "must be True, False"),
        ({"fit_intercept": False}, [0, 1, 2], "intercept's place"),
        ({"guess": 0.5}, [0, 1, 2], "two classes"),
        ({"sampler": "gibbs"}, [0, 1, 2], "more than two classes"),
    ],
)
def test_refusals(options, y, words):
    with pytest.raises(ValueError, match=words):
        fitted(np.arange(12.0)[:, None], np.tile(y, 4), **options)


def test_words_that_were_sorted_are_pointed_out():
    with pytest.warns(UserWarning, match="'high', 'low', 'mid'. List them"):
        fitted(np.arange(12.0)[:, None], np.tile(["low", "mid", "high"], 4))


def test_the_figures():
    X, y = simulated()
    table = pd.DataFrame({"x": X[:, 0], "group": np.arange(400) % 8, "y": y})
    model = fitted(table, formula="y ~ x + (1 + x | group)")
    assert [label.get_text() for label in plot.forest(model).get_yticklabels()][:2] == ["0|1", "1|2"]
    assert plot.shrinkage(model, table, y, term="x").has_data()
    plt.close("all")


WINE = [
    ("", "logit", [-1.344, 1.251, 3.467, 5.006, 2.503, 1.528], [0.517, 0.438, 0.598, 0.731, 0.529, 0.477]),
    ("", "probit", [-0.773, 0.736, 2.045, 2.941, 1.499, 0.868], [0.283, 0.250, 0.322, 0.387, 0.292, 0.267]),
    (
        " + (1 | judge)",
        "logit",
        [-1.624, 1.513, 4.227, 6.086, 3.062, 1.833],
        [0.683, 0.604, 0.809, 0.972, 0.595, 0.512],
    ),
]


@pytest.mark.parametrize(("groups", "link", "estimates", "errors"), WINE)
def test_wine_is_as_in_clm_and_clmm(data, groups, link, estimates, errors):
    found = fitted(data("regression/wine"), formula="rating ~ temp + contact" + groups, link=link).summary().iloc[:6]
    assert np.all(np.abs(found["mean"] - estimates) < 0.5 * np.array(errors))
    np.testing.assert_allclose(found["sd"], errors, rtol=0.2)


def test_verbal_aggression_is_as_in_clmm(data):
    formula = "resp ~ Anger + Gender + btype + situ + (1 | item) + (1 | id)"
    found = fitted(data("regression/verbagg"), formula=formula, ordered=["no", "perhaps", "yes"]).summary()["mean"]
    errors = np.array([0.377, 0.378, 0.0154, 0.175, 0.246, 0.248, 0.202])
    assert np.all(np.abs(found.iloc[:7] - [0.222, 2.067, 0.0749, 0.332, -0.926, -1.939, -1.122]) < 0.2 * errors)
    assert found["sd(intercept | id)"] == pytest.approx(1.234, rel=0.03)


@pytest.mark.parametrize(
    ("observer", "weights"), [(1, [0.2239, -0.0921]), (2, [0.147, -0.0695]), (3, [0.2631, -0.0956])]
)
def test_eight_buttons_are_as_in_statsmodels(data, observer, weights):
    trials = data("ratings").query(f"task == 'A' and observer == {observer}")
    model = fitted(trials, formula="button ~ orientation + I(orientation * (difficulty - 3.5))", ordered=range(1, 9))
    np.testing.assert_allclose(model.coef_[0], weights, atol=0.001)
