"""What counts as the stimulus, where all the models are the user's and no `target` says.

It is every column that any of their functions reads. Other columns are left alone, since some of them, such as a score
or a response time, follow from the response, and no model could match the data within their levels.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.own_likelihood import OwnLikelihood, OwnModelError
from cuewise.cues._models.fitting.own_trials import OwnTrials
from cuewise.cues._models.predictions import levels, nearest
from cuewise.cues._models.rivals import Rival

_FEWEST_IN_A_SET = 5  # trials on average, for a way of sorting them to be worth trying


def columns_read(rivals: Sequence[Rival], trials: OwnTrials) -> tuple[Hashable, ...]:
    """Find the columns, other than the response, without which some function fails or gives other numbers."""
    responses = [coding.column for coding in trials.codings.values()]
    candidates = [column for column in trials.table.columns if column not in responses]
    read: list[Hashable] = []
    for rival in rivals:
        with_all = _likelihoods(rival, trials)
        for column in candidates:
            if column not in read and not _does_without(rival, trials, column, with_all):
                read.append(column)
    return tuple(read)


def _likelihoods(rival: Rival, trials: OwnTrials) -> Floats:
    likelihood = OwnLikelihood(rival.name, rival.model.likelihood, trials, rival.space)
    return likelihood.by_trial((likelihood.transform.low + likelihood.transform.high) / 2)


def _does_without(rival: Rival, trials: OwnTrials, column: Hashable, with_all: Floats) -> bool:
    try:
        without = _likelihoods(rival, trials._replace(table=trials.table.drop(columns=[column])))
    except OwnModelError:
        return False
    return np.array_equal(without, with_all)


def like_trials(trials: OwnTrials, stimuli: Sequence[Hashable], expected: Floats) -> Iterator[Ints]:
    """Give several ways to number sets of like trials, since there may be too many stimuli to cross them all.

    The first is by the `expected` response. Then each column divides those sets further, and last all do together.
    """
    by_prediction = _crossed([trials.group, _bins(pd.Series(expected))])
    yield by_prediction
    by_column = [_bins(trials.table[column]) for column in stimuli]
    finer = [_crossed([by_prediction, bins]) for bins in by_column] + by_column + [_crossed([trials.group, *by_column])]
    for like in finer:
        if like.size >= _FEWEST_IN_A_SET * (like.max() + 1):
            yield like


def _bins(column: pd.Series) -> Ints:
    """Number a column's labels, or else a few ranges of its numbers. Blanks are a level of their own."""
    if not pd.api.types.is_numeric_dtype(column):
        return pd.factorize(column.astype(str), use_na_sentinel=False)[0]
    values = column.to_numpy(float, na_value=np.nan, copy=True)
    is_known = np.isfinite(values)
    if is_known.any():
        values[is_known] = nearest(values[is_known], levels(values[is_known]))
    return np.unique(values, return_inverse=True)[1]


def _crossed(factors: list[Ints]) -> Ints:
    return np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()
