"""The tables of docs/validation/observer-models.md, which `make validate` writes."""

import os
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import logit
from threadpoolctl import threadpool_limits

from cuewise import cues, learning, read_trials
from cuewise.cues._models.fitting.fit import SearchOptions
from cuewise.cues._models.fitting.strategies import CAUSAL, STRATEGIES
from cuewise.cues._models.jobs import fit_models
from cuewise.cues._models.reading import ResponseOptions
from cuewise.cues._models.rivals import Shape, wanted_models
from cuewise.cues._models.study import CueOptions, read_study

HEADING = {
    "task": "choices",
    "intervals": 1,
    "response": "response_code",
    "missed": [0, 4, 5],
    "observer": "observer",
    "condition": ["condition", "noise_level"],
    "combined": {("combined", level): (("vestibular", None), ("visual", level)) for level in (1, 2, 3)},
    "target": {"vestibular": "vest_deg", "visual": "vis_deg"},
    "reported": "vestibular",
}
N_OBSERVERS = 400
N_RIVALRIES = 100


def public(name):
    return read_trials(Path(os.environ["CUEWISE_DATA"], f"{name}.csv"))


def percent(values):
    return f"{100 * np.mean(values):.1f}" if np.size(values) else ""


def with_error(shares):
    return f"{percent(shares)} ± {100 * np.std(shares) / np.sqrt(len(shares)):.1f}"


def model_recovery(rng):
    result = cues.compare_models(public("heading-conflicts"), **HEADING, n_folds=0, n_jobs=-1, random_state=rng)
    matrix = result.recovery(40, n_jobs=-1, random_state=rng)
    family = {name: strategy.family for name, strategy in STRATEGIES.items()}
    for model, rows in result.recovered.groupby("model", sort=False):
        is_right, is_own = rows["chosen"].map(family) == family[model], rows["sits_on"] == ""
        yield (
            {"simulated": model}
            | {name: f"{100 * share:.0f}" for name, share in matrix.loc[model].items()}
            | {
                "its family": percent(is_right),
                "from a nested fit": int(np.sum(~is_own)),
                "its family, without those": percent(is_right[is_own]),
            }
        )


def best_family(trials, **options):
    """This is the default call's choice, without the intervals that take most of its time."""
    cue_options = CueOptions("task", "condition", None, {"A": "A", "V": "V"}, "reported", 1, None, "auto", True)
    responses = ResponseOptions("response", None, (), None, None)
    study = read_study(trials, "observer", cue_options._replace(**options), responses, wanted_models(None), Shape.of())
    fits = fit_models(study.rivals, study.data[0], SearchOptions(16, 0, None, "bic"), None)
    return STRATEGIES[study.rivals[np.nanargmin([fit.scores.get("bic", np.nan) for fit in fits])].model].family


def is_called_causal(model, habits, rng):
    design = {"task": "choices", "levels": [-12, -6, -2, 2, 6, 12], "reported": "A", "n_repeats": 20}
    if "buttons" in habits:
        design |= {"task": "settings", "levels": habits["buttons"], "buttons": habits["buttons"], "n_repeats": 40}
    truth = {name: value for name, value in habits.items() if name != "buttons"}
    with threadpool_limits(1):
        trials = cues.simulate_model(model, {"A": 6, "V": 3}, parameters=truth, **design, random_state=rng)
        plain = [] if model == "fusion" else [best_family(trials, noise_growth="constant", biases=False)]
        return [family == CAUSAL for family in (best_family(trials), *plain)]


def model_nuisances(_):
    rng = np.random.default_rng(1)  # the rule for when to try growth was chosen on the usual seed
    cases = [
        ("fusion", "a side bias of 4", {"bias": 4}),
        ("fusion", "growth of 0.1", {"growth": 0.1}),
        ("fusion", "growth of 0.2", {"growth": 0.2}),
        ("fusion", "three buttons", {"buttons": [-9, 0, 9]}),
        ("fusion", "a bias of 2, growth of 0.1, buttons", {"bias": 2, "growth": 0.1, "buttons": [-9, 0, 9]}),
        ("averaging", "p_common of 0.5", {"p_common": 0.5}),
        ("averaging", "p_common of 0.9", {"p_common": 0.9}),
    ]
    for model, words, habits in cases:
        found = np.array(Parallel(-1)(delayed(is_called_causal)(model, habits, own) for own in rng.spawn(N_RIVALRIES)))
        yield {
            "simulated": model,
            "with": words,
            "called causal inference": percent(found[:, 0]),
            "the same, with no nuisances fitted": percent(found[:, 1:]),
        }


