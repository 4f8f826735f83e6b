"""Lapses, smooth templates, the Laplace approximation, model checks, and real observers."""

import numpy as np
import pytest
from monte_carlo import assert_expectation, assert_rate, grid
from problems.workloads import ideal_observer, image, image_template, two_feature
from scipy import optimize, special, stats
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from cuewise import BayesianLogisticClassifier, priors

WEAK = priors.Normal(autoscale=True)


def fit(X, y, sample_weight=None, **options):
    return BayesianLogisticClassifier(**{"random_state": 0} | options).fit(X, y, sample_weight)


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.slow
def test_a_five_percent_lapse_rate_is_recovered_with_nominal_coverage():
    rng, levels = np.random.default_rng(0), np.linspace(-4, 4, 9)
    X, y, means, covered = np.tile(levels, 2)[:, None], np.repeat([1, 0], 9), [], []
    for _ in range(300):
        yes = rng.binomial(300, 0.025 + 0.95 * special.expit(2 * levels))
        model = fit(X, y, np.r_[yes, 300 - yes], lapse="fit", random_state=rng)
        low, high = np.quantile(model.lapse_draws_, [0.05, 0.95])
        means.append(model.lapse_)
        covered.append(low < 0.05 < high)
    assert_rate(covered, 0.9)
    assert abs(np.mean(means) - 0.05) < np.std(means) / 4  # a posterior mean's bias is small beside its error


@pytest.mark.slow
def test_smooth_needs_a_fifth_of_the_trials():
    (X, y, scale), truth = image(), image_template()
    plain = fit(X, y, prior=priors.Normal(scale), fit_intercept=False)
    smooth = fit(X[:1000], y[:1000], prior=priors.Smooth((16, 16)), fit_intercept=False)
    assert cosine(smooth.coef_[0], truth) >= cosine(plain.coef_[0], truth)
    assert smooth.prior.length is None


def test_smooth_chooses_the_scale_that_quadrature_would():
    X, y, _ = two_feature()
    w = grid((-0.1, 0.2), (-2.3, -0.9), n=101)
    log_likelihood = special.log_expit(w @ (X * (2 * y - 1)[:, None]).T).sum(axis=1)

    def loss(scale):
        law = stats.multivariate_normal(cov=scale**2 * np.exp(-0.5 * (1 - np.eye(2))))
        return -special.logsumexp(log_likelihood + law.logpdf(w)) - np.log(scale)

    chosen = fit(X, y, prior=priors.Smooth(2, length=1.0), fit_intercept=False).prior_.scale
    assert chosen == pytest.approx(optimize.minimize_scalar(loss, bounds=(0.1, 10)).x, rel=0.05)


def test_laplace_is_the_gaussian_at_the_mode():
    X, y, _ = two_feature()
    model = fit(X, y, prior=priors.Normal(3), fit_intercept=False, sampler="laplace")
    signed = X * (2 * y - 1)[:, None]
    mode = optimize.minimize(lambda w: w @ w / 18 - special.log_expit(signed @ w).sum(), [0, 0], tol=1e-10).x
    variance = np.diag(np.linalg.inv(X.T @ (X * stats.logistic.pdf(X @ mode)[:, None]) + np.eye(2) / 9))
    assert_expectation(model.coef_draws_[:, :, 0], mode)
    assert_expectation((model.coef_draws_[:, :, 0] - mode) ** 2, variance)
    assert model.converged_


def test_laplace_warns_when_it_is_poor():
    X, y, scale = ideal_observer()
    with pytest.warns(ConvergenceWarning, match="Laplace approximation is poor"):
        fit(X, y, prior=priors.Normal(scale), sampler="laplace")


