"""One observer's rows of the user's table, for a model that the user wrote."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cuewise._core.typing import Bools, Floats, Ints


class Coding(NamedTuple):
    """How one task's responses stand in the user's table. Continuous ones have no `values` or `codes`."""

    column: Hashable
    values: Floats  # each possible response as a number, in rising order. The positive answer is 1
    codes: list[Any]  # the same, as the user wrote them

    @classmethod
    def of(cls, written: pd.Series, responses: Floats, values: Floats, unseen: list[Any]) -> Self:
        """Take each value's code from the first row that has it, or else from `unseen`."""
        codes = []
        for value, otherwise in zip(values, unseen, strict=True):
            rows = np.flatnonzero(responses == value)
            codes.append(written.iloc[rows[0]] if rows.size else otherwise)
        return cls(written.name, values, codes)


class OwnTrials(NamedTuple):
    table: pd.DataFrame
    group: Ints  # of trials that share their levels of the columns that parameters differ by
    responses: Floats
    task: Ints  # each trial's key in `codings`
    codings: dict[int, Coding]

    @property
    def is_discrete(self) -> Bools:
        return np.isin(self.task, [task for task, coding in self.codings.items() if coding.codes])

    def by_task(self) -> list[tuple[Coding, Ints]]:
        return [(self.codings[task], np.flatnonzero(self.task == task)) for task in np.unique(self.task).tolist()]

    def with_responses(self, responses: Floats) -> Self:
        """Give the same trials with other responses, in the user's own codes."""
        table = self.table.copy(deep=False)
        for coding, rows in self.by_task():
            original = self.table[coding.column]
            if not coding.codes and rows.size == responses.size:
                table[coding.column] = responses
                continue
            written = table[coding.column].to_numpy(object, copy=True)
            codes = np.array([*coding.codes, None], object)
            written[rows] = codes[coding.values.searchsorted(responses[rows])] if coding.codes else responses[rows]
            is_categorical = isinstance(original.dtype, pd.CategoricalDtype)
            column = pd.Series(written, table.index, original.dtype if is_categorical else object)
            table[coding.column] = column.infer_objects()
        return self._replace(table=table, responses=responses)

    def read(self, written: np.ndarray) -> Floats:
        """Turn a response for each trial, in the user's codes, into numbers. One that is not known gives NaN."""
        responses = np.empty(written.size)
        for coding, rows in self.by_task():
            own = pd.Series(written[rows], dtype=object)
            if coding.codes:
                value_of = dict(zip(coding.codes, coding.values, strict=True))
                responses[rows] = [value_of.get(code, np.nan) for code in own]
            else:
                responses[rows] = pd.to_numeric(own, errors="coerce")
        return responses
