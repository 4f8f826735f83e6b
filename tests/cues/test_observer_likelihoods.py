"""The observer models' kernels, against a plain simulation and against quadrature of that simulation's own rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_observer import act, estimate
from scipy import stats
from scipy.special import logit

from cuewise._ext import observers
from cuewise.cues._models.fitting.strategies import STRATEGIES, TASKS

CASES = [(model, task) for model in STRATEGIES for task in TASKS if task != "unity" or model in list(STRATEGIES)[4:]]


def predicted(model, task, p, *stimuli):
    rule = {"switching": p["p_reported"], "criterion": p["kappa"]}.get(model, logit(p["p_common"]))
    names = "sd1", "sd2", "growth1", "growth2", "prior_sd", "prior_mean", "motor_sd"
    traits, stimuli = (
        np.array([[[[*(p[name] for name in names), rule, 0, 0]]]]),
        np.array(np.broadcast_arrays(*stimuli), float),
    )
    stimuli = stimuli.reshape(3, -1)
    out, group = np.empty((1, 1, stimuli.shape[1])), np.array([[TASKS.index(task), 2, stimuli.shape[1]]], np.intp)
    observers.predict(list(STRATEGIES).index(model), group, stimuli, traits, 0.0, True, out)
    return out[0, 0]


def some_observer(rng):
    scales = {"sd1": (1.5, 15), "sd2": (1.5, 15), "prior_sd": (2, 60), "kappa": (2, 30), "motor_sd": (0.7, 3)}
    options = {"growth1": [0, 0.05], "growth2": [0, 0.1], "prior_mean": [0.0, 3.0]}
    p = {name: np.exp(rng.uniform(*np.log(ends))) for name, ends in scales.items()}
    return (
        p
        | {name: rng.choice(x) for name, x in options.items()}
        | {"p_common": rng.uniform(0.1, 0.95), "p_reported": 0.7}
    )


@pytest.mark.parametrize(("model", "task"), CASES)
def test_each_likelihood_agrees_with_a_simulation_of_its_observer(model, task, instruction_set):
    rng, n = np.random.default_rng(0), 40_000
    for _ in range(8):
        p, (s1, s2) = some_observer(rng), rng.normal(0, 8, 2)
        estimates, is_one = act(model, s1, s2, p, n + 1, rng)
        (exact,) = predicted(model, task, p, s1, s2, estimates[0])
        if task == "settings":
            densities = stats.norm.pdf(estimates[0], estimates[1:], p["motor_sd"])
            assert abs(densities.mean() - exact) < 4.5 * densities.std() / np.sqrt(n)
        else:
            count = np.sum((estimates > 0 if task == "choices" else is_one)[1:])
            assert stats.binomtest(count, n, exact).pvalue > 1e-5


@pytest.mark.parametrize(
    ("model", "task"), [("averaging", "settings"), ("matching", "settings"), ("matching", "unity")]
)
def test_smooth_likelihoods_match_a_dense_lattice(model, task):
    rng, z = np.random.default_rng(1), np.linspace(-7, 7, 901)
    weights = np.outer(*[stats.norm.pdf(z) * (z[1] - z[0])] * 2)
    for _ in range(6):
        p, (s1, s2) = some_observer(rng) | {"growth1": 0, "growth2": 0}, rng.normal(0, 8, 2)
        alone, _, fused, belief = estimate(s1 + p["sd1"] * z[:, None], s2 + p["sd2"] * z, p)
        setting = act(model, s1, s2, p, 1, rng)[0][0]
        near = stats.norm(setting, p["motor_sd"]).pdf
        mixed = (
            near(alone + belief * (fused - alone))
            if model == "averaging"
            else near(alone) * (1 - belief) + near(fused) * belief
        )
        expected = np.sum(weights * (belief if task == "unity" else mixed))
        assert predicted(model, task, p, s1, s2, setting)[0] == pytest.approx(expected, rel=2e-6, abs=1e-8)


@pytest.mark.parametrize("model", list(STRATEGIES)[3:])
def test_choices_are_the_integral_of_the_settings(model):
    """The two kernels share no quadrature. An error of 1e-6 a trial is 0.01 nats in 10,000, were it all one way."""
    rng = np.random.default_rng(2)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    for _ in range(5):
        p, (s1, s2) = some_observer(rng) | {"motor_sd": 1e-3}, rng.normal(0, 6, 2)
        edges = np.linspace(0, 12, 601) ** 2
        settings = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
        above = predicted(model, "settings", p, s1, s2, settings) @ (np.diff(edges)[:, None] * weights / 2).ravel()
        assert predicted(model, "choices", p, s1, s2, 0)[0] == pytest.approx(above, abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from(CASES), st.sampled_from([1e-3, 1e3]))
def test_mirroring_and_units_change_nothing(seed, case, unit):
    rng = np.random.default_rng(seed)
    p, stimuli = some_observer(rng), np.sort(rng.normal(0, 10, (3, 5)))
    powers = {"growth1": -1, "growth2": -1, "p_common": 0, "p_reported": 0}
    other = {name: value * unit ** powers.get(name, 1) for name, value in p.items()} | {
        "prior_mean": -unit * p["prior_mean"]
    }
    found, mirrored = predicted(*case, p, *stimuli), predicted(*case, other, *-unit * stimuli[:, ::-1])[::-1]
    mirrored = {"settings": mirrored * unit, "choices": 1 - mirrored, "unity": mirrored}[case[1]]
    np.testing.assert_allclose(mirrored, found, atol=1e-6)
