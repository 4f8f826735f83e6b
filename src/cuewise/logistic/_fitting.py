"""From checked data and options to draws of the coefficients."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cuewise import _checks
from cuewise._typing import Floats
from cuewise.logistic import _evidence, _gibbs, _hmc, _laplace
from cuewise.logistic._cases import Cases
from cuewise.logistic._design import Design, Features
from cuewise.logistic._likelihood import Likelihood
from cuewise.logistic._predictive import Predictive
from cuewise.logistic._run import Run
from cuewise.logistic._target import Target
from cuewise.logistic._tiles import LANES
from cuewise.priors import Normal, Smooth, StudentT

Prior = Normal | StudentT | Smooth


class Model(NamedTuple):
    likelihood: Likelihood
    prior: Prior
    intercept_prior: Normal | StudentT | None  # None without an intercept


class Fit(NamedTuple):
    draws: Predictive
    prior: Prior  # with nothing left to choose
    stats: dict[str, float]
    sampled: list[Floats]  # what the diagnostics judge, each as [chain, draw, parameter]


def fit(X: Any, names: NDArray | None, cases: Cases, model: Model, sampler: str, run: Run) -> Fit:
    likelihood, prior = model.likelihood, model.prior
    _checks.fits_in_memory(
        f"{run.n_chains * run.n_draws:,} draws of {likelihood.n_outputs * X.shape[1]:,} coefficients",
        (run.n_chains * run.n_draws + LANES * run.n_chains) * likelihood.n_outputs * (X.shape[1] + 2),
        "Lower n_draws or n_chains; thin keeps long chains small.",
    )
    features = Features(X, cases, run.workers)
    intercept = None if model.intercept_prior is None else model.intercept_prior._standardise(np.ones(1))

    def design_under(prior: Prior) -> Design:
        spread = features.spread
        standard = prior._standardise(spread, names) if isinstance(prior, Smooth) else prior._standardise(spread)
        if likelihood.n_outputs > 1 and any(part is not None and part.mean.any() for part in (standard, intercept)):
            raise ValueError("With more than two classes a prior mean cancels between the classes. Leave it at 0.")
        return Design(features, standard, intercept, likelihood.n_outputs, run.workers)

    evidence: dict[str, float] = {}
    if isinstance(prior, Smooth):
        spread = features.spread[prior._locate(X.shape[1], names)]
        prior, evidence = _evidence.tune(
            prior, spread, lambda trial: Target(design_under(trial), likelihood, run.workers)
        )

    design = design_under(prior)
    for_chains, for_unspanned = run.seed.spawn(2)
    run = run._replace(seed=for_chains)
    if sampler == "gibbs":
        theta, stats = _gibbs.sample(design, likelihood, run)
    else:
        theta, stats = (_hmc if sampler == "hmc" else _laplace).sample(Target(design, likelihood, run.workers), run)

    shape = theta.shape[:2]
    phi = theta.reshape(-1, theta.shape[2])[:, : theta.shape[2] - likelihood.fits_lapse]
    coef, intercepts = design.coefficients(phi, for_unspanned, run.workers)
    lapse = special.expit(theta[..., -1]) if likelihood.fits_lapse else np.full(shape, likelihood.lapse)
    draws = Predictive(likelihood, coef.reshape(*shape, *coef.shape[1:]), intercepts.reshape(*shape, -1), lapse)
    # The coefficients of wide data are mostly fresh draws from the prior, which would hide a stuck chain.
    sampled = [theta if design.is_wide else coef.reshape(*shape, -1)]
    sampled += [draws.intercept] * (intercept is not None) + [lapse[..., None]] * likelihood.fits_lapse
    return Fit(draws, prior, stats | evidence, sampled)
