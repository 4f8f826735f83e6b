import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_rate
from sklearn import config_context
from sklearn.base import clone
from sklearn.covariance import LedoitWolf
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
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
@pytest.mark.filterwarnings("ignore:Cues .* leave no error")  # as 30 trimmed cues in 15 rows do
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


@pytest.mark.parametrize("covariance", ["auto", "trimmed", "shrunk"])
@pytest.mark.parametrize("place", ["cue", "truth"])
@pytest.mark.parametrize("n", [15, 200])
def test_a_typo_is_left_out(covariance, place, n):
    X, y = simulate(n)
    slipped, truth, blank = X + 70, y + 70, X + 70
    if place == "cue":
        slipped[3, 0], blank[3, 0] = 10 * slipped[3, 0], np.nan
    else:
        truth[3], blank[3] = 10 * truth[3], np.nan
    with pytest.warns(UserWarning, match="wild, first that of cue 0 on row 3. They were left out"):
        model = CueCombiner(covariance=covariance).fit(slipped, truth)
    assert model.weights_ == pytest.approx(CueCombiner(covariance=covariance).fit(blank, y + 70).weights_)


def test_a_slip_that_shared_error_hides_is_left_out():
    X, y = simulate(100)
    X += np.random.default_rng(1).normal(0, 30, (100, 1))
    expected = CueCombiner(nonnegative=False).fit(X[1:], y[1:]).weights_
    X[0, 0] += 60
    with pytest.warns(UserWarning, match="on row 0. They were left out"):
        assert CueCombiner(nonnegative=False).fit(X, y).weights_ == pytest.approx(expected)


def test_a_typo_in_a_new_row_is_named():
    model = CueCombiner().fit(*simulate(200))
    with pytest.warns(UserWarning, match="disagree wildly on 1 row.s., first row 1"):
        model.predict([[7.5, 7, 8], [75, 7, np.nan]])


@pytest.mark.parametrize("slipped", range(3))
def test_the_interval_of_a_row_with_a_typo_holds_the_truth(slipped):
    X, y = simulate(400)
    model, new = CueCombiner().fit(X[:200], y[:200]), X[200:].copy()
    clean_std = model.predict(new, return_std=True)[1]
    new[:100, slipped] += 500
    with pytest.warns(UserWarning, match="disagree wildly on 100 row"):
        estimate, std = model.predict(new, return_std=True)
    assert np.mean(np.abs(estimate - y[200:])[:100] < 1.96 * std[:100]) >= 0.95
    np.testing.assert_allclose(std[100:], clean_std[100:])


def test_routed_groups_go_to_the_splitter():
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(CueCombiner(), *simulate(60), params={"groups": np.arange(60) % 6}, cv=GroupKFold(3))
    assert scores.min() > 0.5


def test_gross_errors_that_will_recur_can_be_kept():
    X, y = simulate(2000)
    X[::100, 0] += 40
    with pytest.warns(UserWarning, match="are wild.*They were kept"):
        assert CueCombiner(covariance="empirical").fit(X, y).weights_[0] < 0.2
    X[::10, 0] += np.random.default_rng(0).normal(0, 40, 200)
    with pytest.warns(UserWarning, match="are wild") as said:
        assert CueCombiner().fit(X, y).weights_[0] < 0.05
    assert "first that of cue 0" in str(said[-1].message)
    assert "They were kept" in str(said[-1].message)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* are wild")  # as a few among so many small samples seem
@pytest.mark.parametrize(
    ("n", "options", "missing"),
    [
        (10, {}, 0),
        (8, {"nonnegative": False}, 0),
        (10, {"fit_bias": True, "nonnegative": False}, 0),
        (25, {}, 0.3),
        (10, {"prior": (5, 3)}, 0),
    ],
)
def test_the_sd_from_few_rows_makes_a_95_percent_interval(n, options, missing):
    rng, covered = np.random.default_rng(0), []
    for seed in range(600):
        X, y = simulate(n + 1, seed)
        X[2:n][rng.random((n - 2, 3)) < missing] = np.nan
        estimate, sd = CueCombiner(**options).fit(X[:n], y[:n]).predict(X[n:], return_std=True)
        covered.append(abs(estimate - y[n:]) < 1.96 * sd)
    assert_rate(covered, 0.95)


