"""Each analysis's default call, on simulated observers who do what real ones do.

A row is 1,000 observers, who are analysed alone or in studies of five. On clean data, `wider` compares the default's
intervals with those of the call that insists on the plain model.
"""

import warnings
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, ndtr, ndtri, rel_entr

from cuewise import cues, learning, psychometric
from cuewise.learning._drift import changes

N_OBSERVERS = 1000
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer"}
SIGMAS = {"A": 2.0, "V": 2.0}
WEIGHTS = {"intercept": 0, "a": 2, "b": 1}
FALSE_ALARMS = {"lapse": 0.16, "lapse_bias": 0.875}  # a floor of 14%, and a ceiling of 98%


def covered(table, name, truth, ends=None):
    low, high = ends or (f"{name}_low", f"{name}_high")
    return np.mean((table[low] <= truth) & (truth <= table[high]))


def wider(default, plain, *ends):
    """Give the mean excess in the width of the intervals between each pair of `ends`."""
    ratios = [(default[high] - default[low]) / (plain[high] - plain[low]) for low, high in ends]
    return np.mean(ratios) - 1


def curves(n_observers, flaw, rng):
    scale = flaw.get("scales", 1)
    design = {"n_trials": 320, "n_blocks": 4, "n_observers": n_observers, "random_state": rng}
    trials = psychometric.simulate_curves({"a": 0, "b": 0}, **design | flaw)
    fit = partial(psychometric.fit_curves, trials, **COLUMNS, stimulus="stimulus", random_state=rng)
    result = fit()
    row = {
        "midpoint covered": covered(result.parameters, "midpoint", 0),
        "scale covered": covered(result.parameters, "scale", scale),
        "contrast rejected": np.mean(result.contrast("a", "b").p_value[:n_observers] <= 0.05),
    }
    if not flaw:
        plain = fit(guess=0, overdispersion=False, learn_rates=False).parameters
        row["wider"] = wider(result.parameters, plain, ("midpoint_low", "midpoint_high"), ("scale_low", "scale_high"))
    return row


def cue_outcomes(result, sigmas=SIGMAS | {"A+V": 2**0.5}):
    sigma = result.conditions.condition.map(sigmas)
    return {
        "SD covered": covered(result.conditions, "sigma", sigma),
        "efficiency covered": covered(result.combinations, "efficiency", 100),
        "optimal rejected": np.mean(result.combinations.optimal_p_value <= 0.05),
    }


def settings(n_observers, flaw, rng):
    design = {"n_trials": 120, "n_sessions": 4, "n_observers": n_observers, "random_state": rng}
    analyze = partial(
        cues.analyze_settings, cues.simulate_settings(SIGMAS, **design | flaw), **COLUMNS, random_state=rng
    )
    result = analyze()
    row = cue_outcomes(result)
    if not flaw:
        plain = analyze(bias_by=False, overdispersion=False).conditions
        row["wider"] = wider(result.conditions, plain, ("sigma_low", "sigma_high"))
    return row


def choices(n_observers, flaw, rng):
    design = {"n_trials": 360, "n_sessions": 4, "n_observers": n_observers, "random_state": rng} | flaw
    falls = design.pop("falls", False)
    trials = cues.simulate_choices(SIGMAS, intervals=1, **design)
    trials["response"] = trials["response"] != falls
    analyze = partial(cues.analyze_choices, trials, **COLUMNS, stimulus="stimulus", intervals=1, random_state=rng)
    result = analyze()
    row = {"PSE covered": covered(result.conditions, "pse", 0)} | cue_outcomes(result)
    if not flaw:
        plain = analyze(bias_by=False, overdispersion=False, guess=0).conditions
        row["wider"] = wider(result.conditions, plain, ("sigma_low", "sigma_high"), ("pse_low", "pse_high"))
    return row


