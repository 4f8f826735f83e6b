"""Two-alternative data that are scored as correct or not."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from cuewise import cues

COLUMNS = {"response": "response", "stimulus": "stimulus", "condition": "condition", "observer": "observer"}
SIGMAS, LEVELS = {"A": 2.0, "V": 2.5}, np.arange(1.0, 7)


def simulate(**options):
    return cues.simulate_choices(
        SIGMAS, **{"intervals": 2, "guess": 0.5, "levels": LEVELS, "random_state": 0} | options
    )


def analyze(trials, **options):
    usual = {"intervals": 2, "guess": 0.5, "n_simulations": 399, "random_state": 0}
    return cues.analyze_choices(trials, **COLUMNS | usual | options)


def test_sigma_and_the_rival_s_sigma_match_direct_fits():
    def correct(sigma):
        return 0.01 + 0.98 * stats.norm.cdf(LEVELS / (sigma * np.sqrt(2)))

    p = {name: correct(sigma) for name, sigma in (SIGMAS | {"A+V": 1.7}).items()}
    counts = pd.concat(
        pd.DataFrame({"observer": 1, "condition": name, "stimulus": LEVELS, "response": np.round(1e6 * own), "n": 1e6})
        for name, own in p.items()
    )
    result = analyze(counts, n_trials="n")
    assert result.conditions["sigma"].to_numpy() == pytest.approx([2, 2.5, 1.7], rel=1e-3)
    detected = [((p[cue] - 0.01) / 0.98 - 0.5) / 0.5 for cue in SIGMAS]
    summed = 0.01 + 0.98 * (0.5 + 0.5 * (1 - (1 - detected[0]) * (1 - detected[1])))
    misfit = lambda s: -np.sum(summed * np.log(correct(s)) + (1 - summed) * np.log1p(-correct(s)))  # noqa: E731
    expected = optimize.minimize_scalar(misfit, bounds=(0.5, 3)).x
    assert result.combinations["summation_sigma"][0] == pytest.approx(expected, rel=1e-3)


def test_one_level_gives_sigma_from_d_prime():
    trials = simulate(levels=[3.0], n_trials=5000, lapse=0)
    expected = 3 / (np.sqrt(2) * stats.norm.ppf(trials.groupby("condition", sort=False)["response"].mean()))
    assert analyze(trials, lapse=0).conditions["sigma"].to_numpy() == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("truth", "rival"), [("optimal", "summation"), ("summation", "optimal")])
@pytest.mark.slow
def test_each_test_keeps_its_level_and_the_group_tells_the_two_apart(truth, rival):
    result = analyze(simulate(strategy=truth, n_observers=150, n_trials=600))
    assert np.mean(result.combinations[f"{truth}_p_value"] <= 0.1) == pytest.approx(0.1, abs=4 * np.sqrt(0.09 / 150))
    assert result.group_combinations[f"{truth}_p_value"][0] > 1e-4 > result.group_combinations[f"{rival}_p_value"][0]
    assert "of what probability summation" in " ".join(result.summary().split())


def test_the_sign_of_the_stimulus_is_dropped():
    trials = simulate(n_trials=600)
    signed = trials.assign(stimulus=trials["stimulus"] * np.where(trials["block"] % 12 < 6, -1, 1))
    pd.testing.assert_frame_equal(analyze(signed).conditions, analyze(trials).conditions)


@pytest.mark.parametrize("chance", [0.25, 0.5])
def test_scores_without_guess_are_refused(chance):
    rng, x = np.random.default_rng(0), np.tile(np.linspace(0.2, 3, 6), 200)
    trials = pd.DataFrame({"observer": np.arange(x.size) // 120, "condition": "A", "stimulus": x})
    trials["response"] = rng.random(x.size) < chance + (1 - chance) * stats.norm.cdf(x, 1.8, 0.5)
    with pytest.raises(ValueError, match="correct or not"):
        analyze(trials, guess=None, combined={})


def test_what_scores_cannot_show_is_refused():
    conflicts = cues.simulate_choices(SIGMAS, intervals=2, conflicts=[-1, 1], random_state=0)
    with pytest.raises(ValueError, match="PSE is fixed at 0"):
        analyze(conflicts, stimulus={"A": "stimulus_A", "V": "stimulus_V"})
    with pytest.raises(ValueError, match="linear units"):
        analyze(simulate().assign(stimulus=lambda t: np.log(t["stimulus"] / 10)))
    with pytest.raises(ValueError, match="fit_curves"):
        analyze(simulate(), guess=0.25)
    with pytest.warns(UserWarning, match="negative stimuli"):
        analyze(cues.simulate_choices(SIGMAS, intervals=2, random_state=0))
    reversed_ = analyze(simulate(), positive=0)
    assert "below chance" in reversed_.observers["flag"][0]
    assert reversed_.group_combinations["summation_ratio"].empty


def test_a_scored_pilot_plans_an_experiment():
    result = cues.power(analyze(simulate(n_observers=3)), n_trials=[600], n_experiments=20, random_state=0)
    assert np.asarray(result.options["levels"]).tolist() == [*-LEVELS[::-1], *LEVELS]
