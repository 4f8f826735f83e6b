"""Checking a `BayesianLogisticClassifier`'s options, once its classes are known."""

from typing import Any

import numpy as np
from sklearn.base import clone

from cuewise._core import checks, seeding
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.progress import Progress
from cuewise._core.threads import Workers
from cuewise._ext.regression import is_compiled
from cuewise._sampling.run import Run
from cuewise._table import listing
from cuewise.logistic._fitting.fit import Model
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.links import LINKS
from cuewise.priors._prior import checked_prior


def checked_run(classifier: Any, workers: Workers, progress: Progress) -> Run:
    n_chains = checks.whole("n_chains", classifier.n_chains, high=10_000)
    n_draws = checks.whole("n_draws", classifier.n_draws)
    n_warmup = None if classifier.n_warmup is None else checks.whole("n_warmup", classifier.n_warmup, low=0)
    thin = checks.whole("thin", classifier.thin, high=10**6)
    seed = seeding.seed_sequence(classifier.random_state)
    return Run(n_chains, n_draws, n_warmup, thin, seed, workers, progress)


def checked_model(classifier: Any, is_ordered: bool) -> Model:
    prior = checked_prior(named("prior"), classifier.prior)
    intercept_prior = checked_prior(named("intercept_prior"), classifier.intercept_prior, for_any_terms=True)
    sampler = checks.one_of("sampler", classifier.sampler, ("auto", "hmc", "gibbs", "laplace"))
    return Model(
        likelihood=_checked_likelihood(classifier, is_ordered),
        prior=clone(prior, safe=False),
        intercept_prior=clone(intercept_prior, safe=False),
        has_intercept=bool(checks.one_of("fit_intercept", classifier.fit_intercept, (True, False))),
        sampler=sampler.replace("auto", "hmc"),
    )


def _checked_likelihood(classifier: Any, is_ordered: bool) -> Likelihood:
    link = checks.one_of("link", classifier.link, LINKS)
    guess = checks.number("guess", classifier.guess, low=0, high=1, ends="[)")
    n_classes = len(classifier.classes_)
    has_cutpoints = is_ordered and n_classes > 2
    takes_many = is_compiled(link) if has_cutpoints else LINKS[link].for_many_classes
    if n_classes > 2 and (guess or not takes_many):
        binary_option = Option("guess", guess) if guess else Option("link", link)
        raise OptionError(
            "Only binary classification is supported with ",
            binary_option,
            f", which is for two classes, but y has {n_classes}: {listing(classifier.classes_, 10)}.",
        )
    if isinstance(classifier.lapse, str) and classifier.lapse == "fit":
        return Likelihood(
            n_classes, link, lapse_prior=_checked_lapse_prior(classifier), guess=guess, is_ordered=has_cutpoints
        )
    lapse = checks.number(checks.unless("lapse", '"fit"'), classifier.lapse, low=0, high=1, ends="[)")
    return Likelihood(n_classes, link, lapse=lapse, guess=guess, is_ordered=has_cutpoints)


def _checked_lapse_prior(classifier: Any) -> tuple[float, float]:
    if np.array(classifier.lapse_prior, dtype=object).shape != (2,):
        raise OptionError(
            named("lapse_prior"), f" must be the two parameters of a Beta prior; got {classifier.lapse_prior!r}."
        )
    a, b = [
        checks.number("Each of lapse_prior", value, low=0.1, high=1e9, ends="[]") for value in classifier.lapse_prior
    ]
    return a, b
