"""Each analysis of ordered responses, under its default call, on simulated observers with 3, 4 and 7 responses."""

from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from cuewise import BayesianLogisticClassifier, cues, learning, psychometric
from validation.flaws import COLUMNS, covered, quietly

SIZES = (3, 4, 7)
ENDS = ("low", "high")


def evenly(n_responses, reach):
    """Give boundaries that divide the range from −`reach` to `reach` into as many equal parts."""
    return np.linspace(-reach, reach, n_responses + 1)[1:-1]


def classifier(n_responses, rng, link="logit", n_groups=0):
    weights, cutpoints = np.array([1.0, -0.5, 0.0]), evenly(n_responses, 3) + 0.5
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")).assign(group=np.arange(300) % max(n_groups, 1))
    noise = rng.logistic(size=300) if link == "logit" else rng.normal(size=300)
    effects = rng.normal(0, 0.8, n_groups)[table["group"]] if n_groups else 0
    table["y"] = cutpoints.searchsorted(table[list("abc")] @ weights + effects + noise)
    formula = "y ~ a + b + c" + " + (1 | group)" * bool(n_groups)
    model = BayesianLogisticClassifier(link=link, formula=formula, ordered=range(n_responses), random_state=rng).fit(
        table
    )

    def share_covered(draws, truth):
        low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
        return np.mean((low <= truth) & (truth <= high))

    return {
        "weight covered": share_covered(model.coef_draws_, weights),
        "cutpoint covered": share_covered(model.cutpoint_draws_, cutpoints),
        "groups' SD covered": share_covered(model.varying_sd_draws_["group"], 0.8) if n_groups else np.nan,
    }


def cue_outcomes(result, sigmas):
    optimal = sum(sigma**-2 for sigma in sigmas.values()) ** -0.5
    weights = result.weights.query("cue == 'A'").dropna(subset="observed")
    return {
        "SD covered": covered(result.conditions, "sigma", result.conditions.condition.map(sigmas | {"A+V": optimal})),
        "weight covered": covered(weights, None, (optimal / sigmas["A"]) ** 2, ENDS) if len(weights) else np.nan,
        "efficiency covered": covered(result.combinations, "efficiency", 100),
        "optimal rejected": np.mean(result.combinations.optimal_p_value <= 0.05),
    }


def buttons(n_responses, rng, n_repeats=40, conflicts=0.0, **flaws):
    """A target lies at each button. The observer shrinks their estimates, and lapses on 2% of the trials."""
    sigmas, places = {"A": 0.9, "V": 0.7}, np.arange(n_responses)
    design = {"targets": places, "buttons": places, "n_trials": n_repeats * n_responses, "conflicts": conflicts}
    trials = cues.simulate_settings(sigmas, slope={"A": 0.8, "V": 0.9}, lapse=0.02, random_state=rng, **design, **flaws)
    target = {"A": "target_A", "V": "target_V"} if np.any(conflicts) else "target"
    return cue_outcomes(cues.analyze_settings(trials, **COLUMNS, target=target, random_state=rng), sigmas)


def grades(n_responses, rng, **flaws):
    sigmas = {"A": 2.0, "V": 2.0}
    trials = cues.simulate_choices(sigmas, intervals=1, boundaries=evenly(n_responses, 4), random_state=rng, **flaws)
    result = cues.analyze_choices(trials, **COLUMNS, stimulus="stimulus", intervals=1, ordered=True, random_state=rng)
    return cue_outcomes(result, sigmas)


def curves(n_responses, rng, ceiling=1, **flaws):
    boundaries = evenly(max(n_responses, 3), 4)
    model = {"shape": "window"} if n_responses == 2 else {"ordered": range(1, n_responses + 1)}
    design = {"shape": "window", "width": np.ptp(boundaries)} if n_responses == 2 else {"boundaries": boundaries}
    trials = psychometric.simulate_curves(n_trials=330, random_state=rng, **design, **flaws)
    trials["response"] *= rng.random(len(trials)) < ceiling
    result = psychometric.fit_curves(trials, **COLUMNS, stimulus="stimulus", random_state=rng, **model)
    found, middle = result.parameters, boundaries.size // 2
    return {
        "centre covered": covered(found, "centre", 0),
        "width covered": covered(found, "width", boundaries[middle] - boundaries[middle - 1])
        if "width" in found
        else np.nan,
        "scale covered": covered(found, "scale", 1),
        "boundary covered": covered(result.boundaries, None, boundaries, ENDS),
    }


