"""Observer models beside bcitoolbox, and drifting weights beside psytrack. These need CUEWISE_DATA."""

import multiprocessing
from importlib.metadata import version
from time import perf_counter

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy.special import ndtr
from validation.models import HEADING, public

from cuewise import cues, learning
from speed.timing import in_new_process, median, peak_gigabytes, timed


def median_time(function, n=5):
    return median(timed(function)[0] for _ in range(n))


def localisation():
    """A simulated observer reports both cues. Both tools fit two SDs, the prior's SD and the chance of one cause."""
    import bcitoolbox

    known = {"motor_sd": 1.0, "lapse": 0.0}
    design = {"levels": [-20, -10, 0, 10, 20], "parameters": known | {"prior_sd": 15, "p_common": 0.6}}
    trials = cues.simulate_model("averaging", {"V": 2.5, "A": 8}, **design, n_repeats=15, random_state=0)
    columns = {name: name for name in ("task", "response", "condition", "reported")}
    options = columns | {"target": {"V": "V", "A": "A"}, "models": ["averaging"], "n_folds": 0}
    default = median_time(lambda: cues.compare_models(trials, **options, fixed=known))
    options |= {"biases": False, "noise_growth": "constant"}

    responses = np.where(trials["reported"].to_numpy()[:, None] == ["V", "A"], trials[["response"]], np.nan)
    data = bcitoolbox.Data(trials[["V", "A"]].to_numpy()[..., None], responses[..., None], ["V", "A"], ["space"])
    model = bcitoolbox.Model.from_data(data)
    model.set_strategy("averaging")
    names = {"sigma[V]": "sigma_V", "sigma[A]": "sigma_A", "prior_sd": "sigma_prior", "p_common": "p_common"}
    model.fix("mu_prior", 0.0)
    for cue in "VA":
        model.fix(f"sigma_motor_{cue}", known["motor_sd"])
    theirs, fit = timed(lambda: model.fit(data, n_sim=2000))
    assert set(model.params.estimated_names) == set(names.values()), model.params.estimated_names
    at_theirs = known | {ours: fit.values[name] for ours, name in names.items()}
    ours = median_time(lambda: cues.compare_models(trials, **options, fixed=known))
    once = median_time(lambda: cues.compare_models(trials, **options, fixed=known, n_starts=1))
    heights = [cues.compare_models(trials, **options, fixed=x).fits["log_likelihood"][0] for x in (at_theirs, known)]
    work, peer = f"`averaging` on {len(trials)} simulated settings", f"bcitoolbox {version('bcitoolbox')}"
    return [
        [work, peer, f"{theirs:.3g} s", f"{ours:.3g} s", theirs / ours],
        ["The same from one start, as theirs is", "", "", f"{once:.3g} s", theirs / once],
        ["From all starts, and testing for biases and growing noise", "", "", f"{default:.3g} s", theirs / default],
        ["Its exact log-likelihood", "", *(f"{x:.2f}" for x in heights), ""],
    ]


def heading():
    trials = public("heading-conflicts")
    seconds, _ = timed(lambda: cues.compare_models(trials, **HEADING, n_jobs=2, random_state=0))
    size = peak_gigabytes() + sum(peak_gigabytes(child.pid) for child in multiprocessing.active_children())
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers before it ends
    return [
        ["Seven models of `heading-conflicts.csv`, on two cores", "", "", f"{seconds:.1f} s", ""],
        ["Its memory, workers included", "", "", f"{size:.2f} GB", ""],
    ]


def own_model():
    """The function is the manual's linear limit, which is as cheap as a real model is likely to be."""
    inside = []

    def answers(trials, sigma, intercept, slope, lapse):
        limit, gap = max(0, intercept + slope * sigma), trials["left"].to_numpy() - trials["right"].to_numpy()
        within = ndtr((limit - gap) / (sigma * 2**0.5)) - ndtr((-limit - gap) / (sigma * 2**0.5))
        p_one_line = lapse / 2 + (1 - lapse) * within
        return np.where(trials["response"] == 1, p_one_line, 1 - p_one_line)

    def clocked(trials, **values):
        start = perf_counter()
        found = answers(trials, **values)
        inside.append(perf_counter() - start)
        return found

    model = cues.Model({"sigma": (0.4, 100), "intercept": (-50, 100), "slope": (-1, 5), "lapse": (1e-4, 0.5)}, clocked)
    trials = public("collinearity").query("task == 'collinear'")
    options = {"response": "response", "observer": "observer", "by": {"sigma": "eccentricity"}, "random_state": 0}
    seconds, _ = timed(lambda: cues.compare_models(trials, **options, models=[model]))
    return [
        ["A user's model of `collinearity.csv`, for eight observers", "", "", f"{seconds:.1f} s", ""],
        ["The share of that within the user's function", "", "", f"{sum(inside) / seconds:.0%}", ""],
    ]


def rat():
    import psytrack

    trials = public("rat")
    data = {"y": trials["choice"].to_numpy() + 1, "inputs": {name: trials[[name]].to_numpy() for name in ("s1", "s2")}}
    start, sizes = {"sigInit": 16.0, "sigma": [2.0**-4] * 3, "sigDay": None}, {"bias": 1, "s1": 1, "s2": 1}
    theirs, (peak, _, modes, spread) = timed(lambda: psytrack.hyperOpt(data, start, sizes, ["sigma"]))
    options = {"features": ["s1", "s2"], "response": "choice", "random_state": 0}
    ours = median_time(lambda: learning.track_weights(trials, **options), 11)
    found = learning.track_weights(
        trials, **options, step_sd=dict(zip(["intercept", "s1", "s2"], peak["sigma"], strict=True))
    ).weights
    gap, ratio = np.abs(found["mean"] - modes.ravel()).max(), np.abs(found["sd"] / spread["W_std"].ravel() - 1).max()
    peer = f"psytrack {version('psytrack')}"
    return [
        ["`rat.csv`, step SDs learned", peer, f"{theirs:.3g} s", f"{ours:.3g} s", theirs / ours],
        ["At its step SDs, the largest gap in any weight, and in any SD", "", "", f"{gap:.4f}, {ratio:.2%}", ""],
    ]


def long_walk():
    features, seconds = [f"x{j}" for j in range(19)], []
    for n_trials in (10_000, 100_000):
        first = {"intercept": 0} | dict.fromkeys(features, 0.3)
        trials = learning.simulate_drift(first, step_sd=0.002, n_trials=n_trials, n_sessions=1, random_state=0)
        options = {"features": features, "response": "response", "random_state": 0}
        seconds.append(median_time(lambda t=trials, o=options: learning.track_weights(t, **o), 3))
    times = [f"{x:.3g} s" for x in seconds]
    return [
        ["100,000 simulated trials × 20 weights", "10,000 of them", *times, seconds[1] / seconds[0]],
        ["Its memory", "", "", f"{peak_gigabytes():.2f} GB", ""],
    ]


def _titled(rows):
    return [dict(zip(("Work", "Against", "Theirs", "Ours", "Ratio"), row, strict=True)) for row in rows]


def models():
    return _titled(in_new_process(localisation) + in_new_process(heading, n_cores=2) + in_new_process(own_model))


def drift():
    return _titled(in_new_process(rat) + in_new_process(long_walk))