def test_loo_agrees_with_leaving_each_trial_out_by_quadrature():
    X, y, _ = two_feature()
    X, y, counts, w = X[::12], y[::12], 1 + np.arange(50) % 2, grid((-1, 1), (-6, 1), n=201)
    log_p = special.log_expit(w @ (X * (2 * y - 1)[:, None]).T)
    log_density = log_p @ counts + stats.norm.logpdf(w, 0, 2).sum(axis=1)
    exact = special.logsumexp(log_density) - special.logsumexp(log_density[:, None] - log_p, axis=0)

    model = fit(X, y, counts, prior=priors.Normal(2), fit_intercept=False, n_draws=5000)
    assert_expectation(model.log_likelihood(X, y), special.softmax(log_density) @ log_p)
    result = model.loo(X, y, counts)
    se = np.exp(exact - model.log_likelihood(X, y)).std(axis=(0, 1)) / np.sqrt(model.summary().ess_tail.min())
    assert (np.abs(result.pointwise.elpd - exact) < 4.5 * se).all()
    trials = np.repeat(result.pointwise.elpd, counts)
    assert (result.elpd, result.se) == pytest.approx((trials.sum(), np.std(trials) * np.sqrt(len(trials))))
    with pytest.raises(ValueError, match="given to fit"):
        model.loo(X, y)


def test_simulated_responses_follow_the_tempered_probabilities():
    X, y, _ = two_feature()
    model = fit(X, np.where(y, "B", "A"))
    p = special.expit((model.coef_draws_[:, :, 0] @ X[:5].T + model.intercept_draws_) / 3)
    np.testing.assert_allclose(model.predict_proba_draws(X[:5], temperature=3)[..., 1], p)
    assert_expectation((model.predict_draws(X[:5], temperature=3, random_state=0) == "B") - p, 0)


def assert_within_a_quarter_se(table, expected):
    for term, (value, se) in expected.items():
        assert abs(table.loc[term, "mean"] - value) < se / 4, term
        assert table.loc[term, "sd"] == pytest.approx(se, rel=0.1), term


@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
@pytest.mark.slow
def test_pulses(data, sampler):
    trials, pulses = data("pulses").query("subject == 'S1'"), [f"llr{i}" for i in range(1, 6)]
    table = fit(trials[pulses].fillna(0), trials.response, sampler=sampler, n_draws=5000).summary()
    values, errors = [0.093, 3.474, 2.263, 1.961, 1.558, 2.165], [0.058, 0.142, 0.150, 0.198, 0.271, 0.438]
    assert_within_a_quarter_se(table, dict(zip(table.index, zip(values, errors, strict=True), strict=True)))


@pytest.mark.slow
def test_pulses_published_log_likelihood(data):
    trials = data("pulses")
    evidence, longer = trials.filter(like="llr").mean(axis=1), trials.timing == "longer"
    X = np.column_stack([evidence, longer, evidence * longer])
    model = fit(X, trials.response)
    eta = X @ model.coef_[0] + model.intercept_
    assert special.log_expit(eta * (2 * trials.response - 1)).sum() == pytest.approx(-4747.5, abs=0.1)


@pytest.mark.slow
def test_gabor(data):
    trials = data("gabor")
    X = trials[["signal", *(f"n{i}" for i in range(1, 33))]]
    table = fit(X, trials.yes, prior=WEAK, n_draws=10_000).summary()
    noise = [-0.912, -0.739, -1.190, -1.054, -1.265, -1.443, -0.915]
    assert_within_a_quarter_se(table, {f"n{i}": (value, 0.22) for i, value in enumerate(noise, 9)})
    eta = table.loc["intercept", "mean"] + X @ table["mean"].iloc[1:]
    assert -2 * special.log_expit(eta * (2 * trials.yes - 1)).sum() == pytest.approx(4213.03, abs=0.25)
    probit = fit(X, trials.yes, prior=WEAK, link="probit", n_draws=10_000).summary()
    for summary, values in ((table, [-0.680, 1.659]), (probit, [-0.404, 1.010])):
        assert (np.abs(summary["mean"].iloc[:2] - values) < summary["sd"].iloc[:2] / 4).all()


@pytest.mark.slow
def test_gabor_with_a_smooth_template_beside_the_signal(data):
    trials, noise = data("gabor"), [f"n{i}" for i in range(1, 33)]
    X = trials[["signal", *noise]]
    smooth, plain = fit(X, trials.yes, prior=priors.Smooth(32, columns=noise)), fit(X, trials.yes)
    assert smooth.coef_[0, 0] == pytest.approx(1.659, abs=0.05)
    assert smooth.loo(X, trials.yes).elpd > plain.loo(X, trials.yes).elpd


