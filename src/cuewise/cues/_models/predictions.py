"""What the fitted models predict, beside the data, and how far apart their predictions are."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import SETTINGS
from cuewise.cues._models.simulation import respond

DATA = "data"  # stands in the column of models, on the rows of the observer's own responses
MOST_LEVELS = 11
_SIMULATED_SETTINGS = 100_000  # for each model, among all the observers that are pooled


class _Responses(NamedTuple):
    """Some responses of the data or of one model. The arrays have an entry for each response."""

    source: str
    cell: Ints
    response: Floats
    weight: Floats  # the trials that it stands for


def responses(cells: ObserverCells, parameters: Parameters, points: dict[str, Floats], n_pooled: int) -> pd.DataFrame:
    """List the responses on one observer's combined trials, in the data and under each model at its fitted point.

    A `response` is a share of positive answers, or a setting less the reported cue, and stands for `n` trials. Models'
    settings are simulated, and `n_pooled` observers share the simulations.
    """
    parts = list(_responses_by_source(cells, parameters, points, n_pooled))
    sources = pd.Categorical([part.source for part in parts], [DATA, *points])
    cell = np.concatenate([part.cell for part in parts])
    kind = cells.kind[cell]
    kinds = cells.kind_columns
    return pd.DataFrame(
        {
            "model": sources.repeat([part.cell.size for part in parts]),
            "task": kinds.task[kind],
            "condition": kinds.condition[kind],
            "reported": kinds.first_cue[kind],
            "stimulus": cells.first_stimulus[cell],
            "conflict": cells.conflict[cell],
            "response": np.concatenate([part.response for part in parts]),
            "n": np.concatenate([part.weight for part in parts]),
        }
    )


def _responses_by_source(
    cells: ObserverCells, parameters: Parameters, points: dict[str, Floats], n_pooled: int
) -> Iterator[_Responses]:
    is_setting = cells.task == SETTINGS
    answers = np.flatnonzero(cells.is_combined & ~is_setting)
    settings = np.flatnonzero(cells.is_combined & is_setting)
    n_trials = cells.counts.sum(axis=0)

    share_positive = cells.counts[0] / n_trials
    yield _Responses(DATA, answers, share_positive[answers], n_trials[answers])
    errors = cells.setting - cells.first_stimulus
    yield _Responses(DATA, settings, errors[settings], n_trials[settings])

    n_repeats = max(_SIMULATED_SETTINGS // (n_pooled * n_trials.size), 1)
    for model, point in points.items():
        likelihood = ObserverLikelihood(model, cells, parameters)
        if answers.size:
            p_positive = likelihood.predicted(point[None])[0]
            yield _Responses(model, answers, p_positive[answers], n_trials[answers])
        if settings.size:
            # A fixed seed makes a result's predictions the same each time that they are asked for.
            simulated = respond(likelihood, point, np.random.default_rng(0), n_repeats)
            errors = (simulated - cells.first_stimulus)[:, settings].ravel()
            yield _Responses(model, np.tile(settings, n_repeats), errors, np.full(errors.size, 1 / n_repeats))


def levels(values: Floats, most: int = MOST_LEVELS) -> Floats:
    """Give the levels to which values are rounded for showing: the distinct values if few, or else bins' means."""
    distinct = np.unique(_table.merge_near_equal(values, _table.span_of(values)))
    if distinct.size <= most:
        return distinct
    bins = np.array_split(np.sort(values), most - 2)
    return np.unique([in_bin.mean() for in_bin in bins])


def nearest(values: Floats, among: Floats) -> Floats:
    """Round each value to the nearest of some sorted levels."""
    midpoints = (among[1:] + among[:-1]) / 2
    return among[np.searchsorted(midpoints, values)]


def separations(
    cells: ObserverCells, parameters: Parameters, points: dict[str, Floats]
) -> dict[tuple[str, str], float]:
    """Give the nats by which each pair of fitted models would be expected to differ, were either true.

    This is half the summed square of the trials' log-likelihood ratios, which is near their divergence if small.
    """
    log_likelihoods = {}
    for model, point in points.items():
        likelihood = ObserverLikelihood(model, cells, parameters)
        predicted = likelihood.predicted(point[None], exact=False)[0]
        log_likelihoods[model] = np.log(likelihood.outcomes(predicted))

    nats = {}
    for model, versus in combinations(points, 2):
        log_ratios = log_likelihoods[model] - log_likelihoods[versus]
        nats[model, versus] = float(np.sum(cells.counts * log_ratios**2) / 2)
    return nats
