import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from scipy import linalg, special, stats

from cuewise import BayesianLogisticClassifier, learning, priors
from cuewise.learning._drift import changes, steps
from cuewise.learning._drift.walk import RandomWalk

COLUMNS = {"features": ["a", "b"], "response": "response", "random_state": 0}
RAT = {"features": ["s1", "s2"], "response": "choice", "random_state": 0}


def simulated(**options):
    defaults = {"step_sd": {"a": 0.05}, "n_trials": 300, "n_sessions": 3, "random_state": 0}
    return learning.simulate_drift({"intercept": 0, "a": 1, "b": -1}, **defaults | options)


def paths(result, column="mean"):
    return result.weights.pivot(index="trial", columns="feature", values=column)


def dense(x, sign, variances):
    """Newton's method on every trial's weights at once. Gives the mode, the covariance and the Laplace evidence."""
    n, d = x.shape
    differences, design = np.eye(n * d) - np.eye(n * d, k=-d), linalg.block_diag(*x)
    precision, w = differences.T / variances.ravel() @ differences, np.zeros(n * d)
    for _ in range(60):
        miss = special.expit(-sign * (design @ w))
        hessian = precision + design.T * (np.abs(sign) * miss * (1 - miss)) @ design
        step = np.linalg.solve(hessian, design.T @ (sign * miss) - precision @ w)
        w += step / max(np.abs(step).max(), 1)
    evidence = np.abs(sign) @ special.log_expit(sign * (design @ w)) - w @ precision @ w / 2
    return (
        w.reshape(n, d),
        np.linalg.inv(hessian),
        evidence - (np.linalg.slogdet(hessian)[1] + np.log(variances).sum()) / 2,
    )


@pytest.mark.parametrize("d", [1, 2, 3, 4, 7])
def test_the_smoother_matches_a_dense_solve(d, instruction_set, monkeypatch):
    monkeypatch.setattr("cuewise.learning._drift.walk._TOLERANCE", 1e-9)
    rng, n = np.random.default_rng(d), 45
    x, sign, starts = rng.normal(size=(n, d)), rng.choice([-1.0, 1, 1, 0], n), rng.random((2, n)) < 0.15
    sds, shares, knots = rng.uniform(0.02, 0.6, (4, 4, d)), rng.dirichlet(np.ones(4)), np.array([0, 20, n - 1], np.intp)

    def solved(own):
        variances = np.column_stack([np.ones(n), *starts]) @ own[:3] ** 2
        return dense(x, sign, np.vstack([np.full(d, 16.0), variances[1:]]))

    walk, expected = RandomWalk(x, sign, starts, np.full(d, 4.0), lambda: None), [solved(own) for own in sds]
    np.testing.assert_allclose(walk.evidence(sds), [one[2] for one in expected], atol=1e-7)
    walk.add_moments(shares, moments := walk.no_moments(knots))
    np.testing.assert_allclose(
        moments.by_trial[0], sum(p * one[0] for p, one in zip(shares, expected, strict=True)), atol=1e-7
    )
    products = sum(p * (one[1] + np.outer(one[0], one[0])) for p, one in zip(shares, expected, strict=True))
    np.testing.assert_allclose(moments.by_trial[1].ravel(), np.diag(products), atol=1e-7)
    np.testing.assert_allclose(moments.products, products.reshape(n, d, n, d)[knots, :, knots], atol=1e-7)

    walk.evidence(sds)
    change = 1e-5 * rng.normal(size=(4, d))
    higher, lower = (solved(np.sqrt(sds[3] ** 2 + side * change))[2] for side in (1, -1))
    assert np.sum(walk.slopes(3)[0] * change) == pytest.approx((higher - lower) / 2, rel=1e-3, abs=1e-10)


def test_a_small_problem_matches_a_long_exact_run_within_the_skew_that_it_reports():
    trials = simulated(n_trials=150, n_sessions=1)
    result = learning.track_weights(trials, features=["a"], response="response", step_sd={"a": 0.08, "intercept": 0})
    # The same model for the classifier: the intercept, the first weight, and each step.
    steps_so_far = np.tril(np.ones((150, 150)))
    scales = np.r_[16, 16 / trials.a.std(ddof=0), np.full(149, 0.08)]
    X = np.column_stack([np.ones(150), trials.a.to_numpy()[:, None] * steps_so_far])
    model = BayesianLogisticClassifier(priors.Normal(scales), fit_intercept=False, n_draws=5000, random_state=0)
    draws = model.fit(X, trials.response).coef_draws_.reshape(-1, 151)[:, 1:] @ steps_so_far.T
    error = 4.5 / np.sqrt(model.summary().ess_bulk.min())
    shift = np.abs(draws.mean(axis=0) - paths(result).a) / draws.std(axis=0)
    assert shift.max() == pytest.approx(result.observers["skew"][0], abs=error)
    assert shift.max() < 0.25
    np.testing.assert_allclose(paths(result, "sd").a, draws.std(axis=0), rtol=error)


