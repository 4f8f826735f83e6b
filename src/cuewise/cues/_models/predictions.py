"""What the fitted models predict, beside the data, and how far apart their predictions are."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core.circles import wrap
from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.strategies import SETTINGS
from cuewise.cues._models.simulation import respond
from cuewise.cues._models.tables import ModelTables

DATA = "data"  # stands in the column of models, on the rows of the observer's own responses
MOST_LEVELS = 11
_SIMULATED_SETTINGS = 100_000  # for each model, among all the observers that are pooled


class _Responses(NamedTuple):
    """Some responses of the data or of one model. The arrays have an entry for each response."""

    source: str
    cell: Ints
    response: Floats
    weight: Floats  # the trials that it stands for


def responses(result: ModelTables, observer: Row, n_pooled: int) -> pd.DataFrame:
    """List the responses on one observer's combined trials, in the data and under each model at its fitted point.

    A `response` is a share of positive answers, or a setting less the reported cue, and stands for `n` trials. Models'
    settings are simulated, and `n_pooled` observers share the simulations.
    """
    cells = ObserverCells(**observer["cells"])
    parts = list(_responses_by_source(result, observer, cells, n_pooled))
    sources = pd.Categorical([part.source for part in parts], [DATA, *observer["points"]])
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
    result: ModelTables, observer: Row, cells: ObserverCells, n_pooled: int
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
    for model, point in observer["points"].items():
        strategy = result.options["strategies"][model]
        if strategy is None:
            yield from _of_own_model(model, observer, cells, result.options["period"])
            continue
        likelihood = CueLikelihood(strategy, cells, result._space(model))
        if answers.size:
            p_positive = likelihood.predicted(point[None])[0]
            yield _Responses(model, answers, p_positive[answers], n_trials[answers])
        if settings.size:
            # A fixed seed makes a result's predictions the same each time that they are asked for.
            simulated = respond(likelihood, point, np.random.default_rng(0), n_repeats)
            errors = (simulated - cells.first_stimulus)[:, settings].ravel()
            yield _Responses(model, np.tile(settings, n_repeats), errors, np.full(errors.size, 1 / n_repeats))


def _of_own_model(model: str, observer: Row, cells: ObserverCells, period: float | None) -> Iterator[_Responses]:
    if model not in observer["predictions"]:
        return
    predictions, cell = observer["predictions"][model], observer["cell_of_trial"]
    is_combined, is_setting = cells.is_combined[cell], cells.task[cell] == SETTINGS
    answers, settings = is_combined & ~is_setting, is_combined & is_setting
    yield _Responses(model, cell[answers], predictions["expected"][answers], np.ones(answers.sum()))
    errors = wrap(predictions["draws"] - cells.first_stimulus[cell], period)[:, settings]
    n_draws = len(errors)
    yield _Responses(model, np.tile(cell[settings], n_draws), errors.ravel(), np.full(errors.size, 1 / n_draws))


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


def separations(log_likelihoods: dict[str, Floats], counts: Any) -> list[Row]:
    """Give the nats by which each pair of fitted models would be expected to differ, were either true.

    This is half the summed square of the trials' log-likelihood ratios, which is near their divergence if small.
    """
    rows = []
    for model, versus in combinations(log_likelihoods, 2):
        log_ratios = log_likelihoods[model] - log_likelihoods[versus]
        rows.append({"model": model, "versus": versus, "separation": float(np.sum(counts * log_ratios**2) / 2)})
    return rows
