"""What counts as the stimulus, where all the models are the user's and no `target` says.

It is every column that any of their functions reads on the trial itself. Other columns are left alone, even if they are
read on earlier trials. Some of them, such as a score, follow from the response, and no model could match the data
within their levels.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._models.adequacy import crossed
from cuewise.cues._models.fitting.own_likelihood import OwnLikelihood, OwnModelError
from cuewise.cues._models.fitting.own_trials import OwnTrials
from cuewise.cues._models.predictions import levels, nearest
from cuewise.cues._models.rivals import Rival

_FEWEST_IN_A_SET = 5  # trials on average, for a way of sorting them to be worth trying
_N_PROBES = 12  # trials, on each of which a column is changed
_OFF_CENTRE = 0.618  # of the way between a parameter's bounds. In the middle, a weight is often zero


def columns_read(rivals: Sequence[Rival], trials: OwnTrials) -> tuple[Hashable, ...]:
    """Find the columns, other than the response, whose value on a trial changes some model's likelihood of it."""
    responses = [coding.column for coding in trials.codings.values()]
    candidates = [column for column in trials.table.columns if column not in responses]
    read: list[Hashable] = []
    for rival in rivals:
        as_given = _likelihoods(rival, trials)
        read += [column for column in candidates if column not in read and _reads(rival, trials, column, as_given)]
    return tuple(read)


def _likelihoods(rival: Rival, trials: OwnTrials) -> Floats:
    likelihood = OwnLikelihood(rival.name, rival.model.likelihood, trials, rival.space)
    low, high = likelihood.transform.low, likelihood.transform.high
    return likelihood.by_trial(low + _OFF_CENTRE * (high - low))


def _reads(rival: Rival, trials: OwnTrials, column: Hashable, as_given: Floats) -> bool:
    values = trials.table[column]

    def is_changed_by(order: Ints) -> Bools:
        table = trials.table.copy(deep=False)
        table[column] = values.array.take(order)
        try:
            return ~np.isclose(_likelihoods(rival, trials._replace(table=table)), as_given, rtol=1e-9, atol=0)
        except OwnModelError:
            return np.ones(order.size, bool)

    rng = np.random.default_rng(0)  # so that a fit involves no chance
    filled = np.flatnonzero(values.notna())
    shuffled = np.arange(values.size)
    shuffled[filled] = rng.permutation(filled)
    changed = np.intersect1d(np.flatnonzero(is_changed_by(shuffled)), filled)

    # A swap with a later trial leaves a trial's own past, and the column's mean, as they were.
    labels = values.astype(str).to_numpy()
    for trial in rng.permutation(changed)[:_N_PROBES]:
        partners = filled[(filled > trial) & (labels[filled] != labels[trial])]
        if partners.size:
            swapped = np.arange(values.size)
            swapped[[trial, partners[-1]]] = partners[-1], trial
            if is_changed_by(swapped)[trial]:
                return True
    return False


def like_trials(trials: OwnTrials, stimuli: Sequence[Hashable], expected: Floats) -> Iterator[Ints]:
    """Give several ways to number sets of like trials, since there may be too many stimuli to cross them all.

    The first is by the `expected` response. Then each column divides those sets further, and last all do together.
    """
    by_prediction = crossed([trials.group, _bins(pd.Series(expected))])
    yield by_prediction
    by_column = [_bins(trials.table[column]) for column in stimuli]
    by_prediction_and_column = [crossed([by_prediction, bins]) for bins in by_column]
    by_all_columns = crossed([trials.group, *by_column])
    for like in [*by_prediction_and_column, *by_column, by_all_columns]:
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
