"""Find a column of labels that the responses clearly depend on, though the call gave it no role."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from cuewise._core.typing import Floats, Ints
from cuewise._table.blocks import NAME_OF_BLOCKS
from cuewise._table.columns import as_list

_MOST_LEVELS = 50
_FEWEST_TRIALS = 3  # at a level in a cell, on average
_BY_CHANCE = 1e-7


def unused_factors(table: pd.DataFrame, used: Iterable[Any]) -> Iterator[tuple[Hashable, Ints]]:
    """Give the name and the codes of each column of a few values, but for blocks and those that are `used`.

    Each entry of `used` is a column's name, or a list of names.
    """
    used_names = [name for names in used for name in as_list(names)]
    for name, values in table.items():
        if name in used_names or NAME_OF_BLOCKS.fullmatch(str(name).strip()):
            continue
        # Text, since a cell from a file can hold a list, which has no hash.
        codes, levels = pd.factorize(values.astype(str) if values.dtype == object else values, use_na_sentinel=False)
        if 1 < len(levels) <= _MOST_LEVELS:
            yield name, codes


def share_explained(responses: Floats, cell: Ints, level: Ints) -> float:
    """Give the share of the variance within cells that the levels explain, or 0 if it could be chance."""
    cell, _ = pd.factorize(cell)
    part, _ = pd.factorize(cell * (level.max(initial=0) + 1) + level)
    n_cells, n_parts = cell.max(initial=-1) + 1, part.max(initial=-1) + 1
    if not n_cells < n_parts <= responses.size / _FEWEST_TRIALS:
        return 0.0
    within_cells, within_parts = _sum_of_squares(responses, cell), _sum_of_squares(responses, part)
    if within_parts <= 1e-12 * within_cells:  # the column is the response under another name
        return 0.0
    df_effect, df_error = n_parts - n_cells, responses.size - n_parts
    f_statistic = (within_cells - within_parts) / df_effect / (within_parts / df_error)
    if fdtrc(df_effect, df_error, f_statistic) > _BY_CHANCE:
        return 0.0
    return float(1 - (within_parts / df_error) / (within_cells / (responses.size - n_cells)))


def _sum_of_squares(values: Floats, group: Ints) -> float:
    means = np.bincount(group, values) / np.bincount(group)
    return float(np.sum((values - means[group]) ** 2))
