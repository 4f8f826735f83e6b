"""The default call on ordinary data, in any units. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import assert_expectation, assert_matches_weighted, assert_rate, grid
from scipy import sparse, special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from cuewise import BayesianLogisticClassifier, priors
from cuewise._sampling import common_scale
from cuewise.logistic._coordinates import scaled as _scaled
from cuewise.logistic._fitting import default_prior
from cuewise.logistic._model import quiet_rows
from cuewise.priors._learned import Evidence, learn_variances


def fit(X, y=None, sample_weight=None, *, n_trials=None, **options):
    return BayesianLogisticClassifier(**{"random_state": 0} | options).fit(X, y, sample_weight, n_trials=n_trials)


def responses(evidence, rng):
    return evidence + rng.logistic(size=len(evidence)) > 0


def covers(model, weights, level=0.95):
    low, high = np.quantile(model.coef_draws_[:, :, 0], [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
    return (low < weights) & (weights < high)


def expected_loss(model, X, evidence):
    truth = special.expit(evidence)
    return -np.mean(np.vecdot(np.column_stack([1 - truth, truth]), model.predict_log_proba(X)))


def test_the_variances_are_those_of_the_hierarchical_model():
    rng, size, t0 = np.random.default_rng(0), 2_000_000, 0.2
    estimates, errors = np.array([3, 0.1, -0.5]), np.array([1, 0.5, 2])
    df = rng.choice([1, 2, 4, 16], size)
    variances = t0 / rng.chisquare(1, size) * df / rng.chisquare(df, (3, size))
    weights = stats.norm.pdf(estimates[:, None], 0, np.sqrt(variances + errors[:, None] ** 2)).prod(axis=0)
    weights /= weights.sum()
    expected = np.log(variances) @ weights
    error = np.sqrt((np.log(variances) - expected[:, None]) ** 2 @ weights**2)
    found = learn_variances(Evidence(errors[None] ** -2.0, estimates[None] / errors**2), t0).values
    assert (np.abs(np.log(found) - expected) < 4.5 * error).all()


@pytest.mark.parametrize("sampler", ["hmc", "gibbs", "laplace"])
@pytest.mark.parametrize("formula", [None, "x * c + I(x**2)", "0 + c + x"])
def test_the_learned_priors_can_be_passed_back(sampler, formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(5, 1, 1500), "c": rng.random(1500) < 0.5})
    y = responses((table.x - 5) * (0.5 + table.c) - table.c + 0.3 * (table.x - 5) ** 2, rng)
    model = fit(table, y, formula=formula, sampler=sampler)
    assert "scale_uncertainty" not in model.sampler_stats_
    again = fit(table, y, prior=model.prior_, intercept_prior=model.intercept_prior_, formula=formula, random_state=1)
    if sampler == "laplace":  # whose mean is the mode
        assert (np.abs(model.coef_ - again.coef_) < 0.2 * again.coef_draws_.std(axis=(0, 1))).all()
    else:
        assert_expectation(model.coef_draws_ - again.coef_draws_, 0)


def test_where_the_scale_is_in_doubt_the_draws_are_exact_for_its_heavy_tailed_prior(monkeypatch):
    learned, learn = [], default_prior.learn

    def recorded(*arguments, **options):
        learned.append(learn(*arguments, **options))
        return learned[-1]

    monkeypatch.setattr(default_prior, "learn", recorded)
    x = np.linspace(-1.5, 1.5, 16)[:, None]
    model = fit(x, y := x[:, 0] > 0.5, n_draws=5000)
    (sd,), prior = learned[0].sds, learned[0].factor_prior()
    assert model.sampler_stats_["scale_uncertainty"] > 0.3

    points = grid((-100, 30), (-2, 6.9), n=401)  # the intercept, and the arcsinh of the weight
    weight, tau = np.sinh(points[:, 1]), np.geomspace(1e-3, 300, 500)
    of_tau = tau * stats.cauchy.pdf(tau, 0, prior.scale) * stats.norm.pdf(tau, 0, prior.ceiling)
    of_tau *= stats.norm.pdf(prior.wall / tau)
    distinct, index = np.unique(weight, return_inverse=True)
    log_prior = np.log(np.hypot(1, distinct) * (stats.norm.pdf(distinct[:, None], 0, sd * tau) @ of_tau))[index]
    log_prior += stats.norm.logpdf(points[:, 0], 0, model.intercept_prior_.scale)
    log_likelihood = special.log_expit((points[:, :1] + weight[:, None] * x.T) * (2 * y - 1)).sum(axis=1)
    draws = np.dstack([model.intercept_draws_, np.arcsinh(model.coef_draws_[..., 0])])
    assert_matches_weighted(draws, points, log_prior + log_likelihood)


@pytest.mark.parametrize(("n_classes", "options"), [(2, {}), (2, {"lapse": "fit"}), (3, {"fit_intercept": False})])
def test_a_sampled_scale_has_one_posterior_under_either_metric(n_classes, options, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 12))
    y = (X @ rng.normal(size=(12, n_classes)) + rng.gumbel(size=(80, n_classes))).argmax(axis=1)
    dense = fit(X, y, **options)
    monkeypatch.setattr(common_scale, "MOST_ENTRIES", 0)
    diagonal = fit(X, y, **options, random_state=1)
    assert "scale_uncertainty" in dense.sampler_stats_
    for power in (1, 2):
        assert_expectation(np.arcsinh(dense.coef_draws_) ** power - np.arcsinh(diagonal.coef_draws_) ** power, 0)


def test_kicks_that_leave_out_too_many_rows_change_no_posterior(monkeypatch):
    n_kept, loud_rows = [], quiet_rows.loud_rows

    def recorded(*arguments):
        rows = loud_rows(*arguments)
        n_kept.append(rows.n_rows)
        return rows

    monkeypatch.setattr(quiet_rows, "loud_rows", recorded)
    monkeypatch.setattr(quiet_rows, "_QUIET_LOSS", 0.1)
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X @ [1, 1] > 0
    model = fit(X, y, prior=priors.Normal(30), fit_intercept=False, n_draws=4000, n_warmup=300)
    assert max(n_kept) < 100
    points = grid((0, 140), (0, 140))
    log_density = special.log_expit(points @ X.T * (2 * y - 1)).sum(axis=1) - np.square(points / 30).sum(axis=1) / 2
    assert_matches_weighted(model.coef_draws_[:, :, 0], points, log_density)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("threshold", "options", "n_fits"),
    [
        (0, {}, 100),
        (1, {}, 100),
        (0, {"link": "probit"}, 50),
        (1, {"prior": priors.Ridge()}, 20),
        (0, {"prior": priors.Horseshoe()}, 6),
    ],
)
def test_a_steep_observers_slope_is_covered(threshold, options, n_fits):
    rng, covered = np.random.default_rng(0), []
    for _ in range(n_fits):
        x = rng.normal(size=(1000, 1))
        noise = rng.normal(size=1000) if "link" in options else rng.logistic(size=1000)
        covered.append(covers(fit(x, 20 * (x[:, 0] - threshold) > noise, **options, random_state=rng), 20))
    assert_rate(covered, 0.95)


@pytest.mark.slow
def test_many_steep_weights_are_covered_though_the_classes_are_separable():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        X, weights = rng.normal(size=(100, 20)), rng.normal(0, 3, 20)
        covered.append(covers(fit(X, responses(X @ weights, rng), random_state=rng), weights).mean())
    assert np.mean(covered) > 0.95 - 4 * stats.sem(covered) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d", "n_used", "most"), [(200, 50, 50, 0.66), (200, 50, 0, 0.71), (150, 300, 2, 0.6)])
def test_many_features_predict_better_than_a_coin_or_no_worse_where_there_is_nothing_to_find(n, d, n_used, most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 2000, d))
    evidence = X[:, :n_used].sum(axis=1) * 1.8 / np.sqrt(max(n_used, 1))
    assert expected_loss(fit(X[:n], responses(evidence, rng)[:n]), X[n:], evidence[n:]) < most


def test_a_softmax_learns_its_scales_too():
    rng, weights = np.random.default_rng(0), np.zeros((30, 3))
    weights[0], X = [-12, 0, 12], rng.normal(size=(600, 30))
    model = fit(X, (X @ weights + rng.gumbel(size=(600, 3))).argmax(axis=1))
    draws = model.coef_draws_
    assert abs(draws[..., 2, 0].mean() - 12) < 3 * draws[..., 2, 0].std()
    assert model.prior_.scale[0] > 20 * np.median(model.prior_.scale)


@pytest.mark.parametrize("codes", [(0, 1), (-1, 1)])
@pytest.mark.parametrize("how", ["formula", "by hand", "PolynomialFeatures"])
def test_an_offset_changes_no_interaction_or_square(how, codes):
    rng = np.random.default_rng(0)
    x, c = rng.normal(size=1000), rng.choice(codes, 1000)
    y = responses(x + 0.8 * x * c + 0.4 * x**2, rng)

    def draws(x, seed):
        if how == "formula":
            return fit(pd.DataFrame({"x": x, "c": c}), y, formula="x * c + I(x^2)", random_state=seed).coef_draws_
        X = np.column_stack([x, c, x**2, x * c])
        X = X if how == "by hand" else PolynomialFeatures(include_bias=False).fit_transform(X[:, :2])
        return fit(X, y, random_state=seed).coef_draws_

    plain, shifted = draws(x, 0)[..., 0, 2:4], draws(x + 500, 1)[..., 0, 2:4]
    assert_expectation(plain - shifted, 0)
    assert (np.abs(shifted.mean(axis=(0, 1)) - [0.4, 0.8]) < 3.5 * shifted.std(axis=(0, 1))).all()


def test_weights_that_nearly_cancel_are_found():
    rng = np.random.default_rng(0)
    standard = rng.normal(size=1000)
    X = np.column_stack([standard, standard + rng.normal(0, 0.002, 1000)])
    assert covers(fit(X, responses(X @ [-750, 750], rng)), [-750, 750], 0.999).all()


@pytest.mark.parametrize("how", ["formula", "dummies", "ones"])
def test_an_intercept_for_each_condition_leaves_a_distant_slope_alone(how):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ms": rng.choice(np.linspace(440, 560, 7), 300), "tone": rng.random(300) < 0.5})
    y = responses(0.05 * (table.ms - 500) + table.tone, rng)
    if how == "formula":
        model = fit(table, y, formula="0 + ms + tone")
    else:
        model = fit(table.assign(other=~table.tone if how == "dummies" else 1), y, fit_intercept=False)
    usual = fit(table, y)
    assert abs(model.coef_[0, 0] - usual.coef_[0, 0]) < 0.15 * usual.coef_draws_[..., 0].std()
    assert not model.intercept_.any()


def test_a_category_seen_once_is_no_certainty():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"place": ["rare"] + ["common"] * 4999, "y": np.r_[False, rng.random(4999) < 0.5]})
    assert 0.1 < fit(table, formula="y ~ place").predict_proba(table[:1])[0, 1] < 0.5


def test_rare_categories_need_no_more_steps_than_under_a_prior_in_plain_units():
    rng = np.random.default_rng(0)
    place = np.r_[np.arange(1, 41).repeat(3), np.zeros(3880, int)]
    X = np.column_stack([rng.normal(size=(4000, 5)), np.eye(41)[place, 1:]])
    y = responses(X[:, 0] - 1.2, rng)
    steps = [fit(X, y, prior=prior).sampler_stats_["n_steps"] for prior in (None, priors.Normal(2.5))]
    assert steps[0] <= 5 * max(steps[1], 1)


@pytest.mark.parametrize("shape", [(3000, 60), (200, 1000)])
def test_a_sparse_matrix_learns_the_scales_of_its_dense_twin(shape):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.05, format="csr", random_state=rng)
    y = responses(X[:, :3] @ np.array([6, -6, 3]), rng)
    thin, dense = (fit(rows, y).prior_.scale for rows in (X, X.toarray()))
    assert np.quantile(np.abs(np.log(thin / dense)), 0.95) < 0.15  # as closely as the turns are taken to have settled


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2500, 50), (120, 1000)])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_a_sampled_scale_is_the_same_for_a_sparse_matrix_that_stays_so(shape, has_intercept, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.05, format="lil", random_state=rng)
    X[:, 0] = rng.normal(5, 1, shape[0])
    X, weights = X.tocsr(), rng.integers(1, 4, shape[0])
    y = responses(X @ np.r_[0.5, rng.normal(size=shape[1] - 1)] - 2.5, rng)
    options = {"prior": priors.Ridge(0.3), "fit_intercept": has_intercept}
    monkeypatch.setattr(_scaled, "_MOST_DENSE_ENTRIES", 0)
    thin = fit(X, y, weights, **options)
    monkeypatch.setattr(_scaled, "_MOST_DISPARITY", 0)  # which leaves the axes to a plain SVD
    dense = fit(X.toarray(), y, weights, **options, random_state=1)

    def watched(model):
        some = model.coef_draws_[:, :, 0, :4]
        return np.dstack([some, some**2, model.prior_scale_draws_, model.predict_proba_draws(X[:3])[..., 1]])

    assert_expectation(watched(thin) - watched(dense), 0)


@pytest.mark.parametrize("prior", [None, priors.Horseshoe()])
@pytest.mark.parametrize("control", ["first", "last"])
def test_a_control_that_differs_from_every_treatment_is_not_pooled_with_them(control, prior):
    table = pd.DataFrame({"group": [{"first": "a", "last": "z"}[control], *(f"t{i}" for i in range(19))]})
    model = fit(table, [4] + [25] * 19, n_trials=50, formula="group", prior=prior)
    found = np.quantile(model.predict_proba_draws(table[:1])[..., 1], [0.025, 0.5, 0.975])
    np.testing.assert_allclose(found, stats.beta(4.5, 46.5).ppf([0.025, 0.5, 0.975]), atol=0.03)


def test_which_level_has_no_dummy_changes_no_prediction():
    rng = np.random.default_rng(0)
    dummies = np.eye(8)[np.arange(120) % 8]
    y = responses(dummies @ np.r_[-2, rng.normal(0.5, 0.3, 7)], rng)
    twins = dummies[:, 1:], StandardScaler().fit_transform(-dummies[:, :-1])
    first, last = (fit(X, y, random_state=seed).predict_proba_draws(X[:8]) for seed, X in enumerate(twins))
    assert_expectation(first - last, 0)


@pytest.mark.slow
def test_a_poorly_measured_weight_is_not_taken_to_be_as_small_as_its_neighbours():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        X = rng.normal(size=(400, 12))
        X[:, 1] = 0.95 * X[:, 0] + 0.312 * X[:, 1]
        covered.append(covers(fit(X, responses(1.5 * (X[:, 0] - X[:, 1]), rng), random_state=rng), 1.5)[0])
    assert_rate(covered, 0.95)


@pytest.mark.slow
def test_weights_of_zero_do_not_make_a_steep_observer_steeper():
    rng, errors = np.random.default_rng(0), []
    for _ in range(12):
        X = rng.normal(size=(3000, 60))
        slope = fit(X, responses(8 * X[:, 0], rng), random_state=rng).coef_draws_[..., 0, 0]
        errors.append((slope.mean() - 8) / slope.std())
    assert abs(np.mean(errors)) < 0.5 + 3 / np.sqrt(12)  # the bias that is allowed, and three standard errors


@pytest.mark.parametrize("sampler", ["gibbs", "laplace"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # as both are poor samplers here
def test_every_sampler_averages_over_a_scale_in_doubt(sampler):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 40))
    y = responses(X @ rng.normal(0, 0.3, 40), rng)
    lengths = [np.log(np.square(fit(X, y, sampler=name).coef_draws_).sum(axis=3)).std() for name in ("hmc", sampler)]
    assert lengths[1] == pytest.approx(lengths[0], rel=0.25)  # a fixed scale gives a third


def test_a_product_is_recognised_after_scaling():
    rng = np.random.default_rng(0)
    z, c = rng.normal(size=400), rng.integers(2, size=400)
    y = responses(0.5 * z + 0.3 * c + 0.8 * z * c, rng)
    X = np.column_stack([year := 2010 + 3 * z, c, year * c])
    plain = fit(np.column_stack([z, c, z * c]), y).coef_draws_[..., 0, 2]
    scaled = fit(StandardScaler().fit_transform(X), y, random_state=1).coef_draws_[..., 0, 2]
    assert_expectation(3 * scaled / X[:, 2].std() - plain, 0)


@pytest.mark.slow
def test_more_features_than_rows_fit_with_groups():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 150))).add_prefix("x").assign(who=np.arange(100) % 10)
    model = fit(table, responses(3 * table.x0, rng), varying=[priors.Varying("who")])
    assert np.abs(model.coef_).argmax() == 0


ROWS = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": ROWS.integers(0, 60, 400),
        "z": ROWS.normal(size=400).astype(np.float32).astype(float),
        "c": ROWS.integers(0, 2, 400),
        "g": np.arange(400) % 10,
    }
)
EFFECTS = ROWS.normal(0, [1, 0.02], (10, 2))[TABLE.g]
Y = responses(EFFECTS[:, 0] + (0.05 + EFFECTS[:, 1]) * (TABLE.x - 30) + TABLE.z * TABLE.c, ROWS).to_numpy()
# Each model, with the columns whose shift leaves it the same model.
MODELS = {
    "plain": ({}, "xzc"),
    "three classes": ({}, "xzc"),
    "probit with lapses": ({"link": "probit", "lapse": "fit"}, "xzc"),
    "no intercept": ({"fit_intercept": False}, ""),
    "ridge": ({"prior": priors.Ridge()}, "xzc"),
    "horseshoe": ({"prior": priors.Horseshoe()}, "xzc"),
    "varying": ({"varying": [priors.Varying("g", slopes=["x", "z"])]}, "xzc"),
    "uncorrelated": ({"varying": [priors.Varying("g", slopes=["z"], correlated=False)]}, "xc"),
    "interactions": ({"formula": "x * z * c"}, "xzc"),
    "powers": ({"formula": "x + I(x**2) + I(x^3) + z * c", "prior": priors.Ridge()}, "xzc"),
    "a slope without its factor": ({"formula": "x + z:c"}, "x"),
    "conditions' intercepts": ({"formula": "0 + C(g) + x + C(g):z"}, "xz"),
    "groups": ({"formula": "x + z * c + (x | g)"}, "xzc"),
    "groups' interactions": ({"formula": "x + z * c + (z * c | g)"}, "xzc"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(data=st.data())
def test_units_offsets_order_and_dtype_change_no_prediction(name, data):
    options, may_shift = MODELS[name]
    y = Y + (Y & (TABLE.z > 0)).to_numpy().astype(int) if name == "three classes" else Y
    columns = list("xzcg" if {"formula", "varying"} & options.keys() else "xzc")
    changed = TABLE[data.draw(st.permutations(columns))]
    for column in "xzc":
        if column != "z" and data.draw(st.booleans()):
            changed = changed.astype({column: data.draw(st.sampled_from(["uint8", "int16", "float32", "Int64"]))})
        else:
            shift = data.draw(st.sampled_from([0, -3, 500])) if column in may_shift else 0
            changed = changed.assign(
                **{column: (changed[column] + shift) * data.draw(st.sampled_from([1e-6, -1, 1e4]))}
            )
    order = np.random.default_rng(data.draw(st.integers(0, 99))).permutation(len(y))

    expected = fit(TABLE[columns], y, **options).predict_proba_draws(TABLE[columns][:6])
    found = fit(changed.iloc[order], y[order], **options, random_state=1).predict_proba_draws(changed[:6])
    assert_expectation(found - expected, 0)


def test_a_term_without_its_parts_keeps_its_meaning():
    """Shifting z changes x + z:c and (z || g), and the fit is then of the model that was asked for."""
    table = TABLE.assign(z=TABLE.z + 2)
    for formula, columns in {"x + z:c": ["x", "zc"], "x + z + I(z**3)": ["x", "z", "cube"]}.items():
        model = fit(table, Y, formula=formula)
        X = table.assign(zc=table.z * table.c, cube=table.z**3)[columns].to_numpy(float)
        eta = model.coef_draws_[:, :, 0] @ X.T + model.intercept_draws_
        np.testing.assert_allclose(model.predict_proba(table)[:, 1], special.expit(eta).mean(axis=(0, 1)))
        weak = fit(X, Y, prior=priors.Normal(10, autoscale=True)).summary()
        assert (np.abs(model.summary()["mean"].to_numpy() - weak["mean"]) < weak["sd"]).all()
    apart = fit(table, Y, formula="x + z + (z || g)")
    np.testing.assert_array_equal(apart.varying_correlation_draws_["g"][0, 0], np.eye(2))
    effects = apart.varying_draws_["g"] / apart.varying_sd_draws_["g"][:, :, None]
    assert abs(np.mean(effects[..., 0] * effects[..., 1])) < 0.3  # about the means it would be near −0.9


def test_a_given_scale_is_in_the_features_own_units():
    for prior in (priors.Ridge(1e-3), priors.Horseshoe(slab_scale=1e-3)):
        assert np.abs(fit(TABLE[["z", "c"]] / 100, Y, prior=prior).coef_).max() < 1e-3
    model = fit(TABLE[["z", "g"]].assign(z=TABLE.z / 100), Y, varying=[priors.Varying("g", slopes=["z"], scale=1)])
    assert_expectation(model.varying_sd_draws_["g"][..., 1], np.sqrt(2 / np.pi))  # the half-normal's own mean


@pytest.mark.parametrize("slope", [10, 100, 1000])
def test_a_few_far_trials_do_not_flatten_the_slope_that_many_near_ones_show(slope):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(-3, 3, 200) / slope, rng.uniform(-100, 100, 50))
    y = slope * x > rng.logistic(size=x.size)
    draws = BayesianLogisticClassifier(random_state=0).fit(x[:, None], y).coef_draws_
    unshrunk = LogisticRegression(C=1e12, tol=1e-10, solver="newton-cholesky").fit(slope * x[:200, None], y[:200])
    assert abs(draws.mean() - slope * unshrunk.coef_.item()) < draws.std() / 2
