"""The search for each model's highest peak."""

from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from cuewise._core.typing import Bools, Floats
from cuewise.cues._models.fitting.likelihood import ObserverLikelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.strategies import STRATEGIES

AGREEMENT = 0.1  # nats
_SAME_MODEL = 0.01  # nats by which a model must beat one nested in it, to count as more than that one
_POLISHED, _WITHIN = 3, 2.0  # how many peaks of the coarse likelihood are climbed exactly, and how near the top

# Where searches start, in ranges of the stimuli for what has their units.
_STARTS = {
    "sigma": (0.015, 0.25, 1),
    "prior_sd": (0.012, 2, 1),
    "motor_sd": (0.004, 0.05, 1),
    "kappa": (0.03, 0.7, 1),
    "growth": (0.3, 5, -1),
    "p_common": (0.15, 0.97, 0),
    "p_reported": (0.3, 0.95, 0),
    "lapse": (0.01, 0.04, 0),
}


class SearchResult(NamedTuple):
    point: Floats
    log_likelihood: float
    n_parameters: int
    n_starts: int
    n_agreeing: int
    sits_on: str
    is_inert: Bools  # by free coordinate: whether it changes nothing,
    is_tied: Bools  # and whether others can make up for it exactly
    rivals: Floats  # where the starts ended


def search(likelihood: ObserverLikelihood, simpler: dict[str, SearchResult], n_starts: int) -> SearchResult:
    """Climb from a space-filling design, half of which takes its noises from the peaks of the `simpler` models."""
    strategy, parameters, transform = STRATEGIES[likelihood.model], likelihood.parameters, likelihood.transform
    starts = _design(likelihood, n_starts if likelihood.rule else max(n_starts // 4, 1))
    structure = _structure(likelihood, starts[:4])
    is_noise = np.isin(parameters.kinds, ["sigma", "growth", "motor_sd", "prior_mean"])
    for index, found in enumerate(simpler.values() if likelihood.rule else ()):
        known = is_noise & np.isin(np.arange(is_noise.size), likelihood.free)
        starts[index : len(starts) // 2 : len(simpler), known] = found.point[known]
        if index < len(starts):
            starts[index, parameters.place("prior_sd")] = found.point[parameters.place("prior_sd")]

    rough = maximise(likelihood, starts, tolerance=0.005, is_race=True)
    order = np.argsort(-rough.values, kind="stable")
    gaps = rough.values[order[0]] - rough.values[order]
    leaders = order[(np.diff(gaps, prepend=-np.inf) > AGREEMENT / 2) & (gaps < _WITHIN)][:_POLISHED]
    peaks = maximise(likelihood, rough.points[leaders], exact=True, tolerance=2e-4, max_steps=40)
    best = int(peaks.values.argmax())
    point, value, sits_on = peaks.points[best], float(peaks.values[best]), ""
    ends = rough.values - rough.values[leaders[best]] + value

    for name, limit in strategy.nested.items():
        rule = parameters.place(str(strategy.rule))
        is_allowed = parameters.low[rule] <= limit <= parameters.high[rule]
        if name in simpler and is_allowed and simpler[name].log_likelihood > value - _SAME_MODEL * (not sits_on):
            point, value, sits_on = simpler[name].point.copy(), simpler[name].log_likelihood, name
            point[rule] = transform.place(np.full(point.size, limit))[rule]
    n_agreeing = max(int(np.sum(ends > value - AGREEMENT)), 1)
    return SearchResult(point, value, structure[0], len(starts), n_agreeing, sits_on, *structure[1:], rough.points)


def _design(likelihood: ObserverLikelihood, n_starts: int) -> Floats:
    parameters, transform = likelihood.parameters, likelihood.transform
    ranges = np.array([_STARTS.get(kind, (1, 1, 0)) for kind in parameters.kinds], float)
    shown = ranges[:, :2].T * parameters.scale ** ranges[:, 2]
    mean = parameters.place("prior_mean")
    shown[:, mean] = np.quantile(likelihood.cells.stimuli[0], [0.25, 0.75])
    low, high = np.clip(transform.place(shown), transform.low, transform.high)
    # Bounds that miss the usual range are searched whole.
    is_missed = (low == high) & (np.arange(low.size) != mean)
    low, high = np.where(is_missed, transform.low, low), np.where(is_missed, transform.high, high)
    # The leading axes of a Sobol sequence fill space best, so they go to what the peaks differ in.
    order = sorted(likelihood.free, key=lambda j: parameters.kinds[j] not in ("prior_sd", likelihood.rule))
    starts = np.tile(low, (n_starts, 1))
    if order:
        unit = qmc.Sobol(len(order), scramble=False).random_base2(n_starts.bit_length())[1 : n_starts + 1]
        starts[:, order] += unit * (high[order] - low[order])
    return starts


def _structure(likelihood: ObserverLikelihood, points: Floats) -> tuple[int, Bools, Bools]:
    """Count the parameters that the design can tell apart, by the rank of the predictions' derivatives."""
    likelihood = ObserverLikelihood(likelihood.model, likelihood.cells.thinned(24), likelihood.parameters)
    predicted, slopes = likelihood.slopes(points, exact=True)
    slopes = slopes / np.where(likelihood.is_setting, predicted, 1)[:, None]
    sizes = np.linalg.norm(slopes, axis=2, keepdims=True)
    is_moved = sizes > 1e-6
    if not is_moved.any():
        return 0, np.ones(slopes.shape[1], bool), np.ones(slopes.shape[1], bool)
    unit = np.where(is_moved, slopes / np.maximum(sizes, 1e-6), 0)
    strengths, directions = np.linalg.eigh(unit @ unit.swapaxes(1, 2))
    is_flat = strengths < 1e-9
    typical = int(is_flat.sum(axis=1).argmin())
    is_tied = np.linalg.norm(directions[typical][:, is_flat[typical]], axis=1) > 0.01
    return int(np.sum(~is_flat[typical])), ~is_moved.any(axis=(0, 2)), is_tied
