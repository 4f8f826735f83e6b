"""Extreme inputs and absurd options give a sound answer or the refusal that is due: no hang, crash or silent NaN.

The cue analyses, the samplers and the file reader have tests of this kind beside their others.
"""

import inspect
import os
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors, psychometric, random, reliability

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MANY = settings(max_examples=int(os.environ.get("CUEWISE_EXAMPLES", 60)))
SCALES = st.sampled_from([1e-12, 1e-3, 1.0, 1.0, 1.0, 1e4, 1e12])


@st.composite
def data_sets(draw, n_classes=(1, 2, 2, 2, 3)):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n, d = draw(st.sampled_from([0, 1, 2, 3, 8, 8, 40, 40])), draw(st.sampled_from([1, 2, 2, 5, 12]))
    X = rng.normal(size=(n, d))
    y = rng.integers(draw(st.sampled_from(n_classes)), size=n)
    for quirk in draw(
        st.lists(st.sampled_from(["constant", "duplicate", "tied", "separable", "offset", "zero"]), max_size=2)
    ):
        X[:, -1] = {"constant": 3, "duplicate": X[:, 0], "tied": X[:, -1].round(), "separable": y, "zero": 0}.get(
            quirk, X[:, -1] + 1e9
        )
    X *= [draw(SCALES) for _ in range(d)]
    if n and draw(st.integers(0, 19)) == 19:
        X[0, 0] = draw(st.sampled_from([np.inf, np.nan]))
    return X, y


def any_priors(d):
    return st.one_of(
        st.none(),
        st.builds(priors.Normal, SCALES, mean=st.sampled_from([0, 0, 1, -1e6]), autoscale=st.booleans()),
        st.builds(priors.StudentT, SCALES, df=st.sampled_from([0.5, 3, np.inf]), autoscale=st.booleans()),
        st.builds(priors.Smooth, st.just(d), scale=st.none() | SCALES, length=SCALES),
    )


def outcome(call, due, possible=None):
    """Give the result, or None after a refusal. Both mappings say of each message whether its cause is present.

    A refusal that is `due` must come. One that is `possible` depends on sizes that only the fit works out.
    """
    due, possible = ([message for message, applies in found.items() if applies] for found in (due, possible or {}))
    try:
        result = call()
    except ValueError as error:
        if not any(re.search(message, str(error)) for message in due + possible):
            raise
        return None
    assert not due
    return result


@MANY
@given(data_sets(), st.data())
def test_the_classifier(data_set, data):
    X, y = data_set
    options = {
        "prior": any_priors(X.shape[1]),
        "fit_intercept": st.booleans(),
        "link": st.sampled_from(["logit", "logit", "probit"]),
        "lapse": st.sampled_from([0, 0, 0, 0.999, "fit"]),
        "guess": st.sampled_from([0, 0, 0, 0.5]),
        "sampler": st.sampled_from(["hmc", "hmc", "gibbs", "laplace"]),
        "n_chains": st.sampled_from([1, 4, 5]),
        "n_draws": st.sampled_from([1, 5, 40]),
        "n_warmup": st.sampled_from([None, 0, 1, 70]),
    }
    model = BayesianLogisticClassifier(**data.draw(st.fixed_dictionaries(options)), random_state=0)
    weights = data.draw(st.sampled_from([1, 1, 1, 0, 1e-12, 1e9])) * (np.arange(len(y)) % 5)
    n_classes, prior, is_gibbs = len(set(y[weights > 0])), model.prior, model.sampler == "gibbs"
    has_mean, is_heavy = getattr(prior, "mean", 0), getattr(prior, "df", np.inf) < np.inf
    is_plain = model.link == "logit" and not (model.lapse or model.guess or is_heavy or n_classes > 2)
    due = {
        "0 sample": not len(y),
        "contains (NaN|infinity)": not np.isfinite(X).all(),
        "Every sample_weight is zero": not weights.any(),
        "only one class": n_classes == 1,
        "Only binary classification": n_classes > 2 and (model.link == "probit" or model.guess),
        "prior mean cancels": n_classes > 2 and has_mean,
        "Gibbs sampler cannot fit": is_gibbs and not (is_plain and (weights % 1 == 0).all()),
        "One Gibbs latent variable for each": is_gibbs and weights.sum() >= 1e9,
    }
    possible = {
        "linear predictor would pass 1e18": prior is not None,
        "this prior is too wide to compute with": prior is not None and X.shape[1] >= (weights > 0).sum(),
    }
    if outcome(lambda: model.fit(X, y, weights), due, possible):
        proba, sd = model.predict_proba(X, return_std=True)
        np.testing.assert_allclose(proba.sum(axis=1), 1)
        assert np.isfinite(sd).all()
        assert not np.isnan(model.decision_function(X)).any()
        assert np.isfinite(model.summary()[["mean", "sd", "low", "high"]]).all(axis=None)
        assert model.sampler == "laplace" or not model.converged_  # so few draws can never be trusted


