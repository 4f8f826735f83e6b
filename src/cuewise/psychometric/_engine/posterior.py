"""The posterior of curves that share rates, integrated on grids.

Each curve has a plane of midpoints and scales, which is integrated at every node of its rates. Curves meet only through
the rates that they share. Coarse grids find the mass, and fine ones measure it. The posterior is then handed on as
evenly spread draws, which involve no chance.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cuewise._core.typing import Floats, Ints
from cuewise._ext import psychometric as kernel
from cuewise.psychometric._engine.axes import Axis
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.model import RATE_PRIORS, SHARED, CurveModel, log_midpoint_prior, log_width_prior

N_DRAWS = 2048
# A Korobov lattice. By the P₂ criterion, no multiplier spreads this many points more evenly in five dimensions.
_LATTICE = (np.outer(659 ** np.arange(5), np.arange(N_DRAWS)) % N_DRAWS + 0.5) / N_DRAWS

# Nodes in the plane, and for each rate by how many are fitted. tests/psychometric holds these to a far finer grid.
_COARSE, _FINE, _FINEST = (16, 16), (32, 40), 256
_COARSE_RATES, _FINE_RATES = (0, 8, 8, 7), (0, 16, 18, 12)
_RATE_LIMITS = {"guess": (-25.0, 8.0), "lapse": (-25.0, 8.0), "overdispersion": (-9.0, 5.0)}  # of their logits
_COARSE_PASSES, _MAX_PASSES = 8, 40  # at most: two or three coarse ones and a fine one are usual
_FEWEST_CELLS = 4 * np.pi  # that share a plane's mass, as for a Gaussian with a node every SD


class CurvePosterior(NamedTuple):
    draws: Floats  # the midpoint and the scale, in spans from the middle of the stimuli; the guess and lapse rates
    rates: dict[str, Floats]  # the quantiles of each fitted rate
    is_resolved: bool


class _CurveGrid:
    """One curve's axes. The plane's are the log scale, and the `pivot`: the stimulus at which z is `tilt` above the
    midpoint's. Where the data fix some other point than the midpoint, that straightens the ridge that they leave."""

    def __init__(self, data: CurveData, model: CurveModel, own_rates: dict[str, Axis]) -> None:
        self.data, self.model, self.rates, self.tilt = data, model, own_rates, 0.0
        self._middle, self._width = model.function.middle, model.function.width
        finest, widest = math.log(data.step / self._width), -math.log(self._width)
        ends, limits = (finest - 3, widest + 3), (finest - 9, widest + 7)
        self.scale = Axis((finest + widest) / 2, 1 + (widest - finest) / 2, ends, limits, _COARSE[0])
        self.pivot = Axis(data.likeliest_step(), min(2 * data.step, 0.3), (-3, 3), (-1e4, 1e4), _COARSE[1])

    def integrate(self, shared: dict[str, Axis]) -> Floats:
        """Give the log evidence at the nodes of the shared rates."""
        axes = shared | self.rates
        self.values = values = _rate_values(self.model, axes)
        negative, positive = self.model.chances(values["guess"])
        rates = np.zeros((*(axis.n for axis in axes.values()), 4))
        rates[..., 0], rates[..., 1] = positive.floor(values["lapse"]), negative.floor(values["lapse"])
        rates[..., 2] = positive.scale(values["lapse"])
        if "overdispersion" in axes:
            rates[..., 3] = values["overdispersion"] ** -2 - 1

        scale = np.exp(self.scale.nodes)
        midpoint = self.pivot.nodes - self.tilt * scale[:, None]
        weights = log_midpoint_prior(midpoint) + np.log(self.pivot.widths)
        weights += (log_width_prior(scale * self._width, self.data.step) + np.log(self.scale.widths))[:, None]
        slope = (1 / scale).repeat(self.pivot.n)
        self.planes, log_totals = np.empty((rates.size // 4, slope.size)), np.empty(rates.size // 4)
        self.planes[:] = weights.ravel()
        offset = self._middle - midpoint.ravel() * slope
        kernel.integrate(
            self.model.shape, self.data.cells, offset, slope, rates.reshape(-1, 4), self.planes, log_totals
        )

        own = _log_rate_weights(self.rates)
        self.given_shared, evidence = _normalised(log_totals.reshape(-1, own.size) + own)
        return evidence

    def weigh(self, shared_mass: Floats) -> None:
        self.rate_mass = self.given_shared * shared_mass[:, None]

    def refit(self) -> bool:
        """Move the axes to the mass, and say whether they were already there."""
        plane = (self.rate_mass.ravel() @ self.planes).reshape(self.scale.n, -1)
        by_scale, scale = plane.sum(axis=1), np.exp(self.scale.nodes)
        # Regress the pivot on the scale, minding the narrow curves most, since they need the finest cells.
        weights = by_scale / (scale * scale + (by_scale @ scale / 3) ** 2)
        lever = scale - weights @ scale / weights.sum()
        spread = weights @ lever**2 + weights.sum() * (by_scale @ (scale * self.scale.widths)) ** 2 / 12
        tilt = min(max(self.tilt - (weights * lever / by_scale) @ (plane @ self.pivot.nodes) / spread, -3), 3)
        self.pivot, has_pivot = self.pivot.refitted(plane, (tilt - self.tilt) * scale)
        self.scale, has_scale = self.scale.refitted(by_scale)
        self.tilt = tilt
        return _refit(self.rates, self.rate_mass.sum(axis=0)) and has_pivot and has_scale

    def is_resolved(self) -> bool:
        return bool(self.rate_mass.ravel() @ np.vecdot(self.planes, self.planes) < 1 / _FEWEST_CELLS)

    def resize(self, n_scales: int, n_pivots: int) -> None:
        self.scale, self.pivot = self.scale.resized(n_scales), self.pivot.resized(n_pivots)

    def draw(self, shared_node: Ints, uniform: Floats) -> Floats:
        """Invert each conditional distribution in turn. Rates stay on their nodes, where their planes were measured."""
        node = _draw_nodes(self.rates, self.given_shared, shared_node, uniform[2:])
        rows = self.planes.reshape(-1, self.pivot.n)
        row_mass = rows.sum(axis=1)
        row, scale_at = _invert(row_mass.reshape(-1, self.scale.n), node, uniform[1])
        _, pivot_at = _invert(rows / row_mass[:, None], row, uniform[0])
        draws, shape = np.empty((4, N_DRAWS)), np.broadcast(*self.values.values()).shape
        draws[1] = np.exp(self.scale.at(scale_at))
        draws[0] = self.pivot.at(pivot_at) - self.tilt * draws[1]
        draws[2], draws[3] = (np.full(shape, self.values[name]).ravel()[node] for name in ("guess", "lapse"))
        return draws


def floats_per_curve(model: CurveModel) -> int:
    """Give the size of a curve's grid, which is held until its observer is done."""
    n_rates = len(model.fitted_rates)
    return int(math.prod(_FINE) * _FINE_RATES[n_rates] ** n_rates)


def integrate(curves: Sequence[CurveData], model: CurveModel, levels: Floats) -> list[CurvePosterior]:
    """Give the posterior of each of one observer's curves, with its rates' quantiles at `levels`."""
    fitted = model.fitted_rates
    first = {name: Axis(-3, 2, (-10, 1.5), _RATE_LIMITS[name], _COARSE_RATES[len(fitted)]) for name in fitted}
    shared = {name: axis for name, axis in first.items() if getattr(model, name) == SHARED}
    grids = [_CurveGrid(data, model, {k: axis for k, axis in first.items() if k not in shared}) for data in curves]

    def evaluate() -> Floats:
        mass = _normalised((_log_rate_weights(shared) + sum(grid.integrate(shared) for grid in grids))[None])[0][0]
        for grid in grids:
            grid.weigh(mass)
        return mass

    for index in range(_COARSE_PASSES):
        mass = evaluate()
        if all([_refit(shared, mass), *(grid.refit() for grid in grids)]) and index:
            break
    for axes in (shared, *(grid.rates for grid in grids)):
        axes.update({name: axis.resized(_FINE_RATES[len(fitted)]) for name, axis in axes.items()})
    for grid in grids:
        grid.resize(*_FINE)
    for index in range(_MAX_PASSES):
        mass = evaluate()
        is_sound = [grid.is_resolved() and _holds_its_mass(grid, shared, mass) for grid in grids]
        if all(is_sound) or index == _MAX_PASSES - 1:
            break
        _refit(shared, mass)
        for grid in grids:
            is_blurred = not grid.is_resolved()
            if grid.refit() and is_blurred and grid.scale.n * grid.rate_mass.size**0.25 < 2 * _FINEST:
                grid.resize(2 * grid.scale.n, 2 * grid.pivot.n)

    node = _draw_nodes(shared, mass[None], np.zeros(N_DRAWS, np.intp), _LATTICE)
    return [
        CurvePosterior(
            grid.draw(node, _LATTICE[len(shared) :, _shuffled_within(node, index)]),
            _rate_quantiles(shared, mass, levels) | _rate_quantiles(grid.rates, grid.rate_mass.sum(axis=0), levels),
            is_sound[index],
        )
        for index, grid in enumerate(grids)
    ]


def _holds_its_mass(grid: _CurveGrid, shared: dict[str, Axis], shared_mass: Floats) -> bool:
    plane = (grid.rate_mass.ravel() @ grid.planes).reshape(grid.scale.n, -1)
    margins = [*_margins(shared, shared_mass), *_margins(grid.rates, grid.rate_mass.sum(axis=0))]
    axes = [*shared.values(), *grid.rates.values(), grid.scale, grid.pivot]
    return all(map(Axis.holds, axes, [*margins, plane.sum(axis=1), plane.sum(axis=0)]))


def _shuffled_within(node: Ints, index: int) -> Ints | slice:
    """Given the shared rates, curves are independent, so each takes the lattice's points in an order of its own."""
    if not index:
        return slice(None)
    order = np.empty_like(node)
    order[np.argsort(node, kind="stable")] = np.argsort(node + np.random.default_rng(index).random(N_DRAWS))
    return order


def _draw_nodes(axes: dict[str, Axis], mass: Floats, row: Ints, uniforms: Floats) -> Ints:
    """Draw one rate after another from each `row` of `mass`, and give the flat index of the node."""
    n_rows = len(mass)
    for axis, uniform in zip(axes.values(), uniforms, strict=False):
        margin = mass.reshape(n_rows, axis.n, -1).sum(axis=2)
        row, n_rows = _invert(margin / margin.sum(axis=1, keepdims=True), row, uniform)[0], n_rows * axis.n
    return row


def _invert(mass: Floats, row: Ints, uniform: Floats) -> tuple[Ints, Floats]:
    """Find each `uniform` in its own row of `mass`, which sums to 1. Give its flat cell, and its place in the row."""
    totals, n = mass.cumsum(), mass.shape[1]
    wanted = row + uniform
    cell = totals.searchsorted(wanted)
    return cell, cell - row * n + 1 - (totals[cell] - wanted) / mass.ravel()[cell]


def _normalised(log_mass: Floats) -> tuple[Floats, Floats]:
    """Give each row as shares, and the log of its total."""
    top = log_mass.max(axis=1)
    mass = np.exp(np.maximum(log_mass - top[:, None], -200))
    total = mass.sum(axis=1)
    return mass / total[:, None], top + np.log(total)


def _rate_values(model: CurveModel, axes: dict[str, Axis]) -> dict[str, Floats]:
    """Give every rate, shaped to broadcast over the nodes of those that are fitted."""
    values = {name: getattr(model, name) for name in RATE_PRIORS}
    for index, (name, axis) in enumerate(axes.items(), 1):
        values[name] = expit(axis.nodes).reshape(-1, *[1] * (len(axes) - index))
    return values


def _log_rate_weights(axes: dict[str, Axis]) -> Floats:
    """A Beta(a, b) prior on a rate is rate^a (1 − rate)^b on its logit."""
    total = np.zeros(1)
    for name, axis in axes.items():
        a, b = RATE_PRIORS[name]
        total = (
            total[:, None] + (a * axis.nodes - (a + b) * np.logaddexp(0, axis.nodes) + np.log(axis.widths))
        ).ravel()
    return total


def _margins(axes: dict[str, Axis], mass: Floats) -> list[Floats]:
    mass, every = mass.reshape([axis.n for axis in axes.values()]), range(len(axes))
    return [mass.sum(axis=tuple(other for other in every if other != index)) for index in every]


def _refit(axes: dict[str, Axis], mass: Floats) -> bool:
    found = {
        name: axis.refitted(margin) for (name, axis), margin in zip(axes.items(), _margins(axes, mass), strict=True)
    }
    axes.update({name: axis for name, (axis, _) in found.items()})
    return all(is_settled for _, is_settled in found.values())


def _rate_quantiles(axes: dict[str, Axis], mass: Floats, levels: Floats) -> dict[str, Floats]:
    return {
        name: expit(axes[name].quantiles(own, levels)) for name, own in zip(axes, _margins(axes, mass), strict=True)
    }
