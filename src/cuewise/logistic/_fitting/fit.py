"""From checked data and options to draws of the coefficients: settle the prior, then sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._ext.density import CHAINS
from cuewise._sampling.run import Run
from cuewise._table import listing
from cuewise.logistic._data import basis as _basis
from cuewise.logistic._data import design as _design
from cuewise.logistic._data.design import Coding, Inputs
from cuewise.logistic._data.features import Features
from cuewise.logistic._data.unique_rows import UniqueRows
from cuewise.logistic._fitting import default_prior, guessing, large_templates
from cuewise.logistic._fitting import posterior as _posterior
from cuewise.logistic._fitting.posterior import Posterior
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.problem import Problem
from cuewise.logistic._prediction.effects import Effects
from cuewise.logistic._prediction.predictive import Predictive
from cuewise.logistic._prediction.quadrature import Quadrature
from cuewise.priors import Horseshoe, Normal, Smooth
from cuewise.priors._prior import Prior, Standardised, Terms
from cuewise.priors._shrinkage import USUAL_SLAB, Shrinkage

_N_PRIORS = 8  # that stand for the posterior of a scale or a length, where that is not sampled with the weights
_PILOT_DRAWS = 250
_WIDENING = 2  # of SDs that were learned without the template beside them, which flattens their weights


class Model(NamedTuple):
    """A prior of None is the default one."""

    likelihood: Likelihood
    prior: Prior | None
    intercept_prior: Prior | None
    has_intercept: bool
    sampler: str
    groupings: Sequence[dict[str, Any]] = ()  # as in a coding
    contained: Sequence[Sequence[int]] = ()  # for each feature, those of the terms that it contains

    def with_coding(self, coding: Coding) -> "Model":
        return self._replace(
            has_intercept=coding["has_intercept"], groupings=coding["groupings"], contained=_design.contained(coding)
        )


class Fit(NamedTuple):
    posterior: Posterior
    prior: Prior  # with nothing left to choose
    intercept_prior: Prior
    n_learned: float = 0.0  # how many parameters the choice of the prior is worth
    caution: str = ""  # about the data

    def predictive(self, model: Model) -> Predictive:
        return Predictive(model.likelihood, self.posterior.coef, self.posterior.intercept, self.posterior.lapse)

    def quadrature(self, model: Model, n_trials: float) -> dict[str, Any] | None:
        """Give, in plain values, what lets most predictions skip the draws."""
        coef, intercept = self.posterior.coef, self.posterior.intercept
        is_plain = model.likelihood == Likelihood(2) and not model.groupings
        if is_plain and Quadrature.pays(n_trials, coef.shape[3], intercept.size):
            return Quadrature.of(coef, intercept)._asdict()
        return None

    def effects(self, model: Model) -> list[Effects]:
        pairs = zip(model.groupings, self.posterior.groups, strict=True)
        return [Effects(one["name"], one["levels"], one["terms"], one["correlated"], *draws) for one, draws in pairs]


def fit(
    design: Inputs,
    names: NDArray | None,
    unique_rows: UniqueRows,
    model: Model,
    run: Run,
    learning: UniqueRows | None = None,
) -> Fit:
    """The default prior's scales are learned from the `learning` cases, if those are given."""
    prior = model.prior
    if (model.groupings or isinstance(prior, Shrinkage)) and model.sampler != "hmc":
        raise OptionError(
            *(Option("sampler", model.sampler), " cannot sample the SDs of varying effects, or the scale of Ridge or "),
            *("Horseshoe. Use ", Option("sampler", "hmc"), "."),
        )
    _require_room(design.features.shape[1], model, run)
    problem = problem_of(design, unique_rows, model, run)
    terms = Terms(problem.features.spread, names)
    if prior is None or (isinstance(prior, Shrinkage) and prior._is_automatic and len(terms.spread)):
        found = _with_learned_scales(_learn_scales(design, problem, model, run, learning), model, run)
    elif isinstance(prior, Shrinkage) and len(terms.spread):
        found = _with_shrinkage(problem, prior, terms, model, run)
    elif isinstance(prior, Smooth):
        found = _with_smooth_template(problem, prior, terms, model, run)
    else:
        posterior = _posterior.under_fixed_prior(problem, prior._standardise(terms), model.sampler, run)
        found = Fit(posterior, prior, _intercept_prior(model))
    return found._replace(caution=_caution(problem.features, names))


