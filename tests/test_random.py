import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_random import naive_uniforms
from scipy import integrate, special, stats

from cuewise import random
from cuewise._core import seeding
from cuewise._ext import variates

N = 400_000
LEVELS = np.array([1e-4, 1e-3, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 0.9999])


def assert_uniform(u):
    """The whole distribution, and the share in each tail, within Monte Carlo error."""
    assert stats.kstest(u, "uniform").pvalue > 1e-4
    shares = (u[:, None] < LEVELS).mean(axis=0)
    assert np.all(np.abs(shares - LEVELS) < 4.5 * np.sqrt(LEVELS * (1 - LEVELS) / u.size))


def assert_mean(draws, expected):
    assert abs(draws.mean() - expected) < 4.5 * draws.std() / np.sqrt(draws.size)


def test_the_baseline_can_be_forced(monkeypatch):
    monkeypatch.setenv("CUEWISE_SIMD", "baseline")
    assert variates.instruction_set() == "baseline"


def test_normals(instruction_set):
    draws = np.empty(N + 3)
    variates.normal(seeding.stream(0), draws)
    assert_uniform(special.ndtr(draws))
    for lag in (1, 4, 128):
        assert_mean(draws[lag:] * draws[:-lag], 0)
        assert_mean(draws[lag:] ** 2 * draws[:-lag] ** 2, 1)


@pytest.mark.parametrize("loc", [0, 0.7, -3, 20, -40, 99.5, 101, -800, 1e6, -1e14])
@pytest.mark.parametrize("positive", [True, False])
def test_truncated_logistic_follows_its_survival_function(loc, positive, instruction_set):
    sign = 1 if positive else -1
    z = sign * random.truncated_logistic(np.full(N // 4, sign * loc), positive, random_state=1)
    assert (z > 0).all()
    survival = np.exp(-z) if loc < -700 else np.exp(special.log_expit(loc - z) - special.log_expit(loc))
    assert_uniform(survival)


def test_truncated_logistic_equals_its_naive_twin(instruction_set):
    a, u = np.linspace(-300, 300, 2001), naive_uniforms(5, 2001)
    expected = np.log1p((1 - u) * np.exp(a)) - np.log(u)
    np.testing.assert_allclose(random.truncated_logistic(a, True, random_state=5), expected, rtol=1e-14)


def test_normals_equal_their_naive_twin(instruction_set):
    draws, u = np.empty(256), naive_uniforms(6, 256)
    variates.normal(seeding.stream(6), draws)
    radius, angle = np.sqrt(-2 * np.log(u[:128])), 2 * np.pi * (u[128:] - 0.5)
    np.testing.assert_allclose(draws, np.r_[radius * np.sin(angle), radius * np.cos(angle)], atol=1e-14, rtol=0)


def acceptance_chance(variance):
    """The density of λ = (2ψ)², over the envelope exp(−λ/2)."""
    return stats.kstwobign.pdf(np.sqrt(variance) / 2) / (4 * np.sqrt(variance)) * np.exp(variance / 2)


def test_kolmogorov_smirnov_equals_its_naive_twin(instruction_set):
    first, second = naive_uniforms(7, 512 * 6).reshape(-1, 2, 256).transpose(1, 0, 2)
    variance = -2 * np.log(first)
    expected = np.sqrt(variance[second < acceptance_chance(variance)]) / 2
    np.testing.assert_allclose(random.kolmogorov_smirnov(len(expected), random_state=7), expected, rtol=1e-13)


def test_mixing_variance_equals_its_naive_twin(instruction_set):
    r, u = np.linspace(0.01, 9, 256), naive_uniforms(8, 768).reshape(3, 256)
    normal = np.empty(256)
    variates.normal(seeding.stream(8), normal)
    root = 1 + (normal**2 - np.sqrt(normal**2 * (4 * r + normal**2))) / (2 * r)  # as Holmes & Held write it
    proposal = np.where(u[1] < 1 / (1 + root), r / root, r * root)
    is_first_choice = np.isclose(random.mixing_variance(r, random_state=8), proposal, rtol=1e-8, atol=0)
    np.testing.assert_array_equal(is_first_choice, u[2] < acceptance_chance(proposal))


def test_kolmogorov_smirnov(instruction_set):
    assert_uniform(stats.kstwobign.cdf(random.kolmogorov_smirnov(N, random_state=2)))


@pytest.mark.parametrize("r", [0, 1e-9, 0.3, 1, 4, 30, 500, 1e6])
def test_mixing_variance_moments(r, instruction_set):
    draws = random.mixing_variance(np.full(N, r), random_state=3)
    assert_mean(1 / draws, np.tanh(r / 2) / r if r else 0.5)
    assert_mean(draws, (r * special.expit(-r) + np.log1p(np.exp(-r))) / stats.logistic.pdf(r) if r < 100 else r + 1)


@pytest.mark.parametrize("r", [0, 0.5, 2, 12])
def test_mixing_variance_follows_its_density(r, instruction_set):
    grid = np.linspace(1e-3, 120, 200_001)
    density = stats.kstwobign.pdf(np.sqrt(grid) / 2) / np.sqrt(grid) * stats.norm.pdf(r, scale=np.sqrt(grid))
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert_uniform(np.interp(random.mixing_variance(np.full(N, -r), random_state=4), grid, cdf / cdf[-1]))


def test_huge_inputs_keep_their_spread(instruction_set):
    assert_uniform(special.ndtr((random.mixing_variance(np.full(N, 1e14), random_state=5) - 1e14) / 1e7))
    noise = random.truncated_logistic(np.full(N, 1e14), True, random_state=5) - 1e14
    assert_mean(noise**2, np.pi**2 / 3)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20), st.booleans())
