"""The two answers in a column of choices, as keyboards and experiment software record them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, OptionError, named
from cuewise._core.typing import Bools, Ints
from cuewise._table.columns import column
from cuewise._table.labelling import labels
from cuewise._table.numerals import SPACE_BAR

EITHER = object()  # as `positive`: it does not matter which response counts as 1


def read_answers(table: pd.DataFrame, name: Hashable, is_counted: Bools) -> tuple[Ints, list[Any]]:
    """Give each row's code, or −1 for a blank, and the answers in which the codes are places.

    Only the rows that are counted decide how a space or a capital is read.
    """
    codes, answers = labels(table, name, quiet=True)
    if _are_numbers(answers):
        return codes, answers
    n_given = np.bincount(codes[is_counted] + 1, minlength=len(answers) + 1)[1:]

    # Caps Lock turns "f" into "F". They are meant to differ only if the column holds nothing else, not even a blank.
    if np.count_nonzero(n_given) > 2 or np.any(codes[is_counted] < 0):
        commonest: dict[Any, int] = {}
        for code in sorted(range(len(answers)), key=lambda code: (-n_given[code], str(answers[code]))):
            commonest.setdefault(_caseless(answers[code]), code)
        new_codes = [commonest[_caseless(answer)] for answer in answers]
        codes = np.array([*new_codes, -1])[codes]
        n_given = np.bincount(new_codes, n_given)

    # A space is a blank, such as a key that ended the instructions, unless it is one of the two commonest answers.
    is_space = column(table, name).isin([SPACE_BAR]).to_numpy(bool)
    n_spaces = np.sum(is_space & is_counted)
    if n_spaces and np.sum(n_given >= n_spaces) < 2:
        return np.where(is_space, len(answers), codes), [*answers, SPACE_BAR]
    return codes, answers


def positive_among(answers: list[Any], positive: Any, found: str) -> Any:
    """Give the answer that counts as 1. `found` opens any message."""
    if positive is EITHER:
        return next(iter(answers), None)
    if positive is None:
        if not _are_numbers(answers):
            raise OptionError(
                f"{found}. Say with ", Option("positive"), " which one grows more likely as the stimulus rises."
            )
        return max(answers, default=None)
    if positive in answers:
        return positive
    for answer in answers:
        if _caseless(answer) == _caseless(positive):
            return answer
    raise OptionError(f"{found}, and not ", named("positive"), f"={positive!r}.")


def _are_numbers(answers: list[Any]) -> bool:
    return all(isinstance(answer, int | float) for answer in answers)


def _caseless(answer: Any) -> Any:
    return answer.casefold() if isinstance(answer, str) else answer
