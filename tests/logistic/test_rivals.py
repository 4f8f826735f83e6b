"""`logistic.compare`, against refits by hand and against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold

from cuewise import BayesianLogisticClassifier, logistic, priors

RNG = np.random.default_rng(0)
TRIALS = pd.DataFrame({"x": RNG.normal(size=240), "who": np.arange(240) % 6})
TRIALS["y"] = 1.5 * TRIALS.x + RNG.normal(size=6)[TRIALS.who] + RNG.logistic(size=240) > 0


def fit(formula, table=TRIALS, **given):
    return BayesianLogisticClassifier(formula=formula, random_state=0).fit(table, **given)


@pytest.fixture(scope="module")
def models():
    return {"flat": fit("y ~ 1"), "mixed": fit("y ~ x + (1 | who)")}


def test_leave_one_out_pairs_the_rows(models):
    flat, mixed = (model.loo(TRIALS) for model in models.values())
    found = logistic.compare(models, TRIALS)
    gaps = mixed.pointwise.elpd - flat.pointwise.elpd
    assert (found.index.tolist(), found.verdict.tolist()) == (["mixed", "flat"], ["best", "worse"])
    expected = [flat.elpd, flat.se, gaps.sum(), np.sqrt(240) * gaps.std(ddof=0)]
    np.testing.assert_allclose(found.loc["flat", ["elpd", "se", "behind", "behind_se"]].tolist(), expected)


@pytest.mark.parametrize("by_group", [False, True])
def test_folds_are_refits_by_hand(models, by_group):
    cv, groups = (GroupKFold(3), TRIALS.who) if by_group else (KFold(3), None)
    scores, variance = np.empty(240), 0.0
    for train, test in cv.split(TRIALS, groups=groups):
        refit = clone(models["mixed"]).fit(TRIALS.iloc[train])
        p = np.exp(refit.log_likelihood(TRIALS.iloc[test])).reshape(4000, -1)
        scores[test] = np.log(p.mean(axis=0))
        variance += np.var((p / p.mean(axis=0)).sum(axis=1)) / 1000  # effective draws
    found = logistic.compare(models, TRIALS, cv=cv, groups=groups).loc["mixed"]
    error = 4 * np.sqrt(2 * variance)
    assert found.elpd == pytest.approx(scores.sum(), abs=error)
    units = np.bincount(TRIALS.who, scores) if by_group else scores
    assert found.se == pytest.approx(np.sqrt(units.size) * units.std(ddof=1), abs=error)


def test_leaving_out_each_group_of_counts_is_the_integral():
    table = pd.DataFrame({"who": np.arange(12) % 6, "n": 12, "k": [1, 3, 9, 5, 2, 7, 0, 4, 11, 4, 3, 8]})
    prior = {"intercept": priors.Normal(2), "who": priors.Normal(1)}
    model = BayesianLogisticClassifier(prior, formula="k | trials(n) ~ (1 | who)", random_state=0).fit(table)

    mean, sd = np.meshgrid(np.linspace(-5, 5, 81), np.arange(0.025, 5, 0.05))
    z = np.linspace(-6, 6, 121)
    by_row = stats.binom.pmf(table.k.to_numpy()[:, None, None, None], 12, expit(mean[..., None] + sd[..., None] * z))
    by_group = by_row.reshape(2, 6, *by_row.shape[1:]).prod(axis=0) @ stats.norm.pdf(z)
    posterior = stats.norm.pdf(mean, 0, 2) * stats.norm.pdf(sd) * by_group.prod(axis=0)
    without = posterior / by_group[table.who]
    without /= without.sum(axis=(1, 2), keepdims=True)
    first, second = (np.sum(without * (by_row**power @ stats.norm.pdf(z) / 10), axis=(1, 2)) for power in (1, 2))
    error = np.sqrt(2 * np.sum(second / first**2 - 1) / 1000)  # for two rows that share 1,000 effective draws
    assert logistic.compare({"only": model}, table, groups="who").elpd.iloc[0] == pytest.approx(
        np.log(first).sum(), abs=4 * error
    )


def test_a_weighted_row_s_trials_go_to_different_folds():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1]})
    weights = [700, 300, 400, 600]
    model = {"only": fit("y ~ x", table, sample_weight=weights)}
    by_folds, by_trial = (logistic.compare(model, table, None, weights, cv=cv, random_state=0) for cv in (10, "loo"))
    by_splitter = logistic.compare(model, table, None, weights, cv=KFold(4, shuffle=True, random_state=0))
    for found in (by_folds, by_splitter):
        assert found.elpd.iloc[0] == pytest.approx(by_trial.elpd.iloc[0], abs=3)  # whole rows would lose thousands


def test_rows_of_no_trials_change_no_error():
    table = pd.DataFrame({"n": [10] * 12 + [0] * 12, "k": [3, 4, 5, 6] * 3 + [0] * 12})
    model = {"only": fit("k | trials(n) ~ 1", table)}
    pd.testing.assert_frame_equal(logistic.compare(model, table), logistic.compare(model, table[:12]))


def test_models_without_a_formula_take_their_own_columns():
    X = TRIALS[["x", "who"]]
    models = {name: BayesianLogisticClassifier(random_state=0).fit(X[[name]], TRIALS.y) for name in X}
    bare = {name: BayesianLogisticClassifier(random_state=0).fit(X[[name]].to_numpy(), TRIALS.y) for name in X}
    of_arrays = logistic.compare(bare, {name: X[[name]].to_numpy() for name in X}, TRIALS.y)
    pd.testing.assert_frame_equal(logistic.compare(models, TRIALS, TRIALS.y), of_arrays)


@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize(
    ("rival", "message"),
    [
        (lambda table: fit("y ~ x", table[1:]), "not fitted to these rows"),
        (lambda table: fit("y ~ x", table.assign(x=table.x[::-1].to_numpy())), "not fitted to these rows"),
        (lambda table: fit("y ~ x", table, sample_weight=2), "not fitted to these rows"),
        (lambda table: fit("other ~ x", table), "different responses"),
        (lambda table: fit("y | trials(2) ~ x", table), "different responses"),
        (lambda table: BayesianLogisticClassifier(formula="y ~ x").sample_prior(table), "not fitted to these rows"),
    ],
)
def test_models_of_other_rows_are_refused(models, rival, message, cv):
    table = TRIALS.assign(other=np.arange(240) % 2 == 0)
    with pytest.raises(ValueError, match=message):
        logistic.compare({"flat": models["flat"], "rival": rival(table)}, table, cv=cv)
