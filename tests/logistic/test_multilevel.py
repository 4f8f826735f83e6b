"""Varying effects and learned scales: their densities, and their posteriors against independent ones."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from problems.multilevel import PROBLEMS, cuewise, flattened, moments, named_draws
from scipy import special, stats

from cuewise import BayesianLogisticClassifier, priors
from cuewise._sampling import hmc

AXES = {"chain_axis": 0, "draw_axis": 1}
SLOPES = priors.Varying("g", slopes=["a", "b"])
MODELS = {
    "correlated": {"varying": [SLOPES]},
    "crossed probit": {
        "varying": [priors.Varying("g", slopes=["a"], correlated=False), priors.Varying("h")],
        "link": "probit",
    },
    "two small groupings": {"formula": "a + b + (1 + a | g) + (1 | h)", "n_classes": 3},
    "nested lapses": {"formula": "a + b + (1 | g/h)", "lapse": "fit"},
    "ridge and groups": {"prior": priors.Ridge(), "varying": [SLOPES], "intercept_prior": priors.StudentT(2)},
    "horseshoe": {"prior": priors.Horseshoe(1), "formula": "a * b"},
    "softmax": {"varying": [SLOPES], "n_classes": 3},
    "ridge with lapses": {"prior": priors.Ridge(1), "lapse": "fit"},
    "softmax ridge": {"prior": priors.Ridge(), "n_classes": 3},
    "wide ridge": {"prior": priors.Ridge(), "n_more": 200},
    "wide probit ridge": {"prior": priors.Ridge(), "n_more": 200, "link": "probit", "fit_intercept": False},
}


def target_of(name, rng):
    """Give the density as the warm-up leaves it."""
    options, n = dict(MODELS[name]), 90
    X = (
        pd.DataFrame(rng.normal(size=(n, 2 + options.pop("n_more", 0))))
        .add_prefix("x")
        .rename(columns={"x0": "a", "x1": "b"})
    )
    X = X.assign(g=rng.integers(5, size=n), h=rng.integers(4, size=n))
    model, y = BayesianLogisticClassifier(n_draws=20, random_state=0), rng.integers(options.pop("n_classes", 2), size=n)
    with mock.patch.object(hmc, "sample", wraps=hmc.sample) as sample:
        model.set_params(**options)._fit(X, y, rng.integers(1, 3, n))
    return sample.call_args[0][0]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("name", MODELS)
def test_gradients_are_the_energy_s_slopes_and_rough_energies_keep_their_bounds(name):
    rng = np.random.default_rng(0)
    target = target_of(name, rng)
    theta, exact, rough = rng.normal(0, 0.7, (target.size, 4)), *np.empty((2, target.size, 4))
    energy = target.energy(theta, exact)
    steps = 1e-5 * np.eye(target.size)[..., None]
    slopes = [(target.energy(theta + step) - target.energy(theta - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(exact, slopes, rtol=1e-5, atol=1e-5)
    target.density.gradient(theta, rough)
    np.testing.assert_allclose(rough, exact, atol=1e-3 * np.abs(exact).max())
    for is_close in (False, True):
        estimate, slack = np.empty((2, 4))
        target.density.estimate(theta, is_close, estimate, slack)
        assert np.all((np.abs(estimate - energy) <= slack) | np.isinf(slack))


def assert_moments(draws, values, log_weights):
    """Set the draws' means and mean squares against importance sampling's."""
    weights = special.softmax(log_weights)
    assert 1 / np.sum(weights**2) > 1000
    for power in (1, 2):
        expected = weights @ values**power
        error = np.hypot(array_stats.mcse(draws**power, **AXES), np.sqrt(weights**2 @ (values**power - expected) ** 2))
        assert np.abs((np.mean(draws**power, axis=(0, 1)) - expected) / error).max() < 4.5


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_correlated_and_crossed_effects_agree_with_sampling_from_the_prior(link):
    rng, n, size = np.random.default_rng(0), 12, 400_000
    X = pd.DataFrame({"a": rng.normal(1, 1, n), "g": np.arange(n) % 3, "h": np.arange(n) % 2})
    y, varying = (
        (X["a"] + X["g"] > 2).to_numpy(),
        [priors.Varying("g", slopes=["a"], scale=[1, 0.5]), priors.Varying("h", scale=1)],
    )
    options = {"link": link, "lapse": "fit", "varying": varying, "intercept_prior": priors.Normal(1), "random_state": 0}
    model = BayesianLogisticClassifier(priors.Normal(1), **options).fit(X, y)

    middle, weight, first, second, other = (
        *rng.normal(size=(2, size)),
        *np.abs(rng.normal(size=(3, size))) * [[1], [0.5], [1]],
    )
    rho, lapse, (u, v) = 2 * rng.beta(2, 2, size) - 1, rng.beta(1, 10, size), rng.normal(size=(2, 3, size))
    intercepts, slopes, by_h = (
        first * u,
        second * (rho * u + np.sqrt(1 - rho**2) * v),
        other * rng.normal(size=(2, size)),
    )
    a, intercept = X[["a"]].to_numpy(), middle - weight * X["a"].mean()
    eta = intercept + intercepts[X["g"]] + a * (weight + slopes[X["g"]]) + by_h[X["h"]]
    seen = {"logit": special.expit, "probit": special.ndtr}[link](np.where(y[:, None], eta, -eta))
    values = np.column_stack([intercept, weight, lapse, first, second, rho, other, slopes[2], by_h[0]])
    draws = np.dstack(
        [model._named_draws()[1], model.varying_draws_["g"][:, :, 2, 1], model.varying_draws_["h"][:, :, 0]]
    )
    assert_moments(draws, values, np.log(lapse / 2 + (1 - lapse) * seen).sum(axis=0))


@pytest.mark.parametrize(
    ("prior", "n_features", "n_classes"), [("ridge", 2, 2), ("ridge", 30, 2), ("ridge", 12, 3), ("horseshoe", 12, 2)]
)
def test_learned_scales_agree_with_sampling_from_the_prior(prior, n_features, n_classes):
    rng, size, n_outputs = np.random.default_rng(0), 100_000, 1 if n_classes == 2 else n_classes
    X, y, counts = (
        rng.normal(0.5, 1, (6, n_features)),
        np.array([0, 1, 1, 1, n_classes - 1, 1]),
        np.array([1, 1, 2, 1, 1, 1]),
    )
    chosen = priors.Ridge(0.6) if prior == "ridge" else priors.Horseshoe(2, slab_scale=1.5)
    model = BayesianLogisticClassifier(chosen, intercept_prior=priors.Normal(1), random_state=0).fit(X, y, counts)

    tau = np.abs(0.6 * rng.normal(size=size) if prior == "ridge" else 2 / 10 * 2 / 7**0.5 * rng.standard_cauchy(size))
    sd = tau if prior == "ridge" else ((tau * rng.standard_cauchy((n_features, size))) ** -2 + 1.5**-2) ** -0.5
    w, middle = sd * rng.normal(size=(n_outputs, n_features, size)), rng.normal(size=(n_outputs, 1, size))
    eta = middle + (X - np.average(X, axis=0, weights=counts)) @ w
    if n_classes == 2:
        eta, w = np.concatenate([0 * eta, eta]), w[0]
    else:
        w = w[0] - w.mean(axis=0)
    log_weights = counts @ special.log_softmax(eta, axis=0)[y, np.arange(6)]
    draws = np.dstack(
        [np.log(model.prior_scale_draws_), model.coef_draws_[:, :, 0, :2], model.predict_proba_draws(X[:1])[..., 0, 1]]
    )
    assert_moments(draws, np.column_stack([np.log(tau), *w[:2], special.softmax(eta[:, 0], axis=0)[1]]), log_weights)


def test_the_default_sds_are_half_t_at_the_features_means():
    rng, n, size = np.random.default_rng(0), 12, 600_000
    X = pd.DataFrame({"a": rng.normal(50, 3, n), "g": np.arange(n) % 3})
    y, z = np.array([0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 1, 0]), stats.zscore(X[["a"]].to_numpy())
    options = {"varying": [priors.Varying("g", slopes=["a"])], "intercept_prior": priors.Normal(1), "random_state": 0}
    model = BayesianLogisticClassifier(priors.Normal(1, autoscale=True), **options).fit(X, y)

    (middle, weight), (first, second) = rng.normal(size=(2, size)), 2.5 * np.abs(rng.standard_t(3, (2, size)))
    rho, (u, v) = 2 * rng.beta(2, 2, size) - 1, rng.normal(size=(2, 3, size))
    intercepts, slopes = first * u, second * (rho * u + np.sqrt(1 - rho**2) * v)
    eta = middle + intercepts[X["g"]] + z * (weight + slopes[X["g"]])
    zero = -X["a"].mean() / X["a"].std(ddof=0)  # in z, where the user's intercepts are
    at_zero = np.sqrt(first**2 + 2 * rho * first * second * zero + (second * zero) ** 2)
    values = np.column_stack([np.log(at_zero), np.log(second / X["a"].std(ddof=0)), special.expit(eta[0])])
    draws = np.dstack([np.log(model.varying_sd_draws_["g"]), model.predict_proba_draws(X[:1])[..., 0, 1]])
    assert_moments(draws, values, special.log_expit(np.where(y[:, None], eta, -eta)).sum(axis=0))


def people(n_people, n_trials, sds, seed=0):
    """Simulate a design with two factors, whose effects vary between people without correlation."""
    rng, who = np.random.default_rng(seed), np.arange(n_people).repeat(n_trials)
    X = np.column_stack([np.ones(len(who)), rng.integers(2, size=(len(who), 2))])
    weights = rng.normal([1.5, -1, -1], sds, (n_people, 3))
    y = np.vecdot(X, weights[who]) + rng.logistic(size=len(who)) > 0
    return pd.DataFrame({"who": who, "a": X[:, 1], "b": X[:, 2], "y": y})


@pytest.mark.slow
@pytest.mark.parametrize(("n_people", "n_trials"), [(5, 1000), (50, 24), (200, 24), (300, 2), (700, 12)])
def test_correlated_slopes_fit_for_any_number_of_groups(n_people, n_trials):
    sds = np.array([1.3, 0.7, 0.7])
    model = BayesianLogisticClassifier(formula="y ~ a + b + (1 + a + b | who)", random_state=0)
    draws = model.fit(people(n_people, n_trials, sds)).varying_sd_draws_["who"]
    assert np.abs((draws.mean(axis=(0, 1)) - sds) / draws.std(axis=(0, 1))).max() < 3.5


def test_a_large_sd_between_groups_is_found():
    model = BayesianLogisticClassifier(formula="y ~ a + b + (1 | who)", random_state=0).fit(people(200, 6, [6, 0, 0]))
    draws = model.varying_sd_draws_["who"]
    assert abs(draws.mean() - 6) < 3 * draws.std() < 3


def test_steep_observers_are_found_though_their_thresholds_cancel_the_pooled_slope():
    """A staircase keeps each observer's stimuli near their own threshold."""
    rng, who = np.random.default_rng(0), np.arange(12).repeat(150)
    thresholds, offsets = rng.normal(0, 1, 12), rng.normal(0, 0.15, len(who))
    table = pd.DataFrame({"who": who, "x": thresholds[who] + offsets, "y": 10 * offsets > rng.logistic(size=len(who))})
    draws = BayesianLogisticClassifier(formula="y ~ x + (1 | who)", random_state=0).fit(table).coef_draws_
    assert abs(draws.mean() - 10) < 3.5 * draws.std() < 2.5


