"""The samplers against quadrature, importance sampling, another library's long runs, and their own calibration."""

import json
from pathlib import Path

import numpy as np
import pytest
from monte_carlo import assert_expectation, assert_matches_weighted, assert_rate, grid
from problems.workloads import WORKLOADS
from scipy import special, stats

from cuewise import BayesianLogisticClassifier, priors

REFERENCE = json.loads(Path(__file__).with_name("reference-posteriors.json").read_text())["workloads"]
BOTH = pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("instruction_set")]


def fit(X, y, sample_weight=None, **options):
    defaults = {"fit_intercept": False, "n_draws": 10_000, "random_state": 0}
    return BayesianLogisticClassifier(**defaults | options).fit(X, y, sample_weight)


def simulate(n, weights, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(weights))) + 0.5 * rng.normal(size=(n, 1))
    return X, rng.random(n) < special.expit(X @ weights)


def margins(points, X, y):
    return points @ (X * np.where(y, 1, -1)[:, None]).T


@BOTH
@pytest.mark.parametrize(("slope", "mean", "scale"), [(1, 0, 2), (100, 0, 3), (1, 2.5, 0.7), (-1, 4, 2)])
def test_one_dimension(sampler, slope, mean, scale):
    X, y = simulate(15, [slope])
    w = grid((-15, 20), n=5001)
    log_density = special.log_expit(margins(w, X, y)).sum(axis=1) + stats.norm.logpdf(w[:, 0], mean, scale)
    model = fit(X, y, prior=priors.Normal(scale, mean=mean), sampler=sampler)
    assert_matches_weighted(model.coef_draws_[:, :, 0], w, log_density)


@BOTH
def test_two_dimensions_with_a_full_covariance_and_counts(sampler):
    (X, y), counts = simulate(20, [1, -2]), np.arange(20) % 4
    mean, covariance, w = [0.5, -0.5], [[4, 1.5], [1.5, 2]], grid((-6, 8), (-8, 6))
    log_density = special.log_expit(margins(w, X, y)) @ counts + stats.multivariate_normal(mean, covariance).logpdf(w)
    model = fit(X, y, counts, prior=priors.Normal(mean=mean, covariance=covariance), sampler=sampler)
    assert_matches_weighted(model.coef_draws_[:, :, 0], w, log_density)


@BOTH
def test_an_autoscaled_prior_is_per_sd_with_the_intercept_at_the_mean(sampler):
    x, y = simulate(25, [1.5])
    X, points = 40 + 7 * x, grid((-5, 5), (-4, 12))
    design = np.column_stack([np.ones(25), (X - X.mean()) / X.std()])
    log_density = special.log_expit(margins(points, design, y)).sum(1) + stats.norm.logpdf(points, 0, [5, 2.5]).sum(1)
    model = fit(X, y, prior=priors.Normal(autoscale=True), fit_intercept=True, sampler=sampler)
    draws = np.dstack(
        [model.intercept_draws_ + model.coef_draws_[..., 0] * X.mean(), model.coef_draws_[..., 0] * X.std()]
    )
    assert_matches_weighted(draws, points, log_density)


@pytest.mark.parametrize(
    ("options", "log_p"),
    [
        ({"link": "probit"}, lambda m, y: special.log_ndtr(m)),
        ({"lapse": 0.1}, lambda m, y: np.log(0.05 + 0.9 * special.expit(m))),
        ({"guess": 0.25}, lambda m, y: np.log(0.25 * y + 0.75 * special.expit(m))),
    ],
    ids=["probit", "lapse", "guess"],
)
def test_links(options, log_p):
    (X, y), w = simulate(40, [1, -1]), grid((-8, 9), (-9, 8))
    log_density = log_p(margins(w, X, y), y).sum(axis=1) + stats.norm.logpdf(w, 0, [1.5, 1]).sum(axis=1)
    assert_matches_weighted(fit(X, y, prior=priors.Normal([1.5, 1]), **options).coef_draws_[:, :, 0], w, log_density)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (priors.StudentT(0.5, df=3, mean=0.2), lambda w: stats.t.logpdf(w, 3, 0.2, 0.5).sum(axis=1)),
        (priors.Smooth(2, scale=2, length=1), stats.multivariate_normal(cov=4 * np.exp(-0.5 * (1 - np.eye(2)))).logpdf),
    ],
    ids=["StudentT", "Smooth"],
)
def test_priors(prior, law):
    (X, y), w = simulate(40, [2, 0]), grid((-4, 10), (-6, 6))
    log_density = special.log_expit(margins(w, X, y)).sum(axis=1) + law(w)
    assert_matches_weighted(fit(X, y, prior=prior).coef_draws_[:, :, 0], w, log_density)


