from itertools import product

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import stats

from cuewise import cues
from cuewise.cues._models.fitting import nuisances
from cuewise.cues._models.fitting.strategies import STRATEGIES
from cuewise.cues._models.frequencies import N_PARTICLES, frequencies

SIGMAS, CLOSED = {"A": 6.0, "V": 3.0}, ["fusion", "segregation", "switching"]
COLUMNS = {name: name for name in ("task", "response", "condition", "observer", "reported")}
COLUMNS |= {"target": {"A": "A", "V": "V"}, "intervals": 1, "random_state": 0}
HEADING = {
    "response": "response_code",
    "condition": ["condition", "noise_level"],
    "observer": "observer",
    "combined": {("combined", level): (("vestibular", None), ("visual", level)) for level in (1, 2, 3)},
    "target": {"vestibular": "vest_deg", "visual": "vis_deg"},
    "missed": [0, 4, 5],
    "n_folds": 0,
    "noise_growth": "constant",  # as in the references
    "biases": False,
}


def simulated(model="averaging", task="choices", **options):
    return cues.simulate_model(model, SIGMAS, task=task, **{"random_state": 0} | options)


def likelihoods(result):
    return result.fits.pivot(index="observer", columns="model", values="log_likelihood")


def assert_nested(result):
    found = likelihoods(result)
    for model, strategy in STRATEGIES.items():
        for simpler in strategy.nested:
            assert (found[model] >= found[simpler] - 1e-9).all(), (model, simpler)


@pytest.mark.parametrize("model", STRATEGIES)
@pytest.mark.slow
def test_three_tasks_together_give_back_the_simulated_parameters(model):
    """The simulator acts the observer out, so this also holds the likelihood to it, lapses and growth included."""
    truth = {"prior_sd": 8, "prior_mean": 2, "motor_sd": 1.5, "growth": 0.04, "lapse": 0.03, "p_common": 0.6}
    tasks = ["settings", "choices"] + ["unity"] * (model not in CLOSED)
    trials = simulated(model, tasks, parameters=truth, n_repeats=12)
    options = {"noise_growth": "eccentricity", "bounds": {"prior_mean": (-9, 9)}, "n_starts": 4, "n_folds": 0}
    found = cues.compare_models(trials, **COLUMNS, **options, models=[model], confidence=0.9999).parameters
    truth |= {"sigma[A]": 6, "sigma[V]": 3, "p_reported": 0.7, "kappa": 10}
    for row in found.dropna(subset="low").itertuples():
        assert row.low <= truth.get(row.parameter, truth.get(row.parameter.partition("[")[0])) <= row.high, row
    assert found.set_index("parameter").identified[["sigma[A]", "prior_sd"]].all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"), [("fusion", "choices"), ("segregation", "settings"), ("selection", "settings")]
)
def test_the_true_model_wins_and_none_is_worse_than_one_nested_in_it(model, task):
    result = cues.compare_models(simulated(model, task, n_repeats=5), **COLUMNS, n_starts=8)
    assert_nested(result)
    assert result.fits.set_index("model").behind[model] < 3
    assert result.fits.set_index("model").behind["switching" if model != "segregation" else "fusion"] > 3
    fits = result.fits
    np.testing.assert_allclose(fits.bic - fits.aic, fits.n_parameters * (np.log(fits.n) - 2))
    assert (fits.cv_log_likelihood < fits.log_likelihood).all()
    assert " nan" not in result.summary()


def test_a_fixed_fusion_model_has_its_closed_form_and_two_intervals_scale_sigma():
    trials, fixed = simulated("fusion", reported="A"), {"sigma[A]": 5, "sigma[V]": 4, "lapse": 0.04}
    precision = trials.A.notna() / 25 + trials.V.notna() / 16
    p = 0.02 + 0.96 * stats.norm.cdf((trials.A.fillna(0) / 25 + trials.V.fillna(0) / 16) / np.sqrt(precision))
    fits = cues.compare_models(trials, **COLUMNS, models=["fusion"], fixed=fixed).fits
    assert (fits.log_likelihood[0], fits.n_parameters[0]) == pytest.approx(
        (stats.bernoulli.logpmf(trials.response, p).sum(), 0)
    )
    one, two = (cues.compare_models(trials, **COLUMNS | {"intervals": n}, models=["fusion"]).parameters for n in (1, 2))
    np.testing.assert_allclose(one.estimate[:2], np.sqrt(2) * two.estimate[:2], rtol=0.005)


@pytest.mark.slow
def test_an_interval_ends_where_the_profile_has_fallen_by_the_chi_squared_limit():
    trials = simulated(task="settings", n_repeats=4)
    result = cues.compare_models(trials, **COLUMNS, models=["averaging"])
    for name, end in product(["sigma[A]", "p_common"], ["low", "high"]):
        fixed = {name: result.parameters.set_index("parameter").loc[name, end]}
        fall = (
            result.fits.log_likelihood[0]
            - cues.compare_models(trials, **COLUMNS, models=["averaging"], fixed=fixed).fits.log_likelihood[0]
        )
        assert np.sqrt(2 * fall) == pytest.approx(1.96, abs=0.05)