def problem_of(design: Inputs, unique_rows: UniqueRows, model: Model, run: Run) -> Problem:
    if design.groups:  # the kernel is quickest on runs of rows from one group
        by_terms = sorted(design.groups, key=lambda group: (group.values.shape[1], -group.level.max()))
        order = np.lexsort([group.level[unique_rows.rows] for group in by_terms])
        unique_rows = UniqueRows(
            unique_rows.rows[order], unique_rows.labels[order], unique_rows.weights[order], unique_rows.digest
        )
    features = Features(design.features, unique_rows, run.workers)
    groupings = [Grouping.of(*pair, unique_rows) for pair in zip(model.groupings, design.groups, strict=True)]
    intercept = _standardised(_intercept_prior(model)) if model.has_intercept else None
    return Problem(features, model.likelihood, intercept, groupings, run.workers, model.sampler != "gibbs")


def with_guessed_class(design: Inputs, unique_rows: UniqueRows, classes: NDArray, model: Model, run: Run) -> Model:
    if not model.likelihood.guess:
        return model
    problem = problem_of(design, unique_rows, model._replace(has_intercept=True, intercept_prior=None), run)
    weak = Normal(autoscale=True)._standardise(Terms(problem.features.spread))

    def log_evidence(likelihood: Likelihood) -> float:
        return problem._replace(likelihood=likelihood).log_evidence(weak)

    return model._replace(likelihood=guessing.with_guessed_class(model.likelihood, classes, unique_rows, log_evidence))


def _intercept_prior(model: Model, sd: float = default_prior.INTERCEPT_SD) -> Prior:
    return Normal(sd) if model.intercept_prior is None else model.intercept_prior


def _standardised(intercept_prior: Prior) -> Standardised:
    return intercept_prior._standardise(Terms(np.ones(1)))


class _Scales(NamedTuple):
    """What was learned, and the problem in the basis that it was learned in."""

    learned: default_prior.Learned
    basis: _basis.Basis
    problem: Problem
    intercept_prior: Prior


def _learn_scales(design: Inputs, problem: Problem, model: Model, run: Run, learning: UniqueRows | None) -> _Scales:
    basis, columns = _basis.find(problem.features, model.contained, model.has_intercept)
    if basis.constant is not None:  # the conditions' intercepts are fitted as one intercept and their departures
        model = model._replace(has_intercept=True, intercept_prior=None)
    if columns is not None or basis.constant is not None:
        design = design if columns is None else design._replace(features=columns)
        problem = problem_of(design, problem.features.unique_rows, model, run)
    learned = default_prior.learn(
        problem if learning is None else problem_of(design, learning, model, run),
        learns_intercept=model.intercept_prior is None,
    )
    intercept_prior = _intercept_prior(model, learned.intercept_sd)
    if model.has_intercept:
        problem = problem._replace(intercept=_standardised(intercept_prior))
    return _Scales(learned, basis, problem, intercept_prior)


def _with_learned_scales(scales: _Scales, model: Model, run: Run) -> Fit:
    learned, basis, problem, intercept_prior = scales
    prior, n_learned = model.prior, 0.0
    if isinstance(prior, Shrinkage):
        if isinstance(prior, Horseshoe):
            slab = max(USUAL_SLAB, float(np.max(learned.sds * learned.units)))
            prior = clone(prior).set_params(slab_scale=slab, autoscale=True)
        sds = 1 / learned.units
        scale_prior = prior._scale_prior(len(sds), problem.features.unique_rows.weights.sum()) or learned.scale_prior(
            sds
        )
        posterior = _posterior.under_sampled_scale(problem, sds, scale_prior, run)
    else:
        sds, n_learned = learned.sds, learned.n_learned
        if learned.is_scale_in_doubt:
            posterior, factor = _with_sampled_factor(problem, learned, model.sampler, run)
            sds = sds * factor
        else:
            posterior = _posterior.under_fixed_prior(problem, Standardised.normal(sds), model.sampler, run)
        if basis.is_users_own:
            prior = Normal(sds)
        else:
            prior = Normal(covariance=basis.covariance(sds, learned.intercept_sd, problem.features.mean))
    coef, intercept = basis.user_terms(posterior.coef, posterior.intercept)
    return Fit(posterior._replace(coef=coef, intercept=intercept), prior, intercept_prior, n_learned)


