"""The sampling package on densities that are no regression, each against its closed form."""

import _thread
import threading

import numpy as np
import pytest
from monte_carlo import assert_expectation
from scipy import special, stats

from cuewise._core import seeding
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers
from cuewise._ext.density import PythonDensity
from cuewise._sampling import diagnostics, hmc, laplace
from cuewise._sampling.loo import Pointwise, smoothed_scores
from cuewise._sampling.run import Run
from cuewise._sampling.target import Target

VALUES = np.random.default_rng(0).normal(40, 3, 25)
N = len(VALUES)


def mean_and_log_sd(theta):
    """Gaussian values, with a flat prior on their mean and log SD."""
    z = (VALUES - theta[0]) * np.exp(-theta[1])
    return -N * theta[1] - z @ z / 2, np.array([z.sum() * np.exp(-theta[1]), z @ z - N])


def sample(function, size, sampler=hmc, n_jobs=1, n_draws=2000):
    with Workers(n_jobs) as workers, np.errstate(over="ignore", invalid="ignore"):
        run = Run(4, n_draws, None, 1, seeding.seed_sequence(0), workers, Progress(0, "", False))
        return sampler.sample(Target(PythonDensity(function, size)), run)


def test_a_mean_and_an_sd_are_sampled_judged_and_cross_validated():
    theta, figures, _ = sample(mean_and_log_sd, 2)
    mean, sd = theta[..., 0], np.exp(theta[..., 1])
    t = stats.t(N - 1, VALUES.mean(), stats.sem(VALUES))
    for ranks in (t.cdf(mean), stats.chi2(N - 1).cdf(N * VALUES.var() / sd**2)):
        assert_expectation(ranks[..., None] < [0.05, 0.5, 0.95], [0.05, 0.5, 0.95])
    assert diagnostics.convergence_warning([theta], figures) is None

    pointwise = stats.norm.logpdf(VALUES[:, None], mean.ravel(), sd.ravel())
    others = [np.delete(VALUES, i) for i in range(N)]
    exact = np.array(
        [stats.t.logpdf(x, N - 2, o.mean(), stats.sem(o) * N**0.5) for x, o in zip(VALUES, others, strict=True)]
    )
    ess = diagnostics.summarise(theta, 0.95).ess_tail.min()
    error = np.exp(exact[:, None] - pointwise).std(axis=1) / np.sqrt(ess)
    assert (np.abs(smoothed_scores([Pointwise(pointwise)], 1)[:, 0] - exact) < 4.5 * error).all()


def test_the_warm_up_learns_skewed_and_correlated_parameters():
    shapes, mixing = np.array([1.0, 3.0, 20.0]), np.array([[1, 0, 0], [50, 100, 0], [0, 0.01, 0.01]])
    unmixing = np.linalg.inv(mixing)

    def log_gammas(theta):
        x = unmixing @ theta
        return shapes @ x - np.exp(x).sum(), (shapes - np.exp(x)) @ unmixing

    theta, figures, _ = sample(log_gammas, 3)
    gaps = theta @ unmixing.T - special.digamma(shapes)
    assert_expectation(gaps, 0)
    assert_expectation(gaps**2, special.polygamma(1, shapes))
    assert diagnostics.convergence_warning([theta], figures) is None


@pytest.mark.slow
def test_trajectories_that_hit_a_wall_are_counted_as_divergent():
    theta, figures, _ = sample(lambda x: (-x @ x / 2 - 1e9 * (x[0] > 1), -x), 1, n_draws=500)
    assert theta.max() <= 1
    assert f"{figures['n_divergent']} trajectories diverged" in diagnostics.convergence_warning([theta], figures)


def test_laplace_is_exact_for_a_gaussian():
    theta, figures, _ = sample(lambda x: (-2 * (x - 3) @ (x - 3), -4 * (x - 3)), 2, laplace)
    assert_expectation((theta - 3) ** 2, 0.25)
    assert laplace.convergence_warning(figures) is None


def test_threads_change_nothing():
    np.testing.assert_array_equal(*(sample(mean_and_log_sd, 2, n_jobs=n, n_draws=50).theta for n in (1, 2)))


@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_stops_it():
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        sample(mean_and_log_sd, 2, n_jobs=2, n_draws=10**7)


def test_a_row_whose_likelihood_rounds_to_one_in_its_tail_has_a_finite_elpd():
    log_likelihood = -np.exp(np.random.default_rng(0).normal(-90, 22, (40, 4000)).clip(max=-3))
    found = smoothed_scores([Pointwise(log_likelihood)], 1)
    np.testing.assert_allclose(found[:, 0], -np.log(np.exp(-log_likelihood).mean(axis=1)), atol=1e-4)
