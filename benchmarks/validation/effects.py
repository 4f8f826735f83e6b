"""Error rates of `effects`, on simulated studies with missing cells, unequal trials and curves that are not bracketed.

Observers are fitted once, in a large pool, and each study is drawn from it.
"""

import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from cuewise import cues, psychometric
from cuewise._analysis.effects import tables
from cuewise._analysis.effects.model import GroupModel
from cuewise._analysis.effects.question import Question
from cuewise._analysis.measures import Names

N_STUDIES, N_POOLED, N_JOBS = 1000, 3000, 4
SIZES = (4, 8, 30)
SHARE_MISSING = 0.12
LEVELS = np.array([0.15, 0.3, 0.45, 0.6])


def log_values(rng, n_cells, spread):
    """Give [observer, cell] about zero. The cells share a part, and the later ones vary more."""
    own = rng.normal(size=(N_POOLED, n_cells)) * np.linspace(0.1, 0.3, n_cells)
    return spread * (rng.normal(0, 0.3, (N_POOLED, 1)) + own)


def by_observer(cells):
    found = defaultdict(list)
    for cell in cells:
        found[cell.observer].append(cell)
    return list(found.values())


def pool_of_thresholds(rng, typical, spread=1.0):
    """Two-alternative Weibulls at four fixed levels, with 20 or 60 trials at each. `typical` has each condition's α."""
    alpha = np.array(typical) * np.exp(log_values(rng, len(typical), spread))
    trials = pd.MultiIndex.from_product([range(N_POOLED), range(len(typical)), LEVELS], names=["who", "cue", "x"])
    trials = trials.to_frame(index=False)
    trials["n"] = rng.choice([20, 60], alpha.shape)[trials.who, trials.cue]
    trials["k"] = rng.binomial(trials.n, 0.99 - 0.49 * np.exp(-((trials.x / alpha[trials.who, trials.cue]) ** 2)))
    columns = {"response": "k", "n_trials": "n", "stimulus": "x", "condition": "cue", "observer": "who"}
    with warnings.catch_warnings(action="ignore"):
        result = psychometric.fit_curves(trials, **columns, guess=0.5, shape="gumbel", log=True, random_state=rng)
    return by_observer(result._cells("threshold"))


def pool_of_sigmas(rng, spread=1.0):
    """Settings in three conditions, with 12 or 60 in each."""
    sigma = np.exp(log_values(rng, 3, spread))
    cell = np.repeat(np.arange(sigma.size), rng.choice([12, 60], sigma.size))
    trials = pd.DataFrame({"who": cell // 3, "cue": cell % 3, "setting": rng.normal(0, sigma.ravel()[cell])})
    columns = {"response": "setting", "condition": "cue", "observer": "who", "combined": {}, "target": False}
    with warnings.catch_warnings(action="ignore"):
        return by_observer(
            cues.analyze_settings(trials, **columns, n_simulations=399, random_state=rng)._cells("sigma")
        )


def drawn(pools, sizes, rng):
    """Give the cells of a study with a group from each pool, and each observer's group."""
    cells, group_of = [], {}
    for group, (pool, size) in enumerate(zip(pools, sizes, strict=True)):
        for place in rng.choice(len(pool), size, replace=False):
            observer = (group, int(place))
            group_of[observer] = group
            cells += [cell._replace(observer=observer) for cell in pool[place]]
    is_kept = rng.random(len(cells)) > (SHARE_MISSING if min(sizes) > 2 else 0)
    return [cell for cell, kept in zip(cells, is_kept, strict=True) if kept], group_of


def null_study(pools, size, rng):
    """Groups differ in spread and, beyond four observers, in size. Nothing has any effect."""
    smaller = max(2, round(3 * size / 8))
    cells, group_of = drawn(pools, [size - smaller, smaller], rng)
    names = Names(["cue"], observer_columns={"group": group_of, "age": {one: rng.normal() for one in group_of}})
    p_values = {}
    for by, covariates in ((["cue", "group"], []), (["cue"], ["age"])):
        model = GroupModel.fitted(cells, names, Question(by, covariates))
        if len(model.design.averages(by)) == np.prod([len(model.design.levels[name]) for name in by]):
            p_values = tables.terms(model, by).set_index("term")["p_value"].to_dict() | p_values
    return p_values


def many(study, *arguments, rng):
    def some(own):
        return [study(*arguments, own) for _ in range(N_STUDIES // N_JOBS)]

    return pd.DataFrame([row for rows in Parallel(-1)(map(delayed(some), rng.spawn(N_JOBS))) for row in rows])


def null_effects(rng):
    kinds = {
        "SDs, 3 conditions": [pool_of_sigmas(rng, spread) for spread in (1, 1.5)],
        "thresholds, 2 conditions": [pool_of_thresholds(rng, [0.22, 0.22], spread) for spread in (1, 1.5)],
    }
    terms = {
        "cue": "within",
        "group": "between",
        "cue:group": "interaction",
        "age": "covariate",
        "cue:age": "its interaction",
    }
    for kind, pools in kinds.items():
        for size in SIZES:
            p_values = many(null_study, pools, size, rng=rng)[list(terms)].rename(columns=terms)
            rejected = (p_values <= 0.05).sum() / p_values.count()
            blank = round(100 * p_values.isna().to_numpy().mean(), 1)
            yield {"measure": kind, "observers": size} | dict((100 * rejected).round(1)) | {"blank": blank}


def ratio_study(pool, size, truth, rng):
    cells, _ = drawn([pool], [size], rng)
    model = GroupModel.fitted(cells, Names())
    weights = model.by_condition()
    if len(weights) < 2:
        return {}
    row = {}
    for name, own, true_value in (
        ("ratio", weights[1] - weights[0], truth[1] - truth[0]),
        ("mean", weights[1], truth[1]),
    ):
        _, low, high = model.estimate(own).mean.with_interval(0.05)
        row[name] = np.nan if np.isnan(low) else float(low <= true_value <= high)
    return row


def ratios_of_thresholds(rng):
    to_threshold = np.log(-np.log(0.24 / 0.49)) / 2  # from log α to where P is 0.75
    for typical in ([0.3, 0.33], [0.25, 0.14], [0.5, 0.9], [0.25, 0.08]):
        pool = pool_of_thresholds(rng, typical)
        bracketed = np.mean([cell.evidence.is_known and cell.evidence.is_bracketed for _, cell in pool])
        for size in SIZES:
            found = many(ratio_study, pool, size, np.log(typical) + to_threshold, rng=rng)
            row = {"typical α": "; ".join(map(str, typical)), "b bracketed": round(100 * bracketed), "observers": size}
            for name in ("ratio", "mean"):
                row[f"{name} covered"] = round(100 * found[name].mean(), 1) if found[name].count() else ""
            yield row | {"blank": round(100 * found["ratio"].isna().mean(), 1)}


TABLES = [null_effects, ratios_of_thresholds]
