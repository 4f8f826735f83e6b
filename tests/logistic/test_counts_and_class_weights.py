import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn import datasets

from cuewise import BayesianLogisticClassifier, priors
from cuewise.logistic._prediction import predictive


def classifier(**options):
    return BayesianLogisticClassifier(random_state=0, **options)


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    X, n = rng.normal(size=(60, 2)), rng.integers(10, 21, 60)
    return X, rng.binomial(n, special.expit(X @ [1.2, -0.5])), n


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_counts_are_their_trials(counts, kind):
    X, k, n = counts
    trials = np.repeat(np.vstack([X, X]), np.r_[k, n - k], axis=0), np.repeat([1, 0], [k.sum(), (n - k).sum()])
    np.testing.assert_array_equal(
        classifier().fit(kind(X), k, n_trials=n).coef_draws_, classifier().fit(*trials).coef_draws_
    )


def test_loo_leaves_out_a_whole_row(counts):
    X, k, n = counts
    model = classifier().fit(X, k, n_trials=n)
    expected = stats.binom.logpmf(k, n, model.predict_proba_draws(X)[..., 1])
    np.testing.assert_allclose(model.log_likelihood(X, k, n_trials=n), expected)
    pointwise = model.loo(X, k, n_trials=n).pointwise
    row = pointwise["p_loo"].argmax()
    refit = classifier().fit(X, k, np.arange(60) != row, n_trials=n)
    held_out = np.exp(refit.log_likelihood(X[[row]], k[[row]], n_trials=n[row]))
    error = np.hypot(held_out.std() / held_out.mean(), np.std(ratios := np.exp(-expected[..., row])) / ratios.mean())
    assert pointwise["elpd"][row] == pytest.approx(np.log(held_out.mean()), abs=4 * error / 2000**0.5)


def test_a_row_of_counts_can_have_its_own_effect(counts):
    X, k, n = counts
    model = classifier(varying=[priors.Varying("row")]).fit(
        pd.DataFrame(X).add_prefix("x").assign(row=range(60)), k, n_trials=n
    )
    assert np.quantile(model.varying_sd_draws_["row"], 0.05) < 0.2  # these counts are not overdispersed


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda k, n: (k / n, n), "not their share"),
        (lambda k, n: (n, k), "of .* trials"),
        (lambda k, n: (k, n[:5]), "shape"),
        (lambda k, n: (0 * k, 0 * n), "nothing to fit"),
    ],
)
def test_bad_counts_are_named(counts, spoil, message):
    y, n = spoil(*counts[1:])
    with pytest.raises(ValueError, match=message):
        classifier().fit(counts[0], y, n_trials=n)


def test_counts_passed_as_classes_are_noticed_and_true_classes_are_not(counts):
    few = np.random.default_rng(0).binomial(5, special.expit(counts[0][:, :1]), (60, 5))
    digits, labels = datasets.load_digits(return_X_y=True)
    unique_rows = {
        True: [counts[:2], (counts[0].repeat(5, axis=0), few.ravel())],
        False: [(digits[:300, 20:26], labels[:300])],
    }
    for are_counts, data in unique_rows.items():
        for X, y in data:
            with warnings.catch_warnings(record=True, action="always") as caught:
                classifier(sampler="laplace", n_draws=10).fit(X, y)
            assert any("n_trials" in str(warning.message) for warning in caught) == are_counts


def test_class_weights_multiply_the_sample_weights(counts):
    X, y = counts[0], np.where(counts[1] > 11, "many", "few")
    for class_weight, factor in (
        ({"many": 3}, 1 + 2 * (y == "many")),
        ("balanced", 30 / (y[:, None] == y).sum(axis=1)),
    ):
        model = classifier(class_weight=class_weight).fit(X, y)
        np.testing.assert_allclose(model.coef_, classifier().fit(X, y, factor).coef_, atol=1e-6)
    with pytest.raises(ValueError, match="class_weight"):
        model.loo(X, y)
    with pytest.raises(ValueError, match="'Many', but the classes are"):
        classifier(class_weight={"Many": 3}).fit(X, y)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("units", [1e-60, 1, 1e60])
def test_a_large_prediction_is_within_a_millionth(counts, units, monkeypatch):
    rng = np.random.default_rng(0)
    model = classifier(n_draws=1001).fit(counts[0] * units, counts[1] > 8)
    X = rng.normal(size=(700, 2)) * 10 ** rng.uniform(-1, 2, (700, 1)) * units
    exact = model.predict_log_proba(X)
    monkeypatch.setattr(predictive, "LARGE_JOB", 0)
    quick = model.predict_log_proba(X)
    assert 0.5 < np.mean(quick != exact) < 1  # the far rows are left to double precision
    np.testing.assert_allclose(np.exp(quick), np.exp(exact), atol=1e-7, rtol=0)
    np.testing.assert_allclose(quick, exact, atol=3e-6, rtol=0)