def blocks(n_observers, flaw, rng, weights=WEIGHTS, n_trials=600):
    weights = weights | {"unused": 0}
    trials = learning.simulate_drift(
        weights, step_sd=0, n_trials=n_trials // 4, n_observers=n_observers, random_state=rng, **flaw
    )
    options = {"features": ["a", "b", "unused"], "response": "response", "observer": "observer", "n_references": 0}
    analyze = partial(learning.analyze_blocks, trials, **options, random_state=rng)
    found = analyze().weights
    used, unused = found[found.feature != "unused"], found[found.feature == "unused"]
    mean_weights = trials.groupby("observer")[["weight_a", "weight_b"]].mean()  # over the sessions that were run
    truth = [mean_weights.loc[own.observer, f"weight_{own.feature}"] for own in used.itertuples()]
    row = {
        "weight covered": covered(used, None, np.array(truth), ("low", "high")),
        "unused feature credited": 1 - covered(unused, None, 0, ("low", "high")),
    }
    if not flaw:
        row["wider"] = wider(found, analyze(lapse=0, bias_by=False).weights, ("low", "high"))
    return row


def drift(n_observers, flaw, rng):
    weights = WEIGHTS | {"constant": 1}
    trials = learning.simulate_drift(weights, step_sd=dict.fromkeys(WEIGHTS, 0.02), random_state=rng, **flaw)
    features = ["a", "b", "constant"]
    track = partial(learning.track_weights, trials, features=features, response="response", random_state=rng)
    result = track()
    found = result.weights[result.weights.feature != "intercept"]
    truth = np.concatenate([trials[f"weight_{name}"] for name in features])
    row = {
        "weight covered": covered(found, None, truth, ("low", "high")),
        "constant weight said to drift": result.drift.verdict.iloc[-1] == "drifts",
    }
    if "stretch_sd" in flaw:  # which changes every weight
        row["constant weight said to drift"] = np.nan
    if not flaw:
        with mock.patch.object(changes, "room_for_hidden_jumps", lambda walk, _: np.ones_like(walk.x)):
            row["wider"] = wider(result.weights, track(lapse=0).weights, ("low", "high"))
    return row


def double_pass(n_observers, flaw, rng):
    """The internal noise is 1. There are 600 stimuli at four levels, and four sessions."""
    stimulus = np.tile(np.arange(600), 2)
    signal = np.array(flaw.get("levels", [0, 1, 2, 3.5]))[stimulus % 4]
    session = np.arange(1200) // 300 if flaw.get("apart") else stimulus // 150
    sensitivity = np.geomspace(1, flaw.get("learning", 1), 4)[session]
    evidence = sensitivity * signal + rng.normal(size=600)[stimulus] + rng.normal(size=1200)
    evidence += rng.normal(0, flaw.get("shift_sd", 0), 4)[session]
    guess = rng.random(1200) < flaw.get("lapse_bias", 0.5)
    response = np.where(rng.random(1200) < flaw.get("lapse", 0), guess, evidence > 0)
    trials = pd.DataFrame({"stimulus": stimulus, "signal": signal, "session": session, "response": response})
    estimate = partial(learning.double_pass, trials, response="response", stimulus="stimulus", signal="signal")
    found = estimate()
    row = {"noise covered": covered(found, None, 1, ("low", "high"))}
    if not flaw.keys() - {"levels"}:
        row["wider"] = wider(found, estimate(lapse=0, bias_by=False), ("low", "high"))
    return row


def quietly(experiment, *arguments):
    warnings.simplefilter("ignore")
    return experiment(*arguments)