def _with_sampled_factor(
    problem: Problem, learned: default_prior.Learned, sampler: str, run: Run
) -> tuple[Posterior, float]:
    """Average over a factor on all the learned SDs, and give its median. It is no parameter of the user's."""
    if sampler == "hmc":
        posterior = _posterior.under_sampled_scale(problem, learned.sds, learned.factor_prior(), run, first_tau=1.0)
        log_factor = np.log(np.asarray(posterior.tau))
        posterior = posterior._replace(tau=None, sampled=[*posterior.sampled, log_factor[..., None]])
    else:  # which cannot sample it, and so takes turns under factors that a short run of HMC finds
        pilot = run._replace(n_chains=CHAINS, n_draws=_PILOT_DRAWS, n_warmup=None, thin=1, seed=run.seed.spawn(1)[0])
        found = _posterior.under_sampled_scale(problem, learned.sds, learned.factor_prior(), pilot, first_tau=1.0)
        log_factor = np.log(np.asarray(found.tau))
        factors = np.exp(np.quantile(log_factor, (np.arange(_N_PRIORS) + 0.5) / _N_PRIORS))
        priors = [Normal(factor * learned.sds) for factor in factors]
        posterior = _posterior.under_mixture(problem, priors, Terms(problem.features.spread), sampler, run)
    stats = posterior.stats | {"scale_uncertainty": float(log_factor.std())}
    return posterior._replace(stats=stats), float(np.exp(np.median(log_factor)))


def _with_shrinkage(problem: Problem, prior: Shrinkage, terms: Terms, model: Model, run: Run) -> Fit:
    sds = prior._standardise(terms).factor
    scale_prior = prior._scale_prior(len(sds), problem.features.unique_rows.weights.sum())
    if scale_prior is None:
        scale_prior = default_prior.learn(problem, learns_intercept=False).scale_prior(sds)
    return Fit(_posterior.under_sampled_scale(problem, sds, scale_prior, run), prior, _intercept_prior(model))


def _with_smooth_template(problem: Problem, prior: Smooth, terms: Terms, model: Model, run: Run) -> Fit:
    features, rest = problem.features, prior._other_columns(terms)
    intercept_prior = _intercept_prior(model)
    if prior.others is None and rest.size:
        beside = problem._replace(features=Features(features.X[:, rest], features.unique_rows, run.workers))
        learned = default_prior.learn(beside, learns_intercept=model.intercept_prior is None)
        prior = clone(prior).set_params(others=Normal(_WIDENING * learned.sds))
        intercept_prior = _intercept_prior(model, learned.intercept_sd)
        if model.has_intercept:
            problem = problem._replace(intercept=_standardised(intercept_prior))

    def log_evidence(candidate: Smooth) -> float:
        return problem.log_evidence(candidate._standardise(terms))

    found = large_templates.left_to_data(prior, terms, problem) or prior._left_to_data(terms, log_evidence)
    if found is None:
        posterior = _posterior.under_fixed_prior(problem, prior._standardise(terms), model.sampler, run)
        return Fit(posterior, prior, intercept_prior)
    priors = [prior._with(found.options(point)) for point in found.representatives(_N_PRIORS)]
    posterior = _posterior.under_mixture(problem, priors, terms, model.sampler, run)
    posterior = posterior._replace(stats=posterior.stats | found.stats())
    return Fit(posterior, prior._with(found.options(found.mode)), intercept_prior)


def _require_room(n_features: int, model: Model, run: Run) -> None:
    n_effects = sum(len(one["levels"]) * len(one["terms"]) for one in model.groupings)
    n_outputs, copies = model.likelihood.n_outputs, 3 if isinstance(model.prior, Shrinkage | Smooth) else 1
    checks.fits_in_memory(
        f"{run.n_chains * run.n_draws:,} draws of {n_outputs * (n_features + n_effects):,} coefficients",
        (run.n_chains * run.n_draws + CHAINS * run.n_chains) * n_outputs * (copies * n_features + 2 * n_effects + 2),
        *("Lower ", named("n_draws"), " or ", named("n_chains"), "; ", named("thin"), " keeps long chains small."),
    )


def _caution(features: Features, names: NDArray | None) -> str:
    if (found := features.wild_values()) is None:
        return ""
    position, values = found
    return (
        f"Feature {position if names is None else names[position]!r} has wild values, far from all its others: "
        f"{listing(values, 5)}. They can decide its weight. Correct them if they are slips."
    )
