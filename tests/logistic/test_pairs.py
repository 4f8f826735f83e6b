"""The sampler of mirrored pairs, and the kernels that serve it."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_matches_weighted, grid
from scipy import special, stats

from cuewise import BayesianLogisticClassifier, priors
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers
from cuewise._sampling import frames, pairs
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.run import Run
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import unique_rows_of
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.logit import LogitRegression
from cuewise.priors._prior import Terms


def simulated(n, weights):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, len(weights)))
    return X, (X @ weights > rng.logistic(size=n)).astype(int)


def target_of(X, y, prior, counts=None):
    features = Features(X, unique_rows_of(X, y, np.ones(len(y)) if counts is None else counts), Workers(1))
    coordinates = Coordinates(features, prior._standardise(Terms(features.spread)), None, 1, Workers(1))
    return LogitRegression(coordinates, Likelihood(2), Workers(1))


def run_of(n_draws):
    return Run(4, n_draws, None, 1, np.random.SeedSequence(0), Workers(1), Progress(0, "", False))


@given(
    n=st.integers(2, 700),
    d=st.integers(1, 60),
    weighted=st.booleans(),
    mean=st.sampled_from([0, 0.3, 30]),
    log_centre=st.floats(-2, 2.5),
    log_step=st.floats(-4, 2),
)
def test_the_series_stays_within_its_slack(n, d, weighted, mean, log_centre, log_step, instruction_set):
    rng = np.random.default_rng(n)
    counts = rng.uniform(0.2, 30, n) if weighted else None
    target = target_of(*simulated(n, np.ones(d)), priors.Normal(3, mean=mean), counts)
    centre, steps = 10**log_centre * rng.normal(size=target.size), 10**log_step * rng.normal(size=(9, target.size))
    mirror = target.mirror(centre)
    (estimates, slack), exact = mirror.estimate(steps, None), mirror.exact(steps)
    rounding = 1e-13 * target.energies(centre[None])[0] + 1e-12
    assert not (np.abs(estimates - exact) > slack + rounding).any()
    assert np.isfinite(estimates[:, slack < 1]).all()


@given(n=st.integers(2, 3000), d=st.integers(4, 90), n_frames=st.integers(1, 9), log_step=st.floats(-4, 1))
def test_the_series_of_frames_stays_within_its_slack(n, d, n_frames, log_step, instruction_set):
    rng = np.random.default_rng(n)
    target = target_of(*simulated(n, np.ones(d)), priors.Normal(3), rng.uniform(0.2, 30, n))
    basis = 10**log_step * rng.normal(size=(target.size, target.size)) / np.sqrt(target.size)
    source = frames.Frames(basis, rng.normal(size=(n_frames, target.size)), rng.uniform(0.5, 2, (4, n_frames)))
    centre, steps = rng.normal(size=target.size), source.steps()
    mirror = target.mirror(centre)
    (estimates, slack), exact = mirror.estimate(steps, source), mirror.exact(steps)
    rounding = 1e-13 * target.energies(centre[None])[0] + 1e-12
    assert not (np.abs(estimates - exact) > slack + rounding).any()
    assert np.isfinite(estimates[:, slack < 1]).all()


def test_frames_sample_what_hmc_does_and_their_chains_hardly_agree():
    X, y = simulated(1500, np.full(50, 0.15))
    options = {"prior": priors.Normal(1), "n_draws": 10_000, "random_state": 0}
    framed, by_hmc = (BayesianLogisticClassifier(n_warmup=n, **options).fit(X, y) for n in (None, 200))
    assert framed.sampler_stats_["n_steps"] == 0
    draws, reference = (fit.coef_draws_[:, :, 0] - by_hmc.coef_[0] for fit in (framed, by_hmc))
    for power in (1, 2, 3):
        errors = [array_stats.mcse(own**power, chain_axis=0, draw_axis=1, method="mean") for own in (draws, reference)]
        gaps = np.mean(draws**power - reference**power, axis=(0, 1))
        assert np.abs(gaps / np.hypot(*errors)).max() < 4.5
    # Without the rotation, a weight's squares in two chains would correlate by nearly 1.
    agreement = [np.corrcoef(draws[0, :, j] ** 2, draws[1, :, j] ** 2)[0, 1] for j in range(50)]
    assert np.mean(agreement) < 3 / 50


@pytest.mark.parametrize(("n", "d"), [(40, 1), (300, 6), (1500, 41)])
def test_the_variational_gaussian_is_its_own_fixed_point(n, d, instruction_set):
    target = target_of(*simulated(n, np.full(d, 1.5 / d**0.5)), priors.Normal(2))
    (centre, factor, _), coordinates = target.variational_gaussian(), target.coordinates
    rows = coordinates.rows(slice(None)) * (2 * coordinates.unique_rows.labels[:, None] - 1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    misses = special.expit(-(rows @ centre)[:, None] - np.outer(np.linalg.norm(rows @ factor, axis=1), nodes))
    prior, weights = coordinates.prior_rows.T @ coordinates.prior_rows, weights / weights.sum()
    gradient = prior @ centre - rows.T @ (misses @ weights)
    hessian = prior + rows.T * (misses * (1 - misses) @ weights) @ rows
    assert np.linalg.norm(gradient @ factor) < 0.05
    np.testing.assert_allclose(factor.T @ hessian @ factor, np.eye(d), atol=0.04)


def test_a_skewed_posterior_is_sampled_without_bias(instruction_set):
    """Offering a chain one side and then the other would move these moments by about ten standard errors."""
    X, y = simulated(60, [1.0, -0.5])
    model = BayesianLogisticClassifier(priors.Normal(2), fit_intercept=False, n_draws=100_000, random_state=0).fit(X, y)
    assert model.sampler_stats_["n_warmup"] == 64  # the pilot's
    w = grid((-2, 5), (-4, 3))
    log_density = special.log_expit(w @ (X.T * (2 * y - 1))).sum(axis=1) + stats.norm.logpdf(w, 0, 2).sum(axis=1)
    assert_matches_weighted(model.coef_draws_[:, :, 0], w, log_density)


@pytest.mark.parametrize("noise", [0.003, 0.3])
def test_estimates_decide_as_exact_energies_do(noise):
    target, rng = target_of(*simulated(200, [1.0, -0.5, 0]), priors.Normal(2)), np.random.default_rng(0)
    gaussian = target.variational_gaussian()
    exact, run = target.mirror(gaussian.centre).exact, run_of(3000)

    def draws(size):
        def estimate(steps, _):
            return exact(steps) + size * rng.uniform(-1, 1, (2, len(steps))), np.full(len(steps), size)

        chains = pairs._Chains(pairs.Mirror(estimate, exact), gaussian, run)
        return [chains.advance(chains.propose(1500))[0] for _ in range(2)]

    np.testing.assert_array_equal(draws(noise), draws(0.0))


def test_a_poor_gaussian_is_declined():
    target = target_of(*simulated(200, [1.0, -0.5, 0]), priors.Normal(2))
    centre, factor, _ = target.variational_gaussian()
    assert pairs.sample(target.mirror(centre), Gaussian(centre, factor), run_of(100)) is not None
    assert pairs.sample(target.mirror(centre), Gaussian(centre, factor / 2), run_of(100)) is None


@pytest.mark.slow
def test_the_effective_size_is_what_repeated_fits_show():
    (X, y), n_fits = simulated(400, [1.0, -0.5, 0.3, 0]), 300
    fits = [BayesianLogisticClassifier(priors.Normal(2), n_draws=250, random_state=k).fit(X, y) for k in range(n_fits)]
    draws = np.array([fit.coef_draws_[:, :, 0] for fit in fits])
    claimed = np.square(array_stats.mcse(draws, chain_axis=1, draw_axis=2, method="mean")).mean(axis=0)
    assert np.abs(draws.mean(axis=(1, 2)).var(axis=0, ddof=1) / claimed - 1).max() < 4 * np.sqrt(2 / n_fits)
