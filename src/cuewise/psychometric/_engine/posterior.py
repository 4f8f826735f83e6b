"""The joint posterior of one observer's curves, integrated on grids.

Each curve has a plane of midpoints and scales, which is integrated at every node of its rates. Given the rates that
they share, the curves are independent, so each has a grid of its own. Coarse grids find the posterior's mass, and fine
ones measure it. The posterior is then handed on as evenly spread draws, which are the same on every run.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.grid import CurveGrid, normalised
from cuewise.psychometric._engine.model import SHARED, CurveModel
from cuewise.psychometric._engine.rates import RateGrid

N_DRAWS = 2048
# A Korobov lattice, [dimension, draw], takes the place of uniform random numbers. By the P₂ criterion, no multiplier
# spreads this many points more evenly in five dimensions.
_LATTICE = (np.outer(659 ** np.arange(5), np.arange(N_DRAWS)) % N_DRAWS + 0.5) / N_DRAWS

# The numbers of scales and of pivots in a plane. tests/psychometric holds these and the rates' to a far finer grid.
_COARSE = (16, 16)
_FINE = (32, 40)
# The nodes of each rate, when no, one, two or three rates are fitted.
_COARSE_RATES = (0, 8, 8, 7)
_FINE_RATES = (0, 16, 18, 12)
_REFINEMENT_LIMIT = 512  # on the number of scales, times the fourth root of the number of the rates' nodes

# Two or three coarse passes and one fine pass are usual.
_MOST_COARSE_PASSES = 8
_MOST_FINE_PASSES = 40


class CurvePosterior(NamedTuple):
    """One curve's posterior.

    `draws` is [parameter, draw]. Its rows are the midpoint and the scale, in spans from the middle of the stimuli, and
    then the guess and lapse rates.
    """

    draws: Floats
    rates: dict[str, Floats]  # the quantiles of each fitted rate
    is_resolved: bool  # whether the grid was fine enough, and cut off none of the mass


def floats_per_curve(model: CurveModel) -> int:
    """Give the size of a curve's grid, which is held until its observer is done."""
    return int(math.prod(_FINE) * _n_fine_nodes(model) ** len(model.fitted_rates))


def _n_fine_nodes(model: CurveModel) -> int:
    """Give the nodes of each rate. A lapse rate and its bias hardly trade off, so they need fewer than other pairs."""
    n_rates = len(model.fitted_rates)
    return _FINE_RATES[n_rates] - (6 if model.lapse_bias and n_rates == 2 else 0)


def integrate(curves: Sequence[CurveData], model: CurveModel, levels: Floats) -> list[CurvePosterior]:
    """Give the posterior of each of one observer's curves, with its rates' quantiles at `levels`."""
    fitted_rates = model.fitted_rates
    shared_names = [name for name in fitted_rates if getattr(model, name) == SHARED]
    own_names = [name for name in fitted_rates if name not in shared_names]

    n_coarse = _COARSE_RATES[len(fitted_rates)]
    shared = RateGrid.initial(shared_names, n_coarse, model)
    grids = [CurveGrid(data, model, RateGrid.initial(own_names, n_coarse, model), *_COARSE) for data in curves]
    _find_mass(shared, grids)

    n_fine = _n_fine_nodes(model)
    shared.resize(n_fine)
    for grid in grids:
        grid.rates.resize(n_fine)
        grid.resize(*_FINE)
    shared_mass, is_resolved = _measure_mass(shared, grids)

    # The lattice's first dimensions go to the shared rates, whose draws are the same for all the curves.
    shared_node = shared.draw_nodes(shared_mass[None], np.zeros(N_DRAWS, np.intp), _LATTICE)
    shared_quantiles = shared.quantiles(shared_mass, levels)
    posteriors = []
    for index, grid in enumerate(grids):
        uniforms = _LATTICE[len(shared_names) :, _order_of_points(shared_node, index)]
        draws = grid.draw(shared_node, uniforms)
        posteriors.append(CurvePosterior(draws, shared_quantiles | grid.rate_quantiles(levels), is_resolved[index]))
    return posteriors


def _evaluate(shared: RateGrid, grids: list[CurveGrid]) -> Floats:
    """Make one pass over every grid, and give the posterior's mass at each node of the shared rates."""
    log_likelihood = sum(grid.integrate(shared) for grid in grids)
    log_mass = shared.log_prior_mass() + log_likelihood
    (shared_mass,), _ = normalised(log_mass[None])
    for grid in grids:
        grid.weigh(shared_mass)
    return shared_mass


def _find_mass(shared: RateGrid, grids: list[CurveGrid]) -> None:
    """Move all the axes to the mass, until they settle. There are always at least two passes."""
    for index in range(_MOST_COARSE_PASSES):
        shared_mass = _evaluate(shared, grids)
        is_shared_settled = shared.refit(shared_mass)
        is_grid_settled = [grid.refit() for grid in grids]
        if is_shared_settled and all(is_grid_settled) and index > 0:
            return


def _measure_mass(shared: RateGrid, grids: list[CurveGrid]) -> tuple[Floats, list[bool]]:
    """Evaluate the grids, moving and refining them until they all resolve their mass.

    Give the posterior's mass at each node of the shared rates, and whether each curve's grid was resolved in the end.
    """
    for index in range(_MOST_FINE_PASSES):
        shared_mass = _evaluate(shared, grids)
        holds_shared_mass = shared.holds(shared_mass)
        is_resolved = [holds_shared_mass and grid.is_resolved() and grid.holds_its_mass() for grid in grids]
        # After the last pass the axes must stay where the mass was measured.
        if all(is_resolved) or index == _MOST_FINE_PASSES - 1:
            break
        shared.refit(shared_mass)
        for grid in grids:
            _improve(grid)
    return shared_mass, is_resolved


def _improve(grid: CurveGrid) -> None:
    """Move a grid to its mass. If it was already there but is too coarse, double the nodes on its plane's axes."""
    is_too_coarse = not grid.is_resolved()
    is_settled = grid.refit()
    can_grow = grid.log_scale.n * grid.rate_mass.size**0.25 < _REFINEMENT_LIMIT
    if is_settled and is_too_coarse and can_grow:
        grid.resize(2 * grid.log_scale.n, 2 * grid.pivot.n)


def _order_of_points(shared_node: Ints, curve_index: int) -> Ints | slice:
    """Give the order in which one curve takes the lattice's points.

    Given the shared rates the curves are independent, and their draws must be too. So every curve but the first
    shuffles the points among the draws that have the same shared node.
    """
    if curve_index == 0:
        return slice(None)
    jitter = np.random.default_rng(curve_index).random(N_DRAWS)
    order = np.empty_like(shared_node)
    order[np.argsort(shared_node, kind="stable")] = np.argsort(shared_node + jitter)
    return order
