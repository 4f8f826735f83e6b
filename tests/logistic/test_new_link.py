"""A link is one object. This one is asymmetric, and has no kernel."""

import pickle

import numpy as np
import pytest
from monte_carlo import assert_matches_weighted, grid
from scipy import stats

from cuewise import BayesianLogisticClassifier, priors
from cuewise.logistic._model.links import LINKS, Link


class ComplementaryLogLog(Link):
    name, adjective = "cloglog", "complementary log-log"

    def log_probabilities(self, eta):
        rate = np.exp(np.clip(eta, -700, 700))
        return np.concatenate([-rate, np.log(-np.expm1(-rate))], axis=-1)

    def slopes(self, eta):
        return (np.exp(eta - np.exp(np.minimum(eta, 700))) * [-1, 1])[:, :, None]


@pytest.mark.parametrize("lapse", [0, "fit"])
@pytest.mark.slow
def test_a_complementary_log_log_fit_matches_quadrature(lapse, monkeypatch):
    monkeypatch.setitem(LINKS, "cloglog", ComplementaryLogLog())
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1))
    y = rng.random(60) < stats.gumbel_l.cdf(1.5 * X[:, 0])
    model = BayesianLogisticClassifier(
        priors.Normal(2), fit_intercept=False, link="cloglog", lapse=lapse, random_state=0
    )
    model = pickle.loads(pickle.dumps(model.fit(X, y)))

    def probability(slope, rate):
        return rate / 2 + (1 - rate) * stats.gumbel_l.cdf(slope * X[:, 0])

    points = grid((-3, 12), (0.0005, 0.9995), n=500) if lapse else grid((-3, 8), n=2001)
    rates = points[:, 1:] if lapse else np.zeros((len(points), 1))
    log_density = stats.bernoulli.logpmf(y, probability(points[:, :1], rates)).sum(axis=1)
    log_density += stats.norm.logpdf(points[:, 0], 0, 2) + stats.beta.logpdf(rates[:, 0], 1, 10)
    draws = np.dstack([model.coef_draws_[..., 0], model.lapse_draws_])
    assert_matches_weighted(draws[..., : points.shape[1]], points, log_density)

    p = probability(draws[..., :1], draws[..., 1:])
    proba, sd = model.predict_proba(X, return_std=True)
    np.testing.assert_allclose([proba[:, 1], sd[:, 1]], [p.mean(axis=(0, 1)), p.std(axis=(0, 1))], atol=1e-12)
    assert model.converged_
    assert 0 < model.loo(X, y).p_loo < 4
