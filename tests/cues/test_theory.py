import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from cuewise.cues import theory
from cuewise.cues._optimum import equicorrelated_optimum

reliabilities = st.lists(st.floats(0.1, 10), min_size=2, max_size=5).map(np.array)


@pytest.mark.parametrize(
    ("r", "correlation", "nonnegative", "weights", "combined"),
    [
        ((1, 2), 0, True, (1 / 3, 2 / 3), 3),
        ((0.5, 2), 0.9, False, (-0.571, 1.571), 3.684),
        ((0.5, 2), 0.9, True, (0, 1), 2),
    ],
)
def test_the_papers_examples(r, correlation, nonnegative, weights, combined):
    options = {"correlation": correlation, "nonnegative": nonnegative}
    assert theory.optimal_weights(r, **options) == pytest.approx(weights, abs=5e-4)
    assert theory.optimal_reliability(r, **options) == pytest.approx(combined, abs=5e-4)
    assert theory.combined_reliability(r, weights, correlation=correlation) == pytest.approx(combined, abs=5e-4)


def test_two_cue_formulas():
    assert theory.corrected_reliabilities([1, 4], correlation=0.3) == pytest.approx([1 - 0.6, 4 - 0.6])
    assert theory.negative_weight_threshold([0.5, 2]) == pytest.approx(0.5)
    assert theory.advantage_threshold([0.5, 2]) == pytest.approx(0.8)
    assert [theory.region([1, 2], combined) for combined in (0.5, 1.5, 2.5, 3.5)] == list("ABCD")
    assert theory.prior_bias([1, 2], [10, 0], prior_mean=2, prior_reliability=1) == pytest.approx([-2, 0.5])


@given(st.integers(0, 1000), st.integers(2, 6))
def test_nonnegative_weights_solve_the_quadratic_programme(seed, n_cues):
    rng = np.random.default_rng(seed)
    covariance = np.cov(rng.normal(size=(n_cues, 12)) + rng.normal(size=12) * rng.uniform(0, 3, (n_cues, 1)))
    sd = np.sqrt(np.diag(covariance))
    best = minimize(
        lambda w: w @ covariance @ w,
        np.full(n_cues, 1 / n_cues),
        bounds=[(0, 1)] * n_cues,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-13,
    )
    assert theory.optimal_weights(sd**-2, correlation=covariance / np.outer(sd, sd)) == pytest.approx(best.x, abs=1e-4)


@given(reliabilities, st.floats(0, 0.99), st.booleans())
def test_the_closed_form_agrees_with_the_solver(r, correlation, nonnegative):
    expected = theory.optimal_reliability(r, correlation=correlation, nonnegative=nonnegative)
    assert equicorrelated_optimum(r, correlation, nonnegative) == pytest.approx(expected)


@given(reliabilities.filter(lambda r: r.max() > 1.1 * r.min()))
def test_thresholds_mark_the_crossings(r):
    weights = theory.optimal_weights(r, correlation=theory.negative_weight_threshold(r), nonnegative=False)
    assert weights.min() == pytest.approx(0, abs=1e-8)
    crossing = theory.advantage_threshold(r)
    assert theory.optimal_reliability(r, correlation=crossing, nonnegative=False) == pytest.approx(r.sum())


@pytest.mark.parametrize(
    ("r", "correlation", "message"),
    [
        ([], 0, "one number for each"),
        ([1, 0], 0, "positive"),
        ([1, np.inf], 0, "finite"),
        ([1, 1], 1.5, "between -1 and 1"),
        ([1, 1], np.eye(3), "2 x 2"),
        ([1, 1, 1], -0.9, r"\[0, 1, 2\] are impossible"),
        ([1, 2], -1, "cancels all noise"),
    ],
)
def test_bad_input_is_named(r, correlation, message):
    with pytest.raises(ValueError, match=message):
        theory.optimal_weights(r, correlation=correlation)
