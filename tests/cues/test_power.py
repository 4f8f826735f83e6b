import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cuewise import cues

MATCHED = {"A": 1.0, "V": 1.0}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer"}


def power(sigmas=MATCHED, **options):
    return cues.power(sigmas, **({"n_simulations": 400, "random_state": 0} | options))


@pytest.mark.parametrize(("ratio", "n"), [(1.5, 185), (2.0, 499)])
def test_power_is_the_f_tests_where_the_better_cue_is_plain(ratio, n):
    found = power({"A": ratio, "V": 1}, n_trials=n, cutoff=None, strategies=["optimal", "best-cue"], n_experiments=800)
    row = found.power.iloc[0]
    expected = stats.f.sf(stats.f.isf(0.05, n - 1, n - 1) / (1 + ratio**-2), n - 1, n - 1)
    assert row["power"] == pytest.approx(expected, abs=4 * row["power_error"])
    assert row["false_positive"] == pytest.approx(0.05, abs=4 * row["false_positive_error"])


@pytest.mark.slow
def test_groups_who_never_combine_are_not_credited():
    # Each observer has a different better cue, which makes the combination beat either cue's group average.
    found = power(n_trials=60, n_observers=10, spread=0.4, strategies=["optimal", "best-cue"], n_experiments=150)
    assert stats.binomtest(round(150 * found.power["false_positive"].item()), 150, 0.05, "greater").pvalue > 1e-3
    assert found.power["power"].item() > 0.8


@pytest.mark.slow
def test_power_for_choices_is_that_of_the_public_analysis():
    n, design = 150, {"intervals": 2, "n_trials": 360}
    trials = cues.simulate_choices(MATCHED, n_observers=n, **design, random_state=1)
    result = cues.analyze_choices(
        trials, **COLUMNS, stimulus="stimulus", intervals=2, n_simulations=400, random_state=1
    )
    direct = result.tests.query("test == 'benefit'")["rejected"]
    row = power(task="choices", **design, strategies=["optimal"], n_experiments=600).power.iloc[0]
    assert row["power"] == pytest.approx(direct.mean(), abs=4 * np.hypot(direct.sem(), row["power_error"]))


def test_tables_and_the_smallest_design():
    found = power(n_trials=[10, 400], n_observers=[1, 3], n_experiments=20)
    assert found.smallest == {"n_trials": 400, "n_observers": 1, "power": 1.0}
    assert "1 observer with 400 trials per condition" in found.summary()
    assert "pilot" not in found.summary()
    assert found.verdicts.iloc[:, 3:].sum(axis=1).tolist() == pytest.approx([1] * 16)
    stored = pickle.dumps(found)
    assert b"cues._" not in stored
    assert pickle.loads(stored).summary() == found.summary()


def test_failed_fits_are_counted():
    found = power(task="choices", intervals=1, levels=[-0.01, 0.01], n_trials=20, n_observers=2, n_experiments=10)
    assert found.power["failed_fits"].item() == 4 * 2 * 10
    assert found.verdicts["flagged"].tolist() == [1] * 4
    assert found.smallest is None


def test_unequal_cues_bring_a_warning():
    with pytest.warns(UserWarning, match="too unequal.*only 1.4%"):
        power({"A": 6, "V": 1}, n_trials=20, n_experiments=2)


def test_a_pilot_supplies_the_design():
    n, sigmas = 60, {"A": 2.0, "V": 1.5}
    trials = cues.simulate_settings(sigmas, n_observers=n, spread=0.3, random_state=0)
    pilot = cues.analyze_settings(trials, **COLUMNS, cutoff=None, n_simulations=200, random_state=0)
    options = power(pilot, n_trials=20, n_experiments=2).options
    assert options["sigmas"] == pytest.approx(sigmas, rel=4 * 0.32 / np.sqrt(n))
    assert options["spread"] == pytest.approx(0.3, abs=4 * 0.33 / np.sqrt(2 * n))
    assert options["cutoff"] is None
    trials = cues.simulate_choices(sigmas, intervals=2, levels=np.arange(-6, 7), random_state=0)
    pilot = cues.analyze_choices(trials.eval("stimulus = stimulus + 50"), **COLUMNS, stimulus="stimulus", intervals=2)
    options = power(pilot, n_trials=200, n_experiments=2).options
    assert (options["task"], options["intervals"], options["spread"]) == ("choices", 2, 0)
    assert options["levels"] == pytest.approx(np.arange(-6, 7), abs=0.8)


