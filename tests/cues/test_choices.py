import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from cuewise import cues

SIGMAS = {"A": 1.3, "V": 1.0}
PER_CUE = {"A": "stimulus_A", "V": "stimulus_V"}
LEVELS = np.linspace(-3, 3, 7)


def simulate(**options):
    return cues.simulate_choices(SIGMAS, **({"intervals": 1, "random_state": 0} | options))


def analyze(trials, **options):
    defaults = {"response": "response", "stimulus": "stimulus", "condition": "condition", "observer": "observer"}
    return cues.analyze_choices(
        trials, **(defaults | {"intervals": 1, "n_simulations": 200, "random_state": 0} | options)
    )


def one_curve(successes, n=20, levels=LEVELS, **options):
    counts = pd.DataFrame({"condition": "x", "stimulus": levels, "response": successes, "n": n})
    return analyze(counts, observer=None, n_trials="n", combined={}, **options).conditions.iloc[0]


def test_percent_correct_data_are_refused_and_half_a_curve_is_noted():
    levels = np.linspace(0.1, 3, 7)
    with pytest.raises(ValueError, match="look like scores"):
        one_curve(np.round(40 * stats.norm.cdf(levels)), 40, levels)
    assert "both sides" in one_curve(np.round(40 * stats.norm.cdf(levels - 3)), 40, levels)["note"]
    assert one_curve(np.round(40 * stats.norm.cdf(levels - 1.5)), 40, levels)["note"] == ""


def test_the_fit_maximises_the_penalised_likelihood():
    counts = simulate(lapse=0.06).groupby(["condition", "stimulus"], sort=False)["response"].agg(["sum", "size"])
    x = counts.loc["A"].index.to_numpy()
    k, n = (counts[name].to_numpy().reshape(3, -1) for name in ("sum", "size"))

    def cost(parameters):
        pse, sigma, lapse = parameters[:3, None], np.exp(parameters[3:6, None]), np.exp(parameters[6])
        z, design = (x - pse) / sigma, np.column_stack([np.ones(x.size), x])
        weights = n * stats.norm.pdf(z) ** 2 / (stats.norm.cdf(z) * stats.norm.sf(z))
        jeffreys = sum(np.linalg.slogdet(design.T * w @ design)[1] / 2 for w in weights)
        likelihood = stats.binom.logpmf(k, n, lapse / 2 + (1 - lapse) * stats.norm.cdf(z)).sum()
        return -(likelihood + jeffreys + stats.beta.logpdf(lapse, 1.5, 10))

    best = optimize.minimize(cost, [0, 0, 0, 0, 0, 0, -3], bounds=[(-1, 1)] * 6 + [(-9, -1)], tol=1e-12).x
    found = analyze(simulate(lapse=0.06)).conditions
    assert [*found["pse"], *np.log(found["sigma"]), np.log(found["lapse"][0])] == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("lapse", ["shared", "separate", 0.04])
def test_many_trials_recover_the_curve(lapse):
    n = 10**7
    fit = one_curve(np.round(n * (0.02 + 0.96 * stats.norm.cdf(LEVELS, 0.3, 0.9))), n, lapse=lapse, intervals=2)
    assert fit[["sigma", "pse", "lapse"]].tolist() == pytest.approx([0.9 / np.sqrt(2), 0.3, 0.04], abs=1e-5)


@pytest.mark.slow
def test_intervals_and_goodness_of_fit_hold_their_level():
    n = 120
    result = analyze(
        simulate(n_observers=n, intervals=2, lapse=0.04, conflicts=[-1, -0.5, 0, 0.5, 1]), intervals=2, stimulus=PER_CUE
    )
    fits, weights = result.conditions, result.weights.query("cue == 'A'")
    sigma, weight = np.tile([1.3, 1, (1 + 1.3**-2) ** -0.5], n), 1 / (1 + 1.3**2)
    misses = [
        (fits["sigma_low"] > sigma) | (fits["sigma_high"] < sigma),
        (fits["pse_low"] > 0) | (fits["pse_high"] < 0),
        ((fits["lapse_low"] > 0.04) | (fits["lapse_high"] < 0.04))[::3],
        fits["fit_p_value"] <= 0.05,
        (weights["low"] > weight) | (weights["high"] < weight),
        weights["conflict_p_value"] < 0.05,
        result.tests.query("test == 'optimal'")["rejected"],
    ]
    for missed in misses:
        assert stats.binomtest(missed.sum(), missed.size, 0.05).pvalue > 1e-3


