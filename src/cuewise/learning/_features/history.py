"""Features that say what happened on the previous trial."""

from collections.abc import Sequence

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.learning._features.trials import FeatureTrials

_KINDS = ("choice", "stimulus", "reward")


def checked_history(history: Sequence[str], *, has_category: bool) -> list[str]:
    kinds = list(dict.fromkeys(checks.one_of("history", kind, _KINDS) for kind in _table.as_list(history)))
    if "reward" in kinds and not has_category:
        raise OptionError("The previous reward needs the column of correct responses, in ", named("category"), ".")
    return kinds


def history_terms(history: list[str], features: list[str]) -> list[str]:
    return [f"previous {name}" for kind in history for name in (features if kind == "stimulus" else [kind])]


def previous(kind: str, trials: FeatureTrials, rows: Ints, is_new_session: Bools) -> Floats:
    """Give one kind of history as [trial, term], for one observer's rows in the order of time.

    Where there is nothing to remember, a choice or reward is 0, and a stimulus is the usual one.
    """
    sign = trials.signs(rows)
    usual: Floats | float = 0
    if kind == "stimulus":
        shown = np.nan_to_num(trials.features[rows])
        is_unknown = np.isnan(trials.features[rows]) & (sign == 0)[:, None]
        usual = shown.sum(axis=0) / np.maximum(np.sum(~is_unknown, axis=0), 1)
        values = np.where(is_unknown, usual, shown)
    elif kind == "choice":
        values = sign[:, None]
    else:
        # A choice that is rewarded, or the other after one that is not, is the correct response.
        correct_sign = 2 * np.asarray(trials.category)[rows] - 1
        values = (np.abs(sign) * correct_sign)[:, None]
    past = np.roll(values, 1, axis=0)
    past[:1] = usual
    past[is_new_session] = usual
    return past
