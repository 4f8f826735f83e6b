"""The loop over a study's observers and conditions, which curves and ratings share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, labelled
from cuewise._analysis.tables import Row
from cuewise._core import seeding
from cuewise._core.errors import UnusableError
from cuewise._core.progress import Verbose
from cuewise._core.typing import Ints, RandomState
from cuewise._table import Columns, TrialTable
from cuewise.psychometric._ordered.estimates import not_fitted
from cuewise.psychometric._ordered.series import Series, fit_series

_FEWEST_IN_A_BLOCK = 15


class Fitting(NamedTuple):
    """These are the analyses' own options."""

    lapse: str | float
    overdispersion: bool | str
    block: Columns | None
    confidence: float
    random_state: RandomState
    verbose: Verbose


def fit_study(
    rows: TrialTable,
    series_of: Callable[[Row, Ints], Series],
    findings_of: Callable[[Series, np.random.Generator], ObserverFit],
    options: Fitting,
) -> tuple[list[ObserverFit], Columns | None]:
    """Give the findings in each observer's conditions, and the columns of any blocks that were allowed for.

    `series_of` takes labels and their rows, and raises `UnusableError` if those hold nothing to fit.
    """
    found: list[Series | ObserverFit] = []
    by_observer = []
    for observer, cells in zip(rows.observers, rows.cells(), strict=True):
        first = len(found)
        for place, cell in cells.items():
            labels = {"observer": observer, "condition": rows.conditions[place]}
            try:
                found.append(series_of(labels, cell))
            except UnusableError as problem:
                found.append(labelled(not_fitted(rows.counts[cell].sum(), str(problem)), labels))
        by_observer.append([one for one in found[first:] if isinstance(one, Series)])

    partitions = rows.partitions(options.block, _FEWEST_IN_A_BLOCK) if options.overdispersion else []
    block = fit_series(by_observer, options.lapse, partitions, options.confidence, options.verbose)
    seeds = _table.seeds_for([tuple(one.labels.values()) for one in found], seeding.seed_sequence(options.random_state))
    fits = [
        labelled(findings_of(one, seeding.generator(seed)), one.labels) if isinstance(one, Series) else one
        for one, seed in zip(found, seeds, strict=True)
    ]
    return fits, block