@pytest.mark.slow
def test_the_integral_over_a_step_sd_matches_quadrature(monkeypatch):
    monkeypatch.setattr(changes, "MOST_JUMPS", 0)  # a weight that is held too still would be given some
    monkeypatch.setattr(changes, "room_for_hidden_jumps", lambda walk, _: np.ones_like(walk.x))
    trials, sds = simulated(), np.linspace(0.001, 0.25, 84)
    constant = {"intercept": 0, "b": 0}
    fits = [learning.track_weights(trials, **COLUMNS, step_sd=constant | {"a": sd}) for sd in [0, *sds]]
    at_zero, *evidence = (fit.observers.log_evidence[0] for fit in fits)
    log_mass = (
        evidence + stats.halfnorm.logpdf(sds * trials.a.std(ddof=0), scale=0.05) + np.log(0.003 * trials.a.std(ddof=0))
    )
    shares, means = special.softmax(log_mass), np.array([paths(fit).a for fit in fits[1:]])
    variance = shares @ (np.array([paths(fit, "sd").a for fit in fits[1:]]) ** 2 + means**2) - (shares @ means) ** 2
    result = learning.track_weights(trials, **COLUMNS, step_sd=constant)
    assert result.observers.log_evidence[0] == pytest.approx(special.logsumexp(log_mass), abs=0.05)
    assert result.drift.log_bayes_factor[1] == pytest.approx(special.logsumexp(log_mass) - at_zero, abs=0.05)
    assert (np.abs(paths(result).a - shares @ means) < 0.05 * np.sqrt(variance)).all()
    np.testing.assert_allclose(paths(result, "sd").a, np.sqrt(variance), rtol=0.03)
    ends = np.interp([0.025, 0.975], shares.cumsum(), sds + 0.0015)
    np.testing.assert_allclose(result.steps.loc[1, ["low", "high"]].astype(float), ends, atol=0.003)


@pytest.mark.filterwarnings("ignore:The Laplace")
def test_predictions_use_no_later_trial_and_beat_constant_weights_that_drift():
    trials, options = simulated(n_trials=1000, step_sd=0.06), COLUMNS | {"step_sd": 0.06}
    result = learning.track_weights(trials, **options)
    flipped = trials.assign(response=trials.response.where(trials.index < 500, 1 - trials.response))
    other = learning.track_weights(flipped, **options).predictions.predicted
    np.testing.assert_array_equal(other[:501], result.predictions.predicted[:501])
    p, y = result.predictions.predicted, trials.response
    assert abs((y - p) @ special.logit(p)) < 4.5 * np.sqrt((p * (1 - p)) @ special.logit(p) ** 2)
    assert result.observers.log_loss[0] == pytest.approx(-stats.bernoulli.logpmf(y, p).mean())
    assert result.observers.log_loss[0] < result.observers.constant_log_loss[0]


def test_an_unnamed_jump_is_found_and_can_be_named():
    trials, rng = simulated(n_trials=1000), np.random.default_rng(0)
    truth = np.where(trials.index < 1800, 2.0, -1.0)
    trials = trials.assign(response=truth * trials.a > rng.logistic(size=3000), task=truth)
    assert abs(learning.track_weights(trials, **COLUMNS).observers.change_trial[0] - 1801) < 25
    result = learning.track_weights(trials, **COLUMNS, changes=[1801])
    assert (np.abs(paths(result).a - truth) < 4.5 * paths(result, "sd").a).all()
    assert (result.observers.flag[0], result.drift.verdict[1]) == ("", "drifts")
    for named in ("task", {"sim1": 1801}):
        found = learning.track_weights(trials, **COLUMNS, observer="observer", changes=named)
        np.testing.assert_array_equal(found.weights["mean"], result.weights["mean"])


def test_steps_between_sessions_are_told_from_those_within():
    trials = simulated(step_sd=0, session_sd={"a": 0.6}, n_trials=200, n_sessions=25)
    found = learning.track_weights(trials, **COLUMNS, session="session", confidence=0.9999).steps.set_index(
        ["feature", "step"]
    )
    assert 0.15 < found.low["a", "session"] < 0.6 < found.high["a", "session"]
    assert found.sd["b", "session"] < found.low["a", "session"]


