"""The questions that are asked of a large fit, beside the fit itself."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

from cuewise import BayesianLogisticClassifier
from speed.timing import race

N_ROWS = 100_000


def trials(n_features, n_classes=2):
    """Every row is different, so that none can be merged."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N_ROWS, n_features))).add_prefix("x")
    who = np.arange(N_ROWS) % 50
    evidence = table @ rng.normal(size=n_features) / n_features**0.5 + rng.normal(0, 0.5, 50)[who]
    cutpoints = np.linspace(-2, 2, n_classes + 1)[1:-1]
    return table, who, cutpoints.searchsorted(evidence + rng.logistic(size=N_ROWS))


def workloads():
    for n_features in (3, 20):
        X, _, y = trials(n_features)
        yield f"{n_features} features", {}, X, y
    X, who, y = trials(5)
    yield "A formula", {"formula": "x0 * x1 + I(x0^2) + x2 + x3 + x4"}, X, y
    yield "50 groups", {"formula": "x0 + x1 + x2 + x3 + x4 + (1 | who)"}, X.assign(who=who), y
    X, _, y = trials(5, n_classes=4)
    yield "4 ordered classes", {"ordered": True}, X, y
    X, _, y = trials(5, n_classes=3)
    yield "3 classes", {}, X, y


def questions():
    for name, options, X, y in workloads():
        model = BayesianLogisticClassifier(**options, random_state=0).fit(X, y)
        slope = partial(model.comparisons, X, "x0")
        calls = {
            "`fit`, s": partial(model.fit, X, y),
            "A slope, s": slope,
            "A difference, s": partial(slope, values=(0, 1)),
        }
        seconds = race(calls, 1 if "groups" in name or "classes" in name else 5)
        tracemalloc.start()
        slope()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield {"Model": name} | seconds | {"A slope, MB": megabytes}
