"""Find settings that are too coarse to be read as numbers, such as a row of buttons.

The end buttons take every estimate beyond them, which narrows a noisy cue's scatter more than a good one's. Wide steps
hide part of the scatter too. Either way the efficiency is wrong, so such settings are fitted as ordered responses.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats
from cuewise.cues._experiment.trials import CueTrials

_MOST_VALUES = 30
_MOST_WITHOUT_PILES = 12  # more values than this, whose ends are seldom used, are numbers that were rounded
_FEWEST_AT_A_VALUE = 10  # settings, on average. With fewer, they may differ by chance
_PILED_UP = 0.03  # the share of a condition's settings at the two end values, which numbers on a fine scale stay under
_BEYOND_THE_ENDS = 0.02  # a share of the trials
_WIDE_STEP = 1.0  # in SDs
_OVERLAP = 0.35  # the SD, in spacings of the targets, that an ordered fit needs


def are_buttons(rows: CueTrials, settings: Floats, true_values: Floats, is_used: Bools) -> bool:
    """Say whether `settings` need an ordered fit, and can have one. The arrays have an entry for each row."""
    kept = pd.DataFrame({"observer": rows.observer, "condition": rows.condition, "target": true_values})
    kept = kept.assign(setting=settings)[rows.kept & is_used]
    values, targets = np.unique(kept["setting"]), np.unique(kept["target"])
    if not 2 <= values.size <= min(_MOST_VALUES, len(kept) / _FEWEST_AT_A_VALUE) or targets.size < 2:
        return False
    if not _follow_targets(kept):
        return False

    step = np.median(np.diff(values))
    ends = values[[0, -1]]
    # Where values outnumber the targets, the two at the ends may be only the furthest that anyone went.
    for _, own in kept.groupby("condition"):
        if _pile_up(own, ends) and (values.size <= targets.size or _would_reach_beyond(own, ends, step)):
            return True
    if values.size > _MOST_WITHOUT_PILES:
        return False
    errors = (kept["setting"] - kept["target"]).groupby([kept["condition"], kept["observer"]])
    sds = errors.std().groupby("condition").median()
    return bool(step > _WIDE_STEP * sds.min() and sds.min() > _OVERLAP * np.median(np.diff(targets)))


def _pile_up(trials: pd.DataFrame, ends: Floats) -> bool:
    is_at_an_end = trials["setting"].isin(ends)
    return bool(is_at_an_end.mean() > _PILED_UP and is_at_an_end.sum() >= _FEWEST_AT_A_VALUE)


def _would_reach_beyond(trials: pd.DataFrame, ends: Floats, step: float) -> bool:
    """Say whether a Gaussian with a condition's scatter would often have given a value outside the `ends`."""
    lowest, highest = ends
    line = np.column_stack([np.ones(len(trials)), trials["target"] - trials["target"].mean()])
    means = line @ np.linalg.lstsq(line, trials["setting"])[0]
    sd = max(np.std(trials["setting"] - means), 1e-9 * step)
    beyond = ndtr((lowest - step / 2 - means) / sd) + ndtr((means - highest - step / 2) / sd)
    return bool(beyond.mean() > _BEYOND_THE_ENDS)


def _follow_targets(kept: pd.DataFrame) -> bool:
    """Say whether the targets vary enough to show in the settings. A mere jitter would give no slope."""
    return bool(abs(np.corrcoef(kept["target"].rank(), kept["setting"].rank())[0, 1]) > 0.2)


def refuse_words(responses: pd.Series) -> None:
    if responses.dtype.kind != "O":
        return
    labels = responses.dropna().unique()
    are_words = not any(character.isdigit() for label in labels[: _MOST_VALUES + 1] for character in str(label))
    if are_words and 2 <= len(labels) <= _MOST_VALUES:
        raise OptionError(
            f"Column {responses.name!r} holds {_table.listing(labels, 8)}, and no numbers. If those are buttons, list "
            "them from low to high in ",
            named("ordered"),
            ".",
        )
