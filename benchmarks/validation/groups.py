"""The means across observers, in which a small bias that they all share does not average out."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from cuewise import cues, psychometric
from validation.flaws import COLUMNS, FALSE_ALARMS, SIGMAS, covered, quietly

N_STUDIES, N_OBSERVERS = 1000, 16
ENDS = ("low", "high")


def curves(habits, rng):
    design = {"n_trials": 140, "levels": np.linspace(-3, 3, 7), "n_observers": N_OBSERVERS, "spread": 0.2}
    trials = psychometric.simulate_curves({"a": 0}, **design | habits, random_state=rng)
    result = psychometric.fit_curves(
        trials, **COLUMNS, stimulus="stimulus", guess=habits.get("guess"), random_state=rng
    )
    return {
        "place covered": covered(result.effects("midpoint").means, None, 0, ENDS),
        "scale covered": covered(result.effects("scale").means, None, 1, ENDS),
    }


def windows(habits, rng):
    design = {"n_trials": 165, "levels": np.linspace(-6, 6, 11), "n_observers": N_OBSERVERS, "spread": 0.2}
    trials = psychometric.simulate_curves({"a": 0}, shape="window", width=4, **design | habits, random_state=rng)
    result = psychometric.fit_curves(trials, **COLUMNS, stimulus="stimulus", shape="window", random_state=rng)
    return {
        "place covered": covered(result.effects("centre").means, None, 0, ENDS),
        "scale covered": covered(result.effects("scale").means, None, 1, ENDS),
    }


def choices(habits, rng):
    design = {"n_trials": 140, "n_observers": N_OBSERVERS, "spread": 0.2, "intervals": 1}
    trials = cues.simulate_choices(SIGMAS, **design | habits, random_state=rng)
    options = {"stimulus": "stimulus", "intervals": 1, "n_simulations": 199}
    result = cues.analyze_choices(trials, **COLUMNS, **options, random_state=rng)
    return {
        "place covered": covered(result.effects("pse").means, None, 0, ENDS),
        "scale covered": covered(result.group_conditions.query("condition != 'A+V'"), "sigma", 2),
    }


def group_means(rng):
    lapses = {f"{100 * lapse:g}% lapses": {"lapse": lapse} for lapse in (0, 0.1)}
    scores = {"two alternatives": {"guess": 0.5, "n_trials": 210}}
    designs = {curves: lapses | {"false alarms": FALSE_ALARMS} | scores, windows: lapses, choices: lapses}
    for study, habits_by_name in designs.items():
        for name, habits in habits_by_name.items():
            found = Parallel(-1)(delayed(quietly)(study, habits, own) for own in rng.spawn(N_STUDIES))
            yield {"analysis": study.__name__, "observers": name} | dict((100 * pd.DataFrame(found).mean()).round(1))


TABLES = [group_means]
