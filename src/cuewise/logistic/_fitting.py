"""From checked data and options to draws of the coefficients."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cuewise._core import checks
from cuewise._core.errors import named
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._sampling import hmc, laplace
from cuewise._sampling.run import Run
from cuewise._table import listing
from cuewise.logistic import _gibbs
from cuewise.logistic._cases import Cases
from cuewise.logistic._coordinates import Coordinates, Features
from cuewise.logistic._likelihood import Likelihood
from cuewise.logistic._predictive import Predictive
from cuewise.logistic._regression import Regression
from cuewise.priors._prior import Prior, Terms


class Model(NamedTuple):
    likelihood: Likelihood
    prior: Prior
    intercept_prior: Prior | None  # None without an intercept


class Fit(NamedTuple):
    draws: Predictive
    prior: Prior  # with nothing left to choose
    stats: dict[str, float]
    sampled: list[Floats]  # what the diagnostics judge, each as [chain, draw, parameter]
    per_draw: dict[str, NDArray]
    caution: str  # about the data, or empty


def fit(X: Any, names: NDArray | None, cases: Cases, model: Model, sampler: str, run: Run) -> Fit:
    likelihood, prior = model.likelihood, model.prior
    checks.fits_in_memory(
        f"{run.n_chains * run.n_draws:,} draws of {likelihood.n_outputs * X.shape[1]:,} coefficients",
        (run.n_chains * run.n_draws + CHAINS * run.n_chains) * likelihood.n_outputs * (X.shape[1] + 2),
        "Lower ",
        named("n_draws"),
        " or ",
        named("n_chains"),
        "; ",
        named("thin"),
        " keeps long chains small.",
    )
    features = Features(X, cases, run.workers)
    terms = Terms(features.spread, names)
    intercept = None if model.intercept_prior is None else model.intercept_prior._standardise(Terms(np.ones(1)))

    def coordinates_under(prior: Prior) -> Coordinates:
        standard = prior._standardise(terms)
        if likelihood.n_outputs > 1 and any(part is not None and part.mean.any() for part in (standard, intercept)):
            raise ValueError("With more than two classes a prior mean cancels between the classes. Leave it at 0.")
        return Coordinates(features, standard, intercept, likelihood.n_outputs, run.workers)

    def log_evidence(prior: Prior) -> float:
        return Regression(coordinates_under(prior), likelihood, run.workers).log_evidence()

    prior, evidence = prior._tuned(terms, log_evidence)
    coordinates = coordinates_under(prior)
    for_chains, for_unspanned = run.seed.spawn(2)
    run = run._replace(seed=for_chains)
    if sampler == "gibbs":
        theta, stats, per_draw = _gibbs.sample(coordinates, likelihood, run)
    else:
        theta, stats, per_draw = (hmc if sampler == "hmc" else laplace).sample(
            Regression(coordinates, likelihood, run.workers), run
        )

    shape = theta.shape[:2]
    phi = theta.reshape(-1, theta.shape[2])[:, : theta.shape[2] - likelihood.fits_lapse]
    coef, intercepts = coordinates.coefficients(phi, for_unspanned, run.workers)
    lapse = special.expit(theta[..., -1]) if likelihood.fits_lapse else np.full(shape, likelihood.lapse)
    draws = Predictive(likelihood, coef.reshape(*shape, *coef.shape[1:]), intercepts.reshape(*shape, -1), lapse)
    # The coefficients of wide data are mostly fresh draws from the prior, which would hide a stuck chain.
    sampled = [theta if coordinates.is_wide else coef.reshape(*shape, -1)]
    sampled += [draws.intercept] * (intercept is not None) + [lapse[..., None]] * likelihood.fits_lapse
    return Fit(draws, prior, stats | evidence, sampled, per_draw or {}, _caution(features, names))


def _caution(features: Features, names: NDArray | None) -> str:
    if (found := features.wild_values()) is None:
        return ""
    position, values = found
    return (
        f"Feature {position if names is None else names[position]!r} has wild values, far from all its others: "
        f"{listing(values, 5)}. They can decide its weight. Correct them if they are slips."
    )
