"""From checked data and options to draws of the coefficients."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cuewise._core import checks
from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._sampling import hmc, laplace
from cuewise._sampling.hierarchy import Hierarchy
from cuewise._sampling.run import Run
from cuewise._table import listing
from cuewise.logistic import _gibbs, _large_templates, _too_wide
from cuewise.logistic._cases import Cases
from cuewise.logistic._coordinates import Coordinates, Features
from cuewise.logistic._design import Inputs
from cuewise.logistic._effects import Effects
from cuewise.logistic._likelihood import Likelihood
from cuewise.logistic._margins import Margins
from cuewise.logistic._multilevel import Grouping, MultilevelRegression
from cuewise.logistic._predictive import Predictive
from cuewise.logistic._regression import Regression
from cuewise.logistic._scaled import ScaledCoordinates
from cuewise.logistic._sparse import SparseCoordinates
from cuewise.priors._prior import Prior, Standardised, Terms
from cuewise.priors._shrinkage import Shrinkage


class Model(NamedTuple):
    likelihood: Likelihood
    prior: Prior
    intercept_prior: Prior | None  # None without an intercept
    groupings: Sequence[dict[str, Any]] = ()  # as in a coding
    has_default_prior: bool = False


class Fit(NamedTuple):
    draws: Predictive
    prior: Prior  # with nothing left to choose
    stats: dict[str, float]
    sampled: list[Floats]  # what the diagnostics judge, each as [chain, draw, parameter]
    per_draw: dict[str, NDArray]
    caution: str  # about the data, or empty
    effects: Sequence[Effects] = ()
    prior_scale: Floats | None = None  # [chain, draw]


def fit(design: Inputs, names: NDArray | None, cases: Cases, model: Model, sampler: str, run: Run) -> Fit:
    likelihood, prior = model.likelihood, model.prior
    is_multilevel = bool(model.groupings) or isinstance(prior, Shrinkage)
    if is_multilevel and sampler != "hmc":
        raise OptionError(
            *(Option("sampler", sampler), " cannot sample the SDs of varying effects, or the scale of Ridge or "),
            *("Horseshoe. Use ", Option("sampler", "hmc"), "."),
        )
    _require_room(design.features.shape[1], model, run)
    if design.groups:  # the kernel is quickest on runs of rows from one group
        by_terms = sorted(design.groups, key=lambda group: (group.values.shape[1], -group.level.max()))
        order = np.lexsort([group.level[cases.rows] for group in by_terms])
        cases = Cases(cases.rows[order], cases.labels[order], cases.weights[order], cases.digest)
    features = Features(design.features, cases, run.workers)
    terms = Terms(features.spread, names)
    intercept = None if model.intercept_prior is None else model.intercept_prior._standardise(Terms(np.ones(1)))

    def standardised(prior: Prior) -> Standardised:
        standard = prior._standardise(terms)
        if likelihood.n_outputs > 1 and any(part is not None and part.mean.any() for part in (standard, intercept)):
            raise ValueError("With more than two classes a prior mean cancels between the classes. Leave it at 0.")
        return standard

    def coordinates_under(prior: Prior) -> Coordinates:
        standard = standardised(prior)
        is_compiled = likelihood.is_compiled and sampler != "gibbs"
        kind = SparseCoordinates if features.is_thin and standard.factor.ndim == 1 and is_compiled else Coordinates
        return kind(features, standard, intercept, likelihood.n_outputs, run.workers)

    def log_evidence(prior: Prior) -> float:
        return Regression(coordinates_under(prior), likelihood, run.workers).log_evidence()

    quick = _large_templates.tuned(prior, terms, features, intercept, likelihood, run.workers.pulse)
    prior, evidence = quick or prior._tuned(terms, log_evidence)
    coordinates: Coordinates | ScaledCoordinates
    shrinkage, cautions = None, [_caution(features, names)]
    if isinstance(prior, Shrinkage) and len(terms.spread):
        shrinkage = prior._scale_and_slab(len(terms.spread), cases.weights.sum())
        units = standardised(prior).factor
        coordinates = ScaledCoordinates(features, units, intercept, likelihood.n_outputs, rotate=not shrinkage[1])
    else:
        coordinates = coordinates_under(prior)
        cautions += [_too_wide.caution(coordinates, len(terms.spread))] if model.has_default_prior else []
    sampling = _Sampling(coordinates, model._replace(prior=prior), run)
    found = sampling.multilevel(design, shrinkage) if model.groupings or shrinkage else sampling.plain(sampler)
    said = [part for text in cautions if text for part in (" ", text)]
    return found._replace(stats=found.stats | evidence, caution=Message(*said[1:]))


class _Sampling:
    def __init__(self, coordinates: Coordinates | ScaledCoordinates, model: Model, run: Run) -> None:
        for_chains, self.for_unspanned = run.seed.spawn(2)
        self.coordinates, self.model, self.run = coordinates, model, run._replace(seed=for_chains)

    def plain(self, sampler: str) -> Fit:
        coordinates, likelihood, run = self.coordinates, self.model.likelihood, self.run
        if sampler == "gibbs":
            theta, stats, per_draw = _gibbs.sample(cast(Coordinates, coordinates), likelihood, run)
        else:
            target = Regression(coordinates, likelihood, run.workers)
            theta, stats, per_draw = (hmc if sampler == "hmc" else laplace).sample(target, run)
        return self._with_weights(theta, stats, per_draw)

    def multilevel(self, design: Inputs, shrinkage: tuple[float, float] | None) -> Fit:
        cases, options = self.coordinates.cases, self.model.groupings
        if (
            shrinkage
            and not options
            and Margins.suits(cast(ScaledCoordinates, self.coordinates), self.model.likelihood)
        ):
            return self._through_margins(shrinkage[0])
        groupings = [Grouping.of(*pair, cases.rows, cases.weights) for pair in zip(options, design.groups, strict=True)]
        model = MultilevelRegression(self.coordinates, self.model.likelihood, self.run.workers, groupings, shrinkage)
        target = Hierarchy(model, model.mean_curvature, model.families)
        theta, stats, per_draw = hmc.sample(target, self.run)
        shape = theta.shape[:2]
        x, scales = target.natural(theta.reshape(-1, target.size))
        del theta
        roots = {id(family): own for family, own in zip(target.families, target.roots(scales), strict=True)}
        tau = roots[id(model.shrunk[0])].reshape(shape) if shrinkage else None
        found = self._with_weights(x.reshape(*shape, -1), stats, per_draw, tau)

        effects = []
        for own, grouping, family in zip(options, groupings, model.effects, strict=True):
            draws = x[:, family.entries.min() : family.entries.max() + 1].reshape(*shape, *family.entries.shape)
            draws /= grouping.units
            found.sampled.append(draws.reshape(*shape, -1))
            draws = draws[:, :, :, 0] if draws.shape[3] == 1 else draws - draws.mean(axis=3, keepdims=True)
            root = roots[id(family)].reshape(*shape, family.n_terms, -1)
            sd = np.linalg.norm(root, axis=3)
            root /= sd[..., None]
            correlation = root @ root.swapaxes(2, 3) if grouping.correlated else np.eye(family.n_terms)
            correlation = np.broadcast_to(correlation, root.shape)
            names = own["name"], own["levels"], own["terms"], own["correlated"]
            effects.append(Effects(*names, draws, sd / grouping.units, correlation))
        return found._replace(effects=effects, prior_scale=tau)

    def _through_margins(self, scale: float) -> Fit:
        target = Margins(cast(ScaledCoordinates, self.coordinates), self.model.likelihood, scale)
        theta, stats, per_draw = hmc.sample(target, self.run)
        phi, tau = target.natural(theta.reshape(-1, target.size))
        tau = tau.reshape(theta.shape[:2])
        return self._with_weights(phi.reshape(*tau.shape, -1), stats, per_draw, tau)._replace(prior_scale=tau)

    def _with_weights(self, theta: Floats, stats: dict[str, float], per_draw: Any, tau: Floats | None = None) -> Fit:
        coordinates, likelihood, shape = self.coordinates, self.model.likelihood, theta.shape[:2]
        size = likelihood.n_outputs * coordinates.prior_rows.shape[1]
        phi = theta.reshape(-1, theta.shape[2])[:, :size]
        if isinstance(coordinates, ScaledCoordinates):
            coef, intercepts = coordinates.coefficients(
                phi, self.for_unspanned, self.run.workers, cast(Floats, tau).ravel()
            )
        else:
            coef, intercepts = coordinates.coefficients(phi, self.for_unspanned, self.run.workers)
        lapse = special.expit(theta[..., -1]) if likelihood.fits_lapse else np.full(shape, likelihood.lapse)
        draws = Predictive(likelihood, coef.reshape(*shape, *coef.shape[1:]), intercepts.reshape(*shape, -1), lapse)
        # The coefficients of wide data are mostly fresh draws from the prior, which would hide a stuck chain.
        sampled = [theta[..., :size] if coordinates.is_wide else coef.reshape(*shape, coef[0].size)]
        sampled += [draws.intercept] * (self.model.intercept_prior is not None)
        sampled += [lapse[..., None]] * likelihood.fits_lapse
        return Fit(draws, self.model.prior, stats, sampled, per_draw or {}, "")


def _require_room(n_features: int, model: Model, run: Run) -> None:
    n_effects = sum(len(one["levels"]) * len(one["terms"]) for one in model.groupings)
    n_outputs, copies = model.likelihood.n_outputs, 3 if isinstance(model.prior, Shrinkage) else 1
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
