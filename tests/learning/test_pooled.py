import numpy as np
import pandas as pd
import pytest

from cuewise import BayesianLogisticClassifier, learning, plot, priors

FEATURES = ["a", "b", "c"]
COLUMNS = {"features": FEATURES, "response": "response", "observer": "observer", "random_state": 0}


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(0)
    X, observer = rng.normal(size=(900, 3)), np.arange(900) % 15
    response = np.vecdot(X, rng.normal([1, -0.5, 0], 0.1, (15, 3))[observer]) + rng.logistic(size=900) > 0
    return pd.DataFrame(X, columns=FEATURES).assign(observer=observer, response=response)


def test_pooled_blocks_are_the_multilevel_model(trials):
    trials = trials.assign(**(trials[FEATURES] - trials[FEATURES].mean()))
    result = learning.analyze_blocks(trials, **COLUMNS, ideal=[2, -1, 0], pool=True)
    varying = priors.Varying("observer", slopes=FEATURES, correlated=False, autoscale=True)
    model = BayesianLogisticClassifier(varying=[varying], random_state=1).fit(trials.iloc[:, :4], trials["response"])
    each = model.coef_[0] + model.varying_draws_["observer"][..., 1:].mean(axis=(0, 1))
    for table, expected in ((result.population, model.coef_[0]), (result.weights, each.ravel())):
        assert np.all(np.abs(table["mean"] - expected) < 6 * table["sd"] / np.sqrt(table["ess_bulk"]))
    apart = learning.analyze_blocks(trials, **COLUMNS, ideal=[2, -1, 0], n_references=0)
    assert result.blocks["dot_product"].mean() > apart.blocks["dot_product"].mean()
    assert "In the population" in result.summary()
    assert apart.population.empty

    np.testing.assert_allclose(plot.population_template(result).lines[-1].get_ydata(), result.population["mean"])
    alone, pooled = (
        line.get_ydata() for line in plot.shrinkage(model, trials.iloc[:, :4], trials["response"], term="a").lines[-2:]
    )
    np.testing.assert_allclose(pooled, np.sort(each[:, 0]))
    own = apart.weights.query("feature == 'a'")["mean"].to_numpy()[each[:, 0].argsort()]
    assert np.corrcoef(alone, own)[0, 1] > 0.98
    assert alone.std() > 1.5 * pooled.std()


def test_pooling_needs_observers(trials):
    with pytest.raises(ValueError, match="at least 3 observers"):
        learning.analyze_blocks(trials.query("observer < 2"), **COLUMNS, pool=True)


def test_a_feature_s_offset_moves_only_the_intercepts(trials):
    near, far = (
        learning.analyze_blocks(trials.assign(a=trials["a"] + shift), **COLUMNS, pool=True) for shift in (0, 30)
    )
    assert np.all(
        np.abs(far.weights["mean"] - near.weights["mean"]) < 6 * near.weights["sd"] / near.weights["ess_bulk"] ** 0.5
    )
    moved = far.covariates["mean"] + 30 * far.weights["mean"].to_numpy()[::3]
    assert np.all(
        np.abs(moved - near.covariates["mean"]) < 6 * near.covariates["sd"] / near.covariates["ess_bulk"] ** 0.5
    )
