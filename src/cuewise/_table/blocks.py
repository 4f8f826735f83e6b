"""Finding the columns that mark blocks or sessions, by their names, or else those that number the trials."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.typing import Ints
from cuewise._table.columns import Columns, as_list, column
from cuewise._table.labelling import fixed_order, labels

NAME_OF_BLOCKS = re.compile(
    r"(?i)((test|exp|recording|training)[ _.]?)?"
    r"(block|blk|session|sess|ses|run|day|date|visit|sitting|scan|pass|half)s?"
    r"[ _.]?(id|n|nr|no|num|number|index|idx|count|counter|date|name|label|thisn)?"
    r"|expstart|\w*(block|session|run)\w*\.this(n|repn|trialn)"  # as PsychoPy names them
)
NAME_OF_TRIAL_NUMBERS = re.compile(r"(?i)trial[ _.]?(n|nr|no|num|number|index|idx|count|counter)?|\w*trial\w*\.thisn")


def stretches_of_time(table: pd.DataFrame, cell: Ints, n_stretches: int) -> list[tuple[str, Ints]]:
    """Cut each cell's trials into equal stretches of time, or give nothing if no column numbers the trials."""
    for name in sorted(table.columns.drop_duplicates(keep=False), key=str):
        if NAME_OF_TRIAL_NUMBERS.fullmatch(str(name).strip()) and pd.api.types.is_any_real_numeric_dtype(table[name]):
            numbers = pd.Series(table[name].to_numpy(float, na_value=np.inf))
            share_so_far = numbers.groupby(cell).rank(pct=True).to_numpy()
            return [("stretch of the trials", np.ceil(n_stretches * share_so_far).astype(np.intp) - 1)]
    return []


def candidate_blocks(table: pd.DataFrame, block: Columns | None = None) -> Iterator[tuple[Any, Ints]]:
    """Give each way to divide the rows into blocks: its column or columns, and each row's block.

    The columns are those in `block`, and those that are named as blocks are. They come first all together, which is
    finest, and then each alone. The blocks' numbers do not depend on the rows' order, and blanks are one more.
    """
    names: list[Hashable] = [] if block is None else as_list(block)
    unique_columns = table.columns.drop_duplicates(keep=False)
    names += [name for name in unique_columns if NAME_OF_BLOCKS.fullmatch(str(name).strip()) and name not in names]
    names.sort(key=str)  # so that the order of the columns changes nothing
    for columns in [names, *names] if len(names) > 1 else names:
        yield columns, _numbered(table, columns)


def _numbered(table: pd.DataFrame, columns: Any) -> Ints:
    first, *others = (column(table, name) for name in as_list(columns))
    if not others and isinstance(first.dtype, np.dtype) and first.dtype.kind in "iu":
        # There may be very many blocks, and whole numbers have no spellings to compare.
        return np.unique(first.to_numpy(), return_inverse=True)[1]
    codes, found = labels(table, columns, quiet=True)
    return np.append(np.argsort(fixed_order(found)), len(found)).astype(np.intp)[codes]
