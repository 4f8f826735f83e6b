"""Curves that share strength between observers.

A curve's midpoint and log scale are its condition's, plus its observer's effect, plus, with several conditions, an
effect of its own, whose SD is the condition's. Stimuli are measured in spans of all that the condition showed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats, Ints
from cuewise._ext.curves import CurvesDensity
from cuewise._sampling import diagnostics, hmc
from cuewise._sampling.families import Family
from cuewise._sampling.hierarchy import Hierarchy
from cuewise._sampling.run import Run
from cuewise._sampling.target import Target
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.draws import quantiles
from cuewise.psychometric._engine.model import RATE_PRIORS, SHARED, WIDEST, CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, CurvePosterior

SD_PRIORS = {"midpoint": 0.5, "log scale": 1.0}  # half-normal
_USUAL_LOGIT = -3.0  # from which a rate's entry is measured


class Pooled(NamedTuple):
    curves: list[CurvePosterior]
    population: list[CurvePosterior]  # by condition
    ends: Floats  # [condition, lowest or highest stimulus]
    variation: list[Row]
    convergence_warning: str | None


class _Curves(Target):
    """x is the conditions' parameters, the effects, and then the rates."""

    def __init__(
        self, curves: Sequence[CurveData], alone: Floats, observer: Ints, condition: Ints, model: CurveModel
    ) -> None:
        self.model, n_conditions, n = model, condition.max() + 1, len(curves)
        own_ends = np.array([data.ends for data in curves])
        self.ends = np.array([[(own := own_ends[condition == c]).min(), own.max()] for c in range(n_conditions)])
        span = np.ptp(self.ends, axis=1)[condition]
        self.stretch, self.shift = (
            np.ptp(own_ends, axis=1) / span,
            (own_ends - self.ends[condition]).mean(axis=1) / span,
        )
        self.cells = np.hstack([data.cells for data in curves])
        self.owner = np.repeat(np.arange(n), [data.cells.shape[1] for data in curves])
        self.cells[0] = self.shift[self.owner] + self.stretch[self.owner] * self.cells[0]

        self.sources, self.base, first = np.full((n, 5, 3), -1), np.zeros((n, 5)), 0
        left = np.column_stack([self.shift + self.stretch * alone[:, 0], np.log(self.stretch * alone[:, 1])])
        starts, self.families = [], []
        n_observers, is_several = observer.max() + 1, n_conditions > 1
        cell = observer * n_conditions + condition
        tiers = [(condition, 1, n_conditions), (observer, n_observers, 1), (cell, n_observers, n_conditions)]
        for depth, (level, n_levels, n_pairs) in enumerate(tiers[: 2 + is_several]):
            size = n_levels * n_pairs
            totals, counts = (np.bincount(level, w, size) for w in left.T), np.bincount(level, minlength=size)
            entries, means = first + np.arange(2 * size), np.column_stack([*totals]) / np.maximum(counts, 1)[:, None]
            self.sources[:, :2, depth], left, first = (
                entries.reshape(-1, 2)[level],
                left - means[level],
                first + 2 * size,
            )
            prior = np.tile([*SD_PRIORS.values()], n_pairs)
            self.families += [Family(entries.reshape(n_levels, 1, -1), prior, depth == 1)] * bool(depth)
            starts.append(means.ravel())
        steps = self.stretch * [data.step for data in curves]
        priors = [
            [2 * c + k, k, np.median(steps[condition == c]), WIDEST, 0] for c in range(n_conditions) for k in (0, 1)
        ]
        for k, (name, beta) in enumerate(RATE_PRIORS.items(), 2):
            rate = getattr(model, name)
            self.base[:, k] = _USUAL_LOGIT if isinstance(rate, str) else logit(rate)
            if isinstance(rate, str):
                self.sources[:, k, 0] = entries = first + (observer if rate == SHARED else np.arange(n))
                priors += [[entry, k, *beta, _USUAL_LOGIT] for entry in np.unique(entries)]
                first = entries.max() + 1
        start = np.concatenate(starts)
        self.n_rates, self._start = first - start.size, np.pad(start, (0, first - start.size))
        bounds = self.owner.searchsorted(np.arange(n + 1))
        super().__init__(
            CurvesDensity(model, int(first), self.cells, bounds, self.base, self.sources, np.array(priors, float))
        )

    def starts(self) -> list[Floats]:
        return [self._start]

    def parameters(self, x: Floats) -> Floats:
        """Give [parameter, curve, draw]: the midpoint, the scale and the three rates."""
        values = (self.base[..., None] + np.vstack([x.T, np.zeros(len(x))])[self.sources].sum(axis=2)).swapaxes(0, 1)
        return np.array([values[0], np.exp(values[1]), *expit(values[2:])])

    def mean_curvature(self, x: Floats) -> sparse.csr_array:
        """Give Fisher's information on the midpoints and the log scales."""
        midpoint, scale, guess, lapse, eta = self.parameters(x)[:, self.owner]
        shape, (stimulus, n, _) = self.model.function, self.cells[..., None]
        gap = (stimulus - midpoint) / scale
        p = np.clip(self.model.probability(shape.middle + gap, guess, lapse), 1e-9, 1 - 1e-9)
        by_z = self.model.chances(guess)[1].scale(lapse) * shape.density(shape.middle + gap)
        slopes = np.array([1 / scale, gap]) * by_z * np.sqrt(n / (1 + (n - 1) * eta**2) / (p * (1 - p) * len(x)))
        by_curve = np.zeros((len(self.base), 2, 2))
        np.add.at(by_curve, self.owner, np.einsum("acd,bcd->cab", slopes, slopes))
        sources = self.sources[:, :2, : 1 + len(self.families)]
        parts = np.broadcast_arrays(by_curve[:, :, None, :, None], sources[..., None, None], sources[:, None, None])
        value, row, column = (part.ravel() for part in parts)
        return sparse.csr_array((value, (row, column)), (self.size, self.size))


