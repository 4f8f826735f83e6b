"""How often the intervals of a regression's predictions, comparisons and thresholds hold the truth."""

from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import brentq
from scipy.special import expit, softmax

from cuewise import BayesianLogisticClassifier
from validation.flaws import quietly

N_SIMULATIONS = 1000
NODES, MASSES = np.polynomial.hermite_e.hermegauss(30)
INTERCEPT_SD, SLOPE_SD = 0.7, 0.3


def design(n_rows, rng, n_observers=1):
    """The stimulus is in units far from the link's own, and there is a further covariate to average over."""
    columns = {"x": 500 + 40 * rng.choice(np.linspace(-3, 3, 9), n_rows), "z": rng.normal(size=n_rows)}
    return pd.DataFrame(columns | {"cue": rng.choice(["a", "b"], n_rows), "who": np.arange(n_rows) % n_observers})


def predictor(rows):
    x, is_b = (rows.x.to_numpy() - 500) / 40, (rows.cue == "b").to_numpy()
    return (1.0 + 0.4 * is_b) * x + 0.6 * is_b + 0.5 * rows.z.to_numpy() - 0.2


def outcomes(model, rows, truth, trials=None, label=None, **options):
    """`truth` gives each row's probability of one class, and of that class or a higher one if they have an order."""

    def mean(part=0, **changes):
        return np.average(truth(rows.assign(**changes))[part], weights=trials)

    def holds(table, value):
        row = (table if label is None else table[table["class"] == label]).iloc[0]
        return row.low <= value <= row.high

    threshold = brentq(lambda x: mean(1, x=x, cue="b") - 0.5, 300, 700)
    slope = np.average(truth(rows.assign(x=rows.x + 0.01))[0] - truth(rows.assign(x=rows.x - 0.01))[0], weights=trials)
    options = {"groups": "own"} | options
    return {
        "prediction": holds(model.predictions(rows, at={"x": 540}, **options), mean(x=540)),
        "difference": holds(model.comparisons(rows, "cue", **options), mean(cue="b") - mean(cue="a")),
        "ratio": holds(model.comparisons(rows, "cue", scale="ratio", **options), mean(cue="b") / mean(cue="a")),
        "slope": holds(model.comparisons(rows, "x", **options), slope / 0.02),
        "threshold": holds(model.thresholds(rows, "x", at={"cue": "b"}, **options), threshold),
    }


def fit(formula, rows, rng, **options):
    return BayesianLogisticClassifier(formula=formula, random_state=rng, **options).fit(rows)


def coarse(rows):
    """A covariate of few values lets the rows merge, which makes the simulations quicker."""
    return rows.assign(z=np.sign(rows.z))


def two_classes(rng):
    rows = coarse(design(500, rng))
    rows["y"] = rng.random(500) < expit(predictor(rows))
    yield outcomes(fit("y ~ x * cue + z", rows, rng), rows, lambda own: 2 * [expit(predictor(own))])


def counts_with_lapses(rng):
    def truth(own):
        return 2 * [0.03 + 0.94 * expit(predictor(own))]

    rows = coarse(design(60, rng)).assign(n=rng.integers(5, 30, 60))
    rows["k"] = rng.binomial(rows.n, truth(rows)[0])
    yield outcomes(fit("k | trials(n) ~ x * cue + z", rows, rng, lapse="fit"), rows, truth, rows.n)


def ordered_classes(rng):
    def truth(own):
        return expit(predictor(own)) - expit(predictor(own) - 1.5), expit(predictor(own))

    rows = coarse(design(500, rng))
    rows["y"] = np.searchsorted([-1.5, 0, 1.5], predictor(rows) + rng.logistic(size=500))
    yield outcomes(fit("y ~ x * cue + z", rows, rng, ordered=True), rows, truth, label=2)


def three_classes(rng):
    def predictors(own):
        return np.column_stack([np.zeros(len(own)), 0.4 * own.z - 0.5, predictor(own)])

    rows = coarse(design(600, rng))
    rows["y"] = np.argmax(predictors(rows) + rng.gumbel(size=(600, 3)), axis=1)
    model = fit("y ~ x * cue + z", rows, rng)
    yield outcomes(model, rows, lambda own: 2 * [softmax(predictors(own), axis=1)[:, 2]], label=2)


def observers(rng):
    intercepts, slopes = rng.normal(size=(2, 20)) * [[INTERCEPT_SD], [SLOPE_SD]]

    def own_effects(rows):
        return intercepts[rows.who] + slopes[rows.who] * (rows.x.to_numpy() - 500) / 40

    def of_new_observers(rows):
        sd = np.hypot(INTERCEPT_SD, SLOPE_SD * (rows.x.to_numpy() - 500) / 40)
        return 2 * [expit(predictor(rows)[:, None] + sd[:, None] * NODES) @ MASSES / MASSES.sum()]

    rows = coarse(design(1200, rng, 20))
    rows["y"] = rng.random(1200) < expit(predictor(rows) + own_effects(rows))
    ask = partial(outcomes, fit("y ~ x * cue + z + (x | who)", rows, rng), rows)
    yield ask(lambda own: 2 * [expit(predictor(own) + own_effects(own))], groups="own")
    yield ask(lambda own: 2 * [expit(predictor(own))], groups="typical")
    yield ask(of_new_observers, groups="new")


def questions(rng):
    designs = {
        two_classes: ["two classes"],
        counts_with_lapses: ["counts, with a fitted lapse rate"],
        ordered_classes: ["four ordered classes"],
        three_classes: ["three classes"],
        observers: [f'20 observers, "{groups}"' for groups in ("own", "typical", "new")],
    }
    for experiment, names in designs.items():
        seeds = rng.spawn(4 * N_SIMULATIONS if experiment is two_classes else N_SIMULATIONS)  # since it is so quick
        jobs = (delayed(quietly)(lambda own, run=experiment: list(run(own)), own) for own in seeds)
        for name, found in zip(names, zip(*Parallel(-1)(jobs), strict=True), strict=True):
            yield {"model": name} | dict((100 * pd.DataFrame(found).mean()).round(1))


TABLES = [questions]