def ratings(n_responses, rng, **flaws):
    criteria = evenly(n_responses, 1.8) + 0.6
    trials = psychometric.simulate_ratings(1.2, sd_ratio=1.3, boundaries=criteria, random_state=rng, **flaws)
    result = psychometric.fit_ratings(trials, **COLUMNS, category="category", random_state=rng)
    return {
        "dₐ covered": covered(result.parameters, "d_a", 1.2 * np.sqrt(2 / (1 + 1.3**2))),
        "ratio of SDs covered": covered(result.parameters, "sd_ratio", 1.3),
        "criterion covered": covered(result.criteria, None, criteria, ENDS),
    }


def weights(n_responses, rng, **flaws):
    truth = {"a": 2, "b": 1, "unused": 0}
    design = {"step_sd": 0, "n_trials": 150, "boundaries": evenly(n_responses, 4)}
    trials = learning.simulate_drift(truth | {"intercept": 0}, random_state=rng, **design, **flaws)
    options = {"features": list(truth), "response": "response", "ordered": True, "n_references": 0}
    found = learning.analyze_blocks(trials, **options, random_state=rng).weights
    return {"weight covered": covered(found, None, list(truth.values()), ENDS)}


def rows(designs, rng):
    """Take each design's name, with its experiment, its numbers of responses, and its number of simulations."""
    for name, (experiment, sizes, n_simulations) in designs.items():
        for size in sizes:
            jobs = (delayed(quietly)(experiment, size, own) for own in rng.spawn(n_simulations))
            shares = (100 * pd.DataFrame(Parallel(-1)(jobs)).astype(float).mean()).round(1)
            yield {"design": name, "responses": size, "simulations": n_simulations} | dict(
                shares.astype(object).where(shares.notna(), "")
            )


def ordered_classifier(rng):
    designs = {
        "logit": classifier,
        "probit": partial(classifier, link="probit"),
        "15 groups": partial(classifier, n_groups=15),
    }
    return rows({name: (experiment, SIZES, 1000) for name, experiment in designs.items()}, rng)


def ordered_cues(rng):
    unsteady = partial(buttons, n_sessions=4, shift_sd=0.4, stretch_sd=0.25)
    designs = {
        "buttons": (buttons, SIZES, 1500),
        "buttons, with conflicts": (partial(buttons, conflicts=[-1, 0, 1]), [4], 500),
        "buttons, unsteady sessions": (unsteady, [4], 500),
        "graded choices": (grades, SIZES, 1500),
        "graded choices, noisy confidence": (partial(grades, confidence_sd=2), [4], 500),
    }
    return rows(designs, rng)


def ordered_curves(rng):
    designs = {
        "window": (curves, [2], 1000),
        "window, with a ceiling of 0.8": (partial(curves, ceiling=0.8), [2], 1000),
        "boundaries": (curves, SIZES, 2000),
        "unsteady blocks, and guessing": (
            partial(curves, n_blocks=5, shift_sd=0.5, stretch_sd=0.25, lapse=0.1),
            [2, 3],
            1000,
        ),
    }
    return rows(designs, rng)


def ordered_ratings(rng):
    shifting = partial(ratings, n_blocks=4, shift_sd=0.4)
    return rows({"steady": (ratings, SIZES, 1000), "shifting criteria": (shifting, [4], 1000)}, rng)


def ordered_weights(rng):
    guessing = partial(weights, lapse=0.1, session_sd={"intercept": 1})
    return rows({"steady": (weights, SIZES, 600), "a moving bias, and guessing": (guessing, [4], 600)}, rng)


TABLES = [ordered_classifier, ordered_cues, ordered_curves, ordered_ratings, ordered_weights]
