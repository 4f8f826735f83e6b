"""Weights and classification images from ratings."""

import numpy as np
import pandas as pd
import pytest

from cuewise import learning

COLUMNS = {"features": ["a", "b"], "response": "response", "observer": "observer", "random_state": 0}


def simulated(**design):
    design = {"step_sd": 0, "boundaries": [-2, 0, 2], "n_trials": 200, "random_state": 0} | design
    return learning.simulate_drift({"intercept": 0, "a": 2, "b": -1}, **design)


def test_ratings_give_the_weights_more_precisely_than_their_choices():
    trials = simulated(n_observers=10)
    result = learning.analyze_blocks(trials, **COLUMNS, ordered=True, n_references=0)
    binary = learning.analyze_blocks(trials.assign(response=trials["response"] > 2), **COLUMNS, n_references=0)
    means = result.weights.groupby("feature")["mean"]
    assert np.all(np.abs(means.mean() - [2, -1]) < 4 * means.sem())
    assert result.weights["sd"].mean() < 0.8 * binary.weights["sd"].mean()
    assert result.covariates["term"][:3].tolist() == ["1|2", "2|3", "3|4"]
    image = result.weights.groupby("feature")["classic"].mean()
    assert image["a"] / image["b"] == pytest.approx(-2, rel=0.1)
    assert result.effects("weight[a]").means["estimate"][0] == pytest.approx(2, abs=0.15)


def test_two_ratings_are_choices():
    trials = simulated(boundaries=[0])
    pd.testing.assert_frame_equal(
        *(learning.analyze_blocks(trials, **COLUMNS, ordered=one).weights for one in (True, None))
    )


def test_accuracy_is_that_of_the_halves_of_the_scale(tmp_path):
    trials = simulated(boundaries=[-1, 1]).eval("category = 2 * a > b")
    names = trials.assign(response=pd.Categorical.from_codes(trials["response"] - 1, ["no", "unsure", "yes"], True))
    result = learning.analyze_blocks(names, **COLUMNS, category="category", ideal=[2, -1], history={"response": 1})
    (found,) = result.blocks.itertuples()
    credit = (trials["response"] - 1) / 2
    assert found.percent_correct == pytest.approx(100 * np.where(trials["category"], credit, 1 - credit).mean())
    assert found.predicted_correct_low < found.percent_correct < found.predicted_correct_high
    assert found.perfect_dot_product > 0.99
    assert "cumulative logistic" in result.report(tmp_path / "report.html").read_text(encoding="utf-8")


def test_refusals():
    trials = simulated(n_observers=3)
    with pytest.raises(ValueError, match="ordered=True"):
        learning.analyze_blocks(trials, **COLUMNS)
    with pytest.raises(ValueError, match="same cutpoints"):
        learning.analyze_blocks(trials, **COLUMNS, ordered=True, pool=True)
