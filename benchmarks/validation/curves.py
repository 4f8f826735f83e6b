"""The tables of docs/validation/curves.md, which `make validate` writes. Every observer is simulated."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from cuewise import cues, psychometric

N_OBSERVERS, GROUP = 1000, 10
COLUMNS = {"response": "response", "stimulus": "stimulus", "condition": "condition", "observer": "observer"}
# The shape, the true guess rate, how it is fitted, and the staircase's run length.
TASKS = {
    "signed": ("normal", 0, 0, 2),
    "2AFC Weibull": ("gumbel", 0.5, 0.5, 3),
    "yes/no": ("logistic", 0.08, "shared", 2),
}
F = {"normal": stats.norm, "logistic": stats.logistic, "gumbel": stats.gumbel_l}


def percent(values):
    return f"{100 * np.mean(values):.1f}"


def observers(task, n_trials, is_staircase, rng, **options):
    """Give two like conditions of many observers, their thresholds and their scales. Each batch has its own curve."""
    shape, guess, _, run = TASKS[task]
    low, high = F[shape].ppf([0.02, 0.98])
    levels = np.linspace(2 * low, 2 * high, 25) if is_staircase else np.linspace(low, high, 8)
    design = {"shape": shape, "log": shape == "gumbel", "guess": guess, "staircase": run if is_staircase else None}
    parts, truths = [], []
    for _ in range(N_OBSERVERS // GROUP):
        location, scale, lapse = (
            rng.uniform(-0.1, 0.1) * (high - low),
            np.exp(rng.uniform(-0.5, 0.2)),
            rng.uniform(0, 0.06),
        )
        floor, ceiling = (guess, 1 - lapse * (1 - guess)) if guess else (lapse / 2, 1 - lapse / 2)
        truths.append([location + scale * F[shape].ppf((0.75 - floor) / (ceiling - floor)), scale])
        size = {"n_trials": n_trials, "n_observers": GROUP, "levels": np.exp(levels) if design["log"] else levels}
        curves = dict.fromkeys("ab", location), scale
        parts.append(psychometric.simulate_curves(*curves, lapse=lapse, random_state=rng, **design, **size, **options))
    threshold, scale = np.repeat(truths, 2 * GROUP, axis=0).T
    trials = pd.concat(parts).assign(observer=np.arange(N_OBSERVERS).repeat(2 * n_trials))
    return trials, np.exp(threshold) if design["log"] else threshold, scale


def scored(task, trials, threshold, scale, rng, **options):
    shape, _, guess, _ = TASKS[task]
    with warnings.catch_warnings(action="ignore"):
        model = {"shape": shape, "log": shape == "gumbel", "guess": guess}
        result = psychometric.fit_curves(trials, **COLUMNS, **model, **options, random_state=rng)
        found, curves, contrast = result.thresholds(), result.parameters, result.contrast("a", "b")[:-1]
    return {
        "threshold": percent((found["low"] <= threshold) & (threshold <= found["high"])),
        "scale": percent((curves["scale_low"] <= scale) & (scale <= curves["scale_high"])),
        "contrast": percent((contrast["low"] > 0) | (contrast["high"] < 0)),
        "poor fit": percent(curves["fit_p_value"] < 0.05),
        "flagged": percent(~curves["bracketed"]),
    }


def curves(rng):
    for task, is_staircase, n in product(TASKS, (False, True), (40, 120, 600)):
        row = {"task": task, "levels": "staircase" if is_staircase else "fixed", "trials": n}
        yield row | scored(task, *observers(task, n, is_staircase, rng), rng)


def overdispersion(rng):
    data = observers("signed", 640, False, rng, overdispersion=0.2, n_blocks=4)
    models = {False: {}, "auto": {}, True: {"block": "block"}}
    for model, options in models.items():
        yield {"overdispersion": f"`{model!r}`"} | scored("signed", *data, rng, overdispersion=model, **options)


def scores(rng):
    for strategy, n in product(("optimal", "summation", "best-cue"), (120, 600)):
        task = {"intervals": 2, "guess": 0.5, "random_state": rng}
        design = {"strategy": strategy, "n_trials": n, "n_observers": 2 * N_OBSERVERS, "levels": np.arange(1, 7) / 2}
        trials = cues.simulate_choices({"A": 1.0, "V": 1.25}, **task, **design)
        result = cues.analyze_choices(trials, **COLUMNS, **task, n_simulations=399)
        first = result.conditions.query("condition == 'A'")
        row = {
            "observer": strategy,
            "trials": n,
            "sigma": percent((first["sigma_low"] < 1) & (first["sigma_high"] > 1)),
        }
        tests = {"optimal": "not optimal", "summation": "not summation", "benefit": "benefit"}
        yield row | {title: percent(result.combinations[f"{test}_p_value"] <= 0.05) for test, title in tests.items()}


def false_alarms(rng):
    for floor, n in ((0.01, 120), (0.06, 360), (0.14, 120), (0.14, 1200)):
        lapse = floor + 0.01
        design = {"lapse": lapse, "lapse_bias": floor / lapse, "levels": np.linspace(-3, 3, 8), "n_trials": n}
        trials = psychometric.simulate_curves(**design, n_observers=N_OBSERVERS, random_state=rng)
        with warnings.catch_warnings(action="ignore"):
            default, even = (psychometric.fit_curves(trials, **COLUMNS, guess=guess).parameters for guess in (None, 0))
        widths = [(fit["midpoint_high"] - fit["midpoint_low"]).median() for fit in (default, even)]
        yield {
            "false alarms": f"{100 * floor:g}",
            "trials": n,
            "midpoint": percent((default["midpoint_low"] < 0) & (default["midpoint_high"] > 0)),
            "scale": percent((default["scale_low"] < 1) & (default["scale_high"] > 1)),
            "midpoint with `guess=0`": percent((even["midpoint_low"] < 0) & (even["midpoint_high"] > 0)),
            "wider by": percent(widths[0] / widths[1] - 1),
        }


TABLES = [curves, overdispersion, false_alarms, scores]
