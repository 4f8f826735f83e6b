"""The error of the settings block by block, and leaving out the blocks that were practice."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.circles import wrap
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Bools, Floats
from cuewise._table import Columns
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._settings.bias import circular_mean


def learning_curve(
    trials: CueTrials,
    settings: Floats,
    block: Columns | None,
    practice_blocks: int | Mapping[Any, int],
    period: float | None,
    *,
    target_known: bool,
    max_conflict: float | None,
) -> list[Row]:
    """Exclude each observer's practice blocks from `trials`, and give the rows of the table of blocks.

    `settings` is [row, axis]. Every block, practice or not, gets the sum of the squared errors on those of its trials
    that could measure an SD.
    """
    n_practice = _practice_counts(practice_blocks, trials.observers)
    if block is None:
        if any(n_practice):
            raise OptionError(
                named("practice_blocks"), " needs to know the blocks. Name their column with ", Option("block"), "."
            )
        return []
    codes, labels = _table.labels(trials.table, block)
    trials.exclude(codes < 0, "blank block")

    # Blocks are counted on every row, so that one with no valid setting still counts as practice.
    is_labelled = (codes >= 0) & (trials.observer >= 0)
    rows = pd.DataFrame({"observer": trials.observer, "code": codes})[is_labelled]
    rows["order"] = _block_order(rows, labels, _table.is_ordered(trials.table, block))
    block_number = rows.groupby("observer")["order"].rank(method="dense")
    rows["practice"] = block_number <= np.array(n_practice)[rows["observer"]]
    is_practice = rows["practice"].reindex(range(codes.size), fill_value=False).to_numpy(bool)

    trials.size_conflicts(max_conflict)
    is_scored = trials.kept & trials.measures_sigma
    if target_known:
        target = trials.place
    else:
        target = _mean_settings(trials, settings, is_scored, is_practice, period)
    squared_error = np.sum(wrap(settings - target, period) ** 2, axis=1)
    rows["error"] = pd.Series(squared_error)[is_scored]
    trials.exclude(is_practice, "practice block")

    totals = rows.dropna().groupby(["observer", "order", "code", "practice"])["error"].agg(["size", "sum"])
    return [
        {
            "observer": trials.observers[observer],
            "block": labels[code],
            "n": n,
            "setting_error": summed_error,
            "practice": practice,
        }
        for (observer, _, code, practice), n, summed_error in totals.itertuples()
    ]


def _block_order(rows: pd.DataFrame, labels: list[Any], is_ordered: bool) -> Any:
    """Give each row a number by which its block sorts among its observer's.

    A column with an order of its own keeps it, and so do numbers. Other labels are taken as they first appear.
    """
    if is_ordered:
        return rows["code"]
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)
    if np.isnan(numbers).any():
        return rows.assign(row=rows.index).groupby(["observer", "code"])["row"].transform("min")
    return numbers[rows["code"]]


def _mean_settings(
    trials: CueTrials, settings: Floats, is_scored: Bools, is_practice: Bools, period: float | None
) -> Floats:
    """Give a substitute for an unknown target, [row, axis], which is each observer's mean setting after practice.

    An observer who has nothing but practice gets the mean of that.
    """
    target = trials.place.copy()
    scored_settings = pd.DataFrame(settings)[is_scored]
    for _, own in scored_settings.groupby(trials.observer[is_scored]):
        is_averaged = ~is_practice[own.index]
        if not is_averaged.any():
            is_averaged[:] = True
        averaged = own.to_numpy()[is_averaged]
        if period is None:
            target[own.index] = averaged.mean(axis=0)
        else:
            target[own.index] = circular_mean(averaged, period)
    return target


def _practice_counts(practice_blocks: int | Mapping[Any, int], observers: list[Hashable]) -> list[int]:
    """Give each observer's number of practice blocks."""
    if isinstance(practice_blocks, Mapping):
        counts = practice_blocks
    else:
        counts = dict.fromkeys(observers, practice_blocks)
    unknown = [name for name in counts if name not in observers]
    if unknown:
        raise OptionError(
            named("practice_blocks"),
            f" names {_table.listing(unknown)}, but the observers are {_table.listing(observers)}.",
        )
    return [checks.whole("practice_blocks", counts.get(name, 0), low=0) for name in observers]
