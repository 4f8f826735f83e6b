"""Fits with varying effects or a sampled scale."""

import os
from pathlib import Path

import pandas as pd
from peers import multilevel
from problems.multilevel import PROBLEMS, cuewise, flattened, grouped, named_draws

from cuewise import BayesianLogisticClassifier
from speed.timing import effective_size, in_new_process, median, peak_gigabytes, timed

_SLOW = ("templates", "ridge")  # on which NumPyro makes fewer draws


def _rate(run, seed, to_draws=dict):
    seconds, result = timed(run, seed)
    return effective_size(flattened(to_draws(result))) / seconds


def _beside_numpyro(name):
    problem = PROBLEMS[name]()
    cuewise(problem, n_draws=10)(0)  # loads the modules
    n_draws = 2000 if name in _SLOW else 4000
    runs = (multilevel.numpyro(problem, centred, n_draws) for centred in {False, bool(problem.levels)})
    seeds = range(3 if name == "horseshoe" else 1)  # whose rate varies most between seeds
    theirs = max(median(_rate(run, seed) for seed in seeds) for run in runs)
    ours = median(_rate(cuewise(problem), seed, named_draws) for seed in range(5))
    return {"Problem": f"`{name}`", "NumPyro": theirs, "cuewise": ours, "Ratio": ours / theirs}


def groups():
    return map(_beside_numpyro, ["observers", "templates", "sparse_groups", "no_variation", "crossed"])


def shrinkage():
    return map(_beside_numpyro, ["ridge", "horseshoe"])


def small_groupings():
    polls = pd.read_csv(Path(os.environ["CUEWISE_DATA"], "regression", "election88.csv"))
    polls["age_edu"] = 10 * polls["age"] + polls["edu"]
    models = [["state"], ["state", "edu"], ["state", "age", "edu"], ["state", "region", "age", "edu", "age_edu"]]

    def seconds(names, seed):
        formula = " + ".join(["y ~ black * female + v_prev", *(f"(1 | {name})" for name in names)])
        return timed(BayesianLogisticClassifier(formula=formula, random_state=seed).fit, polls)[0]

    laps = [[seconds(names, seed) for names in models] for seed in range(15)]
    times = [median(own) for own in zip(*laps, strict=True)]
    for names, own in zip(models, times, strict=True):
        yield {"Groupings": ", ".join(f"`{name}`" for name in names), "Seconds": own, "Ratio": own / times[0]}


def _one_size(n_groups):
    cuewise(PROBLEMS["no_variation"](), n_draws=10)(0)
    seconds, model = timed(cuewise(grouped(0, n_groups, 100, [0.2, 1, -0.5], [0.5])), 0)
    return {"Seconds": seconds, "Peak memory, GB": peak_gigabytes(), "Converged": "yes" if model.converged_ else "no"}


def many_groups():
    before = None
    for n_groups in (100, 1000, 10_000):
        found = in_new_process(_one_size, n_groups)
        growth = {"Growth": found["Seconds"] / before if before else ""}
        yield {"Groups of 100 trials": f"{n_groups:,}"} | found | growth
        before = found["Seconds"]
