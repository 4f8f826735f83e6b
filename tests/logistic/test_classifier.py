"""The estimator as a scikit-learn user meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_expectation
from problems.workloads import ideal_observer
from scipy import sparse, special
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cuewise import BayesianLogisticClassifier, priors
from cuewise._core import chunks
from cuewise._sampling import diagnostics
from cuewise.logistic._fitting.convergence import warning_about_draws

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3)).astype(np.float32).astype(float)
Y = (RNG.random(120) < special.expit(X @ [1.5, -1, 0] + 0.4)).astype(int)


def fit(X=X, y=Y, sample_weight=None, **options):
    return BayesianLogisticClassifier(**{"random_state": 0} | options).fit(X, y, sample_weight)


@pytest.mark.parametrize(
    ("prior", "values"),
    [
        (priors.Normal(), {"prior__scale": [1e-3, 2.0]}),
        (priors.StudentT(), {"prior__scale": [1e-3, 2.0], "prior__df": [30]}),
        (priors.Smooth(3, scale=1.0), {"prior__length": [100.0, 0.5]}),
    ],
)
def test_pipeline_grid_search_and_pickle(prior, values):
    search = GridSearchCV(BayesianLogisticClassifier(prior, random_state=0), values, cv=3, scoring="neg_log_loss")
    pipeline = make_pipeline(StandardScaler(), search).fit(X, Y)
    assert search.best_index_ == 1
    assert np.array_equal(pickle.loads(pickle.dumps(pipeline)).predict_proba(X), pipeline.predict_proba(X))


@pytest.mark.parametrize("options", [{}, {"link": "probit"}, {"lapse": 0.1}, {"lapse": "fit", "guess": 0.2}])
def test_predictions_average_over_the_draws(options):
    model = fit(**options)
    eta = model.coef_draws_[:, :, 0] @ X.T + model.intercept_draws_
    linked, lapse = (special.ndtr if "link" in options else special.expit)(eta), model.lapse_draws_[..., None]
    p = 0.2 + 0.8 * (1 - lapse) * linked if "guess" in options else lapse / 2 + (1 - lapse) * linked
    proba, sd = model.predict_proba(X, return_std=True)
    np.testing.assert_allclose(proba, np.column_stack([1 - p.mean(axis=(0, 1)), p.mean(axis=(0, 1))]), atol=1e-12)
    np.testing.assert_allclose(sd, np.column_stack([p.std(axis=(0, 1))] * 2), atol=1e-12)
    np.testing.assert_allclose(model.decision_function(X), special.logit(proba[:, 1]), atol=1e-9)
    np.testing.assert_allclose(model.predict_proba_draws(X)[..., 1], p, atol=1e-12)


def test_far_predictions_keep_their_order():
    scores = fit().decision_function(np.outer([-1e5, -1e3, -30, 30, 1e3, 1e5], [1, -1, 0]))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
@pytest.mark.parametrize(("factor", "shift"), [([1e-12, 1, 1e12], 0), (1, [1e9, 0, -1e9])])
def test_units_and_offsets_change_no_prediction(sampler, factor, shift):
    moved = X * factor + shift
    first, second = (fit(x, sampler=sampler).predict_proba_draws(x[:10])[..., 1] for x in (X, moved))
    if sampler == "hmc":  # the same seed then follows the same path
        np.testing.assert_allclose(first.mean(axis=(0, 1)), second.mean(axis=(0, 1)), atol=1e-3)
    else:
        assert_expectation(first - second, 0)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, np.float32, np.asfortranarray, pd.DataFrame])
def test_the_form_of_x_changes_nothing(form):
    model, plain = fit(form(X)), fit()
    assert np.array_equal(model.coef_draws_, plain.coef_draws_)
    np.testing.assert_allclose(model.predict_proba(form(X)), plain.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
def test_counts_equal_repeated_rows_in_any_order(sampler):
    counts = np.arange(len(X)) % 4
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(len(X)), counts))
    assert np.array_equal(
        fit(X, Y, counts, sampler=sampler).coef_draws_, fit(X[rows], Y[rows], sampler=sampler).coef_draws_
    )


@pytest.mark.parametrize(("shape", "n_classes"), [((700, 3), 2), ((700, 3), 3), ((40, 600), 2)])
def test_the_size_of_chunks_changes_only_rounding(shape, n_classes, monkeypatch):
    rng = np.random.default_rng(0)
    features, labels = np.tile(rng.normal(size=shape), (2, 1)), rng.integers(n_classes, size=2 * shape[0])

    def results():
        model = fit(features, labels, prior=priors.Normal(0.02), sampler="laplace", n_draws=100)
        # On the training rows, the prior draws that fill out wide data have no effect.
        return model.predict_proba_draws(features), model.predict_proba(features, return_std=True)

    def eigh_with_fixed_signs(matrix, eigh=np.linalg.eigh):
        values, vectors = eigh(matrix)
        return values, vectors * np.sign(vectors[0])

    monkeypatch.setattr(np.linalg, "eigh", eigh_with_fixed_signs)  # rounding can flip an axis of wide data
    whole = results()
    monkeypatch.setattr(chunks, "ENTRIES", 1)
    for found, expected in zip(results(), whole, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_rows_that_share_a_hash_stay_apart(monkeypatch):
    from cuewise.logistic._data import unique_rows

    monkeypatch.setattr(unique_rows, "_hash_rows", lambda X, labels: np.zeros(len(labels), np.uint64))
    assert len(unique_rows.unique_rows_of(X, Y, np.ones(len(Y))).rows) == len(X)


def test_summary_names_features_and_the_positive_class():
    model = fit(pd.DataFrame(X, columns=["size", "hue", "noise"]), np.where(Y, "right", "left"))
    table = model.summary(confidence=0.9)
    assert list(table.index) == ["intercept", "size", "hue", "noise"]
    assert list(table) == ["mean", "sd", "low", "high", "r_hat", "ess_bulk", "ess_tail"]
    assert table.attrs["positive_class"] == "right"
    assert "positive class: right" in str(table)
    hue = model.coef_draws_[..., 0, 1]
    np.testing.assert_allclose(table.loc["hue"].iloc[:4], [hue.mean(), hue.std(), *np.quantile(hue, [0.05, 0.95])])
    np.testing.assert_allclose(fit(X * 1e30).summary().ess_bulk, table.ess_bulk, rtol=0.2)


def test_constant_and_duplicate_columns_keep_their_prior_where_the_data_are_silent():
    draws = fit(np.column_stack([X[:, 0], X[:, 0], np.full(len(X), 0.1)]), prior=priors.Normal(2)).coef_draws_[:, :, 0]
    assert_expectation(np.dstack([(draws[..., 0] - draws[..., 1]) ** 2, draws[..., 2] ** 2]), [8, 4])


def test_a_run_that_mixes_too_slowly_is_made_again_for_longer(monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 1600)  # unthinned runs give 450 to 1,300
    model = fit(prior=priors.Normal(), lapse="fit")
    assert model.sampler_stats_["thin"] == 4
    assert model.summary()[["ess_bulk", "ess_tail"]].min(axis=None) > 1600


def test_separable_classes_fit_without_a_warning():
    model = fit(X, X[:, 0] > 0)
    assert model.converged_
    assert model.score(X, X[:, 0] > 0) > 0.97


def test_classes_that_differ_only_in_case_warn():
    with pytest.warns(UserWarning, match="'Yes', 'yes', which differ only in letter case"):
        fit(y=np.array(["no", "yes", "Yes"] * 40))


def test_softmax_shapes_and_label_order():
    features, species = load_iris(return_X_y=True)
    model, renamed = fit(features, species), fit(features, np.array(["c", "a", "b"])[species], random_state=1)
    assert model.coef_draws_.shape == (4, 1000, 3, 4)
    assert model.intercept_.shape == (3,)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    assert_expectation(model.coef_draws_ - renamed.coef_draws_[:, :, [2, 0, 1]], 0)
    assert renamed.summary().loc[("c", "x2"), "mean"] == pytest.approx(renamed.coef_[2, 2])
    np.testing.assert_allclose(model.predict_proba(features), model.predict_proba_draws(features).mean(axis=(0, 1)))


@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_thinning_keeps_every_nth_draw_for_any_number_of_chains(sampler):
    options = {"sampler": sampler, "n_chains": 5, "n_warmup": 37}
    thinned, full = fit(n_draws=1500, thin=3, **options), fit(n_draws=4500, **options)
    assert thinned.sampler_stats_["n_warmup"] == 37
    assert len(np.unique(thinned.coef_draws_[:, -1, 0, 0])) == 5
    np.testing.assert_allclose(thinned.coef_draws_, full.coef_draws_[:, 2::3], atol=1e-12)


def test_to_arviz():
    arviz = pytest.importorskip("arviz")
    model = fit(pd.DataFrame(X, columns=list("abc")), lapse="fit")
    data = model.to_arviz(pd.DataFrame(X, columns=list("abc")), Y)
    assert np.array_equal(data.posterior["coef"].sel(feature="b"), model.coef_draws_[..., 0, 1])
    assert data.log_likelihood["y"].shape == (4, 1000, 120)
    assert {"coef[b]", "intercept", "lapse"} <= set(arviz.summary(data).index)
    assert fit(*load_iris(return_X_y=True)).to_arviz().posterior["coef"].dims == ("chain", "draw", "class", "feature")


def test_slow_chains_give_one_warning_that_says_what_to_do():
    features, labels, scale = ideal_observer()
    with pytest.warns(ConvergenceWarning, match='R-hat reaches.*Use sampler="hmc"') as caught:
        model = fit(features, labels, prior=priors.Normal(scale), sampler="gibbs")
    assert len(caught) == 1
    assert not model.converged_


def test_separable_classes_under_a_vast_prior_warn():
    # With an intercept, its own prior would bound the weights of most data sets. Whether a trajectory also diverges is
    # chance, so tests/sampling counts divergences where they are certain.
    with pytest.warns(ConvergenceWarning, match="not converged.*narrower prior"):
        fit(X, X[:, 0] > 0, prior=priors.Normal(1e6), fit_intercept=False, n_draws=250)
    good = np.random.default_rng(0).normal(size=(4, 5000, 2))
    assert "3 trajectories diverged" in warning_about_draws([good], "hmc", {"n_divergent": 3})


@pytest.mark.parametrize("stuck", [[0], [0, 1, 2, 3]])
def test_a_chain_that_never_moved_never_passes(stuck):
    draws = np.random.default_rng(0).normal(size=(4, 5000, 30))
    assert warning_about_draws([draws], "hmc", {}) is None
    draws[stuck, :, 17] = 0.1
    assert "never moved" in warning_about_draws([draws], "hmc", {})
    assert diagnostics.summarise(draws, 0.95).ess_bulk.iloc[17] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "gibbs", "link": "probit"}, 'probit link. Use sampler="hmc"'),
        ({"sampler": "gibbs", "lapse": 0.1}, "lapses"),
        ({"sampler": "gibbs", "prior": priors.StudentT()}, "StudentT"),
        ({"sampler": "gibbs", "sample_weight": np.full(120, 0.5)}, "not whole numbers"),
        ({"sampler": "gibbs", "y": np.arange(120) % 3}, "more than two classes"),
        ({"sampler": "nuts"}, "sampler must be one of"),
        ({"link": "probit", "y": np.arange(120) % 3}, "two classes"),
        ({"prior": priors.Normal(mean=1), "y": np.arange(120) % 3}, "cancels"),
        ({"prior": 2.5}, "cuewise.priors"),
        ({"prior": priors.Normal(-1)}, "must be positive"),
        ({"prior": priors.Normal([1, 2])}, "one for each of 3"),
        ({"prior": priors.Normal(covariance=np.ones((3, 3)))}, "positive definite"),
        ({"prior": priors.Normal(1, covariance=np.eye(3))}, "not both"),
        ({"prior": priors.Smooth(2)}, "columns="),
        ({"prior": priors.Smooth(2, columns=[0, "hue"])}, "'hue' is not in X"),
        ({"lapse": 1}, "lapse"),
        ({"n_draws": 10**9}, r"GiB.*Lower n_draws"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"y": np.zeros(120)}, "one class"),
        ({"y": np.array(["a", None] * 60)}, "blanks"),
        ({"sample_weight": -np.ones(120)}, "sample_weight"),
        ({"X": X * 1e-200}, "Change its units"),
        ({"X": X * 1e200}, "Change its units"),
        ({"X": sparse.eye(120, 30_000), "prior": priors.StudentT(), "n_draws": 10}, "Hessian of 30,001 parameters"),
    ],
)
def test_mistakes_get_a_clear_error(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


def test_a_failed_fit_leaves_the_last_one_whole():
    model = fit()
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], ["a"] * 120)
    assert np.array_equal(model.set_params(link="probit").predict_proba(X), before)


def test_progress_shows_when_asked_and_not_in_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr("cuewise._core.progress.QUIET_SECONDS", 0)
    fit()
    assert capsys.readouterr().err == ""
    fit(verbose=True)
    assert "Sampling" in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit()
    assert "Sampling" in capsys.readouterr().err
