"""What settings scatter about: each target's mean where targets repeat, and a smooth curve elsewhere."""

from itertools import count
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import orth

from cuewise import _table
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.suspects import DOUBTFUL_IN_MEDIANS, wild_limit
from cuewise.cues._experiment.trials import indicators, wrap

BIAS_MODELS = ("auto", "constant", "per-target", "smooth")
_MAX_DEGREE, _MAX_HARMONIC = 5, 4  # the fourth harmonic follows biases toward the cardinal directions
_TRIALS_PER_TERM = 10  # so that the curve takes at most a tenth of the degrees of freedom
_SINGLE_ROUNDS = 10  # a few strays can drag each other, and are best taken one at a time
_NEARLY_WORST = 0.7  # a stray drags the others at its target by at most half of its own residual, unless they are one


class Layout(NamedTuple):
    """Besides the target, what a setting's mean may depend on: the cues' offsets, [row, offset], and a group."""

    offsets: Floats
    group: Ints

    @classmethod
    def plain(cls, n: int) -> Self:
        return cls(np.empty((n, 0)), np.zeros(n, np.intp))

    def rows(self, rows: Bools) -> Self:
        return type(self)(self.offsets[rows], self.group[rows])

    def cells(self, *places: Floats) -> Ints:
        """Number the rows by their combination of these and of the `places`."""
        cell = self.group
        for values in (*places, *self.offsets.T):
            distinct, which = np.unique(values, return_inverse=True)
            cell = np.unique(cell * distinct.size + which, return_inverse=True)[1] if cell.any() else which
        return cell if places else np.unique(cell, return_inverse=True)[1]

    def columns(self) -> Floats:
        """Give the terms of a linear fit."""
        return np.column_stack([indicators(self.group), self.offsets[:, np.ptp(self.offsets, axis=0) > 0]])


def orthonormal(columns: Floats) -> Floats:
    return orth(columns / np.maximum(np.abs(columns).max(axis=0), 1e-300), rcond=1e-9)


