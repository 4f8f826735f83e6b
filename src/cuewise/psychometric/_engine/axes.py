"""An axis of a grid that finds its own place.

Its cells are even in t, where value = centre + core · sinh(t). They are fine in the core and reach far into the tails,
and because the spacing changes smoothly, sums over their midpoints converge as fast as on an even grid.
"""

import math
from functools import cache
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from cuewise._core.typing import Floats

_LEVELS = np.array([2e-6, 0.25, 0.5, 0.75, 1 - 2e-6])  # the outer two bound the mass that the next axis keeps
_CUT_OFF = 2e-4  # the mass in an end cell which shows that there is more beyond it


@cache
def _refinement(n: int) -> Floats:
    """Give the matrix that takes values at n cells' midpoints to those at sixteen times as many."""
    return CubicSpline(np.arange(0.5, n), np.eye(n), bc_type="natural")(np.arange(0.5, 16 * n) / 16)


class Axis:
    def __init__(
        self, centre: float, core: float, ends: tuple[float, float], limits: tuple[float, float], n: int
    ) -> None:
        self.centre, self.core, self.limits, self.n = centre, core, limits, n
        self.ends = low, high = max(ends[0], limits[0]), min(ends[1], limits[1])
        self._first = math.asinh((low - centre) / core)
        self._step = (math.asinh((high - centre) / core) - self._first) / n
        t = self._first + self._step * np.arange(0.5, n)
        self.nodes, self.widths = centre + core * np.sinh(t), core * self._step * np.cosh(t)

    def at(self, position: Floats) -> Floats:
        """Give the values at positions that are counted in cells from the low end."""
        return self.centre + self.core * np.sinh(self._first + self._step * position)

    def quantiles(self, mass: Floats, levels: Floats) -> Floats:
        """The nodes are too few to read quantiles from, so the log density is first interpolated between them."""
        finer = np.exp(_refinement(self.n) @ np.log(np.maximum(mass / mass.max(), 1e-12)))
        below = np.append(0, finer.cumsum())
        return self.at(np.interp(levels * below[-1], below, np.linspace(0, self.n, below.size)))

    def holds(self, mass: Floats) -> bool:
        """Say whether the mass is spread over several cells, and none of it is cut off."""
        return not any(self._is_short(mass[0], mass[-1])) and mass.max() < 0.45

    def _is_short(self, first: float, last: float) -> tuple[bool, bool]:
        return first > _CUT_OFF and self.ends[0] > self.limits[0], last > _CUT_OFF and self.ends[1] < self.limits[1]

    def resized(self, n: int) -> Self:
        return type(self)(self.centre, self.core, self.ends, self.limits, n)

    def refitted(self, mass: Floats, moves: Floats | None = None) -> tuple[Self, bool]:
        """Give an axis that suits the mass in these cells, and say whether this one already did.

        With `moves`, the mass has rows, and each row's nodes move that far.
        """
        nodes, widths, first, last = self.nodes, self.widths, mass[0], mass[-1]
        if moves is not None:
            nodes = (nodes + moves[:, None]).ravel()
            order, first, last = nodes.argsort(), mass[:, 0].sum(), mass[:, -1].sum()
            nodes, widths, mass = nodes[order], widths[order % self.n], mass.ravel()[order]
        cell = mass.cumsum().searchsorted(_LEVELS)
        (low, lower, centre, upper, high), (before, _, width, _, after) = nodes[cell].tolist(), widths[cell].tolist()
        low, high, core = low - 1.2 * before, high + 1.2 * after, max(upper - lower, width / 2, 1e-12)
        is_short_below, is_short_above = self._is_short(first, last)
        ends = low - is_short_below * (high - low) / 2, high + is_short_above * (high - low) / 2
        is_settled = not (is_short_below or is_short_above) and upper - lower > 0.9 * width
        return type(self)(centre, core, ends, self.limits, self.n), is_settled
