"""Find a signal that the user forgot to name. It would count as external noise, and make the internal noise too low."""

import re
from typing import Any

import pandas as pd

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns, TrialTable
from cuewise._table.unused_factors import share_explained, unused_factors

_NAME_OF_SIGNAL = re.compile(
    r"(?i)signal|target|class|category|side|direction|present|truth|corr\w*[ _.]?(ans|resp|key)"
)
_LEAST_EXPLAINED = 0.02  # of the responses' variance. It would lower the internal noise by about 3%
_MOST_UNLIKE = 0.05  # the share of pairs whose passes may differ in a column that describes the stimulus


def refuse_unused_signal(
    rows: TrialTable, responses: Floats, shown: Ints, signal: Columns | None, used: list[Any]
) -> None:
    """Refuse a column that describes the stimuli, and that the responses follow within each level of the signal.

    Beside a `signal`, such a column may well be the noise itself, so only one that is named as a signal counts.
    """
    cell = (rows.observer * len(rows.conditions) + rows.condition)[rows.kept]
    could_be_noise = [] if signal is None else [name for name in rows.table if not _NAME_OF_SIGNAL.search(str(name))]
    for name, codes in unused_factors(rows.table, [*used, could_be_noise]):
        level = codes[rows.kept]
        if share_explained(responses[rows.kept], cell, level) <= _LEAST_EXPLAINED:
            continue
        if (pd.Series(level).groupby([cell, shown[rows.kept]]).nunique() > 1).mean() < _MOST_UNLIKE:
            insisting = ("pass ", Option("signal", False)) if signal is None else ("drop the column",)
            raise OptionError(
                f"The responses follow column {name!r}, whose effect would count as external noise. If it is the true "
                "class or the signal's level, name it in ",
                Option("signal"),
                ". If it is part of the noise, ",
                *insisting,
                ".",
            )
