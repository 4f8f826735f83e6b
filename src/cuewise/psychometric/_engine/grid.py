"""The grid on which one curve's posterior is integrated.

At every node of the rates, the grid has a plane of curves. One axis of the plane is the log scale. The other could be
the midpoint, but where the data fix some other point of the curve, the midpoint and the scale trade off along a
slanted ridge that a grid covers poorly. So the other axis is the pivot,

    pivot = midpoint + tilt · scale,

which is the stimulus at which z is `tilt` above its value at the midpoint. The tilt is chosen to straighten the ridge.
All stimuli here are in spans from the middle of those that were shown.
"""

import math

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise._ext import psychometric as kernel
from cuewise.psychometric._engine.axes import Axis
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.model import CurveModel, log_midpoint_prior, log_width_prior
from cuewise.psychometric._engine.rate_priors import RATE_PRIORS
from cuewise.psychometric._engine.rates import RateGrid, invert_cdf

_FEWEST_CELLS = 4 * np.pi  # that share a plane's mass, as for a Gaussian with a node every SD
_MOST_TILT = 3


class CurveGrid:
    """One curve's axes, and the posterior on them.

    `rates` has the fitted rates that the curve does not share with others. A pass over the grid is a call of
    `integrate` and then of `weigh`. The other methods read what the last pass found.
    """

    planes: Floats  # [node of all the rates, scale × pivot]: the posterior given the rates
    rate_mass: Floats  # [shared node, own node]: the posterior of all the rates
    _own_given_shared: Floats  # [shared node, own node]: the posterior of the own rates, given the shared ones
    _rate_values: dict[str, Floats]  # every rate, fitted or fixed, shaped to broadcast over the nodes

    def __init__(self, data: CurveData, model: CurveModel, rates: RateGrid, n_scales: int, n_pivots: int) -> None:
        self.data = data
        self.model = model
        self.rates = rates
        self.tilt = 0.0
        self._z_at_midpoint = model.function.middle
        self._width_in_scales = model.function.width

        # These are the log scales of a curve as narrow as one step between stimuli, and of one as wide as their span.
        narrow = math.log(data.step / self._width_in_scales)
        wide = -math.log(self._width_in_scales)
        self.log_scale = Axis(
            centre=(narrow + wide) / 2,
            core=1 + (wide - narrow) / 2,
            ends=(narrow - 3, wide + 3),
            limits=(narrow - 9, wide + 7),
            n=n_scales,
        )
        self.pivot = Axis(
            centre=data.likeliest_step(), core=min(2 * data.step, 0.3), ends=(-3, 3), limits=(-1e4, 1e4), n=n_pivots
        )

    def integrate(self, shared: RateGrid) -> Floats:
        """Evaluate the posterior everywhere. Give the log evidence at each node of the shared rates."""
        all_rates = RateGrid(shared.axes | self.rates.axes, self.model)
        self._rate_values = {name: getattr(self.model, name) for name in RATE_PRIORS} | all_rates.values()
        kernel_rates = self._kernel_rates(all_rates)

        scale = np.exp(self.log_scale.nodes)
        midpoint = self.pivot.nodes - self.tilt * scale[:, None]  # [scale, pivot]
        # At each point of the plane, z = offset + slope · stimulus.
        slope = (1 / scale).repeat(self.pivot.n)
        offset = self._z_at_midpoint - midpoint.ravel() * slope

        # The kernel turns each plane's log prior into its posterior, in place, and gives the log of its total.
        self.planes = np.empty((len(kernel_rates), slope.size))
        self.planes[:] = self._log_prior_mass(midpoint, scale).ravel()
        log_totals = np.empty(len(kernel_rates))
        kernel.integrate(self.model.shape, self.data.cells, offset, slope, kernel_rates, self.planes, log_totals)

        own_log_prior = self.rates.log_prior_mass()
        log_mass = log_totals.reshape(-1, own_log_prior.size) + own_log_prior
        self._own_given_shared, log_evidence = normalised(log_mass)
        return log_evidence

    def weigh(self, shared_mass: Floats) -> None:
        """Take the posterior of the shared rates, which depends on all of the observer's curves."""
        self.rate_mass = self._own_given_shared * shared_mass[:, None]

    def is_resolved(self) -> bool:
        """Say whether the planes spread their mass over enough cells."""
        # The sum of a plane's squared shares is one over the effective number of its cells.
        mean_sum_of_squares = self.rate_mass.ravel() @ np.vecdot(self.planes, self.planes)
        return bool(mean_sum_of_squares < 1 / _FEWEST_CELLS)

    def holds_its_mass(self) -> bool:
        """Say whether each of the curve's own axes spreads the mass over several cells, and cuts none of it off."""
        plane = self._marginal_plane()
        return (
            self.rates.holds(self._own_rate_mass())
            and self.log_scale.holds(plane.sum(axis=1))
            and self.pivot.holds(plane.sum(axis=0))
        )

    def refit(self) -> bool:
        """Move the axes to the mass, and say whether they were already there."""
        plane = self._marginal_plane()
        scale_mass = plane.sum(axis=1)
        scale = np.exp(self.log_scale.nodes)
        tilt = self._straightening_tilt(plane, scale_mass, scale)
        self.pivot, is_pivot_settled = self.pivot.refitted(plane, moves=(tilt - self.tilt) * scale)
        self.log_scale, is_scale_settled = self.log_scale.refitted(scale_mass)
        self.tilt = tilt
        are_rates_settled = self.rates.refit(self._own_rate_mass())
        return are_rates_settled and is_pivot_settled and is_scale_settled

    def resize(self, n_scales: int, n_pivots: int) -> None:
        self.log_scale = self.log_scale.resized(n_scales)
        self.pivot = self.pivot.resized(n_pivots)

    def rate_quantiles(self, levels: Floats) -> dict[str, Floats]:
        """Give the posterior quantiles of each of the curve's own rates."""
        return self.rates.quantiles(self._own_rate_mass(), levels)

    def draw(self, shared_node: Ints, uniforms: Floats) -> Floats:
        """Give draws of the midpoint, the scale, the guess rate and the lapse rate, as [parameter, draw].

        `shared_node` is each draw's node of the shared rates. `uniforms` has a row for the pivot, one for the scale,
        and then one for each of the curve's own rates. The rates are drawn first, then the scale given those, and then
        the pivot. The rates stay on their nodes, since that is where the planes were measured.
        """
        node = self.rates.draw_nodes(self._own_given_shared, shared_node, uniforms[2:])
        rows = self.planes.reshape(-1, self.pivot.n)  # [node × scale, pivot]
        row_mass = rows.sum(axis=1)
        row, scale_position = invert_cdf(row_mass.reshape(-1, self.log_scale.n), node, uniforms[1])
        _, pivot_position = invert_cdf(rows / row_mass[:, None], row, uniforms[0])

        scale = np.exp(self.log_scale.at(scale_position))
        midpoint = self.pivot.at(pivot_position) - self.tilt * scale
        grid_shape = np.broadcast(*self._rate_values.values()).shape
        guess = np.full(grid_shape, self._rate_values["guess"]).ravel()[node]
        lapse = np.full(grid_shape, self._rate_values["lapse"]).ravel()[node]
        return np.array([midpoint, scale, guess, lapse])

    def _kernel_rates(self, all_rates: RateGrid) -> Floats:
        """Give a row for each node of the rates, with the fields of `Rates` in `_ext/simd/models/curves.h`."""
        lapse = self._rate_values["lapse"]
        negative, positive = self.model.asymptotes(self._rate_values["guess"])
        fields = np.zeros((*all_rates.shape, 4))
        fields[..., 0] = positive.floor(lapse)
        fields[..., 1] = negative.floor(lapse)
        fields[..., 2] = positive.scale(lapse)
        if "overdispersion" in all_rates.axes:
            fields[..., 3] = self._rate_values["overdispersion"] ** -2 - 1  # the beta-binomial's concentration
        return fields.reshape(-1, 4)

    def _log_prior_mass(self, midpoint: Floats, scale: Floats) -> Floats:
        """Give the log of the prior's mass in each cell of the plane, up to a constant, as [scale, pivot]."""
        by_midpoint = log_midpoint_prior(midpoint) + np.log(self.pivot.widths)
        by_scale = log_width_prior(scale * self._width_in_scales, self.data.step) + np.log(self.log_scale.widths)
        return by_midpoint + by_scale[:, None]

    def _own_rate_mass(self) -> Floats:
        return self.rate_mass.sum(axis=0)

    def _marginal_plane(self) -> Floats:
        """Give the posterior with the rates integrated out, as [scale, pivot]."""
        return (self.rate_mass.ravel() @ self.planes).reshape(self.log_scale.n, -1)

    def _straightening_tilt(self, plane: Floats, scale_mass: Floats, scale: Floats) -> float:
        """Give the tilt at which the pivot would not depend on the scale, by regressing the one on the other."""
        # Narrow curves have the most weight, since they need the finest cells.
        mean_scale = scale_mass @ scale
        weights = scale_mass / (scale * scale + (mean_scale / 3) ** 2)
        centred_scale = scale - weights @ scale / weights.sum()

        # A cell of width w hides a variance of w² / 12, which counts when nearly all the mass is at one scale.
        mean_cell_width = scale_mass @ (scale * self.log_scale.widths)
        sum_of_squares = weights @ centred_scale**2 + weights.sum() * mean_cell_width**2 / 12
        pivot_totals = plane @ self.pivot.nodes  # each scale's mean pivot, times its mass
        sum_of_products = (weights * centred_scale / scale_mass) @ pivot_totals

        tilt = self.tilt - sum_of_products / sum_of_squares
        return min(max(tilt, -_MOST_TILT), _MOST_TILT)


def normalised(log_mass: Floats) -> tuple[Floats, Floats]:
    """Give each row of `log_mass` as shares that sum to 1, and the log of each row's total."""
    highest = log_mass.max(axis=1)
    mass = np.exp(np.maximum(log_mass - highest[:, None], -200))
    total = mass.sum(axis=1)
    return mass / total[:, None], highest + np.log(total)
