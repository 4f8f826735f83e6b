"""Where each draw's average probability reaches a level, as one column varies.

Curves are interpolated on the link's own scale, where a plain regression is a straight line and so is exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from cuewise._core.typing import Bools, Floats

_N_POINTS = 17  # in each of the grid's parts
_SHARES_OF_DRAWS = ndtr(np.linspace(-3.2, 3.2, _N_POINTS))  # which are as dense at an interval's ends as between them
_MOST_ROUNDS, _SETTLED = 20, 0.01
_REACHES = np.array([0.1, 0.3, 1, 3, 10, 100, 1e4])  # beyond the data, in their own span


class Crossings(NamedTuple):
    """Each array is [draw]."""

    value: Floats  # NaN if the curve never crosses
    is_rising: Bools
    is_repeated: Bools  # within the data
    is_outside: Bools
    side: Floats  # of a curve that never crosses: inf if it falls short of the level, -inf if it starts past it


def first_grid(values: Floats) -> Floats:
    """Span the values evenly, and also by their quantiles, which suit values that are spaced by ratios."""
    shares = np.linspace(0, 1, _N_POINTS)
    return np.union1d(np.quantile(np.unique(values), shares), np.linspace(values.min(), values.max(), _N_POINTS))


def beyond(low: float, high: float) -> Floats:
    """Give points outside a range. Some close in on zero, where a logarithm ends."""
    span = high - low
    nearest_zero = low if low > 0 else min(high, 0)
    toward_zero = nearest_zero / (1 + _REACHES) if nearest_zero else []
    return np.concatenate([low - span * _REACHES, high + span * _REACHES, toward_zero])


class Curves:
    """`heights_at` takes values, and gives [value, curve, draw]. `outer_points` gives the usable ones beyond `grid`."""

    def __init__(
        self, heights_at: Callable[[Floats], Floats], grid: Floats, outer_points: Callable[[], Floats]
    ) -> None:
        self._heights_at, self._outer_points = heights_at, outer_points
        self._low, self._high = grid[0], grid[-1]
        self._grid, self._heights = grid, heights_at(grid)

    def crossings(self, curve: int, target: Floats) -> Crossings:
        """Find where a curve reaches each draw's `target`, which is infinite if it cannot."""
        found = self._on_grid(curve, target)
        if np.any(np.isnan(found.value) & np.isfinite(target)):
            self._add(self._outer_points())
            found = self._on_grid(curve, target)
        for _ in range(_MOST_ROUNDS if np.isfinite(found.value).any() else 0):
            last, points = found.value, np.nanquantile(found.value, _SHARES_OF_DRAWS)
            # Where the curve bends, new points all fall on one side. So the steps that hold them are halved too.
            steps = np.clip(self._grid.searchsorted(points), 1, self._grid.size - 1)
            self._add(np.append(points, (self._grid[steps - 1] + self._grid[steps]) / 2))
            found = self._on_grid(curve, target)
            if _has_settled(last, found.value):
                break
        return found

    def _add(self, points: Floats) -> None:
        if (points := np.setdiff1d(points, self._grid)).size:
            grid = np.append(self._grid, points)
            order = grid.argsort()
            self._grid, self._heights = grid[order], np.concatenate([self._heights, self._heights_at(points)])[order]

    def _on_grid(self, curve: int, target: Floats) -> Crossings:
        gaps = self._heights[:, curve] - target  # [point, draw]
        crosses = np.diff(gaps > 0, axis=0)
        starts, stops = self._grid[:-1], self._grid[1:]
        distance = np.maximum(np.maximum(self._low - starts, stops - self._high), 0)  # from the data
        is_repeated = crosses[distance == 0].sum(axis=0) > 1
        step = np.where(crosses, distance[:, None], np.inf).argmin(axis=0)  # the nearest to the data
        # Of several crossings, the first is taken that goes the way that the other draws' do.
        rises = gaps[1:] > 0
        is_single = crosses.any(axis=0) & ~is_repeated
        usually_rises = 2 * rises[step, np.arange(step.size)][is_single].sum() >= is_single.sum()
        is_usual = crosses & (rises == usually_rises) & (distance == 0)[:, None]
        step = np.where(is_repeated, is_usual.argmax(axis=0), step)

        draws = np.arange(step.size)
        before, after = gaps[step, draws], gaps[step + 1, draws]
        is_found = crosses[step, draws]
        share = np.full(step.size, np.nan)
        share[is_found] = before[is_found] / (before[is_found] - after[is_found])
        return Crossings(
            value=starts[step] + share * (stops - starts)[step],
            is_rising=after > before,
            is_repeated=is_repeated,
            is_outside=is_found & (distance[step] > 0),
            side=np.where((before < 0) == usually_rises, np.inf, -np.inf),
        )


def _has_settled(last: Floats, values: Floats) -> bool:
    """Say whether nearly all the crossings moved by little, beside their spread and their distance from its middle."""
    low, middle, high = np.nanquantile(values, [0.25, 0.5, 0.75])
    has_moved = np.abs(values - last) > _SETTLED * (high - low + np.abs(values - middle))
    return bool(has_moved.mean() < 0.005)