def test_a_wrong_shape_fits_poorly():
    assert one_curve([0, 30, 32, 50, 68, 70, 100], 100)["fit_p_value"] < 0.01


def test_the_large_sample_null_agrees_with_refits():
    trials = simulate(n_trials=1800)
    quick, full = (analyze(trials, null=null, n_simulations=3000).tests.set_index("test") for null in ("auto", "refit"))
    for test, bound in [("optimal", "lower"), ("optimal", "upper"), ("benefit", "upper"), ("linear", "lower")]:
        # The log indices have an SD near 0.13, so two simulated 2.5% points differ by 0.9% in standard error.
        assert quick.loc[test, bound] == pytest.approx(full.loc[test, bound], rel=0.036)


def test_a_shortfall_is_seen_where_the_stimuli_cannot_resolve_the_optimum():
    levels = np.linspace(-12, 12, 7)
    curves = {"A": 1.5, "V": 1.5, "A+V": 6.0}
    rows = [(name, x, round(60 * stats.norm.cdf(x / s)), 60) for name, s in curves.items() for x in levels]
    counts = pd.DataFrame(rows, columns=["condition", "stimulus", "response", "n"])
    assert analyze(counts, observer=None, n_trials="n").tests.set_index("test").loc["optimal", "rejected"]


def test_codings_and_counts_give_one_answer():
    trials = simulate()
    expected = analyze(trials).conditions
    counts = trials.groupby(["observer", "condition", "stimulus"], sort=False, as_index=False)["response"].agg(
        ["sum", "size"]
    )
    words = trials.assign(response=np.where(trials["response"], "f", "j"))
    missed = pd.concat([trials.assign(response=trials["response"] + 1), trials[:5].assign(response=[0, 9, 9, None, 0])])
    for result in (
        analyze(counts, response="sum", n_trials="size"),
        analyze(words, positive="f"),
        analyze(trials.astype({"response": bool})),
        with_missed := analyze(missed, missed=[0, 9]),
    ):
        pd.testing.assert_frame_equal(result.conditions, expected)
    assert dict(with_missed.exclusions[["reason", "n"]].to_numpy()) == {"blank response": 1, "missed": 4}
    for table, options, message in [
        (missed, {"missed": 0}, "holds 1.0, 2.0, 9.0.*missed="),
        (words, {}, "positive="),
        (words, {"positive": "right"}, "not positive='right'"),
        (counts, {"response": "size", "n_trials": "sum"}, "no larger than"),
        (trials, {"intervals": 3}, "intervals"),
        (trials, {"lapse": "free"}, "lapse"),
        (trials, {"stimulus": None}, "no column None"),
    ]:
        with pytest.raises(ValueError, match=message):
            analyze(table, **options)


def test_a_staircase():
    rng, level, rows = np.random.default_rng(0), 8.0, []
    for _ in range(1500):
        rows.append((level, int(level + rng.normal() > 0)))
        level += (1 - 2 * rows[-1][1]) * rng.uniform(0.5, 1.5)
    trials = pd.DataFrame(rows, columns=["stimulus", "response"]).assign(condition="x")
    result = analyze(trials, observer=None, combined={}, lapse=0, confidence=0.999, n_simulations=2000)
    assert result.conditions["sigma_low"].item() < 1 < result.conditions["sigma_high"].item()
    assert result.proportions["n"].tolist() == [150] * 10


@pytest.mark.parametrize("far", [10, 1000, 1e5])
def test_easy_catch_trials_do_not_move_the_curve(far):
    successes = [0, 1, 3, 10, 17, 19, 20]
    with_catches = one_curve([0, *successes, 20], levels=[-far, *LEVELS, far], lapse=0)
    columns = ["sigma", "sigma_low", "sigma_high"]
    assert with_catches[columns].tolist() == pytest.approx(one_curve(successes, lapse=0)[columns].tolist(), rel=1e-3)