@pytest.mark.slow
@MANY
@given(data_sets(n_classes=(1, 2, 2, 2)), st.sampled_from(["absent", "exclude"]), st.booleans())
def test_analyze_blocks(data_set, blank_features, with_ideal):
    X, y = data_set
    trials = pd.DataFrame(X).assign(response=y, category=y[::-1], block=np.arange(len(y)) % 2)
    options = {"features": list(range(X.shape[1])), "response": "response", "category": "category", "block": "block"}
    options |= {"blank_features": blank_features, "ideal": np.ones(X.shape[1]) if with_ideal else None}
    options |= {"model": BayesianLogisticClassifier(n_draws=20), "n_references": 1, "random_state": 0}
    due = {"has no trials": not len(y), "must hold finite numbers": np.isinf(X).any()}
    result = outcome(lambda: learning.analyze_blocks(trials, **options), due)
    if result is not None:
        assert result.blocks.n.sum() + result.exclusions.n.sum() == len(y)
        assert np.isfinite(result.weights[["mean", "sd", "band_low", "band_high"]].astype(float)).all(axis=None)
        assert (result.blocks.predicted_correct.notna() | (result.blocks.flag != "")).all()
        assert " nan" not in result.summary()


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, None]), st.integers(0, 1)), max_size=12))
def test_double_pass(rows):
    trials = pd.DataFrame(rows, columns=["stimulus", "response", "signal"])
    due = {
        "has no trials": not rows,
        "go/no-go": trials.response.nunique() == 1 and trials.response.isna().any(),
        "saw one stimulus": (trials.dropna().value_counts(["stimulus", "signal"]) > 2).any(),
    }
    table = outcome(lambda: learning.double_pass(trials, **{name: name for name in trials}), due)
    if table is not None:
        row = table.iloc[0]
        assert 2 * row.n_pairs + row.n_excluded == len(rows)
        assert row.flag or row.low <= row.internal_noise <= row.high


TASK = learning.two_feature_task(n_trials=40, random_state=0)
X, Y = TASK.trials[TASK.features].to_numpy(), TASK.trials.category.to_numpy()
MODEL = BayesianLogisticClassifier(n_draws=250, sampler="laplace", random_state=0)
SIGMAS = {"A": 1.0, "V": 1.5}
COLUMNS = {"response": "response", "condition": "condition", "n_simulations": 200}


def fitted(cls):
    def fit(**options):
        return cls(**options).fit(X, Y).predict(X)

    fit.__signature__ = inspect.signature(cls)
    return fit


def with_prior(cls, **defaults):
    def fit(**options):
        return BayesianLogisticClassifier(cls(**defaults | options), n_draws=3).fit(X, Y).coef_

    fit.__signature__ = inspect.signature(cls)
    return fit


def with_varying(**options):
    table = TASK.trials[TASK.features].assign(group=np.arange(len(Y)) % 4)
    return BayesianLogisticClassifier(varying=[priors.Varying(**options)], n_draws=3).fit(table, Y).coef_


with_varying.__signature__ = inspect.signature(priors.Varying)

