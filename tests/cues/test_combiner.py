import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from cuewise import CueCombiner, priors

COVARIANCE = np.array([[1.0, 0.6, 0.2], [0.6, 4.0, 1.0], [0.2, 1.0, 2.0]])
SD = np.sqrt(np.diag(COVARIANCE))
SHARES = np.linalg.solve(COVARIANCE, np.ones(3))


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(5, 3, n)
    return truth[:, None] + rng.multivariate_normal(np.zeros(3), COVARIANCE, n), truth


@parametrize_with_checks([CueCombiner(), CueCombiner(covariance="trimmed", nonnegative=False, fit_bias=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("covariance", ["empirical", "trimmed", "shrunk"])
def test_recovers_the_covariance(covariance, missing):
    X, y = simulate(20_000)
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    model = CueCombiner(covariance=covariance, fit_bias=True).fit(X + np.array([0, 3, -1]), y)
    error = 4 / np.sqrt(len(y) * (1 - missing) ** 2 * 2 / 3)  # four standard errors, at trimming's efficiency
    assert model.reliabilities_ == pytest.approx(SD**-2, rel=np.sqrt(2) * error)
    assert model.correlation_ == pytest.approx(COVARIANCE / np.outer(SD, SD), abs=error)
    assert model.weights_ == pytest.approx(SHARES / SHARES.sum(), abs=error)
    assert model.bias_ == pytest.approx([0, 3, -1], abs=2 * error)


def test_bias_counts_as_error_unless_it_is_fitted():
    X, y = simulate(50)
    model = CueCombiner(correlated=False).fit(X + 2, y)
    expected = 1 / np.mean((X + 2 - y[:, None]) ** 2, axis=0)
    assert model.reliabilities_ == pytest.approx(expected)
    assert model.weights_ == pytest.approx(expected / expected.sum())


def test_trimming_resists_outliers():
    X, y = simulate(2000)
    X[::100, 0] += 40
    with pytest.warns(UserWarning, match="20 error.s. are wild"):
        assert CueCombiner().fit(X, y).weights_[0] < 0.2
    with pytest.warns(UserWarning, match="20 error.s. are wild"):
        assert CueCombiner(covariance="trimmed").fit(X, y).weights_[0] > 0.55


def test_the_predicted_sd_is_the_real_one_with_missing_cues_and_a_prior():
    X, y = simulate(20_000)
    X[np.random.default_rng(1).random(X.shape) < 0.5] = np.nan
    model = CueCombiner.from_reliabilities(SD**-2, COVARIANCE / np.outer(SD, SD), prior=priors.Normal(3, mean=5))
    estimate, std = model.predict(X, return_std=True)
    assert np.var((estimate - y) / std) == pytest.approx(1, abs=4 * np.sqrt(2 / len(y)))
    assert model.prior_weight_ == pytest.approx(1 / 9 / (1 / 9 + SHARES.sum()))


@pytest.mark.parametrize("prior", [priors.StudentT(3), priors.Normal(covariance=[[9]]), priors.Normal(autoscale=True)])
def test_a_prior_that_cannot_be_honoured_is_refused(prior):
    with pytest.raises(ValueError, match="prior must be"):
        CueCombiner.from_reliabilities([1, 2], prior=prior)


def test_missing_cues_are_reweighted():
    model = CueCombiner.from_reliabilities([1, 3, 4])
    with pytest.warns(UserWarning, match="no cue"):
        estimate, std = model.predict([[0, 4, np.nan], [np.nan, 7, np.nan], [np.nan] * 3], return_std=True)
    assert estimate == pytest.approx([3, 7, np.nan], nan_ok=True)
    assert std[:2] == pytest.approx([0.5, 3**-0.5])


@pytest.mark.parametrize("nonnegative", [True, False])
def test_a_duplicate_cue_adds_nothing(nonnegative):
    X, y = simulate(200)
    once, twice = (CueCombiner(nonnegative=nonnegative).fit(x, y) for x in (X, X[:, [0, 1, 2, 0]]))
    assert twice.combined_reliability_ == pytest.approx(once.combined_reliability_)
    assert twice.predict(X[:, [0, 1, 2, 0]]) == pytest.approx(once.predict(X))


def test_degenerate_cues_are_named():
    X, y = simulate(50)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.warns(UserWarning, match=r"\['leak'\] leave no error"):
        CueCombiner().fit(frame.assign(leak=y), y)
    with pytest.warns(UserWarning, match=r"\['a', 'mirror'\] leave no error"):
        CueCombiner().fit(frame.assign(mirror=2 * y - frame["a"]), y)
    with pytest.raises(ValueError, match=r"\['b'\] are present on fewer"):
        CueCombiner().fit(frame.assign(b=np.nan), y)
    with pytest.raises(ValueError, match=r"\['a', 'b', 'c'\] are impossible"):
        CueCombiner.from_reliabilities({"a": 1, "b": 1, "c": 1}, -0.8)


def test_without_y_the_truth_must_be_constant():
    X, y = simulate(500)
    with pytest.warns(UserWarning, match="truth varied"):
        CueCombiner().fit(X + 2 * y[:, None])
    with warnings.catch_warnings(action="error"):
        model = CueCombiner().fit(X - y[:, None] + 75)
    assert model.reliabilities_ == pytest.approx(1 / np.var(X - y[:, None], axis=0, ddof=1))


def test_bootstrap_intervals_have_the_width_that_theory_gives():
    X, y = simulate(1000)
    # The theory is for free weights, and the second cue's is near zero.
    table = CueCombiner(nonnegative=False).bootstrap(X, y, n_resamples=1000, random_state=0).set_index("quantity")
    precision = np.linalg.inv(COVARIANCE)
    weight_variance = np.diag(precision - np.outer(SHARES, SHARES) / SHARES.sum()) / SHARES.sum() / len(y)
    width = table["high"] - table["low"]
    # A bootstrap width has a standard error of about 5% here, from the sample and from the resamples.
    assert width["weight"].to_numpy() == pytest.approx(3.92 * np.sqrt(weight_variance), rel=0.2)
    assert width["reliability"].to_numpy() == pytest.approx(3.92 * SD**-2 * np.sqrt(2 / len(y)), rel=0.2)


def test_pipeline_search_and_pickle():
    X, y = simulate(300)
    search = GridSearchCV(make_pipeline(CueCombiner()), {"cuecombiner__fit_bias": [False, True]}).fit(X + 4, y)
    model = search.best_estimator_[-1]
    assert model.fit_bias
    assert b"._combiner" not in pickle.dumps(model)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@given(st.integers(2, 30), st.integers(-12, 12), st.sampled_from(["empirical", "trimmed", "shrunk"]), st.booleans())
@pytest.mark.filterwarnings("ignore:Cues .* (are present together|leave no error)", "ignore:.* are wild")
def test_any_size_and_scale_gives_proper_weights(n, power, covariance, fit_bias):
    X, y = simulate(n, seed=n)
    X[2::3, 0] = np.nan
    model = CueCombiner(covariance=covariance, fit_bias=fit_bias).fit(X * 10.0**power, y * 10.0**power)
    assert model.weights_.sum() == pytest.approx(1)
    assert model.weights_.min() >= 0
    assert np.isfinite(model.predict(X, return_std=True)).all()


def test_electricity(data):
    table = data("electricity")
    X, y = table.drop(columns=["month", "Actual"]), table["Actual"]
    free, bounded = (CueCombiner(nonnegative=flag).fit(X[:84], y[:84]) for flag in (False, True))
    assert free.weights_ == pytest.approx([0.0817, -0.4828, 0.2062, -0.8236, 2.0184], abs=5e-5)
    errors = [np.sqrt(np.mean((model.predict(X[84:]) - y[84:]) ** 2)) for model in (free, bounded)]
    assert errors == pytest.approx([680.7, 746.3], abs=0.05)


def test_cues_of_very_different_precision_keep_their_reliabilities():
    errors = np.random.default_rng(0).normal(size=(50, 3)) * [1e-12, 1, 1e12]
    assert CueCombiner().fit(errors, np.zeros(50)).reliabilities_ * np.mean(errors**2, axis=0) == pytest.approx(1)