def test_separated_and_flat_curves():
    step = one_curve([0, 0, 0, 0, 20, 20, 20])
    assert "separated" in step["note"]
    assert 0 == step["sigma_low"] < step["sigma_high"] < 1
    for successes, note in [
        ([10, 9, 11, 10, 10, 9, 11], "flat"),
        ([20] * 7, "flat"),
    ]:
        fit = one_curve(successes, guess=0)
        assert fit["note"].startswith(note)
        assert np.isnan(fit["sigma"])


def test_a_weight_that_falls_with_conflict_is_found():
    near = simulate(strategy="fixed-weights", weights=[0.6, 0.4], conflicts=[-1, 0, 1], n_trials=900)
    far = simulate(strategy="fixed-weights", weights=[0.1, 0.9], conflicts=[-3, 3], n_trials=900, random_state=1)
    result = analyze(pd.concat([near, far]), stimulus=PER_CUE, confidence=0.999, n_simulations=2000)
    by_size = result.conflicts.query("cue == 'A'")
    assert ((by_size["low"] < [0.6, 0.1]) & (by_size["high"] > [0.6, 0.1])).all()
    assert result.weights["conflict_p_value"].max() < 1e-6
    alone = analyze(far.query("condition == 'A+V'"), stimulus=PER_CUE).weights
    assert alone["observed"].tolist() == pytest.approx([0.1, 0.9], abs=0.05)


@pytest.mark.slow
@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=7), st.integers(-12, 12), st.sampled_from(["shared", 0.0, 0.1])
)
def test_any_counts_are_fitted_or_flagged_in_any_units(successes, power, lapse):
    levels = np.arange(len(successes)) + 100.0
    plain, scaled = (one_curve(sorted(successes), 12, levels * unit, lapse=lapse, guess=0) for unit in (1, 10.0**power))
    assert scaled["sigma"] / 10.0**power == pytest.approx(plain["sigma"], nan_ok=True, rel=1e-4)
    if np.isnan(plain["sigma"]):
        assert plain["note"].startswith(("flat", "only one"))
    else:
        assert 0 < plain["sigma_low"] < plain["sigma"] < plain["sigma_high"] < np.inf


def test_heading_choices(data):
    coherences = (0.25, 0.37, 0.7)
    result = analyze(
        data("heading-choices"),
        response="right",
        stimulus="heading",
        condition=["condition", "coherence"],
        combined={("combined", c): (("vestibular", 0), ("visual", c)) for c in coherences},
        lapse=0,
    )
    fits = result.conditions.query("observer == 'a'").sort_values("condition")
    standard_error = np.log(fits["sigma_high"] / fits["sigma"]) / 1.96
    assert (np.abs(np.log(fits["sigma"] / [7.77, 7.21, 4.27, 9.20, 16.23, 6.06, 3.42])) < standard_error / 4).all()
    assert (result.combinations["reliability"] < result.combinations["predicted"]).sum() == 18
    optimal = result.group.set_index("test").loc["optimal"]
    assert optimal["rejected"]
    assert optimal["high"] < 100


@pytest.mark.slow
def test_heading_conflicts(data):
    result = analyze(
        data("heading-conflicts"),
        response="response_code",
        missed=[0, 4, 5],
        stimulus={"visual": "vis_deg", "vestibular": "vest_deg"},
        condition=["condition", "noise_level"],
        combined={("combined", level): (("visual", level), ("vestibular", None)) for level in (1, 2, 3)},
    )
    assert np.isfinite(result.conditions["sigma_high"]).sum() == 77
    assert result.conditions["note"].str.contains("separated").sum() == 6
    visual = result.conflicts[result.conflicts["cue"].str[0] == "visual"]
    medians = visual.pivot_table("observed", "condition", "conflict", "median")
    assert medians[40].tolist() == pytest.approx([0.27, 0.17, 0.12], abs=0.01)
    assert (medians[10] > medians[40] + 0.05).all()
