"""A table of trials for the user's own models alone, which read their stimuli for themselves."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints
from cuewise._table import TrialTable
from cuewise.cues._models.fitting.own_trials import Coding, OwnTrials
from cuewise.cues._models.observer_data import ObserverData

_MOST_VALUES, _FEWEST_AT_A_VALUE = 30, 5  # for numbers to be taken for discrete responses


def plain_trials(
    rows: TrialTable, response: Hashable, *, task: Any, positive: Any, missed: Any, ordered: Any
) -> tuple[Floats, Coding]:
    """Give each row's response as a number, and how those are coded. Rows without one are excluded."""
    if isinstance(response, Mapping):
        raise OptionError("Without ", named("target"), ", the ", named("response"), " is one column.")
    written = _table.column(rows.table, response)
    if positive is not None:
        answers = rows.read_choices(response, positive=positive, missed=missed)
        coding = Coding.of(written[rows.kept], answers.successes[rows.kept], np.arange(2.0), answers.answers[::-1])
        return answers.successes, coding

    is_missed = _table.has_code(written, missed)
    if pd.to_numeric(written[~is_missed].dropna(), errors="coerce").notna().mean() > 0.5:
        responses = rows.read_numbers(response, missed)
        values = np.unique(responses[rows.kept])
        are_few = values.size <= max(2, min(_MOST_VALUES, rows.kept.sum() / _FEWEST_AT_A_VALUE))
        if not (are_few and task != "settings" if ordered is None else ordered is not False):
            return responses, Coding(response, np.empty(0), [])
    else:
        listed = _table.as_list(ordered) if pd.api.types.is_list_like(ordered) else None
        _, labels = _table.labels(rows.table[~is_missed], response)
        ranks = rows.read_ordered(response, ordered=listed or sorted(labels, key=str), missed=missed)
        responses = ranks.of_row.astype(float)
        values = np.unique(responses[rows.kept])
    return responses, Coding.of(written[rows.kept], responses[rows.kept], values, values.tolist())


def by_observer(rows: TrialTable, responses: Floats, coding: Coding, group: Ints) -> list[ObserverData | None]:
    found: list[ObserverData | None] = []
    for own in rows.rows_by_observer(rows.kept):
        trials = OwnTrials(rows.table.iloc[own], group[own], responses[own], np.zeros(own.size, int), {0: coding})
        found.append(ObserverData(None, trials) if own.size else None)
    return found
