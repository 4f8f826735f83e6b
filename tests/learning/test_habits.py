"""Default weights and internal noise of observers who guess, or whose bias moves between sessions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

from cuewise import learning
from cuewise.learning._blocks import screening
from cuewise.learning._double_pass.likelihood import UNEVEN_GUESSES, Pairs

WEIGHTS = {"intercept": 0, "a": 4, "b": 2}
COLUMNS = {"features": ["a", "b"], "response": "response", "observer": "observer", "random_state": 0}


def simulated(**flaws):
    return learning.simulate_drift(WEIGHTS, step_sd=0, n_observers=6, random_state=0, **flaws)


def weights_of_a(trials, **options):
    return learning.analyze_blocks(trials, **COLUMNS, n_references=0, **options).weights.query("feature == 'a'")


@pytest.mark.parametrize(
    ("flaw", "insisting"), [({"lapse": 0.1}, {"lapse": 0}), ({"session_sd": {"intercept": 2}}, {"bias_by": False})]
)
def test_a_habit_does_not_shrink_the_weights(flaw, insisting):
    trials = simulated(**flaw)
    found = weights_of_a(trials)
    assert found["mean"].mean() == pytest.approx(4, abs=3.5 * found["sd"].mean() / np.sqrt(6))
    assert weights_of_a(trials, **insisting)["mean"].mean() < 3.5


@pytest.mark.parametrize("spread_over", ["observer", "block"])
def test_guesses_that_leave_no_trial_easy_are_learned_from_the_other_fits(spread_over):
    trials = learning.simulate_drift(
        {"a": 2, "b": 1}, step_sd=0, n_trials=150, n_observers=20, lapse=0.3, random_state=0
    )
    trials = trials.rename(columns={"observer": spread_over}).drop(columns="session")
    options = {"features": ["a", "b"], "response": "response", spread_over: spread_over, "n_references": 0}
    found = learning.analyze_blocks(trials, **options, random_state=0).weights.query("feature == 'a'")
    n_covered = np.sum((found.low < 2) & (found.high > 2))
    assert n_covered >= 16  # 19 less three binomial SDs. A plain fit gives weights near 1, and covers none


def test_clean_observers_get_the_plain_model():
    trials = simulated()
    pd.testing.assert_frame_equal(weights_of_a(trials), weights_of_a(trials, lapse=0, bias_by=False))


def test_guessing_does_not_shrink_drifting_weights():
    trials = simulated(lapse=0.1)
    result = learning.track_weights(trials, **COLUMNS)
    means = result.weights.query("feature == 'a'").groupby("observer")["mean"].mean()
    assert means.mean() == pytest.approx(4, abs=4 * means.sem())
    assert result.observers["lapse"].mean() == pytest.approx(0.1, abs=4 * result.observers["lapse"].sem())
    plain = learning.track_weights(trials, **COLUMNS, lapse=0)
    assert plain.weights.query("feature == 'a'")["mean"].mean() < 3
    assert result.observers["log_loss"].mean() < plain.observers["log_loss"].mean()


def test_constant_weights_with_lapses_are_the_maximum_likelihood_ones():
    trials = simulated(lapse=0.1).query("observer == 'sim1'")
    X = np.column_stack([np.ones(len(trials)), trials[["a", "b"]]]) * (2 * trials[["response"]].to_numpy() - 1)
    expected = optimize.minimize(lambda w: -np.log(0.05 + 0.9 * expit(X @ w)).sum(), [0, 4, 2]).x
    found = learning.track_weights(trials, **COLUMNS, step_sd=0, lapse=0.1).weights.query("trial == 1")
    np.testing.assert_allclose(found["mean"], expected, atol=0.01)


def test_the_chances_of_a_pair_and_their_slopes():
    design = np.array([[[1.0, 0]], [[1.0, 1]]])
    parameters = np.array([0.4, -0.9, 0.15, 0.05, np.arcsin(0.7)])
    pairs = Pairs(np.ones((1, 4)), design, UNEVEN_GUESSES, parameters)
    p, jacobian = pairs._probabilities(parameters)
    signs = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    attentive = [
        stats.multivariate_normal.cdf(s * [0.4, -0.5], cov=np.outer(s, s) * [[1, 0.7], [0.7, 1]]) for s in signs
    ]
    keeps = np.array([[0.85, 0.05], [0.15, 0.95]])
    np.testing.assert_allclose(p[0], np.kron(keeps, keeps) @ attentive, atol=1e-4)
    slopes = [(pairs._probabilities(parameters + step)[0] - p) / 1e-7 for step in 1e-7 * np.eye(5)]
    np.testing.assert_allclose(jacobian, np.dstack(slopes), atol=1e-5)


@pytest.mark.parametrize("flaw", ["learning", "false alarms"])
def test_learning_and_false_alarms_are_not_internal_noise(flaw):
    rng, stimulus = np.random.default_rng(0), np.tile(np.arange(40_000), 2)
    signal = np.array([-5, -1, 1, 5])[stimulus % 4]
    session = np.arange(80_000) // 40_000
    sensitivity = 0.5 + session if flaw == "learning" else 1
    response = sensitivity * signal + rng.normal(size=40_000)[stimulus] + rng.normal(size=80_000) > 0
    if flaw == "false alarms":
        response |= rng.random(80_000) < 0.14
    trials = pd.DataFrame({"stimulus": stimulus, "signal": signal, "session": session, "response": response})
    found = learning.double_pass(trials, response="response", stimulus="stimulus", signal="signal", confidence=0.999)
    assert 0.75 < found.low[0] < 1 < found.high[0] < 1.3
    assert found.lapse[0] == pytest.approx(0.14 * (flaw == "false alarms"), abs=0.015)


def passes_of(levels, n_stimuli, rng, lapse=0, lapse_bias=0.5, n_observers=1):
    """The internal noise is 1."""
    stimulus = np.tile(np.arange(n_stimuli * n_observers), 2)
    signal = np.array(levels)[stimulus % len(levels)]
    evidence = signal + rng.normal(size=stimulus.size // 2)[stimulus] + rng.normal(size=stimulus.size)
    is_guess, guess = rng.random((2, stimulus.size)) < [[lapse], [lapse_bias]]
    response = np.where(is_guess, guess, evidence > 0)
    trials = pd.DataFrame({"observer": stimulus // n_stimuli, "id": stimulus, "signal": signal, "yes": response})
    return partial(learning.double_pass, trials, response="yes", stimulus="id", signal="signal", observer="observer")


@pytest.mark.slow
def test_the_noise_is_covered_where_no_level_shows_the_false_alarms():
    n_observers = 150
    found = passes_of([0, 1, 2, 3.5], 600, np.random.default_rng(0), 0.16, 0.875, n_observers)()
    n_missed = np.sum((found.low > 1) | (found.high < 1))
    assert stats.binom.sf(n_missed - 1, n_observers, 0.05) > 0.001


def test_room_for_guesses_moves_only_the_low_end_and_not_far():
    estimate = passes_of([-1, 1], 600, np.random.default_rng(0), n_observers=5)
    default, plain = estimate(), estimate(lapse=0)
    pd.testing.assert_frame_equal(default.drop(columns="low"), plain.drop(columns="low"))
    np.testing.assert_allclose(plain.low - default.low, 0.08 * (plain.high - plain.low))


def test_two_levels_cannot_tell_guesses_from_noise():
    """The manual's example. The chances of the four outcomes come from SciPy's bivariate normal."""
    alone, both = stats.norm.cdf(0.5**0.5), stats.multivariate_normal(cov=[[2, 1], [1, 2]]).cdf([1, 1])
    alone, both = 0.05 + 0.9 * alone, 0.05**2 + 2 * 0.05 * 0.9 * alone + 0.9**2 * both
    chances = np.array([1 - 2 * alone + both, alone - both, alone - both, both])
    counts = 1000 * np.array([chances, chances[::-1]])
    guessing, plain = (Pairs.plain(counts, np.array([np.eye(2)] * 2), lapse) for lapse in (0.1, 0))
    assert plain.loss == pytest.approx(guessing.loss, abs=1e-6)
    noises = [np.sqrt(1 / model.correlation - 1) for model in (guessing, plain)]
    assert noises == pytest.approx([1, 1.27], abs=0.005)


@pytest.mark.parametrize("flaw", ["shifts within passes", "shifts between passes", "guessing"])
def test_a_habit_is_not_internal_noise(flaw):
    rng, stimulus = np.random.default_rng(0), np.tile(np.arange(8000), 2)
    signal = np.array([0, 1, 5])[stimulus % 3]
    session = np.arange(16000) // 8000 if flaw == "shifts between passes" else stimulus // 4000
    evidence = signal + rng.normal(size=8000)[stimulus] + rng.normal(size=16000)
    if flaw == "guessing":
        evidence = np.where(rng.random(16000) < 0.15, rng.normal(size=16000), evidence)
    else:
        evidence += 1.5 * (session - 0.5)
    trials = pd.DataFrame({"id": stimulus, "signal": signal, "session": session, "yes": evidence > 0})
    columns = {"response": "yes", "stimulus": "id", "signal": "signal", "confidence": 0.999}
    found, plain = (
        learning.double_pass(trials, **columns, **more).iloc[0] for more in ({}, {"lapse": 0, "bias_by": False})
    )
    assert found["low"] < 1 < found["high"]
    assert not plain["low"] < 1 < plain["high"]


@pytest.mark.slow
def test_a_learner_who_is_given_a_small_lapse_rate_keeps_an_efficiency(monkeypatch):
    monkeypatch.setattr(screening, "seem_to_guess", lambda observers, **_: [True])
    task = learning.twenty_feature_task(random_state=0)
    trials = learning.simulate_observer(task, strategy="learning", random_state=1)
    options = {"features": task.features, "response": "response", "block": "block", "ideal": task.ideal}
    result = learning.analyze_blocks(trials, **options, n_references=0, random_state=0)
    assert "lapse" in set(result.covariates.term)
    assert result.blocks.efficiency.notna().all()


def test_many_features_do_not_inflate_the_weights_of_a_guesser():
    """Each weak prior favours a higher lapse rate. Uncorrected, these weights were a fifth too large."""
    weights = {f"x{place}": [1, 0.5, 0][place % 3] for place in range(12)}
    truth = np.array(list(weights.values()))
    gains = []
    for rng in np.random.default_rng(0).spawn(60):
        trials = learning.simulate_drift(weights, step_sd=0, n_trials=150, lapse=0.16, random_state=rng)
        options = {"features": list(weights), "response": "response", "n_references": 0, "random_state": rng}
        gains.append(learning.analyze_blocks(trials, **options).weights["mean"] @ truth / (truth @ truth))
    assert abs(np.mean(np.log(gains))) < 3 * stats.sem(np.log(gains))


def test_short_clean_blocks_are_not_inflated_by_a_lapse_rate():
    """With a rate, the few errors in 60 trials may all be excused, and the weights were two thirds too large."""
    rng, gains = np.random.default_rng(0), []
    for _ in range(10):
        trials = pd.DataFrame(rng.normal(size=(900, 2)), columns=["a", "b"]).assign(observer=np.arange(900) % 15)
        trials["response"] = trials.a + trials.b / 2 > rng.logistic(size=900)
        default, plain = (
            learning.analyze_blocks(trials, **COLUMNS, n_references=0, lapse=lapse).weights["mean"].mean()
            for lapse in ("auto", 0)
        )
        gains.append(default / plain)
    assert np.mean(gains) < 1.1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_block_with_a_stuck_key_does_not_hide_the_guessing_in_the_others():
    rng = np.random.default_rng(0)
    trials = pd.DataFrame({"x": rng.normal(size=5000), "block": np.repeat(np.arange(5), 1000)})
    attentive = 3 * trials.x > rng.logistic(size=5000)
    trials["response"] = np.where(rng.random(5000) < 0.15, rng.random(5000) < 0.5, attentive) | (trials.block == 4)
    options = {"features": ["x"], "response": "response", "block": "block", "n_references": 0, "random_state": 0}
    with_stuck, without = (learning.analyze_blocks(own, **options).weights for own in (trials, trials[:4000]))
    np.testing.assert_allclose(with_stuck["mean"][:4], without["mean"], rtol=0.03)
