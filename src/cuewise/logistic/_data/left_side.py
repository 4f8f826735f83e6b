"""What the left side of a formula reads from X: a column of labels, or counts."""

from typing import Any

import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise.logistic._data import formula
from cuewise.logistic._data.grammar import Counts


def responses_in(
    table: pd.DataFrame, response: str | None, counts: Counts | None, y: Any, n_trials: Any
) -> tuple[Any, Any]:
    """Give `y` and `n_trials`, with whichever was not given taken from the table, if the formula names it."""
    if counts is None:
        return _table.column(table, response) if y is None and response is not None else y, n_trials
    if y is None and n_trials is not None:
        raise OptionError("The formula has the counts already, so leave out ", named("n_trials"), ".")
    if y is None:
        y = numbers_in(counts.successes, table)
    return y, numbers_in(counts.trials, table) if n_trials is None else n_trials


def columns_of(expression: str, table: pd.DataFrame) -> list[Any]:
    return [] if expression.isdigit() else formula.columns_read(formula.learn_number(expression, table))


def numbers_in(expression: str, table: pd.DataFrame) -> Floats | int:
    if expression.isdigit():
        return int(expression)
    return formula.apply(formula.learn_number(expression, table), table)[:, 0]