def mean_shares(experiment, size, flaw, rng):
    jobs = (delayed(quietly)(experiment, size, flaw, own) for own in rng.spawn(N_OBSERVERS // size))
    shares = (100 * pd.DataFrame(Parallel(-1)(jobs)).astype(float).mean()).round(1)
    return dict(shares.astype(object).fillna("")) | {"wider": shares.get("wider", "")}


def rows(experiment, flaws, rng, study_sizes=(1, 5)):
    """Give a row for clean data, one for each of the `flaws`, and one for them all together."""
    together = {option: value for flaw in flaws.values() for option, value in flaw.items()}
    for name, flaw in ({"none": {}} | flaws | {"mixed": together}).items():
        for size in study_sizes:
            labels = {"flaw": name} | ({"observers": size} if len(study_sizes) > 1 else {})
            yield labels | mean_shares(experiment, size, flaw, rng)


def flawed_curves(rng):
    flaws = {
        "shifts": {"shift_sd": 0.5},
        "slopes": {"stretch_sd": 0.25},
        "overdispersion": {"overdispersion": 0.2},
        "guessing": {"lapse": 0.2},
        "false alarms": FALSE_ALARMS,
        "falling": {"scales": -1},
    }
    return rows(curves, flaws, rng)


def flawed_settings(rng):
    flaws = {"shifts": {"shift_sd": 1}, "noise": {"stretch_sd": 0.25}, "guessing": {"lapse": 0.1}}
    return rows(settings, flaws, rng)


def settings_at_targets(n_observers, flaw, rng, n_trials, n_repeats, n_axes):
    """Targets span ten SDs of a single cue to each side, and guesses a little more."""
    sigmas = SIGMAS | {"A+V": 2**0.5}
    trials = pd.DataFrame({"observer": 1, "condition": np.repeat(list(sigmas), n_trials)})
    targets = np.tile(rng.uniform(-20, 20, (n_trials // n_repeats, n_axes)), (len(sigmas) * n_repeats, 1))
    attentive = rng.normal(targets, trials.condition.map(sigmas).to_numpy()[:, None] / np.sqrt(n_axes))
    is_guess = rng.random((len(trials), 1)) < flaw["lapse"]
    response, target = ["x", "y"][:n_axes], ["target_x", "target_y"][:n_axes]
    trials[response] = np.where(is_guess, rng.uniform(-24, 24, targets.shape), attentive)
    trials[target] = targets
    columns = COLUMNS | (
        {"response": response, "target": target} if n_axes > 1 else {"response": "x", "target": "target_x"}
    )
    result = cues.analyze_settings(trials, **columns, random_state=rng)
    measured = result.conditions.dropna(subset="sigma")
    return {
        "SD covered": covered(measured, "sigma", measured.condition.map(sigmas).astype(float)),
        "optimal rejected": np.mean(result.combinations.optimal_p_value <= 0.05),
    }


def guesses_among_settings(rng):
    for n_axes, n_trials, n_repeats in [(1, 120, 2), (1, 40, 4), (1, 12, 4), (2, 120, 2), (2, 40, 4)]:
        experiment = partial(settings_at_targets, n_trials=n_trials, n_repeats=n_repeats, n_axes=n_axes)
        for lapse in (0.1, 0.2):
            found = mean_shares(experiment, 1, {"lapse": lapse}, rng)
            del found["wider"]
            yield {"axes": n_axes, "trials": n_trials, "at a target": n_repeats, "guessing": round(100 * lapse)} | found


def shaped_settings(n_observers, flaw, rng):
    """An optimal observer averages two cues, each of whose errors has an SD of 4."""
    sigmas = {"A": 4, "V": 4, "A+V": 8**0.5}
    labels = pd.MultiIndex.from_product([range(n_observers), sigmas, range(120)], names=["observer", "condition", "i"])
    trials = labels.to_frame(index=False)
    trials["target"] = 5 + (30 if "mirrored" in flaw else 10) * (trials.i % 12)
    shape = stats.lognorm(flaw["skew"]) if "skew" in flaw else stats.norm()
    errors = 4 * (shape.rvs((2, len(trials)), random_state=rng) - shape.mean()) / shape.std()
    response = trials.target + np.where(trials.condition == "A+V", errors.mean(axis=0), errors[0])

    chances = rng.random((3, len(trials)))
    response = np.where(chances[0] < flaw.get("lapse", 0), rng.uniform(-20, 140, len(trials)), response)
    is_mirrored = (trials.condition == "A") & (chances[1] < flaw.get("mirrored", 0))
    response = np.where(is_mirrored, 180 - response, response)
    step = np.where(chances[2] < flaw.get("heaped", 0), 5, 1)
    trials["response"] = step * np.round(response / step)
    period = 360 if "mirrored" in flaw else None
    result = cues.analyze_settings(trials, **COLUMNS, target="target", period=period, random_state=rng)
    return cue_outcomes(result, sigmas)


def shapes_of_settings(rng):
    flaws = {
        "whole numbers": {},
        "half on fives": {"heaped": 0.5},
        "all on fives": {"heaped": 1},
        "skewed": {"skew": 0.25},
        "very skewed": {"skew": 0.45},
        "mirrored": {"mirrored": 0.3},
        "heaped, skewed and guessing": {"heaped": 0.5, "skew": 0.25, "lapse": 0.1},
        "very skewed and guessing": {"skew": 0.45, "lapse": 0.1},
    }
    for (name, flaw), size in product(flaws.items(), (1, 5)):
        found = mean_shares(shaped_settings, size, flaw, rng)
        del found["wider"]
        yield {"settings": name, "observers": size} | found


def flawed_choices(rng):
    flaws = {
        "shifts": {"shift_sd": 1},
        "noise": {"stretch_sd": 0.25},
        "overdispersion": {"overdispersion": 0.2},
        "guessing": {"lapse": 0.2},
        "false alarms": FALSE_ALARMS,
        "falling": {"falls": True},
    }
    return rows(choices, flaws, rng)


def flawed_blocks(rng):
    flaws = {
        "shifts": {"session_sd": {"intercept": 1}},
        "noise": {"stretch_sd": 0.25},
        "guessing": {"lapse": 0.1},
        "false alarms": FALSE_ALARMS,
        "offset": {"offset": 20},
    }
    return rows(blocks, flaws, rng)


def lone_guessers(rng):
    for size, n_trials in product((0.5, 0.75, 1.5), (200, 600, 2000)):
        weights = {name: size * weight for name, weight in WEIGHTS.items()}
        experiment = partial(blocks, weights=weights, n_trials=n_trials)
        clean, guessing = (mean_shares(experiment, 1, flaw, rng) for flaw in ({}, {"lapse": 0.1}))
        yield {
            "weights": f"{weights['a']:g} and {weights['b']:g}",
            "trials": n_trials,
            "covered, guessing": guessing["weight covered"],
            "covered, clean": clean["weight covered"],
            "wider, clean": clean["wider"],
        }


def frequent_guesses(rng):
    """Such an observer is much like one who never guesses and has weights of half the size, so both are tried."""
    halved = {name: weight / 2 for name, weight in WEIGHTS.items()}
    for flaw, weights in [({"lapse": 0.3}, WEIGHTS), ({}, halved)]:
        for size, n_trials in [(1, 600), (1, 3000), (5, 600)]:
            found = mean_shares(partial(blocks, weights=weights, n_trials=n_trials), size, flaw, rng)
            labels = {
                "guessing": round(100 * flaw.get("lapse", 0)),
                "weights": f"{weights['a']:g} and {weights['b']:g}",
            }
            yield labels | {"observers": size, "trials": n_trials} | found


def price_of_guesses(rng):
    """Give how much wider than plain ones any intervals must be, if they are to cover 90% up to some lapse rate.

    An interval's mean length is the integral over all values of the chance that it holds each (Pratt 1961). No method
    can leave a value out more often than the best test of it would, here against the nearest observer who has it.
    """
    x = rng.normal(size=(600, 2))
    for clean in np.array([[1, 0.5], [2, 1]]):
        p = expit(x @ clean)
        plain_lengths = 2 * ndtri(0.975) * np.sqrt(np.linalg.inv(x.T * (p * (1 - p)) @ x).diagonal())
        row = {"weights": f"{clean[0]:g} and {clean[1]:g}"}
        for most in (0.1, 0.2, 0.3):
            lengths = [least_length(x, clean, place, most) for place in range(2)]
            row[f"up to {most:.0%}"] = round(100 * (np.mean(lengths / plain_lengths) - 1))
        yield row


def least_length(x, clean, place, most_lapses):
    p = expit(x @ clean)

    def divergence(free, value):
        other, lapse = free
        q = lapse / 2 + (1 - lapse) * expit(value * x[:, place] + other * x[:, 1 - place])
        return np.sum(rel_entr(p, q) + rel_entr(1 - p, 1 - q))

    values = clean[place] * np.linspace(0.2, 5, 241)
    bounds = [(0, 20), (0, most_lapses)]
    nearest = [minimize(divergence, [clean[1 - place], 0.01], (value,), bounds=bounds).fun for value in values]
    return np.trapezoid(ndtr(ndtri(0.9) - np.sqrt(2 * np.abs(nearest))), values)


def flawed_drift(rng):
    flaws = {
        "shifts": {"session_sd": {"intercept": 1}},
        "jump": {"jumps": {1001: {"b": -3}}},
        "noise": {"stretch_sd": 0.25},
        "guessing": {"lapse": 0.1},
        "false alarms": FALSE_ALARMS,
        "offset": {"offset": 20},
    }
    return rows(drift, flaws, rng, study_sizes=[1])


def flawed_double_pass(rng):
    flaws = {
        "shifts, passes together": {"shift_sd": 0.7},
        "shifts, passes apart": {"shift_sd": 0.7, "apart": True},
        "learning, passes together": {"learning": 2},
        "learning, passes apart": {"learning": 2, "apart": True},
        "guessing": {"lapse": 0.1},
        "false alarms, levels on one side": FALSE_ALARMS,
        "false alarms, levels on both": FALSE_ALARMS | {"levels": [-3.5, -1, 1, 3.5]},
    }
    return rows(double_pass, flaws, rng, study_sizes=[1])


def changed_in_one_session(analysis, rng):
    """The bias steps by 1.2 SDs of the noise, 40% of the way through. Only the trials' numbers tell the time."""
    sigmas = SIGMAS | {"A+V": 2**0.5}
    n_trials = {"settings": 360, "curves": 320, "choices": 1080, "blocks": 600}[analysis]
    trials = pd.DataFrame({"observer": 1, "trial": np.arange(n_trials)})
    bias = 2.4 * ((trials.trial >= 0.4 * n_trials) - 0.6)
    if analysis == "blocks":
        trials[["a", "b"]] = rng.normal(size=(n_trials, 2))
        trials["response"] = 2 * trials.a + trials.b + 0.9 * bias > rng.logistic(size=n_trials)
        options = {"features": ["a", "b"], "response": "response", "n_references": 0, "random_state": rng}
        found = learning.analyze_blocks(trials, **options).weights
        return {"covered": covered(found, None, np.array([2, 1]), ("low", "high"))}

    trials["condition"] = "A" if analysis == "curves" else rng.permutation(np.resize(list(sigmas), n_trials))
    trials["response"] = bias + trials.condition.map(sigmas) * rng.normal(size=n_trials)
    if analysis == "settings":
        result = cues.analyze_settings(trials, **COLUMNS, random_state=rng)
    else:
        trials["stimulus"] = rng.choice(np.linspace(-5, 5, 9), n_trials)
        trials["response"] = trials.stimulus + trials.response > 0
        if analysis == "curves":
            found = psychometric.fit_curves(trials, **COLUMNS, stimulus="stimulus", random_state=rng).parameters
            return {"covered": covered(found, "scale", sigmas["A"])}
        result = cues.analyze_choices(trials, **COLUMNS, stimulus="stimulus", intervals=1, random_state=rng)
    outcomes = cue_outcomes(result)
    return {"covered": outcomes["SD covered"], "optimal rejected": outcomes["optimal rejected"]}


def unmarked_changes(rng):
    for analysis in ("curves", "settings", "choices", "blocks"):
        jobs = (delayed(quietly)(changed_in_one_session, analysis, own) for own in rng.spawn(N_OBSERVERS))
        shares = (100 * pd.DataFrame(Parallel(-1)(jobs)).mean()).round(1)
        yield {"analysis": analysis} | {name: shares.get(name, "") for name in ("covered", "optimal rejected")}


TABLES = [
    flawed_curves,
    flawed_settings,
    guesses_among_settings,
    shapes_of_settings,
    flawed_choices,
    flawed_blocks,
    lone_guessers,
    frequent_guesses,
    price_of_guesses,
    flawed_drift,
    flawed_double_pass,
    unmarked_changes,
]