class Bias:
    def __init__(self, response: Floats, target: Floats, layout: Layout, period: float | None, model: str) -> None:
        self.error = response - target
        if period is not None:
            self.error = wrap(self.error, period)
            if abs(centre := circular_mean(self.error, period)) > period / 4:  # the errors straddle the cut
                self.error = wrap(self.error - centre, period)
        self.position, self.terms = along_arc(target, period), layout.columns()
        places = target if period is None else _table.merge_near_equal(target % period, period)
        self.n_targets, self._level, self._basis = np.unique(places).size, layout.cells(places), None
        # Following either cue alone is never wild, so a setting may stray by the whole conflict.
        self._allowance = np.abs(layout.offsets).max(axis=1, initial=0)
        if model == "smooth" or (model == "auto" and self._level.max() + 1 > response.size / 2):
            self._basis = _smooth_basis(target, self.position, period, self.n_targets)
            if self.terms.shape[1] > 1:
                self._basis = orthonormal(np.column_stack([self._basis, self.terms]))
        elif model == "constant":
            self._level, self._basis = (
                np.zeros_like(self._level),
                orthonormal(self.terms) if self.terms.shape[1] > 1 else None,
            )
        self.n_terms = self._level.max() + 1 if self._basis is None else self._basis.shape[1]

    def lever(self, used: Bools) -> Floats | None:
        """Give the part of the targets' variation that nothing else explains, which is what shows the slope."""
        if self.position is None or self.n_targets == 1:
            return None
        centred = (self.position - self.position[used].mean()) * used
        if self.terms.shape[1] == 1:
            return centred
        others = orthonormal(self.terms * used[:, None])
        lever = centred - others @ (others.T @ centred)
        return lever if lever @ lever > 1e-6 * centred @ centred else None

    def fit(self, used: Bools) -> tuple[Floats, Floats]:
        """Give every residual and leverage, of a fit to the `used` settings."""
        if self._basis is not None:
            solver = np.linalg.pinv(self._basis * used[:, None])
            return self.error - self._basis @ (solver @ self.error), np.sum(self._basis * solver.T, axis=1)
        repeats = np.bincount(self._level, used)
        means = np.bincount(self._level, self.error * used) / repeats
        return self.error - means[self._level], used / repeats[self._level]

    def strays(self) -> tuple[Bools, Bools]:
        """Give the settings that are wild, and those that are not even doubtful."""
        if self.n_targets == self.n_terms == 1:
            return (is_wild := _table.wild(self.error, self._allowance)), ~is_wild
        used = np.ones(self.error.size, bool)
        residuals, leverage = self.fit(used)
        # A slip in a target leaves a trial that is alone there, and whose residual can show nothing.
        is_lost = (leverage > 0.99) & _table.wild(self.error, self._allowance)
        informative, anchors = leverage < 1 - 1e-9, self._anchors()
        if not informative.any():
            return is_lost, used
        if self._basis is not None:
            used &= ~is_lost
            residuals, leverage = self.fit(used)
        left_in_round = np.zeros(used.size)
        for turn in count(1):
            sizes = np.abs(residuals) * informative / np.sqrt(np.maximum(1 - leverage, 1e-9))
            limit, free = DOUBTFUL_IN_MEDIANS * np.median(sizes[informative]), sizes * (used & ~anchors)
            if not 0 < limit < free.max() or 2 * used.sum() <= used.size + self.n_terms:
                break
            # Later rounds take all of the nearly worst, so the rounds are few however many settings stray.
            leaves = [free.argmax()] if turn <= _SINGLE_ROUNDS else free > max(limit, _NEARLY_WORST * free.max())
            used[leaves], left_in_round[leaves] = False, turn
            residuals, leverage = self.fit(used)
        if (only_dragged := (left_in_round > _SINGLE_ROUNDS) & (sizes <= limit)).any():
            used |= only_dragged
            residuals, _ = self.fit(used)
        df = max(used.sum() - self.n_terms, 1)
        sd = np.sqrt(residuals[used] @ residuals[used] / df)
        is_wild = is_lost | (~used & (np.abs(residuals) - self._allowance > wild_limit(df) * sd) & (sd > 0))
        # Where over a tenth stray without being wild, that is the shape of the errors.
        doubtful = np.flatnonzero(~used & ~is_wild)
        used[doubtful[np.argsort(left_in_round[doubtful], kind="stable")[(~is_wild).sum() // 10 :]]] = True
        return is_wild, used

    def _anchors(self) -> Bools:
        """Mark each target's setting whose error is nearest the median of all. A mean needs one that stays."""
        anchors = np.zeros(self.error.size, bool)
        if self._basis is None:
            order = np.argsort(np.abs(self.error - np.median(self.error)), kind="stable")
            anchors[order[np.unique(self._level[order], return_index=True)[1]]] = True
        return anchors


def circular_mean(values: Floats, period: float) -> float:
    return float(np.angle(np.exp(2j * np.pi / period * values).sum()) * period / (2 * np.pi))


def along_arc(target: Floats, period: float | None) -> Floats | None:
    """Lay targets out on a line, unless they surround the circle, where there is no middle to shrink toward."""
    if period is None:
        return target
    angles = np.unique(target % period)
    gaps = np.diff(angles, prepend=angles[-1] - period)
    return (target % period - angles[gaps.argmax()]) % period if gaps.max() >= period / 2 else None


def _smooth_basis(target: Floats, position: Floats | None, period: float | None, n_levels: int) -> Floats:
    """Give orthonormal columns that span low-order polynomials, or harmonics on a full circle."""
    affordable = min(max(target.size // _TRIALS_PER_TERM, 1), n_levels - 1)
    if period is not None and position is None:
        angles = np.outer(2 * np.pi / period * target, np.arange(1, min(_MAX_HARMONIC, affordable // 2) + 1))
        columns = np.column_stack([np.ones(target.size), np.cos(angles), np.sin(angles)])
    else:
        line = target if position is None else position
        columns = np.vander((line - line.mean()) / (np.ptp(line) or 1), min(_MAX_DEGREE, affordable) + 1)
    return np.linalg.qr(columns)[0]
