"""Variation beyond the model's, against dense linear algebra and the t distribution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cuewise._analysis.block_effects import BlockEffects
from cuewise._analysis.excess import DISPERSIONS, Excess
from cuewise.psychometric._engine.residuals import Residuals


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(1, 3))
def test_the_likelihood_of_block_effects_is_a_gaussian_s_with_flat_means(seed, n_blocks, n_curves):
    rng = np.random.default_rng(seed)
    effects = BlockEffects(rng.normal(size=(n_blocks, n_curves)), rng.uniform(1, 9, (n_blocks, n_curves)))
    same_block, same_curve = (
        np.kron(np.eye(n_blocks), np.ones((n_curves,) * 2)),
        np.tile(np.eye(n_curves), (n_blocks,) * 2),
    )
    expected = []
    for shared, own in zip(*(variance[::6].ravel() for variance in effects.variances()), strict=True):
        covariance = np.diag(1 / effects.precisions.ravel() + own) + shared * same_block + 1e6 * same_curve
        expected.append(stats.multivariate_normal.logpdf(effects.estimates.ravel(), cov=covariance))
    assert np.ptp(effects.log_likelihood()[::6].ravel() - expected) < 1e-2


def test_a_shared_shift_cancels_from_a_contrast():
    effects = BlockEffects(np.zeros((4, 2)), np.ones((4, 2)))
    mass = np.zeros((DISPERSIONS.size, 4))
    mass[10, -1] = 1
    errors = effects.errors_of_means(mass, 4000, np.random.default_rng(0))
    np.testing.assert_allclose(errors[0], errors[1], atol=1e-9)
    assert errors[0].var() == pytest.approx((DISPERSIONS[10] - 1) / 4, rel=4 * np.sqrt(2 / 4000))


def test_a_clear_excess_widens_an_interval_as_student_s_t_does():
    (dispersion,) = Excess.of_chi_squares(np.array([20.0 * 12]), np.array([12.0])).effective(0.95)
    # The prior is worth 0.6 degrees of freedom, with no squares.
    assert 1.96 * np.sqrt(dispersion) == pytest.approx(stats.t.ppf(0.975, 12.6) * np.sqrt(240 / 12.6), rel=0.01)


def test_a_clean_study_pays_less_for_the_doubt_than_one_observer_does():
    alone, together = (Excess.of_chi_squares(np.full(n, 6.0), np.full(n, 6.0)).effective(0.95)[0] for n in (1, 30))
    assert 1 < together < 1.03 < alone < 1.25


@pytest.mark.parametrize("correlation", [0, 0.04])
def test_the_scatter_measures_the_correlation_of_beta_binomial_counts(correlation):
    rng, z = np.random.default_rng(0), np.tile(np.linspace(-2, 2, 8), 500)
    p, trials = stats.norm.cdf(z), np.full(z.size, 25.0)
    concentration = 1 / (correlation + 1e-9) - 1
    successes = rng.binomial(25, rng.beta(concentration * p, concentration * (1 - p)))
    scatter = Residuals.of(z, p, stats.norm.pdf(z), trials, successes, np.arange(z.size) // 8).scatter
    expected = 1 + 25 * correlation
    assert scatter.chi_square / scatter.df == pytest.approx(expected, rel=5 * np.sqrt(2 / scatter.df))
