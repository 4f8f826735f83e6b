"""What settings scatter about: each target's mean where targets repeat, and a smooth curve elsewhere.

A setting's error is its distance from the target. The bias is the systematic part of the errors, and the residuals are
the rest. Far-out settings would drag the bias toward themselves, so they are looked for as it is fitted. A setting is
doubtful if its residual is large beside the median one, and wild if it is so far out that it must be a slip.
"""

from itertools import count
from typing import NamedTuple, Self

import numpy as np

from cuewise import _table
from cuewise._core.circles import wrap
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.suspects import DOUBTFUL_IN_MEDIANS, wild_limit
from cuewise.cues._experiment.trials import indicators
from cuewise.cues._settings.basis import less_fit, orthonormal
from cuewise.cues._settings.flexible import with_jumps

BIAS_MODELS = ("auto", "constant", "per-target", "smooth")
FULL_LEVERAGE = 1 - 1e-9  # from here up, a setting alone decides its own fitted value, and its residual shows nothing

_MAX_DEGREE = 5
_MAX_HARMONIC = 4  # the fourth harmonic follows biases toward the cardinal directions
_TRIALS_PER_TERM = 10  # so that the curve takes at most a tenth of the degrees of freedom
_SINGLE_ROUNDS = 10  # a few outliers can drag each other's residuals, and are best removed one at a time
# An outlier drags the other settings at its target by at most half of its own residual, unless there is only one other.
_NEARLY_WORST = 0.7


class Layout(NamedTuple):
    """What a setting's mean may depend on, besides the target."""

    offsets: Floats  # of the cues from the last one, [row, offset]
    group: Ints  # rows in one group share a constant error

    def rows(self, rows: Bools) -> Self:
        return type(self)(self.offsets[rows], self.group[rows])

    def cells(self, *targets: Floats) -> Ints:
        """Number the rows from 0, so that those with the same group, offsets and target share a number.

        `targets` has an array for each axis.
        """
        cell = self.group
        for values in (*targets, *self.offsets.T):
            distinct, level = np.unique(values, return_inverse=True)
            if cell.any():
                _, cell = np.unique(cell * distinct.size + level, return_inverse=True)
            else:
                cell = level
        return cell

    def columns(self) -> Floats:
        """Give the terms of a linear fit, [row, term]: a constant for each group, and each offset that varies."""
        varies = np.ptp(self.offsets, axis=0) > 0
        return np.column_stack([indicators(self.group), self.offsets[:, varies]])

    def resistant(self) -> Self:
        """Merge the groups if they are too small for a resistant fit, which would pass through one setting of each."""
        is_too_fine = self.group.size < _TRIALS_PER_TERM * np.unique(self.group).size
        return self._replace(group=np.zeros_like(self.group)) if is_too_fine else self

    def allowance(self) -> Floats:
        """Give how much further each setting may stray before it is wild.

        Following either cue alone is never wild, so a setting may stray by the whole conflict.
        """
        return np.abs(self.offsets).max(axis=1, initial=0)


