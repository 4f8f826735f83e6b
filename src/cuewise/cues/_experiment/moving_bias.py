"""Find whether an observer's constant error moves between blocks or sessions.

Such a shift adds the same variance to every condition. That hurts the combination most, and so makes an optimal
observer look sub-optimal. Where the data show one, each block gets a constant error of its own.
"""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise.cues._experiment.trials import CueTrials, wrap

NAME_OF_BLOCKS = re.compile(r"(?i)(block|blk|session|sess|ses|run|day)s?[ _.]?(id|n|nr|no|num|number|index|thisn)?")
_LEVEL = 0.05  # of the test. Allowing for shifts that are not there costs only a few degrees of freedom
# A constant error needs this many of a condition's trials in a block, on average.
FEWEST_SETTINGS, FEWEST_CHOICES = 4, 20
_MOST_CONFOUNDED = 0.5  # the share of the variance of targets, or of conflicts, that may lie between blocks
_CLIP = 6  # median absolute deviations, so that one slip cannot hide a shift


def allow_for_shifts_in_settings(rows: CueTrials, settings: Floats, block: Columns | None) -> Columns | None:
    """Give each block its own constant error, if `settings`, [row, axis], call for that. Give the blocks' column."""
    errors = wrap(settings - rows.place, rows.period)[rows.kept]
    errors = errors - pd.DataFrame(errors).groupby(rows.observer[rows.kept]).transform("median").to_numpy()
    limit = _CLIP * np.median(np.abs(errors)) if errors.size else 0
    errors = np.clip(wrap(errors, rows.period), -limit, limit)
    return _allow_for_shifts(rows, errors.T, errors.T**2, block, FEWEST_SETTINGS)


def allow_for_shifts_in_choices(rows: CueTrials, successes: Floats) -> Columns | None:
    """Give each block its own PSE, if each row's `successes` call for that. Give the blocks' column."""
    totals = successes[None, rows.kept]
    return _allow_for_shifts(rows, totals, totals, None, FEWEST_CHOICES)  # a choice of 0 or 1 is its own square


def _allow_for_shifts(
    rows: CueTrials, sums: Floats, squares: Floats, block: Columns | None, fewest_trials: int
) -> Columns | None:
    """`sums` and `squares` are [axis, kept row]: the sum of a row's responses, and that of their squares."""
    candidates = list(_candidate_blocks(rows.table, block))
    if not candidates or not rows.kept.any():
        return None
    observer, n = rows.observer[rows.kept], rows.counts[rows.kept]
    cell = _numbered(observer, rows.condition[rows.kept])
    signals = _signals(rows)
    like_trials = _numbered(cell, *signals)
    if n.sum() < 2 * (like_trials.max() + 1):  # targets seldom repeat, so nearby ones must serve as alike
        like_trials = _numbered(cell, *(_in_bins(signal, cell) for signal in signals))

    for columns in candidates:
        codes, labels = _table.labels(rows.table, columns, quiet=True)
        group = np.append(np.argsort(_table.fixed_order(labels)), len(labels))[codes]  # blanks are one more block
        part = _numbered(cell, group[rows.kept])  # one observer's trials in one condition and block
        cell_of_part = np.zeros(part.max() + 1, np.intp)
        cell_of_part[part] = cell
        has_few_trials = n.sum() < fewest_trials * cell_of_part.size
        has_many_blocks = np.bincount(cell_of_part).max() > rows.most_biases
        if has_few_trials or has_many_blocks or any(_is_confounded(signal, cell, part) for signal in signals):
            continue

        by_axis = [
            _chi_squares(total, square, n, like_trials, part, cell_of_part)
            for total, square in zip(sums, squares, strict=True)
        ]
        observer_of_cell = np.zeros(cell.max() + 1, np.intp)
        observer_of_cell[cell] = observer
        chi_square, df = (np.bincount(observer_of_cell, values).astype(float) for values in np.sum(by_axis, axis=0))
        if _is_significant(chi_square[df > 0], df[df > 0]):
            rows.bias_group = group
            return columns
    return None


