"""Curves that share strength between observers, sampled together by Hamiltonian Monte Carlo.

A curve's midpoint and log scale are each a sum: its condition's value, plus its observer's effect, plus, with several
conditions, an effect of the curve's own. The SD of that last effect is fitted for each condition. Stimuli are measured
in spans of all that the condition showed to any observer.
"""

from collections.abc import Sequence
from itertools import product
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
from cuewise.psychometric._engine.model import SHARED, WIDEST, CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, CurvePosterior
from cuewise.psychometric._engine.rate_priors import RATE_PRIORS

SD_PRIORS = {"midpoint": 0.5, "log scale": 1.0}  # the scales of the half-normal priors on the effects' SDs
_USUAL_LOGIT = -3.0  # from which a fitted rate's entry is measured

# A curve's parameters, numbered as `CurvesDensity` numbers them. The rates are in the order of RATE_PRIORS.
_MIDPOINT, _LOG_SCALE, _FIRST_RATE = 0, 1, 2
_N_PARAMETERS = 5
_MOST_TIERS = 3


class Pooled(NamedTuple):
    curves: list[CurvePosterior]
    population: list[CurvePosterior]  # by condition
    ends: Floats  # [condition, lowest or highest stimulus]
    variation: list[Row]  # the effects' SDs
    convergence_warning: str | None


class _Tier(NamedTuple):
    """One term of the sum that gives the midpoints and log scales: the conditions', the observers' or the curves'."""

    member: Ints  # by curve: which of the tier's pairs of a midpoint and a log scale it takes
    n_levels: int
    pairs_per_level: int
    is_effect: bool = True  # the conditions' values have fixed priors, and the effects have sampled SDs
    is_correlated: bool = False


