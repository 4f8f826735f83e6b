"""From checked data and options to draws of the coefficients: settle the prior, and then sample.

A prior may leave something to the data: each weight's SD for the default one, a common scale for `Ridge` and
`Horseshoe`, and a scale or a length for `Smooth`. `fit` chooses the function that deals with each kind.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._sampling.run import Run
from cuewise._table import listing
from cuewise.logistic._data import basis
from cuewise.logistic._data.basis import Basis
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import UniqueRows
from cuewise.logistic._fitting import default_prior, large_templates
from cuewise.logistic._fitting.default_prior import Learned
from cuewise.logistic._fitting.model import (
    Model,
    intercept_prior_of,
    mean_offset_of,
    problem_of,
    require_room,
    require_suitable_sampler,
    standardised_intercept,
)
from cuewise.logistic._fitting.posterior import Posterior, under_fixed_prior, under_mixture, under_sampled_scale
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.problem import Problem
from cuewise.logistic._prediction.effects import Effects
from cuewise.logistic._prediction.predictive import Predictive
from cuewise.logistic._prediction.quadrature import Quadrature
from cuewise.priors import Horseshoe, Normal, Smooth
from cuewise.priors._by_term import ByTerm
from cuewise.priors._prior import Prior, Standardised, Terms
from cuewise.priors._shrinkage import USUAL_SLAB, Shrinkage

_N_PRIORS = 8  # that represent the posterior of a scale or a length, where that is not sampled with the weights
_PILOT_DRAWS = 250
_WIDENING = 2  # of SDs that were learned without the other weights' own prior beside them


class Fit(NamedTuple):
    posterior: Posterior
    prior: Prior | dict[Any, Prior]  # with nothing left to choose
    intercept_prior: Prior
    n_learned: float = 0.0  # how many parameters the choice of the prior is worth
    caution: str = ""  # about the data

    def predictive(self, model: Model) -> Predictive:
        draws = self.posterior
        return Predictive(model.likelihood, draws.coef, draws.intercept, draws.lapse, draws.cutpoints)

    def quadrature(self, model: Model, n_trials: float) -> dict[str, Any] | None:
        """Give, in plain values, what lets most predictions skip the draws, or None if this fit has no such thing."""
        coef = self.posterior.coef
        intercept = self.posterior.intercept
        is_plain_logistic = model.likelihood == Likelihood(n_classes=2) and not model.groupings
        n_features = coef.shape[-1]
        if is_plain_logistic and Quadrature.pays(n_trials, n_features, intercept.size):
            return Quadrature.of(coef, intercept)._asdict()
        return None

    def effects(self, model: Model) -> list[Effects]:
        """Give each grouping's draws, with the names of its levels and terms."""
        return [
            Effects(grouping["name"], grouping["levels"], grouping["terms"], grouping["correlated"], *draws)
            for grouping, draws in zip(model.groupings, self.posterior.groups, strict=True)
        ]


class _LearnedScales(NamedTuple):
    """The default prior's SDs, and the problem in the basis of columns that they were learned in."""

    learned: Learned
    basis: Basis
    problem: Problem
    intercept_prior: Prior


def fit(
    design: Inputs,
    names: NDArray | None,
    unique_rows: UniqueRows,
    model: Model,
    run: Run,
    learning: UniqueRows | None = None,
) -> Fit:
    """Fit the model to these unique rows of the design, whose features have these `names`.

    If `learning` is given, the default prior's scales are learned from those rows instead.
    """
    require_suitable_sampler(model)
    require_room(design.features.shape[1], model, run)
    mean_offset = mean_offset_of(design, unique_rows, model)
    if design.offset is not None:
        design = design._replace(offset=design.offset - mean_offset)
    problem = problem_of(design, unique_rows, model, run)
    terms = Terms(problem.features.spread, names)
    prior = model.prior
    has_features = terms.n_features > 0

    if prior is None:
        scales = _learn_scales(design, problem, model, run, learning)
        fitted = _fit_default_prior(scales, model.sampler, run)
    elif isinstance(prior, dict):
        fitted = _fit_by_term(design, problem, ByTerm.of(prior, terms), model, run, learning)
    elif isinstance(prior, Shrinkage) and prior._is_automatic and has_features:
        scales = _learn_scales(design, problem, model, run, learning)
        fitted = _fit_automatic_shrinkage(scales, prior, run)
    elif isinstance(prior, Shrinkage) and has_features:
        fitted = _fit_shrinkage(problem, prior, terms, model, run)
    elif isinstance(prior, Smooth):
        fitted = _fit_smooth_template(problem, prior, terms, model, run)
    else:
        posterior = under_fixed_prior(problem, prior._standardise(terms), model.sampler, run)
        fitted = Fit(posterior, prior, intercept_prior_of(model))
    posterior = fitted.posterior._replace(intercept=fitted.posterior.intercept - mean_offset)
    return fitted._replace(posterior=posterior, caution=_caution(problem.features, names))


