"""Whether the design can tell the fitted models apart: simulate each, and refit them all."""

from collections.abc import Sequence

import numpy as np

from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import Effort, evidence, fit_models
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.simulation import replicate


def chosen_for_replica(
    source: str,
    point: Floats,
    models: Sequence[str],
    cells: ObserverCells,
    parameters: Parameters,
    effort: Effort,
    score: str,
    seed: np.random.SeedSequence,
) -> str:
    """Give the model that wins on one simulated data set, or nothing if no fit succeeds."""
    for_data, for_folds = seed.spawn(2)
    replica = replicate(ObserverLikelihood(source, cells, parameters), point, np.random.default_rng(for_data))
    found = [evidence(fit.scores, score) for fit in fit_models(models, replica, parameters, effort, for_folds)]
    return "" if np.isnan(found).all() else models[int(np.nanargmax(found))]
