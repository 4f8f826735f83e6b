"""The lapse and guess rates that are typical of a study.

One curve says little of its rates, so their prior pulls on its slope and its place. That is well within the curve's own
interval, but it is the same pull for everyone, and a mean across observers does not shrink it. So a study's observers
take the rates' prior from each other.

The typical rates trade off against the typical slope. So the two are weighed together, on rough grids.
"""

from collections import defaultdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from cuewise._core.typing import Floats
from cuewise.psychometric._engine.axes import Axis
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.grid import CurveGrid
from cuewise.psychometric._engine.model import SHARED, CurveModel, log_width_prior
from cuewise.psychometric._engine.rates import RateGrid

FEWEST_OBSERVERS = 3
_MOST_CURVES = 200  # that are looked at
_MOST_WORTH = 40  # observers. The evidence of more is scaled down, since the grids and the priors' shapes are rough
# One SD would do if observers' rates were known to differ as much as their prior says. That is in doubt too.
_SDS_TO_EACH_SIDE = 1.4

_TYPICAL_RATES = np.geomspace(0.001, 0.55, 24)  # equally likely before the data, as are these
_TYPICAL_BIASES = np.linspace(0.05, 0.95, 11)
_OWN_RATES = Axis(centre=-2.5, core=2, ends=(-8, 1), limits=(-8, 1), n=11)  # in logits
_OWN_BIASES = Axis(centre=0, core=10, ends=(-3.5, 3.5), limits=(-3.5, 3.5), n=5)
_PLANE = (20, 16)  # the numbers of scales and of pivots
_MOST_PASSES = 4

# A condition's log scales are Gaussian. Their mean is sought about the median of its curves.
_LOG_SCALE_MEANS = np.linspace(-0.9, 0.9, 37)
_LOG_SCALE_SDS = np.array([0.07, 0.14, 0.28, 0.56, 1.1])


class _Scales(NamedTuple):
    """What one curve says of its scale, at each node of the rates."""

    log_scales: Floats  # on the curve's axis
    widths: Floats  # of their cells
    posterior: Floats  # [node, scale]
    prior: Floats  # the density that the scales had
    node_mass: Floats  # [candidate, node]: the posterior of the observer's rates


def learn_rates(observers: list[dict[Any, CurveData]], model: CurveModel) -> dict[str, list[float]]:
    """Give a few equally likely values of each fitted rate's typical size, from each observer's curves by condition."""
    names = [name for name in model.fitted_rates if name != "overdispersion"]
    if not names or len(observers) < FEWEST_OBSERVERS:
        return {}
    n_curves = sum(map(len, observers))
    observers = observers[:: min(-(-n_curves // _MOST_CURVES), len(observers) // FEWEST_OBSERVERS)]
    candidates = [_TYPICAL_BIASES if model.rate_priors[name].is_bias else _TYPICAL_RATES for name in names]
    log_likelihood = _log_likelihood(observers, model._replace(overdispersion=0.0), candidates)
    mass = softmax(log_likelihood * min(1, _MOST_WORTH / len(observers)))

    # In square roots the posterior is roughly Gaussian. The values lie to each side, along each of its axes.
    roots = np.sqrt(list(product(*candidates)))
    mean = mass @ roots
    variances, axes = np.linalg.eigh((roots - mean).T * mass @ (roots - mean))
    corners = np.array(list(product([-1, 1], repeat=len(names))))
    values = mean + _SDS_TO_EACH_SIDE * corners * np.sqrt(np.maximum(variances, 0)) @ axes.T
    typical = np.clip(values, roots.min(axis=0), roots.max(axis=0)) ** 2
    return dict(zip(names, typical.T.tolist(), strict=True))


def _log_likelihood(observers: list[dict[Any, CurveData]], model: CurveModel, candidates: list[Floats]) -> Floats:
    """Give that of each combination of the `candidates`, with every condition's population of scales integrated out."""
    axes = {name: _OWN_BIASES if model.rate_priors[name].is_bias else _OWN_RATES for name in model.fitted_rates}
    masses = [
        model.rate_priors[name]._replace(typical=typical).masses(_edges(axis))
        for (name, axis), typical in zip(axes.items(), candidates, strict=True)
    ]
    node_priors = masses[0] if len(masses) == 1 else np.kron(*masses)  # [candidate, node]
    if not all(getattr(model, name) == SHARED for name in axes):
        observers = [{condition: data} for own in observers for condition, data in own.items()]

    total, by_condition = np.zeros(len(node_priors)), defaultdict(list)
    for own in observers:
        grids, likelihood = _integrated(list(own.values()), RateGrid(axes, model), node_priors.mean(axis=0), model)
        evidence = node_priors @ likelihood
        total += np.log(evidence)
        for condition, grid in zip(own, grids, strict=True):
            by_condition[condition].append(_scales_of(grid, node_priors * likelihood / evidence[:, None]))
    return total + sum(_gain_from_population(alike) for alike in by_condition.values())


def _edges(axis: Axis) -> Floats:
    """Give those of a rate's cells, of which the outermost reach to 0 and 1."""
    return np.concatenate([[0], expit(axis.at(np.arange(1.0, axis.n))), [1]])


def _integrated(
    curves: list[CurveData], rates: RateGrid, prior: Floats, model: CurveModel
) -> tuple[list[CurveGrid], Floats]:
    """Move an observer's planes to their mass. Give them, and the relative likelihood at each node of the rates."""
    grids = [CurveGrid(data, model, RateGrid({}, model), *_PLANE) for data in curves]
    for n_done in range(1, _MOST_PASSES + 1):
        likelihood = softmax(sum(grid.integrate(rates) for grid in grids))
        for grid in grids:
            grid.weigh(prior * likelihood / (prior @ likelihood))
        # A refit moves the axes away from where the planes were measured, so another pass must follow it.
        if n_done == _MOST_PASSES or (n_done > 1 and all(grid.holds_its_mass() for grid in grids)):
            break
        for grid in grids:
            grid.refit()
    return grids, likelihood


def _scales_of(grid: CurveGrid, node_mass: Floats) -> _Scales:
    axis = grid.log_scale
    posterior = grid.planes.reshape(-1, axis.n, grid.pivot.n).sum(axis=2)
    prior = np.exp(log_width_prior(np.exp(axis.nodes) * grid.model.function.width, grid.data.step))
    return _Scales(axis.nodes + np.log(np.ptp(grid.data.ends)), axis.widths, posterior, prior, node_mass)


def _gain_from_population(curves: list[_Scales]) -> Floats:
    """Give what one condition's log likelihood gains under each candidate, once its scales have a population.

    Without one, any curve could be as steep as it liked, which favours high rates however many observers there are.
    """
    middle = np.median([curve.node_mass.mean(axis=0) @ curve.posterior @ curve.log_scales for curve in curves])
    gains = np.zeros(())
    for curve in curves:
        # A cell that is wider than the population is smoothed over. The indices are the scale, the mean and the SD.
        sds = np.hypot(_LOG_SCALE_SDS, curve.widths[:, None, None] / 2)
        z = (curve.log_scales[:, None, None] - middle - _LOG_SCALE_MEANS[:, None]) / sds
        densities = (np.exp(-z * z / 2) / sds).reshape(len(z), -1)
        gains = gains + np.log(curve.node_mass @ (curve.posterior / curve.prior) @ densities + 1e-300)
    return logsumexp(gains, axis=1)
