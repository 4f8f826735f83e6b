"""Curves that share strength between observers."""

from unittest import mock

import numpy as np
import pytest
from scipy import stats

from cuewise._sampling import hmc
from cuewise.psychometric import fit_curves, simulate_curves

COLUMNS = {name: name for name in ("response", "stimulus", "condition", "observer")} | {"random_state": 0}


class Caught(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        {"shape": "normal", "overdispersion": False},
        {"shape": "normal", "guess": 0, "overdispersion": False},
        {"shape": "logistic", "guess": 0.5, "lapse": 0.02, "overdispersion": True},
        {"shape": "gumbel", "guess": "shared", "lapse": "separate", "overdispersion": True},
    ],
)
def test_the_joint_density_has_a_naive_twin_and_its_own_slopes(model):
    trials = simulate_curves({"a": 0, "b": 0.5}, guess=0.3, n_observers=3, random_state=0)
    with mock.patch.object(hmc, "sample", side_effect=Caught) as sample, pytest.raises(Caught):
        fit_curves(trials[120:], **COLUMNS, **model, pool=True, learn_rates=False)
    joint = sample.call_args[0][0].model
    x = joint.starts()[0][:, None] + np.random.default_rng(0).normal(0, 0.1, (joint.size, 4))
    energy = joint.energy(x, gradient := np.empty_like(x))
    slopes = [(joint.energy(x + step) - joint.energy(x - step)) / 2e-4 for step in 1e-4 * np.eye(joint.size)[..., None]]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-4, atol=1e-4)

    law = getattr(stats, {"normal": "norm", "gumbel": "gumbel_l"}.get(model["shape"], "logistic"))
    values, (stimulus, n, k) = joint.parameters(x.T), joint.cells[..., None]
    midpoint, scale, guess, lapse, eta = values[:, joint.owner]
    priors = [(1.5, 10), (1.5, 10), (1, 10)]
    if "guess" not in model:  # the guess rate then stands for the lapses' bias
        low, high, priors[0] = lapse * guess, 1 - lapse * (1 - guess), (1.2, 1.2)
    else:
        low, high = (guess, 1 - lapse * (1 - guess)) if model["guess"] else (lapse / 2, 1 - lapse / 2)
    p = low + (high - low) * law.cdf(law.median() + (stimulus - midpoint) / scale)
    counts = stats.betabinom(n, p * (eta**-2 - 1), (1 - p) * (eta**-2 - 1)) if eta.any() else stats.binom(n, p)
    width = np.exp(x[1:4:2]) * np.ptp(law.ppf([0.05, 0.95]))
    expected = counts.logpmf(k).sum(axis=0) - np.log1p(x[:4:2] ** 4).sum(axis=0)
    expected += np.log(width**0.5 / (1 + (1 / 7 / width) ** 2 + (width / 2) ** 3)).sum(axis=0)
    for rates, (a, b), is_fitted in zip(values[2:], priors, joint.sources[0, 2:, 0] >= 0, strict=True):
        distinct = np.unique(rates, axis=0)
        expected += stats.beta(a + 1, b + 1).logpdf(distinct).sum(axis=0) if is_fitted else 0
    assert np.ptp(energy + expected) < 1e-4


def test_pooling_finds_the_population_and_lessens_each_observer_s_error():
    trials = simulate_curves({"a": 0, "b": 0.5}, n_observers=20, n_trials=48, random_state=0)
    pooled, apart = (fit_curves(trials, **COLUMNS, pool=pool, lapse=0.02) for pool in (True, False))
    assert pooled.parameters["observer"].isna().tolist() == [False] * 40 + [True] * 2
    errors = [np.std(one.parameters["midpoint"][:40] - np.tile([0, 0.5], 20)) for one in (pooled, apart)]
    assert errors[0] < 0.7 * errors[1]
    population = pooled.contrast("b", "a").iloc[-1]
    assert abs(population["difference"] - 0.5) < population["high"] - population["low"] < 0.6
    assert population["n_observers"] == 20
    assert "The population, condition a: PSE" in pooled.summary()


def test_pooling_needs_observers():
    with pytest.raises(ValueError, match="at least 3 observers"):
        fit_curves(simulate_curves(n_observers=2, random_state=0), **COLUMNS, pool=True)


def test_the_population_s_contrast_counts_those_who_have_both_curves():
    trials = simulate_curves({"a": 0, "b": 0.5}, n_observers=6, spread=0.3, random_state=0)
    assert fit_curves(trials[:-120], **COLUMNS, pool=True, lapse=0.02).contrast("a", "b")["n_observers"].iloc[-1] == 5
