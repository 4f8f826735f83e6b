"""What settings scatter about: each target's mean where targets repeat, and a smooth curve elsewhere."""

from itertools import count

import numpy as np

from cuewise import _table
from cuewise._core.typing import Bools, Floats
from cuewise._table.suspects import DOUBTFUL_IN_MEDIANS, wild_limit
from cuewise.cues._experiment.trials import wrap

BIAS_MODELS = ("auto", "constant", "per-target", "smooth")
_MAX_DEGREE, _MAX_HARMONIC = 5, 4  # the fourth harmonic follows biases toward the cardinal directions
_TRIALS_PER_TERM = 10  # so that the curve takes at most a tenth of the degrees of freedom
_SINGLE_ROUNDS = 10  # a few strays can drag each other, and are best taken one at a time
_NEARLY_WORST = 0.7  # a stray drags the others at its target by at most half of its own residual, unless they are one


class Bias:
    def __init__(self, response: Floats, target: Floats, period: float | None, model: str) -> None:
        self.error = response - target
        if period is not None:
            self.error = wrap(self.error, period)
            if abs(centre := circular_mean(self.error, period)) > period / 4:  # the errors straddle the cut
                self.error = wrap(self.error - centre, period)
        self.position = along_arc(target, period)
        places = target if period is None else _table.snapped(target % period, period)
        targets, level = np.unique(places, return_inverse=True)
        self.n_targets, self._level = targets.size, level * (model != "constant")
        is_smooth = model == "smooth" or (model == "auto" and targets.size > response.size / 2)
        self._basis = _smooth_basis(target, self.position, period, targets.size) if is_smooth else None
        self.n_terms = self._level.max() + 1 if self._basis is None else self._basis.shape[1]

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
        if self.n_targets == 1:
            return (is_wild := _table.wild(self.error)), ~is_wild
        used = np.ones(self.error.size, bool)
        residuals, leverage = self.fit(used)
        # A slip in a target leaves a trial that is alone there, and whose residual can show nothing.
        is_lost = (leverage > 0.99) & _table.wild(self.error)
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
        is_wild = is_lost | (~used & (np.abs(residuals) > wild_limit(df) * sd) & (sd > 0))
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