def test_the_sd_is_that_of_the_regression_on_the_cues_differences():
    sm = pytest.importorskip("statsmodels.api")
    X, y = simulate(17)
    differences = X[:, 1:] - X[:, :1]
    theirs = sm.OLS((y - X[:, 0])[:12], differences[:12]).fit().get_prediction(differences[12:]).conf_int(obs=True)
    estimate, sd = CueCombiner(nonnegative=False).fit(X[:12], y[:12]).predict(X[12:], return_std=True)
    assert np.column_stack([estimate - 1.959964 * sd, estimate + 1.959964 * sd]) == pytest.approx(theirs + X[12:, :1])


def test_cues_that_were_never_seen_together_may_share_all_their_error():
    X, y = simulate(400)
    X[:200, 0], X[200:, 2] = np.nan, np.nan
    model = CueCombiner().fit(X[:, ::2], y)
    sd = model.predict([[1, 1]], return_std=True)[1]
    assert sd == pytest.approx(model.weights_ @ model.reliabilities_**-0.5, rel=0.01)


@pytest.mark.parametrize("covariance", ["auto", "trimmed", "shrunk"])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_weight_counts_a_row(covariance, missing):
    (X, y), counts = simulate(60), np.arange(60) % 4
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    weighted = CueCombiner(covariance=covariance, fit_bias=True).fit(X, y, counts)
    repeated = clone(weighted).fit(X.repeat(counts, axis=0), y.repeat(counts))
    new = simulate(5, 1)[0]
    np.testing.assert_allclose(
        weighted.predict(new, return_std=True), repeated.predict(new, return_std=True), rtol=1e-6
    )


def test_the_shrinkage_is_scikit_learns():
    X, y = simulate(20)
    errors = X - y[:, None]
    scores = errors / np.sqrt(np.mean(errors**2, axis=0))
    expected = LedoitWolf(assume_centered=True).fit(scores).covariance_
    assert CueCombiner(covariance="shrunk").fit(X, y).correlation_ == pytest.approx(expected)


@pytest.mark.slow
def test_copies_of_a_row_in_one_group_count_once():
    X, y = simulate(30)
    copies = X.repeat(10, axis=0), y.repeat(10)
    groups, new = np.arange(30).repeat(10), simulate(5, 1)[0]
    once, grouped = CueCombiner().fit(X, y), CueCombiner().fit(*copies, groups=groups)
    np.testing.assert_allclose(grouped.predict(new, return_std=True), once.predict(new, return_std=True))
    tables = [
        CueCombiner().bootstrap(X, y, random_state=0),
        CueCombiner().bootstrap(*copies, groups=groups, random_state=0),
        CueCombiner().bootstrap(*copies, random_state=0),
    ]
    of_rows, of_groups, too_short = ((table["high"] - table["low"]).to_numpy() for table in tables)
    assert of_groups == pytest.approx(of_rows, rel=0.2)  # each width has a Monte Carlo error of about 3%
    assert (too_short < 0.6 * of_rows).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": np.full(30, 1 / 30)}, "must add up to 2"),
        ({"sample_weight": -np.ones(30)}, "from 0 to"),
        ({"groups": np.zeros(30)}, "only one label"),
        ({"groups": np.arange(30) % 3}, "at least 5"),
        ({"groups": np.arange(29)}, "each of 30 rows"),
        ({"groups": [" ", *"ab" * 14, "a"]}, "blank in row 0"),
    ],
)
def test_bad_weights_and_groups_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CueCombiner().bootstrap(*simulate(30), **options)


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


def test_more_cues_than_rows_do_not_seem_to_cancel_all_noise():
    errors = np.random.default_rng(0).normal(size=(2010, 40))
    model = CueCombiner(nonnegative=False).fit(errors[:10], np.zeros(10))
    assert model.predict(errors[10:]).std() < 2 / np.sqrt(40)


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
@pytest.mark.filterwarnings("ignore:Cues .* leave no error", "ignore:.* are wild")
def test_any_size_and_scale_gives_proper_weights(n, power, covariance, fit_bias):
    X, y = simulate(n, seed=n)
    X[2::3, 0] = np.nan
    model = CueCombiner(covariance=covariance, fit_bias=fit_bias).fit(X * 10.0**power, y * 10.0**power)
    assert model.weights_.sum() == pytest.approx(1)
    assert model.weights_.min() >= 0
    assert np.isfinite(model.predict(X * 10.0**power, return_std=True)).all()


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