class Bias:
    """A model of the systematic errors in one condition's settings, on a line or a circle.

    It is either a mean for each cell of like trials, or a regression on an orthonormal basis.
    """

    def __init__(self, response: Floats, target: Floats, layout: Layout, period: float | None, model: str) -> None:
        self.error = _errors(response, target, period)
        self._position = along_arc(target, period)
        self._layout_terms = layout.columns()
        self._allowance = layout.allowance()

        if period is None:
            comparable_target = target
        else:
            comparable_target = _table.merge_near_equal(target % period, period)
        self.n_targets = np.unique(comparable_target).size
        self._cell = layout.cells(comparable_target)

        cells_seldom_repeat = self._cell.max() + 1 > response.size / 2
        self._target, self._period = target, period
        self._basis: Floats | None = None  # [row, term]
        if model == "smooth" or (model == "auto" and cells_seldom_repeat):
            self._basis = self.smooth_terms(layout, may_jump=model == "auto")
        elif model == "constant":
            self._cell = np.zeros_like(self._cell)
            if self._layout_varies:
                self._basis = orthonormal(self._layout_terms)
        self.n_terms = self._cell.max() + 1 if self._basis is None else self._basis.shape[1]

    @property
    def has_mean_per_cell(self) -> bool:
        return self._basis is None

    @property
    def _layout_varies(self) -> bool:
        """Whether the layout has any term beyond one constant."""
        return self._layout_terms.shape[1] > 1

    def smooth_terms(self, layout: Layout, *, may_jump: bool = True) -> Floats:
        """Give an orthonormal basis, [row, term], for a curve over the targets and for this layout."""
        curve = _smooth_basis(self._target, self._position, self._period, self.n_targets)
        others = layout.columns()
        basis = orthonormal(np.column_stack([curve, others])) if others.shape[1] > 1 else curve
        place = self._position if self._position is not None else wrap(self._target, self._period)
        return with_jumps(basis, place, self.error) if may_jump else basis

    def fit(self, used: Bools, moves: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Fit the bias to the `used` settings, after any `moves`. Give the residual and the leverage of every one."""
        error = self.error + moves
        if self._basis is None:
            n_in_cell = np.bincount(self._cell, used)
            means = np.bincount(self._cell, error * used) / n_in_cell
            residuals = error - means[self._cell]
            leverage = used / n_in_cell[self._cell]
        else:
            pseudoinverse = np.linalg.pinv(self._basis * used[:, None])
            residuals = error - self._basis @ (pseudoinverse @ error)
            leverage = np.sum(self._basis * pseudoinverse.T, axis=1)
        return residuals, leverage

    def in_cells_without(self, used: Bools) -> Bools:
        """Mark the settings whose cell has a mean, but no `used` setting to take it from."""
        return self.has_mean_per_cell & (np.bincount(self._cell, used)[self._cell] == 0)

    def slope_regressor(self, used: Bools) -> Floats | None:
        """Give the part of the targets' variation that the layout does not explain, or None if there is none.

        Only that part shows the slope of setting on target. It is zero on the rows that are not `used`.
        """
        if self._position is None or self.n_targets == 1:
            return None
        centred = (self._position - self._position[used].mean()) * used
        if not self._layout_varies:
            return centred
        unexplained = less_fit(centred, orthonormal(self._layout_terms * used[:, None]))
        if unexplained @ unexplained > 1e-6 * centred @ centred:
            return unexplained
        return None

    def screen(self) -> tuple[Bools, Bools]:
        """Give two masks: the settings that are wild, and those that the bias may be fitted to."""
        has_wild_error = _table.wild(self.error, self._allowance)
        if self.n_targets == self.n_terms == 1:
            return has_wild_error, ~has_wild_error

        used = np.ones(self.error.size, bool)
        residuals, leverage = self.fit(used)
        # A slip in a target leaves a trial that is alone there. Its residual can show nothing, but its error can.
        is_alone_and_wild = (leverage > 0.99) & has_wild_error
        is_informative = leverage < FULL_LEVERAGE
        if not is_informative.any():
            return is_alone_and_wild, used
        if self._basis is not None:
            used &= ~is_alone_and_wild
            residuals, leverage = self.fit(used)

        residuals, removed_in_round = self._remove_doubtful(used, is_informative, residuals, leverage)
        df = max(used.sum() - self.n_terms, 1)
        sd = np.sqrt(residuals[used] @ residuals[used] / df)
        is_far_out = np.abs(residuals) - self._allowance > wild_limit(df) * sd
        is_wild = is_alone_and_wild | (~used & is_far_out & (sd > 0))

        # Where over a tenth are doubtful without being wild, that is the shape of the errors. So only the first tenth
        # to have been removed stay out.
        doubtful = np.flatnonzero(~used & ~is_wild)
        in_order_of_removal = doubtful[np.argsort(removed_in_round[doubtful], kind="stable")]
        most_left_out = (~is_wild).sum() // 10
        used[in_order_of_removal[most_left_out:]] = True
        return is_wild, used

    def _remove_doubtful(
        self, used: Bools, is_informative: Bools, residuals: Floats, leverage: Floats
    ) -> tuple[Floats, Floats]:
        """Take doubtful settings out of `used`, in place and worst first, fitting again after each round.

        `residuals` and `leverage` are those of the fit to `used` as it comes in. This gives the residuals of the last
        fit, and the round in which each setting was removed, which is 0 if it never was.
        """
        is_protected = self._one_to_keep_in_each_cell()
        removed_in_round = np.zeros(used.size)
        for round_number in count(1):
            sizes = np.abs(residuals) * is_informative / np.sqrt(np.maximum(1 - leverage, 1e-9))
            limit = DOUBTFUL_IN_MEDIANS * np.median(sizes[is_informative])
            removable_sizes = sizes * (used & ~is_protected)
            worst_size = removable_sizes.max()
            any_is_doubtful = 0 < limit < worst_size
            half_of_df_are_gone = 2 * used.sum() <= used.size + self.n_terms
            if not any_is_doubtful or half_of_df_are_gone:
                break

            # Later rounds take all of the nearly worst, so the rounds are few however many settings are doubtful.
            if round_number <= _SINGLE_ROUNDS:
                removed = removable_sizes.argmax(keepdims=True)
            else:
                removed = np.flatnonzero(removable_sizes > max(limit, _NEARLY_WORST * worst_size))
            used[removed] = False
            removed_in_round[removed] = round_number
            residuals, leverage = self.fit(used)

        # Those later rounds may have taken settings that looked doubtful only because others dragged the fit.
        was_only_dragged = (removed_in_round > _SINGLE_ROUNDS) & (sizes <= limit)
        if was_only_dragged.any():
            used |= was_only_dragged
            residuals, _ = self.fit(used)
        return residuals, removed_in_round

    def _one_to_keep_in_each_cell(self) -> Bools:
        """Mark each cell's setting whose error is nearest the median of all, since a mean needs one that stays."""
        is_kept = np.zeros(self.error.size, bool)
        if self._basis is None:
            nearest_first = np.argsort(np.abs(self.error - np.median(self.error)), kind="stable")
            _, first_in_cell = np.unique(self._cell[nearest_first], return_index=True)
            is_kept[nearest_first[first_in_cell]] = True
        return is_kept


def circular_mean(values: Floats, period: float) -> float:
    resultant = np.exp(2j * np.pi / period * values).sum()
    return float(np.angle(resultant) * period / (2 * np.pi))


def along_arc(target: Floats, period: float | None) -> Floats | None:
    """Lay targets out on a line, by cutting the circle in the widest gap between them.

    Give None if they span more than half of the circle, since there is then no middle for settings to shrink toward.
    """
    if period is None:
        return target
    angles = np.unique(target % period)
    gap_before = np.diff(angles, prepend=angles[-1] - period)
    if gap_before.max() >= period / 2:
        start = angles[gap_before.argmax()]
        return (target % period - start) % period
    return None


def _errors(response: Floats, target: Floats, period: float | None) -> Floats:
    """Give each setting less its target, the short way round any circle."""
    if period is None:
        return response - target
    error = wrap(response - target, period)
    centre = circular_mean(error, period)
    if abs(centre) > period / 4:  # the errors may straddle the cut at half a period, so it is moved away from them
        return wrap(error - centre, period)
    return error


def _smooth_basis(target: Floats, position: Floats | None, period: float | None, n_targets: int) -> Floats:
    """Give orthonormal columns, [row, term], that span low-order polynomials, or harmonics on a full circle.

    `position` is what `along_arc` gives for the targets.
    """
    most_terms = min(max(target.size // _TRIALS_PER_TERM, 1), n_targets - 1)  # besides the constant
    if period is not None and position is None:
        harmonics = np.arange(1, min(_MAX_HARMONIC, most_terms // 2) + 1)
        angles = np.outer(2 * np.pi / period * target, harmonics)
        columns = np.column_stack([np.ones(target.size), np.cos(angles), np.sin(angles)])
    else:
        degree = min(_MAX_DEGREE, most_terms)
        line = target if position is None else position
        scaled = (line - line.mean()) / (np.ptp(line) or 1)
        columns = np.vander(scaled, degree + 1)
    return np.linalg.qr(columns).Q
