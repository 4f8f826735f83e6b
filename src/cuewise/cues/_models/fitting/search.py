"""The search for a model's global maximum, among the several local ones that its likelihood may have.

The coarse likelihood is maximised from each start of a space-filling design, and the few best maxima are refined with
the exact likelihood. A model that then does no better than one nested in it takes that one's fit, and "sits on" it.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._models.fitting.likelihood import Likelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.parameters import BIASES
from cuewise.cues._models.fitting.strategies import STRATEGIES

AGREEMENT = 0.1  # nats, within which two starts count as having reached the same maximum
_SAME_MODEL = 0.01  # nats by which a model must beat one nested in it, to count as more than that one
_MOST_REFINED = 3  # maxima of the coarse likelihood
_REFINED_WITHIN = 2.0  # nats of the best of them


class Identifiability(NamedTuple):
    """Which of a model's free parameters the design can tell apart."""

    n_parameters: int
    is_inert: Bools  # by free coordinate: whether it changes no prediction
    is_tied: Bools  # likewise: whether it is inert, or others can make up for it exactly


class SearchResult(NamedTuple):
    point: Floats
    log_likelihood: float
    sits_on: str  # the nested model that the fit has become, or ""
    n_starts: int
    n_agreeing: int  # the starts that reached the maximum
    local_maxima: Floats  # [start, parameter]: where each start ended
    identifiability: Identifiability


def search(
    likelihood: Likelihood, simpler: dict[str, SearchResult], n_starts: int, also_from: Floats | None = None
) -> SearchResult:
    """Find the maximum of a likelihood, given the fits of any `simpler` models to the same observer."""
    starts = likelihood.starts(n_starts)
    identifiability = _identifiability(likelihood, starts[:4])
    _borrow_from_simpler(starts, likelihood, list(simpler.values()))
    if also_from is not None:
        starts[-1] = np.clip(also_from, likelihood.transform.low, likelihood.transform.high)

    coarse = maximise(likelihood, starts, tolerance=0.005, drop_hopeless=True)
    leaders = _distinct_leaders(coarse.log_likelihoods)
    refined = maximise(likelihood, coarse.points[leaders], exact=True, tolerance=2e-4, max_steps=40)
    best = int(refined.log_likelihoods.argmax())
    highest = float(refined.log_likelihoods[best])
    # The coarse values are shifted to agree with the exact one at the best maximum.
    reached_by_start = coarse.log_likelihoods - coarse.log_likelihoods[leaders[best]] + highest

    point, highest, sits_on = _prefer_nested(likelihood, simpler, refined.points[best], highest)
    n_agreeing = int(np.sum(reached_by_start > highest - AGREEMENT))
    return SearchResult(
        point=point,
        log_likelihood=highest,
        sits_on=sits_on,
        n_starts=n_starts,
        n_agreeing=max(n_agreeing, 1),
        local_maxima=coarse.points,
        identifiability=identifiability,
    )


def _borrow_from_simpler(starts: Floats, likelihood: Likelihood, simpler: list[SearchResult]) -> None:
    """Give the first half of the starts the noises and the biases of the simpler fits, in turn and in place.

    One start for each simpler fit takes the SD of its prior too.
    """
    parameters = likelihood.parameters
    is_free = np.isin(np.arange(len(parameters.names)), likelihood.free)
    is_borrowed = is_free & parameters.of_kind("sigma", "growth", "motor_sd", *BIASES)
    prior_sd = parameters.of_kind("prior_sd")
    for turn, fit in enumerate(simpler):
        borrowers = slice(turn, len(starts) // 2, len(simpler))
        starts[borrowers, is_borrowed] = fit.point[is_borrowed]
        if turn < len(starts):
            starts[turn, prior_sd] = fit.point[prior_sd]


def _distinct_leaders(log_likelihoods: Floats) -> Ints:
    """Pick the starts that ended highest, best first, passing over any that seems to repeat the one before it."""
    best_first = np.argsort(-log_likelihoods, kind="stable")
    behind = log_likelihoods[best_first[0]] - log_likelihoods[best_first]
    is_distinct = np.diff(behind, prepend=-np.inf) > AGREEMENT / 2
    is_near_top = behind < _REFINED_WITHIN
    return best_first[is_distinct & is_near_top][:_MOST_REFINED]


def _prefer_nested(
    likelihood: Likelihood, simpler: dict[str, SearchResult], point: Floats, log_likelihood: float
) -> tuple[Floats, float, str]:
    """Give the best nested fit that is as good as this one, or else this one: its point, log-likelihood and name."""
    parameters, sits_on = likelihood.parameters, ""
    if likelihood.rule is None:
        return point, log_likelihood, sits_on

    rule = parameters.of_kind(likelihood.rule)
    for name, limit in STRATEGIES[likelihood.model].nested.items():
        is_within_bounds = parameters.low[rule].max() <= limit <= parameters.high[rule].min()
        if name not in simpler or not is_within_bounds:
            continue
        # A nested model is favoured over the full one, but not over another nested one.
        allowance = 0.0 if sits_on else _SAME_MODEL
        if simpler[name].log_likelihood > log_likelihood - allowance:
            sits_on = name
            log_likelihood = simpler[name].log_likelihood
            point = simpler[name].point.copy()
            point[rule] = likelihood.transform.coordinates(np.full(point.size, limit))[rule]
    return point, log_likelihood, sits_on


def _identifiability(likelihood: Likelihood, points: Floats) -> Identifiability:
    """Count the parameters that the design can tell apart, by the rank of the predictions' derivatives.

    The rank can be lower at a special point, so it is taken at whichever of the `points` has the highest.
    """
    likelihood = likelihood.thinned()
    predicted, slopes = likelihood.slopes(points, exact=True)
    # A density has the units of the stimuli, so a setting's derivative is taken of its logarithm.
    slopes = slopes / np.where(likelihood.is_setting, predicted, 1)[:, None]  # [point, free coordinate, cell]
    lengths = np.linalg.norm(slopes, axis=2, keepdims=True)
    has_effect = lengths > 1e-6
    if not has_effect.any():
        n_free = likelihood.free.size
        return Identifiability(0, is_inert=np.ones(n_free, bool), is_tied=np.ones(n_free, bool))

    unit_slopes = np.where(has_effect, slopes / np.maximum(lengths, 1e-6), 0)
    eigenvalues, eigenvectors = np.linalg.eigh(unit_slopes @ unit_slopes.swapaxes(1, 2))
    is_flat = eigenvalues < 1e-9  # [point, direction]: whether moving that way changes no prediction
    typical = int(is_flat.sum(axis=1).argmin())
    flat_directions = eigenvectors[typical][:, is_flat[typical]]
    return Identifiability(
        n_parameters=int(np.sum(~is_flat[typical])),
        is_inert=~has_effect.any(axis=(0, 2)),
        is_tied=np.linalg.norm(flat_directions, axis=1) > 0.01,
    )
