"""Drifting weights that jump, or whose features are not centred. All data are simulated."""

import numpy as np
import pandas as pd
import pytest

from cuewise import learning
from cuewise.learning._drift import changes

N = 1500
TRIAL = np.arange(N)


def observers(weight, n_observers, offset=0.0, turns_about=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_observers, N)) + offset
    response = weight * (x - turns_about) > rng.logistic(size=x.shape)
    return pd.DataFrame({"observer": np.arange(n_observers).repeat(N), "x": x.ravel(), "response": response.ravel()})


def track(trials, **options):
    return learning.track_weights(
        trials, features=["x"], response="response", observer="observer", random_state=0, **options
    )


def coverage(result, feature, truth, trials=TRIAL):
    """Give the share of `trials` on which each observer's band holds the truth."""
    rows = result.weights[result.weights.feature == feature]
    low, high = (rows[end].to_numpy().reshape(-1, N) for end in ("low", "high"))
    return ((low < truth) & (truth < high))[:, trials].mean(axis=1)


def assert_covers(shares, level=0.95):
    assert shares.mean() > level - 3 * max(shares.std(ddof=1) / np.sqrt(shares.size), 0.01)


@pytest.mark.parametrize("jumps", [{750: 3}, {500: 4, 1000: -4}])
def test_bands_hold_around_unnamed_jumps(jumps):
    weight = -1 + sum(size * (trial <= TRIAL) for trial, size in jumps.items())
    result = track(observers(weight, 16))
    assert_covers(coverage(result, "x", weight, np.concatenate([TRIAL[at - 25 : at + 25] for at in jumps])))
    assert (result.observers.flag == "").mean() > 0.8
    assert result.observers.note.str.count("the fit allows for that").median() == len(jumps)
    assert set(result.steps.step) == {"trial"}


def test_a_weight_that_is_held_does_not_jump():
    result = track(observers(3.0 * (TRIAL >= 750), 1), step_sd={"x": 0}, lapse=0)
    assert np.ptp(result.weights.query("feature == 'x'")["mean"]) < 1e-6


@pytest.mark.parametrize(("offset", "turns_about"), [(20, 20), (-1000, -1000), (1, 1), (1, 0)])
def test_a_learner_whose_feature_has_an_offset(offset, turns_about):
    weight = np.linspace(0, 3, N)
    result = track(observers(weight, 8, offset, turns_about))
    assert_covers(coverage(result, "x", weight))
    assert_covers(coverage(result, "intercept", -weight * turns_about))
    assert (result.drift.query("feature == 'x'").verdict == "drifts").all()
    assert (result.drift.query("feature == 'intercept'").verdict == "drifts").median() == bool(turns_about)


def test_the_intercepts_band_is_that_of_a_constant_fit_if_nothing_drifts():
    """With the weight held, the intercept at zero is nearly −20 times the weight, and so is its SD."""
    weights = track(observers(1.0, 1, 20, 20), step_sd={"x": 0}).weights.groupby("feature").sd.mean()
    assert weights["intercept"] == pytest.approx(20 * weights["x"], rel=0.03)


@pytest.mark.parametrize("size", [0.5, 1, 1.5])
def test_bands_hold_around_a_jump_too_small_to_report(size):
    weight = size * (TRIAL < 750)
    assert_covers(coverage(track(observers(weight, 60)), "x", weight, TRIAL[725:775]), level=0.9)


@pytest.mark.parametrize("weight", [1.0, np.linspace(0, 2, N)], ids=["constant", "learner"])
def test_room_for_jumps_costs_little_where_there_are_none(weight, monkeypatch):
    trials = observers(weight, 20)
    default = track(trials).weights
    monkeypatch.setattr(changes, "room_for_hidden_jumps", lambda walk, _: np.ones_like(walk.x))
    smooth = track(trials).weights
    np.testing.assert_allclose(default["mean"], smooth["mean"])
    assert 1 < np.mean(default.sd / smooth.sd) < 1.15


@pytest.mark.parametrize("cosine", [1, 0.8])
def test_the_interval_on_efficiency_holds_the_true_squared_cosine(cosine):
    rng, ideal, across = np.random.default_rng(0), np.ones(8), np.resize([1, -1], 8)
    X = pd.DataFrame(rng.normal(size=(12 * 600, 8))).add_prefix("x")
    evidence = X @ (cosine * ideal + np.sqrt(1 - cosine**2) * across) / 2
    trials = X.assign(response=evidence > rng.logistic(size=len(X)), observer=X.index // 600)
    options = {"features": list(X), "response": "response", "observer": "observer", "ideal": ideal}
    found = learning.track_weights(trials, **options, random_state=0).measures
    is_covered = found.efficiency_low.le(cosine**2) & found.efficiency_high.ge(cosine**2)
    assert_covers(is_covered.groupby(found.observer).mean())