def _with_learned_intercept(problem: Problem, model: Model, learned: Learned) -> tuple[Problem, Prior]:
    """Widen the intercept's prior to suit the learned SDs, unless the user gave one. Give the problem and the prior."""
    intercept_prior = intercept_prior_of(model, learned.intercept_sd)
    if model.has_intercept:
        problem = problem._replace(intercept=standardised_intercept(intercept_prior))
    return problem, intercept_prior


def _learn_scales(
    design: Inputs, problem: Problem, model: Model, run: Run, learning: UniqueRows | None
) -> _LearnedScales:
    """Change to columns in which no feature's offset matters, and learn the default prior's SDs there."""
    new_basis, new_columns = basis.find(problem.features, model.contained, model.has_intercept)
    if new_basis.constant is not None:  # the conditions' intercepts are fitted as one intercept and their departures
        model = model._replace(has_intercept=True, intercept_prior=None)
    if new_columns is not None:
        design = design._replace(features=new_columns)
    if new_columns is not None or new_basis.constant is not None:
        problem = problem_of(design, problem.features.unique_rows, model, run)

    learning_problem = problem if learning is None else problem_of(design, learning, model, run)
    learned = default_prior.learn(learning_problem, learns_intercept=model.intercept_prior is None)
    problem, intercept_prior = _with_learned_intercept(problem, model, learned)
    return _LearnedScales(learned, new_basis, problem, intercept_prior)


def _in_users_terms(posterior: Posterior, fitted_basis: Basis) -> Posterior:
    coef, intercept = fitted_basis.user_terms(posterior.coef, posterior.intercept)
    return posterior._replace(coef=coef, intercept=intercept)


def _fit_default_prior(scales: _LearnedScales, sampler: str, run: Run) -> Fit:
    learned = scales.learned
    problem = scales.problem
    if learned.is_scale_in_doubt:
        posterior, median_factor = _average_over_factor(problem, learned, sampler, run)
        sds = learned.sds * median_factor
    else:
        sds = learned.sds
        posterior = under_fixed_prior(problem, Standardised.normal(sds), sampler, run)

    if scales.basis.is_users_own:
        prior = Normal(sds)
    else:
        prior = Normal(covariance=scales.basis.covariance(sds, learned.intercept_sd, problem.features.mean))
    return Fit(_in_users_terms(posterior, scales.basis), prior, scales.intercept_prior, learned.n_learned)


def _average_over_factor(problem: Problem, learned: Learned, sampler: str, run: Run) -> tuple[Posterior, float]:
    """Give the posterior averaged over an uncertain factor on all the learned SDs, and that factor's median.

    The factor is no parameter of the user's, so the posterior has no `tau`.
    """

    def sample_with_factor(own_run: Run) -> tuple[Posterior, Floats]:
        posterior = under_sampled_scale(problem, learned.sds, learned.factor_prior(), own_run, first_tau=1.0)
        return posterior, np.log(np.asarray(posterior.tau))

    if sampler == "hmc":
        posterior, log_factor = sample_with_factor(run)
        posterior = posterior._replace(tau=None, sampled=[*posterior.sampled, log_factor[..., None]])
    else:
        # The other samplers cannot sample the factor, so they take turns under its quantiles from a short run of HMC.
        (pilot_seed,) = run.seed.spawn(1)
        pilot = run._replace(n_chains=CHAINS, n_draws=_PILOT_DRAWS, n_warmup=None, thin=1, seed=pilot_seed)
        _, log_factor = sample_with_factor(pilot)
        levels = (np.arange(_N_PRIORS) + 0.5) / _N_PRIORS
        factors = np.exp(np.quantile(log_factor, levels))
        priors = [Normal(factor * learned.sds) for factor in factors]
        posterior = under_mixture(problem, priors, Terms(problem.features.spread), sampler, run)

    stats = posterior.stats | {"scale_uncertainty": float(log_factor.std())}
    return posterior._replace(stats=stats), float(np.exp(np.median(log_factor)))