def _candidate_blocks(table: pd.DataFrame, block: Columns | None) -> Iterator[Any]:
    """Give the columns that may mark blocks: first all together, which is finest, and then each alone."""
    names: list[Hashable] = [] if block is None else _table.as_list(block)
    unique_columns = table.columns.drop_duplicates(keep=False)
    names += [name for name in unique_columns if NAME_OF_BLOCKS.fullmatch(str(name).strip()) and name not in names]
    names.sort(key=str)  # so that the order of the columns changes nothing
    if len(names) > 1:
        yield names
    yield from names


def _signals(rows: CueTrials) -> Floats:
    """Give what a response depends on by design, as [signal, kept row]: the cues' mean, and their offsets."""
    offsets = np.zeros((len(rows.table), max(map(len, rows.design.cues), default=1) - 1, rows.place.shape[1]))
    for condition in rows.design.combined:
        own = np.flatnonzero(rows.kept & (rows.condition == condition))
        if own.size:
            found = rows.offsets(condition, own)
            offsets[own, : found.shape[1]] = found
    return np.column_stack([rows.place, offsets.reshape(len(offsets), -1)])[rows.kept].T


def _numbered(*keys: Any) -> Ints:
    """Number the rows from 0, so that those with the same keys share a number."""
    numbers = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        codes, distinct = pd.factorize(key)
        numbers, _ = pd.factorize(numbers * len(distinct) + codes)
    return numbers


def _in_bins(signal: Floats, cell: Ints) -> Floats:
    """Give each row's sixth, by rank within its cell."""
    return np.ceil(6 * pd.Series(signal).groupby(cell).rank(pct=True).to_numpy())


def _is_confounded(signal: Floats, cell: Ints, part: Ints) -> bool:
    """Say whether a signal was so blocked that the blocks' constants would take up its effect."""
    if _table.is_constant(signal):
        return False

    def sum_of_squares(group: Ints) -> float:
        means = np.bincount(group, signal) / np.bincount(group)
        return float(np.sum((signal - means[group]) ** 2))

    within_cells = sum_of_squares(cell)
    varies_within_cells = within_cells > 1e-12 * signal.size * np.ptp(signal) ** 2
    return bool(varies_within_cells and sum_of_squares(part) < (1 - _MOST_CONFOUNDED) * within_cells)


def _chi_squares(
    sums: Floats, squares: Floats, n: Floats, like_trials: Ints, part: Ints, cell_of_part: Ints
) -> tuple[Floats, Floats]:
    """Give each cell's χ² for differences between its blocks, and the degrees of freedom.

    This is the Cochran–Mantel–Haenszel test. A block's residuals about the means of like trials are added up, and the
    sum is compared with its variance under shuffling of like trials between the blocks.
    """
    n_alike = np.bincount(like_trials, n)
    mean = np.bincount(like_trials, sums) / n_alike
    variance = np.maximum(np.bincount(like_trials, squares) - n_alike * mean**2, 0) / np.maximum(n_alike - 1, 1)
    residual = np.bincount(part, sums - n * mean[like_trials])

    in_block = _numbered(part, like_trials)
    share_in_block = np.bincount(in_block, n)[in_block] / n_alike[like_trials]
    null_variance = np.bincount(part, n * variance[like_trials] * (1 - share_in_block))
    is_tested = null_variance > 1e-12 * variance.max()
    z_squared = np.divide(residual**2, null_variance, out=np.zeros(residual.size), where=is_tested)

    # A cell's residuals add up to zero, so one of its blocks is not free.
    n_blocks = np.bincount(cell_of_part, is_tested)
    df = np.maximum(n_blocks - 1, 0)
    return np.bincount(cell_of_part, z_squared) * df / np.maximum(n_blocks, 1), df


def _is_significant(chi_square: Floats, df: Floats) -> bool:
    """Test for small shifts in all the observers, and for a large one in any, at half the level each."""
    if not df.size:
        return False
    p_all = chdtrc(df.sum(), chi_square.sum())
    p_any = df.size * chdtrc(df, chi_square).min()
    return bool(min(p_all, p_any) < (_LEVEL if df.size == 1 else _LEVEL / 2))