def test_what_a_design_cannot_fit_is_named():
    result = cues.compare_models(simulated("criterion", "unity"), **COLUMNS)
    assert set(result.options["left_out"]) == {*CLOSED, "averaging"}
    criterion = result.parameters.query("model == 'criterion'").set_index("parameter")
    assert not criterion.identified[["sigma[A]", "sigma[V]"]].any()
    assert criterion.low[["sigma[A]", "sigma[V]"]].isna().all()
    assert criterion.identified["kappa"]
    assert "Left out" in result.summary()


def test_a_circle_has_no_seam():
    trials = cues.simulate_model(
        "selection", {"A": 20, "V": 8}, levels=range(0, 360, 45), period=360, n_repeats=2, random_state=0
    )
    turned = trials.assign(**{name: (trials[name] + 137) % 360 for name in ("A", "V", "response")})
    a, b = (cues.compare_models(x, **COLUMNS, period=360, models=["fusion", "selection"]) for x in (trials, turned))
    np.testing.assert_allclose(likelihoods(a), likelihoods(b), atol=0.01)
    assert a.fits.behind[0] > 20


def test_settings_round_a_circle_need_their_period():
    trials = cues.simulate_model(
        "selection", {"A": 20, "V": 8}, levels=range(0, 360, 45), period=360, n_repeats=4, random_state=0
    )
    trials["response"] %= 360
    with pytest.raises(ValueError, match=r"period=360.*period=False"):
        cues.compare_models(trials, **COLUMNS, models=["fusion"])
    assert cues.compare_models(trials, **COLUMNS, period=False, models=["fusion"]).options["period"] is None


def test_order_counts_labels_and_workers_change_nothing():
    trials = simulated(n_observers=2, n_repeats=4)
    expected = cues.compare_models(trials, **COLUMNS, models=CLOSED).fits
    words = trials.sample(frac=1, random_state=0).sort_values("observer", kind="stable")
    words["response"] = words.response.map({0: "left", 1: "right"})
    with parallel_config("threading"):
        found = cues.compare_models(words, **COLUMNS, positive="right", models=CLOSED, n_jobs=2).fits
    np.testing.assert_allclose(found.log_likelihood, expected.log_likelihood, atol=1e-3)
    keys = [name for name in trials if name != "response"]
    counts = trials.groupby(keys, dropna=False, sort=False).response.agg(response="sum", n="size").reset_index()
    pd.testing.assert_frame_equal(cues.compare_models(counts, **COLUMNS, n_trials="n", models=CLOSED).fits, expected)


def test_one_observers_failure_loses_nobody_else(monkeypatch):
    trials = simulated(n_observers=3, n_repeats=3)
    trials.loc[trials.observer == "sim1", "response"] = 1
    trials, search = trials[:-1], nuisances.search

    def failing(likelihood, *arguments):
        if likelihood.cells.n_trials % 3 and likelihood.model == "switching":
            raise FloatingPointError("overflow")
        return search(likelihood, *arguments)

    monkeypatch.setattr(nuisances, "search", failing)
    with pytest.warns(UserWarning, match="sim1 .* never varies|sim3 .*overflow"):
        result = cues.compare_models(trials, **COLUMNS, models=CLOSED)
    assert likelihoods(result).notna().sum(axis=1).tolist() == [0, 3, 2]
    assert result.exclusions.n.sum() == (trials.observer == "sim1").sum()
    assert "overflow" in result.summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(T=t.A), {"target": {"A": "A", "V": "V", "T": "T"}}, "names 3 cues"),
        (lambda t: t[~((t.A - t.V).abs() > 0)], {}, "No usable trial has a conflict"),
        (lambda t: t.assign(response=1 - t.response), {}, "run backwards"),
        (lambda t: t.assign(A=t.A + 50, V=t.V + 50), {}, "Subtract the standard"),
        (lambda t: t, {"intervals": None}, "how many intervals"),
        (lambda t: t, {"fixed": {"lapses": 0}}, "Did you mean 'lapse'"),
        (lambda t: t, {"bounds": {"kappa": (5, 1)}}, "lowest value first"),
        (lambda t: t, {"reported": "touch"}, "no cue 'touch'"),
    ],
)
def test_mistakes_name_their_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        cues.compare_models(change(simulated()), **COLUMNS | options)


