"""The diagnostics and the smoothing take many parameters at once, and must give what ArviZ gives for each."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special

from cuewise._sampling.diagnostics import summarise
from cuewise._sampling.loo import Pointwise, _least_likely, smoothed_scores


@given(
    n_chains=st.integers(2, 5),
    n=st.sampled_from([9, 20, 101, 500]),
    memory=st.floats(-0.6, 0.99),
    seed=st.integers(0, 99),
)
def test_rank_diagnostics(n_chains, n, memory, seed):
    rng = np.random.default_rng(seed)
    draws = signal.lfilter([1], [1, -memory], rng.standard_t(3, (n_chains, n, 3)), axis=1)
    draws[:, 3::3] = draws[:, 2:-1:3]  # rejections
    draws[0, :, 2] += 1
    found, axes = summarise(draws, 0.9), {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(found[["low", "high"]].T, np.quantile(draws, [0.05, 0.95], axis=(0, 1)))
    np.testing.assert_allclose(found["r_hat"], array_stats.rhat(draws, **axes), rtol=1e-5)
    np.testing.assert_allclose(found["ess_bulk"], array_stats.ess(draws, **axes), rtol=1e-4)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(found["ess_tail"], tail, rtol=1e-4)


@given(
    n=st.sampled_from([100, 1000, 4000]), sd=st.floats(0.01, 5), efficiency=st.floats(0.1, 1), seed=st.integers(0, 99)
)
def test_smoothed_importance_sampling(n, sd, efficiency, seed):
    rng = np.random.default_rng(seed)
    log_likelihood = special.log_expit(rng.normal(0, 3, (5, 1)) + rng.normal(0, sd, (5, n)))
    elpd, _, pareto_k = smoothed_scores([Pointwise(log_likelihood)], efficiency).T
    log_weights, k = array_stats.psislw(log_likelihood, r_eff=efficiency)
    np.testing.assert_allclose(elpd, special.logsumexp(log_weights + log_likelihood, axis=1), atol=1e-9)
    np.testing.assert_allclose(pareto_k, k, atol=1e-6)


@pytest.mark.parametrize("n", [100, 4001])
def test_the_least_likely_draws_are_those_of_a_whole_sort(n):
    rng, n_wanted = np.random.default_rng(0), n // 12
    values = np.vstack([rng.random((5, n)), np.ones(n), rng.integers(1, 4, n), 1 + np.arange(n) % 16 + rng.random(n)])
    low, total, rest = _least_likely(values, n_wanted)
    np.testing.assert_allclose(total, values.sum(axis=1))
    np.testing.assert_array_equal(low[:, :n_wanted], np.sort(values)[:, :n_wanted])
    np.testing.assert_allclose(rest + (1 / low).sum(axis=1), (1 / values).sum(axis=1), rtol=1e-12)