def model_intervals(rng):
    truth = {"sigma[A]": 6, "sigma[V]": 3, "prior_sd": 15, "p_common": 0.6, "p_reported": 0.7, "kappa": 10}
    columns = {name: name for name in ("task", "response", "condition", "observer", "reported")}
    columns |= {"target": {"A": "A", "V": "V"}, "intervals": 1, "n_folds": 0, "n_starts": 8}
    cases = [("fusion", "settings"), ("switching", "choices"), ("averaging", "choices"), ("criterion", "settings")]
    for model, task in cases:
        design = {"parameters": truth | {"motor_sd": 2, "lapse": 0.02}, "n_repeats": 8, "n_observers": 200}
        trials = cues.simulate_model(model, {"A": 6, "V": 3}, task=task, **design, random_state=rng)
        rows = cues.compare_models(trials, **columns, models=[model], n_jobs=-1).parameters.dropna(subset="low")
        is_covered = rows["parameter"].map(truth).between(rows["low"], rows["high"])
        yield {"model": model, "task": task} | {
            f"`{name}`": percent(is_covered[rows["parameter"] == name]) for name in truth if name != "sigma[V]"
        }


def drift(rng):
    """The intercept and the first feature's weight drift, and the rest are constant."""
    cases = [(3, 1000, 0.02, 0), (3, 4000, 0.005, 0), (3, 4000, 0.03, 0), (3, 4000, 0.01, 0.3), (8, 2000, 0.02, 0)]
    for n_weights, n_trials, step_sd, session_sd in cases:
        features = [f"x{j}" for j in range(1, n_weights)]
        first = dict(zip(["intercept", *features], [0.2, 0.8, -0.8, 0.5, -0.5, 0.3, 0, 0], strict=False))
        moving = {"intercept": step_sd, "x1": step_sd}
        design = {"n_trials": 250, "n_sessions": n_trials // 250, "n_observers": N_OBSERVERS}
        trials = learning.simulate_drift(
            first, step_sd=moving, session_sd=dict.fromkeys(moving, session_sd), **design, random_state=rng
        )
        columns = {"response": "response", "observer": "observer", "session": "session" if session_sd else None}
        with warnings.catch_warnings(action="ignore"):
            result = learning.track_weights(trials, features=features, **columns, random_state=rng)
        truth = (
            trials[[f"weight_{name}" for name in first]].to_numpy().reshape(N_OBSERVERS, -1, n_weights).swapaxes(1, 2)
        )
        low, high = (result.weights[end].to_numpy().reshape(truth.shape) for end in ("low", "high"))
        covered, drifts = (
            (low < truth) & (truth < high),
            (result.drift["verdict"] == "drifts").to_numpy().reshape(-1, n_weights),
        )
        own = result.steps[result.steps["feature"].isin(moving) & (result.steps["step"] == "trial")]
        yield {
            "weights × trials": f"{n_weights} × {n_trials:,}",
            "step SD": f"{step_sd}" + f", {session_sd} a session" * bool(session_sd),
            "bands cover": with_error(covered.mean(axis=(1, 2))),
            "drifting ones": percent(covered[:, :2]),
            "constant ones": percent(covered[:, 2:]),
            "step SD covered": percent((own["low"] < step_sd) & (step_sd < own["high"])),
            "drift found": percent(drifts[:, :2]),
            "false drift": percent(drifts[:, 2:]),
            "false jump": percent(result.observers["change_trial"].notna()),
        }


def drift_jumps(rng):
    n_trials, n_observers = 2000, 200
    for step_sd, size in product((0, 0.02), (0.5, 1, 2, 3)):
        x = rng.normal(size=(n_observers, n_trials, 2))
        truth = np.where(np.arange(n_trials) < 1000, size / 2, -size / 2) + 0.5
        truth = truth + rng.normal(0, step_sd, (n_observers, n_trials)).cumsum(axis=1)
        response = truth * x[..., 0] - x[..., 1] > logit(rng.random(x.shape[:2]))
        trials = pd.DataFrame(x.reshape(-1, 2), columns=["a", "b"]).assign(response=response.ravel())
        trials["observer"], row = trials.index // n_trials, {"step SD": step_sd, "jump": size}
        for name, changes in (("unnamed", None), ("named", [1001])):
            with warnings.catch_warnings(action="ignore"):
                options = {"features": ["a", "b"], "response": "response", "observer": "observer", "changes": changes}
                result = learning.track_weights(trials, **options, random_state=rng)
            band = result.weights.query("feature == 'a'")
            is_covered = band["low"].lt(truth.ravel()) & band["high"].gt(truth.ravel())
            row[f"covered, {name}"] = percent(is_covered[band["trial"].between(976, 1025)])
            if changes is None:
                row["on all trials"] = percent(is_covered)
                found = result.observers["change_trial"]
                miss = (found - 1001).abs().median()
                row |= {"found": percent(found.notna()), "median miss, trials": f"{miss:.0f}".replace("nan", "")}
        yield row


TABLES = [model_recovery, model_nuisances, model_intervals, drift, drift_jumps]
