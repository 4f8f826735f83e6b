"""Default curves of observers whose blocks differ."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

from cuewise.psychometric import fit_curves, simulate_curves

COLUMNS = {name: name for name in ("response", "stimulus", "condition", "observer")}
DESIGN = {"locations": {"a": 0, "b": 0}, "lapse": 0, "n_trials": 480, "n_blocks": 4, "random_state": 0}


def fit(trials, **options):
    return fit_curves(trials, **COLUMNS | {"guess": 0, "lapse": 0, "random_state": 0} | options)


def widths(result):
    return result.parameters["midpoint_high"] - result.parameters["midpoint_low"]


@pytest.mark.parametrize("flaw", [{"overdispersion": 0.3}, {"shift_sd": 0.6}, {"stretch_sd": 0.6}])
def test_contrasts_keep_their_level(flaw):
    trials = simulate_curves(**DESIGN, **flaw, n_observers=150)
    default, plain = (fit(trials, overdispersion=kind).contrast("a", "b")["p_value"][:-1] for kind in ("auto", False))
    assert np.mean(default < 0.05) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 150) < np.mean(plain < 0.05)


@pytest.mark.parametrize("scale", [1, -1])
def test_shifts_do_not_flatten_the_curve(scale):
    trials = simulate_curves(**DESIGN | {"n_blocks": 8}, scales=scale, shift_sd=0.8, n_observers=20)
    result = fit(trials)
    assert result.parameters["scale"].mean() == pytest.approx(scale, abs=0.03 + 3 * result.parameters["scale"].sem())
    assert result.parameters["shift_sd"].mean() == pytest.approx(0.8, abs=4 * result.parameters["shift_sd"].sem())
    assert abs(fit(trials, overdispersion=False).parameters["scale"].mean()) > 1.2
    assert "vary by block" in result.methods()


def test_a_shift_that_conditions_share_widens_each_curve_but_not_their_contrast():
    clean = simulate_curves(**DESIGN, levels=np.linspace(-3, 3, 12), n_observers=10)
    shifted = clean.assign(stimulus=clean["stimulus"] + np.array([-0.6, 0.6, 0.2, -0.2])[clean["block"] - 1])
    before, after = fit(clean), fit(shifted)
    assert np.median(widths(after) / widths(before)) > 2
    lengths = [np.median(one.contrast("a", "b")[:-1].eval("high - low")) for one in (before, after)]
    assert lengths[1] < 1.25 * lengths[0]


def test_a_clean_study_keeps_its_intervals():
    trials = simulate_curves(**DESIGN, n_observers=10)
    assert np.mean(widths(fit(trials)) / widths(fit(trials, overdispersion=False))) < 1.05


def test_counts_and_any_name_of_the_sessions_give_the_same_curves():
    trials = simulate_curves(**DESIGN, shift_sd=0.5, overdispersion=0.2, n_observers=2)
    expected = fit(trials).parameters
    counts = trials.groupby(["observer", "condition", "block", "stimulus"], as_index=False)["response"].agg(
        ["sum", "size"]
    )
    renamed = counts.assign(Session=counts.pop("block").map(dict(enumerate("zyxwv"))))
    pd.testing.assert_frame_equal(fit(renamed, response="sum", n_trials="size").parameters, expected, rtol=1e-5)
    named = fit(trials.rename(columns={"block": "visit"}), block="visit").parameters
    pd.testing.assert_frame_equal(named, expected, rtol=1e-5)


def sessions(scales, shifts, n, units=(1, 1)):
    """Fit the expected counts of two conditions, whose midpoints have these `shifts`, [session, condition]."""
    index = pd.MultiIndex.from_product([range(len(shifts)), [0, 1], np.linspace(-4, 4, 11)])
    session, condition, x = (index.get_level_values(level).to_numpy() for level in range(3))
    p = ndtr((x - np.array(shifts)[session, condition]) / np.array(scales)[condition])
    columns = {"session": session, "condition": condition, "stimulus": x * np.array(units)[condition], "observer": 1}
    return fit(pd.DataFrame(columns | {"n": n, "response": np.round(n * p)}), n_trials="n")


SHIFTS = np.tile(np.linspace(-0.7, 0.7, 8)[:, None], 2)
SHIFT_SD = SHIFTS[:, 0].std(ddof=1)


def test_a_shared_shift_cancels_between_a_steep_curve_and_a_shallow_one():
    result, still = sessions([1, 3], SHIFTS, 100), sessions([1, 3], 0 * SHIFTS, 100)
    assert result.parameters["shift_sd"].tolist() == pytest.approx([SHIFT_SD] * 2, rel=0.2)
    lengths = [one.contrast(0, 1, measure="pse").eval("high - low")[0] for one in (result, still)]
    assert lengths[0] < 1.5 * lengths[1]


def test_conditions_in_different_units_have_their_shifts_in_those():
    found = sessions([1, 1], SHIFTS, 100, units=(1, 500)).parameters["shift_sd"]
    assert found.tolist() == pytest.approx([SHIFT_SD, 500 * SHIFT_SD], rel=0.2)


def test_huge_counts_do_not_hide_the_shifts_or_bias_the_scale():
    for row in sessions([1, 1], SHIFTS, 10**5).parameters.itertuples():
        assert row.shift_sd == pytest.approx(SHIFT_SD, rel=0.2)
        assert row.midpoint_high == pytest.approx(stats.t.ppf(0.975, 7) * SHIFT_SD / np.sqrt(8), rel=0.25)
        assert row.scale_low < 1 < row.scale_high
