"""Draws from the posterior of a problem whose prior is settled, by whichever target suits it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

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
from cuewise.logistic._model import gibbs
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
    """Every array has [chain, draw] in front."""

    coef: Floats
    intercept: Floats
    lapse: Floats
    groups: list[GroupDraws]
    tau: Floats | None
    sampled: list[Floats]  # what the diagnostics judge, each as [chain, draw, parameter]
    per_draw: dict[str, NDArray]
    stats: dict[str, float]


def under_fixed_prior(problem: Problem, prior: Standardised, sampler: str, run: Run) -> Posterior:
    sampling = _Sampling(problem, problem.coordinates(prior), run)
    return sampling.multilevel(None) if problem.groupings else sampling.plain(sampler)


def under_sampled_scale(
    problem: Problem, sds: Floats, scale_prior: ScalePrior, run: Run, first_tau: float | None = None
) -> Posterior:
    """The weights' SDs are τ times `sds`. A rough `first_tau` saves the search for it."""
    problem.refuse_means(Standardised.normal(sds))
    features, likelihood = problem.features, problem.likelihood
    coordinates = ScaledCoordinates(
        features,
        sds,
        problem.intercept,
        likelihood.n_outputs,
        problem.workers,
        rotate=not scale_prior.slab,
        may_stay_sparse=likelihood.is_compiled,
    )
    sampling = _Sampling(problem, coordinates, run)
    if not problem.groupings and Margins.suits(coordinates, likelihood):
        return sampling.through_margins(scale_prior)
    is_modest = likelihood.n_outputs * coordinates.n_shrunk <= common_scale.MOST_ENTRIES and coordinates.matrix is None
    if first_tau and is_modest and not (problem.groupings or coordinates.is_wide):
        return sampling.with_common_scale(scale_prior, first_tau)
    return sampling.multilevel(scale_prior)