def test_a_fitted_lapse_rate():
    (X, y), points = simulate(80, [3]), grid((-3, 14), (0.0005, 0.9995), n=1000)
    lapse = points[:, 1:]
    log_density = np.log(lapse / 2 + (1 - lapse) * special.expit(margins(points[:, :1], X, y))).sum(axis=1)
    log_density += stats.norm.logpdf(points[:, 0], 0, 2.5) + stats.beta.logpdf(lapse[:, 0], 1, 10)
    model = fit(X, y, prior=priors.Normal(), lapse="fit")
    assert_matches_weighted(np.dstack([model.coef_draws_[..., 0], model.lapse_draws_]), points, log_density)


@pytest.mark.parametrize("prior", [priors.Normal(1.5), priors.StudentT(1.5, df=5)], ids=["Normal", "StudentT"])
def test_softmax(prior):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    y = (np.outer(x, [1, 0, -1]) + rng.gumbel(size=(20, 3))).argmax(axis=1)
    w = 1.5 * (rng.standard_t(5, (200_000, 3)) if isinstance(prior, priors.StudentT) else rng.normal(size=(200_000, 3)))
    log_likelihood = sum(special.log_softmax(w * xi, axis=1)[:, yi] for xi, yi in zip(x, y, strict=True))
    draws = fit(x[:, None], y, prior=prior).coef_draws_[..., 0]
    assert_matches_weighted(draws, w - w.mean(axis=1, keepdims=True), log_likelihood, points_are_random=True)


@BOTH
def test_more_features_than_rows(sampler):
    rng = np.random.default_rng(0)
    X, y, scale = rng.normal(size=(4, 7)), np.array([0, 1, 1, 0]), np.linspace(0.5, 1.5, 7)
    X[3] = X[2]  # and the rows span fewer directions than there are rows
    w = 0.3 + scale * rng.normal(size=(400_000, 7))
    draws = fit(X, y, prior=priors.Normal(scale, mean=0.3), sampler=sampler).coef_draws_[:, :, 0]
    assert_matches_weighted(draws, w, special.log_expit(margins(w, X, y)).sum(axis=1), points_are_random=True)


@pytest.mark.parametrize(
    ("sampler", "name"), [*(("hmc", name) for name in REFERENCE), ("gibbs", "two_feature"), ("gibbs", "subject")]
)
def test_reference_posteriors(sampler, name):
    (X, y, scale), reference = WORKLOADS[name](), {key: np.array(value) for key, value in REFERENCE[name].items()}
    # Squares are skewed, so a shorter run that happens to be narrow also understates its own standard error.
    draws = fit(X, y, prior=priors.Normal(scale), sampler=sampler, n_draws=20_000).coef_draws_[:, :, 0]
    ess = reference["min_ess_bulk"] / 2  # squares and tails mix more slowly than the bulk
    assert_expectation(draws, reference["mean"], reference["mcse_mean"])
    assert_expectation(((draws - reference["mean"]) / reference["sd"]) ** 2, 1, np.sqrt(2 / ess))
    for key, level in {"q05": 0.05, "q50": 0.5, "q95": 0.95}.items():
        assert_expectation(draws < reference[key], level, np.sqrt(level * (1 - level) / ess))


@BOTH
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # few draws are kept on purpose
def test_simulation_based_calibration(sampler):
    """A truth drawn from the prior has a uniform rank among posterior draws (Talts et al., 2018)."""
    rng, ranks = np.random.default_rng(0), []
    while len(ranks) < 300:
        truth = rng.normal(0.5, 1.5, 3)
        X, y = simulate(25, truth, rng)
        if y.any() and not y.all():  # selecting on the data leaves the ranks uniform
            options = {"sampler": sampler, "n_draws": 6, "thin": 40, "random_state": rng}
            w = np.vstack([truth, fit(X, y, prior=priors.Normal(1.5, mean=0.5), **options).coef_draws_.reshape(-1, 3)])
            values = np.column_stack([w, special.log_expit(margins(w, X, y)).sum(axis=1)])
            ranks.append((values[1:] < values[0]).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 5, minlength=5)).pvalue > 1e-4
        assert_rate((column < 2) | (column > 22), 4 / 25)