@pytest.mark.parametrize("options", [{"sampler": "gibbs", "prior": WEAK}, {"n_warmup": 0, "prior": priors.Normal(100)}])
def test_fresh_prior_draws_do_not_hide_stuck_chains_in_wide_data(options):
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match="not converged"):
        fit(rng.normal(size=(30, 1000)), np.arange(30) % 2, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_t_prior_finds_the_mode_with_the_mass(seed):
    w = np.linspace(-1, 6, 70_001)
    posterior = special.softmax(95 * special.log_expit(w) + 5 * special.log_expit(-w) + stats.t.logpdf(w, 4, 0, 0.01))
    model = fit([[1.0], [1.0]], [1, 0], [95, 5], prior=priors.StudentT(0.01), fit_intercept=False, random_state=seed)
    assert_expectation(model.coef_draws_, posterior @ w)


@pytest.mark.parametrize("sampler", ["hmc", "laplace"])
def test_two_modes_that_both_matter_warn(sampler):
    with pytest.warns(ConvergenceWarning, match="second mode"):
        fit([[1.0], [1.0]], [1, 0], [79, 21], prior=priors.StudentT(0.01), fit_intercept=False, sampler=sampler)


def test_smooth_averages_over_its_scale_as_quadrature_does():
    """With 30 trials the scale is so uncertain that holding it at its mode changes the intervals."""
    rng, w = np.random.default_rng(0), grid((-2, 2), (-2, 2), n=161)
    X, y = rng.normal(size=(30, 2)), rng.random(30) < 0.5
    log_likelihood = special.log_expit(w @ (X * (2 * y - 1)[:, None]).T).sum(axis=1)
    correlation, scales = np.exp(-0.5 * (1 - np.eye(2))), np.linspace(0.02, 70, 3500)  # flat, as far as its bound
    distances = np.vecdot(w, np.linalg.solve(correlation, w.T).T)
    prior = sum(np.exp(-distances / (2 * scale**2)) / scale**2 for scale in scales)
    exact_sd = np.sqrt(np.cov(w.T, aweights=np.exp(log_likelihood) * prior).diagonal())

    model = fit(X, y, prior=priors.Smooth(2, length=1.0), fit_intercept=False, n_draws=5000)
    at_mode = fit(X, y, prior=model.prior_, fit_intercept=False, n_draws=5000)
    averaged, held = (np.abs(one.summary()["sd"] / exact_sd - 1).max() for one in (model, at_mode))
    assert averaged < 0.06 < held  # eight scales stand for the posterior, so it is not exact


def test_smooth_learns_the_scale_of_a_steep_covariate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 9))
    y = X @ np.r_[20, np.full(8, 0.3)] + rng.logistic(size=2000) > 0
    low, high = (
        fit(X, y, prior=priors.Smooth(8, columns=slice(1, None))).summary(confidence=0.999).loc["x0", ["low", "high"]]
    )
    assert low < 20 < high


def test_a_faint_template_keeps_wide_intervals():
    rng, truth = np.random.default_rng(0), 0.03 * np.exp(-0.5 * ((np.arange(32) - 12) / 3) ** 2)
    X = rng.normal(size=(300, 32))
    table = fit(X, rng.random(300) < special.expit(X @ truth), prior=priors.Smooth(32)).summary()
    # Even if all 32 weights were known to be equal, the data would leave this standard error.
    assert table.loc["x12", "sd"] > 2 / np.sqrt(300 * 32) / 2


@pytest.mark.slow
def test_a_separable_softmax_with_rarely_used_features_mixes_well():
    """A pixel that only a few images use has a wall on one side of its weight, and the wide prior on the other."""
    X, y = load_digits(return_X_y=True)
    some = np.isin(y, [2, 3, 5, 8])
    model = BayesianLogisticClassifier(random_state=0).fit(X[some], y[some])
    assert model.converged_
    assert model.summary()[["ess_bulk", "ess_tail"]].min(axis=None) > 800
