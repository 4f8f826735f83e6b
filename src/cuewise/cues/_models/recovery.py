"""Whether the design can tell the fitted models apart: simulate each, and refit them all."""

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, Unit, collect, fit_each
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, RandomState
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.fit import SearchOptions, evidence
from cuewise.cues._models.fitting.own_likelihood import OwnLikelihood
from cuewise.cues._models.jobs import fit_models
from cuewise.cues._models.observer_data import ObserverData
from cuewise.cues._models.own_responses import Responder, distributions
from cuewise.cues._models.rivals import Rival
from cuewise.cues._models.simulation import replicate, respond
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
    search_options = SearchOptions(options["n_starts"], n_folds, None, options["score"])
    rivals, data = _rivals_and_data(result)

    guessers = result._guessers()
    order = _table.fixed_order([own["label"] for own in result._observers])
    places = [place for place in order if result._observers[place]["label"] not in guessers] or list(order)
    sources = []
    for rival in rivals:
        if fitted := [place for place in places if rival.name in result._observers[place]["points"]]:
            sources += [(rival, fitted[turn % len(fitted)]) for turn in range(n_simulations)]
    units = []
    for (rival, place), seed in zip(sources, seeding.seed_sequence(random_state).spawn(len(sources)), strict=True):
        own = result._observers[place]
        labels = {"model": rival.name, "observer": own["label"], "sits_on": own["sits_on"][rival.name]}
        units.append(Unit(labels, (rival, own["points"][rival.name], data[place]), seed))
    shared = (rivals, search_options)
    fits = fit_each(_simulate_and_refit, units, shared, title="Data sets", n_jobs=n_jobs, verbose=verbose)
    return collect(RECOVERED, fits)


def _rivals_and_data(result: ModelTables) -> tuple[list[Rival], list[ObserverData]]:
    strategies = result.options["strategies"]
    if None not in strategies.values():
        spaces = {id(fields): result._space(name) for name, fields in result._spaces.items()}
        rivals = [Rival(name, model, spaces[id(result._spaces[name])]) for name, model in strategies.items()]
        return rivals, [ObserverData(ObserverCells(**own["cells"])) for own in result._observers]
    if result._unstored is None:
        raise ValueError("A stored result has none of your own functions. For a recovery, run compare_models again.")
    rivals, data = result._unstored
    for rival in rivals:
        fitted = [own for own in result._observers if rival.name in own["points"]]
        is_discrete = all(one.own.is_discrete.all() for one in data)
        has_chances = is_discrete and all(rival.name in own["predictions"] for own in fitted)
        if rival.is_own and not (rival.model.simulate or has_chances):
            raise OptionError(f"For a recovery, give model {rival.name!r} a function to ", named("simulate"), " with.")
    return rivals, data


def _simulate_and_refit(
    source: tuple[Rival, Floats, ObserverData], shared: tuple[list[Rival], SearchOptions], seed: np.random.SeedSequence
) -> ObserverFit:
    """No model is chosen if no fit succeeds."""
    rivals, options = shared
    for_data, for_folds = seed.spawn(2)
    fits = fit_models(rivals, _simulated(*source, np.random.default_rng(for_data)), options, for_folds)
    scores = [evidence(fit.scores, options.score) for fit in fits]
    chosen = "" if np.isnan(scores).all() else rivals[int(np.nanargmax(scores))].name
    return ObserverFit({RECOVERED.name: [{"chosen": chosen}]})


def _simulated(rival: Rival, point: Floats, data: ObserverData, rng: np.random.Generator) -> ObserverData:
    if rival.is_own:
        assert data.own is not None
        own = OwnLikelihood(rival.name, rival.model.likelihood, data.own, rival.space)
        chances = None if rival.model.simulate else distributions(own, point, must_be_whole=False)
        return data.with_responses(Responder(own, point, rival.model.simulate, chances).draws(rng, 1)[0])

    assert data.cells is not None
    likelihood = CueLikelihood(rival.model, data.cells, rival.space)
    if data.cell_of_trial is None:
        return data._replace(cells=replicate(likelihood, point, rng))
    cell = data.cell_of_trial
    answers = rng.random(cell.size) < likelihood.predicted(point[None])[0, cell]
    settings = respond(likelihood, point, rng)[0, cell]
    return data.with_responses(np.where(likelihood.is_setting[cell], settings, answers))