def test_history_stops_at_a_sessions_edge_and_missed_trials_keep_their_place():
    trials = simulated(n_trials=60).assign(correct=lambda t: (t.a > t.b).astype(int))
    trials.loc[[7, 8, 59, 100], "response"] = 9
    options = COLUMNS | {"session": "session", "missed": 9, "step_sd": 0.05}
    result = learning.track_weights(trials, **options, history=["choice", "stimulus", "reward"], category="correct")
    sign = (2 * trials.response - 1).where(trials.response < 9, 0)
    now = pd.DataFrame({"choice": sign, "a": trials.a, "b": trials.b, "reward": sign.abs() * (2 * trials.correct - 1)})
    past = (
        now.groupby(trials.session)
        .shift()
        .fillna({"choice": 0, "reward": 0, **trials[["a", "b"]].mean()})
        .add_prefix("previous ")
    )
    by_hand = learning.track_weights(trials.join(past), **options, covariates=list(past))
    pd.testing.assert_frame_equal(result.weights, by_hand.weights)
    assert (len(paths(result)), result.observers.n[0], result.exclusions.n.sum()) == (180, 176, 4)
    assert result.predictions.response.isna().tolist() == (trials.response == 9).tolist()


@pytest.mark.slow
@given(st.sampled_from([1e-6, -1.0, 1e6]), st.integers(0, 100))
def test_units_and_the_coding_of_responses_change_nothing(unit, seed):
    trials = simulated(n_trials=40, random_state=seed)
    expected = learning.track_weights(trials, **COLUMNS, session="session")
    other = trials.assign(a=unit * trials.a, response=trials.response.map({0: "yes", 1: "no"}))
    found = learning.track_weights(other, **COLUMNS, session="session", positive="yes")
    np.testing.assert_allclose(-unit * paths(found).a, paths(expected).a, atol=1e-5)
    np.testing.assert_allclose(found.drift.log_bayes_factor, expected.drift.log_bayes_factor, atol=1e-5)


def test_measures_follow_the_ideal_in_force():
    task = learning.twenty_feature_task(n_blocks=2, n_trials=900, random_state=0)
    trials = learning.simulate_observer(task, strategy="exploring", random_state=0)
    options = {"features": task.features, "response": "response", "ideal": task.ideal, "random_state": 0}
    result = learning.track_weights(trials, **options, block="block", changes=[901], confidence=0.999)
    found = result.measures.set_index("trial")
    assert found.template[[1, 900, 901, 1800]].tolist() == [1, 1, 2, 2]
    for trial, ideal in ((450, task.ideal[1]), (1800, task.ideal[2])):
        row = found.iloc[found.index.searchsorted(trial)]
        signed = (paths(result).loc[row.name, task.features] * np.sign(ideal))[np.abs(ideal) > 1]
        assert row.reliable == pytest.approx(signed.mean())
        assert row.reliable_low < 0.2 < row.reliable_high
        assert row.unreliable_low < 0.008 < row.unreliable_high
    with pytest.raises(ValueError, match="name the blocks' column"):
        learning.track_weights(trials, **options)


@pytest.mark.parametrize(
    ("spoil", "options", "message", "is_fitted"),
    [
        (lambda t: t.assign(response=1), {}, "Every response is the same", False),
        (lambda t: t.assign(b=3), {}, "'b' never varied", True),
        (lambda t: t.assign(b=t.b + 100), {"step_sd": {"intercept": 0}}, "far from zero", True),
        (lambda t: t.assign(session=t.session % 2), {}, "Session 1 comes back", False),
        (lambda t: t.assign(session=t.session.replace(1, 10)), {}, "session 2 follows session 10", False),
        (lambda t: t.sort_values(["session", "a"]), {}, "out of order: 'trial'", True),
        (lambda t: t.iloc[np.r_[1, 0, 2 : len(t)]], {"trial": "trial"}, "out of order: 'trial'", False),
        (lambda t: t[:10], {}, "fewer than 20", False),
        (lambda t: t.assign(response=(t.a > 0).astype(int)), {}, "Laplace approximation is poor", True),
    ],
)
def test_one_observers_fault_is_named_and_loses_no_other(spoil, options, message, is_fitted):
    good, options = simulated(n_trials=100), COLUMNS | options | {"observer": "observer", "session": "session"}
    bad = spoil(good).assign(observer="sim2")
    with pytest.warns(UserWarning, match=f"sim2.*{message}"), parallel_config("threading"):
        result = learning.track_weights(pd.concat([bad, good]), **options, n_jobs=2)
    assert result.observers.n.tolist() == [len(bad) * is_fitted, 300]
    assert result.exclusions.n.sum() == len(bad) * (not is_fitted)
    assert message in " ".join(result.summary().split())
    expected = learning.track_weights(good, **options).weights["mean"]
    np.testing.assert_array_equal(result.weights.query("observer == 'sim1'")["mean"], expected)


