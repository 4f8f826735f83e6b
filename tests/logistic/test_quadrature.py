"""Predictions that skip the draws."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from cuewise import BayesianLogisticClassifier


def design(name, n, rng):
    X = rng.normal(size=(n, 30 if name == "many" else 4))
    eta = X.sum(axis=1) * {"many": 0.35, "steep": 2.5}.get(name, 0.5) - 4.5 * (name == "rare events")
    if name == "a rare category":
        X[:, 0] = rng.random(n) < 0.003
    if name == "offsets":
        X = (X + X[:, :1]) * [1e-4, 1, 50, 1e5] + [0, 1e4, -300, 1e9]
    return X, eta > rng.logistic(size=n)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["few", "many", "steep", "rare events", "a rare category", "offsets"])
def test_every_row_is_within_a_fifth_of_the_monte_carlo_error(name):
    rng = np.random.default_rng(0)
    X, y = design(name, 4000, rng)
    model = BayesianLogisticClassifier(random_state=0).fit(X, y)
    # Rows between the usual values, and far beyond them.
    new = X.mean(axis=0) + (rng.permuted(X, axis=0) - X.mean(axis=0)) * rng.choice([0.2, 1, 3], X.shape)
    draws = model.predict_proba_draws(new).reshape(4000, -1, 2)
    errors = np.abs(model.predict_proba(new) - draws.mean(axis=0))
    assert (errors <= draws.std(axis=0) / np.sqrt(4000) / 5 + 1e-13).all()
    assert (errors > 1e-11).mean() > 0.02  # so quadrature was used


def test_a_row_s_prediction_depends_on_no_other_row_and_survives_storage():
    X, y = design("many", 3000, np.random.default_rng(0))
    model = BayesianLogisticClassifier(random_state=0).fit(X, y)
    X[::7] *= 10
    together = model.predict_proba(X)
    np.testing.assert_allclose([model.predict_proba(row[None])[0] for row in X[:30]], together[:30], rtol=1e-10)
    np.testing.assert_allclose(model.predict_proba(X, return_std=True)[0], together, rtol=1e-10)
    np.testing.assert_allclose(model.predict_proba(sparse.csr_array(X)), together, rtol=1e-10)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), together)
