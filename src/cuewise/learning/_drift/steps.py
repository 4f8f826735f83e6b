"""The posterior of the SDs of the random walk's steps.

For any set of step SDs, a `RandomWalk` gives the evidence: the probability of the responses with the weights integrated
out. This module integrates over the SDs that are learned, working with their logarithms, in three stages.

1. `find_mode` finds the mode of their posterior.
2. `find_axes` traces the posterior along each SD's axis, with the others held at the mode.
3. `integrate` uses the product of those curves as the proposal for importance sampling.

A set of SDs is [kind of step, weight]. Its learned log SDs are a vector, in the order in which a mask picks them out.
Evidence is always a logarithm here.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext.density import CHAINS
from cuewise.learning._drift.walk import Moments, RandomWalk

PRIOR_SCALES = np.array([0.05, 0.5, 1.0, 1.0])  # of the half-normal prior on each kind of step's SD

_MOST_ITERATIONS = 40
_STEP_LENGTHS = np.array([0.3, 0.7, 1.2, 2.2])  # multiples of the scoring step, which are tried together
_CLOSE_ENOUGH = 0.05  # the squared distance that is left to the mode, in posterior SDs

_OFFSETS = np.array([-5, -3, -1.8, -0.8, 0.9, 1.9, 3.4])  # where an axis is evaluated, in widths from the mode
_N_CELLS = 120  # of a histogram, between the first and last of those points
_TAIL = np.arange(40, 0, -1) / 4  # how far below the first point the histogram has further edges

WANTED_DRAWS = 20  # effective ones
_BATCH = 32
_MOST_DRAWS = 256
_MOST_LOG_WEIGHT = 300  # so that an importance weight neither overflows nor vanishes


class StepMode(NamedTuple):
    """The mode of the posterior of the log SDs."""

    sds: Floats  # [kind of step, weight], including those that are fixed, and zeros for steps that are absent
    is_learned: Bools  # [kind of step, weight]
    evidence: float  # at these SDs
    widths: Floats  # the approximate posterior SD of each learned log SD

    @property
    def log_sds(self) -> Floats:
        """The logarithms of the learned SDs."""
        return np.log(self.sds[self.is_learned])

    @property
    def prior_scales(self) -> Floats:
        """The scale of each learned SD's prior."""
        kind_of_step, _ = np.nonzero(self.is_learned)
        return PRIOR_SCALES[kind_of_step]

    def with_log_sds(self, log_sds: Floats) -> Floats:
        """Turn [set, learned log SD] into whole sets, [set, kind of step, weight]."""
        sds = np.tile(self.sds, (len(log_sds), 1, 1))
        sds[:, self.is_learned] = np.exp(log_sds)
        return sds

    def log_mass(self) -> float:
        """Give Laplace's estimate of the evidence with the learned SDs integrated out."""
        log_prior = _log_prior(self.log_sds, self.prior_scales)
        log_volume = np.log(np.sqrt(2 * np.pi) * self.widths)
        return self.evidence + float(np.sum(log_prior + log_volume))


class Marginal(NamedTuple):
    """One log SD's posterior as a histogram, with the other SDs held at the mode."""

    edges: Floats
    cumulative: Floats  # the share of the posterior below each edge
    log_gain: float  # the evidence with this SD integrated out, less the evidence at the mode

    def quantiles(self, levels: Floats) -> Floats:
        return np.interp(levels, self.cumulative, self.edges)

    def log_density(self, log_sds: Floats) -> Floats:
        densities = np.diff(self.cumulative) / np.diff(self.edges)
        cell = np.clip(np.searchsorted(self.edges, log_sds) - 1, 0, densities.size - 1)
        return np.log(densities[cell])


def _log_prior(log_sds: Floats, scales: Floats | float) -> Floats:
    """Give the log density of a log SD, when the SD itself is half-normal. The first term is the Jacobian."""
    return log_sds - np.exp(2 * log_sds) / (2 * scales**2) + np.log(np.sqrt(2 / np.pi) / scales)


def find_mode(walk: RandomWalk, sds: Floats, is_learned: Bools) -> StepMode:
    """Maximise the posterior of the learned log SDs by Fisher scoring, starting from `sds`."""
    mode = StepMode(sds, is_learned, evidence=0.0, widths=np.empty(0))
    scales = mode.prior_scales
    candidates = mode.log_sds[None]  # [candidate, learned log SD]
    highest_so_far = -np.inf
    for _ in range(_MOST_ITERATIONS):
        candidate_sds = mode.with_log_sds(candidates)
        evidence = walk.evidence(candidate_sds)
        log_posterior = evidence + _log_prior(candidates, scales).sum(axis=1)
        best = int(log_posterior.argmax())
        if log_posterior[best] <= highest_so_far:
            break
        highest_so_far = log_posterior[best]

        # The walk differentiates by each variance v, and d / d log SD = 2v · d / dv. The data's information on a log SD
        # is about the degrees of freedom that its steps use. The terms with the scales are the prior's.
        variance = np.exp(2 * candidates[best])
        by_log_variance, degrees_of_freedom = walk.slopes(best)[:, is_learned] * variance
        gradient = 2 * by_log_variance + 1 - variance / scales**2
        curvature = degrees_of_freedom + 1 + 2 * variance / scales**2
        mode = StepMode(candidate_sds[best], is_learned, float(evidence[best]), widths=curvature**-0.5)
        if np.sum(gradient**2 / curvature) < _CLOSE_ENOUGH:
            break

        scoring_step = np.clip(gradient / curvature, -1, 1)
        candidates = candidates[best] + _STEP_LENGTHS[:, None] * scoring_step
    return mode


