"""Responses in two and three dimensions, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monte_carlo import assert_mean, assert_rate

from cuewise import cues

AXES = ["response_x", "response_y", "response_z"]
TARGETS = {"A": ["target_A", 0], "V": ["target_V", 0]}


def simulate(**design):
    return cues.simulate_settings({"A": 2.0, "V": 1.5}, **{"dimensions": 2, "random_state": 0} | design)


def analyze(trials, **options):
    columns = {"response": [axis for axis in AXES if axis in trials], "condition": "condition", "observer": "observer"}
    return cues.analyze_settings(trials, **columns | {"n_simulations": 399, "random_state": 0} | options)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_predictions_are_those_of_the_covariances(dimensions):
    trials = simulate(dimensions=dimensions, elongation=3)
    A, V, both = (rows[AXES[:dimensions]].cov().to_numpy() for _, rows in trials.groupby("condition", sort=False))
    plain, matrix = (analyze(trials, cutoff=None, anisotropic=x) for x in (False, True))
    assert (plain.conditions.sigma**2).tolist() == pytest.approx([np.trace(x) for x in (A, V, both)])
    assert plain.combinations.predicted[0] == pytest.approx(1 / np.trace(A) + 1 / np.trace(V))
    assert 1 / matrix.combinations.predicted[0] == pytest.approx(np.trace(A @ np.linalg.inv(A + V) @ V))


@pytest.mark.parametrize("n", [10, 150])
@pytest.mark.slow
def test_trimmed_variances_are_unbiased_for_any_shape(n):
    assert_mean(
        analyze(simulate(elongation=4, n_trials=n, n_observers=300), combined={})
        .conditions.query("condition == 'A'")
        .sigma
        ** 2,
        4,
    )


@pytest.mark.parametrize("anisotropic", [False, True])
@pytest.mark.slow
def test_each_prediction_fits_its_own_observers(anisotropic):
    trials = simulate(elongation=3, anisotropic=anisotropic, conflicts=[-2, 0, 2], n_observers=200)
    result = analyze(trials, target=TARGETS, anisotropic=anisotropic)
    assert_rate(result.combinations.optimal_p_value <= 0.05, 0.05)
    variances = np.array([4, 2.25]) * ([0.9, 0.1] if anisotropic else 1)
    for column in ("observed", "predicted_unbiased"):
        assert_mean(result.weights.query("cue == 'A'")[column], variances[1] / variances.sum())
    assert analyze(trials, target=TARGETS, anisotropic=not anisotropic).group.verdict[0] == (
        "super-optimal" if anisotropic else "sub-optimal"
    )


@pytest.mark.slow
@given(st.floats(0, 2 * np.pi), st.booleans())
def test_turning_the_axes_changes_no_estimate(angle, anisotropic):
    trials = simulate(elongation=2, conflicts=[0, 3], n_trials=30)
    cos, sin = np.cos(angle), np.sin(angle)
    turned = trials.assign(
        response_x=cos * trials.response_x - sin * trials.response_y,
        response_y=sin * trials.response_x + cos * trials.response_y,
        **{
            f"{cue}{axis}": x * trials[f"target_{cue}"]
            for cue in "AV"
            for axis, x in zip("xy", (cos, sin), strict=True)
        },
    )
    one = analyze(trials, target=TARGETS, anisotropic=anisotropic)
    other = analyze(turned, target={cue: [f"{cue}x", f"{cue}y"] for cue in "AV"}, anisotropic=anisotropic)
    for table, column in (
        ("conditions", "sigma"),
        ("observers", "efficiency"),
        ("weights", "observed"),
        ("weights", "predicted"),
    ):
        assert getattr(other, table)[column].tolist() == pytest.approx(getattr(one, table)[column].tolist())


def test_one_sided_conflicts_need_a_baseline():
    result = analyze(simulate(conflicts=2), target=TARGETS)
    assert result.weights.observed.isna().all()
    assert "are missing" in " ".join(result.summary().split())
    assert result.observers.verdict[0] != "flagged"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": 360}, "period.* applies to settings on one axis"),
        ({"protocol": "published"}, "applies to settings on one axis"),
        ({"response": "response_x", "anisotropic": True}, "is for points"),
        ({"response": ["response_x", "response_x"]}, "two or three different"),
        ({"target": "target"}, "needs 2 columns or numbers"),
    ],
)
def test_options_that_do_not_suit_points_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        analyze(simulate(), **options)


def test_points_that_trimming_leaves_on_a_line_are_flagged():
    trials = simulate()
    in_a = trials.index[trials.condition == "A"]
    trials.loc[in_a, "response_y"] = (in_a == in_a[0]).astype(float)
    assert "after trimming, the points lie on a line" in analyze(trials).observers.flag[0]


def test_points_on_a_line_are_flagged():
    assert "lie on a line" in analyze(simulate().assign(response_y=1.0)).observers.flag[0]
