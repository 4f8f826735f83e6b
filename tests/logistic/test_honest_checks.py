"""Leave-one-out against real refits, scores of counts, and the label that a guess rate goes under."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from monte_carlo import assert_expectation, grid
from scipy import special, stats
from sklearn.model_selection import KFold, cross_val_score

from cuewise import BayesianLogisticClassifier, priors


def classifier(prior=None, **options):
    return BayesianLogisticClassifier(prior, **{"random_state": 0} | options)


def test_an_influential_trial_is_refitted_and_agrees_with_quadrature():
    x = np.r_[np.linspace(-2, 2, 30), 5][:, None]
    y, w = np.r_[x[:30, 0] > 0, False], grid((-5, 12), n=2001)
    model = classifier(priors.Normal(2), fit_intercept=False).fit(x, y)
    model.set_params(prior=priors.Normal(1e-3), link="probit")  # which are not the fit's
    row = (found := model.loo(x, y).pointwise).iloc[30]
    assert found["refitted"].tolist() == [False] * 30 + [True]
    pd.testing.assert_frame_equal(model.loo(x, y).pointwise, found)

    p = special.expit(w * x.T * (2 * y - 1))
    posterior = special.softmax(np.log(p[:, :30]).sum(axis=1) + stats.norm.logpdf(w[:, 0], 0, 2))
    mean, square = posterior @ p[:, 30], posterior @ p[:, 30] ** 2
    assert abs(np.exp(row["elpd"]) - mean) < 4.5 * np.sqrt((square - mean**2) / 2000)
    with pytest.raises(ValueError, match=r"fails for 1 distinct rows, whose Pareto k.*max_refits"):
        model.loo(x, y, max_refits=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # among so many short fits
@pytest.mark.parametrize("shape", [(40, 150), (80, 30)])
def test_coin_tosses_are_predicted_as_real_refits_predict_them(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.integers(2, size=shape[0])
    refits = (classifier(n_draws=500, random_state=rng).fit(np.delete(X, i, 0), np.delete(y, i)) for i in range(len(y)))
    real = [model.predict_log_proba(X[[i]])[0, y[i]] for i, model in enumerate(refits)]
    gaps = classifier().fit(X, y).loo(X, y).pointwise["elpd"] - real
    assert abs(gaps.sum()) < 4.5 * gaps.std() * np.sqrt(len(y)) < 3


@pytest.mark.slow
def test_counts_with_groups_are_refitted_a_row_at_a_time(data):
    table = data("regression/cbpp")
    model = classifier(formula="incidence ~ C(period) + (1 | herd)").fit(table, n_trials=table["size"])
    found = model.loo(table, n_trials=table["size"])
    assert found.pointwise["refitted"].any()
    for method in (model.loo, model.log_likelihood, model.score):
        with pytest.raises(ValueError, match="fit was to counts"):
            method(table[table["incidence"] < 2])
    assert found.elpd == pytest.approx(-99.6, abs=2)  # rstanarm's, which does not refit


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    X, n = rng.normal(size=(120, 1)), rng.integers(10, 30, 120)
    return X, rng.binomial(n, special.expit(0.5 + 0.8 * X[:, 0])), n


def test_the_score_of_counts_is_that_of_their_trials(counts):
    X, k, n = counts
    model = classifier().fit(X, k, n_trials=n)
    trials = np.repeat(np.vstack([X, X]), np.r_[k, n - k], axis=0), np.repeat([1, 0], [k.sum(), (n - k).sum()])
    expected = np.mean(model.predict(trials[0]) == trials[1])
    assert model.score(X, k, n_trials=n) == model.score(*trials, n_trials=1) == pytest.approx(expected)
    with pytest.raises(ValueError, match="fit was to counts"):
        model.score(X, k)


def test_counts_can_be_cross_validated(counts):
    X, k, n = counts
    alike = cross_val_score(classifier(), X, np.round(20 * k / n), cv=KFold(4), params={"n_trials": 20})
    with sklearn.config_context(enable_metadata_routing=True):
        model = classifier().set_fit_request(n_trials=True).set_score_request(n_trials=True)
        routed = cross_val_score(model, X, k, cv=KFold(4), params={"n_trials": n})
    assert min(*alike, *routed) > 0.6


@pytest.mark.parametrize("successes", [0, 50])
def test_counts_of_one_kind_have_a_posterior(successes):
    model = classifier(formula="k ~ 1").fit(pd.DataFrame({"k": [successes] * 3}), n_trials=50)
    b = np.linspace(-30, 30, 6001)
    posterior = special.softmax(150 * special.log_expit(b if successes else -b) + stats.norm.logpdf(b, 0, 5))
    assert_expectation(model.intercept_draws_, posterior @ b)


def forced_choice(guess, n=1500):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (n, 1))
    return x, rng.random(n) < guess + (1 - guess) * special.expit(2 * x[:, 0])


@pytest.mark.parametrize("guess", [0.25, 0.5])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [("correct", "incorrect"), ("Hit", "Miss"), ("yes", "no"), ("bien", "mal"), ("richtig", "falsch")],
)
def test_the_guess_rate_goes_under_the_correct_label(right, wrong, guess):
    x, is_correct = forced_choice(guess)
    model = classifier(guess=guess, lapse="fit").fit(x, np.where(is_correct, right, wrong))
    found = model.predict_proba_draws([[-3], [0], [3]])[..., model.classes_.tolist().index(right)]
    expected = (
        classifier(guess=guess, lapse="fit", random_state=1).fit(x, is_correct).predict_proba_draws([[-3], [0], [3]])
    )
    assert_expectation(found - expected[..., 1], 0)


@pytest.mark.parametrize("guess", [0.25, 0.5])
def test_errors_coded_as_one_are_refused(guess):
    x, is_correct = forced_choice(guess)
    with pytest.raises(ValueError, match="says that 1 means correct"):
        classifier(guess=guess).fit(x, 1 - is_correct)


def test_labels_that_say_nothing_need_clear_data():
    with pytest.raises(ValueError, match="neither the labels 'p' and 'q' nor the data"):
        classifier(guess=0.25).fit([[0], [1], [2], [3]], list("pqpq"))