LME4 = {
    "verbagg": (
        "r2 ~ Anger + Gender + btype + situ + (1 | item) + (btype | id)",
        [0.175, 0.0653, 0.320, -1.151, -2.391, -1.199],
        [0.449, 0.0184, 0.214, 0.298, 0.312, 0.239],
        ("id", [1.546, 1.077, 1.744]),
    ),
    "contraception": (
        "use ~ age + I(age^2) + urban + livch + (urban | district)",
        [-1.065, 0.0031, -0.0045, 0.774, 0.833, 0.914, 0.930],
        [0.187, 0.0094, 0.0007, 0.164, 0.165, 0.189, 0.190],
        ("district", [0.620, 0.736]),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LME4)
def test_the_default_call_matches_lme4(name, data):
    formula, weights, errors, (group, sds) = LME4[name]
    model = BayesianLogisticClassifier(formula=formula, random_state=0).fit(data(f"regression/{name}"))
    assert (np.abs(np.r_[model.intercept_, model.coef_[0]] - weights) < 2 / 3 * np.array(errors)).all()
    np.testing.assert_allclose(model.varying_sd_draws_[group].mean(axis=(0, 1)), sds, rtol=0.15)


def test_effects_on_three_classes_agree_with_sampling_from_the_prior():
    rng, size = np.random.default_rng(0), 200_000
    X, y = pd.DataFrame({"g": [0, 0, 0, 1, 1, 1, 2]}), np.array([0, 0, 0, 1, 1, 2, 2])
    options = {"varying": [priors.Varying("g", scale=1)], "intercept_prior": priors.Normal(1), "random_state": 0}
    model = BayesianLogisticClassifier(**options).fit(X, y)
    sd = np.abs(rng.normal(size=size))
    effects = sd * rng.normal(size=(3, 3, size))
    log_p = special.log_softmax(effects + rng.normal(size=(3, size)), axis=1)
    values = np.column_stack([sd, effects[0, 0] - effects[0].mean(axis=0), np.exp(log_p[1, 2])])
    draws = [
        model.varying_sd_draws_["g"],
        model.varying_draws_["g"][:, :, 0, 0],
        model.predict_proba_draws(X)[:, :, 3, 2],
    ]
    assert_moments(np.dstack(draws), values, log_p[X["g"], y].sum(axis=0))


def test_with_no_information_the_correlations_keep_their_lkj_prior():
    X = pd.DataFrame(np.zeros((8, 3)), columns=list("abc")).assign(g=np.arange(8) // 2)
    model = BayesianLogisticClassifier(varying=[priors.Varying("g", slopes=list("abc"))], random_state=0)
    correlations = model.fit(X, np.arange(8) % 2).varying_correlation_draws_["g"][..., *np.tril_indices(4, -1)]
    assert (
        np.abs(np.mean(correlations**2, axis=(0, 1)) - stats.beta(3, 3, -1, 2).var()).max()
        < 4 * array_stats.mcse(correlations**2, **AXES).max()
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_means_and_sds_agree_with_long_runs_of_numpyro(name):
    theirs = np.load(Path(__file__).with_name("multilevel-references") / f"{name}.npy")
    # A horseshoe's small weights are large only now and then, and a run must see that often to know its own error.
    n_draws = 4000 if name == "horseshoe" else 1000
    ours = moments(flattened(named_draws(cuewise(PROBLEMS[name](), n_draws=n_draws)(0))))
    z = (ours[:2] - theirs[:2]) / np.hypot(ours[2:], theirs[2:])
    assert np.abs(z).max() < 5
    assert name == "ridge" or np.sqrt(np.mean(z**2)) < 1.5  # its weights all share the one error in τ
