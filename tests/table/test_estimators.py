"""The estimators match by label, see through masks and rounding, and keep their word. All data are simulated."""

import threading

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from threadpoolctl import threadpool_info, threadpool_limits

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors
from cuewise._core.threads import single_threaded_blas

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 3)), columns=["a", "b", "c"])
Y = X.a + RNG.logistic(size=200) > 0
SCALES = pd.Series({"a": 3.0, "b": 0.5, "c": 0.01})
MATRIX = pd.DataFrame([[1, 0.6, 0], [0.6, 1, 0.2], [0, 0.2, 1]], X.columns, X.columns)
TASK = learning.two_feature_task(n_trials=30, random_state=0)


def fit(prior=None, X=X, y=Y, **options):
    return BayesianLogisticClassifier(prior, random_state=0).fit(X, y, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda v, m: fit(priors.Normal(v, mean=v)).coef_,
        lambda v, m: fit(priors.StudentT(dict(v) if hasattr(v, "keys") else v)).coef_,
        lambda v, m: fit(priors.Normal(covariance=m)).coef_,
        lambda v, m: CueCombiner.from_reliabilities(SCALES, m).weights_,
        lambda v, m: cues.theory.optimal_weights(SCALES, correlation=m),
        lambda v, m: cues.theory.combined_reliability(SCALES, v / v.sum(), correlation=m),
        lambda v, m: learning.ideal_weights(2 * SCALES, v, m),
        lambda v, m: learning.log_likelihood(X, Y, v),
        lambda v, m: (
            cues.simulate_settings(dict(SCALES), strategy="fixed-weights", weights=v / v.sum(), random_state=0).response
        ),
    ],
)
def test_labelled_values_are_matched_by_label(call):
    expected = call(SCALES.to_numpy(), MATRIX.to_numpy())
    np.testing.assert_allclose(call(SCALES[["c", "a", "b"]], MATRIX.iloc[[1, 2, 0], [2, 1, 0]]), expected)
    with pytest.raises(ValueError, match=r"has the labels.*'z'"):
        call(SCALES.rename({"a": "z"}), MATRIX.rename(columns={"a": "z"}))


def test_labels_that_cannot_be_checked_warn():
    with pytest.warns(UserWarning, match="taken in this order"):
        fit(priors.Normal(SCALES), X.to_numpy())


