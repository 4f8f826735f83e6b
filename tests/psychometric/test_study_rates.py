"""The prior on the rates that a study's observers learn from each other. All data are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

from cuewise.psychometric import fit_curves, simulate_curves
from cuewise.psychometric._engine.rate_priors import RatePrior

COLUMNS = {"response": "response", "stimulus": "stimulus", "observer": "observer", "random_state": 0}


def study(n_observers=40, **habits):
    design = {"n_trials": 140, "levels": np.linspace(-2.5, 2.5, 7), "n_observers": n_observers, "random_state": 0}
    return simulate_curves(**design | habits)


def errors_from(truth, result, measure):
    """Give how many standard errors the group's mean lies from the truth."""
    mean, low, high = result.effects(measure).means[["estimate", "low", "high"]].iloc[0]
    return abs(mean - truth) / ((high - low) / 4)


@pytest.mark.parametrize(
    ("habits", "options", "measure", "truth"),
    [
        ({"lapse": 0.01}, {}, "scale", 1),
        ({"lapse": 0.16, "lapse_bias": 0.875}, {}, "midpoint", 0),
        ({"guess": 0.5, "lapse": 0.01, "n_trials": 280}, {"guess": 0.5}, "scale", 1),
    ],
)
def test_the_prior_of_the_rates_does_not_bias_the_groups_mean(habits, options, measure, truth):
    trials = study(**habits)
    assert errors_from(truth, fit_curves(trials, **COLUMNS, **options), measure) < 3
    assert errors_from(truth, fit_curves(trials, **COLUMNS, **options, learn_rates=False), measure) > 3


def test_those_who_guess_among_attentive_observers_keep_their_own_scale():
    guessers = study(4, lapse=0.25, n_trials=420, levels=np.linspace(-4, 4, 7))
    trials = pd.concat([study(40, lapse=0), guessers.assign(observer="guesser " + guessers.observer)])
    found = fit_curves(trials, **COLUMNS).parameters
    guesses = found.observer.str.startswith("guesser")
    assert (found.scale_low[guesses] < 1).sum() >= 3
    assert (found.lapse_high[guesses] > 0.25).sum() >= 3
    assert found.lapse[~guesses].median() < 0.03


def test_the_prior_depends_on_no_order_and_is_stored():
    trials = study(5)
    result = fit_curves(trials, **COLUMNS)
    shuffled = fit_curves(trials.sample(frac=1, random_state=0), **COLUMNS)
    assert result.options["typical_rates"] == shuffled.options["typical_rates"]
    assert "learned from all observers" in " ".join(result.summary().split())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).effects("jnd").means, result.effects("jnd").means)


def test_two_observers_keep_the_usual_prior():
    assert fit_curves(study(2), **COLUMNS).options["typical_rates"] is None


@pytest.mark.parametrize("prior", [RatePrior((1.5, 10), False, [0.01, 0.05]), RatePrior((1.2, 1.2), True, [0.3, 0.8])])
def test_a_learned_prior_has_the_masses_and_the_mean_of_its_density(prior):
    def density(rate):
        return np.exp(prior.log_densities(np.array([rate]))).mean()

    edges = np.array([0, 0.02, 0.2, 1])
    masses = [integrate.quad(density, edges[place], edges[place + 1])[0] for place in range(3)]
    np.testing.assert_allclose(prior.masses(edges).mean(axis=0), masses, atol=1e-6)
    a, b = prior.as_one_beta()
    mean = 0.5 if prior.is_bias else integrate.quad(lambda rate: rate * density(rate), 0, 1)[0]
    assert a / (a + b) == pytest.approx(mean, rel=0.005)
