"""`cuewise demo`: a walk through the main analyses, on simulated data whose right answers are known.

The steps share one random generator, so a change to any step changes the numbers of all that follow.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors, psychometric


class Step(NamedTuple):
    """One part of the demo: the text to print, and any trials and result for --out to write."""

    text: str
    name: str = ""  # which goes into the names of its files
    trials: pd.DataFrame | None = None
    result: Any = None
    subtitle: str = ""  # where two studies would have one title


def steps(seed: int) -> Iterator[Step]:
    yield Step("All data here are simulated.")
    rng = np.random.default_rng(seed)
    yield _two_features(rng)

    task = learning.twenty_feature_task(n_blocks=4, random_state=rng)
    trials = learning.simulate_observer(task, strategy="learning", random_state=rng).round(3)
    yield _learning_by_block(task, trials, rng)
    yield _learning_by_trial(task, trials, rng)

    yield _correlated_cues(rng)
    yield _settings(rng)
    yield _choices(rng)
    yield _models(rng)
    yield _ratings(rng)


def _show(heading: str, table: pd.DataFrame) -> str:
    rows = table.to_string(float_format="{:.2f}".format, index=False)
    return f"{heading}\n\n{rows}"


def _two_features(rng: np.random.Generator) -> Step:
    task = learning.two_feature_task((25, 1), random_state=rng)
    trials = learning.simulate_observer(task, random_state=rng)
    table = pd.DataFrame({"feature": ["unreliable", "reliable"], "ideal": task.ideal[1]})
    thinning: dict[Any, int] = {"hmc": 1, "gibbs": 4}
    for sampler, thin in thinning.items():
        model = BayesianLogisticClassifier(
            priors.Normal(100), fit_intercept=False, sampler=sampler, thin=thin, random_state=rng
        )
        model.fit(trials[task.features], trials["response"])
        summary = model.summary()
        table[sampler] = [f"{mean:.2f} (SD {sd:.2f})" for mean, sd in zip(summary["mean"], summary["sd"], strict=True)]
    heading = "1. Which feature drives the choices? Posterior weights from 600 trials, by both samplers."
    return Step(_show(heading, table))


def _learning_by_block(task: learning.Task, trials: pd.DataFrame, rng: np.random.Generator) -> Step:
    result = learning.analyze_blocks(
        trials,
        features=task.features,
        ideal=task.ideal,
        response="response",
        observer="observer",
        block="block",
        category="category",
        random_state=rng,
    )
    table = result.blocks[["block", "percent_correct"]].assign(
        first_ideal=result.dot_products(task.ideal[1])["dot_product"],
        second_ideal=result.dot_products(task.ideal[4])["dot_product"],
        perfect_template=result.blocks["perfect_dot_product"],
    )
    heading = (
        "2. Visual learning (Orhan, Michel & Jacobs, 2010). The reliable features change after block 2,\n"
        "   and the learner's dot product with each ideal template follows."
    )
    return Step(_show(heading, table), "learning", trials, result)


def _learning_by_trial(task: learning.Task, trials: pd.DataFrame, rng: np.random.Generator) -> Step:
    result = learning.track_weights(
        trials,
        features=task.features,
        ideal=task.ideal,
        response="response",
        observer="observer",
        block="block",
        random_state=rng,
    )
    shown_trials = [1, 200, 1200, 1201, 1400, 2400]  # the reliable features change after trial 1200
    rows = np.searchsorted(result.measures["trial"], shown_trials)
    table = result.measures.iloc[rows][["trial", "dot_product", "reliable", "unreliable"]]
    heading = "   Trial by trial: the dot product with the ideal then in force, and the mean weight on its features."
    return Step(_show(heading, table), "drift", result=result)


def _correlated_cues(rng: np.random.Generator) -> Step:
    reliabilities = np.array([1.0, 2.0])
    correlation = 0.3
    truth = rng.uniform(70, 80, 2000)
    unit_noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], len(truth))
    estimates = truth[:, None] + unit_noise / np.sqrt(reliabilities)  # [trial, cue]

    combiners = {
        "ideal": CueCombiner.from_reliabilities(reliabilities, correlation),
        "fitted": CueCombiner().fit(estimates, truth),
    }
    rows = []
    for name, combiner in combiners.items():
        first_weight, second_weight = combiner.weights_
        rows.append((name, first_weight, second_weight, combiner.correlation_[0, 1], combiner.combined_reliability_))
    table = pd.DataFrame(rows, columns=["", "weight 1", "weight 2", "correlation", "combined reliability"])
    return Step(_show("3. The best way to merge two correlated cues, of reliabilities 1 and 2.", table))


def _as_observers(trials_by_strategy: dict[str, pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """Stack simulated trials, as observers who are named for their strategies, and keep these columns of theirs."""
    observers = [trials.assign(observer=f"simulated {strategy}") for strategy, trials in trials_by_strategy.items()]
    return pd.concat(observers)[["observer", *columns]]


def _verdicts(heading: str, result: Any) -> str:
    table = result.observers[["observer", "verdict", "efficiency", "efficiency_low", "efficiency_high"]]
    return _show(heading, table)


def _settings(rng: np.random.Generator) -> Step:
    sigmas = {"T1": 1.04, "T2": 0.85, "L1": 1.44, "L2": 1.25}
    combined = {f"{texture}+{lines}": (texture, lines) for texture in ("T1", "T2") for lines in ("L1", "L2")}
    simulated = {}
    for strategy in ("optimal", "best-cue", "switching"):
        simulated[strategy] = cues.simulate_settings(
            sigmas, combined=combined, strategy=strategy, n_trials=120, targets=75, random_state=rng
        )
    trials = _as_observers(simulated, ["block", "condition", "target", "response"]).round(3)

    result = cues.analyze_settings(
        trials, response="response", condition="condition", observer="observer", random_state=rng
    )
    heading = "4. Do observers combine cues (Oruc, Maloney & Landy, 2003)? An optimal one has efficiency 100."
    return Step(_verdicts(heading, result), "settings", trials, result, subtitle="settings")


def _choices(rng: np.random.Generator) -> Step:
    simulated = {}
    for strategy in ("optimal", "best-cue"):
        simulated[strategy] = cues.simulate_choices(
            {"A": 2, "V": 2}, intervals=1, strategy=strategy, n_trials=900, random_state=rng
        )
    trials = _as_observers(simulated, ["condition", "stimulus", "response"]).round(3)

    result = cues.analyze_choices(
        trials,
        observer="observer",
        condition="condition",
        stimulus="stimulus",
        response="response",
        intervals=1,
        random_state=rng,
    )
    heading = "5. The same question, from left/right choices."
    return Step(_verdicts(heading, result), "choices", trials, result, subtitle="choices")


def _models(rng: np.random.Generator) -> Step:
    design: dict[str, Any] = {"task": "choices", "reported": "A", "intervals": 1}
    simulated = {}
    for strategy in ("fusion", "segregation", "averaging"):
        simulated[strategy] = cues.simulate_model(strategy, {"A": 6, "V": 3}, **design, n_repeats=20, random_state=rng)
    trials = _as_observers(simulated, ["condition", "A", "V", "response"])

    models = ["fusion", "segregation", "switching", "averaging"]
    result = cues.compare_models(
        trials,
        **design,
        observer="observer",
        condition="condition",
        response="response",
        target={"A": "A", "V": "V"},
        models=models,
        random_state=rng,
    )
    behind_best = result.fits.pivot(index="observer", columns="model", values="behind")
    table = behind_best[models].reset_index().rename_axis(columns=None)
    heading = "6. What do they do with cues in conflict? Each model's distance behind the best, in nats, by BIC."
    return Step(_show(heading, table), "models", trials, result)


def _ratings(rng: np.random.Generator) -> Step:
    trials = psychometric.simulate_ratings({"faint": 0.8, "strong": 1.6}, n_trials=600, random_state=rng)
    trials = _as_observers({"rater": trials}, ["condition", "category", "response"])
    result = psychometric.fit_ratings(
        trials, response="response", category="category", condition="condition", observer="observer", random_state=rng
    )
    table = result.parameters[["condition", "signal_mean", "sd_ratio", "d_a", "area"]]
    heading = "7. Signal detection from six ratings. The signal's mean is 0.8 or 1.6, and its SD is 1.25."
    return Step(_show(heading, table), "ratings", trials, result)
