"""The weights that an observer gave to cues in conflict, read from a regression on the cues' values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import fdtrc, stdtrit

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.sizes import Sizes
from cuewise.cues._experiment.trials import wrap

_LEAST_SHARE = 0.02  # of the last cue's variance that must be apart from the conflicts, to show a gain


class Coefficients(NamedTuple):
    values: Floats
    covariance: Floats
    df: float


Regress: TypeAlias = Callable[[Floats, Bools | slice], Coefficients | None]  # takes a design, and which rows it is of


@dataclass(frozen=True)
class ObservedWeights:
    """For each cue, its row in the table of weights and its rows in the table by size of conflict.

    `biases` has the shift toward the first cue at each signed conflict.
    """

    overall: list[dict[str, Any]]
    by_size: list[list[dict[str, Any]]]
    biases: list[dict[str, Any]]


@dataclass(frozen=True)
class ConflictTrials:
    """All the trials of one combined condition.

    The response is regressed on the last cue's value, `base`, and on the other cues' `offsets` from it. The gain is
    `known_gain` plus the slope on `base`, and each offset's slope over the gain is that cue's weight. Where `base`
    is None or cannot be told from the offsets, the known gain stands alone.
    """

    base: Floats | None
    offsets: Floats
    constants: Floats  # the columns of the constant error
    conflict: Floats  # the designed size
    counts: Floats
    regress: Regress
    known_gain: float

    def weights(self, alpha: float, sizes: Sizes, within: Bools) -> ObservedWeights | None:
        """Estimate the weights, overall from the rows `within` a limit, if the trials can tell the cues apart."""
        if not self._rows(within)._is_identified():
            return None
        if self.base is not None and self.known_gain and self._unexplained(self.base) < _LEAST_SHARE * self.base.var():
            return replace(self, base=None).weights(alpha, sizes, within)  # one target, with at most a jitter
        overall = self._rows(within)._fit(np.zeros(within.sum(), np.intp))
        if overall is None:
            return None
        cues, found = range(self.offsets.shape[1] + 1), np.unique(self.conflict[self.conflict > 0])
        size = np.where(self.conflict > 0, np.searchsorted(found, self.conflict), -1)
        separate = self._with_nuisance(self.offsets * (size < 0)[:, None])._fit(size) if found.size > 1 else None
        shared = {
            "n": round(self.counts[within & (self.conflict > 0)].sum()),
            "conflict_p_value": np.nan if separate is None else separate.p_value_of_change(),
        }
        rows = [shared | overall.weight(0, cue, alpha) for cue in cues]
        by_size: list[list[dict[str, Any]]] = [[] for _ in cues]
        for group, conflict in enumerate(found.tolist()):
            if separate is None:
                break
            low, high = sizes.ends(conflict)
            shared = {"conflict": conflict, "n": round(self.counts[size == group].sum())}
            for cue in cues:
                by_size[cue].append(
                    shared | separate.weight(group, cue, alpha) | {"conflict_low": low, "conflict_high": high}
                )
        return ObservedWeights(rows, by_size, self._biases())

    def _rows(self, rows: Bools) -> Self:
        if rows.all():
            return self
        return replace(
            self,
            base=None if self.base is None else self.base[rows],
            offsets=self.offsets[rows],
            constants=self.constants[np.ix_(rows, self.constants[rows].any(axis=0))],
            conflict=self.conflict[rows],
            counts=self.counts[rows],
            regress=lambda design, _: self.regress(design, rows),
        )

    def _signed(self) -> tuple[Floats, Ints, Floats]:
        """Give the designed signed conflicts, each trial's among them, and its mean offset."""
        signed, cell = np.unique(np.sign(self.offsets[:, 0]) * self.conflict + 0.0, return_inverse=True)
        return signed, cell, (np.bincount(cell, self.offsets[:, 0]) / np.bincount(cell))[cell]

    def _is_identified(self) -> bool:
        """Say whether the design tells a weight from a constant error. A jitter alone does not."""
        if self.offsets.shape[1] > 1:
            return True
        designed = self._signed()[2]
        rest = designed - self.constants @ np.linalg.lstsq(self.constants, designed)[0]
        jitter = self.offsets[:, 0] - designed
        return bool(rest @ rest > jitter @ jitter / 10 + 1e-12 * designed @ designed)

    def _with_nuisance(self, columns: Floats) -> Self:
        """Allow for offsets that a fit leaves out, or the gain would take them up through `base`."""
        return replace(
            self,
            constants=np.column_stack(
                [self.constants, columns[:, np.abs(columns).max(axis=0) > 1e-9 * np.abs(self.offsets).max()]]
            ),
        )

    def _biases(self) -> list[dict[str, Any]]:
        """Give the shift from the other cues toward the first, at each signed conflict, less the constant error."""
        if np.ptp(self.offsets[:, 1:], axis=0).any():  # the others disagree too, so there is no one line
            return []
        signed, cell, designed = self._signed()
        reference = int(np.argmin(np.abs(signed)))
        shifts = np.delete(np.eye(signed.size), reference if self.constants.size else signed == 0, axis=1)
        unit = replace(self._with_nuisance(self.offsets[:, :1] - designed[:, None]), offsets=shifts[cell])
        fitted = unit._fit(np.zeros(cell.size, np.intp)) if shifts.size else None
        if fitted is None or not fitted.slopes.sum():
            return []
        bias, counts = shifts @ fitted.slopes[0, :-1] / fitted.slopes.sum(), np.bincount(cell, self.counts)
        if self.constants.size:
            bias -= bias[reference] if signed[reference] == 0 else np.polyfit(signed, bias, 1, w=np.sqrt(counts))[1]
        return [{"conflict": x, "n": round(n), "bias": b} for x, n, b in zip(signed, counts, bias, strict=True)]

    def _fit(self, group: Ints) -> "_Slopes | None":
        """Fit the freest model that the trials support. Group -1 holds congruent trials, which anchor the intercept."""
        n_groups, n_offsets = group.max() + 1, self.offsets.shape[1]
        member = group[:, None] == np.arange(n_groups)
        offsets = (member[:, :, None] * self.offsets[:, None]).reshape(group.size, -1)
        # Each candidate: its columns for the gain, and which of them each group uses.
        candidates = []
        if self.base is not None:
            base, kinds = (self.base - self.base.mean())[:, None], np.unique(group)
            if all(self._unexplained(base, group == kind) > 0.01 * base.var() for kind in kinds):
                candidates.append((base * (group[:, None] == kinds), np.arange(n_groups)[:, None] == kinds))
            candidates.append((base, np.ones((n_groups, 1), bool)))
        if self.known_gain:
            candidates.append((np.empty((group.size, 0)), np.empty((n_groups, 0), bool)))
        for gains, uses in candidates:
            design = np.column_stack([offsets, gains, self.constants])
            scale = np.sqrt(np.mean(design**2, axis=0))
            if scale.min() == 0 or np.linalg.matrix_rank(design / scale, rtol=1e-6) < scale.size:
                continue
            fitted = self.regress(design / scale, slice(None))
            if fitted is not None:
                # Rows of `pick` turn coefficients into each cue's slope, by group.
                pick = np.zeros((n_groups, n_offsets + 1, scale.size))
                pick[:, :-1, : offsets.shape[1]] = np.eye(offsets.shape[1]).reshape(n_groups, n_offsets, -1)
                pick[:, -1] = -pick.sum(axis=1)
                pick[:, -1, offsets.shape[1] : offsets.shape[1] + gains.shape[1]] = uses
                pick /= scale
                slopes = pick @ fitted.values
                slopes[:, -1] += self.known_gain
                return _Slopes(slopes, pick, fitted)
        return None

    def _unexplained(self, base: Floats, rows: Bools | slice = slice(None)) -> float:
        """Measure how much the base varies apart from the offsets, which a group needs for a gain of its own."""
        offsets, base = self.offsets[rows] - self.offsets[rows].mean(axis=0), base[rows]
        return float(np.var(base - offsets @ np.linalg.lstsq(offsets, base)[0]))


