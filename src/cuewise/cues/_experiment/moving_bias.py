"""Find whether an observer's constant error moves between blocks or sessions.

Such a shift adds the same variance to every condition. That hurts the combination most, and so makes an optimal
observer look sub-optimal. Where the data show one, each block gets a constant error of its own.
"""

import numpy as np
from scipy.special import chdtrc

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise.cues._experiment import like_trials
from cuewise.cues._experiment.trials import CueTrials

_LEVEL = 0.05  # of the test. Allowing for shifts that are not there costs only a few degrees of freedom
# A constant error needs this many of a condition's trials in a block, on average.
FEWEST_SETTINGS, FEWEST_CHOICES = 2, 20
# A drift is noticeable from this share of the responses' variance. A choice shows under a third of what a setting does.
_NOTICEABLE_IN_SETTINGS, _NOTICEABLE_IN_CHOICES = 0.1, 0.03
_CLIP = 6  # median absolute deviations, so that one slip cannot hide a shift


def allow_for_shifts_in_settings(rows: CueTrials, settings: Floats, block: Columns | None) -> Columns | None:
    """Give each block its own constant error, if `settings`, [row, axis], call for that. Give the blocks' column."""
    errors = like_trials.errors(rows, settings)
    limit = _CLIP * np.median(np.abs(errors)) if errors.size else 0
    errors = np.clip(errors, -limit, limit)
    return _allow_for_shifts(rows, errors.T, errors.T**2, block, FEWEST_SETTINGS, _NOTICEABLE_IN_SETTINGS)


def allow_for_shifts_in_choices(rows: CueTrials, successes: Floats) -> Columns | None:
    """Give each block its own PSE, if each row's `successes` call for that. Give the blocks' column."""
    totals = successes[None, rows.kept]  # a choice of 0 or 1 is its own square
    return _allow_for_shifts(rows, totals, totals, None, FEWEST_CHOICES, _NOTICEABLE_IN_CHOICES)


def allow_for_shifts_in_ranks(rows: CueTrials, ranks: Ints, block: Columns | None) -> Columns | None:
    """Do the same for ordered responses, from each row's place on their scale."""
    counts, rank = rows.counts[None, rows.kept], ranks[rows.kept]
    return _allow_for_shifts(rows, counts * rank, counts * rank**2, block, FEWEST_CHOICES, _NOTICEABLE_IN_CHOICES)


def _allow_for_shifts(
    rows: CueTrials, sums: Floats, squares: Floats, block: Columns | None, fewest_trials: int, noticeable: float
) -> Columns | None:
    """`sums` and `squares` are [axis, kept row]: the sum of a row's responses, and that of their squares."""
    candidates = [(*one, True) for one in _table.candidate_blocks(rows.table, block)]
    candidates += [(*one, False) for one in rows.stretches(block, fewest_trials)]
    if not candidates or not rows.kept.any():
        return None
    observer, n = rows.observer[rows.kept], rows.counts[rows.kept]
    alike = like_trials.LikeTrials.of(rows)
    cell = alike.cell

    for columns, group, is_marked in candidates:
        part = like_trials.numbered(cell, group[rows.kept])  # one observer's trials in one condition and block
        cell_of_part = np.zeros(part.max() + 1, np.intp)
        cell_of_part[part] = cell
        has_few_trials = n.sum() < fewest_trials * cell_of_part.size
        has_many_blocks = np.bincount(cell_of_part).max() > rows.most_biases
        if has_few_trials or has_many_blocks or alike.is_confounded_with(group[rows.kept]):
            continue

        by_axis = [
            _chi_squares(total, square, n, alike.group, part, cell_of_part)
            for total, square in zip(sums, squares, strict=True)
        ]
        observer_of_cell = np.zeros(cell.max() + 1, np.intp)
        observer_of_cell[cell] = observer
        chi_square, df = (np.bincount(observer_of_cell, values).astype(float) for values in np.sum(by_axis, axis=0))
        if not _is_significant(chi_square[df > 0], df[df > 0]):
            continue
        if not is_marked:
            # Most observers drift a little, which hardly matters. Only a noticeable drift is worth cutting trials up.
            shares = (chi_square - df) / np.maximum(np.bincount(observer, n), 1)
            drifting = np.flatnonzero(np.maximum(shares, np.median(shares)) > noticeable)
            if not drifting.size:
                continue
            group = np.where(np.isin(rows.observer, drifting), group, 0)
        rows.bias_group = group
        return columns
    return None


def _chi_squares(
    sums: Floats, squares: Floats, n: Floats, alike: Ints, part: Ints, cell_of_part: Ints
) -> tuple[Floats, Floats]:
    """Give each cell's χ² for differences between its blocks, and the degrees of freedom.

    This is the Cochran–Mantel–Haenszel test. A block's residuals about the means of like trials are added up, and the
    sum is compared with its variance under shuffling of like trials between the blocks.
    """
    n_alike = np.bincount(alike, n)
    mean = np.bincount(alike, sums) / n_alike
    variance = np.maximum(np.bincount(alike, squares) - n_alike * mean**2, 0) / np.maximum(n_alike - 1, 1)
    residual = np.bincount(part, sums - n * mean[alike])

    in_block = like_trials.numbered(part, alike)
    share_in_block = np.bincount(in_block, n)[in_block] / n_alike[alike]
    null_variance = np.bincount(part, n * variance[alike] * (1 - share_in_block))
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
