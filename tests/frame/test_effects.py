"""The model of effects, against the classical tests and on awkward designs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS, add_constant
from statsmodels.stats.anova import AnovaRM

from cuewise._analysis.effects import tables
from cuewise._analysis.effects.model import GroupModel
from cuewise._analysis.effects.question import Question
from cuewise._analysis.means import holm
from cuewise._analysis.measures import Cell, Draws, Gaussian, Names


def model_of(values, se=1e-6, *, conditions=None, factors=("cue",), columns=None, **question):
    """`values` is [observer, cell], with NaN for a missing cell."""
    errors = np.broadcast_to(se, np.shape(values))
    conditions = conditions or range(np.shape(values)[1])
    cells = [
        Cell(observer, condition, Gaussian(value, error))
        for observer, (own, own_errors) in enumerate(zip(values, errors, strict=True))
        for condition, value, error in zip(conditions, own, own_errors, strict=True)
    ]
    columns = {name: dict(enumerate(own)) for name, own in (columns or {}).items()}
    return GroupModel.fitted(cells, Names(factors, observer_columns=columns), Question(**question))


def terms(model, *by):
    return tables.terms(model, list(by)).set_index("term")


@given(st.integers(0, 1000), st.integers(3, 20), st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([1e-6, 0.5]))
def test_like_cells_give_the_paired_t_test_in_any_units(seed, n, unit, se):
    values = unit * (np.random.default_rng(seed).normal(size=(n, 2)) + 100)
    model = model_of(values, unit * se)
    expected = stats.ttest_rel(*values.T)
    found = model.estimate(np.array([[1, -1]])).mean
    assert [found.p_value(), found.df] == pytest.approx([expected.pvalue, n - 1], rel=1e-5)
    assert found.with_interval(0.05)[1:] / unit == pytest.approx(
        np.array(expected.confidence_interval()) / unit, abs=1e-5
    )


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(2, 9))
def test_two_groups_give_welch_s_test(seed, n_first, n_second):
    group = np.repeat([0, 1], [n_first, n_second])
    values = np.random.default_rng(seed).normal(size=(group.size, 2)) * (1 + 2 * group[:, None])
    found = terms(model_of(values, columns={"group": group.tolist()}, by=["group"]), "cue", "group")
    for term, own in (("group", values.mean(axis=1)), ("cue:group", values @ [1, -1])):
        expected = stats.ttest_ind(own[group == 0], own[group == 1], equal_var=False)
        assert found.loc[term, ["p_value", "df"]].tolist() == pytest.approx([expected.pvalue, expected.df], rel=1e-4)


def test_two_factors_give_the_repeated_measures_anova_with_greenhouse_and_geisser_s_correction():
    values = np.random.default_rng(0).normal(size=(12, 6)) * [1, 1, 3, 1, 2, 1]
    conditions = [(a, b) for a in "xy" for b in (1, 2, 3)]
    found = terms(model_of(values, conditions=conditions, factors=("a", "b")), "a", "b")
    long = pd.DataFrame(
        [(who, *one, value) for who, own in enumerate(values) for one, value in zip(conditions, own, strict=True)]
    )
    expected = AnovaRM(long.set_axis(["who", "a", "b", "y"], axis=1), "y", "who", ["a", "b"]).fit().anova_table
    np.testing.assert_allclose(found["statistic"], expected["F Value"], rtol=1e-5)

    centred = np.eye(3) - 1 / 3
    variances = np.linalg.eigvalsh(centred @ np.cov(values.reshape(12, 2, 3).mean(axis=1).T) @ centred)
    epsilon = variances.sum() ** 2 / (2 * np.sum(variances**2))
    assert found.loc["b", ["df_effect", "df"]].tolist() == pytest.approx([2 * epsilon, 22 * epsilon], rel=1e-5)


def test_a_slope_is_that_of_least_squares_with_robust_errors():
    rng = np.random.default_rng(0)
    age = rng.uniform(5, 70, 25)
    values = 0.02 * age[:, None] + rng.normal(size=(25, 2))
    model = model_of(values, columns={"age": age.tolist()}, covariates=["log(age)"])
    found = model.estimate(np.array([[0.5, 0.5]]), "log(age)").mean
    expected = OLS(values.mean(axis=1), add_constant(np.log(age))).fit(cov_type="HC2")
    assert [found.value, found.error] == pytest.approx([expected.params[1], expected.bse[1]], rel=1e-5)


def test_a_vague_outlier_hardly_counts_and_a_precise_one_is_named():
    values, errors = np.random.default_rng(0).normal(size=(10, 2)), np.full((10, 2), 0.1)
    contrast = np.array([[1, -1]])
    without = model_of(values[1:], errors[1:]).estimate(contrast).mean
    values[0, 0], errors[0, 0] = 30, 30
    assert model_of(values, errors).estimate(contrast).mean.value == pytest.approx(without.value, abs=without.error / 2)
    assert model_of(values).dominant_observer(contrast) == "0"


def test_an_observer_who_lacks_a_cell_does_not_bias_its_mean():
    rng = np.random.default_rng(0)
    values = 3 * rng.normal(size=(40, 1)) + 0.2 * rng.normal(size=(40, 2))
    values[values[:, 0] > 1, 1] = np.nan  # the worst observers did not finish
    found = model_of(values).estimate(np.array([[1, -1]])).mean
    assert abs(found.value) < 3 * found.error < 0.5 < np.nanmean(values, axis=0) @ [1, -1]


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_draws_from_a_gaussian_likelihood_give_what_it_does(seed):
    rng = np.random.default_rng(seed)
    values, errors = rng.normal(size=(15, 2)), np.full((15, 2), 0.5)
    normals = stats.norm.ppf(stats.qmc.Sobol(2, seed=seed).random(2048)).T
    cells = []
    for (observer, cell), value in np.ndenumerate(values):
        # The posterior under a prior of N(1, 2²), which has to be divided out.
        draws = (value / 0.25 + 1 / 4) / 4.25 + normals[0] / np.sqrt(4.25)
        evidence = Draws(np.array([draws, normals[1]]), stats.norm.logpdf(draws, 1, 2), True)
        cells.append(Cell(observer, cell, evidence))
    weights = np.array([[0.5, 0.5]])
    found, expected = (
        one.estimate(weights).mean for one in (GroupModel.fitted(cells, Names()), model_of(values, errors))
    )
    assert [found.value, found.error] == pytest.approx([expected.value, expected.error], abs=0.05 * expected.error)


def test_a_condition_that_serves_two_levels_is_one_cell():
    values = np.random.default_rng(0).normal(size=(8, 3))
    model = model_of(values, conditions=[("A", None), ("V", 1), ("V", 2)], factors=("cue", "noise"))
    found = terms(model, "cue", "noise")["p_value"]
    assert found["noise"] == pytest.approx(stats.ttest_rel(values[:, 1], values[:, 2]).pvalue, rel=1e-5)
    assert found["cue"] == pytest.approx(stats.ttest_rel(values[:, 0], values[:, 1:].mean(axis=1)).pvalue, rel=1e-5)


def test_holm_s_adjustment_skips_tests_that_were_not_made():
    np.testing.assert_allclose(holm([0.04, np.nan, 0.01, 0.03]), [0.06, np.nan, 0.03, 0.06])


def test_a_covariate_that_is_constant_in_one_cell_gives_that_cell_no_mean():
    values = np.random.default_rng(0).normal(size=(10, 2))
    values[5:, 1] = np.nan
    model = model_of(values, columns={"dose": [0] * 5 + [1] * 5}, covariates=["dose"])
    whole, partial = (model.estimate(weights) for weights in np.eye(2)[:, None])
    assert whole.mean.value == pytest.approx(values[:, 0].mean(), abs=1e-4)
    assert np.isnan(partial.mean.value)
    assert "a covariate is constant" in partial.doubt
    assert terms(model, "cue")["p_value"].isna().all()


def test_values_that_are_all_the_same_have_no_test():
    row = terms(model_of(np.zeros((6, 2))), "cue").loc["cue"]
    assert np.isnan(row["p_value"])
    assert row["note"] == "every observer has the same value"


@pytest.mark.parametrize("seed", range(8))
def test_a_condition_whose_likelihoods_only_slope_does_not_upset_the_other(seed):
    rng = np.random.default_rng(seed)
    centres, cells = rng.normal(size=4), []
    for observer, centre in enumerate(centres):
        sloping = rng.uniform(-9, -3, (2, 512))
        cells.append(Cell(observer, 0, Draws(rng.normal([[centre], [0]], 0.01, (2, 512)), np.zeros(512), True)))
        cells.append(Cell(observer, 1, Draws(sloping, sloping[0], False)))
    found = GroupModel.fitted(cells, Names()).estimate(np.array([[1, 0]])).mean
    assert found.with_interval(0.05)[1:] == pytest.approx(stats.ttest_1samp(centres, 0).confidence_interval(), abs=0.02)
