"""Draws from the posterior of a problem whose prior is settled, by whichever target suits it.

| Prior | Target |
|---|---|
| Fixed | `Regression`, or `LogitRegression` for the plain logistic model |
| A sampled scale, with more weights than rows | `Margins` |
| A sampled scale that is roughly known | `CommonScale` |
| Any other sampled scale, or varying effects | `Hierarchy`, over a `MultilevelRegression` |
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cuewise._core.typing import Floats
from cuewise._sampling import common_scale, hmc, laplace, pairs
from cuewise._sampling.families import Family
from cuewise._sampling.hierarchy import Hierarchy
from cuewise._sampling.run import Draws, Run
from cuewise.logistic._coordinates.scaled import ScaledCoordinates
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._model import cutpoints, gibbs
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.logit import LogitRegression
from cuewise.logistic._model.margins import Margins
from cuewise.logistic._model.multilevel import MultilevelRegression
from cuewise.logistic._model.problem import Problem
from cuewise.logistic._model.regression import Regression
from cuewise.logistic._model.small_groupings import Contrasted
from cuewise.priors._prior import Prior, Standardised, Terms
from cuewise.priors._shrinkage import ScalePrior


class GroupDraws(NamedTuple):
    effects: Floats  # [chain, draw, level, term], with a class before the term if there are more than two
    sd: Floats  # [chain, draw, term]
    correlation: Floats  # [chain, draw, term, term]


class Posterior(NamedTuple):
    coef: Floats  # [chain, draw, output, feature]
    intercept: Floats  # [chain, draw, output]
    lapse: Floats  # [chain, draw]
    groups: list[GroupDraws]  # one for each grouping
    tau: Floats | None  # [chain, draw], if the prior's scale is sampled
    sampled: list[Floats]  # what the diagnostics judge, each as [chain, draw, parameter]. The weights are first
    per_draw: dict[str, NDArray]  # the sampler's own records, each as [chain, draw]
    stats: dict[str, float]
    cutpoints: Floats | None = None  # of ordered classes, [chain, draw, cutpoint], on the scale that has the intercept


def under_fixed_prior(problem: Problem, prior: Standardised, sampler: str, run: Run) -> Posterior:
    """Sample under a prior on the weights that has no unknown scale. The SDs of any groupings are still sampled."""
    problem = problem.to_sample()
    sampling = _Sampling(problem, problem.coordinates(prior), run)
    if problem.groupings:
        return sampling.multilevel(scale_prior=None)
    return sampling.plain(sampler)


def under_sampled_scale(
    problem: Problem, sds: Floats, scale_prior: ScalePrior, run: Run, first_tau: float | None = None
) -> Posterior:
    """Sample τ with the weights, whose prior SDs are τ times `sds`. A rough `first_tau` saves the search for it."""
    problem = problem.to_sample()
    problem.refuse_means(Standardised.normal(sds))
    likelihood = problem.likelihood
    coordinates = ScaledCoordinates(
        problem.features,
        sds,
        problem.intercept,
        likelihood.n_outputs,
        problem.workers,
        rotate=not scale_prior.slab,  # a horseshoe's local scales belong to the features, not to their mixtures
        may_stay_sparse=likelihood.is_compiled,
    )
    sampling = _Sampling(problem, coordinates, run)
    if problem.groupings:
        return sampling.multilevel(scale_prior)
    if Margins.suits(coordinates, likelihood) and not (problem.features.offset.any() or problem.is_prior_only):
        return sampling.through_margins(scale_prior)

    has_few_weights = likelihood.n_outputs * coordinates.n_shrunk <= common_scale.MOST_ENTRIES
    is_dense = coordinates.matrix is None
    if first_tau and has_few_weights and is_dense and not coordinates.is_wide:
        return sampling.with_common_scale(scale_prior, first_tau)
    return sampling.multilevel(scale_prior)


def under_mixture(problem: Problem, priors: Sequence[Prior], terms: Terms, sampler: str, run: Run) -> Posterior:
    """Average over equally probable priors. Each chain takes its draws from their posteriors in turn."""
    n_draws_each = math.ceil(run.n_draws / len(priors))
    parts = []
    for prior, seed in zip(priors, run.seed.spawn(len(priors)), strict=True):
        own_run = run._replace(n_draws=n_draws_each, seed=seed)
        parts.append(under_fixed_prior(problem, prior._standardise(terms), sampler, own_run))
    return _interleaved(parts, run)


def _interleaved(parts: list[Posterior], run: Run) -> Posterior:
    """Join posteriors of the same model, by taking one draw from each in turn."""

    def in_turn(arrays: Sequence[NDArray]) -> NDArray:
        stacked = np.stack(arrays, axis=2)  # [chain, draw, part, ...]
        return stacked.reshape(run.n_chains, -1, *stacked.shape[3:])[:, : run.n_draws]

    first = parts[0]
    coef = in_turn([part.coef for part in parts])
    intercept = in_turn([part.intercept for part in parts])
    lapse = in_turn([part.lapse for part in parts])

    groups = []
    for index in range(len(first.groups)):
        by_part = [part.groups[index] for part in parts]
        effects = in_turn([draws.effects for draws in by_part])
        sd = in_turn([draws.sd for draws in by_part])
        correlation = in_turn([draws.correlation for draws in by_part])
        groups.append(GroupDraws(effects, sd, correlation))

    # The parts may have judged their weights in coordinates of their own, so the coefficients are judged instead.
    sampled = [coef.reshape(*coef.shape[:2], -1)]
    for index in range(1, len(first.sampled)):
        sampled.append(in_turn([part.sampled[index] for part in parts]))

    per_draw = {}
    for name in first.per_draw:
        per_draw[name] = in_turn([part.per_draw[name] for part in parts])

    stats = {}
    for name in first.stats:
        values = [part.stats[name] for part in parts]
        if name == "n_divergent":
            stats[name] = sum(values)
        else:
            stats[name] = sorted(values)[len(values) // 2]  # the upper median
    own_cutpoints = None if first.cutpoints is None else in_turn([cast(Floats, part.cutpoints) for part in parts])
    return Posterior(coef, intercept, lapse, groups, None, sampled, per_draw, stats, own_cutpoints)


class _Sampling:
    """The ways to sample one problem in given coordinates. Each turns its draws back into the features' weights."""

    def __init__(self, problem: Problem, coordinates: Coordinates | ScaledCoordinates, run: Run) -> None:
        chains_seed, outside_span_seed = run.seed.spawn(2)
        self.problem = problem
        self.coordinates = coordinates
        self.run = run._replace(seed=chains_seed)
        self.outside_span_seed = outside_span_seed

    def plain(self, sampler: str) -> Posterior:
        """Sample a model that has no sampled scales."""
        coordinates = cast(Coordinates, self.coordinates)
        likelihood = self.problem.likelihood
        run = self.run
        if sampler == "gibbs":
            draws = gibbs.sample(coordinates, likelihood, run)
        elif sampler == "laplace":
            draws = laplace.sample(Regression(coordinates, likelihood, run.workers), run)
        elif LogitRegression.suits(coordinates, likelihood):
            draws = _sample_logit(LogitRegression(coordinates, likelihood, run.workers), run)
        else:
            draws = hmc.sample(Regression(coordinates, likelihood, run.workers), run)
        return self._posterior_of(draws)

    def multilevel(self, scale_prior: ScalePrior | None) -> Posterior:
        """Sample the weights together with any varying effects and their SDs, and with τ if that has a prior."""
        problem = self.problem
        model = MultilevelRegression(
            self.coordinates, problem.likelihood, problem.workers, problem.groupings, scale_prior
        )
        # Separable data fix only the weights' direction, so under a ridge prior they are made to grow in step with τ.
        weights_grow = scale_prior is not None and not scale_prior.slab and not problem.groupings
        n_growing = model.weight_entries.size if weights_grow else 0
        contrasted = Contrasted.of(model, problem.groupings)
        inner = model if contrasted is None else contrasted
        target = Hierarchy(inner, inner.mean_curvature, inner.families, n_growing=n_growing)

        theta, stats, per_draw = hmc.sample(target, self.run)
        n_chains, n_draws, _ = theta.shape
        x, scales = target.natural(theta.reshape(-1, target.size))
        del theta
        if contrasted is not None:
            contrasted.restore(x)
        x = x.reshape(n_chains, n_draws, -1)

        # Each family has a root of its covariance, [draw, term, term]. They are not in the groupings' order.
        family_roots = zip(model.families, target.roots(scales), strict=True)
        roots_by_id = {id(family): roots for family, roots in family_roots}
        tau = None
        if model.shrunk is not None:
            tau = roots_by_id[id(model.shrunk)].reshape(n_chains, n_draws)

        posterior = self._posterior_of(Draws(x, stats, per_draw), tau)
        for grouping, family in zip(problem.groupings, model.effects, strict=True):
            group_draws = _group_draws(grouping, family, x, roots_by_id[id(family)])
            posterior.groups.append(group_draws)
            posterior.sampled.append(group_draws.effects.reshape(n_chains, n_draws, -1))
        return posterior

    def with_common_scale(self, scale_prior: ScalePrior, first_tau: float) -> Posterior:
        """Sample τ and the weights under one dense metric, which needs a rough value of τ."""
        problem = self.problem
        model = MultilevelRegression(self.coordinates, problem.likelihood, problem.workers, (), scale_prior)
        target = common_scale.CommonScale(model, cast(Family, model.shrunk), model.weight_entries.size, first_tau)
        return self._posterior_with_tau(target, hmc.sample(target, self.run, target.start))

    def through_margins(self, scale_prior: ScalePrior) -> Posterior:
        """Sample τ and the rows' own linear predictors."""
        target = Margins(cast(ScaledCoordinates, self.coordinates), self.problem.likelihood, scale_prior)
        return self._posterior_with_tau(target, hmc.sample(target, self.run))

    def _posterior_with_tau(self, target: Margins | common_scale.CommonScale, draws: Draws) -> Posterior:
        n_chains, n_draws, _ = draws.theta.shape
        phi, tau = target.natural(draws.theta.reshape(-1, target.size))
        natural_draws = draws._replace(theta=phi.reshape(n_chains, n_draws, -1))
        return self._posterior_of(natural_draws, tau.reshape(n_chains, n_draws))

    def _posterior_of(self, draws: Draws, tau: Floats | None = None) -> Posterior:
        """Turn draws that start with φ, and end with a `Regression`'s extras, into a posterior with no groups yet."""
        likelihood = self.problem.likelihood
        theta = draws.theta
        n_chains, n_draws, n_parameters = theta.shape
        n_weights = likelihood.n_outputs * self.coordinates.prior_rows.shape[1]

        phi = theta.reshape(-1, n_parameters)[:, :n_weights]
        coef, intercept = self._coefficients(phi, tau)
        _, n_outputs, n_features = coef.shape
        coef = coef.reshape(n_chains, n_draws, n_outputs, n_features)
        intercept = intercept.reshape(n_chains, n_draws, n_outputs)
        if likelihood.fits_lapse:
            lapse = special.expit(theta[..., -1])
        else:
            lapse = np.full((n_chains, n_draws), likelihood.lapse)

        if self.coordinates.is_wide:
            # The coefficients of wide data are mostly fresh draws from the prior, which would hide a stuck chain.
            sampled = [theta[..., :n_weights]]
        else:
            sampled = [coef.reshape(n_chains, n_draws, n_outputs * n_features)]
        if self.problem.intercept is not None:
            sampled.append(intercept)
        if likelihood.fits_lapse:
            sampled.append(lapse[..., None])
        posterior = Posterior(coef, intercept, lapse, [], tau, sampled, draws.per_draw or {}, draws.stats)
        if not likelihood.is_ordered:
            return posterior

        end_of_gaps = n_parameters - likelihood.fits_lapse
        log_gaps = theta[..., end_of_gaps - likelihood.n_gaps : end_of_gaps].copy()
        sampled.append(log_gaps)
        anchor = cutpoints.anchor_of(self.coordinates.unique_rows, likelihood.n_classes)
        return posterior._replace(cutpoints=cutpoints.cutpoints_from(log_gaps, anchor))

    def _coefficients(self, phi: Floats, tau: Floats | None) -> tuple[Floats, Floats]:
        seed = self.outside_span_seed
        if isinstance(self.coordinates, ScaledCoordinates):
            return self.coordinates.coefficients(phi, seed, self.run.workers, cast(Floats, tau).ravel())
        return self.coordinates.coefficients(phi, seed, self.run.workers)


