"""A thin sparse X has the posterior of its dense copy, and is never made dense."""

import numpy as np
import pytest
from monte_carlo import assert_expectation
from scipy import sparse, special

from cuewise import BayesianLogisticClassifier, priors
from cuewise._core.threads import Workers
from cuewise.logistic._coordinates.sparse_rows import SparseCoordinates
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import unique_rows_of
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression
from cuewise.priors._prior import Terms


def thin(n, d, n_classes=2, fill=0.04):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((n, d)) < fill, rng.normal(1, 1, (n, d)), 0)
    return X, np.argmax(X @ rng.normal(0, 0.6, (d, n_classes)) + rng.gumbel(size=(n, n_classes)), axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_sparse_kernel_equals_its_twin(n_classes, instruction_set):
    (X, y), likelihood, rng = thin(3001, 41, n_classes), Likelihood(n_classes), np.random.default_rng(1)
    weights, compressed = rng.uniform(0.2, 3, len(y)), sparse.csr_array(X)
    features = Features(compressed, unique_rows_of(compressed, y, weights), Workers(1))
    prior = priors.Normal(1.5)._standardise(Terms(features.spread))
    coordinates = SparseCoordinates(features, prior, None, likelihood.n_outputs, Workers(1))
    target = Regression(coordinates, likelihood, Workers(1))
    theta = 3 * rng.normal(size=(target.size, 4))

    def naive(lane):
        v = lane.reshape(likelihood.n_outputs, -1) @ coordinates.prior_rows.T
        eta = 1.5 * X @ v.T
        log_p = special.log_softmax(eta, axis=1) if n_classes > 2 else special.log_expit(eta * [-1, 1])
        return (v**2).sum() / 2 - weights @ log_p[np.arange(len(y)), y]

    double, single, (estimate, slack) = np.empty_like(theta), np.empty_like(theta), np.empty((2, 4))
    energy = target.energy(theta, double)
    np.testing.assert_allclose(energy, [naive(lane) for lane in theta.T], rtol=1e-13)
    steps = 1e-4 * np.eye(len(theta))
    differences = [(naive(theta[:, 0] + step) - naive(theta[:, 0] - step)) / 2e-4 for step in steps]
    np.testing.assert_allclose(double[:, 0], differences, atol=1e-6)
    target.density.gradient(theta, single)
    np.testing.assert_allclose(single, double, atol=1e-3, rtol=1e-4)
    for close in (False, True) if n_classes == 2 else ():
        target.density.estimate(theta, close, estimate, slack)
        assert (np.abs(estimate - energy) <= slack + 1e-13 * energy).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((7000, 30), {}),
        ((7000, 30), {"prior": priors.StudentT(0.5), "link": "probit"}),
        ((7000, 30), {"prior": priors.Normal(1.0, mean=0.3), "fit_intercept": False}),
        ((7000, 30, 3), {"n_jobs": 2}),
        ((80, 1500), {"prior": priors.Normal(0.3, mean=0.02)}),
    ],
)
def test_the_posterior_is_that_of_the_dense_copy(shape, options, monkeypatch):
    X, y = thin(*shape)
    dense = BayesianLogisticClassifier(random_state=1, **options).fit(X, y)
    to_array = sparse.csr_array.toarray

    def refuse(matrix, *arguments, **keywords):
        assert np.prod(matrix.shape) < X.size / 2, "X was made dense"
        return to_array(matrix, *arguments, **keywords)

    monkeypatch.setattr(sparse.csr_array, "toarray", refuse)
    kept = BayesianLogisticClassifier(random_state=2, **options).fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(kept.predict_proba(sparse.csr_array(X)), kept.predict_proba(X), atol=1e-12)
    rows = X[X.any(axis=1)][:5]
    ours, theirs = (
        np.dstack(
            [model.coef_draws_[:, :, 0, :5], model.coef_draws_[:, :, 0] @ rows.T + model.intercept_draws_[..., :1]]
        )
        for model in (kept, dense)
    )
    assert_expectation(ours - theirs, 0)
    centre = theirs.mean(axis=(0, 1))
    assert_expectation((ours - centre) ** 2 - (theirs - centre) ** 2, 0)