class _JointCurves(Target):
    """The density of all the curves, without the effects' priors, which a `Hierarchy` adds.

    Its vector x holds the conditions' parameters, then the effects, and then the fitted rates. A curve's parameter is
    its value in `base`, [curve, parameter], plus the entries of x that `sources`, [curve, parameter, tier], lists for
    it. A source of −1 adds nothing. Rates are logits.
    """

    def __init__(
        self, curves: Sequence[CurveData], unpooled: Floats, observer: Ints, condition: Ints, model: CurveModel
    ) -> None:
        self.model = model
        self._rescale_to_conditions(curves, condition)
        self.sources = np.full((len(curves), _N_PARAMETERS, _MOST_TIERS), -1)
        self.base = np.zeros((len(curves), _N_PARAMETERS))
        self.families: list[Family] = []

        start = self._add_tiers(_tiers(observer, condition), unpooled)
        size, rate_priors = self._add_rates(observer, first_entry=start.size)
        self.n_rates = size - start.size
        self._start = np.pad(start, (0, self.n_rates))

        priors = np.array(self._condition_priors(curves, condition) + rate_priors, float)
        first_cells = self.owner.searchsorted(np.arange(len(curves) + 1))
        super().__init__(CurvesDensity(model, size, self.cells, first_cells, self.base, self.sources, priors))

    def _rescale_to_conditions(self, curves: Sequence[CurveData], condition: Ints) -> None:
        """Gather all the cells. A stimulus s in a curve's own spans is shift + stretch · s in its condition's."""
        own_ends = np.array([data.ends for data in curves])
        self.ends = np.empty((condition.max() + 1, 2))
        for index in range(len(self.ends)):
            ends_in_condition = own_ends[condition == index]
            self.ends[index] = ends_in_condition.min(), ends_in_condition.max()

        condition_span = np.ptp(self.ends, axis=1)[condition]
        self.stretch = np.ptp(own_ends, axis=1) / condition_span
        self.shift = (own_ends - self.ends[condition]).mean(axis=1) / condition_span

        n_cells = [data.cells.shape[1] for data in curves]
        self.owner = np.repeat(np.arange(len(curves)), n_cells)  # each cell's curve
        self.cells = np.hstack([data.cells for data in curves])
        self.cells[0] = self.shift[self.owner] + self.stretch[self.owner] * self.cells[0]

    def _add_tiers(self, tiers: list[_Tier], unpooled: Floats) -> Floats:
        """Give each tier its entries of x, and give their starting values.

        A tier starts at the means of what the earlier tiers leave unexplained in the unpooled estimates.
        """
        midpoint = self.shift + self.stretch * unpooled[:, 0]
        log_scale = np.log(self.stretch * unpooled[:, 1])
        unexplained = np.column_stack([midpoint, log_scale])

        starts = []
        first_entry = 0
        for depth, tier in enumerate(tiers):
            n_pairs = tier.n_levels * tier.pairs_per_level
            entries = first_entry + np.arange(2 * n_pairs)
            first_entry += entries.size
            self.sources[:, :_FIRST_RATE, depth] = entries.reshape(n_pairs, 2)[tier.member]
            if tier.is_effect:
                sd_priors = np.tile(list(SD_PRIORS.values()), tier.pairs_per_level)
                self.families.append(Family(entries.reshape(tier.n_levels, 1, -1), sd_priors, tier.is_correlated))

            means = _group_means(unexplained, tier.member, n_pairs)
            unexplained = unexplained - means[tier.member]
            starts.append(means.ravel())
        return np.concatenate(starts)

    def _add_rates(self, observer: Ints, first_entry: int) -> tuple[int, list[list[float]]]:
        """Give each fitted rate its entries of x. Give the size of x, and those entries' rows of the priors."""
        priors = []
        for parameter, (name, prior) in enumerate(self.model.rate_priors.items(), _FIRST_RATE):
            rate = getattr(self.model, name)
            if name not in self.model.fitted_rates:
                self.base[:, parameter] = logit(rate)
                continue
            member = observer if rate == SHARED else np.arange(len(observer))
            entries = first_entry + member
            a, b = prior.as_one_beta()
            usual = 0.0 if name == "guess" and self.model.lapse_bias else _USUAL_LOGIT
            self.base[:, parameter] = usual
            self.sources[:, parameter, 0] = entries
            priors += [[entry, parameter, a, b, usual] for entry in np.unique(entries)]
            first_entry = int(entries.max()) + 1
        return first_entry, priors

    def _condition_priors(self, curves: Sequence[CurveData], condition: Ints) -> list[list[float]]:
        """Give the rows of the priors for the conditions' midpoints and log scales, which are those of a lone curve."""
        steps = self.stretch * [data.step for data in curves]
        priors = []
        for index in range(len(self.ends)):
            median_step = np.median(steps[condition == index])
            for parameter in (_MIDPOINT, _LOG_SCALE):
                priors.append([_condition_entry(index, parameter), parameter, median_step, WIDEST, 0])
        return priors

    def starts(self) -> list[Floats]:
        return [self._start]

    def parameters(self, x: Floats) -> Floats:
        """Turn x, [draw, entry], into the midpoint, the scale and the three rates, as [parameter, curve, draw]."""
        entries = np.vstack([x.T, np.zeros(len(x))])  # a source of −1 picks the last row, of zeros
        sums = (self.base[..., None] + entries[self.sources].sum(axis=2)).swapaxes(0, 1)
        return np.array([sums[_MIDPOINT], np.exp(sums[_LOG_SCALE]), *expit(sums[_FIRST_RATE:])])

    def mean_curvature(self, x: Floats) -> sparse.csr_array:
        """Give Fisher's information on the entries of the midpoints and log scales, averaged over draws of x."""
        by_curve = self._information_by_curve(x)
        # A curve's information counts for every pair of the entries that add up to its parameters. The three arrays
        # broadcast to [curve, parameter, tier, parameter, tier], and the sparse array adds up any repeats.
        n_tiers = 1 + len(self.families)
        sources = self.sources[:, :_FIRST_RATE, :n_tiers]
        values, rows, columns = np.broadcast_arrays(
            by_curve[:, :, None, :, None], sources[..., None, None], sources[:, None, None]
        )
        return sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), (self.size, self.size))

    def _information_by_curve(self, x: Floats) -> Floats:
        """Give the mean information on each curve's midpoint and log scale, as [curve, 2, 2]."""
        shape = self.model.function
        midpoint, scale, guess, lapse, overdispersion = self.parameters(x)[:, self.owner]  # each [cell, draw]
        stimulus, trials, _ = self.cells[..., None]
        distance = (stimulus - midpoint) / scale
        z = shape.middle + distance
        p = np.clip(self.model.probability(z, guess, lapse), 1e-9, 1 - 1e-9)
        _, asymptotes = self.model.asymptotes(guess)
        p_by_z = asymptotes.scale(lapse) * shape.density(z)
        z_by_parameter = np.array([1 / scale, distance])  # but for a sign, which cancels

        # A beta-binomial count has 1 + (n − 1) η² times the variance of a binomial one.
        effective_trials = trials / (1 + (trials - 1) * overdispersion**2)
        scores = z_by_parameter * p_by_z * np.sqrt(effective_trials / (p * (1 - p) * len(x)))
        by_cell = np.einsum("acd,bcd->cab", scores, scores)
        by_curve = np.zeros((len(self.base), 2, 2))
        np.add.at(by_curve, self.owner, by_cell)
        return by_curve