def find_axes(walk: RandomWalk, mode: StepMode) -> list[Marginal]:
    """Give the posterior of each learned log SD, from the evidence at an SD of zero and at a few points by the mode."""
    centre = mode.log_sds
    offsets = np.append(-np.inf, _OFFSETS)
    place_of_mode = np.searchsorted(_OFFSETS, 0)
    marginals = []
    for index, (width, prior_scale) in enumerate(zip(mode.widths, mode.prior_scales, strict=True)):
        log_sds = np.tile(centre, (offsets.size, 1))
        log_sds[:, index] += width * offsets
        gains = walk.evidence(mode.with_log_sds(log_sds)) - mode.evidence

        # The mode itself needs no evaluation, since its gain is zero.
        points = np.insert(log_sds[1:, index], place_of_mode, centre[index])
        gains_at_points = np.insert(gains[1:], place_of_mode, 0)
        marginals.append(_histogram(points, gains_at_points, gains[0], prior_scale))
    return marginals


def _histogram(points: Floats, gains: Floats, gain_at_zero: float, prior_scale: float) -> Marginal:
    """Interpolate the evidence between some values of a log SD, and multiply by the prior.

    A gain is the evidence less that at the mode. `gains` has those at the `points`, which rise.
    """
    first, last = points[0], points[-1]
    edges = np.append(first - _TAIL, np.linspace(first, last, _N_CELLS + 1))
    centres = (edges[1:] + edges[:-1]) / 2

    # Near zero the evidence is linear in the variance, which gives it below the first point.
    variance_over_first = np.exp(2 * np.minimum(centres - first, 0))
    in_tail = gain_at_zero + (gains[0] - gain_at_zero) * variance_over_first
    between_points = CubicSpline(points, gains)(centres)

    log_mass = np.where(centres < first, in_tail, between_points)
    log_mass += _log_prior(centres, prior_scale) + np.log(np.diff(edges))
    mass = np.exp(log_mass - log_mass.max()) + 1e-12
    cumulative = np.append(0, mass.cumsum()) / mass.sum()
    return Marginal(edges, cumulative, log_gain=float(log_mass.max() + np.log(mass.sum())))


def log_bayes_factors(walk: RandomWalk, mode: StepMode, marginals: list[Marginal]) -> Floats:
    """Weigh each weight's drifting against its being constant, with the other weights' SDs held at the mode."""
    _, weight_of_sd = np.nonzero(mode.is_learned)
    log_gains = [marginal.log_gain for marginal in marginals]
    evidence_if_drifting = mode.evidence + np.bincount(weight_of_sd, log_gains, minlength=walk.n_weights)

    # Set i has no steps of any kind in weight i.
    is_held = np.eye(walk.n_weights, dtype=bool)[:, None]
    evidence_if_constant = walk.evidence(np.where(is_held, 0.0, mode.sds))
    return evidence_if_drifting - evidence_if_constant


def integrate(
    walk: RandomWalk, mode: StepMode, marginals: list[Marginal], knots: Ints, rng: np.random.Generator
) -> tuple[Moments, float, float]:
    """Average over the learned SDs by importance sampling, adding batches of draws until enough are effective.

    Give the weights' moments, the log evidence, and the effective number of draws behind them.
    """
    moments = walk.no_moments(knots)
    if not marginals:  # every SD is fixed
        walk.evidence(mode.sds[None])
        walk.add_moments(np.ones(1), moments)
        return moments, mode.evidence, np.inf

    # This would be the evidence if the SDs were independent. Dividing by it keeps the importance weights near 1.
    rough_evidence = mode.evidence + sum(marginal.log_gain for marginal in marginals)
    log_weights = np.empty(0)
    for _ in range(_MOST_DRAWS // _BATCH):
        log_sds, log_proposal = _propose(marginals, rng)
        batch_log_weights = _log_prior(log_sds, mode.prior_scales).sum(axis=1) - log_proposal - rough_evidence
        # The walk remembers only CHAINS sets at a time, so their moments are added before it goes on.
        for start in range(0, _BATCH, CHAINS):
            part = slice(start, start + CHAINS)
            evidence = walk.evidence(mode.with_log_sds(log_sds[part]))
            batch_log_weights[part] = np.clip(batch_log_weights[part] + evidence, -_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)
            walk.add_moments(np.exp(batch_log_weights[part]), moments)
        log_weights = np.append(log_weights, batch_log_weights)

        n_effective = np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights))  # (Σ w)² / Σ w²
        if n_effective >= WANTED_DRAWS:
            break

    total_weight = np.exp(log_weights).sum()
    for sums in (moments.by_trial, moments.products):
        sums /= total_weight
    log_evidence = rough_evidence + float(logsumexp(log_weights)) - np.log(log_weights.size)
    return moments, log_evidence, float(n_effective)


def _propose(marginals: list[Marginal], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Draw a batch as [draw, learned log SD], and give each draw's log density under the proposal.

    The batch is a Latin hypercube: each SD has one draw in each of its equally probable strata.
    """
    strata = rng.permuted(np.tile(np.arange(_BATCH), (len(marginals), 1)), axis=1)
    levels = (strata + rng.random(strata.shape)) / _BATCH
    log_sds = np.empty((_BATCH, len(marginals)))
    log_density = np.zeros(_BATCH)
    for index, marginal in enumerate(marginals):
        draws = marginal.quantiles(levels[index])
        log_sds[:, index] = draws
        log_density += marginal.log_density(draws)
    return log_sds, log_density
