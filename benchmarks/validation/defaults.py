"""The default calls of both estimators on random designs, for docs/validation/regression.md. All data are simulated."""

import time
import warnings

import numpy as np
from joblib import Parallel, delayed
from problems import random_designs
from problems.random_designs import N_HELD_OUT
from scipy import stats
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cuewise import BayesianLogisticClassifier, CueCombiner, priors

N_DESIGNS, N_MULTILEVEL = 200, 200


def is_covered(draws, truth):
    low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    return (low < truth) & (truth < high)


def percent(shares):
    return f"{100 * np.mean(shares):.1f} ± {100 * stats.sem(shares):.1f}"


def one_design(family, rng):
    warnings.simplefilter("ignore")  # the fits that warn are counted
    columns, weights, y, table, options = random_designs.plain(family, rng)
    fitted, held_out = slice(-N_HELD_OUT), slice(-N_HELD_OUT, None)
    model = BayesianLogisticClassifier(**options, random_state=rng).fit(table[fitted], y[fitted])
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000))
    peer.fit(columns[fitted], y[fitted])
    predictions = model.predict_proba(table[held_out]), peer.predict_proba(columns[held_out])
    losses = [log_loss(y[held_out], proba, labels=[False, True]) for proba in predictions]
    covered, sizes = is_covered(model.coef_draws_[:, :, 0], weights), np.abs(weights) * columns.std(axis=0)
    return covered.mean(), covered[sizes >= sizes.max() / 2].mean(), *losses, model.converged_


def default_prior(rng):
    for family in random_designs.FAMILIES:
        found = Parallel(-1)(delayed(one_design)(family, own) for own in rng.spawn(N_DESIGNS))
        of_all, of_large, ours, theirs, converged = np.array(found).T
        yield {
            "designs": family,
            "covered, %": percent(of_all),
            "of the largest": percent(of_large),
            "log loss": f"{ours.mean():.3f}",
            "less the peer's": f"{np.mean(ours - theirs):+.3f} ± {stats.sem(ours - theirs):.3f}",
            "warned": f"{np.sum(converged == 0)}",
        }


def random_groups(rng):
    """A fit that fails stops the run."""
    warnings.simplefilter("ignore")
    found = []
    for _ in range(N_MULTILEVEL):
        table, formula, weights, sds = random_designs.multilevel(rng)
        start = time.perf_counter()
        model = BayesianLogisticClassifier(formula=formula, random_state=rng).fit(table)
        seconds = time.perf_counter() - start
        covered = is_covered(model.varying_sd_draws_["who"], sds), is_covered(model.coef_draws_[:, :, 0], weights)
        found.append([table["who"].nunique(), *map(np.mean, covered), seconds, model.converged_])
    found = np.array(found)
    for low, high in ((5, 49), (50, 499), (500, 5000), (5, 5000)):
        _, of_sds, of_weights, seconds, converged = found[(found[:, 0] >= low) & (found[:, 0] <= high)].T
        yield {
            "groups": f"{low}–{high:,}",
            "designs": len(seconds),
            "SDs covered, %": percent(of_sds),
            "weights covered, %": percent(of_weights),
            "warned": f"{np.sum(converged == 0)}",
            "median time": f"{np.median(seconds):.1f} s",
            "longest": f"{seconds.max():.0f} s",
        }


def smooth(rng):
    warnings.simplefilter("ignore")
    place = np.arange(32)

    def bump(height, width):
        return height * np.exp(-0.5 * ((place - 14) / width) ** 2)

    templates = {
        "A bump too faint to see": (bump(0.03, 3), 300),
        "A faint bump": (bump(0.15, 3), 300),
        "A sharp peak": (bump(0.5, 1), 500),
        "A Gabor": (bump(0.3, 5) * np.cos(place), 1000),
        "A sine": (0.3 * np.sin(place / 3), 300),
    }
    for name, (weights, n) in templates.items():
        covered = []
        for _ in range(N_DESIGNS):
            X = rng.normal(size=(n, place.size))
            model = BayesianLogisticClassifier(priors.Smooth(place.size), random_state=rng)
            model.fit(X, X @ weights > rng.logistic(size=n))
            covered.append(is_covered(model.coef_draws_[:, :, 0], weights))
        covered, is_large = np.array(covered), np.abs(weights) >= np.abs(weights).max() / 2
        shares = {"covered, %": covered.mean(axis=1), "of the largest": covered[:, is_large].mean(axis=1)}
        yield {"template": name, "trials": f"{n:,}"} | {title: percent(own) for title, own in shares.items()}


def combiner(rng):
    warnings.simplefilter("ignore")
    for n_rows, n_cues, correlation, blank in (
        (5, 4, 0, 0),
        (10, 4, 0, 0),
        (10, 4, 0.9, 0),
        (20, 4, 0.5, 0.4),
        (30, 20, 0.7, 0),
        (15, 40, 0.3, 0),
    ):
        sds = np.linspace(1, 2, n_cues)
        root = np.linalg.cholesky((correlation + (1 - correlation) * np.eye(n_cues)) * np.outer(sds, sds))
        covered = []
        for _ in range(1000):
            errors = rng.normal(size=(n_rows + 200, n_cues)) @ root.T
            errors[2:n_rows][rng.random((n_rows - 2, n_cues)) < blank] = np.nan
            model = CueCombiner().fit(errors[:n_rows], np.zeros(n_rows))
            error, sd = model.predict(errors[n_rows:], return_std=True)
            covered.append(np.mean(np.abs(error) < 1.96 * sd))
        design = {"rows": n_rows, "cues": n_cues, "correlation": correlation, "blank": f"{blank:.0%}"}
        yield design | {"covered, %": percent(covered)}


TABLES = (default_prior, random_groups, smooth, combiner)
