"""A walk through both papers' analyses, on simulated data whose right answers are known."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import BayesianLogisticClassifier, CueCombiner, cues, learning, priors


class Step(NamedTuple):
    text: str
    name: str = ""
    trials: pd.DataFrame | None = None
    result: Any = None
    subtitle: str = ""  # where two studies would have one title


def steps(seed: int) -> Iterator[Step]:
    yield Step("All data here are simulated.")
    rng = np.random.default_rng(seed)
    yield _two_features(rng)
    yield from _twenty_features(rng)
    for step in (_correlated_cues, _settings, _choices, _models):
        yield step(rng)


def _show(heading: str, table: pd.DataFrame) -> str:
    return f"{heading}\n\n{table.to_string(float_format='{:.2f}'.format, index=False)}"


def _two_features(rng: np.random.Generator) -> Step:
    task = learning.two_feature_task((25, 1), random_state=rng)
    trials = learning.simulate_observer(task, random_state=rng)
    table = pd.DataFrame({"feature": ["unreliable", "reliable"], "ideal": task.ideal[1]})
    thinning: dict[Any, int] = {"hmc": 1, "gibbs": 4}
    for sampler, thin in thinning.items():
        model = BayesianLogisticClassifier(
            priors.Normal(100), fit_intercept=False, sampler=sampler, thin=thin, random_state=rng
        )
        summary = model.fit(trials[task.features], trials["response"]).summary()
        table[sampler] = [f"{mean:.2f} (SD {sd:.2f})" for mean, sd in zip(summary["mean"], summary["sd"], strict=True)]
    return Step(
        _show("1. Which feature drives the choices? Posterior weights from 600 trials, by both samplers.", table)
    )


def _twenty_features(rng: np.random.Generator) -> Iterator[Step]:
    task = learning.twenty_feature_task(n_blocks=4, random_state=rng)
    trials = learning.simulate_observer(task, strategy="learning", random_state=rng).round(3)
    columns: dict[str, Any] = {name: name for name in ("response", "observer", "block", "category")}
    result = learning.analyze_blocks(trials, features=task.features, ideal=task.ideal, **columns, random_state=rng)
    table = result.blocks[["block", "percent_correct"]].assign(
        first_ideal=result.dot_products(task.ideal[1])["dot_product"],
        second_ideal=result.dot_products(task.ideal[4])["dot_product"],
        perfect_template=result.blocks["perfect_dot_product"],
    )
    heading = (
        "2. Visual learning (Orhan, Michel & Jacobs, 2010). The reliable features change after block 2,\n"
        "   and the learner's dot product with each ideal template follows."
    )
    yield Step(_show(heading, table), "learning", trials, result)

    del columns["category"]
    paths = learning.track_weights(trials, features=task.features, ideal=task.ideal, **columns, random_state=rng)
    shown = paths.measures.iloc[np.searchsorted(paths.measures["trial"], [1, 200, 1200, 1201, 1400, 2400])]
    table = shown[["trial", "dot_product", "reliable", "unreliable"]]
    heading = "   Trial by trial: the dot product with the ideal then in force, and the mean weight on its features."
    yield Step(_show(heading, table), "drift", None, paths)


def _correlated_cues(rng: np.random.Generator) -> Step:
    reliabilities, correlation = np.array([1.0, 2.0]), 0.3
    truth = rng.uniform(70, 80, 2000)
    errors = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], len(truth)) / np.sqrt(reliabilities)
    combiners = {
        "ideal": CueCombiner.from_reliabilities(reliabilities, correlation),
        "fitted": CueCombiner().fit(truth[:, None] + errors, truth),
    }
    rows = [(name, *c.weights_, c.correlation_[0, 1], c.combined_reliability_) for name, c in combiners.items()]
    table = pd.DataFrame(rows, columns=["", "weight 1", "weight 2", "correlation", "combined reliability"])
    return Step(_show("3. The best way to merge two correlated cues, of reliabilities 1 and 2.", table))


def _verdicts(heading: str, result: Any) -> str:
    table = result.observers[["observer", "verdict", "efficiency", "efficiency_low", "efficiency_high"]]
    return _show(heading, table)


def _settings(rng: np.random.Generator) -> Step:
    sigmas = {"T1": 1.04, "T2": 0.85, "L1": 1.44, "L2": 1.25}
    combined = {f"{texture}+{lines}": (texture, lines) for texture in ("T1", "T2") for lines in ("L1", "L2")}
    trials = pd.concat(
        cues.simulate_settings(
            sigmas, combined=combined, strategy=name, n_trials=120, targets=75, random_state=rng
        ).assign(observer=f"simulated {name}")
        for name in ("optimal", "best-cue", "switching")
    )[["observer", "block", "condition", "target", "response"]].round(3)
    result = cues.analyze_settings(
        trials, response="response", condition="condition", observer="observer", random_state=rng
    )
    heading = "4. Do observers combine cues (Oruc, Maloney & Landy, 2003)? An optimal one has efficiency 100."
    return Step(_verdicts(heading, result), "settings", trials, result, "settings")


def _choices(rng: np.random.Generator) -> Step:
    trials = pd.concat(
        cues.simulate_choices({"A": 2, "V": 2}, intervals=1, strategy=name, n_trials=900, random_state=rng).assign(
            observer=f"simulated {name}"
        )
        for name in ("optimal", "best-cue")
    )[["observer", "condition", "stimulus", "response"]].round(3)
    columns: dict[str, Any] = {name: name for name in trials}
    result = cues.analyze_choices(trials, **columns, intervals=1, random_state=rng)
    return Step(
        _verdicts("5. The same question, from left/right choices.", result), "choices", trials, result, "choices"
    )


def _models(rng: np.random.Generator) -> Step:
    design: dict[str, Any] = {"task": "choices", "reported": "A", "intervals": 1}
    trials = pd.concat(
        cues.simulate_model(name, {"A": 6, "V": 3}, **design, n_repeats=20, random_state=rng).assign(
            observer=f"simulated {name}"
        )
        for name in ("fusion", "segregation", "averaging")
    )[["observer", "condition", "A", "V", "response"]]
    columns: dict[str, Any] = {name: name for name in ("observer", "condition", "response")}
    names = ["fusion", "segregation", "switching", "averaging"]
    result = cues.compare_models(
        trials, **design, **columns, target={"A": "A", "V": "V"}, models=names, random_state=rng
    )
    table = result.fits.pivot(index="observer", columns="model", values="behind")[names].reset_index()
    heading = "6. What do they do with cues in conflict? Each model's distance behind the best, in nats, by BIC."
    return Step(_show(heading, table.rename_axis(columns=None)), "models", trials, result)
