"""Observers whose lapses favour one response. All data are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cuewise.psychometric import fit_curves, simulate_curves

COLUMNS = {"response": "response", "stimulus": "stimulus", "observer": "observer", "random_state": 0}
FALSE_ALARMS = {"lapse": 0.15, "lapse_bias": 14 / 15, "levels": np.linspace(-3, 3, 8)}


def test_the_posterior_is_that_of_importance_sampling_from_the_prior():
    trials = simulate_curves(**FALSE_ALARMS, n_trials=64, random_state=0)
    counts = trials.groupby("stimulus").response.agg(["sum", "size"])
    rng, n, span, step = np.random.default_rng(0), 400_000, 6, 6 / 7
    midpoint, scale = rng.uniform(-4, 4, n), np.exp(rng.uniform(-5, 3, n))
    lapse, bias = rng.beta(1.5, 10, n), rng.beta(1.2, 1.2, n)
    width = scale * 2 * stats.norm.ppf(0.95)
    prior = np.sqrt(width) / (1 + (step / width) ** 2 + (width / (2 * span)) ** 3) / (1 + (midpoint / span) ** 4)
    p = lapse * bias + (1 - lapse) * stats.norm.cdf((counts.index.to_numpy()[:, None] - midpoint) / scale)
    weight = prior * np.exp(counts["sum"].to_numpy() @ np.log(p) + (8 - counts["sum"].to_numpy()) @ np.log1p(-p))
    weight /= weight.sum()

    found = fit_curves(trials, **COLUMNS).parameters.iloc[0]
    for name, draws in {"midpoint": midpoint, "scale": scale, "lapse": lapse, "lapse_bias": bias}.items():
        for end, level in {"_low": 0.025, "": 0.5, "_high": 0.975}.items():
            is_below = draws < found[name + end]
            standard_error = np.linalg.norm(weight * (is_below - level))
            assert abs(weight @ is_below - level) < 4 * standard_error + 0.005, name + end  # with the grid's error
    assert found["guess"] == found["guess_high"] == 0


@pytest.mark.parametrize("pool", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_false_alarms_do_not_move_the_midpoint(pool, is_mirrored):
    trials = simulate_curves(**FALSE_ALARMS, n_trials=4000, n_observers=8, random_state=0)
    if is_mirrored:
        trials = trials.assign(stimulus=-trials.stimulus, response=1 - trials.response)
    result = fit_curves(trials, **COLUMNS, pool=pool)
    curves = result.parameters[:8]
    standard_error = (curves.midpoint_high - curves.midpoint_low).mean() / 3.92
    assert abs(curves.midpoint.mean()) < 3 * standard_error  # the errors of pooled curves are not independent
    assert (abs(curves.lapse_bias - 0.5) > 0.3).all()
    assert abs(fit_curves(trials, **COLUMNS, guess=0).parameters.midpoint.mean()) > 3 * standard_error
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).predict(), result.predict())
    far_end = result.predict([30 if is_mirrored else -30]).fitted.mean()
    assert far_end == pytest.approx(0.86 if is_mirrored else 0.14, abs=0.02)


def test_many_false_alarms_are_no_scores_if_the_answer_is_yes():
    trials = simulate_curves(3, guess=0.3, levels=np.arange(7), n_trials=7000, random_state=0)
    with pytest.raises(ValueError, match='false alarms, pass guess="shared"'):
        fit_curves(trials, **COLUMNS)
    worded = trials.assign(response=np.where(trials.response, "Yes", "No"))
    curve = fit_curves(worded, **COLUMNS, positive="Yes", confidence=0.995).parameters.iloc[0]
    assert curve.midpoint_low < 3 < curve.midpoint_high < curve.midpoint_low + 0.5