@dataclass(frozen=True)
class _Slopes:
    """The response's slope on each cue, by group of trials, and how each depends on the coefficients."""

    slopes: Floats
    pick: Floats
    fitted: Coefficients

    def weight(self, group: int, cue: int, alpha: float) -> dict[str, float]:
        """Give a slope's share of the sum, with Fieller's interval: unbounded if the sum could be zero."""
        part, total = self.slopes[group, cue], self.slopes[group].sum()
        pick = np.array([self.pick[group, cue], self.pick[group].sum(axis=0)])
        margin = stdtrit(self.fitted.df, 1 - alpha / 2) ** 2 * pick @ self.fitted.covariance @ pick.T
        a, b, c = total**2 - margin[1, 1], part * total - margin[0, 1], part**2 - margin[0, 0]
        root = np.sqrt(max(b**2 - a * c, 0))
        low, high = ((b - root) / a, (b + root) / a) if a > 0 else (-np.inf, np.inf)
        return {"observed": part / total if total else np.nan, "low": low, "high": high}

    def p_value_of_change(self) -> float:
        """Test that every group has the same weights, by Wald's method."""
        totals = self.slopes.sum(axis=1, keepdims=True)
        if not totals.all():
            return np.nan
        weights = self.slopes / totals
        gradients = (self.pick - weights[:, :, None] * self.pick.sum(axis=1, keepdims=True)) / totals[:, :, None]
        change = (weights[1:, :-1] - weights[0, :-1]).ravel()
        contrast = (gradients[1:, :-1] - gradients[0, :-1]).reshape(change.size, -1)
        statistic = change @ np.linalg.pinv(contrast @ self.fitted.covariance @ contrast.T, hermitian=True) @ change
        return float(fdtrc(change.size, self.fitted.df, max(statistic, 0) / change.size))


def unwrapped(response: Floats, offsets: Floats, period: float) -> Floats:
    """Take each response the short way round from its prediction. From one cue, that would favour the cue."""
    design = np.column_stack([offsets, np.ones(len(offsets))])
    predicted = offsets.sum(axis=1) / design.shape[1]
    for _ in range(5):
        nearest = predicted + wrap(response - predicted, period)
        predicted = design @ np.linalg.lstsq(design, nearest)[0]
    return nearest


def least_squares(responses: Floats, design: Floats, rows: Bools | slice) -> Coefficients | None:
    """Regress, with HC3 errors, since an observer who switches between cues is noisier at large conflicts."""
    response, (q, r) = responses[rows], np.linalg.qr(design)
    leverage, df = np.sum(q**2, axis=1), len(design) - design.shape[1]
    if df < 3 or leverage.max() > 1 - 1e-9:
        return None
    solver = np.linalg.solve(r, q.T)
    values = solver @ response
    influence = solver * ((response - design @ values) / (1 - leverage))
    return Coefficients(values, influence @ influence.T, df)
