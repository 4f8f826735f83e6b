"""Comparisons of posterior draws with exact values, in Monte Carlo standard errors."""

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

LIMIT = 4.5


def assert_expectation(values, expected, reference_se=0.0):
    """`values` is [chain, draw, ...]."""
    values = np.asarray(values, dtype=float)
    se = np.hypot(array_stats.mcse(values, chain_axis=0, draw_axis=1, method="mean"), reference_se)
    z = (values.mean(axis=(0, 1)) - expected) / se
    assert np.abs(z).max() < LIMIT, z


def assert_mean(values, truth):
    """`values` are independent."""
    assert abs(np.mean(values) - truth) < 4 * stats.sem(values)


def assert_matches_weighted(draws, points, log_density, *, points_are_random=False):
    """Compare means, covariances and smooth tail functions with those of weighted points, [point, parameter]."""
    weights = np.exp(log_density - log_density.max())
    weights /= weights.sum()
    mean = weights @ points
    sd = np.sqrt(weights @ (points - mean) ** 2)

    def statistics(x):
        z = (x - mean) / sd
        products = z * np.roll(z, 1, axis=-1)
        return np.concatenate([z, z**2, products, np.tanh(3 * (z - 1.6)), np.tanh(3 * (z + 1.2))], axis=-1)

    exact = statistics(points)
    expected = weights @ exact
    se = np.sqrt(weights**2 @ (exact - expected) ** 2) if points_are_random else 0.0
    assert_expectation(statistics(draws), expected, se)


def grid(*ranges, n=301):
    return np.stack(np.meshgrid(*[np.linspace(low, high, n) for low, high in ranges]), axis=-1).reshape(-1, len(ranges))


def assert_rate(successes, expected):
    successes = np.asarray(successes)
    assert abs(successes.mean() - expected) < 4 * np.sqrt(expected * (1 - expected) / successes.size), successes.mean()