def test_rows_whose_index_is_in_another_order_are_refused_everywhere():
    model, ones, truth = fit(), pd.Series(1, X.index), pd.Series(0.0, X.index)
    combiner, twice = CueCombiner().fit(X, truth), X.set_axis(X.index // 2)
    for call in (
        lambda: fit(y=Y[::-1]),
        lambda: fit(y=Y[::-1].to_frame()),
        lambda: fit(X=twice, y=Y.set_axis(twice.index)[::-1]),
        lambda: model.fit(X, Y, ones[::-1]),
        lambda: model.fit(X, Y, n_trials=ones[::-1]),
        lambda: model.score(X, Y[::-1]),
        lambda: model.score(X, Y, ones[::-1]),
        lambda: model.log_likelihood(X, Y[::-1]),
        lambda: model.loo(X, Y[::-1]),
        lambda: combiner.fit(X, truth[::-1]),
        lambda: combiner.fit(X, truth, groups=ones.cumsum()[::-1]),
        lambda: combiner.score(X, truth[::-1]),
        lambda: combiner.bootstrap(X, truth, ones[::-1]),
    ):
        with pytest.raises(ValueError, match=r"index of X in another order.*\.loc\[X.index\]"):
            call()
    np.testing.assert_array_equal(fit(X=X.set_axis(X.index + 1000), y=Y).coef_, model.coef_)


def test_blanks_of_every_kind_are_missing_cues():
    blank = X.mask(X > 1.5)
    expected = CueCombiner().fit(blank, np.zeros(200))
    for form in (
        np.ma.array(blank.fillna(-999), mask=blank.isna()),
        blank.astype("Float64"),
        blank.astype("Float64").astype(object),
    ):
        found = CueCombiner().fit(form, np.zeros(200))
        np.testing.assert_allclose(found.predict(form), expected.predict(blank))


def test_the_classifier_refuses_masked_values():
    for options in (
        {"X": np.ma.masked_greater(X.to_numpy(), 2)},
        {"y": np.ma.array(Y, mask=X.a > 2)},
        {"sample_weight": np.ma.masked_greater(X.a.to_numpy() ** 2, 4)},
    ):
        with pytest.raises(ValueError, match="masked"):
            fit(**options)
    with pytest.raises(ValueError, match="masked"):
        fit().predict(np.ma.masked_greater(X.to_numpy(), 2))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_column_that_is_constant_but_for_rounding(dtype):
    nearly = np.where(Y, dtype(0.3), np.nextafter(dtype(0.3), dtype(1)))  # which would separate the classes
    found, expected = (fit(X=X.assign(c=values)).summary().loc["a"] for values in (nearly, dtype(0.3)))
    assert abs(found["mean"] - expected["mean"]) < 4.5 * expected["sd"] * np.sqrt(2 / expected["ess_bulk"])


def test_wild_values_warn():
    slipped = X.assign(b=X.b.mask(X.index == 5, 750))
    with pytest.warns(UserWarning, match=r"Feature 'b' has wild values.*750"):
        fit(X=slipped)
    with pytest.warns(UserWarning, match=r"cue 'b' on row 5.*left out"):
        CueCombiner().fit(slipped, np.zeros(200))
    with pytest.warns(UserWarning, match="left out"):
        found = CueCombiner(covariance="trimmed").fit(slipped, np.zeros(200))
    np.testing.assert_allclose(
        found.weights_, CueCombiner(covariance="trimmed").fit(slipped.mask(slipped > 99), np.zeros(200)).weights_
    )


def test_a_feature_that_a_block_never_varies_stays_out_of_its_measures():
    options = {"response": "y", "n_references": 0, "random_state": 0}
    with pytest.warns(UserWarning, match="never varies 'c'"):
        result = learning.analyze_blocks(X.assign(c=0.0, y=Y), features=["a", "b", "c"], ideal=[1, 0, 5], **options)
    assert result.weights.measured.tolist() == [True, True, False]
    draws = result.draws()
    expected = np.median(draws[..., 0] / np.hypot(draws[..., 0], draws[..., 1]))
    assert [result.blocks.dot_product[0], result.dot_products([1, 0, 0]).dot_product[0]] == pytest.approx(
        [expected] * 2
    )


def test_trimming_gives_free_weights_no_false_way_to_cancel_noise():
    covariance, rng, ratios = 0.001 * np.eye(8) + 0.999, np.random.default_rng(0), []
    for _ in range(20):
        model = CueCombiner(covariance="trimmed", nonnegative=False).fit(
            rng.multivariate_normal(np.zeros(8), covariance, 300), np.zeros(300)
        )
        ratios.append(model.weights_ @ covariance @ model.weights_ * model.combined_reliability_)
    # Estimating p weights from n rows costs a factor of about (n / (n − p))² in variance, trimmed or not.
    assert abs(np.mean(ratios) - (286 / 278) ** 2) < 4 * stats.sem(ratios)


def test_scattered_blanks_get_the_covariance_of_greatest_likelihood():
    errors = (X @ np.linalg.cholesky(MATRIX).T).to_numpy().copy()
    errors[np.random.default_rng(1).random(errors.shape) < 0.3] = np.nan
    present, lower = ~np.isnan(errors), np.tril_indices(3)

    def covariance(entries):
        root = np.zeros((3, 3))
        root[lower] = entries
        return root @ root.T

    def loss(entries):
        kinds = [kind for kind in np.unique(present, axis=0) if kind.any()]
        laws = [stats.multivariate_normal(cov=covariance(entries)[np.ix_(kind, kind)]) for kind in kinds]
        return -sum(
            law.logpdf(errors[(present == k).all(axis=1)][:, k]).sum() for law, k in zip(laws, kinds, strict=True)
        )

    model, best = CueCombiner().fit(errors, np.zeros(200)), optimize.minimize(loss, np.eye(3)[lower]).x
    np.testing.assert_allclose(
        model.correlation_ / np.sqrt(np.outer(model.reliabilities_, model.reliabilities_)), covariance(best), atol=1e-4
    )


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_earlier_combiner_whole(failure, monkeypatch):
    model = CueCombiner().fit(X, np.zeros(200))
    before = model.predict(X)

    def fail(*arguments):
        raise failure

    monkeypatch.setattr(CueCombiner, "_set_weights", fail)
    with pytest.raises(failure):
        model.fit(X[["b", "a"]], np.ones(200))
    np.testing.assert_array_equal(model.predict(X), before)


def test_set_params_changes_no_prediction():
    for model in (
        CueCombiner(prior=priors.Normal(1)).fit(X + 3 * X[["a"]].to_numpy() * [1, 2, 3], np.zeros(200)),
        CueCombiner.from_reliabilities(SCALES, MATRIX, prior=priors.Normal(1)),
    ):
        before = model.predict(X, return_std=True)
        np.testing.assert_array_equal(
            model.set_params(prior__mean=50, nonnegative=False).predict(X, return_std=True), before
        )


def test_arviz_gets_the_weights_and_the_samplers_statistics():
    arviz, counts = pytest.importorskip("arviz"), np.arange(200) % 3
    model = fit(sample_weight=counts)
    data = model.to_arviz(X, Y, counts)
    theirs = arviz.loo(data)
    assert (theirs.elpd_loo if hasattr(theirs, "elpd_loo") else theirs.elpd) == pytest.approx(
        model.loo(X, Y, counts).elpd, abs=0.01
    )
    assert data.sample_stats["diverging"].shape == (4, 1000)
    assert float(data.sample_stats["acceptance_rate"].mean()) == pytest.approx(data.posterior.attrs["acceptance"])
    with pytest.warns(UserWarning, match="pass them too"):
        model.to_arviz(X, Y)
    with pytest.raises(ValueError, match="only whole trials"):
        model.to_arviz(X, Y, counts / 2)


def test_blas_gets_its_threads_back_from_whichever_thread_ends_last():
    entered, may_leave = threading.Event(), threading.Event()

    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def other():
        with single_threaded_blas():
            entered.set()
            may_leave.wait(60)

    with threadpool_limits(2, "blas"):
        before, thread = threads(), threading.Thread(target=other)
        with single_threaded_blas():
            thread.start()
            entered.wait(60)
        during = threads()
        may_leave.set()
        thread.join()
        assert (during, threads()) == ({1}, before)


def test_inputs_past_a_limit_are_refused():
    with pytest.raises(ValueError, match=r"200 classes in 200 trials. The limit is 100.*identifiers"):
        fit(y=np.arange(200))
    with pytest.raises(ValueError, match=r"Hessian of 100,001 parameters.*limit \(CUEWISE_MAX_GIB\)"):
        fit(X=sparse.eye(200_000, 100_000) + sparse.eye(200_000, 100_000, -100_000), y=np.arange(200_000) < 100_000)
    with pytest.raises(ValueError, match=r"times the limit.*correlated=False"):
        CueCombiner().fit(np.where(np.random.default_rng(0).random((8000, 40)) < 0.3, np.nan, 1), np.zeros(8000))
