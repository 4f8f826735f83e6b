"""Simulated designs, drawn at random, on which the default call is validated. None is drawn from its prior."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

N_HELD_OUT = 2000


class Design(NamedTuple):
    """The last `N_HELD_OUT` rows are not for the fit."""

    columns: np.ndarray  # one for each weight
    weights: np.ndarray
    y: np.ndarray
    table: Any  # what the classifier is given
    options: dict


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def gaussian(rng, n, d, correlation=0.0):
    """Neighbouring columns correlate, and each has its own unit and offset."""
    X = rng.normal(size=(n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return (X + rng.normal(0, 3, d)) * 10 ** rng.uniform(-2, 2, d)


def with_responses(rng, columns, weights, table=None, **options):
    evidence = (columns - columns.mean(axis=0)) @ weights
    # A steep observer's threshold is seldom at the stimuli's mean.
    evidence += rng.normal(0, 0.5) * max(1, evidence.std())
    if options.get("link") == "probit":
        y = evidence + rng.normal(size=len(evidence)) > 0
    else:
        y = evidence + rng.logistic(size=len(evidence)) > 0
    if options.get("lapse"):
        y = np.where(rng.random(len(y)) < 0.04, rng.random(len(y)) < 0.5, y)
    return Design(columns, weights, y, columns if table is None else table, options)


def per_sd(rng, X, weights, **options):
    return with_responses(rng, X, weights / X.std(axis=0), **options)


def spread_over_all(rng, X, predictor_sd, **options):
    weights = rng.normal(size=X.shape[1]) / X.std(axis=0)
    return with_responses(rng, X, weights * predictor_sd / np.std(X @ weights), **options)


def among_zeros(rng, n, low, high):
    weights = np.zeros(int(log_uniform(rng, 10, 301)))
    n_used = rng.integers(1, 6)
    weights[:n_used] = rng.uniform(low, high, n_used) * rng.choice([-1, 1], n_used)
    return per_sd(rng, gaussian(rng, n, len(weights)), weights)


def few(rng, n, largest=2, **options):
    d = rng.integers(1, 10)
    return per_sd(rng, gaussian(rng, n, d), rng.uniform(-largest, largest, d), **options)


def one_steep(rng, n, **options):
    weights = np.r_[rng.uniform(5, 20), rng.normal(0, 0.5, rng.integers(0, 6))]
    return per_sd(rng, gaussian(rng, n, len(weights)), weights, **options)


def noise(rng, n):
    d = int(log_uniform(rng, 1, 301))
    return per_sd(rng, gaussian(rng, n, d), np.zeros(d))


def dense(rng, n, low=0.5, high=4, **options):
    return spread_over_all(
        rng, gaussian(rng, n, int(log_uniform(rng, 10, 301))), log_uniform(rng, low, high), **options
    )


def correlated(rng, n):
    X = gaussian(rng, n, int(log_uniform(rng, 2, 301)), rng.uniform(0.5, 0.98))
    return spread_over_all(rng, X, log_uniform(rng, 0.5, 4))


def roving(rng, n):
    standard, gap = rng.normal(size=n), log_uniform(rng, 0.075, 0.5)
    X = np.column_stack([standard, standard + rng.normal(0, gap, n)])
    return with_responses(rng, X, np.array([-1.5, 1.5]) / gap)


def rare_categories(rng, n):
    n_rare = rng.integers(1, 20)
    share = min(4 / (n - N_HELD_OUT), 0.04)
    category = rng.choice(n_rare + 1, n, p=np.r_[1 - n_rare * share, np.full(n_rare, share)])
    category[:n_rare] = np.arange(1, n_rare + 1)
    X = np.column_stack([rng.normal(size=(n, 3)), np.eye(n_rare + 1)[category, 1:]])
    return with_responses(rng, X, np.r_[rng.normal(0, 0.7, 3), rng.normal(0, log_uniform(rng, 0.5, 2), n_rare)])


def one_level_differs(rng, n):
    """The reference level, such as a control, differs from all the others."""
    n_levels = rng.integers(3, min(21, (n - N_HELD_OUT) // 10))
    X = np.eye(n_levels)[np.arange(n) % n_levels, 1:]
    return with_responses(rng, X, np.full(n_levels - 1, rng.uniform(0.5, 2.5)))


def opposing_pair(rng, n):
    X = gaussian(rng, n, 2, rng.uniform(0.8, 0.95))
    X = np.column_stack([X, gaussian(rng, n, rng.integers(1, 11))])
    return per_sd(rng, X, rng.uniform(0.7, 1.5) * np.r_[1, -1, np.zeros(X.shape[1] - 2)])


def interactions(rng, n, *, by_formula=True):
    """A slope that differs between two conditions, and a curvature, in a feature far from zero."""
    offset, x, is_b = log_uniform(rng, 1, 500), rng.normal(size=n), rng.random(n) < 0.5
    slope, step, change, bend = rng.uniform(-1, 1, 4) * [2, 1, 1.5, 0.5]
    raw = x + offset
    columns = np.column_stack([raw, is_b, raw**2, raw * is_b])
    weights = np.array([slope - 2 * bend * offset, step - change * offset, bend, change])
    if not by_formula:
        return with_responses(rng, columns, weights)
    table = pd.DataFrame({"x": raw, "c": np.where(is_b, "b", "a")})
    return with_responses(rng, columns, weights, table, formula="x * c + I(x**2)")


FAMILIES = {
    "1–9 features, up to 2 per SD": few,
    "1–9 features, up to 20 per SD": lambda rng, n: few(rng, n, 20),
    "One of 5–20 per SD, among up to 5 small": one_steep,
    "1–300 features, all zero": noise,
    "10–300, dense: predictor's SD 0.5–4": dense,
    "10–300, dense: predictor's SD 4–20": lambda rng, n: dense(rng, n, 4, 20),
    "10–300, sparse: 1–5 of 0.5–3 per SD": lambda rng, n: among_zeros(rng, n, 0.5, 3),
    "10–300, sparse: 1–5 of 3–20 per SD": lambda rng, n: among_zeros(rng, n, 3, 20),
    "2–300, neighbours correlated 0.5–0.98": correlated,
    "A roving standard and its comparison": roving,
    "A correlated pair that oppose, among 1–10 zeros": opposing_pair,
    "A reference level unlike its 2–19 others": one_level_differs,
    "1–19 categories of about 4 trials": rare_categories,
    "An interaction and a square, offset up to 500 SDs": interactions,
    "The same, as columns made by hand": lambda rng, n: interactions(rng, n, by_formula=False),
    "Probit, dense": lambda rng, n: dense(rng, n, link="probit"),
    "A fitted lapse rate, one steep weight": lambda rng, n: one_steep(rng, n, lapse="fit"),
}


def plain(family, rng):
    """Draw a design of 50 to 5,000 trials, among which both responses occur."""
    while True:
        design = FAMILIES[family](rng, int(log_uniform(rng, 50, 5001)) + N_HELD_OUT)
        if np.bincount(design.y[:-N_HELD_OUT], minlength=2).min() >= 5:  # as the peer's five folds need
            return design


class Multilevel(NamedTuple):
    table: pd.DataFrame
    formula: str
    weights: np.ndarray
    sds: np.ndarray  # of the intercept and the slopes, in the user's units


def multilevel(rng, n_groups=None, n_each=None):
    """Draw 5 to 5,000 groups of 2 to 1,000 trials, but at most 50,000 in all, with up to three correlated slopes."""
    n_groups = n_groups or int(log_uniform(rng, 5, 5001))
    n_each = n_each or int(log_uniform(rng, 2, min(1001, 50_000 / n_groups)))
    sizes = np.full(n_groups, n_each) if rng.random() < 0.5 else rng.integers(2, 2 * n_each - 1, n_groups)
    who, n_slopes = np.arange(n_groups).repeat(sizes), rng.integers(0, 4)
    d = max(n_slopes, 1)
    is_dummy = rng.random(d) < 0.5
    standard = np.where(is_dummy, rng.choice([-1.0, 1.0], (len(who), d)), rng.normal(size=(len(who), d)))

    sds = np.array([log_uniform(rng, 0.2, 4), *(log_uniform(rng, 0.15, 1.5) for _ in range(n_slopes))])
    directions = rng.normal(size=(n_slopes + 1, n_slopes + 3))
    root = sds[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    effects = (rng.normal(size=(n_groups, n_slopes + 3)) @ root.T)[who]
    weights = rng.normal(0, log_uniform(rng, 0.3, 3), d)
    evidence = rng.normal() + standard @ weights + effects[:, 0] + np.vecdot(effects[:, 1:], standard[:, :n_slopes])

    # The user sees dummies as 0 and 1, and measurements in other units and from another zero.
    offsets = np.where(is_dummy, 1, rng.choice([0, 2, 50], d))
    units = np.where(is_dummy, 0.5, 10 ** rng.uniform(-2, 2, d))
    names = list("abc")[:d]
    table = pd.DataFrame((standard + offsets) * units, columns=names)
    table = table.assign(who=who, y=evidence + rng.logistic(size=len(who)) > 0)
    root = np.vstack([root[0] - offsets[:n_slopes] @ root[1:], root[1:] / units[:n_slopes, None]])
    formula = f"y ~ {' + '.join(names)} + ({' + '.join(['1', *names[:n_slopes]])} | who)"
    return Multilevel(table, formula, weights / units, np.linalg.norm(root, axis=1))
