"""The tuned kernels against naive twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from cuewise import priors
from cuewise._core import seeding
from cuewise._core.threads import Workers
from cuewise._ext import gibbs, hmc, variates
from cuewise._ext.metric import DenseMetric
from cuewise._sampling.mode import find_mode
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import unique_rows_of
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression
from cuewise.logistic._prediction.predictive import Predictive
from cuewise.priors._prior import Terms

LIKELIHOODS = [
    Likelihood(2),
    Likelihood(2, "probit"),
    Likelihood(4),
    Likelihood(2, lapse=0.07),
    Likelihood(2, "probit", guess=0.25),
    Likelihood(2, "probit", lapse_prior=(1.5, 9.0)),
    Likelihood(2, lapse_prior=(1.0, 10.0), guess=0.5),
    Likelihood(3, lapse_prior=(1.0, 10.0)),
    Likelihood(2, guess=0.25),
]
PRIORS = [
    priors.Normal(1.5, mean=0.2),
    priors.StudentT(0.7, df=3),
    priors.Smooth(3, scale=0.8, length=1.0, columns=[0, 1, 2], others=priors.StudentT()),
]


class Problem:
    def __init__(self, likelihood, prior, n=300, d=5, weighted=False):
        rng = np.random.default_rng(0)
        self.likelihood, self.X, self.y = (
            likelihood,
            rng.normal(size=(n, d)),
            rng.integers(likelihood.n_classes, size=n),
        )
        self.weights = rng.uniform(0.2, 3, n) if weighted else np.ones(n)
        features = Features(self.X, unique_rows_of(self.X, self.y, self.weights), Workers(1))
        self.prior = prior._standardise(Terms(features.spread))
        coordinates = Coordinates(features, self.prior, None, likelihood.n_outputs, Workers(1))
        self.target = Regression(coordinates, likelihood, Workers(1))
        self.theta = rng.normal(size=(self.target.size, 4))

    def naive_energy(self, theta):
        model, (mean, factor, inverse_df) = self.likelihood, self.prior
        v = theta[: len(theta) - model.fits_lapse].reshape(model.n_outputs, -1) @ self.target.coordinates.prior_rows.T
        eta = self.X @ (mean + (v * factor if factor.ndim == 1 else v @ factor.T)).T
        if model.n_classes > 2:
            log_p = special.log_softmax(eta, axis=1)
        else:
            log_p = (stats.logistic if model.link == "logit" else stats.norm).logcdf(eta * [-1, 1])
        lapse = special.expit(theta[-1]) if model.fits_lapse else model.lapse
        if model.guess:
            attentive = model.guess * np.array([0, 1]) + (1 - model.guess) * np.exp(log_p)
            log_p = np.log(lapse * np.array([1 - model.guess, model.guess]) + (1 - lapse) * attentive)
        elif lapse:
            log_p = np.log(lapse / model.n_classes + (1 - lapse) * np.exp(log_p))
        t = stats.t(1 / np.maximum(inverse_df, 1e-3))
        log_prior = np.where(inverse_df > 0, t.logpdf(v) - t.logpdf(0), -(v**2) / 2).sum()
        if model.fits_lapse:
            log_prior += np.dot(model.lapse_prior, [np.log(lapse), np.log1p(-lapse)])
        return -(self.weights @ log_p[np.arange(len(eta)), self.y]) - log_prior

    def gradients(self, theta):
        energy, double, single = np.empty(4), np.empty(theta.shape), np.empty(theta.shape)
        self.target.density.energy(theta, energy, double)
        self.target.density.gradient(theta, single)
        return energy, double, single


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
@pytest.mark.parametrize("weighted", [False, True])
def test_energy_equals_its_twin_and_gradients_equal_finite_differences(likelihood, prior, weighted, instruction_set):
    problem = Problem(likelihood, prior, weighted=weighted)
    theta, target = 3 * problem.theta, problem.target
    energy, double, single = problem.gradients(theta)
    expected = [problem.naive_energy(lane) for lane in theta.T]
    np.testing.assert_allclose(energy, expected, rtol=1e-13)
    np.testing.assert_allclose(target.energy(theta), expected, rtol=1e-13)
    steps = 1e-4 * np.eye(len(theta))[:, :, None]
    differences = np.array([target.energy(theta + step) - target.energy(theta - step) for step in steps]) / 2e-4
    np.testing.assert_allclose(double, differences, atol=1e-6)
    np.testing.assert_allclose(single, double, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("n", "d"), [(2, 1), (15, 2), (17, 3), (256, 4), (257, 17), (9001, 41)])
def test_every_shape_of_tile_block_and_share(n, d, instruction_set):
    problem = Problem(Likelihood(2), priors.Normal(), n, d)
    _, double, single = problem.gradients(problem.theta)
    expected = [problem.naive_energy(lane) for lane in problem.theta.T]
    np.testing.assert_allclose(problem.target.energy(problem.theta), expected, rtol=1e-13)
    root = problem.target.coordinates.prior_rows
    residuals = special.expit(2.5 * problem.X @ root @ problem.theta) - problem.y[:, None]
    naive = root.T @ (2.5 * problem.X.T @ residuals + root @ problem.theta)
    np.testing.assert_allclose(double, naive, atol=1e-11)
    np.testing.assert_allclose(single, naive, atol=1e-4)


@pytest.mark.parametrize("likelihood", LIKELIHOODS[:3], ids=str)
@pytest.mark.parametrize("size", [1e2, 1e4, 1e7])
def test_far_tails(likelihood, size, instruction_set):
    problem = Problem(likelihood, priors.Normal(1e9))
    theta = size * problem.theta
    energy, double, single = problem.gradients(theta)
    np.testing.assert_allclose(energy, [problem.naive_energy(lane) for lane in theta.T], rtol=1e-13)
    np.testing.assert_allclose(single, double, atol=1e-4 * np.abs(double).max())


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
@pytest.mark.parametrize("n_draws", [1, 6, 101])
def test_mean_probabilities_equal_their_twin(likelihood, n_draws, instruction_set):
    rng, shape = np.random.default_rng(0), (1, n_draws, likelihood.n_outputs)
    coef = rng.normal(size=(likelihood.n_outputs, 3)) + 0.1 * rng.normal(size=(*shape, 3))
    lapse = rng.uniform(0, 0.2, shape[:2]) if likelihood.fits_lapse else np.full(shape[:2], likelihood.lapse)
    X, intercept = rng.normal(size=(300, 3)) * np.geomspace(1e-3, 1e4, 300)[:, None], rng.normal(size=shape)
    log_mean, sd = Predictive(likelihood, coef, intercept, lapse).average(X, with_sd=True)

    log_p = likelihood.log_probabilities(np.einsum("rf,dof->rdo", X, coef[0]) + intercept, lapse[0])
    np.testing.assert_allclose(log_mean, special.logsumexp(log_p, axis=1) - np.log(n_draws), rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(sd, np.exp(log_p).std(axis=1), rtol=1e-9, atol=1e-14)
    if likelihood.n_classes == 2:  # a probability near 1 keeps its distance from 1
        np.testing.assert_allclose(-np.expm1(log_mean.max(axis=1)), np.exp(log_mean.min(axis=1)), rtol=1e-12)


@pytest.mark.parametrize("likelihood", LIKELIHOODS[:3], ids=str)
def test_curvature_is_the_derivative_of_the_gradient(likelihood):
    problem = Problem(likelihood, priors.Normal(), weighted=True)
    theta = problem.theta
    columns = [
        problem.gradients(theta + step)[1][:, 0] - problem.gradients(theta - step)[1][:, 0]
        for step in 1e-5 * np.eye(len(theta))[:, :, None]
    ]
    np.testing.assert_allclose(problem.target.curvature(theta[:, 0]), np.array(columns) / 2e-5, atol=1e-7)


@pytest.mark.parametrize("d", [3, 8, 19, 64, 131])
def test_a_trajectory_equals_its_twin(d, instruction_set):
    problem = Problem(Likelihood(2), priors.Normal(), max(300, 30 * d), d)
    centre, factor, _ = find_mode(problem.target, 0.1).gaussian
    momentum, start = np.empty((d, 4)), problem.theta
    variates.normal(seeding.stream(1), momentum.reshape(-1))

    def total_energy(u, p):
        return problem.target.energy(centre[:, None] + factor @ u) + (p**2).sum(axis=0) / 2

    z, step = start + 1j * momentum, 0.5
    for _ in range(3):
        z = z * np.exp(-0.5j * step)
        force = factor.T @ problem.gradients(centre[:, None] + factor @ z.real)[1]
        z = (z - 1j * np.sin(step) * (force - z.real)) * np.exp(-0.5j * step)

    draws, errors = np.empty((4, 1, d)), np.empty((4, 1))
    dynamics = hmc.Dynamics(problem.target.density, DenseMetric(centre, factor), max_slack=0)
    dynamics.advance(seeding.stream(1), start.copy(), np.array([3], np.intc), 1.5, 1.5, draws, errors)
    np.testing.assert_allclose(errors[:, 0], total_energy(z.real, z.imag) - total_energy(start, momentum), atol=1e-4)
    moved = (draws[:, 0] != start.T).any(axis=1)
    assert moved.any()
    np.testing.assert_allclose(draws[moved, 0], z.real.T[moved], atol=1e-4)


def test_fresh_proposals_equal_their_twin(instruction_set):
    problem = Problem(Likelihood(3, lapse_prior=(1.0, 10.0)), priors.Normal(), d=3)
    (centre, factor, _), size, n = find_mode(problem.target, 0.1).gaussian, problem.target.size, 11
    proposals, draws, errors = np.empty((n, size, 4)), np.empty((4, n, size)), np.empty((4, n))
    variates.normal(seeding.stream(1), proposals.reshape(-1))
    hmc.Dynamics(problem.target.density, DenseMetric(centre, factor)).advance(
        seeding.stream(1), problem.theta.copy(), np.zeros(n, np.intc), 1.5, 1.5, draws, errors
    )

    def excess(u):
        return problem.naive_energy(centre + factor @ u) - u @ u / 2

    for chain, state in enumerate(problem.theta.T):
        for proposal, draw, error in zip(proposals[:, :, chain], draws[chain], errors[chain], strict=True):
            assert error == pytest.approx(excess(proposal) - excess(state), abs=1e-10)
            assert (draw == proposal).all() or (error > 0 and (draw == state).all())
            state = draw


@given(
    n=st.integers(2, 700),
    d=st.integers(1, 60),
    weighted=st.booleans(),
    mean=st.sampled_from([0, 0.3, 1e3]),
    log_size=st.floats(-6, 9),
    aligned=st.booleans(),
)
@pytest.mark.parametrize("likelihood", [LIKELIHOODS[k] for k in (0, 3, 6)] + [Likelihood(2, lapse=1e-8)], ids=str)
def test_estimates_of_the_energy_stay_within_their_slack(
    likelihood, n, d, weighted, mean, log_size, aligned, instruction_set
):
    problem = Problem(likelihood, priors.Normal(1e3, mean=mean), n, d, weighted)
    theta = 10**log_size * (np.abs(problem.theta) if aligned else problem.theta)
    if likelihood.fits_lapse:
        theta[-1] = np.clip(theta[-1], -25, 5)
    exact = problem.target.energy(theta)
    for close in (False, True):
        estimate, slack = np.empty((2, 4))
        problem.target.density.estimate(theta, close, estimate, slack)
        assert (np.isinf(slack) | (np.abs(estimate - exact) <= slack + 1e-13 * exact)).all()
        assert likelihood.fits_lapse or np.isfinite(slack).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("max_slack", [0.4, np.inf], ids=["close", "rough"])
def test_estimates_decide_as_exact_energies_do(weighted, max_slack, instruction_set):
    # The prior's mean is far from the posterior, so that η is a small difference and estimates are poor.
    problem = Problem(Likelihood(2), priors.Normal(1e6, mean=1e3), weighted=weighted)
    gaussian, n = find_mode(problem.target, 0.1).gaussian, 10_000
    n_steps = (np.arange(n) % 20 > 16).astype(np.intc)

    def run(limit):
        draws, errors = np.empty((4, n, 5)), np.empty((4, n))
        hmc.Dynamics(problem.target.density, DenseMetric(gaussian.centre, 1.2 * gaussian.factor), limit).advance(
            seeding.stream(1), problem.theta.copy(), n_steps, 1.4, 1.8, draws, errors
        )
        return draws, errors

    (draws, errors), (exact_draws, exact_errors) = run(max_slack), run(0)
    assert (errors != exact_errors).any()
    np.testing.assert_array_equal(draws, exact_draws)


@pytest.mark.parametrize(("n", "d"), [(1, 1), (3, 5), (256, 12), (301, 7), (514, 22)])
def test_a_gibbs_sweep_equals_its_twin(n, d, instruction_set):
    rng = np.random.default_rng(0)
    X, latent, variance = rng.normal(size=(n, d)), rng.logistic(size=n), rng.uniform(0.5, 4, n)
    precision = np.atleast_2d(np.cov(rng.normal(size=(d, 60))))
    stream, normals, noise = seeding.stream(2), np.empty(n), np.empty(d)
    variates.normal(stream, normals)
    variates.truncated_logistic(stream, np.zeros(1), np.ones(1, bool), np.empty(1))  # the Metropolis step's uniform
    variates.normal(stream, noise)

    full = precision + X.T @ (X / variance[:, None])
    spread = latent @ np.linalg.solve(np.diag(variance) + X @ np.linalg.solve(precision, X.T), latent)
    mean = np.linalg.solve(full, X.T @ (np.sqrt(normals @ normals / spread) * latent / variance))

    draw = np.empty((1, d))
    gibbs.Chain(np.asfortranarray(X), np.zeros(n), latent > 0, precision, seeding.stream(2), latent, variance).advance(
        draw
    )
    np.testing.assert_allclose(draw[0], mean + np.linalg.solve(np.linalg.cholesky(full).T, noise), atol=1e-10)


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_the_density_for_links_without_a_kernel_equals_the_compiled_one(likelihood, prior):
    problem = Problem(likelihood, prior, weighted=True)
    energy, gradient, _ = problem.gradients(problem.theta)
    log_density, slopes = problem.target._log_density(problem.theta[:, 0])
    np.testing.assert_allclose([-log_density, *-slopes], [energy[0], *gradient[:, 0]], rtol=1e-11, atol=1e-11)