def test_two_rows_for_each_trial_give_the_difference_of_the_intervals():
    trials = simulated(n_trials=50)
    first = trials.assign(interval=1, a=0.0, b=0.0, response=1 - trials.response)
    rows = pd.concat([first, trials.assign(interval=2)]).sort_index(kind="stable")
    found = learning.track_weights(rows, **COLUMNS, session="session", interval="interval", trial="trial")
    pd.testing.assert_frame_equal(found.weights, learning.track_weights(trials, **COLUMNS, session="session").weights)


def test_too_few_effective_draws_are_flagged(monkeypatch):
    monkeypatch.setattr(steps, "WANTED_DRAWS", 1000)
    with pytest.warns(UserWarning, match="effective draws"):
        learning.track_weights(simulated(n_trials=30), **COLUMNS)


def test_the_rat_matches_psytrack(data):
    fixed = dict(zip(["intercept", "s1", "s2"], 2 ** np.array([-5.8127, -8.2741, -8.4364]), strict=True))
    result = learning.track_weights(data("rat"), **RAT, step_sd=fixed)
    np.testing.assert_allclose(paths(result).loc[5000], [0.1768, 0.7666, -1.0370], atol=0.001)
    np.testing.assert_allclose(paths(result, "sd").loc[5000], [0.1384, 0.0654, 0.0673], rtol=0.005)
    assert result.observers.log_evidence[0] == pytest.approx(
        -6389.27, abs=0.5
    )  # its first SD is 16 per unit, and ours per SD
    learned = learning.track_weights(data("rat"), **RAT)
    assert all(
        low < sd < high for low, sd, high in zip(learned.steps.low, fixed.values(), learned.steps.high, strict=True)
    )
    assert set(learned.drift.verdict) == {"drifts"}


def test_forecasts_of_many_constant_weights_are_as_good_as_refits():
    names = [f"x{j}" for j in range(20)]
    trials = learning.simulate_drift(dict.fromkeys(names, 0.5), step_sd=0, n_trials=250, random_state=0)
    found = learning.track_weights(trials, features=names, response="response", step_sd=0).predictions.predicted[800:]
    refit = BayesianLogisticClassifier(priors.Normal(1), random_state=0).fit(trials[names][:800], trials.response[:800])
    gaps = np.subtract(
        *(
            stats.bernoulli.logpmf(trials.response[800:], p)
            for p in (found, refit.predict_proba(trials[names][800:])[:, 1])
        )
    )
    assert gaps.mean() > -4.5 * gaps.std() / np.sqrt(gaps.size)


def test_a_missed_trials_blank_stimulus_is_remembered_as_the_usual_one():
    trials = simulated(n_trials=100).assign(a=lambda t: t.a + 3)
    trials.loc[::9, ["a", "response"]] = np.nan
    options = {"features": ["a"], "response": "response", "step_sd": 0}
    by_hand = trials.assign(last=trials.a.shift().fillna(trials.a.mean()))
    found, expected = (
        learning.track_weights(trials, **options, history="stimulus"),
        learning.track_weights(by_hand, **options, covariates=["last"]),
    )
    np.testing.assert_allclose(found.weights["mean"], expected.weights["mean"])


@pytest.mark.parametrize("spelt", [str, lambda n: pd.Timestamp("2024-01-01") + pd.Timedelta(hours=7 * n)])
def test_dates_and_numbers_as_text_are_checked_for_order_too(spelt):
    trials = simulated(n_trials=40).assign(time=lambda t: t.index.map(spelt), day=lambda t: t.session.map(spelt))
    learning.track_weights(trials, **COLUMNS, trial="time", session="day")
    for option in ({"trial": "time"}, {"session": "day"}):
        with pytest.raises(ValueError, match="out of order"):
            learning.track_weights(pd.concat([trials[40:], trials[:40]]), **COLUMNS, **option)
    with pytest.warns(UserWarning, match="skips some numbers"):
        learning.track_weights(trials.drop(5), **COLUMNS, changes=[30])


def test_a_simulated_feature_cannot_take_the_column_of_a_true_weight():
    with pytest.raises(ValueError, match="true weight of 'a'"):
        learning.simulate_drift({"a": 1, "weight_a": 1})
