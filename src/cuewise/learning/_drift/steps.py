"""The posterior of the step SDs: its peak, its course along each axis, and importance sampling from those."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext.density import CHAINS
from cuewise.learning._drift.walk import Moments, RandomWalk

PRIOR_SCALES = np.array([0.05, 0.5, 1.0, 1.0])  # of each step's half-normal prior
WANTED_DRAWS = 20  # effective ones
_BATCH, _MOST_DRAWS = 32, 256
_STRIDES = np.array([0.3, 0.7, 1.2, 2.2])
_OFFSETS = np.array([-5, -3, -1.8, -0.8, 0.9, 1.9, 3.4])  # from the peak, in widths


class StepMode(NamedTuple):
    """The peak of the posterior of the log SDs. Fixed and absent steps have their values in `sds` too."""

    sds: Floats
    is_learned: Bools
    evidence: float
    widths: Floats

    @property
    def scales(self) -> Floats:
        return PRIOR_SCALES[np.nonzero(self.is_learned)[0]]

    def with_logs(self, logs: Floats) -> Floats:
        sds = np.tile(self.sds, (len(logs), 1, 1))
        sds[:, self.is_learned] = np.exp(logs)
        return sds

    def log_mass(self) -> float:
        """Give Laplace's estimate of the evidence over all learned SDs."""
        prior = _log_prior(np.log(self.sds[self.is_learned]), self.scales)
        return self.evidence + float(np.sum(prior + np.log(np.sqrt(2 * np.pi) * self.widths)))


class Marginal(NamedTuple):
    """One log SD's posterior as a histogram, with the others at the peak."""

    edges: Floats
    cumulative: Floats
    log_gain: float  # the evidence over this SD's prior, less that at the peak

    def quantiles(self, levels: Floats) -> Floats:
        return np.interp(levels, self.cumulative, self.edges)

    def log_density(self, logs: Floats) -> Floats:
        cell = np.clip(np.searchsorted(self.edges, logs) - 1, 0, self.edges.size - 2)
        return np.log((np.diff(self.cumulative) / np.diff(self.edges))[cell])


def _log_prior(logs: Floats, scales: Floats) -> Floats:
    return logs - np.exp(2 * logs) / (2 * scales**2) + np.log(np.sqrt(2 / np.pi) / scales)


def find_mode(walk: RandomWalk, sds: Floats, is_learned: Bools) -> StepMode:
    """Climb by Fisher scoring, trying four strides at once. A log SD's information is about its degrees of freedom."""
    top = StepMode(sds, is_learned, 0.0, np.empty(0))
    tried, height, scales = np.log(sds[is_learned])[None], -np.inf, top.scales
    for _ in range(40):
        candidates = top.with_logs(tried)
        evidence = walk.evidence(candidates)
        heights = evidence + _log_prior(tried, scales).sum(axis=1)
        if heights[best := int(heights.argmax())] <= height:
            break
        variance, height = np.exp(2 * tried[best]), heights[best]
        slope, freedom = walk.slopes(best)[:, is_learned] * variance
        slope, curvature = 2 * slope + 1 - variance / scales**2, freedom + 1 + 2 * variance / scales**2
        top = StepMode(candidates[best], is_learned, float(evidence[best]), curvature**-0.5)
        if np.sum(slope**2 / curvature) < 0.05:
            break
        tried = tried[best] + _STRIDES[:, None] * np.clip(slope / curvature, -1, 1)
    return top


def find_axes(walk: RandomWalk, top: StepMode) -> list[Marginal]:
    centre, axes = np.log(top.sds[top.is_learned]), []
    for index, (width, scale) in enumerate(zip(top.widths, top.scales, strict=True)):
        logs = np.tile(centre, (_OFFSETS.size + 1, 1))
        logs[:, index] += width * np.append(-np.inf, _OFFSETS)
        at_zero, *others = walk.evidence(top.with_logs(logs)) - top.evidence
        middle = np.searchsorted(_OFFSETS, 0)
        knots, gains = np.insert(logs[1:, index], middle, centre[index]), np.insert(others, middle, 0)
        edges = np.append(knots[0] - np.arange(40, 0, -1) / 4, np.linspace(knots[0], knots[-1], 121))
        cells = (edges[1:] + edges[:-1]) / 2
        # Near zero the evidence is linear in the variance.
        near_zero = at_zero + (gains[0] - at_zero) * np.exp(2 * np.minimum(cells - knots[0], 0))
        log_mass = np.where(cells < knots[0], near_zero, CubicSpline(knots, gains)(cells))
        log_mass += _log_prior(cells, scale) + np.log(np.diff(edges))
        mass = np.exp(log_mass - log_mass.max()) + 1e-12
        axes.append(
            Marginal(edges, np.append(0, mass.cumsum()) / mass.sum(), float(log_mass.max() + np.log(mass.sum())))
        )
    return axes


def log_bayes_factors(walk: RandomWalk, top: StepMode, axes: list[Marginal]) -> Floats:
    """Weigh each weight's walk against its being constant, with the other weights' SDs at the peak."""
    gains = np.bincount(np.nonzero(top.is_learned)[1], [axis.log_gain for axis in axes], walk.n_weights)
    return top.evidence + gains - walk.evidence(top.sds * (1 - np.eye(walk.n_weights))[:, None])


def integrate(
    walk: RandomWalk, top: StepMode, axes: list[Marginal], knots: Ints, rng: np.random.Generator
) -> tuple[Moments, float, float]:
    """Give the weights' moments over the step SDs, the log evidence, and the effective number of draws behind them."""
    moments = walk.no_moments(knots)
    if not axes:
        walk.evidence(top.sds[None])
        walk.add_moments(np.ones(1), moments)
        return moments, top.evidence, np.inf
    expected, log_shares = top.evidence + sum(axis.log_gain for axis in axes), np.empty(0)
    for _ in range(_MOST_DRAWS // _BATCH):
        strata = rng.permuted(np.tile(np.arange(_BATCH), (len(axes), 1)), axis=1)
        levels = (strata + rng.random(strata.shape)) / _BATCH
        logs = np.column_stack([axis.quantiles(own) for axis, own in zip(axes, levels, strict=True)])
        proposal = sum(axis.log_density(own) for axis, own in zip(axes, logs.T, strict=True))
        ratios = _log_prior(logs, top.scales).sum(axis=1) - proposal - expected
        for start in range(0, _BATCH, CHAINS):
            part = slice(start, start + CHAINS)
            ratios[part] += walk.evidence(top.with_logs(logs[part]))
            walk.add_moments(np.exp(np.clip(ratios[part], -300, 300)), moments)
        log_shares = np.append(log_shares, np.clip(ratios, -300, 300))
        if (n_effective := np.exp(2 * logsumexp(log_shares) - logsumexp(2 * log_shares))) >= WANTED_DRAWS:
            break
    for sums in (moments.by_trial, moments.products):
        sums /= np.exp(log_shares).sum()
    return moments, expected + float(logsumexp(log_shares)) - np.log(log_shares.size), float(n_effective)
