"""`fit_curves` beside psignifit."""

import os
import timeit
from functools import partial

import numpy as np
import pandas as pd
import psignifit
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from cuewise import psychometric
from speed.timing import peak_gigabytes

COUNTS = {"response": "sum", "n_trials": "size", "stimulus": "stimulus"}
# psignifit's name for each task and shape. Its lambda is half our lapse rate in both tasks.
TASKS, SIGMOIDS = {0: "equal asymptote", 0.5: "2AFC"}, {"normal": "norm", "logistic": "logistic", "gumbel": "gumbel"}
LEVELS = [0.025, 0.5, 0.975]


def counted(trials):
    return trials.groupby("stimulus", as_index=False)["response"].agg(["sum", "size"])


def with_our_priors(counts, shape, guess):
    """Give psignifit's quantiles of the midpoint and the width."""
    x = counts["stimulus"].to_numpy()
    span, middle, step = np.ptp(x), (x[0] + x[-1]) / 2, np.sort(np.diff(x))[(x.size - 2) // 2]
    share = 1 if guess else 0.5  # with equal asymptotes, it applies the prior once to each
    priors = {
        "threshold": lambda m: 1 / (1 + ((m - middle) / span) ** 4),
        "width": lambda w: w**-0.5 / (1 + (step / w) ** 2 + (w / span / 2) ** 3),
        "lambda": lambda rate: stats.beta.pdf(2 * rate, 1.5, 10) ** share + 1e-300,
    }
    bounds = {"threshold": (middle - 2 * span, middle + 2 * span), "width": (step / 50, 6 * span), "lambda": (0, 0.49)}
    fit = psignifit.psignifit(
        counts.to_numpy(),
        sigmoid=SIGMOIDS[shape],
        experiment_type=TASKS[guess],
        fixed_parameters={"eta": 0},
        priors=priors,
        bounds=bounds,
        steps_moving_bounds={"threshold": 60, "width": 60, "lambda": 40},
        grid_steps={"threshold": 120, "width": 160, "lambda": 40},
    )
    margins = [(fit.marginal_posterior_values[name], fit.parameter_values[name]) for name in ("threshold", "width")]
    return [np.interp(LEVELS, cumulative_trapezoid(density, x, initial=0), x) for density, x in margins]


def gaps(counts, shape="normal", guess=0):
    """Give the differences in the median and the two ends, as percentages of the interval's length."""
    row = psychometric.fit_curves(counts, **COUNTS, shape=shape, guess=guess, overdispersion=False).parameters.iloc[0]
    ours = [row[[f"{name}_low", name, f"{name}_high"]].to_numpy(float) for name in ("midpoint", "scale")]
    ours[1] = ours[1] * np.ptp(getattr(stats, SIGMOIDS[shape].replace("gumbel", "gumbel_l")).ppf([0.05, 0.95]))
    return 100 * np.abs(np.array(ours) - with_our_priors(counts, shape, guess)) / np.ptp(ours, axis=1, keepdims=True)


def curve_agreement():
    designs = [(list(SIGMOIDS)[i % 3], list(TASKS)[i % 2], (120, 240, 600, 1200)[i // 5]) for i in range(20)]
    found = {
        "Simulated": [
            gaps(
                counted(psychometric.simulate_curves(shape=shape, guess=guess, n_trials=n, random_state=i)),
                shape,
                guess,
            )
            for i, (shape, guess, n) in enumerate(designs)
        ]
    }
    if folder := os.environ.get("CUEWISE_DATA"):
        trials = pd.read_csv(f"{folder}/heading-choices.csv").rename(
            columns={"heading": "stimulus", "right": "response"}
        )
        curves = trials.groupby(["observer", "condition", "coherence"])
        found["heading-choices.csv"] = [gaps(counted(own)) for _, own in curves]
    for name, own in found.items():
        threshold, width = (f"{np.median(x):.1f} ({x.max():.1f})" for x in np.max(own, axis=2).T)
        yield {"Data": name, "Curves": len(own), "Threshold": threshold, "Width": width}


def seconds(function, repeat):
    return min(timeit.repeat(function, number=1, repeat=repeat))


def curve_speed():
    for task, guess, truth in (("yes/no", None, 0.05), ("2AFC", 0.5, 0.5), ("equal asymptote", 0, 0)):
        clean, noisy = (
            counted(psychometric.simulate_curves(guess=truth, overdispersion=eta, n_trials=360, random_state=0))
            for eta in (0, 0.3)
        )
        ours = partial(psychometric.fit_curves, **COUNTS, guess=guess)
        theirs = partial(psignifit.psignifit, experiment_type=task)
        default = seconds(partial(theirs, clean.to_numpy()), 3)
        pairs = {
            "defaults": (seconds(partial(ours, clean), 50), default),
            "defaults, overdispersed data": (
                seconds(partial(ours, noisy), 50),
                seconds(partial(theirs, noisy.to_numpy()), 3),
            ),
            "both beta-binomial": (seconds(partial(ours, clean, overdispersion=True), 10), default),
            "both binomial": (
                seconds(partial(ours, clean, overdispersion=False), 50),
                seconds(partial(theirs, clean.to_numpy(), fixed_parameters={"eta": 0}), 3),
            ),
        }
        for name, (a, b) in pairs.items():
            yield {"Task": task, "Models": name, "cuewise, ms": 1e3 * a, "psignifit, ms": 1e3 * b, "Ratio": b / a}


def many_curves():
    trials = psychometric.simulate_curves({"a": 0, "b": 0.5}, guess=0.5, n_observers=5000, spread=0.2, random_state=0)
    columns = {name: name for name in ("response", "stimulus", "condition", "observer")}
    took = seconds(lambda: psychometric.fit_curves(trials, **columns, guess=0.5).thresholds(), 1)
    work = "10,000 two-alternative curves of 120 trials, with their thresholds"
    yield {"Work": work, "Seconds": took, "Peak memory, GB": peak_gigabytes()}


def effects():
    first = None
    for n_observers in (100, 1000):
        locations = {(a, b): 0.2 * a * b for a in range(2) for b in range(4)}
        trials = psychometric.simulate_curves(locations, guess=0.5, n_observers=n_observers, spread=0.3, random_state=0)
        trials[["a", "b"]] = trials.pop("condition").tolist()
        columns = {"response": "response", "stimulus": "stimulus", "condition": ["a", "b"], "observer": "observer"}
        result = psychometric.fit_curves(trials, **columns, guess=0.5)
        took = seconds(partial(result.effects, "threshold", by=["a", "b"]), 3)
        first = first or took
        yield {"Observers × 8 curves": n_observers, "Seconds": took, "Ratio": took / first}
