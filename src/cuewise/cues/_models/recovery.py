"""Whether the design can tell the fitted models apart: simulate each, and refit them all."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, Unit, collect, fit_each
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import RandomState
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import SearchOptions, evidence, fit_models
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.observers import Rivals
from cuewise.cues._models.simulation import replicate
from cuewise.cues._models.tables import RECOVERED, ModelTables


def recover(
    result: ModelTables, n_simulations: int, *, n_jobs: int | None, random_state: RandomState, verbose: Verbose
) -> pd.DataFrame:
    """Give a row for each simulated data set. Those of a model take its observers' fits in turn."""
    checks.whole("n_simulations", n_simulations, high=100_000)
    options = result.options
    if len(options["models"]) < 2:
        raise OptionError("A recovery needs two or more ", named("models"), ".")
    n_folds = options["n_folds"] if options["score"] == "cv" else 0
    search_options = SearchOptions(options["n_starts"], n_folds, confidence=None)
    rivals = Rivals(options["models"], Parameters(**result._space), search_options, options["score"])

    order = _table.fixed_order([own["label"] for own in result._observers])
    observers = [result._observers[place] for place in order]
    sources = []
    for model in rivals.names:
        if fitted := [own for own in observers if model in own["points"]]:
            sources += [(model, fitted[turn % len(fitted)]) for turn in range(n_simulations)]
    seeds = seeding.seed_sequence(random_state).spawn(len(sources))
    units = [
        Unit({"model": model, "observer": own["label"]}, (model, own), seed)
        for (model, own), seed in zip(sources, seeds, strict=True)
    ]
    fits = fit_each(_simulate_and_refit, units, rivals, title="Data sets", n_jobs=n_jobs, verbose=verbose)
    return collect(RECOVERED, fits)


def _simulate_and_refit(data: tuple[str, dict[str, Any]], rivals: Rivals, seed: np.random.SeedSequence) -> ObserverFit:
    """No model is chosen if no fit succeeds."""
    model, observer = data
    for_data, for_folds = seed.spawn(2)
    likelihood = ObserverLikelihood(model, ObserverCells(**observer["cells"]), rivals.space)
    simulated = replicate(likelihood, observer["points"][model], np.random.default_rng(for_data))
    fits = fit_models(rivals.names, simulated, rivals.space, rivals.search_options, for_folds)
    scores = [evidence(fit.scores, rivals.score) for fit in fits]
    chosen = "" if np.isnan(scores).all() else rivals.names[int(np.nanargmax(scores))]
    return ObserverFit({RECOVERED.name: [{"sits_on": observer["sits_on"][model], "chosen": chosen}]})
