"""What the fitted models predict, beside the data."""

from itertools import combinations

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import SETTINGS
from cuewise.cues._models.simulation import respond

DATA = "data"
_SIMULATED_SETTINGS = 100_000  # for each model, among all the observers that are pooled
MOST_LEVELS = 11


def responses(cells: ObserverCells, parameters: Parameters, points: dict[str, Floats], n_pooled: int) -> pd.DataFrame:
    """List the weighted responses on combined trials, of the data and of each model.

    A `response` is a share of positive answers, or a setting less the reported cue. Models' settings are simulated.
    """
    kinds, totals = cells.kinds[cells.kind], cells.counts.sum(axis=0)
    is_combined, is_setting = kinds[:, 1] == 2, kinds[:, 0] == SETTINGS
    answers, settings = np.flatnonzero(is_combined & ~is_setting), np.flatnonzero(is_combined & is_setting)
    found: list[tuple[str, Ints, Floats, Floats]] = [
        (DATA, answers, (cells.counts[0] / totals)[answers], totals[answers]),
        (DATA, settings, (cells.stimuli[2] - cells.stimuli[0])[settings], totals[settings]),
    ]
    for model, point in points.items():
        likelihood = ObserverLikelihood(model, cells, parameters)
        if answers.size:
            found.append((model, answers, likelihood.predicted(point[None])[0, answers], totals[answers]))
        if settings.size:
            repeats = max(_SIMULATED_SETTINGS // (n_pooled * totals.size), 1)
            errors = (respond(likelihood, point, np.random.default_rng(0), repeats) - cells.stimuli[0])[:, settings]
            found.append((model, np.tile(settings, repeats), errors.ravel(), np.full(errors.size, 1 / repeats)))
    source, cell, response, weight = zip(*found, strict=True)
    cells_of = np.concatenate(cell)
    return pd.DataFrame(
        {
            "model": pd.Categorical(source, [DATA, *points]).repeat([part.size for part in cell]),
            "task": kinds[cells_of, 0],
            "condition": kinds[cells_of, 2],
            "reported": kinds[cells_of, 5],
            "stimulus": cells.stimuli[0, cells_of],
            "conflict": cells.conflict[cells_of],
            "response": np.concatenate(response),
            "n": np.concatenate(weight),
        }
    )


def levels(values: Floats, most: int = MOST_LEVELS) -> Floats:
    """Give the values to which others are rounded for showing: these themselves if few, or else the means of bins."""
    distinct = np.unique(_table.merge_near_equal(values, _table.span_of(values)))
    if distinct.size <= most:
        return distinct
    return np.unique([part.mean() for part in np.array_split(np.sort(values), most - 2)])


def nearest(values: Floats, among: Floats) -> Floats:
    return among[np.searchsorted((among[1:] + among[:-1]) / 2, values)]


def separations(
    cells: ObserverCells, parameters: Parameters, points: dict[str, Floats]
) -> dict[tuple[str, str], float]:
    """Give the nats by which each pair of fitted models would be expected to differ, were either true.

    This is half the summed square of the trials' log-likelihood ratios, which is near their divergence if small.
    """
    logs = {}
    for model, point in points.items():
        likelihood = ObserverLikelihood(model, cells, parameters)
        logs[model] = np.log(likelihood.outcomes(likelihood.predicted(point[None], exact=False)[0]))
    return {(a, b): float(np.sum(cells.counts * (logs[a] - logs[b]) ** 2) / 2) for a, b in combinations(points, 2)}
