"""Find signs that a table is not what it seems: wild values, coarse steps, and observers who were pooled.

A wild value, such as 750 typed for 75, is so far out that it cannot belong to the sample.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cuewise._core.errors import Message, Option, OptionError
from cuewise._core.typing import Bools, Floats
from cuewise._table.blocks import NAME_OF_BLOCKS
from cuewise._table.columns import as_list
from cuewise._table.labelling import labels
from cuewise._table.rounding import merge_near_equal, span_of

DOUBTFUL_IN_MEDIANS = 6.7  # median absolute deviations (MADs), which for Gaussian values is 4.5 SDs
_FEWEST_TO_JUDGE = 5  # values, for any to be called wild
_FEWEST_TRIALS_PER_OBSERVER = 5  # on average, for a column to look like one of observers

_PARTS_OF_FILES = ("sheet", "result_index")  # columns with which `read_trials` tells a file's parts apart

# Names of columns whose values are labels, even if they look like numbers or blanks
IDENTIFIER = re.compile(
    r"(?i)(observer|subject|subj|sub|participant|initials|name|id)[ _.]?(id|code|name|nr|no|number)?"
)
# Names of columns that are likely to tell observers apart
NAME_OF_OBSERVERS = re.compile(
    r"(?i)(observer|obs|subject|subj|sub|sbj|participant|ppt?|pid|sid|listener|initials|worker|prolific|patient|child"
    r"|infant|user|person|rater|respondent|volunteer|proband|vpn?|animal|monkey|rat|mouse|ferret|pigeon|bird)"
    r"[ _.]?(p?id|code|name|nr|no|num|number|public id|private id)?|id"
)
_LABEL_OF_OBSERVER = re.compile(r"(?i)(s|p|pp|vp|obs|sub|subj|subject|observer|participant)[ _-]?\d+(\.\w+)?")
_NAME_OF_STIMULI = re.compile(r"(?i)stim|item|image|sound|speaker|pos|loc|target|cond")
_NAME_OF_NAMES = re.compile(r"(?i)((first|last|sur|nick)[ _.]?)?name|who")
_FEWEST_LABELS = 3  # of that form. S1 and S2 are as likely to be stimuli


@lru_cache(maxsize=4096)
def wild_limit(df: int) -> float:
    """Give the distance beyond which a value is wild, in SDs that were estimated with `df` degrees of freedom.

    It is the distance that one Gaussian value in a million passes, but is kept from 6 to 30. Six is passed by about one
    t(5) value in a thousand, and thirty by no value that belongs to the sample.
    """
    t_quantile = stdtrit(max(df, 1), 1 - 5e-7)
    return float(np.clip(t_quantile, 6, 30))


def wild(values: Floats, allowance: Floats | float = 0.0) -> Bools:
    """Say which values are so far out that they would inflate the SD in which trimming is measured.

    The median and MAD, which such values cannot move, pick out the doubtful ones. The SD of the rest, which is less
    noisy, then judges them. Each value may stray by its `allowance` besides.
    """
    if values.size < _FEWEST_TO_JUDGE:
        return np.zeros(values.size, bool)
    distances = np.abs(values - _upper_median(values))
    mad = _upper_median(distances)
    if mad == 0 and distances.any():  # most values are tied, and the nearest other shows their step
        mad = distances[distances > 0].min()
    is_doubtful = distances > DOUBTFUL_IN_MEDIANS * mad
    if not is_doubtful.any():
        return is_doubtful

    rest = values[~is_doubtful]
    limit = wild_limit(rest.size - 1) * rest.std(ddof=1)
    return is_doubtful & (distances - allowance > limit)


def _upper_median(values: Floats) -> float:
    """Give the middle value, or the greater of the middle two."""
    middle = values.size // 2
    return np.partition(values, middle)[middle]


def step_of(values: Floats) -> float:
    """Give the step of the grid that nearly all values lie on, or 0 if there is none."""
    distinct, counts = np.unique(merge_near_equal(values, span_of(values)), return_counts=True)
    has_few_ties = distinct.size > 0.9 * values.size
    if distinct.size < 2 or has_few_ties:
        return 0.0

    commonest = distinct[counts.argmax()]
    gaps = np.sort(np.diff(distinct))
    # A typo off the grid would spoil the smallest gap, so the gap at the lower quartile is tried first.
    for step in (gaps[gaps.size // 4], gaps[0]):
        in_steps = (distinct - commonest) / step
        is_on_grid = np.abs(in_steps - np.round(in_steps)) < 0.05
        if counts[is_on_grid].sum() >= 0.95 * values.size:
            return float(step)
    return 0.0


def refuse_pooling(table: pd.DataFrame, used: Iterable[Any]) -> None:
    """Refuse a table in which a column seems to tell observers apart, among those that the analysis does not use.

    Observers differ in their biases, so as one they would seem noisier than any of them is. Each entry of `used` is a
    column's name, or a list of names.
    """
    used_names = [name for names in used for name in as_list(names)]
    suspects = [(name, values) for name, values in table.items() if NAME_OF_OBSERVERS.fullmatch(str(name).strip())]
    # Files, which `read_trials` names in the last column, may be observers unless a column says whose they are.
    is_by_file = not suspects and table.columns[-1] in ("file", "source_file")
    if is_by_file:
        parts = [name for name in _PARTS_OF_FILES if name in table]
        suspects = [(table.columns[-1], table.iloc[:, -1]), *((name, table[name]) for name in parts)]
    suspects = suspects or [(name, values) for name, values in table.items() if _labels_observers(name, values)]
    suspects = suspects or [(name, values) for name, values in table.items() if _names_people(name, values)]

    for name, values in suspects:
        if name in used_names:
            continue
        _, found = labels(values.astype(str)[values.notna()].to_frame(0), 0, quiet=True)
        if 1 < len(found) <= len(table) / _FEWEST_TRIALS_PER_OBSERVER:
            is_files = is_by_file and name not in _PARTS_OF_FILES
            or_folders = Message(", or if each folder is, ", Option("observer", "folder"))
            what = f"The trials are from {len(found)} files" if is_files else f"Column {name!r} has {len(found)} values"
            raise OptionError(
                f"{what}, and no observer was named. If each is an observer, pass ",
                Option("observer", str(name)),
                or_folders if is_files and "folder" in table else "",
                ". To take all the trials as one observer's, pass ",
                Option("observer", False),
                ".",
            )


def _labels_observers(name: Any, values: pd.Series) -> bool:
    """Say whether a column's values are all like "S01" or "sub-3", whatever its name."""
    if values.empty or NAME_OF_BLOCKS.fullmatch(str(name).strip()) or _NAME_OF_STIMULI.search(str(name)):
        return False
    if not _LABEL_OF_OBSERVER.fullmatch(str(values.iloc[0]).strip()):  # which spares a look at every other column
        return False
    distinct = values.dropna().astype(str).unique()
    return len(distinct) >= _FEWEST_LABELS and all(_LABEL_OF_OBSERVER.fullmatch(label.strip()) for label in distinct)


def _names_people(name: Any, values: pd.Series) -> bool:
    """Say whether a column that is called just "name" changes as seldom as the observer does, unlike a stimulus."""
    if not _NAME_OF_NAMES.fullmatch(str(name).strip()):
        return False
    names = values.dropna().astype(str).to_numpy()
    return bool(np.sum(names[1:] != names[:-1]) < len(names) / 10)
