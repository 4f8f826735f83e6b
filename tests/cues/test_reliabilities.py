"""The five tests and their verdicts, on tables of reliabilities."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from cuewise import cues
from cuewise._core import seeding
from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.design import Design
from cuewise.cues._settings.null import measure_variances
from cuewise.cues._verdicts.inference import ObserverTests, Protocol

IO = {"L1": 0.48, "L2": 0.64, "T1": 0.93, "T2": 1.39, "T1+L1": 1.14, "T1+L2": 1.45, "T2+L1": 1.54, "T2+L2": 1.85}
PAIRS = [(2, 0), (2, 1), (3, 0), (3, 1)]


def analyze(reliabilities, n_trials=60, **options):
    return cues.analyze_reliabilities(reliabilities, n_trials=n_trials, random_state=0, **options)


def bounds(tests):
    return [*tests.loc["optimal", ["lower", "upper"]], tests.loc["benefit", "upper"], tests.loc["linear", "lower"]]


def test_observer_io():
    tests = analyze(IO, protocol="published", n_simulations=20_000).tests.set_index("test")
    assert tests.loc[["optimal", "benefit", "linear"], "statistic"].tolist() == pytest.approx(
        [86.52, 129.57, 265.79], abs=0.005
    )
    # Both sets of bounds are simulated, each with a standard error near 0.35%.
    assert bounds(tests) == pytest.approx([76.0, 129.5, 129.5, 77.2], rel=0.02)


def test_observer_io_with_a_trimmed_null_that_keeps_the_cue_picked_in_the_data():
    samples = np.random.default_rng(0).normal(size=(60, 100_000))
    variances = np.var(samples, axis=0, ddof=1, where=np.abs(stats.zscore(samples, ddof=1)) < 2)
    log_error = np.log(np.random.default_rng(1).choice(variances, (8, 100_000)))
    # Both textures beat both line cues, so each index is four combinations over two single cues.
    null = 100 * np.exp(log_error[:2].mean(axis=0) - log_error[4:].mean(axis=0))
    tests = analyze(IO, n_simulations=20_000).tests.set_index("test")
    assert bounds(tests) == pytest.approx([71.6, 136.4, *np.quantile(null, [0.95, 0.05])], rel=0.02)


def test_observer_io_with_a_trimmed_null_that_picks_its_cue_afresh():
    protocol = Protocol("published", 200_000, 0.95)
    measured = measure_variances(np.array([*IO.values()]), [60] * 8, Trimming(2.0), 200_000, seeding.stream(0))
    outcomes = ObserverTests(Design.from_labels(list(IO), None), measured, protocol).outcomes
    assert [outcomes["benefit"].upper, outcomes["linear"].lower] == pytest.approx([135.6, 73.7], rel=0.01)


def test_the_benefit_test_without_trimming_is_the_f_test():
    n_simulations = 50_000
    result = analyze(
        {"A": 1, "V": 2, "A+V": 2.8}, {"A": 30, "V": 40, "A+V": 90}, cutoff=None, n_simulations=n_simulations
    )
    expected = stats.f.sf(2.8 / 2, 39, 89)
    p_value = result.tests.set_index("test").loc["benefit", "p_value"]
    assert p_value == pytest.approx(expected, abs=4 * np.sqrt(expected / n_simulations))
    interval = result.conditions.loc[0, ["low", "high"]].tolist()
    assert interval == pytest.approx(stats.chi2.ppf([0.025, 0.975], 29) / 29, rel=0.02)


@pytest.mark.parametrize(
    ("combined", "n", "calibrated", "published"),
    [
        (6.0, 2000, "super-optimal", "super-optimal"),
        (3.0, 2000, "optimal", "optimal"),
        (2.5, 2000, "sub-optimal", "optimal-correlated"),
        (2.0, 2000, "no-benefit", "optimal-correlated"),
        (1.3, 2000, "no-benefit", "no-benefit"),
        (0.6, 2000, "interference", "interference"),
        (2.2, 20, "inconclusive", "optimal"),
    ],
)
def test_verdicts(combined, n, calibrated, published):
    for protocol, verdict in {"calibrated": calibrated, "published": published}.items():
        result = analyze({"A": 1, "V": 2, "A+V": combined}, n, protocol=protocol, n_simulations=400)
        assert result.observers["verdict"].item() == verdict
        assert result.observers["correlation_could_explain"].item() == (published == "optimal-correlated")
        assert f"({verdict})" in result.summary()
        falls_short = verdict in ("sub-optimal", "no-benefit", "optimal-correlated")
        assert ("With one combined condition" in result.summary()) == falls_short


@pytest.mark.parametrize("nonnegative", [True, False])
def test_the_correlation_maximises_the_exact_likelihood(nonnegative):
    observed, df = np.array([0.48, 0.64, 0.93, 1.39, 0.95, 1.2, 1.5, 1.45]), 199

    def deviance(rho):
        def given_singles(log_singles):
            r = np.exp(log_singles)
            both = [
                cues.theory.optimal_reliability(r[[i, j]], correlation=rho, nonnegative=nonnegative) for i, j in PAIRS
            ]
            ratio = np.append(r, both) / observed
            return df * np.sum(ratio - 1 - np.log(ratio))

        return optimize.minimize(given_singles, np.log(observed[:4]), tol=1e-3).fun

    row = analyze(dict(zip(IO, observed, strict=True)), df + 1, cutoff=None, nonnegative=nonnegative).observers.iloc[0]
    best = optimize.minimize_scalar(deviance, bounds=(0, 0.7), options={"xatol": 0.005})
    assert row["correlation"] == pytest.approx(best.x, abs=0.03)
    assert deviance(row["correlation_low"]) - best.fun == pytest.approx(3.84, abs=0.7)


def test_several_observers_and_a_missing_value():
    table = pd.DataFrame([IO, {k: 2 * v for k, v in IO.items()}, IO | {"L2": np.nan}], index=["a", "b", "c"])
    result = analyze(table)
    assert result.observers["flag"].tolist() == ["", "", "L2: no reliability"]
    assert result.group["n_observers"].tolist() == [3] * 3
    assert result.group_combinations["n_observers"].tolist() == [3, 2, 3, 2]
    assert "could not be tested (L2: no reliability)" in " ".join(result.summary().split())


def test_the_group_test_is_a_t_test_on_log_efficiencies():
    both = 3 * np.exp([-0.5, -0.1, 0.1, -0.3, -0.4])
    result = analyze({index: {"A": 1, "V": 2, "A+V": r} for index, r in enumerate(both)}, 5000, n_simulations=200)
    expected, found = stats.ttest_1samp(np.log(both / 3), 0), result.group.set_index("test").loc["optimal"]
    assert found["p_value"] == pytest.approx(expected.pvalue, rel=0.03)
    assert [found["low"], found["high"]] == pytest.approx(100 * np.exp(expected.confidence_interval()), rel=0.003)


def test_the_group_allows_for_picking_the_best_of_noisy_cues():
    # With matched cues, the larger of two log reliabilities of SD s is too high by s / sqrt(pi).
    n, equal = 200, {"A": 1, "V": 1, "A+V": 1}
    group = analyze({"a": equal, "b": equal}, n, cutoff=None, n_simulations=50_000).group.set_index("test")
    bias = np.sqrt(2 / (n - 1) / np.pi) * (3 - np.sqrt(2))  # twice the first round's, less what the second adds
    assert np.log(group.loc[["benefit", "linear"], "statistic"] / 100).tolist() == pytest.approx(
        [bias, -bias], rel=0.03
    )


def test_pickles_name_only_public_paths():
    result = analyze({("x", None): 1.0, ("y", 1): 2.0, ("xy", 1): 3.0}, combined={("xy", 1): [("x", None), ("y", 1)]})
    stored = pickle.dumps(result)
    names = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert {name for name in names if name.startswith(("cuewise", "pandas"))} == {"cuewise.cues"}
    restored = pickle.loads(stored)
    assert restored.summary() == result.summary()
    for name, table in result.tables().items():
        pd.testing.assert_frame_equal(restored.tables()[name], table)


@given(st.lists(st.floats(-27, 27), min_size=4, max_size=4), st.integers(5, 80), st.booleans())
def test_any_reliabilities_give_consistent_tests(logs, n, nonnegative):
    values = dict(zip(["A", "B", "C", "A+B+C"], np.exp(logs), strict=True))
    result = analyze(values, n, nonnegative=nonnegative, n_simulations=199)
    tests = result.tests
    assert tests["rejected"].tolist() == (tests["p_value"] <= 0.05).tolist()
    assert tests["rejected"].tolist() == (~tests["statistic"].between(tests["lower"], tests["upper"])).tolist()
    assert np.isfinite(result.observers.select_dtypes(float).drop(columns="agreement_p_value")).all(axis=None)


@pytest.mark.parametrize(
    ("reliabilities", "options", "message"),
    [
        ({}, {}, "must map conditions"),
        ({"A": 1, "V": 2, "AV": 3}, {}, "say which ones combine"),
        ({"A": 1, "V": 2, "A+W": 3}, {}, "no condition 'W'.*'A', 'V', 'A\\+W'"),
        ({"A": 1, "V": 2, "AV": 3}, {"combined": {"AV": "AV"}}, "must list single-cue"),
        ({"A": 1, "V": 2, "AV": 3}, {"combined": {"AV": ("A", "A")}}, "different cues"),
        (IO | {"L1": -1}, {}, "reliability of 'L1'"),
        (IO, {"n_trials": {"L1": 60}}, "n_trials for 'L2'"),
        (IO, {"n_simulations": 10**9}, "n_simulations"),
        (IO, {"protocol": "published", "cutoff": 3}, "cutoff=2 only"),
    ],
)
def test_bad_input_is_named(reliabilities, options, message):
    with pytest.raises(ValueError, match=message):
        analyze(reliabilities, **options)
