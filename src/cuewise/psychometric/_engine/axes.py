"""One axis of an integration grid, which can be moved to where the posterior's mass is.

Its cells are evenly spaced in t, where value = centre + core · sinh(t). They are fine within about `core` of the centre
and reach far into the tails. Because the spacing changes smoothly, sums over the cells' midpoints, or nodes, converge
as fast as on an even grid.
"""

import math
from functools import cache
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from cuewise._core.typing import Floats

# The quantiles that place a refitted axis. The outer two bound the mass that it keeps.
_PLACING_LEVELS = np.array([2e-6, 0.25, 0.5, 0.75, 1 - 2e-6])
_MARGIN = 1.2  # cells that a refitted axis keeps beyond those outer quantiles
_MOST_AT_END = 2e-4  # more mass than this in an end cell shows that there is more beyond it
_MOST_IN_A_CELL = 0.45
_REFINEMENT = 16  # points that are interpolated in each cell, to find quantiles


@cache
def _interpolation_matrix(n: int) -> Floats:
    """Give the matrix that takes values at the midpoints of n cells to those at the midpoints of finer cells."""
    spline = CubicSpline(np.arange(0.5, n), np.eye(n), bc_type="natural")
    return spline(np.arange(0.5, _REFINEMENT * n) / _REFINEMENT)


class Axis:
    """`n` cells between two `ends`, which never pass the `limits`. Each cell has one of the `nodes` and `widths`.

    Wherever a method takes `mass`, it is the share of the posterior in each cell.
    """

    def __init__(
        self, centre: float, core: float, ends: tuple[float, float], limits: tuple[float, float], n: int
    ) -> None:
        self.centre = centre
        self.core = core
        self.limits = limits
        self.n = n
        low = max(ends[0], limits[0])
        high = min(ends[1], limits[1])
        self.ends = low, high

        self._t_low = math.asinh((low - centre) / core)
        t_high = math.asinh((high - centre) / core)
        self._t_step = (t_high - self._t_low) / n
        t = self._t_low + self._t_step * np.arange(0.5, n)
        self.nodes = centre + core * np.sinh(t)
        self.widths = core * self._t_step * np.cosh(t)

    def at(self, position: Floats) -> Floats:
        """Give the values at positions that are counted in cells from the low end."""
        return self.centre + self.core * np.sinh(self._t_low + self._t_step * position)

    def quantiles(self, mass: Floats, levels: Floats) -> Floats:
        """Give the values below which these shares of the mass lie."""
        # The nodes are too few to read quantiles from, so the log density is first interpolated between them.
        log_mass = np.log(np.maximum(mass / mass.max(), 1e-12))
        finer_mass = np.exp(_interpolation_matrix(self.n) @ log_mass)
        cumulative = np.append(0, finer_mass.cumsum())
        edges = np.linspace(0, self.n, cumulative.size)
        return self.at(np.interp(levels * cumulative[-1], cumulative, edges))

    def holds(self, mass: Floats) -> bool:
        """Say whether the mass is spread over several cells, and none of it is cut off."""
        is_cut_below, is_cut_above = self._cuts_off(mass[0], mass[-1])
        return not (is_cut_below or is_cut_above) and mass.max() < _MOST_IN_A_CELL

    def resized(self, n: int) -> Self:
        return type(self)(self.centre, self.core, self.ends, self.limits, n)

    def refitted(self, mass: Floats, moves: Floats | None = None) -> tuple[Self, bool]:
        """Give an axis that suits the mass in these cells, and say whether this one already did.

        With `moves`, the mass is [row, cell], and each row's nodes are first moved by that row's amount.
        """
        if moves is None:
            is_cut_below, is_cut_above = self._cuts_off(mass[0], mass[-1])
            nodes, widths = self.nodes, self.widths
        else:
            is_cut_below, is_cut_above = self._cuts_off(mass[:, 0].sum(), mass[:, -1].sum())
            moved_nodes = (self.nodes + moves[:, None]).ravel()
            order = moved_nodes.argsort()
            nodes = moved_nodes[order]
            widths = self.widths[order % self.n]
            mass = mass.ravel()[order]

        cells = mass.cumsum().searchsorted(_PLACING_LEVELS)
        lowest, lower_quartile, median, upper_quartile, highest = nodes[cells].tolist()
        lowest_width, _, median_width, _, highest_width = widths[cells].tolist()
        interquartile_range = upper_quartile - lower_quartile
        core = max(interquartile_range, median_width / 2, 1e-12)

        low = lowest - _MARGIN * lowest_width
        high = highest + _MARGIN * highest_width
        extension = (high - low) / 2
        if is_cut_below:
            low -= extension
        if is_cut_above:
            high += extension

        is_settled = not (is_cut_below or is_cut_above) and interquartile_range > 0.9 * median_width
        return type(self)(median, core, (low, high), self.limits, self.n), is_settled

    def _cuts_off(self, first_mass: float, last_mass: float) -> tuple[bool, bool]:
        """Say for each end whether there is mass beyond it that the limits would let the axis reach."""
        is_cut_below = first_mass > _MOST_AT_END and self.ends[0] > self.limits[0]
        is_cut_above = last_mass > _MOST_AT_END and self.ends[1] < self.limits[1]
        return is_cut_below, is_cut_above
