"""The multilevel tables of docs/validation/regression.md, which `make validate` writes. All data are simulated."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

from cuewise import BayesianLogisticClassifier, priors, psychometric

N_FITS, N_RANKED, N_BINS = 300, 99, 10
GROUP, ITEM = np.arange(48) // 8, np.arange(48) % 4


def simulated(kind, rng):
    """Draw a small model from its prior. Give X, the predictor, the options, and true values by their summary names."""
    n, p = {"ridge": (40, 5), "wide ridge": (20, 60), "horseshoe": (30, 10)}.get(kind, (48, 1))
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    X -= X.mean()
    options, truth, sd = {"prior": priors.Normal(1), "intercept_prior": priors.Normal(1)}, {}, 1
    if "ridge" in kind:
        options["prior"], sd = priors.Ridge(1), truth.setdefault("prior scale", abs(rng.normal()))
    elif kind == "horseshoe":
        options["prior"], truth["prior scale"] = priors.Horseshoe(global_scale=0.1), 0.1 * abs(rng.standard_cauchy())
        sd = ((truth["prior scale"] * rng.standard_cauchy(p)) ** -2 + 0.25) ** -0.5
    weights, intercept = sd * rng.normal(size=p), rng.normal()
    eta, truth = intercept + X.to_numpy() @ weights, truth | {"intercept": intercept, "x0": weights[0]}
    if p > 1:
        return X, eta, options, truth
    sds, rho, (u, v) = np.abs(rng.normal(size=2)), 2 * rng.beta(2, 2) - 1, rng.normal(size=(2, 6))
    eta, truth = eta + sds[0] * u[GROUP], truth | {"sd(intercept | g)": sds[0], "intercept | g[0]": sds[0] * u[0]}
    if kind == "correlated slopes":
        eta += X["x0"].to_numpy() * sds[1] * (rho * u + np.sqrt(1 - rho**2) * v)[GROUP]
        truth |= {"sd(x0 | g)": sds[1], "cor(intercept, x0 | g)": rho}
        return X.assign(g=GROUP), eta, options | {"varying": [priors.Varying("g", slopes=["x0"], scale=1)]}, truth
    if kind.startswith("intercepts"):
        return X.assign(g=GROUP), eta, options | {"varying": [priors.Varying("g", scale=1)]}, truth
    other = ITEM if kind == "crossed" else 2 * GROUP + ITEM % 2
    options["varying"], truth["sd(intercept | h)"] = (
        [priors.Varying("g", scale=1), priors.Varying("h", scale=1)],
        sds[1],
    )
    return X.assign(g=GROUP, h=other), eta + sds[1] * rng.normal(size=12)[other], options, truth


def ranks(kind, rng):
    X, eta, options, truth = simulated(kind, rng)
    y = eta + rng.logistic(size=eta.size) > 0
    if kind.endswith("lapses"):
        truth["lapse"], options = rng.beta(1, 10), options | {"link": "probit", "lapse": "fit"}
        y = (
            np.where(rng.random(eta.size) < truth["lapse"], rng.normal(size=eta.size), eta + rng.normal(size=eta.size))
            > 0
        )
    if y.all() or not y.any():  # choosing by the data leaves the ranks uniform
        return ranks(kind, rng)
    model = BayesianLogisticClassifier(**options, n_draws=500, random_state=rng).fit(X, y)
    names, draws = model._named_draws(levels=True)
    draws = draws.reshape(-1, len(names))[::20][:N_RANKED, names.get_indexer(list(truth))]
    return np.sum(draws < list(truth.values()), axis=0), model.sampler_stats_["n_divergent"] > 0


def calibration(rng):
    """Simulation-based calibration (Talts et al. 2018)."""
    warnings.simplefilter("ignore")
    kinds = "intercepts", "intercepts, probit and lapses", "correlated slopes", "crossed", "nested", "ridge"
    for kind in (*kinds, "wide ridge", "horseshoe"):
        found, diverged = zip(*(ranks(kind, rng) for _ in range(N_FITS)), strict=True)
        bins = np.array(found).T * N_BINS // (N_RANKED + 1)
        p_values = [stats.chisquare(np.bincount(own, minlength=N_BINS)).pvalue for own in bins]
        smallest = f"{min(1, len(p_values) * min(p_values)):.2f}"
        yield {"model": kind, "parameters": len(p_values), "p": smallest, "fits with a divergence": sum(diverged)}


def ridge(rng):
    """Log loss on 2,000 new rows, as the mean of three data sets."""
    warnings.simplefilter("ignore")
    for n, p in ((200, 50), (300, 200), (300, 1000)):
        for truth, n_used in (("dense", p), ("sparse", 5)):
            losses = []
            for _ in range(3):
                X = rng.normal(size=(n + 2000, p))
                y = X[:, :n_used] @ rng.normal(0, 2.5 / n_used**0.5, n_used) + rng.logistic(size=len(X)) > 0
                models = (
                    BayesianLogisticClassifier(priors.Ridge(), random_state=rng),
                    LogisticRegressionCV(scoring="neg_log_loss"),
                )
                losses.append([log_loss(y[n:], model.fit(X[:n], y[:n]).predict_proba(X[n:])) for model in models])
            ours, theirs = np.mean(losses, axis=0)
            row = {
                "size": f"{n} × {p:,}",
                "truth": truth,
                "`Ridge`": f"{ours:.3f}",
                "`LogisticRegressionCV`": f"{theirs:.3f}",
            }
            yield row | {"difference": f"{ours - theirs:+.3f}"}


def pooled_curves(rng):
    """The coverage of the population's intervals, for ten observers with two like conditions."""
    warnings.simplefilter("ignore")
    columns, covered = {name: name for name in ("response", "stimulus", "condition", "observer")}, []
    for _ in range(100):
        trials = psychometric.simulate_curves(
            {"a": 0, "b": 0}, n_observers=10, n_trials=80, spread=0.3, random_state=rng
        )
        result = psychometric.fit_curves(trials, **columns, pool=True, lapse=0.02, random_state=rng)
        rows = result.thresholds().iloc[-1], result.contrast("a", "b").iloc[-1]
        covered.append(
            [
                row["low"] < truth < row["high"]
                for row, truth in zip(rows, (stats.norm.ppf(0.74 / 0.98), 0), strict=True)
            ]
        )
    yield dict(zip(("threshold", "contrast"), (f"{100 * x:.0f}" for x in np.mean(covered, axis=0)), strict=True))


TABLES = (calibration, ridge, pooled_curves)