def test_recovery_and_the_summary_say_when_small_conflicts_confuse_the_models():
    trials = simulated(levels=[-1, 0, 1], n_repeats=20)
    result = cues.compare_models(trials, **COLUMNS, models=["fusion", "segregation", "criterion"])
    assert "cannot tell" in result.summary()
    result = cues.compare_models(simulated("fusion"), **COLUMNS, models=CLOSED[:2])
    assert "cannot tell" not in result.summary()
    np.testing.assert_array_equal(result.recovery(5, random_state=0), np.eye(2))
    assert "10 data sets" in result.methods()


def test_frequencies_agree_with_direct_sampling_of_the_dirichlet():
    rng = np.random.default_rng(0)
    evidence, draws = rng.normal([0, 1, -1], 2, (7, 3)), rng.dirichlet(np.ones(3), 400_000)
    weights = np.prod(draws @ np.exp(evidence.T), axis=1)
    all_equal = 1 / (1 + weights.mean() / np.prod(np.exp(evidence).mean(axis=1)))
    weights /= weights.sum()
    exceedance = np.bincount(draws.argmax(axis=1), weights)
    expected = np.column_stack([weights @ draws, exceedance, (1 - all_equal) * exceedance + all_equal / 3])
    found = pd.DataFrame(frequencies(evidence, 0.95, rng))[["frequency", "exceedance", "protected_exceedance"]]
    assert np.abs(found - expected).max(axis=None) < 4.5 * 0.5 * np.sqrt(weights @ weights + 1 / N_PARTICLES)


@pytest.mark.slow
def test_the_reference_fits_to_heading_choices(data):
    trials = data("heading-conflicts").query("observer <= 3")
    result = cues.compare_models(trials, **HEADING, task="choices", intervals=1, reported="vestibular")
    expected = [[-592.76, -662.74, -558.09], [-733.61, -823.69, -692.92], [-602.74, -698.86, -572.70]]
    np.testing.assert_allclose(likelihoods(result)[["fusion", "segregation", "averaging"]], expected, atol=0.1)
    np.testing.assert_allclose(result.parameters.estimate[:4], [4.06, 7.38, 9.05, 11.24], atol=0.02)
    assert_nested(result)
    assert "implausibly narrow" in result.summary()


@pytest.mark.slow
def test_the_reference_fits_and_the_authors_scores_for_unity(data):
    trials, bounds = (
        data("heading-unity").query("abs(vest_deg - vis_deg) < 50"),
        {"sigma": (0.5, 80), "prior_sd": (1, 120)},
    )
    found = likelihoods(
        cues.compare_models(
            trials, **HEADING, task="unity", positive=1, bounds=bounds, models=["selection", "criterion"]
        )
    )
    criterion = [483.5, 429.8, 583.8, 403.4, 463.0, 688.5, 332.6, 448.4, 249.4, 428.4, 289.5]
    np.testing.assert_allclose(-found.criterion, criterion, atol=0.1)
    authors = [30.3, -8.6, 10.9, -14.0, 9.2, 20.2, -1.5, -15.2, -0.2, 3.4, 5.8]
    assert np.corrcoef(found.selection - found.criterion, authors)[0, 1] > 0.95


@pytest.mark.parametrize("model", ["fusion", "segregation"])
def test_settings_in_steps_do_not_make_a_spike_win(model):
    trials = cues.simulate_model(model, {"A": 6, "V": 2}, levels=[-10, -5, 0, 5, 10], n_repeats=8, random_state=0)
    rounded = trials.assign(response=5 * (trials.response / 5).round())
    for ordered in (None, False):
        result = cues.compare_models(rounded, **COLUMNS, models=CLOSED, ordered=ordered)
        assert result.fits.set_index("model").behind[model] == 0


def test_an_observer_with_swapped_keys_is_left_out_and_an_uncentred_cue_is_named():
    trials = simulated(n_observers=3, n_repeats=3)
    swapped = trials.assign(response=trials.response.where(trials.observer != "sim2", 1 - trials.response))
    with pytest.warns(UserWarning, match="sim2 .* run backwards"):
        assert cues.compare_models(swapped, **COLUMNS, models=CLOSED).group.n_best.sum() == 2
    with pytest.warns(UserWarning, match="V is always on one side of zero"):
        cues.compare_models(trials.assign(V=trials.V + 21), **COLUMNS, models=["fusion"])


def test_the_priors_mean_is_fitted_when_zero_is_near_an_end_of_the_stimuli():
    trials = simulated("fusion", "settings", levels=[-2, 10, 20, 30, 40], parameters={"prior_sd": 8})
    found = cues.compare_models(trials, **COLUMNS, models=["fusion"], confidence=0.9999).parameters.set_index(
        "parameter"
    )
    assert found.low["prior_mean"] < 19.6 < found.high["prior_mean"]


def test_a_win_by_simplicity_alone_says_so():
    result = cues.compare_models(
        simulated("selection", "unity", n_observers=3), **COLUMNS, models=["selection", "criterion"]
    )
    assert "rests on simplicity" in result._findings().answer[0]
    assert result.families.empty
