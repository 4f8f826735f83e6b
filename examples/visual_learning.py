"""The analyses and figures of Orhan, Michel & Jacobs (2010), with a simulated learner in the subject's place.

Run ``python examples/visual_learning.py [FOLDER]``. The figures go to FOLDER, by default ``figures``.
With ``--paper`` the fits use the paper's own sampler and settings, and take some minutes.
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

from cuewise import BayesianLogisticClassifier, learning, plot, priors

# Three chains of 100,000 sweeps, with the first 10,000 dropped and every tenth kept.
PAPER = {"sampler": "gibbs", "n_chains": 3, "n_warmup": 10_000, "n_draws": 9000, "thin": 10}


def classifier(prior_sd: float, settings: dict[str, Any]) -> BayesianLogisticClassifier:
    return BayesianLogisticClassifier(priors.Normal(prior_sd), fit_intercept=False, random_state=0, **settings)


def two_features(settings: dict[str, Any]) -> dict[str, Any]:
    _, top = plt.subplots(3, 3, figsize=(10, 8), layout="constrained")
    _, surfaces = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for seed, (variances, row, ax) in enumerate(zip([(1, 1), (25, 1), (1, 25)], top, surfaces, strict=True)):
        task = learning.two_feature_task(variances, random_state=seed)
        trials = learning.simulate_observer(task, random_state=seed + 10)
        X, y = trials[task.features], trials["response"]
        model = classifier(100, settings).fit(X, y)
        print(f"Variances {variances}: smallest ESS {model.summary()[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}")
        plot.exemplars(task, ax=row[0]).set_title(f"Variances {variances}", fontsize="medium")
        for panel in plot.marginals(model, ideal=task.ideal[1], axes=row[1:]):
            panel.set(xlim=(-4, 4), xlabel="Weight (dashed: ideal)", ylabel="Posterior density")
        plot.likelihood_surface(X, y, ideal=task.ideal[1], ax=ax).set_title(f"Variances {variances}", fontsize="medium")
    return {"fig03-two-features": top, "fig04-likelihood": surfaces, "traces": plot.traces(model)}


def twenty_features(settings: dict[str, Any]) -> dict[str, Any]:
    task = learning.twenty_feature_task(random_state=0)
    groups = np.where(task.variances[0] == 1, "Reliable first", "Reliable second")
    figures = {"fig05-basis": plot.basis_images(learning.make_stimuli(random_state=0))}
    for strategy, prior_sd, marginals, moments in (("ideal", np.sqrt(2), "06", "07"), ("learning", 100, "11", "10")):
        result = learning.analyze_blocks(
            learning.simulate_observer(task, strategy=strategy, random_state=1),
            features=task.features,
            **{name: name for name in ("response", "observer", "block", "category")},
            ideal=task.ideal,
            model=classifier(prior_sd, settings),
            n_references=3,
            n_jobs=-1,
            random_state=0,
        )
        columns = ["block", "dot_product", "lost_to_size", "lost_to_direction", "gelman_rubin", "r_hat", "ess"]
        print(f"\nSimulated {strategy} observer\n{result.blocks[columns].round(3).to_string(index=False)}")
        for block in (6, 12):
            figures[f"fig{marginals}-{strategy}-observer-block-{block}"] = plot.marginals(result, block=block)
        _, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
        for quantity, ax in zip(["mean", "sd", "sd_per_sd", "shuffled_sd"], axes.flat, strict=True):
            plot.weights_by_block(result, quantity=quantity, groups=groups, ax=ax)
        figures[f"fig{moments}-{strategy}-observer"] = axes
    return figures | {
        "fig08-accuracy": plot.accuracy(result),
        "fig09-dot-products": plot.dot_products(result, templates={"Task 1": task.ideal[1], "Task 2": task.ideal[12]}),
        "forest": plot.forest(result, block=12),
    }


def classification_images() -> dict[str, Any]:
    rng, place = np.random.default_rng(0), np.linspace(-2, 2, 16)
    profile = np.exp(-(place**2)) * np.cos(2.5 * place)
    results = []
    for truth in (0.5 * profile, 0.35 * np.outer(np.exp(-(place**2)), profile)):
        trials = pd.DataFrame(rng.normal(size=(1500, truth.size))).add_prefix("n")
        features, model = list(trials), BayesianLogisticClassifier(priors.Smooth(truth.shape))
        trials["yes"] = rng.random(len(trials)) < special.expit(trials @ truth.ravel())
        options = {"ideal": truth.ravel(), "model": model, "n_references": 0, "random_state": 0}
        results.append(learning.analyze_blocks(trials, features=features, response="yes", **options))
    _, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for quantity, ax in zip(["classic", "mean", "sd"], axes, strict=True):
        plot.template(results[1], shape=(16, 16), quantity=quantity, ax=ax)
    return {"template-1d": plot.template(results[0]), "template-2d": axes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="figures", type=Path)
    parser.add_argument("--paper", action="store_true", help="use the paper's Gibbs sampler and chain lengths")
    arguments = parser.parse_args()
    settings = PAPER if arguments.paper else {}
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, axes in (two_features(settings) | twenty_features(settings) | classification_images()).items():
        figure = np.ravel(axes)[0].figure
        figure.suptitle(f"Simulated data: {name.split('-', name.startswith('fig'))[-1].replace('-', ' ')}")
        figure.savefig(arguments.folder / f"{name}.png", dpi=120)
        plt.close(figure)


if __name__ == "__main__":
    main()
