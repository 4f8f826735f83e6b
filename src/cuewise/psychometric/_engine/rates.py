"""A grid over the guess, lapse and overdispersion rates that are fitted."""

from typing import Self

import numpy as np
from scipy.special import expit

from cuewise._core.typing import Floats, Ints
from cuewise.psychometric._engine.axes import Axis
from cuewise.psychometric._engine.model import CurveModel

_LOGIT_LIMITS = {"guess": (-25.0, 8.0), "lapse": (-25.0, 8.0), "overdispersion": (-9.0, 5.0)}


class RateGrid:
    """An axis for the logit of each of some rates. With no rates, the grid has a single node.

    Wherever a method takes `mass`, it is the share of the posterior at each node. The nodes are numbered as in a
    flattened array that has one dimension for each axis.
    """

    def __init__(self, axes: dict[str, Axis], model: CurveModel) -> None:
        self.axes = axes
        self._priors = model.rate_priors

    @classmethod
    def initial(cls, names: list[str], n_nodes: int, model: CurveModel) -> Self:
        """Give each rate `n_nodes` nodes, placed before anything is known from the data."""
        axes = {}
        for name in names:
            if name == "guess" and model.lapse_bias:  # which is as likely to be near 1 as near 0
                axes[name] = Axis(centre=0, core=2, ends=(-12, 12), limits=(-25, 25), n=n_nodes)
            else:
                axes[name] = Axis(centre=-3, core=2, ends=(-10, 1.5), limits=_LOGIT_LIMITS[name], n=n_nodes)
        return cls(axes, model)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.n for axis in self.axes.values())

    def values(self) -> dict[str, Floats]:
        """Give each rate at its nodes, shaped to broadcast over the grid."""
        values = {}
        for index, (name, axis) in enumerate(self.axes.items()):
            n_later_axes = len(self.axes) - 1 - index
            values[name] = expit(axis.nodes).reshape([-1] + [1] * n_later_axes)
        return values

    def log_prior_mass(self) -> Floats:
        """Give the log of the prior's mass at each node, up to a constant."""
        log_mass = np.zeros(1)
        for name, axis in self.axes.items():
            rate = expit(axis.nodes)
            log_density = self._priors[name].log_density(rate) + np.log(rate * (1 - rate))  # of the logit
            log_mass = (log_mass[:, None] + (log_density + np.log(axis.widths))).ravel()
        return log_mass

    def holds(self, mass: Floats) -> bool:
        """Say whether every axis spreads the mass over several cells, and cuts none of it off."""
        return all(self.axes[name].holds(marginal) for name, marginal in self._marginals(mass).items())

    def refit(self, mass: Floats) -> bool:
        """Move the axes to the mass, and say whether they were all there already."""
        all_settled = True
        for name, marginal in self._marginals(mass).items():
            self.axes[name], is_settled = self.axes[name].refitted(marginal)
            all_settled = all_settled and is_settled
        return all_settled

    def resize(self, n_nodes: int) -> None:
        self.axes = {name: axis.resized(n_nodes) for name, axis in self.axes.items()}

    def quantiles(self, mass: Floats, levels: Floats) -> dict[str, Floats]:
        """Give each rate's posterior quantiles."""
        marginals = self._marginals(mass)
        return {name: expit(axis.quantiles(marginals[name], levels)) for name, axis in self.axes.items()}

    def draw_nodes(self, mass: Floats, row: Ints, uniforms: Floats) -> Ints:
        """Draw nodes, by drawing each rate given those before it.

        Here `mass` is [row, node], and `row` says which row each draw comes from. `uniforms` is [rate, draw], and may
        have rows to spare. Give each draw's index in the flattened `mass`.
        """
        n_rows = len(mass)
        for axis, uniform in zip(self.axes.values(), uniforms, strict=False):
            marginal = mass.reshape(n_rows, axis.n, -1).sum(axis=2)
            conditional = marginal / marginal.sum(axis=1, keepdims=True)
            # The cell that is drawn for this rate is the row from which the next rate is drawn.
            row, _ = invert_cdf(conditional, row, uniform)
            n_rows *= axis.n
        return row

    def _marginals(self, mass: Floats) -> dict[str, Floats]:
        mass = mass.reshape(self.shape)
        marginals = {}
        for index, name in enumerate(self.axes):
            other_axes = tuple(other for other in range(mass.ndim) if other != index)
            marginals[name] = mass.sum(axis=other_axes)
        return marginals


def invert_cdf(mass: Floats, row: Ints, uniform: Floats) -> tuple[Ints, Floats]:
    """Turn uniform numbers into draws, each from its own `row` of `mass`, whose rows sum to 1.

    Give each draw's index in the flattened `mass`, and its exact position in its row, counted in cells.
    """
    # The running total passes from r to r + 1 along row r, so one search serves all the rows.
    running_total = mass.cumsum()
    wanted_total = row + uniform
    cell = running_total.searchsorted(wanted_total)
    end_of_cell = cell - row * mass.shape[1] + 1
    overshoot = (running_total[cell] - wanted_total) / mass.ravel()[cell]
    return cell, end_of_cell - overshoot
