"""Exports that were joined end to end, whose headers differ in order, in letter case or in some of their names."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from cuewise.trials._header import Header, filled_width, is_word
from cuewise.trials._sheet import end_to_end, holds_numbers, is_among, is_numbers, name_key, name_keys, tidy

_MOST_PARTS = 1000


def later_headers(header: Header, body: pd.DataFrame) -> dict[int, Header]:
    """Give each header that differs from the one before it, by its position in `body`."""
    keys = name_keys(header.names) - {""}
    n_names = np.zeros(len(body), np.int32)  # of the first header's, on each row
    for _, values in body.items():
        if not is_numbers(values):
            cells = values.array.categories.tolist()
            if like_names := {cell for cell in cells if name_key(cell) in keys}:
                n_names += is_among(values, like_names)

    candidates = np.flatnonzero(n_names >= max(2, len(keys) / 3))
    if candidates.size > max(len(body) / 2, 1) or candidates.size > 100 * _MOST_PARTS:  # so they are trials
        return {}
    found: dict[int, Header] = {}
    current, start = header, 0
    for position, row in zip(candidates.tolist(), body.iloc[candidates].to_numpy(object), strict=True):
        cells = [tidy(cell) for cell in row]
        names = cells[: filled_width(cells)]
        if names != list(current.names) and _is_header(names, keys, body, start, position):
            current, start = Header(header.merit, names, int(body.index[position]), len(names)), position + 1
            found[position] = current
        if len(found) == _MOST_PARTS:
            raise ValueError(
                f"The header changes over {_MOST_PARTS:,} times in one file, which is the limit. Split it."
            )
    return found


def _is_header(cells: list[Any], keys: set[str], body: pd.DataFrame, start: int, position: int) -> bool:
    """Labels such as "left" may be names of columns too. But a header has words where the trials have numbers."""
    names = [cell for cell in cells if cell != ""]
    if not all(map(is_word, names)) or len(name_keys(names)) < len(names):
        return False
    if name_keys(names) == keys:
        return True
    neighbours = [row for row in (start, position + 1) if row != position and row < len(body)]
    return any(holds_numbers(body.iloc[neighbours, column]) for column, cell in enumerate(cells) if cell != "")


def stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join tables of cells by their columns' names. A part has blanks where it lacks a column."""
    if len(parts) == 1:
        return parts[0]
    spellings: dict[tuple[str, int], str] = {}  # by a name's key, and which use of that name it is
    columns_by_part = []
    for part in parts:
        n_uses = Counter[str]()
        columns = {}
        for name, values in part.items():
            n_uses[name_key(name)] += 1
            key = name_key(name), n_uses[name_key(name)]
            spellings.setdefault(key, str(name))
            columns[key] = values
        columns_by_part.append(columns)

    blanks = [pd.Series(np.nan, index=part.index) for part in parts]
    joined = {
        place: end_to_end([columns.get(key, blank) for columns, blank in zip(columns_by_part, blanks, strict=True)])
        for place, key in enumerate(spellings)
    }
    row_numbers = np.concatenate([part.index for part in parts])
    return pd.DataFrame(joined, index=row_numbers).set_axis(list(spellings.values()), axis=1)