def under_mixture(problem: Problem, priors: Sequence[Prior], terms: Terms, sampler: str, run: Run) -> Posterior:
    """Average over equally probable priors. Each chain takes its draws from their posteriors in turn."""
    n_each = -(-run.n_draws // len(priors))
    parts = [
        under_fixed_prior(problem, prior._standardise(terms), sampler, run._replace(n_draws=n_each, seed=seed))
        for prior, seed in zip(priors, run.seed.spawn(len(priors)), strict=True)
    ]

    def in_turn(arrays: Sequence[Any]) -> Any:
        stacked = np.stack(arrays, axis=2)
        return stacked.reshape(run.n_chains, -1, *stacked.shape[3:])[:, : run.n_draws]

    coef, intercept, lapse = (in_turn(own) for own in zip(*(part[:3] for part in parts), strict=True))
    groups = [
        GroupDraws(*map(in_turn, zip(*own, strict=True))) for own in zip(*(part.groups for part in parts), strict=True)
    ]
    sampled = [coef.reshape(*coef.shape[:2], -1)]
    sampled += [in_turn(own) for own in zip(*(part.sampled[1:] for part in parts), strict=True)]
    per_draw = {name: in_turn([part.per_draw[name] for part in parts]) for name in parts[0].per_draw}
    stats = {}
    for name in parts[0].stats:
        values = [part.stats[name] for part in parts]
        stats[name] = sum(values) if name == "n_divergent" else sorted(values)[len(values) // 2]
    return Posterior(coef, intercept, lapse, groups, None, sampled, per_draw, stats)


class _Sampling:
    def __init__(self, problem: Problem, coordinates: Coordinates | ScaledCoordinates, run: Run) -> None:
        for_chains, self.for_unspanned = run.seed.spawn(2)
        self.problem, self.coordinates, self.run = problem, coordinates, run._replace(seed=for_chains)

    def plain(self, sampler: str) -> Posterior:
        coordinates, likelihood, run = cast(Coordinates, self.coordinates), self.problem.likelihood, self.run
        if sampler == "gibbs":
            return self._with_weights(gibbs.sample(coordinates, likelihood, run))
        if sampler == "laplace" or not LogitRegression.suits(coordinates, likelihood):
            target = Regression(coordinates, likelihood, run.workers)
            return self._with_weights((hmc if sampler == "hmc" else laplace).sample(target, run))
        target = LogitRegression(coordinates, likelihood, run.workers)
        gaussian = target.variational_gaussian()
        draws = pairs.sample(target.mirror(gaussian.centre), gaussian, run) if run.n_warmup is None else None
        return self._with_weights(draws or hmc.sample(target, run, gaussian))

    def multilevel(self, scale_prior: ScalePrior | None) -> Posterior:
        problem = self.problem
        model = MultilevelRegression(
            self.coordinates, problem.likelihood, problem.workers, problem.groupings, scale_prior
        )
        may_grow = scale_prior is not None and not (scale_prior.slab or problem.groupings)
        n_growing = model.columns.size if may_grow else 0
        contrasted = Contrasted.of(model, problem.groupings)
        inner = contrasted or model
        target = Hierarchy(inner, inner.mean_curvature, inner.families, n_growing=n_growing)
        theta, stats, per_draw = hmc.sample(target, self.run)
        shape = theta.shape[:2]
        x, scales = target.natural(theta.reshape(-1, target.size))
        del theta
        if contrasted:
            contrasted.restore(x)
        x = x.reshape(*shape, -1)
        roots = {id(family): own for family, own in zip(model.families, target.roots(scales), strict=True)}
        tau = roots[id(model.shrunk[0])].reshape(shape) if scale_prior else None
        found = self._with_weights(Draws(x, stats, per_draw), tau)
        for grouping, family in zip(problem.groupings, model.effects, strict=True):
            found.groups.append(_group_draws(grouping, family, x, roots[id(family)]))
            found.sampled.append(found.groups[-1].effects.reshape(*shape, -1))
        return found

    def with_common_scale(self, scale_prior: ScalePrior, first_tau: float) -> Posterior:
        model = MultilevelRegression(self.coordinates, self.problem.likelihood, self.problem.workers, (), scale_prior)
        target = common_scale.CommonScale(model, model.shrunk[0], model.columns.size, first_tau)
        return self._with_scale(target, hmc.sample(target, self.run, target.start))

    def through_margins(self, scale_prior: ScalePrior) -> Posterior:
        target = Margins(cast(ScaledCoordinates, self.coordinates), self.problem.likelihood, scale_prior)
        return self._with_scale(target, hmc.sample(target, self.run))

    def _with_scale(self, target: Margins | common_scale.CommonScale, draws: Draws) -> Posterior:
        theta, stats, per_draw = draws
        phi, tau = target.natural(theta.reshape(-1, target.size))
        shape = theta.shape[:2]
        return self._with_weights(Draws(phi.reshape(*shape, -1), stats, per_draw), tau.reshape(shape))

    def _with_weights(self, draws: Draws, tau: Floats | None = None) -> Posterior:
        theta, stats, per_draw = draws
        coordinates, likelihood, shape = self.coordinates, self.problem.likelihood, theta.shape[:2]
        size = likelihood.n_outputs * coordinates.prior_rows.shape[1]
        phi = theta.reshape(-1, theta.shape[2])[:, :size]
        if isinstance(coordinates, ScaledCoordinates):
            coef, intercept = coordinates.coefficients(
                phi, self.for_unspanned, self.run.workers, cast(Floats, tau).ravel()
            )
        else:
            coef, intercept = coordinates.coefficients(phi, self.for_unspanned, self.run.workers)
        coef, intercept = coef.reshape(*shape, *coef.shape[1:]), intercept.reshape(*shape, -1)
        lapse = special.expit(theta[..., -1]) if likelihood.fits_lapse else np.full(shape, likelihood.lapse)
        # The coefficients of wide data are mostly fresh draws from the prior, which would hide a stuck chain.
        sampled = [theta[..., :size] if coordinates.is_wide else coef.reshape(*shape, coef[0, 0].size)]
        if self.problem.intercept is not None:
            sampled.append(intercept)
        if likelihood.fits_lapse:
            sampled.append(lapse[..., None])
        return Posterior(coef, intercept, lapse, [], tau, sampled, per_draw or {}, stats)


def _group_draws(grouping: Grouping, family: Family, x: Floats, roots: Floats) -> GroupDraws:
    """Give one grouping's effects, SDs and correlations in the user's terms. `x` is changed, to spare a copy."""
    shape, n_terms = x.shape[:2], family.n_terms
    effects = x[..., family.entries.min() : family.entries.max() + 1].reshape(*shape, *family.entries.shape)
    for chain in effects:
        chain[:] = (chain.reshape(-1, n_terms) @ grouping.mixing.T).reshape(chain.shape)
    # What all classes share changes no probability.
    effects = effects[:, :, :, 0] if effects.shape[3] == 1 else effects - effects.mean(axis=3, keepdims=True)
    roots = grouping.mixing @ roots.reshape(*shape, n_terms, n_terms)
    sd = np.linalg.norm(roots, axis=3)
    directions = roots / sd[..., None]
    correlation = directions @ directions.swapaxes(2, 3) if grouping.correlated else np.eye(n_terms)
    return GroupDraws(effects, sd, np.broadcast_to(correlation, roots.shape))