def _fit_automatic_shrinkage(scales: _LearnedScales, prior: Shrinkage, run: Run) -> Fit:
    """Fit a `Ridge` or `Horseshoe` that was given no scale, in the default prior's columns and units."""
    learned = scales.learned
    if isinstance(prior, Horseshoe):
        largest_sd = float(np.max(learned.sds * learned.units))
        prior = clone(prior).set_params(slab_scale=max(USUAL_SLAB, largest_sd), autoscale=True)
    sds = 1 / learned.units
    scale_prior = prior._scale_prior(len(sds), scales.problem.n_trials)
    if scale_prior is None:
        scale_prior = learned.scale_prior(sds)
    posterior = under_sampled_scale(scales.problem, sds, scale_prior, run)
    return Fit(_in_users_terms(posterior, scales.basis), prior, scales.intercept_prior)


def _fit_shrinkage(problem: Problem, prior: Shrinkage, terms: Terms, model: Model, run: Run) -> Fit:
    """Fit a `Ridge` or `Horseshoe` whose scale or units the user chose, in the user's own columns."""
    sds = prior._standardise(terms).factor
    scale_prior = prior._scale_prior(len(sds), problem.n_trials)
    if scale_prior is None:
        scale_prior = default_prior.learn(problem, learns_intercept=False).scale_prior(sds)
    posterior = under_sampled_scale(problem, sds, scale_prior, run)
    return Fit(posterior, prior, intercept_prior_of(model))


def _fit_by_term(
    design: Inputs, problem: Problem, prior: ByTerm, model: Model, run: Run, learning: UniqueRows | None
) -> Fit:
    """Fit the priors that were named. The other terms get those that the default would learn for them."""
    intercept_prior, n_learned = intercept_prior_of(model), 0.0
    if prior.lacks_others:
        scales = _learn_scales(design, problem, model, run, learning)
        learned = scales.learned
        covariance = scales.basis.covariance(learned.sds, learned.intercept_sd, scales.problem.features.mean)
        prior = prior.with_others(_WIDENING**2 * covariance)
        problem, intercept_prior = _with_learned_intercept(problem, model, learned)
        n_learned = learned.n_learned * prior.others.size / prior.terms.n_features
    posterior = under_fixed_prior(problem, prior.standardised(), model.sampler, run)
    return Fit(posterior, prior.given, intercept_prior, n_learned)


def _fit_smooth_template(problem: Problem, prior: Smooth, terms: Terms, model: Model, run: Run) -> Fit:
    """Fit a `Smooth` prior, averaging over whichever of its scale and length is not given."""
    other_columns = prior._other_columns(terms)
    intercept_prior = intercept_prior_of(model)
    if prior.others is None and other_columns.size:
        other_features = Features(problem.features.X[:, other_columns], problem.features.unique_rows, run.workers)
        other_features.offset = problem.features.offset
        without_template = problem._replace(features=other_features)
        learned = default_prior.learn(without_template, learns_intercept=model.intercept_prior is None)
        prior = clone(prior).set_params(others=Normal(_WIDENING * learned.sds))
        problem, intercept_prior = _with_learned_intercept(problem, model, learned)

    def exact_log_evidence(candidate: Smooth) -> float:
        return problem.log_evidence(candidate._standardise(terms))

    scale_and_length = large_templates.scale_and_length(prior, terms, problem)
    if scale_and_length is None:
        scale_and_length = prior._scale_and_length(terms, exact_log_evidence)
    if scale_and_length is None:  # the user gave both
        posterior = under_fixed_prior(problem, prior._standardise(terms), model.sampler, run)
        return Fit(posterior, prior, intercept_prior)

    points = scale_and_length.representatives(_N_PRIORS)
    priors = [prior._with(scale_and_length.options(point)) for point in points]
    posterior = under_mixture(problem, priors, terms, model.sampler, run)
    posterior = posterior._replace(stats=posterior.stats | scale_and_length.stats())
    most_probable = prior._with(scale_and_length.options(scale_and_length.mode))
    return Fit(posterior, most_probable, intercept_prior)


def _caution(features: Features, names: NDArray | None) -> str:
    """Give a warning about a feature's wild values, or an empty string."""
    wild = features.wild_values()
    if wild is None:
        return ""
    position, values = wild
    feature = position if names is None else names[position]
    return (
        f"Feature {feature!r} has wild values, far from all its others: "
        f"{listing(values, 5)}. They can decide its weight. Correct them if they are slips."
    )