def _sample_logit(target: LogitRegression, run: Run) -> Draws:
    """Use mirrored pairs if the variational Gaussian is close enough and no warm-up is asked for, and otherwise HMC."""
    gaussian = target.variational_gaussian()
    if run.n_warmup is None:
        draws = pairs.sample(target.mirror(gaussian.centre), gaussian, run)
        if draws is not None:
            return draws
    return hmc.sample(target, run, gaussian)


def _group_draws(grouping: Grouping, family: Family, x: Floats, roots: Floats) -> GroupDraws:
    """Give one grouping's effects, SDs and correlations in the user's terms.

    `x` is [chain, draw, entry], and is changed in place to spare a copy. `roots` holds a root of the fitted effects'
    covariance in each draw, as [chain × draw, term, term].
    """
    n_chains, n_draws, _ = x.shape
    n_levels, n_outputs, n_terms = family.entries.shape
    own_entries = slice(family.entries.min(), family.entries.max() + 1)
    effects = x[..., own_entries].reshape(n_chains, n_draws, n_levels, n_outputs, n_terms)
    for chain in effects:
        chain[:] = (chain.reshape(-1, n_terms) @ grouping.mixing.T).reshape(chain.shape)
    if n_outputs == 1:
        effects = effects[:, :, :, 0]
    else:
        effects = effects - effects.mean(axis=3, keepdims=True)  # what all classes share changes no probability

    # Each term has one row of a root. Its length is the term's SD, and the rows' cosines are the correlations.
    roots = grouping.mixing @ roots.reshape(n_chains, n_draws, n_terms, n_terms)
    sd = np.linalg.norm(roots, axis=3)
    if grouping.correlated:
        directions = roots / sd[..., None]
        correlation = directions @ directions.swapaxes(2, 3)
    else:
        correlation = np.eye(n_terms)
    return GroupDraws(effects, sd, np.broadcast_to(correlation, roots.shape))
