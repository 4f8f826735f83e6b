"""The setting error block by block, and leaving out practice."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Floats
from cuewise._table import Columns, labels
from cuewise.cues._experiment.trials import CueTrials, wrap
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
) -> list[dict[str, Any]]:
    """Exclude each observer's practice blocks from `trials`, and sum the squared errors in every block."""
    n_practice = _practice_counts(practice_blocks, trials.observers)
    if block is None:
        if any(n_practice):
            raise OptionError(
                named("practice_blocks"), " needs to know the blocks. Name their column with ", Option("block"), "."
            )
        return []
    code, names = labels(trials.table, block)
    trials.exclude(code < 0, "blank block")
    # Blocks are counted on every row, so that one with no valid setting still counts as practice.
    rows = pd.DataFrame({"observer": trials.observer, "code": code})[(code >= 0) & (trials.observer >= 0)]
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float)
    if _table.is_ordered(trials.table, block):
        rows["order"] = rows["code"]
    elif np.isnan(numbers).any():
        rows["order"] = rows.assign(row=rows.index).groupby(["observer", "code"])["row"].transform("min")
    else:
        rows["order"] = numbers[rows["code"]]
    rank = rows.groupby("observer")["order"].rank(method="dense")
    rows["practice"] = rank <= np.array(n_practice)[rows["observer"]]
    practice = rows["practice"].reindex(range(code.size), fill_value=False).to_numpy(bool)

    trials.size_conflicts(max_conflict)
    scored = trials.kept & trials.measures_sigma
    target = trials.place.copy()
    if not target_known:  # the observer's mean setting after practice stands in for it
        for _, own in pd.DataFrame(settings)[scored].groupby(trials.observer[scored]):
            settled = own.to_numpy()[~practice[own.index] | practice[own.index].all()]
            target[own.index] = settled.mean(axis=0) if period is None else circular_mean(settled, period)
    rows["error"] = pd.Series(np.sum(wrap(settings - target, period) ** 2, axis=1))[scored]
    trials.exclude(practice, "practice block")
    totals = rows.dropna().groupby(["observer", "order", "code", "practice"])["error"].agg(["size", "sum"])
    return [
        {"observer": trials.observers[who], "block": names[which], "n": n, "setting_error": error, "practice": early}
        for (who, _, which, early), n, error in totals.itertuples()
    ]


def _practice_counts(practice_blocks: int | Mapping[Any, int], observers: list[Hashable]) -> list[int]:
    counts = practice_blocks if isinstance(practice_blocks, Mapping) else dict.fromkeys(observers, practice_blocks)
    if unknown := [name for name in counts if name not in observers]:
        raise OptionError(
            named("practice_blocks"),
            f" names {_table.listing(unknown)}, but the observers are {_table.listing(observers)}.",
        )
    return [checks.whole("practice_blocks", counts.get(name, 0), low=0) for name in observers]