def pool(
    curves: Sequence[CurveData],
    alone: Floats,
    observer: Ints,
    condition: Ints,
    model: CurveModel,
    levels: Floats,
    run: Run,
) -> Pooled:
    """`alone` holds each curve's unpooled midpoint and scale, from which the chains start."""
    joint = _Curves(curves, alone, observer, condition, model)
    target = Hierarchy(joint, joint.mean_curvature, joint.families, joint.n_rates)
    theta, stats, _ = hmc.sample(target, run)
    x, scales = target.natural(theta.reshape(-1, target.size))
    sds = np.hstack([np.linalg.norm(roots, axis=2) for roots in target.roots(scales)])
    convergence_warning = diagnostics.convergence_warning(
        [one.reshape(*theta.shape[:2], -1) for one in (x, sds)], stats
    )
    x = x[:: len(x) // N_DRAWS]
    values, n_conditions = joint.parameters(x), len(joint.ends)

    def posterior(midpoint: Floats, scale: Floats, rates: Floats) -> CurvePosterior:
        found = dict(zip(RATE_PRIORS, quantiles(rates, levels), strict=True))
        return CurvePosterior(
            np.array([midpoint, scale, *rates[:2]]), {name: found[name] for name in model.fitted_rates}, True
        )

    each = [
        posterior((own[0] - shift) / stretch, own[1] / stretch, own[2:])
        for own, shift, stretch in zip(values.swapaxes(0, 1), joint.shift, joint.stretch, strict=True)
    ]
    population = [
        posterior(x[:, 2 * c], np.exp(x[:, 2 * c + 1]), values[2:, condition == c].mean(axis=1))
        for c in range(n_conditions)
    ]
    names = [(source, name) for source in [None, *range(n_conditions)] for name in SD_PRIORS]
    variation = [
        {"condition": source, "parameter": name, "sd": sd, "low": low, "high": high}
        for (source, name), (sd, low, high) in zip(names, quantiles(sds.T, levels), strict=False)
    ]
    return Pooled(each, population, joint.ends, variation, convergence_warning)
