"""How coarsely each setting was rounded, by the apparatus or by the observer.

An apparatus records in steps. An observer who types or says a number also favours round ones, so that their settings
heap on multiples of five or ten steps.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from cuewise import _table
from cuewise._core.circles import wrap
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment import like_trials
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._settings.mixtures import evenly_spread, have_habit

_HEAPS = (2, 5, 10, 20, 25, 50, 100)  # their spacings, in steps
_OFF_PEAK = 1.5  # in spacings of the next finer grid. Nearer, a precise observer's settings pile up without rounding
_MOST_WITHOUT_HEAPS = 1.25 / 3.25  # a round value's share with its two neighbours, where the density bends
_FEWEST_AT_A_VALUE = 3  # settings on average, for uneven values to be steps
_GAPS_IN_A_STEP = 4  # whose median is an uneven step, so that a value which nobody chose does not double it


def rounding_widths(rows: CueTrials, settings: Floats, targets: Floats, order: Ints) -> Floats:
    """Give the width of the interval that each setting on one axis was rounded from, or 0.

    `order` has the kept rows, sorted within each observer's conditions so that the user's order changes nothing.
    """
    observer = rows.observer[order]
    steps, positions = np.zeros(order.size), np.zeros(order.size)
    for own in pd.Series(observer).groupby(observer).indices.values():
        steps[own], positions[own] = steps_and_positions(settings[order[own]], targets[order[own]])

    widths = np.zeros(settings.size)
    widths[order] = steps
    if np.isfinite(positions).any():
        group = np.zeros(settings.size, np.intp)
        group[rows.kept] = like_trials.LikeTrials.of(rows).group
        errors = pd.Series(wrap(settings[order] - targets[order], rows.period))
        from_peak = (errors - errors.groupby(group[order]).transform("median")).to_numpy()
        peaks = positions - from_peak / np.where(steps > 0, steps, np.nan)
        if rows.period is None:  # the ends of a scale pile up without any rounding
            positions[np.isin(positions, [np.nanmin(positions), np.nanmax(positions)])] = np.nan
        cell = like_trials.numbered(observer, rows.condition[order])
        widths[order] *= _spacings_of_heaps(positions, peaks, observer, cell)
    return widths


def steps_and_positions(settings: Floats, targets: Floats) -> tuple[Floats | float, Floats | float]:
    """Give one observer's step, or 0, and each setting's place in steps, or NaN. A grid may move with the target."""
    for values in (settings, settings - targets):
        if step := _table.step_of(values):
            return step, np.floor(values / step + 0.25)  # a grid may lie on the half steps

    # The steps may be uneven, by design or because they were stored with few decimals.
    distinct, place = np.unique(_table.merge_near_equal(settings, _table.span_of(settings)), return_inverse=True)
    if not _GAPS_IN_A_STEP < distinct.size <= settings.size / _FEWEST_AT_A_VALUE:
        return 0.0, np.nan
    steps = pd.Series(distinct).diff().rolling(_GAPS_IN_A_STEP, center=True).median().shift(-1).bfill().ffill()
    return steps.to_numpy()[place], np.nan


def _spacings_of_heaps(positions: Floats, peaks: Floats, observer: Ints, cell: Ints) -> Ints:
    """Give the multiple of the step that each setting was rounded to. `peaks` are the medians of like settings.

    A round value has more settings than its neighbours. The excess was rounded, and which those were does not matter.
    """
    spacings = np.ones(positions.size, np.intp)
    finer_grids = {1: np.ones(observer.max() + 1, bool)}  # the observers who have each
    for spacing in _HEAPS:
        finer = np.max([grid * has_it for grid, has_it in finer_grids.items() if spacing % grid == 0], axis=0)[observer]
        values = positions + np.outer([0, -1, 1], finer)  # [own value and the two beside it, row]
        is_round = values % spacing == 0

        is_evidence = is_round & (np.abs(values - peaks) > _OFF_PEAK * finer)
        if is_evidence[0].any():  # one pile alone may be where a slider starts
            is_evidence &= values != pd.Series(positions[is_evidence[0]]).mode()[0]
        has_heaps = finer_grids[spacing] = _have_heaps(*_counts(is_evidence, observer))
        if not has_heaps.any():
            continue

        n_round, n_beside = _counts(is_round, observer)
        share_rounded = 1 - n_beside / 2 / np.maximum(n_round, 1)
        draws = evenly_spread(pd.Series(is_round[0]).groupby(cell).cumsum().to_numpy())
        spacings[is_round[0] & has_heaps[observer] & (draws < share_rounded[observer])] = spacing
    return spacings


def _counts(is_round: Bools, observer: Ints) -> tuple[Ints, Ints]:
    """Count each observer's settings on round values, and beside them."""
    on, beside = is_round[0], is_round[1:].sum(axis=0)
    return np.bincount(observer, on).astype(int), np.bincount(observer, beside).astype(int)


def _have_heaps(n_round: Ints, n_beside: Ints) -> Bools:
    """Say for each observer whether round values have more settings than their neighbours, by a binomial test."""
    n_all = n_round + n_beside
    p_value_of_study = bdtrc(n_round.sum() - 1, n_all.sum(), _MOST_WITHOUT_HEAPS)
    return have_habit(bdtrc(n_round - 1, n_all, _MOST_WITHOUT_HEAPS), p_value_of_study)