@pytest.mark.parametrize(
    ("n_observers", "true_spread", "options", "expected"),
    [
        (1, 0, {}, "could not be estimated"),
        (6, 1, {}, "from 6 observers"),
        (1, 0, {"spread": 0.25}, "set to 0.25, not estimated"),
    ],
)
def test_the_summary_says_where_the_spread_came_from(n_observers, true_spread, options, expected):
    trials = cues.simulate_settings(MATCHED, n_observers=n_observers, spread=true_spread, random_state=0)
    pilot = cues.analyze_settings(trials, **COLUMNS, n_simulations=200, random_state=0)
    assert expected in " ".join(power(pilot, n_trials=20, n_experiments=1, **options).summary().split())


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_result():
    distributed = pytest.importorskip("distributed")
    options = {"n_trials": 30, "n_observers": [1, 4], "spread": 0.2, "n_experiments": 10}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        remote = power(**options)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2
    assert sum(executed.values()) > 0
    for name, table in power(**options).tables().items():
        pd.testing.assert_frame_equal(remote.tables()[name], table)


@given(st.integers(-12, 12), st.integers(10, 40), st.sampled_from([{}, {"task": "choices", "intervals": 1}]))
@pytest.mark.slow
def test_units_do_not_change_the_verdicts(exponent, n, task):
    options = task | {"n_trials": n, "strategies": ["optimal"], "n_experiments": 3, "n_simulations": 100}
    plain, scaled = (power({"A": unit, "V": 1.2 * unit}, **options) for unit in (1, 10.0**exponent))
    pd.testing.assert_frame_equal(plain.verdicts, scaled.verdicts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigmas": {"A": 1}}, "two or more cues"),
        ({"sigmas": {"A": 1, "V": 0}}, "sigmas"),
        ({"task": "choices"}, "intervals"),
        ({"intervals": 1}, "choices only"),
        ({"strategies": ["best-cue"]}, "must include"),
        ({"strategies": ["optimal", "lazy"]}, "'switching'.*'lazy'"),
        ({"n_trials": []}, "at least one"),
        ({"n_observers": 1000, "n_experiments": 10**6}, "observers to simulate"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        power(**options)


def rates(**options):
    sigmas = {"A": 2.0, "V": 2.0}
    return cues.power(sigmas, strategies=["optimal"], n_simulations=200, random_state=0, **options).rates


@pytest.mark.slow
@pytest.mark.parametrize("design", [{"n_trials": 40}, {"n_trials": 270, "task": "choices", "intervals": 1}])
def test_a_habit_too_faint_to_matter_gives_the_power_of_steady_observers(design):
    faint = {"lapse_bias": 0.5001} if "task" in design else {"lapse": 1e-9}
    whole, quick = rates(**design, **faint, n_experiments=150), rates(**design, n_experiments=600)
    assert abs(whole.benefit[0] - quick.benefit[0]) < 4 * np.hypot(whole.benefit_error[0], quick.benefit_error[0])


@pytest.mark.slow
def test_noise_that_varies_between_sessions_costs_power():
    steady = rates(n_trials=160, n_experiments=400)
    unsteady = rates(n_trials=160, n_sessions=4, shift_sd=1, stretch_sd=0.4, n_experiments=60)
    assert unsteady.benefit[0] < steady.benefit[0] - 4 * unsteady.benefit_error[0]


@pytest.mark.parametrize(
    "design",
    [
        {"conflicts": [-1, 1], "lapse": 0.03},
        {"dimensions": 2, "shift_sd": 1},
        {"dimensions": 3, "conflicts": [-1, 1], "cutoff": None},
        {"task": "choices", "intervals": 2, "conflicts": [-1, 1], "overdispersion": 0.1, "lapse_bias": 0.8},
    ],
)
def test_every_design_takes_habits(design):
    found = rates(n_trials=720, n_observers=[1, 4], n_sessions=2, n_experiments=1, **design)
    assert found.failed_fits.tolist() == [0, 0]


@pytest.mark.parametrize(("habit", "cause"), [({"shift_sd": 1}, "n_sessions"), ({"lapse_bias": 0.9}, "for choices")])
def test_a_habit_that_could_not_show_is_refused(habit, cause):
    with pytest.raises(ValueError, match=cause):
        rates(**habit)


@pytest.mark.slow
@pytest.mark.parametrize("design", [{"n_trials": 60}, {"n_trials": 270, "task": "choices", "intervals": 1}])
def test_as_in_the_analysis_only_the_smallest_conflicts_measure_the_sd(design):
    faint = {"lapse_bias": 0.5001} if "task" in design else {"lapse": 1e-9}
    design = design | {"conflicts": [-2, 0, 2]}
    whole, quick = rates(**design, **faint, n_experiments=100), rates(**design, n_experiments=400)
    assert abs(whole.benefit[0] - quick.benefit[0]) < 4 * np.hypot(whole.benefit_error[0], quick.benefit_error[0])
    with_all = rates(**design, max_conflict=2, n_experiments=400)
    assert with_all.benefit[0] > quick.benefit[0] + 4 * quick.benefit_error[0]
