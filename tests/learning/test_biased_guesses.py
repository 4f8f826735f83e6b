"""Guesses that favour one response, as false alarms do. All data are simulated."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit

from cuewise import BayesianLogisticClassifier, learning, priors
from cuewise.learning._drift.walk import RandomWalk
from cuewise.learning._features.lapse_grid import BIASES, LAPSES, Guessing

COLUMNS = {"features": ["a", "b"], "response": "response", "observer": "observer", "random_state": 0}


def simulated(lapse_bias=0.875, **design):
    design = {"step_sd": 0, "lapse": 0.16, "lapse_bias": lapse_bias, "random_state": 0} | design
    return learning.simulate_drift({"intercept": 0, "a": 2, "b": 1}, **design)


def loss(weights, X, response, lapse, lapse_bias):
    p = lapse * lapse_bias + (1 - lapse) * expit(X @ weights)
    return -np.log(np.where(response, p, 1 - p)).sum()


@pytest.mark.parametrize("lapse_bias", [0.1, 0.875])
@pytest.mark.parametrize("analysis", ["blocks", "drift"])
def test_they_do_not_shrink_the_weights(analysis, lapse_bias):
    trials = simulated(lapse_bias, n_trials=750, n_observers=10)
    if analysis == "blocks":
        result = learning.analyze_blocks(trials, **COLUMNS, n_references=0)
    else:
        result = learning.track_weights(trials, **COLUMNS, step_sd=0)
    means = result.weights.query("feature == 'a'").groupby("observer")["mean"].mean()
    assert means.mean() == pytest.approx(2, abs=3.5 * means.sem())  # even guesses would give 1.7
    biases = (result.blocks if analysis == "blocks" else result.observers).lapse_bias
    assert biases.mean() == pytest.approx(lapse_bias, abs=0.1)


def test_the_classifier_and_the_smoother_find_the_likeliest_weights():
    trials = simulated()
    X, response = np.column_stack([np.ones(len(trials)), trials[["a", "b"]]]), trials.response.to_numpy()
    expected = optimize.minimize(loss, [0, 2, 1], (X, response, 0.16, 0.875)).x

    flat = {"prior": priors.Normal(100), "intercept_prior": priors.Normal(100), "sampler": "hmc"}
    model = BayesianLogisticClassifier(**flat, lapse=0.16, lapse_bias=0.875, random_state=0).fit(X[:, 1:], response)
    assert np.all(np.abs(np.append(model.intercept_, model.coef_) - expected) < 0.25 * model.summary().sd)
    assert model.predict_proba([[-50, 0], [50, 0]])[:, 1] == pytest.approx([0.14, 0.98])

    walk = RandomWalk(X, 2.0 * response - 1, np.zeros((2, len(X)), bool), np.full(3, 100.0), lambda: None)
    walk.set_lapse(0.16, 0.875)
    np.testing.assert_allclose(walk.moments(np.zeros((4, 3))).by_trial[0, 0], expected, atol=0.01)
    assert walk.log_likelihood(X @ expected).sum() == pytest.approx(-loss(expected, X, response, 0.16, 0.875))


def test_the_smoother_recovers_from_a_start_that_is_worse_than_no_weights():
    trials = simulated(0.3, lapse=0.05, jumps={1001: {"a": -4}}, n_observers=4)
    result = learning.track_weights(trials, **COLUMNS)
    assert result.observers.change_trial.between(980, 1020).all()


@pytest.mark.parametrize(("bias", "rate"), [(0, 5), (3, 0), (5, 16), (6, 24)])
def test_the_grid_has_the_highest_likelihood_over_gain_and_shift(bias, rate):
    trials = simulated()
    log_odds, response = 0.2 * np.round((1.4 * trials.a + 0.7 * trials.b).to_numpy() / 0.2), trials.response.to_numpy()
    X = np.column_stack([log_odds, np.ones(log_odds.size)])
    best = optimize.minimize(loss, [1, 0], (X, response, LAPSES[rate], BIASES[bias]))
    assert Guessing.of(log_odds, response == 1).log_likelihoods[bias, rate] == pytest.approx(-best.fun, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"), [({}, "needs lapses"), ({"lapse": 0.1, "guess": 0.5}, "is for two classes, with no guess")]
)
def test_a_bias_that_can_have_no_effect_is_refused(options, message):
    trials = simulated(n_trials=20)
    with pytest.raises(ValueError, match=message):
        BayesianLogisticClassifier(lapse_bias=0.8, **options).fit(trials[["a"]], trials.response)
