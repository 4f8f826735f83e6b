"""Signs that a table is not what it seems: wild values, coarse steps, and observers who were pooled."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cuewise._core.errors import Option, warn
from cuewise._core.typing import Bools, Floats
from cuewise._table.columns import as_list
from cuewise._table.rounding import merge_near_equal, span_of

DOUBTFUL_IN_MEDIANS = 6.7  # of the deviations' sizes, which for Gaussian values is 4.5 SDs
IDENTIFIER = re.compile(
    r"(?i)(observer|subject|subj|sub|participant|initials|name|id)[ _.]?(id|code|name|nr|no|number)?"
)
_OBSERVER = re.compile(
    r"(?i)(observer|obs|subject|subj|sub|sbj|participant|ppt?|pid|listener|initials|worker|prolific|animal|monkey|rat|mouse)"
    r"[ _.]?(p?id|code|name|nr|no|num|number|public id|private id)?|id"
)


@lru_cache(maxsize=4096)
def wild_limit(df: int) -> float:
    """Give the SDs that one Gaussian value in a million passes, when the SD has `df`, but from 6 to 30.

    Six is passed by about one t(5) value in a thousand, and thirty by no value that belongs to the sample.
    """
    return float(np.clip(stdtrit(max(df, 1), 1 - 5e-7), 6, 30))


def wild(values: Floats, allowance: Floats | float = 0.0) -> Bools:
    """Find values so far out that they would inflate the SD in which trimming is measured.

    The median and MAD, which such values cannot move, pick out the doubtful. The SD of the rest, which is less noisy,
    then judges them. Each value may stray by its `allowance` besides.
    """
    middle = values.size // 2
    if values.size < 5:
        return np.zeros(values.size, bool)
    sizes = np.abs(values - np.partition(values, middle)[middle])
    typical = np.partition(sizes, middle)[middle]
    if not typical and sizes.any():  # most values are tied, and the nearest other shows their step
        typical = sizes[sizes > 0].min()
    is_doubtful = sizes > DOUBTFUL_IN_MEDIANS * typical
    if not is_doubtful.any():
        return is_doubtful
    rest = values[~is_doubtful]
    return is_doubtful & (sizes - allowance > wild_limit(rest.size - 1) * rest.std(ddof=1))


def step_of(values: Floats) -> float:
    """Give the step of the grid that nearly all values lie on, or 0 if there is none."""
    distinct, counts = np.unique(merge_near_equal(values, span_of(values)), return_counts=True)
    if not 1 < distinct.size <= 0.9 * values.size:
        return 0.0
    gaps = np.sort(np.diff(distinct))
    for step in (gaps[gaps.size // 4], gaps[0]):  # a typo off the grid would spoil the smallest gap
        places = (distinct - distinct[counts.argmax()]) / step
        if counts[np.abs(places - np.round(places)) < 0.05].sum() >= 0.95 * values.size:
            return float(step)
    return 0.0


def warn_if_pooled(table: pd.DataFrame, used: Iterable[Any]) -> None:
    """Look among the columns that the analysis does not use for one that tells observers apart."""
    taken = [name for names in used for name in as_list(names)]
    for name, values in table.items():
        is_file = name in ("file", "source_file") and name == table.columns[-1]
        is_suspect = (is_file or _OBSERVER.fullmatch(str(name).strip())) and name not in taken
        if is_suspect and 1 < (count := values.astype(str)[values.notna()].nunique()) <= len(table) / 5:
            found = f"{count} files were pooled" if is_file else f"The {count} values of column {name!r} were pooled"
            warn(f"{found} as one observer. If each is an observer, pass ", Option("observer", str(name)), ".")
            return