def test_any_finite_input_gives_finite_draws(values, positive):
    z = random.truncated_logistic(values, positive, random_state=0)
    variance = random.mixing_variance(values, random_state=0)
    assert np.isfinite(z).all()
    assert ((z > 0) == positive).all()
    assert (np.isfinite(variance) & (variance > 0)).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_input_raises(bad):
    with pytest.raises(ValueError, match="residual must be finite"):
        random.mixing_variance([1, bad])
    with pytest.raises(ValueError, match="loc must be finite"):
        random.truncated_logistic([1, bad], True)
    with pytest.raises(ValueError, match="positive must hold"):
        random.truncated_logistic([1, 2], [1, bad])


def test_the_kernel_itself_cannot_hang_on_nan(instruction_set):
    with pytest.raises(FloatingPointError, match="NaN"):
        variates.mixing_variance(seeding.stream(0), np.array([1.0, np.nan]), np.empty(2))


def test_shapes_and_seeds():
    assert random.truncated_logistic(np.zeros((3, 1)), [True, False], random_state=0).shape == (3, 2)
    assert np.ndim(random.mixing_variance(1.0)) == 0
    assert random.kolmogorov_smirnov((2, 0)).shape == (2, 0)
    for make in (np.random.default_rng, np.random.RandomState):
        source = make(1)
        first, second = (random.kolmogorov_smirnov(5, random_state=source) for _ in range(2))
        assert not np.array_equal(first, second)
        assert np.array_equal(first, random.kolmogorov_smirnov(5, random_state=make(1)))
    with pytest.raises(ValueError, match="random_state must be"):
        random.kolmogorov_smirnov(5, random_state=-1)
    with pytest.raises(ValueError, match="GiB"):
        random.kolmogorov_smirnov((10**6, 10**6))


def test_instruction_sets_draw_the_same_values(monkeypatch):
    native = random.kolmogorov_smirnov(1001, random_state=7)
    monkeypatch.setenv("CUEWISE_SIMD", "baseline")
    np.testing.assert_allclose(random.kolmogorov_smirnov(1001, random_state=7), native, rtol=1e-12)


def test_the_widest_instruction_set_and_avx2_draw_identical_values(monkeypatch):
    widest = random.mixing_variance(np.linspace(-5, 5, 1001), random_state=7)
    monkeypatch.setenv("CUEWISE_SIMD", "avx2")
    np.testing.assert_array_equal(random.mixing_variance(np.linspace(-5, 5, 1001), random_state=7), widest)