ENTRIES = {
    "classifier": (fitted(BayesianLogisticClassifier), {"n_draws": 3}),
    "combiner": (fitted(CueCombiner), {}),
    "Normal": (with_prior(priors.Normal), {}),
    "StudentT": (with_prior(priors.StudentT), {}),
    "Smooth": (with_prior(priors.Smooth, shape=2, scale=1, length=1), {}),
    "Ridge": (with_prior(priors.Ridge), {}),
    "Horseshoe": (with_prior(priors.Horseshoe), {}),
    "Varying": (with_varying, {"group": "group"}),
    "truncated_logistic": (random.truncated_logistic, {"loc": 0, "positive": True}),
    "mixing_variance": (random.mixing_variance, {"residual": 0}),
    "kolmogorov_smirnov": (random.kolmogorov_smirnov, {"size": 2}),
    "trimmed_variance": (reliability.trimmed_variance, {"x": X[:, 0]}),
    "bootstrap": (reliability.bootstrap, {"x": X[:, 0], "n_resamples": 50}),
    "ideal_weights": (learning.ideal_weights, {"mean_a": [1, 0], "mean_b": [0, 1], "covariance": 1}),
    "log_likelihood": (learning.log_likelihood, {"X": X, "y": Y, "weights": [1, 1]}),
    "two_feature_task": (learning.two_feature_task, {}),
    "twenty_feature_task": (learning.twenty_feature_task, {"n_trials": 5}),
    "make_stimuli": (learning.make_stimuli, {"size": 8}),
    "simulate_observer": (learning.simulate_observer, {"task": TASK}),
    "analyze_blocks": (
        learning.analyze_blocks,
        {"trials": TASK.trials, "features": ["x1"], "response": "category", "model": MODEL, "n_references": 0},
    ),
    "double_pass": (learning.double_pass, {"trials": TASK.trials, "response": "category", "stimulus": "trial"}),
    "simulate_settings": (cues.simulate_settings, {"sigmas": SIGMAS}),
    "simulate_choices": (cues.simulate_choices, {"sigmas": SIGMAS, "intervals": 1}),
    "analyze_settings": (cues.analyze_settings, {"trials": cues.simulate_settings(SIGMAS, random_state=0), **COLUMNS}),
    "analyze_choices": (
        cues.analyze_choices,
        {
            "trials": cues.simulate_choices(SIGMAS, intervals=1, random_state=0),
            "stimulus": "stimulus",
            "intervals": 1,
            **COLUMNS,
        },
    ),
    "analyze_reliabilities": (cues.analyze_reliabilities, {"reliabilities": SIGMAS | {"A+V": 2}, "n_trials": 20}),
    "simulate_model": (cues.simulate_model, {"model": "fusion", "sigmas": SIGMAS}),
    "compare_models": (
        cues.compare_models,
        {
            "trials": cues.simulate_model("fusion", SIGMAS, task="choices", n_repeats=2, random_state=0),
            **{name: name for name in ("task", "response", "condition", "reported")},
            **{"target": {"A": "A", "V": "V"}, "intervals": 1, "models": ["fusion"]},
        },
    ),
    "simulate_curves": (psychometric.simulate_curves, {}),
    "fit_curves": (
        psychometric.fit_curves,
        {"trials": psychometric.simulate_curves(random_state=0), "response": "response", "stimulus": "stimulus"},
    ),
    "simulate_drift": (learning.simulate_drift, {"weights": {"a": 1}, "n_trials": 5}),
    "track_weights": (learning.track_weights, {"trials": TASK.trials, "features": ["x1"], "response": "category"}),
    "power": (cues.power, {"sigmas": SIGMAS, "n_trials": 20, "n_experiments": 1, "n_simulations": 200}),
}
ABSURD = {"-1": -1, "0": 0, "1e18": 10**18, "1e300": 1e300, "nan": np.nan, "inf": np.inf, "word": "nonsense", "[]": []}
ABSURD["ragged"] = [[1, 2], [3]]
EVERY, NUMBERS, LARGE = " ".join(ABSURD), "-1 0 1e18 1e300", "1e18 1e300"
# The values that are legal, by option or by entry and option. An option that the call leaves unread takes any.
LEGAL = {
    **dict.fromkeys(["fit_intercept", "correlated", "nonnegative", "fit_bias", "autoscale", "correct_slope"], "0"),
    "anisotropic": "0",
    "binding": "0",
    "noise_growth": "0 1e18",
    "max_conflict": f"0 {LARGE} inf",
    "power conflicts": "-1 0 1e18",
    **dict.fromkeys(["lapse", "guess", "n_warmup", "verbose", "spread", "correlation", "positive"], "0"),
    **dict.fromkeys(["n_references", "practice_blocks", "pool", "learn_rates", "log", "overdispersion"], "0"),
    "varying": "[]",
    **dict.fromkeys(["targets", "conflicts", "biases", "slope", "simulate_choices levels"], NUMBERS),
    **dict.fromkeys(["length", "correction", "period", "ideal_weights covariance"], LARGE),
    **dict.fromkeys(["lapse_prior", "prior_scale", "temperature", "learning_rate", "forgetting"], EVERY),
    **dict.fromkeys(["simulate_observer lapse", "missed"], EVERY),
    **dict.fromkeys(["df", "cutoff"], f"{LARGE} inf"),
    **dict.fromkeys(["loc", "residual"], f"{NUMBERS} []"),
    **dict.fromkeys(["truncated_logistic positive", "kolmogorov_smirnov size"], "0 []"),
    **dict.fromkeys(["step_sd", "session_sd", "stretch_sd", "n_folds", "simulate_curves shift_sd"], "0"),
    **dict.fromkeys(["history", "changes", "double_pass bias_by", "analyze_blocks bias_by"], "[]"),
    **dict.fromkeys(["compare_models period", "compare_models target", "compare_models noise_growth"], ""),
    **dict.fromkeys(["simulate_model period", "compare_models positive"], ""),
    **dict.fromkeys(
        ["compare_models missed", "track_weights missed", "fit_curves missed", "analyze_choices missed"],
        EVERY.replace(" 0 ", " "),
    ),
    **dict.fromkeys(["Ridge scale", "global_scale", "slab_scale"], "1e18"),  # the data overrule a learned scale
    **dict.fromkeys(["locations", "simulate_curves levels"], NUMBERS),
    "boundaries": NUMBERS,  # one of them makes two responses
    "confidence_sd": "0 1e18",
    "compare_models biases": "0",
    "tied": "[]",
    "scales": f"-1 {LARGE}",
    "shift_sd": "0 1e18",
    "units": "word",
    "offset": NUMBERS,
    "group": "-1",
    "slopes": "0 []",
    "lapse_bias": "0",
    "classifier lapse_bias": "",
    "power shift_sd": "0",  # any other needs sessions
    "power lapse_bias": "",
    "n_jobs": "-1",
    "random_state": "0 1e18",
    "mean": "-1 0",
    "covariates": "[]",
    "target": "-1 0 1e18",
}
# Every other value is refused, by a message that has the option's name or else these words.
NAMES_COLUMNS = "response observer condition stimulus signal features covariates block category target n_trials"
REFUSALS = dict.fromkeys(
    [*NAMES_COLUMNS.split(), "reported", "bias_by", "session", "changes", "trial"],
    "There is no column|Name at least one",
) | {
    "mean": "linear predictor would pass",
    "scale": "linear predictor would pass|extreme units",
    "slopes": "slope",
    "tied": "There is no parameter",
    "columns": "Smooth's column .* is not in X",
    "reported": "There is no (column|cue)|Name at least one",
    "missed": "never varies|fewer than|Every response is the same|look like scores",
    "mean_a": "The means have shapes",
    "mean_b": "The means have shapes",
    "covariance": "variance must be positive",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ENTRIES)
def test_every_option_survives_absurd_values(name):
    function, defaults = ENTRIES[name]
    faults = []
    for option in inspect.signature(function).parameters:
        legal = LEGAL.get(f"{name} {option}", LEGAL.get(option, "")).split()
        for label, value in ABSURD.items():
            try:
                result = function(**defaults | {option: value})
            except ValueError as error:
                if label in legal or not re.search(rf"\b{option}\b|{REFUSALS.get(option, '$^')}", str(error)):
                    faults.append(f"{option}={label} raised {error!r}")
                continue
            if label not in legal or (isinstance(result, np.ndarray | float) and not np.isfinite(result).all()):
                faults.append(f"{option}={label} gave {result}")
    assert not faults, "\n".join(faults)