def _tiers(observer: Ints, condition: Ints) -> list[_Tier]:
    n_observers = observer.max() + 1
    n_conditions = condition.max() + 1
    tiers = [
        _Tier(condition, n_levels=1, pairs_per_level=n_conditions, is_effect=False),
        _Tier(observer, n_levels=n_observers, pairs_per_level=1, is_correlated=True),
    ]
    if n_conditions > 1:
        curve = observer * n_conditions + condition
        tiers.append(_Tier(curve, n_levels=n_observers, pairs_per_level=n_conditions))
    return tiers


def _condition_entry(condition: int, parameter: int) -> int:
    """Give the place in x of a condition's midpoint or log scale."""
    return 2 * condition + parameter


def _group_means(values: Floats, group: Ints, n_groups: int) -> Floats:
    """Average the rows of `values` in each group. An empty group's mean is zero."""
    totals = np.column_stack([np.bincount(group, column, n_groups) for column in values.T])
    counts = np.bincount(group, minlength=n_groups)
    return totals / np.maximum(counts, 1)[:, None]


def pool(
    curves: Sequence[CurveData],
    unpooled: Floats,
    observer: Ints,
    condition: Ints,
    model: CurveModel,
    levels: Floats,
    run: Run,
) -> Pooled:
    """Sample the joint posterior of all the curves, and give its quantiles at `levels`.

    `observer` and `condition` number each curve's, from 0. `unpooled` is [curve, 2], and holds the midpoint and scale
    that each curve has alone. The chains start from those.
    """
    joint = _JointCurves(curves, unpooled, observer, condition, model)
    target = Hierarchy(joint, joint.mean_curvature, joint.families, joint.n_rates)
    theta, stats, _ = hmc.sample(target, run)

    x, scales = target.natural(theta.reshape(-1, target.size))
    # An effect's SD is the length of its row in the Cholesky factor of its family's covariance.
    sds = np.hstack([np.linalg.norm(roots, axis=2) for roots in target.roots(scales)])
    n_chains, n_draws = theta.shape[:2]
    by_chain = [x.reshape(n_chains, n_draws, -1), sds.reshape(n_chains, n_draws, -1)]
    convergence_warning = diagnostics.convergence_warning(by_chain, stats)

    x = x[:: len(x) // N_DRAWS]
    parameters = joint.parameters(x)
    midpoints, curve_scales, rates = parameters[_MIDPOINT], parameters[_LOG_SCALE], parameters[_FIRST_RATE:]

    posteriors = []
    for index, (shift, stretch) in enumerate(zip(joint.shift, joint.stretch, strict=True)):
        # Each curve's posterior goes back into its own spans.
        midpoint = (midpoints[index] - shift) / stretch
        scale = curve_scales[index] / stretch
        posteriors.append(_posterior(midpoint, scale, rates[:, index], model, levels))

    population = []
    n_conditions = len(joint.ends)
    for index in range(n_conditions):
        midpoint = x[:, _condition_entry(index, _MIDPOINT)]
        scale = np.exp(x[:, _condition_entry(index, _LOG_SCALE)])
        mean_rates = rates[:, condition == index].mean(axis=1)
        population.append(_posterior(midpoint, scale, mean_rates, model, levels))

    return Pooled(posteriors, population, joint.ends, _variation(sds, n_conditions, levels), convergence_warning)


def _posterior(midpoint: Floats, scale: Floats, rates: Floats, model: CurveModel, levels: Floats) -> CurvePosterior:
    """Gather one curve's draws. `rates` is [rate, draw]."""
    guess, lapse, _ = rates
    rate_quantiles = dict(zip(RATE_PRIORS, quantiles(rates, levels), strict=True))
    fitted_quantiles = {name: rate_quantiles[name] for name in model.fitted_rates}
    return CurvePosterior(np.array([midpoint, scale, guess, lapse]), fitted_quantiles, is_resolved=True)


def _variation(sds: Floats, n_conditions: int, levels: Floats) -> list[Row]:
    """Give a row for each SD in [draw, SD]: first the observers', which have no condition, then each condition's."""
    labels = product([None, *range(n_conditions)], SD_PRIORS)
    # A lone condition has no SDs of its own, so labels may be left over.
    return [
        {"condition": condition, "parameter": parameter, "sd": sd, "low": low, "high": high}
        for (condition, parameter), (sd, low, high) in zip(labels, quantiles(sds.T, levels), strict=False)
    ]
